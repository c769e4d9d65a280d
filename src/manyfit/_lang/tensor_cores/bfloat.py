"""Exact products of float32 numbers on tensor cores, by way of bfloat16.

A bfloat16 is the upper half of a float32, so three of them add up to any float32 without error, and a zero or a one
needs only one. Where one factor is binary this takes three quarters of the time of `fragments`, and drops no bit.

A warp multiplies 16×32 by 32×8. Lane `4·r + c` holds the eight terms from 8c on of the left matrix's rows 2r and
2r + 1, and of the right matrix's column r. Of the product it gets those two rows, in columns 2c and 2c + 1.
"""

from collections.abc import Sequence

from ..builder import current
from ..control import Var, count
from ..ir import F32, U32
from ..team import _scratch, barrier
from ..values import Value, apply, constant, lane, mad

Octet = Sequence[Value]  # eight bfloat16 in four uint32: word k has term k in its lower half, and k + 4 in its upper
Left = Sequence[Sequence[Value]]  # of a lane: for each part two operands of four uint32, in the instruction's order

PARTS = 3
_UPPER = 0xFFFF0000
_ONE = 0x3F80


def split(eight: Sequence[Value]) -> list[Octet]:
    """The parts of eight float32, the largest first. An infinity becomes NaN."""
    parts: list[Octet] = []
    for _ in range(PARTS):
        bits = [value.bits_as(U32) for value in eight]
        parts.append([upper_halves(bits[k], bits[k + 4]) for k in range(4)])
        eight = [value - (word & _UPPER).bits_as(F32) for value, word in zip(eight, bits, strict=True)]
    return parts


def upper_halves(low: Value, high: Value) -> Value:
    if current().target.has_tensor_cores:  # one instruction, which the compiler does not find
        return apply("upper_halves", U32, low, high)
    return (low >> 16) | (high & _UPPER)


def from_byte(byte: Value) -> Octet:
    """The bits of a uint32 below 256, as zeros and ones."""
    spread = byte * 0x1001
    return [(spread & (0x10001 << k)) * (_ONE >> k) for k in range(4)]


def from_bits(words: Sequence[Value]) -> Octet:
    """Bits 0 and 16 of four uint32, as zeros and ones."""
    return [(word & 0x10001) * _ONE for word in words]


def left_factor(first_row: Sequence[Value], second_row: Sequence[Value]) -> Left:
    """From this lane's eight float32 of each row."""
    pairs = zip(split(first_row), split(second_row), strict=True)
    return [[a[k], b[k], a[k + 1], b[k + 1]] for a, b in pairs for k in (0, 2)]


def multiply(left: Left, rights: Sequence[Sequence[Octet]]) -> list[list[Value]]:
    """One matrix times several, as [row 2r, row 2r + 1] of column 2c and then of the next. A collective.

    Each of `rights` has the parts of this lane's column: three, or one if it is binary. Tensor cores round sums
    towards zero, so these start from nothing and take the small products first; add them up in the ordinary way.
    """
    pairs = [(i, j) for i in range(PARTS) for j in range(len(rights[0])) if i + j <= PARTS]  # the last is below 2⁻²⁸
    if not current().target.has_tensor_cores:
        return _through_memory(left, rights)
    results = [[constant(0, F32)] * 4 for _ in rights]
    for i, j in sorted(pairs, key=sum, reverse=True):
        for k in (0, 2):
            for number, right in enumerate(rights):
                whole = apply("mma", F32, *left[2 * i + k // 2], *right[j][k : k + 2], *results[number], attr="bf16")
                results[number] = [apply("part", F32, whole, attr=place) for place in range(4)]
    return [[a, c, b, d] for a, b, c, d in results]


def _through_memory(left: Left, rights: Sequence[Sequence[Octet]]) -> list[list[Value]]:
    """The same without tensor cores, which is slow and serves to test."""
    lanes = current().lanes
    cells = _scratch(F32, 8 * lanes * (2 + len(rights)))
    rows = [[[*left[2 * i][row::2], *left[2 * i + 1][row::2]] for i in range(PARTS)] for row in range(2)]
    for number, parts in enumerate([*rows, *rights]):
        for k in range(8):
            terms = [(part[k] << 16 if k < 4 else part[k - 4] & _UPPER).bits_as(F32) for part in parts]
            cells[(lane() + number * lanes) * 8 + k] = sum(terms[1:], terms[0])
    barrier()
    row, column = (lane() & -4) * 8, (lane() & -32) * 8 + (lane() & 3) * 64
    results = [[Var(0, F32) for _ in range(4)] for _ in rights]
    for depth in count(0, 32):
        for number, totals in enumerate(results, 2):
            for k, total in enumerate(totals):
                other = cells[column + depth + (number * lanes * 8 + k // 2 * 32)]
                total.value = mad(cells[row + depth + k % 2 * lanes * 8], other, total.value)
    barrier()
    return [[total.value for total in totals] for totals in results]
