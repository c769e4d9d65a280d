"""The outer solver, which steps the shared parameters. Before each of its passes, every fit has found its own.

    add_up_fits    the fits' `Coupling`s, in a fixed order
    step_shared    `Solver` on those sums
    move_fits      each fit's next start: where it ended, moved as its `response` to the step predicts
    finish_fits    the coupling goes into every fit's errors

Only converged fits take part. Two costs are compared over those that took part in both passes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .... import _lang as lang
from ...._lang import F32, I8, I32, I64, U8, Value, Var, maths, select
from ...._status import Status
from ...maths.linear import add_up, dot
from ...maths.problem import Accuracy, NormalEquations, Problem, SharedNumbers, Vector
from ...maths.solver import Phase, Solver, assign, values
from ...plan import Plan
from ..algebra.in_registers import InRegisters
from ..spec import Options, OutputSpec, Source
from .coupling import LARGEST_INFLATION, Coupling
from .priors import Priors

# Before the `Coupling`: the fits that take part, their dof, those that did before, those lost, and the fall. Then the
# squared rounding of the fits that show nothing else and its square, and the cost and dof of those that show noise.
_TOTALS = 9
_NOISY = 1e4  # times its squared rounding is the least cost of such a fit
_LAST_STEP = 1e4  # times the tolerance is what such a step may gain, which keeps the errors' linearisation near
_MOST_REPEATS = 3  # of the last pass, for fits that were lost in it and may succeed from their own start
# Fits that fail in one pass and succeed in the next move the minimum about. After so many passes that lost some, it is
# found once a step would gain less than this share of the noise's variance: a fifth of a standard error.
_FLICKERS, _BLUR = 3, 0.04


class Outer(NamedTuple):
    """What these kernels are specialised on. They compute in `type`."""

    options: Options
    wanted: OutputSpec
    size: int
    type: np.dtype

    @property
    def sums(self) -> int:
        return _TOTALS + Coupling.length(len(self.options.shared))

    @property
    def state_length(self) -> int:
        return sum(Solver.lengths(len(self.options.shared))) + 2

    @property
    def verdict_length(self) -> int:
        return 4 + (count := len(self.options.shared)) * (2 + count)

    @property
    def kept_length(self) -> int:
        """Of a fit, from the last pass that was accepted: its cost, its parameters and its response. Then a flag."""
        return 2 + self.size * (1 + len(self.options.shared))


class _Verdict(NamedTuple):
    """What a step tells the fits."""

    is_accepted: Value
    status: Value
    spread: Value  # the variance of the noise, if it is not known
    prior_share: Value
    trial: Vector  # or, at the end, the result
    at_bound: Vector
    inverse: list[Vector]

    def store(self, outer: Outer) -> None:
        flat = [*self[:4], *self.trial, *self.at_bound, *(entry for row in self.inverse for entry in row)]
        for k, value in enumerate(flat):
            lang.buffer("verdict", outer.type)[k] = value.to(outer.type)  # type: ignore[attr-defined]

    @classmethod
    def load(cls, outer: Outer) -> "_Verdict":
        flat, count = (
            [lang.buffer("verdict", outer.type)[k] for k in range(outer.verdict_length)],
            len(outer.options.shared),
        )
        trial, at_bound, *inverse = (flat[first : first + count] for first in range(4, len(flat), count))
        return cls(flat[0] != 0, flat[1].to(I32), flat[2], flat[3], trial, [flag != 0 for flag in at_bound], inverse)


class _Reduced(Problem):
    """The cost as a function of the shared parameters alone. It is as exact as the fits that add up to it."""

    def accuracy(self, type: lang.Type) -> Accuracy:
        return Accuracy(error := lang.scalar("inner_error", type), error)


class _OuterSolver(Solver):
    """A pass is dear. So the last step needs none if the gains shrink so fast that it will leave next to nothing."""

    blur: Value  # a gain below this is none

    def _verdict(self, normal: NormalEquations, gain: Value, size: Value) -> Value:
        shrinking, ending = gain / self.last_gain.value, super()._verdict(normal, gain, size)
        ending = select(gain < self.blur, Phase.CONVERGED, ending)
        if self._lower:
            return ending
        tolerated = lang.scalar("tol", gain.type) * normal.cost
        is_last = (shrinking > 0) & (gain * shrinking <= tolerated) & (gain <= _LAST_STEP * tolerated)
        return select(is_last, Phase.CONVERGED, ending)


class _Fit:
    """One fit's places in the arrays."""

    def __init__(self, outer: Outer, fit: Value) -> None:
        self._outer, self.fit, self._count = outer, fit.to(I64), len(outer.options.shared)
        self._kept = lang.buffer("kept", outer.wanted.type)

    def result(self, name: str, length: int = 1, k: lang.Operand = 0) -> Value:
        return lang.buffer(name, self._outer.wanted.type)[self.fit * length + k]

    def put(self, name: str, length: int, k: lang.Operand, value: Value) -> None:
        lang.buffer(name, self._outer.wanted.type)[self.fit * length + k] = value.to(self._outer.wanted.type)

    def coupling(self) -> Vector:
        length = Coupling.length(self._count)
        return [self.result("coupling", length, k) for k in range(length)]

    def response(self, a: int, j: lang.Operand) -> Value:
        return self.result("response", self._count * self._outer.size, j + a * self._outer.size)

    @property
    def takes_part(self) -> Value:
        return lang.buffer("status", I8)[self.fit].to(I32) == Status.CONVERGED

    def kept(self, k: int) -> Value:
        return self._kept[lang.scalar("fits", I32).to(I64) * k + self.fit]

    def keep(self, k: int, value: Value) -> None:
        self._kept[lang.scalar("fits", I32).to(I64) * k + self.fit] = value


