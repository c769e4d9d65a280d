"""Which picture suits a result, and the arrays that go into it. `fit` is a `FitResult` on the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._plots import fits
from ..._plots.maps import draw_maps
from ..._plots.residuals import draw_distances, draw_images, draw_point_by_point
from ..arguments.groups import number_groups
from .prediction import real_points


def draw(fit: Any, x: Any, y: Any, groups: Any) -> Any:
    if (fit._batch and groups is None) or (x is None and y is None):
        success = np.asarray(fit.success)
        return draw_maps({name: np.asarray(fit[name]) for name in fit.names}, success, tuple(range(success.ndim))[-2:])
    residuals = fit.residuals(x, y, groups)
    if fit._curve is None:
        points = real_points(x)
        return draw_circles(fit, points[:, :2], groups, "xy") if len(fit.names) == 3 else draw_distances(residuals)
    data = to_numpy(y, "y")
    if data.ndim == 2 and data.dtype.kind != "c":
        return draw_images(data, residuals)
    binding = fit._curve.binding
    is_line = (
        not isinstance(x, tuple | dict) and np.shape(x) == data.shape and data.ndim == 1 and data.dtype.kind != "c"
    )
    if (
        is_line
        and not (binding and (binding.arrays or len(binding.reads) > 1 or not binding.is_pointwise))
        and fit._curve.source["x"] != "real"
    ):
        return draw_curves(fit, to_numpy(x, "x"), data, groups, "xy")
    return draw_point_by_point(to_numpy(x, "x") if is_line else None, data.ravel(), residuals.ravel())


def _fit_of_each_point(groups: Any, size: int) -> np.ndarray:
    return np.zeros(size, int) if groups is None else number_groups(groups, size)[1]


def draw_circles(fit: Any, points: np.ndarray, groups: Any, names: Sequence[str]) -> Any:
    found = np.atleast_2d(fit.params), np.atleast_1d(fit.success), fit.groups
    return fits.draw_circles(points, _fit_of_each_point(groups, len(points)), *found, names)


def draw_curves(
    fit: Any, x: Mapping[str, np.ndarray] | np.ndarray, y: np.ndarray, groups: Any, names: Sequence[str]
) -> Any:
    def curve(k: int, columns: dict[str, np.ndarray]) -> np.ndarray:
        return (fit if fit.groups is None else fit.at[k]).predict(columns if isinstance(x, Mapping) else columns[""])

    columns, found = x if isinstance(x, Mapping) else {"": x}, (curve, np.atleast_1d(fit.success), fit.groups)
    return fits.draw_curves(columns, y, _fit_of_each_point(groups, len(y)), *found, names)
