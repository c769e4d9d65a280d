"""A tile of rows on its way through one net and back, as stages with a barrier between each and the next."""

from collections.abc import Callable
from functools import partial
from operator import mul
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import I32, Value, Var, select
from ..._lang.sums import KahanSum
from ..._sizes import round_up
from ..maths.architecture import QUAD, Architecture, Layer
from ..maths.neurons import Neurons
from ..plan.candidates import Plan
from ..plan.workspace import Task, Workspace
from .operands import Examples, Order, Region
from .products import Matrix, Workers

Stage = Callable[[], None]


class Rows(NamedTuple):
    """Places `top` onwards of `order`, short of `end`."""

    examples: Examples
    order: Order | None
    top: Value
    end: Value
    is_first: Value  # of the tiles whose gradients add up
    scale: Value  # of each row's gradient


def stage_count(architecture: Architecture, task: Task) -> int:
    return len(architecture.layers) * (2 if task == "gradients" else 1) + 3


class Tile:
    """The workspace of job number `job`, for the population's net `net`."""

    def __init__(
        self, architecture: Architecture, task: Task, plan: Plan, workers: Workers, job: Value, net: Value
    ) -> None:
        is_cpu = lang.target().is_cpu
        self._architecture, self._workers = architecture, workers
        self._type = type = architecture.type
        self._rows = plan.rows
        self._space = space = Workspace.of(architecture, task, plan.rows, is_cpu)
        self._neurons = Neurons(architecture, net)

        def region(name: str, length: int, is_on_chip: bool, type: lang.Type = type) -> Region:
            return Region(lang.on_chip(type, length)) if is_on_chip else Region.row(name, type, job, length)

        self._cells = region("tiles", space.tile_cells, plan.tiles_on_chip)
        self._data_rows = region("tile_rows", plan.rows, plan.tiles_on_chip, I32)
        self._transposed = region("transposed", space.transposed_cells, plan.matrices_on_chip)
        self.gradient = region("partials", architecture.cells, plan.matrices_on_chip)
        self.weights = self.home = Region.row("weights", type, net, architecture.cells)
        if plan.matrices_on_chip and not is_cpu:
            self.weights = Region(lang.on_chip(type, architecture.cells))
            workers.copy(self.home, self.weights, architecture.cells)
            lang.barrier()

    def stages(self, task: Task, loss: str, rows: Rows, total: KahanSum) -> list[Stage]:
        """`total` gets this lane's share of the rows' weighted losses."""
        layers = self._architecture.layers
        stages: list[Stage] = [
            partial(self._prepare, task, rows),
            partial(self._load, rows),
            *(partial(self._forward, task, rows, layer) for layer in layers),
            partial(self._score, task, loss, rows, total),
        ]
        if task == "gradients":
            stages += [partial(self._backward, layer) for layer in reversed(layers[1:])]
            stages.append(partial(self._add_gradients, rows))
        return stages

    def run(self, task: Task, loss: str, rows: Rows, total: KahanSum) -> None:
        for stage in self.stages(task, loss, rows, total):
            stage()
            lang.barrier()

    def _signals(self, k: int) -> Matrix:
        return Matrix(self._cells + self._space.signals[k], self._space.strides[k])

    def _deltas(self, k: int) -> Matrix:
        return Matrix(self._cells + self._space.deltas[k], self._space.strides[k])

    def _prepare(self, task: Task, rows: Rows) -> None:
        """Find the tile's rows. Places past the end repeat the last one, with no weight."""
        for r in self._workers.each(self._rows):
            place = lang.minimum(rows.top + r, rows.end - 1)
            self._data_rows[r] = row = rows.order[place] if rows.order else place
            self._cells[self._space.row_weights + r] = select(rows.top + r < rows.end, rows.examples.weight(row), 0)
        if task == "gradients":
            with lang.when(rows.is_first):
                for layer in self._architecture.layers[1:]:
                    self._transpose(layer)

    def _transpose(self, layer: Layer) -> None:
        """Four units at a time, which a GPU's lane reads at once."""
        width, stride = self._space.widths[layer.number], self._space.strides[layer.number]
        copy = self._transposed + self._space.transposed[layer.number]
        for i in self._workers.each(round_up(layer.outputs, QUAD) // QUAD * width):
            quad, k = self._workers.split(i, width)
            first = layer.start + lang.minimum(k, layer.depth - 1) * layer.width + quad * QUAD
            for d, value in enumerate(self.weights.run(first, QUAD)):
                copy[(quad * QUAD + d) * stride + k] = value

    def _load(self, rows: Rows) -> None:
        """A row without weight is read as zeros, whatever it holds."""
        workers, x, inputs = self._workers, rows.examples.x, self._architecture.sizes[0]
        cells, stride, _ = self._signals(0)
        strips = self._space.widths[0] // workers.strip
        for i in workers.share(self._rows * strips):
            r, columns = i // strips, workers.columns(i % strips * workers.strip)
            row, counts = self._data_rows[r], self._cells[self._space.row_weights + r] != 0
            for k in range(0, len(columns), x.run):
                values = [Var(0, self._type) for _ in range(x.run)]
                with lang.when(counts & (columns[k] < inputs) if inputs % workers.strip else counts):
                    for value, loaded in zip(values, x.columns(row, columns[k], x.run), strict=True):
                        value.value = loaded
                for column, value in zip(columns[k:], values, strict=False):
                    cells[r * stride + column] = value.value

    def _forward(self, task: Task, rows: Rows, layer: Layer) -> None:
        workers, k = self._workers, layer.number
        weights, biases = Matrix(self.weights + layer.start, layer.width), self.weights + layer.bias
        (outputs, stride, _), slopes = self._signals(k + 1), self._deltas(k + 1).cells
        shape = self._rows, layer.width, layer.depth
        for r, first, totals in workers.multiply(shape, self._signals(k), weights, biases):
            if layer == self._architecture.layers[-1]:
                workers.write(outputs, r * stride + first, totals)
                continue
            units, may_be_padding = workers.columns(first), layer.outputs < layer.width
            respond = partial(self._neurons.hidden, layer, may_be_padding=may_be_padding)
            responses = list(map(respond, units, totals))
            workers.write(outputs, r * stride + first, [response.output for response in responses])
            if task == "gradients":
                workers.write(slopes, r * stride + first, [response.slope for response in responses])
            for unit, response in zip(units, responses, strict=True) if task == "activations" else ():
                with lang.when((rows.top + r < rows.end) & (unit < layer.outputs)):
                    place = r * layer.outputs + unit
                    rows.examples.results("sums", layer, rows.top)[place] = response.sum
                    rows.examples.results("outputs", layer, rows.top)[place] = response.output

    def _score(self, task: Task, loss: str, rows: Rows, total: KahanSum) -> None:
        """A lane takes one output unit of one row, or under the softmax the whole row."""
        last = self._architecture.layers[-1]
        cells, stride, _ = self._signals(last.number + 1)
        together = last.outputs if self._architecture.output.name == "softmax" else 1
        per_row = last.outputs // together
        for i in self._workers.each(self._rows * per_row):
            r = i // per_row
            row, weight, line = self._data_rows[r], self._cells[self._space.row_weights + r], cells + r * stride
            units = partial(lang.count, 0, together) if together > 1 else partial(iter, [i % per_row])
            target = partial(rows.examples.target, row)
            for unit, scored in self._neurons.outputs(loss, units, line.__getitem__, target):
                if task in ("loss", "gradients"):
                    total.add(select(weight != 0, scored.loss * weight, 0))
                if task == "gradients":
                    line[unit] = select(weight != 0, scored.delta * (weight * rows.scale), 0)
                elif task != "loss":
                    place = i * together + unit if together > 1 else i
                    with lang.when(weight != 0):
                        rows.examples.results("outputs", last, rows.top)[place] = scored.output
                        if task == "activations":
                            rows.examples.results("sums", last, rows.top)[place] = scored.sum

    def _backward(self, layer: Layer) -> None:
        """From the deltas of `layer` to those of the layer before."""
        workers, k = self._workers, layer.number
        cells, stride, _ = self._deltas(k)
        weights = Matrix(self._transposed + self._space.transposed[k], stride)
        shape = self._rows, self._space.widths[k], round_up(layer.outputs, QUAD)
        for r, first, totals in workers.multiply(shape, self._deltas(k + 1), weights):
            workers.write(cells, r * stride + first, list(map(mul, workers.read(cells, r * stride + first), totals)))

    def _add_gradients(self, rows: Rows) -> None:
        workers = self._workers
        for layer in self._architecture.layers:
            signals, deltas = self._signals(layer.number)._replace(is_transposed=True), self._deltas(layer.number + 1)
            shape, into = (layer.depth, layer.width, self._rows), Matrix(self.gradient + layer.start, layer.width)
            for k, first, totals in workers.multiply(shape, signals, deltas, into=into):
                line = into.cells + k * layer.width
                pairs = zip(workers.read(line, first), totals, strict=True)
                workers.write(line, first, [select(rows.is_first, total, earlier + total) for earlier, total in pairs])
            for unit in workers.each(layer.width):
                bias = Var(0, self._type)
                for r in lang.count(0, self._rows, unroll=8):
                    bias.value += deltas.cells[r * deltas.stride + unit]
                earlier = self.gradient[layer.bias + unit]
                self.gradient[layer.bias + unit] = select(rows.is_first, bias.value, earlier + bias.value)
