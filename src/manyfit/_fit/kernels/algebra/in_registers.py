"""The linear algebra for few parameters: every lane holds all, in registers."""

from collections.abc import Callable, Sequence

from .... import _lang as lang
from ...._lang import I64, Operand, Value, Var, mad, select
from ...maths.linear import Cholesky, Unrolled, add_up, faintest, sums_per_pass
from ...maths.problem import Linearisation, NormalEquations, Point, Row, Vector
from ...plan import BLOCK_STEPS
from ..points import Points, Tally
from .base import Summing


class InRegisters(Summing):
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

    def _add(self, sums: list[Var], rows: Linearisation, some: Sequence[tuple[Point, Value | None]]) -> None:
        """Sums that `_per_point` knows are left alone."""
        lines = [(row, row.entries(counts)) for point, counts in some for row in rows.at(point)]
        for total, (i, j) in zip(sums, self._pairs(), strict=True):
            for row, line in lines:
                if i == self.size and row.cost is not None:
                    total.value += lang.no_fuse(line[-1])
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

    def normal_of(self, rows: Linearisation, points: Sequence[Point]) -> NormalEquations:
        """Of a few points that every lane has."""
        sums, count = [Var(0, self.type) for _ in self._pairs()], lang.constant(len(points), I64)
        self._add(sums, rows, [(point, None) for point in points])
        totals = self._completed([total.value for total in sums], rows.at(points[0]), count)
        return self.normal(count, [lang.constant(0, self.type), *totals], rows.factors)

    def accumulate(self, points: Points, rows: Linearisation) -> tuple[Value, Vector]:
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

    def normal(self, count: Value, sums: Vector, factors: Vector) -> NormalEquations:
        raw = dict(zip(self._pairs(), sums[1:], strict=True))
        size, places = self.size, range(self.size)
        upper = {(i, j): lang.no_fuse(raw[i, j] * factors[i] * factors[j]) for i in places for j in places[i:]}
        for j in places:
            upper[j, j] = select(raw[j, j] < faintest(self.type), 0, upper[j, j])
        matrix = [[upper[min(i, j), max(i, j)] for j in places] for i in places]
        gradient = [raw[j, size] * factors[j] for j in places]
        return NormalEquations(raw[size, size], gradient, [upper[j, j] for j in places], matrix, count, sums[0])

    def column(self, normal: NormalEquations, j: int) -> Vector:
        return normal.matrix[j]

    def factor(self, normal: NormalEquations, extra: Vector) -> Cholesky:
        return Unrolled(normal.matrix, extra, self.team)