def _each_fit(outer: Outer) -> Iterator[_Fit]:
    """Each group takes a run of them."""
    fits, lanes = lang.scalar("fits", I32), lang.Team().size
    each = ((fits - 1) // (lang.groups() * lanes) + 1) * lanes
    for fit in lang.Team().share(lang.minimum(fits, each * (lang.group() + 1)), each * lang.group()):
        yield _Fit(outer, fit)


def add_up_fits(outer: Outer) -> None:
    type, is_first = outer.type, lang.scalar("passes", I32) == 0
    sums = [Var(0, type) for _ in range(outer.sums)]
    for fit in _each_fit(outer):
        is_in, row = fit.takes_part, [entry.to(type) for entry in fit.coupling()]
        earlier = fit.kept(0).to(type)
        was_in = ~is_first & ~lang.is_nan(earlier)
        dof = lang.buffer("dof", outer.wanted.count_type)[fit.fit].to(type)
        totals = [is_in.to(type), select(is_in, dof, 0), was_in.to(type), (was_in & ~is_in).to(type)]
        totals.append(select(was_in & is_in, earlier - row[0], 0))
        rounding = row[1] * (error := lang.scalar("inner_error", type)) * error
        is_exact, is_noisy = is_in & (row[0] <= rounding), is_in & (row[0] > _NOISY * rounding)
        totals += [rounding := select(is_exact, rounding, 0), rounding * rounding]
        totals += [select(is_noisy, row[0], 0), select(is_noisy, dof, 0)]
        for total, entry in zip(sums, [*totals, *(select(is_in, entry, 0) for entry in row)], strict=True):
            total.value += entry
    found = lang.Team().sum(values(sums))
    with lang.when(lang.Team().is_leader):
        for k, total_of_group in enumerate(found):
            lang.buffer("partials", type)[lang.group() * len(found) + k] = total_of_group


def _rounded(outer: Outer, value: Value) -> Value:
    """As the fits will see it."""
    return value.to(outer.wanted.type).to(outer.type)


def _solver(outer: Outer, algebra: InRegisters) -> tuple[_OuterSolver, Priors]:
    options, shared = outer.options, outer.options.shared

    def number(source: Source) -> Value:
        return SharedNumbers(outer.type)[source.place]

    start = [_rounded(outer, number(options.start[j])) for j in shared]
    lower, upper = ([_rounded(outer, number(options.bounds[j][k])) for j in shared if options.bounds] for k in (0, 1))
    known = {shared.index(j): (number(mean), number(sd)) for j, mean, sd in options.priors if j in shared}
    solver = _OuterSolver(
        _Reduced(), algebra, start, (lower, upper), loss="linear", fixed=(), most_steps=None, leaves_valleys=False,
        priors=lang.constant(len(shared), I32),  # so that it does not count the points; too few are singular
    )  # fmt: skip
    return solver, Priors(known, len(shared), outer.type)


def step_shared(outer: Outer) -> None:
    """One group, whose lanes all take the same step. It leaves `pending` at one if another pass is to follow."""
    type, team, count = outer.type, lang.Team(), len(outer.options.shared)
    sums, epsilon = [Var(0, type) for _ in range(outer.sums)], float(np.finfo(outer.wanted.type).eps)
    for part in team.share(lang.scalar("parts", I32)):
        for k, total in enumerate(sums):
            total.value += lang.buffer("partials", type)[part * len(sums) + k]
    fits, dof, earlier, lost, fall, rounding, squares, noisy_cost, noisy_dof, *row = team.sum(values(sums))
    with lang.when(team.is_leader):
        algebra = InRegisters(count, type, lang.Team(1), Plan(1, 1))
        solver, priors = _solver(outer, algebra)
        repeats, flickers, (vectors, reals, wholes) = Var(0, I32), Var(0, I32), solver.parts()
        state, stored = (
            [*(v for vector in vectors for v in vector), *reals, *wholes, repeats, flickers],
            lang.buffer("outer", type),
        )
        with lang.when(lang.scalar("passes", I32) > 0):
            for k, variable in enumerate(state):
                variable.value = stored[k].to(variable.value.type)

        cost, size, alone, gradient, matrix = Coupling.of_row(row, count)
        diagonal = [lang.maximum(matrix[a][a], epsilon * alone[a]) for a in range(count)]
        matrix = [[*each[:a], diagonal[a], *each[a + 1 :]] for a, each in enumerate(matrix)]
        normal = NormalEquations(cost, gradient, diagonal, matrix, (dof + fits).to(I64), size)
        normal = priors.added_to(normal, algebra, here := values(solver.trial))
        solver.cost.value = cost + fall + priors.cost(values(solver.best))
        spread = select(lang.scalar("known_noise", I32) != 0, 1, select(dof > count, cost / (dof - count), math.nan))
        flickers.value += (lost > 0).to(I32)
        solver.blur = select(flickers.value >= _FLICKERS, spread * (_BLUR * count), 0)
        is_trial = (solver.phase.value == Phase.TRIAL) | (solver.phase.value == Phase.PROBE)
        solver.advance(normal._replace(cost=select(is_trial & (2 * lost > earlier), math.nan, normal.cost)))
        is_accepted = solver.phase.value != Phase.RETURN
        is_accepted &= (solver.phase.value != Phase.STALLING) & ~(is_trial & (solver.phase.value == Phase.PROBE))
        with lang.when((solver.phase.value == Phase.CONVERGED) & (lost > 0) & (repeats.value < _MOST_REPEATS)):
            assign(solver.best, here)
            solver.phase.value, repeats.value = Phase.RETURN, repeats.value + 1
        assign(solver.trial, [_rounded(outer, entry) for entry in values(solver.trial)])
        for k, variable in enumerate(state):
            stored[k] = variable.value.to(type)
        lang.buffer("pending", I32)[0] = solver.is_running.to(I32)

        # The solver's last, small step is left out if it could take a fit's own parameters across their bounds.
        last = here if outer.wanted.at_bound else values(solver.best)
        at_bound = solver.at_bound(last) or [lang.constant(False, lang.BOOL)] * count
        variances, inverse = algebra.factor(normal, [select(flag, math.inf, 0 * fits) for flag in at_bound]).invert()
        error = lang.scalar("inner_error", type)
        limit = lang.minimum(0.1 / (error * error), LARGEST_INFLATION[outer.wanted.type.itemsize])
        is_determined = dot(variances, alone) < lang.maximum(limit, 1e4)
        # The rounding of curves of fill values may drown the others: that of one, or that of all if it hid a gain.
        noise = noisy_cost / noisy_dof
        is_hidden = (squares > 10 * noise * rounding) | (solver.last_gain.value > noise)
        is_determined &= ~((rounding > 10 * noise) & is_hidden)
        for entry, flag in zip(normal.diagonal, at_bound, strict=True):
            is_determined &= (entry > 0) | flag
        failure = Status.ILL_CONDITIONED if outer.wanted.type == F32 else Status.SINGULAR
        status = select(solver.phase.value == Phase.CONVERGED, Status.CONVERGED, lang.constant(Status.MAX_ITER, I32))
        _Verdict(
            is_accepted,
            select(is_determined, status, failure),
            select(is_determined, spread, math.nan),
            priors.cost(last) / fits,
            [select(solver.is_running, new, old) for new, old in zip(values(solver.trial), last, strict=True)],
            at_bound,
            inverse,
        ).store(outer)


def move_fits(outer: Outer) -> None:
    """A start that is NaN sends a fit back to its own: one that failed, or was once moved out of its model's range."""
    verdict, size, shared, type = _Verdict.load(outer), outer.size, outer.options.shared, outer.wanted.type
    flag = outer.kept_length - 1
    for fit in _each_fit(outer):
        has_strayed = lang.buffer("status", I8)[fit.fit].to(I32) == Status.NOT_FINITE
        has_strayed = (has_strayed & verdict.is_accepted & ~lang.is_nan(fit.kept(0))) | (fit.kept(flag) != 0)
        has_strayed &= lang.scalar("passes", I32) > 0
        fit.keep(flag, has_strayed.to(type))
        with lang.when(verdict.is_accepted):
            found = [fit.result("params", size, j) for j in range(size)]
            found += [fit.response(a, j) for a in range(len(shared)) for j in range(size)]
            for k, value in enumerate([select(fit.takes_part, fit.coupling()[0], math.nan), *found]):
                fit.keep(k, value)
        step = [trial.to(type) - fit.kept(1 + j) for trial, j in zip(verdict.trial, shared, strict=True)]
        for j in range(size):
            moved = fit.kept(1 + j) + dot(step, [fit.kept(1 + size * (1 + a) + j) for a in range(len(shared))])
            own = select(lang.is_nan(fit.kept(0)) | has_strayed, math.nan, moved)
            fit.put("warm", size, j, verdict.trial[shared.index(j)] if j in shared else own)


def finish_fits(outer: Outer) -> None:
    """With V a fit's response and S the summed matrix, its covariance is A⁻¹ + VᵀS⁻¹V."""
    verdict, size, shared, type = _Verdict.load(outer), outer.size, outer.options.shared, outer.wanted.type
    inverse, spread = [[entry.to(type) for entry in row] for row in verdict.inverse], verdict.spread.to(type)

    def is_on_bound(j: Value) -> Value:
        return add_up([(flag & (j == k)).to(I32) for flag, k in zip(verdict.at_bound, shared, strict=True)]) > 0

    for fit in _each_fit(outer):
        is_in, has_numbers = fit.takes_part, ~lang.is_nan(fit.result("chi2"))

        def response(j: Value, fit: _Fit = fit) -> Vector:
            return [select(j == k, 1, fit.response(a, j)) for a, k in enumerate(shared)]

        with lang.when(has_numbers):
            old = [fit.result("params", size, j).to(outer.type) for j in shared]
            step = [select(is_in, new - p, 0).to(type) for new, p in zip(verdict.trial, old, strict=True)]
            _, _, _, gradient, matrix = Coupling.of_row(fit.coupling(), len(shared))
            rise = dot(step, [dot(row, step) - 2 * slope for row, slope in zip(matrix, gradient, strict=True)])
            fit.put("chi2", 1, 0, lang.maximum(fit.result("chi2") + select(is_in, rise, 0), 0))
            lang.buffer("n_iter", I32)[fit.fit] = lang.scalar("passes", I32)
            for i in lang.count(0, size):
                own = response(i)
                fit.put("params", size, i, fit.result("params", size, i) + select(is_in, dot(own, step), 0))
                if not outer.wanted.covariance:
                    continue
                half, is_fixed = [dot(row, own) for row in inverse], _is_among(i, outer.options.fixed)
                for j in lang.count(0, i + 1):
                    entry = (fit.result("covariance", size * size, i * size + j) + dot(half, response(j))) * spread
                    entry = select(is_on_bound(i) | is_on_bound(j), math.nan, entry)
                    entry = select(is_fixed | _is_among(j, outer.options.fixed), 0, entry)
                    fit.put("covariance", size * size, i * size + j, entry)
                    fit.put("covariance", size * size, j * size + i, entry)
                    with lang.when(j == i):
                        fit.put("stderr", size, i, maths.sqrt(entry))
            for j, value, flag in zip(shared, verdict.trial, verdict.at_bound, strict=True):  # type: ignore[assignment]
                fit.put("params", size, j, value)
                if outer.wanted.at_bound:
                    lang.buffer("at_bound", U8)[fit.fit * size + j] = flag.to(U8)
        with lang.when(is_in):
            lang.buffer("status", I8)[fit.fit] = verdict.status.to(I8)
            lang.buffer("success", U8)[fit.fit] = (verdict.status == Status.CONVERGED).to(U8)
            if outer.options.priors:
                fit.put("prior_chi2", 1, 0, fit.result("prior_chi2") + verdict.prior_share.to(type))


def _is_among(j: Value, places: tuple[int, ...]) -> Value:
    return add_up([lang.constant(0, I32), *((j == k).to(I32) for k in places)]) > 0
