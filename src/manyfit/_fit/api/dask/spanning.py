"""One fit whose points span many Dask chunks.

Normal equations add up over points, so the whole-device plan carries over: the workers run its summing phase, each on
a chunk, and the caller runs its stepping phase. Starts and guesses come from a sample of the points.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from ...._backends import Memory, Queue
from ...._backends.threads import as_one_task
from ...._lang import I32, I64
from ...arguments.axes import Axes
from ...arguments.prepare import prepare
from ...arguments.shapes import weighted_sums
from ...kernels.fit_list import FitList
from ...kernels.phases import state_sizes
from ...maths.linear import sums_per_pass
from ...maths.shapes.catalogue import SHAPES
from ...plan import plan_in_phases
from ...results.result import FitResult
from ...results.statuses import warn_of_failures
from ...run.chunk import Chunk
from ...run.launches import Launcher
from ...run.phases import State, Sums, begin, evaluate, step
from ..local import compute, fit_locally
from .split import Splitter, filled, in_chunks, stack_shape

_SAMPLE = 2**16  # points
_LEAST_OF_A_CHUNK = 16


class _Trial(NamedTuple):
    """The solver's state, as the kernels store it."""

    attempt: int
    floats: np.ndarray
    integers: np.ndarray


class _Sums(NamedTuple):
    points: int
    sums: np.ndarray


def _fetched(queue: Queue, memory: Memory, shape: Any, type: np.dtype) -> np.ndarray:
    queue.read(array := np.empty(shape, type), memory)
    return array


def _evaluate_chunk(trial: _Trial, chunk: Chunk) -> _Sums:
    queue, form = chunk.queue, chunk.job.form
    attempt = form.attempts(chunk.target)[trial.attempt]
    if attempt.type != trial.floats.dtype:
        raise queue.device._no_float64()
    shape = chunk.shape(1, chunk.job.points, attempt)
    spec = chunk.spec(attempt, form.options._replace(guess=None), plan_in_phases(shape, chunk.target))
    state = State(queue.place(trial.floats), queue.place(trial.integers), chunk.unread)
    counts, partials, segments = evaluate(Launcher(chunk, spec, shape, FitList(0, 1), {}), state)
    sums = _fetched(queue, partials, (segments, sums_per_pass(shape.parameters)), attempt.type)
    return _Sums(int(_fetched(queue, counts, segments, I64).sum()), sums.sum(axis=0, dtype=float))


def _solve_by(one_pass: Callable[[_Trial], _Sums], launcher: Launcher) -> None:
    """Begin a fit on the sample, and then step by the sums that `one_pass` brings."""
    chunk, attempt, queue = launcher.chunk, launcher.spec.attempt, launcher.chunk.queue
    launcher = launcher._replace(spec=launcher.spec._replace(plan=plan_in_phases(launcher.shape, chunk.target)))
    state, number = begin(launcher), chunk.job.form.attempts(chunk.target).index(attempt)
    while queue.read_counter(state.pending):
        parts = zip(state, state_sizes(launcher.spec), (attempt.type, I32), strict=False)
        points, sums = one_pass(_Trial(number, *(_fetched(queue, *part) for part in parts)))
        with np.errstate(over="ignore"):  # the fit then fails in float32, and is redone
            step(launcher, state, Sums(queue.place(np.array([points], I64)), queue.place(sums.astype(attempt.type)), 1))


def _flat(blocks: Sequence[np.ndarray], axes: int) -> list[np.ndarray]:
    return [block.reshape(-1, *block.shape[axes:]) for block in blocks]


def _sample_of(axes: int, size: int, *blocks: np.ndarray) -> list[np.ndarray]:
    """At random, since every n-th point could alias a periodic curve."""
    flat = _flat(blocks, axes)
    places = np.sort(np.random.default_rng(0).choice(len(flat[0]), min(size, len(flat[0])), replace=False))
    return [block[places] for block in flat]


def _sums_of(template: Mapping[str, Any], axes: int, trial: _Trial, *blocks: np.ndarray) -> _Sums:
    found: list[_Sums] = []
    with as_one_task():
        job, posed = prepare(filled(template, _flat(blocks, axes)))
        compute(job, posed, lambda chunk: found.append(_evaluate_chunk(trial, chunk)))
    return found[0]


