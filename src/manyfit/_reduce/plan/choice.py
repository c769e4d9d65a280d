"""Which kernel reduces a layout, with what team, and in how many parts. Nothing here depends on the thread count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._arrays.access import compiled_stride
from ..._lang import Target
from ..._planning import overridable
from ..._sizes import ceil_div, power_below, power_of_two
from .layout import OUT, Axis, Layout

VECTOR_BYTES = 16  # a GPU lane's widest load
_LONGEST_RUN = 256  # blocks that a lane adds one after another; the rounding errors of more would show
_STATE_REGISTER_BYTES = 96  # of all the states that a GPU lane keeps
_WARP = 32
_BUSY_GROUPS = 4  # on each unit of a GPU

Strides = tuple[int | None, ...]  # of each operand, where they are compiled in


@dataclass(frozen=True)
class Tuning:
    lanes: int
    short: int  # the longest slice that gets a single lane; on a GPU twice that, of types up to 16 bits
    groups_across: int  # for each unit of the device: slices are split until there are this many groups
    groups_along: int
    least_bytes: int  # that are worth a group of their own
    span: int  # a CPU group's seats or short slices; the fewest bytes of each row that a GPU group reads
    block: int = 8  # loads that a lane has in flight
    dense_span: int = 0  # the seats that a CPU fills with narrow rows end to end
    ahead: int = 0  # how many bytes ahead of a slice a CPU prefetches; across slices, it prefetches the next rows


# On an H100, 400 MB of float32: across, 1e6×100 takes 139 µs with 3 groups a unit and 147 with 48, whose states cost
# more than they balance; along, 7×14e6 takes 133 µs with 12 and 137 with 2. A block of 2 loses up to 15%.
GPU = Tuning(lanes=256, short=16, groups_across=3, groups_along=12, least_bytes=2**16, span=512)
# One Zen 3 core sums wide tables at 18 GB/s with a span of 2048 and at 11 with 512: the prefetchers need long runs.
# The dense span has narrow rows prefetched a kilobyte or two ahead, which suits a Xeon best.
CPU = Tuning(
    lanes=16, short=32, groups_across=4, groups_along=4, least_bytes=2**19, span=2048, dense_span=512, ahead=4096
)


@overridable
def tuning_for(target: Target) -> Tuning:
    return CPU if target.is_cpu else GPU


class Limits(NamedTuple):
    """On the pieces into which a job is cut."""

    elements: int = 2**30  # so that kernels can count in 32 bits
    work: float = 1e9  # for each unit of the device: far less than a second
    upload_bytes: int = 2**28  # of host data that lie on a GPU at once
    scratch_bytes: int = 2**26  # of the states between a piece's passes, and again of those between pieces
    slots: int = 256  # pieces whose states are merged at once


@overridable
def limits() -> Limits:
    return Limits()


@dataclass(frozen=True)
class Plan:
    """What a kernel is specialised on."""

    kernel: str
    lanes: int
    kept: int  # axes
    strides: tuple[Strides, Strides]  # along the last kept axis, and along the reduced one
    block: int  # loads in flight; for "short", the slice's length
    vector: int  # neighbours that a lane loads together
    aligned: tuple[bool, ...]  # the operands in which such a vector is one load
    is_ragged: bool = False  # slices or rows do not begin and end with a vector
    team: int = 1
    span: int = 0  # a group's seats or short slices
    inner: int = 0  # the axes that short slices are counted along
    ahead: int = 0  # how many of a lane's loads ahead it prefetches


class Launch(NamedTuple):
    plan: Plan
    groups: int
    parts: int  # of each slice
    args: dict[str, int]


class Problem(NamedTuple):
    layout: Layout
    sizes: tuple[int, ...]  # of each operand's elements
    skews: tuple[int, ...]  # each operand's start, in elements past a multiple of VECTOR_BYTES
    state_bytes: int
    is_merge: bool  # the operands are states: few, and in the cache


def plan_pass(problem: Problem, target: Target, tuning: Tuning) -> Launch:
    last, reduced = problem.layout.kept[-1], problem.layout.reduced
    is_narrow = max(problem.sizes) <= 2 and not target.is_cpu
    if reduced.length <= (1 if problem.is_merge else tuning.short * (2 if is_narrow else 1)):
        return _short(problem, target, tuning)
    if lies_across(problem.layout):
        if target.is_cpu and (2 * last.length >= tuning.lanes or _is_dense(problem.layout)):
            return _across_cpu(problem, target, tuning)
        if not target.is_cpu and not problem.is_merge and last.length * reduced.length >= 16 * tuning.lanes:
            return _across_gpu(problem, target, tuning)
    return _along(problem, target, tuning)


def lies_across(layout: Layout) -> bool:
    return layout.kept[-1].length > 1 and layout.kept[-1].reach < layout.reduced.reach


def _is_dense(layout: Layout) -> bool:
    """Whether each row begins where the last one ended."""
    last, down = layout.kept[-1], layout.reduced.strides[:OUT]
    return down == tuple(last.length * right for right in last.strides[:OUT])


def _lanes(problem: Problem, target: Target, tuning: Tuning) -> int:
    return min(target.max_lanes, tuning.lanes // (2 if target.is_cpu and problem.sizes[0] == 8 else 1))


def compiled_strides(axis: Axis, wanted: bool, *, output: bool = False) -> Strides:
    operands = [compiled_stride(stride) if wanted else None for stride in axis.strides[:OUT]]
    return (*operands, 1 if output and axis.strides[OUT] == 1 else None, None)


def _aligned(
    problem: Problem, axis: Axis, others: Sequence[Axis], vector: int, *, relative: bool = False
) -> tuple[bool, ...]:
    """The operands in which vectors along `axis` are aligned; if `relative`, wherever the first operand's are."""
    rows = [problem.skews, *(other.strides for other in others if other.length > 1)]
    return tuple(
        vector > 1 and axis.strides[k] == 1 and not any((row[k] - relative * row[0]) % vector for row in rows)
        for k in range(len(problem.sizes))
    )


