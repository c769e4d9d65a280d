"""Matrices, states and random draws, as a kernel sees them. `layout` says how they lie."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from .. import _lang as lang
from .._lang import I32, I64, U8, U32, Array, Operand, Value
from .._lang.random import Stream
from .layout import Shape, pieces


def load_four(array: Array, index: Operand) -> list[Value]:
    """Four neighbours, from an index that is a multiple of four."""
    at_once = 16 // array.type.itemsize
    return [value for first in range(0, 4, at_once) for value in array.wide(index + first, at_once)]


@dataclass(frozen=True, eq=False)
class Matrix:
    array: Array
    start: Operand
    rows: int
    pitch: int

    def __getitem__(self, place: tuple[Operand, Operand]) -> Value:
        return self.array[self._index(*place)]

    def __setitem__(self, place: tuple[Operand, Operand], value: Operand) -> None:
        self.array[self._index(*place)] = value

    def run(self, row: Operand, columns: list[Value]) -> list[Value]:
        """One entry, or four neighbours from a column that is a multiple of four."""
        return [self[row, columns[0]]] if len(columns) == 1 else load_four(self.array, self._index(row, columns[0]))

    def _index(self, row: Operand, column: Operand) -> Operand:
        return self.start + (row * self.pitch + column)


class States(Protocol):
    """A block of rows of one layer."""

    def at(self, row: Operand, unit: Value) -> Value:
        """As a number."""

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        """Eight units: truth values if the states are binary, else numbers."""


class Bits:
    def __init__(self, name: str, shape: Shape, units: int, block: Value) -> None:
        self._array = lang.buffer(name, U8)
        self._start = block.to(I64) * shape.block_length(units, binary=True)
        self._shape = shape

    def at(self, row: Operand, unit: Value) -> Value:
        return ((self._byte(row, unit >> 3) >> (unit & 7)) & 1).to(self._shape.type)

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        byte = self._byte(row, octet)
        return [(byte & (1 << bit)) != 0 for bit in range(8)]

    def put(self, row: Operand, octet: Operand, byte: Value) -> None:
        self._array[self._index(row, octet)] = byte.to(U8)

    def _byte(self, row: Operand, octet: Operand) -> Value:
        return self._array[self._index(row, octet)].to(I32)

    def _index(self, row: Operand, octet: Operand) -> Value:
        octet = octet if isinstance(octet, Value) else lang.constant(octet, I32)
        return self._start + ((octet >> 2) * (4 * self._shape.batch) + (octet & 3)) + row * 4


class Reals:
    def __init__(self, name: str, shape: Shape, units: int, block: Value) -> None:
        self._array = lang.buffer(name, shape.type)
        self._start = block.to(I64) * shape.block_length(units, binary=False)
        self._batch = shape.batch

    def at(self, row: Operand, unit: Operand) -> Value:
        return self._array[self._start + (unit * self._batch + row)]

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        first = self._start + (octet * 8 * self._batch + row)
        return [self._array[first + k * self._batch] for k in range(8)]

    def put(self, row: Operand, unit: Operand, value: Value) -> None:
        self._array[self._start + (unit * self._batch + row)] = value


class Sink(Protocol):
    def put(self, row: Operand, octet: Operand, byte: Value) -> None: ...


@dataclass(frozen=True, eq=False)
class Draw:
    """Where a layer's sampled states go, and their random numbers.

    Unit u of row r is on if word u % 4 of the stream's block r·⌈units/4⌉ + u // 4 lies below its probability.
    """

    into: Sink
    stream: Stream
    first_row: Operand = 0

    def uniforms(self, row: Value, quad: Value, units: int, type: lang.Type) -> list[Value]:
        return self.stream.uniforms((row + self.first_row).to(U32) * pieces(units, 4) + quad.to(U32), type)


def as_byte(states: list[Value]) -> Value:
    """Up to eight truth values, the first in the lowest bit."""
    byte = lang.constant(0, I32)
    for bit, is_on in enumerate(states):
        byte = byte | lang.select(is_on, lang.constant(1 << bit, I32), 0)
    return byte
