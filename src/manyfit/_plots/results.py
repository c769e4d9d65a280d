"""`FitResult.plot`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import to_numpy
from .figure import new_figure
from .fits import draw_circles, draw_curves
from .maps import draw_maps

if TYPE_CHECKING:
    from .._fit import FitResult


def draw(fit: FitResult, x: Any, y: Any, groups: Any) -> Any:
    from .._fit import FitResult
    from .._fit.results.result import real_points

    arrays = {name: to_numpy(array)[()] for name, array in fit._arrays().items()}
    fit = FitResult(fit.names, arrays, fit.device, fit._index, fit._curve)
    if (fit._batch and groups is None) or (x is None and y is None):
        success = np.asarray(fit.success)
        return draw_maps({name: np.asarray(fit[name]) for name in fit.names}, success, tuple(range(success.ndim))[-2:])
    residuals = fit.residuals(x, y, groups)
    if fit._curve is None:
        points = real_points(x)
        return draw_circles(fit, points[:, :2], groups, "xy") if len(fit.names) == 3 else _distances(residuals)
    data = to_numpy(y, "y")
    if data.ndim == 2 and data.dtype.kind != "c":
        return _images(data, residuals)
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
    return _point_by_point(to_numpy(x, "x") if is_line else None, data.ravel(), residuals.ravel())


def _images(data: np.ndarray, residuals: np.ndarray) -> Any:
    figure = new_figure(figsize=(11, 3.3))
    scale, reach = {"vmin": np.nanmin(data), "vmax": np.nanmax(data)}, np.nanmax(np.abs(residuals), initial=0)
    panels = (
        ("data", data, scale),
        ("fit", data - residuals, scale),
        ("residual", residuals, {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}),
    )
    for axes, (title, image, style) in zip(figure.subplots(1, 3), panels, strict=True):
        figure.colorbar(axes.imshow(image, **style), ax=axes)
        axes.set_title(title)
    return figure


def _point_by_point(x: np.ndarray | None, data: np.ndarray, residuals: np.ndarray) -> Any:
    """For a model that is known only at the data's points. Complex data stand in their plane."""
    figure, fitted = new_figure(figsize=(8, 6)), data - residuals
    top, bottom = figure.subplots(2, height_ratios=[3, 1])
    along = np.arange(len(data)) if x is None else x
    order = np.argsort(along)
    if data.dtype.kind == "c":
        top.plot(data.real, data.imag, "o", fitted.real, fitted.imag, "-", markersize=2)
        top.set(aspect="equal", adjustable="datalim", xlabel="real part", ylabel="imaginary part")
        bottom.plot(along, residuals.imag, "o", markersize=2, color="C2")
    else:
        top.plot(along, data, "o", along[order], fitted[order], "-", markersize=3)
    bottom.plot(along, residuals.real, "o", markersize=2)
    bottom.set(xlabel="point" if x is None else "x", ylabel="residual")
    return figure


def _distances(residuals: np.ndarray) -> Any:
    figure = new_figure(figsize=(8, 3.5))
    figure.add_subplot(xlabel="point", ylabel="distance from the shape").plot(residuals, ".")
    return figure
