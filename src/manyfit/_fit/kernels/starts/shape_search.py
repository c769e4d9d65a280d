"""The start of a shape that no formula gives: a cylinder's or a cone's, and any among outliers.

A team takes a fit and a sample of its points. In each round every lane picks a candidate of its own, and the solver
refines them all at once. The first round's candidates come from the whole sample: for a shape with an axis, each is the
best about one direction. Later rounds are random sample consensus (Fischler and Bolles, 1981): each is the best
through a few minimal sets. They end once the best shape has so many inliers that a better one would have been drawn.
"""

import math
from collections.abc import Callable

from .... import _lang as lang
from ...._lang import F32, I32, U64, Value, Var, maths, select
from ...._lang.random import Stream
from ...maths.losses import ROBUST, weighed
from ...maths.problem import Linearisation, NormalEquations, Point, Vector
from ...maths.shapes.anchored import Anchored, Total
from ...maths.shapes.frames import Axes, cross, minus, unit
from ...maths.shapes.revolution import Cylinder
from ...maths.solver import Phase, Solver, assign, values
from ..algebra.in_registers import InRegisters
from ..fit_list import fit_in, slot_range
from ..interrupts import is_wanted
from ..points import Points, fit_number, prepared_place
from ..spec import KernelSpec
from .first import bounds_of, in_solvers_order, solvers_fixed
from .sample import Sample

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_FEW_POINTS = 24  # so few lie near several shapes, and every candidate is followed to its end
_LEAST_PASSES, MOST_PASSES = 3, 40
_MOST_ROBUST_PASSES = 12
_NEARLY_ALL = 0.95  # a shape with such a share of inliers needs no further rounds
_NEWTON_STEPS = 6  # towards the shape through a minimal set


