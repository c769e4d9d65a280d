"""What the chains' traces say: moments, thinned draws, split R̂ and the effective sample size."""

import math

from .... import _lang as lang
from ...._lang import I8, I32, I64, U8, Value, Var, maths, select
from ...._status import Status
from ..fit_list import append, fit_in, slot_range
from ..spec import KernelSpec
from ..starts.first import bounds_of
from .chains import Storage

MOST_R_HAT = 1.05
_AMPLE = 0.25  # effective samples for each step; a fit with fewer goes on the list of the slow
_LONGEST_LAG = 400
_SUMMARIES = ("mean", "std", "r_hat", "ess")


def list_sampled(type: lang.Type, size: int, has_draws: bool) -> None:
    """A kernel: list the fits that have parameters, and give the others NaN."""
    for fit, is_real in lang.Team(1).problems(*slot_range()):
        has_numbers, first = lang.buffer("status", I8)[fit].to(I32) < Status.TOO_FEW_POINTS, fit.to(I64) * size
        with lang.when(is_real & has_numbers):
            append("sampled", fit)
        with lang.when(is_real & ~has_numbers):
            lang.buffer("agree", U8)[fit] = 0
            for j in lang.count(0, size):
                for name in _SUMMARIES:
                    lang.buffer(name, type)[first + j] = math.nan
            if has_draws:
                for k in lang.count(0, (draws := lang.scalar("draw_count", I64)) * size):
                    lang.buffer("draws", type)[first * draws + k] = math.nan


class _Series:
    """One parameter of one fit, in all its chains."""

    def __init__(self, storage: Storage, slot: Value, j: Value) -> None:
        self._storage, self._slot, self._j, self._type = storage, slot, j, storage.trace.type
        self._unroll = 4 if lang.target().is_cpu else 16  # a GPU waits for each batch of loads
        self._steps = lang.scalar("rows", I32)
        self.total = (self._steps * storage.chains).to(self._type)

    def at(self, chain: Value, step: Value) -> Value:
        return self._storage.trace[self._storage.in_trace(step, self._j, chain * self._storage.fits + self._slot)]

    def moments(self) -> tuple[Value, Value, Value]:
        """The mean, the variance within the chains' halves, and that between their means."""
        type, half, halves = self._type, self._steps // 2, 2 * self._storage.chains
        mean, between, within = (Var(0, type) for _ in range(3))
        origin = self.at(*[lang.constant(0, I32)] * 2)
        for k in lang.count(0, halves):
            own, squares = Var(0, type), Var(0, type)
            for step in lang.count(0, half, unroll=self._unroll):  # by Welford's rule
                offset = self.at(k // 2, k % 2 * half + step) - origin - own.value
                share = maths.reciprocal((step + 1).to(type))
                own.value, squares.value = own.value + offset * share, squares.value + offset * (1 - share) * offset
            offset, share = own.value - mean.value, 1 / (k + 1).to(type)
            mean.value, between.value = mean.value + offset * share, between.value + offset * (1 - share) * offset
            within.value += squares.value
        return origin + mean.value, within.value / (halves * (half - 1)).to(type), between.value / (halves - 1).to(type)

    def effective(self, variance: Value, between: Value) -> Value:
        """By Geyer's rule: correlations, from the variogram, are summed in pairs while those are positive."""
        type, longest = self._type, lang.minimum(self._steps // 2, _LONGEST_LAG)
        lag, last, time = Var(0, I32), Var(2, type), Var(-1, type)
        with lang.loop() as go_on_if:
            squares, count = Var(0, type), self._steps - lag.value - 1
            for chain in lang.count(0, self._storage.chains):
                previous = Var(self.at(chain, lag.value))
                for step in lang.count(0, count, unroll=self._unroll):
                    here, ahead = self.at(chain, step), self.at(chain, step + lag.value + 1)
                    squares.value += (previous.value - here) * (previous.value - here) + (ahead - here) * (ahead - here)
                    previous.value = ahead
            pair = 2 - squares.value / (2 * variance * (count * self._storage.chains).to(type))
            last.value = select(pair > 0, lang.minimum(pair, last.value), 0)
            time.value, lag.value = time.value + 2 * last.value, lag.value + 2
            # A launch waits for its slowest series, and what is known to need longer chains needs no exact figure.
            last.value = select((lang.scalar("will_extend", I32) != 0) & (time.value * _AMPLE > 1.01), 0, last.value)
            go_on_if(lang.Team(1).anyone(last.value > 0) & (lag.value < longest))
        found = self.total / lang.maximum(time.value, 0.5)
        by_means = (2 * self._storage.chains).to(type) * variance / between
        return select(last.value > 0, lang.minimum(found, by_means), found)


def summarise_chains(spec: KernelSpec, has_draws: bool) -> None:
    """A kernel, with a lane for each parameter of each fit. One that cannot move has no spread, and counts as known."""
    lang.limit_registers(128)  # more than the compiler would take, so that it keeps many loads in flight
    storage, size, type = Storage(spec), spec.attempt.problem.size, spec.wanted.type
    steps, fixed = lang.scalar("rows", I32), spec.options.fixed
    for task, is_real in lang.Team(1).problems(lang.constant(0, I32), storage.fits * size):
        slot, j = task % storage.fits, task // storage.fits
        fit, series = fit_in(storage.first + slot), _Series(storage, slot, j)
        held = [lang.constant(k in fixed, lang.BOOL) for k in range(size)]
        for k, (low, high) in enumerate(zip(*bounds_of(spec, fit), strict=True)):
            held[k] |= low == high
        mean, within, between = series.moments()
        variance = within * (1 - 1 / (steps // 2).to(within.type)) + between
        is_held = lang.constant(False, lang.BOOL)
        for k, flag in enumerate(held):
            is_held |= flag & (j == k) & (variance == 0)
        r_hat = select(is_held, 1, maths.sqrt(variance / within))
        ess = select(is_held, series.total, series.effective(variance, between))
        with lang.when(is_real):
            for name, value in zip(_SUMMARIES, (mean, maths.sqrt(variance), r_hat, ess), strict=True):
                lang.buffer(name, type)[fit.to(I64) * size + j] = value.to(type)
            for draw in lang.count(0, draws := lang.scalar("draw_count", I64)) if has_draws else ():
                place = (2 * draw + 1) * steps * storage.chains // (2 * draws)
                value = series.at((place // steps).to(I32), place % steps)
                lang.buffer("draws", type)[(fit.to(I64) * draws + draw) * size + j] = value.to(type)


def judge_chains(type: lang.Type, size: int) -> None:
    """A kernel: from the summaries, whether a fit's chains agree, and whether they should run for longer."""
    ample = (lang.scalar("rows", I32) * lang.scalar("chains", I32)).to(type) * _AMPLE
    for slot, is_real in lang.Team(1).problems(*slot_range()):
        fit, agree, is_ample = fit_in(slot), Var(True, lang.BOOL), Var(True, lang.BOOL)
        for j in lang.count(0, size):
            agree.value &= lang.buffer("r_hat", type)[fit.to(I64) * size + j] < MOST_R_HAT
            is_ample.value &= lang.buffer("ess", type)[fit.to(I64) * size + j] >= ample
        with lang.when(is_real):
            lang.buffer("agree", U8)[fit] = agree.value.to(U8)
            with lang.when(~(agree.value & is_ample.value) & (lang.scalar("thinning", I32) == 1)):
                append("slow", fit)
