"""Which team takes a fit, and where its data and sums live."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

from .._lang import Target

MOST_PARAMETERS = 64
MOST_IN_REGISTERS = 12  # with more parameters, a lane's copy of JᵀJ spills and takes seconds to compile
BLOCK_STEPS = 128  # a lane adds this many terms in a row, then starts a new partial sum
_TILES_PER_SUM = 256  # an on-chip JᵀJ takes no more additions than this


class FitShape(NamedTuple):
    fits: int
    points: int  # of the longest fit
    parameters: int
    itemsize: int
    own_columns: int  # arrays that differ between fits
    shared_columns: int
    points_adjacent: bool  # in memory; else it is the fits that are
    ragged: bool


@dataclass(frozen=True)
class Plan:
    lanes: int  # of a group
    team: int
    staged: bool = False  # the points are read once, into on-chip memory
    transposed: bool = False  # and the whole group reads each fit's points in turn, so that the loads coalesce
    blocked: bool = False  # sums are long enough to need partial sums
    matrix_on_chip: bool = False  # the team shares out JᵀJ and the Cholesky factorisation too
    whole_device: bool = False  # many teams take a segment each, and a second phase takes the step

    @property
    def pitch(self) -> int:
        """Between two steps of a staged column. The padding spreads a transposing store over all memory banks."""
        return self.lanes + self.team * self.transposed

    @property
    def tile_rows(self) -> int:
        return max(32, self.lanes)

    def staged_bytes(self, shape: FitShape) -> int:
        per_step = shape.own_columns * self.pitch + shape.shared_columns * self.team
        return -(-shape.points // self.team) * per_step * shape.itemsize if self.staged else 0


@functools.lru_cache(1024)
def plan_fit(shape: FitShape, target: Target) -> Plan:
    return _plan_for_cpu(shape, target) if target.is_cpu else _plan_for_gpu(shape, target)


def _plan_for_cpu(shape: FitShape, target: Target) -> Plan:
    lanes = 2 * target.vector_bytes // shape.itemsize  # two vectors' chains of dependent instructions hide each other
    if shape.parameters > MOST_IN_REGISTERS:
        return Plan(lanes, lanes, matrix_on_chip=True, whole_device=shape.points > 32 * _TILES_PER_SUM)
    # A lane per fit idles while its neighbours iterate on, but a vector per fit solves each step in scalars.
    if shape.fits >= lanes // 2 and shape.points <= (256 if shape.points_adjacent else 4096):
        plan = Plan(lanes, 1, staged=True, blocked=shape.points > 2 * BLOCK_STEPS)
        if plan.staged_bytes(shape) <= target.on_chip_bytes:
            return plan
    spread = shape.points > (2**16 if shape.fits < target.units else 2**21)
    return Plan(lanes, lanes, blocked=True, whole_device=spread)


def _plan_for_gpu(shape: FitShape, target: Target) -> Plan:
    fits, points = shape.fits, shape.points
    sizes = (32, 32, 256) if target.shuffle_width > 1 else (32, 64, 128)  # OpenCL's groups may be 64 wide in hardware
    warp, small, large = (min(lanes, target.max_lanes) for lanes in sizes)
    if shape.parameters > MOST_IN_REGISTERS:
        spread = points > (1024 if fits < 4 * target.units else 32 * _TILES_PER_SUM)
        return Plan(warp, warp, matrix_on_chip=True, whole_device=spread)
    # The smallest team whose points leave room for enough lanes on a multiprocessor, unless that leaves lanes unused.
    # H100, a million 64-point circles: 0.37 ms with one lane and 512 bytes each, 0.38 with two, 0.49 with four.
    for team in (1, 2, 4, 8, warp):
        is_enough = fits * team >= 128 * target.units or points <= 64 * team or team == warp
        transposed = shape.points_adjacent and not shape.ragged and team < 8
        plan = Plan(small, min(team, small), staged=True, transposed=transposed)
        each = 544 if target.shuffle_width > 1 else 320
        if is_enough and plan.staged_bytes(shape) <= min(small * each, target.on_chip_bytes // 2):
            return plan
    if not shape.points_adjacent and fits >= 128 * target.units and points <= 2**16:
        return Plan(small, 1, blocked=True)
    if points > (2**14 if fits < 2 * target.units else 2**20):
        return Plan(large, large, whole_device=True)
    lanes = min(64, large) if points <= 2**14 and fits >= 8 * target.units else large
    return Plan(lanes, lanes, blocked=points > 4 * BLOCK_STEPS * lanes)


def segment_count(plan: Plan, shape: FitShape, target: Target) -> int:
    """Into how many segments a whole-device plan cuts each fit."""
    if plan.matrix_on_chip:
        shortest, longest = 8 * plan.tile_rows, _TILES_PER_SUM * plan.tile_rows
    else:
        shortest, longest = (2**14, 2**24) if plan.blocked else (16 * plan.lanes, 4 * BLOCK_STEPS * plan.lanes)
    # 12 groups a multiprocessor divide evenly among the 1, 2, 3, 4 or 6 that it holds at a time.
    filling = -(-12 * target.units // shape.fits)
    return max(1, min(filling, shape.points // shortest), -(-shape.points // longest))
