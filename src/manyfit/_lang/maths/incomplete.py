"""The incomplete gamma and beta functions, and Student's distribution: each value, and its derivative by each argument.

The smaller tail is a power times a continued fraction, whose derivative by a shape comes from dual numbers.
"""

import math
from typing import Any

from .. import maths
from ..values import Value, constant, minimum, select
from .gammas import log_beta, psi, stirling_error
from .iteration import State, continued_fraction
from .pairs import Dual

_NORMAL = 1e18  # with more degrees of freedom, Student's distribution is the normal one


def _dual(value: Value, slope: float) -> Dual:
    return Dual(value, constant(slope, value.type))


def _gamma_tails(a: Value, x: Value) -> State:
    """P, Q, and the derivatives of P."""
    is_lower = x < a + 1
    sign, one = select(is_lower, constant(1, a.type), -1), constant(1, a.type)

    def fraction(a: Any) -> Any:
        """Kummer's below, with the terms kx and a + 1 - x + k. Legendre's above, with k(a - k) and x + 1 - a + 2k."""
        first, upper = (a - x) * sign + 1, select(is_lower, 0, one)
        return continued_fraction(
            first, lambda k: (((a - k) * upper + select(is_lower, x, 0)) * k, first + (upper + 1) * k)
        )

    excess = (x - a) / a
    log_ratio = select(excess > -0.5, maths.log1p(excess), maths.log(x / a))
    power = maths.exp(a * log_ratio - (x - a) - stirling_error(a)) * maths.sqrt(a * (0.5 / math.pi))  # xᵃe⁻ˣ/Γ(a)
    f, (g, g_slope) = fraction(a), fraction(_dual(a, 1)).parts
    tail = select(is_lower, power / a * (x / f + 1), power / f)
    by_a = tail * (maths.log(x) - psi(select(is_lower, a + 1, a))[0])
    by_a -= select(is_lower, x / a, 1) * (power / g) * (g_slope / g)

    is_none, is_all = (x == 0) | (a == math.inf), (x == math.inf) | (a == 0)
    is_valid, is_edge = (a >= 0) & (x >= 0) & ~(is_none & is_all), is_none | is_all
    tail = select(is_valid, select(is_edge, 0, minimum(tail, 1)), math.nan)
    is_lower = is_none | (is_lower & ~is_all)
    by_x = select(is_edge, select((x == 0) & (a <= 1), select(a == 1, one, math.inf), 0), power / x)
    return select(is_lower, tail, 1 - tail), select(is_lower, 1 - tail, tail), select(is_edge, 0, by_a * sign), by_x


def gammainc(a: Value, x: Value) -> State:
    lower, _, by_a, by_x = _gamma_tails(a, x)
    return lower, by_a, by_x


def gammaincc(a: Value, x: Value) -> State:
    _, upper, by_a, by_x = _gamma_tails(a, x)
    return upper, -by_a, -by_x


def _beta_fraction(a: Any, b: Any, x: Value, y: Value) -> Any:
    """DiDonato and Morris's (1992), which keeps its digits where x is near one."""
    lead = a * y - b * x + 1

    def terms(k: Value) -> tuple[Any, Any]:
        below = 1 / (a + (k * 2 - 1))
        shared = (b - k) * (x * k) * below
        numerator = (a + (k - 1)) * below * ((a + b + (k - 1)) * x * shared)
        return numerator, shared + k + (a + k) / (a + (k * 2 + 1)) * (lead + (y + 1) * k)

    return continued_fraction(a / (a + 1) * lead, terms)


def _beta_tail(a: Value, b: Value, x: Value, y: Value, log_x: Value, log_y: Value) -> State:
    """Iₓ(a, b), its derivatives by a and b, and xᵃyᵇ/B(a, b), where y = 1 - x."""
    is_upper = (a + 1) * y < (b + 1) * x
    power = maths.exp(a * log_x + b * log_y - log_beta(a, b))
    p, q, u, v = (select(is_upper, *pair) for pair in ((b, a), (a, b), (y, x), (x, y)))
    tail = power / _beta_fraction(p, q, u, v)

    def slope(shape: Value, logarithm: Value, is_first: Value) -> Value:
        seed = is_first.to(a.type)
        f, f_slope = _beta_fraction(Dual(p, seed), Dual(q, 1 - seed), u, v).parts
        of_tail = select(tail == 0, 0, tail * (logarithm - psi(shape)[0] + psi(a + b)[0] - f_slope / f))
        return select(is_upper, -of_tail, of_tail)

    return select(is_upper, 1 - tail, tail), slope(a, log_x, ~is_upper), slope(b, log_y, is_upper), power


def betainc(a: Value, b: Value, x: Value) -> State:
    value, by_a, by_b, power = _beta_tail(a, b, x, 1 - x, maths.log(x), maths.log1p(-x))
    shape, other = select(x == 0, a, b), select(x == 0, b, a)
    at_an_end = select(shape > 1, 0, select(shape == 1, other, math.inf))
    return value, by_a, by_b, select((x == 0) | (x == 1), at_an_end, power / (x * (1 - x)))


def stdtr(df: Value, t: Value) -> State:
    df, half = minimum(df, _NORMAL), constant(0.5, t.type)
    odds = t * t / df
    log_x, log_y = -maths.log1p(odds), -maths.log1p(1 / odds)
    both_tails, by_a, _, power = _beta_tail(df * 0.5, half, 1 / (odds + 1), 1 / (1 / odds + 1), log_x, log_y)
    by_df = by_a * 0.25 + power / df * 0.5
    density = maths.exp((df + 1) * 0.5 * log_x - log_beta(df * 0.5, half)) / maths.sqrt(df)
    return select(t > 0, 1 - both_tails * 0.5, both_tails * 0.5), select(t > 0, -by_df, by_df), density
