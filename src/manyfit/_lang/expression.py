"""A user's elementwise function as plain data, and its value in a kernel or in NumPy.

An expression is a tuple of steps, of which the last is the result. A step is an operation's name, as NumPy spells it,
and the places of its operands, or a leaf:

- `("input", k)`: the function's k-th symbolic argument
- `("number", k)` and `("array", k)`: what the function captured. These are passed at run time, so a new value is
  neither stale nor a new kernel.
- `("const", value)`

Truth is 1.0 and falsehood 0.0. No text of the user's is kept.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import maths
from .ir import Type
from .values import Value, constant, select

Step = tuple[Any, ...]
Expression = tuple[Step, ...]

LEAVES = ("input", "number", "array", "const")


def _library(name: str) -> Callable[..., Value]:
    return lambda *args: maths.call(name, *args)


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
    **{name: getattr(maths, name) for name in ("sqrt", "exp", "expm1", "log", "power", "sin", "cos", "tanh")},
    **{name: getattr(maths, name) for name in ("floor", "rint")},
    **{name: _library(name) for name in ("log1p", "tan", "sinh", "cosh", "cbrt", "hypot", "erf", "erfc", "fmod")},
    **{f"arc{name}": _library(f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}


def leaf_value(step: Step, type: Type, **leaves: Any) -> Value:
    """`leaves` has a sequence or an Array for each of input, number and array."""
    return constant(step[1], type) if step[0] == "const" else leaves[step[0]][step[1]].to(type)


def evaluate(
    expression: Expression, type: Type, inputs: Sequence[Value], numbers: Any = (), arrays: Sequence[Value] = ()
) -> Value:
    """The value in a kernel. `numbers` is a sequence of values, or a buffer."""
    values: list[Value] = []
    for step in expression:
        if step[0] in LEAVES:
            values.append(leaf_value(step, type, input=inputs, number=numbers, array=arrays))
        else:
            values.append(OPERATIONS[step[0]](*(values[k] for k in step[1:])))
    return values[-1]


def evaluate_in_numpy(
    expression: Expression, inputs: Sequence[Any], numbers: Sequence[float], arrays: Sequence[Any]
) -> Any:
    """The value for NumPy arrays, which broadcast."""
    leaves: dict[str, Sequence[Any]] = {"input": inputs, "number": numbers, "array": arrays}
    last_use = {k: place for place, step in enumerate(expression) if step[0] not in LEAVES for k in step[1:]}
    values: dict[int, Any] = {}
    with np.errstate(all="ignore"):
        for place, (name, *operands) in enumerate(expression):
            if name in LEAVES:
                values[place] = operands[0] if name == "const" else leaves[name][operands[0]]
                continue
            function = np.vectorize(getattr(math, name), [float]) if name.startswith("erf") else getattr(np, name)
            value = function(*(values[k] for k in operands))
            values[place] = value.astype(float) if value.dtype == bool else value
            values = {k: kept for k, kept in values.items() if last_use.get(k) != place}
    return values[len(expression) - 1]


def operation_count(expression: Expression) -> int:
    """Roughly how many instructions one evaluation takes."""
    cheap = {"add", "subtract", "multiply", "negative", "absolute", "square", "where", "less", "less_equal", "equal"}
    return sum(0 if step[0] in LEAVES else 1 if step[0] in cheap else 15 for step in expression)
