"""What is computed row by row with no random number: hidden probabilities, reconstructions and free energies."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from ... import _lang as lang
from ..._lang import I32, I64, Value
from ..maths.layout import Direction, octets
from ..maths.units import probability, softplus
from .operands import Reals
from .products.base import Products
from .program import Flow, Program


class Output(Enum):
    HIDDEN = "p(h|v)"
    RECONSTRUCTION = "p(v|h), with p(h|v) for h"
    FREE_ENERGY = "-log Σₕ exp(-E(v, h))"
    LOG_LIKELIHOOD = "minus the free energy, minus log Z"


@dataclass(frozen=True)
class Map(Program):
    output: Output
    binary: bool

    def phases(self, products: Products) -> _Phases:
        return _Phases(self, products)

    def sequence(self, flow: Flow) -> None:
        flow.run("up")
        if self.output is not Output.HIDDEN:
            flow.run("down" if self.output is Output.RECONSTRUCTION else "add_up")


class _Phases:
    outlasting = ()  # all results go straight to memory

    def __init__(self, program: Map, products: Products) -> None:
        self._output = program.output
        self._products = products
        self._sizes = sizes = products.sizes
        self._data = products.data(products.block, binary=program.binary)
        self._first_row = (lang.scalar("first_batch", I32) + products.block) * sizes.batch
        self._rows = lang.minimum(lang.scalar("rows", I32) - self._first_row, sizes.batch)
        self._hidden = Reals("between", sizes, sizes.hidden, products.job)
        self._terms = products.matrix("terms", sizes.batch, products.job, is_scratch=True)

    def up(self) -> None:
        hidden = self._sizes.hidden

        def activate(row: Value, unit: Value, total: Value) -> Value:
            chance = probability(total, unit, hidden)
            if self._output is Output.HIDDEN:
                self._put(row, unit, hidden, chance)
            elif self._output is Output.RECONSTRUCTION:
                with lang.when(unit < 8 * octets(hidden)):
                    self._hidden.put(row, unit, chance)
            else:  # the constant unit's input is the visible biases' share
                self._terms[row, unit] = lang.select(unit < hidden, softplus(total), total)
            return chance

        self._products.propagate(Direction.UP, self._data, self._rows, activate)

    def down(self) -> None:
        def activate(row: Value, unit: Value, total: Value) -> Value:
            self._put(row, unit, self._sizes.visible, chance := probability(total, unit, self._sizes.visible))
            return chance

        self._products.propagate(Direction.DOWN, self._hidden, self._rows, activate)

    def add_up(self) -> None:
        def finish(row: Value, total: Value) -> None:
            log_z = lang.buffer("log_z", total.type)[self._products.machine]
            self._put(row, lang.constant(0, I32), 1, -total if self._output is Output.FREE_ENERGY else total - log_z)

        self._products.sum_rows(self._terms, self._rows, self._sizes.hidden + 1, finish)

    def _put(self, row: Value, column: Value, columns: int, value: Value) -> None:
        place = self._products.machine.to(I64) * lang.scalar("rows", I32) + (self._first_row + row)
        with lang.when(column < columns):
            lang.buffer("out", value.type)[place * columns + column] = value
