"""Launching a job's kernels on one queue."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import View, fold_axes
from .._arrays.access import compiled_stride
from .._backends import KernelSpec, Memory, Queue
from .._progress import Progress
from .._sizes import pieces
from . import kernels, starts
from .algebra import sums_per_pass
from .groups import Grouping
from .plan import FitShape, Plan, plan_fit, segment_count
from .problem import Problem, SharedNumbers
from .shelf import shelf_length
from .slots import Slots
from .spec import PREPARED, Attempt, Column, Layout, Options, Spec, Wanted

Shape = tuple[int, ...]

TYPICAL_PASSES = 6
_MOST_FITS_AT_ONCE = 2**24  # bounds the lists of fits
_SCRATCH_BYTES = 2**26
_ROUNDS, _SHARE, _FEW_FITS_ON_CPU = 3, 4, 1024
_WORK_PER_LAUNCH_AND_UNIT = 1e9  # a fraction of a second, even for fits that take ten times the typical passes


class Job(NamedTuple):
    """A call's fits, apart from its arrays. Those are, in order: a column for each role, the tables, and `where`."""

    attempts: tuple[Attempt, ...]
    roles: tuple[str, ...]
    tables: int
    has_where: bool
    batch: Shape
    options: Options
    draws: np.ndarray | None  # a row of numbers in [0, 1) for each start, if there are several
    numbers: list[float]
    wanted: Wanted
    settings: Mapping[str, Any]  # tol, max_iter, absolute_sigma and f_scale
    grouping: Grouping | None


