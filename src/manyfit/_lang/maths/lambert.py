"""Lambert's W of a real number, on the branches 0 and -1, and Wright's ω: each value, and its derivatives."""

import math
from collections.abc import Callable
from typing import Any

from .. import maths
from ..ir import F32, F64
from ..values import Value, constant, fma, is_finite, maximum, select
from .iteration import State, repeat, unless
from .pairs import Complex

_NEAR_BRANCH = {F32: 0.1, F64: 0.003}  # nearer than this, the series about the branch point is exact
_BRANCH_SERIES = (-1, 1, -1 / 3, 11 / 72, -43 / 540, 769 / 17280)  # in p = ±√(2 + 2ez)


def _refined(w: Any, miss: Callable[[Any], Any], steps: int) -> Any:
    """Fritsch's iteration, of fourth order, on miss(w) = log z - log w - w."""

    def step(_: Value, w: Any) -> State:
        error = miss(w)
        newton = error / (w + 1)
        curvature = newton / ((error * (2 / 3) + w + 1) * 2)
        return [w + w * (newton * (curvature - 1) / (curvature * 2 - 1))]

    return repeat(step, [w], steps)[0]


def _principal_guess(log1p_z: Value) -> Value:
    """Winitzki's, which is good to 2% for a positive z."""
    return log1p_z * (1 - maths.log1p(log1p_z) / (log1p_z + 2))


def _log(z: Complex) -> Complex:
    real, imag = z.parts
    return Complex(maths.log(real * real + imag * imag) * 0.5, maths.arctan2(imag, real))


def _lambertw(branch: Value, z: Value) -> tuple[Complex, Complex]:
    """The value and the derivative."""
    is_lower, zero = branch < 0, constant(0, z.type)
    square = fma(z, 2 * math.e, 2)
    p = maths.sqrt(abs(square))
    is_at_branch = p < _NEAR_BRANCH[z.type]

    log_z = maths.log(abs(z))
    log_log = maths.log(-log_z)
    far = select(is_lower, log_z - log_log + log_log / log_z, _principal_guess(maths.log1p(z)))
    guess = select(z < -0.25, maths.horner(select(is_lower, -p, p), _BRANCH_SERIES), far)
    real = _refined(guess, lambda w: maths.log(z / w) - w, 2)
    real = select(is_at_branch, guess, select(z == 0, select(is_lower, -math.inf, z), select(z == math.inf, z, real)))

    def off_the_axis() -> State:
        """Found in the upper half plane; the lower branch is its mirror image."""
        target = Complex(log_z, select(z < 0, math.pi, constant(2 * math.pi, z.type)))
        near = maths.horner(square, _BRANCH_SERIES[::2]), maths.horner(square, _BRANCH_SERIES[1::2]) * p
        is_near = (z < 0) & (z > -0.7)
        guess = Complex(*(select(is_near, a, b) for a, b in zip(near, (target - _log(target)).parts, strict=True)))
        w = _refined(guess, lambda w: target - _log(w) - w, 3)
        real, imag = (select(is_at_branch, a, b) for a, b in zip(near, w.parts, strict=True))
        return [Complex(select(is_finite(z), real, math.inf), select(is_lower, -imag, imag))]

    (w,) = unless((square < 0) | (is_lower & (z > 0)), off_the_axis, [Complex(real, zero)])
    by_z = (w / (w + 1) / z).parts
    return w, Complex(select(abs(w.parts[0]) + abs(w.parts[1]) < 1e-20, 1, by_z[0]), select(z == 0, 0, by_z[1]))


def lambertw_real(branch: Value, z: Value) -> State:
    value, slope = _lambertw(branch, z)
    return value.parts[0], None, slope.parts[0]


def lambertw_imag(branch: Value, z: Value) -> State:
    value, slope = _lambertw(branch, z)
    return value.parts[1], None, slope.parts[1]


def wrightomega(x: Value) -> State:
    """W(eˣ), which does not overflow."""
    small = maths.exp(-abs(x))
    guess = _principal_guess(maximum(x, 0) + maths.log1p(small))
    w = _refined(guess, lambda w: select(x < 0, maths.log(small / w) - w, x - w - maths.log(w)), 2)
    w = select(x < -40, small, select(x > 1e20, x, w))
    return w, w / (w + 1)
