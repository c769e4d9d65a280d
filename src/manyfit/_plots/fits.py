"""Pictures of fits to a table's rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .figure import label, new_figure

_MOST_CURVES = 10
_MOST_LABELS = 60
_MOST_POINTS = 50_000


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _name(labels: Any, k: int) -> str:
    return (
        "" if labels is None else label(", ".join(map(str, labels[k])) if isinstance(labels[k], tuple) else labels[k])
    )


def draw_circles(
    points: np.ndarray, numbers: np.ndarray, circles: np.ndarray, success: np.ndarray, labels: Any, names: Sequence[str]
) -> Any:
    """The points, coloured by the `numbers` of their fits, and each circle that was found."""
    figure = new_figure(figsize=(8, 6.5))
    from matplotlib.collections import EllipseCollection

    axes, shown = figure.subplots(), _thinned(np.arange(len(points)), _MOST_POINTS)
    colours = numbers[shown] % 10
    axes.scatter(
        *points[shown].T, s=9 if len(shown) > 200 else 25, c=colours, cmap="tab10", vmin=-0.5, vmax=9.5, linewidths=0
    )
    found = circles[success]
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
    for k in np.flatnonzero(success).tolist() if len(success) <= _MOST_LABELS else ():
        text = f"{_name(labels, k)}\nr = {circles[k, 2]:.4g}".strip()
        axes.annotate(text, circles[k, :2], ha="center", va="center", fontsize=8)
    title = f"{len(found):,} of {len(success):,} circle{'s' * (len(success) > 1)} found"
    axes.set(aspect="equal", adjustable="datalim", xlabel=label(names[0]), ylabel=label(names[1]), title=title)
    return figure


def draw_curves(
    columns: Mapping[str, np.ndarray],
    y: np.ndarray,
    numbers: np.ndarray,
    curve: Callable[[int, dict[str, np.ndarray]], np.ndarray],
    success: np.ndarray,
    labels: Any,
    names: Sequence[str],
) -> Any:
    """Data, curve and residuals of the first fits. With several predictors, x is the fitted value."""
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
