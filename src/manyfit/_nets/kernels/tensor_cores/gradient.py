"""A warp's backward pass, and the gradient that it adds up.

The gradient sums over rows, so its operands are the signals and deltas transposed, by a turn through on-chip memory.
"""

import operator
from collections.abc import Sequence
from itertools import chain

from .... import _lang as lang
from ...._lang import F32, Team, Var, select
from ...._lang.tensor_cores.tf32 import SIDE, products, row_and_column, split
from ...maths.architecture import Architecture, Layer, blocks_in
from ...maths.optimisers import Update
from ..operands import Region, apply_update
from .blocks import AREA, BlockedNet, Blocks
from .warps import NEIGHBOURS, Signals, Tape, entrywise


class Gradient:
    """That of one batch, in registers: the weights' in their own blocks, and the biases' in shares of a row."""

    def __init__(self, architecture: Architecture, weights: BlockedNet, scratch: Blocks) -> None:
        self._layers, self._weights, self._scratch = architecture.layers, weights, scratch
        self._blocks = [[Var(0, F32), Var(0, F32)] for _ in range(architecture.blocks)]
        self._biases = [[Var(0, F32) for _ in range(blocks_in(layer.outputs))] for layer in self._layers]

    @staticmethod
    def scratch(architecture: Architecture) -> Blocks:
        return Blocks(Region(lang.on_chip(F32, 2 * blocks_in(max(architecture.sizes)) * AREA)))

    def add(self, tape: Tape, deltas: Signals) -> None:
        """From the output units' deltas."""
        for layer in reversed(self._layers):
            self._add_layer(layer, tape.signals[layer.number], deltas)
            if layer.number:
                columns = zip(*self._weights.numbers(layer), strict=True)
                rights = [[split(self._weights.blocks.transposed(number)) for number in column] for column in columns]
                errors = products([[split(block) for block in pair] for pair in deltas], rights)
                deltas = entrywise(operator.mul, tape.slopes[layer.number - 1], errors)

    def apply(self, arrays: Sequence[BlockedNet], update: Update) -> None:
        """`arrays` are the weights and the optimiser's moments."""
        lang.barrier()
        for number, gradients in enumerate(self._blocks):
            cells = zip(*(array.blocks[number] for array in arrays), strict=True)
            changed = [update(cell, gradient.value, 1) for cell, gradient in zip(cells, gradients, strict=True)]
            for array, block in zip(arrays, zip(*changed, strict=True), strict=True):
                array.blocks[number] = block
        team = Team(NEIGHBOURS)
        totals = team.sum([share.value for layer in self._biases for share in layer])
        for first in range(0, len(totals), NEIGHBOURS):  # neighbours take a block's biases each
            own, place = totals[first], (team.lane + first) * SIDE + row_and_column()[0]
            for k, total in enumerate(totals[first + 1 : first + NEIGHBOURS], 1):
                own = select(team.lane == k, total, own)
            with lang.when(team.lane + first < len(totals)):
                apply_update([array.biases for array in arrays], [place], [own], update)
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
