"""Float32 products on tensor cores, of matrices that a warp of 32 lanes holds in its registers.

Such a matrix is made of 8×8 blocks. Lane `4·r + c` holds entries (r, 2c) and (r, 2c + 1) of each, in operands and
results alike, so that one product feeds the next without any exchange.

Tensor cores read 11 bits of a number (TF32). Each is therefore split into two such parts, and three of the four partial
products are added, which is right to 2⁻²¹ of each term. They also round their sums towards zero,
so a long sum drifts: keep it to a few dozen blocks. Where `Target.has_tensor_cores` is false the same is done through
on-chip memory, which is slow and serves to test.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from ..builder import current
from ..control import Var, count
from ..ir import F32, U32
from ..team import _scratch, barrier
from ..values import Value, apply, constant, is_finite, lane, mad, select

WARP = 32
SIDE = 8  # of a block
_DROPPED = 1 << 13  # the last place that a tensor core reads

Block = list[Value]  # this lane's two entries


class Split(NamedTuple):
    """A block as an operand."""

    high: Block
    low: Block
    finite: Block  # `high`, as the other operand's low part meets it


def row_and_column() -> tuple[Value, Value]:
    """Of this lane's first entry in each block."""
    return (lane() >> 2) & 7, (lane() & 3) * 2


def split(block: Block, *, may_be_infinite: bool = False) -> Split:
    """An infinite entry gives NaN in a product, unless it is allowed for."""
    high = [((x.bits_as(U32) + _DROPPED // 2) & -_DROPPED).bits_as(F32) for x in block]
    low = [x - part for x, part in zip(block, high, strict=True)]
    if not may_be_infinite:
        return Split(high, low, high)
    return Split(
        [select(is_finite(part), part, x) for x, part in zip(block, high, strict=True)],
        [select(is_finite(part), rest, 0) for rest, part in zip(low, high, strict=True)],
        [select(is_finite(part), part, 0) for part in high],
    )


def products(
    left: Sequence[Sequence[Split]], rights: Sequence[Sequence[Split]], starts: Sequence[Sequence[Block]] = ()
) -> list[list[Block]]:
    """For each of `rights`, its start + `Σₖ left[k]·right[k]ᵀ`. A collective.

    Each `left[k]`, start and result is two blocks, one above the other. The small terms are added up apart, where they
    lose least and need not wait for the large ones.
    """
    multiply = _on_tensor_cores if current().target.has_tensor_cores else _through_memory
    zeros = [constant(0, F32)] * 4
    large, small = [[*upper, *lower] for upper, lower in starts] or [zeros] * len(rights), [zeros] * len(rights)
    for k, pair in enumerate(left):
        for sums, a, b in ((small, "low", "finite"), (large, "high", "high"), (small, "finite", "low")):
            for j, right in enumerate(rights):
                sums[j] = multiply(sums[j], [x for block in pair for x in getattr(block, a)], getattr(right[k], b))
    totals = [list(map(operator.add, *both)) for both in zip(large, small, strict=True)]
    return [[total[:2], total[2:]] for total in totals]


def _on_tensor_cores(sums: list[Value], left: list[Value], right: Block) -> list[Value]:
    """The instruction takes a lane's columns to be c and c + 4, but the order of a sum's terms does not matter."""
    whole = apply("mma", F32, left[0], left[2], left[1], left[3], *right, *sums)
    return [apply("part", F32, whole, attr=k) for k in range(4)]


def _through_memory(sums: list[Value], left: list[Value], right: Block) -> list[Value]:
    size, (row, column) = SIDE * SIDE, row_and_column()
    cells, first = _scratch(F32, 3 * size * current().lanes // WARP), (lane() >> 5) * (3 * size)
    for k, value in enumerate([*left, *right]):
        cells[first + row * SIDE + column + (k // 2 * size + k % 2)] = (value.bits_as(U32) & -_DROPPED).bits_as(F32)
    barrier()
    totals = [Var(value) for value in sums]
    for depth in count(0, SIDE):
        for k, total in enumerate(totals):
            a, b = row + k // 2 * SIDE, column + (2 * SIDE + k % 2)
            total.value = mad(cells[first + a * SIDE + depth], cells[first + b * SIDE + depth], total.value)
    barrier()
    return [total.value for total in totals]
