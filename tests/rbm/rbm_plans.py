"""Forcing a plan on a machine of any size."""

import contextlib
from dataclasses import replace
from unittest import mock

from manyfit._rbm import chains, mapping, plan, tiling, training


def _planner(name):
    def choose(shape, task, jobs, target):
        if name == "lane":
            return plan.lane_plan(task, jobs, target)
        if name == "cramped":  # many tiles to a group, and many steps in depth to a tile
            target = replace(target, max_lanes=32, on_chip_bytes=800 * shape.type.itemsize)
        if name.endswith("-bit"):  # another CPU's vectors, which LLVM makes from this one's
            target = replace(target, vector_bytes=int(name.removesuffix("-bit")) // 8)
        with mock.patch.object(tiling, "_CPU_SIDE", 32 if name == "cramped" else tiling._CPU_SIDE):
            return plan.crew_plan.__wrapped__(shape, task, 1 if name in ("group", "cramped") else 7, False, target)

    return choose


@contextlib.contextmanager
def forced(name):
    """`name` is "lane", "group", "cramped", "crew", a CPU's width such as "512-bit", or "own" for no force."""
    with contextlib.ExitStack() as patches:
        for module in () if name == "own" else (training, mapping, chains):
            patches.enter_context(mock.patch.object(module, "plan_for", _planner(name)))
        yield
