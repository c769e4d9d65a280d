"""A finished fit's status, errors and results."""

from __future__ import annotations

import math

import numpy as np

from .. import _lang as lang
from .._lang import F32, I8, I32, I64, U8, Operand, Value, maths, select
from .._status import Status
from .algebra import Space, add_up, each_entry, faintest
from .problem import Matrix, Normal, Vector
from .solver import Phase, Solver, products, values
from .spec import Spec, Wanted

# The sum of the variance inflation factors, trace((JᵀJ)⁻¹·diag(JᵀJ)), multiplies the rounding error of JᵀJ on its way
# into the covariance. Up to these, two digits of the errors are good.
_LARGEST_INFLATION = {4: 2e4, 8: 1e14}


class Outputs:
    """One fit's places in the result arrays."""

    def __init__(self, wanted: Wanted, size: int, fit: Value) -> None:
        self._wanted, self._size, self._fit = wanted, size, fit.to(I64)

    def _put(self, name: str, place: Value, value: Value) -> None:
        lang.buffer(name, self._wanted.type)[place] = value.to(self._wanted.type)

    def parameter(self, j: Operand, value: Value) -> None:
        self._put("params", self._fit * self._size + j, value)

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

    def skipped(self) -> None:
        nothing, zero = lang.constant(math.nan, self._wanted.type), lang.constant(0, I32)
        for j in lang.count(0, self._size):
            self.parameter(j, nothing)
            if self._wanted.covariance:
                self.error(j, nothing)
                for i in lang.count(0, self._size):
                    self.covariance(j, i, nothing)
        self.summary(lang.constant(Status.SKIPPED, I32), nothing, zero, zero, zero)


def append(name: str, fit: Value) -> None:
    """Add a fit to a list. The order is left to chance, which no fit's result depends on."""
    lang.buffer(name, I32)[lang.buffer(f"{name}_count", I32).atomic_add(0, 1)] = fit


def _sandwich(outer: Matrix, inner: Matrix) -> Matrix:
    def dot(weights: Vector, vector: Vector) -> Value:
        return add_up([w * entry for w, entry in zip(weights, vector, strict=True) if not w.is_constant(0)])

    half = [[dot(row, column) for column in inner] for row in outer]
    return [[dot(outer[max(i, j)], half[min(i, j)]) for j in range(len(outer))] for i in range(len(outer))]


def _is_resolved(spec: Spec, normal: Normal, reach: Value) -> Value:
    """Whether the model's rounding, which grows with its terms (`reach` is ‖D·p‖²), leaves the cost meaningful."""
    type, magnitude = spec.attempt.type, spec.attempt.problem.magnitude(normal)
    blur = reach * float(np.finfo(type).eps) ** 2
    is_sane = (blur <= 1e-6 * (magnitude + normal.cost)) | (normal.magnitude == 0)
    if type != F32:
        return is_sane
    is_clear = (blur <= 1e-3 * normal.cost) | (reach <= 1e3 * magnitude) if spec.attempt.provisional else is_sane
    return is_clear & (reach + magnitude >= faintest(type))


def report(spec: Spec, space: Space, solver: Solver, frame: Vector, normal: Normal, fit: Value, is_real: Value) -> None:
    """`normal` is that of the solver's last trial."""
    (problem, type, provisional), team, size = spec.attempt, space.team, space.size
    parameters, phase, cost = values(solver.best), solver.phase.value, solver.cost.value
    cholesky = space.factor(normal, [lang.constant(0, type) for _ in parameters])
    variances, inverse = cholesky.invert()
    inflation, columns, reach = space.totals(
        products(variances, normal.diagonal),
        [(entry >= faintest(type)).to(type) for entry in normal.diagonal],
        products(normal.diagonal, parameters, parameters),
    )
    limit = min(_LARGEST_INFLATION[type.itemsize], problem.largest_inflation if provisional else math.inf)
    could_exist = columns == size
    is_determined = (inflation < limit) & _is_resolved(spec, normal, reach)
    if problem.transforms:
        answer = problem.answer(frame, parameters, normal, inverse, float(np.finfo(spec.wanted.type).eps))
        parameters, inverse, could_exist = (
            answer.parameters,
            _sandwich(answer.jacobian, inverse),
            could_exist & answer.exists,
        )
        variances = [inverse[j][j] for j in range(size)]
    is_determined &= could_exist

    status = select(phase == Phase.CONVERGED, lang.constant(Status.CONVERGED, I32), Status.MAX_ITER)
    status = select(
        is_determined,
        status,
        select(could_exist & (type == F32), Status.ILL_CONDITIONED, lang.constant(Status.SINGULAR, I32)),
    )
    for failure in (Phase.TOO_FEW_POINTS, Phase.INVALID_INPUT, Phase.NOT_FINITE):
        status = select(phase == failure, Status[failure.name], status)
    has_numbers = phase < Phase.TOO_FEW_POINTS
    dof = lang.maximum(normal.count - size, 0)
    spread = select(lang.scalar("absolute_sigma", I32) != 0, 1, select(dof > 0, cost / dof.to(type), math.nan))
    spread = select(has_numbers & is_determined, spread, math.nan)

    out = Outputs(spec.wanted, size, fit)
    with lang.when(is_real):
        space.each([select(has_numbers, entry, math.nan) for entry in parameters], out.parameter)
        if spec.wanted.covariance:
            space.each([maths.sqrt(variance) * maths.sqrt(spread) for variance in variances], out.error)

            def put(i: Operand, j: Operand, entry: Value) -> None:
                out.covariance(i, j, entry * spread)

            if problem.transforms:
                each_entry(team, inverse, put)
            else:
                cholesky.each_of_inverse(put)
        with lang.when(team.is_leader):
            out.summary(status, select(has_numbers, cost, math.nan), normal.count, dof, solver.iterations.value)
            if provisional:
                is_sound = is_determined & ((phase == Phase.CONVERGED) | (phase == Phase.OUT_OF_ITERATIONS))
                with lang.when(~is_sound & (phase != Phase.TOO_FEW_POINTS)):
                    append("doubtful", fit)
