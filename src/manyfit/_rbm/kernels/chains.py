"""Gibbs chains with fixed weights: sampling, and annealed importance sampling.

Annealing (Neal, 2001; Salakhutdinov and Murray, 2008) goes through machines whose weights and hidden biases are scaled
by β = t/T. At β = 0 only the visible biases are left, so Z₀ is known. Step t draws v at β = t/T, adds
log p*(v) at (t + 1)/T minus log p*(v) at t/T to its chain's log-weight, and draws h at (t + 1)/T.
The weights' mean is an unbiased estimate of Z/Z₀. With a `base`, β scales all the parameters, and the base's
biases are what is left at β = 0.

Random numbers: step t of the stream draws v and then h, and chain c is row c.
"""

from __future__ import annotations

from dataclasses import dataclass

from ... import _lang as lang
from ..._lang import F32, I8, I32, I64, Value
from ..maths.layout import UNKNOWN, Direction
from ..maths.units import probability, softplus
from .operands import Draw, Layer, StreamId
from .products.base import Products
from .program import Flow, Program

_STREAMS = (
    (StreamId.SAMPLE_VISIBLE, StreamId.SAMPLE_HIDDEN),
    (StreamId.ANNEAL_VISIBLE, StreamId.ANNEAL_HIDDEN),
    (StreamId.MODE_VISIBLE, StreamId.MODE_HIDDEN),
)


@dataclass(frozen=True)
class Gibbs(Program):
    """A launch takes the steps from `first_step` to `stop_step`, from the hidden states in `hidden`."""

    anneals: bool = False
    has_base: bool = False
    has_given: bool = False
    has_start: bool = False  # step 0 draws v from the user's rows
    has_fixed_weights = True

    def phases(self, products: Products) -> _Phases:
        return _Phases(self, products)

    def sequence(self, flow: Flow) -> None:
        for step in flow.loop(flow.number("first_step"), flow.number("stop_step")):
            flow.run("down", step=step)
            flow.run("up", step=step)
        if self.anneals:
            flow.barrier()
            flow.run("add_up")


class _Phases:
    def __init__(self, program: Gibbs, products: Products) -> None:
        self._program = program
        self._products = products
        self._sizes = sizes = products.sizes
        self._visible, self._hidden = products.layer("visible", sizes.visible), products.layer("hidden", sizes.hidden)
        self._first_row = products.block * sizes.batch
        self._rows = lang.minimum(lang.scalar("chains", I32) - self._first_row, sizes.batch)
        self._terms = products.matrix("terms", sizes.batch, products.job, is_scratch=True)
        self.outlasting = self._visible, self._hidden

    def down(self, step: Value) -> None:
        products, visible = self._products, self._sizes.visible

        def activate(row: Value, unit: Value, total: Value) -> Value:
            inside = lang.minimum(unit, visible - 1)
            if self._program.has_base:
                total = self._base(inside) + self._beta(step) * total
            elif self._program.anneals:
                bias = products.parameters[inside, self._sizes.hidden]
                total = bias + self._beta(step) * (total - bias)
            chance = probability(total, unit, visible)
            if self._program.has_start:
                first = lang.buffer("start", F32).get(self._row_of("start", row) + inside, step == 0)
                chance = lang.select((step == 0) & (unit < visible), first.to(total.type), chance)
            if self._program.has_given:
                known = lang.buffer("given", I8)[self._row_of("given", row) + inside].to(I32)
                chance = lang.select((known == UNKNOWN) | (unit >= visible), chance, known.to(total.type))
            return chance

        products.propagate(Direction.DOWN, self._hidden, self._rows, activate, self._draw(self._visible, step))

    def up(self, step: Value) -> None:
        visible, hidden = self._sizes.visible, self._sizes.hidden

        def activate(row: Value, unit: Value, total: Value) -> Value:
            if self._program.anneals:
                before, total = total * self._beta(step), total * self._beta(step + 1)
                linear = total - before  # the constant unit's input is the visible biases' share
                if self._program.has_base:
                    bias = self._base(visible + lang.minimum(unit, hidden - 1))
                    before, total = bias + before, bias + total
                gain = softplus(total) - softplus(before)
                so_far = lang.select(step == lang.scalar("first_step", I32), 0, self._terms[row, unit])
                self._terms[row, unit] = so_far + (
                    lang.select(unit < hidden, gain, linear) if self._program.has_base else gain
                )
            return probability(total, unit, hidden)

        self._products.propagate(Direction.UP, self._visible, self._rows, activate, self._draw(self._hidden, step))

    def add_up(self) -> None:
        def store(row: Value, total: Value) -> None:
            lang.buffer("log_weights", total.type)[self._products.job.to(I64) * self._sizes.batch + row] = total

        self._products.sum_rows(self._terms, self._rows, self._sizes.hidden + self._program.has_base, store)

    def _row_of(self, name: str, row: Value) -> Value:
        """Where a chain's row begins in one of the user's arrays."""
        start = self._products.machine * lang.scalar(f"{name}_machine", I64)
        return start + (self._first_row + row) * lang.scalar(f"{name}_row", I64)

    def _base(self, unit: Value) -> Value:
        start = self._products.machine.to(I64) * (self._sizes.visible + self._sizes.hidden)
        return lang.buffer("base", self._sizes.type)[start + unit]

    def _beta(self, step: Value) -> Value:
        return step.to(self._sizes.type) * lang.scalar("beta_step", self._sizes.type)

    def _draw(self, into: Layer, step: Value) -> Draw:
        stream = _STREAMS[self._program.anneals + self._program.has_base][into is self._hidden]
        machine = self._products.machine
        model = lang.buffer("streams", I32)[machine] if self._program.has_base else machine
        return Draw(into, stream, model, step, self._first_row)
