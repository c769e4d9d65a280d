"""A start for a sum of peaks and the ground beneath them, whatever the order of its terms.

The ground is fitted first. Peaks are then put, one by one, on the strongest bump in the residuals, and after each a few
Gauss-Newton steps move everything together. While something is left unexplained, or a peak is doubtful, the weakest
peaks are tried elsewhere: on the strongest bump, as one half of another peak, or as the broad foot of another.
"""

import functools
import math
import operator

from .... import _lang as lang
from ...._lang import BOOL, F32, I32, Value, Var, maths, select
from ...._sizes import power_below
from ...maths.linear import add_up
from ...maths.losses import ROBUST
from ...maths.models.terms import Terms
from ...maths.problem import Linearisation, NormalEquations, Point, Row, Vector
from ...maths.solver import assign, values
from ...plan import BLOCK_STEPS, Plan
from ..algebra.base import Summing
from ..algebra.gram import PrivateGram
from ..algebra.in_registers import InRegisters
from ..algebra.on_chip import OnChip
from ..points import Points
from ..spec import KernelSpec
from .peak_numbering import numbered
from .sketch import Bump, Sketch
from .stand_ins import StandIns, limits, within

_OUTLYING = 1.5**2  # the square of the residual at which outliers begin, in units of the noise
_EARLY_PASSES, _PASSES = 3, 12  # at most, after a move: while peaks are still to come, and with all in place
_MIXED_PASSES = 30  # the same, where the peaks' shapes are free: these settle last, and decide which term is which
_MARGIN = 0.03  # of the span, by which a bump may miss the place that the user gave


