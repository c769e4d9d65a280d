"""The exponential integral and Owen's T: each value, and its derivative by each argument."""

import math

import numpy as np

from .. import maths
from ..ir import F32, F64
from ..values import Value, constant, minimum, select
from .iteration import MOST_TERMS, State, continued_fraction, negligible, repeat, unless

_ASYMPTOTIC = {F32: 22, F64: 42}  # from here on, the least term of Ei's asymptotic series is negligible
_OWEN = {F32: (9, 6.0), F64: (20, 8.6)}  # the nodes, and the standard deviations that they span


def expi(x: Value) -> State:
    """Legendre's fraction below -1, then the power series, then the asymptotic one."""
    is_far, one = x > _ASYMPTOTIC[x.type], constant(1, x.type)

    def step(k: Value, total: Value, term: Value) -> State:
        term *= select(is_far, k, x * k) / select(is_far, x, (k + 1) * (k + 1))
        return total + term, term

    def fraction() -> State:
        return [-maths.exp(x) / continued_fraction(1 - x, lambda k: (-(k * k), k * 2 + 1 - x))]

    times = select(x < -1, 0, select(is_far, x, MOST_TERMS))
    total, _ = repeat(step, (one, one), times, lambda total, term: abs(term) > total * negligible(x.type))
    root = maths.exp(x * 0.5)  # Ei overflows later than exp
    value = select(is_far, root / x * total * root, x * total + np.euler_gamma + maths.log(abs(x)))
    (value,) = unless(x < -1, fraction, [value])
    return select(abs(x) == math.inf, root, value), root / x * root


def owens_t(h: Value, a: Value) -> State:
    """Gauss's rule on the defining integral; for |a| > 1, on that of T(ah, 1/a)."""
    count, span = _OWEN[h.type]
    is_wide, product = abs(a) > 1, select(h == 0, 0, a * h)
    height = abs(select(is_wide, product, h))
    end = minimum(select(is_wide, 1 / abs(a), abs(a)), span / height)
    total = constant(0, h.type)
    for node, weight in np.transpose(np.polynomial.legendre.leggauss(2 * count))[:count].tolist():  # it is even
        square = end * end * node**2
        total += maths.exp(height * height * square * -0.5) * weight / (square + 1)
    bell = maths.exp(height * height * -0.5)
    narrow = select((bell == 0) & (a == a), 0, total * end * bell * (0.5 / math.pi))
    p, q = (maths.erfc(abs(each) * math.sqrt(0.5)) * 0.5 for each in (h, product))
    value = maths.copysign(select(is_wide, (p + q) * 0.5 - p * q - narrow, narrow), a)
    by_h = maths.exp(h * h * -0.5) * maths.erf(product * math.sqrt(0.5)) * -math.sqrt(0.125 / math.pi)
    by_a = maths.exp((h * h + product * product) * -0.5) / (a * a + 1) * (0.5 / math.pi)
    return value, by_h, by_a
