"""An expression's value in NumPy."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .graph import LEAVES, Expression
from .operations import STEPS


def numpy_function(
    name: str, numbers: Sequence[float], further: Mapping[str, Callable[..., Any]] | None = None
) -> Callable[..., Any]:
    if further and name in further:
        return further[name]
    operation = STEPS[name]
    function = operation.in_numpy or getattr(importlib.import_module(operation.library), name)
    return functools.partial(function, numbers) if operation.reads_numbers else function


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
