"""Any shape, strides and axes as the few axes that a kernel walks.

An axis has a stride for each operand, and as two further operands for the output and the index that argmax reports.
Axes may be reordered, reversed and joined freely as long as all operands follow.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._arrays import fold_axes

OUT, INDEX = -2, -1
_LONG_ENOUGH = 256  # reducing this many values first leaves few states for the second pass


class Axis(NamedTuple):
    length: int
    strides: tuple[int, ...]

    @property
    def is_reduced(self) -> bool:
        return self.strides[OUT] == 0

    @property
    def reach(self) -> int:
        """How far one step goes through the operands' memory."""
        return sum(map(abs, self.strides[:OUT]))


class Layout(NamedTuple):
    """One pass: a slice along `reduced` for each place in `kept`, whose last axis is the fastest in memory."""

    kept: tuple[Axis, ...]
    reduced: Axis

    @property
    def slices(self) -> int:
        return math.prod(axis.length for axis in self.kept)


def forwards(axes: Sequence[Axis]) -> tuple[list[Axis], list[int]]:
    """Reverse what the first operand walks backwards, unless an index counts along it. Also each one's new start."""
    starts = [0] * len(axes[0].strides)
    turned = []
    for length, strides in axes:
        if strides[0] < 0 and not strides[INDEX] and length:
            starts = [start + (length - 1) * stride for start, stride in zip(starts, strides, strict=True)]
            strides = tuple(-stride for stride in strides)
        turned.append(Axis(length, strides))
    return turned, starts


def folded(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that cover the same places, slowest first. Those of length one are dropped."""
    if not axes:
        return []
    lengths, strides = zip(*sorted(axes, key=lambda axis: -axis.reach), strict=True)
    lengths, by_operand = fold_axes(lengths, list(zip(*strides, strict=True)))
    return [axis for axis in map(Axis, lengths, zip(*by_operand, strict=True)) if axis.length != 1]


def first_pass(axes: Sequence[Axis], long_enough: int = _LONG_ENOUGH) -> tuple[Axis, list[Axis], list[Axis]]:
    """The axis to reduce first, the other reduced axes, which the second pass takes, and the kept ones."""
    still = (0,) * len(axes[0].strides)
    kept = folded([axis for axis in axes if not axis.is_reduced])
    if any(axis.length == 0 for axis in axes):
        return Axis(0, still), [], kept
    reduced = folded([axis for axis in axes if axis.is_reduced]) or [Axis(1, still)]
    chosen = max(range(len(reduced)), key=lambda k: (min(reduced[k].length, long_enough), k))
    return reduced.pop(chosen), reduced, kept


def layout_of(kept: Sequence[Axis], reduced: Axis) -> Layout:
    return Layout(tuple(folded(kept)) or (Axis(1, (0,) * len(reduced.strides)),), reduced)
