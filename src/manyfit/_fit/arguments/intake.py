"""Taking a call's arrays in, and lining them up with its fits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import BFLOAT16, Call, Input, View
from ..._arrays.checks import checked_type
from ..._arrays.intake import filled
from ..._arrays.view import Shape, noting_reads
from ..._lang import F32, F64
from .axes import Axes
from .groups import Grouping, aligned, group_points

SMALL = 2**16  # elements of an array that is cheap to copy or to fetch from a device

Columns = list[tuple[str, View]]  # each with its role; see `Column`


class Intake(NamedTuple):
    call: Call
    axes: Axes
    grouping: Grouping | None
    is_complex: bool

    @classmethod
    def of(cls, call: Call, axes: Axes, groups: Any, is_complex: bool = False) -> Intake:
        if groups is not None and len(axes.shape) != 1:
            raise ValueError(f"groups labels the points of a single list, but {axes.name} holds a batch {axes.batch}.")
        return cls(call, axes, None if groups is None else group_points(groups, axes.length), is_complex)

    @property
    def batch(self) -> Shape:
        return self.axes.batch if self.grouping is None else (len(self.grouping.index),)

    @property
    def index(self) -> Any:
        return None if self.grouping is None else self.grouping.index

    def take(self, array: Any, name: str) -> Input:
        taken = self.call.take(array, name)
        if taken.view.dtype.kind == "c":
            raise TypeError(f"{name} is complex, and must be real. Pass its real part or its magnitude.")
        return taken

    def arrange(self, taken: Input, name: str, role: str) -> Columns:
        """An array's column, and its mask's if it has one."""
        columns = []
        for each, view in ((role, taken.view), ("mask", taken.mask)):
            if view is not None:
                arranged = self.axes.arrange(view)
                if arranged is None:
                    raise self.axes.mismatch(name, view.shape)
                columns.append((each, arranged))
        return columns

    def per_fit(self, values: Any, name: str, width: Shape = ()) -> View:
        taken = self.take(aligned(values, self.index, name), name)
        view = taken.view if taken.mask is None else View.of(filled(taken))
        try:
            return view.broadcast(self.batch + width)
        except ValueError:
            wanted = f"{width} or {self.batch + width}" if width else f"the batch's shape, {self.batch}"
            raise ValueError(f"{name} has shape {view.shape}. It must broadcast to {wanted}.") from None

    def sigma(self, sigma: Any, loss: str) -> tuple[Columns, list[np.dtype]]:
        """Its columns, and its type if that has a say in the precision."""
        if sigma is None:
            return [], []
        taken, axes = self.take(sigma, "sigma"), self.axes
        if not axes.batch and axes.length > 1 and taken.view.shape == (axes.length,) * 2:
            raise ValueError(
                "sigma is a covariance matrix, but must hold standard deviations. Pass it as noise_covariance=, "
                "or use manyfit.scipy.curve_fit."
            )
        columns = self.arrange(taken, "sigma", "noise" if loss == "poisson" else "sigma")
        is_per_fit = axes.is_per_fit(columns[0][1]) or (self.grouping is not None and taken.view.size > 1)
        if not is_per_fit and taken.view.size and (taken.view.queue is None or taken.view.size <= SMALL):
            # On the host this read may be left out of a replay, whose fits then fail and send the call the long way.
            with noting_reads() if taken.view.queue is None else contextlib.nullcontext():
                smallest = np.fmin.reduce(filled(taken), axis=None)
            if smallest < 0 or (smallest == 0 and loss != "poisson"):
                raise ValueError(
                    f"sigma holds {smallest:g}, but standard deviations must be positive; NaN leaves a point out."
                    + ' For counts with empty bins, leave sigma out and pass loss="poisson".' * (axes.name == "y")
                )
        return columns, [] if type(sigma) in (int, float) else [taken.view.dtype]


def result_type(types: Sequence[np.dtype], dtype: Any) -> np.dtype:
    """For data of these types, unless the user gave one."""
    return _common_precision(*types) if dtype is None else checked_type(dtype)


@functools.lru_cache(256)
def _common_precision(*dtypes: np.dtype) -> np.dtype:
    common = np.result_type(*[np.float16 if each == BFLOAT16 else each for each in dtypes])
    return F32 if common in (np.float16, np.float32, np.complex64) else F64


def real_parts(taken: Input) -> list[Input]:
    """The two parts of a complex array, in place."""
    view, mask = taken
    real = View(view.memory, view.dtype.type(0).real.dtype.newbyteorder(view.dtype.byteorder), (), (), view.queue)
    return [Input(real.restride(view.shape, tuple(2 * stride for stride in view.strides), k), mask) for k in (0, 1)]
