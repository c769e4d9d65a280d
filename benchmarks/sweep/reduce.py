"""Reductions of many shapes, axes and types, each beside the plans that other constants would give."""

import dataclasses
import functools
import math

import numpy as np

import manyfit as mf
from manyfit._arrays.view import c_strides
from manyfit._planning import override
from manyfit._reduce.plan import choice

from ..harness import finished
from .timing import Point

LENGTHS = [2, 3, 7, 9, 16, 33, 100, 257, 1000, 10_001, 100_000]
TUNINGS = {
    "no short": {"short": 1},
    "more short": {"short": 64},
    "fewer parts": {"groups_across": 1, "groups_along": 1},
    "more parts": {"groups_across": 16, "groups_along": 48, "least_bytes": 2**13},
}


def tuned(changes):
    own = choice.tuning_for.__wrapped__
    return override({choice.tuning_for: lambda target: dataclasses.replace(own(target), **changes)})


@functools.lru_cache(4)
def values(dtype, count, device):
    a = np.resize(np.random.default_rng(0).integers(0, 100, 1_000_003).astype(dtype), count)
    return a if device is None else mf.to_device(a, device)


def prepare(operation, dtype, shape, axis, count, device, on_host):
    a = values(dtype, count, None if on_host else device)[: math.prod(shape)]
    a = a.reshape(shape) if on_host else mf.DeviceArray(a._view.restride(shape, c_strides(shape)))
    return lambda: getattr(mf, operation)(a, axis, device=device), finished


def cases(count):
    for n in LENGTHS:
        for shape in [(count // n, n), (n, count // n)]:
            yield from (("sum", "f4", shape, axis) for axis in (0, 1))
    for operation, dtype in [
        ("var", "f4"),
        ("argmax", "f4"),
        ("nanmean", "f8"),
        ("max", "f2"),
        ("sum", "u1"),
        ("var", "u1"),
    ]:
        for n in (3, 20, 100, 10_001):
            yield from ((operation, dtype, (count // n, n), axis) for axis in (0, 1))
    for a, b in [(3, 3), (10, 3), (50, 5), (3, 50), (64, 64), (1000, 2)]:
        yield from (("sum", "f4", (count // (a * b), a, b), axis) for axis in (1, (0, 2)))


def points(device):
    plans = {name: functools.partial(tuned, changes) for name, changes in TUNINGS.items()}
    for count in [10**6, 2 * 10**7] if device == "cpu" else [10**6, 10**7, 10**8]:
        for operation, dtype, shape, axis in cases(count):
            name = f"{count:.0e}/{operation}/{dtype}/{'x'.join(map(str, shape))}/{str(axis).replace(' ', '')}"
            yield Point(name, functools.partial(prepare, operation, dtype, shape, axis, count), plans)
