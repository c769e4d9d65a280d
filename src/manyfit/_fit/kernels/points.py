"""A fit's points inside a kernel: finding them, and sharing them out over the team."""

import functools
import math
import operator
from collections.abc import Callable

from ... import _lang as lang
from ..._arrays.access import decode, storage_type, unravel
from ..._lang import I32, I64, U64, Operand, Value, Var, maths, select
from ..maths.problem import Point, SharedNumbers, Vector
from .spec import KernelSpec, Source
from .staging import Staging, point_at

# Takes points, each with whether it counts; None if it surely does.
Visitor = Callable[[list[tuple[Point, Value | None]]], None]


def batch_offset(name: str, axes: int, fit: Value) -> Value:
    """Where a fit's share of the array `name` starts."""
    coordinates = unravel(fit, [lang.scalar(f"batch{axis}", I32) for axis in range(1, axes)])
    terms = (index.to(I64) * lang.scalar(f"{name}_batch{axis}", I64) for axis, index in enumerate(coordinates))
    return functools.reduce(operator.add, terms)


def prepared_place(fit: Value, size: int) -> Value:
    return (fit - lang.scalar("first_prepared", I32)).to(I64) * size


def fit_number(spec: KernelSpec, source: Source, fit: Value) -> Value:
    kind, column, table = source
    if kind == "shared":
        return SharedNumbers(spec.attempt.type)[column]
    if kind == "prepared":
        place = prepared_place(fit, len(spec.options.start)) + column
        return lang.buffer("prepared", spec.wanted.type)[place].to(spec.attempt.type)
    return in_table(spec, table, column, fit)


def in_table(spec: KernelSpec, table: int, column: Operand, fit: Value) -> Value:
    name, dtype = f"table{table}", spec.layout.tables[table]
    place = batch_offset(name, spec.layout.batch_axes, fit) + lang.scalar(f"{name}_step", I64) * column
    return decode(lang.buffer(name, storage_type(dtype))[place], dtype).to(spec.attempt.type)


