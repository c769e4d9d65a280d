"""A fitted model's values for new data, in NumPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.view import Shape
from ..._expr.in_numpy import evaluate_in_numpy
from ..._trace import Recorder, Traced, TraceError
from ..._trace.checking import first_that_works, ways
from ..arguments.groups import number_groups
from ..arguments.predictors import (
    Binding,
    Predictor,
    Read,
    Rows,
    like,
    parts_of,
    reads_a_label,
    real_forms,
    summary,
    traced_again,
)
from ..arguments.probes import compare_model, cut_down, made_up_x, places_in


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


def _misfit(batch: Shape) -> ValueError:
    return ValueError(f"x suits neither the batch {batch} nor the arrays that the model uses. Shape it as in the fit.")


class TracedModel(NamedTuple):
    """What a curve fit remembers of its model: no data.

    The traced `binding` holds the numbers that the model captured at the time. Without one, `function` is traced anew:
    it was loaded, or it needed the real x. So it is for an x of another length, if the model uses the length.
    """

    binding: Binding | None
    function: Callable[..., Any] | None
    axes: Shape  # those of y that held the points
    is_complex: bool
    grid: Shape | None  # if x was None
    source: Mapping[str, Any]  # as it is saved: the formula or the ready-made model, and how x was passed

    @classmethod
    def of(cls, binding: Binding, function: Callable[..., Any], *rest: Any) -> TracedModel:
        if binding.form == "real":
            return cls(None, function, *rest)
        return cls(binding, function if binding.is_users else None, *rest)

    def __reduce__(self) -> tuple[Any, ...]:
        """A binding travels without its function, which pickle may not take or find again."""
        return TracedModel, tuple(self._replace(function=None) if self.binding else self)

    def predict(self, parameters: np.ndarray, x: Any, index: Any, groups: Any) -> np.ndarray:
        x = pixel_grid(self.grid) if x is None and self.grid else x
        batch = parameters.shape[:-1]
        kept = self.binding if self.binding and self._suits(self.binding, x, parameters) else None
        try:
            binding = kept or self._traced_anew(x, parameters)
        except ValueError as error:
            raise _misfit(batch) if self.binding else error from None
        shape = () if kept or binding.reads else binding.grid
        parts = [to_numpy(x if key is None else x[key], "x").astype(float) for key, _ in binding.reads]
        shape = np.broadcast_shapes(shape, *(part.shape for part in parts))
        if kept and not parts:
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
            raise _misfit(batch) from None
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

    def _suits(self, binding: Binding, x: Any, parameters: np.ndarray) -> bool:
        """Whether the fit's trace holds for this x. If it does not, the function must be as it was."""
        if not binding.is_users or not binding.reads:
            return True
        shapes = [np.shape(x if key is None else x[key]) for key, _ in binding.reads]
        shape = self._points_of(np.broadcast_shapes(*shapes), parameters.shape[:-1])
        count, has_labels = parameters.shape[-1], reads_a_label(binding, x)
        if shape in (binding.shapes[0], binding.grid) and not has_labels:
            return True
        old, new = (self.function and traced_again(binding, self.function, x, count, each) for each in (None, shape))
        if binding.is_pointwise and not has_labels and not (old and new and not old.has_steps_of(new)):
            return True
        if old and np.array_equal(old.numbers, binding.numbers, equal_nan=True):
            return False
        raise ValueError(
            f"the model depends on the shape or the labels of x, and x has shape {shape} where the fit's had "
            f"{binding.shapes[0]}. The function has changed since, or was left behind by pickle: call it with params."
        )

    def _traced_anew(self, x: Any, parameters: np.ndarray) -> Binding:
        """In the first way that agrees with the function at some of the fitted parameters."""
        function, form, count = self.function, self.source["x"], parameters.shape[-1]
        if function is None:
            raise ValueError("the file holds no code. Pass your model again: manyfit.load(path, function=model).")
        rows = parameters.reshape(-1, count)
        rows = rows[places_in(len(rows), 8)].astype(float)
        x = Rows(x) if form == "stack" else x
        parts = parts_of(x, getattr(function, "predictors", None))
        if hasattr(x, "columns") and parts is None:
            parts = {key: x[key] for key in x.columns if x[key].dtype.kind in "biuf"}
        parts = {None: x} if parts is None else parts
        shapes = {key: self._points_of(np.shape(part), parameters.shape[:-1]) for key, part in parts.items()}

        def attempt(make: Callable[[Any], Any] | None, substitute: int) -> Binding:
            binding = self._trace(make(x) if make else x, {} if make else shapes, count, substitute)
            if reads_a_label(binding, x):
                raise TraceError("it indexes x by label. Pass x.to_numpy().")
            is_ours = "formula" in self.source or "model" in self.source
            if not is_ours and (short := cut_down(binding, function, x, count)) is not None:
                others = made_up_x(short.predictor_shapes)[: 1 if make else None]
                probes = [(row, values) for row in rows for values in others]
                compare_model(short, function, x, (), probes)
            return binding

        makers: list[Any] = [] if form == "real" else [None]
        if form == "real" or all(shapes[key] == np.shape(part) for key, part in parts.items()):
            makers += real_forms(x)
        errors: list[Exception] = []
        for make in makers:
            if binding := first_that_works(functools.partial(attempt, make), ways(function), errors):
                return binding
        raise errors[1]

    def _trace(self, x: Any, shapes: dict[Any, Shape], count: int, substitute: int) -> Binding:
        """With stand-ins of these shapes for x's predictors or, if there are none, with x itself."""
        assert self.function is not None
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

        if shapes:
            leaves = {key: Predictor(read(Read(key), shape), key, read) for key, shape in shapes.items()}
            x = leaves[None] if None in leaves else like(x, leaves)
        with np.errstate(all="ignore"):
            result = recorder.call(self.function, x, *map(recorder.input, range(count)), substitute=substitute)
        grid = max(recorder.reshaped, key=len, default=result.shape)
        arrays = [array.reshape(grid) if array.shape == result.shape else array for array in recorder.arrays]
        flattens, seen = grid != result.shape, (*(shapes[key] if which is None else () for key, which in reads), grid)
        grid = grid if flattens else np.broadcast_shapes(*seen)
        how = "traced" if shapes else "real", seen, grid, substitute, recorder.precision
        return Binding(recorder.finish(result), recorder.numbers, arrays, tuple(reads), flattens, *how, True, False)

    def _points_of(self, shape: Shape, batch: Shape) -> Shape:
        """One fit's share of an x of this shape: all of it, unless it has the batch's axes too."""
        if not batch or len(shape) <= max(len(self.axes), *self.axes) or (self.binding and self.binding.flattens):
            return shape
        others = tuple(n for axis, n in enumerate(shape) if axis not in self.axes)
        is_per_fit = all(n in (1, m) for n, m in zip(others[::-1], batch[::-1], strict=False))
        return tuple(shape[axis] for axis in self.axes) if is_per_fit else shape


def signed_distances(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """In NumPy, positive outside the shape. The last axes hold a shape's parameters and a point's coordinates."""
    dimensions = min(3, parameters.shape[-1] - 1)
    offsets, radius = points[..., :dimensions] - parameters[..., :dimensions], parameters[..., -1]
    if parameters.shape[-1] < 7:
        return np.linalg.norm(offsets, axis=-1) - radius
    normal = parameters[..., 3:6]
    height = np.vecdot(offsets, normal)
    radial = np.linalg.norm(offsets - height[..., None] * normal, axis=-1) - radius
    return np.copysign(np.hypot(height, radial), radial)
