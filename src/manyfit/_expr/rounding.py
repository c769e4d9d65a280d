"""A running error bound: how far rounding, underflow and overflow may have moved an expression's value."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from .._lang.values import Value, constant, is_finite, maximum, select
from .derivative import _STEPWISE, Differentiated
from .graph import LEAVES

_EXACT = frozenset({"negative", "absolute", "fmod"})
_LINEAR = frozenset({"add", "subtract", "negative", "absolute", "multiply", "square"})  # their slopes are always known
_MAY_UNDERFLOW = frozenset({"multiply", "square", "divide", "power", "exp"})


class RoundingError(Differentiated):
    """To first order. Each leaf is taken to be rounded too, since it may have come in a wider type."""

    def bound(self, inputs: Sequence[Value], arrays: Sequence[Value]) -> Value:
        """At one point. NaN means that nothing is known."""
        self._run(inputs, arrays)
        errors: list[Value] = []
        for place in range(len(self._expression)):
            errors.append(self._error(place, errors))
        return functools.reduce(maximum, [errors[place] for place in self._results])

    def _error(self, place: int, errors: list[Value]) -> Value:
        (name, *operands), limits, zero = self._expression[place], np.finfo(self._type), constant(0, self._type)
        if name == "const" or (name in _STEPWISE and name != "lookup"):
            return zero
        if name == "where":
            return select(self._values[operands[0]] != 0, errors[operands[1]], errors[operands[2]])
        value, tiny = self._values[place], float(limits.tiny)
        error = zero if name in _EXACT else abs(value) * (float(limits.eps) / 2)
        if name in LEAVES or name == "lookup":
            return error if name == "input" and self._varies[place] else error + tiny
        args = [self._values[k] for k in operands]
        for side, operand in enumerate(operands):
            factor, slope, _ = self._slope(place, side)
            slope = abs(slope * factor)
            term = slope * errors[operand]
            error += term if name in _LINEAR else select(is_finite(slope) & is_finite(args[side]), term, 0)
        if name in _MAY_UNDERFLOW:
            # In a quotient by what has overflowed, all is lost below the dividend's share of the largest number.
            least = maximum(abs(args[0]), 1) * tiny if name == "divide" else tiny
            may_count = [(arg != 0) | (errors[k] > 0) for arg, k in zip(args, operands, strict=True)]
            is_lost = functools.reduce(operator.and_, may_count, value == 0)
            error = select(is_lost, error + least, error)
        return error
