"""Plans of the kernels that take whole slices, of any lengths: quantiles, and reductions by label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._lang import Target
from ..._planning import overridable
from ..._sizes import ceil_div, power_below, power_of_two
from .choice import Plan, compiled_strides, lies_across
from .layout import Axis, Layout

SHORTEST_RUN = 32  # of the reduced axes, a team reads along the fastest that is as long
_SCRATCH_BYTES = 2**13  # on chip, for the team's sums
_SECTOR_LANES = 8  # of a GPU, which read neighbours so that no part of a sector is wasted
_CACHED_ROWS = 2**12  # a CPU takes so many through all tiles of columns, which then find them in its cache
_MOST_HISTOGRAMS = 2**13  # that are spent on that
_LONGEST_PART = 2**24  # values: its counts fit 32 bits, and a CPU hears Ctrl-C


@dataclass(frozen=True)
class WalkTuning:
    lanes: int
    network: int  # the longest slice that is sorted
    slots: int  # keys that a lane holds on chip for bisection
    longest_bisected: int
    digit_bits: int  # of a radix pass along a slice
    narrow_digit_bits: int  # across slices, where each has a histogram of its own on chip
    block: int  # loads in flight
    groups: int  # for each unit of the device: long slices are split until there are this many
    least_part: int  # values that are worth a histogram of their own
    segment: int = 256  # values of one label that a lane adds


# From the hardware's figures. An H100 makes 14e12 integer operations a second, and reads 0.75e12 float32: the network
# of 64 takes 15 for each value, a radix pass about 12, and bisection some 60 in all.
GPU = WalkTuning(
    lanes=256, network=64, slots=32, longest_bisected=2**13, digit_bits=11, narrow_digit_bits=8, block=8, groups=8,
    least_part=2**16,
)  # fmt: skip
CPU = WalkTuning(
    lanes=16, network=64, slots=2**12, longest_bisected=2**15, digit_bits=11, narrow_digit_bits=8, block=4, groups=1,
    least_part=2**19,
)  # fmt: skip


@overridable
def walk_tuning_for(target: Target) -> WalkTuning:
    return CPU if target.is_cpu else GPU


@dataclass(frozen=True)
class Walk(Plan):
    """`team` lanes share a slice. For "network", `block` is the longest slice."""

    outer: int = 0  # reduced axes besides the one along which a team reads
    is_tiled: bool = False  # a group's slices are neighbours on the last kept axis, and the last group steps back
    is_grouped: bool = False  # a slice is one label's stretch of the reduced axis
    has_order: bool = False  # through which that axis is read
    digit_bits: int = 0

    @property
    def width(self) -> int:
        """The slices of a group."""
        return self.lanes // self.team


class Slices(NamedTuple):
    """One for each of `members` labels, if they are `is_grouped`, at each place of `kept`."""

    kept: tuple[Axis, ...]
    outer: tuple[Axis, ...]
    inner: Axis  # with groups, as long as the longest
    members: int = 1
    is_grouped: bool = False
    has_order: bool = False

    @property
    def total(self) -> int:
        return self.members * math.prod(axis.length for axis in self.kept)

    @property
    def rows(self) -> int:
        return math.prod(axis.length for axis in self.outer)

    @property
    def length(self) -> int:
        return self.rows * self.inner.length

    @property
    def layout(self) -> Layout:
        return Layout((*self.outer, *self.kept), self.inner)

    @property
    def across(self) -> int:
        """How many lie side by side in memory."""
        return self.kept[-1].length if self.kept and lies_across(self.layout) else 1

    def tiles(self, walk: Walk) -> int:
        """The groups that take one part of each."""
        if not walk.is_tiled:
            return ceil_div(self.total, walk.width)
        return self.total // self.kept[-1].length * ceil_div(self.kept[-1].length, walk.width)


def _walk(kernel: str, slices: Slices, target: Target, lanes: int, team: int, block: int, **more: Any) -> Walk:
    last = (slices.inner, *slices.layout.kept)[-1]
    strides = compiled_strides(last, True, output=True), compiled_strides(slices.inner, team > 1 or lanes == 1)
    is_tiled = target.is_cpu and bool(slices.kept) and 1 < lanes // team <= last.length
    return Walk(
        kernel, lanes, len(slices.kept), strides, block, 1, (False,) * (len(last.strides) - 2), team=team,
        outer=len(slices.outer), is_tiled=is_tiled, is_grouped=slices.is_grouped, has_order=slices.has_order, **more,
    )  # fmt: skip


def _lanes(slices: Slices, itemsize: int, target: Target, tuning: WalkTuning) -> int:
    if not target.is_cpu:
        return min(tuning.lanes, target.max_lanes)
    lanes = min(tuning.lanes, max(8, target.vector_bytes // itemsize))
    return lanes // 2 if lanes // 2 <= slices.across < lanes else lanes


def slots_of(slices: Slices, team: int) -> int:
    """The keys that each lane of a team meets."""
    return slices.rows * ceil_div(slices.inner.length, team)


def plan_selection(slices: Slices, key_bytes: int, target: Target) -> Walk:
    tuning = walk_tuning_for(target)
    lanes = _lanes(slices, key_bytes, target, tuning)
    if slices.length <= tuning.network:
        longest = power_of_two(slices.length) if slices.is_grouped else slices.length
        return _walk("network", slices, target, lanes if target.is_cpu else min(lanes, 128), 1, longest)
    slots = min(tuning.slots, (target.on_chip_bytes - _SCRATCH_BYTES) // (lanes * key_bytes))
    if target.is_cpu:
        teams = [1] if slices.across >= lanes else [lanes]
    else:
        teams = [2**k for k in range(lanes.bit_length()) if 2**k * slices.across >= min(_SECTOR_LANES, lanes)]
    for team in teams if slices.length <= tuning.longest_bisected else ():
        if slots_of(slices, team) <= slots:
            return _walk("bisection", slices, target, lanes, team, tuning.block)
    width = (lanes if slices.across >= lanes else 1) if target.is_cpu else min(32, lanes, power_below(slices.across))
    width = 1 if width < 4 else width
    bits = tuning.digit_bits if width == 1 else tuning.narrow_digit_bits
    width = min(width, power_below((target.on_chip_bytes - _SCRATCH_BYTES) // 4 >> bits))
    return _walk("radix", slices, target, lanes, lanes // width, tuning.block, digit_bits=bits)


def one_for_each(walk: Walk) -> Walk:
    """With a group for each slice. `span` keeps the team of the pass before."""
    return replace(walk, team=walk.lanes, is_tiled=False, span=walk.team)


class Parts(NamedTuple):
    """Of a slice. Each has `rows` rows, or else `chunk` values of one."""

    total: int
    rows: int
    chunk: int


def radix_parts(slices: Slices, walk: Walk, target: Target) -> Parts:
    tuning, step = walk_tuning_for(target), walk.team * walk.block
    wanted = min(target.units * tuning.groups // slices.tiles(walk), slices.length * walk.width // tuning.least_part)
    if target.is_cpu and walk.width > 1:
        wanted = max(wanted, min(slices.length // _CACHED_ROWS, _MOST_HISTOGRAMS // slices.total))
    each = min(ceil_div(slices.length, max(wanted, 1)), _LONGEST_PART // walk.width)
    rows = max(1, each // slices.inner.length)
    chunk = ceil_div(slices.inner.length, ceil_div(slices.inner.length, each) * step) * step
    return Parts(ceil_div(slices.rows, rows) * ceil_div(slices.inner.length, chunk), rows, chunk)


def plan_segments(slices: Slices, itemsize: int, target: Target) -> Walk:
    tuning = walk_tuning_for(target)
    return _walk("segments", slices, target, _lanes(slices, itemsize, target, tuning), 1, tuning.block)


_TABLE_SPAN = 2048  # columns; the prefetchers need long runs
_TABLE_GROUPS = 64
_ROWS_PER_STATE = 64  # so that starting and merging the tables is a small part of the work
_LEAST_TABULATED = 2**18  # values that are worth a thread


def plan_table(slices: Slices, labels: int, room: int, target: Target) -> tuple[Walk, int]:
    """For a CPU, with the number of parts, each of which fills a table. Those may hold `room` states in all."""
    lanes = 1 if slices.across < 8 else min(16, power_below(slices.across))
    span = _TABLE_SPAN if slices.across > 1 else 1
    tiles = slices.total // slices.across * ceil_div(slices.across, span)
    limits: Sequence[int] = (
        _TABLE_GROUPS // tiles,
        slices.length // (_ROWS_PER_STATE * labels),
        slices.length * slices.total // _LEAST_TABULATED,
        room // (labels * slices.total),
    )
    return _walk("table", slices, target, lanes, lanes, 8 if lanes == 1 else 1, span=span), max(1, min(limits))
