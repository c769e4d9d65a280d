"""Pictures of one fit beside its data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .figure import new_figure


def draw_images(data: np.ndarray, residuals: np.ndarray) -> Any:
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


def draw_point_by_point(x: np.ndarray | None, data: np.ndarray, residuals: np.ndarray) -> Any:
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


def draw_distances(residuals: np.ndarray) -> Any:
    figure = new_figure(figsize=(8, 3.5))
    figure.add_subplot(xlabel="point", ylabel="distance from the shape").plot(residuals, ".")
    return figure
