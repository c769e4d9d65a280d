"""Choosing a plan. `python -m benchmarks.sweep rbm` times each choice beside its rivals."""

from __future__ import annotations

import math
from dataclasses import replace

from ..._lang import F32, Target
from ..._sizes import ceil_div, power_of_two, round_up
from ..maths.layout import Shape
from .cpu import cpu_plan
from .plan import Plan, Task
from .simt import adder_plan
from .tensor_cores import tensor_plan

_LANE_WEIGHTS = 64  # of float32, with the biases; their velocities must fit in a GPU's registers too
_LANE_PRODUCTS = 256  # weights × rows, all of which are unrolled
_MOST_DRAWN_AHEAD = 64  # random numbers in a step, which each lane keeps on chip
# `_padded_products` that one group of a GPU adds in the time that a crew waits. On an H100, one group trains 100×50
# in two thirds of a whole crew's time at batch 1 (179,000), and takes 1.4 times as long at batch 32 (401,000).
_GROUP_PRODUCTS = 200_000
_SHARED_WORK = 1.6e7  # of a phase; at half of it (784×500, batch 10) two Zen 3 cores took 1.4 times as long as one
_UNBROKEN_WORK = 2e9  # the most for one core between two chances to hear Ctrl-C
_CPU_GROUPS = 64  # a constant, so that results do not depend on the thread count


def plan_for(shape: Shape, task: Task, jobs: int, target: Target) -> Plan:
    if fits_a_lane(shape) and task is not Task.CENTRED:
        return lane_plan(task, jobs, target, ahead=draws_ahead(shape, task, jobs, target))
    return _group_plan(shape, task, jobs, target)


def stepped_plan(shape: Shape, task: Task, jobs: int, target: Target) -> Plan:
    """For work that must be cut more finely than a persistent kernel can be."""
    return replace(_group_plan(shape, task, jobs, target), is_stepped=True, holds_weights=False, posts_states=False)


def fits_a_lane(shape: Shape) -> bool:
    return shape.weights * shape.type.itemsize <= 4 * _LANE_WEIGHTS and shape.weights * shape.batch <= _LANE_PRODUCTS


def draws_ahead(shape: Shape, task: Task, jobs: int, target: Target) -> bool:
    """While there are too few jobs to fill a GPU's warps. A CPU overlaps its draws with the rest by itself."""
    numbers = 4 * shape.batch * (ceil_div(shape.visible, 4) + ceil_div(shape.hidden, 4))
    is_few = not target.is_cpu and target.shuffle_width >= 32 and jobs <= 4 * target.units
    return is_few and task is not Task.MAPPING and numbers <= _MOST_DRAWN_AHEAD


def lane_plan(task: Task, jobs: int, target: Target, *, ahead: bool) -> Plan:
    lanes = (1 if jobs == 1 else target.vector_bytes // 4) if target.is_cpu else min(32, target.max_lanes)
    return Plan(lanes, 0, writes_rows=task is Task.MAPPING, draws_ahead=ahead)


def _group_plan(shape: Shape, task: Task, jobs: int, target: Target) -> Plan:
    if target.is_cpu:
        return cpu_plan(shape, task, cpu_crew(shape, jobs), target)
    planner = tensor_plan if uses_tensor_cores(shape, target) else adder_plan
    return planner(shape, task, gpu_crew(shape, jobs, target), jobs > target.units, target)


def _padded_products(shape: Shape) -> int:
    """Weights × rows, as a GPU's tiles round them up. Fetching a weight costs as much as 24 rows."""
    few, many = sorted((shape.visible + 1, shape.hidden + 1))
    return round_up(few, 32) * round_up(many, 16) * (shape.batch + 24)


def uses_tensor_cores(shape: Shape, target: Target) -> bool:
    """On an H100 plain adders are up to a fifth faster for small shapes, and down to half as fast for large ones."""
    return target.has_tensor_cores and shape.type == F32 and _padded_products(shape) > _GROUP_PRODUCTS


def gpu_crew(shape: Shape, jobs: int, target: Target) -> int:
    products, spare = _padded_products(shape), max(1, target.units // power_of_two(jobs))
    return min(spare, power_of_two(ceil_div(products, 4096))) if products > _GROUP_PRODUCTS else 1


def cpu_crew(shape: Shape, jobs: int) -> int:
    work, spare = shape.phase_work, _CPU_GROUPS // power_of_two(jobs)
    return max(spare if work >= _SHARED_WORK and spare >= 8 else 1, math.ceil(work / _UNBROKEN_WORK))


def cpu_groups(shape: Shape, jobs: int) -> int:
    """How many threads the jobs can keep busy."""
    return ceil_div(jobs, 8) if fits_a_lane(shape) else jobs * cpu_crew(shape, jobs)


def cpu_rows_per_job(shape: Shape, rows: int) -> int:
    return 1 if rows == 1 or fits_a_lane(replace(shape, batch=1)) else 10


def rows_per_job(shape: Shape, rows: int, target: Target) -> int:
    """Outside training rows are independent. They go in blocks of a few sizes, so that a new count compiles nothing."""
    few = cpu_rows_per_job(shape, rows)
    return few if target.is_cpu or few == 1 or rows <= few else 100
