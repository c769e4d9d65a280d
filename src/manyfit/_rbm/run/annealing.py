"""log Z by annealing: from the visible biases, and then from each mode that may matter."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..._backends import Device
from ..._planning import overridable
from ..._progress import Progress
from ..._sizes import spans
from ..maths.pooling import SIGNIFICANT, Estimate, pooled
from .chains import Base, anneal
from .mapping import Rows
from .modes import Modes, climb, paths_from, random_starts, starts_among, starts_beside
from .state import State

DOUBTFUL_STDERR = 0.5  # fewer than four chains in a hundred then carry the estimate
_CHAINS = 32  # from each mode
_LEAST_STEPS = 100  # from a mode, unless there are fewer from the biases
_MODES = 4, 64  # the limit for a machine lies between these, as the work of the first run allows
_STARTS = 32, 128  # likewise, of each kind
_START_UNITS = 2**24  # of all machines' starts of one kind
_CLIMB, _PROBE = 40, 2  # steps of the mean field
_MARGIN = 20  # nats below the best bound, within which a broad mode may still hold much of Z
_UNSEEN = 0.01  # a share of Z that a few dozen chains may all miss, however well they agree
_MOST_LEFT_OUT = 0.1  # a share of Z, in modes that were found and got no run
_MOST_SPREAD = 1.0  # of a run's log-weights, beyond which so few chains understate their error
path_bytes: Callable[[], int] = overridable(lambda: 2**27)  # of the copies of the weights annealed at once
most_rounds: Callable[[], int] = overridable(lambda: 4)  # of looking beside the best modes


@dataclass
class _Findings:
    """Of one machine. The first run is the one from the biases, and each of the others is from one of `modes`."""

    log_weights: list[np.ndarray]
    ends: list[np.ndarray]
    estimate: Estimate
    modes: Modes
    reached: Modes  # by the first run
    random: np.random.Generator
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0))  # the bounds of modes beyond the limit
    is_incomplete: bool = False

    def pool(self, rounding: float, is_hurried: bool) -> None:
        """Where the first run failed, the others must be beyond doubt."""
        cells, first = self.modes.joined(self.reached.beside(self.modes)), Estimate.of(self.log_weights[0])
        value, stderr = estimate = pooled(self.log_weights, [cells.nearest(ends) for ends in self.ends])
        covered = min(value, np.logaddexp.reduce(self.modes.bounds))
        left_out = np.logaddexp.reduce(self.left_out, initial=covered) - covered
        has_failed = estimate.exceeds(first) or first.stderr > DOUBTFUL_STDERR
        stderr = np.hypot(stderr, min(first.stderr, _UNSEEN) + left_out)
        if estimate == first or not (estimate.exceeds(first) or stderr < first.stderr):
            (value, stderr), has_failed = first, False
        self.estimate = Estimate(value, stderr := max(stderr, rounding * abs(value)))
        heaviest = max(self.log_weights[1:], key=np.logaddexp.reduce)
        is_doubtful = is_hurried or left_out > _MOST_LEFT_OUT or heaviest.std() > _MOST_SPREAD
        is_contradicted = self.modes.bounds.max() > value + SIGNIFICANT * stderr + _UNSEEN
        self.is_incomplete = bool(is_contradicted or (has_failed and is_doubtful))


class Annealing:
    """The runs from modes together take about half as many steps as the run from the biases."""

    def __init__(
        self, state: State, device: Device, rows: Rows | None, steps: int, chains: int, seed: int, progress: bool | None
    ) -> None:
        self._state, self._device, self._steps, self._seed, self._progress = state, device, steps, seed, progress
        self._work = steps * chains // 2
        room = _START_UNITS // (state.machines * state.visible)
        self._starts = int(np.clip(min(self._work // (4 * _CLIMB), room), *_STARTS))
        self._rounding = 4 * float(np.finfo(state.type).eps)
        with Progress(progress, steps * state.machines * chains, "Annealing") as bar:
            log_weights, ends = anneal(state, device, chains, steps, seed, bar)
        random = np.random.default_rng(seed)
        heaviest = np.argsort(-log_weights, axis=1)[:, : self._starts // 4]
        reached = np.take_along_axis(ends, heaviest[..., None], axis=1)
        starts = [reached, 1 - reached, random_starts(state, self._starts, random)]
        starts += [] if rows is None else [starts_among(rows, state, self._starts, random)]
        means = climb(state, device, np.concatenate(starts, axis=1), _CLIMB)
        self._findings: dict[int, _Findings] = {}  # a machine that diverged has none
        found = {}
        for n in np.flatnonzero(np.isfinite(log_weights).all(axis=1) & state.parameters.finite()).tolist():
            modes = Modes.at(state, n, means[n])
            own, none = modes.only(slice(reached.shape[1])).beside(), modes.only(np.empty(0, int))
            first, random = Estimate.of(log_weights[n]), np.random.default_rng([seed, n])
            self._findings[n] = _Findings([log_weights[n]], [ends[n]], first, none, own, random)
            found[n] = modes.beside()
        self._explore(found)

    def estimates(self) -> np.ndarray:
        """The values and the standard errors, each with an axis of machines."""
        table = np.full((2, self._state.machines), np.nan)
        for n, findings in self._findings.items():
            table[:, n] = findings.estimate
        return table

    def count_incomplete(self) -> int:
        return sum(findings.is_incomplete for findings in self._findings.values())

    def revise(self, rows: Rows) -> bool:
        """Whether further rows lead to new modes. A short climb rules out most rows, so scoring them stays cheap."""
        state = self._state
        means = starts_among(rows, state, _STARTS[0], np.random.default_rng(self._seed))
        if not means.size:
            return False
        means = climb(state, self._device, means, _PROBE)
        suspects = [
            n
            for n, findings in self._findings.items()
            if (Modes.at(state, n, means[n]).beside(findings.modes).bounds > findings.estimate.value - _MARGIN).any()
        ]
        if not suspects:
            return False
        means = climb(state, self._device, means, _CLIMB)
        found = {n: self._worth_a_run(n, self._weighty(n, Modes.at(state, n, means[n]))) for n in suspects}
        return self._explore({n: modes for n, modes in found.items() if len(modes.bounds)})

    def _explore(self, found: dict[int, Modes]) -> bool:
        """Look beside the best modes for as long as that finds others that matter, then anneal from them."""
        state, gaining = self._state, list(found)
        for _ in range(most_rounds()):
            if not gaining:
                break
            starts = np.zeros((state.machines, self._starts, state.visible), state.type)
            for n in gaining:
                starts[n] = starts_beside(found[n], state, n, self._starts, self._findings[n].random)
            means = climb(state, self._device, starts, _CLIMB)
            new = {n: Modes.at(state, n, means[n]).beside(found[n]) for n in gaining}
            gaining = [n for n in new if len(self._weighty(n, new[n], found[n].bounds.max()).bounds)]
            found |= {n: found[n].joined(modes) for n, modes in new.items()}
        return self._anneal_from({n: self._worth_a_run(n, modes) for n, modes in found.items()})

    def _weighty(self, machine: int, modes: Modes, best_bound: float = -np.inf) -> Modes:
        """Those that are sure to hold a share of Z that would show."""
        return modes.only(modes.bounds > max(best_bound, self._findings[machine].estimate.value) + np.log(_UNSEEN))

    def _worth_a_run(self, machine: int, modes: Modes) -> Modes:
        findings, most = self._findings[machine], int(np.clip(self._work // (_CHAINS * _LEAST_STEPS), *_MODES))
        modes, known = modes.beside(findings.modes), findings.modes.bounds
        bounds = np.concatenate([known, modes.bounds])
        modes = modes.only(modes.bounds > bounds.max() - _MARGIN)
        count = np.count_nonzero(np.argsort(-bounds, kind="stable")[:most] >= len(known))
        findings.left_out = max(findings.left_out, modes.bounds[count:], key=np.logaddexp.reduce)
        return modes.only(slice(count))

    def _anneal_from(self, fresh: dict[int, Modes]) -> bool:
        state, fresh = self._state, {n: modes for n, modes in fresh.items() if len(modes.bounds)}
        by_steps: dict[int, list[tuple[int, int, np.ndarray]]] = {}  # (machine, stream, means)
        for n, modes in fresh.items():
            share = self._work // _CHAINS >> (len(modes.bounds) - 1).bit_length()  # few lengths make few launches
            steps = max(min(self._steps, _LEAST_STEPS), min(self._steps // 4, share))
            numbered = enumerate(modes.means, len(self._findings[n].modes.bounds))
            by_steps.setdefault(steps, []).extend((n, n + k * state.machines, means) for k, means in numbered)
        at_once = max(1, path_bytes() * state.machines // state.nbytes)
        total = _CHAINS * sum(steps * len(paths) for steps, paths in by_steps.items())
        with Progress(bool(fresh) and self._progress, total, "Annealing from modes") as bar:
            for steps, paths in by_steps.items():
                for first, stop in spans(len(paths), at_once):
                    machines, streams, means = map(np.array, zip(*paths[first:stop], strict=True))
                    copies, biases, shifts = paths_from(state, machines, means)
                    runs = anneal(copies, self._device, _CHAINS, steps, self._seed, bar, Base(biases, streams))
                    for n, shift, log_weights, ends in zip(machines, shifts, *runs, strict=True):
                        self._findings[n].log_weights.append(log_weights + shift)
                        self._findings[n].ends.append(ends)
        for n, modes in fresh.items():
            self._findings[n].modes = self._findings[n].modes.joined(modes)
            self._findings[n].pool(self._rounding, self._steps < _LEAST_STEPS)
        return bool(fresh)
