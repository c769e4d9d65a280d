"""Contrastive divergence (Hinton, 2002), and its persistent form (Tieleman, 2008).

An update reads a batch v₀, runs k Gibbs steps to vₖ, and moves the parameters along the batch mean of
v₀ p(h|v₀)ᵀ - vₖ p(h|vₖ)ᵀ. The steps start from a draw of p(h|v₀), or else from where the last update's ended.

Random numbers: an update takes k + 1 steps of the stream. The first draws h₀; step s draws vₛ, and then hₛ.
"""

from __future__ import annotations

from dataclasses import dataclass

from ... import _lang as lang
from ..._lang import I32, I64, Operand, Value, Var
from ..maths.layout import Direction
from ..maths.streams import Purpose
from ..maths.units import probability
from .centring import Centring
from .operands import Draw, Matrix, States
from .products import CrewSchedule, Layer, Learn, Schedule
from .program import Flow, Program

MEASURED_EVERY = 8  # persistent chains reconstruct nothing, so one batch in this many takes a pass for the error alone


@dataclass(frozen=True)
class Divergence(Program):
    """A launch does batches `first_batch` to `stop_batch` of each of `epochs` epochs, from rows staged in order."""

    binary: bool  # the data
    persistent: bool
    centered: bool
    has_momentum: bool
    is_one_step: bool

    def phases(self, schedule: Schedule) -> _Phases:
        return _Phases(self, schedule)

    def sequence(self, flow: Flow) -> None:
        for epoch in flow.loop(0, flow.number("epochs")):
            for batch in flow.loop(flow.number("first_batch"), flow.number("stop_batch")):
                now = {"epoch": epoch, "batch": batch}
                flow.run("see", **now)
                if self.persistent:
                    for _ in flow.loop(batch % MEASURED_EVERY, 1):
                        flow.run("measure", **now)
                flow.run("first_dream", **now)
                for step in () if self.is_one_step else flow.loop(1, flow.number("k")):
                    flow.run("wake", **now, step=step)
                    flow.run("dream", **now, step=step + 1)
                flow.run("last_wake", **now)
                flow.meet()
                flow.run("correlate", **now)
                flow.meet()
                if self.centered:
                    flow.run("centre", **now)
                    flow.meet()
            if not flow.is_stepped:
                flow.run("record", epoch=epoch)


