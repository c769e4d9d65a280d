"""Sharing out a dense layer's product over the lanes that own a net: one group, or several.

A worker holds a few rows by a few strips of the product in registers. On a GPU a worker is a lane, and a strip four
neighbouring columns that it loads at once. On the CPU a worker is a group, and a strip one vector.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ... import _lang as lang
from ..._arrays.view import Shape
from ..._lang import Operand, Value, Var
from ..._sizes import ceil_div
from ..maths.architecture import QUAD
from .operands import Region

_CPU_ACCUMULATORS = 8  # two multiply-add units, four cycles each
_CPU_RUN = 32  # tiles; with the prefetch, a gradient of 1024×1024 takes 13 ms instead of 17 (Zen 3, 256 rows)
_CACHED_CELLS = 2**14
_DEVICE_WORKERS = 2**14  # that a product should keep busy, when it has a GPU to itself
_LOADS_IN_FLIGHT = 9  # per GPU lane, in a pass over device memory


def cpu_sums() -> int:
    """How many vectors of sums leave a CPU enough registers for their operands."""
    return 24 if lang.target().vector_bytes == 64 else 12


class Matrix(NamedTuple):
    cells: Region
    stride: int
    is_transposed: bool = False


class Workers:
    """This group is `member` of the `groups` that work together."""

    def __init__(self, strip: int, member: Operand = 0, groups: Operand = 1) -> None:
        self.team = lang.Team()
        self.strip = strip
        self._member = member
        self._groups = groups
        self._wanted = _DEVICE_WORKERS if isinstance(groups, Value) else self.team.size
        self._is_cpu = lang.target().is_cpu

    def each(self, stop: int, start: int = 0) -> Iterator[Value]:
        """Loop over `range(start, stop)`, each index in one lane."""
        lanes = self.team.size
        for first in lang.count(self._member * lanes + start, stop, self._groups * lanes) if stop > start else ():
            index = first + self.team.lane
            with lang.when(index < stop if (stop - start) % lanes else lang.constant(True, lang.BOOL)):
                yield index

    def split(self, index: Value, length: int) -> tuple[Value, Value]:
        """The quotient and remainder of an index from `each`, such that the CPU sees when its lanes stay neighbours."""
        if length % self.team.size:
            return index // length, index % length
        first = index - self.team.lane
        return first // length, first % length + self.team.lane

    def runs(self, stop: int) -> Iterator[list[Value]]:
        """`each`, several indices at a time, so that their loads can overlap."""
        lanes, rounds = self.team.size, stop // self.team.size
        length = 0 if self._is_cpu or not rounds else rounds // ceil_div(rounds, _LOADS_IN_FLIGHT)
        whole = rounds // length * length * lanes if length else 0
        for first in lang.count(self._member * lanes * length, whole, self._groups * lanes * length) if whole else ():
            yield [first + self.team.lane + k * lanes for k in range(length)]
        for index in self.each(stop, whole):
            yield [index]

    def copy(self, source: Region, target: Region, length: int) -> None:
        for indices in self.runs(length):
            for index, value in [(index, source[index]) for index in indices]:
                target[index] = value

    def share(self, stop: int) -> Iterator[Value]:
        """Loop over `range(stop)`, each index in one worker."""
        return lang.count(self._member, stop, self._groups) if self._is_cpu else self.each(stop)

    def columns(self, first: Value) -> list[Value]:
        """This lane's share of the strip that starts at column `first`."""
        return [first + self.team.lane] if self._is_cpu else [first + k for k in range(self.strip)]

    def read(self, cells: Region, first: Value) -> list[Value]:
        """This lane's share of the strip that starts at cell `first`."""
        return [cells[first + self.team.lane]] if self._is_cpu else cells.run(first, self.strip)

    def write(self, cells: Region, first: Value, values: Sequence[Value]) -> None:
        """The converse of `read`. A GPU's compiler joins these stores, since nothing stands between them."""
        for index, value in zip(self.columns(first), values, strict=True):
            cells[index] = value

    def multiply(
        self, shape: Shape, left: Matrix, right: Matrix, bias: Region | None = None, into: Matrix | None = None
    ) -> Iterator[tuple[Value, Value, list[Value]]]:
        """Loop over the strips of `left @ right + bias`: each one's row, first column, and this lane's entries.

        `shape` is (rows, columns, depth). Columns come in whole strips, and the rows of `left` in memory in fours.
        `into` is what the caller will add the result to, which a CPU fetches meanwhile.
        """
        (rows, columns, depth), type = shape, right.cells.type
        tall, wide = self._tile(rows, columns // self.strip)
        down, across = rows // tall, columns // (wide * self.strip)
        step = min(depth, QUAD)
        for tile in self.share(down * across):
            i, j = self._place(tile, down, across, left.is_transposed)
            # On a GPU, neighbouring lanes take neighbouring rows, which lie in different banks.
            own = [i * tall + a if self._is_cpu or left.is_transposed else i + a * down for a in range(tall)]
            firsts = [(j * wide + b) * self.strip for b in range(wide)]
            starts = [self.read(bias, f) if bias else [lang.constant(0, type)] * len(self.columns(f)) for f in firsts]
            if into and rows * columns > _CACHED_CELLS:
                for row, first in itertools.product(own, firsts):
                    into.cells.prefetch(row * into.stride + first)
            sums = [[[Var(value) for value in strip] for strip in starts] for _ in own]
            for k in lang.count(0, depth, step, unroll=2):
                for d, factors in enumerate(_block(left, own, k, step)):
                    strips = [self.read(right.cells, (k + d) * right.stride + first) for first in firsts]
                    for factor, line in zip(factors, sums, strict=True):
                        for strip, totals in zip(strips, line, strict=True):
                            for other, total in zip(strip, totals, strict=True):
                                total.value = lang.mad(factor, other, total.value)
            for row, line in zip(own, sums, strict=True):
                for first, totals in zip(firsts, line, strict=True):
                    yield row, first, [total.value for total in totals]

    def _place(self, tile: Value, down: int, across: int, is_tall: bool) -> tuple[Value, Value]:
        """A CPU keeps a strip of the right operand in its cache for a run of tiles: for all, unless they are many."""
        if not self._is_cpu:
            return tile // across, tile % across
        run = max(n for n in range(1, _CPU_RUN + 1) if down % n == 0) if is_tall else down
        return tile // (run * across) * run + tile % run, tile // run % across

    def _tile(self, rows: int, strips: int) -> tuple[int, int]:
        """How many rows and strips a worker holds."""
        if self._is_cpu:
            wide = max(n for n in range(1, max(3, _CPU_ACCUMULATORS // rows) + 1) if strips % n == 0)
            return max(n for n in (1, 2, 4, 8) if rows % n == 0 and n * wide <= cpu_sums()), wide
        # Taller tiles load less per product, but may leave lanes without any.
        return max(n for n in (1, 2, 4, 8) if n == 1 or (rows % n == 0 and rows // n * strips >= self._wanted)), 1


def _block(left: Matrix, rows: list[Value], first: Value, count: int) -> list[list[Value]]:
    """For each of `count` columns from `first` on, the entries of `rows`."""
    if left.is_transposed:
        return [left.cells.run((first + d) * left.stride + rows[0], len(rows)) for d in range(count)]
    lines = [left.cells.run(row * left.stride + first, count) for row in rows]
    return [list(column) for column in zip(*lines, strict=True)]
