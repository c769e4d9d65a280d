"""A GPU's measured speed. Launches are sized by it, since a desktop's driver resets a GPU that runs one for 2 s."""

import time
from typing import Any

import numpy as np

from .. import _lang as lang

_RATES = {4: 2e11, 8: 1e11}  # multiply-adds a second of a unit of an H100, on which all work was costed; by item size
_CHAINS, _GROUPS_PER_UNIT = 16, 4
_LONG_ENOUGH = 2e-3  # seconds, beside what a launch and a read take


def _multiply_and_add(type: lang.Type) -> None:
    out, factor = lang.buffer("out", type), lang.scalar("factor", type)
    chains = [lang.Var((lang.lane() + k).to(type)) for k in range(_CHAINS)]
    for _ in lang.count(0, lang.scalar("turns", lang.I32)):
        for chain in chains:
            chain.value = lang.mad(chain.value, factor, factor)
    out[lang.group() * lang.Team().size + lang.lane()] = sum(chain.value for chain in chains)


def measured_speed(queue: Any, itemsize: int) -> float:
    """Of one unit, as a share of an H100's, and at most 1."""
    type, lanes, turns = np.dtype(f"f{itemsize}"), min(128, queue.target.max_lanes), 16
    groups = _GROUPS_PER_UNIT * queue.target.units
    out = queue.allocate(groups * lanes * itemsize)

    def seconds() -> float:
        began = time.perf_counter()
        queue.launch((_multiply_and_add, lanes, type), groups, {"out": out, "factor": 0.5, "turns": turns})
        queue.read(np.empty(1, type), out)
        return time.perf_counter() - began

    while (least := min(seconds(), seconds(), seconds())) < _LONG_ENOUGH and turns < 2**24:
        turns *= 4
    return min(1.0, _GROUPS_PER_UNIT * lanes * _CHAINS * turns / least / _RATES[itemsize])
