"""Tiles for a CPU."""

from __future__ import annotations

import functools

from ..._lang import Target
from ..._sizes import pieces, power_below, round_up
from ..layout import SLACK, Shape
from .plan import Plan, Product, Task, Tiling, products

_HEIGHT = 10  # rows that share a strip of weights while it is in the cache
_SIDE = 1024  # the most columns, and terms, whose lists and sums stay in the second-level cache


def _tiling(product: Product, lanes: int, crew: int, accumulators: int, *, dots: bool) -> Tiling:
    """`accumulators` vectors fit in registers. Tiles get narrower only so that each of the crew has one."""
    height = 8 if product.is_outer else pieces(product.rows, pieces(product.rows, _HEIGHT))
    tall = pieces(height, pieces(height, 5)) if dots else 1
    side = _SIDE // 2 if product.is_outer else _SIDE
    depth = round_up(pieces(product.depth, pieces(product.depth, side)), 16)
    vectors = pieces(product.columns, lanes)
    wanted = max(pieces(product.columns, _SIDE), min(crew // pieces(product.rows, height), vectors // accumulators))
    vectors = pieces(vectors, wanted)
    if dots:
        across = min(lanes, power_below(accumulators // tall))
        return Tiling(round_up(height, tall), vectors * lanes, depth, tall, across)
    across = pieces(vectors, pieces(vectors, min(accumulators, SLACK // lanes)))
    return Tiling(height, round_up(vectors, across) * lanes, depth, tall, across)


@functools.lru_cache(256)
def cpu_plan(shape: Shape, task: Task, crew: int, target: Target) -> Plan:
    lanes = max(8, target.vector_bytes // shape.type.itemsize)
    accumulators = (12 if target.vector_bytes == 32 else 24) * target.vector_bytes // (lanes * shape.type.itemsize)
    up, down, outer = (_tiling(each, lanes, crew, accumulators, dots=k == 1) for k, each in enumerate(products(shape)))
    return Plan(lanes, crew, up, down, outer, task.is_stepped(crew, target))
