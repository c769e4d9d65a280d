"""A job's course on one queue: piece by piece, `where`, then the starts, a sample, and each attempt.

If the host may wait for the device, a later attempt is compiled only when it is needed.
"""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from ..._backends import Arguments, Queue
from ..._progress import Progress
from ..._sizes import ceil_div
from ..._status import Status
from ..kernels.fit_list import FitList
from ..kernels.knowledge.ties import fill_ties
from ..kernels.spec import Options, Source
from ..kernels.starts.first import guess_starts, keep_best_start
from ..kernels.whole_fit import leave_out
from ..maths.losses import FIRST_UNDER
from ..maths.models.terms import Terms
from ..plan import SCRATCH_BYTES, FitShape, lanes_for_lists, plan_fit, plan_guess, plan_pieces, plan_sample
from .chunk import Chunk
from .job import Form
from .launches import Launcher, solve_whole_fits
from .phases import solve_in_phases

Solve = Callable[[Launcher], None]

_HOST_SECONDS = 0.5  # for a piece of a batch whose model is called, so that the progress bar moves


def solve_here(launcher: Launcher) -> None:
    if launcher.chunk.job.host is not None:
        from .host import solve_on_host

        solve_on_host(launcher)
    else:
        (solve_in_phases if launcher.spec.plan.whole_device else solve_whole_fits)(launcher)


def run(chunk: Chunk, progress: Progress, solve: Solve = solve_here) -> None:
    """`solve` makes each attempt. Plans follow from the whole call's fits, so that all chunks round alike."""
    job, queue = chunk.job, chunk.queue
    parts = [(FitList(0, chunk.fits), job.sampling.fits if job.sampling else math.prod(job.batch), job.points)]
    if job.bins is not None:
        listed = chunk.arrays["by_length"].memory, queue.place(np.array([chunk.fits], np.int32))
        parts = [(FitList(first, stop, *listed), stop - first, longest) for first, stop, longest in job.bins]
    keeps_starts = job.draws is not None or job.form.options.guess is not None or bool(job.form.options.search)
    for fits, count, points in parts:
        shape = chunk.shape(count, points, job.form.attempts(chunk.target)[0])
        at_once, timely = plan_pieces(
            shape, chunk.target, job.starts, keeps_starts, queue.device._speed(shape.itemsize)
        )
        for piece in fits.pieces(at_once) if job.host is None else _host_pieces(fits, shape, job.starts):
            chosen = _chosen(chunk, piece) if "where" in job.arrays else piece
            if chosen.room:
                options, args = _find_starts(chunk, shape, piece, chosen) if keeps_starts else (job.form.options, {})
                _attempt_all(chunk, shape, chosen, options, args, solve)
                if job.form.options.zone:
                    from .shapes import zones

                    zones(chunk, shape, chosen)
                if job.form.options.ties and not job.form.options.shared:
                    tie(queue, job.form, chosen, chunk.arguments(job.form.wanted.type, chosen))
            if fits.room > timely:
                queue.finish()
            progress.advance(piece.room)


def tie(queue: Queue, form: Form, fits: FitList, args: Arguments) -> None:
    """Fill the tied parameters' columns in the results among `args`."""
    lanes, (type, _, covariance, *_), size = lanes_for_lists(queue.target, 128), form.wanted, form.problems[0].size
    key = fill_ties, lanes, form.options.ties, size, type, covariance
    queue.launch(key, ceil_div(fits.room, lanes), args, work=50 * size * fits.room)


