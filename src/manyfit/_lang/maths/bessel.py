"""Bessel functions of any order ν ≥ 0 at x ≥ 0: each value, None for the order, and its derivative by x.

Y and K are found at the order μ within ½ of zero that differs from ν by a whole number, by Temme's methods (1975,
1976), and recur upwards. J and I follow from the Wronskian, or from their power series near zero.
"""

import math
from typing import Any

from .. import maths
from ..ir import F32, F64
from ..values import Value, constant, minimum, select
from .iteration import State, continued_fraction, repeat, unless
from .pairs import Complex

# Up to here the series are used. Beyond, they would cancel.
_NEAR, _NEAR_MODIFIED = 3.0, 1.2
_SERIES_TERMS = {F32: 10, F64: 15}
_MILLER_TERMS = {F32: (3, 45), F64: (7, 190)}  # a + b/x of them for K, and a + 2b/x for J and Y
# Taylor's series of 1/Γ(1 + μ).
_RGAMMA = (
    1.0, 0.5772156649015329, -0.6558780715202539, -0.04200263503409524, 0.16653861138229148, -0.04219773455554433,
    -0.009621971527876973, 0.0072189432466631, -0.0011651675918590652, -0.00021524167411495098, 0.0001280502823881162,
    -2.013485478078824e-05, -1.2504934821426706e-06, 1.133027231981696e-06, -2.056338416977607e-07,
    6.116095104481416e-09, 5.002007644469223e-09, -1.18127457048702e-09, 1.0434267116911005e-10, 7.782263439905071e-12,
    -3.696805618642206e-12, 5.100370287454476e-13,
)  # fmt: skip


def _power_series(order: Value, x: Value, sign: int) -> State:
    """J (sign -1) or I (+1), at the order and the next."""

    def step(k: Value, this: Value, following: Value, term: Value) -> State:
        term *= x * x * (sign / 4) / (k * (order + k))
        return this + term, following + term / (order + k + 1), term

    one = constant(1, x.type)
    this, following, _ = repeat(step, (one, 1 / (order + 1), one), _SERIES_TERMS[x.type])
    factorial = maths.call("tgamma", order + 1)
    lead = select(factorial == math.inf, 0, maths.power(x * 0.5, order) / factorial)
    return lead * this, lead * following * x * 0.5


def _temme_series(mu: Value, x: Value, sign: int) -> State:
    """-π/2 times Y (sign -1), or K (+1), at μ and μ + 1."""
    even, odd = (maths.horner(mu * mu, _RGAMMA[k::2]) for k in (0, 1))
    plus, minus = even + mu * odd, even - mu * odd  # 1/Γ(1 ± μ)
    growth = maths.power(x * 0.5, -mu)
    logarithm = -maths.log(x * 0.5)
    sinh = select(abs(mu * logarithm) < 1, maths.sinh(mu * logarithm), (growth - 1 / growth) * 0.5)
    f = (even * select(mu == 0, logarithm, sinh / mu) - odd * (growth + 1 / growth) * 0.5) / (plus * minus)
    p, q = growth * 0.5 / plus, 0.5 / (growth * minus)
    sine = maths.sin(mu * (math.pi / 2))
    mixing = select(mu == 0, 0, sine * sine * (1 - sign) / mu)

    def step(k: Value, this: Value, following: Value, f: Value, p: Value, q: Value) -> State:
        scale = x * x * (sign / 4) / (k * (k * k - mu * mu))
        f, p, q = (k * f + p + q) * scale, p * (k + mu) * scale, q * (k - mu) * scale
        term = f + mixing * q
        return this + term, following + (p - k * term), f, p, q

    this, following, *_ = repeat(step, (f + mixing * q, p, f, p, q), _SERIES_TERMS[x.type])
    return this, following * 2 / x


def _miller(mu: Value, z: Any, reach: Value) -> State:
    """√(2z/π)·eᶻ·K(z) at μ, and z times its ratio to the next order, by a backward recurrence."""
    least, more = _MILLER_TERMS[mu.type]
    count = select(abs(mu) == 0.5, 0, maths.floor(least + more / reach))

    def step(j: Value, total: Any, ratio: Any) -> State:
        k = count + 1 - j
        ratio = 1 / ((z + k) * 2 - ratio) * ((k - 0.5) * (k - 0.5) - mu * mu)
        return ratio * total / k + 1, ratio

    total, ratio = repeat(step, (z * 0 + 1, z * 0), count)
    return 1 / total, z + (mu + 0.5) - ratio


