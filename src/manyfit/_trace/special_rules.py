"""The functions of `scipy.special` in terms of the few that an expression has. Each takes the recorder first."""

import math
from collections.abc import Callable
from typing import Any

from .recorder import BaseRecorder, Traced


def _erfcx(r: BaseRecorder, x: Traced) -> Traced:
    series = r.apply("wofz_real", r.const(0), abs(x))  # it squares x, which may overflow
    positive = r.apply("where", abs(x) > r.const(1e8), r.const(1 / math.sqrt(math.pi)) / abs(x), series)
    return r.apply("where", x < r.const(0), r.const(2) * r.apply("exp", x * x) - positive, positive)


def _voigt_of_sizes(r: BaseRecorder, x: Any, sigma: Any, gamma: Any) -> Traced:
    x, sigma, gamma = r.lift(x), abs(r.lift(sigma)), abs(r.lift(gamma))
    scale = r.const(math.sqrt(0.5)) / sigma
    profile = r.apply("wofz_real", x * scale, gamma * scale) * (scale * r.const(1 / math.sqrt(math.pi)))
    return r.apply("where", sigma == r.const(0), gamma / ((x * x + gamma * gamma) * r.const(math.pi)), profile)


def _voigt(r: BaseRecorder, x: Any, sigma: Any, gamma: Any) -> Traced:
    """SciPy's, which goes on analytically where a width is negative: below the axis, w(z) = 2·exp(-z²) - w(-z)."""
    x, sigma, gamma, zero = r.lift(x), r.lift(sigma), r.lift(gamma), r.const(0)
    scale = r.const(math.sqrt(0.5)) / sigma
    u, v = x * scale, gamma * scale
    above, below = r.apply("wofz_real", u, r.apply("where", v < zero, -v, v)), r.apply("where", v < zero, v, zero)
    gaussian = r.apply("exp", below * below - u * u) * r.apply("cos", (u + u) * below)
    profile = r.apply("where", v < zero, gaussian + gaussian - above, above) * (scale * r.const(1 / math.sqrt(math.pi)))
    return r.apply("where", sigma == zero, gamma / ((x * x + gamma * gamma) * r.const(math.pi)), profile)


SPECIAL_UFUNCS: dict[str, Callable[..., Traced]] = {
    "expit": lambda r, a: r.const(1) / (r.const(1) + r.apply("exp", -a)),
    "erfcx": _erfcx,
    "voigt_profile": _voigt,
    "voigt_of_sizes": _voigt_of_sizes,
    "i0": lambda r, a: r.apply("i0e", a) * r.apply("exp", abs(a)),
    "i1": lambda r, a: r.apply("i1e", a) * r.apply("exp", abs(a)),
    "logit": lambda r, a: r.apply("log", a / (r.const(1) - a)),
    "ndtr": lambda r, a: r.apply("erfc", a * r.const(-math.sqrt(0.5))) * r.const(0.5),
}
