"""Counter-based random numbers: a draw is a pure function of where it is used, so every back end draws the same.

The generator is Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).
It turns a key of two 32-bit words and a counter of four into four random words. `Stream` lays them out as

    key     = (seed mod 2³², seed div 2³²)
    counter = (block, step mod 2³², model, purpose·2²⁴ + step div 2³²)

`model` is the network's or machine's number, `step` (below 2⁵⁶) counts updates or epochs, and `purpose` (below 256)
keeps a family's uses apart. `block` numbers the groups of four words within one step. tests/philox.py is the same in
NumPy.
"""

from collections.abc import Sequence

from .control import Var, loop
from .ir import I32, U32, U64, Type
from .values import Operand, Value, constant, maximum, multiply_high, popcount, select

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10
_MIXERS = (0x7FEB352D, 0x846CA68B)
_SMALLEST_SIDE = 4  # of a shuffle's grid; on a smaller one, eight rounds leave some orders visibly likelier


def _as(operand: Operand, type: Type) -> Value:
    return operand.to(type) if isinstance(operand, Value) else constant(operand, type)


def philox(counter: Sequence[Operand], key: Sequence[Operand]) -> list[Value]:
    """Four random uint32 words."""
    a, b, c, d = (_as(word, U32) for word in counter)
    first, second = (_as(word, U32) for word in key)
    for _ in range(_ROUNDS):
        a, b, c, d = (
            multiply_high(c, _MULTIPLIERS[1]) ^ b ^ first,
            c * _MULTIPLIERS[1],
            multiply_high(a, _MULTIPLIERS[0]) ^ d ^ second,
            a * _MULTIPLIERS[0],
        )
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return [a, b, c, d]


def to_uniform(word: Value, type: Type) -> Value:
    """A word's upper 24 bits as a number in [0, 1), which is the same in float32 and float64."""
    return (word >> 8).to(I32).to(type) * 2.0**-24


def next_word(word: Value) -> Value:
    """A linear congruential step (Numerical Recipes'), for a short run of draws that are not worth a block each."""
    return word * 1664525 + 1013904223


class Stream:
    """The draws of one model at one step, for one purpose. The arguments are integers of any type."""

    def __init__(self, seed: Operand, *, purpose: Operand, model: Operand, step: Operand) -> None:
        key, steps = _as(seed, U64), _as(step, U64)
        self._key = key.to(U32), (key >> 32).to(U32)
        self._place = steps.to(U32), model, (_as(purpose, U32) << 24) + (steps >> 32).to(U32)

    def words(self, block: Operand) -> list[Value]:
        return philox((block, *self._place), self._key)

    def uniforms(self, block: Operand, type: Type) -> list[Value]:
        """Four numbers in [0, 1)."""
        return [to_uniform(word, type) for word in self.words(block)]


class Shuffle:
    """A random order of `range(length)` that is never stored: `shuffle[i]` is its i-th entry, an int32.

    An index is a cell (high, low) of a grid with 2ᵏ columns and just enough rows, both at least four; k is half the
    bit length of `length - 1`, rounded down. Eight Feistel rounds, keyed by the stream's blocks 0 and 1, move it along
    its column and its row in turn, each by a hash of the other coordinate. That is a bijection of the grid, so
    repeating it until the cell lies below `length` is one of `range(length)`.
    """

    def __init__(self, stream: Stream, length: Operand) -> None:
        self._keys = [*stream.words(0), *stream.words(1)]
        self._length = _as(length, U32)
        ones = self._length - 1
        for shift in (1, 2, 4, 8, 16):
            ones = ones | (ones >> shift)
        self._bits = maximum(popcount(ones) >> 1, _SMALLEST_SIDE.bit_length() - 1)
        self._rows = maximum(((self._length - 1) >> self._bits) + 1, _SMALLEST_SIDE)

    def __getitem__(self, index: Operand) -> Value:
        """`index` must lie below `length`, in every lane that runs this: the walk from another may never end."""
        cell = Var(_as(index, U32))
        with loop() as go_on_if:
            cell.value = self._move(cell.value)
            go_on_if(cell.value >= self._length)
        return cell.value.to(I32)

    def _move(self, cell: Value) -> Value:
        high, low = cell >> self._bits, cell & ((1 << self._bits) - 1)
        for down, across in zip(self._keys[::2], self._keys[1::2], strict=True):
            high = high + multiply_high(_hash(low ^ down), self._rows)
            high = select(high < self._rows, high, high - self._rows)
            low = low ^ (_hash(high ^ across) >> (32 - self._bits))
        return (high << self._bits) | low


def _hash(word: Value) -> Value:
    """Its upper bits depend on all of the word's."""
    word = word * _MIXERS[0]
    return (word ^ (word >> 15)) * _MIXERS[1]
