"""Branches, bounded loops and continued fractions, as functions of a state of values and pairs."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..control import Var, loop, when
from ..ir import Type
from ..values import Operand, Value, constant, minimum, select
from .pairs import Pair

State = Sequence[Any]

MOST_TERMS = 2000


def negligible(type: Type) -> float:
    """The share of a sum below which a term ends it."""
    return float(np.finfo(type).eps) / 8


def _parts(number: Any) -> Sequence[Value]:
    return number.parts if isinstance(number, Pair) else (number,)


class _Variables:
    def __init__(self, state: State) -> None:
        self._kinds = [type(number) if isinstance(number, Pair) else lambda value: value for number in state]
        self._variables = [[Var(part) for part in _parts(number)] for number in state]

    def get(self) -> State:
        return [kind(*(v.value for v in each)) for kind, each in zip(self._kinds, self._variables, strict=True)]

    def set(self, state: State) -> None:
        for variables, number in zip(self._variables, state, strict=True):
            for variable, part in zip(variables, _parts(number), strict=True):
                variable.value = part


def unless(condition: Value, compute: Callable[[], State], otherwise: State) -> State:
    """`otherwise`, unless the condition holds: only then is `compute` run."""
    result = _Variables(otherwise)
    with when(condition):
        result.set(compute())
    return result.get()


def repeat(
    step: Callable[..., State], state: State, times: Operand, go_on: Callable[..., Value] | None = None
) -> State:
    """`state = step(k, *state)` for k = 1 … `times`, while `go_on(*state)`. NaN times are none."""
    variables, counter = _Variables(state), Var(1, state[0].type)
    most = minimum(times, MOST_TERMS) if isinstance(times, Value) else times
    with loop(is_pure=True) as go_on_if:
        k, now = counter.value, variables.get()
        go_on_if((k <= most) & go_on(*now) if go_on else k <= most)
        variables.set(step(k, *now))
        counter.value = k + 1
    return variables.get()


def continued_fraction(first: Any, terms: Callable[[Value], tuple[Any, Any]]) -> Any:
    """first + a₁/(b₁ + a₂/(b₂ + …)) with `terms(k)` = aₖ, bₖ, by Steed's method. NaN if it does not converge."""

    def step(k: Value, total: Any, change: Any, ratio: Any) -> State:
        a, b = terms(k + 1)
        following = 1 / (a * ratio + b)
        change = -(a * ratio * following) * change
        return total + change, change, following

    def go_on(total: Any, change: Any, _: Any) -> Value:
        size, moved = (functools.reduce(operator.add, map(abs, _parts(each))) for each in (total, change))
        return moved > size * negligible(first.type)

    a, b = terms(constant(1, first.type))
    state = repeat(step, (a / b + first, a / b, 1 / b), MOST_TERMS, go_on)
    return state[0] * select(go_on(*state), math.nan, constant(1, first.type))
