"""The linear algebra that the solver needs, and its form for few parameters: every lane holds all, in registers."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from .. import _lang as lang
from .._lang import I64, Operand, Value, Var, mad, maths, select
from .plan import BLOCK_STEPS, Plan
from .points import Points, Tally
from .problem import Matrix, Normal, Point, Row, Rows, Vector


def faintest(type: lang.Type) -> float:
    """A sum of squares below this may have lost terms to underflow."""
    return float(np.finfo(type).tiny / np.finfo(type).eps ** 2)


def inverse_root_of_pivot(pivot: Value, diagonal: Value) -> Value:
    """A pivot that rounding has swallowed is lifted to rounding level, so a singular matrix still gives a step."""
    limits = np.finfo(pivot.type)
    return maths.rsqrt(lang.maximum(mad(diagonal, float(limits.eps), float(limits.tiny)), pivot))


class Cholesky(ABC):
    """U, with UᵀU the matrix."""

    @abstractmethod
    def forward(self, vector: Vector) -> Vector:
        """Solve Uᵀz = vector."""

    @abstractmethod
    def backward(self, vector: Vector) -> Vector:
        """Solve Ux = vector."""

    @abstractmethod
    def invert(self) -> tuple[Vector, Matrix]:
        """The inverse's diagonal and, if it is in registers, all of it. The normal equations may be lost."""

    @abstractmethod
    def each_of_inverse(self, put: Callable[[Operand, Operand, Value], None]) -> None:
        """After `invert`, call `put(i, j, entry)` in one lane of the team for every entry."""


class Space(ABC):
    """How a team holds vectors of `size` parameters. A Vector is one lane's share, and arithmetic on it is local."""

    def __init__(self, size: int, type: lang.Type, team: lang.Team, plan: Plan) -> None:
        self.size, self.type, self.team, self.plan = size, type, team, plan

    @abstractmethod
    def gather(self, get: Callable[[Operand], Value]) -> Vector:
        """The vector whose j-th entry is `get(j)`."""

    @abstractmethod
    def share(self, values: Vector) -> Vector:
        """From all entries, which every lane has."""

    @abstractmethod
    def everywhere(self, vector: Vector) -> Vector:
        """All entries, in every lane."""

    @abstractmethod
    def each(self, vector: Vector, put: Callable[[Operand, Value], None]) -> None:
        """Call `put(j, entry)` in one lane of the team for every entry."""

    @abstractmethod
    def totals(self, *vectors: Vector) -> Vector:
        """The sum of each vector's entries."""

    def lookup(self, vector: Vector) -> Callable[[Operand], Value]:
        """Lets any lane read entry j, as `each` and `each_of_inverse` number them."""
        return lambda j: vector[j]  # type: ignore[call-overload]

    def least(self, vector: Vector) -> Value:
        return functools.reduce(lang.minimum, vector)

    @abstractmethod
    def accumulate(self, points: Points, rows: Rows) -> tuple[Value, Vector]:
        """One pass: the count, and sums for `normal` or `save`. The Jacobian is never stored."""

    @abstractmethod
    def save(self, sums: Vector, partials: lang.Array, start: Value) -> None:
        """Store `sums_per_pass(size)` numbers."""

    @abstractmethod
    def combine(self, partials: lang.Array, start: Value, segments: Value) -> Vector:
        """Add up, in a fixed order, what `save` stored for consecutive segments."""

    @abstractmethod
    def normal(self, count: Value, sums: Vector, factors: Vector) -> Normal: ...

    @abstractmethod
    def factor(self, normal: Normal, extra: Vector) -> Cholesky:
        """Of JᵀJ with `extra` added to its diagonal. An infinite entry holds its parameter: it gets no step."""


def sums_per_pass(size: int) -> int:
    """The magnitude, and the triangle of [J r]ᵀ[J r]."""
    return 1 + (size + 1) * (size + 2) // 2


