"""Ready-made models. Each guesses a start for every fit, so `curve_fit(models.gaussian, x, y)` needs no `p0`.

They are ordinary NumPy functions too, and can be added: `gaussian + gaussian + polynomial(1)`. With `x=None`, the
points are numbered from zero; a 2-D model then takes the last two axes of `y`, with its x along the last.
"""

from __future__ import annotations

import functools as _functools
import math as _math
import operator as _operator
from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy as _np

from ._fit import projection as _projection
from ._fit import ready_made as _ready_made
from ._fit.plan import MOST_PARAMETERS as _MOST_PARAMETERS
from ._fit.ready_made import Model
from ._lang.traced import special_function as _special

__all__ = [
    "Model", "biexponential", "damped_sine", "exponential", "gaussian", "gaussian_2d", "gaussian_2d_elliptic",
    "gaussian_2d_integrated", "gaussian_2d_rotated", "logistic4", "lorentzian", "polynomial", "power_law", "voigt",
]  # fmt: skip


def _ready(guess: _Callable[..., _Any], dimensions: int = 1) -> _Callable[[_Callable[..., _Any]], Model]:
    def make(function: _Callable[..., _Any]) -> Model:
        model = Model(function, guess)
        model._recipe, model._dimensions = [[function.__name__]], dimensions
        _ready_made.MAKERS[function.__name__] = lambda: model
        return model

    return make


def _guess_peak(model: str, x: _Any, y: _Any) -> tuple[_Any, ...]:
    center, width, amplitude, offset = _projection.peak([x], y, 6, lambda *place: globals()[model](x, 1, *place, 0))
    return amplitude, center, width, offset


@_ready(_functools.partial(_guess_peak, "gaussian"))
def gaussian(x: _Any, amplitude: _Any, center: _Any, sigma: _Any, offset: _Any) -> _Any:
    """amplitude·exp(-(x - center)²/(2·sigma²)) + offset"""
    return amplitude * _np.exp((x - center) ** 2 * (-0.5 / sigma**2)) + offset


@_ready(_functools.partial(_guess_peak, "lorentzian"))
def lorentzian(x: _Any, amplitude: _Any, center: _Any, gamma: _Any, offset: _Any) -> _Any:
    """amplitude/(1 + ((x - center)/gamma)²) + offset; gamma is half the width at half height."""
    return amplitude / (1 + ((x - center) / gamma) ** 2) + offset


def _guess_voigt(x: _Any, y: _Any) -> tuple[_Any, ...]:
    amplitude, center, width, offset = _guess_peak("lorentzian", x, y)
    return amplitude, center, 0.55 * width, 0.5 * width, offset


@_ready(_guess_voigt)
def voigt(x: _Any, amplitude: _Any, center: _Any, sigma: _Any, gamma: _Any, offset: _Any) -> _Any:
    """A Gaussian of `sigma` convolved with a Lorentzian of half width `gamma`, scaled to the height `amplitude`."""
    height = _special("voigt_profile", 0.0, sigma, gamma)
    return (amplitude / height) * _special("voigt_profile", x - center, sigma, gamma) + offset


def _guess_exponential(x: _Any, y: _Any) -> tuple[_Any, ...]:
    low, high = x.min(), x.max()

    def candidate(k: _Any) -> list[_Any]:
        step, grows = _projection.split(k, 2)
        return [(1 - 2 * grows) * 0.3 * 2.5**step / (high - low), _np.where(grows, high, low)]

    rate, origin, amplitude, offset = _projection.search(y, 14, candidate, lambda k, x0: [_np.exp(-k * (x - x0))])
    return amplitude * _np.exp(rate * origin), rate, offset


@_ready(_guess_exponential)
def exponential(x: _Any, amplitude: _Any, rate: _Any, offset: _Any) -> _Any:
    """amplitude·exp(-rate·x) + offset"""
    return amplitude * _np.exp(-rate * x) + offset


def _guess_biexponential(x: _Any, y: _Any) -> tuple[_Any, ...]:
    low, high = x.min(), x.max()

    def candidate(k: _Any) -> list[_Any]:
        slow, ratio = _projection.split(k, 5)
        return [0.5 * 1.8 ** (slow + ratio + 2) / (high - low), 0.5 * 1.8**slow / (high - low)]

    fast, slow, first, second, offset = _projection.search(
        y, 35, candidate, lambda *rates: [_np.exp(-k * (x - low)) for k in rates]
    )
    return first * _np.exp(fast * low), fast, second * _np.exp(slow * low), slow, offset


