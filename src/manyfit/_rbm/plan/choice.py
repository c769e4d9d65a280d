"""Choosing a plan. `python -m benchmarks.sweep rbm` times each choice beside its rivals."""

import math
from dataclasses import replace

from ..._lang import F32, Target
from ..._planning import overridable
from ..._sizes import ceil_div, power_of_two, round_up
from ..maths.layout import Sizes
from .cpu import cpu_plan
from .plan import Plan, Task
from .simt import simt_plan
from .tensor_cores import tensor_plan

_LANE_WEIGHTS = 64  # of float32, with the biases; their velocities must fit in a GPU's registers too
_LANE_PRODUCTS = 256  # weights × rows, all of which are unrolled
_MOST_DRAWN_AHEAD = 64  # random numbers in a step, which each lane keeps on chip
# `_padded_products` that one group of a GPU adds in the time that several wait. On an H100, one group trains 100×50
# in two thirds of all groups' time at batch 1 (179,000), and takes 1.4 times as long at batch 32 (401,000).
_GROUP_PRODUCTS = 200_000
_SHARED_WORK = 1.6e7  # of a phase; at half of it (784×500, batch 10) two Zen 3 cores took 1.4 times as long as one
_UNBROKEN_WORK = 2e9  # the most for one core between two chances to hear Ctrl-C
_CPU_GROUPS = 64  # a constant, so that results do not depend on the thread count


@overridable
def plan_for(sizes: Sizes, task: Task, jobs: int, target: Target) -> Plan:
    # A lone lane that must draw as it goes is slow: 6×3 at batch 9 takes an H100 9 µs an update, and a group 3.5.
    is_starved = _leaves_warps_idle(task, jobs, target) and sizes.batch > 1 and _draws(sizes) > _MOST_DRAWN_AHEAD
    if fits_a_lane(sizes) and task is not Task.CENTRED and not is_starved:
        return lane_plan(task, jobs, target, ahead=draws_ahead(sizes, task, jobs, target))
    return _group_plan(sizes, task, jobs, target)


def multi_launch_plan(sizes: Sizes, task: Task, jobs: int, target: Target) -> Plan:
    """For work that must be cut more finely than a persistent kernel can be."""
    plan = _group_plan(sizes, task, jobs, target)
    return replace(plan, is_multi_launch=True, holds_weights=False, uses_mailboxes=False)


@overridable
def fits_a_lane(sizes: Sizes) -> bool:
    return sizes.weights * sizes.type.itemsize <= 4 * _LANE_WEIGHTS and sizes.weights * sizes.batch <= _LANE_PRODUCTS


@overridable
def draws_ahead(sizes: Sizes, task: Task, jobs: int, target: Target) -> bool:
    """While there are too few jobs to fill a GPU's warps. A CPU overlaps its draws with the rest by itself."""
    return _leaves_warps_idle(task, jobs, target) and _draws(sizes) <= _MOST_DRAWN_AHEAD


def _leaves_warps_idle(task: Task, jobs: int, target: Target) -> bool:
    return not target.is_cpu and target.shuffle_width >= 32 and jobs <= 4 * target.units and task is not Task.MAPPING


def _draws(sizes: Sizes) -> int:
    """In one step."""
    return 4 * sizes.batch * (ceil_div(sizes.visible, 4) + ceil_div(sizes.hidden, 4))


def lane_plan(task: Task, jobs: int, target: Target, *, ahead: bool) -> Plan:
    lanes = (1 if jobs == 1 else target.vector_bytes // 4) if target.is_cpu else min(32, target.max_lanes)
    return Plan(lanes, 0, writes_rows=task is Task.MAPPING, draws_ahead=ahead)


def _group_plan(sizes: Sizes, task: Task, jobs: int, target: Target) -> Plan:
    if target.is_cpu:
        return cpu_plan(sizes, task, cpu_groups_per_job(sizes, jobs), target)
    planner = tensor_plan if uses_tensor_cores(sizes, target) else simt_plan
    return planner(sizes, task, gpu_groups_per_job(sizes, jobs, target), jobs > target.units, target)


def _padded_products(sizes: Sizes) -> int:
    """Weights × rows, as a GPU's tiles round them up. Fetching a weight costs as much as 24 rows."""
    few, many = sorted((sizes.visible + 1, sizes.hidden + 1))
    return round_up(few, 32) * round_up(many, 16) * (sizes.batch + 24)


@overridable
def uses_tensor_cores(sizes: Sizes, target: Target) -> bool:
    """On an H100 plain SIMT is up to a fifth faster for small shapes, and down to half as fast for large ones."""
    return target.has_tensor_cores and sizes.type == F32 and _padded_products(sizes) > _GROUP_PRODUCTS


@overridable
def gpu_groups_per_job(sizes: Sizes, jobs: int, target: Target) -> int:
    products, spare = _padded_products(sizes), max(1, target.units // power_of_two(jobs))
    return min(spare, power_of_two(ceil_div(products, 4096))) if products > _GROUP_PRODUCTS else 1


@overridable
def cpu_groups_per_job(sizes: Sizes, jobs: int) -> int:
    work, spare = sizes.phase_work, _CPU_GROUPS // power_of_two(jobs)
    return max(spare if work >= _SHARED_WORK and spare >= 8 else 1, math.ceil(work / _UNBROKEN_WORK))


def cpu_groups(sizes: Sizes, jobs: int) -> int:
    """How many threads the jobs can keep busy."""
    return ceil_div(jobs, 8) if fits_a_lane(sizes) else jobs * cpu_groups_per_job(sizes, jobs)


def cpu_rows_per_job(sizes: Sizes, rows: int) -> int:
    return 1 if rows == 1 or fits_a_lane(replace(sizes, batch=1)) else 10


def rows_per_job(sizes: Sizes, rows: int, target: Target) -> int:
    """Outside training rows are independent. They go in blocks of a few sizes, so that a new count compiles nothing."""
    few = cpu_rows_per_job(sizes, rows)
    return few if target.is_cpu or few == 1 or rows <= few else 100
