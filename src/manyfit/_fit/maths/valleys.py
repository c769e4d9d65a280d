"""The solver of a last attempt, which hurries slow fits and gives up on those that have no minimum.

Where residuals are large, Gauss-Newton closes in only linearly. So near the minimum, two full steps along one line are
taken for a geometric series, and its sum is tried (Aitken's Δ²).

Otherwise it takes the plain solver's steps until a fit proves slow, so that it finds the same minima. While it is:

- A step that leaves the valley's floor is not rejected. One or two much shorter steps from where it ended lead back
  down, and all are judged as one (a second-order correction; Fletcher, 1982). That needs no second derivatives, and
  takes the pass that a rejection would. Steps can then be tens of times longer.
- D forgets. The lengths that its columns had far away would turn the region into a needle.
- Noise and hot pixels have no minimum: the cost levels off while parameters run away. A fit is given up when ten steps
  gain next to nothing, and far less than one Gauss-Newton step still promises. What counts as nothing grows with the
  steps that it has had, and more slowly if the user has raised `max_iter`. A fit whose terms shrink goes on.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ... import _lang as lang
from ..._lang import I32, Value, Var, maths, select
from .problem import NormalEquations, Vector
from .solver import DEFAULT_MAX_ITER, GOOD, NEAR, Phase, Real, Solver, Whole, assign, products, values, without_outliers

_STRETCH = 10  # steps between two looks at the progress
_SLOW_SHARE, _SLOW_STEPS = 0.01, 50  # a fit is slow once a stretch gains less than this share, or after so many steps
_FAST = 2  # and no longer once one gains so many times what is left: on leaving a plateau, D must not forget
_MOST_CORRECTIONS, _SHORTER = 2, 0.25  # each is so much shorter than the step before
_MEMORY = 0.5  # what a step keeps of D²
# A stretch must gain this share of the cost after so many steps, and 16 times that after twice as many. With these,
# noise takes tens to a few hundred steps, not 300 to 1,100, and NIST's slowest valley 150 rather than 825.
_LEAST_SHARE, _STEPS = 1e-7, 30
_RETURNING = 0.999  # a fit whose terms shrink so much in a stretch is on its way back from an early leap


@dataclass(init=False, repr=False, eq=False)
class ValleySolver(Solver):
    earlier_cost: Real  # at the last look
    earlier_size: Real
    next_look: Whole
    is_slow: Whole
    corrections: Whole  # of the step on trial

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.earlier_cost, self.earlier_size = Var(math.inf, self._algebra.type), Var(0, self._algebra.type)
        self.next_look, self.is_slow, self.corrections = Var(_STRETCH, I32), Var(0, I32), Var(0, I32)

    def go_on_after(self, steps: Value) -> None:
        """With a fit that has had so many elsewhere, and proved slow; or none."""
        self.iterations.value, self.is_slow.value = steps, (steps > 0).to(I32)

    def _judge(self, fall: Value) -> None:
        expected, made = self.expected.value, self.corrections.value
        may_correct = (made < _MOST_CORRECTIONS) & (self.iterations.value < lang.scalar("max_iter", I32))
        is_poor = (expected > self.noise.value) & (fall < GOOD * expected) & lang.is_finite(fall)
        corrects = (self.is_slow.value != 0) & is_poor & may_correct
        self.corrections.value = select(corrects, made + 1, 0)
        with lang.when(~corrects):
            super()._judge(fall)

    def _step_from(self, normal: NormalEquations, size: Value) -> None:
        """A correction leaves the state as the step that it corrects did, but for the trial."""
        kept = [*self.best, *self.scale, self.cost, self.radius, self.last_gain, self.expected, self.length, self.noise]
        before, length, made = values(kept), self.length.value, self.corrections.value
        with lang.when(self.is_slow.value != 0):
            assign(self.scale, [select(made > 0, entry, entry * _MEMORY) for entry in values(self.scale)])
            shorter = length * select(made > 1, lang.constant(_SHORTER**2, length.type), _SHORTER)
            self.radius.value = select(made > 0, shorter, self.radius.value)
        here, was_full = values(self.trial), self.expected.value == self.last_gain.value
        last_step = [new - old for new, old in zip(here, values(self.best), strict=True)]
        left = self._algebra.totals(products(normal.gradient, last_step))[0] * maths.reciprocal(self.last_gain.value)
        along = left * left * self.last_gain.value
        super()._step_from(normal, size)
        with lang.when(was_full & (made == 0) & (self.phase.value == Phase.TRIAL)):
            self._extrapolate(normal, here, left, along)
        with lang.when(made > 0, rare=True):
            regained = self.expected.value
            assign(kept, before)
            fall = self.cost.value - normal.cost
            with lang.when((fall <= 0) & ~(fall + regained > 0.1 * self.expected.value)):  # beyond mending
                self._turn_back(lang.constant(Phase.RETURN, I32))
                self.radius.value, self.corrections.value = _SHORTER * length, 0
                self.iterations.value -= 1

    def _extrapolate(self, normal: NormalEquations, here: Vector, left: Value, along: Value) -> None:
        """The last step `left` that share of its slope, and so much of this one's gain lies `along` it."""
        gain = self.last_gain.value
        is_near = (self.expected.value == gain) & (gain < NEAR * without_outliers(normal, self._loss))
        with lang.when(is_near & (along > 0.95 * gain) & (abs(left) > 0.1) & (left < 1)):
            factor = lang.minimum(maths.reciprocal(1 - left), 20)
            moved = [p + factor * (ahead - p) for p, ahead in zip(here, values(self.trial), strict=True)]
            sides = zip(moved, self._lower, self._upper, strict=False)
            assign(self.trial, [lang.minimum(lang.maximum(p, low), high) for p, low, high in sides] or moved)
            self.expected.value, self.last_gain.value = factor * gain, math.inf

    def _verdict(self, normal: NormalEquations, gain: Value, size: Value) -> Value:
        ending, steps = Var(Phase.TRIAL, I32), self.iterations.value
        with lang.when(self.corrections.value == 0):
            ending.value = super()._verdict(normal, gain, size)
            with lang.when((ending.value == Phase.TRIAL) & (steps >= self.next_look.value), rare=True):
                cost, gained = without_outliers(normal, self._loss), self.earlier_cost.value - normal.cost
                allowed = lang.maximum(lang.scalar("max_iter", I32), DEFAULT_MAX_ITER).to(gain.type)
                age = steps.to(gain.type) * (DEFAULT_MAX_ITER / _STEPS) / allowed
                is_stuck = (gained < _LEAST_SHARE * (age * age) * (age * age) * cost) & (gain > _STRETCH * gained)
                is_stuck &= ~(size < _RETURNING * self.earlier_size.value)
                end = select(gain <= self.noise.value, lang.constant(Phase.CONVERGED, I32), Phase.STALLED)
                ending.value = select(is_stuck & (self.is_slow.value != 0), end, ending.value)
                self.is_slow.value |= ((gained < _SLOW_SHARE * cost) | (steps >= _SLOW_STEPS)).to(I32)
                self.is_slow.value = select(lang.is_finite(gained) & (gained > _FAST * cost), 0, self.is_slow.value)
                self.earlier_cost.value, self.earlier_size.value = normal.cost, size
                self.next_look.value = steps + _STRETCH
        return ending.value
