"""Pictures of fits beside their data. `fit` is a `FitResult` on the host."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.labels import number_groups
from ..._plots.figure import label, new_figure
from ..._plots.maps import draw_maps
from ..arguments.shapes import real_points
from .in_numpy import parameters_by_point

_MOST_CURVES = 10
_MOST_LABELS = 60
_MOST_OUTLINES = 200
_MOST_POINTS = 50_000


def draw(fit: Any, x: Any, y: Any, groups: Any, neighbors: Any) -> Any:
    if (fit._batch and groups is None) or (x is None and y is None):
        success = np.asarray(fit.success)
        return draw_maps({name: np.asarray(fit[name]) for name in fit.names}, success, tuple(range(success.ndim))[-2:])
    residuals = fit.residuals(x, y, groups, neighbors=neighbors)
    if fit._curve is None:
        points = real_points(x)
        if neighbors is not None:
            indices = to_numpy(neighbors, "neighbors")[~np.isnan(residuals)]
            points = points[indices.astype(int)]
        return draw_shapes(fit, points.reshape(-1, points.shape[-1]), groups, "xyz")
    data = to_numpy(y, "y")
    if data.ndim == 2 and data.dtype.kind != "c":
        return _draw_images(data, residuals)
    binding = fit._curve.binding
    is_real_row = data.ndim == 1 and data.dtype.kind != "c"
    is_line = is_real_row and not isinstance(x, tuple | dict) and np.shape(x) == data.shape
    is_pointwise = is_line and fit._curve.source["x"] not in ("real", "host", "curve")
    if is_pointwise and not (binding and (binding.arrays or len(binding.reads) > 1 or not binding.is_pointwise)):
        return draw_curves(fit, to_numpy(x, "x"), data, groups, "xy")
    return _draw_point_by_point(to_numpy(x, "x") if is_line else None, data.ravel(), residuals.ravel())


def _fit_of_each_point(groups: Any, size: int) -> np.ndarray:
    return np.zeros(size, int) if groups is None else number_groups(groups, size)[1]


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _name(labels: Any, k: int) -> str:
    name = "" if labels is None else labels[k]
    return label(", ".join(map(str, name)) if isinstance(name, tuple) else name)


def draw_shapes(fit: Any, points: np.ndarray, groups: Any, names: Sequence[str]) -> Any:
    """The points and the outlines of their shapes; beneath, unless they are circles, the points' distances."""
    from ..maths.shapes.catalogue import SHAPES, shape_named_by
    from .outlines import outline

    kind = SHAPES[shape := shape_named_by(fit.names)]
    if shape == "circle":
        return draw_circles(fit, points[:, :2], groups, names)
    rows, success = np.atleast_2d(fit.params).astype(float), np.atleast_1d(fit.success)
    shown = _thinned(np.flatnonzero(np.isfinite(points[:, : kind.dimensions]).all(axis=1)), _MOST_POINTS // 5)
    numbers = np.zeros(len(points), int)
    if groups is not None:
        numbers = parameters_by_point(np.arange(len(rows)), fit._index, groups, len(points))
    numbers, points = numbers[shown], points[shown, : kind.dimensions]
    figure, colours = new_figure(figsize=(8, 8)), {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5, "linewidths": 0}
    grid, dot = figure.add_gridspec(2, height_ratios=[3, 1]), 6 if len(shown) > 200 else 25
    top = figure.add_subplot(grid[0], projection="3d" if kind.dimensions == 3 else None)
    top.scatter(*points.T, s=dot, c=numbers % 10, **colours)
    for k in np.intersect1d(np.flatnonzero(success), numbers)[:_MOST_OUTLINES].tolist():
        top.plot(*outline(shape, rows[k], points[numbers == k]).T, color="k", linewidth=0.7)
    word = {"line_3d": "line", "circle_3d": "circle"}.get(shape, shape)
    top.set(title=f"{success.sum():,} of {len(success):,} {word}{'s' * (len(success) > 1)} found")
    top.set(**{f"{axis}label": label(name) for axis, name in zip("xyz"[: kind.dimensions], names, strict=False)})
    top.set_aspect("equal", adjustable="datalim")
    bottom = figure.add_subplot(grid[1], xlabel="point", ylabel=f"distance from the {word}")
    with np.errstate(all="ignore"):
        distances = np.where(success[numbers], kind.distances(rows[numbers], points), np.nan)
    bottom.axhline(0, color="k", linewidth=0.6)
    bottom.scatter(shown, distances, s=dot, c=numbers % 10, **colours)
    return figure


def draw_circles(fit: Any, points: np.ndarray, groups: Any, names: Sequence[str]) -> Any:
    """The points, coloured by their fits, and each circle that was found."""
    circles, success, labels = np.atleast_2d(fit.params), np.atleast_1d(fit.success), fit.groups
    figure = new_figure(figsize=(8, 6.5))
    from matplotlib.collections import EllipseCollection

    axes, shown = figure.subplots(), _thinned(np.arange(len(points)), _MOST_POINTS)
    colours, dot = _fit_of_each_point(groups, len(points))[shown] % 10, 9 if len(shown) > 200 else 25
    axes.scatter(*points[shown].T, s=dot, c=colours, cmap="tab10", vmin=-0.5, vmax=9.5, linewidths=0)
    found = circles[success]
    sizes = 2 * found[:, 2]
    outlines = EllipseCollection(sizes, sizes, 0, units="xy", offsets=found[:, :2], offset_transform=axes.transData)
    outlines.set(facecolor="none", edgecolor="k", linewidth=0.8)
    axes.add_collection(outlines, autolim=False)
    for k in np.flatnonzero(success).tolist() if len(success) <= _MOST_LABELS else ():
        text = f"{_name(labels, k)}\nr = {circles[k, 2]:.4g}".strip()
        axes.annotate(text, circles[k, :2], ha="center", va="center", fontsize=8)
    title = f"{len(found):,} of {len(success):,} circle{'s' * (len(success) > 1)} found"
    axes.set(aspect="equal", adjustable="datalim", xlabel=label(names[0]), ylabel=label(names[1]), title=title)
    return figure


def draw_curves(
    fit: Any, x: Mapping[str, np.ndarray] | np.ndarray, y: np.ndarray, groups: Any, names: Sequence[str]
) -> Any:
    """Data, curve and residuals of the first fits. With several predictors, x is the fitted value."""
    columns, numbers = x if isinstance(x, Mapping) else {"": x}, _fit_of_each_point(groups, len(y))
    success, labels = np.atleast_1d(fit.success), fit.groups

    def curve(k: int, columns: dict[str, np.ndarray]) -> np.ndarray:
        return (fit if labels is None else fit.at[k]).predict(columns if isinstance(x, Mapping) else columns[""])

    figure = new_figure(figsize=(8, 6))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    (first, *others), handles, texts = columns, [], []
    for k, has_succeeded in enumerate(success[:_MOST_CURVES]):
        rows, style = _thinned(np.flatnonzero(numbers == k), _MOST_POINTS // _MOST_CURVES), {"color": f"C{k}"}
        fitted = curve(k, {key: column[rows] for key, column in columns.items()})
        along = fitted if others else columns[first][rows]
        handles += top.plot(along, y[rows], "o", markersize=3, alpha=0.6, **style)
        texts.append(_name(labels, k) if has_succeeded else f"{_name(labels, k)} (failed)".strip())
        if has_succeeded:
            grid = np.linspace(np.nanmin(along), np.nanmax(along), 400)
            top.plot(grid, grid if others else curve(k, {first: grid}), linewidth=1.2, **style)
            bottom.plot(along, y[rows] - fitted, "o", markersize=2.5, **style)
    if any(texts):
        top.legend(handles, [f" {text}" for text in texts], fontsize=8)  # a leading _ would hide an entry
    title = f"The first {_MOST_CURVES} of {len(success):,} fits" if len(success) > _MOST_CURVES else ""
    top.set(ylabel=label(names[1]), title=title)
    bottom.axhline(0, color="k", linewidth=0.6)
    bottom.set(xlabel=label(f"fitted {names[1]}" if others else names[0]), ylabel="residual")
    return figure


def _draw_images(data: np.ndarray, residuals: np.ndarray) -> Any:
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


def _draw_point_by_point(x: np.ndarray | None, data: np.ndarray, residuals: np.ndarray) -> Any:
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
