"""A fitted model's values for new data, in NumPy."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.view import Shape
from ..._expr.in_numpy import evaluate_in_numpy
from ..._trace import TraceError
from ..._trace.driver import LAST_RESORT, first_that_works, ways
from ..arguments import predictors
from ..arguments.groups import number_groups
from ..arguments.predictors import Binding, Predictor, Read, Reader, TracedModel, reads_a_label, summary, traced_again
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


def _misfit(batch: Shape) -> ValueError:
    return ValueError(f"x suits neither the batch {batch} nor the arrays that the model uses. Shape it as in the fit.")


def predict(model: TracedModel, parameters: np.ndarray, x: Any, index: Any, groups: Any) -> np.ndarray:
    x = predictors.pixel_grid(model.grid) if x is None and model.grid else x
    batch = parameters.shape[:-1]
    kept = model.binding if model.binding and _suits(model, model.binding, x, parameters) else None
    try:
        binding = kept or _traced_anew(model, x, parameters)
    except ValueError as error:
        raise _misfit(batch) if model.binding else error from None
    shape = () if kept or binding.reads else binding.grid
    parts = [to_numpy(x if key is None else x[key], "x").astype(float) for key, _ in binding.reads]
    shape = np.broadcast_shapes(shape, *(part.shape for part in parts))
    if kept and not parts:
        shape = np.broadcast_shapes(np.shape(x), *(array.shape for array in binding.arrays))
    if groups is not None:
        rows = parameters_by_point(parameters, index, groups, math.prod(shape))
        columns = [column.reshape(shape) for column in rows.T]
    elif batch and parts and len(shape) > len(model.axes) and not binding.flattens:  # x differs between fits
        ndim = len(batch) + len(model.axes)
        if len(shape) > ndim:
            raise ValueError(f"x has shape {shape}, with more axes than the data that were fitted.")
        parts = [np.moveaxis(_spread(model, part, ndim), model.axes, range(len(batch), ndim)) for part in parts]
        shape = np.broadcast_shapes(*(part.shape[len(batch) :] for part in parts))
    point_axes = tuple(range(-len(shape), 0))
    if groups is None:
        columns = [column.reshape(batch + (1,) * len(shape)) for column in np.moveaxis(parameters, -1, 0)]
        shape = batch + shape
    reads = [summary(part, which, point_axes) for part, (_, which) in zip(parts, binding.reads, strict=True)]
    try:
        values = evaluate_in_numpy(binding.expression, [*columns, *reads], binding.numbers, binding.arrays)
        values = np.broadcast_to(values, shape)
    except ValueError:
        raise _misfit(batch) from None
    values = values.astype(np.result_type(parameters, np.complex64) if model.is_complex else parameters.dtype)
    if groups is not None:
        return values
    values = values.reshape(*batch, -1) if binding.flattens else values
    is_like_y = batch and values.ndim == len(batch) + len(model.axes)
    return np.moveaxis(values, range(len(batch), values.ndim), model.axes) if is_like_y else values


def _spread(model: TracedModel, part: np.ndarray, ndim: int) -> np.ndarray:
    """With all of y's axes."""
    if part.ndim == 1 and len(model.axes) == 1:
        return part.reshape([-1 if axis in model.axes else 1 for axis in range(ndim)])
    return part.reshape((1,) * (ndim - part.ndim) + part.shape)


def _suits(model: TracedModel, binding: Binding, x: Any, parameters: np.ndarray) -> bool:
    """Whether the fit's trace holds for this x. If it does not, the function must be as it was."""
    if not binding.is_users or not binding.reads:
        return True
    shapes = [np.shape(x if key is None else x[key]) for key, _ in binding.reads]
    shape = _points_of(model, np.broadcast_shapes(*shapes), parameters.shape[:-1])
    count, has_labels = parameters.shape[-1], reads_a_label(binding, x)
    if shape in (binding.shapes[0], binding.grid) and not has_labels:
        return True
    old, new = (model.function and traced_again(binding, model.function, x, count, each) for each in (None, shape))
    if binding.is_pointwise and not has_labels and not (old and new and not old.has_steps_of(new)):
        return True
    if old and np.array_equal(old.numbers, binding.numbers, equal_nan=True):
        return False
    raise ValueError(
        f"the model depends on the shape or the labels of x, and x has shape {shape} where the fit's had "
        f"{binding.shapes[0]}. The function has changed since, or was left behind by pickle: call it with params."
    )


