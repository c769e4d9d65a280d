"""The whole-device plan, as phases between which the fits' state lies in memory.

    state = begin(launcher)
    sums = evaluate(launcher, state)    # at the trial parameters
    step(launcher, state, sums)         # until no fit is pending

Sums add up over points, so `evaluate` may run elsewhere, on other points: a fit across Dask chunks does so.
"""

from typing import NamedTuple

from ..._backends import KernelKey, Memory
from ..kernels.phases import begin_fits, state_sizes, sum_segments, take_steps
from ..kernels.starts.first import needs_moments
from ..maths.linear import sums_per_pass
from ..plan import SCRATCH_BYTES, TYPICAL_PASSES, segment_count
from .launches import Launcher


class State(NamedTuple):
    """Of each task; see `state_sizes`. `pending` counts those that have not ended."""

    floats: Memory
    integers: Memory
    pending: Memory


class Sums(NamedTuple):
    """Of each segment of each task: how many points it has, as int64, and `sums_per_pass` floats."""

    counts: Memory
    partials: Memory
    segments: int


def _nbytes(launcher: Launcher) -> tuple[int, int, int, int, int]:
    """Of a task's state and sums, and then its segments."""
    shape, (floats, integers) = launcher.shape, state_sizes(launcher.spec)
    segments = segment_count(launcher.spec.plan, shape, launcher.chunk.target)
    partials = segments * sums_per_pass(shape.parameters) * shape.itemsize
    return floats * shape.itemsize, 4 * integers, 8 * segments, partials, segments


def new_sums(launcher: Launcher) -> Sums:
    *_, counts, partials, segments = _nbytes(launcher)
    allocate = launcher.chunk.queue.allocate
    return Sums(allocate(launcher.tasks * counts), allocate(launcher.tasks * partials), segments)


def _summing(launcher: Launcher, sums: Sums, of_moments: bool = False) -> tuple[KernelKey, int]:
    return (sum_segments, launcher.spec.plan.lanes, launcher.spec, of_moments), launcher.tasks * sums.segments


def _stepping(launcher: Launcher) -> tuple[KernelKey, int]:
    return (take_steps, launcher.spec.plan.lanes, launcher.spec), launcher.tasks


def _launch(launcher: Launcher, phase: tuple[KernelKey, int], state: State, sums: Sums, work: float = 0) -> None:
    launcher.chunk.queue.launch(*phase, launcher.arguments(state._asdict(), sums._asdict()), work=work)


def _work_of_a_pass(launcher: Launcher) -> float:
    return launcher.shape.work_per_fit * launcher.tasks / TYPICAL_PASSES


def begin(launcher: Launcher, sums: Sums | None = None) -> State:
    """It may overwrite `sums`."""
    queue, (floats, integers, *_), sums = launcher.chunk.queue, _nbytes(launcher), sums or new_sums(launcher)
    state = State(queue.allocate(launcher.tasks * floats), queue.allocate(launcher.tasks * integers), queue.counter())
    if needs_moments(launcher.spec):
        _launch(launcher, _summing(launcher, sums, of_moments=True), state, sums, _work_of_a_pass(launcher))
    _launch(launcher, ((begin_fits, launcher.spec.plan.lanes, launcher.spec), launcher.tasks), state, sums)
    return state


def evaluate(launcher: Launcher, state: State, sums: Sums | None = None) -> Sums:
    sums = sums or new_sums(launcher)
    _launch(launcher, _summing(launcher, sums), state, sums, _work_of_a_pass(launcher))
    return sums


def step(launcher: Launcher, state: State, sums: Sums) -> None:
    """A fit that ends is reported."""
    _launch(launcher, _stepping(launcher), state, sums)


def solve_in_phases(launcher: Launcher) -> None:
    """The device itself loops over `evaluate` and `step`."""
    chunk, each = launcher.chunk, launcher.tasks // launcher.fits.room
    for fits in launcher.fits.pieces(max(1, SCRATCH_BYTES // (each * sum(_nbytes(launcher)[:4])))):
        piece = launcher._replace(fits=fits)
        if launcher.spec.tries_starts:
            done = (fits.first - launcher.fits.first) * each * launcher.shape.itemsize
            costs, found = launcher.args["tried_costs"], launcher.args["tried_params"]
            moved = {"tried_costs": costs + done, "tried_params": found + done * launcher.spec.attempt.problem.reported}
            piece = piece._replace(args={**launcher.args, **moved})
        state = begin(piece, sums := new_sums(piece))
        chunk.queue.iterate(
            [_summing(piece, sums), _stepping(piece)],
            piece.arguments(state._asdict(), sums._asdict()),
            state.pending,
            limit=2 * chunk.job.settings["max_iter"] + 1,
            work=_work_of_a_pass(piece),
            may_wait=chunk.may_wait,
        )
