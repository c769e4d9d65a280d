"""Ready-made models. Each guesses a start for every fit, so `curve_fit(models.gaussian, x, y)` needs no `p0`.

They are ordinary NumPy functions too, and can be added: `gaussian + gaussian + polynomial(1)`. With `x=None`, the
points are numbered from zero; a 2-D model then takes the last two axes of `y`, with its x along the last.
"""

from ._fit.maths.models.catalogue import (
    biexponential,
    damped_sine,
    exponential,
    gaussian,
    gaussian_2d,
    gaussian_2d_elliptic,
    gaussian_2d_integrated,
    gaussian_2d_rotated,
    logistic4,
    lorentzian,
    polynomial,
    power_law,
    voigt,
)
from ._fit.maths.models.model import Model

__all__ = [
    "Model", "biexponential", "damped_sine", "exponential", "gaussian", "gaussian_2d", "gaussian_2d_elliptic",
    "gaussian_2d_integrated", "gaussian_2d_rotated", "logistic4", "lorentzian", "polynomial", "power_law", "voigt",
]  # fmt: skip
