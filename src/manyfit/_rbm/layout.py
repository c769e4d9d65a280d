"""How a machine and its states lie in memory.

Each layer has one more unit than the user sees, which is always on. The biases are that unit's weights, so the
parameters are one matrix of (visible + 1) × (hidden + 1), and no kernel treats a bias apart.

Rows of states come in blocks of `batch`. Eight neighbouring units are an octet. Binary states take a byte an octet, and
lie as [octet // 4][row][octet % 4]; real ones lie as [unit][row]. Units beyond the constant one are zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import numpy as np

from .._lang import Type

SLACK = 256  # elements after a matrix that a CPU's last strip may read, and never uses


class Direction(Enum):
    UP = "from the visible units to the hidden"
    DOWN = "from the hidden units to the visible"


def pieces(length: int, size: int) -> int:
    return -(-length // size)


def round_up(length: int, size: int) -> int:
    return pieces(length, size) * size


def octets(units: int) -> int:
    """With the constant unit."""
    return units // 8 + 1


def pitch(hidden: int) -> int:
    """The length of a row of the parameters, or of any matrix with a column for each hidden unit."""
    return round_up(hidden + 1, 16)


@dataclass(frozen=True)
class Shape:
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

    def ends(self, direction: Direction) -> tuple[int, int]:
        """The units of the layer that is read, and of the one that is computed."""
        return (self.visible, self.hidden) if direction is Direction.UP else (self.hidden, self.visible)

    def block_length(self, units: int, *, binary: bool) -> int:
        """Of a block of states, in bytes if they are binary and else in numbers."""
        return self.batch * (round_up(octets(units), 4) if binary else 8 * octets(units))


def join_parameters(weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> np.ndarray:
    """The matrices of machines whose `weights` are (machines, hidden, visible)."""
    machines, hidden, visible = weights.shape
    matrix = np.zeros((machines, visible + 1, pitch(hidden)), weights.dtype)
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
    words = pieces(units + 1, 32)
    rows = packed.reshape(-1, words, batch, 4).swapaxes(1, 2).reshape(-1, batch, 4 * words)
    return np.unpackbits(rows, axis=-1, count=units, bitorder="little")
