"""What all the kernels read and write: stretches of memory, and users' rows in their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays.access import decode, storage_type
from ..._lang import I32, I64, U64, Operand, Type, Value, Var, random
from ..maths.architecture import Layer
from ..maths.optimisers import Update

WIDEST_LOAD = 16  # bytes
CACHE_LINE = 64
INITIAL_WEIGHTS, ROW_ORDER, MUTATION = 0, 1, 2  # the random streams


class Region:
    """An array from `start` on."""

    def __init__(self, array: lang.Array, start: Operand = 0) -> None:
        self._array = array
        self.type = array.type
        self._start = start

    @staticmethod
    def row(name: str, type: Type, number: Value, length: Operand) -> Region:
        """One row of a matrix in device memory."""
        return Region(lang.buffer(name, type), number.to(I64) * length)

    def __add__(self, offset: Operand) -> Region:
        return Region(self._array, self._start + offset)

    def __getitem__(self, index: Operand) -> Value:
        return self._array[self._start + index]

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self._array[self._start + index] = value

    def get(self, index: Operand, where: Value, otherwise: Operand = 0) -> Value:
        return self._array.get(self._start + index, where, otherwise)

    def prefetch(self, index: Operand) -> None:
        self._array.prefetch(self._start + index)

    def run(self, index: Operand, count: int) -> list[Value]:
        """`count` neighbours, a power of two or a multiple of four, from a place aligned to that."""
        each = min(count, WIDEST_LOAD // self.type.itemsize)
        return [value for k in range(0, count, each) for value in self._array.wide(self._start + index + k, each)]


def net_cells(name: str, type: Type, net: Value) -> Region:
    """For kernels that are not specialised on the layers' sizes."""
    return Region.row(name, type, net, lang.scalar("cells", I32))


def apply_update(
    arrays: Sequence[Region], indices: Sequence[Operand], deltas: Sequence[Value], update: Update, signal: Operand = 1
) -> None:
    """Each gradient is a delta times `signal`. All loads come before the first store, so that they overlap."""
    cells = [[array[index] for array in arrays] for index in indices]
    for index, cell, delta in zip(indices, cells, deltas, strict=True):
        for array, value in zip(arrays, update(cell, delta, signal), strict=True):
            array[index] = value


class Source(NamedTuple):
    """How a user's array lies in memory."""

    dtype: np.dtype
    run: int  # this many columns can be loaded at once; 0 if columns are not neighbours


class Table:
    """The rows of the array `name` that belong to the net at `position` of the call."""

    def __init__(self, name: str, source: Source, type: Type, position: Value) -> None:
        self._source = source
        self._type = type
        self._cells = Region.row(name, storage_type(source.dtype), position, lang.scalar(f"{name}_net", I64))
        self._row_stride = lang.scalar(f"{name}_row", I64)
        self._column_stride = 1 if source.run else lang.scalar(f"{name}_column", I64)
        self.run = max(source.run, 1)

    def __getitem__(self, place: tuple[Value, Operand]) -> Value:
        return self.columns(*place, 1)[0]

    def prefetch(self, row: Value, place: Operand) -> None:
        """What lies `place` elements past the start of `row`."""
        self._cells.prefetch(row.to(I64) * self._row_stride + place)

    def columns(self, row: Value, first: Operand, count: int) -> list[Value]:
        """`first` and `count` are multiples of `run`, unless `count` is one."""
        cells, each = self._cells + row.to(I64) * self._row_stride, min(count, self.run)
        stored = [value for k in range(0, count, each) for value in cells.run((first + k) * self._column_stride, each)]
        return [decode(value, self._source.dtype).to(self._type) for value in stored]


class Sources(NamedTuple):
    x: Source
    y: Source | None = None
    is_weighted: bool = False


class Examples:
    """One net's inputs, targets and sample weights. Their arguments' names start with `prefix`."""

    def __init__(self, sources: Sources, type: Type, position: Value, prefix: str = "") -> None:
        self.x = Table(f"{prefix}x", sources.x, type, position)
        self._y = Table(f"{prefix}y", sources.y, type, position) if sources.y else None
        self._weights = (
            Table(f"{prefix}sample_weight", Source(type, 0), type, position) if sources.is_weighted else None
        )
        self._type, self._position = type, position
        self.count = lang.scalar(f"{prefix}rows", I32)
        self.is_weighted = sources.is_weighted

    def target(self, row: Value, unit: Operand) -> Value:
        return self._y[row, unit] if self._y else lang.constant(0, self._type)

    def weight(self, row: Value) -> Value:
        return self._weights[row, 0] if self._weights else lang.constant(1, self._type)

    def results(self, name: str, layer: Layer, row: Value) -> Region:
        """The layer's "sums" or "outputs" that the caller gets, from `row` on."""
        return Region.row(f"{name}{layer.number}", self._type, self._position.to(I64) * self.count + row, layer.outputs)


class Order:
    """The order in which a net meets its rows in one epoch of the present fit."""

    def __init__(self, net: Value, epoch: Value) -> None:
        step = lang.scalar("earlier_epochs", I64) + epoch
        identity = lang.buffer("identities", I32)[net]
        stream = random.Stream(lang.scalar("seed", U64), purpose=ROW_ORDER, model=identity, step=step)
        self._shuffle = random.Shuffle(stream, lang.scalar("rows", I32))

    def __getitem__(self, place: Value) -> Value:
        row = Var(place)
        with lang.when(lang.scalar("shuffles", I32) != 0):
            row.value = self._shuffle[place]
        return row.value


def chosen_net(position: Value) -> Value:
    """The number, within the population, of the net at `position` of the call."""
    return lang.buffer("which", I32).get(position, lang.scalar("has_which", I32) != 0, position).to(I64)
