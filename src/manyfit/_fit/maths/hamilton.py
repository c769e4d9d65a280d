"""Hamiltonian Monte Carlo within bounds, from which a trajectory bounces.

The metric is a covariance LLᵀ. A momentum z is standard normal, and moves the parameters at the speed L·z. So if the
posterior is near that Gaussian, two or three leapfrog steps reach an independent draw.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import I32, Value, Var, maths, select
from .linear import add_up, dot
from .problem import Matrix, Vector
from .solver import assign, values

_DURATION = 1.4  # of a trajectory; after π/2, a Gaussian has forgotten where it began
_MOST_LEAPS, _MOST_BOUNCES = 24, 16
_ACCEPTED = 0.85  # the share of trajectories that the step is tuned for
FIRST_STEP, _LONGEST_STEP, _SHORTEST_STEP = 0.5, 0.9, 1e-5
_SCATTER, _MOST_RISE = 2.5, 20  # a chain's first move is so much hotter, and may gain so much energy


class Place(NamedTuple):
    """Parameters, with -log of the posterior there and its downward slope."""

    parameters: Vector
    energy: Value
    force: Vector

    def flat(self) -> Vector:
        return [*self.parameters, self.energy, *self.force]

    @classmethod
    def of(cls, flat: Vector) -> "Place":
        return cls(flat[: len(flat) // 2], flat[len(flat) // 2], flat[len(flat) // 2 + 1 :])


def normals(uniforms: Vector) -> Vector:
    """As many, from an even number in [0, 1), by Box and Muller's rule."""
    found = []
    for first, second in zip(uniforms[::2], uniforms[1::2], strict=True):
        radius, angle = maths.sqrt(-2 * maths.log(1 - first)), (second - 0.5) * (2 * math.pi)
        found += [radius * maths.cos(angle), radius * maths.sin(angle)]
    return found


class Dynamics(NamedTuple):
    """`factor` has the rows of L up to the diagonal. The bounds are empty if there are none."""

    place_at: Callable[[Vector], Place]
    factor: Matrix
    lower: Vector
    upper: Vector
    team: lang.Team

    def _speed(self, momentum: Vector) -> Vector:
        return [dot(row, momentum[: len(row)]) for row in self.factor]

    def _kick(self, momentum: list[Var], force: Vector, time: Value) -> None:
        for k, entry in enumerate(momentum):
            entry.value += time * dot([row[k] for row in self.factor[k:]], force[k:])

    def _drift(self, parameters: Vector, momentum: list[Var], time: Value) -> Vector:
        """After too many bounces the momentum is NaN, which the way back would meet as well."""
        if not self.lower:
            return [p + time * v for p, v in zip(parameters, self._speed(values(momentum)), strict=True)]
        here, left, bounces = [Var(p) for p in parameters], Var(time), Var(0, I32)
        with lang.loop() as go_on_if:
            speed = self._speed(values(momentum))
            sides = list(zip(values(here), speed, self.lower, self.upper, strict=True))
            times = [select(v == 0, math.inf, (select(v > 0, high, low) - p) / v) for p, v, low, high in sides]
            flight = functools.reduce(lang.minimum, times, left.value)
            assign(here, [lang.minimum(lang.maximum(p + flight * v, low), high) for p, v, low, high in sides])
            go_on_if(flight < left.value)
            normal = [lang.constant(0, time.type)] * len(here)
            for row, each in zip(self.factor, times, strict=True):
                normal = [select(each == flight, row[k] if k < len(row) else 0, old) for k, old in enumerate(normal)]
            share = 2 * dot(normal, values(momentum)) / dot(normal, normal)
            share = select(bounces.value < _MOST_BOUNCES, share, math.nan)
            assign(momentum, [z - share * n for z, n in zip(values(momentum), normal, strict=True)])
            left.value, bounces.value = left.value - flight, bounces.value + 1
        return values(here)

    def move(self, old: Place, step: Value, randoms: Vector, scatters: Value) -> tuple[Place, Value]:
        """One trajectory: where the chain then is, and how likely it was to move. `randoms` are from `randoms_for`.

        A chain whose energy is infinite has not begun, and is only evaluated.
        """
        chance, jitter, *uniforms = randoms
        drawn = [z * select(scatters, _SCATTER, 1 + 0 * step) for z in normals(uniforms)[: len(self.factor)]]
        is_fresh, momentum, flat = old.energy == math.inf, [Var(z) for z in drawn], [Var(each) for each in old.flat()]
        leaps = Var(select(is_fresh, 1, lang.minimum(_DURATION / step + 1, _MOST_LEAPS)).to(I32))
        length = select(is_fresh, 0, step * (0.7 + 0.6 * jitter))
        with lang.loop() as go_on_if:
            time, here = select(leaps.value > 0, length, 0), Place.of(values(flat))
            self._kick(momentum, here.force, 0.5 * time)
            there = self.place_at(self._drift(here.parameters, momentum, time))
            self._kick(momentum, there.force, 0.5 * time)
            assign(flat, there.flat())
            leaps.value = select(lang.is_finite(there.energy), leaps.value - 1, 0)
            go_on_if(self.team.anyone(leaps.value > 0))
        new, ended = Place.of(values(flat)), values(momentum)
        rise = new.energy - old.energy + 0.5 * add_up([(a - b) * (a + b) for a, b in zip(ended, drawn, strict=True)])
        likely = select(rise < math.inf, maths.exp(-lang.maximum(rise, 0)), 0)
        moves = lang.is_finite(new.energy) & ((chance < likely) | (scatters & (rise < _MOST_RISE)))
        return Place.of([select(moves, a, b) for a, b in zip(new.flat(), old.flat(), strict=True)]), likely


def randoms_for(size: int) -> int:
    """How many uniform numbers a move takes."""
    return 2 + size + size % 2


def tuned(step: Value, likely: Value, rate: Value) -> Value:
    """A step of Robbins and Monro's, on its logarithm."""
    return lang.minimum(lang.maximum(step * maths.exp(rate * (likely - _ACCEPTED)), _SHORTEST_STEP), _LONGEST_STEP)