def add_up(values: Vector) -> Value:
    return functools.reduce(operator.add, values)


def dot(a: Vector, b: Vector) -> Value:
    return add_up(
        [p * q for p, q in zip(a, b, strict=True) if not (p.is_constant(0) or q.is_constant(0))] or [a[0] * b[0]]
    )


def sandwich(outer: Matrix, inner: Matrix) -> Matrix:
    """outer·inner·outerᵀ, for a symmetric `inner`."""
    half = [[dot(row, column) for column in inner] for row in outer]
    return [[dot(outer[max(i, j)], half[min(i, j)]) for j in range(len(outer))] for i in range(len(outer))]


def _less_products(value: Value, left: Vector, right: Vector) -> Value:
    for a, b in zip(left, right, strict=True):
        value = mad(-a, b, value)
    return value


class InRegisters(Space):
    def gather(self, get: Callable[[Operand], Value]) -> Vector:
        return [get(j) for j in range(self.size)]

    def share(self, values: Vector) -> Vector:
        return values

    def everywhere(self, vector: Vector) -> Vector:
        return vector

    def each(self, vector: Vector, put: Callable[[Operand, Value], None]) -> None:
        with lang.when(self.team.is_leader):
            for j, entry in enumerate(vector):
                put(j, entry)

    def totals(self, *vectors: Vector) -> Vector:
        return [add_up(vector) for vector in vectors]

    def _pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(self.size + 1) for j in range(i, self.size + 1)]

    def _add(self, sums: list[Var], rows: Rows, some: Sequence[tuple[Point, Value | None]]) -> None:
        """Sums that `_per_point` knows are left alone."""
        lines = [(row, row.entries(counts)) for point, counts in some for row in rows.at(point)]
        for total, (i, j) in zip(sums, self._pairs(), strict=True):
            for row, line in lines:
                if i == self.size and row.cost is not None:
                    total.value += lang.rounded(line[-1])
                elif self._per_point(row, i, j) is None:
                    total.value = mad(line[i], line[j], total.value)

    def _per_point(self, row: Row, i: int, j: int) -> float | None:
        """What a row adds to sum (i, j), if that is the same for every point, as it is for an offset."""
        a, b = ([*row.parts, row.residual][k].node for k in (i, j))
        if any(node.op == "const" and node.attr == 0 for node in (a, b)):
            return 0.0
        return float(a.attr * b.attr) if a.op == b.op == "const" else None

    def _completed(self, sums: Vector, rows: Sequence[Row], count: Value) -> Vector:
        steady = [sum(self._per_point(row, *pair) or 0 for row in rows) for pair in self._pairs()]
        return [
            mad(count.to(self.type), each, total) if each else total for each, total in zip(steady, sums, strict=True)
        ]

    def normal_of(self, rows: Rows, points: Sequence[Point]) -> Normal:
        """Of a few points that every lane has."""
        sums, count = [Var(0, self.type) for _ in self._pairs()], lang.constant(len(points), I64)
        self._add(sums, rows, [(point, None) for point in points])
        totals = self._completed([total.value for total in sums], rows.at(points[0]), count)
        return self.normal(count, [lang.constant(0, self.type), *totals], rows.factors)

    def accumulate(self, points: Points, rows: Rows) -> tuple[Value, Vector]:
        tally = Tally(self.type)

        def sum_over(first: Operand, stop: Value) -> Vector:
            sums = [Var(0, self.type) for _ in self._pairs()]

            def visit(some: list[tuple[Point, Value | None]]) -> None:
                self._add(sums, rows, some)
                if points.tally is None:
                    tally.add(some)

            points.sweep(visit, first, stop)
            return [total.value for total in sums]

        if self.plan.blocked:
            totals = [Var(0, self.type) for _ in self._pairs()]
            for first in lang.count(0, points.steps, BLOCK_STEPS):
                block = sum_over(first, lang.minimum(first + BLOCK_STEPS, points.steps))
                for total, value in zip(totals, block, strict=True):
                    total.value += value
            sums = [total.value for total in totals]
        else:
            sums = sum_over(0, points.steps)
        if points.tally is None:
            count, magnitude, *sums = self.team.sum([tally.count.value, tally.magnitude.value, *sums])
        else:
            (count, magnitude), sums = points.tally, self.team.sum(sums)
        return count.to(I64), [magnitude, *self._completed(sums, rows.at(points.stand_in()), count)]

    def save(self, sums: Vector, partials: lang.Array, start: Value) -> None:
        self.each(sums, lambda k, value: partials.__setitem__(start + k, value))

    def combine(self, partials: lang.Array, start: Value, segments: Value) -> Vector:
        totals = [Var(0, self.type) for _ in range(sums_per_pass(self.size))]
        for segment in self.team.share(segments):
            for k, total in enumerate(totals):
                total.value += partials[start + segment.to(I64) * len(totals) + k]
        return self.team.sum([total.value for total in totals])

    def normal(self, count: Value, sums: Vector, factors: Vector) -> Normal:
        raw = dict(zip(self._pairs(), sums[1:], strict=True))
        size, places = self.size, range(self.size)
        upper = {(i, j): lang.rounded(raw[i, j] * factors[i] * factors[j]) for i in places for j in places[i:]}
        for j in places:
            upper[j, j] = select(raw[j, j] < faintest(self.type), 0, upper[j, j])
        matrix = [[upper[min(i, j), max(i, j)] for j in places] for i in places]
        gradient = [raw[j, size] * factors[j] for j in places]
        return Normal(raw[size, size], gradient, [upper[j, j] for j in places], matrix, count, sums[0])

    def factor(self, normal: Normal, extra: Vector) -> Cholesky:
        return Unrolled(normal.matrix, extra, self.team)


