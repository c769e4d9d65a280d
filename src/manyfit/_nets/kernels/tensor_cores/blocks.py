"""A net's cells on chip as the 8×8 blocks of `tf32`, which a warp reads as they are or transposed."""

import itertools
from collections.abc import Iterator, Sequence

from .... import _lang as lang
from ...._lang import F32, I32, U32, Operand, Value
from ...._lang.tensor_cores.tf32 import SIDE, WARP, Block, Split, row_and_column, split
from ...._sizes import round_up
from ...maths.architecture import Architecture, Layer, blocks_in
from ..operands import Region
from ..products import Workers

AREA = SIDE * SIDE


def _place(row: Value, column: Operand) -> Value:
    """Within a block. Rows lie in the order 0, 2, 4, 6, 5, 7, 1, 3, so that no read meets a bank twice."""
    return ((row >> 1) ^ (row & 1) * 6) * SIDE + column


class Blocks:
    """Numbered blocks on chip. A barrier must stand between a store and a transposed load."""

    def __init__(self, cells: Region) -> None:
        row, column = row_and_column()
        self._own = cells + _place(row, column)
        self._mirrored = [cells + _place(column + k, row) for k in range(2)]

    def __getitem__(self, number: int) -> Block:
        return self._own.run(number * AREA, 2)

    def __setitem__(self, number: int, block: Sequence[Value]) -> None:
        for k, value in enumerate(block):
            self._own[number * AREA + k] = value

    def transposed(self, number: int) -> Block:
        return [cells[number * AREA] for cells in self._mirrored]


class BlockedNet:
    """Something shaped like a net's weights: each layer's blocks, with a row for each unit, and then all the biases.

    Weights that will not change may be kept ready split, which takes twice the room.
    """

    def __init__(self, architecture: Architecture, workers: Workers, home: Region, *, is_split: bool = False) -> None:
        self._layers, self._workers = architecture.layers, workers
        counts = [(blocks_in(layer.outputs), blocks_in(layer.inputs)) for layer in self._layers]
        self._firsts = list(itertools.accumulate((down * across for down, across in counts), initial=0))
        self._first_biases = list(itertools.accumulate((down * SIDE for down, _ in counts), initial=0))
        length = self._firsts[-1] * AREA + round_up(self._first_biases[-1], WARP)
        self._cells, lows = (Region(lang.on_chip(F32, length)) for _ in range(2))
        self.blocks, self.biases = Blocks(self._cells), self._cells + self._firsts[-1] * AREA
        self._lows = Blocks(lows) if is_split else None
        for places, are_biases in self._places():
            for own, value in [(own, home.get(stored, is_real)) for own, stored, is_real in places]:
                if is_split and not are_biases:
                    (value,), (lows[own],), _ = split([value])
                self._cells[own] = value

    def operand(self, number: int) -> Split:
        block = self.blocks[number]
        return Split(block, self._lows[number], block) if self._lows else split(block)

    def store(self, home: Region) -> None:
        for places, _ in self._places():
            for own, stored, is_real in places:
                with lang.when(is_real):
                    home[stored] = self._cells[own]

    def numbers(self, layer: Layer) -> list[range]:
        """Of the layer's blocks: a row of them for each eight units."""
        across = blocks_in(layer.inputs)
        firsts = range(self._firsts[layer.number], self._firsts[layer.number + 1], across)
        return [range(first, first + across) for first in firsts]

    def bias(self, layer: Layer, down: int) -> Block:
        """The biases of a block's units, in every row."""
        return self.biases.run(row_and_column()[1] + (self._first_biases[layer.number] + down * SIDE), 2)

    def _places(self) -> Iterator[tuple[list[tuple[Value, Value, Value]], bool]]:
        """A few cells at a time, and whether they are biases. Each has a place here, and perhaps one at home."""
        for layer in self._layers:
            units = blocks_in(layer.outputs) * SIDE
            for indices in self._workers.runs(blocks_in(layer.inputs) * SIDE * units):
                inputs = [(index.to(U32) // units).to(I32) for index in indices]  # unsigned division is cheaper
                weights = [self._weight(layer, k, index - k * units) for k, index in zip(inputs, indices, strict=True)]
                yield weights, False
            for unit in self._workers.each(units):
                own = unit + (self._firsts[-1] * AREA + self._first_biases[layer.number])
                yield [(own, unit + layer.bias, unit < layer.outputs)], True

    def _weight(self, layer: Layer, k: Value, unit: Value) -> tuple[Value, Value, Value]:
        block = (unit >> 3) * blocks_in(layer.inputs) + (k >> 3) + self._firsts[layer.number]
        is_real = (k < layer.inputs) & (unit < layer.outputs)
        return block * AREA + _place(unit & 7, k & 7), k * layer.width + unit + layer.start, is_real
