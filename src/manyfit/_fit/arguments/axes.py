"""Which axes of the data hold the batch and which the points, and fitting other arrays to them."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import View, fold_axes
from ..._arrays.view import Shape, c_strides

MOST_FITS = 2**31 - 2**25  # kernels count fits in int32, with room to step past the end


class Axes(NamedTuple):
    """Arranged arrays have the batch's axes first, then the points'."""

    name: str  # of the argument that has `shape`
    shape: Shape
    of_points: Shape
    of_batch: Shape
    batch: Shape
    points: Shape

    @property
    def length(self) -> int:
        return math.prod(self.points)

    def arrange(self, view: View) -> View | None:
        """An array that broadcasts to the data, or holds one fit's points; None if it does neither."""
        if view.shape == self.shape and self.of_points[0] == len(self.batch):
            return view
        lies_along = len(view.shape) == 1 and len(self.of_points) == 1
        if not lies_along and _broadcasts(view.shape, self.shape):
            return view.broadcast(self.shape).transpose(self.of_batch + self.of_points)
        return self.share(view)

    def share(self, view: View) -> View | None:
        """An array of one fit's points, in their shape or any other of that size, repeated for every fit."""
        if not _broadcasts(view.shape, self.points):
            if view.size != self.length:
                return None
            (_, *rest), ((step, *_),) = fold_axes(view.shape, [view.strides])
            if rest:
                view, step = View.of(np.ascontiguousarray(view.numpy())), 1
            view = view.restride(self.points, tuple(step * stride for stride in c_strides(self.points)))
        return view.broadcast(self.batch + self.points)

    def is_per_fit(self, arranged: View) -> bool:
        return any(n > 1 and stride for n, stride in zip(self.batch, arranged.strides, strict=False))

    def mismatch(self, name: str, shape: Shape) -> ValueError:
        if len(shape) != 1 or len(self.of_points) != 1:
            return ValueError(
                f"{name} has shape {shape}, which does not broadcast to the shape {self.shape} of {self.name}. "
                f"Give it one fit's points, {self.points}, or that whole shape."
            )
        axis = self.of_points[0] - len(self.shape) if self.of_points[0] == len(self.shape) - 1 else self.of_points[0]
        others = [k for k, n in enumerate(self.shape) if n == shape[0]]
        hint = f" Did you mean axis={others[0]}?" if others and self.name == "y" else " Give it one value per point."
        if name == "sigma" and shape == self.batch:
            hint = " For one per fit, pass sigma[..., None]."
        return ValueError(
            f"{name} has {shape[0]} points but {self.name} has {self.length} along axis {axis} "
            f"({self.name}.shape is {self.shape}).{hint}"
        )


def _broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def axes_of(name: str, shape: Shape, axis: Any) -> Axes:
    try:
        axes = tuple(map(operator.index, axis)) if isinstance(axis, tuple | list) else (operator.index(axis),)
    except TypeError:
        raise TypeError(f"axis must be an integer or a tuple of them, not {axis!r}.") from None
    return _axes_of(name, shape, axes)


@functools.lru_cache(256)
def _axes_of(name: str, shape: Shape, given: Shape) -> Axes:
    if not shape:
        raise ValueError(f"{name} is a single number. Pass an array of points.")
    axes = tuple(sorted({axis % len(shape) for axis in given if -len(shape) <= axis < len(shape)}))
    if len(axes) != len(given) or not axes:
        raise ValueError(
            f"axis is {given[0] if len(given) == 1 else given}, but {name}.shape is {shape}. Name each axis once."
        )
    others = tuple(axis for axis in range(len(shape)) if axis not in axes)
    batch, points = (tuple(shape[axis] for axis in each) for each in (others, axes))
    if math.prod(batch) > MOST_FITS:
        raise ValueError(f"{name} holds {math.prod(batch):,} fits, and one call takes {MOST_FITS:,}. Fit it in parts.")
    return Axes(name, shape, axes, others, batch, points)
