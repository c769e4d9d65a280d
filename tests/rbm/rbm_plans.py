"""Forcing a plan on a machine of any size."""

from dataclasses import replace
from functools import partial

from manyfit._planning import override
from manyfit._rbm.plan import Task, choice, cpu, simt, tensor_cores

GROUPS = {"group": 1, "cramped": 1, "groups": 7, "tensor": 1, "tensor-groups": 7, "128-bit": 7, "512-bit": 7}


def _plan(name, sizes, task, jobs, target):
    if name in ("lane", "ahead"):
        return choice.lane_plan(task, jobs, target, ahead=name == "ahead" and task is not Task.MAPPING)
    groups = GROUPS[name]
    if target.is_cpu:
        if name.endswith("-bit"):  # another CPU's vectors, which LLVM makes from this one's
            target = replace(target, vector_bytes=int(name.removesuffix("-bit")) // 8)
        return cpu.cpu_plan(sizes, task, groups, target)
    if name.startswith("tensor"):  # with mailboxes for one group too, to test them without a launch barrier
        plan = tensor_cores.tensor_plan(sizes, task, groups, False, replace(target, max_lanes=64))
        return plan if plan.is_multi_launch or task is Task.MAPPING else replace(plan, uses_mailboxes=True)
    if name == "cramped":  # many tiles to a group, and many steps in depth to a tile
        target = replace(target, max_lanes=32, on_chip_bytes=800 * sizes.type.itemsize)
    return simt.simt_plan(sizes, task, groups, False, target)


def forced(name):
    """`name` is "lane", "ahead", a key of GROUPS, or "own" for no force."""
    side = {cpu.longest_side: lambda: 32} if name == "cramped" else {}
    return override({} if name == "own" else {choice.plan_for: partial(_plan, name), **side})
