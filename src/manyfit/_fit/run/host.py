"""The host route: the phases on the CPU, with the model called between them.

Calls are what costs. So slopes are taken only once a trial's cost shows that the solver will use them, and the best
point's are kept for its return there.
"""

import math
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.intake import Input, filled
from ..._arrays.view import Shape, c_strides
from ..._backends import Memory
from ..._lang import F64, I32
from ..kernels.passes import solver_class
from ..kernels.phases import state_sizes
from ..kernels.spec import Source
from ..maths.linear import sums_per_pass
from ..maths.solver import NEAR, Phase
from ..plan import plan_in_phases
from .calling import Caller
from .chunk import Chunk
from .differences import Differences
from .launches import Launcher
from .phases import State, begin, evaluate, new_sums, step

_CLOSE = 1e-6  # a step that fails to gain this share of the cost may have been misled by one-sided differences
_STRICT = 1e-15  # a tolerance that only central ones can meet


def _array(memory: Memory, dtype: np.dtype, shape: Shape) -> np.ndarray:
    return View(memory, dtype, shape, c_strides(shape), None).numpy()


def _fields(launcher: Launcher, state: State) -> dict[str, np.ndarray]:
    """The solver's state in place, by name, with a row for each task."""
    spec, size, (floats, integers) = launcher.spec, launcher.shape.parameters, state_sizes(launcher.spec)
    floats_of = _array(state.floats, F64, (launcher.tasks, floats))
    integers_of = _array(state.integers, I32, (launcher.tasks, integers))
    vectors, reals, wholes = solver_class(spec).stored(bool(spec.options.bounds), spec.options.loss)
    return {
        **{name: floats_of[:, k * size : (k + 1) * size] for k, name in enumerate(vectors)},
        **{name: floats_of[:, k] for k, name in enumerate(reals, len(vectors) * size)},
        **{name: integers_of[:, k] for k, name in enumerate(wholes)},
    }


def _numbers(chunk: Chunk, source: Source, fits: np.ndarray) -> Any:
    if source.kind == "shared":
        return chunk.job.numbers[source.place]
    places = np.unravel_index(fits, chunk.job.batch) if chunk.job.batch else ()
    return filled(Input(chunk.arrays[f"table{source.table}"]))[(*places, source.place)]


def _fits_of_tasks(launcher: Launcher) -> np.ndarray:
    listed = launcher.fits
    fits = np.arange(listed.first, listed.stop)
    fits = fits if listed.list is None else _array(listed.list, I32, (listed.stop,))[fits]
    return fits.repeat(launcher.tasks // listed.room)


def _differences(launcher: Launcher, fits: np.ndarray, start: np.ndarray) -> Differences:
    chunk, options = launcher.chunk, launcher.spec.options
    assert chunk.job.host is not None
    lower, upper = np.full(start.shape, -math.inf), np.full(start.shape, math.inf)
    for j, (low, high) in enumerate(options.bounds):
        lower[:, j], upper[:, j] = _numbers(chunk, low, fits), _numbers(chunk, high, fits)
    caller = Caller(chunk.job.host, fits.tolist(), launcher.shape.points)
    return Differences(caller, start, lower, upper, options.fixed, chunk.job.settings["tol"] <= _STRICT)


def solve_on_host(launcher: Launcher) -> None:
    launcher = launcher._replace(
        spec=launcher.spec._replace(plan=plan_in_phases(launcher.shape, launcher.chunk.target))
    )
    state = begin(launcher, sums := new_sums(launcher))
    solver = _fields(launcher, state)
    trial, phase, cost = solver["trial"], solver["phase"], solver["cost"]
    model = _differences(launcher, fits := _fits_of_tasks(launcher), trial)
    priors: list[tuple[Any, ...]] = [
        (j, *(np.broadcast_to(_numbers(launcher.chunk, source, fits), fits.shape) for source in (mean, sd)))
        for j, mean, sd in launcher.spec.options.priors
        if j not in launcher.spec.options.shared
    ]
    tables = {"model_table": Memory.of(model.table), "model_accuracy": Memory.of(model.accuracy)}
    launcher = launcher._replace(args={**launcher.args, **tables, "model_row": model.table.shape[-1]})
    partials = _array(sums.partials, F64, (launcher.tasks, sums.segments, sums_per_pass(launcher.shape.parameters)))
    corrects, failures = solver.get("is_slow", np.zeros_like(phase)), np.zeros_like(phase)

    with np.errstate(all="ignore"):
        while len(running := np.flatnonzero(phase < Phase.CONVERGED)):
            new = model.evaluate(running, trial)
            evaluate(launcher, state, sums)
            found = partials[new, :, -1].sum(axis=1)
            for j, mean, sd in priors:
                found += ((trial[new, j] - mean[new]) / sd[new]) ** 2
            is_tried, is_lost = (phase[new] == Phase.TRIAL) | (phase[new] == Phase.PROBE), ~np.isfinite(found)
            has_risen = is_tried & (found > cost[new] * (1 + 1e-13) + solver["noise"][new])
            doubted = new[has_risen & ~is_lost & (phase[new] == Phase.TRIAL)]
            restarted = [task for task in doubted.tolist() if _is_misled(model, solver, failures, task)]
            is_wanted = ~is_lost & (~has_risen | (corrects[new] != 0)) & ~np.isin(new, restarted)
            if is_wanted.any():
                model.differentiate(new[is_wanted], trial)
                evaluate(launcher, state, sums)
            phase[restarted] = Phase.CONVERGED  # to sit this step out
            step(launcher, state, sums)
            if restarted:
                _restart(solver, restarted)


def _is_misled(model: Differences, solver: dict[str, np.ndarray], failures: np.ndarray, task: int) -> bool:
    """Whether a trial's cost rose because of noise. The first short step that fails is examined, then ever fewer."""
    share = solver["expected"][task] / solver["cost"][task]
    if not (share < NEAR or model.is_short(np.array([task]))[0]):
        return False
    failures[task] += 1
    return int(failures[task]).bit_count() == 1 and model.examine(task, solver["trial"][task], share < _CLOSE)


def _restart(solver: dict[str, np.ndarray], tasks: list[int]) -> None:
    """From the best point, and without the scales and the region that poor slopes have left."""
    solver["trial"][tasks] = solver["best"][tasks]
    for name, value in {"phase": Phase.START, "scale": 0, "last_gain": math.inf, "corrections": 0}.items():
        if name in solver:
            solver[name][tasks] = value
