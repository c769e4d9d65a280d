"""Parameters that are formulas of the others."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._expr.graph import LEAVES, Expression, Step, pruned
from ..._expr.in_numpy import numpy_function
from ..._trace.identity import substituted

# Each tied parameter's place, and its expression: of constants, and of untied parameters as the inputs.
Ties = tuple[tuple[int, Expression], ...]


def parameters_in(expression: Expression) -> list[int]:
    return sorted({step[1] for step in expression if step[0] == "input"})


def with_ties(expression: Expression, ties: Ties) -> Expression:
    """With each tie in place of its input."""
    steps: dict[Step, int] = {}

    def append(some: Expression, instead: dict[int, Expression]) -> int:
        moved: list[int] = []
        for name, *operands in some:
            if name == "input" and operands[0] in instead:
                moved.append(append(instead[operands[0]], {}))
            else:
                step = (name, *(operands if name in LEAVES else (moved[k] for k in operands)))
                moved.append(steps.setdefault(step, len(steps)))
        return moved[-1]

    last = append(expression, dict(ties))
    return pruned(list(steps), last)


def _in_library(name: str) -> Callable[..., Any]:
    """A tracer knows SciPy's error functions, but not the stand-ins that spare us SciPy."""
    if name in ("erf", "erfc") and importlib.util.find_spec("scipy"):
        return getattr(importlib.import_module("scipy.special"), name)
    return numpy_function(name, ())


def applied(expression: Expression, inputs: Sequence[Any]) -> Any:
    """By NumPy's and SciPy's functions, which take a tracer's stand-ins as well as numbers."""
    values: list[Any] = []
    for name, *operands in expression:
        if name in LEAVES:
            values.append(np.float64(operands[0]) if name == "const" else inputs[operands[0]])
        else:
            function = np.where if name == "where" else _in_library(name)
            values.append(function(*(values[k] for k in operands)) * 1.0)
    return values[-1]


def tied_model(function: Callable[..., Any], ties: Ties, x: Any, *parameters: Any) -> Any:
    """`function`, which is given the ties' values whatever stands in their places."""
    values = {j: applied(expression, parameters) for j, expression in ties}
    return substituted(function)(x, *(values.get(j, p) for j, p in enumerate(parameters)))
