"""Launching a job's kernels on one queue."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import View, fold_axes
from .._arrays.access import compiled_stride
from .._backends import Memory, Queue
from .._lang import Target
from .._progress import Progress
from . import kernels
from .algebra import sums_per_pass
from .groups import Grouping
from .plan import FitShape, plan_fit, segment_count
from .problem import SharedNumbers
from .spec import Attempt, Column, Layout, Source, Spec, Wanted

Shape = tuple[int, ...]

TYPICAL_PASSES = 6
_MOST_FITS_AT_ONCE = 2**24  # bounds the lists of fits
_SCRATCH_BYTES = 2**26
_WORK_PER_LAUNCH_AND_UNIT = 1e9  # a fraction of a second, even for fits that take ten times the typical passes


@dataclass(frozen=True)
class Job:
    """A call's fits, apart from its arrays. Those are, in order: a column for each role, the tables, and `where`."""

    attempts: tuple[Attempt, ...]
    roles: tuple[str, ...]
    tables: int
    has_where: bool
    batch: Shape
    start: tuple[Source, ...]
    numbers: Sequence[float]
    wanted: Wanted
    settings: Mapping[str, Any]  # tol, max_iter and absolute_sigma
    grouping: Grouping | None


class _Slots(NamedTuple):
    """Fits by number or, with a `list`, by place in it; `count` may then end it before `stop`."""

    first: int
    stop: int
    list: Memory | None = None
    count: Memory | None = None


def work_per_point(attempt: Attempt) -> int:
    """Operations in one pass."""
    return (attempt.problem.operations + sums_per_pass(attempt.problem.size)) * attempt.type.itemsize // 4


@functools.lru_cache(256)
def _lay_out(
    roles: tuple[str, ...],
    arrays: tuple[tuple[np.dtype, Shape], ...],
    shape: Shape,
    batch_axes: int,
    tables: int,
    ragged: bool,
    permuted: bool,
) -> tuple[Layout, dict[str, int], tuple[str, ...], bool]:
    """The layout, its run-time numbers, each array's name, and whether a fit's points are neighbours in memory."""
    names = (*(f"column{k}" for k in range(len(roles))), *(f"table{k}" for k in range(tables)), "where")
    batch, batch_steps = fold_axes(shape[:batch_axes], [strides[:batch_axes] for _, strides in arrays])
    points, point_steps = fold_axes(shape[batch_axes:], [strides[batch_axes:] for _, strides in arrays[: len(roles)]])
    args = {"points": math.prod(points)}
    args |= {f"batch{axis}": n for axis, n in enumerate(batch)} | {f"points{axis}": n for axis, n in enumerate(points)}
    for name, (_, strides), steps in zip(names, arrays, batch_steps, strict=False):
        args |= {f"{name}_batch{axis}": step for axis, step in enumerate(steps)} | {
            f"{name}_step": strides[-1] if strides else 0
        }
    columns, is_adjacent = [], True
    for name, role, (dtype, _), across, along in zip(names, roles, arrays, batch_steps, point_steps, strict=False):
        args |= {f"{name}_step{axis}": step for axis, step in enumerate(along)}
        columns.append(Column(role, dtype, ragged or any(across), tuple(map(compiled_stride, along))))
        is_adjacent &= not 0 < abs(across[-1]) < min(map(abs, along))
    table_types = tuple(dtype for dtype, _ in arrays[len(roles) : len(roles) + tables])
    return Layout(tuple(columns), table_types, len(batch), ragged, permuted), args, names, is_adjacent