def _host_pieces(fits: FitList, shape: FitShape, starts: int) -> Iterator[FitList]:
    """As long as the model's speed so far allows. No fit's result depends on its piece."""
    most = max(1, SCRATCH_BYTES // (64 * starts * (1 + shape.parameters) * max(shape.points, 16)))
    first, count = fits.first, 1
    while first < fits.stop:
        began = time.perf_counter()
        yield fits._replace(first=first, stop=min(first + count, fits.stop))
        growth = min(_HOST_SECONDS / max(time.perf_counter() - began, 1e-6), 256)
        first, count = first + count, max(1, min(most, int(count * growth)))


def _chosen(chunk: Chunk, fits: FitList) -> FitList:
    form, chosen, lanes = chunk.job.form, chunk.new_list(fits.room), lanes_for_lists(chunk.target, 256)
    key = leave_out, lanes, form.wanted, form.problems[0].reported, chunk.arrays["where"].dtype, chunk.layout.batch_axes
    args = chunk.arguments(form.wanted.type, fits, chosen.to_append_to("chosen"))
    chunk.queue.launch((*key, bool(form.options.priors)), ceil_div(fits.room, lanes), args, work=200 * fits.room)
    return chunk.shortened(chosen)


def _find_starts(chunk: Chunk, shape: FitShape, piece: FitList, fits: FitList) -> tuple[Options, Arguments]:
    """Run the guess and the trial starts. Returns the options and the arguments of the fits that go on from there."""
    job, queue, target = chunk.job, chunk.queue, chunk.target
    attempt, guess, options = (
        job.form.attempts(target)[0],
        job.form.options.guess,
        job.form.options._replace(guess=None),
    )
    size = attempt.problem.reported
    first, room = (piece.first, piece.room) if piece.list is None else (0, chunk.fits)
    prepared = {"first_prepared": first, "prepared": queue.allocate(room * size * shape.itemsize)}
    if guess is not None:
        plan = plan_guess(shape, target, any(isinstance(step[0], Terms) for step in guess))
        untied = tuple(j for j in options.fixed if j not in dict(options.ties))  # a tied one's start says nothing
        spec = chunk.spec(attempt, job.form.options._replace(fixed=untied), plan)
        Launcher(chunk, spec, shape, fits, prepared).launch(guess_starts, fits.room)
    start = tuple(source if j in options.fixed else Source("prepared", j) for j, source in enumerate(options.start))
    if options.search:
        from .shapes import search

        search(chunk, shape, fits, prepared)
        return options._replace(start=start, search=None), prepared
    if job.draws is None:
        return options, prepared
    tasks, shape = fits.room * job.starts, shape._replace(fits=shape.fits * job.starts, may_defer=False)
    trials = prepared | {
        "trial_starts": job.starts,
        "draws": queue.place(job.draws.astype(attempt.type)),
        "tried_params": queue.allocate(tasks * size * shape.itemsize),
        "tried_costs": queue.allocate(tasks * shape.itemsize),
    }
    loss, share = FIRST_UNDER.get(options.loss, (options.loss, 1))
    eased, trials["f_scale"] = options._replace(loss=loss), job.settings["f_scale"] * share
    launcher = Launcher(
        chunk, chunk.spec(attempt, eased, plan_fit(shape, target), tries_starts=True), shape, fits, trials
    )
    solve_here(launcher)
    lanes = lanes_for_lists(target, 64)
    key = keep_best_start, lanes, attempt.type, size
    queue.launch(key, ceil_div(fits.room, lanes), launcher.arguments(), work=20 * tasks)
    return options._replace(start=start, is_warm=False), prepared


def _fit_sample(chunk: Chunk, shape: FitShape, fits: FitList, options: Options, args: Arguments) -> bool:
    """If that pays. A shape's own start needs no help, and a low `max_iter` must count every step."""
    job, step = chunk.job, plan_sample(shape)
    is_row = len(chunk.arrays["column0"].shape) == len(job.batch) + 1 and "neighbors" not in job.arrays
    has_own_start = any(each.kind == "own" for each in options.start)
    if not (step and is_row) or job.settings["max_iter"] < 100 or has_own_start or job.host or job.program:
        return False
    sample, shape = chunk.sampled(step), shape._replace(points=ceil_div(shape.points, step), may_defer=False)
    attempt = job.form.attempts(chunk.target)[0]._replace(provisional=False, is_sample=True)
    spec = sample.spec(attempt, options._replace(floors=()), plan_fit(shape, chunk.target))
    solve_here(Launcher(sample, spec, shape, fits, args))
    return True


def _attempt_all(chunk: Chunk, shape: FitShape, fits: FitList, options: Options, args: Arguments, solve: Solve) -> None:
    attempts = list(chunk.job.form.attempts(chunk.target))
    if _fit_sample(chunk, shape, fits, options, args):
        attempts[0] = attempts[0]._replace(resumes=Status.CONVERGED)
    for number, attempt in enumerate(attempts):
        doubtful = chunk.new_list(fits.room) if number + 1 < len(attempts) else FitList(0, 0)
        options = options._replace(bounds=options.floors) if attempt.has_floors else options
        is_likely_empty = number > 0 and not chunk.may_wait
        has_even_steps = attempt.problem.has_even_steps and options.loss == "linear"
        shape = shape._replace(itemsize=attempt.type.itemsize, may_defer=not (is_likely_empty or has_even_steps))
        spec = chunk.spec(attempt, options, plan_fit(shape, chunk.target))
        solve(Launcher(chunk, spec, shape, fits, {**args, **doubtful.to_append_to("doubtful")}, is_likely_empty))
        fits = chunk.shortened(doubtful)
        if not fits.room:
            return