def _traced_anew(model: TracedModel, x: Any, parameters: np.ndarray) -> Binding:
    """In the first way that agrees with the function at some of the fitted parameters."""
    function, form, count = model.function, model.source["x"], parameters.shape[-1]
    if function is None:
        raise ValueError("the file holds no code. Pass your model again: manyfit.load(path, function=model).")
    rows = parameters.reshape(-1, count)
    rows = rows[places_in(len(rows), 8)].astype(float)
    x = predictors.Rows(x) if form == "stack" else x
    parts = predictors.unpacked(x, getattr(function, "predictors", None))
    shapes = {key: _points_of(model, np.shape(part), parameters.shape[:-1]) for key, part in parts.items()}

    def attempt(make: Callable[[Any], Any] | None, substitute: int) -> Binding:
        binding = _trace(model, make(x) if make else x, {} if make else shapes, count, substitute)
        if reads_a_label(binding, x):
            raise TraceError("it indexes x by label. Pass x.to_numpy().")
        is_ours = "formula" in model.source or "model" in model.source
        if not is_ours and (short := cut_down(binding, function, x, count)) is not None:
            others = made_up_x(short.predictor_shapes)[: 1 if make else None]
            probes = [(row, values) for row in rows for values in others]
            compare_model(short, function, x, (), probes)
        elif substitute == LAST_RESORT:
            raise TraceError("it catches our errors, and cannot be compared with its trace.")
        return binding

    makers: list[Any] = [] if form == "real" else [None]
    if form == "real" or all(shapes[key] == np.shape(part) for key, part in parts.items()):
        makers += predictors.real_forms(x)
    errors: list[Exception] = []
    for order, make in itertools.product((ways(function), (LAST_RESORT,)), makers):
        if binding := first_that_works(functools.partial(attempt, make), order, errors):
            return binding
    raise errors[1]


def _trace(model: TracedModel, x: Any, shapes: dict[Any, Shape], count: int, substitute: int) -> Binding:
    """With stand-ins of these shapes for x's predictors or, if there are none, with x itself."""
    assert model.function is not None

    def make_x(read: Reader) -> Any:
        leaves = {key: Predictor(read(Read(key), shape), key, read) for key, shape in shapes.items()}
        return predictors.packed(x, leaves) if shapes else x

    points = max(map(math.prod, shapes.values()), default=np.size(x) if isinstance(x, np.ndarray) else 0)
    with np.errstate(all="ignore"):
        found = predictors.trace_model(model.function, count, make_x, (points,), substitute, model.is_complex)
    *seen, shape = found.shapes
    grid = max(found.reshaped, key=len, default=shape)
    return found._replace(
        arrays=[array.reshape(grid) if array.shape == shape else array for array in found.arrays],
        flattens=grid != shape,
        form="traced" if shapes else "real",
        shapes=(*seen, grid),
        grid=grid if grid != shape else np.broadcast_shapes(*seen, grid),
        is_users=True,
        is_pointwise=False,
    )


def _points_of(model: TracedModel, shape: Shape, batch: Shape) -> Shape:
    """One fit's share of an x of this shape: all of it, unless it has the batch's axes too."""
    if not batch or len(shape) <= max(len(model.axes), *model.axes) or (model.binding and model.binding.flattens):
        return shape
    others = tuple(n for axis, n in enumerate(shape) if axis not in model.axes)
    is_per_fit = all(n in (1, m) for n, m in zip(others[::-1], batch[::-1], strict=False))
    return tuple(shape[axis] for axis in model.axes) if is_per_fit else shape


def real_points(points: Any) -> np.ndarray:
    """On the host, with coordinates along the last axis even if they came as complex numbers."""
    array = to_numpy(points, "points")
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def signed_distances(names: tuple[str, ...], parameters: np.ndarray, x: Any, index: Any, groups: Any) -> np.ndarray:
    """Positive outside the shape."""
    from ..maths.shapes.catalogue import SHAPES

    points, kind = real_points(x), next(kind for kind in SHAPES.values() if kind.names == names)
    if points.ndim < 2 or points.shape[-1] not in (kind.dimensions, 3):
        raise ValueError(f"points has shape {points.shape}; give them as in the fit.")
    each = parameters[..., None, :] if groups is None else parameters_by_point(parameters, index, groups, len(points))
    return kind.distances(each, points[..., : kind.dimensions])
