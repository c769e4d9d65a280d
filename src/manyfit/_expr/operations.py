"""The operations of expressions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from .._lang import maths
from .._lang.maths import special
from .._lang.values import Value, constant, select
from .graph import LEAVES, Expression


def _truth(compare: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: select(compare(a, b), constant(1, a.type), 0)


OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "square": lambda a: a * a,
    "less": _truth(operator.lt),
    "less_equal": _truth(operator.le),
    "equal": _truth(operator.eq),
    "where": lambda condition, a, b: select(condition != 0, a, b),
    **{name: getattr(maths, name) for name in ("sqrt", "cbrt", "exp", "expm1", "log", "log1p", "power", "hypot")},
    **{name: getattr(maths, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc")},
    **{f"arc{name}": getattr(maths, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: getattr(maths, name) for name in ("floor", "rint", "fmod")},
    "gammaln": functools.partial(maths.call, "lgamma"),
    "j0": functools.partial(special.bessel_j, 0),
    "j1": functools.partial(special.bessel_j, 1),
    "i0e": functools.partial(special.scaled_bessel_i, 0),
    "i1e": functools.partial(special.scaled_bessel_i, 1),
    "wofz_real": lambda x, y: special.faddeeva(x, y)[0],
    "wofz_imag": lambda x, y: special.faddeeva(x, y)[1],
}


@functools.lru_cache(256)
def operation_count(expression: Expression) -> int:
    """Roughly how many instructions one evaluation takes."""
    cheap = {"add", "subtract", "multiply", "negative", "absolute", "square", "where", "less", "less_equal", "equal"}
    return sum(
        0 if step[0] in LEAVES else 1 if step[0] in cheap else 15 + 85 * step[0].startswith("wofz")
        for step in expression
    )
