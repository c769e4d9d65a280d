"""An expression's value in a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._lang.control import Var, loop
from .._lang.ir import I32, Type
from .._lang.values import Value, constant, select
from .graph import LEAVES, Expression, Step
from .operations import OPERATIONS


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
