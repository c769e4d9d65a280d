"""A sum's peaks are numbered in each fit alone, so different peaks may come to share a parameter."""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._status import FitWarning
from ..arguments.knowledge.parameters import shared_places
from ..maths.models import Model
from .result import FitResult
from .statuses import users_depth


def warn_of_mixed_peaks(given: Mapping[str, Any], fit: FitResult) -> None:
    """If two peaks of a kind lie apart, in either order, and a shared parameter tells them from each other."""
    if not isinstance(model := given["model"], Model) or len(model._parts) < 2:
        return
    shared, names = shared_places(given["shared"], fit.names), fit.names
    columns = to_numpy(fit.params)[to_numpy(fit.success)].T
    for one, other in (pair for kind in model.ordered()._peaks for pair in itertools.combinations(kind, 2)):
        pairs = [pair for pair in zip(one, other, strict=True) if np.any(columns[pair[0]] != columns[pair[1]])]
        telling = [j for pair in pairs for j in pair if j in shared]
        gaps, widths = columns[other[0]] - columns[one[0]], abs(columns[[*one[2:], *other[2:]]]).max(axis=0)
        if telling and (fewer := min(np.count_nonzero(gaps > widths), np.count_nonzero(gaps < -widths))):
            message = (
                f"{names[telling[0]]} is shared, but {names[one[0]]} and {names[other[0]]} have traded places in "
                f"{fewer:,} of {len(gaps):,} fits. Use the model's ordered(), or place the peaks with p0."
            )
            warnings.warn(message, FitWarning, stacklevel=users_depth())
            return
