"""What a plan says, and the three products that it cuts into tiles."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ..._lang import Target
from ..._sizes import ceil_div
from ..maths.layout import Shape, octets

CROWDED_BYTES = 40 * 1024  # on chip, for a group that shares its multiprocessor with others


class Task(Enum):
    TRAINING = "updates in sequence"
    CENTRED = "updates in sequence, whose gradients are centred"
    SAMPLING = "Gibbs steps with fixed weights"
    MAPPING = "one pass over rows, which stream through several queues"

    @property
    def learns(self) -> bool:
        return self in (Task.TRAINING, Task.CENTRED)

    def is_stepped(self, crew: int, target: Target) -> bool:
        return crew > 1 and (self is Task.MAPPING or not target.has_launch_barrier)


@dataclass(frozen=True)
class Tiling:
    """A tile has `height` rows and `width` columns, and its sums take `depth` terms at a time.

    On a GPU, `across` × `down` workers cover the tile, `slices` times over, and each holds `tall` rows: a lane with
    four columns, or on tensor cores a warp with 16. On a CPU the registers hold `tall` rows of `across` vectors, or
    downwards of `across` dot products.
    """

    height: int = 1
    width: int = 1
    depth: int = 1
    tall: int = 1
    across: int = 1
    slices: int = 1

    @property
    def down(self) -> int:
        return self.height // self.tall


UNUSED = Tiling()


@dataclass(frozen=True)
class Plan:
    lanes: int  # of a group
    crew: int  # groups that share a job; 0 if a lane's registers hold it
    up: Tiling = UNUSED
    down: Tiling = UNUSED
    outer: Tiling = UNUSED
    is_stepped: bool = False  # the host launches each phase, because the crew cannot wait for itself
    holds_weights: bool = False  # on chip, from one phase to the next
    uses_tensor_cores: bool = False
    posts_states: bool = False  # instead of a barrier after each layer; see `schedules.posts`
    writes_rows: bool = False  # results go straight to memory, which a group's spare lanes must not do
    draws_ahead: bool = False  # a group has one lane's job, and its lanes draw the numbers of later steps

    def groups(self, jobs: int) -> int:
        return jobs * max(1, self.crew) if self.crew or self.draws_ahead else ceil_div(jobs, self.lanes)


class Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    is_outer: bool = False  # the gradient, whose rows are visible units and whose depth is the batch, twice over

    def tiles(self, tiling: Tiling) -> int:
        return ceil_div(self.rows, tiling.height) * ceil_div(self.columns, tiling.width)


def products(shape: Shape) -> tuple[Product, Product, Product]:
    """Up, down and the gradient."""
    visible, hidden = 8 * octets(shape.visible), 8 * octets(shape.hidden)
    outer = Product(shape.visible + 1, shape.hidden + 1, shape.batch, is_outer=True)
    return Product(shape.batch, hidden, visible), Product(shape.batch, visible, hidden), outer


def even_sizes(length: int, most: int) -> list[int]:
    """The sizes, up to `most`, that cut `length` into some number of equal pieces with the least left over."""
    return sorted({ceil_div(length, ceil_div(length, size)) for size in range(1, min(length, most) + 1)})
