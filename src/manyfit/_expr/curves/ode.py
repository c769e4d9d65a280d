"""Ordinary differential equations, with a step size for each lane, landing on each output time.

The method is Dormand and Prince's of order 5. Once stability rather than accuracy limits its steps, a lane goes on by
linearly implicit Euler steps, extrapolated to order 7 (Deuflhard, 1985). That keeps its order with any matrix, so one
Jacobian serves the states and their tangents, which take the same steps. The step size has no derivative.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _lang as lang
from ..._lang import F32, F64, I32, Value, Var, maths, select
from .elimination import MOST_ROWS, solver
from .evaluator import Evaluator
from .memories import Dual
from .steps import entries_of, name_of

Vector = list[Value]

TOLERANCES = {F32: (5e-7, 1e-6), F64: (1e-13, 1e-7)}  # the tightest that is kept, and the loosest that a fit can use
MOST_STEPS = 20_000  # beside one for each output; then the solution is NaN

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_WEIGHTS = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_ORDER = 7
_STIFF_STEPS, _STEPS_TO_BEAR = 15, 300  # so many at the edge of stability show stiffness, unless the end is that near


def _extrapolation(first: int) -> list[float]:
    """The weight of the result of n substeps, for n from one on, in the limit from those with `first` or more."""
    counts = range(first, _ORDER + 1)
    return [0.0] * (first - 1) + [math.prod(n / (n - m) for m in counts if m != n) for n in counts]


def _combined(weights: Sequence[float], vectors: Sequence[Vector]) -> Vector:
    columns = zip(*vectors, strict=True)
    return [functools.reduce(operator.add, (x * w for w, x in zip(weights, xs, strict=True) if w)) for xs in columns]


def _get(variables: Sequence[Var]) -> Vector:
    return [variable.value for variable in variables]


def _set(variables: Sequence[Var], vector: Vector) -> None:
    for variable, value in zip(variables, vector, strict=True):
        variable.value = value


class _System:
    """A vector has each state's value and then its derivatives, by the same keys for all."""

    def __init__(self, e: Evaluator, place: int) -> None:
        self._e, self._clock, entries = e, e.steps[place][3], entries_of(e.steps[place])
        self.states, self.initial, self._rates, self.tolerances = zip(*(e.steps[k][1:] for k in entries), strict=True)
        self.keys = [e.keys(place, name_of(e.steps, entry)) for entry in entries]
        self.starts = np.cumsum([0, *(1 + len(keys) for keys in self.keys)]).tolist()

    def flat(self, duals: Sequence[Dual]) -> Vector:
        return [number for dual, keys in zip(duals, self.keys, strict=True) for number in dual.numbers(keys)]

    def duals(self, vector: Vector) -> list[Dual]:
        return [Dual.of(vector[k : k + 1 + len(keys)], keys) for k, keys in zip(self.starts, self.keys, strict=False)]

    def values(self, vector: Vector) -> Vector:
        return [vector[k] for k in self.starts[:-1]]

    def rates(self, time: Value, vector: Vector) -> Vector:
        with self._e.binding({self._clock: time, **dict(zip(self.states, self.duals(vector), strict=True))}):
            return self.flat(list(map(self._e.get, self._rates)))

    def jacobian(self, time: Value, vector: Vector) -> list[Vector]:
        with self._e.binding({self._clock: time}):
            return self._e.jacobian(dict(zip(self.states, self.values(vector), strict=True)), self._rates)

    def by_key(self, function: Any, vector: Vector) -> Vector:
        """Apply a function of one number for each state to the values, and to each derivative."""
        keys = sorted({key for each in self.keys for key in each})
        columns = zip(*(dual.numbers(keys) for dual in self.duals(vector)), strict=True)
        return self.flat([Dual.of(numbers, keys) for numbers in zip(*map(function, columns), strict=True)])

    def moved(self, vector: Vector, rates: Vector, time: Dual, sign: int) -> Vector:
        """With the slopes that come of a time that depends on parameters."""
        if not time.tangents:
            return vector
        pairs = zip(self.values(rates), self.keys, strict=True)
        shifts = [rate * sign * slope for rate, keys in pairs for slope in time.numbers(keys)]
        return [x if k in self.starts else x + d for k, (x, d) in enumerate(zip(vector, shifts, strict=True))]


