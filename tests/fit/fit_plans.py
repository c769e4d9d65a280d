"""Forcing each plan, whatever the shape would choose."""

from dataclasses import replace

from manyfit._fit.plan import Plan, filling, least_to_defer, plan_team, segment_count
from manyfit._planning import override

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


def forced(name, **changes):
    def choose(shape, target):
        plan = replace(PLANS[name](8 if target.is_cpu else 64), **changes)
        together = 16 // shape.itemsize if plan.in_rows else plan.together
        return replace(plan, together=together, coalesced=plan.coalesced and not shape.ragged)

    limits = {segment_count: lambda *_: 3, least_to_defer: lambda *_: 2, filling: lambda *_: 2}
    return override({plan_team: choose, **limits})
