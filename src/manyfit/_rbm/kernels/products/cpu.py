"""The products on a CPU, where a group is one vector that lies along the hidden units.

Upwards and in the gradient, the states that are not zero are listed first, and only their rows of the other matrix are
added: an image costs its ink. Downwards the sums are dot products, so that one copy of the weights serves both ways.
"""

import itertools
import operator
from collections.abc import Iterator

from .... import _lang as lang
from ...._lang import BOOL, I32, Operand, Team, Value, Var
from ...._sizes import round_up
from ...maths.layout import Direction, Sizes, octets
from ...plan import Plan, Tiling
from ..operands import Draw, Matrix, Reals, States
from .base import Activate, GroupProducts, Learn, steps

_DENSE_GAIN = 3  # a listed term costs about as much as this many of a plain product (784×256, AVX2)

Pair = tuple[Value, Value]  # down a tile, and across it


class CpuProducts(GroupProducts):
    def __init__(self, sizes: Sizes, plan: Plan) -> None:
        super().__init__(sizes, plan)
        tilings = plan.up, plan.down, plan.outer
        self._room = round_up(max(plan.up.depth, plan.down.depth, 2 * plan.outer.depth) + 1, 16)  # of one row's list
        height, width = max(each.height for each in tilings), max(each.width for each in tilings)
        self._starts = lang.on_chip(I32, height * self._room)
        self._factors = lang.on_chip(sizes.type, height * self._room)
        self._lengths = lang.on_chip(I32, height)
        self._pitch = width + plan.down.across * plan.lanes  # of the sums, with room for `_add_all` to overrun
        self._sums = lang.on_chip(sizes.type, height * self._pitch)
        self._uniforms = lang.on_chip(sizes.type, width + 4 * plan.lanes)

    def propagate(
        self, direction: Direction, source: States, rows: Value, activate: Activate, draw: Draw | None = None
    ) -> None:
        tiling = self.plan.up if direction is Direction.UP else self.plan.down
        (inputs, units), lanes = self.sizes.ends(direction), self.plan.lanes
        for top, left in self.tiles(self.sizes.batch, units + 1, tiling.height, tiling.width):
            height, width = lang.minimum(rows - top, tiling.height), lang.minimum(units + 1 - left, tiling.width)
            for first in steps(0, inputs + 1, tiling.depth):
                stop = lang.minimum(first + tiling.depth, inputs + 1)
                if direction is Direction.UP:
                    self._add_inputs(source, (top, left), (height, width), first, stop)
                else:
                    self._dot(source, (top, left), (height, width), first, stop)
            for row in lang.count(0, height):
                if draw is not None:
                    for column in lang.count(0, width, 4 * lanes):
                        quad = ((left + column) >> 2) + lang.lane()
                        for k, uniform in enumerate(draw.uniforms(top + row, quad, units, self.sizes.type)):
                            self._uniforms[column + lang.lane() * 4 + k] = uniform
                for column in lang.count(0, width, lanes):
                    place = column + lang.lane()
                    chance = activate(top + row, left + place, self._sums[row * self._pitch + place])
                    if draw is not None:
                        bit = lang.select(self._uniforms[place] < chance, 1 << lang.lane(), 0)
                        (bits,) = Team().reduce_each([bit], operator.or_)
                        for k in range(lanes // 8):
                            draw.into.put(top + row, ((left + column) >> 3) + k, bits >> 8 * k)

    def correlate(self, data: States, model: States, probabilities: Matrix, rows: Value, learn: Learn) -> None:
        sizes, tiling = self.sizes, self.plan.outer
        for top, left in self.tiles(sizes.visible + 1, sizes.hidden + 1, tiling.height, tiling.width):
            height = lang.minimum(sizes.visible + 1 - top, tiling.height)
            width = lang.minimum(sizes.hidden + 1 - left, tiling.width)
            for first in steps(0, sizes.batch, tiling.depth):
                ends = [Var(k * self._room, I32) for k in range(8)]
                for states, offset, sign in (data, 0, 1), (model, sizes.batch, -1):
                    for row in lang.count(first, lang.minimum(first + tiling.depth, rows)):
                        for end, state in zip(ends, states.octet(row, top >> 3), strict=True):
                            self._append(end, state, (row + offset) * sizes.pitch, sign)
                for k, end in enumerate(ends):
                    self._lengths[k] = end.value - k * self._room
                for row, column, sums in self._listed_sums(probabilities, tiling, (height, width), left, first, False):
                    is_last = first + tiling.depth >= sizes.batch
                    with lang.when(~is_last):
                        self._store(row, column, sums)
                    with lang.when(is_last & ~(learn.ignores_zeros & (self._lengths[row] == 0) & (first == 0))):
                        for k, total in enumerate(sums):
                            with lang.when(column + k * self.plan.lanes < width):
                                learn(top + row, [left + column + k * self.plan.lanes + lang.lane()], [total])

    def _append(self, end: Var, state: Value, start: Value, sign: int | None) -> None:
        """Without a branch, which would be mispredicted: a state that is zero is written over by the next."""
        self._starts[end.value] = start
        if state.type != BOOL:
            self._factors[end.value] = state * (sign or 1)
        elif sign is not None:
            self._factors[end.value] = sign
        end.value += state.to(BOOL).to(I32)

    def _add_inputs(self, source: States, corner: Pair, size: Pair, first: Value, stop: Value) -> None:
        """Add the visible units from `first` to `stop`. Both ways of doing so give the same bits."""
        is_binary = not isinstance(source, Reals)
        may_be_dense = not is_binary and self.plan.down.tall > 2
        listed, is_sparse = Var(0, I32), Var(True, BOOL)
        for row in lang.count(0, size[0]):
            with lang.when(is_sparse.value):
                end = Var(row * self._room)
                for octet in lang.count(first >> 3, (stop + 7) >> 3):
                    for k, state in enumerate(source.octet(corner[0] + row, octet)):
                        self._append(end, state, (octet * 8 + k) * self.sizes.pitch, None)
                self._lengths[row] = length = end.value - row * self._room
                if may_be_dense:  # one full row among sparse ones does not decide
                    listed.value += length
                    is_sparse.value = listed.value * _DENSE_GAIN < lang.minimum(row + 4, size[0]) * (stop - first)
        if may_be_dense:
            with lang.when(~is_sparse.value):
                self._add_all(source, corner, size, first, stop)
        with lang.when(is_sparse.value):
            for strip in self._listed_sums(self.parameters, self.plan.up, size, corner[1], first, is_binary):
                self._store(*strip)

    def _add_all(self, source: States, corner: Pair, size: Pair, first: Value, stop: Value) -> None:
        """The plain product, in which several rows share each load of the weights."""
        tall, offsets = self.plan.down.tall, range(0, self.plan.down.across * self.plan.lanes, self.plan.lanes)
        for strip in lang.count(0, size[1], offsets.stop):
            columns = [strip + lang.lane() + offset for offset in offsets]
            for top in lang.count(0, size[0], tall):
                places = [[(top + i) * self._pitch + column for column in columns] for i in range(tall)]
                sums = [[self._resume(place, first) for place in line] for line in places]
                rows = [lang.minimum(corner[0] + top + i, self.sizes.batch - 1) for i in range(tall)]
                for unit in lang.count(first, stop):
                    weights = [self.parameters[unit, corner[1] + column] for column in columns]
                    for row, line in zip(rows, sums, strict=True):
                        state = source.at(row, unit)
                        for total, weight in zip(line, weights, strict=True):
                            total.value += weight * state
                for place, total in zip(itertools.chain(*places), itertools.chain(*sums), strict=True):
                    self._sums[place] = total.value

    def _listed_sums(
        self, matrix: Matrix, tiling: Tiling, size: Pair, left: Value, first: Value, is_binary: bool
    ) -> Iterator[tuple[Value, Value, list[Value]]]:
        """Loop over strips of `across` vectors: the row, the column, and the sums with the listed rows of `matrix`."""
        offsets = range(0, tiling.across * self.plan.lanes, self.plan.lanes)
        for strip in lang.count(0, size[1], offsets.stop):
            column = matrix.start + (left + strip + lang.lane())
            for row in lang.count(0, size[0]):
                place = row * self._pitch + strip + lang.lane()
                sums = [self._resume(place + offset, first) for offset in offsets]
                for entry in lang.count(row * self._room, row * self._room + self._lengths[row]):
                    start = column + self._starts[entry]
                    for total, offset in zip(sums, offsets, strict=True):
                        term = matrix.array[start + offset]
                        total.value += term if is_binary else term * self._factors[entry]
                yield row, strip, [total.value for total in sums]

    def _store(self, row: Value, column: Value, sums: list[Value]) -> None:
        for k, total in enumerate(sums):
            self._sums[row * self._pitch + column + lang.lane() + k * self.plan.lanes] = total

    def _resume(self, place: Value, first: Value) -> Var:
        """A sum as the inputs before `first` left it."""
        return Var(lang.select(first == 0, 0, self._sums[place]))

    def _dot(self, source: States, corner: Pair, size: Pair, first: Value, stop: Value) -> None:
        """Add the hidden units from `first` to `stop`, for `tall` rows and `across` visible units at a time."""
        tiling, sizes, team = self.plan.down, self.sizes, Team()

        def vectors() -> Iterator[Value]:
            return (k + lang.lane() for k in lang.count(0, stop - first, team.size))

        for row in lang.count(0, tiling.height):
            for k in vectors():
                readable = lang.minimum(first + k, 8 * octets(sizes.hidden) - 1)
                state = source.at(lang.minimum(corner[0] + row, sizes.batch - 1), readable)
                self._factors[row * self._room + k] = lang.select((row < size[0]) & (first + k < stop), state, 0)
        for column in lang.count(0, (size[1] + team.size - 1) & -team.size, tiling.across):
            units: list[Operand] = [lang.minimum(corner[1] + column + j, sizes.visible) for j in range(tiling.across)]
            for row in lang.count(0, size[0], tiling.tall):
                sums = [[Var(0, sizes.type) for _ in units] for _ in range(tiling.tall)]
                for k in vectors():
                    weights = [self.parameters[unit, first + k] for unit in units]
                    for i, line in enumerate(sums):
                        state = self._factors[(row + i) * self._room + k]
                        for total, weight in zip(line, weights, strict=True):
                            total.value += state * weight
                for i, line in enumerate(sums):
                    for j, dot in enumerate(team.sum([each.value for each in line])):
                        place = (row + i) * self._pitch + column + j
                        self._sums[place] = dot if first.is_constant(0) else self._resume(place, first).value + dot
