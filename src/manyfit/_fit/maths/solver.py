"""Levenberg-Marquardt with a trust region, as a state machine that takes one pass's normal equations at a time.

The step δ solves (JᵀJ + λD²)δ = Jᵀr, where D holds the largest length that each column of J has had, so nothing
depends on units. λ is zero, a Gauss-Newton step, if ‖Dδ‖ is then within the radius; else Newton's method on 1/‖Dδ‖
finds the λ that puts it there (Moré, 1978).

Bounds are an active set. A parameter on a bound is held there while the gradient or the step points outwards, and a
step that would cross a bound ends on it. Where the cost has no slope on a bound, as for s in √(a² + s²x²) at zero, it
may have a maximum there. So before such a fit ends it probes inward: each of those parameters alone, and then all at
once. Nothing tells their scale, so the probes bisect on the exponent for the shortest step that the cost can show.

No normal equations are kept between passes. After a rejected step the best point is evaluated again: that costs a
pass where steps fail, and saves half of the registers everywhere.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from ... import _lang as lang
from ..._lang import I32, Value, Var, maths, select
from .linear import Algebra
from .losses import ROBUST
from .problem import NormalEquations, Problem, Vector

DEFAULT_MAX_ITER = 2000
CRAWLING_STEPS = 15  # after these, a fit that crawls along a valley is left to the next attempt
_SHARP = 1e-8  # a robust loss's curvature_floor once the minimum is near
GOOD, _POOR, _USELESS = 0.75, 0.25, 1e-4  # shares of the expected fall: the region grows, shrinks, or the step fails
_MOST_TRIES = 30  # at finding λ
NEAR = 1e-3  # the share of the cost that is left to gain once the minimum is near
_FIRST_LEAP = 2.0**32  # the factor from the first probe's length to the second's; each later one is its root


class Phase(IntEnum):
    """What the next pass evaluates or, from CONVERGED on, why there is none."""

    START = 0
    TRIAL = 1
    RETURN = 2  # the best point again
    STALLING = 3  # the same, after a step too small to measure was rejected
    PROBE = 4  # inward from a bound
    CONVERGED = 5
    STALLED = 6
    OUT_OF_ITERATIONS = 7
    TOO_FEW_POINTS = 8
    INVALID_INPUT = 9
    NOT_FINITE = 10


def values(variables: list[Var]) -> Vector:
    return [variable.value for variable in variables]


def assign(variables: list[Var], vector: Vector) -> None:
    for variable, value in zip(variables, vector, strict=True):
        variable.value = value


def products(*vectors: Vector) -> Vector:
    return [math.prod(entries[1:], start=entries[0]) for entries in zip(*vectors, strict=True)]  # type: ignore[arg-type, misc]


def without_outliers(normal: NormalEquations, loss: str) -> Value:
    """The cost against which a gain is small. An outlier may add any amount, but pulls no more than one at f_scale."""
    if loss not in ROBUST:
        return normal.cost
    scale = lang.scalar("f_scale", normal.cost.type)
    return lang.minimum(normal.cost, 100 * scale * scale * normal.count.to(scale.type))


def _root(square: Value) -> Value:
    """To a few ulp, which spares a GPU's float32 the careful sequence. The root of infinity may be NaN."""
    if lang.target().is_cpu or square.type != lang.F32:
        return maths.sqrt(square)
    return square * maths.rsqrt(lang.maximum(square, float(np.finfo(square.type).tiny)))


Vars = list[Var]
Real = Var
Whole = Var


@dataclass
class State:
    """All that the solver knows between two passes. At the end, `trial` is what was last evaluated."""

    trial: Vars
    best: Vars
    scale: Vars  # D²
    cost: Real
    radius: Real
    last_gain: Real
    # Of the step on trial: the fall in cost that it predicts, ‖Dδ‖, and how far rounding may move the cost.
    expected: Real
    length: Real
    noise: Real
    curvature_floor: Real  # see `losses`
    phase: Whole
    iterations: Whole
    probed: Whole  # the last parameter that was probed, or their count for all at once

    @classmethod
    def _names(cls) -> list[list[str]]:
        return [[field.name for field in fields(cls) if field.type == kind] for kind in ("Vars", "Real", "Whole")]

    @classmethod
    def lengths(cls, parameters: int) -> tuple[int, int]:
        """How many floats and how many integers it takes at most."""
        vectors, reals, wholes = map(len, cls._names())
        return vectors * parameters + reals, wholes

    @classmethod
    def stored(cls, has_bounds: bool, loss: str) -> list[list[str]]:
        """The names of the vectors, the other floats and the integers that such a fit uses."""
        unused = ["probed"] * (not has_bounds) + ["curvature_floor"] * (loss not in ROBUST)
        return [[name for name in names if name not in unused] for names in cls._names()]


