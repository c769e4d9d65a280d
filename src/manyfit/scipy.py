"""SciPy's `curve_fit` on manyfit's solver, for a script that changes only its import."""

from ._fit.api.adapter.curve_fit import curve_fit

__all__ = ["curve_fit"]
