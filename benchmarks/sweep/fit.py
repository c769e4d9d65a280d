"""Fits from 1 to 64 parameters, 3 to 1e8 points and batches of 1 to 1e7, beside the plans that they were not given."""

import functools
from dataclasses import replace

import numpy as np

import manyfit as mf
from manyfit._backends import find
from manyfit._fit.plan import Plan, plan_team
from manyfit._planning import override

from ..fit_peers import peaks
from ..fits import LOOSE, decay
from ..harness import finished
from .timing import Point


def _problem(parameters, points):
    """The model, x, the truth and a start."""
    if parameters <= 3:
        model = decay if parameters == 3 else lambda t, k: decay(t, 10, k, 1)
        truth = np.array([10, 1, 1] if parameters == 3 else [1])
        return model, np.linspace(0, 4, points), truth, truth * 1.2
    truth = np.array([1, *(each for k in range(parameters // 3) for each in (8, k + 0.5, 0.25))])
    return peaks, np.linspace(0, parameters // 3, points), truth, truth + 0.03


def _prepare(fits, points, parameters, dtype, axis, device, on_host):
    model, x, truth, start = _problem(parameters, points)
    x, noise = x.astype(dtype), np.random.default_rng(0).normal(0, 0.1, min(fits * points, 100_003)).astype(dtype)
    y = np.resize(noise, (fits, points))
    y += model(x, *truth.astype(dtype))
    y = y if axis else np.ascontiguousarray(y.T)
    x, y = (each if on_host else mf.to_device(each, device) for each in (x, y))
    call = functools.partial(mf.curve_fit, model, x, y, start, axis=axis, device=device, **LOOSE)
    return call, lambda fit: finished(fit.status)


def _cpu_plans(target, fits, points, parameters, itemsize, axis):
    vector = target.vector_bytes // itemsize
    if parameters <= 16:
        if fits > 1 and points <= 4000:
            yield Plan(2 * vector, 1, 2, points_on_chip=True, blocked=points > 256)
        if fits > 1 and not axis:
            yield Plan(2 * vector, 1, 2, blocked=True)
        yield Plan(2 * vector, 2 * vector, 2, blocked=True)
        if points >= 30_000:
            yield Plan(2 * vector, 2 * vector, 2, blocked=True, whole_device=True)
    if parameters >= 7:
        if fits > 1 and points <= 4000:
            yield Plan(vector, 1, points_on_chip=True, matrix_on_chip=True)
        yield Plan(vector, vector, matrix_on_chip=True, whole_device=points > 30_000)


def _gpu_plans(target, fits, points, parameters, itemsize, axis):
    if parameters <= (22 if itemsize == 4 else 16):  # beyond, a kernel in registers takes over ten seconds to compile
        for team in (1, 4, 32):
            if team <= points <= 250 * team:
                yield Plan(32, team, 16 // itemsize, True, True, coalesced=bool(axis) and team < 8)
        if not axis and fits >= 1000 and points <= 4000:
            yield Plan(32, 1, 4, blocked=True)
        for lanes in (64, 256):
            if 4 * lanes <= points <= 2000 * lanes:
                yield Plan(lanes, lanes, 4, blocked=True)
        if points >= 4000:
            yield Plan(256, 256, 4, whole_device=True)
    if parameters >= 10:
        for lanes in (32, 64):
            if points <= 30_000:
                yield Plan(lanes, lanes, matrix_on_chip=True)
            if points >= 1000:
                yield Plan(lanes, lanes, matrix_on_chip=True, whole_device=True)


def _forced(plan, itemsize):
    """The second attempt keeps its own plan."""

    def choose(shape, target):
        if plan.on_chip_bytes(shape) > target.on_chip_bytes:
            raise mf.DeviceError("the points do not fit on chip")
        chosen = plan_team.__wrapped__(shape, target)
        return (
            replace(plan, defers=chosen.defers and plan.team == chosen.team) if shape.itemsize == itemsize else chosen
        )

    return override({plan_team: choose})


def _label(plan):
    kinds = {"points_on_chip": plan.points_on_chip, "matrix": plan.matrix_on_chip, "device": plan.whole_device}
    return " ".join([f"{plan.team}/{plan.lanes}", *(name for name, is_so in kinds.items() if is_so)])


def _shapes(most_work):
    """For each length: one fit, a few, enough to be worth sharing out, and a batch that fills the device."""
    for parameters, dtype, axis in [
        *((each, "f4", -1) for each in (1, 3, 7, 10, 13, 16, 22, 34, 64)),
        *((each, "f8", -1) for each in (3, 10, 16, 34)),
        *((each, "f4", 0) for each in (3, 13)),
    ]:
        lengths = (
            (3, 12, 50, 250, 1000, 4000, 30_000, 300_000, 10**7, 10**8) if parameters <= 3 else (60, 250, 4000, 300_000)
        )
        for points in (each for each in lengths if each >= 2.5 * parameters):
            most = min(10**7, int(min(3e7, most_work / (20 + parameters**2 / 2)) / points))
            for fits in sorted({min(each, max(most, 1)) for each in (1, 100, 3000, 10**7) if axis or each > 1}):
                if most or (parameters == 3 and dtype == "f4" and axis):
                    yield fits, points, parameters, dtype, axis


def points(device):
    target = None if device == "auto" else find(device)._target
    for shape in _shapes(2e8 if device == "cpu" else 4e9):
        fits, length, parameters, dtype, axis = shape
        itemsize = np.dtype(dtype).itemsize
        rivals = _cpu_plans if device == "cpu" else _gpu_plans
        plans = rivals(target, fits, length, parameters, itemsize, axis) if target else []
        yield Point(
            f"P{parameters}-{dtype}{'' if axis else '-axis0'}-{fits}x{length}",
            functools.partial(_prepare, *shape),
            {_label(plan): functools.partial(_forced, plan, itemsize) for plan in plans},
        )
