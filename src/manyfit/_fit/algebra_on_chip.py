"""The linear algebra for many parameters. One team fills a group, and keeps its matrices on chip.

Lane l holds entries l, l + lanes, … of a vector, and zeros past its end. Matrices are upper triangles packed by rows.
The tile of Jacobian rows and the Cholesky factor are never needed together, and share their memory.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import _lang as lang
from .._lang import I32, I64, Operand, Value, Var, mad, select
from .algebra import Cholesky, Space, add_up, inverse_root_of_pivot, sums_per_pass
from .plan import Plan
from .points import Points, Tally
from .problem import Matrix, Normal, Rows, Vector


class OnChip(Space):
    def __init__(self, size: int, type: lang.Type, team: lang.Team, plan: Plan, rows_per_point: int) -> None:
        super().__init__(size, type, team, plan)
        self._rows_per_point = rows_per_point
        self._steps_per_tile = max(1, plan.tile_rows // (team.size * rows_per_point))
        tile_rows = self._steps_per_tile * rows_per_point * team.size
        self.places = [team.lane + first for first in range(0, size, team.size)]
        self.entries = sums_per_pass(size) - 1
        self.pitch = (size + 1) | 1  # odd, so that the lanes' rows fall into different banks
        self.matrix = lang.on_chip(type, self.entries)
        self.work = lang.on_chip(type, max(self.entries, tile_rows * self.pitch + lang.tile_padding(team)))
        self.line = lang.on_chip(type, size)

    def row_start(self, i: Value) -> Value:
        """Entry (i, j) lies j places further."""
        return (i * (2 * self.size + 1 - i)) >> 1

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
        lang.barrier()
        self.each(vector, self.line.__setitem__)
        lang.barrier()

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

    def accumulate(self, points: Points, rows: Rows) -> tuple[Value, Vector]:
        team, tile, pitch = self.team, self.work, self.pitch
        tally, own_cost, has_own_cost = Tally(self.type), Var(0, self.type), False
        for k in team.share(self.entries):
            self.matrix[k] = 0

        def add(i: Value, j: Value, product: Value) -> None:
            self.matrix[self.row_start(i) + j] += product

        for first in lang.count(0, points.steps, self._steps_per_tile):
            steps = lang.minimum(points.steps - first, self._steps_per_tile)
            for step in lang.count(0, steps):
                point, counts = points.at(first + step)
                tally.add(point, counts)
                for part_of_point, row in enumerate(rows.at(point)):
                    parts = [part * factor for part, factor in zip(row.parts, rows.factors, strict=True)]
                    entries = row._replace(parts=parts).entries(counts)
                    if has_own_cost := row.cost is not None:
                        own_cost.value += entries.pop()
                    line = (step * self._rows_per_point + part_of_point) * team.size + team.lane
                    for column, entry in enumerate(entries):
                        tile[line * pitch + column] = entry
            lang.barrier()
            shape = self.size + 1, self.size + 1, steps * (self._rows_per_point * team.size)
            left, right = (lambda i, k: tile[k * pitch + i]), (lambda k, j: tile[k * pitch + j])
            lang.multiply_tiles(team, self.type, shape, left, right, add, upper=True)
            lang.barrier()
        count, magnitude, cost = team.sum([tally.count.value, tally.magnitude.value, own_cost.value])
        if has_own_cost:
            with lang.when(team.is_leader):
                self.matrix[self.entries - 1] = cost
        lang.barrier()
        return count.to(I64), [magnitude]

    def save(self, sums: Vector, partials: lang.Array, start: Value) -> None:
        with lang.when(self.team.is_leader):
            partials[start + self.entries] = sums[0]
        for k in self.team.share(self.entries):
            partials[start + k] = self.matrix[k]

    def combine(self, partials: lang.Array, start: Value, segments: Value) -> Vector:
        def total(k: Operand) -> Value:
            """Kahan's sum."""
            running, lost = Var(0, self.type), Var(0, self.type)
            for segment in lang.count(0, segments, unroll=8):
                term = partials[start + segment.to(I64) * (self.entries + 1) + k] - lost.value
                new = running.value + term
                running.value, lost.value = new, (new - running.value) - term
            return running.value

        for k in self.team.share(self.entries):
            self.matrix[k] = total(k)
        lang.barrier()
        return [total(self.entries)]

    def normal(self, count: Value, sums: Vector, factors: Vector) -> Normal:
        def column(of: Callable[[Value], Operand]) -> Vector:
            return [self.matrix.get(self.row_start(i) + of(i), i < self.size) for i in self.places]

        normal = Normal(
            self.matrix[self.entries - 1], column(lambda i: self.size), column(lambda i: i), [], count, sums[0]
        )
        lang.barrier()
        return normal

    def factor(self, normal: Normal, extra: Vector) -> Cholesky:
        return _Shared(self, extra)