def _centroid(template: Mapping[str, Any], axes: int, chunks: list[tuple[Any, ...]]) -> np.ndarray:
    """Of all the points. A shape reports its point that is nearest to it, and the sample's would not do."""
    sums_of = dask.delayed(lambda *blocks: weighted_sums(filled(template, _flat(blocks, axes))))
    *sums, weight = np.sum(dask.compute(*(sums_of(*blocks) for blocks in chunks)), axis=0)
    with np.errstate(all="ignore"):
        return np.divide(sums, weight)


def _chunks(split: Splitter, data_axes: Axes) -> list[tuple[Any, ...]]:
    """For each chunk of the data, its part of every cut array."""
    axes, arrays = len(data_axes.shape), []
    chunks = tuple(tuple(filter(None, sizes)) for sizes in split.cuts[0].array.chunks[:axes])
    for cut in split.cuts:
        array = cut.array if isinstance(cut.array, da.Array) else in_chunks(cut.array, -1)
        array = da.broadcast_to(array, data_axes.shape + array.shape[axes:])
        arrays.append(array.rechunk(chunks + (-1,) * (array.ndim - axes)).to_delayed().ravel())
    return list(zip(*arrays, strict=True))


def _check_pointwise(arguments: dict[str, Any]) -> None:
    """A chunk sees only its own points, as a group does."""
    prepare(arguments)  # which raises TraceError if the model is to be called on the host
    try:
        prepare(arguments | {"groups": np.zeros(len(arguments["y"]), int)})
    except (ValueError, TypeError) as error:
        raise ValueError(
            "a fit across Dask chunks needs a model that takes each point alone, without x[0], x.max(), len(x) or a "
            "captured array. Pass such values as numbers or as predictors, or put y in one chunk."
        ) from error


def fit_across_chunks(arguments: Mapping[str, Any], main: str, data_axes: Axes) -> FitResult:
    if arguments.get("method") == "algebraic":
        raise ValueError('method="algebraic" needs its points in one chunk. Use the geometric fit, or rechunk(-1).')
    axes, x = len(data_axes.shape), arguments.get("x")
    if main == "y" and x is None:
        raise ValueError("x is None, but a chunk cannot number its points in a fit across Dask chunks. Pass x.")
    if len(stack_shape(arguments)) == axes + 1:
        arguments = {**arguments, "x": tuple(arguments["x"])}
    split = Splitter(arguments, main, data_axes, data_axes.of_points)
    template, chunks = split.template | ({"axis": -1} if main == "y" else {}), _chunks(split, data_axes)
    sample_of = dask.delayed(functools.partial(_sample_of, axes, max(_LEAST_OF_A_CHUNK, _SAMPLE // len(chunks))))
    samples = dask.compute(*(sample_of(*blocks) for blocks in chunks))
    sample = [np.ma.concatenate(parts) for parts in zip(*samples, strict=True)]  # type: ignore[no-untyped-call]
    here = filled(template, sample) | {"device": "cpu"}
    if main == "y":
        _check_pointwise(here)
        rough = fit_locally(here)
        here |= {"p0": dict(zip(rough.names, rough.params, strict=True)), "starts": 1} if rough.success else {}
    elif SHAPES[arguments["shape"]].is_anchored:
        here["centroid"] = _centroid(template, axes, chunks)
    counts = [0]

    def one_pass(trial: _Trial) -> _Sums:
        sums_of = dask.delayed(functools.partial(_sums_of, template, axes, trial))
        parts = dask.compute(*(sums_of(*blocks) for blocks in chunks))
        counts.append(sum(part.points for part in parts))
        with np.errstate(all="ignore"):
            return _Sums(counts[-1], np.sum([part.sums for part in parts], axis=0))

    result = fit_locally(here, functools.partial(_solve_by, one_pass))
    if math.prod(data_axes.shape) >= 2**31:  # the sample's counts are int32, and have wrapped
        free = (int(result.n_points) - int(result.dof)) % 2**32
        result.n_points, result.dof = np.int64(counts[-1]), np.int64(counts[-1] - free)
    result.device = arguments["device"] or "dask"
    warn_of_failures(np.asarray(result.status))
    return result
