"""Counting the statuses of fits, and warning of their failures or their slowness."""

import sys
import warnings

import numpy as np

from ..._status import FitWarning, SlowModelWarning, Status


def count_statuses(status: np.ndarray) -> dict[Status, int]:
    counts = {each: int(np.count_nonzero(status == int(each))) for each in Status}
    return {each: count for each, count in counts.items() if count}


def users_depth() -> int:
    """The `stacklevel`, for the caller, of the first frame outside this package."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("manyfit."):
        frame, depth = frame.f_back, depth + 1
    return depth


def warn_of_slowness(reason: str | None) -> None:
    if reason is not None:
        warnings.warn(reason, SlowModelWarning, stacklevel=users_depth())


def warn_of_failures(status: np.ndarray) -> None:
    if np.count_nonzero(status):
        counts = count_statuses(status)
        failed = {each: n for each, n in counts.items() if each not in (Status.CONVERGED, Status.SKIPPED)}
        if failed:
            listed = ", ".join(f"{n:,} {each.name}" for each, n in failed.items())
            message = f"{sum(failed.values()):,} of {status.size:,} fits failed: {listed}. See the result's status."
            warnings.warn(message, FitWarning, stacklevel=users_depth())
