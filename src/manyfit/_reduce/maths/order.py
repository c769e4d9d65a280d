"""Order statistics: numbers as unsigned keys in the same order, a sorting network, and NumPy's interpolation."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ... import _lang as lang
from ..._lang import F32, F64, I32, I64, U32, U64, Type, Value, maths, select
from .statistic import EMPTY, Statistic


class Keys(NamedTuple):
    """Of the values of one type. A NaN has some key of its own; whoever meets one must remember it."""

    element: Type

    @property
    def type(self) -> Type:
        return U64 if self.element.itemsize == 8 else U32

    @property
    def bits(self) -> int:
        """That keys differ in."""
        return 8 * (self.type if self.element.kind == "f" else self.element).itemsize

    @property
    def last(self) -> int:
        """No key is larger, so it can stand for a value that is left out."""
        return int(np.iinfo(self.type).max)

    @property
    def _signed(self) -> Type:
        return I64 if self.type == U64 else I32

    @property
    def _zero(self) -> int:
        return 1 << (self.bits - 1) if self.element.kind in "if" else 0

    def of(self, value: Value) -> Value:
        if self.element.kind != "f":
            return value.to(self.type) + self._zero
        return value.bits_as(self.type) ^ (self._sign(value) | self._zero)

    def value(self, key: Value) -> Value:
        if self.element.kind == "f":
            return (key ^ (self._sign(~key) | self._zero)).bits_as(F64 if self.type == U64 else F32)
        return (key - self._zero).bits_as(self._signed) if self.element.kind == "i" else key

    def _sign(self, value: Value) -> Value:
        """The highest bit, in all places."""
        return (value.bits_as(self._signed) >> (self.bits - 1)).bits_as(self.type)


def _comparisons(length: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange (Knuth's Algorithm 5.2.2M)."""
    top = p = 1 << (length - 1).bit_length() >> 1
    while p:
        q, r, distance = top, 0, p
        while distance:
            yield from ((i, i + distance) for i in range(length - distance) if i & p == r)
            distance, q, r = q - p, q >> 1, p
        p >>= 1


def in_order(keys: list[Value]) -> list[Value]:
    keys = list(keys)
    for i, j in _comparisons(len(keys)):
        keys[i], keys[j] = lang.minimum(keys[i], keys[j]), lang.maximum(keys[i], keys[j])
    return keys


class Position(NamedTuple):
    """Among sorted values: `fraction` of the way from that of `rank`, counted from 0, to the next."""

    rank: Value
    fraction: Value


def position(statistic: Statistic, number: Value, count: Value) -> Position:
    """Of the launch's `number`th quantile, among `count` values."""
    last = lang.maximum(count - 1, 0)
    if statistic.name == "median":
        return Position(last >> 1, (last & 1).to(statistic.real) * 0.5)
    if lang.target().has_float64:
        place = lang.no_fuse(last.to(F64) * lang.buffer("q", F64)[number])
        return Position(maths.floor(place).to(count.type), place - maths.floor(place))
    twice, q = last.to(U64) * 2, lang.buffer("q", U64)[number]  # in units of 2⁻⁶³
    return Position(lang.multiply_high(twice, q).to(count.type), (twice * q).to(F32) * 2.0**-64)


def quantiles_for(q: tuple[float, ...], target: lang.Target) -> np.ndarray:
    """As `position` reads them."""
    return np.array(q) if target.has_float64 else np.array([int(each * 2**63) for each in q], U64)


def interpolated(
    statistic: Statistic, lower: Value, upper: Value, fraction: Value, count: Value, has_nan: Value
) -> dict[str, Value]:
    """The outputs, from the keys on both sides. It rounds as NumPy does, but no overflow spoils a finite result."""
    keys, type = Keys(statistic.element), statistic.real
    low, high = (keys.value(key) for key in (lower, select(fraction == 0, lower, upper)))
    a, b, ahead, behind = (each.to(type) for each in (low, high, fraction, 1 - fraction))
    if statistic.name == "median":
        value = lang.no_fuse((a + b) * 0.5)
    else:
        gap = (high - low).to(type) if low.type.kind == "f" else b - a
        value = select(fraction < 0.5, a + lang.no_fuse(gap * ahead), b - lang.no_fuse(gap * behind))
    value = select(lang.is_finite(value), value, select(a == b, a, a * behind + b * ahead))
    return {statistic.name: select(has_nan | (count == 0), math.nan, value), EMPTY: count == 0}
