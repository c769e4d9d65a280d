"""A posterior's course on one queue: the fits, a search for other modes, warm-up, the chains, and their summary."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._backends import Arguments, KernelKey
from ..._lang import F64, Target
from ..._planning import overridable
from ..._progress import Backlog, Progress
from ..._sizes import ceil_div
from ..kernels.fit_list import FitList
from ..kernels.sampling.chains import advance_chains, begin_chains, retune_metrics
from ..kernels.sampling.diagnostics import judge_chains, list_sampled, summarise_chains
from ..kernels.spec import Attempt, Source
from ..plan import TYPICAL_PASSES, FitShape, Plan, lanes_for_lists, plan_fit, plan_pieces
from .attempts import Solve, run, solve_here
from .chunk import Chunk
from .job import Job, Sampling
from .launches import Launcher

# The rounds of the warm-up: a share of the steps, the rate at which they are tuned, and whether a metric follows.
_WARM_UP = (0.15, 1.0, False), (0.25, 0.5, True), (0.35, 0.4, True), (0.25, 0.2, False)
_LEAST_WARM_UP = 100
_LONGER = 8  # times as many steps, for a fit that mixes slowly; its trace keeps one of so many
_SEARCHES = 32  # trial starts over the bounds, the fit's own result included
_MOST_POINTS_IN_FLOAT32 = 4096  # a longer sum's rounding would show in the energy
_USUAL_LEAPS = 4
_WORK_PER_LAUNCH_AND_UNIT = 2e9

# Of the traces of one piece. A GPU needs a hundred thousand chains at a time, each of some 3 kB.
trace_bytes: Callable[[Target], int] = overridable(
    lambda target: 2**25 if target.is_cpu else min(target.units, 128) * 2**22
)


def plan_chains(shape: FitShape, target: Target) -> Plan:
    """A chain is planned as a fit is whose matrix, of which it needs none, lies in registers."""
    plan = plan_fit(shape._replace(parameters=min(shape.parameters, 8), may_defer=False), target)
    return replace(plan, whole_device=False, blocked=True) if plan.whole_device else plan


def _searched(job: Job) -> np.ndarray | None:
    """The draws of the trial starts. They spread the parameters that have two finite bounds, and leave the others."""
    bounds, numbers = job.form.options.bounds, job.numbers
    is_boxed = [
        j not in job.form.options.fixed and all(s.kind != "shared" or math.isfinite(numbers[s.place]) for s in pair)
        for j, pair in enumerate(bounds)
    ]
    if not any(is_boxed):
        return None
    assert job.sampling is not None
    generator = np.random.default_rng(job.sampling.seed)
    strata = generator.random((_SEARCHES - 1, len(bounds))).argsort(axis=0)
    spread = np.where(is_boxed, (strata + generator.random(strata.shape)) / len(strata), -1)
    return np.vstack([np.zeros(len(bounds)), spread])


def _search(chunk: Chunk, shape: FitShape, fits: FitList, draws: np.ndarray | None) -> Arguments:
    if draws is None:
        return {"trial_starts": 0, "tried_params": chunk.unread, "tried_costs": chunk.unread}
    queue, form, tasks = chunk.queue, chunk.job.form, fits.room * len(draws)
    attempt, itemsize = form.attempts(chunk.target)[0], form.wanted.type.itemsize
    args = {
        "prepared": chunk.outputs["params"],
        "first_prepared": 0,
        "trial_starts": len(draws),
        "draws": queue.place(draws.astype(attempt.type)),
        "tried_params": queue.allocate(tasks * shape.parameters * itemsize),
        "tried_costs": queue.allocate(tasks * itemsize),
    }
    options = form.options._replace(start=tuple(Source("prepared", j) for j in range(shape.parameters)), guess=None)
    shape = shape._replace(fits=shape.fits * len(draws), itemsize=attempt.type.itemsize, may_defer=False)
    trials = Chunk(chunk.job._replace(draws=draws), queue, list(chunk.arrays.values()), chunk.outputs, chunk.may_wait)
    solve_here(Launcher(trials, trials.spec(attempt, options, plan_fit(shape, chunk.target), True), shape, fits, args))
    return {name: args[name] for name in ("trial_starts", "tried_params", "tried_costs")}


def _sample(launcher: Launcher, sampling: Sampling, backlog: Backlog) -> None:
    chunk, spec, fits, shape = launcher.chunk, launcher.spec, launcher.fits, launcher.shape
    queue, tasks, lanes = chunk.queue, fits.room * sampling.chains, lanes_for_lists(chunk.target, 64)
    warm_up, size = max(_LEAST_WARM_UP, sampling.steps // 2), shape.parameters
    rounds = [(round(share * warm_up), rate, retunes) for share, rate, retunes in _WARM_UP]
    rounds.append((sampling.steps, 0.0, False))
    arrays = {
        "chain_state": tasks * (2 * size + 2),
        "metrics": fits.room * size * (size + 1) // 2,
        "trace": tasks * size * max(steps for steps, *_ in rounds),
    }
    args = {name: queue.allocate(length * shape.itemsize) for name, length in arrays.items()}
    launcher = launcher._replace(args={**launcher.args, **args, "chains": sampling.chains, "seed": sampling.seed})
    launcher.launch(begin_chains, fits.room, evaluates=True)

    def for_each_fit(key: KernelKey, rows: int, each: int = 1) -> None:
        given = launcher.arguments({"rows": rows, "draw_count": sampling.draws})
        queue.launch(key, ceil_div(fits.room * each, lanes), given, work=30 * tasks * rows * size)

    busy = max(tasks, chunk.target.units * lanes_for_lists(chunk.target, 128) // spec.plan.team)  # fewer take as long
    work_per_step, done = busy * _USUAL_LEAPS * shape.work_per_fit / TYPICAL_PASSES, 0
    work_per_step /= queue.device._speed(shape.itemsize)
    at_once = max(1, int(_WORK_PER_LAUNCH_AND_UNIT * chunk.target.units / work_per_step))
    for rows, rate, retunes in rounds:
        stop = done + rows * launcher.args["thinning"]
        for first in range(done, stop, at_once):
            count = min(at_once, stop - first)
            backlog.admit(count * work_per_step)
            course = {"first_step": first, "stop_step": first + count, "round_step": done, "tuning_rate": rate}
            longer = shape._replace(work=ceil_div(shape.work * count * _USUAL_LEAPS, TYPICAL_PASSES))
            launcher._replace(shape=longer).launch(advance_chains, tasks, course, evaluates=True)
        done = stop
        if retunes:
            for_each_fit((retune_metrics, lanes, spec), rows)
    for_each_fit((summarise_chains, lanes, spec, sampling.draws > 0), sampling.steps, size)
    for_each_fit((judge_chains, lanes, spec.wanted.type, size), sampling.steps)


def fit_and_sample(chunk: Chunk, progress: Progress, solve: Solve) -> None:
    """Plans follow from the whole call's fits, so that no draw depends on the chunk."""
    job, queue, target, sampling = chunk.job, chunk.queue, chunk.target, chunk.job.sampling
    assert sampling is not None
    run(chunk, Progress(False, 0, ""), solve)
    points = job.points if job.bins is None else max(longest for *_, longest in job.bins)
    first = job.form.attempts(target)[0]
    type = F64 if points > _MOST_POINTS_IN_FLOAT32 and target.has_float64 else first.type
    attempt = Attempt(job.form.problems[1] if job.program else first.problem, type, False)  # which may be stiff
    shape, draws = chunk.shape(sampling.fits, points, attempt), _searched(job)
    chains = shape._replace(fits=sampling.fits * sampling.chains)
    spec = chunk.spec(attempt, job.form.options._replace(guess=None), plan_chains(chains, target))
    each = sampling.chains * shape.parameters * (max(sampling.steps, _LEAST_WARM_UP) + shape.parameters) * type.itemsize
    pieces = plan_pieces(shape, target, _SEARCHES, True, queue.device._speed(type.itemsize))
    at_once = min(max(1, trace_bytes(target) // each), pieces.at_once)
    backlog, lanes = Backlog(queue.finish, 2 * _WORK_PER_LAUNCH_AND_UNIT * target.units), lanes_for_lists(target, 256)
    slow = chunk.new_list(chunk.fits)

    def sample(fits: FitList, thinning: int) -> None:
        args = {**_search(chunk, shape, fits, draws), **slow.to_append_to("slow"), "thinning": thinning}
        args["will_extend"] = sampling.may_extend and thinning == 1
        _sample(Launcher(chunk, spec, chains, fits, args), sampling, backlog)

    key = list_sampled, lanes, job.form.wanted.type, shape.parameters, sampling.draws > 0
    for piece in FitList(0, chunk.fits).pieces(ceil_div(chunk.fits, ceil_div(chunk.fits, at_once))):
        fits = chunk.new_list(piece.room)
        args = chunk.arguments(type, piece, fits.to_append_to("sampled"), {"draw_count": sampling.draws})
        queue.launch(key, ceil_div(piece.room, lanes), args, work=20 * piece.room)
        if (fits := chunk.shortened(fits)).room:
            sample(fits, 1)
        progress.advance(piece.room / 2)
    count = queue.read_counter(slow.count) if sampling.may_extend and slow.count else 0
    for piece in slow._replace(stop=count).pieces(at_once):
        sample(piece, _LONGER)
        progress.advance(piece.room / count * chunk.fits / 2)
    progress.advance(0 if count else chunk.fits / 2)
