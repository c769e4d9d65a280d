"""A curve's careful form, for a line against Unix time or a cubic in calendar years.

Normal equations square the condition number, and the columns 1, t, t², … are nearly parallel far from the origin. But
a column that depends on no parameter is known before the fit. One pass gives the Gram matrix of those columns, and its
Cholesky factor a basis in which they are nearly orthogonal (shifted CholeskyQR: Fukaya and others, 2020). The solver
works in that basis, where the model no longer cancels digits either.
"""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ... import _lang as lang
from ..._expr.graph import LEAVES, Expression
from ..._lang import Value, select
from .linear import dot, sandwich
from .problem import Answer, Curve, Linearisation, Matrix, NormalEquations, Point, Row, Vector

_MOST_PARAMETERS = 9  # every plan keeps this many in registers, which an `answer` needs


@functools.lru_cache(256)
def _coefficients(expression: Expression, size: int) -> tuple[int, ...]:
    """The parameters whose derivatives depend on no parameter."""
    uses: list[frozenset[int]] = []
    tangled: set[int] = set()
    for name, *operands in expression:
        if name in LEAVES:
            uses.append(frozenset(operands if name == "input" and operands[0] < size else ()))
            continue
        each = [uses[k] for k in operands]
        uses.append(frozenset().union(*each))
        is_linear = (
            name in ("add", "subtract", "negative", "complex")
            or (name == "multiply" and not all(each))
            or (name == "divide" and not each[1])
            or (name == "where" and not each[0])
        )
        tangled |= set() if is_linear else uses[-1]
    return tuple(sorted(uses[-1] - tangled))


@dataclass(frozen=True)
class Polynomial(Curve):
    """A curve that has an orthogonal form to fall back on, and so need not vouch for errors of two digits."""

    largest_inflation = 1e9


@dataclass(frozen=True)
class Orthogonal(Curve):
    """Column j of `basis + others` is itself less its shares of the new columns of `basis` before it.

    The constants are those shares, a unit upper triangle U, and the solver's parameters are U·p. So those in `others`,
    which have bounds, keep their meaning.
    """

    basis: tuple[int, ...]
    others: tuple[int, ...]

    transforms = needs_float64 = True

    def _pairs(self) -> Iterator[tuple[int, int]]:
        for k, j in enumerate(self.basis + self.others):
            yield from ((i, j) for i in self.basis[:k])

    @property
    def constant_count(self) -> int:  # type: ignore[override]
        return len(list(self._pairs()))

    @property
    def needs_moments(self) -> bool:
        return True

    def moments(self, origin: Vector, type: lang.Type) -> Linearisation:
        zero, one = lang.constant(0, type), lang.constant(1, type)
        plain, own = super().rows([], [one] * self.size), self.basis + self.others

        def at(point: Point) -> list[Row]:
            return [Row(zero, [p if j in own else zero for j, p in enumerate(row.parts)]) for row in plain.at(point)]

        return Linearisation([factor if j in own else zero for j, factor in enumerate(plain.factors)], at)

    def begin(self, given: Vector, origin: Vector, moments: NormalEquations | None) -> tuple[Vector, Vector]:
        assert moments is not None
        shift = 1 + 64 * float(np.finfo(moments.cost.type).eps)
        shares: dict[tuple[int, int], Value] = {}
        pivots: dict[int, Value] = {}

        def rest(i: int, j: int, entry: Value) -> Value:
            for k in self.basis[: self.basis.index(i)]:
                entry -= shares[k, i] * shares[k, j] * pivots[k]
            return entry

        for i, j in self._pairs():
            if i not in pivots:
                pivots[i] = rest(i, i, moments.diagonal[i] * shift)
            shares[i, j] = select(pivots[i] > 0, rest(i, j, moments.matrix[i][j]) / pivots[i], 0)
        constants = list(shares.values())
        return constants, [dot(row, given) for row in self._triangle(constants)]

    def _triangle(self, constants: Vector) -> Matrix:
        shares, places = dict(zip(self._pairs(), constants, strict=True)), range(self.size)
        return [[shares.get((i, j), lang.constant(i == j, constants[0].type)) for j in places] for i in places]

    def rows(self, constants: Vector, parameters: Vector) -> Linearisation:
        own, type = self.basis + self.others, parameters[0].type
        plain = super().rows([], [lang.constant(0, type) if j in own else p for j, p in enumerate(parameters)])

        def turned(row: Row, y: Value) -> Row:
            assert row.model is not None
            parts = [part * plain.factors[j] if j in own else part for j, part in enumerate(row.parts)]
            for (i, j), share in zip(self._pairs(), constants, strict=True):
                parts[j] = lang.fma(-share, parts[i], parts[j])
            model = dot([parameters[j] for j in own], [parts[j] for j in own]) + row.model
            return Row(y - model, parts, model)

        factors = [lang.constant(1, type) if j in own else factor for j, factor in enumerate(plain.factors)]
        return Linearisation(factors, lambda point: list(map(turned, plain.at(point), point.y)))

    def _inverse_triangle(self, constants: Vector) -> Matrix:
        rows = self._triangle([lang.constant(0, entry.type) for entry in constants])
        for (i, j), share in reversed(list(zip(self._pairs(), constants, strict=True))):
            rows[i] = [a if b.is_constant(0) else a - share * b for a, b in zip(rows[i], rows[j], strict=True)]
        return rows

    def users_diagonal(self, constants: Vector, normal: NormalEquations) -> Vector:
        matrix = sandwich(list(map(list, zip(*self._triangle(constants), strict=True))), normal.matrix)
        return [row[j] for j, row in enumerate(matrix)]

    def answer(
        self, constants: Vector, parameters: Vector, normal: NormalEquations, inverse: Matrix, data_epsilon: float
    ) -> Answer:
        jacobian = self._inverse_triangle(constants)
        # The columns themselves are rounded, so those that differ by little more than that are still one.
        lengths, variances = self.users_diagonal(constants, normal), sandwich(jacobian, inverse)
        own = self.basis + self.others
        inflation = dot([lengths[j] for j in own], [variances[j][j] for j in own])
        exists = inflation < (1e-3 / float(np.finfo(inflation.type).eps)) ** 2
        return Answer([dot(row, parameters) for row in jacobian], jacobian, exists)


def forms_of(curve: Curve, fixed: Collection[int], bounded: Collection[int]) -> tuple[Curve, Curve]:
    """The fast form and the careful one, which are the same unless two columns depend on no parameter."""
    expression, size = curve.expression, curve.size
    free = [j for j in _coefficients(expression, size) if j not in fixed]
    basis = tuple(j for j in free if j not in bounded)
    if len(free) < 2 or not basis or size > _MOST_PARAMETERS:
        return curve, curve
    others = tuple(j for j in free if j in bounded)
    return Polynomial(expression, size, tables=curve.tables), Orthogonal(expression, size, basis, others)
