"""Which way a fit goes: as a replay of an earlier call, through Dask, or on arrays that are at hand."""

from collections.abc import Mapping
from typing import Any

from ..._arrays.kinds import is_from
from ..._arrays.view import noting_reads
from ..arguments.prepare import prepare
from ..results.result import FitResult
from ..results.statuses import warn_of_failures
from .local import fitted, result_of
from .replay import Repeat


def fit(given: Mapping[str, Any]) -> FitResult:
    """`given` is as `prepare` takes it."""
    main = "points" if "shape" in given else "y"
    repeat = Repeat(given, given[main])
    if (result := repeat.replayed()) is not None:
        return result
    if is_from(given[main], "dask.array", "Array"):
        from .dask.batch import fit_lazily

        return fit_lazily(given, main)
    with noting_reads() as reads:
        job, posed = prepare(given)
    outputs = fitted(job, posed, given["progress"], records=repeat.key is not None)
    if posed.intake.call.kind.queue is None:
        warn_of_failures(outputs["status"], depth=4)
    result = result_of(posed, outputs)
    repeat.remember(job, posed, reads, result)
    return result
