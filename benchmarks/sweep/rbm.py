"""Restricted Boltzmann machines from 6×3 to 10,000×2,000: training, sampling, annealing and transforms."""

import functools

import numpy as np

import manyfit as mf
from manyfit._planning import override
from manyfit._rbm.maths.layout import Sizes
from manyfit._rbm.plan import choice

from ..harness import finished
from .timing import Point

# Visible and hidden units, the batch, and what differs from one float32 machine with binary rows.
TRAINING = [
    (6, 3, 1, {}), (6, 3, 9, {}), (6, 3, 100, {}), (16, 16, 1, {}), (16, 16, 100, {}), (16, 16, 3000, {}),
    (100, 50, 1, {}), (100, 50, 32, {}), (100, 50, 100, {}), (100, 50, 3000, {}), (257, 129, 1, {}),
    (257, 129, 10, {}), (784, 16, 100, {}), (3, 900, 10, {}), (5000, 20, 100, {}), (784, 500, 1, {}),
    (784, 500, 10, {}), (784, 500, 100, {}), (784, 500, 100, {"grey": True}), (784, 500, 100, {"centered": True}),
    (784, 500, 2000, {}), (10_000, 2000, 1, {}), (10_000, 2000, 100, {}),
    (6, 3, 1, {"size": 500}), (6, 3, 1, {"size": 20_000}), (20, 10, 1, {"size": 2000}), (64, 16, 20, {"size": 4096}),
    (784, 64, 50, {"size": 70}), (784, 500, 100, {"size": 5}),
    (100, 50, 10, {"dtype": "float64"}), (784, 500, 100, {"dtype": "float64"}),
]  # fmt: skip
SAMPLING = [(6, 3, 100), (6, 3, 100_000), (16, 16, 10_000), (784, 500, 1), (784, 500, 10_000)]  # and the chains
ANNEALING = [(100, 50, 100), (784, 500, 100)]
TRANSFORMS = [(16, 16, 500_000, False), (784, 500, 1, False), (784, 500, 20_000, False), (784, 500, 20_000, True)]


@functools.lru_cache(2)
def _rows(count, units, grey):
    values = np.random.default_rng(0).random((count, units), "f4")
    return values if grey else values < 0.3


def _repeats(device, products):
    """Enough dependent steps to outweigh a call's own time."""
    return int(np.clip((3e9 if device not in ("cpu", "auto") else 1e8) / products, 2, 300))


def _training(visible, hidden, batch, updates, device, on_host, grey=False, centered=False, **machine):
    rows = _rows(updates * batch, visible, grey)
    rows, rbm = rows if on_host else mf.to_device(rows, device), mf.RBM(visible, hidden, device=device, **machine)

    def call():
        rbm._device = mf.RBM(1, 1, device=device)._device  # a fit would keep the device that the first one picked
        rbm.fit(rows, epochs=1, batch_size=batch, centered=centered, learning_rate=0.001)

    return call, lambda _: None


def _sampling(visible, hidden, chains, steps, device, _):
    rbm = mf.RBM(visible, hidden, device=device)
    return lambda: rbm.sample(chains, steps=steps), finished


def _annealing(visible, hidden, chains, steps, device, _):
    rbm = mf.RBM(visible, hidden, device=device)
    return lambda: rbm.log_partition("ais", steps=steps + 50, chains=chains), finished


def _transform(visible, hidden, count, grey, device, on_host):
    rows, rbm = _rows(count, visible, grey), mf.RBM(visible, hidden, device=device)
    rows = rows if on_host else mf.to_device(rows, device)
    return lambda: rbm.transform(rows), finished


def _with(answers):
    """Let each function of the planner give a fixed answer, or that of a function."""
    return override({key: each if callable(each) else lambda *_, each=each: each for key, each in answers.items()})


def _plans(device, sizes, is_small):
    def all_groups(_, jobs, target=None):
        return max(1, (target.units if target else 64) // jobs)

    def in_a_lane(_, task, jobs, target):
        return choice.lane_plan(task, jobs, target, ahead=False)

    groups = choice.cpu_groups_per_job if device == "cpu" else choice.gpu_groups_per_job
    plans = {"all groups": {groups: all_groups}} | ({"one group": {groups: 1}} if is_small else {})
    if device.startswith("cuda") and sizes.type == "float32":
        plans["simt"], plans["tensor cores"] = {choice.uses_tensor_cores: False}, {choice.uses_tensor_cores: True}
        if is_small:
            plans["one group of tensor cores"] = {choice.uses_tensor_cores: True, groups: 1}
    if choice.fits_a_lane(sizes):
        plans = {"lane": {choice.plan_for: in_a_lane}, "group": {choice.fits_a_lane: False}}
    return {name: functools.partial(_with, answers) for name, answers in plans.items()}


def points(device):
    def sizes(visible, hidden, batch, dtype="float32"):
        return Sizes(visible, hidden, np.dtype(dtype), batch)

    for visible, hidden, batch, options in TRAINING:
        each = sizes(visible, hidden, batch, options.get("dtype", "float32"))
        updates = _repeats(device, each.weights * batch * options.get("size", 1))
        name = " ".join([f"fit {visible}x{hidden} batch={batch}", *(f"{k}={v}" for k, v in options.items())])
        prepare = functools.partial(_training, visible, hidden, batch, updates, **options)
        yield Point(f"{name} updates={updates}", prepare, _plans(device, each, each.weights * batch < 5e6))
    for verb, prepare, cases in ("sample", _sampling, SAMPLING), ("anneal", _annealing, ANNEALING):
        for visible, hidden, chains in cases:
            each = sizes(visible, hidden, 1)
            steps = _repeats(device, each.weights * chains)
            name, plans = f"{verb} {visible}x{hidden} chains={chains} steps={steps}", _plans(device, each, True)
            yield Point(name, functools.partial(prepare, visible, hidden, chains, steps), plans)
    for visible, hidden, count, grey in TRANSFORMS:
        name, plans = (
            f"transform {visible}x{hidden} rows={count} {grey=}",
            _plans(device, sizes(visible, hidden, 1), True),
        )
        yield Point(name, functools.partial(_transform, visible, hidden, count, grey), plans)