def _widest(problem: Problem, target: Target) -> int:
    return 1 if target.is_cpu or problem.is_merge else VECTOR_BYTES // max(problem.sizes)


def _split(problem: Problem, tuning: Tuning, wanted: int, step: int, width: int = 1) -> tuple[int, int]:
    """The number of parts and their length, for groups that advance by `step` values of `width` slices."""
    length = problem.layout.reduced.length
    worthwhile = length * width * sum(problem.sizes) // tuning.least_bytes
    parts = max(1, min(wanted, worthwhile))
    chunk = min(ceil_div(length, parts * step), _LONGEST_RUN) * step
    return ceil_div(length, chunk), chunk


def _short(problem: Problem, target: Target, tuning: Tuning) -> Launch:
    kept, reduced = problem.layout
    lanes = _lanes(problem, target, tuning)
    vector = math.gcd(reduced.length, _widest(problem, target))
    aligned = _aligned(problem, reduced, kept, vector)
    # A CPU's vectors should stay within one axis; a GPU lane finds its own place.
    inner = 1 if target.is_cpu and kept[-1].length >= 2 * lanes else len(kept)
    each = min(tuning.block, power_below(2 * tuning.block // max(1, reduced.length * len(problem.sizes))))
    span = tuning.span if target.is_cpu else lanes * each
    slices = math.prod(axis.length for axis in kept[-inner:])
    strides = compiled_strides(kept[-1], True, output=True), compiled_strides(reduced, True)
    plan = Plan("short", lanes, len(kept), strides, reduced.length, vector, aligned, span=span, inner=inner)
    tiles = ceil_div(slices, span)
    return Launch(plan, tiles * problem.layout.slices // slices, 1, {"tiles": tiles, "slices": slices})


def _along(problem: Problem, target: Target, tuning: Tuning) -> Launch:
    kept, reduced = problem.layout
    lanes, slices = _lanes(problem, target, tuning), problem.layout.slices
    vector = _widest(problem, target) if reduced.strides[0] == 1 else 1
    is_ragged = vector > 1 and (reduced.length % vector != 0 or not _aligned(problem, reduced, kept, vector)[0])
    if is_ragged and reduced.length < _WARP * vector:  # too much of it would be ends
        vector, is_ragged = math.gcd(vector, reduced.length), False
        while vector > 1 and not _aligned(problem, reduced, kept, vector)[0]:
            vector //= 2
    vectors = ceil_div(reduced.length, vector)
    block = min(tuning.block, power_below(4 * tuning.block // (vector * len(problem.sizes))))
    if target.is_cpu:
        # A slice must fill a vector. Half as many lanes make the team's merge, which short slices feel, cheaper.
        team = lanes = min(lanes if vectors >= 16 * lanes else min(lanes, 8), power_below(vectors))
    else:
        sharing = kept[-1].length if lies_across(problem.layout) else 1  # teams that read the same cache lines
        team = min(power_of_two(ceil_div(vectors, ceil_div(block, 2))), power_below(_WARP // sharing), lanes)
        if not problem.is_merge:  # a lane with a few bytes would spend its time on the team's merge
            team = min(team, power_of_two(reduced.length * sum(problem.sizes) // 32))
        busy = target.units * _BUSY_GROUPS * lanes
        while team < lanes and team * block < vectors and (slices * team < busy or team * block * 8 < vectors):
            team *= 2
    block = min(block, power_of_two(ceil_div(vectors, team)))
    wanted = target.units * tuning.groups_along // ceil_div(slices * team, lanes)
    parts, chunk = _split(problem, tuning, wanted, team * block * vector)
    strides = compiled_strides(kept[-1], False), compiled_strides(reduced, target.is_cpu or not problem.is_merge)
    aligned = _aligned(problem, reduced, kept, vector, relative=True)
    ahead = 0 if problem.is_merge or reduced.strides[0] != 1 else tuning.ahead // (team * problem.sizes[0])
    plan = Plan("along", lanes, len(kept), strides, block, vector, aligned, is_ragged, team, ahead=ahead)
    args = {"chunk": chunk, "parts": slices * parts, "skew": problem.skews[0]}
    return Launch(plan, ceil_div(slices * parts * team, lanes), parts, args)


def _across_cpu(problem: Problem, target: Target, tuning: Tuning) -> Launch:
    kept, reduced = problem.layout
    lanes, columns = _lanes(problem, target, tuning), kept[-1].length
    width = columns if columns <= tuning.span else ceil_div(columns, ceil_div(columns, tuning.span) * lanes) * lanes
    block = tuning.block * (2 if target.vector_bytes >= 64 else 1)  # a Xeon core reads up to 9% more from 16 streams
    copies = 1
    if _is_dense(problem.layout) and width == columns:
        worthwhile = max(reduced.length // (4 * block), lanes // width)  # several blocks, but a full vector
        copies = max(1, min(tuning.dense_span // width, worthwhile))
        whole = lanes // math.gcd(lanes, width)  # this many copies fill their last vector
        if whole <= min(worthwhile, tuning.span // width):
            copies = max(copies // whole, 1) * whole
    strides = compiled_strides(kept[-1], True, output=True), compiled_strides(reduced, False)
    aligned, ahead = (False,) * len(problem.sizes), int(tuning.ahead > 0 and not problem.is_merge)
    plan = Plan("across", lanes, len(kept), strides, block, 1, aligned, span=tuning.span, ahead=ahead)
    return _tiled(problem, target, tuning, plan, width, copies)


def _across_gpu(problem: Problem, target: Target, tuning: Tuning) -> Launch:
    kept, reduced = problem.layout
    lanes, last = _lanes(problem, target, tuning), kept[-1]
    lanes = min(lanes, power_below(target.on_chip_bytes // problem.state_bytes))
    room = min(_STATE_REGISTER_BYTES, target.on_chip_bytes // lanes) // problem.state_bytes
    vector = min(_widest(problem, target), power_below(room))
    is_whole = _is_dense(problem.layout) and last.length <= lanes  # whole rows fit the board, whatever the vector
    others = [*kept[:-1]] if is_whole else [*kept[:-1], reduced]
    while vector > 1 and not (_aligned(problem, last, others, vector)[0] and (is_whole or last.length % vector == 0)):
        vector //= 2
    span, width = lanes * vector, last.length
    if not is_whole:
        # Narrower tiles fold more rows on chip, which spares splitting the slices.
        width, least = span, min(span, max(vector, tuning.span // problem.sizes[0]))
        wanted = target.units * tuning.groups_across
        while width > least and 2 * span // width * tuning.block <= reduced.length:
            if problem.layout.slices >= wanted * width and last.length >= 4 * width:
                break
            width //= 2
        width = min(width, last.length)
    whole = vector // math.gcd(vector, width)  # this many copies end with a vector
    copies = min(span // width // whole, ceil_div(reduced.length, whole)) * whole
    block = min(2 * tuning.block, power_below(4 * tuning.block // (vector * len(problem.sizes))))
    block = max(block, tuning.block // len(problem.sizes), 1)
    strides = compiled_strides(last, True), compiled_strides(reduced, False)
    aligned = _aligned(problem, last, others, vector)
    plan = Plan("across", lanes, len(kept), strides, block, vector, aligned, is_ragged=whole > 1, span=span)
    return _tiled(problem, target, tuning, plan, width, copies)


def _tiled(problem: Problem, target: Target, tuning: Tuning, plan: Plan, width: int, copies: int) -> Launch:
    columns = problem.layout.kept[-1].length
    tiles = ceil_div(columns, width)
    groups = tiles * problem.layout.slices // columns
    is_light = not target.is_cpu and plan.block * plan.vector * sum(problem.sizes) < tuning.block * VECTOR_BYTES
    wanted = target.units * tuning.groups_across * (2 if is_light else 1) // groups  # the same bytes in flight
    parts, chunk = _split(problem, tuning, wanted, copies * plan.block, width)
    return Launch(plan, groups * parts, parts, {"chunk": chunk, "width": width, "copies": copies, "tiles": tiles})
