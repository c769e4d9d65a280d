"""The distributions of `scipy.stats` in terms of ufuncs, which can be traced. Only a model that has SciPy gets here."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .vectors import holds_traced

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


class Family(NamedTuple):
    """In standard form. Each function takes the point and the shapes, and is asked only about the support."""

    logpdf: Callable[..., Any]
    cdf: Callable[..., Any]
    sf: Callable[..., Any]
    support: tuple[float, float] = (-math.inf, math.inf)
    is_valid: Callable[[Any], Any] = lambda shape: shape > 0
    pdf: Callable[..., Any] | None = None  # where there is a better way than by the logarithm


def _symmetric(logpdf: Callable[..., Any], cdf: Callable[..., Any], **facts: Any) -> Family:
    return Family(logpdf, cdf, lambda z, *shapes: cdf(-z, *shapes), **facts)


def _by_hazard(log_rate: Callable[..., Any], hazard: Callable[..., Any]) -> Family:
    """A lifetime, from its cumulative hazard and the logarithm of that's derivative."""
    return Family(
        lambda *args: log_rate(*args) - hazard(*args),
        lambda *args: -np.expm1(-hazard(*args)),
        lambda *args: np.exp(-hazard(*args)),
        (0, math.inf),
    )


def _normal(z: Any) -> Any:
    return -0.5 * z**2 - _LOG_ROOT_2PI


def _gamma(z: Any, a: Any) -> Any:
    return special.xlogy(a - 1, z) - z - special.gammaln(a)


def _student(z: Any, df: Any) -> Any:
    df = np.minimum(df, 1e18)  # which may be infinite
    return -(df + 1) / 2 * np.log1p(z**2 / df) - (special.betaln(df / 2, 0.5) + np.log(df) / 2)


def _skewed_cdf(z: Any, a: Any) -> Any:
    return np.clip(special.ndtr(z) - 2 * special.owens_t(z, a), 0, 1)


def _exponnorm(z: Any, k: Any) -> Any:
    """The logarithm of k times the density."""
    return (0.5 / k - z) / k + special.log_ndtr(z - 1 / k)


def _poisson(k: Any, mu: Any) -> Any:
    return np.where((k < 0) | (np.floor(k) < k), -math.inf, special.xlogy(k, mu) - special.gammaln(k + 1) - mu)


FAMILIES = {
    "norm": _symmetric(_normal, special.ndtr, pdf=lambda z: np.exp(-0.5 * z**2) * math.exp(-_LOG_ROOT_2PI)),
    "t": _symmetric(_student, lambda z, df: special.stdtr(df, z)),
    "cauchy": _symmetric(
        lambda z: -np.log1p(z**2) - math.log(math.pi),
        lambda z: np.arctan2(1, -z) / math.pi,
        pdf=lambda z: 1 / math.pi / (1 + z**2),
    ),
    "logistic": _symmetric(lambda z: -abs(z) - 2 * np.log1p(np.exp(-abs(z))), special.expit),
    "laplace": _symmetric(
        lambda z: -abs(z) - math.log(2), lambda z: np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2)
    ),
    "gumbel_r": Family(lambda z: -z - np.exp(-z), lambda z: np.exp(-np.exp(-z)), lambda z: -np.expm1(-np.exp(-z))),
    "skewnorm": Family(
        lambda z, a: math.log(2) + _normal(z) + special.log_ndtr(a * z),
        _skewed_cdf,
        lambda z, a: _skewed_cdf(-z, -a),
        is_valid=np.isfinite,
        pdf=lambda z, a: 2 * np.exp(_normal(z)) * special.ndtr(a * z),
    ),
    "exponnorm": Family(
        lambda z, k: _exponnorm(z, k) - np.log(k),
        lambda z, k: special.ndtr(z) - np.exp(_exponnorm(z, k)),
        lambda z, k: special.ndtr(-z) + np.exp(_exponnorm(z, k)),
    ),
    "expon": _by_hazard(lambda z: 0, lambda z: z),
    "rayleigh": _by_hazard(lambda z: special.xlogy(1, z), lambda z: z**2 / 2),
    "weibull_min": _by_hazard(lambda z, c: np.log(c) + special.xlogy(c - 1, z), lambda z, c: z**c),
    "gamma": Family(_gamma, lambda z, a: special.gammainc(a, z), lambda z, a: special.gammaincc(a, z), (0, math.inf)),
    "chi2": Family(
        lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
        lambda z, df: special.gammainc(df / 2, z / 2),
        lambda z, df: special.gammaincc(df / 2, z / 2),
        (0, math.inf),
    ),
    "lognorm": Family(
        lambda z, s: np.where(z == 0, -math.inf, _normal(np.log(z) / s) - np.log(z) - np.log(s)),
        lambda z, s: special.ndtr(np.log(z) / s),
        lambda z, s: special.ndtr(-np.log(z) / s),
        (0, math.inf),
    ),
    "beta": Family(
        lambda z, a, b: special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b),
        lambda z, a, b: special.betainc(a, b, z),
        lambda z, a, b: special.betainc(b, a, 1 - z),
        (0, 1),
    ),
    "poisson": Family(
        _poisson,
        lambda k, mu: np.where(k < 0, 0, special.gammaincc(np.floor(k) + 1, mu)),
        lambda k, mu: np.where(k < 0, 1, special.gammainc(np.floor(k) + 1, mu)),
        is_valid=lambda mu: mu >= 0,
    ),
}


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """With no step for a condition that is known to be false."""
    return np.where(condition, chosen, otherwise) if holds_traced([condition]) or np.any(condition) else otherwise


def evaluate(name: str, method: str, x: Any, shapes: Sequence[Any], loc: Any, scale: Any) -> Any:
    """As SciPy has it, outside the support and for bad shapes too."""
    family = FAMILIES[name]
    x, loc, scale, *shapes = (v if holds_traced([v]) else np.asarray(v, float)[()] for v in (x, loc, scale, *shapes))
    low, high = family.support
    with np.errstate(all="ignore"):
        for is_valid in (scale > 0, *map(family.is_valid, shapes)):  # once for each fit; NaN then reaches every point
            scale, *shapes = (_where(np.logical_not(is_valid), math.nan, each) for each in (scale, *shapes))
        z = (x - loc) / scale
        if method in ("cdf", "sf"):
            value = getattr(family, method)(z, *shapes)
            value = _where(low > -math.inf and z <= low, float(method == "sf"), value)
            value = _where(high < math.inf and z >= high, float(method == "cdf"), value)
        else:
            if method.startswith("log"):
                value, outside = family.logpdf(z, *shapes) - np.log(scale), -math.inf
            else:
                value, outside = (
                    (family.pdf(z, *shapes) if family.pdf else np.exp(family.logpdf(z, *shapes))) / scale,
                    0,
                )
            value = _where(low > -math.inf and z < low, outside, value)
            value = _where(high < math.inf and z > high, outside, value)
    return value