def search(spec: KernelSpec, team: lang.Team, points: Points, terms: Terms, starts: Vector) -> Vector:
    """Every parameter of the model. Of `starts`, only those of `terms.others` count."""
    target = lang.target()
    room = min(4096 if target.is_cpu else 1024, power_below(target.on_chip_bytes // 64))
    sketch = Sketch(spec, team, points, 2 * BLOCK_STEPS if spec.plan.points_on_chip else max(room, team.size))
    model = StandIns(spec, points.fit, sketch, terms, starts)
    p = _Search(spec, points.fit, team, sketch, model, terms).run()
    found = model.ground(p) | numbered(spec, points.fit, sketch, terms, model.each_peak(p))
    return [found.get(j, lang.constant(0, spec.attempt.type)) for j in range(len(starts))]


def _either(condition: Value, a: Vector, b: Vector) -> Vector:
    return [select(condition, p, q) for p, q in zip(a, b, strict=True)]


def _assign_if(condition: Value, variables: list[Var], new: Vector) -> None:
    assign(variables, _either(condition, new, values(variables)))


def _least(keys: Vector) -> tuple[Value, Value]:
    """The smallest, and its first place."""
    least, place = keys[0], lang.constant(0, I32)
    for k, key in enumerate(keys[1:], 1):
        least, place = lang.minimum(least, key), select(key < least, k, place)
    return least, place


def _chosen(place: Value, rows: list[Vector]) -> Vector:
    return [
        add_up([select(place == k, entry, 0) for k, entry in enumerate(column)]) for column in zip(*rows, strict=True)
    ]


def _softened(rows: Linearisation, side: Value, on_both_sides: Value | bool, point: Point) -> list[Row]:
    """Cauchy's loss for residuals on that side, which may be peaks yet to come."""
    (row,) = rows.at(point)
    square, is_soft = row.residual * row.residual, (row.residual * side > 0) | on_both_sides
    total = select(is_soft, 1 + square * (1 / _OUTLYING), 1)
    return [row.times(maths.rsqrt(total))._replace(cost=select(is_soft, _OUTLYING * maths.log(total), square))]


class _InMemory(OnChip):
    def __init__(self, size: int, team: lang.Team, plan: Plan) -> None:
        super().__init__(size, F32, team, plan, 1)
        if team.size == 1:  # on any device
            self._gram = PrivateGram(team, F32, size + 1, 1)


class _Search:
    """Lanes that take a fit each stay together, so what a fit does not want is done and then ignored."""

    def __init__(
        self, spec: KernelSpec, fit: Value, team: lang.Team, sketch: Sketch, model: StandIns, terms: Terms
    ) -> None:
        self._team, self._sketch, self._model, self._is_robust = team, sketch, model, spec.options.loss in ROBUST
        self._count, self._points, plan = len(terms.peaks), sketch.count.to(F32), Plan(spec.plan.lanes, team.size)
        self._algebra: Summing = (
            InRegisters(model.size, F32, team, plan) if model.size < 10 else _InMemory(model.size, team, plan)
        )
        heights, no = [limits(spec, fit, j) for _, j in terms.peaks], lang.constant(False, BOOL)
        self._may_dip = functools.reduce(operator.or_, [low < 0 for low, _ in heights], no)
        self._may_rise = functools.reduce(operator.or_, [high > 0 for _, high in heights], no)
        is_placed = spec.options.bounds or all(spec.options.start[j + 1].kind != "prepared" for _, j in terms.peaks)
        self._windows = [
            [((limit - sketch.low) / sketch.span).to(F32) for limit in limits(spec, fit, j + 1, or_start=True)]
            for _, j in (terms.peaks if is_placed else ())
        ]

    def run(self) -> Vector:
        """Gaps between peaks look like dips. So peaks of any sign come first and then, in doubt, each sign alone."""
        best, lowest = [Var(start, F32) for start in self._model.start()], Var(math.inf, F32)
        zero, is_explained = lang.constant(0, F32), Var(False, BOOL)
        if not self._count:
            return self._descend(values(best), lang.constant(0, I32), zero, lang.constant(True, BOOL))[0]
        for attempt in lang.count(0, 3):
            sign = select(attempt == 0, zero, (3 - 2 * attempt).to(F32))
            is_against = functools.reduce(operator.or_, [best[j].value * sign < 0 for j in self._model.peaks])
            is_along = functools.reduce(operator.or_, [best[j].value * sign > 0 for j in self._model.peaks])
            is_doubtful = is_against & (is_along | ~is_explained.value)
            is_wanted = (attempt == 0) | (is_doubtful & select(sign > 0, self._may_rise, self._may_dip))
            with lang.when(self._team.anyone(is_wanted)):
                p, cost, surplus = self._attempt(sign, is_wanted)
                is_lower = is_wanted & (cost < lowest.value)
                _assign_if(is_lower, [*best, lowest, is_explained], [*p, cost, surplus < 1.5])
        return values(best)

    def _attempt(self, sign: Value, is_wanted: Value) -> tuple[Vector, Value, Value]:
        """With peaks of that sign, unless it is zero. Returns the parameters, the cost, and the score of the
        strongest bump that is left, over what noise alone may score."""
        count, (trial, best) = self._count, ([Var(start, F32) for start in self._model.start()] for _ in range(2))
        lowest, surplus, strengths = Var(math.inf, F32), Var(0, F32), [Var(0, F32) for _ in range(count)]
        move, failures, is_running = Var(0, I32), Var(0, I32), Var(is_wanted)
        tries = min(4, 2 * count - 1)  # and then one as a foot
        with lang.loop() as go_on_if:
            p, cost, found = self._descend(values(trial), lang.minimum(move.value, count), sign, is_running.value)
            is_new, is_built = move.value <= count, move.value >= count
            failures.value = select(is_new | (cost < lowest.value * (1 - 2 / self._points)), 0, failures.value + 1)
            _assign_if(
                is_running.value & (is_new | (cost < lowest.value)), [*best, lowest, *strengths], [*p, cost, *found]
            )
            bump, (least, weakest) = self._strongest(values(best), sign), _least(values(strengths))
            chance = (2 * maths.log(self._points) + 4) * lowest.value / self._points
            surplus.value = select(is_running.value, bump.score / chance, surplus.value)
            is_doubtful = (bump.score > chance) | (least < 4 * chance)
            is_running.value &= ~is_built | (is_doubtful & (failures.value < tries + (count > 1)))
            go_on_if(self._team.anyone(is_running.value) & (move.value < 2 * count + 6))
            # The weakest peak tries the bump, and then half of its neighbour. The next weakest tries the bump, and
            # then half of the bump's neighbour. Where all peaks have one sign, a new one on another's flank halves it.
            _, second = _least([select(weakest == k, math.inf, each.value) for k, each in enumerate(strengths)])
            is_foot = failures.value == tries
            chosen = select(is_built, select((failures.value < 2) | is_foot, weakest, second), move.value)
            reach = select(((failures.value & 1) == 1) | is_foot, math.inf, select(is_built, 0, 1.5 * abs(sign)))
            own = _chosen(chosen, self._model.each_peak(values(best)))[1]
            place = select((failures.value == 1) | is_foot, own, bump.center)
            assign(trial, self._moved(values(best), chosen, bump, place, reach, is_foot))
            move.value += 1
        return values(best), lowest.value, surplus.value

    def _moved(self, p: Vector, chosen: Value, bump: Bump, place: Value, reach: Value, is_foot: Value) -> Vector:
        """With the chosen peak as half or foot of another within `reach` half widths of `place`, else on the bump."""
        model, peaks = self._model, self._model.each_peak(p)
        distance, nearest = _least(
            [
                select((chosen == k) | (height == 0), math.inf, abs(center - place) / width)
                for k, (height, center, width, *_) in enumerate(peaks)
            ]
        )
        is_split, (height, center, width, *shape) = distance < reach, _chosen(nearest, peaks)
        left, right = ([0.8 * height, center + side * width, 0.6 * width, *shape] for side in (-0.55, 0.55))
        even = [lang.constant(0.5, F32)] * len(shape)
        left = _either(is_foot, [0.45 * height, center, 3 * width, *even], left)
        right = _either(is_foot, [0.7 * height, center, 0.35 * width, *even], right)
        new = _either(is_split, left, [bump.height, bump.center, bump.width, lang.constant(0.5, F32)][: model.each])
        moved = p[: model.peaks.start]
        for k, peak in enumerate(peaks):
            moved += _either(chosen == k, new, _either(is_split & (nearest == k), right, peak))
        return moved

    def _strongest(self, p: Vector, sign: Value) -> Bump:
        """Where the user allows a peak; and of that sign, unless it is zero."""
        rows = self._model.rows(p)

        def residual(point: Point) -> Value:
            (row,) = _softened(rows, lang.constant(0, F32), True, point) if self._is_robust else rows.at(point)
            return row.residual if row.cost is None else maths.copysign(maths.sqrt(row.cost), row.residual)

        def is_allowed(first: Value, last: Value, total: Value) -> Value:
            left, right = lang.minimum(first, last) - _MARGIN, lang.maximum(first, last) + _MARGIN
            is_near = [(right >= low) & (left <= high) for low, high in self._windows]
            is_signed = select(total > 0, self._may_rise, self._may_dip) & (total * sign >= 0)
            return is_signed & functools.reduce(operator.or_, is_near) if is_near else is_signed

        bump, weight = self._sketch.strongest(residual, is_allowed)
        mean = bump.height
        if self._is_robust:
            mean = maths.copysign(maths.sqrt(_OUTLYING * (maths.exp(mean * mean / _OUTLYING) - 1)), mean)
        return bump._replace(height=1.3 * mean / weight)

    def _descend(self, start: Vector, active: Value, sign: Value, is_wanted: Value) -> tuple[Vector, Value, Vector]:
        """Move the ground and the first `active` peaks. Returns the parameters, the cost and, once all peaks are
        active, by how much the cost would rise without each."""
        model, algebra, is_whole = self._model, self._algebra, active == self._count
        # The bare ground starts so far off that a robust loss would take its steep end for outliers.
        is_robust = (is_whole | (active > 0)) & self._is_robust
        kept, trial = ([Var(each) for each in model.allowed(start)] for _ in range(2))
        lowest, strengths = Var(math.inf, F32), [Var(0, F32) for _ in model.peaks]
        damping, passes, is_running = Var(1e-3, F32), Var(0, I32), Var(is_wanted)
        with lang.loop() as go_on_if:
            p = values(trial)
            plain, strides = model.rows(p), model.strides(p)
            rows = plain._replace(at=functools.partial(_softened, plain, select(is_whole, 0, sign), is_robust))
            normal = algebra.normal(*algebra.accumulate(self._sketch, rows), rows.factors)
            cholesky = algebra.factor(normal, self._restraint(normal, strides, active, damping.value))
            half = cholesky.forward(normal.gradient)
            gain, step = algebra.totals([each * each for each in half])[0], algebra.everywhere(cholesky.backward(half))
            ahead = [
                a + (d if far is None else within(d, -far, far)) for a, d, far in zip(p, step, strides, strict=True)
            ]
            for j in model.peaks:
                ahead[j] = select(ahead[j] * sign < 0, 0.1 * p[j], ahead[j])
            back = [a + 0.3 * (b - a) for a, b in zip(values(kept), p, strict=True)]
            is_lower = normal.cost < lowest.value
            assign(trial, model.allowed(_either(is_lower, ahead, back)))
            _assign_if(is_running.value & is_lower, [*kept, lowest], [*p, normal.cost])
            with lang.when(is_whole):
                variances = algebra.everywhere(cholesky.invert()[0])
                _assign_if(is_running.value & is_lower, strengths, [p[j] * p[j] / variances[j] for j in model.peaks])
            damping.value = select(is_lower, lang.maximum(damping.value * 0.3, 1e-6), damping.value * 30)
            is_running.value &= ~(is_lower & (gain < normal.cost * select(is_whole, 0.5 / self._points, 0.02)))
            passes.value += 1
            most = select(
                is_whole, _MIXED_PASSES if model.shape is None else _PASSES, lang.constant(_EARLY_PASSES, I32)
            )
            go_on_if(self._team.anyone(is_running.value) & (passes.value < most))
        return values(kept), lowest.value, values(strengths)

    def _restraint(self, normal: NormalEquations, strides: list[Value | None], active: Value, damping: Value) -> Vector:
        """What is added to the diagonal: so much that noise moves no parameter by a whole stride."""
        model, variance = self._model, normal.cost / self._points
        extra = [lang.constant(0, F32) if far is None else 4 * variance / (far * far) for far in strides]
        for j in range(model.peaks.start, model.size):
            extra[j] = select(active > (j - model.peaks.start) // model.each, extra[j], math.inf)
        for j in model.held():
            extra[j] = lang.constant(math.inf, F32)
        return [a + damping * b for a, b in zip(self._algebra.share(extra), normal.diagonal, strict=True)]
