"""Online learning with a whole net in each lane of a CPU's vector: no lane idles, and none waits for another.

Each layer is a private matrix without padding, with one row per input and a last row of biases.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ... import _lang as lang
from ..._lang import Operand, Team, Value, select
from ..maths.architecture import Architecture, Layer
from ..maths.neurons import Neurons
from ..maths.optimisers import Update
from .operands import Examples, Region, apply_update
from .per_row import layer_sums
from .per_unit import Tape, dot


class Lanes:
    """Used like `Units`, with teams of one lane."""

    def __init__(self, architecture: Architecture, team: Team, net: Value, homes: Sequence[Region]) -> None:
        self._layers, type = architecture.layers, architecture.type
        self._neurons = Neurons(architecture, net)
        self._arrays = [Region(lang.private(type, architecture.parameters)) for _ in homes]
        self._signals = [lang.private(type, size) for size in architecture.sizes]
        self._deltas = [lang.private(type, layer.outputs) for layer in self._layers[:-1]]  # slopes, until `learn`
        for own, stored in self._places():
            for array, home in zip(self._arrays, homes, strict=True):
                array[own] = home[stored]

    def store(self, homes: Sequence[Region]) -> None:
        for own, stored in self._places():
            for array, home in zip(self._arrays, homes, strict=False):
                home[stored] = array[own]

    def forward(self, loss: str, examples: Examples, row: Value, weight: Value) -> Tape:
        *hidden, last = self._layers
        for k in lang.count(0, self._layers[0].inputs):
            self._signals[0][k] = select(weight != 0, examples.x[row, k], 0)
        for layer in hidden:
            for unit, total in self._sums(layer):
                response = self._neurons.hidden(layer, unit, total, may_be_padding=False)
                self._signals[layer.number + 1][unit] = response.output
                self._deltas[layer.number][unit] = response.slope
        for unit, total in self._sums(last):
            self._signals[-1][unit] = total
        units = partial(range, last.outputs)
        scored = self._neurons.outputs(loss, units, self._signals[-1].__getitem__, partial(examples.target, row))
        return Tape([], [], [each for _, each in scored])

    def learn(self, tape: Tape, deltas: Sequence[Value], update: Update) -> None:
        def change(layer: Layer, k: Operand, signal: Operand) -> None:
            for unit, delta in enumerate(deltas):
                apply_update(self._arrays, [layer.public_start + k * layer.outputs + unit], [delta], update, signal)

        for layer in reversed(self._layers):
            change(layer, layer.inputs, 1)
            for k in lang.count(0, layer.inputs):
                if layer.number:
                    line = self._arrays[0] + (layer.public_start + k * layer.outputs)
                    self._deltas[layer.number - 1][k] *= dot([line[unit] for unit in range(layer.outputs)], deltas)
                change(layer, k, self._signals[layer.number][k])
            if layer.number:
                deltas = [self._deltas[layer.number - 1][unit] for unit in range(layer.inputs)]

    def _sums(self, layer: Layer) -> Iterator[tuple[Operand, Value]]:
        weights = self._arrays[0] + layer.public_start
        return layer_sums(layer, weights, layer.outputs, layer.inputs, self._signals[layer.number])

    def _places(self) -> Iterator[tuple[Value, Value]]:
        """Each weight's place here, and among the net's cells in device memory."""
        for layer in self._layers:
            for k in lang.count(0, layer.inputs + 1):
                stored = layer.start + select(k == layer.inputs, layer.depth, k) * layer.width
                for unit in lang.count(0, layer.outputs):
                    yield layer.public_start + k * layer.outputs + unit, stored + unit
