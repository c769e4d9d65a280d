"""The ready-made models, each beside its guess."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._trace import special_function
from ..problem import MOST_PARAMETERS
from . import projection
from .model import MAKERS, Model, with_names


def _ready(
    guess: Callable[..., Any], dimensions: int = 1, *, widths: tuple[int, ...] = ()
) -> Callable[[Callable[..., Any]], Model]:
    """A model with `widths` is a peak: its amplitude comes first, and then its centre."""

    def make(function: Callable[..., Any]) -> Model:
        model = Model(function, guess)
        model._recipe, model._dimensions = [[function.__name__]], dimensions
        if widths:
            model._center, model._widths = 1, tuple((j,) for j in widths)
        MAKERS[function.__name__] = lambda: model
        return model

    return make


def _guess_peak(name: str) -> Callable[..., Any]:
    def guess(x: Any, y: Any) -> tuple[Any, ...]:
        center, width, amplitude, offset = projection.peak([x], y, 6, lambda *place: MAKERS[name]()(x, 1, *place, 0))
        return amplitude, center, width, offset

    return guess


@_ready(_guess_peak("gaussian"), widths=(2,))
def gaussian(x: Any, amplitude: Any, center: Any, sigma: Any, offset: Any) -> Any:
    """amplitude·exp(-(x - center)²/(2·sigma²)) + offset"""
    return amplitude * np.exp((x - center) ** 2 * (-0.5 / sigma**2)) + offset


@_ready(_guess_peak("lorentzian"), widths=(2,))
def lorentzian(x: Any, amplitude: Any, center: Any, gamma: Any, offset: Any) -> Any:
    """amplitude/(1 + ((x - center)/gamma)²) + offset; gamma is half the width at half height."""
    return amplitude / (1 + ((x - center) / gamma) ** 2) + offset


def _guess_voigt(x: Any, y: Any) -> tuple[Any, ...]:
    amplitude, center, width, offset = _guess_peak("lorentzian")(x, y)
    return amplitude, center, 0.55 * width, 0.5 * width, offset


@_ready(_guess_voigt, widths=(2, 3))
def voigt(x: Any, amplitude: Any, center: Any, sigma: Any, gamma: Any, offset: Any) -> Any:
    """A Gaussian of `sigma` convolved with a Lorentzian of half width `gamma`, scaled to the height `amplitude`.

    Its peak lies at `x = center`, on a level `offset`.
    """
    height = special_function("voigt_profile", 0.0, sigma, gamma)
    return (amplitude / height) * special_function("voigt_profile", x - center, sigma, gamma) + offset


voigt._may_vanish = (2, 3)


def _guess_exponential(x: Any, y: Any) -> tuple[Any, ...]:
    low, high = x.min(), x.max()

    def candidate(k: Any) -> list[Any]:
        step, grows = projection.split(k, 2)
        return [(1 - 2 * grows) * 0.3 * 2.5**step / (high - low), np.where(grows, high, low)]

    rate, origin, amplitude, offset = projection.search(y, 14, candidate, lambda k, x0: [np.exp(-k * (x - x0))])
    return amplitude * np.exp(rate * origin), rate, offset


@_ready(_guess_exponential)
def exponential(x: Any, amplitude: Any, rate: Any, offset: Any) -> Any:
    """amplitude·exp(-rate·x) + offset"""
    return amplitude * np.exp(-rate * x) + offset


def _guess_biexponential(x: Any, y: Any) -> tuple[Any, ...]:
    low, high = x.min(), x.max()

    def candidate(k: Any) -> list[Any]:
        slow, ratio = projection.split(k, 5)
        return [0.5 * 1.8 ** (slow + ratio + 2) / (high - low), 0.5 * 1.8**slow / (high - low)]

    fast, slow, first, second, offset = projection.search(
        y, 35, candidate, lambda *rates: [np.exp(-k * (x - low)) for k in rates]
    )
    return first * np.exp(fast * low), fast, second * np.exp(slow * low), slow, offset


@_ready(_guess_biexponential)
def biexponential(x: Any, amplitude1: Any, rate1: Any, amplitude2: Any, rate2: Any, offset: Any) -> Any:
    """amplitude1·exp(-rate1·x) + amplitude2·exp(-rate2·x) + offset. The guess puts the faster decay first."""
    return amplitude1 * np.exp(-rate1 * x) + amplitude2 * np.exp(-rate2 * x) + offset


def _guess_logistic4(x: Any, y: Any) -> tuple[Any, ...]:
    low, high = np.where(x > 0, x, np.inf).min(), x.max()

    def candidate(k: Any) -> list[Any]:
        place, steepness = projection.split(k, 3)
        return [low * (high / low) ** ((place + 0.5) / 16), 0.7 * 3**steepness]

    midpoint, slope, rise, first = projection.search(y, 48, candidate, lambda *shape: [logistic4(x, 0, 1, *shape)])
    return first + np.minimum(rise, 0), first + np.maximum(rise, 0), midpoint, np.where(rise < 0, -slope, slope)


@_ready(_guess_logistic4)
def logistic4(x: Any, bottom: Any, top: Any, midpoint: Any, slope: Any) -> Any:
    """The dose-response curve bottom + (top - bottom)/(1 + (x/midpoint)^-slope), for doses x ≥ 0."""
    with np.errstate(divide="ignore"):
        return bottom + (top - bottom) / (1 + (x / midpoint) ** -slope)


def _guess_power_law(x: Any, y: Any) -> tuple[Any, ...]:
    high = x.max()
    exponent, amplitude, _ = projection.search(
        y, 24, lambda k: [k * 0.4 - 4.6], lambda p: [(x / high) ** p], offset=False
    )
    return amplitude / high**exponent, exponent


@_ready(_guess_power_law)
def power_law(x: Any, amplitude: Any, exponent: Any) -> Any:
    """amplitude·x^exponent"""
    return amplitude * x**exponent


def _guess_damped_sine(x: Any, y: Any) -> tuple[Any, ...]:
    low, span = x.min(), x.max() - x.min()

    def curves(rate: Any, frequency: Any) -> list[Any]:
        envelope, angle = np.exp(-rate * (x - low)), (2 * math.pi * frequency) * (x - low)
        return [envelope * np.sin(angle), envelope * np.cos(angle)]

    # Half a cycle over the whole span at a time, up to the Nyquist frequency of evenly spaced points.
    _, coarse, *_ = projection.search(y, np.ones_like(y).sum() - 2, lambda k: [2 / span, (k + 1) / (2 * span)], curves)

    def candidate(k: Any) -> list[Any]:
        rate, shift = projection.split(k, 3)
        return [0.3 * 2.5**rate / span, coarse + (shift - 1) / (6 * span)]

    rate, frequency, sine, cosine, offset = projection.search(y, 15, candidate, curves)
    phase = (np.arctan2(cosine, sine) - 2 * math.pi * frequency * low + math.pi) % (2 * math.pi) - math.pi
    return np.hypot(sine, cosine) * np.exp(rate * low), rate, frequency, phase, offset


@_ready(_guess_damped_sine)
def damped_sine(x: Any, amplitude: Any, rate: Any, frequency: Any, phase: Any, offset: Any) -> Any:
    """amplitude·exp(-rate·x)·sin(2π·frequency·x + phase) + offset. The guess looks among the first 2,048 cycles."""
    return amplitude * np.exp(-rate * x) * np.sin((2 * math.pi * frequency) * x + phase) + offset


def polynomial(n: int) -> Model:
    """The model c0 + c1·x + … + cn·xⁿ, of degree `n`. In a sum of models, c0 is the `offset`."""
    if not 0 <= operator.index(n) < MOST_PARAMETERS:
        raise ValueError(f"n is {n}; a polynomial's degree is from 0 to {MOST_PARAMETERS - 1}.")

    def function(x: Any, *coefficients: Any) -> Any:
        return sum((c * x**k for k, c in enumerate(coefficients[1:], 1)), coefficients[0] + 0 * x)

    def guess(x: Any, y: Any) -> list[Any]:
        (slope, level) = projection.project([x], y)[1] if n else (0.0, y.mean())
        return [level, slope, *[0.0] * (n - 1)][: n + 1]

    model = Model(with_names(function, [f"c{k}" for k in range(n + 1)], f"polynomial({n})"), guess)
    model._recipe, model._dimensions, model._offset = [["polynomial", int(n)]], 1, "c0"
    return model


MAKERS["polynomial"] = polynomial


def _guess_spot(xy: Any, z: Any) -> tuple[Any, ...]:
    x0, y0, sigma, amplitude, offset = projection.peak(xy, z, 3, lambda *place: gaussian_2d(xy, 1, *place, 0))
    return amplitude, x0, y0, sigma, offset


@_ready(_guess_spot, 2, widths=(3,))
def gaussian_2d(xy: Any, amplitude: Any, x0: Any, y0: Any, sigma: Any, offset: Any) -> Any:
    """amplitude·exp(-((x - x0)² + (y - y0)²)/(2·sigma²)) + offset, where xy is the pair (x, y)."""
    x, y = xy
    return amplitude * np.exp(((x - x0) ** 2 + (y - y0) ** 2) * (-0.5 / sigma**2)) + offset


def _guess_elliptic(xy: Any, z: Any) -> tuple[Any, ...]:
    amplitude, x0, y0, sigma, offset = _guess_spot(xy, z)
    return amplitude, x0, y0, sigma, sigma, offset


@_ready(_guess_elliptic, 2, widths=(3, 4))
def gaussian_2d_elliptic(xy: Any, amplitude: Any, x0: Any, y0: Any, sigma_x: Any, sigma_y: Any, offset: Any) -> Any:
    """amplitude·exp(-(x - x0)²/(2·sigma_x²) - (y - y0)²/(2·sigma_y²)) + offset, where xy is the pair (x, y)."""
    x, y = xy
    return amplitude * np.exp((x - x0) ** 2 * (-0.5 / sigma_x**2) + (y - y0) ** 2 * (-0.5 / sigma_y**2)) + offset


def _guess_rotated(xy: Any, z: Any) -> tuple[Any, ...]:
    _, x0, y0, sigma, _ = _guess_spot(xy, z)
    shape = x0, y0, 1.3 * sigma, sigma / 1.3
    theta, amplitude, offset = projection.search(
        z, 4, lambda k: [(k - 1) * (math.pi / 4)], lambda theta: [gaussian_2d_rotated(xy, 1, *shape, theta, 0)]
    )
    return amplitude, *shape, theta, offset


@_ready(_guess_rotated, 2, widths=(3, 4))
def gaussian_2d_rotated(
    xy: Any, amplitude: Any, x0: Any, y0: Any, sigma_x: Any, sigma_y: Any, theta: Any, offset: Any
) -> Any:
    """amplitude·exp(-u²/(2·sigma_x²) - v²/(2·sigma_y²)) + offset, where xy is the pair (x, y).

    The axes u and v meet at `x0, y0`, and are turned by `theta` radians from x towards y.
    """
    x, y = xy[0] - x0, xy[1] - y0
    turned = x * np.cos(theta) + y * np.sin(theta), y * np.cos(theta) - x * np.sin(theta)
    return gaussian_2d_elliptic(turned, amplitude, 0, 0, sigma_x, sigma_y, offset)


def _guess_integrated(xy: Any, z: Any) -> tuple[Any, ...]:
    amplitude, x0, y0, sigma, offset = _guess_spot(xy, z)
    return 2 * math.pi * sigma**2 * amplitude, x0, y0, sigma, offset


@_ready(_guess_integrated, 2, widths=(3,))
def gaussian_2d_integrated(xy: Any, amplitude: Any, x0: Any, y0: Any, sigma: Any, offset: Any) -> Any:
    """A Gaussian of width `sigma` at `x0, y0`, integrated over pixels of side one whose centres are `xy`.

    `amplitude` is its whole flux, and `offset` is per pixel.
    """
    scale = math.sqrt(0.5) / sigma
    across, down = (
        special_function("erf", (d + 0.5) * scale) - special_function("erf", (d - 0.5) * scale)
        for d in (xy[0] - x0, xy[1] - y0)
    )
    return (0.25 * amplitude) * (across * down) + offset
