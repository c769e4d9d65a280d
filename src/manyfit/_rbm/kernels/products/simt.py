"""The products in a GPU's plain SIMT instructions: in float64, and where there are no tensor cores.

Each lane holds `tall` rows of four columns of a tile, for one slice of the sum's depth. A binary state is a predicate
on an addition: it costs no multiplication, and one byte read feeds 32 additions.
"""

from collections.abc import Callable, Iterator

from .... import _lang as lang
from ...._lang import BOOL, Array, Operand, Value, Var
from ...._sizes import ceil_div
from ...maths.layout import Direction, Sizes, octets
from ...plan import Plan, Tiling
from ...plan.simt import scratch_length, weights_length
from ..operands import Matrix, States, load_four
from .base import steps
from .gpu import GpuProducts, Run

_LOADS_IN_FLIGHT = 8


class _Place:
    """Where this lane works in a tile, and its sums."""

    def __init__(self, tiling: Tiling, type: lang.Type) -> None:
        self.quad = lang.lane() % tiling.across
        self.row = lang.lane() // tiling.across % tiling.down * tiling.tall
        self.slice = lang.lane() // (tiling.across * tiling.down)
        self.is_active = self.slice < tiling.slices
        self.sums = [[Var(0, type) for _ in range(4)] for _ in range(tiling.tall)]


def _add(sums: list[Var], state: Value, terms: list[Value]) -> None:
    if state.type == BOOL:
        with lang.when(state):
            for total, term in zip(sums, terms, strict=True):
                total.value += term
    else:
        for total, term in zip(sums, terms, strict=True):
            total.value = lang.mad(state, term, total.value)


