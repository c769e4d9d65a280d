"""Curve and circle fits: arguments -> job -> plan -> kernel -> result."""

from .entry import curve_fit, fit_circle
from .result import FitResult

__all__ = ["FitResult", "curve_fit", "fit_circle"]