def work_per_point(problem: Problem, type: np.dtype) -> int:
    """Operations in one pass."""
    return (problem.operations + sums_per_pass(problem.size) * problem.rows_per_point) * type.itemsize // 4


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
        self.launches: list[tuple[KernelSpec, int, int]] = []  # of the plans with a team per fit
        self._where_type = arrays[count - 1].dtype
        self._args: dict[str, Any] = {**numbers, **job.settings, **outputs}
        self._args.update(
            zip((*names[:count], "edges", "by_length", "order"), [view.memory for view in arrays], strict=False)
        )

    def all(self, progress: Progress) -> None:
        job = self._job
        if job.grouping is None:
            self._in_pieces(Slots(0, self._fits), math.prod(job.batch), self._args["points"], progress)
            return
        everything = self._queue.place(np.array([self._fits], np.int32))
        for first, stop, longest in job.grouping.bins:
            self._in_pieces(Slots(first, stop, self._args["by_length"], everything), stop - first, longest, progress)

    def _in_pieces(self, slots: Slots, fits: int, points: int, progress: Progress) -> None:
        """Plans follow from the whole call's `fits`, so that chunks and pieces all round alike."""
        job, queue = self._job, self._queue
        own = sum([column.per_fit for column in self._layout.columns])
        first_attempt, scouts = job.attempts[0], 1 if job.draws is None else len(job.draws)
        size, itemsize = first_attempt.problem.size, first_attempt.type.itemsize
        columns = own, len(job.roles) - own, self._is_adjacent, self._layout.ragged
        shape = FitShape(fits, points, size, itemsize, *columns, work_per_point(*first_attempt[:2]))
        work = TYPICAL_PASSES * (max(points, 1) * shape.work + size**3 + 200)
        timely = max(
            1, max(4 * queue.target.units, int(_WORK_PER_LAUNCH_AND_UNIT * queue.target.units / work)) // scouts
        )
        is_prepared = scouts > 1 or job.options.guess is not None
        at_once = min(
            timely, max(1, _SCRATCH_BYTES // (scouts * (size + 2) * itemsize)) if is_prepared else _MOST_FITS_AT_ONCE
        )
        for first in range(slots.first, slots.stop, at_once):
            piece = Slots(first, min(slots.stop, first + at_once), slots.list, slots.count)
            chosen, options = self._chosen(piece) if job.has_where else piece, job.options
            if is_prepared and chosen.stop > chosen.first:
                options = self._prepare_starts(piece, chosen, shape, work)
            self._attempt_all(chosen, options, shape, work)
            if slots.stop - slots.first > timely:
                queue.finish()
            progress.advance(piece.stop - first)

    def _new_list(self, name: str, slots: Slots) -> Slots:
        """An empty list with room for `slots`, to which the kernels append as `name`."""
        room = slots.stop - slots.first
        made = Slots(0, room, self._queue.allocate(4 * room), self._queue.counter())
        self._args[name], self._args[f"{name}_count"] = made.list, made.count
        return made

    def _shortened(self, slots: Slots) -> Slots:
        return slots._replace(stop=self._queue.read_counter(slots.count)) if self._may_wait and slots.count else slots

    def _select(self, slots: Slots) -> dict[str, Any]:
        unread = self._args["status"]  # a kernel must be given some buffer
        chosen = {"first": slots.first, "stop": slots.stop, "is_listed": slots.list is not None}
        self._args.update(selection := chosen | {"list": slots.list or unread, "list_count": slots.count or unread})
        return selection

    def _chosen(self, slots: Slots) -> Slots:
        job, target = self._job, self._queue.target
        chosen, lanes = self._new_list("chosen", slots), min(16 if target.is_cpu else 256, target.max_lanes)
        self._select(slots)
        size = job.attempts[0].problem.reported
        spec = kernels.leave_out, lanes, job.wanted, size, self._where_type, self._layout.batch_axes
        self._queue.launch(spec, -(-chosen.stop // lanes), self._args, work=200 * chosen.stop)
        return self._shortened(chosen)

    def _set_numbers(self, type: np.dtype) -> None:
        numbers = as_type(self._job.numbers, type)
        self._args.update(zip(SharedNumbers.ARGUMENTS, numbers, strict=False))
        if len(numbers) > len(SharedNumbers.ARGUMENTS):
            self._args["numbers"] = self._queue.place(np.array(numbers, type))

    def _prepare_starts(self, piece: Slots, slots: Slots, shape: FitShape, work: int) -> Options:
        """Run the guess and the scouts, and return the options of the fits that go on from there."""
        job, queue, args, attempt = self._job, self._queue, self._args, self._job.attempts[0]
        size, count, options = attempt.problem.reported, slots.stop - slots.first, job.options._replace(guess=None)
        args["first_prepared"], room = (
            (piece.first, piece.stop - piece.first) if piece.list is None else (0, self._fits)
        )
        args["prepared"] = queue.allocate(room * size * shape.itemsize)
        self._set_numbers(attempt.type)
        if job.options.guess is not None:
            plan = plan_fit(shape._replace(parameters=1), queue.target)
            plan = Plan(plan.lanes, plan.lanes) if plan.whole_device else plan
            self._launch(
                starts.guess_starts,
                Spec(attempt, self._layout, job.options, job.wanted, plan),
                slots,
                shape,
                count,
                work,
            )
        if job.draws is None:
            return options
        args["scouts"], tasks = len(job.draws), count * len(job.draws)
        args["draws"] = queue.place(job.draws.astype(attempt.type))
        found, costs = queue.allocate(tasks * size * shape.itemsize), queue.allocate(tasks * shape.itemsize)
        args.update(scout_params=found, scout_costs=costs)
        shape = shape._replace(fits=shape.fits * len(job.draws))
        plan = replace(plan_fit(shape, queue.target), shelves=False)
        self._solve(Spec(attempt, self._layout, options, job.wanted, plan, True), slots, shape, work)
        self._select(slots)
        lanes = min(16 if queue.target.is_cpu else 64, queue.target.max_lanes)
        queue.launch((starts.keep_best_scout, lanes, attempt.type, size), -(-count // lanes), args, work=20 * tasks)
        return options._replace(
            start=tuple(source if j in options.fixed else (PREPARED, j) for j, source in enumerate(options.start))
        )

    def _attempt_all(self, slots: Slots, options: Options, shape: FitShape, work: int) -> None:
        job, target = self._job, self._queue.target
        for number, attempt in enumerate(job.attempts):
            if slots.stop == slots.first:
                return
            shape = shape._replace(itemsize=attempt.type.itemsize) if number else shape
            self._set_numbers(attempt.type)
            doubtful = self._new_list("doubtful", slots) if attempt.provisional else slots
            plan = plan_fit(shape, target)
            spec = Spec(
                attempt,
                self._layout,
                options,
                job.wanted,
                replace(plan, shelves=False) if number and not self._may_wait else plan,
            )
            self._solve(spec, slots, shape, work, is_likely_empty=number > 0 and not self._may_wait)
            if attempt.provisional:
                slots = self._shortened(doubtful)

    def _solve(self, spec: Spec, slots: Slots, shape: FitShape, work: int, *, is_likely_empty: bool = False) -> None:
        each = self._args["scouts"] if spec.is_scouting else 1
        if spec.plan.whole_device:
            self._on_whole_device(spec, slots, shape, each, work)
            return
        tasks = (slots.stop - slots.first) * each
        if spec.plan.shelves:
            self._in_rounds(spec, slots, shape, work)
        else:
            self._launch(
                kernels.whole_fits, spec, slots, shape, self._some(spec, tasks) if is_likely_empty else tasks, work
            )

    def _some(self, spec: Spec, tasks: int) -> int:
        """Enough tasks to fill the device. A group goes on to further ones if there are more than a launch covers."""
        return min(tasks, 16 * self._queue.target.units * spec.plan.lanes // spec.plan.team)

    def _in_rounds(self, spec: Spec, slots: Slots, shape: FitShape, work: int) -> None:
        """Each launch leaves at most a quarter of its fits on a shelf for the next, until few are left."""
        queue, args, plan = self._queue, self._args, spec.plan
        per_group, unread = plan.lanes // plan.team, args["status"]
        args.update(shelf=unread, next_shelf=unread, shelved=unread, shelved_count=unread, is_resuming=False)
        for rounds_left in reversed(range(_ROUNDS)):
            tasks = slots.stop - slots.first
            is_last = not rounds_left or tasks < (_FEW_FITS_ON_CPU if queue.target.is_cpu else self._some(spec, 2**62))
            args["stragglers"] = 0 if is_last else plan.lanes // _SHARE
            if not is_last:
                room = Slots(0, pieces(tasks, per_group) * (per_group // _SHARE))
                shelved = self._new_list("shelved", room)
                args["next_shelf"] = queue.allocate(room.stop * shelf_length(shape.parameters) * shape.itemsize)
            is_known = queue.target.is_cpu or not args["is_resuming"]
            self._launch(kernels.whole_fits, spec, slots, shape, tasks if is_known else self._some(spec, tasks), work)
            if is_last:
                return
            slots = self._shortened(shelved) if queue.target.is_cpu else shelved
            args.update(shelf=args["next_shelf"], next_shelf=unread, is_resuming=True)
            if not slots.stop:
                return

    def _launch(
        self, kernel: Callable[[Spec], None], spec: Spec, slots: Slots, shape: FitShape, tasks: int, work: int
    ) -> None:
        self._select(slots)
        plan = spec.plan
        groups, on_chip = -(-tasks * plan.team // plan.lanes), plan.staged_bytes(shape)
        self._queue.launch((kernel, plan.lanes, spec), groups, self._args, on_chip=on_chip, work=work * tasks)
        self.launches.append(((kernel, plan.lanes, spec), groups, on_chip))

    def _on_whole_device(self, spec: Spec, slots: Slots, shape: FitShape, each: int, work: int) -> None:
        """`each` is the tasks per slot."""
        queue, args, lanes, itemsize = self._queue, dict(self._args), spec.plan.lanes, shape.itemsize
        segments = segment_count(spec.plan, shape, queue.target)
        floats, integers = kernels.state_sizes(spec)
        sizes = {"state": floats * itemsize, "integers": 4 * integers, "counts": 8 * segments}
        sizes["partials"] = segments * sums_per_pass(shape.parameters) * itemsize
        at_once = max(1, min(slots.stop - slots.first, _SCRATCH_BYTES // (each * sum(sizes.values()))))
        args.update({name: queue.allocate(at_once * each * size) for name, size in sizes.items()}, segments=segments)
        for first in range(slots.first, slots.stop, at_once):
            piece = slots._replace(first=first, stop=min(slots.stop, first + at_once))
            tasks = (piece.stop - first) * each
            args.update(self._select(piece), pending=queue.counter())
            if spec.is_scouting:
                done = (first - slots.first) * each * itemsize
                args["scout_costs"] = self._args["scout_costs"] + done
                args["scout_params"] = self._args["scout_params"] + done * spec.attempt.problem.reported
            per_pass = work * tasks / TYPICAL_PASSES
            if starts.needs_moments(spec):
                queue.launch((kernels.sum_segments, lanes, spec, True), tasks * segments, args, work=per_pass)
            queue.launch((kernels.begin_fits, lanes, spec), tasks, args)
            phases: list[tuple[KernelSpec, int]] = [
                ((kernels.sum_segments, lanes, spec, False), tasks * segments),
                ((kernels.take_steps, lanes, spec), tasks),
            ]
            queue.repeat(phases, args, args["pending"], limit=2 * args["max_iter"] + 1, work=per_pass)


def as_type(numbers: list[float], type: np.dtype) -> list[float]:
    if type.itemsize == 8:
        return numbers
    with np.errstate(over="ignore"):  # the fit then fails in float32, and is redone
        return np.array(numbers, type).tolist()
