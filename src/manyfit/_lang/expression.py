"""A user's elementwise function as plain data, and its value in a kernel or in NumPy.

An expression is a tuple of steps, of which the last is the result. A step is an operation's name, as NumPy spells it,
and the places of its operands, or a leaf:

- `("input", k)`: the function's k-th symbolic argument
- `("number", k)` and `("array", k)`: what the function captured. These are passed at run time, so a new value is
  neither stale nor a new kernel.
- `("const", value)`

A complex result is a last step `("complex", real, imag)`. For tables, `("segment", x, start, length)` finds x among
sorted numbers, and `("lookup", place)` reads one.

Truth is 1.0 and falsehood 0.0. No text of the user's is kept.
"""

from __future__ import annotations

import functools
import importlib
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import maths, special
from .control import Var, loop
from .ir import I32, Type
from .values import Value, constant, select

Step = tuple[Any, ...]
Expression = tuple[Step, ...]

LEAVES = ("input", "number", "array", "const")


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


def _segment(numbers: Any, x: Value, start: Value, length: Value) -> Value:
    """The place of the last number that is not above x, by bisection; never the table's last."""
    low, high = Var(start.to(I32)), Var((start + length).to(I32) - 1)
    with loop() as go_on_if:
        go_on_if(high.value - low.value > 1)
        middle = (low.value + high.value) >> 1
        is_above = numbers[middle].to(x.type) > x
        low.value, high.value = select(is_above, low.value, middle), select(is_above, middle, high.value)
    return low.value.to(x.type)


def operate(name: str, operands: Sequence[Value], numbers: Any) -> Value:
    if name == "lookup":
        return numbers[operands[0].to(I32)].to(operands[0].type)
    return _segment(numbers, *operands) if name == "segment" else OPERATIONS[name](*operands)


def numpy_function(
    name: str, numbers: Sequence[float], further: Mapping[str, Callable[..., Any]] | None = None
) -> Callable[..., Any]:
    if further and name in further:
        return further[name]
    if name in ("erf", "erfc"):
        return np.vectorize(getattr(math, name), [float])
    if name in ("gammaln", "j0", "j1", "i0e", "i1e"):
        return getattr(importlib.import_module("scipy.special"), name)  # the function that was traced came from there

    def segment(x: Any, start: float, length: float) -> Any:
        return start + np.searchsorted(numbers[int(start) + 1 : int(start + length) - 1], x, side="right")

    own: dict[str, Callable[..., Any]] = {
        "segment": segment,
        "lookup": lambda place: np.take(numbers, np.asarray(place, int)),
        "complex": lambda a, b: a + 1j * b,
    }
    return OPERATIONS[name] if name.startswith("wofz") else own.get(name) or getattr(np, name)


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
            values.append(operate(step[0], [values[k] for k in step[1:]], numbers))
    return values[-1]


def evaluate_in_numpy(
    expression: Expression,
    inputs: Sequence[Any],
    numbers: Sequence[float],
    arrays: Sequence[Any],
    further: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """The value for NumPy arrays, which broadcast. `further` has the functions of steps that the caller added."""
    leaves: dict[str, Sequence[Any]] = {"input": inputs, "number": numbers, "array": arrays}
    last_use = {k: place for place, step in enumerate(expression) if step[0] not in LEAVES for k in step[1:]}
    values: dict[int, Any] = {}
    with np.errstate(all="ignore"):
        for place, (name, *operands) in enumerate(expression):
            if name in LEAVES:
                values[place] = operands[0] if name == "const" else leaves[name][operands[0]]
                continue
            value = np.asarray(numpy_function(name, numbers, further)(*(values[k] for k in operands)))
            values[place] = value.astype(float) if value.dtype == bool else value
            for k in operands:
                if last_use[k] == place:
                    values.pop(k, None)
    return values[len(expression) - 1]


@functools.lru_cache(256)
def operation_count(expression: Expression) -> int:
    """Roughly how many instructions one evaluation takes."""
    cheap = {"add", "subtract", "multiply", "negative", "absolute", "square", "where", "less", "less_equal", "equal"}
    return sum(
        0 if step[0] in LEAVES else 1 if step[0] in cheap else 15 + 85 * step[0].startswith("wofz")
        for step in expression
    )
