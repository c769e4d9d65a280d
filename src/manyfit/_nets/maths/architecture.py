"""A population's layers and activations, what of them kernels are specialised on, and where each weight is kept.

On a device a layer is a matrix with one row per input and a last row of biases, so that neighbouring lanes own
neighbouring units. Rows and columns are padded with zeros, which stay zero because padded units output zero.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._expr.graph import Expression
from ..._expr.in_numpy import evaluate_in_numpy
from ..._lang import Target, Type
from ..._lang.tensor_cores.tf32 import SIDE
from ..._sizes import ceil_div, power_of_two, round_up

QUAD = 4  # inputs are padded to a multiple of this, and a GPU's lane owns this many columns of a product


class Activation(NamedTuple):
    name: str  # "function" for a user's own
    expression: Expression = ()
    first_number: int = 0  # where the numbers that the function captured start, among the population's


class Layer(NamedTuple):
    number: int
    inputs: int
    outputs: int
    depth: int  # padded inputs
    width: int  # padded outputs
    start: int  # within a net's cells on the device
    public_start: int  # within a row of `parameters`

    @property
    def bias(self) -> int:
        return self.start + self.depth * self.width


class Architecture(NamedTuple):
    sizes: tuple[int, ...]  # of the widest net
    hidden: Activation
    output: Activation
    is_clamped: bool
    is_ragged: bool
    type: Type
    strip: int  # columns are padded to a multiple of this

    @property
    def layers(self) -> tuple[Layer, ...]:
        return _layers(self.sizes, self.strip)

    @property
    def cells(self) -> int:
        """How many numbers one net takes on the device."""
        return self.layers[-1].bias + self.layers[-1].width

    @property
    def blocks(self) -> int:
        """How many blocks of a tensor core the weights fill."""
        return sum(blocks_in(layer.inputs) * blocks_in(layer.outputs) for layer in self.layers)

    @property
    def parameters(self) -> int:
        return parameter_count(self.sizes)


def parameter_count(sizes: tuple[int, ...]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))


def blocks_in(units: int) -> int:
    return ceil_div(units, SIDE)


@functools.lru_cache(256)
def _layers(sizes: tuple[int, ...], strip: int) -> tuple[Layer, ...]:
    layers, start = [], 0
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        depth, width = round_up(inputs, QUAD), round_up(outputs, strip)
        if width % 256 == 0:  # a column of such a matrix would fall into a few sets of the cache
            width += 2 * strip
        layers.append(Layer(number, inputs, outputs, depth, width, start, parameter_count(sizes[: number + 1])))
        start += (depth + 1) * width
    return tuple(layers)


@dataclass(frozen=True, eq=False)
class Design:
    """All that defines a population but its weights. The arrays are on the host."""

    sizes: tuple[int, ...]
    hidden: Activation
    output: Activation
    numbers: tuple[float, ...]  # that traced activations captured
    clamp: float | None
    dtype: np.dtype
    widths: np.ndarray  # (nets, len(sizes))
    gains: np.ndarray
    identities: np.ndarray  # key each net's shuffles, and follow it into sub-populations
    functions: tuple[Callable[[Any], Any] | None, ...] = (None, None)  # the user's own, of hidden and output units

    def __len__(self) -> int:
        return len(self.gains)

    def subset(self, nets: np.ndarray) -> Design:
        return replace(self, widths=self.widths[nets], gains=self.gains[nets], identities=self.identities[nets])

    def with_members(self, nets: np.ndarray, other: Design, sources: np.ndarray) -> Design:
        """Each place keeps its identity, so that copies of one net shuffle differently."""
        widths, gains = self.widths.copy(), self.gains.copy()
        widths[nets], gains[nets] = other.widths[sources], other.gains[sources]
        return replace(self, widths=widths, gains=gains)

    def __getstate__(self) -> dict[str, Any]:
        """A function may not pickle, and its trace does."""
        return {name: value for name, value in vars(self).items() if name != "functions"}

    def in_numpy(self, activation: Activation, sums: Any) -> np.ndarray:
        """The value of a traced activation."""
        numbers = [np.float64(number) for number in self.numbers[activation.first_number :]]
        return np.broadcast_to(evaluate_in_numpy(activation.expression, [sums], numbers, ()), np.shape(sums))

    def architecture(self, target: Target) -> Architecture:
        strip = QUAD
        if target.is_cpu:  # one vector, unless that is wider than every layer
            strip = max(QUAD, min(target.vector_bytes // self.dtype.itemsize, power_of_two(max(self.sizes[1:]))))
        is_clamped, is_ragged = self.clamp is not None, bool((self.widths != self.sizes).any())
        return Architecture(self.sizes, self.hidden, self.output, is_clamped, is_ragged, self.dtype, strip)
