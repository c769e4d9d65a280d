"""A running error bound: how far rounding, underflow and overflow may have moved an expression's value."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from .._lang.values import Value, constant, is_finite, maximum, select
from .derivative import Differentiated
from .graph import LEAVES, Expression
from .operations import STEPS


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
        value, tiny = self._values[place], float(limits.tiny)
        if name == "where":
            return select(self._values[operands[0]] != 0, errors[operands[1]], errors[operands[2]])
        is_read = name in LEAVES or name == "lookup"
        if name == "const" or not (is_read or any(STEPS[name].slopes)):
            return zero
        error = abs(value) * (float(limits.eps) / 2) if is_read or not STEPS[name].is_exact else zero
        if is_read:
            return error if name == "input" and self._varies[place] else error + tiny
        operation = STEPS[name]
        is_known = operation.is_sum or operation.is_product  # its slopes, whatever has overflowed
        args = [self._values[k] for k in operands]
        for side, operand in enumerate(operands):
            if operation.slopes[side] is None:
                continue
            factor, slope, _ = self._slope(place, side)
            slope = abs(slope * factor)
            term = slope * errors[operand]
            error += term if is_known else select(is_finite(slope) & is_finite(args[side]), term, 0)
        if operation.may_underflow:
            # In a quotient by what has overflowed, all is lost below the dividend's share of the largest number.
            least = maximum(abs(args[0]), 1) * tiny if name == "divide" else tiny
            may_count = [(arg != 0) | (errors[k] > 0) for arg, k in zip(args, operands, strict=True)]
            is_lost = functools.reduce(operator.and_, may_count, value == 0)
            error = select(is_lost, error + least, error)
        return error


@functools.lru_cache(256)
def may_cancel(expression: Expression, free: frozenset[int]) -> bool:
    """Whether it may lose digits that its derivatives by the `free` inputs do not show, with numbers of ordinary size.

    Products, roots and `exp` lose none to speak of, and squares do not cancel. A sum shows its loss in the derivative
    by a parameter that is one of its operands or, if it is the result, by those to which its terms are proportional.
    """
    is_sum = [step[0] in ("add", "subtract") for step in expression]
    is_free = [step[0] == "input" and step[1] in free for step in expression]
    outer = {len(expression) - 1}  # the result and its terms
    for place in reversed(range(len(expression))):
        outer.update(expression[place][1:] if place in outer and is_sum[place] else ())
    is_scaled: list[bool] = []
    for place, (name, *operands) in enumerate(expression):
        factors = {"multiply": operands, "divide": operands[:1], "negative": operands}.get(name, [])
        is_scaled.append(is_free[place] or any(is_scaled[k] for k in factors))
        if is_sum[place]:
            has_scaled_terms = place in outer and all(is_scaled[k] or is_sum[k] for k in operands)
            has_squares = name == "add" and all(expression[k][0] == "square" for k in operands)
            if not (has_scaled_terms or has_squares or any(is_free[k] for k in operands)):
                return True
        elif name not in (*LEAVES, "multiply", "divide", "square", "negative", "absolute", "sqrt", "exp"):
            return True
    return False
