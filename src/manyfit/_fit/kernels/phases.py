"""The phases of the whole-device plan, between which a fit's state lies in device memory."""

from ... import _lang as lang
from ..._lang import I32, I64, Value, Var
from ..maths.linear import sums_per_pass
from ..maths.problem import Linearisation, NormalEquations, Vector
from ..maths.solver import Phase, Solver, assign, values
from .algebra.base import Summing
from .fit_list import WorkItems
from .passes import algebra_for, begin, moment_rows, origin_of, solver_at, solver_class, trial_rows, with_priors
from .points import Points
from .report import report
from .spec import KernelSpec
from .starts.first import needs_moments


def state_sizes(spec: KernelSpec) -> tuple[int, int]:
    """How many floats and integers the whole-device plan keeps for a fit between phases."""
    floats, integers = solver_class(spec).lengths(spec.attempt.problem.size)
    return floats + spec.attempt.problem.constant_count, integers


class _Stored:
    """The state and the partial sums of the launch's `place`-th task, in device memory."""

    def __init__(self, spec: KernelSpec, algebra: Summing, place: Value) -> None:
        self._spec, self.algebra_for = spec, algebra
        self._tasks, self.task = WorkItems(spec.tries_starts), place
        self.exists = place < self._tasks.count
        floats, integers = state_sizes(spec)
        self._floats, self._floats_at = lang.buffer("floats", algebra.type), place.to(I64) * floats
        self._integers, self._integers_at = lang.buffer("integers", I32), place * integers
        self.segments = lang.scalar("segments", I32)
        self._first_segment = place.to(I64) * self.segments
        self._partials, self._counts = lang.buffer("partials", algebra.type), lang.buffer("counts", I64)

    @property
    def fit(self) -> Value:
        return self._tasks.fit(self.task)

    @property
    def is_running(self) -> Value:
        return self._integers.get(self._integers_at, self.exists, Phase.CONVERGED) < Phase.CONVERGED

    def save(self, constants: Vector, solver: Solver) -> None:
        algebra, at = self.algebra_for, self._floats_at
        vectors, reals, wholes = solver.parts()
        lang.barrier()  # all lanes have loaded the old state
        for vector in vectors:
            algebra.each(values(vector), lambda j, entry, at=at: self._floats.__setitem__(at + j, entry))  # type: ignore[misc]
            at += algebra.size
        with lang.when(algebra.team.is_leader):
            for k, value in enumerate([*values(reals), *constants]):
                self._floats[at + k] = value
            for k, value in enumerate(values(wholes)):
                self._integers[self._integers_at + k] = value

    def load(self) -> tuple[Vector, Solver]:
        algebra, at = self.algebra_for, self._floats_at
        solver = solver_at(self._spec, algebra, self.fit, [lang.constant(0, algebra.type)] * algebra.size)
        vectors, reals, wholes = solver.parts()
        for vector in vectors:
            assign(vector, algebra.gather(lambda j, at=at: self._floats[at + j]))  # type: ignore[misc]
            at += algebra.size
        numbers = [self._floats[at + k] for k in range(len(reals) + self._spec.attempt.problem.constant_count)]
        assign(reals, numbers[: len(reals)])
        assign(wholes, [self._integers[self._integers_at + k] for k in range(len(wholes))])
        return numbers[len(reals) :], solver

    def save_sums(self, segment: Value, count: Value, sums: Vector) -> None:
        place = self._first_segment + segment
        self.algebra_for.save(sums, self._partials, place * sums_per_pass(self.algebra_for.size))
        with lang.when(self.algebra_for.team.is_leader):
            self._counts[place] = count

    def normal(self, rows: Linearisation) -> NormalEquations:
        algebra, count = self.algebra_for, Var(0, I64)
        for segment in algebra.team.share(self.segments):
            count.value += self._counts[self._first_segment + segment]
        sums = algebra.combine(self._partials, self._first_segment * sums_per_pass(algebra.size), self.segments)
        return algebra.normal(algebra.team.sum([count.value])[0], sums, rows.factors)


def sum_segments(spec: KernelSpec, of_moments: bool) -> None:
    """Each group takes one segment of one fit."""
    algebra, segments = algebra_for(spec), lang.scalar("segments", I32)
    stored, segment = _Stored(spec, algebra, lang.group() // segments), lang.group() % segments
    with lang.when(stored.exists if of_moments else stored.is_running):
        points = Points(spec, algebra.team, stored.fit, (segment, segments))
        rows = (
            moment_rows(spec, origin_of(spec, points))
            if of_moments
            else trial_rows(spec, algebra, points.fit, *stored.load())
        )
        stored.save_sums(segment, *algebra.accumulate(points, rows))


def begin_fits(spec: KernelSpec) -> None:
    algebra = algebra_for(spec)
    stored = _Stored(spec, algebra, lang.group())
    with lang.when(stored.exists):
        points = Points(spec, algebra.team, stored.fit)
        origin = origin_of(spec, points)
        moments = stored.normal(moment_rows(spec, origin)) if needs_moments(spec) else None
        stored.save(*begin(spec, algebra, stored.task, points, origin, moments))
        with lang.when(algebra.team.is_leader):
            lang.buffer("pending", I32).atomic_add(0, 1)


def take_steps(spec: KernelSpec) -> None:
    algebra = algebra_for(spec)
    stored = _Stored(spec, algebra, lang.group())
    with lang.when(stored.is_running):
        constants, solver = stored.load()
        normal = stored.normal(trial_rows(spec, algebra, stored.fit, constants, solver))
        normal = with_priors(spec, algebra, stored.fit, solver, normal)
        solver.advance(normal)
        stored.save(constants, solver)
        with lang.when(~solver.is_running):
            points = Points(spec, algebra.team, stored.fit)
            report(spec, algebra, solver, constants, normal, stored.task, points, lang.constant(True, lang.BOOL))
            with lang.when(algebra.team.is_leader):
                lang.buffer("pending", I32).atomic_add(0, -1)
