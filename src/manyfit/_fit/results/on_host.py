"""Fitted curves of a model that is called on the host, or that was compiled as a whole curve."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.view import Shape
from ..arguments.host.real_x import Reading, at_points, for_fits, leaves, most_axes, on_host
from ..arguments.predictors import TracedModel, pixel_grid
from ..run.calling import as_numbers, conformed
from .in_numpy import parameters_by_point, scores


def by_calling(task: str, model: TracedModel, params: Any, x: Any, y: Any, index: Any, groups: Any) -> np.ndarray:
    """As `in_numpy`. A fit without parameters gives NaN."""
    parameters, data = to_numpy(params), None if y is None else to_numpy(y, "y")
    x, reading = (
        on_host(pixel_grid(model.grid) if x is None and model.grid else x),
        Reading(*model.source.get("reading", ())),
    )
    dtype = np.result_type(parameters, np.complex64) if model.is_complex else parameters.dtype
    with np.errstate(all="ignore"):
        if groups is None:
            fitted = _of_batch(model, parameters, x, reading, data)
        else:
            fitted = _of_groups(model, parameters, x, reading, index, groups)
    if data is not None and data.size != fitted.size:
        raise ValueError(f"y has shape {data.shape}, but the fits at this x have shape {fitted.shape}.")
    fitted = fitted.astype(dtype)
    return fitted if data is None else scores(task, fitted, data, parameters, model.axes, index, groups)


def _function(model: TracedModel) -> Callable[..., Any]:
    if model.function is None:
        raise ValueError(
            "the result has lost its model, since files hold no code and pickle takes no local function. "
            "Call the model with params, or pass it again: manyfit.load(path, function=model)."
        )
    return model.function


def _of_batch(model: TracedModel, parameters: np.ndarray, x: Any, reading: Reading, y: np.ndarray | None) -> np.ndarray:
    batch, rows = parameters.shape[:-1], parameters.reshape(-1, parameters.shape[-1]).astype(float)
    is_per_fit = reading.is_per_fit or most_axes(x) > model.source.get("x_axes", 0)
    reading, compiled = reading._replace(is_per_fit=is_per_fit and bool(batch)), None
    if model.source["x"] == "curve":
        from ..arguments.whole.posing import curves_at
        from ..arguments.whole.tracing import Inputs

        inputs, kept = Inputs.of(x, reading, batch, model.axes), cast(Any, model.binding)
        compiled = curves_at(kept, model.function, rows, inputs, model.axes, model.is_complex)
    x_of = for_fits(x, reading, batch, model.axes)
    fits = np.flatnonzero(np.isfinite(rows).all(axis=1)).tolist() if compiled is None else []
    curves = [np.array(as_numbers(_function(model)(x_of(fit)(), *rows[fit]))) for fit in fits]
    shapes = [curve.shape for curve in curves] if compiled is None else [compiled.shape[1:]]
    if y is not None and y.ndim == len(batch) + len(model.axes):
        shape: Shape = tuple(y.shape[axis] for axis in model.axes) if batch else y.shape
    else:
        shape = max(shapes, key=math.prod, default=()) or _shape_of(model, x_of(0)())
        fitted_shape = tuple(model.source.get("points", ()))
        shape = fitted_shape if len(shape) == 1 and math.prod(fitted_shape) == shape[0] > 1 else shape
    if compiled is None:
        values = np.full((len(rows), *shape), np.nan, complex if model.is_complex else float)
    else:
        values, shape = compiled, shape if math.prod(shape) == math.prod(shapes[0]) else shapes[0]
    for fit, curve in zip(fits, curves, strict=True):
        values[fit] = conformed(curve, shape, model.is_complex)
    values = values.reshape(batch + shape)
    is_as_fitted = batch and len(shape) == len(model.axes)
    return np.moveaxis(values, range(len(batch), values.ndim), model.axes) if is_as_fitted else values


def _shape_of(model: TracedModel, x: Any) -> Shape:
    """Where no result of the function tells."""
    shape = max((getattr(part, "shape", ()) for part in leaves(x)), key=math.prod, default=())
    return shape[-len(model.axes) :] if x is not None else tuple(model.source.get("points", ()))


def _of_groups(
    model: TracedModel, parameters: np.ndarray, x: Any, reading: Reading, index: Any, groups: Any
) -> np.ndarray:
    size = len(groups[0] if isinstance(groups, tuple) and np.ndim(groups[0]) else groups)
    fit_of = parameters_by_point(np.arange(len(index)), index, groups, size)
    order, values = np.argsort(fit_of, kind="stable"), np.full(size, np.nan, complex if model.is_complex else float)
    for row, places in zip(parameters.astype(float), np.split(order, np.bincount(fit_of).cumsum()), strict=False):
        if len(places) and np.isfinite(row).all():
            result = _function(model)(at_points(x, reading, places, size)(), *row)
            values[places] = conformed(result, places.shape, model.is_complex)
    return values