class _Integrator:
    def __init__(self, e: Evaluator, place: int, end: Value) -> None:
        start, tolerance, longest = map(e.get, e.steps[place][4:7])
        self.system = system = _System(e, place)
        self._type, self._end, self._longest, (tightest, loosest) = e.type, end, longest.value, TOLERANCES[e.type]
        self._relative = lang.minimum(lang.maximum(tolerance.value, tightest), loosest)
        tightened = lang.minimum(self._relative / tolerance.value, 1)
        self._absolute = [e.value(k) * tightened for k in system.tolerances]
        self._has_implicit = e.settings.may_be_stiff and len(system.states) <= MOST_ROWS
        self._bears_stiffness = e.settings.may_be_stiff and not self._has_implicit
        initial = system.flat(list(map(e.get, system.initial)))
        if start.tangents:
            initial = system.moved(initial, system.rates(start.value, initial), start, -1)
        self.y, self.rates = ([Var(x) for x in each] for each in (initial, system.rates(start.value, initial)))
        self.time, self._step, self._peak = Var(start.value), Var(math.inf, e.type), Var(0, e.type)
        self._steps_left, self._stiffness = Var(MOST_STEPS, I32), Var(0, I32)

    def advance(self, target: Value) -> None:
        self._steps_left.value += (self._steps_left.value > 0).to(I32)
        with lang.loop() as go_on_if:
            time, rest = self.time.value, target - self.time.value
            go_on_if((abs(rest) > 0) & (self._steps_left.value > 0))
            shortest = lang.maximum(abs(time), abs(rest) * 1e-12) * (4 * float(np.finfo(self._type).eps))
            wish = lang.maximum(lang.minimum(self._step.value, self._longest), shortest)
            lands = abs(rest) <= wish * 1.05
            after = select(lands, target, time + maths.copysign(lang.minimum(wish, abs(rest) * 0.5), rest))
            self._steps_left.value -= 1
            if self._has_implicit:
                is_stiff = self._stiffness.value >= _STIFF_STEPS
                with lang.when(is_stiff):
                    self._implicit(time, after, wish <= shortest)
                with lang.when(~is_stiff):
                    self._explicit(time, after, wish <= shortest)
            else:
                self._explicit(time, after, wish <= shortest)
                if not self._bears_stiffness:
                    self._steps_left.value = select(self._stiffness.value >= _STIFF_STEPS, 0, self._steps_left.value)

    def _judged(self, h: Value, new: Vector, errors: Vector, order: int, is_forced: Value) -> Value:
        """Whether to take the step; it chooses the next. One `is_forced` across a jump that none resolves."""
        system = self.system
        pairs = zip(system.values(_get(self.y)), system.values(new), strict=True)
        sizes = [lang.maximum(abs(after), abs(before)) for before, after in pairs]
        peak, squares = functools.reduce(lang.maximum, sizes, self._peak.value), lang.constant(0, self._type)
        for size, error, absolute in zip(sizes, system.values(errors), self._absolute, strict=True):
            # An absolute tolerance that was not made for these units would leave the solution to chance.
            floor = lang.minimum(absolute, lang.maximum(peak * self._relative, absolute * 1e-9))
            share = error * maths.reciprocal(size * self._relative + (floor + float(np.finfo(self._type).tiny)))
            squares = lang.mad(share, share, squares)
        squares = squares * (1 / len(sizes))
        is_finite = lang.is_finite(functools.reduce(operator.add, sizes))
        is_taken = is_finite & ((squares <= 1) | is_forced)
        factor = maths.exp(maths.log(squares.to(F32) + 1e-20) * (-0.5 / order)).to(self._type) * 0.9
        step = abs(h) * select(is_finite & (factor > 0.2), lang.minimum(factor, 6), 0.2)
        was_cut = is_taken & (factor >= 1) & lang.is_finite(self._step.value)
        self._step.value = select(was_cut, lang.maximum(step, self._step.value), step)
        self._peak.value = select(is_taken, peak, self._peak.value)
        self._steps_left.value = select(is_forced & ~is_finite, 0, self._steps_left.value)
        return is_taken

    def _explicit(self, time: Value, after: Value, is_forced: Value) -> None:
        system, y, h = self.system, _get(self.y), after - time
        slopes, points = [_get(self.rates)], []
        for node, weights in zip(_NODES, _WEIGHTS, strict=True):
            points.append([x + h * slope for x, slope in zip(y, _combined(weights, slopes), strict=True)])
            slopes.append(system.rates(after if node == 1 else time + h * node, points[-1]))
        errors = [h * slope for slope in _combined(_ERROR, slopes)]
        with lang.when(self._judged(h, points[-1], errors, 5, is_forced)):
            _set([*self.y, *self.rates, self.time], [*points[-1], *slopes[-1], after])
            rise, run = (
                functools.reduce(operator.add, (d * d for d in system.values(_combined((1, -1), each[-2:]))))
                for each in (slopes, points)
            )
            is_at_edge = (rise * (h * h) > run * 6.25) & (abs(self._end - after) > abs(h) * _STEPS_TO_BEAR)
            self._stiffness.value = lang.maximum(self._stiffness.value + is_at_edge.to(I32) * 2 - 1, 0)

    def _implicit(self, time: Value, after: Value, is_forced: Value) -> None:
        system, y, h = self.system, _get(self.y), after - time
        jacobian = system.jacobian(time, y)
        change, errors = ([Var(0, self._type) for _ in each] for each in (y, system.states))
        for count in lang.count(1, _ORDER + 1):
            short = h / count.to(self._type)
            solve = solver(
                [[(i == j) - short * x for j, x in enumerate(row)] for i, row in enumerate(jacobian)], select
            )
            moved = [Var(0, self._type) for _ in y]
            for k in lang.count(1, count + 1):
                rates = system.rates(time + short * k.to(self._type), _combined((1, 1), [y, _get(moved)]))
                _set(moved, [x + short * d for x, d in zip(_get(moved), system.by_key(solve, rates), strict=True)])
            weight = error = lang.constant(0, self._type)
            for n, (best, second) in enumerate(zip(_extrapolation(1), _extrapolation(2), strict=True), 1):
                weight, error = select(count == n, best, weight), select(count == n, best - second, error)
            _set(change, [x + weight * d for x, d in zip(_get(change), _get(moved), strict=True)])
            _set(errors, [x + error * d for x, d in zip(_get(errors), system.values(_get(moved)), strict=True)])
        new = _combined((1, 1), [y, _get(change)])
        with lang.when(self._judged(h, new, system.flat([Dual(x, {}) for x in _get(errors)]), _ORDER, is_forced)):
            _set([*self.y, self.time], [*new, after])


