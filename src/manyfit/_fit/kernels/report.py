"""A finished fit's status, errors and results."""

import functools
import math
import operator

import numpy as np

from ... import _lang as lang
from ..._lang import F32, F64, I8, I32, I64, U8, Operand, Value, maths, select
from ..._status import Status
from ..maths.linear import add_up, each_entry, faintest, sandwich
from ..maths.problem import NormalEquations, Vector
from ..maths.solver import Phase, Solver, products, values
from .algebra.base import Summing
from .fit_list import append
from .knowledge.coupling import couple
from .knowledge.priors import Priors
from .labelling import Labelling
from .points import Points, fit_number
from .precision import have_vanished, is_lost_in_float32, is_resolved
from .spec import KernelSpec, OutputSpec
from .starts.first import bounds_of, solvers_fixed

# The sum of the variance inflation factors, trace((JᵀJ)⁻¹·diag(JᵀJ)), multiplies the rounding error of JᵀJ on its way
# into the covariance. Up to these, two digits of the errors are good.
_LARGEST_INFLATION = {4: 2e4, 8: 1e14}
_USUAL_INFLATION = 1e4  # of a sound fit, which even a coarse model is allowed
_DETERMINED = (
    1e-5  # in a singular fit, a parameter whose own inflation is below this share of the limit keeps its error
)


class Outputs:
    """One fit's places in the result arrays."""

    def __init__(self, wanted: OutputSpec, size: int, fit: Value) -> None:
        self._wanted, self._size, self._fit = wanted, size, fit.to(I64)

    def _put(self, name: str, place: Value, value: Value) -> None:
        lang.buffer(name, self._wanted.type)[place] = value.to(self._wanted.type)

    def parameter(self, j: Operand, value: Value) -> None:
        self._put("params", self._fit * self._size + j, value)

    def at_bound(self, j: Operand, flag: Value) -> None:
        lang.buffer("at_bound", U8)[self._fit * self._size + j] = flag.to(U8)

    def error(self, j: Operand, value: Value) -> None:
        self._put("stderr", self._fit * self._size + j, value)

    def covariance(self, i: Operand, j: Operand, value: Value) -> None:
        self._put("covariance", (self._fit * self._size + i) * self._size + j, value)

    def summary(self, status: Value, chi2: Value, count: Value, dof: Value, iterations: Value) -> None:
        counts, fit = self._wanted.count_type, self._fit
        self._put("chi2", fit, chi2)
        lang.buffer("n_points", counts)[fit] = count.to(counts)
        lang.buffer("dof", counts)[fit] = dof.to(counts)
        lang.buffer("n_iter", I32)[fit] = iterations
        lang.buffer("status", I8)[fit] = status.to(I8)
        lang.buffer("success", U8)[fit] = (status == Status.CONVERGED).to(U8)

    def prior_chi2(self, value: Value) -> None:
        self._put("prior_chi2", self._fit, value)

    def skipped(self, has_priors: bool) -> None:
        nothing, zero = lang.constant(math.nan, self._wanted.type), lang.constant(0, I32)
        for j in lang.count(0, self._size):
            self.parameter(j, nothing)
            if self._wanted.at_bound:
                self.at_bound(j, zero)
            if self._wanted.covariance:
                self.error(j, nothing)
                for i in lang.count(0, self._size):
                    self.covariance(j, i, nothing)
        self.summary(lang.constant(Status.SKIPPED, I32), nothing, zero, zero, zero)
        if has_priors:
            self.prior_chi2(nothing)


def _report_trial_start(
    spec: KernelSpec,
    algebra: Summing,
    solver: Solver,
    constants: Vector,
    normal: NormalEquations,
    task: Value,
    is_real: Value,
) -> None:
    problem, type, parameters = spec.attempt.problem, spec.wanted.type, values(solver.best)
    if problem.transforms:
        parameters = problem.answer(constants, parameters, normal, normal.matrix, 0).parameters
    found, place = lang.buffer("tried_params", type), task.to(I64) * problem.reported
    with lang.when(is_real):
        algebra.each(parameters, lambda j, value: found.__setitem__(place + j, value.to(type)))
        with lang.when(algebra.team.is_leader):
            has_numbers = solver.phase.value < Phase.TOO_FEW_POINTS
            lang.buffer("tried_costs", type)[task] = select(has_numbers, solver.cost.value, math.nan).to(type)


