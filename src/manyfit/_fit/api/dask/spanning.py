"""One fit whose points span many Dask chunks.

Normal equations add up over points, so the whole-device plan carries over: the workers run its summing phase, each on
a chunk, and the caller runs its stepping phase. Starts and guesses come from a sample of the points.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from ...._backends import Memory
from ...._backends.threads import as_one_task
from ...._lang import I32, I64
from ...._trace import TraceError
from ...arguments.axes import Axes
from ...kernels import phases as phase_kernels
from ...kernels.fit_list import FitList
from ...kernels.spec import Attempt, KernelSpec, Options
from ...kernels.starts import first
from ...maths.linear import sums_per_pass
from ...plan import TYPICAL_PASSES, FitShape, plan_fit, segment_count
from ...results.result import FitResult
from ...results.statuses import warn_of_failures
from ...run.attempts import Run
from .batch import Fit, run_by
from .split import Splitter, filled

_SAMPLE = 2**16  # points
_LEAST_OF_A_CHUNK = 16


class _Trial(NamedTuple):
    """The solver's state, as the kernels store it."""

    attempt: int
    state: np.ndarray
    integers: np.ndarray


class _Sums(NamedTuple):
    points: int
    sums: np.ndarray


class _Phases(Run):
    def _spread(self, attempt: Attempt, options: Options, shape: FitShape) -> KernelSpec:
        """A plan in two phases, however few points are here."""
        shape = shape._replace(itemsize=attempt.type.itemsize, points=max(shape.points, 2**24))
        return KernelSpec(attempt, self._layout, options, self._job.wanted, plan_fit(shape, self._queue.target))


