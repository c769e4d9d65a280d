"""Fits of curves and shapes: arguments -> job -> plan -> kernel -> result."""

from .api.curves import curve_fit
from .api.shapes import fit_circle, fit_circle_3d, fit_cone, fit_cylinder, fit_ellipse, fit_line, fit_plane, fit_sphere
from .results.result import FitResult

__all__ = [
    "FitResult", "curve_fit", "fit_circle", "fit_circle_3d", "fit_cone", "fit_cylinder", "fit_ellipse", "fit_line",
    "fit_plane", "fit_sphere",
]  # fmt: skip
