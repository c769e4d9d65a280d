"""Warnings about calls that can be fitted, but whose successes would mislead."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from ..._arrays import Input, to_numpy
from ..._arrays.intake import filled
from ..._arrays.kinds import is_from, kind_of
from ..._status import FitWarning
from .prepare import Request


def warn_of_columns(request: Request, axis: Any) -> None:
    geometry = request.geometry
    if axis == -1 and geometry.length == 1 and (fits := math.prod(geometry.batch)) > 1:
        request.has_looked = True
        message = (
            f"y has shape {geometry.shape}, which is {fits:,} fits of one point each. If it is a column of one fit's "
            f"points, pass x.ravel() and y.ravel(). If you do mean that, pass axis={len(geometry.shape) - 1}."
        )
        warnings.warn(message, FitWarning, stacklevel=3)


def has_negative_counts(y: Any, sigma: Any) -> bool:
    """That no read noise explains. Only data on the host are looked at; Dask's are, chunk by chunk."""
    has_noise = sigma is not None and not (np.isscalar(sigma) and sigma == 0)
    if has_noise or kind_of(y).queue is not None or is_from(y, "dask.array", "Array"):
        return False
    counts = to_numpy(y, "y")
    return counts.dtype.kind in "if" and bool(np.fmin.reduce(counts, axis=None, initial=0) < 0)


def warn_of_negative_counts(request: Request, y: Input, where: Any) -> None:
    smallest = np.fmin.reduce(filled(y), axis=request.geometry.axes, initial=0)
    if where is not None and request.grouping is None:
        smallest = np.where(np.nan_to_num(to_numpy(where, "where")) != 0, smallest, 0)
    if np.any(smallest < 0):
        message = (
            f'y holds negative counts, down to {np.min(smallest):g}. loss="poisson" takes them as zero, which biases '
            "the fit. Pass the read noise as sigma, or fit the counts without subtracting their background."
        )
        warnings.warn(message, FitWarning, stacklevel=3)
