"""Gaussian elimination with partial pivoting for a small matrix, written out, on any numbers that have a `where`."""

from collections.abc import Callable, Sequence
from typing import Any

MOST_ROWS = 12


def solver(matrix: Sequence[Sequence[Any]], where: Callable[..., Any]) -> Callable[[Sequence[Any]], list[Any]]:
    """A function from a right-hand side to the solution."""
    rows, size = [list(row) for row in matrix], len(matrix)
    swaps, shares, inverses = {}, {}, []
    for j in range(size):
        for i in range(j + 1, size):
            swaps[i, j] = is_larger = abs(rows[i][j]) > abs(rows[j][j])
            for k in range(j, size):
                rows[j][k], rows[i][k] = _swapped(where, is_larger, rows[j][k], rows[i][k])
        inverses.append(1 / rows[j][j])
        for i in range(j + 1, size):
            shares[i, j] = rows[i][j] * inverses[j]
            rows[i][j + 1 :] = [a - shares[i, j] * b for a, b in zip(rows[i][j + 1 :], rows[j][j + 1 :], strict=True)]

    def solve(vector: Sequence[Any]) -> list[Any]:
        x = list(vector)
        for j in range(size):
            for i in range(j + 1, size):
                x[j], x[i] = _swapped(where, swaps[i, j], x[j], x[i])
            for i in range(j + 1, size):
                x[i] = x[i] - shares[i, j] * x[j]
        for j in reversed(range(size)):
            for k in range(j + 1, size):
                x[j] = x[j] - rows[j][k] * x[k]
            x[j] = x[j] * inverses[j]
        return x

    return solve


def _swapped(where: Callable[..., Any], condition: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return where(condition, b, a), where(condition, a, b)
