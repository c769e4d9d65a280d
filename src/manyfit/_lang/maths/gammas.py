"""The gamma function and its kin. Those named as in SciPy return the value and its derivative by each argument."""

import math

from .. import maths
from ..values import Value, constant, maximum, minimum, select
from .iteration import State, unless

_SHIFT = 10  # from here on, the asymptotic series reach float64's precision
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B₂, B₄, …


def _is_pole(x: Value) -> Value:
    return (x <= 0) & (maths.floor(x) == x)


def _is_odd(whole: Value) -> Value:
    return maths.floor(whole * 0.5) * 2 != whole


def psi(x: Value) -> State:
    """Ten steps of the recurrence, then the asymptotic series; below zero, the reflection."""
    z = select(x < 0, 1 - x, x)
    steps = [1 / (z + k) for k in reversed(range(_SHIFT))]
    inverse = 1 / (z + _SHIFT)
    square = inverse * inverse
    series = maths.horner(square, [b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)]) * square
    value = maths.log(z + _SHIFT) - sum(steps, inverse * 0.5 + series)
    slope = sum((step * step for step in steps), inverse + square * (maths.horner(square, _BERNOULLI) * inverse + 0.5))

    def reflected() -> State:
        cotangent = math.pi / maths.tan((x - maths.rint(x)) * math.pi)
        return select(_is_pole(x), math.nan, value - cotangent), cotangent * cotangent + math.pi**2 - slope

    return unless(x < 0, reflected, (value, slope))


def gammaln(x: Value) -> State:
    return maths.call("lgamma", x), psi(x)[0]


def gamma(x: Value) -> State:
    value = maths.call("tgamma", x)
    return value, value * psi(x)[0]


def rgamma(x: Value) -> State:
    value = select(_is_pole(x), 0, 1 / maths.call("tgamma", x))

    def slope_at_pole() -> State:
        factorial = maths.call("tgamma", 1 - x)
        return [select(_is_odd(x), -factorial, factorial)]

    return value, *unless(_is_pole(x), slope_at_pole, [-value * psi(x)[0]])


def stirling_error(x: Value) -> Value:
    """log Γ(x) - (x - ½)·log x + x - ½·log 2π, for a positive x."""
    z = select(x < _SHIFT, x + _SHIFT, x)
    inverse = 1 / z
    series = maths.horner(inverse * inverse, [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]) * inverse
    product = math.prod((x + k) * inverse for k in range(1, _SHIFT))
    shifted = (x + 0.5) * maths.log(z / x) - maths.log(product * math.exp(_SHIFT))
    return select(x < _SHIFT, series + shifted, series)


def log_beta(a: Value, b: Value) -> Value:
    """For positive arguments, by Stirling's formula, in which the large terms cancel exactly."""
    small, large = minimum(a, b), maximum(b, a)
    errors = stirling_error(a) + stirling_error(b) - stirling_error(a + b)
    powers = (small - 0.5) * maths.log(small / (a + b)) - large * maths.log1p(small / large)
    return powers + (errors - maths.log(large * (0.5 / math.pi)) * 0.5)


def betaln(a: Value, b: Value) -> State:
    def from_gammas() -> State:
        return [maths.call("lgamma", a) + maths.call("lgamma", b) - maths.call("lgamma", a + b)]

    both = psi(a + b)[0]
    return *unless((a <= 0) | (b <= 0), from_gammas, [log_beta(a, b)]), psi(a)[0] - both, psi(b)[0] - both


def beta(a: Value, b: Value) -> State:
    logarithm, by_a, by_b = betaln(a, b)
    signs = [select((x < 0) & _is_odd(maths.floor(x)), -1, constant(1, x.type)) for x in (a, b, a + b)]
    value = maths.exp(logarithm) * math.prod(signs)
    return value, value * by_a, value * by_b
