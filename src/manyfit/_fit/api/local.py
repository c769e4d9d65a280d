"""A call on arrays that are at hand."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from ..._lang import F64
from ..._progress import Progress
from ..._status import FitWarning
from ..arguments.parameters import Posed
from ..arguments.prepare import prepare
from ..results.result import FitResult
from ..run.attempts import Solve, run, solve_here
from ..run.chunk import Chunk
from ..run.job import Job


def compute(job: Job, posed: Posed, work: Callable[[Chunk], None], records: bool = False) -> dict[str, Any]:
    """Choose the device, and do the `work` there on each chunk. The outputs are not yet delivered."""
    call, views, wanted = posed.intake.call, list(job.arrays.values()), job.form.wanted
    returned = math.prod(job.batch) * (len(posed.names) + 2) ** (1 + wanted.covariance) * wanted.type.itemsize
    nbytes, at_once = sum([view.distinct_bytes for view in views]) + returned, len(job.form.roles) * 8 * job.points
    call.choose(job.work, nbytes, float64=wanted.type == F64, at_once=at_once)
    return call.compute(
        views,
        job.outputs,
        lambda *placed: work(Chunk(job, *placed, may_wait=not call.is_queued)),  # type: ignore[call-arg, misc]
        job.batch if job.bins is None else None,
        records=records,
    )


def fit_locally(given: Mapping[str, Any], solve: Solve = solve_here) -> FitResult:
    """Without a warning of failures, as for a part of a larger call."""
    job, posed = prepare(given)
    return result_of(posed, fitted(job, posed, given["progress"], solve))


def fitted(job: Job, posed: Posed, progress: Any, solve: Solve = solve_here, records: bool = False) -> dict[str, Any]:
    for message in posed.cautions:
        warnings.warn(message, FitWarning, stacklevel=4)
    with Progress(progress, math.prod(job.batch), "fitting") as bar:
        return compute(job, posed, lambda chunk: run(chunk, bar, solve), records)


def result_of(posed: Posed, outputs: Mapping[str, Any]) -> FitResult:
    call = posed.intake.call
    return FitResult(posed.names, call.deliver(outputs), call.device.name, posed.intake.index, posed.model)
