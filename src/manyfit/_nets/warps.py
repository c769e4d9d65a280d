"""Sixteen rows through a small net and back in a warp's registers, with the products on tensor cores.

A layer's signals are two blocks high (`_lang.fragments`), and its results are laid out as the next layer takes them.
Only the gradient, which sums over the rows, needs blocks transposed, and they take a turn through on-chip memory.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from .. import _lang as lang
from .._lang import F32, Team, Value, Var, select
from .._lang.fragments import SIDE, Block, products, row_and_column, split
from .architecture import Architecture, Layer, blocks_in
from .blocks import AREA, BlockedNet, Blocks
from .neurons import Judged, Neurons, Response, Sharing
from .operands import Examples, Region
from .optimisers import Update

ROWS = 2 * SIDE
_NEIGHBOURS = 4  # lanes that share a row of a block

Signals = list[list[Block]]  # for each eight units, the upper block and the lower


class Trail(NamedTuple):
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


class Coming:
    """Inputs that are loaded a tile ahead, so that they arrive while the warp works."""

    def __init__(self, first: Signals) -> None:
        self._inputs = entrywise(Var, first)

    def exchange(self, following: Signals) -> Signals:
        present: Signals = entrywise(lambda variable: variable.value, self._inputs)
        entrywise(lambda variable, value: setattr(variable, "value", value), self._inputs, following)
        return present


class Warp:
    """`holds` keeps the weights in registers; they must not change then."""

    def __init__(self, architecture: Architecture, net: Value, weights: BlockedNet, *, holds: bool = False) -> None:
        self._layers, self._weights = architecture.layers, weights
        self._neurons = Neurons(architecture, net)
        self._held = {number: weights.operand(number) for number in range(architecture.blocks * holds)}

    def forward(self, inputs: Signals) -> Trail:
        signals, slopes = [inputs], []
        for layer in self._layers[:-1]:
            responses = [
                [[self._hidden(layer, down, k, total) for k, total in enumerate(block)] for block in pair]
                for down, pair in enumerate(self._sums(layer, signals[-1]))
            ]
            signals.append(entrywise(lambda each: each.output, responses))
            slopes.append(entrywise(lambda each: each.slope, responses))
        return Trail(signals, slopes, self._sums(self._layers[-1], signals[-1]))

    def judge(
        self, loss: str, trail: Trail, half: int, examples: Examples, row: Value
    ) -> Iterator[tuple[Value, Value, Judged]]:
        """This lane's output units in its upper or lower row: each one's number, whether it exists, and its results."""
        count, column = self._layers[-1].outputs, row_and_column()[1]
        totals = [total for pair in trail.sums for total in pair[half]]
        units = [column + (k // 2 * SIDE + k % 2) for k in range(len(totals))]
        places = [k for k in range(len(totals)) if k // 2 * SIDE + k % 2 < count]
        sharing = Sharing(Team(_NEIGHBOURS), lambda k: units[k] < count)

        def target(k: int) -> Value:
            return examples.target(row, lang.minimum(units[k], count - 1))

        for k, judged in self._neurons.outputs(loss, partial(iter, places), totals.__getitem__, target, sharing):
            yield units[k], units[k] < count, judged

    def _hidden(self, layer: Layer, down: int, k: int, total: Value) -> Response:
        unit = row_and_column()[1] + (down * SIDE + k)
        return self._neurons.hidden(layer, unit, total, may_be_padding=(down + 1) * SIDE > layer.outputs)

    def _sums(self, layer: Layer, signals: Signals) -> Signals:
        left = [[split(block, may_be_infinite=not layer.number) for block in pair] for pair in signals]
        numbers = self._weights.numbers(layer)
        rights = [[self._held.get(number) or self._weights.operand(number) for number in row] for row in numbers]
        return products(left, rights, [[self._weights.bias(layer, down)] * 2 for down in range(len(numbers))])


class Gradient:
    """That of one batch, in registers: the weights' in their own blocks, and the biases' in shares of a row."""

    def __init__(self, architecture: Architecture, weights: BlockedNet, scratch: Blocks) -> None:
        self._layers, self._weights, self._scratch = architecture.layers, weights, scratch
        self._blocks = [[Var(0, F32), Var(0, F32)] for _ in range(architecture.blocks)]
        self._biases = [[Var(0, F32) for _ in range(blocks_in(layer.outputs))] for layer in self._layers]

    @staticmethod
    def scratch(architecture: Architecture) -> Blocks:
        return Blocks(Region(lang.on_chip(F32, 2 * blocks_in(max(architecture.sizes)) * AREA)))

    def add(self, trail: Trail, deltas: Signals) -> None:
        """From the output units' deltas."""
        for layer in reversed(self._layers):
            self._add_layer(layer, trail.signals[layer.number], deltas)
            if layer.number:
                columns = zip(*self._weights.numbers(layer), strict=True)
                rights = [[split(self._weights.blocks.transposed(number)) for number in column] for column in columns]
                blames = products([[split(block) for block in pair] for pair in deltas], rights)
                deltas = entrywise(operator.mul, trail.slopes[layer.number - 1], blames)

    def apply(self, arrays: Sequence[BlockedNet], update: Update) -> None:
        """`arrays` are the weights and the optimiser's moments."""
        lang.barrier()
        for number, gradients in enumerate(self._blocks):
            cells = zip(*(array.blocks[number] for array in arrays), strict=True)
            changed = [update(cell, gradient.value, 1) for cell, gradient in zip(cells, gradients, strict=True)]
            for array, block in zip(arrays, zip(*changed, strict=True), strict=True):
                array.blocks[number] = block
        team = Team(_NEIGHBOURS)
        totals = team.sum([share.value for layer in self._biases for share in layer])
        for first in range(0, len(totals), _NEIGHBOURS):  # neighbours take a block's biases each
            own, place = totals[first], (team.lane + first) * SIDE + row_and_column()[0]
            for k, total in enumerate(totals[first + 1 : first + _NEIGHBOURS], 1):
                own = select(team.lane == k, total, own)
            with lang.when(team.lane + first < len(totals)):
                for array, value in zip(arrays, update([a.biases[place] for a in arrays], own, 1), strict=True):
                    array.biases[place] = value
        lang.barrier()

    def _add_layer(self, layer: Layer, signals: Signals, deltas: Signals) -> None:
        turned = self._transposed(deltas)
        for share, (upper, lower) in zip(self._biases[layer.number], turned, strict=True):
            share.value += (upper[0] + upper[1]) + (lower[0] + lower[1])
        rights = [[split(block) for block in pair] for pair in self._transposed(signals)]
        numbers, zeros = self._weights.numbers(layer), [lang.constant(0, F32)] * 2
        for top in range(0, len(turned), 2):  # sixteen units, of which the last eight may be missing
            pairs = [*turned[top : top + 2], [zeros, zeros]][:2]
            totals = [
                [self._blocks[number] for number in column] for column in zip(*numbers[top : top + 2], strict=True)
            ]
            starts = [[*([each.value for each in block] for block in column), zeros][:2] for column in totals]
            found = products([[split(pair[half]) for pair in pairs] for half in range(2)], rights, starts)
            for column, blocks in zip(totals, found, strict=True):
                for variable, value in zip(chain(*column), chain(*blocks), strict=False):
                    variable.value = value

    def _transposed(self, signals: Signals) -> Signals:
        lang.barrier()
        for number, block in enumerate(block for pair in signals for block in pair):
            self._scratch[number] = block
        lang.barrier()
        return [[self._scratch.transposed(2 * k + half) for half in range(2)] for k in range(len(signals))]
