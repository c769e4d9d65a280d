"""A call with `shared`: where those parameters start, and passes over data that cannot stay on one device."""

import contextlib
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.kinds import is_from, kind_of
from ..._backends import Memory, cpu_device
from ..._lang import F32, F64
from ..._planning import overridable
from ..._progress import Progress
from ..arguments.curves import axes_of_y
from ..arguments.parameters import plain_row
from ..arguments.prepare import prepare
from ..results import COUPLING
from ..results.result import FitResult
from ..results.statuses import warn_of_failures, warn_of_slowness
from ..run.job import Job
from ..run.shared import solve_shared
from .local import choose_device, fit_at_hand, fit_locally, with_plain_start
from .replay import Repeat

Given = Mapping[str, Any]

most_bytes_on_a_gpu: Callable[[], int] = overridable(lambda: 2**31)  # of host data, which else stream in every pass
_SAMPLE = 1024  # fits, whose median gives a shared parameter its start


def _has_start(given: Given) -> bool:
    """Whether p0 holds one number for each shared parameter."""
    p0, shared = given["p0"], given["shared"]
    if isinstance(p0, Mapping) and given["noise_covariance"] is not None:  # see `with_plain_start`
        return False
    if isinstance(p0, Mapping) and isinstance(shared, str | tuple | list | set):
        names = [shared] if isinstance(shared, str) else shared
        return all(not isinstance(name, str) or isinstance(p0.get(name), numbers.Real) for name in names)
    return not is_from(p0, "dask.array", "Array") and not hasattr(p0, "keys") and type(plain_row(p0, None)) is list


def _with_start(given: Given, is_lazy: bool) -> Given:
    """The medians of independent fits, of a sample if there are many."""
    alone = {**given, "shared": None, "covariance": False, "progress": False, "is_repeated": True}
    if given["groups"] is None and hasattr(given["y"], "shape"):
        batch, where = axes_of_y(given, tuple(given["y"].shape)).batch, given["where"]
        with contextlib.suppress(TypeError, ValueError):  # the fit itself says what is wrong with `where`
            where = np.asarray(where) if is_from(where, "dask.array", "Array") else where
            chosen = np.flatnonzero(np.broadcast_to(1 if where is None else np.nan_to_num(to_numpy(where)), batch))
            is_chosen = np.zeros(math.prod(batch), bool)
            is_chosen[np.random.default_rng(0).choice(chosen, min(_SAMPLE, len(chosen)), replace=False)] = True
            alone["where"] = is_chosen.reshape(batch)
    for where in (alone["where"], given["where"]):  # the sample may hold only empty fits
        found = _computed({**alone, "where": where})[0] if is_lazy else fit_locally({**alone, "where": where})
        params, success = to_numpy(found.params).reshape(-1, len(found.names)), to_numpy(found.success).reshape(-1)
        rows = params[success] if success.any() else params[np.isfinite(params).all(axis=1)]
        if len(rows):
            return {**given, "shared_start": np.median(rows.astype(float), axis=0).tolist()}
    return {**given, "shared_start": [1.0] * len(found.names)}


def _computed(given: Given) -> tuple[FitResult, Job]:
    import dask

    from .dask.batch import fit_by_chunks

    lazy, job = fit_by_chunks(given, "y")
    (arrays,) = dask.compute(lazy._arrays())  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
    return FitResult(lazy.names, arrays, lazy.device, None, lazy._curve), job


def _in_passes(given: Given, batch: tuple[int, ...], job: Job, fit: Callable[[Given], FitResult]) -> FitResult:
    """Each pass is a call of its own. The outer solver runs on the CPU, where the results arrive."""
    type, size = job.form.wanted.type, job.form.problems[0].size
    warm, arrays, last = np.full((*batch, size), np.nan, type), dict[str, np.ndarray](), list[FitResult]()

    def one_pass(_: bool) -> Mapping[str, Memory]:
        last[:] = [fit({**given, "warm": warm.copy(), "progress": False, "is_repeated": True})]
        for name, each in last[0]._arrays().items():
            arrays[name] = np.require(to_numpy(each), requirements=["C", "W"])
        return {name: Memory.of(array) for name, array in (arrays | {"warm": warm}).items()}

    with Progress(given["progress"], math.prod(batch), "fitting") as bar, cpu_device()._queue() as queue:
        solve_shared(job, math.prod(batch), queue, one_pass, bar)
    if job.form.wanted.is_narrowed:
        arrays = {name: array.astype(F32) if array.dtype == F64 else array for name, array in arrays.items()}
    deliver, like = kind_of(last[0].params).from_host, last[0]
    arrays = {name: deliver(array) for name, array in arrays.items() if name not in COUPLING}
    return FitResult(like.names, arrays, like.device, like._index, like._curve)


def _of_dask(given: Given) -> FitResult:
    """The passes run at once, since each needs the one before. Only the results are held here."""
    import dask.array as da

    from ..results.dask import LazyFitResult
    from .dask.batch import fit_by_chunks

    lazy, job = fit_by_chunks(given, "y")
    if not math.prod(lazy._batch):
        return lazy
    result, chunks = _in_passes(given, lazy._batch, job, lambda each: _computed(each)[0]), lazy.status.chunks
    arrays = {
        name: da.from_array(array, chunks + (-1,) * (array.ndim - len(chunks)), name=False)
        for name, array in result._arrays().items()
    }
    return LazyFitResult(result.names, arrays, result.device, None, result._curve)


def fit_shared(given: Given, repeat: Repeat | None) -> FitResult:
    y = given["y"]
    is_lazy = is_from(y, "dask.array", "Array")
    if not _has_start(given):
        given, repeat = _with_start(given, is_lazy), None
    if is_lazy:
        return _of_dask(given)
    if kind_of(y).queue is not None or given["groups"] is not None:
        return fit_at_hand(given, repeat)
    if getattr(y, "nbytes", 0) <= most_bytes_on_a_gpu():
        with contextlib.suppress(MemoryError):
            return fit_at_hand(given, repeat)
    job, posed = prepare(given := with_plain_start(given))
    if choose_device(job, posed)._target.is_cpu:
        return fit_at_hand(given)
    warn_of_slowness(posed.slowness)
    result = _in_passes({**given, "device": posed.intake.call.device}, job.batch, job, fit_locally)
    warn_of_failures(to_numpy(result.status))
    return result
