"""Where a tile of rows keeps its intermediate matrices."""

from __future__ import annotations

import itertools
from typing import Literal, NamedTuple

from ..._sizes import round_up
from ..maths.architecture import QUAD, Architecture

Task = Literal["outputs", "activations", "loss", "gradients"]


class Workspace(NamedTuple):
    """Starts and strides, in cells. Entry k of each tuple concerns layer k's inputs; the last, the net's outputs."""

    widths: tuple[int, ...]
    strides: tuple[int, ...]
    signals: tuple[int, ...]  # the last holds the output units' sums, and then their deltas
    deltas: tuple[int, ...]  # a hidden unit's slope waits here for the backward pass
    row_weights: int
    tile_cells: int
    transposed: tuple[int, ...]  # copies of the weights for the backward pass, which are kept apart from the tiles
    transposed_cells: int

    @staticmethod
    def of(architecture: Architecture, task: Task, rows: int, is_cpu: bool) -> Workspace:
        layers, learns = architecture.layers, task == "gradients"
        widths = (round_up(layers[0].inputs, architecture.strip), *(layer.width for layer in layers))
        # On a GPU, an odd number of quads puts neighbouring rows in different banks.
        strides = tuple(width if is_cpu else width | QUAD for width in widths)
        *signals, end = itertools.accumulate((rows * stride for stride in strides), initial=0)
        *slopes, end = itertools.accumulate((rows * stride * learns for stride in strides[1:-1]), initial=end)
        copies = [round_up(layer.outputs, QUAD) * strides[layer.number] * learns for layer in layers[1:]]
        *transposed, transposed_cells = itertools.accumulate(copies, initial=0)
        deltas, tile_cells = (0, *slopes, signals[-1]), end + round_up(rows, architecture.strip)
        return Workspace(widths, strides, tuple(signals), deltas, end, tile_cells, (0, *transposed), transposed_cells)
