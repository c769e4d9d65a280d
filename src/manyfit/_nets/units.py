"""One row at a time through a small net whose weights stay in registers.

Lane j of the team owns unit j of every hidden layer, with that unit's incoming weights. Of the output layer it owns
the weights that leave its last unit, so the backward pass through that layer needs no exchange. Every lane keeps the
output biases.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import _lang as lang
from .._lang import Operand, Team, Value, Var, select
from .architecture import QUAD, Architecture, round_up
from .neurons import Judged, Neurons, Response
from .operands import Examples, Region
from .optimisers import Update

Cell = list[Var]  # a weight, and the optimiser's moments of it


class Trail(NamedTuple):
    """What the backward pass needs of the forward one."""

    signals: list[list[Value]]  # the inputs of each hidden layer
    responses: list[Response]
    judged: list[Judged]

    @property
    def loss(self) -> Value:
        return sum((each.loss for each in self.judged[1:]), self.judged[0].loss)


class Units:
    """`homes` are the net's weights in device memory and, for training, the optimiser's moments."""

    def __init__(self, architecture: Architecture, team: Team, net: Value, homes: Sequence[Region]) -> None:
        self._architecture, self._team = architecture, team
        self._neurons = Neurons(architecture, net)
        *self._hidden, self._last = architecture.layers

        def cells(count: int) -> list[Cell]:
            return [[Var(0, architecture.type) for _ in homes] for _ in range(count)]

        self._incoming = [cells(layer.inputs + 1) for layer in self._hidden]  # the last is the bias
        self._outgoing, self._biases = cells(self._last.outputs), cells(self._last.outputs)
        self._exchange = Region(lang.on_chip(architecture.type, team.size * team.per_group), team.place * team.size)
        for m, home in enumerate(homes):
            for cell, place in self._incoming_places():
                cell[m].value = home[place]
            count = round_up(self._last.outputs, QUAD)
            with lang.when(self._owns(self._last.inputs)):
                for cell, value in zip(self._outgoing, home.run(self._outgoing_start, count), strict=False):
                    cell[m].value = value
            for cell, value in zip(self._biases, home.run(self._last.bias, count), strict=False):
                cell[m].value = value

    def store(self, homes: Sequence[Region]) -> None:
        """Padding is left as it is."""
        for m, home in enumerate(homes):
            for cell, place in self._incoming_places():
                home[place] = cell[m].value
            with lang.when(self._owns(self._last.inputs)):
                for unit, cell in enumerate(self._outgoing):
                    home[self._outgoing_start + unit] = cell[m].value
            with lang.when(self._team.is_leader):
                for unit, cell in enumerate(self._biases):
                    home[self._last.bias + unit] = cell[m].value

    def forward(self, loss: str, examples: Examples, row: Value, weight: Value) -> Trail:
        team, signal = self._team, examples.x.columns(row, 0, self._architecture.sizes[0])
        if examples.is_weighted:
            signal = [select(weight != 0, value, 0) for value in signal]
        trail = Trail([], [], [])
        for layer, cells in zip(self._hidden, self._incoming, strict=True):
            if trail.responses:
                signal = self._from_all_lanes(trail.responses[-1].output, layer.inputs)
            total = dot([cell[0].value for cell in cells], signal)
            trail.signals.append(signal)
            trail.responses.append(
                self._neurons.hidden(layer, team.lane, total, may_be_padding=layer.outputs < team.size)
            )
        shares = team.sum([lang.rounded(cell[0].value * trail.responses[-1].output) for cell in self._outgoing])
        totals = [share + cell[0].value for share, cell in zip(shares, self._biases, strict=True)]
        judged = self._neurons.outputs(
            loss, lambda: range(len(totals)), totals.__getitem__, lambda unit: examples.target(row, unit)
        )
        trail.judged.extend(each for _, each in judged)
        return trail

    def learn(self, trail: Trail, deltas: Sequence[Value], update: Update) -> None:
        """One step of online backpropagation, from the output units' `deltas`."""

        def change(cell: Cell, delta: Value, signal: Operand) -> None:
            for variable, value in zip(cell, update([each.value for each in cell], delta, signal), strict=True):
                variable.value = value

        blame = dot([cell[0].value for cell in self._outgoing], deltas)
        for outgoing, bias, delta in zip(self._outgoing, self._biases, deltas, strict=True):
            change(outgoing, delta, trail.responses[-1].output)
            change(bias, delta, 1)
        for k, cells in reversed(list(enumerate(self._incoming))):
            delta = lang.rounded(trail.responses[k].slope * blame)
            if k:
                blame = lang.constant(0, delta.type)
                for unit, share in enumerate(self._team.sum([lang.rounded(c[0].value * delta) for c in cells[:-1]])):
                    blame = select(self._team.lane == unit, share, blame)
            for cell, signal in zip(cells[:-1], trail.signals[k], strict=True):
                change(cell, delta, signal)
            change(cells[-1], delta, 1)

    @property
    def _outgoing_start(self) -> Value:
        return self._team.lane * self._last.width + self._last.start

    def _owns(self, units: int) -> Value:
        return self._team.lane < units if units < self._team.size else lang.constant(True, lang.BOOL)

    def _incoming_places(self) -> Iterator[tuple[Cell, Value]]:
        for layer, cells in zip(self._hidden, self._incoming, strict=True):
            with lang.when(self._owns(layer.outputs)):
                for cell, k in zip(cells, [*range(layer.inputs), layer.depth], strict=True):
                    yield cell, self._team.lane + (layer.start + k * layer.width)

    def _from_all_lanes(self, value: Value, count: int) -> list[Value]:
        self._exchange[self._team.lane] = value
        lang.barrier()
        values = self._exchange.run(0, round_up(count, QUAD))[:count]
        lang.barrier()
        return values


def dot(weights: Sequence[Value], signal: Sequence[Value]) -> Value:
    """A weight beyond the signal's length is a bias. Several short chains of sums end sooner than one long one."""
    count = min(1 + len(signal) // 8, 4)
    chains = [lang.rounded(weights[k] * signal[k]) for k in range(count)]
    if len(weights) > len(signal):
        chains[0] = lang.mad(weights[0], signal[0], weights[-1])
    for k in range(count, len(signal)):
        chains[k % count] = lang.mad(weights[k], signal[k], chains[k % count])
    while len(chains) > 1:
        chains = [*chains[2:], chains[0] + chains[1]]
    return chains[0]