class Solver(State):
    """`bounds` are two empty lists if there are none. A fit that needs over `most_steps` is left to a later solver.

    Those of the `fixed` parameters that are `shared` have columns, and are held all the same. `priors` count as data.
    """

    def __init__(
        self,
        problem: Problem,
        algebra: Algebra,
        start: Vector,
        bounds: tuple[Vector, Vector],
        *,
        loss: str,
        fixed: tuple[int, ...],
        most_steps: int | None,
        leaves_valleys: bool,
        shared: tuple[int, ...] = (),
        priors: Value | None = None,
    ) -> None:
        self._shared, self._priors = shared, priors
        self._problem, self._algebra, (self._lower, self._upper), type = problem, algebra, bounds, algebra.type
        self._loss, self._fixed, self._most_steps, self._leaves_valleys = loss, fixed, most_steps, leaves_valleys
        self._epsilon = float(np.finfo(type).eps)
        super().__init__(
            curvature_floor=Var(1, type),
            trial=[Var(entry) for entry in start],
            best=[Var(entry) for entry in start],
            scale=[Var(0, type) for _ in start],
            cost=Var(0, type),
            radius=Var(0, type),
            last_gain=Var(math.inf, type),
            expected=Var(0, type),
            length=Var(0, type),
            noise=Var(0, type),
            phase=Var(Phase.START, I32),
            iterations=Var(0, I32),
            probed=Var(-1, I32),
        )

    def parts(self) -> tuple[list[Vars], Vars, Vars]:
        """What `stored` names."""
        names = self.stored(bool(self._lower), self._loss)
        vectors, reals, wholes = ([getattr(self, name) for name in each] for each in names)
        return vectors, reals, wholes

    @property
    def is_running(self) -> Value:
        return self.phase.value < Phase.CONVERGED

    def advance(self, normal: NormalEquations) -> None:
        """Take the normal equations at `trial`, and choose the next trial or end."""
        trial, phase = values(self.trial), self.phase.value
        zeros = [entry * 0 for entry in trial]  # unless a parameter is not finite
        trace, reach, zero = self._algebra.totals(normal.diagonal, products(normal.diagonal, trial, trial), zeros)
        is_finite = lang.is_finite(normal.cost + trace + zero)
        with lang.when(phase == Phase.START):
            self._check_start(normal, is_finite, lang.is_finite(normal.magnitude + zero), reach)
        fall = select(is_finite, self.cost.value - normal.cost, -math.inf)
        with lang.when(phase == Phase.TRIAL):
            self._judge(self._fall_by_slopes(normal, fall) if self._loss in ROBUST else fall)
        is_accepted = (self.phase.value == phase) & self.is_running
        if self._lower:
            is_accepted &= (phase != Phase.PROBE) | (fall > self.noise.value)
            with lang.when(phase == Phase.PROBE, rare=True):
                self._judge_probe(fall)
        with lang.when(is_accepted):
            # Under another loss the data's length says little: an outlier adds to it, and hardly to the gradient.
            is_plain = self._loss == "linear"
            self._step_from(normal, _root(reach + self._problem.magnitude(normal, trial) if is_plain else reach))

    def _check_start(self, normal: NormalEquations, is_finite: Value, is_valid: Value, reach: Value) -> None:
        # The first radius is ‖D·p‖, unless that is too short a step for the cost to show.
        cost = without_outliers(normal, self._loss)
        least = select(reach > 0, cost * (1e3 * self._epsilon), cost)
        self.radius.value = _root(lang.maximum(reach, least))
        needed: lang.Operand = max(1, self._algebra.size - len(self._fixed))
        needed = needed if self._priors is None else lang.maximum(needed - self._priors, 1)
        for is_wrong, ending in (
            (~is_finite, Phase.NOT_FINITE),
            (~is_valid, Phase.INVALID_INPUT),
            (normal.count * self._problem.rows_per_point < needed, Phase.TOO_FEW_POINTS),
        ):
            self.phase.value = select(is_wrong, ending, self.phase.value)

    def _judge_probe(self, fall: Value) -> None:
        """Go on from a lower cost. Else try a shorter step if it rose, or a longer one. `length` holds the factor."""
        leap, noise, best = self.length.value, self.noise.value, values(self.best)
        is_lower = fall > noise
        with lang.when(is_lower):
            self.probed.value, self.last_gain.value, self.radius.value = -1, math.inf, _root(self.cost.value)
        with lang.when(~is_lower):
            factor = select(fall < -noise, maths.reciprocal(leap), leap)
            is_spent = self.iterations.value >= lang.scalar("max_iter", I32)
            goes_on = (leap > 1.5) & ~is_spent
            lengths = [
                select(goes_on, abs(new - old) * factor, 0) for new, old in zip(values(self.trial), best, strict=True)
            ]
            assign(self.trial, self._inward(best, lengths))
            self.length.value = maths.sqrt(leap)
            self.probed.value = select(is_spent & (leap > 1.5), -1, self.probed.value)
            self.iterations.value += goes_on.to(I32)
            self.phase.value = select(goes_on, Phase.PROBE, lang.constant(Phase.RETURN, I32))

    def _inward(self, here: Vector, lengths: Vector) -> Vector:
        """From the bounds. Whatever has a length does move, so that `trial` remembers what is being probed."""
        moved = []
        for p, length, low, high in zip(here, lengths, self._lower, self._upper, strict=True):
            shortest = lang.mad(abs(p), 2 * self._epsilon, 2.0**-63)
            step = lang.minimum(lang.maximum(length, shortest), 0.5 * (high - low))
            moved.append(select(length > 0, select(p <= low, p + step, p - step), p))
        return moved

    def _first_lengths(self, normal: NormalEquations, here: Vector) -> Vector:
        """Of the probes: zero but for a free parameter on a bound that hardly moves the model."""
        algebra, cost, lengths = self._algebra, without_outliers(normal, self._loss), []
        is_free = algebra.share([lang.constant(j not in self._fixed, algebra.type) for j in range(algebra.size)])
        for j, (p, low, high) in enumerate(zip(here, self._lower, self._upper, strict=True)):
            length = lang.minimum(select(p == 0, 1, abs(p)), high - low) * is_free[j]
            is_level = normal.diagonal[j] * length * length <= cost * 1e-2
            lengths.append(select(((p <= low) | (p >= high)) & is_level, length, 0))
        return lengths

    def _start_probe(self, normal: NormalEquations, here: Vector, size: Value) -> None:
        """Of a fit that would end otherwise, unless the cost's slope shows that it rises."""
        algebra, lengths = self._algebra, self._first_lengths(normal, here)
        with lang.when(algebra.totals(lengths)[0] > 0, rare=True):
            most = without_outliers(normal, self._loss) * math.sqrt(self._epsilon)
            lengths = [
                select(select(p <= low, -slope, slope) * length <= most, length, 0)
                for p, low, slope, length in zip(here, self._lower, normal.gradient, lengths, strict=True)
            ]
            (count,) = algebra.totals([(length > 0).to(algebra.type) for length in lengths])
            numbers = algebra.share([lang.constant(j, algebra.type) for j in range(algebra.size)])
            last, pairs = self.probed.value.to(algebra.type), list(zip(lengths, numbers, strict=True))
            number = algebra.least([select((length > 0) & (j > last), j, algebra.size) for length, j in pairs])
            is_joint, goes_on = number == algebra.size, self.iterations.value < lang.scalar("max_iter", I32)
            tolerated = lang.scalar("tol", algebra.type) * without_outliers(normal, self._loss)
            allowance = lang.maximum(self._allowance(normal, size), tolerated)
            with lang.when(~(is_joint & ((count < 2) | (last == number))) & (normal.cost > allowance)):
                lengths = [select(goes_on & (is_joint | (j == number)), length, 0) for length, j in pairs]
                assign(self.best, here)
                assign(self.trial, self._inward(here, lengths))
                self.cost.value, self.noise.value, self.length.value = normal.cost, allowance, _FIRST_LEAP
                self.probed.value = number.to(I32)
                self.iterations.value += goes_on.to(I32)
                self.phase.value = select(goes_on, Phase.PROBE, lang.constant(Phase.OUT_OF_ITERATIONS, I32))

    def _fall_by_slopes(self, normal: NormalEquations, fall: Value) -> Value:
        """Where outliers' share of the cost hides the fall, the slopes at the step's two ends tell it."""
        step = [new - old for new, old in zip(values(self.trial), values(self.best), strict=True)]
        (slope,) = self._algebra.totals(products(normal.gradient, step))
        hidden, expected = self.cost.value * (64 * self._epsilon), self.expected.value
        is_hidden = (without_outliers(normal, self._loss) < normal.cost) & (expected + abs(fall) < hidden)
        return select(is_hidden, expected + slope, fall)

    def _judge(self, fall: Value) -> None:
        """Resize the region by how much of the expected fall came true, and turn back if next to none did."""
        expected, length, radius, noise = values([self.expected, self.length, self.radius, self.noise])
        # Near the minimum the cost drowns in rounding long before the gradient does, so a full step is trusted.
        is_measurable = expected > noise
        is_trusted = ~is_measurable & (fall >= -noise) & (length < 0.9 * radius)
        ratio = select(is_trusted, 1, fall * maths.reciprocal(expected))
        shrink = lang.minimum(
            lang.maximum(lang.constant(0.1, fall.type), maths.reciprocal(2 - lang.minimum(ratio, 0))), 0.5
        )
        grown = select(ratio > GOOD, lang.maximum(radius, 2 * length), radius)
        self.radius.value = select(ratio > _POOR, grown, shrink * lang.minimum(radius, length))
        with lang.when(~(ratio > _USELESS)):
            self._turn_back(select(is_measurable, lang.constant(Phase.RETURN, I32), Phase.STALLING))

    def _turn_back(self, phase: Value) -> None:
        assign(self.trial, values(self.best))
        self.last_gain.value, self.phase.value = math.inf, phase

    def _step_from(self, normal: NormalEquations, size: Value) -> None:
        """`size` is the length of the data and of the terms that the model adds up, which sets the rounding noise."""
        algebra, type, here = self._algebra, self._algebra.type, values(self.trial)
        scale = [lang.maximum(old, new) for old, new in zip(values(self.scale), normal.diagonal, strict=True)]
        assign(self.scale, scale)
        radius, damping, tries = self.radius.value, Var(0, type), Var(0, I32)
        step, ending = [Var(0, type) for _ in here], Var(Phase.TRIAL, I32)
        held = [Var(flag) for flag in self._pushing_out(here, normal.gradient)]
        damped_gain = Var(0, type)
        with lang.loop() as go_on_if:
            extra = [damping.value * entry for entry in scale]
            if self._shared:
                flags = algebra.share([lang.constant(j in self._shared, type) for j in range(algebra.size)])
                extra = [select(flag != 0, math.inf, entry) for flag, entry in zip(flags, extra, strict=True)]
            cholesky = algebra.factor(
                normal, [select(h.value, math.inf, e) for h, e in zip(held, extra, strict=True)] if held else extra
            )
            half = cholesky.forward(normal.gradient)
            solution = cholesky.backward(half)
            leaving = [
                out & ~flag.value
                for out, flag in zip(self._pushing_out(here, solution, strictly=True), held, strict=True)
            ]
            counted = [[flag.to(type) for flag in leaving]] if held else []
            gain, squared_length, *left = algebra.totals(
                products(half, half), products(scale, solution, solution), *counted
            )
            is_blocked = left[0] > 0 if held else lang.constant(False, lang.BOOL)
            length = _root(squared_length)
            with lang.when(tries.value == 0):
                ending.value = self._verdict(normal, gain, size)
            assign(step, solution)
            damped_gain.value, self.length.value = gain, length
            self.expected.value = gain + damping.value * squared_length
            go_on_if(
                (ending.value == Phase.TRIAL)
                & ((length > 1.1 * radius) | is_blocked)
                & (tries.value < _MOST_TRIES + len(held) * algebra.size)
            )
            slope = cholesky.forward(products(scale, solution))
            rise = (length * maths.reciprocal(radius) - 1) * squared_length
            damping.value += select(is_blocked, 0, rise * maths.reciprocal(algebra.totals(products(slope, slope))[0]))
            assign(held, [flag.value | out for flag, out in zip(held, leaving, strict=True)])
            tries.value += 1

        goes_on, moved = ending.value == Phase.TRIAL, [p + d.value for p, d in zip(here, step, strict=True)]
        if held:
            moved = self._within_bounds(here, values(step), damped_gain.value)
        # The last, tiny step is taken without a pass to confirm it.
        polish = (ending.value == Phase.CONVERGED) & (self.length.value <= radius) & self._problem.iterates
        assign(self.best, [select(polish, new, old) for new, old in zip(moved, here, strict=True)])
        assign(self.trial, [select(goes_on, new, old) for new, old in zip(moved, here, strict=True)])
        self.cost.value = lang.maximum(normal.cost - select(polish, self.expected.value, 0), 0)
        self.iterations.value += goes_on.to(I32)
        self.phase.value = ending.value
        if held:
            with lang.when((ending.value == Phase.CONVERGED) | (ending.value == Phase.STALLED)):
                self._start_probe(normal, here, size)

    def at_bound(self, parameters: Vector) -> Vector:
        """Empty without bounds."""
        return [(p <= low) | (p >= high) for p, low, high in zip(parameters, self._lower, self._upper, strict=False)]

    def _pushing_out(self, here: Vector, direction: Vector, *, strictly: bool = False) -> Vector:
        sides = zip(here, direction, self._lower, self._upper, strict=False)
        return [
            ((p <= low) & (d < 0)) | ((p >= high) & (d > 0)) | ((low == high) & (not strictly))
            for p, d, low, high in sides
        ]

    def _within_bounds(self, here: Vector, step: Vector, gain: Value) -> Vector:
        """Shorten the step to end on the first bound in its way, and what is expected of it accordingly."""
        walls = [select(d < 0, low, high) for d, low, high in zip(step, self._lower, self._upper, strict=True)]
        tiny = float(np.finfo(gain.type).tiny)
        room = [  # a GPU's exact division by zero, or of infinity, takes a slow path
            select(abs(d) < tiny, math.inf, (wall - p) * maths.reciprocal(d))
            for wall, p, d in zip(walls, here, step, strict=True)
        ]
        share = self._algebra.least([lang.minimum(lang.constant(1, gain.type), each) for each in room])
        curvature = 2 * gain - self.expected.value  # δᵀJᵀJδ
        self.expected.value, self.length.value = share * (2 * gain - share * curvature), share * self.length.value
        moved = [
            select(each <= share, wall, p + share * d) for each, wall, p, d in zip(room, walls, here, step, strict=True)
        ]
        return [
            lang.minimum(lang.maximum(p, low), high)
            for p, low, high in zip(moved, self._lower, self._upper, strict=True)
        ]

    def _allowance(self, normal: NormalEquations, size: Value) -> Value:
        """How far rounding may move the cost of a model that cancels digits inside."""
        cost, blur = without_outliers(normal, self._loss), size * self._epsilon
        allowance = 64 * blur * (_root(cost) + 64 * blur) + 1e-9 * cost
        if (accuracy := self._problem.accuracy(self._algebra.type)) is None:
            return allowance
        # Differences also promise gains that are not there: those within a tenth of a standard error count as none.
        blur, variance = size * accuracy.values, cost / normal.count.to(cost.type)
        return allowance + 8 * blur * (_root(variance) + blur) + 1e-2 * variance

    def _verdict(self, normal: NormalEquations, gain: Value, size: Value) -> Value:
        """`gain` is the fall in cost that a Gauss-Newton step predicts."""
        if not self._problem.iterates:
            return lang.constant(Phase.CONVERGED, I32)
        cost, type = without_outliers(normal, self._loss), gain.type
        blur = size * self._epsilon  # the length of the residuals' rounding errors
        residual = _root(cost * maths.reciprocal(normal.count.to(type)))
        accuracy = self._problem.accuracy(self._algebra.type)
        error = blur if accuracy is None else size * accuracy.values
        # Lifted pivots can promise any gain, which must not make every step pass for noise.
        noise = 4 * error * (residual + _root(lang.minimum(gain, normal.cost))) + cost * (8 * self._epsilon)
        is_stalling = self.phase.value == Phase.STALLING
        is_converged = (
            (gain <= lang.scalar("tol", type) * cost)
            | (gain <= 4 * blur * blur)
            | ((gain <= noise) & (gain >= 0.95 * self.last_gain.value))
            | (is_stalling & (gain <= self._allowance(normal, size)))  # that is how a noisier model shows
        )
        if accuracy is not None:
            is_converged |= gain <= 1e-2 * error * error
        self.noise.value, self.last_gain.value = noise, gain
        is_near = is_converged | (gain <= NEAR * cost)
        if self._loss in ROBUST:  # the errors need a pass with the sharp weights
            is_sharp = self.curvature_floor.value < 1
            is_converged, is_stalling = is_converged & is_sharp, is_stalling & (is_sharp | ~is_near)
            self.last_gain.value = select(is_sharp, gain, math.inf)
        ending = select(
            self.iterations.value >= lang.scalar("max_iter", I32),
            Phase.OUT_OF_ITERATIONS,
            lang.constant(Phase.TRIAL, I32),
        )
        steps, hoped = self.iterations.value, self.expected.value  # of the last step
        is_crawling = (steps >= CRAWLING_STEPS) & (hoped < 3 * NEAR * cost) & (gain > 3 * hoped)
        gives_up = is_stalling | (is_crawling & self._leaves_valleys)
        gives_up = gives_up if self._most_steps is None else gives_up | (steps >= self._most_steps)
        ending = select(is_converged & lang.is_finite(gain), Phase.CONVERGED, select(gives_up, Phase.STALLED, ending))
        self.curvature_floor.value = select(is_near & (ending == Phase.TRIAL), _SHARP, self.curvature_floor.value)
        return ending
