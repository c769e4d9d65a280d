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
from ..maths.units import probability
from .centring import Centring
from .operands import Draw, Layer, States, StreamId
from .products.base import GroupProducts, Learn, Products
from .program import Flow, Program

MEASURED_EVERY = 8  # persistent chains reconstruct nothing, so one batch in this many takes a pass for the error alone


@dataclass(frozen=True)
class Divergence(Program):
    """A launch does batches `first_batch` to `stop_batch` of each of `epochs` epochs, from rows repacked in order."""

    binary: bool  # the data
    persistent: bool
    centered: bool
    has_momentum: bool
    is_one_step: bool

    def phases(self, products: Products) -> _Phases:
        return _Phases(self, products)

    def sequence(self, flow: Flow) -> None:
        for epoch in flow.loop(0, flow.number("epochs")):
            for batch in flow.loop(flow.number("first_batch"), flow.number("stop_batch")):
                now = {"epoch": epoch, "batch": batch}
                flow.run("positive_phase", **now)
                if self.persistent:
                    for _ in flow.loop(batch % MEASURED_EVERY, 1):
                        flow.run("measure", **now)
                flow.run("first_visible", **now)
                for step in () if self.is_one_step else flow.loop(1, flow.number("k")):
                    flow.run("next_hidden", **now, step=step)
                    flow.run("next_visible", **now, step=step + 1)
                flow.run("last_hidden", **now)
                flow.barrier()
                flow.run("correlate", **now)
                flow.barrier()
                if self.centered:
                    flow.run("centre", **now)
                    flow.barrier()
            if not flow.is_multi_launch:
                flow.run("record", epoch=epoch)


