"""Pictures of fits to a table's rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .figure import label, new_figure

if TYPE_CHECKING:
    from .._fit import FitResult

_MOST_CURVES = 10
_MOST_LABELS = 60
_MOST_POINTS = 50_000


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _fit_of_each_point(groups: Any, size: int) -> np.ndarray:
    from .._fit.arguments.groups import number_groups

    return np.zeros(size, int) if groups is None else number_groups(groups, size)[1]


def _each(fit: FitResult, most: int) -> Iterator[tuple[int, FitResult, str]]:
    if fit.groups is None:
        yield 0, fit, ""
        return
    for k, name in enumerate(fit.groups[:most]):
        yield k, fit.at[k], label(", ".join(map(str, name)) if isinstance(name, tuple) else name)


def draw_circles(fit: FitResult, points: np.ndarray, groups: Any, names: Sequence[str]) -> Any:
    """The points, coloured by group, and each circle that was found."""
    figure = new_figure(figsize=(8, 6.5))
    from matplotlib.collections import EllipseCollection

    axes, shown = figure.subplots(), _thinned(np.arange(len(points)), _MOST_POINTS)
    colours = _fit_of_each_point(groups, len(points))[shown] % 10
    axes.scatter(
        *points[shown].T, s=9 if len(shown) > 200 else 25, c=colours, cmap="tab10", vmin=-0.5, vmax=9.5, linewidths=0
    )
    found = np.atleast_2d(fit.params)[np.atleast_1d(fit.success)]
    sizes = 2 * found[:, 2]
    outlines = EllipseCollection(
        sizes,
        sizes,
        0,
        units="xy",
        offsets=found[:, :2],
        offset_transform=axes.transData,
        facecolors="none",
        edgecolors="k",
        linewidths=0.8,
    )
    axes.add_collection(outlines, autolim=False)
    if np.size(fit.success) <= _MOST_LABELS:
        for _, one, name in _each(fit, _MOST_LABELS):
            if one.success:
                axes.annotate(
                    f"{name}\nr = {one['r']:.4g}".strip(), one.params[:2], ha="center", va="center", fontsize=8
                )
    title = f"{len(found):,} of {np.size(fit.success):,} circle{'s' * (np.size(fit.success) > 1)} found"
    axes.set(aspect="equal", adjustable="datalim", xlabel=label(names[0]), ylabel=label(names[1]), title=title)
    return figure


def draw_curves(
    fit: FitResult, x: Mapping[str, np.ndarray] | np.ndarray, y: np.ndarray, groups: Any, names: Sequence[str]
) -> Any:
    """Data, curve and residuals of the first fits. With several predictors, x is the fitted value."""
    figure = new_figure(figsize=(8, 6))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    columns = x if isinstance(x, Mapping) else {"": x}

    def passed(chosen: dict[str, np.ndarray]) -> Any:
        return chosen if isinstance(x, Mapping) else chosen[""]

    numbers, (first, *others) = _fit_of_each_point(groups, len(y)), columns
    handles, texts = [], []
    for k, one, name in _each(fit, _MOST_CURVES):
        rows, style = _thinned(np.flatnonzero(numbers == k), _MOST_POINTS // _MOST_CURVES), {"color": f"C{k}"}
        fitted = one.predict(passed({key: column[rows] for key, column in columns.items()}))
        along = fitted if others else columns[first][rows]
        handles += top.plot(along, y[rows], "o", markersize=3, alpha=0.6, **style)
        texts.append(name if one.success else f"{name} (failed)".strip())
        if one.success:
            grid = np.linspace(np.nanmin(along), np.nanmax(along), 400)
            top.plot(grid, grid if others else one.predict(passed({first: grid})), linewidth=1.2, **style)
            bottom.plot(along, y[rows] - fitted, "o", markersize=2.5, **style)
    if any(texts):
        top.legend(handles, [f" {text}" for text in texts], fontsize=8)  # a leading _ would hide an entry
    title = f"The first {_MOST_CURVES} of {np.size(fit.success):,} fits" if np.size(fit.success) > _MOST_CURVES else ""
    top.set(ylabel=label(names[1]), title=title)
    bottom.axhline(0, color="k", linewidth=0.6)
    bottom.set(xlabel=label(f"fitted {names[1]}" if others else names[0]), ylabel="residual")
    return figure
