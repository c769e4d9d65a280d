"""Forcing a plan on a machine of any size."""

import contextlib
from dataclasses import replace
from unittest import mock

from manyfit._rbm.plan import Task, choice, cpu, simt, tensor_cores
from manyfit._rbm.run import chains, mapping, training

CREWS = {"group": 1, "cramped": 1, "crew": 7, "tensor": 1, "tensor-crew": 7, "128-bit": 7, "512-bit": 7}


def _plan(name, shape, task, jobs, target):
    if name in ("lane", "ahead"):
        return choice.lane_plan(task, jobs, target, ahead=name == "ahead" and task is not Task.MAPPING)
    crew = CREWS[name]
    if target.is_cpu:
        if name.endswith("-bit"):  # another CPU's vectors, which LLVM makes from this one's
            target = replace(target, vector_bytes=int(name.removesuffix("-bit")) // 8)
        with mock.patch.object(cpu, "_SIDE", 32 if name == "cramped" else cpu._SIDE):
            return cpu.cpu_plan.__wrapped__(shape, task, crew, target)
    if name.startswith("tensor"):  # one group posts its states too, so that a device with no launch barrier tests that
        plan = tensor_cores.tensor_plan(shape, task, crew, False, replace(target, max_lanes=64))
        return plan if plan.is_stepped or task is Task.MAPPING else replace(plan, posts_states=True)
    if name == "cramped":  # many tiles to a group, and many steps in depth to a tile
        target = replace(target, max_lanes=32, on_chip_bytes=800 * shape.type.itemsize)
    return simt.adder_plan(shape, task, crew, False, target)


@contextlib.contextmanager
def forced(name):
    """`name` is "lane", "ahead", a key of CREWS, or "own" for no force."""
    with contextlib.ExitStack() as patches:
        for module in () if name == "own" else (training, mapping, chains):
            patches.enter_context(mock.patch.object(module, "plan_for", lambda *args: _plan(name, *args)))
        yield
