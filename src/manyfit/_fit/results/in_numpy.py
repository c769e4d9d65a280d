"""Fitted curves, evaluated in NumPy."""

import functools
import math
from typing import Any

import numpy as np

from ..._arrays.intake import filled
from ..._arrays.labels import number_groups
from ..._arrays.view import Shape
from ..._expr.in_numpy import evaluate_in_numpy
from ..arguments.predictors import summary
from .curves import Curves


def parameters_by_point(parameters: np.ndarray, index: Any, groups: Any, size: int) -> np.ndarray:
    """Each point's row of `parameters`, by its label."""
    labels, numbers = number_groups(groups, size)
    places = index.get_indexer(labels)
    if (places < 0).any():
        raise ValueError(f"groups holds {labels[places.argmin()]!r}, which was not fitted.")
    return parameters[places[numbers]]


def in_numpy(task: str, curves: Curves, index: Any, groups: Any) -> np.ndarray:
    """The result of the method `task`. `index` has the labels of the fits, and `groups` those of the points."""
    parameters = filled(curves.params)
    fitted = _fitted(curves, parameters, index, groups)
    if curves.y is None:
        return fitted
    return scores(task, fitted, filled(curves.y), parameters, curves.model.axes, index, groups)


def scores(
    task: str, fitted: np.ndarray, data: np.ndarray, parameters: np.ndarray, axes: Shape, index: Any, groups: Any
) -> np.ndarray:
    """The "residuals" or the "r_squared". `axes` are those of the points, in the data of a batch."""
    residuals = data - fitted.reshape(data.shape)
    if task == "residuals":
        return np.asarray(residuals)
    batch = parameters.shape[:-1]
    if groups is None:
        axes = axes if batch else tuple(range(data.ndim))
        places = np.expand_dims(np.arange(math.prod(batch)).reshape(batch), axes)
    else:
        places = parameters_by_point(np.arange(len(index)), index, groups, data.size)
    present = ~np.isnan(residuals)
    places, data, residuals = np.broadcast_to(places, data.shape)[present], data[present], residuals[present]
    total = functools.partial(np.bincount, places, minlength=math.prod(batch))
    with np.errstate(all="ignore"):
        spread = sum(total((part - (total(part) / total())[places]) ** 2) for part in (data.real, data.imag))
        share = 1 - total(np.abs(residuals) ** 2) / spread
    return share.reshape(batch).astype(parameters.dtype)


def _fitted(curves: Curves, parameters: np.ndarray, index: Any, groups: Any) -> np.ndarray:
    binding, batch, points, rows = curves.binding, curves.batch, curves.points, parameters.astype(float)
    if groups is None:
        columns = [column.reshape(batch + (1,) * len(points)) for column in np.moveaxis(rows, -1, 0)]
    else:
        columns = [column.reshape(points) for column in parameters_by_point(rows, index, groups, math.prod(points)).T]
    point_axes, pairs = tuple(range(-len(points), 0)), zip(curves.x, binding.reads, strict=True)
    reads = [summary(filled(part).astype(float), which, point_axes) for part, (_, which) in pairs]
    values = evaluate_in_numpy(binding.expression, [*columns, *reads], binding.numbers, binding.arrays)
    dtype = np.result_type(parameters, np.complex64) if curves.model.is_complex else parameters.dtype
    values = np.broadcast_to(values, batch + points).astype(dtype)
    values = values.reshape(batch + tuple(curves.shape[axis] for axis in curves.axes))
    return np.moveaxis(values, range(len(batch), values.ndim), curves.axes)
