"""Tiles for a GPU's plain SIMT instructions."""

import functools
import itertools
from collections.abc import Iterator

from ..._lang import Target
from ..._sizes import ceil_div, power_of_two, round_up
from ..maths.layout import Sizes
from .plan import CROWDED_BYTES, UNUSED, Plan, Product, Task, Tiling, even_sizes, products

_LEAST_ROOM = 33 * 8  # numbers on chip, for the smallest tile


def weights_length(tiling: Tiling) -> int:
    """The room on chip for the weights of one step in depth, with their gaps."""
    return (tiling.depth + ceil_div(tiling.depth, 32)) * tiling.width


def _sums_length(tiling: Tiling) -> int:
    return tiling.slices * tiling.height * tiling.width


def scratch_length(plan: Plan) -> int:
    """The on-chip numbers that the phases use in turn."""
    lengths = [*map(_sums_length, (plan.up, plan.down, plan.outer)), 2 * plan.outer.depth * plan.outer.width]
    return max(lengths + ([] if plan.holds_weights else [weights_length(plan.up), weights_length(plan.down)]))


def _candidates(product: Product, lanes: int, room: int) -> Iterator[Tiling]:
    """All that fit in `lanes` lanes and `room` numbers on chip. Going up or down, a tile is whole octets wide."""
    run, grain = (4, 1) if product.is_outer else (8, 32)
    widths = [run * size for size in even_sizes(ceil_div(product.columns, run), 128 // run)]
    for width, tall in itertools.product(widths, (8,) if product.is_outer else (1, 2, 4, 5, 8)):
        for down in even_sizes(ceil_div(product.rows, tall), min(lanes * 4, room // tall) // width):
            deepest = room // (2 * width) if product.is_outer else room // (33 * width) * 32
            if not deepest:
                continue
            depth = min(product.depth, round_up(ceil_div(product.depth, ceil_div(product.depth, deepest)), grain))
            most = min(lanes * 4 // (width * down), room // (width * down * tall), 32)
            slices = ceil_div(ceil_div(depth, grain), ceil_div(ceil_div(depth, grain), most))
            yield Tiling(down * tall, width, depth, tall, width // 4, slices)


def _cycles(product: Product, tiling: Tiling, lanes: int, groups: int) -> float:
    """A rough time, from a multiprocessor that issues four instructions and reads 48 bytes of memory a cycle."""
    grain, sides = (1, 2) if product.is_outer else (min(32, product.depth), 1)
    terms = sides * grain * ceil_div(ceil_div(tiling.depth, grain), tiling.slices)
    warps = ceil_div(tiling.across * tiling.down * tiling.slices, 32)
    adding = terms * max((4.4 * tiling.tall + 2) * max(ceil_div(warps, 4), 1.5), 4 * warps)
    fetching = 500 + sides * tiling.depth * tiling.width / 12
    rounds = ceil_div(tiling.height * tiling.across, lanes)
    finishing = _sums_length(tiling) / 16 + rounds * (400 + 8 * tiling.slices)
    finishing += 5 * tiling.height * ceil_div(tiling.width, 32)  # each cache line of the result is a request
    each = ceil_div(product.depth, tiling.depth) * (adding + fetching) + finishing
    return ceil_div(product.tiles(tiling), groups) * each


def _tiling(product: Product, lanes: int, groups: int, room: int) -> Tiling:
    return min(_candidates(product, lanes, room), key=lambda tiling: _cycles(product, tiling, lanes, groups))


@functools.lru_cache(256)
def simt_plan(sizes: Sizes, task: Task, groups: int, is_crowded: bool, target: Target) -> Plan:
    """`is_crowded` says that there are more groups than units, so that each should leave room for others."""
    (up, down, outer), is_multi_launch = products(sizes), task.is_multi_launch(groups, target)
    size = sizes.type.itemsize
    lanes = power_of_two(max(32, sizes.weights * sizes.batch // (groups * (512 if is_crowded else 64))))
    lanes = min(lanes, 256 if is_crowded or size == 8 else 512, target.max_lanes)
    budget = target.on_chip_bytes - 16 * lanes - 256  # the rest is for sums over a team
    budget = min(budget, CROWDED_BYTES if is_crowded else 200 * 1024) // size

    def planned(room: int, holds_weights: bool) -> Plan:
        first, second = (_tiling(each, lanes, groups, room) for each in (up, down))
        third = _tiling(outer, lanes, groups, room) if task.learns else UNUSED
        return Plan(lanes, groups, first, second, third, is_multi_launch, holds_weights)

    if not is_multi_launch and task is not Task.MAPPING and budget >= 3 * _LEAST_ROOM:
        plan = planned(budget // 3, True)
        pairs = (up, plan.up), (down, plan.down)
        if all(product.tiles(tiling) <= groups and tiling.depth >= product.depth for product, tiling in pairs):
            return plan
    return planned(min(budget, 96 * 1024 // size), False)
