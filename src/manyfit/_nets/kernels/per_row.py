"""Rows through a small net, each in one lane, while all lanes read the same weight."""

from collections.abc import Iterator

from ... import _lang as lang
from ..._lang import Operand, Value, Var
from ..._sizes import ceil_div
from ..maths.architecture import Architecture, Layer
from ..maths.neurons import Neurons
from .operands import CACHE_LINE, Examples, Region
from .products import cpu_sums


def unrolled_sums(
    architecture: Architecture, neurons: Neurons, weights: Region, examples: Examples, rows: list[Value]
) -> list[list[Value]]:
    """The output units' sums for each of this lane's rows, with all signals in a GPU's registers."""
    signals = [examples.x.columns(row, 0, architecture.sizes[0]) for row in rows]
    lang.barrier()  # also keeps the compiler from hoisting every weight into a register
    *hidden, last = architecture.layers
    for layer in hidden:
        signals = [
            [neurons.hidden(layer, unit, each, may_be_padding=False).output for unit, each in enumerate(line)]
            for line in _unrolled(layer, weights, signals)
        ]
    return _unrolled(last, weights, signals)


def _unrolled(layer: Layer, weights: Region, signals: list[list[Value]]) -> list[list[Value]]:
    sums = [weights.run(layer.bias, layer.width)[: layer.outputs]] * len(signals)
    for k in range(layer.inputs):
        row = weights.run(layer.start + k * layer.width, layer.width)
        sums = [
            [lang.mad(signal[k], weight, total) for weight, total in zip(row, line, strict=False)]
            for signal, line in zip(signals, sums, strict=True)
        ]
    return sums


def looped_sums(
    architecture: Architecture, neurons: Neurons, weights: Region, examples: Examples, row: Value
) -> lang.Array:
    """The output units' sums for this lane's row, with the signals in a CPU's cache.

    The next rows and the next net's weights are asked for on the way, so that memory works while the core does.
    """
    lanes, per_line = lang.Team().size, CACHE_LINE // architecture.type.itemsize
    signals = [lang.private(architecture.type, size) for size in architecture.sizes]
    for k in lang.count(0, architecture.sizes[0]):
        signals[0][k] = examples.x[row, k]
        for line in range(0, lanes, per_line):
            examples.x.prefetch(lang.uniform(row) + lanes, k * lanes + line)
    for layer, inputs, outputs in zip(architecture.layers, signals, signals[1:], strict=False):
        matrix = weights + layer.start
        for unit, total in layer_sums(layer, matrix, layer.width, layer.depth, inputs, architecture.cells):
            is_last = outputs is signals[-1]
            outputs[unit] = total if is_last else neurons.hidden(layer, unit, total, may_be_padding=False).output
    return signals[-1]


def layer_sums(
    layer: Layer, weights: Region, stride: int, bias_row: int, signals: lang.Array, ahead: int = 0
) -> Iterator[tuple[Operand, Value]]:
    """Loop over a layer's units and their sums, as many at a time as a CPU's registers hold."""
    vectors = ceil_div(lang.Team().size * signals.type.itemsize, lang.target().vector_bytes)
    most = cpu_sums() // vectors
    size = ceil_div(layer.outputs, ceil_div(layer.outputs, most))
    whole = layer.outputs // size * size

    def block(first: Operand, count: int) -> Iterator[tuple[Operand, Value]]:
        line = weights + first
        sums = [Var(line[bias_row * stride + unit]) for unit in range(count)]
        for k in lang.count(0, layer.inputs):
            signal = signals[k]
            if ahead:
                line.prefetch(k * stride + ahead)
            for unit, total in enumerate(sums):
                total.value = lang.mad((line + k * stride)[unit], signal, total.value)
        return ((first + unit, total.value) for unit, total in enumerate(sums))

    for first in lang.count(0, whole, size):
        yield from block(first, size)
    if whole < layer.outputs:
        yield from block(whole, layer.outputs - whole)
