"""The exact log Z, in float64 wherever the device has it, whatever the machine's own precision."""

import numpy as np

from ..._backends import Device
from ..._lang import F32, F64
from ..._progress import Progress
from ..._sizes import spans
from ..kernels.exact import exact_kernel, groups_per_machine
from .state import State

MOST_SUMMED = 25
_TERM_OPERATIONS = 80  # an exponential in float64
_WORK_PER_LAUNCH = {True: 4e11, False: 2.4e9}  # on a GPU or not: a few tenths of a second where float64 is slow


def work(state: State) -> float:
    small, large = sorted((state.visible, state.hidden))
    return _TERM_OPERATIONS * state.machines * 2.0**small * large


def exact_log_partition(state: State, device: Device, progress: bool | None) -> np.ndarray:
    """One float64 for each machine."""
    target = device._target
    type, lanes = F64 if target.has_float64 else F32, 8 if target.is_cpu else min(128, target.max_lanes)
    each = groups_per_machine(min(state.visible, state.hidden), lanes)
    groups = state.machines * each
    at_once = min(2**20, max(target.units, int(groups * _WORK_PER_LAUNCH[device._is_gpu] / work(state))))
    log_z = np.full(state.machines, -np.inf)
    with Progress(progress, groups, "Summing") as bar, device._queue() as queue:
        args = {"parameters": state.parameters.on(device), "shares": queue.allocate(at_once * type.itemsize)}
        for first, stop in spans(groups, at_once):
            shares = np.empty(stop - first, type)
            spec = exact_kernel, lanes, state.sizes(1), type
            queue.launch(spec, len(shares), args | {"first_group": first}, work=work(state) * len(shares) / groups)
            queue.read(shares, args["shares"])
            with np.errstate(invalid="ignore"):  # a machine that diverged gives NaN
                np.logaddexp.at(log_z, np.arange(first, stop) // each, shares)
            bar.advance(len(shares))
    return log_z
