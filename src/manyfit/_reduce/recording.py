"""Tracing the function of `map_reduce`, with the types and labels of what it captures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._lang.traced import Recorder, Shape, Traced, TraceError


class Argument(NamedTuple):
    """All that the function may know of an array."""

    shape: Shape
    dtype: np.dtype


class Recording(Recorder):
    """Of one call. The arguments that are not an `Argument` are Python's numbers."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        super().__init__()
        self.given: dict[int, Any] = {}  # `numbers`, before they became floats
        self.foreign: list[Any] = []  # captured arrays that are not NumPy's, and may have labels
        traced, count = list(arguments), 0
        for k, argument in enumerate(arguments):
            if type(argument) is Argument:
                traced[k] = self.input(count, argument.shape)
                traced[k].is_truth = argument.dtype.kind == "b"
                count += 1
        self.result = self.call(function, *traced)
        if self.reshaped:
            raise TraceError(
                "the function reshapes its arguments. Reshape the arrays before you pass them to map_reduce."
            )
        self.expression = self.finish(self.result)

    def lift(self, operand: Any) -> Traced:
        count = len(self.numbers)
        lifted = Recorder.lift(self, operand)
        if type(operand) in (float, int):
            self.given[count] = operand
        elif len(self.numbers) > count:
            self.given[count] = np.asarray(operand).flat[0]
        elif not isinstance(operand, Traced | np.ndarray):
            self.foreign.append(operand)
        return lifted