def integrate(e: Evaluator, place: int) -> dict[int, Any]:
    """The states at the output times."""
    (_, turn, time), entries = e.steps[place][:3], entries_of(e.steps[place])
    count = e.value(e.steps[turn][2])
    with e.binding({turn: lang.maximum(count - 1, 0)}):
        end = e.value(time)
    integrator, results = _Integrator(e, place, end), {}
    system, wanted = (
        integrator.system,
        {step[3]: step[1] for step in e.steps if step[0] == "history" and step[2] == place},
    )
    for entry, keys in zip(entries, system.keys, strict=True):
        if (name := name_of(e.steps, entry)) in wanted:
            results[name] = e.with_channels_for(entry, wanted[name], keys)
    for (index,) in e.each_turn([turn], next(iter(results.values())).lengths):
        target = e.get(time)
        integrator.advance(lang.no_fuse(target.value))  # or the time that is left would never be zero
        y, has_arrived = _get(integrator.y), integrator.time.value == target.value
        if target.tangents:
            y = system.moved(y, system.rates(target.value, y), target, 1)
        for entry, dual, keys in zip(entries, system.duals(y), system.keys, strict=True):
            if (memory := results.get(name_of(e.steps, entry))) is not None:
                memory.store(index, dual._replace(value=select(has_arrived, dual.value, math.nan)).numbers(keys))
    return results
