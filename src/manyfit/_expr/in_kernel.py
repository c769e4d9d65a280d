"""An expression's value in a kernel."""

from collections.abc import Sequence
from typing import Any

from .._lang.ir import Type
from .._lang.values import Value, constant
from .graph import LEAVES, Expression, Step
from .operations import STEPS


def operate(name: str, operands: Sequence[Value], numbers: Any) -> Value:
    operation = STEPS[name]
    return operation(numbers, *operands) if operation.reads_numbers else operation(*operands)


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
