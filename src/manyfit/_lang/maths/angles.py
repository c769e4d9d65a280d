"""Trigonometric functions, their inverses, and the remainder, for the CPU's vectors."""

import math

from ..control import Var, when
from ..ir import F32, F64
from ..values import Value, constant, fma, is_nan, mad, select
from .basic import FORMATS, call, copysign, floor, horner, sqrt

# (arctan(t)/t - 1)/t² as a polynomial in t², interpolated at Chebyshev's points of [0, ¼].
_ARCTAN = {
    F32: (-0.333333329, 0.199998752, -0.142798011, 0.110068807, -0.0823550576, 0.0422568596),
    F64: (
        -0.33333333333333326, 0.199999999999916, -0.14285714284106285, 0.11111110990139533, -0.09090904370311348,
        0.07692198451257941, -0.06665052856794013, 0.058664967492257074, -0.05157516225552972, 0.04283578705573422,
        -0.02895352123252625, 0.011152908092096216,
    ),
}  # fmt: skip


def _reduced(x: Value) -> tuple[Value, Value, Value]:
    """The sine and cosine of x less some quarter turns, by Taylor's series, and those turns as low bits."""
    form = FORMATS[x.type]
    shifter = 1.5 * 2**form.fraction_bits
    shifted = mad(x, 2 / math.pi, shifter)
    r = x
    for part in form.half_pi:
        r = fma(shifted - shifter, -part, r)
    square = r * r
    terms = range(1, form.sine_terms + 2)
    sine = mad(r * square, horner(square, [(-1) ** n / math.factorial(2 * n + 1) for n in terms[:-1]]), r)
    cosine = mad(square, horner(square, [(-1) ** n / math.factorial(2 * n) for n in terms]), 1)
    return sine, cosine, shifted.bits_as(form.integer)


def _or_library(value: Value, is_beyond: Value, name: str, *args: Value) -> Value:
    result = Var(value)
    with when(is_beyond, rare=True):
        result.value = call(name, *args)
    return result.value


def _sine(x: Value, name: str, quarter_turns: int) -> Value:
    sine, cosine, turns = _reduced(x)
    quadrant = turns + quarter_turns
    folded = select((quadrant & 1) == 0, sine, cosine)
    return _or_library(select((quadrant & 2) == 0, folded, -folded), abs(x) > FORMATS[x.type].largest_angle, name, x)


def sin(x: Value) -> Value:
    return _sine(x, "sin", 0)


def cos(x: Value) -> Value:
    return _sine(x, "cos", 1)


def tan(x: Value) -> Value:
    sine, cosine, turns = _reduced(x)
    is_even = (turns & 1) == 0
    quotient = select(is_even, sine, -cosine) / select(is_even, cosine, sine)
    return _or_library(quotient, abs(x) > FORMATS[x.type].largest_angle, "tan", x)


def arctan2(y: Value, x: Value) -> Value:
    """Folded into the first octant, and measured from its diagonal where the slope is over ½."""
    is_steep = abs(y) > abs(x)
    rise, run = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    is_upper = (rise + rise > run) | (rise == math.inf)
    half = select(run > 1, constant(0.5, x.type), 1)  # so that the sum cannot overflow
    t = select(is_upper, (rise - run) * half, rise) / select(is_upper, mad(rise, half, run * half), run)
    t = select(rise == run, 0, t)  # both may be zero, or infinite
    angle = mad(t * (t * t), horner(t * t, _ARCTAN[x.type]), t)
    high, low, _ = FORMATS[x.type].half_pi
    angle = select(is_upper, (angle + low / 2) + high / 2, angle)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    return copysign(select(copysign(constant(1, x.type), x) < 0, math.pi - angle, angle), y)


def arctan(x: Value) -> Value:
    return arctan2(x, constant(1, x.type))


def arcsin(x: Value) -> Value:
    return arctan2(x, sqrt(fma(-x, x, 1)))


def arccos(x: Value) -> Value:
    return arctan2(sqrt(fma(-x, x, 1)), x)


def hypot(x: Value, y: Value) -> Value:
    """Scaled by a power of two where a square would overflow or vanish."""
    bias, size = FORMATS[x.type].bias, abs(x) + abs(y)
    edge, factor = 2.0 ** (bias // 3), constant(2.0 ** (2 * bias // 3 + 2), x.type)
    inverse = constant(2.0 ** -(2 * bias // 3 + 2), x.type)
    scale, back = (
        select(size > edge, a, select(size < 1 / edge, b, 1)) for a, b in ((inverse, factor), (factor, inverse))
    )
    u, v = x * scale, y * scale
    return select((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, sqrt(mad(u, u, v * v)) * back)


def fmod(x: Value, y: Value) -> Value:
    """Exact: the rounded quotient is at most one too large, and the fused product loses nothing."""
    quotient = floor(abs(x) / abs(y))
    rest = fma(-quotient, abs(y), abs(x))
    is_beyond = is_nan(rest) | (quotient > 2.0 ** (FORMATS[x.type].fraction_bits - 1))
    return _or_library(copysign(select(rest < 0, rest + abs(y), rest), x), is_beyond, "fmod", x, y)
