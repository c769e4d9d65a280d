"""Float32 copies of host arrays, for a device without float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends import Device, DeviceError
from .view import View

_MOST_ROUNDING = 1e-4


class Slices(NamedTuple):
    """The values that make one result: those along `axes`, and with `labels` on the one axis, those of a label."""

    axes: Sequence[int]
    labels: np.ndarray | None = None
    is_centred: bool = True  # the result lies in their differences

    def extremes(self, values: np.ndarray) -> list[np.ndarray]:
        """Of each value's slice, without NaN."""
        if self.labels is None or values.shape[axis := self.axes[0]] == 1:
            return [each.reduce(values, tuple(self.axes), keepdims=True) for each in (np.fmin, np.fmax)]
        rows, found = np.moveaxis(values, axis, 0), []
        for each in (np.fmin, np.fmax):
            each.at(table := np.full((self.labels.max() + 1, *rows.shape[1:]), np.nan), self.labels, rows)
            found.append(np.moveaxis(table[self.labels], 0, axis))
        return found


def narrowed(view: View, slices: Slices | None, device: Device) -> View:
    """Or it raises, if rounding would show in some slice's result."""
    values = view.unbroadcast().numpy()
    values = values.reshape((1,) * (len(view.shape) - values.ndim) + values.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        narrow, finite = values.astype(np.float32), np.where(np.isfinite(values), values, np.nan)
        if slices is not None and values.size:
            least, most = slices.extremes(finite)
            scale = np.where((most > least) & slices.is_centred, most - least, np.fmax(most, -least))
            if (is_lost := abs(narrow - finite) > _MOST_ROUNDING * scale).any():
                ends = (np.broadcast_to(each, values.shape)[is_lost][0] for each in (least, most))
                raise DeviceError(
                    f"{device.name} has no float64, and float32 cannot hold values from {next(ends):.12g} to "
                    f'{next(ends):.12g}. Subtract an origin or change their unit, or use device="cpu".'
                )
    return View.of(narrow).broadcast(view.shape)
