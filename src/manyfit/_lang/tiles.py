"""A small matrix product shared out over a team, for dense layers and for JᵀJ."""

from __future__ import annotations

from collections.abc import Callable

from .control import Var, count, when
from .ir import Type
from .team import Team
from .tracing import target
from .values import Operand, Value, constant, mad, minimum

Entry = Callable[[Value, Value], Value]


def _schedule(team: Team) -> tuple[int, int, int]:
    """How many lanes lie along a row of the product, and how many rows and columns each lane holds in registers."""
    if target().is_cpu:
        return team.size, 5, 1  # broadcasts of `left` meet one vector of `right`: ten of AVX2's sixteen registers
    return min(team.size, 8), 4, 2  # a warp covers 16×16, with six loads for eight products


def tile_padding(team: Team) -> int:
    """`multiply_tiles` reads `right` up to the next multiple of this many columns."""
    across, _, wide = _schedule(team)
    return across * wide


def multiply_tiles(
    team: Team,
    type: Type,
    shape: tuple[int, int, Operand],
    left: Entry,
    right: Entry,
    emit: Callable[[Value, Value, Value], None],
    *,
    upper: bool = False,
) -> None:
    """Call `emit(i, j, Σₖ left(i, k)·right(k, j))` in one lane for each entry; `shape` is (rows, columns, depth).

    `right` should be contiguous in j, and readable as far as `tile_padding` says; what lies there is never emitted.
    With `upper`, only entries with j ≥ i are.
    """
    rows, columns, depth = shape
    across, tall, wide = _schedule(team)
    down = team.size // across
    lane_row, lane_column = (team.lane // across, team.lane % across) if down > 1 else (0, team.lane)
    width = across * wide
    for top in count(0, rows, down * tall):
        row = [top + lane_row + a * down for a in range(tall)]
        readable = [minimum(i, rows - 1) for i in row]
        for first in count(top & -width if upper else 0, columns, width):
            column = [first + lane_column + b * across for b in range(wide)]
            sums = [[Var(constant(0, type)) for _ in column] for _ in row]
            for k in count(0, depth, unroll=1 if target().is_cpu else 4):
                rights = [right(k, j) for j in column]
                for i, line in zip(readable, sums, strict=True):
                    factor = left(i, k)
                    for other, total in zip(rights, line, strict=True):
                        total.value = mad(factor, other, total.value)
            for i, line in zip(row, sums, strict=True):
                for j, total in zip(column, line, strict=True):
                    with when((j >= i if upper else i < rows) & (j < columns)):
                        emit(i, j, total.value)
