"""What an algorithm may ask of a plan's matrix products.

A job is one machine and, outside training, one block of rows. It is done by one lane, or by one or more groups.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol

from .... import _lang as lang
from ...._lang import I32, I64, U32, Operand, Team, Value, Var
from ...._sizes import ceil_div
from ...maths.layout import Direction, Sizes
from ...plan import Plan
from ..operands import Bits, Draw, Layer, Matrix, Reals, States

Activate = Callable[[Value, Value, Value], Value]  # (row, unit, its total input) -> its probability


class Learn(Protocol):
    """What is done with the gradient's sums."""

    ignores_zeros: Value  # then it need not be called with them

    def __call__(self, visible: Value, hidden: list[Value], sums: list[Value]) -> None:
        """For one visible unit and a run of hidden ones."""


class Products(ABC):
    """A launch passes `parameters`, the number of `jobs`, and how many `blocks` of them each machine has."""

    def __init__(self, sizes: Sizes, plan: Plan, job: Value, member: Value) -> None:
        self.sizes = sizes
        self.plan = plan
        self.job = job
        self.member = member  # this group's place among those of its job
        self.machine = job // lang.scalar("blocks", I32)
        self.block = job % lang.scalar("blocks", I32)
        self.parameters = self.matrix("parameters", sizes.visible + 1, self.machine)

    def matrix(self, name: str, rows: int, owner: Value, *, is_scratch: bool = False) -> Matrix:
        """The `owner`-th in a buffer of matrices with a column for each hidden unit. Scratch starts undefined."""
        pitch = self.sizes.pitch
        return Matrix(lang.buffer(name, self.sizes.type), owner.to(I64) * (rows * pitch), rows, pitch)

    def layer(self, name: str, units: int) -> Layer:
        return Bits(name, self.sizes, units, self.job)

    def data(self, block: Operand, *, binary: bool) -> States:
        """A block of the rows that `repack` prepared. Machines lie `data_stride` blocks apart."""
        place = self.machine * lang.scalar("data_stride", I32) + block
        return (Bits if binary else Reals)("data", self.sizes, self.sizes.visible, place)

    def refresh(self) -> None:  # noqa: B027 (most plans read the parameters where they are)
        """Call it before the first product, and whenever the parameters have changed."""

    def keep(self, *changed: Matrix | Layer) -> None:  # noqa: B027 (most plans write to memory at once)
        """Call it last, with all that must outlast the kernel."""

    @abstractmethod
    def propagate(
        self, direction: Direction, source: States, rows: Value, activate: Activate, draw: Draw | None = None
    ) -> None:
        """Call `activate` once for each unit of the other layer, in each of `rows` rows, and draw their states.

        The constant unit is activated too, and so may be padding up to the next multiple of 16.
        """

    @abstractmethod
    def correlate(self, data: States, model: States, probabilities: Matrix, rows: Value, learn: Learn) -> None:
        """Call `learn` once with each Σᵣ data[r, i]·probabilities[r, j] - model[r, i]·probabilities[batch + r, j]."""

    @abstractmethod
    def sum_rows(self, matrix: Matrix, rows: Value, columns: int, emit: Callable[[Value, Value], None]) -> None:
        """Call `emit` once with each row's number and the sum of its first `columns` entries."""

    def total(self, value: Value) -> tuple[Value, Value]:
        """`value` summed over this group's lanes of the job, and whether this lane is the one to store it."""
        team = Team()
        return team.sum([value])[0], team.is_leader

    def end_phase(self) -> None:
        """End a phase: the next may read the states that this one drew."""
        if not self.plan.uses_mailboxes or self.plan.groups_per_job == 1:
            self._wait()

    def barrier(self) -> None:
        """Between two phases: the next may read all that earlier ones stored."""
        if self.plan.uses_mailboxes:
            self._wait()

    def _wait(self) -> None:
        if self.plan.groups_per_job > 1:
            lang.launch_barrier(lang.buffer("arrived", U32))
        elif self.plan.groups_per_job:
            lang.barrier()


class GroupProducts(Products):
    """`plan.groups_per_job` neighbouring groups share each product, tile by tile."""

    def __init__(self, sizes: Sizes, plan: Plan) -> None:
        super().__init__(sizes, plan, lang.group() // plan.groups_per_job, lang.group() % plan.groups_per_job)

    def tiles(self, rows: int, columns: int, height: int, width: int) -> Iterator[tuple[Value, Value]]:
        """Loop over the first row and column of each of this group's tiles."""
        across, groups = ceil_div(columns, width), self.plan.groups_per_job
        count = ceil_div(rows, height) * across
        if groups > 1 and count <= groups:
            with lang.when(self.member < count):
                yield self.member // across * height, self.member % across * width
        else:
            for tile in steps(self.member, count, groups):
                yield tile // across * height, tile % across * width

    def lines(self, team: Team, count: int) -> Iterator[tuple[Value, Value]]:
        """Like `Team.problems`, over the teams of the job."""
        for first in lang.count(self.member * team.per_group, count, self.plan.groups_per_job * team.per_group):
            yield lang.minimum(first + team.place, count - 1), first + team.place < count

    def sum_rows(self, matrix: Matrix, rows: Value, columns: int, emit: Callable[[Value, Value], None]) -> None:
        team = Team(min(32, self.plan.lanes))
        for row, is_real in self.lines(team, self.sizes.batch):
            part = Var(0, self.sizes.type)
            for column in team.share(columns):
                part.value += matrix[row, column]
            (total,) = team.sum([part.value])
            with lang.when(is_real & (row < rows) & team.is_leader):
                emit(row, total)


def steps(start: Operand, stop: Operand, step: int) -> Iterator[Value]:
    """`lang.count`, without a loop where it is plain that there is exactly one step."""
    first = start if isinstance(start, Value) else lang.constant(start, I32)
    if first.is_constant(0) and isinstance(stop, int) and 0 < stop <= step:
        yield first
    else:
        yield from lang.count(first, stop, step)
