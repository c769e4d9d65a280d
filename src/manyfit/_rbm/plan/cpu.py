"""Tiles for a CPU."""

import functools
from collections.abc import Callable

from ..._lang import Target
from ..._planning import holds_plans, overridable
from ..._sizes import ceil_div, power_below, round_up
from ..maths.layout import SLACK, Sizes
from .plan import Plan, Product, Task, Tiling, products

_HEIGHT = 10  # rows that share a strip of weights while it is in the cache
# The most columns, and terms, whose lists and sums stay in the second-level cache.
longest_side: Callable[[], int] = overridable(lambda: 1024)


def _tiling(product: Product, lanes: int, groups: int, accumulators: int, *, dots: bool) -> Tiling:
    """`accumulators` vectors fit in registers. Tiles get narrower only so that each group has one."""
    height = 8 if product.is_outer else ceil_div(product.rows, ceil_div(product.rows, _HEIGHT))
    tall = ceil_div(height, ceil_div(height, 5)) if dots else 1
    longest = longest_side()
    side = longest // 2 if product.is_outer else longest
    depth = round_up(ceil_div(product.depth, ceil_div(product.depth, side)), 16)
    vectors = ceil_div(product.columns, lanes)
    spare = groups // ceil_div(product.rows, height)
    wanted = max(ceil_div(product.columns, longest), min(spare, vectors // accumulators))
    vectors = ceil_div(vectors, wanted)
    if dots:
        across = min(lanes, power_below(accumulators // tall))
        return Tiling(round_up(height, tall), vectors * lanes, depth, tall, across)
    across = ceil_div(vectors, ceil_div(vectors, min(accumulators, SLACK // lanes)))
    return Tiling(height, round_up(vectors, across) * lanes, depth, tall, across)


@functools.lru_cache(256)
def cpu_plan(sizes: Sizes, task: Task, groups: int, target: Target) -> Plan:
    lanes = max(8, target.vector_bytes // sizes.type.itemsize)
    accumulators = (12 if target.vector_bytes == 32 else 24) * target.vector_bytes // (lanes * sizes.type.itemsize)
    up, down, outer = (_tiling(p, lanes, groups, accumulators, dots=k == 1) for k, p in enumerate(products(sizes)))
    return Plan(lanes, groups, up, down, outer, task.is_multi_launch(groups, target))


holds_plans(cpu_plan.cache_clear)
