"""Products of matrices of any size, and the algebra of small ones."""

import functools
import operator
from typing import Any

import numpy as np

from ...._expr.curves.elimination import MOST_ROWS, solver
from ...arrays import reductions as short
from ...refusals import TraceError
from ..indexing import integer
from ..loops import scan
from ..stand_ins import Recorder, as_array, length_of, scalars
from .arrays import Rule, Rules, stack


def _contracting(rule: Rule) -> Rule:
    def of_arrays(r: Recorder, a: Any, b: Any, *args: Any, **options: Any) -> Any:
        a, b = as_array(r, a), as_array(r, b)
        is_plain = a.ndim == b.ndim == 1 and not (args or options)  # then their lengths may be computed ones
        return np.sum(a * b) if is_plain and 1 not in (*a.shape, *b.shape) else rule(r, a, b, *args, **options)

    return of_arrays


def _square(r: Recorder, a: Any) -> Any:
    a = as_array(r, a)
    if a.ndim != 2 or not a.shape[0] == a.shape[1] <= MOST_ROWS:
        raise TraceError(f"its matrix depends on parameters, and is not one square of up to {MOST_ROWS} rows.")
    return a


def _solve(r: Recorder, a: Any, b: Any) -> Any:
    a, b = as_array(r, a), as_array(r, b)
    if (real := r.real_or_none(a)) is not None and real.ndim == 2:
        return np.linalg.inv(real) @ b
    solve = solver([scalars(row) for row in _square(r, a)], lambda truth, x, y: r.compute("where", truth, x, y))
    return stack(r, solve(list(b)))


def _matrix_power(r: Recorder, a: Any, n: Any) -> Any:
    a = _square(r, a)
    return scan(r, length_of(r.graph, integer(r, n)), [np.eye(len(a))], lambda _, power: ([power @ a], []))[0][0]


def _expm(r: Recorder, A: Any) -> Any:
    """Taylor's series of A/2ᵏ, and k squarings. The identity is left out until the end, or it would swallow digits."""
    a = _square(r, A)
    norm = r.apply("detached", np.sum(abs(a)))
    squarings = np.clip(np.ceil(np.log2(norm + 1e-30)) + 2, 0, 80)
    small = a * 2.0**-squarings
    (excess,), _ = scan(r, 12, [small * 0], lambda k, total: ([(small + small @ total) / (12 - k)], []))
    count = r.graph.make("least", r.graph.make("most", integer(r, squarings), r.graph.whole(0)), r.graph.whole(80))
    (excess,), _ = scan(r, length_of(r.graph, count), [excess], lambda _, e: ([2 * e + e @ e], []))
    return excess + np.eye(len(a))


_ALGEBRA: dict[str, Rule] = {
    "solve": _solve,
    "inv": lambda r, a: _solve(r, a, np.eye(len(a))),
    "det": short.determinant,
    "norm": short.norm,
}

RULES: Rules = {
    "numpy": {
        **{name: _contracting(getattr(short, name)) for name in ("dot", "matmul", "tensordot")},
        "inner": _contracting(functools.partial(short.tensordot, axes=(-1, -1))),
        "einsum": short.einsum,
        "trace": lambda r, a: np.sum(np.diagonal(a)),
    },
    "numpy.linalg": {
        **_ALGEBRA,
        "matrix_power": _matrix_power,
        "multi_dot": lambda r, arrays: functools.reduce(operator.matmul, arrays),
    },
    "scipy.linalg": {**_ALGEBRA, "expm": _expm},
}
