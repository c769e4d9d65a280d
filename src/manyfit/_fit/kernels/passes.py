"""The parts of a fit that the kernels of all plans share."""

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
from .points import Points
from .spec import KernelSpec
from .starts.first import bounds_of, first_parameters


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
    is_last = not (spec.attempt.provisional or spec.tries_starts)
    return ValleySolver if is_last and spec.attempt.problem.iterates else Solver


def solver_at(spec: KernelSpec, algebra: Summing, fit: Value, start: Vector) -> Solver:
    lower, upper = (algebra.share(side) if side else [] for side in bounds_of(spec, fit))
    return solver_class(spec)(
        spec.attempt.problem,
        algebra,
        algebra.share(start),
        (lower, upper),
        loss=spec.options.loss,
        fixed=spec.options.fixed,
        gives_up_early=spec.attempt.provisional or spec.tries_starts,
    )


def begin(
    spec: KernelSpec, algebra: Summing, task: Value, points: Points, origin: Vector, moments: NormalEquations | None
) -> tuple[Vector, Solver]:
    given = first_parameters(spec, algebra, WorkItems(spec.tries_starts).trial_start(task), points, origin, moments)
    constants, start = spec.attempt.problem.begin(given, origin, moments)
    return constants, solver_at(spec, algebra, points.fit, start)


def trial_rows(spec: KernelSpec, algebra: Summing, constants: Vector, solver: Solver) -> Linearisation:
    problem, parameters = spec.attempt.problem, algebra.everywhere(values(solver.trial))
    plain = (problem.rows_for_many if spec.plan.team <= 4 else problem.rows)(constants, parameters)
    return weighed(plain, spec.options.loss, spec.options.fixed, solver.curvature_floor.value)
