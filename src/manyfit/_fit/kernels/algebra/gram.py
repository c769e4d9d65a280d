"""The triangle of [J r]ᵀ[J r] where it is too large for registers.

The rows of a few steps go into a tile. A square block of the product, held in registers, then runs down that tile.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from .... import _lang as lang
from ...._lang import I32, Operand, Value, Var, mad, select
from ...._sizes import ceil_div
from ...maths.problem import Matrix

# The rows of this lane's point at a step: one, or two if a point has two residuals.
RowsAt = Callable[[Value], Matrix]

_ROWS_PER_SUM = 256  # a GPU's lane adds this many terms in a row
_TILE_BYTES = 24 * 1024  # a CPU's tile should stay in the first-level cache


def packed(columns: int, i: Value, j: Operand) -> Value:
    """Where entry (i, j) lies in an upper triangle that is packed by rows."""
    return ((i * (2 * columns - 1 - i)) >> 1) + j


class _Block:
    def __init__(self, type: lang.Type, down: Sequence[Value], across: Sequence[Value]) -> None:
        self._down, self._across = down, across
        self._sums = [[Var(0, type) for _ in across] for _ in down]

    def add(self, left: Sequence[Value], right: Sequence[Value]) -> None:
        for factor, line in zip(left, self._sums, strict=True):
            for other, total in zip(right, line, strict=True):
                total.value = mad(factor, other, total.value)

    def add_to(self, triangle: lang.Array, columns: int) -> None:
        """A block on the diagonal holds each pair twice, and the last blocks reach past the end."""
        is_diagonal = self._down[0] == self._across[0]
        for (a, i), (b, j) in itertools.product(enumerate(self._down), enumerate(self._across)):
            first, last = lang.minimum(i, j), lang.maximum(i, j)
            with lang.when(last < columns if a <= b else (last < columns) & ~is_diagonal):
                triangle[packed(columns, first, last)] += self._sums[a][b].value


class SharedGram:
    """On a GPU the team has one tile, and each lane one block. A block's columns lie `side` apart, so that the lanes
    read from different banks."""

    def __init__(self, team: lang.Team, type: lang.Type, columns: int, rows_per_point: int) -> None:
        self._team, self._type, self._columns = team, type, columns
        self._depth, self._width = rows_per_point * team.size, 16 // type.itemsize
        self._pitch = self._depth + self._width
        self.tile_length = columns * self._pitch
        self._edge = ceil_div(columns, (math.isqrt(8 * team.size + 1) - 1) // 2)
        self._side = ceil_div(columns, self._edge)

    def _own_block(self) -> tuple[list[Value], list[Value]]:
        """A lane that is left over gets one past the end."""
        lane, side = self._team.lane, self._side
        down, across = lang.constant(self._columns, I32), lang.constant(self._columns, I32)
        for b in reversed(range(side)):
            is_here = lane < (b + 1) * (b + 2) // 2
            down, across = select(is_here, lane - b * (b + 1) // 2, down), select(is_here, b, across)
        return [down + k * side for k in range(self._edge)], [across + k * side for k in range(self._edge)]

    def add_up(self, steps: Value, rows_at: RowsAt, tile: lang.Array, triangle: lang.Array) -> None:
        team, steps_per_sum = self._team, max(1, _ROWS_PER_SUM // self._depth)
        for k in team.share(self._columns * (self._columns + 1) // 2):
            triangle[k] = 0
        sides = self._own_block()
        starts = [[lang.minimum(i, self._columns - 1) * self._pitch for i in side] for side in sides]
        for first in lang.count(0, steps, steps_per_sum):
            block = _Block(self._type, *sides)
            for step in lang.count(first, lang.minimum(first + steps_per_sum, steps)):
                for part, row in enumerate(rows_at(step)):
                    for column, entry in enumerate(row):
                        tile[team.lane + (column * self._pitch + part * team.size)] = entry
                team.barrier()
                for k in lang.count(0, self._depth, self._width, unroll=2):
                    left, right = ([tile.wide(start + k, self._width) for start in side] for side in starts)
                    for m in range(self._width):
                        block.add([each[m] for each in left], [each[m] for each in right])
                team.barrier()
            block.add_to(triangle, self._columns)


class PrivateGram:
    """On a CPU each lane has a tile and a triangle of its own, and all lanes go through the blocks together."""

    tile_length = 0

    def __init__(self, team: lang.Team, type: lang.Type, columns: int, rows_per_point: int) -> None:
        self._team, self._type, self._columns, self._rows_per_point = team, type, columns, rows_per_point
        vector_bytes = team.size * team.per_group * type.itemsize
        self._edge = 4 if vector_bytes >= 64 else 3  # AVX-512 has 32 registers, and AVX2 has 16
        self._steps = min(max(_TILE_BYTES // (columns * vector_bytes), 16), 64) // rows_per_point

    def add_up(self, steps: Value, rows_at: RowsAt, _: lang.Array, triangle: lang.Array) -> None:
        columns, edge, entries = self._columns, self._edge, self._columns * (self._columns + 1) // 2
        tile = lang.private(self._type, self._steps * self._rows_per_point * columns + edge)
        own = triangle if self._team.size == 1 else lang.private(self._type, entries)
        for k in lang.count(0, entries):
            own[k] = 0
        for first in lang.count(0, steps, self._steps):
            count = lang.minimum(steps - first, self._steps)
            for step in lang.count(0, count):
                for k, entry in enumerate(itertools.chain(*rows_at(first + step))):  # type: ignore[assignment]
                    tile[step * (self._rows_per_point * columns) + k] = entry
            for top in lang.count(0, columns, edge):
                for left in lang.count(top, columns, edge):
                    down, across = ([corner + k for k in range(edge)] for corner in (top, left))
                    block = _Block(self._type, down, across)
                    for row in lang.count(0, count * (self._rows_per_point * columns), columns):
                        block.add([tile[row + i] for i in down], [tile[row + j] for j in across])
                    block.add_to(own, columns)
        if own is not triangle:
            for k in lang.count(0, entries):
                triangle[k] = self._team.sum([own[k]])[0]
