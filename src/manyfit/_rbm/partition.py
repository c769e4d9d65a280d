"""log Z, by the exact sum or by annealing."""

from __future__ import annotations

import warnings

import numpy as np

from .._arrays import Call
from .._arrays.checks import checked_choice, checked_count
from .._backends import Device
from .._lang import F64
from .._lang.random import checked_seed
from .._status import FitWarning
from . import exact
from .arguments import chain_count
from .chains import anneal, device_for_chains
from .results import LogPartition
from .state import State

AIS_STEPS = 20_000
AIS_CHAINS = 100
_DOUBTFUL_STDERR = 0.5  # fewer than four chains in a hundred then carry the estimate


def log_partition(
    state: State, device: Device | None, method: str, steps: int, chains: int, seed: int, progress: bool | None
) -> LogPartition:
    call, small = Call(None, device), min(state.visible, state.hidden)
    method, steps = checked_choice(method, "method", ("auto", "exact", "ais")), checked_count(steps, "steps")
    chains, seed = chain_count(chains, "chains", 2, state), checked_seed(seed)
    if method == "exact" and small > exact.MOST_SUMMED:
        raise ValueError(
            f'method is "exact", which needs a layer of at most {exact.MOST_SUMMED} units, but the smaller one has '
            f'{small}. Use "ais".'
        )
    if method != "ais" and small <= exact.MOST_SUMMED:
        device = call.choose(exact.work(state), 0, float64=state.type == F64)
        value = exact.exact_log_partition(state, device, progress)
        return _result(state, value, np.zeros_like(value), "exact")
    device = device_for_chains(call, state, chains, steps)
    with np.errstate(invalid="ignore"):  # a machine that diverged gives NaN
        value, stderr = _mean_of_logs(anneal(state, device, chains, steps, seed, progress))
    if (stderr > _DOUBTFUL_STDERR).any():
        message = (
            f"a few chains carry the whole estimate of log Z (standard error {np.nanmax(stderr):.2g}), so it may "
            f"be too small by much more than that. Use more than {steps:,} steps."
        )
        warnings.warn(message, FitWarning, stacklevel=3)
    return _result(state, value, stderr, "ais")


def _mean_of_logs(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each row's mean weight, and its standard error to first order."""
    largest = log_weights.max(axis=1)
    weights = np.exp(log_weights - largest[:, None])
    mean = weights.mean(axis=1)
    return largest + np.log(mean), weights.std(axis=1, ddof=1) / (mean * np.sqrt(weights.shape[1]))


def _result(state: State, value: np.ndarray, stderr: np.ndarray, method: str) -> LogPartition:
    if state.size is None:
        return LogPartition(value.item(), stderr.item(), method)
    return LogPartition(value, stderr, method)
