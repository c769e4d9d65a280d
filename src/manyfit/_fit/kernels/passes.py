"""The parts of a fit that the kernels of all plans share."""

from typing import Any

from ... import _lang as lang
from ..._lang import Value
from ..maths.losses import weighed
from ..maths.problem import Linearisation, NormalEquations, Vector
from ..maths.solver import Solver, values
from ..maths.valleys import ValleySolver
from .algebra.base import Summing
from .algebra.in_registers import InRegisters
from .algebra.on_chip import OnChip
from .fit_list import WorkItems
from .knowledge.priors import Priors
from .points import Points, in_table
from .spec import KernelSpec
from .starts.first import bounds_of, first_parameters, in_solvers_order, solvers_fixed, where_it_ended


def algebra_for(spec: KernelSpec) -> Summing:
    lang.flush_denormals()
    problem, team = spec.attempt.problem, lang.Team(spec.plan.team)
    if spec.plan.matrix_on_chip:
        return OnChip(problem.size, spec.attempt.type, team, spec.plan, problem.rows_per_point)
    return InRegisters(problem.size, spec.attempt.type, team, spec.plan)


def origin_of(spec: KernelSpec, points: Points) -> Vector:
    return points.present_from().x if spec.attempt.problem.needs_origin else []


def moment_rows(spec: KernelSpec, origin: Vector) -> Linearisation:
    return weighed(spec.attempt.problem.moments(origin, spec.attempt.type))


def solver_class(spec: KernelSpec) -> type[Solver]:
    is_last = not (spec.attempt.provisional or spec.attempt.is_sample or spec.tries_starts)
    return ValleySolver if is_last and spec.attempt.problem.iterates else Solver


def solver_at(spec: KernelSpec, algebra: Summing, fit: Value, start: Vector) -> Solver:
    """A curve's next attempt goes on from where this one ends, so it may take over early. A shape's starts afresh."""
    problem, kind, options, fixed = spec.attempt.problem, solver_class(spec), spec.options, solvers_fixed(spec)
    lower, upper = (algebra.share(side) if side else [] for side in in_solvers_order(problem, *bounds_of(spec, fit)))
    hands_over = spec.attempt.provisional and not (problem.needs_origin or spec.tries_starts)
    most_steps = None if kind is ValleySolver else 30 if hands_over or spec.attempt.is_sample else 100
    settings: dict[str, Any] = {"most_steps": most_steps, "leaves_valleys": hands_over}
    if options.shared:
        settings["shared"], fixed = options.shared, (*fixed, *options.shared)
    if options.priors:
        settings["priors"] = Priors.of(spec, fit).count
    return kind(problem, algebra, algebra.share(start), (lower, upper), loss=options.loss, fixed=fixed, **settings)


def begin(
    spec: KernelSpec, algebra: Summing, task: Value, points: Points, origin: Vector, moments: NormalEquations | None
) -> tuple[Vector, Solver]:
    given = first_parameters(spec, algebra, WorkItems(spec.tries_starts).trial_start(task), points, origin, moments)
    if spec.attempt.resumes is not None:
        given, steps = where_it_ended(spec, points.fit, given)
    constants, start = spec.attempt.problem.begin(given, origin, moments)
    solver = solver_at(spec, algebra, points.fit, start)
    if spec.attempt.resumes is not None and isinstance(solver, ValleySolver):
        solver.go_on_after(steps)
    return constants, solver


def with_priors(
    spec: KernelSpec, algebra: Summing, fit: Value, solver: Solver, normal: NormalEquations
) -> NormalEquations:
    """`normal` is that of all the fit's points, at the solver's trial."""
    return Priors.of(spec, fit).added_to(normal, algebra, values(solver.trial))


def plain_rows(spec: KernelSpec, fit: Value, constants: Vector, parameters: Vector) -> Linearisation:
    problem = spec.attempt.problem
    if problem.mixes_points:
        return problem.rows_with(parameters, lambda table, i: in_table(spec, table, i, fit), spec.plan.team)
    return (problem.rows_for_many if spec.plan.team <= 4 else problem.rows)(constants, parameters)


def trial_rows(spec: KernelSpec, algebra: Summing, fit: Value, constants: Vector, solver: Solver) -> Linearisation:
    plain = plain_rows(spec, fit, constants, algebra.everywhere(values(solver.trial)))
    return weighed(plain, spec.options.loss, solvers_fixed(spec), solver.curvature_floor.value)
