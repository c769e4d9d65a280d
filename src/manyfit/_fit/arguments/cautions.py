"""Warnings about calls that can be fitted, but whose successes would mislead."""

import math
from typing import Any

import numpy as np

from ..._arrays import Input, to_numpy
from ..._arrays.intake import filled
from ..._arrays.kinds import is_from, kind_of
from .intake import Intake


def about_columns(intake: Intake, axis: Any) -> tuple[str, ...]:
    shape, fits = intake.axes.shape, math.prod(intake.axes.batch)
    if axis != -1 or intake.axes.length != 1 or fits < 2:
        return ()
    return (
        f"y has shape {shape}, which is {fits:,} fits of one point each. If it is a column of one fit's "
        f"points, pass x.ravel() and y.ravel(). If you do mean that, pass axis={len(shape) - 1}.",
    )


def has_negative_counts(y: Any, sigma: Any) -> bool:
    """That no read noise explains. Only data on the host are looked at; Dask's are, chunk by chunk."""
    has_noise = sigma is not None and not (np.isscalar(sigma) and sigma == 0)
    if has_noise or kind_of(y).queue is not None or is_from(y, "dask.array", "Array"):
        return False
    counts = to_numpy(y, "y")
    return counts.dtype.kind in "if" and bool(np.fmin.reduce(counts, axis=None, initial=0) < 0)


def about_negative_counts(intake: Intake, y: Input, where: Any) -> tuple[str, ...]:
    smallest = np.fmin.reduce(filled(y), axis=intake.axes.of_points, initial=0)
    if where is not None and intake.grouping is None:
        smallest = np.where(np.nan_to_num(to_numpy(where, "where")) != 0, smallest, 0)
    if not np.any(smallest < 0):
        return ()
    return (
        f'y holds negative counts, down to {np.min(smallest):g}. loss="poisson" takes them as zero, which biases '
        "the fit. Pass the read noise as sigma, or fit the counts without subtracting their background.",
    )
