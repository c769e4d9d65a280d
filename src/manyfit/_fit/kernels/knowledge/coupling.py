"""What a fit tells about the shared parameters, once its own are at their minimum.

With its own parameters first, JᵀJ = [[A, B], [Bᵀ, C]] and Jᵀr = [g, h]. A step δ of the shared ones moves the others by
-A⁻¹B·δ, which leaves normal equations for δ alone: the Schur complement C - BᵀA⁻¹B, and h - BᵀA⁻¹g. Those add up.
"""

from collections.abc import Callable
from typing import NamedTuple

from .... import _lang as lang
from ...._lang import I64, Value
from ...maths.linear import Cholesky
from ...maths.problem import Matrix, NormalEquations, Vector
from ...maths.solver import products
from ..algebra.base import Summing
from ..spec import KernelSpec

LARGEST_INFLATION = {4: 1e5, 8: 1e12}  # of a variance, over that with all else held; beyond, rounding makes it up


class Coupling(NamedTuple):
    """One fit's, or the sum over many. It is stored as one row."""

    cost: Value
    size: Value  # the squared length of the data and of the model's terms, which sets the rounding
    diagonal: Vector  # of C
    gradient: Vector
    matrix: Matrix

    @staticmethod
    def length(shared: int) -> int:
        return 2 + 2 * shared + shared**2

    @classmethod
    def of_row(cls, row: Vector, shared: int) -> "Coupling":
        diagonal, gradient, *matrix = (row[first : first + shared] for first in range(2, len(row), shared))
        return cls(row[0], row[1], diagonal, gradient, matrix)


def couple(
    spec: KernelSpec, algebra: Summing, normal: NormalEquations, cholesky: Cholesky, parameters: Vector, cost: Value
) -> Callable[[Value], None]:
    """`cholesky` is that of A, and not yet inverted. Returns what stores the results in a fit's place."""
    shared, type = spec.options.shared, spec.wanted.type
    columns = [algebra.column(normal, j) for j in shared]
    halves, pull = [cholesky.forward(column) for column in columns], cholesky.forward(normal.gradient)
    responses = [cholesky.backward(half) for half in halves]
    pairs = [(a, b) for a in range(len(shared)) for b in range(len(shared))]
    reach, *taken = algebra.totals(
        products(normal.diagonal, parameters, parameters),
        *(products(half, pull) for half in halves),
        *(products(halves[a], halves[b]) for a, b in pairs),
    )
    gradient, entries = algebra.everywhere(normal.gradient), [algebra.everywhere(column) for column in columns]
    whole = [*(gradient[j] for j in shared), *(entries[a][shared[b]] for a, b in pairs)]
    row = [cost, reach + normal.magnitude if spec.options.loss == "linear" else reach]
    alone, count = [column[j] for column, j in zip(entries, shared, strict=True)], len(shared)
    left = [entry - part for entry, part in zip(whole, taken, strict=True)]
    # Where nothing but rounding is left of C, the fit says nothing, and its rounding must not drown the others.
    tells = [left[count + a * (count + 1)] * (10 * LARGEST_INFLATION[type.itemsize]) > alone[a] for a in range(count)]
    flags = [*tells, *tells, *(tells[a] & tells[b] for a, b in pairs)]
    row += [lang.select(flag, entry, 0) for flag, entry in zip(flags, [*alone, *left], strict=True)]

    def store(fit: Value) -> None:
        with lang.when(algebra.team.is_leader):
            for k, entry in enumerate(row):
                lang.buffer("coupling", type)[fit.to(I64) * len(row) + k] = entry.to(type)
        for k, response in enumerate(responses):
            first = (fit.to(I64) * len(shared) + k) * algebra.size
            algebra.each(response, lambda j, entry, first=first: out.__setitem__(first + j, -entry.to(type)))  # type: ignore[misc]

    out = lang.buffer("response", type)
    return store
