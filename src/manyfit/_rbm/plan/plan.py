"""What a plan says, and the three products that it cuts into tiles."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ..._lang import Target
from ..._sizes import ceil_div
from ..maths.layout import Sizes, octets

CROWDED_BYTES = 40 * 1024  # on chip, for a group that shares its multiprocessor with others


class Task(Enum):
    TRAINING = "updates in sequence"
    CENTRED = "updates in sequence, whose gradients are centred"
    SAMPLING = "Gibbs steps with fixed weights"
    MAPPING = "one pass over rows, which stream through several queues"

    @property
    def learns(self) -> bool:
        return self in (Task.TRAINING, Task.CENTRED)

    def is_multi_launch(self, groups: int, target: Target) -> bool:
        return groups > 1 and (self is Task.MAPPING or not target.has_launch_barrier)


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
    groups_per_job: int  # 0 if a lane's registers hold a job
    up: Tiling = UNUSED
    down: Tiling = UNUSED
    outer: Tiling = UNUSED
    is_multi_launch: bool = False  # the host launches each phase, because groups cannot wait for one another
    holds_weights: bool = False  # on chip, from one phase to the next
    uses_tensor_cores: bool = False
    uses_mailboxes: bool = False  # instead of a barrier after each layer; see `kernels.products.mailboxes`
    writes_rows: bool = False  # results go straight to memory, which a group's spare lanes must not do
    draws_ahead: bool = False  # a group has one lane's job, and its lanes draw the numbers of later steps

    def groups(self, jobs: int) -> int:
        has_own_groups = self.groups_per_job or self.draws_ahead
        return jobs * max(1, self.groups_per_job) if has_own_groups else ceil_div(jobs, self.lanes)


class Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    is_outer: bool = False  # the gradient, whose rows are visible units and whose depth is the batch, twice over

    def tiles(self, tiling: Tiling) -> int:
        return ceil_div(self.rows, tiling.height) * ceil_div(self.columns, tiling.width)


def products(sizes: Sizes) -> tuple[Product, Product, Product]:
    """Up, down and the gradient."""
    visible, hidden = 8 * octets(sizes.visible), 8 * octets(sizes.hidden)
    outer = Product(sizes.visible + 1, sizes.hidden + 1, sizes.batch, is_outer=True)
    return Product(sizes.batch, hidden, visible), Product(sizes.batch, visible, hidden), outer


def even_sizes(length: int, most: int) -> list[int]:
    """The sizes, up to `most`, that cut `length` into some number of equal pieces with the least left over."""
    return sorted({ceil_div(length, ceil_div(length, size)) for size in range(1, min(length, most) + 1)})
