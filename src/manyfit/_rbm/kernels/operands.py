"""Matrices, states and random draws, as a kernel sees them. `layout` says how they lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from ... import _lang as lang
from ..._lang import I32, I64, U8, U32, U64, Array, Operand, Value
from ..._lang.random import Stream
from ..._sizes import ceil_div
from ..maths.layout import Sizes


class StreamId(IntEnum):
    """What keeps the uses of one seed apart. Saved machines resume from these numbers, so they never change."""

    TRAIN_VISIBLE = 0
    TRAIN_HIDDEN = 1
    ORDER = 2
    SAMPLE_VISIBLE = 3
    SAMPLE_HIDDEN = 4
    ANNEAL_VISIBLE = 5
    ANNEAL_HIDDEN = 6
    MODE_VISIBLE = 7
    MODE_HIDDEN = 8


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
        return [self[row, columns[0]]] if len(columns) == 1 else self.four(row, columns[0])

    def four(self, row: Operand, column: Operand) -> list[Value]:
        return load_four(self.array, self._index(row, column))

    def pair(self, row: Operand, column: Operand) -> list[Value]:
        """From an even column."""
        return self.array.wide(self._index(row, column), 2)

    def _index(self, row: Operand, column: Operand) -> Operand:
        return self.start + (row * self.pitch + column)


class States(Protocol):
    """A block of rows of one layer."""

    def at(self, row: Operand, unit: Value) -> Value:
        """As a number."""

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        """Eight units: truth values if the states are binary, else numbers."""


class Bits:
    def __init__(self, name: str, sizes: Sizes, units: int, block: Value) -> None:
        self._array = lang.buffer(name, U8)
        self._start = block.to(I64) * sizes.bits_length(units)
        self._sizes = sizes

    def at(self, row: Operand, unit: Value) -> Value:
        return ((self.byte(row, unit >> 3) >> (unit & 7)) & 1).to(self._sizes.type)

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        byte = self.byte(row, octet)
        return [(byte & (1 << bit)) != 0 for bit in range(8)]

    def put(self, row: Operand, octet: Operand, byte: Value) -> None:
        self._array[self._start + self._place(row, octet)] = byte.to(U8)

    def byte(self, row: Operand, octet: Operand) -> Value:
        return self._array[self._start + self._place(row, octet)].to(I32)

    def bytes(self, places: Sequence[tuple[Value, Value]]) -> list[Value]:
        """Of several (row, octet) at once, as the latest draw left them."""
        return [self.byte(*place) for place in places]

    def words(self, row: Operand, number: Value, count: int) -> list[Value]:
        """Units 32·number and on as a uint32, in `count` rows; that divides `row` and the batch."""
        return self._array.words(self._start + self._place(row, number * 4), count)

    def _place(self, row: Operand, octet: Operand) -> Value:
        octet = octet if isinstance(octet, Value) else lang.constant(octet, I32)
        return (octet >> 2) * (4 * self._sizes.batch) + (octet & 3) + row * 4


class Reals:
    def __init__(self, name: str, sizes: Sizes, units: int, block: Value) -> None:
        self._array = lang.buffer(name, sizes.type)
        self._start = block.to(I64) * sizes.reals_length(units)
        self._batch = sizes.batch

    def at(self, row: Operand, unit: Operand) -> Value:
        return self._array[self._start + (unit * self._batch + row)]

    def octet(self, row: Operand, octet: Operand) -> list[Value]:
        first = self._start + (octet * 8 * self._batch + row)
        return [self._array[first + k * self._batch] for k in range(8)]

    def put(self, row: Operand, unit: Operand, value: Value) -> None:
        self._array[self._start + (unit * self._batch + row)] = value


class Layer(States, Protocol):
    """States that are drawn."""

    def put(self, row: Operand, octet: Operand, byte: Value) -> None: ...


@dataclass(frozen=True, eq=False)
class Draw:
    """Where a layer's sampled states go, and their random numbers.

    Unit u of row r is on if word u % 4 of the stream's block r·⌈units/4⌉ + u // 4 lies below its probability.
    """

    into: Layer
    stream: StreamId
    machine: Value
    step: Value
    first_row: Operand = 0

    def uniforms(self, row: Value, quad: Value, units: int, type: lang.Type) -> list[Value]:
        stream = Stream(lang.scalar("seed", U64), purpose=self.stream, model=self.machine, step=self.step)
        return stream.uniforms((row + self.first_row).to(U32) * ceil_div(units, 4) + quad.to(U32), type)


def as_byte(states: list[Value]) -> Value:
    """Up to eight truth values, the first in the lowest bit."""
    byte = lang.constant(0, I32)
    for bit, is_on in enumerate(states):
        byte = byte | lang.select(is_on, lang.constant(1 << bit, I32), 0)
    return byte
