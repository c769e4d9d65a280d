"""The linear algebra for many parameters, in loops over matrices that lie on chip.

A team fills its group, or on a CPU is one lane with matrices of its own. Lane l holds entries l, l + lanes, … of a
vector, and zeros past its end. Matrices are packed upper triangles. A GPU's tile of Jacobian rows and the Cholesky
factor are never needed together, and share their memory.
"""

from collections.abc import Callable

from .... import _lang as lang
from ...._lang import I32, I64, Operand, Value, Var, mad, select
from ...._lang.sums import KahanSum
from ...maths.linear import Cholesky, add_up, faintest, inverse_root_of_pivot, sums_per_pass
from ...maths.problem import Linearisation, Matrix, NormalEquations, Vector
from ...plan import Plan
from ..points import Points, Tally
from .base import Summing
from .gram import PrivateGram, SharedGram, packed


class OnChip(Summing):
    def __init__(self, size: int, type: lang.Type, team: lang.Team, plan: Plan, rows_per_point: int) -> None:
        super().__init__(size, type, team, plan)
        self._gram = (PrivateGram if lang.target().is_cpu else SharedGram)(team, type, size + 1, rows_per_point)
        self.places = [team.lane + first for first in range(0, size, team.size)]
        self.entries = sums_per_pass(size) - 1
        array = lang.private if team.size == 1 else lang.on_chip
        self.matrix = array(type, self.entries)
        self.work = array(type, max(self.entries, self._gram.tile_length))
        self.line = array(type, size + 1)

    def place(self, i: Value, j: Operand) -> Value:
        """Of an entry of the normal equations, whose last column is the residuals'."""
        return packed(self.size + 1, i, j)

    def gather(self, get: Callable[[Operand], Value]) -> Vector:
        return [select(j < self.size, get(lang.minimum(j, self.size - 1)), 0) for j in self.places]

    def share(self, values: Vector) -> Vector:
        vector = [lang.constant(0, self.type) for _ in self.places]
        for j, value in enumerate(values):
            slot, lane = divmod(j, self.team.size)
            vector[slot] = select(self.team.lane == lane, value, vector[slot])
        return vector

    def publish(self, vector: Vector) -> None:
        """Put a vector in `line`, where all lanes can read it."""
        self.team.barrier()
        self.each(vector, self.line.__setitem__)
        self.team.barrier()

    def everywhere(self, vector: Vector) -> Vector:
        self.publish(vector)
        return [self.line[j] for j in range(self.size)]

    def each(self, vector: Vector, put: Callable[[Operand, Value], None]) -> None:
        for j, entry in zip(self.places, vector, strict=True):
            with lang.when(j < self.size):
                put(j, entry)

    def totals(self, *vectors: Vector) -> Vector:
        return self.team.sum([add_up(vector) for vector in vectors])

    def lookup(self, vector: Vector) -> Callable[[Operand], Value]:
        self.publish(vector)
        return self.line.__getitem__

    def least(self, vector: Vector) -> Value:
        return -self.team.max(-super().least(vector))

    def accumulate(self, points: Points, rows: Linearisation) -> tuple[Value, Vector]:
        tally, own_cost = Tally(self.type), Var(0, self.type)

        def rows_at(step: Value) -> Matrix:
            point, counts = points.at(step)
            tally.add([(point, counts)])
            lines = [row.entries(counts) for row in rows.at(point)]
            for cost in (cost for line in lines for cost in line[self.size + 1 :]):
                own_cost.value += cost
            return [line[: self.size + 1] for line in lines]

        self.team.barrier()
        self._gram.add_up(points.steps, rows_at, self.work, self.matrix)
        count, magnitude, cost = self.team.sum([tally.count.value, tally.magnitude.value, own_cost.value])
        self.team.barrier()
        if rows.at(points.stand_in())[0].cost is not None:
            with lang.when(self.team.is_leader):
                self.matrix[self.entries - 1] = cost
            self.team.barrier()
        return count.to(I64), [magnitude]

    def save(self, sums: Vector, partials: lang.Array, start: Value) -> None:
        with lang.when(self.team.is_leader):
            partials[start] = sums[0]
        for k in self.team.share(self.entries):
            partials[start + 1 + k] = self.matrix[k]

    def combine(self, partials: lang.Array, start: Value, segments: Value) -> Vector:
        def total(k: Operand) -> Value:
            running = KahanSum(self.type, keeps_infinity=False)
            for segment in lang.count(0, segments, unroll=32):
                running.add(partials[start + segment.to(I64) * (self.entries + 1) + k])
            return running.value

        for k in self.team.share(self.entries):
            self.matrix[k] = total(k + 1)
        self.team.barrier()
        return [total(0)]

    def normal(self, count: Value, sums: Vector, factors: Vector) -> NormalEquations:
        def column(of: Callable[[Value], Operand]) -> Vector:
            return [self.matrix.get(self.place(i, of(i)), i < self.size) for i in self.places]

        with lang.when(self.team.is_leader):
            self.line[self.size] = 1
        self.publish(self.share(factors))
        for i in lang.count(0, self.size):
            for j in self.team.share(self.size + 1, i):
                raw = self.matrix[self.place(i, j)]
                scaled = raw * self.line[i] * self.line[j]
                self.matrix[self.place(i, j)] = select((j == i) & (raw < faintest(self.type)), 0, scaled)
        self.team.barrier()
        normal = NormalEquations(
            self.matrix[self.entries - 1], column(lambda i: self.size), column(lambda i: i), [], count, sums[0]
        )
        self.team.barrier()
        return normal

    def column(self, normal: NormalEquations, j: int) -> Vector:
        return self.gather(lambda i: self.matrix[self.place(lang.minimum(i, j), lang.maximum(i, j))])

    def factor(self, normal: NormalEquations, extra: Vector) -> Cholesky:
        return _Looped(self, [a + b for a, b in zip(normal.diagonal, extra, strict=True)])