def _upwards(pair: State, order: Value, x: Value, sign: int) -> State:
    mu = order - maths.rint(order)

    def step(k: Value, this: Any, following: Any) -> State:
        return following, following * ((mu + k) * 2 / x) + this * sign

    return repeat(step, pair, maths.rint(order))


def _hankel(order: Value, x: Value) -> State:
    """J + iY at the order and the next, for a large x. J has its digits only where x is above the order."""
    mu = order - maths.rint(order)
    series, ratio = _miller(mu, Complex(constant(0, x.type), -minimum(x, 1e18)), x * 0.5)
    lag = (mu + 0.5) * (math.pi / 2)
    wave = Complex(maths.cos(x), maths.sin(x)) * Complex(maths.cos(lag), -maths.sin(lag))
    this = wave * series * (math.sqrt(2 / math.pi) / maths.sqrt(x))
    return _upwards((this, this * (ratio / minimum(x, 1e18))), order, x, -1)


def _scaled_k(order: Value, x: Value) -> State:
    """eˣ·K at the order and the next."""
    mu = order - maths.rint(order)

    def far() -> State:
        series, ratio = _miller(mu, x, x)
        this = series * (math.sqrt(math.pi / 2) / maths.sqrt(x))
        return this, this * (ratio / x)

    pair = unless(x <= _NEAR_MODIFIED, lambda: [each * maths.exp(x) for each in _temme_series(mu, x, 1)], (x, x))
    return _upwards(unless(x > _NEAR_MODIFIED, far, pair), order, x, 1)


def _slope_of_regular(order: Value, x: Value, this: Value, following: Value) -> Value:
    at_zero = select(order == 1, 0.5, select((order > 0) & (order < 1), math.inf, constant(0, x.type)))
    return select(x == 0, at_zero, order * this / x + following)


def jv(order: Value, x: Value) -> State:
    def far() -> State:
        (j, y), (next_j, next_y) = (each.parts for each in _hankel(order, x))

        def by_wronskian() -> State:
            ratio = x / continued_fraction((order + 1) * 2, lambda k: (-(x * x), (order + k + 1) * 2))
            this = select(abs(next_y) < math.inf, (2 / math.pi) / x / (ratio * y - next_y), 0)
            return this, this * ratio

        return unless(x < order, by_wronskian, (j, next_j))

    this, following = unless(x > _NEAR, far, unless(x <= _NEAR, lambda: _power_series(order, x, -1), (x, x)))
    return this, None, _slope_of_regular(order, x, this, -following)


def yv(order: Value, x: Value) -> State:
    def near() -> State:
        pair = _temme_series(order - maths.rint(order), x, -1)
        return _upwards([each * (-2 / math.pi) for each in pair], order, x, -1)

    pair = unless(x > _NEAR, lambda: [each.parts[1] for each in _hankel(order, x)], unless(x <= _NEAR, near, (x, x)))
    has_overflowed = (x >= 0) & (x <= order) & (pair[0] != pair[0])
    return select(has_overflowed, -math.inf, pair[0]), None, order * pair[0] / x - pair[1]


def kve(order: Value, x: Value) -> State:
    this, following = _scaled_k(order, x)
    return select(x == 0, math.inf, this), None, order * this / x + (this - following)


def ive(order: Value, x: Value) -> State:
    def far() -> State:
        """The ratio is Perron's fraction, divided through by x."""
        k, next_k = _scaled_k(order, x)
        inverse, twice = 1 / x, (order + 1) * 2
        ratio = 1 / continued_fraction(
            twice * inverse + 1, lambda n: (-(twice + n * 2 - 1) * inverse, (twice + n) * inverse + 2)
        )
        this = inverse / (ratio * k + next_k)
        return this, this * ratio

    near = unless(x <= _NEAR, lambda: [each * maths.exp(-x) for each in _power_series(order, x, 1)], (x, x))
    this, following = unless(x > _NEAR, far, near)
    return this, None, _slope_of_regular(order, x, this, following) - this
