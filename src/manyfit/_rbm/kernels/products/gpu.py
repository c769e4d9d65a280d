"""The products on a GPU: a group sums a tile on chip, and then each lane finishes a run of four columns."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .... import _lang as lang
from ...._lang import I32, Array, Operand, Team, Value, Var
from ...maths.layout import Direction, Sizes, octets
from ...plan import Plan, Tiling
from ..operands import Draw, Matrix, States, as_byte, load_four
from .base import Activate, GroupProducts, Learn, steps
from .mailboxes import MailboxBits


class Run(NamedTuple):
    """Four neighbouring sums of a tile, from `column` on."""

    row: Value
    column: Value
    totals: list[Value]
    exists: Value


class GpuProducts(GroupProducts):
    def __init__(self, sizes: Sizes, plan: Plan) -> None:
        super().__init__(sizes, plan)
        self.tilings = {Direction.UP: plan.up, Direction.DOWN: plan.down}

    @abstractmethod
    def layer_runs(self, direction: Direction, source: States, top: Value, left: Value) -> Iterator[Run]:
        """Loop over one tile of a layer's inputs."""

    @abstractmethod
    def gradient_runs(
        self, data: States, model: States, probabilities: Matrix, rows: Value, top: Value, left: Value
    ) -> Iterator[Run]:
        """Loop over one tile of the sums of `correlate`."""

    def early_run(self, tiling: Tiling) -> tuple[Value, Value] | None:
        """The row and column in a tile of this lane's only run, if it has time to draw for it before the sums."""
        return None

    def propagate(
        self, direction: Direction, source: States, rows: Value, activate: Activate, draw: Draw | None = None
    ) -> None:
        tiling, (_, units) = self.tilings[direction], self.sizes.ends(direction)
        mailboxes = draw.into if draw is not None and isinstance(draw.into, MailboxBits) else None
        if mailboxes is not None:
            mailboxes.advance()
        for top, left in self.tiles(self.sizes.batch, 8 * octets(units), tiling.height, tiling.width):
            early = []
            if draw is not None and (run := self.early_run(tiling)):
                early = [lang.pin(u) for u in draw.uniforms(top + run[0], (left + run[1]) >> 2, units, self.sizes.type)]
            for row, column, totals, exists in self.layer_runs(direction, source, top, left):
                exists = exists & (column < 8 * octets(units))
                nibble = Var(0, I32)
                with lang.when(exists & (row < rows)):
                    chances = [activate(row, column + k, total) for k, total in enumerate(totals)]
                    if draw is not None:
                        uniforms = early or draw.uniforms(row, column >> 2, units, self.sizes.type)
                        nibble.value = as_byte([u < p for u, p in zip(uniforms, chances, strict=True)])
                if draw is not None:
                    pair = Team(2)
                    (byte,) = pair.sum([nibble.value << (column & 4)])
                    with lang.when(exists & pair.is_leader & (row < rows)):
                        draw.into.put(row, column >> 3, byte)
                    if mailboxes is not None:
                        with lang.when(exists & pair.is_leader & (row >= rows) & (row < self.sizes.batch)):
                            mailboxes.put_again(row, column >> 3)

    def correlate(self, data: States, model: States, probabilities: Matrix, rows: Value, learn: Learn) -> None:
        sizes, tiling = self.sizes, self.plan.outer
        for top, left in self.tiles(sizes.visible + 1, sizes.hidden + 1, tiling.height, tiling.width):
            for unit, column, totals, exists in self.gradient_runs(data, model, probabilities, rows, top, left):
                with lang.when(exists & (unit <= sizes.visible) & (column <= sizes.hidden)):
                    learn(unit, [column + k for k in range(4)], totals)

    def add_slices(
        self, tiling: Tiling, partial_sums: Array, place: Callable[[Value], Operand], stride: int
    ) -> Iterator[tuple[Value, list[Value], Value]]:
        """Loop over a tile's runs: the number, the sums, and whether it exists. Slices meet in a fixed order."""
        runs = tiling.height * tiling.width // 4
        for first in steps(0, runs, self.plan.lanes):
            run = first + lang.lane()
            totals = [Var(0, self.sizes.type) for _ in range(4)]
            with lang.when(run < runs):
                for slice in lang.count(0, tiling.slices, unroll=tiling.slices):
                    for total, part in zip(totals, load_four(partial_sums, place(run) + slice * stride), strict=True):
                        total.value += part
            yield run, [total.value for total in totals], run < runs
