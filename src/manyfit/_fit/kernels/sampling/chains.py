"""The kernels that sample a posterior. A team runs one chain of one fit, and leaves each step in `trace`.

Between launches a chain's state lies in `chain_state`, and its fit's metric in `metrics`. Random numbers are keyed by
the fit's place in the whole call, the chain and the step, so no draw depends on how the work is cut.
"""

import math

from .... import _lang as lang
from ...._expr.in_kernel import evaluate
from ...._lang import I32, I64, U64, Value, Var, maths, select
from ...._lang.random import Stream
from ...maths.hamilton import FIRST_STEP, Dynamics, Place, randoms_for, tuned
from ...maths.linear import Unrolled, add_up
from ...maths.losses import weighed
from ...maths.problem import Matrix, NormalEquations, Vector
from ...maths.solver import assign, values
from ..algebra.base import Summing
from ..fit_list import fit_in, slot_range
from ..knowledge.priors import Priors
from ..passes import algebra_for, plain_rows
from ..points import Points, batch_offset
from ..spec import KernelSpec
from ..starts.first import bounds_of

_RIVAL = 8  # another minimum counts as a mode if it raises -2·log of the posterior by less than this
_TRUST = 3  # the old metric counts as so many draws for each parameter
_BLOCKS = 32  # of random words, for each chain


def free_places(spec: KernelSpec) -> list[int]:
    return [j for j in range(spec.attempt.problem.size) if j not in spec.options.fixed]


