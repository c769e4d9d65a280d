"""Which way a fit goes: as a replay of an earlier call, through Dask, or on arrays that are at hand."""

from collections.abc import Mapping
from typing import Any

from ..._arrays.kinds import is_from
from ..results.result import FitResult
from .local import fit_at_hand
from .replay import Repeat


def fit(given: Mapping[str, Any]) -> FitResult:
    """`given` is as `prepare` takes it."""
    main = "points" if "shape" in given else "y"
    main = "neighbors" if is_from(given.get("neighbors"), "dask.array", "Array") else main
    repeat = Repeat(given, given[main])
    result = repeat.replayed()
    if given.get("shared") is not None:
        from .shared import fit_shared

        return fit_shared(given, repeat, result)
    if result is not None:
        return result
    if is_from(given[main], "dask.array", "Array"):
        from .dask.batch import fit_lazily

        return fit_lazily(given, main)
    return fit_at_hand(given, repeat)
