"""Where shared parameters start: at what is typical of independent fits."""

import contextlib
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.kinds import is_from
from ..arguments.curves import axes_of_y
from ..arguments.knowledge.parameters import shared_places
from ..arguments.parameters import plain_row
from ..results.result import FitResult

Given = Mapping[str, Any]

_SAMPLE = 1024  # fits
_CANDIDATES = 64  # of those, for the middle of the densest crowd


def has_start(given: Given) -> bool:
    """Whether p0 holds one number for each shared parameter."""
    p0, shared = given["p0"], given["shared"]
    if isinstance(p0, Mapping) and given["noise_covariance"] is not None:  # see `with_plain_start`
        return False
    if isinstance(p0, Mapping) and isinstance(shared, str | tuple | list | set):
        names = [shared] if isinstance(shared, str) else shared
        return all(not isinstance(name, str) or isinstance(p0.get(name), numbers.Real) for name in names)
    return not is_from(p0, "dask.array", "Array") and not hasattr(p0, "keys") and type(plain_row(p0, None)) is list


def _typical(rows: np.ndarray, places: tuple[int, ...]) -> np.ndarray:
    """The median of the densest third. That of all could lie between two crowds, if terms trade places among fits."""
    ranks = rows[:, places].argsort(axis=0).argsort(axis=0)
    distances = abs(ranks[:: math.ceil(len(rows) / _CANDIDATES), None] - ranks).max(axis=-1, initial=0)
    nearest = distances.argsort(axis=1)[:, : math.ceil(len(rows) / 3)]
    spreads = np.ptp(rows[nearest][..., places], axis=1)
    densest = spreads.argsort(axis=0).argsort(axis=0).sum(axis=1).argmin()
    return np.asarray(np.median(rows[nearest[densest]], axis=0))


def with_start(given: Given, fit: Callable[[Given], FitResult]) -> Given:
    """From independent fits, of a sample if there are many."""
    alone = {**given, "shared": None, "covariance": False, "progress": False, "is_repeated": True}
    if given["groups"] is None and hasattr(given["y"], "shape"):
        batch, where = axes_of_y(given, tuple(given["y"].shape)).batch, given["where"]
        with contextlib.suppress(TypeError, ValueError):  # the fit itself says what is wrong with `where`
            where = np.asarray(where) if is_from(where, "dask.array", "Array") else where
            chosen = np.flatnonzero(np.broadcast_to(1 if where is None else np.nan_to_num(to_numpy(where)), batch))
            is_chosen = np.zeros(math.prod(batch), bool)
            is_chosen[np.random.default_rng(0).choice(chosen, min(_SAMPLE, len(chosen)), replace=False)] = True
            alone["where"] = is_chosen.reshape(batch)
    for where in (alone["where"], given["where"]):  # the sample may hold only empty fits
        found = fit({**alone, "where": where})
        params, success = to_numpy(found.params).reshape(-1, len(found.names)), to_numpy(found.success).reshape(-1)
        rows = params[success] if success.any() else params[np.isfinite(params).all(axis=1)]
        if len(rows):
            rows = rows[:: math.ceil(len(rows) / _SAMPLE)].astype(float)
            return {**given, "shared_start": _typical(rows, shared_places(given["shared"], found.names)).tolist()}
    return {**given, "shared_start": [1.0] * len(found.names)}
