"""Integers in a kernel that neither wrap nor lose their last digits.

Each is held twice: modulo 2⁶⁴, which is exact, and as a float, which tells how large it is. A result near zero, such as
the difference of two times in nanoseconds, is read from the first, and any other from the second.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..._lang import I64, U64, Value, maths, select

_NEAR = 2.0**62  # far above the floats' error, and still within int64


class Integer(NamedTuple):
    real: Value
    wrapped: Value  # uint64


def _settled(rough: Value, wrapped: Value) -> Integer:
    return Integer(select(abs(rough) < _NEAR, wrapped.bits_as(I64).to(rough.type), rough), wrapped)


def where(condition: Value, a: Integer, b: Integer) -> Integer:
    return Integer(select(condition, a.real, b.real), select(condition, a.wrapped, b.wrapped))


def _negative(a: Integer) -> Integer:
    return Integer(0 - a.real, 0 - a.wrapped)


def _absolute(a: Integer) -> Integer:
    return where(a.real < 0, _negative(a), a)


def _subtract(a: Integer, b: Integer) -> Integer:
    return _settled(a.real - b.real, a.wrapped - b.wrapped)


def _multiply(a: Integer, b: Integer) -> Integer:
    return _settled(a.real * b.real, a.wrapped * b.wrapped)


def _fmod(a: Integer, b: Integer) -> Integer:
    top, bottom = _absolute(a), _absolute(b)
    fits = bottom.wrapped != 0
    for each in (top, bottom):
        fits &= abs(each.wrapped.to(each.real.type) - each.real) < _NEAR
    rest = top.wrapped % select(fits, bottom.wrapped, 1)
    rough = maths.fmod(select(fits, 0, top.real), bottom.real)
    size = where(fits, Integer(rest.to(a.real.type), rest), Integer(rough, rough.to(U64)))
    return where(a.real < 0, _negative(size), size)


def nearest_quotient(a: Integer, b: Integer) -> Integer:
    """rint(a / b), with which floor division ends: an even estimate, corrected by its remainder."""
    quarter = maths.rint(a.real / b.real * 0.25)
    estimate = Integer(quarter * 4, quarter.to(I64).bits_as(U64) * 4)
    correction = maths.rint(_subtract(a, _multiply(estimate, b)).real / b.real)
    exact = _settled(estimate.real + correction, estimate.wrapped + correction.to(I64).bits_as(U64))
    return where(abs(quarter) <= _NEAR, exact, estimate)


def compare(relation: Callable[[Value, Value], Value], a: Integer, b: Integer) -> Value:
    is_near = abs(a.real - b.real) < _NEAR
    difference = (a.wrapped - b.wrapped).bits_as(I64)
    return (is_near & relation(difference, difference * 0)) | (~is_near & relation(a.real, b.real))


OPERATIONS: dict[str, Callable[..., Integer]] = {
    "add": lambda a, b: _settled(a.real + b.real, a.wrapped + b.wrapped),
    "subtract": _subtract,
    "multiply": _multiply,
    "square": lambda a: _multiply(a, a),
    "negative": _negative,
    "absolute": _absolute,
    "fmod": _fmod,
    "floor": lambda a: a,
    "rint": lambda a: a,
}
