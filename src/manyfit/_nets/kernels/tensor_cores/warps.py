"""Sixteen rows through a small net in a warp's registers, with the products on tensor cores.

A layer's signals are two blocks high (`tf32`), and its results are laid out as the next layer takes them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from .... import _lang as lang
from ...._lang import F32, Team, Value, Var, select
from ...._lang.tensor_cores.tf32 import SIDE, Block, products, row_and_column, split
from ...maths.architecture import Architecture, Layer
from ...maths.neurons import Neurons, Response, Scored, Sharing
from ..operands import Examples
from .blocks import BlockedNet

ROWS = 2 * SIDE
NEIGHBOURS = 4  # lanes that share a row of a block

Signals = list[list[Block]]  # for each eight units, the upper block and the lower


class Tape(NamedTuple):
    """What the backward pass needs of the forward one."""

    signals: list[Signals]  # each layer's inputs
    slopes: list[Signals]  # of the hidden layers
    sums: Signals  # of the output units


def entrywise(function: Callable[..., Any], *operands: Any) -> Any:
    """`function` of each entry of some Signals."""
    return [
        [list(map(function, *blocks)) for blocks in zip(*pairs, strict=True)] for pairs in zip(*operands, strict=True)
    ]


def own_rows(top: Value) -> list[Value]:
    """This lane's two of the sixteen rows from `top` on."""
    return [top + row_and_column()[0] + half * SIDE for half in range(2)]


def load_inputs(examples: Examples, inputs: int, rows: Sequence[Value]) -> Signals:
    def block(row: Value, left: int) -> Block:
        first, run = row_and_column()[1] + left, min(examples.x.run, 2)
        if left + SIDE <= inputs:
            return examples.x.columns(row, first, 2)
        loaded = [
            (first + k, examples.x.columns(row, lang.minimum(first + k, inputs - run), run)) for k in range(0, 2, run)
        ]
        return [select(column < inputs, value, 0) for column, values in loaded for value in values]

    return [[block(row, left) for row in rows] for left in range(0, inputs, SIDE)]


class Prefetched:
    """Inputs that are loaded a tile ahead, so that they arrive while the warp works."""

    def __init__(self, first: Signals) -> None:
        self._inputs = entrywise(Var, first)

    def exchange(self, following: Signals) -> Signals:
        present: Signals = entrywise(lambda variable: variable.value, self._inputs)
        entrywise(lambda variable, value: setattr(variable, "value", value), self._inputs, following)
        return present


class Warp:
    def __init__(self, architecture: Architecture, net: Value, weights: BlockedNet) -> None:
        self._layers, self._weights = architecture.layers, weights
        self._neurons = Neurons(architecture, net)

    def forward(self, inputs: Signals) -> Tape:
        signals, slopes = [inputs], []
        for layer in self._layers[:-1]:
            responses = [
                [[self._hidden(layer, down, k, total) for k, total in enumerate(block)] for block in pair]
                for down, pair in enumerate(self._sums(layer, signals[-1]))
            ]
            signals.append(entrywise(lambda each: each.output, responses))
            slopes.append(entrywise(lambda each: each.slope, responses))
        return Tape(signals, slopes, self._sums(self._layers[-1], signals[-1]))

    def score(
        self, loss: str, tape: Tape, half: int, examples: Examples, row: Value
    ) -> Iterator[tuple[Value, Value, Scored]]:
        """This lane's output units in its upper or lower row: each one's number, whether it exists, and its results."""
        count, column = self._layers[-1].outputs, row_and_column()[1]
        totals = [total for pair in tape.sums for total in pair[half]]
        units = [column + (k // 2 * SIDE + k % 2) for k in range(len(totals))]
        places = [k for k in range(len(totals)) if k // 2 * SIDE + k % 2 < count]
        sharing = Sharing(Team(NEIGHBOURS), lambda k: units[k] < count)

        def target(k: int) -> Value:
            return examples.target(row, lang.minimum(units[k], count - 1))

        for k, scored in self._neurons.outputs(loss, partial(iter, places), totals.__getitem__, target, sharing):
            yield units[k], units[k] < count, scored

    def output_deltas(
        self, loss: str, examples: Examples, rows: Sequence[Value], weights: Sequence[Value]
    ) -> tuple[Tape, Value, Signals]:
        """Go forward; also this lane's share of the weighted loss, and the output units' weighted deltas.

        A row without weight is read as zeros, whatever it holds.
        """
        inputs, zero = load_inputs(examples, self._layers[0].inputs, rows), lang.constant(0, F32)
        if examples.is_weighted:
            counts = [[[weight != 0] * 2 for weight in weights]] * len(inputs)
            inputs = entrywise(lambda is_counted, x: select(is_counted, x, 0), counts, inputs)
        tape, cost, lines = self.forward(inputs), zero, []
        for half, (row, weight) in enumerate(zip(rows, weights, strict=True)):
            line = []
            for _, exists, scored in self.score(loss, tape, half, examples, row):
                cost += select(exists & (weight != 0), scored.loss * weight, 0)
                line.append(select(exists & (weight != 0), scored.delta * weight, 0))
            lines.append([*line, zero])
        return tape, cost, [[line[2 * k : 2 * k + 2] for line in lines] for k in range(len(tape.sums))]

    def _hidden(self, layer: Layer, down: int, k: int, total: Value) -> Response:
        unit = row_and_column()[1] + (down * SIDE + k)
        return self._neurons.hidden(layer, unit, total, may_be_padding=(down + 1) * SIDE > layer.outputs)

    def _sums(self, layer: Layer, signals: Signals) -> Signals:
        left = [[split(block, may_be_infinite=not layer.number) for block in pair] for pair in signals]
        numbers = self._weights.numbers(layer)
        rights = [[self._weights.operand(number) for number in row] for row in numbers]
        return products(left, rights, [[self._weights.bias(layer, down)] * 2 for down in range(len(numbers))])
