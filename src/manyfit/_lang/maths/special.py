"""Special functions that C libraries lack, or that OpenCL does. Their coefficients are computed when first needed."""

import functools
import math
from typing import Any

import numpy as np

from .. import maths
from ..ir import F32
from ..values import Value, constant, mad, select

_BESSEL_SWITCH = 20.0  # from here on, the asymptotic series reach float64's precision
_ASYMPTOTIC_TERMS = 26


@functools.cache
def _weideman(terms: int) -> tuple[float, list[float]]:
    length = math.sqrt(terms / math.sqrt(2))
    angles = np.arange(1 - 2 * terms, 2 * terms) * (math.pi / (2 * terms))
    t = length * np.tan(angles / 2)
    weights = np.exp(-t * t) * (length**2 + t * t) / (4 * terms)
    return length, (np.cos(np.outer(np.arange(terms, 0, -1), angles)) @ weights).tolist()


def faddeeva(x: Any, y: Any) -> tuple[Any, Any]:
    """w(x + iy) for y ≥ 0, by Weideman's rational series (1994); for kernel values and NumPy arrays alike."""
    length, coefficients = _weideman(20 if isinstance(x, Value) and x.type == F32 else 40)
    shifted = y + length
    scale = 1 / (shifted * shifted + x * x)
    q_real, q_imag = shifted * scale, x * scale  # 1/(L - iz)
    z_real, z_imag = q_real * (2 * length) - 1, q_imag * (2 * length)  # (L + iz)/(L - iz)
    real, imag = z_real * (2 * coefficients[0]) + 2 * coefficients[1], z_imag * (2 * coefficients[0])
    for coefficient in coefficients[2:]:
        real, imag = real * z_real + (2 * coefficient - imag * z_imag), real * z_imag + imag * z_real
    real, imag = real * q_real + (1 / math.sqrt(math.pi) - imag * q_imag), real * q_imag + imag * q_real
    return real * q_real - imag * q_imag, real * q_imag + imag * q_real


@functools.cache
def _chebyshev(name: str, order: int, degree: int) -> list[float]:
    """Below the switch, from Bessel's integrals, for which the midpoint rule converges geometrically."""
    angles = (np.arange(64) + 0.5) * (math.pi / 64)
    weights = np.sin(angles) ** (2 * order) / 64  # of order 1, this gives the function over x

    def function(t: Any) -> Any:
        if name == "j":
            return np.cos(np.outer(_BESSEL_SWITCH * np.sqrt((t + 1) / 2), np.cos(angles))) @ weights
        return np.exp(np.outer(_BESSEL_SWITCH * (t + 1) / 2, np.cos(angles) - 1)) @ weights

    return np.polynomial.chebyshev.chebinterpolate(function, degree).tolist()


def _clenshaw(t: Value, coefficients: list[float]) -> Value:
    twice, current, last = t * 2, constant(0, t.type), constant(0, t.type)
    for coefficient in reversed(coefficients[1:]):
        current, last = mad(twice, current, coefficient - last), current
    return mad(t, current, coefficients[0] - last)


def _hankel(order: int, x: Value) -> list[float]:
    """The coefficients of 1/xᵏ in the asymptotic series."""
    terms = [1.0]
    for k in range(1, 7 if x.type == F32 else _ASYMPTOTIC_TERMS):
        terms.append(terms[-1] * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k))
    return terms


def bessel_j(order: int, x: Value) -> Value:
    """Of order 0 or 1, to an absolute error of some ulp of one."""
    size, terms = abs(x), _hankel(order, x)
    near = _clenshaw(x * x * (2 / _BESSEL_SWITCH**2) - 1, _chebyshev("j", order, 26))
    inverse = 1 / size
    p, q = maths.horner(-(inverse * inverse), terms[::2]), maths.horner(-(inverse * inverse), terms[1::2]) * inverse
    sine, cosine = maths.sin(size), maths.cos(size)
    plus, minus = sine + cosine, sine - cosine
    far = (p * minus + q * plus if order else p * plus - q * minus) * maths.sqrt(inverse * (1 / math.pi))
    return select(size < _BESSEL_SWITCH, near * x if order else near, select(x < 0, -far, far) if order else far)


def scaled_bessel_i(order: int, x: Value) -> Value:
    """exp(-|x|)·I(x), of order 0 or 1."""
    size = abs(x)
    near = _clenshaw(size * (2 / _BESSEL_SWITCH) - 1, _chebyshev("i", order, 42))
    far = maths.horner(-1 / size, _hankel(order, x)) * maths.rsqrt(size * (2 * math.pi))
    return select(size < _BESSEL_SWITCH, near * x if order else near, maths.copysign(far, x) if order else far)


def faddeeva_slope(x: Value, y: Value) -> tuple[Value, Value]:
    """w′ = 2i/√π - 2zw. Far out in the upper half plane that cancels, and the asymptotic series takes over."""
    (u, v), square = faddeeva(x, y), x * x + y * y
    scale = maths.reciprocal(square)
    p, q = (x * x - y * y) * scale * scale, -2 * x * y * scale * scale  # 1/z²
    real, imaginary = p * (105 / 8), q * (105 / 8)
    for term in (15 / 4, 3 / 2, 1):
        real, imaginary = (real + term) * p - imaginary * q, (real + term) * q + imaginary * p
    is_far, root = (square > (100 if x.type.itemsize == 4 else 1e4)) & (y >= 0), 1 / math.sqrt(math.pi)
    near = 2 * (y * v - x * u), 2 * (root - x * v - y * u)
    return select(is_far, root * imaginary, near[0]), select(is_far, -root * real, near[1])
