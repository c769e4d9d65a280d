"""The fitting kernels: one in which a team takes a fit from start to end, and the phases of the whole-device plan."""

import numpy as np

from ... import _lang as lang
from ..._arrays.access import decode, storage_type
from ..._lang import I32, I64, Var
from ..maths.problem import NormalEquations
from ..maths.solver import assign, values
from . import deferral, interrupts
from .algebra.base import Summing
from .fit_list import WorkItems, append, fit_in, slot_range
from .passes import algebra_for, begin, moment_rows, origin_of, trial_rows, with_priors
from .points import Points, batch_offset
from .report import Outputs, report
from .spec import KernelSpec, OutputSpec
from .starts.first import needs_moments


class _NormalVars:
    """Carries normal equations out of the loop that made them."""

    def __init__(self, algebra: Summing, length: int) -> None:
        rows = 0 if algebra.plan.matrix_on_chip else length
        self._count = Var(0, I64)
        self._vectors = [[Var(0, algebra.type) for _ in range(n)] for n in (2, length, length, *[length] * rows)]

    @property
    def normal(self) -> NormalEquations:
        (cost, magnitude), gradient, diagonal, *matrix = map(values, self._vectors)
        return NormalEquations(cost, gradient, diagonal, matrix, self._count.value, magnitude)

    @normal.setter
    def normal(self, new: NormalEquations) -> None:
        self._count.value = new.count
        vectors = [[new.cost, new.magnitude], new.gradient, new.diagonal, *new.matrix]
        for variables, vector in zip(self._vectors, vectors, strict=True):
            assign(variables, vector)


def is_interruptible(spec: KernelSpec, target: lang.Target) -> bool:
    """One fit of a whole curve may take minutes, and nobody knows beforehand how many steps its equations will need."""
    return target.is_cpu and spec.attempt.problem.mixes_points


def whole_fits(spec: KernelSpec) -> None:
    algebra, tasks = algebra_for(spec), WorkItems(spec.tries_starts)
    is_wanted = interrupts.is_wanted if is_interruptible(spec, lang.target()) else None
    for task, is_real in algebra.team.problems(lang.constant(0, I32), tasks.count, is_wanted):
        points = Points(spec, algebra.team, tasks.fit(task))
        origin, moments = origin_of(spec, points), None
        if needs_moments(spec):
            rows = moment_rows(spec, origin)
            moments = algebra.normal(*algebra.accumulate(points, rows), rows.factors)
        constants, solver = begin(spec, algebra, task, points, origin, moments)
        if spec.plan.defers:
            deferral.resume(solver, task)
        goes_on = deferral.Idleness().is_bearable if spec.plan.defers else algebra.team.anyone
        # A team that has ended, but must stay with its group, repeats its last pass; so the last holds for all.
        last = _NormalVars(algebra, len(solver.trial))
        with lang.loop() as go_on_if:
            rows = trial_rows(spec, algebra, points.fit, constants, solver)
            normal = algebra.normal(*algebra.accumulate(points, rows), rows.factors)
            normal = with_priors(spec, algebra, points.fit, solver, normal)
            solver.advance(normal)
            last.normal = normal
            go_on_if(goes_on(solver.is_running) & is_wanted() if is_wanted else goes_on(solver.is_running))
        if is_wanted:
            is_real &= is_wanted()  # the list of deferred fits has room only for a few of each group
        if spec.plan.defers:
            with lang.when(is_real & solver.is_running & algebra.team.is_leader):
                deferral.defer(solver, points.fit)
            is_real &= ~solver.is_running
        report(spec, algebra, solver, constants, last.normal, task, points, is_real)


def leave_out(wanted: OutputSpec, size: int, dtype: np.dtype, batch_axes: int, has_priors: bool = False) -> None:
    """List the fits that `where` chooses, and mark the others as skipped."""
    for slot, is_real in lang.Team(1).problems(*slot_range()):
        fit = fit_in(slot)
        flag = decode(lang.buffer("where", storage_type(dtype))[batch_offset("where", batch_axes, fit)], dtype)
        is_chosen = flag.to(lang.BOOL)
        with lang.when(is_real & is_chosen):
            append("chosen", fit)
        with lang.when(is_real & ~is_chosen):
            Outputs(wanted, size, fit).skipped(has_priors)
