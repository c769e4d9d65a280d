"""The launches that solve a list of fits by one plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import View
from ..._backends import KernelKey, Memory, Queue
from ..._sizes import ceil_div
from ..kernels import phases as phase_kernels
from ..kernels import whole_fit
from ..kernels.deferral import shelf_length
from ..kernels.fit_list import FitList
from ..kernels.spec import KernelSpec
from ..kernels.starts import first as starts
from ..maths.linear import sums_per_pass
from ..maths.problem import SharedNumbers
from ..plan import TYPICAL_PASSES, FitShape, Plan, segment_count
from .job import Job, as_type, lay_out

SCRATCH_BYTES = 2**26
_ROUNDS, _SHARE = 3, 4  # a round defers at most one fit in four
_FEW_FITS_ON_CPU = 1024
_LEAST_WAVES = 4  # of a GPU's groups. Fewer, as in a chunk of host data, end sooner than further launches are made


class Launcher:
    """Holds the kernels' arguments for one chunk. If it `may_wait` for the device, it reads the lengths of lists."""

    def __init__(
        self, job: Job, queue: Queue, arrays: Sequence[View], outputs: Mapping[str, Memory], may_wait: bool
    ) -> None:
        self._job, self._queue, self._may_wait = job, queue, may_wait
        grouping, axes = job.grouping, len(job.batch)
        count = len(job.roles) + job.tables + job.has_where
        described = tuple([(view.dtype, view.strides) for view in arrays[:count]])
        permuted = grouping is not None and grouping.order is not None
        self._layout, numbers, names, self._is_adjacent = lay_out(
            job.roles, described, arrays[0].shape, axes, job.tables, grouping is not None, permuted
        )
        self._fits = math.prod(arrays[0].shape[:axes])
        self._where_type = arrays[count - 1].dtype
        self._args: dict[str, Any] = {**numbers, **job.settings, **outputs}
        self._args.update(
            zip((*names[:count], "edges", "by_length", "order"), [view.memory for view in arrays], strict=False)
        )

    def _new_list(self, name: str, slots: FitList) -> FitList:
        """An empty list with room for `slots`, to which the kernels append as `name`."""
        room = slots.stop - slots.first
        made = FitList(0, room, self._queue.allocate(4 * room), self._queue.counter())
        self._args[name], self._args[f"{name}_count"] = made.list, made.count
        return made

    def _shortened(self, slots: FitList) -> FitList:
        return slots._replace(stop=self._queue.read_counter(slots.count)) if self._may_wait and slots.count else slots

    def _select(self, slots: FitList) -> dict[str, Any]:
        unread = self._args["status"]  # a kernel must be given some buffer
        chosen = {"first": slots.first, "stop": slots.stop, "is_listed": slots.list is not None}
        self._args.update(selection := chosen | {"list": slots.list or unread, "list_count": slots.count or unread})
        return selection

    def _set_numbers(self, type: np.dtype) -> None:
        numbers = as_type(self._job.numbers, type)
        self._args.update(zip(SharedNumbers.ARGUMENTS, numbers, strict=False))
        if len(numbers) > len(SharedNumbers.ARGUMENTS):
            self._args["numbers"] = self._queue.place(np.array(numbers, type))

    def _solve(
        self, spec: KernelSpec, slots: FitList, shape: FitShape, work: int, *, is_likely_empty: bool = False
    ) -> None:
        each = self._args["trial_starts"] if spec.tries_starts else 1
        tasks = (slots.stop - slots.first) * each
        if spec.plan.whole_device:
            self._on_whole_device(spec, slots, shape, each, work)
        elif spec.plan.defers:
            self._in_rounds(spec, slots, shape, work)
        else:
            tasks = min(tasks, self._filling(spec.plan)) if is_likely_empty else tasks
            self._launch(whole_fit.whole_fits, spec, slots, shape, tasks, work)

    def _filling(self, plan: Plan) -> int:
        """Enough tasks to fill a GPU. A group goes on to further ones if there are more than its launch covers."""
        return 16 * self._queue.target.units * plan.lanes // plan.team

    def _in_rounds(self, spec: KernelSpec, slots: FitList, shape: FitShape, work: int) -> None:
        """Each launch takes up the fits that the one before has deferred. A GPU is not asked how many they are."""
        queue, args, plan, is_cpu = self._queue, self._args, spec.plan, self._queue.target.is_cpu
        per_group, unread = plan.lanes // plan.team, args["status"]
        args.update(saved=unread, next_saved=unread, deferred=unread, deferred_count=unread, is_resuming=False)
        # On an H100, shelving a fit that needs one more pass pays for spots of 7×7, and not for 5×5.
        args["grace_passes"] = int(not is_cpu and shape.points * shape.work < 4000)
        for number in range(_ROUNDS):
            tasks, deferred = slots.stop - slots.first, FitList(0, 0)
            least = _FEW_FITS_ON_CPU if is_cpu else self._filling(plan) * (1 if number else _LEAST_WAVES)
            if number + 1 < _ROUNDS and tasks >= least:
                deferred = self._new_list("deferred", FitList(0, ceil_div(tasks, per_group) * (per_group // _SHARE)))
                args["next_saved"] = queue.allocate(deferred.stop * shelf_length(shape.parameters) * shape.itemsize)
            args["stragglers"] = per_group // _SHARE * plan.team if deferred.stop else 0
            tasks = min(tasks, self._filling(plan)) if number and not is_cpu else tasks
            self._launch(whole_fit.whole_fits, spec, slots, shape, tasks, work)
            slots = self._shortened(deferred) if is_cpu else deferred
            if not slots.stop:
                return
            args.update(saved=args["next_saved"], next_saved=unread, is_resuming=True)

    def _launch(
        self,
        kernel: Callable[[KernelSpec], None],
        spec: KernelSpec,
        slots: FitList,
        shape: FitShape,
        tasks: int,
        work: int,
    ) -> None:
        self._select(slots)
        plan = spec.plan
        groups, on_chip = ceil_div(tasks * plan.team, plan.lanes), plan.on_chip_bytes(shape)
        self._queue.launch((kernel, plan.lanes, spec), groups, self._args, on_chip=on_chip, work=work * tasks)

    def _on_whole_device(self, spec: KernelSpec, slots: FitList, shape: FitShape, each: int, work: int) -> None:
        """`each` is the tasks per slot."""
        queue, args, lanes, itemsize = self._queue, dict(self._args), spec.plan.lanes, shape.itemsize
        segments = segment_count(spec.plan, shape, queue.target)
        floats, integers = phase_kernels.state_sizes(spec)
        sizes = {"state": floats * itemsize, "integers": 4 * integers, "counts": 8 * segments}
        sizes["partials"] = segments * sums_per_pass(shape.parameters) * itemsize
        at_once = max(1, min(slots.stop - slots.first, SCRATCH_BYTES // (each * sum(sizes.values()))))
        args.update({name: queue.allocate(at_once * each * size) for name, size in sizes.items()}, segments=segments)
        for first in range(slots.first, slots.stop, at_once):
            piece = slots._replace(first=first, stop=min(slots.stop, first + at_once))
            tasks = (piece.stop - first) * each
            args.update(self._select(piece), pending=queue.counter())
            if spec.tries_starts:
                done = (first - slots.first) * each * itemsize
                args["tried_costs"] = self._args["tried_costs"] + done
                args["tried_params"] = self._args["tried_params"] + done * spec.attempt.problem.reported
            per_pass = work * tasks / TYPICAL_PASSES
            if starts.needs_moments(spec):
                queue.launch((phase_kernels.sum_segments, lanes, spec, True), tasks * segments, args, work=per_pass)
            queue.launch((phase_kernels.begin_fits, lanes, spec), tasks, args)
            phases: list[tuple[KernelKey, int]] = [
                ((phase_kernels.sum_segments, lanes, spec, False), tasks * segments),
                ((phase_kernels.take_steps, lanes, spec), tasks),
            ]
            queue.repeat(
                phases, args, args["pending"], limit=2 * args["max_iter"] + 1, work=per_pass, may_wait=self._may_wait
            )