@_ready(_guess_biexponential)
def biexponential(x: _Any, amplitude1: _Any, rate1: _Any, amplitude2: _Any, rate2: _Any, offset: _Any) -> _Any:
    """amplitude1·exp(-rate1·x) + amplitude2·exp(-rate2·x) + offset. The guess puts the faster decay first."""
    return amplitude1 * _np.exp(-rate1 * x) + amplitude2 * _np.exp(-rate2 * x) + offset


def _guess_logistic4(x: _Any, y: _Any) -> tuple[_Any, ...]:
    low, high = _np.where(x > 0, x, _np.inf).min(), x.max()

    def candidate(k: _Any) -> list[_Any]:
        place, steepness = _projection.split(k, 3)
        return [low * (high / low) ** ((place + 0.5) / 16), 0.7 * 3**steepness]

    midpoint, slope, rise, first = _projection.search(y, 48, candidate, lambda *shape: [logistic4(x, 0, 1, *shape)])
    return first + _np.minimum(rise, 0), first + _np.maximum(rise, 0), midpoint, _np.where(rise < 0, -slope, slope)


@_ready(_guess_logistic4)
def logistic4(x: _Any, bottom: _Any, top: _Any, midpoint: _Any, slope: _Any) -> _Any:
    """The dose-response curve bottom + (top - bottom)/(1 + (x/midpoint)^-slope), for doses x ≥ 0."""
    with _np.errstate(divide="ignore"):
        return bottom + (top - bottom) / (1 + (x / midpoint) ** -slope)


def _guess_power_law(x: _Any, y: _Any) -> tuple[_Any, ...]:
    high = x.max()
    exponent, amplitude, _ = _projection.search(
        y, 24, lambda k: [k * 0.4 - 4.6], lambda p: [(x / high) ** p], offset=False
    )
    return amplitude / high**exponent, exponent


@_ready(_guess_power_law)
def power_law(x: _Any, amplitude: _Any, exponent: _Any) -> _Any:
    """amplitude·x^exponent"""
    return amplitude * x**exponent


def _guess_damped_sine(x: _Any, y: _Any) -> tuple[_Any, ...]:
    low, span = x.min(), x.max() - x.min()

    def curves(rate: _Any, frequency: _Any) -> list[_Any]:
        envelope, angle = _np.exp(-rate * (x - low)), (2 * _math.pi * frequency) * (x - low)
        return [envelope * _np.sin(angle), envelope * _np.cos(angle)]

    # Half a cycle over the whole span at a time, up to the Nyquist frequency of evenly spaced points.
    _, coarse, *_ = _projection.search(
        y, _np.ones_like(y).sum() - 2, lambda k: [2 / span, (k + 1) / (2 * span)], curves
    )

    def candidate(k: _Any) -> list[_Any]:
        rate, shift = _projection.split(k, 3)
        return [0.3 * 2.5**rate / span, coarse + (shift - 1) / (6 * span)]

    rate, frequency, sine, cosine, offset = _projection.search(y, 15, candidate, curves)
    phase = (_np.arctan2(cosine, sine) - 2 * _math.pi * frequency * low + _math.pi) % (2 * _math.pi) - _math.pi
    return _np.hypot(sine, cosine) * _np.exp(rate * low), rate, frequency, phase, offset


@_ready(_guess_damped_sine)
def damped_sine(x: _Any, amplitude: _Any, rate: _Any, frequency: _Any, phase: _Any, offset: _Any) -> _Any:
    """amplitude·exp(-rate·x)·sin(2π·frequency·x + phase) + offset. The guess looks among the first 2,048 cycles."""
    return amplitude * _np.exp(-rate * x) * _np.sin((2 * _math.pi * frequency) * x + phase) + offset


