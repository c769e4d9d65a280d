"""Forcing each plan, whatever the shape would choose."""

import contextlib
from dataclasses import replace
from unittest import mock

from manyfit._fit.api import call
from manyfit._fit.plan import Plan
from manyfit._fit.run import attempts, launches

PLANS = {
    "lane": lambda lanes: Plan(lanes, 1, 2, points_on_chip=True),
    "lane-rows": lambda lanes: Plan(lanes, 1, 2, points_on_chip=True, in_rows=True, coalesced=True, defers=True),
    "lane-streaming": lambda lanes: Plan(lanes, 1, 4, blocked=True),
    "four": lambda lanes: Plan(lanes, 4, 2, points_on_chip=True, in_rows=True, coalesced=True),
    "half": lambda lanes: Plan(lanes, lanes // 2, 2, points_on_chip=True, in_rows=True),
    "group": lambda lanes: Plan(lanes, lanes, 2, blocked=True),
    "device": lambda lanes: Plan(lanes, lanes, 2, whole_device=True),
    "matrix": lambda lanes: Plan(min(lanes, 32), min(lanes, 32), matrix_on_chip=True),
    "matrix-device": lambda lanes: Plan(lanes, lanes, matrix_on_chip=True, whole_device=True),
}


@contextlib.contextmanager
def forced(name, **changes):
    def choose(shape, target):
        plan = replace(PLANS[name](8 if target.is_cpu else 64), **changes)
        together = 16 // shape.itemsize if plan.in_rows else plan.together
        return replace(plan, together=together, coalesced=plan.coalesced and not shape.ragged)

    with (
        mock.patch.object(attempts, "plan_fit", choose),
        mock.patch.object(launches, "segment_count", return_value=3),
        mock.patch.multiple(launches, _FEW_FITS_ON_CPU=2, _LEAST_WAVES=1),
        mock.patch.object(launches.Launcher, "_filling", return_value=2),
        mock.patch.object(call, "_replays", {}),
    ):
        yield
