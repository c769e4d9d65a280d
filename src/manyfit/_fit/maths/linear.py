"""The linear algebra that the solver needs."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ... import _lang as lang
from ..._lang import Operand, Value, mad, maths
from .problem import Matrix, NormalEquations, Vector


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


class Algebra(ABC):
    """How a team holds vectors of `size` parameters. A Vector is one lane's share, and arithmetic on it is local."""

    size: int
    type: lang.Type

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
    def factor(self, normal: NormalEquations, extra: Vector) -> Cholesky:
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

    def lower(self) -> Matrix:
        """The rows of Uᵀ, up to the diagonal."""
        return [[*column, 1 / inverse] for column, inverse in zip(self._columns, self._inverse_diagonal, strict=True)]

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