def polynomial(n: int) -> Model:
    """c0 + c1·x + … + cn·xⁿ. In a sum of models, c0 is the `offset`."""
    if not 0 <= _operator.index(n) < _MOST_PARAMETERS:
        raise ValueError(f"n is {n}; a polynomial's degree is from 0 to {_MOST_PARAMETERS - 1}.")

    def function(x: _Any, *coefficients: _Any) -> _Any:
        return sum((c * x**k for k, c in enumerate(coefficients[1:], 1)), coefficients[0] + 0 * x)

    def guess(x: _Any, y: _Any) -> list[_Any]:
        (slope, level) = _projection.project([x], y)[1] if n else (0.0, y.mean())
        return [level, slope, *[0.0] * (n - 1)][: n + 1]

    model = Model(_ready_made.with_names(function, [f"c{k}" for k in range(n + 1)], f"polynomial({n})"), guess)
    model._recipe, model._dimensions, model._offset = [["polynomial", int(n)]], 1, "c0"
    return model


_ready_made.MAKERS["polynomial"] = polynomial


def _guess_spot(xy: _Any, z: _Any) -> tuple[_Any, ...]:
    x0, y0, sigma, amplitude, offset = _projection.peak(xy, z, 3, lambda *place: gaussian_2d(xy, 1, *place, 0))
    return amplitude, x0, y0, sigma, offset


@_ready(_guess_spot, 2)
def gaussian_2d(xy: _Any, amplitude: _Any, x0: _Any, y0: _Any, sigma: _Any, offset: _Any) -> _Any:
    """amplitude·exp(-((x - x0)² + (y - y0)²)/(2·sigma²)) + offset"""
    x, y = xy
    return amplitude * _np.exp(((x - x0) ** 2 + (y - y0) ** 2) * (-0.5 / sigma**2)) + offset


def _guess_elliptic(xy: _Any, z: _Any) -> tuple[_Any, ...]:
    amplitude, x0, y0, sigma, offset = _guess_spot(xy, z)
    return amplitude, x0, y0, sigma, sigma, offset


@_ready(_guess_elliptic, 2)
def gaussian_2d_elliptic(
    xy: _Any, amplitude: _Any, x0: _Any, y0: _Any, sigma_x: _Any, sigma_y: _Any, offset: _Any
) -> _Any:
    """A Gaussian with a width of its own along each axis."""
    x, y = xy
    return amplitude * _np.exp((x - x0) ** 2 * (-0.5 / sigma_x**2) + (y - y0) ** 2 * (-0.5 / sigma_y**2)) + offset


def _guess_rotated(xy: _Any, z: _Any) -> tuple[_Any, ...]:
    _, x0, y0, sigma, _ = _guess_spot(xy, z)
    shape = x0, y0, 1.3 * sigma, sigma / 1.3
    theta, amplitude, offset = _projection.search(
        z, 4, lambda k: [(k - 1) * (_math.pi / 4)], lambda theta: [gaussian_2d_rotated(xy, 1, *shape, theta, 0)]
    )
    return amplitude, *shape, theta, offset


@_ready(_guess_rotated, 2)
def gaussian_2d_rotated(
    xy: _Any, amplitude: _Any, x0: _Any, y0: _Any, sigma_x: _Any, sigma_y: _Any, theta: _Any, offset: _Any
) -> _Any:
    """An elliptic Gaussian whose `sigma_x` axis is turned by `theta` radians from x towards y."""
    x, y = xy[0] - x0, xy[1] - y0
    turned = x * _np.cos(theta) + y * _np.sin(theta), y * _np.cos(theta) - x * _np.sin(theta)
    return gaussian_2d_elliptic(turned, amplitude, 0, 0, sigma_x, sigma_y, offset)


def _guess_integrated(xy: _Any, z: _Any) -> tuple[_Any, ...]:
    amplitude, x0, y0, sigma, offset = _guess_spot(xy, z)
    return 2 * _math.pi * sigma**2 * amplitude, x0, y0, sigma, offset


@_ready(_guess_integrated, 2)
def gaussian_2d_integrated(xy: _Any, amplitude: _Any, x0: _Any, y0: _Any, sigma: _Any, offset: _Any) -> _Any:
    """A Gaussian integrated over pixels of side one. `amplitude` is its whole flux, and `offset` is per pixel."""
    scale = _math.sqrt(0.5) / sigma
    across, down = (
        _special("erf", (d + 0.5) * scale) - _special("erf", (d - 0.5) * scale) for d in (xy[0] - x0, xy[1] - y0)
    )
    return (0.25 * amplitude) * (across * down) + offset