class _Errors:
    """Turns entries of (JᵀJ)⁻¹ into errors: zero for a fixed parameter, NaN for one on a bound or a failed fit."""

    def __init__(self, spec: KernelSpec, spread: Value, has_numbers: Value) -> None:
        self._spread, self._none = spread, select(has_numbers, lang.constant(0, spread.type), math.nan)
        self._fixed = spec.options.fixed

    def is_fixed(self, j: Operand) -> Value:
        place = j if isinstance(j, Value) else lang.constant(j, I32)
        return functools.reduce(operator.or_, (place == k for k in self._fixed), lang.constant(False, lang.BOOL))

    def stderr(self, j: Operand, variance: Value, is_held: Value) -> Value:
        value = select(is_held, math.nan, maths.sqrt(variance) * maths.sqrt(self._spread))
        return select(self.is_fixed(j), self._none, value)

    def covariance(self, i: Operand, j: Operand, entry: Value, is_held: Value) -> Value:
        return select(self.is_fixed(i) | self.is_fixed(j), self._none, select(is_held, math.nan, entry * self._spread))


def _is_near_floor(
    spec: KernelSpec, algebra: Summing, normal: NormalEquations, parameters: Vector, fit: Value
) -> Value:
    """Whether floors could help. A background above a hundredth of the counts is not why its fit failed."""
    faint, widths = 1e-2 * maths.sqrt(normal.magnitude / normal.count.to(algebra.type)), sum(spec.options.widths, ())
    is_near = [
        (fit_number(spec, low, fit) == 0) & (~(p > faint) | (j in widths))
        for j, (p, (low, _)) in enumerate(zip(algebra.everywhere(parameters), spec.options.floors, strict=True))
    ]
    return functools.reduce(operator.or_, is_near)


def _bounds_reached(spec: KernelSpec, fit: Value, answer: Vector, by_solver: Vector) -> tuple[Vector, Value]:
    """In the user's terms. Also whether the answer, which may have swapped or mirrored, still suits the bounds."""
    sides = list(zip(answer, *bounds_of(spec, fit), strict=True))
    flags = [((p <= low) | (p >= high)) & (j not in spec.options.fixed) for j, (p, low, high) in enumerate(sides)]
    is_as_held = add_up([flag.to(I32) for flag in flags]) == add_up([flag.to(I32) for flag in by_solver])
    return flags, functools.reduce(operator.and_, [~((p < low) | (p > high)) for p, low, high in sides], is_as_held)


def _undetermined(algebra: Summing, diagonal: Vector, variances: Vector, lacking: Vector, limit: Operand) -> Vector:
    """One for each parameter that has a part in a direction which the data leave open, or has no column; else zero.

    The factor lifts such a direction's pivot to rounding level. That inflates these variances, and leaves the others.
    """
    most = lang.maximum(lang.constant(_DETERMINED, algebra.type) * limit, 100)
    return [
        select(variance * entry < most, absent, 1)
        for variance, entry, absent in zip(variances, diagonal, lacking, strict=True)
    ]


def _is_level(algebra: Summing, normal: NormalEquations, phase: Value, is_held: Vector) -> Value:
    """Whether a fit has reached the floor of its valley, along which a singular one may stall."""
    columns = zip(normal.gradient, normal.diagonal, is_held, strict=True)
    (gain,) = algebra.totals([select((entry > 0) & ~held, slope * slope / entry, 0) for slope, entry, held in columns])
    return (phase == Phase.CONVERGED) | (gain * normal.count.to(gain.type) <= 1e-6 * normal.cost)


