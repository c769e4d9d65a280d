"""A fitted model's values for new data, in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays import to_numpy
from .._lang.expression import evaluate_in_numpy
from .._lang.traced import Recorder, Traced
from .binding import Binding, Predictor, Read, concrete, like, parts_of, summary
from .groups import number_groups

Shape = tuple[int, ...]


def parameters_by_point(parameters: np.ndarray, index: Any, groups: Any, size: int) -> np.ndarray:
    """Each point's row of `parameters`, by its label."""
    if index is None:
        raise ValueError("groups was given, but this result has none.")
    labels, numbers = number_groups(groups, size)
    places = index.get_indexer(labels)
    if (places < 0).any():
        raise ValueError(f"groups holds {labels[places.argmin()]!r}, which was not fitted.")
    return parameters[places[numbers]]


def pixel_grid(shape: Shape) -> Any:
    """What x=None stands for: the points' numbers or, for an image, (x, y) with x along the last axis."""
    axes = np.indices(shape, np.uint16 if max(shape) <= 2**16 else np.int64)
    return axes[0] if len(shape) == 1 else tuple(axes[::-1])


class CurveShape(NamedTuple):
    """What a curve fit remembers of its model: no data.

    The traced `binding` holds the numbers that the model captured at the time. Without one, `function` is traced anew:
    it was loaded, or it needed the real x.
    """

    binding: Binding | None
    function: Callable[..., Any] | None
    axes: Shape  # those of y that held the points
    is_complex: bool
    grid: Shape | None  # if x was None
    source: Mapping[str, Any]  # as it is saved: the formula or the ready-made model, and how x was passed

    @classmethod
    def of(cls, binding: Binding, function: Callable[..., Any], *rest: Any) -> CurveShape:
        return cls(None, function, *rest) if binding.form == "real" else cls(binding, None, *rest)

    def predict(self, parameters: np.ndarray, x: Any, index: Any, groups: Any) -> np.ndarray:
        x = pixel_grid(self.grid) if x is None and self.grid else x
        batch, count = parameters.shape[:-1], parameters.shape[-1]
        binding, shape = (self.binding, ()) if self.binding else self._traced_anew(x, count)
        parts = [to_numpy(x if key is None else x[key], "x").astype(float) for key, _ in binding.reads]
        shape = np.broadcast_shapes(shape, *(part.shape for part in parts))
        if self.binding and not parts:
            shape = np.broadcast_shapes(np.shape(x), *(array.shape for array in binding.arrays))
        if groups is not None:
            columns = [
                column.reshape(shape) for column in parameters_by_point(parameters, index, groups, math.prod(shape)).T
            ]
        elif batch and parts and len(shape) > len(self.axes) and not binding.flattens:  # x differs between fits
            ndim = len(batch) + len(self.axes)
            if len(shape) > ndim:
                raise ValueError(f"x has shape {shape}, with more axes than the data that were fitted.")
            parts = [np.moveaxis(self._spread(part, ndim), self.axes, range(len(batch), ndim)) for part in parts]
            shape = np.broadcast_shapes(*(part.shape[len(batch) :] for part in parts))
        point_axes = tuple(range(-len(shape), 0))
        if groups is None:
            columns = [column.reshape(batch + (1,) * len(shape)) for column in np.moveaxis(parameters, -1, 0)]
            shape = batch + shape
        reads = [summary(part, which, point_axes) for part, (_, which) in zip(parts, binding.reads, strict=True)]
        try:
            values = np.broadcast_to(
                evaluate_in_numpy(binding.expression, [*columns, *reads], binding.numbers, binding.arrays), shape
            )
        except ValueError:
            raise ValueError(
                f"x suits neither the batch {batch} nor the arrays that the model uses. Shape it as in the fit."
            ) from None
        values = values.astype(np.result_type(parameters, np.complex64) if self.is_complex else parameters.dtype)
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

    def _traced_anew(self, x: Any, count: int) -> tuple[Binding, Shape]:
        """And the shape of the points, where x does not tell it."""
        if self.function is None:
            raise ValueError("the file holds no code. Pass your model again: manyfit.load(path, function=model).")
        parts = parts_of(x, getattr(self.function, "predictors", None))
        form = self.source["x"]
        if form == "stack":
            x, parts = tuple(x), dict(enumerate(x))
        x, parts = (concrete(x), None) if form == "real" else (x, {None: x} if parts is None else parts)
        try:
            return self._trace(x, parts, count, substitute=False)
        except Exception:
            return self._trace(x, parts, count, substitute=True)

    def _trace(self, x: Any, parts: dict[Any, Any] | None, count: int, substitute: bool) -> tuple[Binding, Shape]:
        assert self.function is not None
        shapes = {key: self._points_of(np.shape(part)) for key, part in (parts or {}).items()}
        recorder, reads = (
            Recorder(
                max(map(math.prod, shapes.values()), default=np.size(x) if isinstance(x, np.ndarray) else 0),
                allows_complex=self.is_complex,
            ),
            list[Read](),
        )

        def read(which: Read, shape: Shape = ()) -> Traced:
            reads.append(which)
            return recorder.input(count + len(reads) - 1, shape)

        if parts is not None:
            leaves = {key: Predictor(read(Read(key), shape), key, read) for key, shape in shapes.items()}
            x = leaves[None] if None in leaves else like(x, leaves)
        with np.errstate(all="ignore"):
            result = recorder.call(self.function, x, *map(recorder.input, range(count)), substitute=substitute)
        grid = max(recorder.reshaped, key=len, default=result.shape)
        arrays = [array.reshape(grid) if array.shape == result.shape else array for array in recorder.arrays]
        return Binding(
            recorder.finish(result), recorder.numbers, arrays, tuple(reads), grid != result.shape
        ), () if reads else grid

    def _points_of(self, shape: Shape) -> Shape:
        return (
            shape
            if len(shape) <= len(self.axes) or len(shape) <= max(self.axes)
            else tuple(shape[axis] for axis in self.axes)
        )
