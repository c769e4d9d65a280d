"""One row at a time through a small net whose weights stay in registers.

Lane j of the team owns units j, j + size, … of every hidden layer, with their incoming weights. Of the output layer it
owns the weights that leave its last units, so the backward pass through that layer needs no exchange. Every lane keeps
the output biases.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import Operand, Team, Value, Var, select
from ..._sizes import ceil_div, round_up
from ..maths.architecture import QUAD, Architecture
from ..maths.neurons import Neurons, Response, Scored
from ..maths.optimisers import Update
from .operands import Examples, Region

Cell = list[Var]  # a weight, and the optimiser's moments of it


class Tape(NamedTuple):
    """What the backward pass needs of the forward one."""

    signals: list[list[Value]]  # the inputs of each hidden layer
    responses: list[list[Response]]  # of this lane's units in each
    scored: list[Scored]

    @property
    def loss(self) -> Value:
        return sum((each.loss for each in self.scored[1:]), self.scored[0].loss)


class Units:
    """`homes` are the net's weights in device memory and, for training, the optimiser's moments."""

    def __init__(self, architecture: Architecture, team: Team, net: Value, homes: Sequence[Region]) -> None:
        self._architecture, self._team = architecture, team
        self._neurons = Neurons(architecture, net)
        *self._hidden, self._last = architecture.layers

        def cells(count: int) -> list[Cell]:
            return [[Var(0, architecture.type) for _ in homes] for _ in range(count)]

        counts = [ceil_div(layer.outputs, team.size) for layer in self._hidden]
        self._incoming = [  # for each layer and unit; the last is the bias
            [cells(layer.inputs + 1) for _ in range(count)] for layer, count in zip(self._hidden, counts, strict=True)
        ]
        self._outgoing, self._biases = [cells(self._last.outputs) for _ in range(counts[-1])], cells(self._last.outputs)
        room = team.size * max(counts)
        self._exchange = Region(lang.on_chip(architecture.type, room * team.per_group), team.place * room)
        for m, home in enumerate(homes):
            for cell, place in self._incoming_places():
                cell[m].value = home[place]
            for line, first in self._output_lines(lang.constant(True, lang.BOOL)):
                for cell, value in zip(line, home.run(first, round_up(len(line), QUAD)), strict=False):
                    cell[m].value = value

    def store(self, homes: Sequence[Region]) -> None:
        """Padding is left as it is."""
        for m, home in enumerate(homes):
            for cell, place in self._incoming_places():
                home[place] = cell[m].value
            for line, first in self._output_lines(self._team.is_leader):
                for unit, cell in enumerate(line):
                    home[first + unit] = cell[m].value

    def forward(self, loss: str, examples: Examples, row: Value, weight: Value) -> Tape:
        team, signal = self._team, examples.x.columns(row, 0, self._architecture.sizes[0])
        if examples.is_weighted:
            signal = [select(weight != 0, value, 0) for value in signal]
        tape = Tape([], [], [])
        for layer, units in zip(self._hidden, self._incoming, strict=True):
            if tape.responses:
                signal = self._from_all_lanes([each.output for each in tape.responses[-1]], layer.inputs)
            tape.signals.append(signal)
            tape.responses.append([])
            for first, cells in zip(range(0, layer.outputs, team.size), units, strict=True):
                total, is_short = dot(_weights(cells), signal), first + team.size > layer.outputs
                response = self._neurons.hidden(layer, team.lane + first, total, may_be_padding=is_short)
                tape.responses[-1].append(response)
        shares = self._through(self._outgoing, [each.output for each in tape.responses[-1]])
        totals = [share + bias for share, bias in zip(shares, _weights(self._biases), strict=True)]
        outputs, target = partial(range, len(totals)), partial(examples.target, row)
        tape.scored.extend(each for _, each in self._neurons.outputs(loss, outputs, totals.__getitem__, target))
        return tape

    def learn(self, tape: Tape, deltas: Sequence[Value], update: Update) -> None:
        """One step of online backpropagation, from the output units' `deltas`."""

        def change(cell: Cell, delta: Value, signal: Operand) -> None:
            for variable, value in zip(cell, update([each.value for each in cell], delta, signal), strict=True):
                variable.value = value

        errors = [dot(_weights(line), deltas) for line in self._outgoing]
        signals: list[Operand] = [*(each.output for each in tape.responses[-1]), 1]
        for line, signal in zip([*self._outgoing, self._biases], signals, strict=True):
            for cell, delta in zip(line, deltas, strict=True):
                change(cell, delta, signal)
        for k, units in reversed(list(enumerate(self._incoming))):
            deltas = [lang.no_fuse(each.slope * error) for each, error in zip(tape.responses[k], errors, strict=True)]
            if k:
                errors = [lang.constant(0, deltas[0].type)] * len(self._incoming[k - 1])
                for unit, share in enumerate(self._through([cells[:-1] for cells in units], deltas)):
                    own, lane = divmod(unit, self._team.size)
                    errors[own] = select(self._team.lane == lane, share, errors[own])
            signals = [*tape.signals[k], 1]
            for cells, delta in zip(units, deltas, strict=True):
                for cell, signal in zip(cells, signals, strict=True):
                    change(cell, delta, signal)

    def _through(self, lines: Sequence[Sequence[Cell]], factors: Sequence[Value]) -> list[Value]:
        """The sum, over the whole team's units, of each one's line of weights times its factor."""
        return self._team.sum([dot(_weights(column), factors) for column in zip(*lines, strict=True)])

    def _own_units(self, count: int) -> Iterator[tuple[int, Value]]:
        """Loop over those of `count` units that this lane owns: each one's place in the lane, and its number."""
        for own, first in enumerate(range(0, count, self._team.size)):
            unit = self._team.lane + first
            with lang.when(unit < count if first + self._team.size > count else lang.constant(True, lang.BOOL)):
                yield own, unit

    def _incoming_places(self) -> Iterator[tuple[Cell, Value]]:
        for layer, units in zip(self._hidden, self._incoming, strict=True):
            for own, unit in self._own_units(layer.outputs):
                for cell, k in zip(units[own], [*range(layer.inputs), layer.depth], strict=True):
                    yield cell, unit + (layer.start + k * layer.width)

    def _output_lines(self, has_biases: Value) -> Iterator[tuple[list[Cell], Operand]]:
        for own, unit in self._own_units(self._last.inputs):
            yield self._outgoing[own], unit * self._last.width + self._last.start
        with lang.when(has_biases):
            yield self._biases, self._last.bias

    def _from_all_lanes(self, values: Sequence[Value], count: int) -> list[Value]:
        for own, value in enumerate(values):
            self._exchange[self._team.lane + own * self._team.size] = value
        lang.barrier()
        values = self._exchange.run(0, round_up(count, QUAD))[:count]
        lang.barrier()
        return values


def _weights(cells: Sequence[Cell]) -> list[Value]:
    return [cell[0].value for cell in cells]


def dot(weights: Sequence[Value], signal: Sequence[Value]) -> Value:
    """A weight beyond the signal's length is a bias. Several short chains of sums end sooner than one long one."""
    count = min(1 + len(signal) // 8, 4)
    chains = [lang.no_fuse(weights[k] * signal[k]) for k in range(count)]
    if len(weights) > len(signal):
        chains[0] = lang.mad(weights[0], signal[0], weights[-1])
    for k in range(count, len(signal)):
        chains[k % count] = lang.mad(weights[k], signal[k], chains[k % count])
    while len(chains) > 1:
        chains = [*chains[2:], chains[0] + chains[1]]
    return chains[0]
