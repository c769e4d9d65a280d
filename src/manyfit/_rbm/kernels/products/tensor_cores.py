"""The products on tensor cores, in float32.

A warp holds 16 columns and `tall` rows of a tile, for one slice of the sum's depth, which it takes in chunks of 32
terms. The weights or probabilities of a chunk go from memory straight to registers, where `bfloat` splits them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from .... import _lang as lang
from ...._lang import F32, U32, Value, Var
from ...._lang.tensor_cores import bfloat
from ...._lang.tensor_cores.bfloat import Left, Octet
from ...._sizes import ceil_div
from ...maths.layout import Direction, Sizes, octets
from ...plan import Plan, Tiling
from ...plan.tensor_cores import CHUNK, CHUNK_WORDS, held_length, most_chunks, on_chip_length, sums_pitch
from ..operands import Bits, Layer, Matrix, States, load_four
from .base import steps
from .gpu import GpuProducts, Run
from .mailboxes import MailboxBits


class _Place:
    """Where this lane works in a tile, and its sums."""

    def __init__(self, tiling: Tiling) -> None:
        lane = lang.pin(lang.lane())
        warp, self.line, self.quarter = lane >> 5, (lane >> 2) & 7, lane & 3
        self.strip = warp % tiling.across
        self.column = self.strip * 16 + self.line * 2
        self.top = warp // tiling.across % tiling.down * tiling.tall
        self.slice = warp // (tiling.across * tiling.down)
        self.sums = [[Var(0, F32) for _ in range(4)] for _ in range(tiling.tall // 8)]
        self._tiling = tiling

    def octets(self, depth: int) -> Iterator[list[Value]]:
        """Loop over the sum's depth, with this lane's octet of each chunk that is in flight."""
        tiling = self._tiling
        for first in steps(0, ceil_div(depth, 8), tiling.depth // 8):
            own = first + self.slice * (CHUNK // 8) + self.quarter
            yield [own + term // 8 for term in range(0, tiling.depth, tiling.slices * CHUNK)]

    def add(self, factor: Left, states: Sequence[Sequence[Octet]]) -> None:
        for sums, terms in zip(self.sums, bfloat.multiply(factor, states), strict=True):
            for total, term in zip(sums, terms, strict=True):
                total.value += term


def _down_columns(matrix: Matrix, rows: Sequence[Value], column: Value) -> list[list[Value]]:
    pairs = [matrix.pair(row, lang.minimum(column, matrix.pitch - 2)) for row in rows]
    return [list(each) for each in zip(*pairs, strict=True)]


class TensorProducts(GpuProducts):
    def __init__(self, sizes: Sizes, plan: Plan) -> None:
        super().__init__(sizes, plan)
        held = [held_length(tiling, sizes.ends(direction)[0]) for direction, tiling in self.tilings.items()]
        length = on_chip_length(sizes, plan)
        self._on_chip = lang.on_chip(F32, length)
        self._held_at = {Direction.UP: length - held[0], Direction.DOWN: length - sum(held)}
        self._is_held = {direction: Var(False, lang.BOOL) for direction in Direction}
        self._mailboxes_used = 0

    def layer(self, name: str, units: int) -> Layer:
        if not self.plan.uses_mailboxes:
            return super().layer(name, units)
        layer, lanes = MailboxBits(name, self.sizes, units, self.job, self._mailboxes_used), self.plan.lanes
        length = self.sizes.bits_length(units)
        layer.open(lang.count(self.member * lanes + lang.lane(), length, self.plan.groups_per_job * lanes))
        self._mailboxes_used += length
        return layer

    def refresh(self) -> None:
        for is_held in self._is_held.values():
            is_held.value = False

    def early_run(self, tiling: Tiling) -> tuple[Value, Value] | None:
        across = tiling.width // 4
        is_only_one = self.plan.uses_mailboxes and tiling.height * across <= self.plan.lanes
        return (lang.lane() // across, lang.lane() % across * 4) if is_only_one else None

    def layer_runs(self, direction: Direction, source: States, top: Value, left: Value) -> Iterator[Run]:
        tiling, (inputs, _) = self.tilings[direction], self.sizes.ends(direction)
        place = _Place(tiling)
        rows = [lang.minimum(top + place.top + place.line + k, self.sizes.batch - 1) for k in range(0, tiling.tall, 8)]
        if self.plan.holds_weights:
            self._hold(direction, left)
        for wanted in place.octets(inputs + 1):
            inside = [lang.minimum(octet, octets(inputs) - 1) for octet in wanted]
            # Weights in memory are asked for before the states are waited for, and those on chip only when needed.
            factors: Iterable[Left] = (self._held(direction, octet >> 2, place.strip) for octet in inside)
            if not self.plan.holds_weights:
                factors = [self._fetch(direction, octet, left + place.column) for octet in inside]
            if isinstance(source, Bits):
                found = iter(source.bytes([(row, octet) for octet in inside for row in rows]))
            for factor, octet, read in zip(factors, wanted, inside, strict=True):
                exists = octet < octets(inputs)
                if isinstance(source, Bits):
                    mask = lang.select(exists, lang.constant(0xFF, U32), 0)
                    place.add(factor, [[bfloat.from_byte(next(found).to(U32) & mask)] for _ in rows])
                else:
                    eights = [[lang.select(exists, state, 0) for state in source.octet(row, read)] for row in rows]
                    place.add(factor, [bfloat.split(eight) for eight in eights])
        return self._runs(tiling, place, top, left)

    def _hold(self, direction: Direction, left: Value) -> None:
        """A chain's first step in each direction leaves this group's weights on chip, split and in the lanes' order."""
        across, (inputs, _) = self.tilings[direction].across, self.sizes.ends(direction)
        count, warps = across * ceil_div(inputs + 1, CHUNK), self.plan.lanes // 32
        at_once = ceil_div(count, warps * ceil_div(count, warps * most_chunks(self.plan.lanes)))
        with lang.when(~self._is_held[direction].value):
            for first in steps(0, count, at_once * warps):
                lane, fetched = lang.pin(lang.lane()), []
                for k in range(at_once):
                    number = first + (lane >> 5) + k * warps
                    chunk, strip = number // across, number % across
                    octet = lang.minimum(chunk * 4 + (lane & 3), octets(inputs) - 1)
                    factor = self._fetch(direction, octet, left + strip * 16 + ((lane >> 2) & 7) * 2)
                    exists = (number < count) | (first + (k + 1) * warps <= count)  # mostly known while tracing
                    fetched.append((exists, self._held_places(direction, chunk, strip), factor))
                for exists, starts, factor in fetched:
                    with lang.when(exists):
                        for start, words in zip(starts, factor, strict=True):
                            for k, word in enumerate(words):
                                self._on_chip[start + k] = word.bits_as(F32)
            lang.barrier()
        self._is_held[direction].value = True

    def _held(self, direction: Direction, chunk: Value, strip: Value) -> Left:
        starts = self._held_places(direction, chunk, strip)
        return [[word.bits_as(U32) for word in load_four(self._on_chip, start)] for start in starts]

    def _held_places(self, direction: Direction, chunk: Value, strip: Value) -> list[Value]:
        first = (chunk * self.tilings[direction].across + strip) * CHUNK_WORDS + (lang.lane() & 31) * 4
        return [first + (self._held_at[direction] + word) for word in range(0, CHUNK_WORDS, 4 * 32)]

    def _fetch(self, direction: Direction, octet: Value, unit: Value) -> Left:
        """Beyond the matrix other weights stand in, and meet only states that are zero."""
        matrix, last = self.parameters, self.sizes.visible
        if direction is Direction.UP:
            # Two addresses serve all eight rows: the last octet takes those that it lacks from the one before.
            full = lang.minimum(octet, last // 8 - 1)
            rows = [(octet if k <= last % 8 else full) * 8 + k if last >= 8 else octet + min(k, last) for k in range(8)]
            columns = _down_columns(matrix, rows, unit)
        else:
            rows = [lang.minimum(unit + k, last) for k in range(2)]
            columns = [matrix.four(row, octet * 8) + matrix.four(row, octet * 8 + 4) for row in rows]
        return bfloat.left_factor(*columns)

    def gradient_runs(
        self, data: States, model: States, probabilities: Matrix, rows: Value, top: Value, left: Value
    ) -> Iterator[Run]:
        tiling, batch = self.plan.outer, self.sizes.batch
        place = _Place(tiling)
        for wanted in place.octets(batch):
            for octet in wanted:
                first = lang.minimum(octet * 8, max(0, batch - 8))  # the last eight rows overlap the ones before
                inside = [first + min(k, batch - 1) for k in range(8)]
                counts = [(first + k >= octet * 8) & (first + k < rows) for k in range(8)]
                for states, offset in (data, 0), (model, batch):
                    columns = _down_columns(probabilities, [row + offset for row in inside], left + place.column)
                    for column in columns:
                        column[:] = [
                            lang.select(c, -p if offset else p, 0) for c, p in zip(counts, column, strict=True)
                        ]
                    place.add(bfloat.left_factor(*columns), self._turned(states, inside, top + place.top, place.line))
        return self._runs(tiling, place, top, left)

    def _turned(self, states: States, rows: list[Value], top: Value, line: Value) -> list[list[Octet]]:
        """Eight rows of each of this lane's visible units."""
        tall, last = self.plan.outer.tall, self.sizes.visible
        if not isinstance(states, Bits):
            units = [lang.minimum(top + line + k, last) for k in range(0, tall, 8)]
            return [bfloat.split([states.at(row, unit) for row in rows]) for unit in units]
        turned, at_once = [], math.gcd(self.sizes.batch, 4) if self.sizes.batch >= 8 else 1
        for first in range(0, tall, 32):
            number = lang.minimum(top + first, last) >> 5
            words = [word for row in rows[::at_once] for word in states.words(row, number, at_once)]
            for half in [word << 16 for word in words], words:
                pairs = [bfloat.upper_halves(half[k], half[k + 4]) >> line.to(U32) for k in range(4)]
                turned += [[bfloat.from_bits(pairs)], [bfloat.from_bits([pair >> 8 for pair in pairs])]]
        return turned

    def _runs(self, tiling: Tiling, place: _Place, top: Value, left: Value) -> Iterator[Run]:
        pitch, across = sums_pitch(tiling), tiling.width // 4
        start = (place.slice * tiling.height + place.top + place.quarter * 2) * pitch + place.column
        for number, sums in enumerate(place.sums):
            for k, total in enumerate(sums):
                self._on_chip[start + ((number * 8 + k // 2) * pitch + k % 2)] = total.value
        lang.barrier()
        stride = tiling.height * pitch
        runs = self.add_slices(tiling, self._on_chip, lambda run: run // across * pitch + run % across * 4, stride)
        for run, totals, exists in runs:
            yield Run(top + run // across, left + run % across * 4, totals, exists)
        lang.barrier()
