"""Where a fit begins: what the user gave, a guess, or the best of several trial starts."""

import functools
import math

from .... import _lang as lang
from ...._lang import I8, I32, I64, Value, Var, maths, select
from ...._status import Status
from ...maths.losses import weighed
from ...maths.problem import NormalEquations, Problem, Vector
from ...maths.solver import CRAWLING_STEPS
from ..algebra.base import Summing
from ..algebra.in_registers import InRegisters
from ..fit_list import fit_in, slot_range
from ..points import Points, fit_number, prepared_place
from ..spec import KernelSpec

_WIDEST_FACTOR = 6.0  # by which a trial start differs from the given one
_WIDEST_SHIFT = 3.0  # or by how much, if that is zero


def needs_moments(spec: KernelSpec) -> bool:
    return spec.attempt.problem.needs_moments or any(source.kind == "own" for source in spec.options.start)


def bounds_of(spec: KernelSpec, fit: Value) -> tuple[Vector, Vector]:
    lower, upper = ([fit_number(spec, pair[side], fit) for pair in spec.options.bounds] for side in (0, 1))
    return lower, upper


def in_solvers_order(problem: Problem, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
    """Bounds. Those of the solver's parameters that are not the user's have none."""
    if not lower:
        return [], []
    none = lang.constant(math.inf, lower[0].type)
    return [-none if j is None else lower[j] for j in problem.places], [
        none if j is None else upper[j] for j in problem.places
    ]


def solvers_fixed(spec: KernelSpec) -> tuple[int, ...]:
    return tuple(k for k, j in enumerate(spec.attempt.problem.places) if j in spec.options.fixed)


def first_parameters(
    spec: KernelSpec,
    algebra: Summing,
    trial_start: Value,
    points: Points,
    origin: Vector,
    moments: NormalEquations | None,
) -> Vector:
    """In the user's terms, and within the bounds. Bounds that leave no room make the start NaN, which is invalid."""
    fit = points.fit
    options, own = spec.options, spec.attempt.problem.guess(origin, moments) if moments and origin else []
    start = [
        own[j] if source.kind == "own" else fit_number(spec, source, fit) for j, source in enumerate(options.start)
    ]
    for j in sorted(set(range(len(start))) - {*options.fixed}) if options.is_warm else ():
        place, is_warm = fit.to(I64) * len(start) + j, lang.scalar("is_warm", I32) != 0
        warm = lang.buffer("warm", spec.wanted.type).get(place, is_warm, math.nan).to(spec.attempt.type)
        start[j] = select(lang.is_finite(warm), warm, start[j])
    lower, upper = bounds_of(spec, fit)
    for j, *_ in options.widths if spec.attempt.has_floors else ():
        start[j] = select(start[j] < lower[j], -start[j], start[j])
    if spec.tries_starts and spec.attempt.problem.takes_draws:
        draws = [lang.buffer("draws", spec.attempt.type)[trial_start * len(start) + j] for j in range(len(start))]
        others = (
            _through_some_points(spec, algebra, points, draws) if origin else _scattered(start, lower, upper, draws)
        )
        start = [
            old if j in (*options.fixed, *options.shared) else select((trial_start == 0) | (draw < 0), old, new)
            for j, (old, new, draw) in enumerate(zip(start, others, draws, strict=True))
        ]
    for j, (low, high) in enumerate(zip(lower, upper, strict=True)):
        inside = lang.minimum(lang.maximum(start[j], low), high)
        start[j] = select(inside == start[j] if j in options.fixed else low <= high, inside, math.nan)
    return start


def where_it_ended(spec: KernelSpec, fit: Value, start: Vector) -> tuple[Vector, Value]:
    """The results of the attempt before, and its steps on these points, if it ended as this one `resumes`.

    Else `start`, and no steps. A fit that ended soon without converging may have been misled by its precision.
    """
    steps, found, (lower, upper) = lang.buffer("n_iter", I32)[fit], list(start), bounds_of(spec, fit)
    assert spec.attempt.resumes is not None
    is_kept = lang.buffer("status", I8)[fit].to(I32) == spec.attempt.resumes
    if spec.attempt.resumes == Status.CONVERGED:
        steps = lang.constant(0, I32)
    else:
        is_kept &= steps >= CRAWLING_STEPS
    for j in set(range(len(start))) - {*spec.options.fixed, *spec.options.shared}:
        found[j] = lang.buffer("params", spec.wanted.type)[fit.to(I64) * len(start) + j].to(spec.attempt.type)
        found[j] = lang.minimum(lang.maximum(found[j], lower[j]), upper[j]) if lower else found[j]
        is_kept &= lang.is_finite(found[j])
    return [select(is_kept, new, old) for new, old in zip(found, start, strict=True)], select(is_kept, steps, 0)


def _scattered(start: Vector, lower: Vector, upper: Vector, draws: Vector) -> Vector:
    others = []
    for j, (given, draw) in enumerate(zip(start, draws, strict=True)):
        signed = 2 * draw - 1
        other = select(given == 0, signed * _WIDEST_SHIFT, given * maths.exp(signed * math.log(_WIDEST_FACTOR)))
        if lower:
            other = select(lang.is_finite(upper[j] - lower[j]), lower[j] + draw * (upper[j] - lower[j]), other)
        others.append(other)
    return others


def _through_some_points(spec: KernelSpec, algebra: Summing, points: Points, draws: Vector) -> Vector:
    problem = spec.attempt.problem
    assert isinstance(algebra, InRegisters)
    chosen = [points.present_from(draw) for draw in draws[: problem.least_points]]
    return problem.guess(chosen[0].x, algebra.normal_of(weighed(problem.moments(chosen[0].x, algebra.type)), chosen))


def guess_starts(spec: KernelSpec) -> None:
    """A kernel: each fit's guess goes into `prepared`. What is not finite becomes one, the plain default."""
    lang.flush_denormals()
    guess = spec.options.guess
    assert guess is not None
    team, type, size = lang.Team(spec.plan.team), spec.attempt.type, len(spec.options.start)
    for slot, is_real in team.problems(*slot_range()):
        fit = fit_in(slot)
        points = Points(spec, team, fit)
        from .guess import Guess
        from .peak_search import search

        guessed = Guess(guess, type, team, points, functools.partial(search, spec, team, points)).parameters()
        with lang.when(is_real & team.is_leader):
            for j, value in enumerate(guessed):
                start = select(lang.is_finite(value), value, 1).to(spec.wanted.type)
                lang.buffer("prepared", spec.wanted.type)[prepared_place(fit, size) + j] = start


def keep_best_start(type: lang.Type, size: int) -> None:
    """A kernel: where each fit's best trial start ended goes into `prepared`. The earlier wins a near tie."""
    first, stop = slot_range()
    trial_starts, costs = lang.scalar("trial_starts", I32), lang.buffer("tried_costs", type)
    for slot, is_real in lang.Team(1).problems(first, stop):
        leader = (slot - first) * trial_starts
        best, lowest = Var(leader), Var(math.inf, type)
        for trial_start in lang.count(0, trial_starts):
            cost = costs[leader + trial_start]
            is_lower = cost < lowest.value * (1 - 1e-5)
            winner = select(is_lower, leader + trial_start, best.value)
            best.value, lowest.value = winner, select(is_lower, cost, lowest.value)
        place = prepared_place(fit_in(slot), size)
        with lang.when(is_real):
            for j in lang.count(0, size):
                ended = lang.buffer("tried_params", type)[best.value.to(I64) * size + j]
                lang.buffer("prepared", type)[place + j] = ended
