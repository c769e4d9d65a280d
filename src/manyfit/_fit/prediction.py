"""A fitted model's values for new data, in NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._lang.expression import evaluate_in_numpy
from .._lang.traced import Recorder
from .binding import Binding, concrete
from .groups import number_groups


def parameters_by_point(parameters: np.ndarray, index: Any, groups: Any, size: int) -> np.ndarray:
    """Each point's row of `parameters`, by its label."""
    if index is None:
        raise ValueError("groups was given, but this result has none.")
    labels, numbers = number_groups(groups, size)
    places = index.get_indexer(labels)
    if (places < 0).any():
        raise ValueError(f"groups holds {labels[places.argmin()]!r}, which was not fitted.")
    return parameters[places[numbers]]


@dataclass(frozen=True, eq=False)
class CurveShape:
    """What a curve fit remembers of its model: no data. `axes` are those of y that held the points."""

    binding: Binding
    axes: tuple[int, ...]

    def predict(self, parameters: np.ndarray, x: Any, index: Any, groups: Any) -> np.ndarray:
        binding, batch, count = self.binding, parameters.shape[:-1], parameters.shape[-1]
        if binding.function is not None:
            recorder = Recorder()
            with np.errstate(all="ignore"):
                result = recorder.call(binding.function, concrete(x), *map(recorder.input, range(count)))
            grid = max(recorder.reshaped, key=len, default=result.shape)
            arrays = [a.reshape(grid) if a.shape == result.shape else a for a in recorder.arrays]
            binding = Binding(recorder.finish(result), recorder.numbers, arrays, (), grid != result.shape)
            parts, shapes = [], [grid]
        else:
            parts = [to_numpy(x if key is None else x[key], "x").astype(float) for key, _ in binding.reads]
            shapes = [part.shape for part in parts or [np.asarray(concrete(x))]]
        try:
            shape = np.broadcast_shapes(*shapes)
            is_per_fit = (
                bool(batch) and len(shape) > len(self.axes) and not binding.flattens and binding.function is None
            )
            if groups is not None:
                columns = list(parameters_by_point(parameters, index, groups, int(np.prod(shape))).T)
            elif is_per_fit:
                ndim = len(batch) + len(self.axes)
                parts = [np.moveaxis(self._spread(part, ndim), self.axes, range(len(batch), ndim)) for part in parts]
                shape = np.broadcast_shapes(*(part.shape[len(batch) :] for part in parts))
            if groups is None:
                columns = [column.reshape(batch + (1,) * len(shape)) for column in np.moveaxis(parameters, -1, 0)]
                shape = batch + shape
            reads = [
                part if point is None else part[..., point, None]
                for part, (_, point) in zip(parts, binding.reads, strict=True)
            ]
            values = evaluate_in_numpy(binding.expression, [*columns, *reads], binding.numbers, binding.arrays)
            values = np.broadcast_to(values, shape).astype(parameters.dtype)
        except ValueError as error:
            if "groups" in str(error):
                raise
            raise ValueError(
                f"x has shape {shapes[0]}, which suits neither the batch {batch} nor the model's own arrays."
            ) from None
        if groups is not None:
            return values
        values = values.reshape(*batch, -1) if binding.flattens else values
        is_like_y = batch and values.ndim == len(batch) + len(self.axes)
        return np.moveaxis(values, range(len(batch), values.ndim), self.axes) if is_like_y else values

    def _spread(self, part: np.ndarray, ndim: int) -> np.ndarray:
        """With all of y's axes."""
        if part.ndim == 1 and len(self.axes) == 1:
            return part.reshape([-1 if axis in self.axes else 1 for axis in range(ndim)])
        return part.reshape((1,) * (ndim - part.ndim) + part.shape)
