"""A fit's points inside a kernel: finding them, staging them on chip, and sharing them out over the team."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable

from .. import _lang as lang
from .._arrays.access import decode, storage_type, unravel
from .._lang import I32, I64, Operand, Value, Var, maths, select
from .problem import Point, SharedNumbers, Vector
from .spec import PREPARED, SHARED, Source, Spec

# Takes points, each with whether it counts; None if it surely does.
Visitor = Callable[[list[tuple[Point, Value | None]]], None]

_LOADS_IN_FLIGHT = 32  # per lane while staging, when the solver has no use for the registers yet


def batch_offset(name: str, axes: int, fit: Value) -> Value:
    """Where a fit's share of the array `name` starts."""
    coordinates = unravel(fit, [lang.scalar(f"batch{axis}", I32) for axis in range(1, axes)])
    terms = (index.to(I64) * lang.scalar(f"{name}_batch{axis}", I64) for axis, index in enumerate(coordinates))
    return functools.reduce(operator.add, terms)


def prepared_place(fit: Value, size: int) -> Value:
    return (fit - lang.scalar("first_prepared", I32)).to(I64) * size


def fit_number(spec: Spec, source: Source, fit: Value) -> Value:
    table, column = source
    if table == SHARED:
        return SharedNumbers(spec.attempt.type)[column]
    if table == PREPARED:
        place = prepared_place(fit, len(spec.options.start)) + column
        return lang.buffer("prepared", spec.wanted.type)[place].to(spec.attempt.type)
    name, dtype = f"table{table}", spec.layout.tables[table]
    place = batch_offset(name, spec.layout.batch_axes, fit) + lang.scalar(f"{name}_step", I64) * column
    return decode(lang.buffer(name, storage_type(dtype))[place], dtype).to(spec.attempt.type)


class Tally:
    """A lane's share of `Normal.count` and `Normal.magnitude`."""

    def __init__(self, type: lang.Type) -> None:
        self.count, self.magnitude = Var(0, I32), Var(0, type)

    def add(self, point: Point, counts: Value | None) -> None:
        assert counts is not None
        self.count.value += counts.to(I32)
        for size in point.y or [functools.reduce(operator.add, point.x) * 0]:
            if point.weight is not None:
                size = select(point.weight < 0, math.nan, size * point.weight)
            if point.noise is not None:
                size = select(point.noise < 0, math.nan, size)
            size = select(counts, size, 0)
            self.magnitude.value = lang.mad(size, size, self.magnitude.value)