class Storage:
    """The arrays of a launch's fits, in which neighbouring fits lie side by side."""

    def __init__(self, spec: KernelSpec) -> None:
        self.first, stop = slot_range()
        self.fits, self.chains = stop - self.first, lang.scalar("chains", I32)
        self._size, self._free, self._type = spec.attempt.problem.size, len(free_places(spec)), spec.attempt.type
        self._pitch = (self.fits * self.chains).to(I64)
        self.states, self.trace = lang.buffer("chain_state", self._type), lang.buffer("trace", self._type)

    def in_state(self, k: int, task: Value) -> Value:
        return self._pitch * k + task

    def in_trace(self, step: Value, j: lang.Operand, task: Value) -> Value:
        return self._pitch * (step.to(I64) * self._size + j) + task

    def _in_metrics(self, i: int, j: int, slot: Value) -> Value:
        return self.fits.to(I64) * (max(i, j) * (max(i, j) + 1) // 2 + min(i, j)) + slot

    def metric(self, slot: Value) -> Matrix:
        places = range(self._free)
        return [[lang.buffer("metrics", self._type)[self._in_metrics(i, j, slot)] for j in places] for i in places]

    def keep_metric(self, slot: Value, lower: Matrix) -> None:
        for i, row in enumerate(lower):
            for j, entry in enumerate(row[: i + 1]):
                lang.buffer("metrics", self._type)[self._in_metrics(i, j, slot)] = entry


class _Density:
    """One fit's posterior. With the noise unknown and integrated out under Jeffreys' prior, it is cost^(-n/2)."""

    def __init__(self, spec: KernelSpec, algebra: Summing, fit: Value) -> None:
        self._spec, self._algebra, self._points = spec, algebra, Points(spec, algebra.team, fit)
        self._priors, self.free, size = Priors.of(spec, fit), free_places(spec), spec.attempt.problem.size
        self.found = [
            lang.buffer("params", spec.wanted.type)[fit.to(I64) * size + j].to(algebra.type) for j in range(size)
        ]
        count = lang.buffer("n_points", spec.wanted.count_type)[fit].to(algebra.type)
        self._count, self._is_known = (
            count * spec.attempt.problem.rows_per_point,
            lang.scalar("absolute_sigma", I32) != 0,
        )
        self.lower, self.upper = ([side[j] for j in self.free if side] for side in bounds_of(spec, fit))

    def whole(self, free: Vector) -> Vector:
        return [free[self.free.index(j)] if j in self.free else p for j, p in enumerate(self.found)]

    def normal(self, free: Vector) -> NormalEquations:
        spec, algebra, parameters = self._spec, self._algebra, self.whole(free)
        rows = weighed(plain_rows(spec, self._points.fit, [], parameters), spec.options.loss, spec.options.fixed)
        normal = algebra.normal(*algebra.accumulate(self._points, rows), rows.factors)
        return self._priors.added_to(normal, algebra, parameters)

    def energy(self, cost: Value) -> Value:
        return 0.5 * select(self._is_known, cost, self._count * maths.log(cost))

    def weight(self, cost: Value) -> Value:
        """One over the noise's variance."""
        return select(self._is_known, 1, self._count / cost)

    def place_at(self, free: Vector) -> Place:
        normal = self.normal(free)
        return Place(free, self.energy(normal.cost), [normal.gradient[j] * self.weight(normal.cost) for j in self.free])


def _modes(spec: KernelSpec, density: _Density, slot: Value) -> tuple[Vector, Vector]:
    """Of the trial starts' minima: the lowest, and the one furthest from it among those that are nearly as low."""
    best, count = [Var(density.found[j]) for j in density.free], lang.scalar("trial_starts", I32)
    if not density.lower:
        return values(best), values(best)
    type, size = spec.attempt.type, spec.attempt.problem.size

    def minimum(k: Value) -> tuple[Value, Vector]:
        task = (slot * count + k).to(I64)
        found = [lang.buffer("tried_params", spec.wanted.type)[task * size + j].to(type) for j in density.free]
        return density.energy(lang.buffer("tried_costs", spec.wanted.type)[task].to(type)), found

    lowest, furthest = Var(math.inf, type), Var(0, type)
    for k in lang.count(0, count):
        energy, found = minimum(k)
        with lang.when(energy < lowest.value - 1e-2):
            lowest.value = energy
            assign(best, found)
    rival = [Var(p) for p in values(best)]
    for k in lang.count(0, count):
        energy, found = minimum(k)
        sides = zip(found, values(best), density.lower, density.upper, strict=True)
        distance = add_up([select(high > low, abs(p - q) / (high - low), 0) for p, q, low, high in sides])
        with lang.when((energy < lowest.value + _RIVAL / 2) & (distance > furthest.value)):
            furthest.value = distance
            assign(rival, found)
    return values(best), values(rival)


def begin_chains(spec: KernelSpec) -> None:
    """The first metric is the covariance at the mode, as narrowed by the bounds. Every other chain goes to a rival."""
    algebra, storage = algebra_for(spec), Storage(spec)
    zero = lang.constant(0, algebra.type)
    for slot, is_real in algebra.team.problems(lang.constant(0, I32), storage.fits):
        density = _Density(spec, algebra, fit_in(storage.first + slot))
        best, rival = _modes(spec, density, slot)
        normal = density.normal(best)
        weight, extra = density.weight(normal.cost), [zero] * len(best)
        for k, (p, low, high) in enumerate(zip(best, density.lower, density.upper, strict=False)):
            slope = select((p <= low) | (p >= high), normal.gradient[density.free[k]] * weight, 0)
            extra[k] = 12 / ((high - low) * (high - low)) + slope * slope
        curvature = [[normal.matrix[i][j] * weight for j in density.free] for i in density.free]
        with lang.when(is_real & algebra.team.is_leader):
            storage.keep_metric(slot, Unrolled(curvature, extra).invert()[1])
            for chain in lang.count(0, storage.chains):
                start = [select((chain & 1) == 0, p, q) for p, q in zip(best, rival, strict=True)]
                state = [*Place(start, zero + math.inf, [zero] * len(best)).flat(), zero + FIRST_STEP]
                for k, value in enumerate(state):
                    storage.states[storage.in_state(k, chain * storage.fits + slot)] = value


def advance_chains(spec: KernelSpec) -> None:
    """The steps from `first_step` to `stop_step`, counted from `round_step`. A row of the trace takes `thinning`."""
    algebra, storage, count = algebra_for(spec), Storage(spec), len(free_places(spec))
    type, team, first_step = algebra.type, algebra.team, lang.scalar("first_step", I32)
    for task, is_real in team.problems(lang.constant(0, I32), storage.fits * storage.chains):
        slot, chain = task % storage.fits, task // storage.fits
        density = _Density(spec, algebra, fit := fit_in(storage.first + slot))
        metric = storage.metric(slot)
        factor = Unrolled(metric, [lang.constant(0, type)] * count).lower()
        factor = [[select(metric[i][i] > 0, entry, 0) for entry in row] for i, row in enumerate(factor)]
        dynamics = Dynamics(density.place_at, factor, density.lower, density.upper, team)
        *flat, length = state = [Var(storage.states[storage.in_state(k, task)]) for k in range(2 * count + 2)]
        thinning = lang.scalar("thinning", I32)
        number = lang.buffer("places", I32)[batch_offset("places", spec.layout.batch_axes, fit)]
        for step in lang.count(first_step, lang.scalar("stop_step", I32)):
            stream = Stream(lang.scalar("seed", U64), purpose=thinning, model=number, step=step)
            blocks = range(math.ceil(randoms_for(count) / 4))
            randoms = [u for block in blocks for u in stream.uniforms(chain * _BLOCKS + block, type)]
            place, likely = dynamics.move(
                Place.of(values(flat)), length.value, randoms[: randoms_for(count)], step == 1
            )
            assign(flat, place.flat())
            length.value = tuned(length.value, likely, lang.scalar("tuning_rate", type))
            whole = density.whole(place.parameters)
            for j, expression in spec.options.ties:
                whole[j] = evaluate(expression, type, whole)
            with lang.when(is_real & team.is_leader):
                for j, value in enumerate(whole):
                    storage.trace[storage.in_trace((step - lang.scalar("round_step", I32)) // thinning, j, task)] = (
                        value
                    )
        lang.barrier()  # all lanes, the spare ones too, have loaded the old state
        with lang.when(is_real & team.is_leader):
            for k, value in enumerate(values(state)):
                storage.states[storage.in_state(k, task)] = value


def retune_metrics(spec: KernelSpec) -> None:
    """From the covariance within each chain, over the trace's first `rows`."""
    storage, free, type, rows = Storage(spec), free_places(spec), spec.attempt.type, lang.scalar("rows", I32)
    for slot, is_real in lang.Team(1).problems(lang.constant(0, I32), storage.fits):
        trust = _TRUST * len(free)
        sums = [[Var(entry * trust) for entry in row[: i + 1]] for i, row in enumerate(storage.metric(slot))]
        for chain in lang.count(0, storage.chains):
            task, means = chain * storage.fits + slot, [Var(0, type) for _ in free]
            for row in lang.count(0, rows):  # by Welford's rule
                offsets = [
                    storage.trace[storage.in_trace(row, j, task)] - m.value for j, m in zip(free, means, strict=True)
                ]
                share = 1 / (row + 1).to(type)
                for i, offset in enumerate(offsets):
                    means[i].value += offset * share
                    for total, other in zip(sums[i], offsets, strict=False):
                        total.value += (offset * (1 - share)) * other
        scale = 1 / (storage.chains * (rows - 1) + trust).to(type)
        lang.barrier()  # the spare lanes have loaded the old metric
        with lang.when(is_real):
            storage.keep_metric(slot, [[total.value * scale for total in row] for row in sums])
