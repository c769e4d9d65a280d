"""Who does a job: one lane, one group, or a crew of groups."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from enum import Enum

from .._lang import Target
from .layout import Shape, octets, pieces
from .tiling import LEAST_ROOM, Product, Tiling, cpu_tiling, gpu_tiling

_LANE_WEIGHTS = 64  # of float32, with the biases; their velocities must fit in a GPU's registers too
_LANE_PRODUCTS = 256  # weights × rows, all of which are unrolled
_GROUP_PRODUCTS = 100_000  # weights × rows that one group of a GPU adds in the time of a barrier between groups
_THREAD_PRODUCTS = 8_000_000  # weights × rows that one core adds while the others are woken
_SHARED_BYTES = 40 * 1024  # of a group that shares its multiprocessor with others


class Task(Enum):
    TRAINING = "updates in sequence"
    CENTRED = "updates in sequence, whose gradients are centred"
    SAMPLING = "Gibbs steps with fixed weights"
    MAPPING = "one pass over rows, which stream through several queues"


@dataclass(frozen=True)
class Plan:
    lanes: int  # of a group
    crew: int  # groups that share a job; 0 if each lane has its own
    up: Tiling
    down: Tiling
    outer: Tiling
    is_stepped: bool = False  # the host launches each phase, because the crew cannot wait for itself
    holds_weights: bool = False  # on chip, from one phase to the next
    writes_rows: bool = False  # results go straight to memory, which a group's spare lanes must not do

    def groups(self, jobs: int) -> int:
        return jobs * self.crew if self.crew else pieces(jobs, self.lanes)

    @property
    def scratch_length(self) -> int:
        """The on-chip numbers that a GPU's phases use in turn."""
        lengths = [tiling.partial_sums_length for tiling in (self.up, self.down, self.outer)]
        lengths.append(2 * self.outer.depth * self.outer.width)
        return max(lengths + ([] if self.holds_weights else [self.up.weights_length, self.down.weights_length]))


_UNUSED = Tiling(1, 1, 1)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def fits_a_lane(shape: Shape) -> bool:
    return shape.weights * shape.type.itemsize <= 4 * _LANE_WEIGHTS and shape.weights * shape.batch <= _LANE_PRODUCTS


def rows_per_job(shape: Shape, rows: int, target: Target) -> int:
    """Outside training rows are independent. They go in blocks of a few sizes, so that a new count compiles nothing."""
    if rows == 1 or fits_a_lane(Shape(shape.visible, shape.hidden, shape.type, 1)):
        return 1
    return 10 if target.is_cpu or rows <= 10 else 100


def plan_for(shape: Shape, task: Task, jobs: int, target: Target) -> Plan:
    if fits_a_lane(shape) and task is not Task.CENTRED:
        return lane_plan(task, jobs, target)
    products = shape.weights * shape.batch
    spare = max(1, target.units // _power_of_two(jobs))
    if target.is_cpu:
        crew = spare if products >= _THREAD_PRODUCTS and spare >= 8 else 1
    else:
        crew = min(spare, _power_of_two(pieces(products, 4096))) if products > _GROUP_PRODUCTS else 1
    return crew_plan(shape, task, crew, jobs > target.units, target)


def lane_plan(task: Task, jobs: int, target: Target) -> Plan:
    lanes = (1 if jobs == 1 else target.vector_bytes // 4) if target.is_cpu else min(32, target.max_lanes)
    return Plan(lanes, 0, _UNUSED, _UNUSED, _UNUSED, writes_rows=task is Task.MAPPING)


@functools.lru_cache(256)
def crew_plan(shape: Shape, task: Task, crew: int, is_crowded: bool, target: Target) -> Plan:
    """`is_crowded` says that there are more groups than units, so that each should leave room for others."""
    learns = task in (Task.TRAINING, Task.CENTRED)
    is_stepped = crew > 1 and (task is Task.MAPPING or not target.has_launch_barrier)
    visible, hidden = 8 * octets(shape.visible), 8 * octets(shape.hidden)
    up, down = Product(shape.batch, hidden, visible), Product(shape.batch, visible, hidden)
    outer = Product(shape.visible + 1, shape.hidden + 1, shape.batch, is_outer=True)
    size = shape.type.itemsize
    if target.is_cpu:
        lanes = max(8, target.vector_bytes // size)
        accumulators = (12 if target.vector_bytes == 32 else 24) * target.vector_bytes // (lanes * size)
        tilings = [cpu_tiling(each, lanes, crew, accumulators, dots=each is down) for each in (up, down, outer)]
        return Plan(lanes, crew, tilings[0], tilings[1], tilings[2], is_stepped)

    lanes = _power_of_two(max(32, shape.weights * shape.batch // (crew * (512 if is_crowded else 64))))
    lanes = min(lanes, 256 if is_crowded or size == 8 else 512, target.max_lanes)
    budget = target.on_chip_bytes - 16 * lanes - 256  # the rest is for sums over a team
    budget = min(budget, _SHARED_BYTES if is_crowded else 200 * 1024) // size

    def planned(room: int, holds_weights: bool) -> Plan:
        first, second = (gpu_tiling(each, lanes, crew, room) for each in (up, down))
        third = gpu_tiling(outer, lanes, crew, room) if learns else _UNUSED
        return Plan(lanes, crew, first, second, third, is_stepped, holds_weights)

    if not is_stepped and task is not Task.MAPPING and budget >= 3 * LEAST_ROOM:
        plan = planned(budget // 3, True)
        pairs = (up, plan.up), (down, plan.down)
        if all(product.tiles(tiling) <= crew and tiling.depth >= product.depth for product, tiling in pairs):
            return plan
    return planned(min(budget, 96 * 1024 // size), False)
