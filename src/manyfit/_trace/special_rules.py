"""The functions of `scipy.special` in terms of the few that an expression has. Each takes the recorder first."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._expr.in_numpy import evaluate_in_numpy
from .complexes import Complex
from .recorder import BaseRecorder, Traced
from .refusals import TraceError

HIGHEST_ORDER = 1000  # of a Bessel function, which takes a step for each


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


def nan_where(condition: Traced, value: Any) -> Traced:
    r = condition.recorder
    return r.apply("where", condition, r.const(0) / r.const(0), value)  # a constant NaN would never equal itself


def _dawsn(r: BaseRecorder, x: Traced) -> Traced:
    series = r.apply("wofz_imag", x, r.const(0)) * r.const(math.sqrt(math.pi) / 2)  # it squares x, which may overflow
    return r.apply("where", abs(x) > r.const(1e8), r.const(0.5) / x, series)


def _log_ndtr(r: BaseRecorder, x: Traced) -> Traced:
    u, half = abs(x) * r.const(math.sqrt(0.5)), r.const(0.5)
    below = r.apply("log", _erfcx(r, u) * half) - x * x * half
    above = r.apply("log1p", -r.compute("ndtr", -x))
    return r.apply("where", x < r.const(-1), below, above)


def _times_logarithm(name: str, pole: float, r: BaseRecorder, x: Any, y: Any) -> Traced:
    """Zero where x is, yet with its slope by x there; and with no slope at the pole, where that would be infinite."""
    x, y, zero, infinity = r.lift(x), r.lift(y), r.const(0), r.const(math.inf)
    at_pole = r.apply("where", x > zero, -infinity, r.apply("where", x < zero, infinity, x))
    is_void = (x == zero) & ((y < r.const(pole)) | (y == infinity))
    return r.apply("where", y == r.const(pole), at_pole, r.apply("where", is_void, zero, x * r.apply(name, y)))


def _exprel(r: BaseRecorder, x: Traced) -> Traced:
    series = r.const(1)  # near zero the quotient's derivative is lost to cancellation
    for n in range(11, 1, -1):
        series = r.const(1) + series * x * r.const(1 / n)
    return r.apply("where", abs(x) < r.const(0.1), series, r.apply("expm1", x) / x)


def _fixed(r: BaseRecorder, operand: Any, what: str) -> float:
    """The number that an operand is, whatever the parameters and the point."""
    value = r.lift(operand)
    if r.mixes:
        real = r.constant(value)
    else:
        is_fixed = not any(step[0] in ("input", "array") for step in r.finish(value))
        real = evaluate_in_numpy(r.finish(value), (), r.numbers, ()) if is_fixed else None
    if real is None or np.size(real) != 1:
        raise TraceError(f"{what} is a parameter or an array, and only one fixed number compiles.")
    return float(np.ravel(real)[0])


def _lambertw(r: BaseRecorder, z: Any, k: Any = 0, tol: Any = None) -> Complex:
    if (branch := _fixed(r, k, "the branch of lambertw")) not in (0, -1):
        raise TraceError(f"it uses the branch {branch:g} of lambertw, and only 0 and -1 compile.")
    return Complex(*(r.apply(f"lambertw_{part}", r.const(branch), z) for part in ("real", "imag")))


def _real_lambertw(r: BaseRecorder, z: Any, k: Any = 0) -> Traced:
    w = _lambertw(r, z, k)
    return nan_where(w.imag != r.const(0), w.real)


def _order(r: BaseRecorder, operand: Any) -> float:
    if not abs(order := _fixed(r, operand, "the order of a Bessel function")) <= HIGHEST_ORDER:
        raise TraceError(f"it uses a Bessel function of order {order:g}, and those up to {HIGHEST_ORDER} compile.")
    return order


def _with_parity(order: float, x: Traced, function: Callable[[Traced], Traced]) -> Traced:
    """A function of whole order is even or odd as that is. The others are not real below zero."""
    r = x.recorder
    is_negative = x < r.const(0)
    value = function(r.apply("where", is_negative, -x, x))
    if order % 1:
        return nan_where(is_negative, value)
    return r.apply("where", is_negative, -value, value) if order % 2 else value


def _turned(r: BaseRecorder, name: str, order: float, x: Traced) -> Traced:
    """J or Y. Those of a negative order are those of the positive one, turned by so many half turns."""
    if order >= 0:
        return r.apply(name, order, x)
    cosine = 0 if order % 1 == 0.5 else math.cos(math.pi * (order % 2))
    sine = 0 if order % 1 == 0 else math.sin(math.pi * (order % 2))
    shares = {"jv": cosine, "yv": sine} if name == "jv" else {"jv": -sine, "yv": cosine}
    first, *others = (r.apply(each, -order, x) * share for each, share in shares.items() if share)
    return sum(others, first)


def _jv(r: BaseRecorder, order: Any, x: Any) -> Traced:
    if (order := _order(r, order)) in (0, 1):
        return r.apply("j1" if order else "j0", x)
    return _with_parity(order, r.lift(x), functools.partial(_turned, r, "jv", order))


def _yv(r: BaseRecorder, order: Any, x: Any) -> Traced:
    return nan_where(r.lift(x) < r.const(0), _turned(r, "yv", _order(r, order), r.lift(x)))


def _ive(r: BaseRecorder, order: Any, x: Any) -> Traced:
    if abs(order := _order(r, order)) in (0, 1):
        return r.apply("i1e" if order else "i0e", x)

    def of_size(x: Traced) -> Traced:
        if order >= 0 or order % 1 == 0:
            return r.apply("ive", abs(order), x)
        reflected = r.apply("kve", -order, x) * r.apply("exp", -(x + x))
        return r.apply("ive", -order, x) - reflected * (2 / math.pi * math.sin(math.pi * (order % 2)))

    return _with_parity(order, r.lift(x), of_size)


def _kve(r: BaseRecorder, order: Any, x: Any) -> Traced:
    return r.apply("kve", abs(_order(r, order)), x)


def _kv(r: BaseRecorder, order: Any, x: Any) -> Traced:
    decay = r.apply("exp", -r.lift(x))
    return r.apply("where", decay == r.const(0), decay, _kve(r, order, x) * decay)


def _of_whole_order(rule: Callable[..., Traced]) -> Callable[..., Traced]:
    return lambda r, order, x: rule(r, math.trunc(_order(r, order)), x)


def _spherical(name: str, r: BaseRecorder, order: int, x: Any) -> Traced:
    if order < 0:
        raise TraceError("it uses a spherical Bessel function of negative order, which is NaN.")

    def of_size(x: Traced) -> Traced:
        value = r.apply(name, order + 0.5, x) * r.const(math.sqrt(math.pi / 2)) / r.apply("sqrt", x)
        if name == "yv":
            return value
        first_term = x * r.const(1 / 3) if order == 1 else r.const(order == 0)
        return r.apply("where", x < r.const(1e-9) if order < 2 else x == r.const(0), first_term, value)

    return _with_parity(order + (name == "yv"), r.lift(x), of_size)


# Their first argument is the order.
BESSEL_FUNCTIONS: dict[str, Callable[..., Traced]] = {
    "jv": _jv,
    "yv": _yv,
    "yn": _of_whole_order(_yv),
    "ive": _ive,
    "iv": lambda r, order, x: _ive(r, order, x) * r.apply("exp", abs(r.lift(x))),
    "kve": _kve,
    "kv": _kv,
    "kn": _of_whole_order(_kv),
    "spherical_jn": _of_whole_order(functools.partial(_spherical, "jv")),
    "spherical_yn": _of_whole_order(functools.partial(_spherical, "yv")),
}


def _of_order(rule: Callable[..., Traced], order: int) -> Callable[..., Traced]:
    return lambda r, x: rule(r, order, x)


SPECIAL_UFUNCS: dict[str, Callable[..., Any]] = {
    **BESSEL_FUNCTIONS,
    **{name.format(n): _of_order(f, n) for name, f in (("y{}", _yv), ("k{}", _kv), ("k{}e", _kve)) for n in (0, 1)},
    "_lambertw": _lambertw,  # the ufunc behind SciPy's function
    "real_lambertw": _real_lambertw,
    "loggamma": lambda r, a: nan_where(a < r.const(0), r.apply("gammaln", a)),
    "factorial": lambda r, a: r.apply("where", a < r.const(0), r.const(0), r.apply("gamma", a + r.const(1))),
    "exp1": lambda r, a: nan_where(a < r.const(0), -r.apply("expi", -a)),
    "dawsn": _dawsn,
    "erfi": lambda r, a: _dawsn(r, a) * r.const(2 / math.sqrt(math.pi)) * r.apply("exp", a * a),
    "log_ndtr": _log_ndtr,
    "xlogy": functools.partial(_times_logarithm, "log", 0),
    "xlog1py": functools.partial(_times_logarithm, "log1p", -1),
    "exprel": _exprel,
    "expit": lambda r, a: r.const(1) / (r.const(1) + r.apply("exp", -a)),
    "erfcx": _erfcx,
    "voigt_profile": _voigt,
    "voigt_of_sizes": _voigt_of_sizes,
    "i0": lambda r, a: r.apply("i0e", a) * r.apply("exp", abs(a)),
    "i1": lambda r, a: r.apply("i1e", a) * r.apply("exp", abs(a)),
    "logit": lambda r, a: r.apply("log", a / (r.const(1) - a)),
    "ndtr": lambda r, a: r.apply("erfc", a * r.const(-math.sqrt(0.5))) * r.const(0.5),
}
