"""The exact partition function: every state of the smaller layer, with the other summed out.

    log Z = log Σₛ exp(a·s + Σⱼ softplus(bⱼ + wⱼ·s))

It is computed in float64 wherever the device has it, whatever the machine's own precision.
"""

from __future__ import annotations

import numpy as np

from ... import _lang as lang
from ..._backends import Device
from ..._lang import F32, F64, I32, I64, Team, Value, Var, maths
from ..._progress import Progress
from ..._sizes import ceil_div
from ..kernels.operands import Matrix
from ..maths.layout import Shape
from .state import State

MOST_SUMMED = 25
_OWN_UNITS = 3  # a lane takes all states of these, which share the rest of each sum
_FACTORS = 64  # each at most 2, multiplied together for one logarithm
_TERM_OPERATIONS = 80  # an exponential in float64
_TERMS_PER_LAUNCH = {True: 5e9, False: 3e7}  # on a GPU or not: a few tenths of a second where float64 is slow


def _groups_per_machine(small: int, lanes: int) -> int:
    return ceil_div(2 ** max(0, small - _OWN_UNITS), lanes)


def _exact_kernel(shape: Shape, type: lang.Type) -> None:
    """Each group stores the logarithm of its states' share of Z."""
    team, small, large = Team(), min(shape.visible, shape.hidden), max(shape.visible, shape.hidden)
    own, each = min(small, _OWN_UNITS), _groups_per_machine(small, Team().size)
    group = lang.scalar("first_group", I64) + lang.group()
    start = group // each * ((shape.visible + 1) * shape.pitch)
    matrix = Matrix(lang.buffer("parameters", shape.type), start, shape.visible + 1, shape.pitch)
    number = (group % each).to(I32) * team.size + team.lane
    others = [((number >> k) & 1).to(type) for k in range(small - own)]

    def totals(unit: Value | int) -> list[Value]:
        """The input of a unit of the larger layer, in each of this lane's states."""
        weights = [matrix[(k, unit) if small == shape.visible else (unit, k)].to(type) for k in range(small + 1)]
        sums = [weights[small]]
        for state, weight in zip(others, weights[own:small], strict=True):
            sums[0] = lang.mad(state, weight, sums[0])
        for weight in weights[:own]:
            sums += [total + weight for total in sums]
        return sums

    logs = [Var(total) for total in totals(large)]
    for first in lang.count(0, large, _FACTORS):
        products = [Var(1, type) for _ in logs]
        for unit in lang.count(first, lang.minimum(first + _FACTORS, large)):
            for log, product, total in zip(logs, products, totals(unit), strict=True):
                log.value += lang.maximum(total, 0)
                product.value *= 1 + maths.exp(-abs(total))
        for log, product in zip(logs, products, strict=True):
            log.value += maths.log(product.value)
    # Spare lanes repeat real states, so they may join in the maximum.
    largest = logs[0].value
    for log in logs[1:]:
        largest = lang.maximum(largest, log.value)
    largest = team.max(largest)
    share = sum((maths.exp(log.value - largest) for log in logs), lang.constant(0, type))
    (total,) = team.sum([lang.select(number < 2 ** (small - own), share, 0)])
    with lang.when(team.is_leader):
        lang.buffer("shares", type)[lang.group()] = largest + maths.log(total)


def work(state: State) -> float:
    return _TERM_OPERATIONS * _terms(state)


def _terms(state: State) -> float:
    return state.machines * 2.0 ** min(state.visible, state.hidden) * max(state.visible, state.hidden)


def exact_log_partition(state: State, device: Device, progress: bool | None) -> np.ndarray:
    """One float64 for each machine."""
    target = device._target
    type, lanes = F64 if target.has_float64 else F32, 8 if target.is_cpu else min(128, target.max_lanes)
    each = _groups_per_machine(min(state.visible, state.hidden), lanes)
    groups = state.machines * each
    at_once = min(2**20, max(target.units, int(groups * _TERMS_PER_LAUNCH[device._is_gpu] / _terms(state))))
    log_z = np.full(state.machines, -np.inf)
    with Progress(progress, groups, "Summing") as bar, device._queue() as queue:
        args = {"parameters": state.parameters.on(device), "shares": queue.allocate(at_once * type.itemsize)}
        for first in range(0, groups, at_once):
            shares = np.empty(min(at_once, groups - first), type)
            spec = _exact_kernel, lanes, state.shape(1), type
            queue.launch(spec, len(shares), args | {"first_group": first}, work=work(state) * len(shares) / groups)
            queue.read(shares, args["shares"])
            with np.errstate(invalid="ignore"):  # a machine that diverged gives NaN
                np.logaddexp.at(log_z, np.arange(first, first + len(shares)) // each, shares)
            bar.advance(len(shares))
    return log_z
