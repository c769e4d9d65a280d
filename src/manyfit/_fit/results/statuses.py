"""Counting the statuses of fits, and warning of their failures."""

import warnings

import numpy as np

from ..._status import FitWarning, Status


def count_statuses(status: np.ndarray) -> dict[Status, int]:
    counts = {each: int(np.count_nonzero(status == int(each))) for each in Status}
    return {each: count for each, count in counts.items() if count}


def warn_of_failures(status: np.ndarray, depth: int) -> None:
    if np.count_nonzero(status):
        counts = count_statuses(status)
        failed = {each: n for each, n in counts.items() if each not in (Status.CONVERGED, Status.SKIPPED)}
        if failed:
            listed = ", ".join(f"{n:,} {each.name}" for each, n in failed.items())
            message = f"{sum(failed.values()):,} of {status.size:,} fits failed: {listed}. See the result's status."
            warnings.warn(message, FitWarning, stacklevel=depth)
