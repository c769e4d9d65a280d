"""The fitting kernels: one in which a team takes a fit from start to end, and the phases of the whole-device plan."""

from __future__ import annotations

import numpy as np

from .. import _lang as lang
from .._arrays.access import decode, storage_type
from .._lang import I32, I64, Value, Var
from . import shelf
from .algebra import InRegisters, Space, sums_per_pass
from .algebra_on_chip import OnChip
from .losses import weighed
from .points import Points, batch_offset
from .problem import Normal, Rows, Vector
from .report import Outputs, report
from .slots import Tasks, append, fit_in, slot_range
from .solver import Phase, Solver, assign, values
from .spec import Spec, Wanted
from .starts import bounds_of, first_parameters, needs_moments


def _space(spec: Spec) -> Space:
    lang.flush_denormals()
    problem, team = spec.attempt.problem, lang.Team(spec.plan.team)
    if spec.plan.matrix_on_chip:
        return OnChip(problem.size, spec.attempt.type, team, spec.plan, problem.rows_per_point)
    return InRegisters(problem.size, spec.attempt.type, team, spec.plan)


def _anchor(spec: Spec, points: Points) -> Vector:
    return points.present_from().x if spec.attempt.problem.needs_anchor else []


def _moments(spec: Spec, anchor: Vector) -> Rows:
    return weighed(spec.attempt.problem.moments(anchor, spec.attempt.type))


def _solver(spec: Spec, space: Space, fit: Value, start: Vector) -> Solver:
    lower, upper = (space.share(side) if side else [] for side in bounds_of(spec, fit))
    return Solver(spec, space, space.share(start), (lower, upper))


def _begin(
    spec: Spec, space: Space, task: Value, points: Points, anchor: Vector, moments: Normal | None
) -> tuple[Vector, Solver]:
    given = first_parameters(spec, space, Tasks(spec.is_scouting).scout(task), points, anchor, moments)
    frame, start = spec.attempt.problem.begin(given, anchor, moments)
    return frame, _solver(spec, space, points.fit, start)


def _rows(spec: Spec, space: Space, frame: Vector, solver: Solver) -> Rows:
    plain = spec.attempt.problem.rows(frame, space.everywhere(values(solver.trial)))
    return weighed(plain, spec.options.loss, spec.options.fixed, solver.softness.value)


class _Kept:
    """Carries normal equations out of the loop that made them."""

    def __init__(self, space: Space, length: int) -> None:
        rows = 0 if space.plan.matrix_on_chip else length
        self._count = Var(0, I64)
        self._vectors = [[Var(0, space.type) for _ in range(n)] for n in (2, length, length, *[length] * rows)]

    @property
    def normal(self) -> Normal:
        (cost, magnitude), gradient, diagonal, *matrix = map(values, self._vectors)
        return Normal(cost, gradient, diagonal, matrix, self._count.value, magnitude)

    @normal.setter
    def normal(self, new: Normal) -> None:
        self._count.value = new.count
        vectors = [[new.cost, new.magnitude], new.gradient, new.diagonal, *new.matrix]
        for variables, vector in zip(self._vectors, vectors, strict=True):
            assign(variables, vector)


def whole_fits(spec: Spec) -> None:
    space, tasks = _space(spec), Tasks(spec.is_scouting)
    for task, is_real in space.team.problems(lang.constant(0, I32), tasks.count):
        points = Points(spec, space.team, tasks.fit(task))
        anchor, moments = _anchor(spec, points), None
        if needs_moments(spec):
            rows = _moments(spec, anchor)
            moments = space.normal(*space.accumulate(points, rows), rows.factors)
        frame, solver = _begin(spec, space, task, points, anchor, moments)
        if spec.plan.shelves:
            shelf.resume(solver, task)
        goes_on = shelf.Patience().lasts if spec.plan.shelves else space.team.anyone
        # A team that has ended, but must stay with its group, repeats its last pass; so the last holds for all.
        last = _Kept(space, len(solver.trial))
        with lang.loop() as go_on_if:
            rows = _rows(spec, space, frame, solver)
            normal = space.normal(*space.accumulate(points, rows), rows.factors)
            solver.advance(normal)
            last.normal = normal
            go_on_if(goes_on(solver.is_running))
        if spec.plan.shelves:
            with lang.when(is_real & solver.is_running & space.team.is_leader):
                shelf.shelve(solver, points.fit)
            is_real &= ~solver.is_running
        report(spec, space, solver, frame, last.normal, task, points, is_real)


def leave_out(wanted: Wanted, size: int, dtype: np.dtype, batch_axes: int) -> None:
    """List the fits that `where` chooses, and mark the others as skipped."""
    for slot, is_real in lang.Team(1).problems(*slot_range()):
        fit = fit_in(slot)
        flag = decode(lang.buffer("where", storage_type(dtype))[batch_offset("where", batch_axes, fit)], dtype)
        is_chosen = flag.to(lang.BOOL)
        with lang.when(is_real & is_chosen):
            append("chosen", fit)
        with lang.when(is_real & ~is_chosen):
            Outputs(wanted, size, fit).skipped()


