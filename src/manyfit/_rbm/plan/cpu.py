"""Tiles for a CPU."""

from __future__ import annotations

import functools

from ..._lang import Target
from ..._sizes import ceil_div, power_below, round_up
from ..maths.layout import SLACK, Shape
from .plan import Plan, Product, Task, Tiling, products

_HEIGHT = 10  # rows that share a strip of weights while it is in the cache
_SIDE = 1024  # the most columns, and terms, whose lists and sums stay in the second-level cache


def _tiling(product: Product, lanes: int, crew: int, accumulators: int, *, dots: bool) -> Tiling:
    """`accumulators` vectors fit in registers. Tiles get narrower only so that each of the crew has one."""
    height = 8 if product.is_outer else ceil_div(product.rows, ceil_div(product.rows, _HEIGHT))
    tall = ceil_div(height, ceil_div(height, 5)) if dots else 1
    side = _SIDE // 2 if product.is_outer else _SIDE
    depth = round_up(ceil_div(product.depth, ceil_div(product.depth, side)), 16)
    vectors = ceil_div(product.columns, lanes)
    wanted = max(ceil_div(product.columns, _SIDE), min(crew // ceil_div(product.rows, height), vectors // accumulators))
    vectors = ceil_div(vectors, wanted)
    if dots:
        across = min(lanes, power_below(accumulators // tall))
        return Tiling(round_up(height, tall), vectors * lanes, depth, tall, across)
    across = ceil_div(vectors, ceil_div(vectors, min(accumulators, SLACK // lanes)))
    return Tiling(height, round_up(vectors, across) * lanes, depth, tall, across)


@functools.lru_cache(256)
def cpu_plan(shape: Shape, task: Task, crew: int, target: Target) -> Plan:
    lanes = max(8, target.vector_bytes // shape.type.itemsize)
    accumulators = (12 if target.vector_bytes == 32 else 24) * target.vector_bytes // (lanes * shape.type.itemsize)
    up, down, outer = (_tiling(each, lanes, crew, accumulators, dots=k == 1) for k, each in enumerate(products(shape)))
    return Plan(lanes, crew, up, down, outer, task.is_stepped(crew, target))
