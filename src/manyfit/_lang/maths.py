"""Elementary functions.

GPUs call their vendor's library. On the CPU the common functions are written out here, so that they run in vectors,
and the rare ones go to libm lane by lane. Each series is Taylor's, cut where its next term is below half an ulp.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .control import Var, when
from .ir import F32, F64, I32, I64, Type
from .tracing import target
from .values import Value, apply, constant, fma, is_finite, mad, maximum, minimum, rounded, select


class _Format(NamedTuple):
    integer: Type
    fraction_bits: int
    bias: int
    ln2: tuple[float, float]  # the first part has enough zero bits to be multiplied exactly by any exponent
    half_pi: tuple[float, float, float]
    largest_angle: float  # beyond it, three parts of π/2 are too few
    exp_terms: int
    log_terms: int
    sine_terms: int


_FORMATS = {
    F32: _Format(
        I32, 23, 127, (0.693145751953125, 1.4286068203094173e-06),
        (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15), 1e5, 7, 5, 4,
    ),
    F64: _Format(
        I64, 52, 1023, (0.6931471803691238, 1.9082149292705877e-10),
        (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33), 1e12, 13, 11, 8,
    ),
}  # fmt: skip


def call(name: str, *args: Value) -> Value:
    """The C library's function of that name."""
    return apply("call", args[0].type, *args, attr=name)


def _instruction(op: str) -> Callable[[Value], Value]:
    return lambda x: apply(op, x.type, x)


sqrt = _instruction("sqrt")
floor = _instruction("floor")
rint = _instruction("rint")
# In float32 a GPU gives these two to 2 ulp, and reads denormals as zero.
reciprocal = _instruction("reciprocal")
rsqrt = _instruction("rsqrt")


def copysign(magnitude: Value, sign: Value) -> Value:
    return apply("copysign", magnitude.type, magnitude, sign)


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = mad(result, x, coefficient)
    return result


def _split_exponent(x: Value) -> tuple[Value, Value]:
    """r and 2ᵏ⁻¹ with x = r + k·ln 2. Half the scale is finite wherever eˣ is, and is zero where eˣ is denormal."""
    form = _FORMATS[x.type]
    x = minimum(maximum(x, (1 - form.bias) * math.log(2)), (form.bias + 1.25) * math.log(2))
    shifter = 1.5 * 2**form.fraction_bits + form.bias - 1  # adding it leaves k + bias - 1 in the lowest bits
    shifted = mad(x, 1 / math.log(2), shifter)
    k = shifted - shifter
    r = mad(k, -form.ln2[1], mad(k, -form.ln2[0], x))
    return r, (shifted.bits_as(form.integer) << form.fraction_bits).bits_as(x.type)


def exp(x: Value) -> Value:
    """Results below twice the smallest normal number may be zero. A GPU's float32 is off by up to 2 + 1.2·|x| ulp."""
    if not target().is_cpu:
        return call("exp", x)
    r, half_scale = _split_exponent(x)
    return rounded(horner(r, [2 / math.factorial(n) for n in range(_FORMATS[x.type].exp_terms + 1)]) * half_scale)


def expm1(x: Value) -> Value:
    if not target().is_cpu:
        return call("expm1", x)
    r, half_scale = _split_exponent(x)
    small = r * horner(r, [1 / math.factorial(n) for n in range(1, _FORMATS[x.type].exp_terms + 2)])
    return mad(small, half_scale, half_scale - 0.5) * 2


def tanh(x: Value) -> Value:
    if not target().is_cpu:
        return call("tanh", x)
    t = expm1(minimum(abs(x), 20) * 2)
    return copysign(t / (t + 2), x)


def _log_in_two_parts(x: Value) -> tuple[Value, Value]:
    """log x as a rounded sum and its error, from log m = 2·atanh((m - 1)/(m + 1)) with m in [√½, √2)."""
    form = _FORMATS[x.type]
    is_denormal = x < 2.0 ** (1 - form.bias)
    bits = select(is_denormal, x * 2.0**form.fraction_bits, x).bits_as(form.integer)
    exponent = (bits - constant(math.sqrt(0.5), x.type).bits_as(form.integer)) >> form.fraction_bits
    f = (bits - (exponent << form.fraction_bits)).bits_as(x.type) - 1
    k = exponent.to(I32).to(x.type) - select(is_denormal, constant(form.fraction_bits, x.type), 0)
    inverse = 1 / (f + 2)
    s = rounded(f * inverse)
    s_error = fma(-s, f, mad(s, -2, f)) * inverse
    square = s * s
    tail = s * square * horner(square, [2 / (2 * n + 3) for n in range(form.log_terms)])
    whole = rounded(k * form.ln2[0])
    head = mad(s, 2, whole)
    rest = mad(s, 2, whole - head) + mad(k, form.ln2[1], mad(s_error, mad(square, 2, 2), tail))
    total = head + rest
    special = select(x == 0, -math.inf, select(x > 0, x, math.nan))
    return select((x > 0) & (x < math.inf), total, special), (head - total) + rest


def log(x: Value) -> Value:
    return _log_in_two_parts(x)[0] if target().is_cpu else call("log", x)


def power(x: Value, y: Value) -> Value:
    if not target().is_cpu:
        return call("pow", x, y)
    high, low = _log_in_two_parts(abs(x))
    product = rounded(y * high)
    size = exp(product)
    size = select(is_finite(size) & (size > 0), mad(size, mad(y, low, fma(y, high, -product)), size), size)
    size = select((y == 0) | (x == 1) | ((x == -1) & (abs(y) == math.inf)), 1, size)
    is_whole = floor(y) == y
    signed = select(is_whole & (floor(y * 0.5) * 2 != y), copysign(size, x), size)
    return select((x < 0) & is_finite(x) & ~is_whole, math.nan, signed)


def _sine(x: Value, name: str, quarter_turns: int) -> Value:
    if not target().is_cpu:
        return call(name, x)
    form = _FORMATS[x.type]
    shifter = 1.5 * 2**form.fraction_bits
    shifted = mad(x, 2 / math.pi, shifter)
    r = x
    for part in form.half_pi:
        r = fma(shifted - shifter, -part, r)
    square = r * r
    terms = range(1, form.sine_terms + 2)
    sine = mad(r * square, horner(square, [(-1) ** n / math.factorial(2 * n + 1) for n in terms[:-1]]), r)
    cosine = mad(square, horner(square, [(-1) ** n / math.factorial(2 * n) for n in terms]), 1)
    quadrant = shifted.bits_as(form.integer) + quarter_turns
    folded = select((quadrant & 1) == 0, sine, cosine)
    result = Var(select((quadrant & 2) == 0, folded, -folded))
    with when(abs(x) > form.largest_angle, rare=True):
        result.value = call(name, x)
    return result.value


def sin(x: Value) -> Value:
    return _sine(x, "sin", 0)


def cos(x: Value) -> Value:
    return _sine(x, "cos", 1)
