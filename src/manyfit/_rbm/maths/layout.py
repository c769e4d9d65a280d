"""How a machine and its states lie in memory.

Each layer has one more unit than the user sees, which is always on. The biases are that unit's weights, so the
parameters are one matrix of (visible + 1) × (hidden + 1), and no kernel treats a bias apart.

Rows of states come in blocks of `batch`. Eight neighbouring units are an octet. Binary states take a byte an octet, and
lie as [octet // 4][row][octet % 4]; real ones lie as [unit][row]. Units beyond the constant one are zero.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from ..._arrays.checks import LARGEST_COUNT
from ..._lang import Type
from ..._sizes import ceil_div, round_up

SLACK = 256  # elements after a matrix that a CPU's last strip may read, and never uses
UNKNOWN = -1  # among the int8 states that a sample is given

MOST_UNITS = 10_000_000  # of a layer
_UNIT_OPERATIONS = 30  # of a unit's probability and its draw
_MOST_NUMBERS = 2**36  # of all machines together


class Direction(Enum):
    UP = "from the visible units to the hidden"
    DOWN = "from the hidden units to the visible"


def octets(units: int) -> int:
    """With the constant unit."""
    return units // 8 + 1


def pitch(hidden: int) -> int:
    """The length of a row of the parameters, or of any matrix with a column for each hidden unit."""
    return round_up(hidden + 1, 16)


def check_sizes(visible: int, hidden: int, machines: int) -> None:
    """Kernels count a machine's weights in int32."""
    if max(visible, hidden) > MOST_UNITS:
        raise ValueError(
            f"there are {visible:,} visible and {hidden:,} hidden units; use at most {MOST_UNITS:,} of each."
        )
    if (numbers := (visible + 1) * pitch(hidden)) > LARGEST_COUNT:
        raise ValueError(f"{visible:,} visible and {hidden:,} hidden units need over 2 billion weights; use fewer.")
    if machines > (most := _MOST_NUMBERS // numbers):
        raise ValueError(f"size is {machines:,}; use at most {most:,} machines of {visible:,}×{hidden:,} at a time.")


@dataclass(frozen=True)
class Sizes:
    """All that a kernel is specialised on, beside its plan."""

    visible: int
    hidden: int
    type: Type
    batch: int

    @property
    def pitch(self) -> int:
        return pitch(self.hidden)

    @property
    def weights(self) -> int:
        """Biases included."""
        return (self.visible + 1) * (self.hidden + 1)

    @property
    def phase_work(self) -> float:
        """Roughly, the operations of one phase of one job."""
        return self.batch * (2.0 * self.weights + _UNIT_OPERATIONS * (self.visible + self.hidden))

    def ends(self, direction: Direction) -> tuple[int, int]:
        """The units of the layer that is read, and of the one that is computed."""
        return (self.visible, self.hidden) if direction is Direction.UP else (self.hidden, self.visible)

    def bits_length(self, units: int) -> int:
        """Of a block of binary states, in bytes."""
        return self.batch * round_up(octets(units), 4)

    def reals_length(self, units: int) -> int:
        return self.batch * 8 * octets(units)


def join_parameters(weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray, type: Type) -> np.ndarray:
    """The matrices of machines whose `weights` are (machines, hidden, visible)."""
    machines, hidden, visible = weights.shape
    matrix = np.zeros((machines, visible + 1, pitch(hidden)), type)
    for part, values in zip(split_parameters(matrix, hidden), (weights, visible_bias, hidden_bias), strict=True):
        part[...] = values
    return matrix


def split_parameters(matrix: np.ndarray, hidden: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Views of the weights, the visible biases and the hidden biases."""
    return matrix[:, :-1, :hidden].swapaxes(1, 2), matrix[:, :-1, hidden], matrix[:, -1, :hidden]


def pack_states(states: np.ndarray) -> np.ndarray:
    """Blocks of binary states, from (blocks, batch, units)."""
    blocks, batch, units = states.shape
    padded = np.zeros((blocks, batch, round_up(units + 1, 32)), bool)
    padded[..., :units] = states
    padded[..., units] = True
    packed = np.packbits(padded, axis=-1, bitorder="little")
    return np.ascontiguousarray(packed.reshape(blocks, batch, -1, 4).swapaxes(1, 2))


def unpack_states(packed: np.ndarray, batch: int, units: int) -> np.ndarray:
    """The reverse of `pack_states`, as zeros and ones."""
    words = ceil_div(units + 1, 32)
    rows = packed.reshape(-1, words, batch, 4).swapaxes(1, 2).reshape(-1, batch, 4 * words)
    return np.unpackbits(rows, axis=-1, count=units, bitorder="little")
