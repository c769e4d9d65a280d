"""Forcing each plan, whatever the shape would choose, and marking the cases that PoCL takes seconds to compile."""

import functools
from dataclasses import replace

import pytest
from conftest import device_names

from manyfit._backends import find
from manyfit._nets import plan

TILES = {
    "tiles": {},
    "matrices off chip": {"matrices_on_chip": False},
    "all off chip": {"matrices_on_chip": False, "tiles_on_chip": False},
    "staged": {"matrices_on_chip": False, "tiles_on_chip": False, "is_staged": True},
}
PASSES = ["units", "rows", *TILES]
TRAININGS = ["units", "lanes", "tiles", "matrices off chip", "all off chip", "pass by pass", "staged"]


def is_pocl(name):
    return name.startswith("opencl") and not find(name)._is_gpu


def on_devices(cases=((),), quick_on_pocl=()):
    """Each case on each device, as parameters; on PoCL the rest are slow."""
    return [
        pytest.param(
            name, *(case if isinstance(case, tuple) else (case,)),
            marks=[pytest.mark.slow] * (is_pocl(name) and case not in quick_on_pocl),
        )
        for name in device_names()
        for case in cases
    ]  # fmt: skip


native = pytest.mark.parametrize("device", on_devices())


def force(monkeypatch, name):
    """Rows are cut into three parts and the nets into twos, so that every loop of the host goes round."""

    def plan_pass(architecture, task, nets, rows, target):
        if name == "units" and task in ("outputs", "loss"):
            return plan._units(architecture, 0, target, 64)
        if name == "rows" and task in ("outputs", "loss"):
            return plan.Plan("rows", 8 if target.is_cpu else 32, rows=2)
        return replace(plan._tiles(architecture, task, 8, target), **TILES.get(name, {}))

    def plan_training(architecture, moments, nets, batch, validation_rows, target):
        if name == "units":
            return plan._units(architecture, moments, target, 32)
        if name == "lanes":
            if not target.is_cpu:
                pytest.skip("only the CPU has this plan")
            return plan._lanes(architecture, moments, 1000, target)
        return None if name in ("pass by pass", "staged") else plan_pass(architecture, "gradients", nets, batch, target)

    def spread_pass(chosen_spread, architecture, task, chosen, nets, rows, target):
        spread = chosen_spread(architecture, task, chosen, nets, rows, target)
        return plan.Spread(1 if chosen.kind == "units" else 3, min(spread.crew, 3), 2)

    monkeypatch.setattr(plan, "plan_pass", plan_pass)
    monkeypatch.setattr(plan, "plan_training", plan_training)
    monkeypatch.setattr(plan, "spread_pass", functools.partial(spread_pass, plan.spread_pass))
