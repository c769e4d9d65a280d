"""From a least-squares shape to its minimum zone, or to the inscribed or circumscribed circle.

The first two are sequences of linear programs: the distances are linearised in the shape's pose, the program is solved
within a box, and the box shrinks if the true distances did not follow. Near the answer that converges quadratically.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import _lang as lang
from ..._lang import I8, I32, I64, Value, Var, maths, select
from ..._status import Status
from ..maths.linear import dot
from ..maths.problem import Point, Row, Vector
from ..maths.shapes.anchored import Anchored
from ..maths.shapes.frames import minus
from ..maths.shapes.zones import DualSimplex, EnclosingCircle
from ..maths.solver import assign, values
from .fit_list import fit_in, slot_range
from .points import Points
from .report import Outputs
from .spec import KernelSpec

_MOST_PROGRAMS, _MOST_EXCHANGES = 100, 200
_BOX = 0.25  # at first: of a circle's radius, or of the tangent of half a turn
_TIE_BREAK = 1e-13  # a slope of the objective along the pose, without which exchanges could go round in a circle


class _Extreme(NamedTuple):
    value: Value
    index: Value  # type: ignore[assignment]


class _Zone:
    """One fit. Its team is a lane or the whole group, so all that wait for each other take the same branches."""

    def __init__(self, spec: KernelSpec, team: lang.Team, points: Points, given: Vector) -> None:
        self._spec, self._team, self._points, self._type = spec, team, points, spec.attempt.type
        self._problem, self._epsilon = spec.attempt.problem, float(np.finfo(self._type).eps)
        self._zero, self._anchor = lang.constant(0, self._type), given[: 2 if len(given) < 6 else 3]
        if isinstance(self._problem, Anchored):
            self._frame, start = self._problem.framed(given, self._anchor)
        else:
            self._frame, start = [], [self._zero, self._zero, given[-1]]
        self._parameters, self.steps = [Var(entry) for entry in start], Var(0, I32)
        self.status = Var(Status.CONVERGED, I32)

    def _row(self, point: Point, parameters: Vector | None = None) -> Row:
        """With its factors. A circle is measured from the least-squares centre, which keeps every digit."""
        rows = self._problem.rows(self._frame, parameters or values(self._parameters))
        (row,) = rows.at(point if self._frame else point._replace(x=minus(point.x, self._anchor)))
        return row._replace(parts=[part * factor for part, factor in zip(row.parts, rows.factors, strict=True)])

    def _largest(self, terms: Callable[[Point], Vector], count: int) -> list[_Extreme]:
        """Of each term. Among equals the first point wins."""
        found = [(Var(-math.inf, self._type), Var(0, I32)) for _ in range(count)]
        for i in self._team.share(self._points.length):
            point, counts = self._points.of_index(i)
            for (value, index), term in zip(found, terms(point), strict=True):
                is_larger = counts & (term > value.value)
                value.value, index.value = select(is_larger, term, value.value), select(is_larger, i, index.value)

        def larger(a: Vector, b: Vector) -> Vector:
            is_first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
            return [select(is_first, p, q) for p, q in zip(a, b, strict=True)]

        return [_Extreme(*self._team.reduce([value.value, index.value], larger)) for value, index in found]

    def _range(self, parameters: Vector) -> tuple[Value, Value]:
        """The largest distance and the smallest."""
        high, low = self._largest(lambda point: [d := self._row(point, parameters).residual, -d], 2)
        return high.value, -low.value

    def _goes_on(self, condition: Value) -> Value:
        return condition if self._team.size == 1 else lang.any_lane(condition)

    def _program(self, box: Value, size: Value, tolerance: Value) -> tuple[Vector, Value, Value]:
        """The step of the pose, the cost that it promises, and whether the program was solved.

        The variables are the step in units of the box, and the largest and smallest distance in units of `size`.
        """
        is_zone, free = self._spec.options.zone == "minimum_zone", len(self._parameters) - 1
        one, per_size = self._zero + 1, 1 / size
        objective = [*(_TIE_BREAK * (1 + 0.6 * j) for j in range(free)), 1 if is_zone else _TIE_BREAK, -1]
        simplex = DualSimplex(objective, [*[-one] * free, -16 * one, 16 * one])
        exchanges, is_open = Var(0, I32), Var(True, lang.BOOL)
        with lang.loop() as go_on_if:
            *pose, high, low = simplex.vertex

            def excesses(point: Point) -> Vector:
                row = self._row(point)
                distance = (row.residual - dot(row.parts[:free], [entry * box for entry in pose])) * per_size
                return [distance - high, low - distance]

            above, below = self._largest(excesses, 2)
            is_above = (above.value > below.value) & is_zone
            excess, side = select(is_above, above.value, below.value), select(is_above, one, -one)
            parts = self._row(self._points.of_index(select(is_above, above.index, below.index))[0]).parts[:free]
            row = [
                *(-(side * part * box * per_size) for part in parts),
                -is_above.to(self._type),
                (~is_above).to(self._type),
            ]
            for j, entry in enumerate(pose):
                is_outside = abs(entry) > 1 + 1e-3
                wall = [maths.copysign(one, entry) if k == j else self._zero for k in range(free + 2)]
                row = [select(is_outside, *pair) for pair in zip(wall, row, strict=True)]
                excess = select(is_outside, abs(entry) - 1, excess)
            is_open.value = excess > tolerance * per_size
            go_on_if(self._goes_on(is_open.value & (exchanges.value < _MOST_EXCHANGES)))
            simplex.take(row, excess)
            exchanges.value += 1
        *pose, high, low = simplex.vertex
        return [entry * box for entry in pose], size * (high - low if is_zone else -low), ~is_open.value

    def narrow(self) -> None:
        is_zone = self._spec.options.zone == "minimum_zone"
        (reach,) = self._largest(lambda point: [dot(d := minus(point.x, self._anchor), d)], 1)
        size = maths.sqrt(reach.value)
        tolerance, box = size * (8 * self._epsilon), Var(self._zero + _BOX if self._frame else size * _BOX)
        cost, level, trial = Var(math.inf, self._type), Var(self._zero), [Var(p) for p in values(self._parameters)]
        promised, is_solved = Var(-math.inf, self._type), Var(False, lang.BOOL)
        with lang.loop() as go_on_if:
            high, low = self._range(values(trial))
            new = high - low if is_zone else -low
            is_last = (
                is_solved.value & ~(promised.value < cost.value - 4 * tolerance) & ~(new < cost.value - 4 * tolerance)
            )
            is_lower = new < cost.value
            box.value = select(is_lower, box.value, box.value * 0.25)
            with lang.when(is_lower):
                assign(self._parameters, values(trial))
                cost.value, level.value = new, 0.5 * (high + low) if is_zone else low
            # Points that do not surround a circle let it grow without end.
            is_loose = dot(values(trial[:2]), values(trial[:2])) > (1e12 if is_zone else 1) * reach.value
            is_loose &= is_lower & (not self._frame)
            self.status.value = select(
                is_loose, Status.SINGULAR, select(is_last, Status.CONVERGED, lang.constant(Status.MAX_ITER, I32))
            )
            go_on_if(self._goes_on(~is_last & ~is_loose & (self.steps.value < _MOST_PROGRAMS)))
            step, promised.value, is_solved.value = self._program(box.value, size, tolerance)
            assign(trial[:-1], [p + d for p, d in zip(values(self._parameters), step, strict=False)])
            self.steps.value += 1
        self._parameters[-1].value += level.value
        self._check_size(reach.value)

    def enclose(self) -> None:
        circle, is_open, square = (
            EnclosingCircle(minus(self._points.present_from().x, self._anchor)),
            Var(True, lang.BOOL),
            Var(self._zero),
        )
        with lang.loop() as go_on_if:
            centre = circle.centre
            (far,) = self._largest(lambda point: [dot(d := minus(minus(point.x, self._anchor), centre), d)], 1)
            blur = (far.value + maths.sqrt(far.value * dot(centre, centre))) * (32 * self._epsilon)
            is_open.value, square.value = far.value > circle.squared_radius + blur, far.value
            go_on_if(self._goes_on(is_open.value & (self.steps.value < _MOST_EXCHANGES)))
            circle.take(minus(self._points.of_index(far.index)[0].x, self._anchor))
            self.steps.value += 1
        assign(self._parameters, [*circle.centre, maths.sqrt(square.value)])
        self.status.value = select(is_open.value, Status.MAX_ITER, self.status.value)
        self._check_size(square.value)

    def _check_size(self, square: Value) -> None:
        """The third powers of the distances must not have underflowed, nor the fourth overflowed."""
        limits = np.finfo(self._type)
        least, most = float(limits.tiny / limits.eps) ** (2 / 3), math.sqrt(limits.max) / 4
        self.status.value = select((square > least) & (square < most), self.status.value, Status.NOT_FINITE)

    def chi2(self) -> Value:
        total = Var(self._zero)
        for i in self._team.share(self._points.length):
            point, counts = self._points.of_index(i)
            distance = select(counts, self._row(point).residual, 0)
            total.value += distance * distance
        return self._team.sum([total.value])[0]

    def answer(self) -> Vector:
        *centre, radius = parameters = values(self._parameters)
        if isinstance(self._problem, Anchored):
            return self._problem.unframed(self._frame, parameters)[0]
        return [*(p + q for p, q in zip(self._anchor, centre, strict=True)), radius]


def find_zones(spec: KernelSpec) -> None:
    """A kernel: it replaces the results of the fits that have converged. No zone has errors."""
    team, wanted, size = lang.Team(spec.plan.team), spec.wanted, spec.attempt.problem.reported
    for slot, is_real in team.problems(*slot_range()):
        fit = fit_in(slot)
        points, out, nothing = Points(spec, team, fit), Outputs(wanted, size, fit), lang.constant(math.nan, wanted.type)
        given = [lang.buffer("params", wanted.type)[fit.to(I64) * size + j].to(spec.attempt.type) for j in range(size)]
        has_converged = is_real & (lang.buffer("status", I8)[fit].to(I32) == Status.CONVERGED)
        count, dof = (lang.buffer(name, wanted.count_type)[fit] for name in ("n_points", "dof"))
        team.barrier()  # all have read what the leader is to replace
        with lang.when(has_converged if team.size == 1 else lang.any_lane(has_converged)):
            zone = _Zone(spec, team, points, given)
            zone.enclose() if spec.options.zone == "circumscribed" else zone.narrow()
            chi2 = zone.chi2()
            with lang.when(team.is_leader):
                for j, value in enumerate(zone.answer()):
                    out.parameter(j, value)
                out.summary(zone.status.value, chi2, count, dof, zone.steps.value)
        if wanted.covariance:
            with lang.when(is_real & team.is_leader):
                for row in lang.count(0, size):
                    out.error(row, nothing)
                    for column in lang.count(0, size):
                        out.covariance(row, column, nothing)