def state_sizes(spec: Spec) -> tuple[int, int]:
    """How many floats and integers the whole-device plan keeps for a fit between phases."""
    problem = spec.attempt.problem
    return Solver.VECTORS * problem.size + Solver.NUMBERS + problem.frame_size, Solver.INTEGERS


class _Stored:
    """The state and the partial sums of the launch's `place`-th task, in device memory."""

    def __init__(self, spec: Spec, space: Space, place: Value) -> None:
        self._spec, self._space = spec, space
        self._tasks, self.task = Tasks(spec.is_scouting), place
        self.exists = place < self._tasks.count
        floats, integers = state_sizes(spec)
        self._floats, self._floats_at = lang.buffer("state", space.type), place.to(I64) * floats
        self._integers, self._integers_at = lang.buffer("integers", I32), place * integers
        self.segments = lang.scalar("segments", I32)
        self._first_segment = place.to(I64) * self.segments
        self._partials, self._counts = lang.buffer("partials", space.type), lang.buffer("counts", I64)

    @property
    def fit(self) -> Value:
        return self._tasks.fit(self.task)

    @property
    def is_running(self) -> Value:
        return self._integers.get(self._integers_at, self.exists, Phase.CONVERGED) < Phase.CONVERGED

    def save(self, frame: Vector, solver: Solver) -> None:
        space, at = self._space, self._floats_at
        lang.barrier()  # all lanes have loaded the old state
        for vector in solver.vectors:
            space.each(values(vector), lambda j, entry, at=at: self._floats.__setitem__(at + j, entry))  # type: ignore[misc]
            at += space.size
        with lang.when(space.team.is_leader):
            for k, value in enumerate([*values(solver.numbers), *frame]):
                self._floats[at + k] = value
            for k, value in enumerate(values(solver.integers)):
                self._integers[self._integers_at + k] = value

    def load(self) -> tuple[Vector, Solver]:
        space, at = self._space, self._floats_at
        solver = _solver(self._spec, space, self.fit, [lang.constant(0, space.type)] * space.size)
        for vector in solver.vectors:
            assign(vector, space.gather(lambda j, at=at: self._floats[at + j]))  # type: ignore[misc]
            at += space.size
        numbers = [self._floats[at + k] for k in range(Solver.NUMBERS + self._spec.attempt.problem.frame_size)]
        assign(solver.numbers, numbers[: Solver.NUMBERS])
        assign(solver.integers, [self._integers[self._integers_at + k] for k in range(Solver.INTEGERS)])
        return numbers[Solver.NUMBERS :], solver

    def save_sums(self, segment: Value, count: Value, sums: Vector) -> None:
        place = self._first_segment + segment
        self._space.save(sums, self._partials, place * sums_per_pass(self._space.size))
        with lang.when(self._space.team.is_leader):
            self._counts[place] = count

    def normal(self, rows: Rows) -> Normal:
        space, count = self._space, Var(0, I64)
        for segment in space.team.share(self.segments):
            count.value += self._counts[self._first_segment + segment]
        sums = space.combine(self._partials, self._first_segment * sums_per_pass(space.size), self.segments)
        return space.normal(space.team.sum([count.value])[0], sums, rows.factors)


def sum_segments(spec: Spec, of_moments: bool) -> None:
    """Each group takes one segment of one fit."""
    space, segments = _space(spec), lang.scalar("segments", I32)
    stored, segment = _Stored(spec, space, lang.group() // segments), lang.group() % segments
    with lang.when(stored.exists if of_moments else stored.is_running):
        points = Points(spec, space.team, stored.fit, (segment, segments))
        rows = _moments(spec, _anchor(spec, points)) if of_moments else _rows(spec, space, *stored.load())
        stored.save_sums(segment, *space.accumulate(points, rows))


def begin_fits(spec: Spec) -> None:
    space = _space(spec)
    stored = _Stored(spec, space, lang.group())
    with lang.when(stored.exists):
        points = Points(spec, space.team, stored.fit)
        anchor = _anchor(spec, points)
        moments = stored.normal(_moments(spec, anchor)) if needs_moments(spec) else None
        stored.save(*_begin(spec, space, stored.task, points, anchor, moments))
        with lang.when(space.team.is_leader):
            lang.buffer("pending", I32).atomic_add(0, 1)


def take_steps(spec: Spec) -> None:
    space = _space(spec)
    stored = _Stored(spec, space, lang.group())
    with lang.when(stored.is_running):
        frame, solver = stored.load()
        normal = stored.normal(_rows(spec, space, frame, solver))
        solver.advance(normal)
        stored.save(frame, solver)
        with lang.when(~solver.is_running):
            points = Points(spec, space.team, stored.fit)
            report(spec, space, solver, frame, normal, stored.task, points, lang.constant(True, lang.BOOL))
            with lang.when(space.team.is_leader):
                lang.buffer("pending", I32).atomic_add(0, -1)
