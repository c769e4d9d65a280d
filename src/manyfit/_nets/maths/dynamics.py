"""A traced function from short vectors to several numbers, such as one step of a simulation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _lang as lang
from ..._expr.graph import LEAVES, Expression
from ..._expr.in_kernel import leaf_value, operate
from ..._lang import Type, Value

_MOST_ARGUMENTS = 48  # numbers that are a kernel's own arguments, for which a GPU needs neither a load nor a register


def arguments_for(name: str, numbers: np.ndarray, place: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    return {name: place(numbers)} | {f"{name}{k}": x for k, x in enumerate(numbers[:_MOST_ARGUMENTS].tolist())}


class VectorFunction(NamedTuple):
    """Its inputs are the entries of all its arguments in turn."""

    steps: Expression
    results: tuple[int, ...]  # places among the steps

    def values(self, name: str, type: Type, inputs: Sequence[Value]) -> list[Value]:
        """In a kernel. The launch passes the numbers that it captured as `arguments_for` gives them."""
        numbers, found = lang.buffer(name, type), list[Value]()
        for step in self.steps:
            if step[0] == "number" and step[1] < _MOST_ARGUMENTS:
                found.append(lang.scalar(f"{name}{step[1]}", type))
            elif step[0] in LEAVES:
                found.append(leaf_value(step, type, input=inputs, number=numbers))
            else:
                found.append(operate(step[0], [found[k] for k in step[1:]], numbers))
        return [found[place] for place in self.results]


class Dynamics(NamedTuple):
    step: VectorFunction  # the next state, then the reward and whether the episode is done
    observe: VectorFunction | None

    @property
    def size(self) -> int:
        """Of the state."""
        return len(self.step.results) - 2