class Run:
    """The fits of one chunk. If it `may_wait` for the device, a later attempt is compiled only when it is needed."""

    def __init__(
        self, job: Job, queue: Queue, arrays: Sequence[View], outputs: Mapping[str, Memory], may_wait: bool
    ) -> None:
        self._job, self._queue, self._may_wait = job, queue, may_wait
        grouping, axes = job.grouping, len(job.batch)
        count = len(job.roles) + job.tables + job.has_where
        described = tuple([(view.dtype, view.strides) for view in arrays[:count]])
        permuted = grouping is not None and grouping.order is not None
        self._layout, numbers, names, self._is_adjacent = _lay_out(
            job.roles, described, arrays[0].shape, axes, job.tables, grouping is not None, permuted
        )
        self._fits = math.prod(arrays[0].shape[:axes])
        self._where_type = arrays[count - 1].dtype
        self._args: dict[str, Any] = {**numbers, **job.settings, **outputs}
        self._args.update(
            zip((*names[:count], "edges", "by_length", "order"), [view.memory for view in arrays], strict=False)
        )

    def all(self, progress: Progress) -> None:
        job = self._job
        if job.grouping is None:
            self._in_pieces(_Slots(0, self._fits), math.prod(job.batch), self._args["points"], progress)
            return
        everything = self._queue.place(np.array([self._fits], np.int32))
        for first, stop, longest in job.grouping.bins:
            self._in_pieces(_Slots(first, stop, self._args["by_length"], everything), stop - first, longest, progress)

    def _in_pieces(self, slots: _Slots, fits: int, points: int, progress: Progress) -> None:
        """Plans follow from the whole call's `fits`, so that chunks and pieces all round alike."""
        job, queue = self._job, self._queue
        own = sum([column.per_fit for column in self._layout.columns])
        size = job.attempts[0].problem.size
        shape = FitShape(fits, points, size, 0, own, len(job.roles) - own, self._is_adjacent, self._layout.ragged)
        work = TYPICAL_PASSES * (max(points, 1) * work_per_point(job.attempts[0]) + size**3 + 200)
        timely = max(4 * queue.target.units, int(_WORK_PER_LAUNCH_AND_UNIT * queue.target.units / work))
        at_once = min(_MOST_FITS_AT_ONCE, timely)
        for first in range(slots.first, slots.stop, at_once):
            piece = _Slots(first, min(slots.stop, first + at_once), slots.list, slots.count)
            self._attempt_all(self._chosen(piece) if job.has_where else piece, shape, work)
            if slots.stop - slots.first > timely:
                queue.finish()
            progress.advance(piece.stop - first)

    def _new_list(self, name: str, slots: _Slots) -> _Slots:
        """An empty list with room for `slots`, to which the kernels append as `name`."""
        room = slots.stop - slots.first
        made = _Slots(0, room, self._queue.allocate(4 * room), self._queue.counter())
        self._args[name], self._args[f"{name}_count"] = made.list, made.count
        return made

    def _shortened(self, slots: _Slots) -> _Slots:
        return slots._replace(stop=self._queue.read_counter(slots.count)) if self._may_wait and slots.count else slots

    def _select(self, slots: _Slots) -> None:
        unused = self._args["status"] if slots.list is None else None
        self._args.update(first=slots.first, stop=slots.stop, is_listed=unused is None)
        self._args.update(list=unused or slots.list, list_count=unused or slots.count)

    def _chosen(self, slots: _Slots) -> _Slots:
        job, target = self._job, self._queue.target
        chosen, lanes = self._new_list("chosen", slots), min(16 if target.is_cpu else 256, target.max_lanes)
        self._select(slots)
        size = job.attempts[0].problem.size
        spec = kernels.leave_out, lanes, job.wanted, size, self._where_type, self._layout.batch_axes
        self._queue.launch(spec, -(-chosen.stop // lanes), self._args, work=200 * chosen.stop)
        return self._shortened(chosen)

    def _attempt_all(self, slots: _Slots, shape: FitShape, work: int) -> None:
        job, target = self._job, self._queue.target
        for number, attempt in enumerate(job.attempts):
            if slots.stop == slots.first:
                return
            shape = shape._replace(itemsize=attempt.type.itemsize)
            spec = Spec(attempt, self._layout, job.start, job.wanted, plan_fit(shape, target))
            numbers = _as_type(job.numbers, attempt.type)
            self._args.update(zip(SharedNumbers.ARGUMENTS, numbers.tolist(), strict=False))
            if len(numbers) > len(SharedNumbers.ARGUMENTS):
                self._args["numbers"] = self._queue.place(numbers)
            doubtful = self._new_list("doubtful", slots) if attempt.provisional else slots
            if spec.plan.whole_device:
                self._on_whole_device(spec, slots, shape, work)
            else:
                self._select(slots)
                count = slots.stop - slots.first
                groups = _group_count(
                    -(-count * spec.plan.team // spec.plan.lanes), number > 0 and not self._may_wait, target
                )
                on_chip = spec.plan.staged_bytes(shape)
                self._queue.launch(
                    (kernels.whole_fits, spec.plan.lanes, spec), groups, self._args, on_chip=on_chip, work=work * count
                )
            if attempt.provisional:
                slots = self._shortened(doubtful)

    def _on_whole_device(self, spec: Spec, slots: _Slots, shape: FitShape, work: int) -> None:
        queue, args, lanes, itemsize = self._queue, self._args, spec.plan.lanes, shape.itemsize
        segments = segment_count(spec.plan, shape, queue.target)
        floats, integers = kernels.state_sizes(spec)
        sizes = {"state": floats * itemsize, "integers": 4 * integers, "counts": 8 * segments}
        sizes["partials"] = segments * sums_per_pass(shape.parameters) * itemsize
        at_once = max(1, min(slots.stop - slots.first, _SCRATCH_BYTES // sum(sizes.values())))
        args.update({name: queue.allocate(at_once * size) for name, size in sizes.items()}, segments=segments)
        for first in range(slots.first, slots.stop, at_once):
            fits = min(at_once, slots.stop - first)
            self._select(slots._replace(first=first, stop=first + fits))
            args["pending"], per_pass = queue.counter(), work * fits / TYPICAL_PASSES
            if not spec.start:
                queue.launch((kernels.sum_segments, lanes, spec, True), fits * segments, args, work=per_pass)
            queue.launch((kernels.begin_fits, lanes, spec), fits, args)
            phases = [
                ((kernels.sum_segments, lanes, spec, False), fits * segments),
                ((kernels.take_steps, lanes, spec), fits),
            ]
            queue.repeat(phases, args, args["pending"], limit=2 * args["max_iter"] + 1, work=per_pass)


def _group_count(needed: int, is_likely_empty: bool, target: Target) -> int:
    """A group goes on to further slots if there are more than the launch covers."""
    return min(needed, 16 * target.units) if is_likely_empty else needed


def _as_type(numbers: Sequence[float], type: np.dtype) -> np.ndarray:
    if type.itemsize == 8:
        return np.array(numbers, type)
    with np.errstate(over="ignore"):  # the fit then fails in float32, and is redone
        return np.array(numbers, type)
