"""Tiles for tensor cores."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..._lang import Target
from ..._sizes import ceil_div, power_of_two
from ..maths.layout import Sizes
from .plan import CROWDED_BYTES, UNUSED, Plan, Product, Task, Tiling, even_sizes, products

CHUNK = 32  # terms of a sum that a warp takes at once
CHUNK_WORDS = 16 * CHUNK * 3 // 2  # its weights for 16 columns, each in three halves of a word
_MOST_ROWS = 64  # of a warp
# On an H100, a chain of 784×500 with its weights on chip is 6% faster with 8 warps than with 16, and
# 10,000×2,000, which waits for memory, is 12% slower.
_HOLDING_LANES, _STREAMING_LANES = 256, 512


def most_chunks(lanes: int) -> int:
    """In flight in a warp. Beyond 256 lanes, each has half the registers."""
    return 4 if lanes <= 256 else 2


def sums_pitch(tiling: Tiling) -> int:
    """The gap spreads a warp's stores over the banks."""
    return tiling.width + 4


def _sums_length(tiling: Tiling) -> int:
    return tiling.slices * tiling.height * sums_pitch(tiling)


def held_length(tiling: Tiling, inputs: int) -> int:
    return ceil_div(inputs + 1, CHUNK) * tiling.across * CHUNK_WORDS


def on_chip_length(sizes: Sizes, plan: Plan) -> int:
    """Sums come first and held weights last. The gradient's sums may cover the weights, which are then out of date."""
    held = held_length(plan.up, sizes.visible) + held_length(plan.down, sizes.hidden) if plan.holds_weights else 0
    return max(max(_sums_length(plan.up), _sums_length(plan.down)) + held, _sums_length(plan.outer))


def _candidates(product: Product, lanes: int, room: int) -> Iterator[Tiling]:
    warps, grain = lanes // 32, 32 if product.is_outer else 8
    sizes = [1 << k for k in range(warps.bit_length())]
    for across, down in itertools.product(sizes, sizes):
        if slices := warps // (across * down):
            each = ceil_div(product.depth, slices * CHUNK)
            chunks = ceil_div(each, ceil_div(each, most_chunks(lanes) // (2 if product.is_outer else 1)))
            for tall in even_sizes(ceil_div(product.rows, down * grain), _MOST_ROWS // grain):
                tiling = Tiling(down * tall * grain, 16 * across, slices * chunks * CHUNK, tall * grain, across, slices)
                if _sums_length(tiling) <= room:
                    yield tiling


def _cycles(product: Product, tiling: Tiling, lanes: int, groups: int, is_held: bool) -> float:
    """A rough time. A quarter of a multiprocessor multiplies a chunk by eight rows in 48 cycles."""
    sides, eights = 2 if product.is_outer else 1, tiling.tall // 8
    multiplying = 48 * eights + (0 if is_held else 130)
    fetching = sides * tiling.depth * (tiling.height / 48 + tiling.width / (48 if is_held else 12))
    chunks = sides * tiling.depth // (tiling.slices * CHUNK)
    step = (300 if is_held else 700) + fetching + chunks * max(ceil_div(lanes, 128) * multiplying, 200)
    finishing = _sums_length(tiling) / 16 + ceil_div(tiling.height * tiling.width, 4 * lanes) * 400
    finishing += 5 * tiling.height * ceil_div(tiling.width, 32) * product.is_outer  # each cache line is a request
    return ceil_div(product.tiles(tiling), groups) * (ceil_div(product.depth, tiling.depth) * step + finishing)


def _times(product: Product, lanes: int, groups: int, room: int, *, is_held: bool) -> dict[Tiling, float]:
    """Weights can be held only where each group has one tile."""
    found = [each for each in _candidates(product, lanes, room) if not is_held or product.tiles(each) <= groups]
    return {each: _cycles(product, each, lanes, groups, is_held) for each in found}


def _holding(sizes: Sizes, plan: Plan, room: int) -> Plan | None:
    """The fastest form of `plan` whose weights stay on chip, if they fit."""
    ups, downs = (_times(each, plan.lanes, plan.groups_per_job, room, is_held=True) for each in products(sizes)[:2])
    plans = [replace(plan, up=up, down=down, holds_weights=True) for up in ups for down in downs]
    fitting = [each for each in plans if on_chip_length(sizes, each) <= room]
    return min(fitting, key=lambda each: ups[each.up] + downs[each.down], default=None)


@functools.lru_cache(256)
def tensor_plan(sizes: Sizes, task: Task, groups: int, is_crowded: bool, target: Target) -> Plan:
    """`is_crowded` says that there are more groups than units, so that each should leave room for others."""
    (up, down, outer), is_multi_launch = products(sizes), task.is_multi_launch(groups, target)
    room = min(target.on_chip_bytes - 1024, CROWDED_BYTES if is_crowded else target.on_chip_bytes) // 4
    blocks = ceil_div(up.rows, 8) * max(ceil_div(each.columns, 16) * ceil_div(each.depth, CHUNK) for each in (up, down))
    warps = power_of_two(blocks // (groups * 16) if is_crowded else ceil_div(2 * blocks, groups))
    wanted = min(32 * warps, target.max_lanes, power_of_two(room // 40))  # the smallest tile has 20 sums a lane

    def streaming(lanes: int) -> Plan:
        def best(product: Product) -> Tiling:
            times = _times(product, lanes, groups, room, is_held=False)
            return min(times, key=times.__getitem__)

        tilings = best(up), best(down), best(outer) if task.learns else UNUSED
        uses_mailboxes = groups > 1 and not is_multi_launch
        return Plan(lanes, groups, *tilings, is_multi_launch, uses_tensor_cores=True, uses_mailboxes=uses_mailboxes)

    plan = streaming(min(wanted, _HOLDING_LANES))
    if not is_multi_launch and task is not Task.MAPPING and (holding := _holding(sizes, plan, room)):
        return holding
    return plan if is_crowded else streaming(min(wanted, _STREAMING_LANES))
