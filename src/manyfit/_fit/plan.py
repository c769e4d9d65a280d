"""Which team takes a fit, and where its data and sums live."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from .._lang import Target, Value
from .._sizes import pieces

Count = TypeVar("Count", int, Value)

MOST_PARAMETERS = 64
BLOCK_STEPS = 128  # a lane adds this many terms in a row, then starts a new partial sum
_MOST_POINTS_ON_CHIP = 2**15  # an on-chip JᵀJ then takes a few hundred additions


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


@dataclass(frozen=True)
class Plan:
    lanes: int  # of a group
    team: int
    together: int = 1  # steps whose points are fetched at once
    staged: bool = False  # the points are read once, into on-chip memory
    in_rows: bool = False  # where each fit's lie in a row, and a lane takes a run of `together` neighbours
    coalesced: bool = False  # and the whole group copies each fit's points in turn
    blocked: bool = False  # sums are long enough to need partial sums
    matrix_on_chip: bool = False  # JᵀJ and its Cholesky factor are too large for registers
    shelves: bool = False  # the last few teams of a group may leave their fits to another launch
    whole_device: bool = False  # many teams take a segment each, and a second phase takes the step

    @property
    def run(self) -> int:
        return self.together if self.in_rows else 1

    def pitch(self, runs: Count) -> Count:
        """A fit's room in a staged column. An odd number of runs puts neighbouring teams into different banks."""
        return (runs | 1 if self.in_rows and self.team < 8 else runs) * (self.run * self.team)

    def staged_bytes(self, shape: FitShape) -> int:
        rows = shape.own_columns * (self.lanes // self.team) + shape.shared_columns
        return rows * self.pitch(pieces(shape.points, self.run * self.team)) * shape.itemsize if self.staged else 0


@functools.lru_cache(1024)
def plan_fit(shape: FitShape, target: Target) -> Plan:
    return _plan_for_cpu(shape, target) if target.is_cpu else _plan_for_gpu(shape, target)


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
        plan = replace(base, team=1, staged=True, blocked=is_long, shelves=fits >= 4096)
        if plan.staged_bytes(shape) <= target.on_chip_bytes // (1 + in_memory):
            return plan
    if not (shape.points_adjacent or in_memory) and fits >= 16 * lanes and points <= 2**16:
        return replace(base, team=1)
    longest = _MOST_POINTS_ON_CHIP if in_memory else 2**16 if fits < target.units else 2**21
    return replace(base, whole_device=points > longest)


def _plan_for_gpu(shape: FitShape, target: Target) -> Plan:
    fits, points = shape.fits, shape.points
    sizes = (32, 32, 256) if target.shuffle_width > 1 else (32, 64, 128)  # OpenCL's groups may be 64 wide in hardware
    warp, small, large = (min(lanes, target.max_lanes) for lanes in sizes)
    if shape.parameters > (16 if shape.itemsize == 4 and fits * points >= 2**20 else 12):
        spread = points > (1024 if fits < 4 * target.units else _MOST_POINTS_ON_CHIP)
        lanes = min(64, target.max_lanes) if shape.parameters > 34 and target.on_chip_bytes >= 2**16 else warp
        return Plan(lanes, lanes, matrix_on_chip=True, whole_device=spread)
    # The smallest team whose points leave room for enough lanes on a multiprocessor, unless that leaves lanes unused.
    # H100, a million 64-point circles: 0.37 ms with one lane and 512 bytes each, 0.38 with two, 0.49 with four.
    for team in (1, 2, 4, 8, 16, warp):
        is_enough = fits * team >= 128 * target.units or points <= 64 * team or team == warp
        coalesced = shape.points_adjacent and not shape.ragged and team < 8
        shelves = team < 8 and fits * team >= 2048 * target.units
        plan = Plan(small, min(team, small), 16 // shape.itemsize, True, True, coalesced, shelves=shelves)
        each = 576 if target.shuffle_width > 1 else 320
        if is_enough and plan.staged_bytes(shape) <= min(small * each, target.on_chip_bytes // 2):
            return plan
    together = 8 if shape.work <= 100 else 4
    if not shape.points_adjacent and fits >= 128 * target.units and points <= 2**16:
        return Plan(small, 1, together, blocked=True)
    if points > (2**14 if fits < 2 * target.units else 2**20):
        return Plan(large, large, 4, whole_device=True)
    lanes = min(large, 64 if points <= 2**14 and fits >= 8 * target.units else 128 if fits > 4 * target.units else 256)
    return Plan(lanes, lanes, together, blocked=points > 4 * BLOCK_STEPS * lanes)


def segment_count(plan: Plan, shape: FitShape, target: Target) -> int:
    """Into how many segments a whole-device plan cuts each fit."""
    if plan.matrix_on_chip:
        shortest, longest = 256, _MOST_POINTS_ON_CHIP
    else:
        shortest, longest = (2**14, 2**24) if plan.blocked else (16 * plan.lanes, 4 * BLOCK_STEPS * plan.lanes)
    # 12 groups a multiprocessor divide evenly among the 1, 2, 3, 4 or 6 that it holds at a time.
    filling = pieces(12 * target.units, shape.fits)
    return max(1, min(filling, shape.points // shortest), pieces(shape.points, longest))