class _Phases:
    def __init__(self, program: Divergence, schedule: Schedule) -> None:
        shape, machine = schedule.shape, schedule.machine
        self._program = program
        self._schedule = schedule
        self._shape = shape
        self._visible = schedule.layer("visible", shape.visible)
        self._hidden = schedule.layer("hidden", shape.hidden)
        self._from_data = schedule.layer("from_data", shape.hidden) if program.persistent else self._hidden
        # The hidden units', given the batch's v₀ and then given its vₖ.
        self._probabilities = schedule.matrix("probabilities", 2 * shape.batch, machine, is_scratch=True)
        self._velocity = schedule.matrix("velocity", shape.visible + 1, machine) if program.has_momentum else None
        self._momentum, self._decay = (lang.buffer(name, shape.type)[machine] for name in ("momentum", "decay"))
        self._error = Var(0, shape.type)
        self._k = lang.constant(1, I32) if program.is_one_step else lang.scalar("k", I32)

    def start(self) -> None:
        """Nothing is held: the weights change with each update."""

    def finish(self) -> None:
        changed: list[Matrix | Layer | None] = [self._schedule.parameters, self._hidden, self._velocity]
        self._schedule.keep(*(each for each in changed if each is not None))

    def see(self, epoch: Value, batch: Value) -> None:
        self._schedule.refresh()
        draw = self._draw(self._from_data, epoch, batch, 0)
        self._up(self._data(epoch, batch), batch, draw, first_row=0)

    def measure(self, epoch: Value, batch: Value) -> None:
        self._down(self._from_data, epoch, batch, None, is_measured=True)

    def first_dream(self, epoch: Value, batch: Value) -> None:
        draw = self._draw(self._visible, epoch, batch, 1)
        self._down(self._hidden, epoch, batch, draw, is_measured=not self._program.persistent)

    def wake(self, epoch: Value, batch: Value, step: Value) -> None:
        self._up(self._visible, batch, self._draw(self._hidden, epoch, batch, step), first_row=None)

    def dream(self, epoch: Value, batch: Value, step: Value) -> None:
        self._down(self._hidden, epoch, batch, self._draw(self._visible, epoch, batch, step), is_measured=False)

    def last_wake(self, epoch: Value, batch: Value) -> None:
        draw = self._draw(self._hidden, epoch, batch, self._k) if self._program.persistent else None
        self._up(self._visible, batch, draw, first_row=self._shape.batch)

    def correlate(self, epoch: Value, batch: Value) -> None:
        rows = self._rows(batch)
        if self._program.centered:
            self._centring().move_offsets(self._probabilities, rows)
        learn: Learn = self._centring() if self._program.centered else _Step(self, epoch, rows)
        self._schedule.correlate(self._data(epoch, batch), self._visible, self._probabilities, rows, learn)

    def centre(self, epoch: Value, batch: Value) -> None:
        self._centring().apply(_Step(self, epoch, self._rows(batch)))

    def record(self, epoch: Value) -> None:
        """Add this group's squared errors so far to its own place in `errors`."""
        schedule, errors = self._schedule, lang.buffer("errors", self._shape.type)
        total, is_leader = schedule.total(self._error.value)
        with lang.when(is_leader):
            errors[self._setting_index(epoch) * max(1, schedule.plan.crew) + schedule.member] += total
        self._error.value = 0

    def _up(self, source: States, batch: Value, draw: Draw | None, *, first_row: int | None) -> None:
        def activate(row: Value, unit: Value, total: Value) -> Value:
            chance = probability(total, unit, self._shape.hidden)
            if first_row is not None:
                self._probabilities[row + first_row, unit] = chance
            return chance

        self._schedule.propagate(Direction.UP, source, self._rows(batch), activate, draw)

    def _down(self, source: States, epoch: Value, batch: Value, draw: Draw | None, *, is_measured: bool) -> None:
        visible, data = self._shape.visible, self._data(epoch, batch)

        def activate(row: Value, unit: Value, total: Value) -> Value:
            chance = probability(total, unit, visible)
            if is_measured:
                miss = lang.select(unit < visible, data.at(row, lang.minimum(unit, visible)) - chance, 0)
                self._error.value += miss * miss
            return chance

        self._schedule.propagate(Direction.DOWN, source, self._rows(batch), activate, draw)
        if is_measured and self._schedule.plan.is_stepped:
            self.record(epoch)

    def _update(self, epoch: Value, batch: Value) -> Value:
        """Counted from the start of the launch."""
        first = lang.scalar("first_batch", I32)
        return epoch * (lang.scalar("stop_batch", I32) - first) + (batch - first)

    def _data(self, epoch: Value, batch: Value) -> States:
        return self._schedule.data(self._update(epoch, batch), binary=self._program.binary)

    def _rows(self, batch: Value) -> Value:
        size = self._shape.batch
        return lang.constant(1, I32) if size == 1 else lang.minimum(lang.scalar("rows", I32) - batch * size, size)

    def _draw(self, into: Layer, epoch: Value, batch: Value, step: Operand) -> Draw:
        purpose = Purpose.TRAIN_VISIBLE if into is self._visible else Purpose.TRAIN_HIDDEN
        steps = lang.scalar("first_step", I64) + self._update(epoch, batch).to(I64) * (self._k + 1) + step
        return Draw(into, purpose, self._schedule.machine, steps)

    def _setting_index(self, epoch: Value) -> Value:
        return epoch * lang.scalar("jobs", I32) + self._schedule.machine

    def _centring(self) -> Centring:
        assert isinstance(self._schedule, CrewSchedule)
        return Centring(self._schedule)


class _Step:
    """Moves parameters along their sums over a batch: velocity = momentum·velocity + rate·(mean - decay·weight)."""

    def __init__(self, phases: _Phases, epoch: Value, rows: Value) -> None:
        self._phases = phases
        self._rate = lang.buffer("rates", phases._shape.type)[phases._setting_index(epoch)]
        self._per_row = 1 / rows.to(phases._shape.type)
        self.ignores_zeros = (phases._decay == 0) & (phases._velocity is None)

    def __call__(self, visible: Value, hidden: list[Value], sums: list[Value]) -> None:
        phases, shape = self._phases, self._phases._shape
        parameters, velocity = phases._schedule.parameters, phases._velocity
        before = parameters.run(visible, hidden)
        speeds = None if velocity is None else velocity.run(visible, hidden)
        for k, (unit, total, weight) in enumerate(zip(hidden, sums, before, strict=True)):
            decay = lang.select((visible < shape.visible) & (unit < shape.hidden), phases._decay, 0)
            change = self._rate * (total * self._per_row - decay * weight)
            if velocity is not None and speeds is not None:
                velocity[visible, unit] = change = phases._momentum * speeds[k] + change
            parameters[visible, unit] = weight + change