class Unrolled(Cholesky):
    def __init__(self, matrix: Matrix, extra: Vector, team: lang.Team | None = None) -> None:
        self._team = team or lang.Team(1)
        self._columns: Matrix = []  # of U, above the diagonal
        self._inverse_diagonal: Vector = []
        for j, row in enumerate(matrix):
            column = self.forward(row[:j])
            diagonal = row[j] + extra[j]
            self._inverse_diagonal.append(inverse_root_of_pivot(_less_products(diagonal, column, column), diagonal))
            self._columns.append(column)

    def forward(self, vector: Vector) -> Vector:
        solution: Vector = []
        for j, entry in enumerate(vector):
            solution.append(_less_products(entry, self._columns[j], solution) * self._inverse_diagonal[j])
        return solution

    def backward(self, vector: Vector) -> Vector:
        solution: Vector = []
        for i in reversed(range(len(vector))):
            row = [column[i] for column in self._columns[i + 1 : len(vector)]]
            solution.insert(0, _less_products(vector[i], row, solution) * self._inverse_diagonal[i])
        return solution

    def invert(self) -> tuple[Vector, Matrix]:
        places = range(len(self._columns))
        # The columns of V = U⁻¹, down to the diagonal; the inverse is VVᵀ.
        v = [[*self.backward([-(u * d) for u in self._columns[j]]), d] for j, d in enumerate(self._inverse_diagonal)]
        upper = {(i, j): add_up([v[m][i] * v[m][j] for m in places[j:]]) for i in places for j in places[i:]}
        self._inverse = [[upper[min(i, j), max(i, j)] for j in places] for i in places]
        return [upper[j, j] for j in places], self._inverse

    def each_of_inverse(self, put: Callable[[Operand, Operand, Value], None]) -> None:
        each_entry(self._team, self._inverse, put)


def each_entry(team: lang.Team, matrix: Matrix, put: Callable[[Operand, Operand, Value], None]) -> None:
    with lang.when(team.is_leader):
        for i, row in enumerate(matrix):
            for j, entry in enumerate(row):
                put(i, j, entry)
