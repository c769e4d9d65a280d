"""A group's points in on-chip memory, where each pass after the first finds them.

Each column has a stretch of its own. Within it a CPU keeps the lanes side by side, so that a step is one vector. A GPU
keeps each fit's points in a row, so that the copy coalesces and a lane fetches several steps in one `wide` load.
"""

import itertools
from collections.abc import Callable, Sequence

from ... import _lang as lang
from ..._lang import I64, Operand, Value
from ..._sizes import power_below
from ..maths.problem import Vector
from .spec import KernelSpec

# From device memory: a column's number, where the fit's share of it starts, and the point's place in the fit.
Load = Callable[[int, Value, Value], Value]
Prefetch = Callable[[Value, Value], None]  # the same for all columns of a scattered point

_FITS_AHEAD = 2  # whose scattered points a CPU asks for while it copies
_LOADS_IN_FLIGHT = 32  # per lane, while the solver has no use for the registers yet


def point_at(team: lang.Team, run: int, step: Value) -> Value:
    """The team's lanes take runs of points in turn."""
    if run == 1 or team.size == 1:
        return step * team.size + team.lane
    return (step & -run) * team.size + team.lane * run + (step & (run - 1))


class Staging:
    def __init__(self, spec: KernelSpec, team: lang.Team, steps: Value) -> None:
        self._plan, self._team, self._steps, self._columns = spec.plan, team, steps, spec.layout.columns
        self._memory = lang.on_chip(spec.attempt.type, None)
        self._own = [k for k, column in enumerate(self._columns) if column.per_fit]
        has_lane_per_fit = lang.target().is_cpu and team.size == 1 and not spec.plan.in_rows
        self._is_scattered = spec.layout.neighbors is not None and has_lane_per_fit
        self._pitch = spec.plan.pitch((steps + (spec.plan.run - 1)) // spec.plan.run)

    def read(self, step: Value, count: int) -> list[Vector]:
        """This lane's values at `count` steps: one, or a whole run."""
        plan, team, columns = self._plan, self._team, range(len(self._columns))
        if not plan.in_rows:
            return [[self._memory[self._by_step(k, step + more)] for k in columns] for more in range(count)]
        index = point_at(team, plan.run, step) if count == 1 else step * team.size + team.lane * count
        runs = [self._memory.wide(self._by_row(k, team.place, index), count) for k in columns]
        return [list(values) for values in zip(*runs, strict=True)]

    def _start(self, k: int) -> Value:
        return self._pitch * sum(self._team.per_group if column.per_fit else 1 for column in self._columns[:k])

    def _by_step(self, k: int, step: Value) -> Value:
        if k in self._own:
            return self._start(k) + step * self._plan.lanes + lang.lane()
        return self._start(k) + step * self._team.size + self._team.lane

    def _by_row(self, k: int, place: Operand, index: Value) -> Value:
        return self._start(k) + index + (self._pitch * place if k in self._own else 0)

    def fill(self, load: Load, prefetch: Prefetch, bases: Sequence[Value], length: Value) -> None:
        lang.barrier()  # the group's last fits may still be reading
        for k, base in enumerate(bases):
            if k not in self._own:
                for i in lang.Team().share(length):
                    self._memory[self._start(k) + i] = load(k, base, i)
        if self._is_scattered:
            self._fill_one_by_one(load, prefetch, bases, length)
        elif self._own:
            (self._fill_together if self._plan.coalesced else self._fill_by_team)(load, bases, length)
        lang.barrier()

    def _fill_by_team(self, load: Load, bases: Sequence[Value], length: Value) -> None:
        team, batch = self._team, 1 if lang.target().is_cpu else max(1, 8 // len(self._own))
        for first in lang.count(0, self._steps, batch):
            loaded = []
            for step in (first, *(lang.minimum(first + offset, self._steps - 1) for offset in range(1, batch))):
                index = step * team.size + team.lane
                for k in self._own:
                    slot = self._by_row(k, team.place, index) if self._plan.in_rows else self._by_step(k, step)
                    loaded.append((slot, load(k, bases[k], lang.minimum(index, length - 1))))
            for slot, value in loaded:
                self._memory[slot] = value

    def _fill_one_by_one(self, load: Load, prefetch: Prefetch, bases: Sequence[Value], length: Value) -> None:
        """A CPU's scalar loads are faster than its two gathers. All columns have one base."""
        lanes = self._plan.lanes
        for lane in lang.count(-_FITS_AHEAD, lanes):
            base, ahead = (lang.Team().broadcast(bases[0], lane + more) for more in (0, _FITS_AHEAD))
            for i in lang.count(0, length):
                with lang.when(lane + _FITS_AHEAD < lanes):
                    prefetch(ahead, i)
                with lang.when(lane >= 0):
                    for k, value in [(k, load(k, base, i)) for k in self._own]:
                        self._memory[self._start(k) + i * lanes + lane] = value

    def _fill_together(self, load: Load, bases: Sequence[Value], length: Value) -> None:
        """Neighbouring lanes load neighbouring points, whichever team will use them."""
        team, own = self._team, self._own
        published = lang.on_chip(I64, len(own) * team.per_group)
        with lang.when(team.is_leader):
            for row, k in enumerate(own):
                published[team.place + row * team.per_group] = bases[k]
        lang.barrier()
        batch = min(team.per_group, power_below(_LOADS_IN_FLIGHT // len(own)))
        for i in lang.Team().share(length):
            for first in lang.count(0, team.per_group, batch):
                loaded = []
                for offset, (row, k) in itertools.product(range(batch), enumerate(own)):
                    base = published[first + (offset + row * team.per_group)]
                    loaded.append((self._by_row(k, first + offset, i), load(k, base, i)))
                for slot, value in loaded:
                    self._memory[slot] = value