class Points:
    """One fit's points, or one of its `segment`s, which is (number, count). At each step, a lane has one point."""

    def __init__(self, spec: Spec, team: lang.Team, fit: Value, segment: tuple[Value, Value] | None = None) -> None:
        self._layout, self._plan, self._type, self._team = spec.layout, spec.plan, spec.attempt.type, team
        self.fit, self._columns = fit, spec.layout.columns
        zero = lang.constant(0, I64)
        self._bases = [
            batch_offset(f"column{k}", spec.layout.batch_axes, fit)
            if column.per_fit and not spec.layout.ragged
            else zero
            for k, column in enumerate(self._columns)
        ]
        self._first, self._all = zero, lang.scalar("points", I64)
        if spec.layout.ragged:
            edges = lang.buffer("edges", I64)
            self._first = edges[fit]
            self._all = edges[fit + 1] - self._first
        self._start, length = self._first, self._all
        if segment is not None:
            grain = 4 * team.size
            each = (length + (segment[1] * grain - 1)) // (segment[1] * grain) * grain
            self._start = self._first + each * segment[0]
            length = lang.maximum(lang.minimum(length - each * segment[0], each), 0)
        self._length = length.to(I32)
        self._is_uneven = spec.layout.ragged and team.per_group > 1
        self.steps = (
            (lang.Team().max(self._length) if self._is_uneven else self._length) + (team.size - 1)
        ) // team.size
        self._whole_steps = self._length // team.size  # all lanes have a point; if staged, none is missing either
        self.tally: tuple[Value, Value] | None = None  # known once staged; else each pass must take it
        if spec.plan.staged:
            self._stage()

    def sweep(self, visit: Visitor, first: Operand, stop: Value) -> None:
        """Visit the points of the steps from `first` to `stop`, in order."""
        if not self._is_uneven:
            # A CPU has too few registers for the sums, so each is fetched once for several points.
            together, unroll = (2, 1) if lang.target().is_cpu else (1, 4)
            end = first + lang.maximum(lang.minimum(stop, self._whole_steps) - first, 0) // together * together
            for step in lang.count(first, end, together, unroll=unroll):
                read = [self._read(step + k) for k in range(together)]
                visit(
                    [(self._point(values), None if self._plan.staged else self._is_present(values)) for values in read]
                )
            first = end
        for step in lang.count(first, stop):
            visit([self.at(step)])

    def at(self, step: Value) -> tuple[Point, Value]:
        """This lane's point, and whether it is there and not missing."""
        is_inside = step * self._team.size + self._team.lane < self._length
        if self._plan.staged:
            values = self._read(step)
        else:
            held = [Var(0, self._type) for _ in self._columns]
            with lang.when(is_inside):
                for variable, value in zip(held, self._read(step), strict=True):
                    variable.value = value
            values = [variable.value for variable in held]
        return self._point(values), is_inside & self._is_present(values)

    def present_from(self, fraction: Value | None = None) -> Point:
        """The whole fit's first point that is not missing, looking from that far along it and round the end."""
        begin = lang.constant(0, I64) if fraction is None else (fraction * self._all.to(self._type)).to(I64)
        tried, is_found = Var(0, I64), Var(False, lang.BOOL)
        found = [Var(0, self._type) for _ in self._columns]
        with lang.loop() as go_on_if:
            go_on_if(~is_found.value & (tried.value < self._all))
            index = tried.value if fraction is None else (begin + tried.value) % self._all
            values = [self._load(k, base, self._first + index) for k, base in enumerate(self._bases)]
            for variable, value in zip(found, values, strict=True):
                variable.value = value
            tried.value, is_found.value = tried.value + 1, self._is_present(values)
        return self._point([variable.value for variable in found])

    def _load(self, k: int, base: Value, index: Value) -> Value:
        """From device memory, in the type of the computation."""
        column, name = self._columns[k], f"column{k}"
        if self._layout.permuted:
            index = lang.buffer("order", I64)[index]
        lengths = [lang.scalar(f"points{axis}", I64) for axis in range(1, len(column.steps))]
        for axis, (coordinate, step) in enumerate(zip(unravel(index.to(I64), lengths), column.steps, strict=True)):
            base = base + coordinate * (lang.scalar(f"{name}_step{axis}", I64) if step is None else step)
        value = decode(lang.buffer(name, storage_type(column.dtype))[base], column.dtype).to(self._type)
        return select(value <= 0, -1, maths.reciprocal(value)) if column.role == "sigma" else value

    def _read(self, step: Value) -> Vector:
        if self._plan.staged:
            lanes = [lang.lane() if column.per_fit else self._team.lane for column in self._columns]
            return [self._staging[self._slot(k, step, lane)] for k, lane in enumerate(lanes)]
        index = self._start + (step * self._team.size + self._team.lane)
        return [self._load(k, base, index) for k, base in enumerate(self._bases)]

    def _point(self, values: Vector) -> Point:
        def of(role: str) -> Vector:
            return [value for value, column in zip(values, self._columns, strict=True) if column.role == role]

        return Point(of("x"), of("y"), next(iter(of("sigma")), None), next(iter(of("noise")), None), of("array"))

    def _is_present(self, values: Vector) -> Value:
        pairs = zip(values, self._columns, strict=True)
        tests = [value == (0 if column.role == "mask" else value) for value, column in pairs if column.role != "array"]
        return functools.reduce(operator.and_, tests)

    def _slot(self, k: int, step: Operand, lane: Value) -> Value:
        """A fit's own columns lie with all the group's lanes side by side; a shared one has only a team's."""
        widths = [self._plan.pitch if column.per_fit else self._team.size for column in self._columns]
        return self.steps * sum(widths[:k]) + lane + step * widths[k]

    def _stage(self) -> None:
        team, whole = self._team, lang.Team()
        self._staging = lang.on_chip(self._type, None)
        own = [k for k, column in enumerate(self._columns) if column.per_fit]
        lang.barrier()  # the group's last fits may still be reading
        for k in range(len(self._columns)):
            if k not in own:
                for i in whole.share(self._length):
                    self._staging[self._slot(k, 0, i)] = self._load(k, self._bases[k], i)
        if own:
            (self._stage_transposed if self._plan.transposed else self._stage_directly)(own)
        lang.barrier()
        tally = Tally(self._type)
        for step in lang.count(0, self.steps, unroll=1 if lang.target().is_cpu else 4):
            tally.add(*self.at(step))
        count, magnitude = team.sum([tally.count.value, tally.magnitude.value])
        self.tally = count.to(I64), magnitude
        if not self._is_uneven:
            self._whole_steps = select(lang.any_lane(count < self._length), 0, self._whole_steps)

    def _stage_directly(self, own: list[int]) -> None:
        batch = 1 if lang.target().is_cpu else max(1, 8 // len(own))
        for first in lang.count(0, self.steps, batch):
            loaded = []
            for step in (first, *(lang.minimum(first + offset, self.steps - 1) for offset in range(1, batch))):
                index = self._start + lang.minimum(step * self._team.size + self._team.lane, self._length - 1)
                loaded += [(self._slot(k, step, lang.lane()), self._load(k, self._bases[k], index)) for k in own]
            for slot, value in loaded:
                self._staging[slot] = value

    def _stage_transposed(self, own: list[int]) -> None:
        """Neighbouring lanes load neighbouring points, whichever team will use them."""
        team = self._team
        bases = lang.on_chip(I64, len(own) * team.per_group)
        with lang.when(team.is_leader):
            for row, k in enumerate(own):
                bases[team.place + row * team.per_group] = self._bases[k]
        lang.barrier()
        batch = min(team.per_group, 1 << (max(1, _LOADS_IN_FLIGHT // len(own)).bit_length() - 1))
        for i in lang.Team().share(self._length):
            step, within = i >> (team.size.bit_length() - 1), i & (team.size - 1)
            for first in lang.count(0, team.per_group, batch):
                loaded = []
                for offset, (row, k) in itertools.product(range(batch), enumerate(own)):
                    slot = self._slot(k, step, within + first * team.size) + offset * team.size
                    loaded.append((slot, self._load(k, bases[first + (offset + row * team.per_group)], i)))
                for slot, value in loaded:
                    self._staging[slot] = value
