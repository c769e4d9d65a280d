"""Complex arithmetic in a traced function, as pairs of real values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .numpy_rules import LARGEST_UNROLLED_POWER
from .recorder import BaseRecorder
from .refusals import ComplexOperand, TraceError
from .stand_ins import Shape, StandIn, Traced


def _operators(name: str) -> tuple[Callable[[Complex, Any], Any], ...]:
    """The operator, its reflection and its in-place form."""

    def forward(self: Complex, other: Any) -> Any:
        return self.recorder.compute(name, self, other)

    def in_place(self: Complex, other: Any) -> Any:
        result = forward(self, other)
        if not self.shape or not isinstance(result, Complex):
            return result
        for part, new in ((self.real, result.real), (self.imag, result.imag)):
            part.shape = np.broadcast_shapes(part.shape, new.shape)
            part.overwrite(new)
        return self

    return forward, (lambda a, b: a.recorder.compute(name, b, a)), in_place


class Complex(StandIn):
    __slots__ = ("imag", "real", "recorder")
    dtype = np.dtype(complex)

    def __init__(self, real: Traced, imag: Traced) -> None:
        shape = np.broadcast_shapes(real.shape, imag.shape) if real.shape and imag.shape else real.shape or imag.shape
        self.recorder = real.recorder
        self.real, self.imag = (Traced(part.recorder, part.place, shape) for part in (real, imag))

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.real.shape

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __pow__, __rpow__, __ipow__ = _operators("power")

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def copy(self) -> Complex:
        return Complex(self.real, self.imag)

    __pos__ = copy

    def __abs__(self) -> Traced:
        return self.real.recorder.apply("hypot", self.real, self.imag)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    conj = conjugate

    def __eq__(self, other: Any) -> Any:
        return self.recorder.compute("equal", self, other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def by_parts(self, function: Callable[[Traced], Any]) -> Any:
        """For a function that only moves values."""
        real, imag = function(self.real), function(self.imag)
        if not isinstance(real, Traced):
            return real + 1j * imag
        moved = Complex(real, imag)
        moved.real, moved.imag = real, imag  # which may be views
        return moved

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return self.by_parts(lambda part: part.reshape(*shape, order=order))

    def astype(self, dtype: Any, **options: Any) -> Any:
        return self.by_parts(lambda part: part.copy()) if np.dtype(dtype).kind == "c" else self.real.astype(dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.by_parts(lambda part: part[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        pair = as_complex(self.recorder, value)
        self.real[index], self.imag[index] = pair.real.copy(), pair.imag.copy()

    def overwrite(self, value: Any) -> None:
        self[...] = value

    def as_traced(self) -> Traced:
        raise ComplexOperand()

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise ComplexOperand()


def as_complex(r: BaseRecorder, operand: Any) -> Complex:
    if isinstance(operand, Complex):
        return operand
    if isinstance(operand, StandIn) and not isinstance(operand, Traced):
        return as_complex(r, operand.as_traced())
    if isinstance(operand, Traced) or not np.iscomplexobj(operand):
        return Complex(r.lift(operand), r.const(0))
    real = np.real(operand)
    return Complex(r.lift(real) if np.any(real) else r.const(0), r.lift(np.imag(operand)))


def _is_zero(value: Traced) -> bool:
    """And may be left out, although that can change the sign of a zero, and so the side of a branch cut."""
    return value.recorder.steps[value.place] == ("const", 0.0) and not value.recorder.is_literal


def _is_real(z: Complex) -> bool:
    return z.imag.recorder.steps[z.imag.place] == ("const", 0.0)


def _times(a: Traced, b: Traced) -> Traced:
    return a if _is_zero(a) else b if _is_zero(b) else a * b


def _plus(a: Traced, b: Traced) -> Traced:
    return b if _is_zero(a) else a if _is_zero(b) else a + b


def _minus(a: Traced, b: Traced) -> Traced:
    return a if _is_zero(b) else -b if _is_zero(a) else a - b


def _multiply(a: Complex, b: Complex) -> Complex:
    real = _minus(_times(a.real, b.real), _times(a.imag, b.imag))
    return Complex(real, _plus(_times(a.real, b.imag), _times(a.imag, b.real)))


def _divide(a: Complex, b: Complex) -> Complex:
    if b.real.recorder.is_literal and not _is_real(b):  # scaled, since the square of its size may overflow or vanish
        size = np.maximum(abs(b.real), abs(b.imag))
        unit = Complex(b.real / size, b.imag / size)
        top, bottom = a * unit.conj(), unit.real * b.real + unit.imag * b.imag
    elif _is_real(b):
        top, bottom = a, b.real
    else:
        top, bottom = a * b.conj(), _plus(_times(b.real, b.real), b.imag * b.imag)
    return Complex(*(part if _is_zero(part) else part / bottom for part in (top.real, top.imag)))


def _polar(size: Any, angle: Any) -> Complex:
    return Complex(size * np.cos(angle), size * np.sin(angle))


def _angle(z: Complex) -> Traced:
    return z.real.recorder.apply("arctan2", z.imag, z.real)


def _exp(z: Complex) -> Complex:
    return _polar(z.real.recorder.apply("exp", z.real), z.imag)


def _log(z: Complex) -> Complex:
    return Complex(z.real.recorder.apply("log", abs(z)), _angle(z))


def _tanh(z: Complex) -> Complex:
    """From the side on which the exponential decays, so that it cannot overflow."""
    sign = 1 - 2 * (z.real < 0)
    decay = _exp(z * (-2 * sign))
    return (1 - decay) / (1 + decay) * sign


def _power(r: BaseRecorder, base: Any, exponent: Any) -> Complex:
    z = as_complex(r, base)
    is_number = isinstance(exponent, int | float | np.integer | np.floating)
    if is_number and 0 < abs(exponent) <= LARGEST_UNROLLED_POWER and exponent % 1 == 0:
        if exponent < 0:
            return 1 / _power(r, z, -exponent)
        if exponent == 1:
            return z.copy()
        half = _power(r, z, exponent // 2)
        return half * half * z if exponent % 2 else half * half
    other = as_complex(r, exponent)
    return _polar(abs(z) ** other.real, _angle(z) * other.real) if _is_real(other) else _exp(_log(z) * other)


def _where(condition: Complex, a: Complex, b: Complex) -> Complex:
    r = a.real.recorder
    return Complex(r.apply("where", condition.real, a.real, b.real), r.apply("where", condition.real, a.imag, b.imag))


def _wofz(z: Complex) -> Complex:
    """Below the real axis, w(z) = 2·exp(-z²) - w(-z)."""
    r = z.real.recorder
    is_below = z.imag < r.const(0)
    x, y = r.apply("where", is_below, -z.real, z.real), abs(z.imag)
    above = Complex(r.apply("wofz_real", x, y), r.apply("wofz_imag", x, y))
    return _where(as_complex(r, is_below), 2 * _exp(-(z * z)) - above, above)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: Complex(_plus(a.real, b.real), _plus(a.imag, b.imag)),
    "subtract": lambda a, b: Complex(_minus(a.real, b.real), _minus(a.imag, b.imag)),
    "multiply": _multiply,
    "divide": _divide,
    "negative": Complex.__neg__,
    "absolute": abs,
    "conjugate": Complex.conjugate,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "angle": _angle,
    "positive": Complex.copy,
    "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "not_equal": lambda a, b: a != b,
    "isnan": lambda z: np.isnan(z.real) | np.isnan(z.imag),
    "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
    "where": _where,
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
    "sqrt": lambda z: _polar(abs(z) ** 0.5, _angle(z) / 2),
    "exp": _exp,
    "log": _log,
    "log10": lambda z: _log(z) / math.log(10),
    "sinh": lambda z: (_exp(z) - _exp(-z)) / 2,
    "cosh": lambda z: (_exp(z) + _exp(-z)) / 2,
    "tanh": _tanh,
    "sin": lambda z: (_exp(1j * z) - _exp(-1j * z)) / 2j,
    "cos": lambda z: (_exp(1j * z) + _exp(-1j * z)) / 2,
    "tan": lambda z: _tanh(1j * z) / 1j,
    "wofz": _wofz,
}


def compute(r: BaseRecorder, name: str, *operands: Any) -> Any:
    """NumPy's function of that name, for operands of which some are complex."""
    if name == "power":
        return _power(r, *operands)
    if name not in _FUNCTIONS:
        raise TraceError(
            f"it uses {name or 'a function'} on complex values. These work: {', '.join(_FUNCTIONS)}, power."
        )
    pairs = [as_complex(r, operand) for operand in operands]
    result = _FUNCTIONS[name](*pairs)
    if isinstance(result, Complex) and not result.shape:  # an array of zeros was left out
        result.real.shape = result.imag.shape = np.broadcast_shapes(*(pair.shape for pair in pairs))
    return result