class Tally:
    """A lane's share of `NormalEquations.count` and `NormalEquations.magnitude`."""

    def __init__(self, type: lang.Type) -> None:
        self.count, self.magnitude = Var(0, I32), Var(0, type)

    def add(self, some: list[tuple[Point, Value | None]]) -> None:
        for point, counts in some:
            assert counts is not None
            self._add(point, counts)

    def _add(self, point: Point, counts: Value) -> None:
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

    def __init__(
        self, spec: KernelSpec, team: lang.Team, fit: Value, segment: tuple[Value, Value] | None = None
    ) -> None:
        self._layout, self._plan, self._type, self._team = spec.layout, spec.plan, spec.attempt.type, team
        self.fit, self._columns, self._has_magnitudes = fit, spec.layout.columns, spec.options.loss == "rician"
        zero = lang.constant(0, I64)
        self._bases = [
            batch_offset(f"column{k}" if spec.layout.neighbors is None else "neighbors", spec.layout.batch_axes, fit)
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
            grain = max(4, spec.plan.together) * team.size
            each = (length + (segment[1] * grain - 1)) // (segment[1] * grain) * grain
            self._start = self._first + each * segment[0]
            length = lang.maximum(lang.minimum(length - each * segment[0], each), 0)
        self.length = length.to(I32)
        self._is_uneven = spec.layout.ragged and team.per_group > 1
        longest, run = lang.Team().max(self.length) if self._is_uneven else self.length, spec.plan.run
        self._whole_steps = longest // (team.size * run) * run  # at which all lanes have a point
        self.steps = self._whole_steps + lang.minimum(longest % (team.size * run), run)
        self._unroll = 2 if spec.plan.in_rows and spec.attempt.problem.size <= 6 else 1
        self.tally: tuple[Value, Value] | None = None  # known once on chip; else each pass must take it
        self._staging = Staging(spec, team, self.steps) if spec.plan.points_on_chip else None
        if self._staging is not None:
            self._staging.fill(
                lambda k, base, i: self._load(k, base, self._start + i),
                self._prefetch_neighbor,
                self._bases,
                self.length,
            )
            self._take_tally()

    def _neighbor(self, base: Value, index: Value) -> Value:
        dtype, place = self._layout.neighbors, base + index.to(I64) * lang.scalar("neighbors_step", I64)
        assert dtype is not None
        return decode(lang.buffer("neighbors", storage_type(dtype))[place], dtype).to(I64)

    def _prefetch_neighbor(self, base: Value, index: Value) -> None:
        """A point may span two lines."""
        coordinates = [k for k, column in enumerate(self._columns) if column.role == "x"]
        given = self._neighbor(base, index)
        for k in (coordinates[0], coordinates[-1]):
            step = self._columns[k].steps[0] or lang.scalar(f"column{k}_step0", I64)
            lang.buffer(f"column{k}", storage_type(self._columns[k].dtype)).prefetch(given * step)

    def _take_tally(self) -> None:
        """From then on, whole steps are those at which no lane of the group misses a point."""
        tally = Tally(self._type)
        self.sweep(tally.add, 0, self.steps)
        count, magnitude = self._team.sum([tally.count.value, tally.magnitude.value])
        self.tally = count.to(I64), magnitude
        if not self._is_uneven:
            self._whole_steps = select(lang.any_lane(count < self.length), 0, self._whole_steps)

    def sweep(self, visit: Visitor, first: Operand, stop: Value) -> None:
        """Visit the points of the steps from `first` to `stop`, in order."""
        if not self._is_uneven:
            together = self._plan.together
            end = first + lang.maximum(lang.minimum(stop, self._whole_steps) - first, 0) // together * together
            for step in lang.count(first, end, together, unroll=self._unroll):
                read = self._read(step, together)
                some = [
                    (self._point(each, self.index(step + more)), None if self.tally else self._is_present(each))
                    for more, each in enumerate(read)
                ]
                # A CPU has too few registers for the sums, so each is fetched once for several points.
                for batch in [some] if lang.target().is_cpu else [[one] for one in some]:
                    visit(batch)
            first = end
        for step in lang.count(first, stop):
            visit([self.at(step)])

    def index(self, step: Value) -> Value:
        """The place of this lane's point."""
        return point_at(self._team, self._plan.run, step)

    def at(self, step: Value) -> tuple[Point, Value]:
        """This lane's point, and whether it is there and not missing."""
        if not self._plan.points_on_chip:
            return self.of_index(self.index(step))
        is_inside, (values,) = self.index(step) < self.length, self._read(step, 1)
        return self._point(values, self._or_last(self.index(step))), is_inside & self._is_present(values)

    def _or_last(self, index: Value) -> Value:
        return index if self._team.size == 1 else lang.minimum(index, self.length - 1)

    def of_index(self, index: Value) -> tuple[Point, Value]:
        """The same for any point, from device memory."""
        is_inside, held = index < self.length, [Var(0, self._type) for _ in self._columns]
        with lang.when(is_inside):
            for k, (variable, base) in enumerate(zip(held, self._bases, strict=True)):
                variable.value = self._load(k, base, self._start + index)
        values = [variable.value for variable in held]
        return self._point(values, self._or_last(index)), is_inside & self._is_present(values)

    def stand_in(self) -> Point:
        """A point that nothing can fold, by which to see the form of its rows."""
        return self._point([lang.no_fuse(lang.constant(k, self._type)) for k in range(len(self._columns))])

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
        if self._layout.neighbors is not None:
            given, cloud = self._neighbor(base, index), lang.scalar("cloud", I64)
            is_known = given.to(U64) < cloud.to(U64)
            base, index = lang.constant(0, I64), select(is_known, given, 0)
        lengths = [lang.scalar(f"points{axis}", I64) for axis in range(1, len(column.steps))]
        for axis, (coordinate, step) in enumerate(zip(unravel(index.to(I64), lengths), column.steps, strict=True)):
            base = base + coordinate * (lang.scalar(f"{name}_step{axis}", I64) if step is None else step)
        value = decode(lang.buffer(name, storage_type(column.dtype))[base], column.dtype).to(self._type)
        if self._layout.neighbors is not None:  # the cloud's length means no point; other indices outside are invalid
            value = select(is_known, value, select(given == cloud, math.nan, lang.constant(math.inf, self._type)))
        return select(value <= 0, -1, maths.reciprocal(value)) if column.role == "sigma" else value

    def _read(self, step: Value, count: int) -> list[Vector]:
        if self._staging is not None:
            return self._staging.read(step, count)
        first = self._start + self.index(step)
        places = [first + more * self._team.size for more in range(count)]
        return [[self._load(k, base, place) for k, base in enumerate(self._bases)] for place in places]

    def _point(self, values: Vector, index: Value | None = None) -> Point:
        def of(role: str) -> Vector:
            return [value for value, column in zip(values, self._columns, strict=True) if column.role == role]

        weight, noise = (next(iter(of(role)), None) for role in ("sigma", "noise"))
        if self._has_magnitudes and weight is not None:
            weight = select(of("y")[0] < 0, -1, weight)  # which makes the input invalid
        return Point(of("x"), of("y"), weight, noise, of("array"), index)

    def _is_present(self, values: Vector) -> Value:
        pairs = zip(values, self._columns, strict=True)
        tests = [value == (0 if column.role == "mask" else value) for value, column in pairs if column.role != "array"]
        return functools.reduce(operator.and_, tests)
