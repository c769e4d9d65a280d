"""Which team takes a fit, and where its data and sums live."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from .._lang import Target, Value
from .._planning import overridable
from .._sizes import ceil_div, power_below
from .maths.linear import sums_per_pass
from .maths.problem import Problem
from .maths.solver import Solver

Count = TypeVar("Count", int, Value)

SCRATCH_BYTES = 2**26
_WORK_PER_LAUNCH_AND_UNIT = 1e9  # a fraction of a second, even for fits that take ten times the typical passes
BLOCK_STEPS = 128  # a lane adds this many terms in a row, then starts a new partial sum
_MOST_POINTS_ON_CHIP = 2**15  # an on-chip JᵀJ then takes a few hundred additions


MOST_SCRATCH = 2**22  # numbers that one fit of a whole curve may store
MOST_SERIAL_PARAMETERS = 32
_CURVE_BYTES = {True: 2**27, False: 2**29}  # for all groups of a launch; on the CPU, and on a GPU


class Needs(NamedTuple):
    """Of a model whose points depend on each other."""

    is_serial: bool  # a team's lanes would each repeat its loops
    scratch: int  # numbers that a lane stores, if it takes a whole fit


class FitShape(NamedTuple):
    fits: int
    points: int  # of the longest fit
    parameters: int
    itemsize: int
    own_columns: int  # arrays that differ between fits
    shared_columns: int
    points_adjacent: bool  # in memory; else it is the fits that are
    ragged: bool
    work: int  # operations on one point in one pass
    may_defer: bool = True  # not if the fits are few for all that the host knows, or all take the same few steps
    needs: Needs | None = None

    @property
    def work_per_fit(self) -> int:
        return TYPICAL_PASSES * (max(self.points, 1) * self.work + work_per_step(self.parameters))


@dataclass(frozen=True)
class Plan:
    lanes: int  # of a group
    team: int
    together: int = 1  # steps whose points are fetched at once
    points_on_chip: bool = False  # the points are read once, into on-chip memory
    in_rows: bool = False  # where each fit's lie in a row, and a lane takes a run of `together` neighbours
    coalesced: bool = False  # and the whole group copies each fit's points in turn
    blocked: bool = False  # sums are long enough to need partial sums
    matrix_on_chip: bool = False  # JᵀJ and its Cholesky factor are too large for registers
    defers: bool = False  # the last few teams of a group may leave their fits to another launch
    whole_device: bool = False  # many teams take a segment each, and a second phase takes the step

    @property
    def run(self) -> int:
        return self.together if self.in_rows else 1

    def pitch(self, runs: Count) -> Count:
        """A fit's room in an on-chip column. An odd number of runs puts neighbouring teams into different banks."""
        return (runs | 1 if self.in_rows and self.team < 8 else runs) * (self.run * self.team)

    def on_chip_bytes(self, shape: FitShape) -> int:
        rows = shape.own_columns * (self.lanes // self.team) + shape.shared_columns
        return (
            rows * self.pitch(ceil_div(shape.points, self.run * self.team)) * shape.itemsize
            if self.points_on_chip
            else 0
        )


def plan_fit(shape: FitShape, target: Target) -> Plan:
    plan = plan_team(shape, target)
    return replace(plan, defers=False) if plan.defers and not shape.may_defer else plan


def plan_guess(shape: FitShape, target: Target, searches_peaks: bool) -> Plan:
    plan = plan_fit(shape._replace(parameters=1, may_defer=False, needs=None), target)
    plan = Plan(plan.lanes, plan.lanes) if plan.whole_device else plan
    if not searches_peaks or (target.is_cpu and plan.team == 1 and plan.points_on_chip and not plan.blocked):
        return plan
    # OpenCL on a CPU, whose cache passes for on-chip memory, takes minutes to compile so many barriers.
    is_emulated = target.shuffle_width == 1 and target.on_chip_bytes >= 2**17
    return Plan(plan.lanes, 1 if is_emulated else plan.lanes)


def plan_search(target: Target) -> Plan:
    """For a shape's start. A CPU has too few registers for the sums, so it fetches each once for two points."""
    lanes = lanes_for_lists(target, 32)
    return Plan(lanes, lanes, 2 if target.is_cpu else 1)


def plan_in_phases(shape: FitShape, target: Target) -> Plan:
    """A whole-device plan, however few points are here."""
    return plan_fit(shape._replace(points=max(shape.points, 2**24)), target)


@overridable
@functools.lru_cache(1024)
def plan_team(shape: FitShape, target: Target) -> Plan:
    if shape.needs is not None:
        return _plan_for_curves(shape, shape.needs, target)
    return _plan_for_cpu(shape, target) if target.is_cpu else _plan_for_gpu(shape, target)


def _plan_for_curves(shape: FitShape, needs: Needs, target: Target) -> Plan:
    """A lane for each fit, unless a team can share the points without repeating anything."""
    is_long, is_light = shape.points > 2 * BLOCK_STEPS, shape.work <= 400 * shape.itemsize // 4
    if target.is_cpu:
        vector, in_memory = target.vector_bytes // shape.itemsize, shape.parameters >= 10
        if not needs.is_serial and shape.fits < vector // 4:
            return Plan(vector, vector, matrix_on_chip=in_memory, blocked=not in_memory)
        lanes = vector if needs.scratch or in_memory or shape.fits <= vector or not is_light else 2 * vector
        plan = Plan(lanes_with_scratch(lanes, needs.scratch, target), 1, 1, True, matrix_on_chip=in_memory)
        plan = replace(plan, blocked=is_long and not in_memory, defers=shape.fits >= 4096)
        return plan if plan.on_chip_bytes(shape) <= target.on_chip_bytes // 2 else replace(plan, points_on_chip=False)
    lanes = _small_group(target)
    if not needs.is_serial:
        return Plan(
            lanes, lanes, matrix_on_chip=shape.parameters > 12, blocked=shape.parameters <= 12 and shape.points > 2**14
        )
    lanes, defers = lanes_with_scratch(lanes, needs.scratch, target), shape.fits >= 512 * target.units
    plan = Plan(
        lanes, 1, 16 // shape.itemsize if is_light else 1, True, True, shape.points_adjacent, is_long, defers=defers
    )
    if plan.on_chip_bytes(shape) <= min(lanes * 576, target.on_chip_bytes // 2):
        return plan
    return Plan(lanes, 1, 4 if is_light else 1, blocked=is_long, defers=defers)


def lanes_with_scratch(lanes: int, length: int, target: Target) -> int:
    """So that a group's curves have room, in float64."""
    return max(1, min(lanes, power_below(max(1, _CURVE_BYTES[target.is_cpu] // (8 * max(length, 1))))))


@overridable
def groups_with_scratch(lanes: int, nbytes: int, target: Target) -> int:
    """As many as can run at once, each lane with so many bytes. They go on to further fits."""
    return max(
        1, min(target.units * (1 if target.is_cpu else 16), _CURVE_BYTES[target.is_cpu] // max(lanes * nbytes, 1))
    )


def _plan_for_cpu(shape: FitShape, target: Target) -> Plan:
    fits, points, vector = shape.fits, shape.points, target.vector_bytes // shape.itemsize
    # Zen 3: loops over a matrix in memory draw level at ten parameters, and are twice as fast at thirteen.
    in_memory = shape.parameters >= 10
    # Elsewhere, two vectors' chains of dependent instructions hide each other.
    lanes, together = (vector, 1) if in_memory else (2 * vector, 2)
    base = Plan(lanes, lanes, together, matrix_on_chip=in_memory, blocked=not in_memory)
    # A lane per fit solves many fits' steps at once, but a vector per fit needs no copy, and shares out better.
    if fits >= lanes // 2 and points <= (4096 if not shape.points_adjacent else 512 if in_memory else 256):
        is_long = points > 2 * BLOCK_STEPS and not in_memory
        plan = replace(base, team=1, points_on_chip=True, blocked=is_long, defers=fits >= 4096)
        # Without deferral a group waits for its slowest fit. One vector waits less, and compiles a quarter sooner.
        plan = plan if plan.defers else replace(plan, lanes=vector)
        if plan.on_chip_bytes(shape) <= target.on_chip_bytes // (1 + in_memory):
            return plan
    if not (shape.points_adjacent or in_memory) and fits >= 16 * lanes and points <= 2**16:
        return replace(base, team=1)
    longest = _MOST_POINTS_ON_CHIP if in_memory else 2**16 if fits < target.units else 2**21
    return replace(base, whole_device=points > longest)


def _plan_for_gpu(shape: FitShape, target: Target) -> Plan:
    """The measurements are from an H100."""
    fits, points, parameters, is_single = shape.fits, shape.points, shape.parameters, shape.itemsize == 4
    points_on_chip = _with_points_on_chip(shape, target)
    # Registers spill from 13 parameters on, and take seconds to compile, yet many short fits gain up to six times.
    # With 60 points, 22 parameters gain 1.8 times and 16 in float64 nothing; with 250 points, 22 lose.
    is_heavy, has_small_team = fits * points >= 2**20, points_on_chip is not None and points_on_chip.team <= 4
    most = (21 if is_single else 14) if is_heavy and has_small_team else 16 if is_heavy and is_single else 12
    if parameters > most:
        spread = points > (1024 if fits < 4 * target.units else _MOST_POINTS_ON_CHIP)
        is_wide = parameters > 34 and points > 512 and target.on_chip_bytes >= 2**16
        lanes = min(64 if is_wide else 32, target.max_lanes)
        return Plan(lanes, lanes, matrix_on_chip=True, whole_device=spread)
    if points_on_chip is not None:
        return points_on_chip
    large = min(256 if target.shuffle_width > 1 else 128, target.max_lanes)
    if not shape.points_adjacent and fits >= 128 * target.units and points <= 2**16:
        return Plan(_small_group(target), 1, 4, blocked=True)
    if points > (2**14 if fits < 2 * target.units else 2**20):
        return Plan(large, large, 4, whole_device=True)
    lanes = min(64, large) if points <= 2**14 and fits >= 8 * target.units else large
    # A cheap model waits for memory. 1,000 decays of 100,000 points: 1.08 ms with four loads in flight, 0.64 with 16.
    is_starved = shape.work <= 64 and shape.points_adjacent and shape.own_columns == 1 and points >= 128 * lanes
    return Plan(lanes, lanes, 16 if is_starved else 4, blocked=points > 4 * BLOCK_STEPS * lanes)


def _small_group(target: Target) -> int:
    return min(32 if target.shuffle_width > 1 else 64, target.max_lanes)  # OpenCL's may be 64 wide in hardware


def _with_points_on_chip(shape: FitShape, target: Target) -> Plan | None:
    """The smallest team whose points leave room for enough lanes on a multiprocessor, unless lanes then go unused."""
    lanes = _small_group(target)
    # Bytes for a lane. Each repeats the solver's step, which is dear with many parameters. A million circles of 64
    # points: 349 µs with one lane each, 331 with two, 417 with four. Spots of 15×15: 863 with two, 931 with four.
    each = 576 if target.shuffle_width > 1 and shape.parameters > 3 else 320
    for team in (1, 2, 4, 8, 16, 32):
        is_enough = shape.fits * team >= 128 * target.units or shape.points <= 64 * team or team == 32
        coalesced = shape.points_adjacent and not shape.ragged and team < 8
        defers = team < 8 and shape.fits * team >= 2048 * target.units
        plan = Plan(lanes, min(team, lanes), 16 // shape.itemsize, True, True, coalesced, defers=defers)
        if is_enough and plan.on_chip_bytes(shape) <= min(lanes * each, target.on_chip_bytes // 2):
            return plan
    return None


@overridable
def segment_count(plan: Plan, shape: FitShape, target: Target) -> int:
    """Into how many segments a whole-device plan cuts each fit."""
    if plan.matrix_on_chip:  # one team adds up the segments' matrices, which should take no longer than making one
        shortest, longest = max(256, math.isqrt(2 * shape.points)), _MOST_POINTS_ON_CHIP
    else:
        shortest, longest = (2**14, 2**24) if plan.blocked else (16 * plan.lanes, 4 * BLOCK_STEPS * plan.lanes)
    # 12 groups a multiprocessor divide evenly among the 1, 2, 3, 4 or 6 that it holds at a time.
    filling = ceil_div(12 * target.units, shape.fits)
    return max(1, min(filling, shape.points // shortest), ceil_div(shape.points, longest))


TYPICAL_PASSES = 6


def work_per_point(problem: Problem, type: np.dtype) -> int:
    """Operations in one pass."""
    return (problem.operations + sums_per_pass(problem.size) * problem.rows_per_point) * type.itemsize // 4


def work_per_step(parameters: int) -> int:
    """Operations of the solver between two passes."""
    return parameters**3 + 200


@overridable
def plan_sample(shape: FitShape) -> int:
    """Very long fits first converge on every n-th point, which leaves one or two passes over all instead of four.

    Returns n, or zero for no sample. It is odd, so as not to fall in step with rows or channels.
    """
    is_worth_a_kernel = shape.points >= 2**16 and shape.fits * shape.points >= 2**25 and not shape.ragged
    return max(61, shape.points >> 18 | 1) if is_worth_a_kernel else 0


class Pieces(NamedTuple):
    """Fits are launched so many `at_once`. Beyond the `timely` number, the host waits for each piece."""

    at_once: int
    timely: int


@overridable
def plan_pieces(shape: FitShape, target: Target, starts: int, keeps_starts: bool, speed: float = 1) -> Pieces:
    work = shape.work_per_fit / speed
    timely = max(1, max(4 * target.units, int(_WORK_PER_LAUNCH_AND_UNIT * target.units / work)) // starts)
    # For each fit: its starts, or a share of the deferred states, of which a GPU's own memory may take more.
    states = sum(Solver.lengths(shape.parameters)) * (1.3 if target.is_cpu else 1 / 6)
    floats = max(int(states), starts * (shape.parameters + 2) * keeps_starts)
    return Pieces(min(timely, max(1, SCRATCH_BYTES // (floats * shape.itemsize)), 2**24), timely)


@overridable
def filling(plan: Plan, target: Target) -> int:
    """Enough tasks to fill a GPU. A group goes on to further ones if there are more than its launch covers."""
    return 16 * target.units * plan.lanes // plan.team


@overridable
def least_to_defer(plan: Plan, shape: FitShape, target: Target) -> int:
    """Fewer fits end sooner than a further launch is made. Chunks of host data share a GPU, so packing theirs pays."""
    return 256 if target.is_cpu else filling(plan, target) // (1 if shape.itemsize == 4 else 16)


class Round(NamedTuple):
    """One launch of a plan that defers."""

    tasks: int  # that its groups cover
    room: int  # for deferred fits
    stragglers: int  # a group may defer so many lanes
    price: int  # of deferring a fit, in passes


def plan_round(plan: Plan, shape: FitShape, target: Target, number: int, fits: int) -> Round:
    """A GPU is not asked how many fits are left, so each of its rounds costs a few microseconds even without any.

    In float32 that shows, and fits are given few steps. The price is from spots of 7×7 and 5×5, and decays of 9 points.
    """
    rounds, quarters = (32, 3) if target.is_cpu else (3, 1) if shape.itemsize == 4 else (8, 2)
    is_last, per_group = number + 1 == rounds or fits < least_to_defer(plan, shape, target), plan.lanes // plan.team
    few, work = 0 if is_last else per_group * quarters // 4, shape.points * shape.work
    tasks = min(fits, filling(plan, target)) if number and not target.is_cpu else fits
    price = 4 if target.is_cpu else 8 if work >= 4000 else 12 if work >= 1500 else 40
    return Round(tasks, ceil_div(fits, per_group) * few, few * plan.team, price)


def lanes_for_lists(target: Target, on_gpu: int) -> int:
    """Of a kernel in which each lane does a little for one fit."""
    return min(16 if target.is_cpu else on_gpu, target.max_lanes)
