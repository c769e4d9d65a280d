"""Shared parameters: passes over all fits, between which the outer solver takes a step."""

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np

from ..._backends import Memory, Queue
from ..._lang import F32, F64, Target
from ..._planning import overridable
from ..._progress import Progress
from ..._sizes import ceil_div
from ..kernels.fit_list import FitList
from ..kernels.knowledge.coupling import Coupling
from ..kernels.knowledge.outer import Outer, add_up_fits, finish_fits, move_fits, step_shared
from ..plan import lanes_for_lists
from .attempts import Solve, run, tie
from .chunk import Chunk, shared_numbers
from .job import Job

# Fits them all, from the "warm" starts unless it is the first pass. Returns where its results lie, and those starts.
Pass = Callable[[bool], Mapping[str, Memory]]

_MOST_STEPS = 200
_MOST_PARTS, _LEAST_OF_A_LANE = 256, 8  # groups that add up the fits, and the fits for each of their lanes
# What may be left to gain, in variances of one point: a tenth of a standard error if the last step is then taken.
_LEFT = {False: 1e-2, True: 1e-5}
_HOST_ERROR = 1e-10


@overridable
def plan_sample_of_fits(fits: int, target: Target) -> int:
    """Every n-th fit is in the sample, or zero for none. On a GPU, a pass over a few takes as long as over many."""
    return 31 if fits >= (2**15 if target.is_cpu else 2**20) else 0


def solve_shared(job: Job, fits: int, queue: Queue, one_pass: Pass, progress: Progress) -> None:
    """The `job` says what is solved, and may be that of only some of the `fits`."""
    target, form, size = queue.target, job.form, job.form.problems[0].size
    outer = Outer(form.options, form.wanted, size, F64 if target.has_float64 else F32)
    lanes, wide = lanes_for_lists(target, 128), outer.type.itemsize
    parts = min(_MOST_PARTS, ceil_div(fits, lanes * _LEAST_OF_A_LANE))
    groups = parts if target.is_cpu else ceil_div(fits, lanes)
    error = (
        _HOST_ERROR
        if job.host
        else max(4 * np.finfo(form.wanted.type).eps, job.program.tolerance if job.program else 0)
    )
    points = job.points * (fits if job.bins is None else 1)
    args = {
        **shared_numbers(job, outer.type, queue),
        "fits": fits,
        "parts": parts,
        "tol": min(job.settings["tol"], _LEFT[form.wanted.at_bound] / max(points, 1)),
        "max_iter": min(job.settings["max_iter"], _MOST_STEPS),
        "known_noise": job.settings["known_noise"],
        "inner_error": float(error),
        "partials": queue.allocate(parts * outer.sums * wide),
        "outer": queue.allocate(outer.state_length * wide),
        "verdict": queue.allocate(outer.verdict_length * wide),
        "kept": queue.allocate(fits * outer.kept_length * form.wanted.type.itemsize),
    }
    work, left = 20 * outer.kept_length * fits, float(fits)
    for passes in itertools.count():
        args = {**args, **one_pass(passes == 0), "passes": passes, "pending": queue.counter()}
        queue.launch((add_up_fits, lanes, outer), parts, args, work=work)
        queue.launch((step_shared, lanes_for_lists(target, 32), outer), 1, args)
        if not queue.read_counter(args["pending"]):
            break
        queue.launch((move_fits, lanes, outer), groups, args, work=work)
        progress.advance(done := math.floor(left / 4))
        left -= done
    queue.launch((finish_fits, lanes, outer), groups, args, work=work * size)
    if form.options.ties:
        tie(queue, form, everything := FitList(0, fits), {**args, **everything.to_work_on(args["status"])})
    progress.advance(left)


def run_shared(chunk: Chunk, progress: Progress, solve: Solve) -> None:
    """For a chunk that holds all the fits. If the host may wait, many first converge on a sample."""
    job, step = chunk.job, plan_sample_of_fits(chunk.fits, chunk.target)
    if step and chunk.may_wait and job.bins is None and job.host is None:
        cut = (*[slice(None)] * job.batch.index(max(job.batch)), slice(None, None, step))
        views = [view[cut] for view in chunk.arrays.values()]
        sample = Chunk(job._replace(batch=views[0].shape[: len(job.batch)]), chunk.queue, views, chunk.outputs, True)
        _run_all(sample, Progress(False, 0, ""), solve)
        chunk = Chunk(_going_on_from(sample, job), chunk.queue, list(chunk.arrays.values()), chunk.outputs, True)
    _run_all(chunk, progress, solve)


def _going_on_from(sample: Chunk, job: Job) -> Job:
    form, numbers, success = job.form, list(job.numbers), np.empty(sample.fits, np.uint8)
    sample.queue.read(success, sample.outputs["success"])
    if success.any():
        row = np.empty(form.problems[0].size, form.wanted.type)
        sample.queue.read(row, sample.outputs["params"] + int(success.argmax()) * row.nbytes)
        for j in form.options.shared:
            numbers[form.options.start[j].place] = float(row[j])
    return job._replace(numbers=tuple(numbers))


def _run_all(chunk: Chunk, progress: Progress, solve: Solve) -> None:
    form, count = chunk.job.form, len(chunk.job.form.options.shared)
    size, each = form.problems[0].size, chunk.fits * form.wanted.type.itemsize
    lengths = {"coupling": Coupling.length(count), "response": count * size, "warm": size}
    places = {**chunk.outputs, **{name: chunk.queue.allocate(each * length) for name, length in lengths.items()}}

    def one_pass(is_first: bool) -> Mapping[str, Memory]:
        job = chunk.job._replace(settings={**chunk.job.settings, "is_warm": not is_first})
        run(Chunk(job, chunk.queue, list(chunk.arrays.values()), places, chunk.may_wait), Progress(False, 0, ""), solve)
        return places

    solve_shared(chunk.job, chunk.fits, chunk.queue, one_pass, progress)