class _Looped(Cholesky):
    """Row by row, while `line` holds what is left of the diagonal. The factor's diagonal is stored inverted."""

    def __init__(self, algebra: OnChip, diagonal: Vector) -> None:
        self._algebra = algebra
        u, at = algebra.work, self._place
        algebra.publish(diagonal)
        for k in lang.count(0, algebra.size):
            inverse_root = inverse_root_of_pivot(algebra.line[k], algebra.matrix[algebra.place(k, k)])
            with lang.when(algebra.team.is_leader):
                u[at(k, k)] = inverse_root
            for j in algebra.team.share(algebra.size, k + 1):
                rest = Var(algebra.matrix[algebra.place(k, j)])
                for m in lang.count(0, k, unroll=4):
                    rest.value = mad(-u[at(m, k)], u[at(m, j)], rest.value)
                u[at(k, j)] = entry = rest.value * inverse_root
                algebra.line[j] = mad(-entry, entry, algebra.line[j])
            algebra.team.barrier()

    def _place(self, i: Value, j: Value) -> Value:
        """A CPU's team loads a row as a vector. Elsewhere each lane walks down a column, and no two share a bank."""
        is_vector = lang.target().is_cpu and self._algebra.team.size > 1
        return packed(self._algebra.size, i, j) if is_vector else ((j * (j + 1)) >> 1) + i

    def _substitute(self, vector: Vector, *, backward: bool) -> Vector:
        """Each entry, once solved, is published and taken out of those that remain."""
        algebra = self._algebra
        u, at, rest = algebra.work, self._place, [Var(entry) for entry in vector]
        algebra.team.barrier()
        for turn in lang.count(0, algebra.size):
            k = algebra.size - 1 - turn if backward else turn
            mine = [select(j == k, entry.value, 0) for j, entry in zip(algebra.places, rest, strict=True)]
            with lang.when(algebra.team.lane == k & (algebra.team.size - 1)):
                algebra.line[k] = add_up(mine) * u[at(k, k)]
            algebra.team.barrier()
            solved = algebra.line[k]
            for j, entry in zip(algebra.places, rest, strict=True):
                with lang.when(j < k if backward else (j > k) & (j < algebra.size)):
                    entry.value = mad(-u[at(j, k) if backward else at(k, j)], solved, entry.value)
                entry.value = select(j == k, solved, entry.value)
        return [entry.value for entry in rest]

    def forward(self, vector: Vector) -> Vector:
        return self._substitute(vector, backward=False)

    def backward(self, vector: Vector) -> Vector:
        return self._substitute(vector, backward=True)

    def invert(self) -> tuple[Vector, Matrix]:
        """V = U⁻¹ takes the place of JᵀJ, each lane solving for columns of its own. The inverse is VVᵀ."""
        algebra = self._algebra
        u, v, at = algebra.work, algebra.matrix, self._place
        for j in algebra.team.share(algebra.size):
            last = lang.minimum(j - algebra.team.lane + algebra.team.size, algebra.size)
            for turn in lang.count(0, last):
                i = last - 1 - turn
                with lang.when(i <= j):
                    rest = Var((i == j).to(algebra.type))
                    for m in lang.count(i + 1, j + 1):
                        rest.value = mad(-u[at(i, m)], v[at(m, j)], rest.value)
                    v[at(i, j)] = rest.value * u[at(i, i)]
        algebra.team.barrier()
        return [self._entry(j, j) for j in algebra.places], []

    def _entry(self, i: Value, j: Value) -> Value:
        """For i ≤ j; zero past the end."""
        v, at, total = self._algebra.matrix, self._place, Var(0, self._algebra.type)
        for m in lang.count(j, self._algebra.size):
            total.value = mad(v[at(i, m)], v[at(j, m)], total.value)
        return total.value

    def each_of_inverse(self, put: Callable[[Operand, Operand, Value], None]) -> None:
        for j in lang.count(lang.constant(0, I32), self._algebra.size):
            for i in self._algebra.team.share(j + 1):
                entry = self._entry(i, j)
                put(i, j, entry)
                with lang.when(i < j):
                    put(j, i, entry)
