"""Exponentials, logarithms and what is made of them, for the CPU's vectors.

Each series is Taylor's, cut where its next term is below half an ulp.
"""

import math

from ..ir import I32
from ..values import Value, constant, fma, is_finite, mad, maximum, minimum, no_fuse, select
from .basic import FORMATS, copysign, floor, horner, sqrt

_STEEP = 80  # from here eˣ may overflow where cosh x does not, and e⁻ˣ is nothing beside it
_HUGE = 1e17  # from here x² may overflow, and 1 is nothing beside x


def _split_exponent(x: Value) -> tuple[Value, Value]:
    """r and 2ᵏ⁻¹ with x = r + k·ln 2. Half the scale is finite wherever eˣ is, and is zero where eˣ is denormal."""
    form = FORMATS[x.type]
    x = minimum(maximum(x, (1 - form.bias) * math.log(2)), (form.bias + 1.25) * math.log(2))
    shifter = 1.5 * 2**form.fraction_bits + form.bias - 1  # adding it leaves k + bias - 1 in the lowest bits
    shifted = mad(x, 1 / math.log(2), shifter)
    k = shifted - shifter
    r = mad(k, -form.ln2[1], mad(k, -form.ln2[0], x))
    return r, (shifted.bits_as(form.integer) << form.fraction_bits).bits_as(x.type)


def exp(x: Value) -> Value:
    r, half_scale = _split_exponent(x)
    return no_fuse(horner(r, [2 / math.factorial(n) for n in range(FORMATS[x.type].exp_terms + 1)]) * half_scale)


def expm1(x: Value) -> Value:
    r, half_scale = _split_exponent(x)
    small = r * horner(r, [1 / math.factorial(n) for n in range(1, FORMATS[x.type].exp_terms + 2)])
    return mad(small, half_scale, half_scale - 0.5) * 2


def tanh(x: Value) -> Value:
    t = expm1(minimum(abs(x), 20) * 2)
    return copysign(t / (t + 2), x)


def _log_in_two_parts(x: Value) -> tuple[Value, Value]:
    """log x as a rounded sum and its error, from log m = 2·atanh((m - 1)/(m + 1)) with m in [√½, √2)."""
    form = FORMATS[x.type]
    is_denormal = x < 2.0 ** (1 - form.bias)
    bits = select(is_denormal, x * 2.0**form.fraction_bits, x).bits_as(form.integer)
    exponent = (bits - constant(math.sqrt(0.5), x.type).bits_as(form.integer)) >> form.fraction_bits
    f = (bits - (exponent << form.fraction_bits)).bits_as(x.type) - 1
    k = exponent.to(I32).to(x.type) - select(is_denormal, constant(form.fraction_bits, x.type), 0)
    inverse = 1 / (f + 2)
    s = no_fuse(f * inverse)
    s_error = fma(-s, f, mad(s, -2, f)) * inverse
    square = s * s
    tail = s * square * horner(square, [2 / (2 * n + 3) for n in range(form.log_terms)])
    whole = no_fuse(k * form.ln2[0])
    head = mad(s, 2, whole)
    rest = mad(s, 2, whole - head) + mad(k, form.ln2[1], mad(s_error, mad(square, 2, 2), tail))
    total = head + rest
    special = select(x == 0, -math.inf, select(x > 0, x, math.nan))
    return select((x > 0) & (x < math.inf), total, special), (head - total) + rest


def log(x: Value) -> Value:
    return _log_in_two_parts(x)[0]


def power(x: Value, y: Value) -> Value:
    high, low = _log_in_two_parts(abs(x))
    product = no_fuse(y * high)
    size = exp(product)
    size = select(is_finite(size) & (size > 0), mad(size, mad(y, low, fma(y, high, -product)), size), size)
    size = select((y == 0) | (x == 1) | ((x == -1) & (abs(y) == math.inf)), 1, size)
    is_whole = floor(y) == y
    signed = select(is_whole & (floor(y * 0.5) * 2 != y), copysign(size, x), size)
    return select((x < 0) & is_finite(x) & ~is_whole, math.nan, signed)


def log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, corrected by what the rounding lost."""
    whole = x + 1
    high, low = _log_in_two_parts(whole)
    return select(is_finite(high), high + (low + (x - (whole - 1)) / whole), high)


def cbrt(x: Value) -> Value:
    """A rough root, and one of Newton's steps."""
    rough = copysign(exp(log(abs(x)) * (1 / 3)), x)
    return select(is_finite(x) & (x != 0), mad(x / (rough * rough) - rough, 1 / 3, rough), x)


def sinh(x: Value) -> Value:
    is_steep = abs(x) > _STEEP
    t = no_fuse(expm1(select(is_steep, abs(x) * 0.5, abs(x))))
    return copysign(select(is_steep, t * 0.5 * t, (t + t / (t + 1)) * 0.5), x)


def cosh(x: Value) -> Value:
    is_steep = abs(x) > _STEEP
    e = exp(select(is_steep, abs(x) * 0.5, abs(x)))
    return select(is_steep, e * 0.5 * e, mad(e, 0.5, 0.5 / e))


def _log1p_or_of_twice(small: Value, x: Value) -> Value:
    """log(1 + small), which is log 2x for a huge x."""
    return log1p(select(x > _HUGE, x, small)) + select(x > _HUGE, constant(math.log(2), x.type), 0)


def arcsinh(x: Value) -> Value:
    size = abs(x)
    return copysign(_log1p_or_of_twice(size + size * size / (1 + sqrt(mad(size, size, 1))), size), x)


def arccosh(x: Value) -> Value:
    t = x - 1
    return select(x < 1, math.nan, _log1p_or_of_twice(t + sqrt(mad(t, t, t * 2)), x))


def arctanh(x: Value) -> Value:
    return copysign(log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x)
