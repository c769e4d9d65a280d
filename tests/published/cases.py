"""A model with the data to fit. The decorators note a function in `CASES`, and leave it as it is."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

CASES = {}


class Case(NamedTuple):
    kind: str
    model: Callable
    x: Any
    truth: tuple
    bounds: tuple = (-np.inf, np.inf)
    start: tuple | None = None  # by default, a tenth off the truth
    noise: float = 0.005  # as a share of the curve's range

    @property
    def p0(self):
        return np.array(self.start or self.truth * np.resize([1.1, 0.92, 0.9, 1.07], len(self.truth)), float)

    def data(self, copies):
        exact = np.asarray(self.model(self.x, *np.array(self.truth, float)), float)
        return exact + self.noise * np.ptp(exact) * np.random.default_rng(0).normal(size=(copies, *exact.shape))


def _noted(kind, x, truth, name=None, **options):
    def note(model):
        key = name or model.__name__
        assert key not in CASES
        CASES[key] = Case(kind, model, x, truth, **options)
        return model

    return note


pointwise = functools.partial(_noted, "pointwise")  # a closed form of one point
solves = functools.partial(_noted, "solves")  # an integral or a root at each point
mixes_points = functools.partial(_noted, "mixes points")
ode = functools.partial(_noted, "ode")