class _Phases:
    def __init__(self, program: Divergence, products: Products) -> None:
        sizes, machine = products.sizes, products.machine
        self._program = program
        self._products = products
        self._sizes = sizes
        self._visible = products.layer("visible", sizes.visible)
        self._hidden = products.layer("hidden", sizes.hidden)
        self._from_data = products.layer("from_data", sizes.hidden) if program.persistent else self._hidden
        # The hidden units', given the batch's v₀ and then given its vₖ.
        self._probabilities = products.matrix("probabilities", 2 * sizes.batch, machine, is_scratch=True)
        self._velocity = products.matrix("velocity", sizes.visible + 1, machine) if program.has_momentum else None
        self._momentum, self._decay = (lang.buffer(name, sizes.type)[machine] for name in ("momentum", "decay"))
        self._error = Var(0, sizes.type)
        self._k = lang.constant(1, I32) if program.is_one_step else lang.scalar("k", I32)
        self.outlasting = [products.parameters, self._hidden, *filter(None, [self._velocity])]

    def positive_phase(self, epoch: Value, batch: Value) -> None:
        self._products.refresh()
        draw = self._draw(self._from_data, epoch, batch, 0)
        self._up(self._data(epoch, batch), batch, draw, first_row=0)

    def measure(self, epoch: Value, batch: Value) -> None:
        self._down(self._from_data, epoch, batch, None, is_measured=True)

    def first_visible(self, epoch: Value, batch: Value) -> None:
        draw = self._draw(self._visible, epoch, batch, 1)
        self._down(self._hidden, epoch, batch, draw, is_measured=not self._program.persistent)

    def next_hidden(self, epoch: Value, batch: Value, step: Value) -> None:
        self._up(self._visible, batch, self._draw(self._hidden, epoch, batch, step), first_row=None)

    def next_visible(self, epoch: Value, batch: Value, step: Value) -> None:
        self._down(self._hidden, epoch, batch, self._draw(self._visible, epoch, batch, step), is_measured=False)

    def last_hidden(self, epoch: Value, batch: Value) -> None:
        draw = self._draw(self._hidden, epoch, batch, self._k) if self._program.persistent else None
        self._up(self._visible, batch, draw, first_row=self._sizes.batch)

    def correlate(self, epoch: Value, batch: Value) -> None:
        rows = self._rows(batch)
        if self._program.centered:
            self._centring().move_offsets(self._probabilities, rows)
        learn: Learn = self._centring() if self._program.centered else _Step(self, epoch, rows)
        self._products.correlate(self._data(epoch, batch), self._visible, self._probabilities, rows, learn)

    def centre(self, epoch: Value, batch: Value) -> None:
        self._centring().apply(_Step(self, epoch, self._rows(batch)))

    def record(self, epoch: Value) -> None:
        """Add this group's squared errors so far to its own place in `errors`."""
        products, errors = self._products, lang.buffer("errors", self._sizes.type)
        total, is_leader = products.total(self._error.value)
        with lang.when(is_leader):
            errors[self._setting_index(epoch) * max(1, products.plan.groups_per_job) + products.member] += total
        self._error.value = 0

    def _up(self, source: States, batch: Value, draw: Draw | None, *, first_row: int | None) -> None:
        def activate(row: Value, unit: Value, total: Value) -> Value:
            chance = probability(total, unit, self._sizes.hidden)
            if first_row is not None:
                self._probabilities[row + first_row, unit] = chance
            return chance

        self._products.propagate(Direction.UP, source, self._rows(batch), activate, draw)

    def _down(self, source: States, epoch: Value, batch: Value, draw: Draw | None, *, is_measured: bool) -> None:
        visible, data = self._sizes.visible, self._data(epoch, batch)

        def activate(row: Value, unit: Value, total: Value) -> Value:
            chance = probability(total, unit, visible)
            if is_measured:
                miss = lang.select(unit < visible, data.at(row, lang.minimum(unit, visible)) - chance, 0)
                self._error.value += miss * miss
            return chance

        self._products.propagate(Direction.DOWN, source, self._rows(batch), activate, draw)
        if is_measured and self._products.plan.is_multi_launch:
            self.record(epoch)

    def _update(self, epoch: Value, batch: Value) -> Value:
        """Counted from the start of the launch."""
        first = lang.scalar("first_batch", I32)
        return epoch * (lang.scalar("stop_batch", I32) - first) + (batch - first)

    def _data(self, epoch: Value, batch: Value) -> States:
        return self._products.data(self._update(epoch, batch), binary=self._program.binary)

    def _rows(self, batch: Value) -> Value:
        size = self._sizes.batch
        return lang.constant(1, I32) if size == 1 else lang.minimum(lang.scalar("rows", I32) - batch * size, size)

    def _draw(self, into: Layer, epoch: Value, batch: Value, step: Operand) -> Draw:
        stream = StreamId.TRAIN_VISIBLE if into is self._visible else StreamId.TRAIN_HIDDEN
        steps = lang.scalar("first_step", I64) + self._update(epoch, batch).to(I64) * (self._k + 1) + step
        return Draw(into, stream, self._products.machine, steps)

    def _setting_index(self, epoch: Value) -> Value:
        return epoch * lang.scalar("jobs", I32) + self._products.machine

    def _centring(self) -> Centring:
        assert isinstance(self._products, GroupProducts)
        return Centring(self._products)


class _Step:
    """Moves parameters along their sums over a batch: velocity = momentum·velocity + rate·(mean - decay·weight)."""

    def __init__(self, phases: _Phases, epoch: Value, rows: Value) -> None:
        self._phases = phases
        self._rate = lang.buffer("rates", phases._sizes.type)[phases._setting_index(epoch)]
        self._per_row = 1 / rows.to(phases._sizes.type)
        self.ignores_zeros = (phases._decay == 0) & (phases._velocity is None)

    def __call__(self, visible: Value, hidden: list[Value], sums: list[Value]) -> None:
        phases, sizes = self._phases, self._phases._sizes
        parameters, velocity = phases._products.parameters, phases._velocity
        before = parameters.run(visible, hidden)
        speeds = None if velocity is None else velocity.run(visible, hidden)
        for k, (unit, total, weight) in enumerate(zip(hidden, sums, before, strict=True)):
            decay = lang.select((visible < sizes.visible) & (unit < sizes.hidden), phases._decay, 0)
            change = self._rate * (total * self._per_row - decay * weight)
            if velocity is not None and speeds is not None:
                velocity[visible, unit] = change = phases._momentum * speeds[k] + change
            parameters[visible, unit] = weight + change