def report(
    spec: KernelSpec,
    algebra: Summing,
    solver: Solver,
    constants: Vector,
    normal: NormalEquations,
    task: Value,
    points: Points,
    is_real: Value,
) -> None:
    """`normal` is that of the solver's last trial."""
    if spec.tries_starts:
        _report_trial_start(spec, algebra, solver, constants, normal, task, is_real)
        return
    problem, type, provisional, has_floors, _, is_sample = spec.attempt
    team, options, fit = algebra.team, spec.options, points.fit
    parameters, phase, cost = values(solver.best), solver.phase.value, solver.cost.value
    zero, false = lang.constant(0, type), lang.constant(False, lang.BOOL)
    held = (*solvers_fixed(spec), *options.shared)
    is_fixed = [entry != 0 for entry in algebra.share([lang.constant(j in held, type) for j in range(algebra.size)])]
    at_bound = [flag & ~fixed for flag, fixed in zip(solver.at_bound(parameters), is_fixed, strict=False)]
    at_bound = at_bound if spec.wanted.holds_bounds else []
    is_held = [fixed | flag for fixed, flag in zip(is_fixed, at_bound or [false] * len(is_fixed), strict=True)]
    cholesky = algebra.factor(normal, [select(flag, math.inf, zero) for flag in is_held])
    store_coupling = couple(spec, algebra, normal, cholesky, parameters, cost) if options.shared else None
    variances, inverse = cholesky.invert()
    is_entry = algebra.gather(lambda j: lang.constant(1, type))
    inflation, reach = algebra.totals(
        products(variances, normal.diagonal), products(normal.diagonal, parameters, parameters)
    )
    vanished = have_vanished(algebra, normal, parameters, variances, values(solver.scale), reach)
    is_gone = [flag & (phase == Phase.CONVERGED) for flag in vanished]  # a slow fit is to go on, not to start again
    columns = zip(normal.diagonal, is_held, is_gone, is_entry, strict=True)
    lacking = [select(held | ((entry >= faintest(type)) & ~gone), 0, one) for entry, held, gone, one in columns]
    (missing,) = algebra.totals(lacking)
    limit: Operand = min(_LARGEST_INFLATION[type.itemsize], problem.largest_inflation if provisional else math.inf)
    if (accuracy := problem.accuracy(type)) is not None:  # columns that differ only by their errors are the same
        limit = lang.minimum(lang.maximum(0.1 / (accuracy.slopes * accuracy.slopes), _USUAL_INFLATION), limit)
    could_exist = missing == 0
    is_determined = (inflation < limit) & (has_digits := is_resolved(spec, algebra, points, normal, parameters, reach))
    if provisional and options.floors and options.loss == "poisson" and not spec.layout.has("noise"):
        # Below a background of zero, the model nears zero somewhere. That point's weight then passes for convergence.
        floors = algebra.share([fit_number(spec, low, fit) for low, _ in options.floors])
        is_determined &= algebra.least([p - low for p, low in zip(parameters, floors, strict=True)]) >= 0
    if problem.transforms:
        answer = problem.answer(constants, parameters, normal, inverse, float(np.finfo(spec.wanted.type).eps))
        parameters, inverse = answer.parameters, sandwich(answer.jacobian, inverse)
        variances, could_exist = [row[j] for j, row in enumerate(inverse)], could_exist & answer.exists
        if at_bound:
            at_bound, is_allowed = _bounds_reached(spec, fit, parameters, at_bound)
            could_exist &= is_allowed
    is_determined &= could_exist

    def code(status: Status) -> Value:
        return lang.constant(status, I32)

    undetermined = select(could_exist & (type == F32), Status.ILL_CONDITIONED, code(Status.SINGULAR))
    status = select(
        is_determined, select(phase == Phase.CONVERGED, Status.CONVERGED, code(Status.MAX_ITER)), undetermined
    )
    for failure in (Phase.TOO_FEW_POINTS, Phase.INVALID_INPUT, Phase.NOT_FINITE):
        status = select(phase == failure, Status[failure.name], status)
    has_numbers = phase < Phase.TOO_FEW_POINTS
    dof = lang.maximum(
        normal.count * problem.rows_per_point - (algebra.size - len(options.fixed) - len(options.shared)), 0
    )
    spread = select(lang.scalar("absolute_sigma", I32) != 0, 1, select(dof > 0, cost / dof.to(type), math.nan))
    if type == F64 and (spec.wanted.type == F32 or spec.wanted.is_narrowed) and not problem.transforms:
        is_lost = is_lost_in_float32(algebra, normal, parameters, variances, spread)
        status = select(is_lost & (status == Status.CONVERGED), Status.ILL_CONDITIONED, status)
    if is_sample and not problem.needs_origin:
        # A narrow peak that the sample has missed would be put on its noise.
        doubts = [
            (400 * variance * (cost / dof.to(type)) > p * p) & ~flag
            for p, variance, flag in zip(parameters, variances, is_held, strict=True)
        ]
        status = select(algebra.totals([doubt.to(type) for doubt in doubts])[0] > 0, Status.SINGULAR, status)
    has_errors, lacks_error = is_determined, [flag.to(type) for flag in at_bound]
    if spec.wanted.keeps_errors and not provisional and not options.shared:
        is_open = _undetermined(algebra, problem.users_diagonal(constants, normal), variances, lacking, limit)
        is_partial = (status == Status.SINGULAR) & has_digits & _is_level(algebra, normal, phase, is_held)
        is_partial &= algebra.totals(is_open)[0] > 0
        has_errors |= is_partial
        lacks_error = [
            select(is_partial, flag, 0) + old
            for flag, old in zip(is_open, lacks_error or [zero] * len(is_open), strict=True)
        ]
    errors = _Errors(spec, select(has_numbers & has_errors, spread, math.nan), has_numbers)
    prior_chi2 = Priors.of(spec, fit).cost(algebra.everywhere(values(solver.best))) if options.priors else None
    chi2 = cost if prior_chi2 is None else lang.maximum(cost - prior_chi2, 0)
    labels = Labelling(options, algebra.everywhere(parameters) if options.widths else [], *bounds_of(spec, fit))
    is_near_floor = _is_near_floor(spec, algebra, normal, parameters, fit) if options.floors else false
    flag_of = algebra.lookup(lacks_error) if lacks_error else lambda j: zero  # good until a vector is next shared

    def put(i: Operand, j: Operand, entry: Value) -> None:
        entry = labels.signed(i, labels.signed(j, entry))
        entry = errors.covariance(i, j, entry, flag_of(i) + flag_of(j) > 0 if lacks_error else false)
        out.covariance(labels.place(i), labels.place(j), entry)

    def put_parameter(j: Operand, value: Value) -> None:
        out.parameter(labels.place(j), select(has_numbers, labels.signed(j, value), math.nan))

    def put_error(j: Operand, variance: Value) -> None:
        out.error(labels.place(j), errors.stderr(j, variance, flag_of(j) > 0))

    out = Outputs(spec.wanted, problem.reported, fit)
    with lang.when(is_real & (status == Status.CONVERGED) if has_floors else is_real):
        algebra.each(parameters, put_parameter)
        if spec.wanted.at_bound:
            flags = [flag & has_numbers for flag in at_bound] or [false] * len(parameters)
            algebra.each(flags, lambda j, flag: out.at_bound(labels.place(j), flag))
        if spec.wanted.covariance:
            algebra.each(variances, put_error)
            if problem.transforms:
                each_entry(team, inverse, put)
            else:
                cholesky.each_of_inverse(put)
        if store_coupling is not None:
            store_coupling(fit)
        with lang.when(team.is_leader):
            out.summary(status, select(has_numbers, chi2, math.nan), normal.count, dof, solver.iterations.value)
            if prior_chi2 is not None:
                out.prior_chi2(select(has_numbers, prior_chi2, math.nan))
            if provisional:
                is_sound = is_determined & ((phase == Phase.CONVERGED) | (phase == Phase.OUT_OF_ITERATIONS))
                with lang.when(~is_sound & (phase != Phase.TOO_FEW_POINTS)):
                    append("doubtful", fit)
            elif options.floors and not has_floors:
                with lang.when(has_numbers & (status != Status.CONVERGED) & is_near_floor):
                    append("doubtful", fit)