class SimtProducts(GpuProducts):
    def __init__(self, sizes: Sizes, plan: Plan) -> None:
        super().__init__(sizes, plan)
        self._scratch = lang.on_chip(sizes.type, scratch_length(plan))
        self._weights = {
            direction: lang.on_chip(sizes.type, weights_length(tiling)) if plan.holds_weights else self._scratch
            for direction, tiling in self.tilings.items()
        }

    def refresh(self) -> None:
        """Where each group has one tile in each direction, its weights stay on chip for a whole Gibbs chain."""
        if self.plan.holds_weights:
            for direction, tiling in self.tilings.items():
                across = ceil_div(8 * octets(self.sizes.ends(direction)[1]), tiling.width)
                self._fetch_weights(direction, self.member % across * tiling.width, 0)
            lang.barrier()

    def layer_runs(self, direction: Direction, source: States, top: Value, left: Value) -> Iterator[Run]:
        tiling, (inputs, _) = self.tilings[direction], self.sizes.ends(direction)
        place = _Place(tiling, self.sizes.type)
        for first in steps(0, octets(inputs), tiling.depth // 8):
            if not self.plan.holds_weights:
                self._fetch_weights(direction, left, first * 8)
                lang.barrier()
            self._add_octets(direction, source, top, first, place)
            if not self.plan.holds_weights:
                lang.barrier()
        return self._runs(tiling, place, top, left)

    def _weight_index(self, direction: Direction, visible: Operand, hidden: Operand) -> Operand:
        """On chip the weights lie as they do in memory, with gaps that spread a warp's reads over the banks."""
        tiling = self.tilings[direction]
        if direction is Direction.UP:
            return (visible + visible // 32) * tiling.width + hidden
        return visible * tiling.depth + visible // 4 * 4 + hidden

    def _fetch_weights(self, direction: Direction, left: Value, first: Operand) -> None:
        tiling = self.tilings[direction]
        corner: tuple[Operand, Operand] = first, left
        size = tiling.depth, tiling.width
        if direction is Direction.DOWN:
            corner, size = (left, first), (tiling.width, tiling.depth)
        into = self._weights[direction]
        self._fetch(self.parameters, corner, size, into, lambda i, j: self._weight_index(direction, i, j))

    def _add_octets(self, direction: Direction, source: States, top: Value, first: Value, place: _Place) -> None:
        """Add the inputs whose weights are on chip, from octet `first` on. Slices take four octets at a time."""
        tiling, weights = self.tilings[direction], self._weights[direction]
        batch, tall = self.sizes.batch, tiling.tall
        rows = [lang.minimum(top + place.row + k, batch - 1) for k in range(tall)]
        if batch % tall == 0:  # then one address serves them all
            rows = [lang.minimum(top + place.row, batch - tall) + k for k in range(tall)]
        stop = lang.minimum(octets(self.sizes.ends(direction)[0]) - first, tiling.depth // 8)
        with lang.when(place.is_active):
            for word in lang.count(place.slice * 4, stop, tiling.slices * 4):
                for octet in lang.count(word, lang.minimum(word + 4, stop)):
                    states = [source.octet(row, first + octet) for row in rows]
                    if direction is Direction.UP:
                        corner = self._weight_index(direction, word * 8, place.quad * 4)
                        corner += (octet - word) * 8 * tiling.width
                        terms = [load_four(weights, corner + k * tiling.width) for k in range(8)]
                    else:
                        corner = self._weight_index(direction, place.quad * 4, octet * 8)
                        starts = [corner + k * tiling.depth for k in range(4)]
                        lines = [load_four(weights, start) + load_four(weights, start + 4) for start in starts]
                        terms = [list(each) for each in zip(*lines, strict=True)]
                    for sums, eight in zip(place.sums, states, strict=True):
                        for state, four in zip(eight, terms, strict=True):
                            _add(sums, state, four)

    def gradient_runs(
        self, data: States, model: States, probabilities: Matrix, rows: Value, top: Value, left: Value
    ) -> Iterator[Run]:
        sizes, tiling = self.sizes, self.plan.outer
        half = tiling.depth * tiling.width
        place = _Place(tiling, sizes.type)
        octet = lang.minimum((top + place.row) >> 3, octets(sizes.visible) - 1)
        for first in steps(0, sizes.batch, tiling.depth):
            self._fetch(
                probabilities, (first, left), (2 * tiling.depth, tiling.width), self._scratch,
                lambda r, j: r * tiling.width + j, lambda r: r + r // tiling.depth * (sizes.batch - tiling.depth),
            )  # fmt: skip
            lang.barrier()
            with lang.when(place.is_active):
                for row in lang.count(place.slice, lang.minimum(rows - first, tiling.depth), tiling.slices, unroll=2):
                    index = row * tiling.width + place.quad * 4
                    sides = [
                        (data.octet(first + row, octet), load_four(self._scratch, index)),
                        (model.octet(first + row, octet), [-p for p in load_four(self._scratch, index + half)]),
                    ]
                    for eight, four in sides:
                        for sums, state in zip(place.sums, eight, strict=True):
                            _add(sums, state, four)
            lang.barrier()
        return self._runs(tiling, place, top, left)

    def _fetch(
        self,
        matrix: Matrix,
        corner: tuple[Operand, Operand],
        size: tuple[int, int],
        into: Array,
        index: Callable[[Value, Value], Operand],
        source_row: Callable[[Value], Value] = lambda row: row,
    ) -> None:
        """Copy a rectangle on chip. Beyond the matrix its edge repeats, and meets only states that are zero."""
        lanes, across = self.plan.lanes, size[1] // 4
        quads = size[0] * across
        rounds = ceil_div(quads, lanes)
        at_once = ceil_div(rounds, ceil_div(rounds, _LOADS_IN_FLIGHT))
        for first in steps(0, quads, at_once * lanes):
            loaded = []
            for number in (first + lang.lane() + k * lanes for k in range(at_once)):
                row, column = number // across, number % across * 4
                inside = lang.minimum(source_row(row) + corner[0], matrix.rows - 1)
                four = matrix.four(inside, lang.minimum(column + corner[1], matrix.pitch - 4))
                loaded.append((number < quads, index(row, column), four))
            for is_real, start, four in loaded:
                with lang.when(is_real):
                    for k, value in enumerate(four):
                        into[start + k] = value

    def _runs(self, tiling: Tiling, place: _Place, top: Value, left: Value) -> Iterator[Run]:
        per_slice = tiling.across * tiling.down
        runs = per_slice * tiling.tall
        with lang.when(place.is_active):
            start = (place.slice * runs + lang.lane() % per_slice) * 4
            for line, sums in enumerate(place.sums):
                for k, total in enumerate(sums):
                    self._scratch[start + (line * per_slice * 4 + k)] = total.value
        lang.barrier()
        for run, totals, exists in self.add_slices(tiling, self._scratch, lambda run: run * 4, runs * 4):
            row = top + run // tiling.across % tiling.down * tiling.tall + run // per_slice
            yield Run(row, left + run % tiling.across * 4, totals, exists)
        lang.barrier()
