"""A call with `shared`: a second start if the first fails, and passes over data that cannot stay on one device."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.kinds import is_from, kind_of
from ..._backends import Memory, cpu_device
from ..._lang import F32, F64
from ..._planning import overridable
from ..._progress import Progress
from ..._status import Status
from ..arguments.prepare import prepare
from ..results import COUPLING
from ..results.mixed_peaks import warn_of_mixed_peaks
from ..results.result import FitResult
from ..results.statuses import count_statuses, warn_of_failures, warn_of_slowness
from ..run.job import Job
from ..run.shared import solve_shared
from .local import choose_device, fit_at_hand, fit_locally, with_plain_start
from .replay import Repeat
from .shared_start import has_start, with_start

Given = Mapping[str, Any]

most_bytes_on_a_gpu: Callable[[], int] = overridable(lambda: 2**31)  # of host data, which else stream in every pass
_NOT_TRIED = {Status.SKIPPED, Status.TOO_FEW_POINTS, Status.INVALID_INPUT}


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


def _of_dask(given: Given) -> tuple[FitResult, FitResult]:
    """The passes run at once, since each needs the one before. Only the results are held here."""
    import dask.array as da

    from ..results.dask import LazyFitResult
    from .dask.batch import fit_by_chunks

    lazy, job = fit_by_chunks(given, "y")
    if not math.prod(lazy._batch):
        return lazy, lazy
    result, chunks = _in_passes(given, lazy._batch, job, lambda each: _computed(each)[0]), lazy.status.chunks
    arrays = {
        name: da.from_array(array, chunks + (-1,) * (array.ndim - len(chunks)), name=False)
        for name, array in result._arrays().items()
    }
    return result, LazyFitResult(result.names, arrays, result.device, None, result._curve)


def _of_arrays(given: Given, repeat: Repeat | None) -> FitResult:
    y = given["y"]
    if kind_of(y).queue is not None or given["groups"] is not None:
        return fit_at_hand(given, repeat)
    if getattr(y, "nbytes", 0) <= most_bytes_on_a_gpu():
        with contextlib.suppress(MemoryError):
            return fit_at_hand(given, repeat)
    job, posed = prepare(given := with_plain_start(given))
    if choose_device(job, posed)._target.is_cpu:
        return fit_at_hand(given)
    warn_of_slowness(posed.slowness)
    return _in_passes({**given, "device": posed.intake.call.device}, job.batch, job, fit_locally)


def _has_failed(result: FitResult) -> bool:
    """As a whole. The first fit usually tells, which spares reading the others from a device."""
    batch = result._batch
    if not math.prod(batch) or to_numpy(result.success[(slice(1),) * len(batch)] if batch else result.success).all():
        return False
    statuses = count_statuses(to_numpy(result.status)).keys()
    return Status.CONVERGED not in statuses and bool(statuses - _NOT_TRIED)


def fit_shared(given: Given, repeat: Repeat | None, replayed: FitResult | None) -> FitResult:
    is_lazy, has_own_start = is_from(given["y"], "dask.array", "Array"), has_start(given)

    def alone(each: Given) -> FitResult:
        return _computed(each)[0] if is_lazy else fit_locally(each)

    def jointly(each: Given, repeat: Repeat | None = None) -> tuple[FitResult, FitResult]:
        """The result with its arrays at hand, and as the caller gets it."""
        each = {**each, "is_provisional": True}
        return _of_dask(each) if is_lazy else (found := _of_arrays(each, repeat), found)

    if replayed is not None:
        found = result = replayed
    else:
        found, result = jointly(given, repeat) if has_own_start else jointly(with_start(given, alone))
    # No fit can converge while a shared amplitude is zero, say, and so none moves it. Independent fits get away.
    if has_own_start and given["max_iter"] is None and given["maxfev"] is None and _has_failed(found):
        again = jointly(with_start({**given, "is_repeated": True}, alone))
        found, result = (found, result) if _has_failed(again[0]) else again
    if math.prod(found._batch) and (kind_of(found.params).queue is None or not found.compiled):
        if not is_lazy:
            warn_of_failures(to_numpy(found.status))
        warn_of_mixed_peaks(given, found)
    return result
