"""Curve and circle fits: arguments -> job -> plan -> kernel -> result."""

from .entry import curve_fit
from .result import FitResult
from .shapes import fit_circle, fit_circle_3d, fit_sphere

__all__ = ["FitResult", "curve_fit", "fit_circle", "fit_circle_3d", "fit_sphere"]
