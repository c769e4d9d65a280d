"""log Z, by the exact sum or by annealing."""

import warnings

import numpy as np

from ..._arrays import Call
from ..._arrays.checks import checked_choice, checked_count, checked_seed
from ..._backends import Device
from ..._lang import F64
from ..._status import FitWarning
from ..arguments import chain_count
from ..results import LogPartition
from ..run import exact
from ..run.annealing import DOUBTFUL_STDERR, Annealing
from ..run.chains import device_for_chains
from ..run.mapping import Rows
from ..run.state import State

AIS_STEPS = 20_000
AIS_CHAINS = 100


class Partition:
    """`result`, and what it takes to revise an estimate. Warnings name the caller of the method that uses it."""

    def __init__(
        self,
        state: State,
        device: Device | None,
        rows: Rows | None,
        method: str = "auto",
        steps: int = AIS_STEPS,
        chains: int = AIS_CHAINS,
        seed: int = 0,
        progress: bool | None = None,
    ) -> None:
        call, small = Call(None, device), min(state.visible, state.hidden)
        method, steps = checked_choice(method, "method", ("auto", "exact", "ais")), checked_count(steps, "steps")
        chains, seed = chain_count(chains, "chains", 2, state), checked_seed(seed)
        if method == "exact" and small > exact.MOST_SUMMED:
            raise ValueError(
                f'method is "exact", which needs a layer of at most {exact.MOST_SUMMED} units, but the smaller one has '
                f'{small}. Use "ais".'
            )
        self._state, self._steps = state, steps
        self._annealing: Annealing | None = None
        if method != "ais" and small <= exact.MOST_SUMMED:
            device = call.choose(exact.work(state), 0, float64=state.type == F64)
            value = exact.exact_log_partition(state, device, progress)
            self.result = _result(state, value, np.zeros_like(value), "exact")
        else:
            device = device_for_chains(call, state, chains, steps)
            self._annealing = Annealing(state, device, rows, steps, chains, seed, progress)
            self.result = self._judged(self._annealing)

    def revise(self, rows: Rows) -> None:
        if self._annealing is not None and self._annealing.revise(rows):
            self.result = self._judged(self._annealing)

    def _judged(self, annealing: Annealing) -> LogPartition:
        (value, stderr), state = annealing.estimates(), self._state
        if count := annealing.count_incomplete():
            which = "the machine has" if state.size is None else f"{count} of {state.size} machines have"
            message = (
                f"{which} modes that annealing did not cover, so log Z may be too small, and likelihoods too good, by "
                f"more than the standard error. Use more than {self._steps:,} steps, or take it as a lower bound."
            )
            warnings.warn(message, FitWarning, stacklevel=4)
        elif (stderr > DOUBTFUL_STDERR).any():
            message = (
                f"a few chains carry the whole estimate of log Z (standard error {np.nanmax(stderr):.2g}), so it may "
                f"be too small by much more than that. Use more than {self._steps:,} steps."
            )
            warnings.warn(message, FitWarning, stacklevel=4)
        return _result(state, value, stderr, "ais")


def _result(state: State, value: np.ndarray, stderr: np.ndarray, method: str) -> LogPartition:
    if state.size is None:
        return LogPartition(value.item(), stderr.item(), method)
    return LogPartition(value, stderr, method)
