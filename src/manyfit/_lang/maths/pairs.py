"""Complex and dual numbers in a kernel, for algorithms that serve real ones too. A `Value` goes on the right."""

from __future__ import annotations

from typing import Any, Self

from ..values import Value


class Pair:
    def __init__(self, first: Value, second: Value) -> None:
        self.parts = first, second
        self.type = first.type

    def times(self, other: Self) -> Self:
        raise NotImplementedError

    def inverse(self) -> Self:
        raise NotImplementedError

    def __add__(self, other: Any) -> Self:
        a, b = self.parts
        return type(self)(*((a + other.parts[0], b + other.parts[1]) if isinstance(other, Pair) else (a + other, b)))

    def __mul__(self, other: Any) -> Self:
        a, b = self.parts
        return self.times(other) if isinstance(other, type(self)) else type(self)(a * other, b * other)

    def __truediv__(self, other: Any) -> Self:
        return self * (1 / other)

    def __rtruediv__(self, other: float) -> Self:
        return self.inverse() * other

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: Any) -> Self:
        return self + -other


class Complex(Pair):
    def times(self, other: Complex) -> Complex:
        (a, b), (c, d) = self.parts, other.parts
        return Complex(a * c - b * d, a * d + b * c)

    def inverse(self) -> Complex:
        a, b = self.parts
        return Complex(a, -b) / (a * a + b * b)


class Dual(Pair):
    """A value and its derivative."""

    def times(self, other: Dual) -> Dual:
        (a, b), (c, d) = self.parts, other.parts
        return Dual(a * c, a * d + b * c)

    def inverse(self) -> Dual:
        inverse = 1 / self.parts[0]
        return Dual(inverse, -(self.parts[1] * inverse) * inverse)
