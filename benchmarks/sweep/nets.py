"""Populations from one net to a million, with odd and wide layers, each beside the other plans that could run it."""

import functools
import itertools

import numpy as np

import manyfit as mf
from manyfit._nets.maths.architecture import parameter_count
from manyfit._nets.plan import choice
from manyfit._planning import override

from ..harness import finished
from .timing import Point

SIZES = [(4, 8, 1), (30, 10, 1), (16, 32, 32, 4), (7, 33, 19, 3), (100, 1), (64, 64, 64, 10), (784, 128, 10)]
LARGE = (1024, 1024, 1024, 10)
PASSES = [(1, 1), (1, 500), (1, 10**4), (1, 10**6), (20, 1000), (100, 100), (100, 10**4), (10**6, 1)]
PASSES += [(10**4, 4), (10**4, 12), (10**4, 200)]
TRAININGS = [(1, 1), (1, 32), (1, 4096), (64, 1), (64, 32), (64, 1024), (4096, 1), (4096, 4), (4096, 32), (4096, 256)]
STEPS = 32
PASS_PLANS = ("units", "rows", "warps", "tiles", "multi_launch")
TRAINING_PLANS = ("units", "lanes", "warps", "tiles", "passes")


def data(shape, dtype, device, on_host):
    array = np.resize(np.random.default_rng(0).random(100_003, np.dtype(dtype)), shape)
    return array if on_host else mf.to_device(array, device)


def prepare_pass(task, sizes, dtype, size, rows, device, on_host):
    nets = mf.Population(sizes, size, dtype=dtype, device=device)
    x, y = (data((rows, sizes[k]), dtype, device, on_host) for k in (0, -1))
    return (lambda: nets.forward(x)) if task == "forward" else (lambda: nets.gradients(x, y)), finished


def prepare_fit(sizes, dtype, size, batch, device, on_host):
    nets = mf.Population(sizes, size, dtype=dtype, device=device)
    x, y = (data((batch * STEPS, sizes[k]), dtype, device, on_host) for k in (0, -1))
    return lambda: nets.fit(x, y, epochs=4, batch_size=batch), finished


def forcing(planner, candidates, name):
    @functools.cache
    def forced(*shape):
        found = candidates(*shape)
        if name not in found:
            raise mf.DeviceError(f"{name} cannot run this")
        return found[name]

    return functools.partial(override, {planner: forced})


def points(device):
    most = 2e9 if device == "cpu" else 2e11  # multiply-adds of a call
    passes = {name: forcing(choice.plan_pass, choice.pass_plans, name) for name in PASS_PLANS}
    trainings = {name: forcing(choice.plan_training, choice.training_plans, name) for name in TRAINING_PLANS}
    designs = [*((sizes, "float32") for sizes in [*SIZES, LARGE]), *((sizes, "float64") for sizes in SIZES[1:3])]
    for sizes, dtype in designs:
        count, design = parameter_count(sizes), f"{'-'.join(map(str, sizes))}/{dtype}"
        for task, (size, rows) in itertools.product(("forward", "gradients"), PASSES):
            if size * rows * count <= most and max(size * count, rows * sizes[0]) <= min(most / 50, 2e8):
                prepare = functools.partial(prepare_pass, task, sizes, dtype, size, rows)
                yield Point(f"{task}/{design}/{size}x{rows}", prepare, passes)
        for size, batch in TRAININGS:
            if 12 * STEPS * size * (batch + 4) * count <= most:
                prepare = functools.partial(prepare_fit, sizes, dtype, size, batch)
                yield Point(f"fit/{design}/{size}x{batch}", prepare, trainings)
