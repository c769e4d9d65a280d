"""Forcing each plan, whatever the shape would choose."""

import _thread
import signal
import threading
import time
from dataclasses import replace

import pytest

from manyfit._nets.plan import candidates, choice
from manyfit._planning import override

TILES = {
    "tiles": {},
    "matrices off chip": {"matrices_on_chip": False},
    "all off chip": {"matrices_on_chip": False, "tiles_on_chip": False},
    "multi_launch": {"matrices_on_chip": False, "tiles_on_chip": False, "is_multi_launch": True},
}
TEAMS = {"units": 0, "few lanes": 4}  # the latter own several units each
PASSES = ["units", "few lanes", "rows", *TILES]
ONLINE = ["units", "few lanes", "lanes"]
TRAININGS = [*ONLINE, "tiles", "matrices off chip", "all off chip", "pass by pass", "multi_launch"]


def forced(name):
    """Rows are cut into three parts and the nets into twos, so that every loop of the host goes round."""

    def plan_pass(architecture, task, nets, rows, target):
        if name in TEAMS and task in ("outputs", "loss"):
            return candidates.by_units(architecture, 0, target, 64, TEAMS[name])
        if name == "rows" and task in ("outputs", "loss"):
            return candidates.Plan("rows", 8 if target.is_cpu else 32, rows=2)
        if name == "warps" and task in ("outputs", "loss"):
            return candidates.Plan("warps", min(64, target.max_lanes), 16)
        return replace(candidates.by_tiles(architecture, task, 8, target), **TILES.get(name, {}))

    def plan_training(architecture, moments, nets, batch, target):
        if name in TEAMS:
            return candidates.by_units(architecture, moments, target, 32, TEAMS[name])
        if name == "warps":
            return candidates.training_by_warps(architecture)
        if name == "lanes":
            if not target.is_cpu:
                pytest.skip("only the CPU has this plan")
            return candidates.by_lanes(architecture, moments, target)
        return (
            None
            if name in ("pass by pass", "multi_launch")
            else plan_pass(architecture, "gradients", nets, batch, target)
        )

    def spread_pass(architecture, task, chosen, nets, rows, target):
        spread = choice.spread_pass.__wrapped__(architecture, task, chosen, nets, rows, target)
        return choice.Spread(1 if chosen.kind == "units" else 3, min(spread.groups_per_job, 3), 2)

    return override({choice.plan_pass: plan_pass, choice.plan_training: plan_training, choice.spread_pass: spread_pass})


def seconds_to_stop(call, after=0.5):
    """Press Ctrl-C during a call that would go on for long, and tell how long it still took."""
    pressed = []
    timer = threading.Timer(after, lambda: (pressed.append(time.perf_counter()), _thread.interrupt_main()))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    return time.perf_counter() - pressed[0]
