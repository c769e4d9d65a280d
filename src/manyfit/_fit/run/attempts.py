"""A job's course on one queue: piece by piece, `where`, then the starts, then each attempt."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._progress import Progress
from ..._sizes import ceil_div
from ..kernels import whole_fit
from ..kernels.deferral import shelf_length
from ..kernels.fit_list import FitList
from ..kernels.spec import PREPARED, KernelSpec, Options
from ..kernels.starts import first as starts
from ..plan import TYPICAL_PASSES, FitShape, Plan, plan_fit, work_per_point, work_per_step
from .launches import SCRATCH_BYTES, Launcher

_MOST_FITS_AT_ONCE = 2**24  # bounds the lists of fits
_WORK_PER_LAUNCH_AND_UNIT = 1e9  # a fraction of a second, even for fits that take ten times the typical passes


class Run(Launcher):
    """The fits of one chunk. If it `may_wait` for the device, a later attempt is compiled only when it is needed."""

    def all(self, progress: Progress) -> None:
        job = self._job
        if job.grouping is None:
            self._in_pieces(FitList(0, self._fits), math.prod(job.batch), self._args["points"], progress)
            return
        everything = self._queue.place(np.array([self._fits], np.int32))
        for first, stop, longest in job.grouping.bins:
            self._in_pieces(FitList(first, stop, self._args["by_length"], everything), stop - first, longest, progress)

    def _in_pieces(self, slots: FitList, fits: int, points: int, progress: Progress) -> None:
        """Plans follow from the whole call's `fits`, so that chunks and pieces all round alike."""
        job, queue = self._job, self._queue
        own = sum([column.per_fit for column in self._layout.columns])
        first_attempt, trial_starts = job.attempts[0], 1 if job.draws is None else len(job.draws)
        size, itemsize = first_attempt.problem.size, first_attempt.type.itemsize
        columns = own, len(job.roles) - own, self._is_adjacent, self._layout.ragged
        shape = FitShape(fits, points, size, itemsize, *columns, work_per_point(*first_attempt[:2]))
        work = TYPICAL_PASSES * (max(points, 1) * shape.work + work_per_step(size))
        timely = max(
            1, max(4 * queue.target.units, int(_WORK_PER_LAUNCH_AND_UNIT * queue.target.units / work)) // trial_starts
        )
        is_prepared = trial_starts > 1 or job.options.guess is not None
        # Bytes for each fit: a share of the defers, or its starts.
        scratch = max(shelf_length(size) // 6, trial_starts * (size + 2) * is_prepared) * itemsize
        at_once = min(timely, max(1, SCRATCH_BYTES // scratch), _MOST_FITS_AT_ONCE)
        for first in range(slots.first, slots.stop, at_once):
            piece = FitList(first, min(slots.stop, first + at_once), slots.list, slots.count)
            chosen, options = self._chosen(piece) if job.has_where else piece, job.options
            if is_prepared and chosen.stop > chosen.first:
                options = self._prepare_starts(piece, chosen, shape, work)
            self._attempt_all(chosen, options, shape, work)
            if slots.stop - slots.first > timely:
                queue.finish()
            progress.advance(piece.stop - first)

    def _chosen(self, slots: FitList) -> FitList:
        job, target = self._job, self._queue.target
        chosen, lanes = self._new_list("chosen", slots), min(16 if target.is_cpu else 256, target.max_lanes)
        self._select(slots)
        size = job.attempts[0].problem.reported
        spec = whole_fit.leave_out, lanes, job.wanted, size, self._where_type, self._layout.batch_axes
        self._queue.launch(spec, ceil_div(chosen.stop, lanes), self._args, work=200 * chosen.stop)
        return self._shortened(chosen)

    def _prepare_starts(self, piece: FitList, slots: FitList, shape: FitShape, work: int) -> Options:
        """Run the guess and the trial_starts, and return the options of the fits that go on from there."""
        job, queue, args, attempt = self._job, self._queue, self._args, self._job.attempts[0]
        size, count, options = attempt.problem.reported, slots.stop - slots.first, job.options._replace(guess=None)
        args["first_prepared"], room = (
            (piece.first, piece.stop - piece.first) if piece.list is None else (0, self._fits)
        )
        args["prepared"] = queue.allocate(room * size * shape.itemsize)
        self._set_numbers(attempt.type)
        if job.options.guess is not None:
            plan = plan_fit(shape._replace(parameters=1), queue.target)
            plan = Plan(plan.lanes, plan.lanes) if plan.whole_device else replace(plan, defers=False)
            spec = KernelSpec(attempt, self._layout, job.options, job.wanted, plan)
            self._launch(starts.guess_starts, spec, slots, shape, count, work)
        if job.draws is None:
            return options
        args["trial_starts"], tasks = len(job.draws), count * len(job.draws)
        args["draws"] = queue.place(job.draws.astype(attempt.type))
        found, costs = queue.allocate(tasks * size * shape.itemsize), queue.allocate(tasks * shape.itemsize)
        args.update(tried_params=found, tried_costs=costs)
        shape = shape._replace(fits=shape.fits * len(job.draws))
        plan = replace(plan_fit(shape, queue.target), defers=False)
        self._solve(KernelSpec(attempt, self._layout, options, job.wanted, plan, True), slots, shape, work)
        self._select(slots)
        lanes = min(16 if queue.target.is_cpu else 64, queue.target.max_lanes)
        queue.launch((starts.keep_best_start, lanes, attempt.type, size), ceil_div(count, lanes), args, work=20 * tasks)
        return options._replace(
            start=tuple(source if j in options.fixed else (PREPARED, j) for j, source in enumerate(options.start))
        )

    def _attempt_all(self, slots: FitList, options: Options, shape: FitShape, work: int) -> None:
        job, target = self._job, self._queue.target
        for number, attempt in enumerate(job.attempts):
            if slots.stop == slots.first:
                return
            shape = shape._replace(itemsize=attempt.type.itemsize) if number else shape
            self._set_numbers(attempt.type)
            is_last = number + 1 == len(job.attempts)
            doubtful = slots if is_last else self._new_list("doubtful", slots)
            options = options._replace(bounds=options.floors) if attempt.has_floors else options
            is_likely_empty, plan = number > 0 and not self._may_wait, plan_fit(shape, target)
            # Shapes take the same few steps, unless they must tell outliers from the rest.
            is_even = attempt.problem.needs_origin and options.loss == "linear"
            plan = replace(plan, defers=False) if is_likely_empty or is_even else plan
            spec = KernelSpec(attempt, self._layout, options, job.wanted, plan)
            self._solve(spec, slots, shape, work, is_likely_empty=is_likely_empty)
            if not is_last:
                slots = self._shortened(doubtful)