class _Shared(Cholesky):
    """Row by row. The factor's diagonal is stored inverted."""

    def __init__(self, space: OnChip, extra: Vector) -> None:
        self._space = space
        u, start = space.work, space.row_start
        space.publish(extra)

        def reduced(entry: Value, k: Value, j: Value) -> Value:
            rest = Var(entry)
            for m in lang.count(0, k, unroll=4):
                rest.value = mad(-u[start(m) + k], u[start(m) + j], rest.value)
            return rest.value

        for k in lang.count(0, space.size):
            diagonal = space.matrix[start(k) + k] + space.line[k]
            inverse_root = inverse_root_of_pivot(reduced(diagonal, k, k), diagonal)
            for j in space.team.share(space.size, k):
                u[start(k) + j] = select(j == k, 1, reduced(space.matrix[start(k) + j], k, j)) * inverse_root
            lang.barrier()

    def _substitute(self, vector: Vector, *, backward: bool) -> Vector:
        """Each entry, once solved, is published and taken out of those that remain."""
        space = self._space
        u, start, rest = space.work, space.row_start, [Var(entry) for entry in vector]
        lang.barrier()
        for turn in lang.count(0, space.size):
            k = space.size - 1 - turn if backward else turn
            mine = [select(j == k, entry.value, 0) for j, entry in zip(space.places, rest, strict=True)]
            with lang.when(space.team.lane == k & (space.team.size - 1)):
                space.line[k] = add_up(mine) * u[start(k) + k]
            lang.barrier()
            solved = space.line[k]
            for j, entry in zip(space.places, rest, strict=True):
                with lang.when(j < k if backward else (j > k) & (j < space.size)):
                    entry.value = mad(-u[start(j) + k if backward else start(k) + j], solved, entry.value)
                entry.value = select(j == k, solved, entry.value)
        return [entry.value for entry in rest]

    def forward(self, vector: Vector) -> Vector:
        return self._substitute(vector, backward=False)

    def backward(self, vector: Vector) -> Vector:
        return self._substitute(vector, backward=True)

    def invert(self) -> tuple[Vector, Matrix]:
        """V = U⁻¹ takes the place of JᵀJ, each lane solving for columns of its own. The inverse is VVᵀ."""
        space = self._space
        u, v, start = space.work, space.matrix, space.row_start
        for j in space.team.share(space.size):
            last = lang.minimum(j - space.team.lane + space.team.size, space.size)
            for turn in lang.count(0, last):
                i = last - 1 - turn
                with lang.when(i <= j):
                    rest = Var((i == j).to(space.type))
                    for m in lang.count(i + 1, j + 1):
                        rest.value = mad(-u[start(i) + m], v[start(m) + j], rest.value)
                    v[start(i) + j] = rest.value * u[start(i) + i]
        lang.barrier()
        return [self._entry(j, j) for j in space.places], []

    def _entry(self, i: Value, j: Value) -> Value:
        """For i ≤ j; zero past the end."""
        v, start, total = self._space.matrix, self._space.row_start, Var(0, self._space.type)
        for m in lang.count(j, self._space.size):
            total.value = mad(v[start(i) + m], v[start(j) + m], total.value)
        return total.value

    def each_of_inverse(self, put: Callable[[Operand, Operand, Value], None]) -> None:
        for j in lang.count(lang.constant(0, I32), self._space.size):
            for i in self._space.team.share(j + 1):
                entry = self._entry(i, j)
                put(i, j, entry)
                with lang.when(i < j):
                    put(j, i, entry)
