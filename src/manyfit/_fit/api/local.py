"""A call on arrays that are at hand."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._arrays import Call
from ..._arrays.narrowing import Slices
from ..._arrays.view import View, noting_reads
from ..._backends import Device, cpu_device
from ..._lang import F32, F64
from ..._progress import Progress
from ..._status import FitWarning
from ..arguments.parameters import Posed
from ..arguments.prepare import prepare
from ..maths.models import Model
from ..results.result import FitResult
from ..results.statuses import users_depth, warn_of_failures, warn_of_slowness
from ..run.attempts import Solve, run, solve_here
from ..run.chunk import Chunk
from ..run.job import Job
from .replay import Repeat

_LEAST_FOR_A_GPU = 2048


def choose_device(job: Job, posed: Posed) -> Device:
    call, views, wanted = posed.intake.call, list(job.arrays.values()), job.form.wanted
    returned = math.prod(job.batch) * (len(posed.names) + 2) ** (1 + wanted.covariance) * wanted.type.itemsize
    nbytes, at_once = sum([view.distinct_bytes for view in views]) + returned, len(job.form.roles) * 8 * job.points
    if job.host is None:
        # A GPU's lane is slow, and a model that is a loop over its points has no more of them than fits.
        is_narrow = job.program is not None and math.prod(job.batch) * job.starts < _LEAST_FOR_A_GPU
        call.choose(0 if is_narrow else job.work, nbytes, float64=wanted.type == F64, at_once=at_once)
    else:
        call.device = cpu_device()
    return call.device


def compute(job: Job, posed: Posed, work: Callable[[Chunk], None], records: bool = False) -> dict[str, Any]:
    """Choose the device, and do the `work` there on each chunk. The outputs are not yet delivered."""
    call, views = posed.intake.call, list(job.arrays.values())
    if not choose_device(job, posed)._target.has_float64:
        views = [_in_float32(job, call, name) for name in job.arrays]
    return call.compute(
        views,
        job.outputs,
        lambda *placed: work(Chunk(job, *placed, may_wait=not call.is_queued)),  # type: ignore[call-arg, misc]
        job.batch if job.bins is None and not job.is_joint else None,
        records=records,
    )


def _in_float32(job: Job, call: Call, name: str) -> View:
    """Starts and bounds may round as they will, but each fit's points must stay apart."""

    def fits() -> Slices:
        if job.bins is None:
            return Slices(range(len(job.batch), len(view.shape)))
        labels = np.repeat(np.arange(math.prod(job.batch)), np.diff(job.arrays["edges"].numpy()))
        if "order" in job.arrays:
            labels[job.arrays["order"].numpy()] = labels.copy()
        return Slices([len(view.shape) - 1], labels)

    view = job.arrays[name]
    return call.in_float32(view, fits if name.startswith("column") else None) if view.dtype.kind == "f" else view


def with_plain_start(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model's own guess needs the curve as it is. So under correlated noise, a plain fit gives the start."""
    if given.get("noise_covariance") is None or not isinstance(model := given["model"], Model) or not model._guess:
        return given
    if given["p0"] is not None and (not hasattr(given["p0"], "keys") or set(model.names) <= set(given["p0"].keys())):
        return given
    left_out = dict.fromkeys(("noise_covariance", "prior", "shared", "sampling"))
    left_out["is_repeated"] = True
    rough = fit_locally(
        {
            **{k: v for k, v in given.items() if k != "warm"},
            **left_out,
            "loss": "linear",
            "covariance": False,
            "progress": False,
        }
    )
    return {**given, "p0": rough.params}


def fit_at_hand(given: Mapping[str, Any], repeat: Repeat | None = None) -> FitResult:
    """A whole call, with its warnings."""
    given = with_plain_start(given)
    with noting_reads() as reads:
        job, posed = prepare(given)
    warn_of_slowness(None if given.get("is_repeated") else posed.slowness)
    repeat = repeat if job.host is None and job.program is None and job.sampling is None else None
    outputs = fitted(job, posed, given, records=repeat is not None and repeat.key is not None)
    if job.host is not None and job.host.errors and not outputs["success"].any():
        raise next(iter(job.host.errors.values()))
    is_callers = given.get("is_adapted") or given.get("is_provisional") or job.sampling  # to warn of
    if (posed.intake.call.kind.queue is None or job.host is not None) and not is_callers:
        warn_of_failures(outputs["status"])
    result = result_of(posed, outputs)
    if repeat is not None:
        repeat.remember(job, posed, reads, result)
    return result


def fit_locally(given: Mapping[str, Any], solve: Solve = solve_here) -> FitResult:
    """Without a warning of failures, as for a part of a larger call."""
    job, posed = prepare(given := with_plain_start(given))
    warn_of_slowness(None if job.host is None or given.get("is_repeated") else posed.slowness)
    return result_of(posed, fitted(job, posed, given, solve))


def fitted(
    job: Job, posed: Posed, given: Mapping[str, Any], solve: Solve = solve_here, records: bool = False
) -> dict[str, Any]:
    for message in () if given.get("is_repeated") else posed.cautions:
        warnings.warn(message, FitWarning, stacklevel=users_depth())
    work = run
    if job.is_joint:
        from ..run.shared import run_shared as work  # type: ignore[assignment]
    elif job.sampling is not None:
        from ..run.sampling import fit_and_sample as work  # type: ignore[assignment]

        if job.host is not None:
            raise ValueError(
                "a posterior takes thousands of exact gradients for each fit, so its model must compile. "
                f"But {posed.slowness or 'this one is called on the host.'}"
            )
    with Progress(given["progress"], math.prod(job.batch), "sampling" if job.sampling else "fitting") as bar:
        outputs = compute(job, posed, lambda chunk: work(chunk, bar, solve), records)
    if not job.form.wanted.is_narrowed:
        return outputs
    with np.errstate(over="ignore"):
        return {name: array.astype(F32) if array.dtype == F64 else array for name, array in outputs.items()}


def result_of(posed: Posed, outputs: Mapping[str, Any]) -> FitResult:
    call = posed.intake.call
    return FitResult(posed.names, call.deliver(outputs), call.device.name, posed.intake.index, posed.model)