def sets_per_lane(problem: Anchored) -> int:
    """In one round, of which half of the points being clutter takes a few."""
    return min(max(problem.sets_per_clean_one * 2**problem.least_points // 64, 4), 64)


class _Best:
    """Of the candidates that it is shown, the first with the lowest cost."""

    def __init__(self, otherwise: Vector) -> None:
        self._cost, self._kept = Var(math.inf, F32), [Var(entry) for entry in otherwise]

    def show(self, candidate: Vector, cost: Value) -> None:
        is_lower = cost < self._cost.value
        assign(self._kept, [select(is_lower, *pair) for pair in zip(candidate, values(self._kept), strict=True)])
        self._cost.value = select(is_lower, cost, self._cost.value)

    @property
    def candidate(self) -> Vector:
        return values(self._kept)

    def of_team(self, team: lang.Team) -> Vector:
        is_lowest = self._cost.value == -team.max(-self._cost.value)
        lane = -team.max(select(is_lowest, -team.lane, -team.size))
        return team.sum([select(team.lane == lane, entry, 0) for entry in self.candidate])


class _Search:
    """Candidates are in the user's terms, but in the sample's units."""

    def __init__(self, spec: KernelSpec, team: lang.Team, fit: Value) -> None:
        assert isinstance(spec.attempt.problem, Anchored)
        self._spec, self._team, self._fit, self._problem = spec, team, fit, spec.attempt.problem
        self._sample = Sample(spec, team, Points(spec, team, fit), self._stream(0, 0))
        self._is_robust, self._zero = spec.options.loss in ROBUST, lang.constant(0, F32)
        self._origin = [self._zero] * self._problem.dimensions
        self._limits = [self._to_sample(side) for side in bounds_of(spec, fit)]
        given = [source.kind != "prepared" for source in spec.options.start]
        start = [
            fit_number(spec, source, fit) if is_given else None
            for source, is_given in zip(spec.options.start, given, strict=True)
        ]
        self._given = {j: self._one_to_sample(j, entry) for j, entry in enumerate(start) if entry is not None}

    @staticmethod
    def _stream(purpose: int, step: lang.Operand) -> Stream:
        return Stream(lang.scalar("seed", U64), purpose=purpose, model=0, step=step)

    def _one_to_sample(self, j: int, value: Value) -> Value:
        if j < self._problem.dimensions:
            return ((value - self._sample.centre[j]) / self._sample.scale).to(F32)
        return (value / self._sample.scale if j in self._problem.lengths else value).to(F32)

    def _to_sample(self, vector: Vector) -> Vector:
        return [self._one_to_sample(j, entry) for j, entry in enumerate(vector)]

    def _from_sample(self, candidate: Vector) -> Vector:
        sample, found = self._sample, [entry.to(self._spec.attempt.type) for entry in candidate]
        for j in (*range(self._problem.dimensions), *self._problem.lengths):
            found[j] = found[j] * sample.scale + (sample.centre[j] if j < self._problem.dimensions else 0)
        return found

    def _framed(self, candidate: Vector) -> tuple[Vector, Vector]:
        """The problem's constants and the solver's parameters. The sample's spread is about one."""
        frame, parameters = self._problem.framed(candidate, self._origin)
        return [*frame, self._zero + 1, self._zero + 1], parameters

    def _algebra(self, size: int) -> InRegisters:
        return InRegisters(size, F32, lang.Team(1), self._spec.plan)

    def _sum(self, rows: Linearisation) -> NormalEquations:
        algebra = self._algebra(len(rows.factors))
        return algebra.normal(*algebra.accumulate(self._sample, rows), rows.factors)

    def _over_sample(self, rows: Linearisation) -> NormalEquations:
        return self._sum(weighed(rows))

    def _allowed(self, candidate: Vector) -> Vector:
        """With the fixed values, and within the bounds."""
        for j, limits in enumerate(zip(*self._limits, strict=True)):
            candidate[j] = lang.minimum(lang.maximum(candidate[j], limits[0]), limits[1])
        return [self._given[j] if j in self._spec.options.fixed else entry for j, entry in enumerate(candidate)]

    def _totals(self, candidate: Vector, *terms: Callable[[Value], Value]) -> Vector:
        """Of each point's weighted, squared distance."""
        rows = weighed(self._problem.rows(*self._framed(candidate)))
        totals = [Var(self._zero) for _ in terms]
        for i in lang.count(0, self._sample.length):
            square = sum((row.residual * row.residual for row in rows.at(self._sample.point(i))), self._zero)
            for total, term in zip(totals, terms, strict=True):
                total.value += term(square)
        return values(totals)

    def _from_all_points(self) -> Vector:
        """The first three lanes try a principal axis each. The others share out a spiral over a hemisphere."""
        problem, team = self._problem, self._team
        moments = self._over_sample(problem.moments(self._origin, F32))
        if not isinstance(problem, Cylinder):
            return problem.guess(self._origin, moments)
        axes = Axes(*problem.scatter(self._origin, moments).principal_axes()[1])
        turn = (team.lane - 3).to(F32)
        height, angle = (turn + 0.5) * (1 / (team.size - 3)), turn * _GOLDEN_ANGLE
        across = maths.sqrt(1 - height * height)
        local = [across * maths.cos(angle), across * maths.sin(angle), height]
        direction = axes.to_space([select(team.lane < 3, (team.lane == j).to(F32), local[j]) for j in range(3)])
        return problem.about(direction, self._origin, self._over_sample)

    def _through(self, chosen: list[Point], draws: Vector, k: Value) -> Vector:
        """The shape through a minimal set. An axis is sought from along a chord, across a triangle, or anywhere."""
        problem, origin = self._problem, chosen[0].x

        def total(rows: Linearisation) -> NormalEquations:
            return self._algebra(len(rows.factors)).normal_of(rows, chosen)

        if not isinstance(problem, Cylinder):
            return problem.guess(origin, total(problem.moments(origin, F32)))
        chord = minus(chosen[1].x, origin)
        ways = zip(chord, cross(chord, minus(chosen[2].x, origin)), draws, strict=True)
        direction = unit([select(k % 4 == 0, a, select(k % 4 == 1, b, c - 0.5)) for a, b, c in ways])
        return self._by_newton(problem.about(direction, origin, total), total)

    def _by_newton(self, candidate: Vector, total: Total) -> Vector:
        frame, start = self._framed(candidate)
        parameters, algebra = [Var(entry) for entry in start], self._algebra(len(start))
        for _ in lang.count(0, _NEWTON_STEPS):
            normal = total(self._problem.rows(frame, values(parameters)))
            cholesky = algebra.factor(normal, [entry * 1e-5 for entry in normal.diagonal])
            step = cholesky.backward(cholesky.forward(normal.gradient))
            share = maths.rsqrt(1 + 16 * (step[0] * step[0] + step[1] * step[1]))  # no turn of over half a radian
            assign(parameters, [p + share * d for p, d in zip(values(parameters), step, strict=True)])
        return self._problem.unframed(frame, values(parameters))[0]

    def _from_minimal_sets(self, round: Value, otherwise: Vector) -> Vector:
        best, count, size = _Best(otherwise), sets_per_lane(self._problem), self._problem.least_points
        for k in lang.count(0, count):
            stream = self._stream(1, round * count + k)
            draws = [draw for block in range(3) for draw in stream.uniforms(self._team.lane * 3 + block, F32)]
            places = [(draw * self._sample.length.to(F32)).to(I32) for draw in draws[:size]]
            last = lang.maximum(self._sample.length - 1, 0)
            chosen = [self._sample.point(lang.minimum(place, last))._replace(weight=None) for place in places]
            candidate = self._allowed(self._through(chosen, draws[-3:], k))
            # A shape through noisy points is rough, so nearness counts generously.
            closeness = (lambda z: -maths.reciprocal(z + 4)) if self._is_robust else (lambda z: z)
            best.show(candidate, *self._totals(candidate, closeness))
        return best.candidate

    def _refined(self, candidate: Vector) -> tuple[Vector, Value]:
        """With its cost. It goes on while any lane is on its way to a lower cost than the lowest so far."""
        problem, team, loss = self._problem, self._team, "cauchy" if self._is_robust else "linear"
        frame, start = self._framed(candidate)
        fixed, limits = solvers_fixed(self._spec), in_solvers_order(problem, *self._limits)
        algebra, passes = self._algebra(problem.size), Var(0, I32)
        solver = Solver(problem, algebra, start, limits, loss=loss, fixed=fixed, most_steps=None, leaves_valleys=False)
        with lang.loop() as go_on_if:
            rows = problem.rows(frame, values(solver.trial))
            solver.advance(self._sum(weighed(rows, loss, fixed, solver.curvature_floor.value)))
            passes.value += 1
            cost = select(solver.phase.value < Phase.TOO_FEW_POINTS, solver.cost.value, math.inf)
            lowest = -team.max(-cost)
            is_hopeful = (cost == lowest) | (cost - solver.last_gain.value < 0.9 * lowest)
            is_hopeful |= (passes.value < _LEAST_PASSES) | (self._sample.length <= _FEW_POINTS)
            most = _MOST_ROBUST_PASSES if self._is_robust else MOST_PASSES
            go_on_if(team.any(solver.is_running & is_hopeful) & (passes.value < most))
        cost = select(solver.phase.value < Phase.TOO_FEW_POINTS, solver.cost.value, math.inf)
        return problem.unframed(frame, values(solver.best))[0], cost

    def start(self, is_interruptible: bool) -> Vector:
        problem, team, loss = self._problem, self._team, self._spec.options.loss
        first = self._allowed(self._from_all_points())
        first = [select(team.lane == team.size - 1, self._given.get(j, entry), entry) for j, entry in enumerate(first)]
        plain = [self._zero + (j >= problem.dimensions) for j in range(problem.reported)]  # if the points allow none
        best, round, share = _Best([*plain, self._zero]), Var(0, I32), Var(self._zero)
        with lang.loop() as go_on_if:
            picked = [Var(entry) for entry in first]
            if self._spec.options.search == "consensus":
                with lang.when(round.value > 0):
                    assign(picked, self._from_minimal_sets(round.value, first))
            (candidate, cost), inliers = self._refined(values(picked)), self._sample.length.to(F32)
            if self._is_robust:
                cost, inliers = self._totals(candidate, lambda z: ROBUST[loss](z)[0], lambda z: (z < 4).to(F32))
            best.show([*candidate, inliers], cost)
            share.value = best.of_team(team)[-1] / self._sample.length.to(F32)
            sets = (round.value * (team.size * sets_per_lane(problem))).to(F32)
            clean = math.prod([share.value] * problem.least_points, start=sets)  # type: ignore[call-overload]
            is_unsure = (clean < problem.sets_per_clean_one) & (share.value < _NEARLY_ALL)
            is_unsure |= sets < lang.scalar("least_sets", F32)
            if is_interruptible:
                is_unsure &= is_wanted()
            round.value += 1
            go_on_if(team.any(is_unsure & (sets < lang.scalar("most_sets", F32))))
        return self._from_sample(best.of_team(team)[:-1])


def search_shapes(spec: KernelSpec, is_interruptible: bool) -> None:
    """A kernel: each fit's start goes into `prepared`. Its `f_scale` is in units of the user's, "outliers_begin"."""
    lang.flush_denormals()
    team = lang.Team()
    for slot, _ in team.problems(*slot_range()):
        fit = fit_in(slot)
        start = _Search(spec, team, fit).start(is_interruptible)
        with lang.when(team.is_leader):
            for j, value in enumerate(start):
                value = select(lang.is_finite(value), value, 1).to(spec.wanted.type)
                lang.buffer("prepared", spec.wanted.type)[prepared_place(fit, len(start)) + j] = value