class _Worker(_Phases):
    """Sums one chunk's normal equations at the trial, into `found`."""

    def __init__(self, trial: _Trial, found: list[_Sums], *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._trial, self._found = trial, found

    def _prepare_starts(self, piece: FitList, slots: FitList, shape: FitShape, work: int) -> Options:
        return self._job.options._replace(guess=None)

    def _attempt_all(self, slots: FitList, options: Options, shape: FitShape, work: int) -> None:
        queue, trial = self._queue, self._trial
        attempt = self._job.attempts[trial.attempt]
        if attempt.type != trial.state.dtype:
            raise queue.device._no_float64()
        spec = self._spread(attempt, options, shape)
        segments = segment_count(spec.plan, shape, queue.target)
        counts, sums = np.empty(segments, I64), np.empty((segments, sums_per_pass(shape.parameters)), attempt.type)
        self._set_numbers(attempt.type)
        self._select(slots)
        args = self._args | {"state": queue.place(trial.state), "integers": queue.place(trial.integers)}
        args |= {"counts": queue.allocate(counts.nbytes), "partials": queue.allocate(sums.nbytes), "segments": segments}
        queue.launch(
            (phase_kernels.sum_segments, spec.plan.lanes, spec, False), segments, args, work=work / TYPICAL_PASSES
        )
        queue.read(counts, args["counts"])
        queue.read(sums, args["partials"])
        queue.finish()
        self._found.append(_Sums(int(counts.sum()), sums.sum(axis=0, dtype=float)))


class _Caller(_Phases):
    """Begins a fit on the sample, on the CPU, and then steps by the sums that `one_pass` brings."""

    def __init__(self, one_pass: Callable[[_Trial], _Sums], *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._one_pass = one_pass

    def _solve(
        self, spec: KernelSpec, slots: FitList, shape: FitShape, work: int, *, is_likely_empty: bool = False
    ) -> None:
        if spec.tries_starts:
            super()._solve(spec, slots, shape, work)
            return
        queue, type = self._queue, spec.attempt.type
        spec, (floats, integers) = self._spread(spec.attempt, spec.options, shape), phase_kernels.state_sizes(spec)
        trial = _Trial(self._job.attempts.index(spec.attempt), np.zeros(floats, type), np.zeros(integers, I32))
        count, sums, pending = np.zeros(1, I64), np.zeros(sums_per_pass(shape.parameters), type), np.zeros(1, I32)
        self._select(slots)
        shared = {
            "state": trial.state,
            "integers": trial.integers,
            "counts": count,
            "partials": sums,
            "pending": pending,
        }
        args = self._args | {name: Memory.of(array) for name, array in shared.items()} | {"segments": 1}
        if first.needs_moments(spec):
            queue.launch((phase_kernels.sum_segments, spec.plan.lanes, spec, True), 1, args)
        queue.launch((phase_kernels.begin_fits, spec.plan.lanes, spec), 1, args)
        while pending[0]:
            count[0], total = self._one_pass(trial._replace(state=trial.state.copy(), integers=trial.integers.copy()))
            with np.errstate(over="ignore"):  # the fit then fails in float32, and is redone
                sums[:] = total
            queue.launch((phase_kernels.take_steps, spec.plan.lanes, spec), 1, args)


def _flat(blocks: Sequence[np.ndarray], axes: int) -> list[np.ndarray]:
    return [block.reshape(-1, *block.shape[axes:]) for block in blocks]


def _sample_of(axes: int, size: int, *blocks: np.ndarray) -> list[np.ndarray]:
    """At random, since every n-th point could alias a periodic curve."""
    flat = _flat(blocks, axes)
    places = np.sort(np.random.default_rng(0).choice(len(flat[0]), min(size, len(flat[0])), replace=False))
    return [block[places] for block in flat]


def _sums_of(function: Fit, template: Mapping[str, Any], axes: int, trial: _Trial, *blocks: np.ndarray) -> _Sums:
    found: list[_Sums] = []
    with as_one_task(), run_by(functools.partial(_Worker, trial, found)):
        function(**filled(template, _flat(blocks, axes)))
    return found[0]


def _chunks(split: Splitter, geometry: Axes) -> list[tuple[Any, ...]]:
    """For each chunk of the data, its part of every cut array."""
    axes, arrays = len(geometry.shape), []
    chunks = tuple(tuple(filter(None, sizes)) for sizes in split.cuts[0].array.chunks[:axes])
    for cut in split.cuts:
        array = (
            cut.array if isinstance(cut.array, da.Array) else da.from_array(cut.array, -1, name=False, asarray=False)
        )
        array = da.broadcast_to(array, geometry.shape + array.shape[axes:])
        arrays.append(array.rechunk(chunks + (-1,) * (array.ndim - axes)).to_delayed().ravel())
    return list(zip(*arrays, strict=True))


def _check_pointwise(function: Fit, arguments: dict[str, Any]) -> None:
    """A chunk sees only its own points, as a group does."""
    skipped = arguments | {"where": False}
    function(**skipped)
    try:
        function(**skipped | {"groups": np.zeros(len(arguments["y"]), int)})
    except (ValueError, TypeError, TraceError) as error:
        raise ValueError(
            "a fit across Dask chunks needs a model that takes each point alone, without x[0], x.max(), len(x) or a "
            "captured array. Pass such values as numbers or as predictors, or put y in one chunk."
        ) from error


def fit_across_chunks(function: Fit, arguments: Mapping[str, Any], main: str, geometry: Axes) -> FitResult:
    if arguments.get("method") == "algebraic":
        raise ValueError('method="algebraic" needs its points in one chunk. Use the geometric fit, or rechunk(-1).')
    axes, x = len(geometry.shape), arguments.get("x")
    if main == "y" and x is None:
        raise ValueError("x is None, but a chunk cannot number its points in a fit across Dask chunks. Pass x.")
    if callable(arguments.get("model")) and not hasattr(x, "columns") and getattr(x, "ndim", 0) == axes + 1:
        arguments = {**arguments, "x": tuple(arguments["x"])}
    split = Splitter(arguments, main, geometry, geometry.axes)
    template, chunks = split.template | ({"axis": -1} if main == "y" else {}), _chunks(split, geometry)
    sample_of = dask.delayed(functools.partial(_sample_of, axes, max(_LEAST_OF_A_CHUNK, _SAMPLE // len(chunks))))
    samples = dask.compute(*(sample_of(*blocks) for blocks in chunks))
    sample = [np.ma.concatenate(parts) for parts in zip(*samples, strict=True)]  # type: ignore[no-untyped-call]
    here = filled(template, sample) | {"device": "cpu"}
    if main == "y":
        with run_by(Run):
            _check_pointwise(function, here)
            rough = function(**here)
        here |= {"p0": dict(zip(rough.names, rough.params, strict=True)), "starts": 1} if rough.success else {}
    counts = [0]

    def one_pass(trial: _Trial) -> _Sums:
        sums_of = dask.delayed(functools.partial(_sums_of, function, template, axes, trial))
        parts = dask.compute(*(sums_of(*blocks) for blocks in chunks))
        counts.append(sum(part.points for part in parts))
        with np.errstate(all="ignore"):
            return _Sums(counts[-1], np.sum([part.sums for part in parts], axis=0))

    with run_by(functools.partial(_Caller, one_pass)):
        result = function(**here)
    if math.prod(geometry.shape) >= 2**31:  # the sample's counts are int32, and have wrapped
        free = (int(result.n_points) - int(result.dof)) % 2**32
        result.n_points, result.dof = np.int64(counts[-1]), np.int64(counts[-1] - free)
    result.device = arguments["device"] or "dask"
    warn_of_failures(np.asarray(result.status), depth=5 if main == "y" else 6)
    return result
