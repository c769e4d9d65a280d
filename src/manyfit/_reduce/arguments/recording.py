"""Tracing the function of `map_reduce`, with the types and labels of what it captures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._trace import Recorder, Shape, Traced, TraceError
from ..kernels.mixed import Conversion


class Argument(NamedTuple):
    """All that the function may know of an array."""

    shape: Shape
    dtype: np.dtype


class Recording(Recorder):
    """Of one call. The arguments that are not an `Argument` are Python's numbers."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], substitute: bool) -> None:
        super().__init__()
        self.given: dict[int, Any] = {}  # `numbers`, before they became floats
        self.foreign: list[Any] = []  # captured arrays that are not NumPy's, and may have labels
        self.conversions: list[np.dtype] = []
        self.declared: dict[int, np.dtype] = {}  # the types of the arguments, by the id of their stand-ins
        traced = list(arguments)
        for k, argument in enumerate(arguments):
            if type(argument) is Argument:
                traced[k] = self.input(len(self.declared), argument.shape)
                traced[k].is_truth = argument.dtype.kind == "b"
                self.declared[id(traced[k])] = argument.dtype
        self.result = self.call(function, *traced, substitute=substitute)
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

    def mark_values(self) -> None:
        """Make the result true wherever the function is not NaN."""
        self.result = self.result == self.result
        self.expression = self.finish(self.result)


class _Typed(Traced):
    """A stand-in that tells an argument's own type, and whose conversions leave a step."""

    __slots__ = ()
    recorder: Recording

    @property
    def dtype(self) -> np.dtype:
        return self.recorder.declared.get(id(self), super().dtype)

    def astype(self, dtype: Any, *, copy: bool = True, **options: Any) -> Traced:
        recorder, dtype = self.recorder, np.dtype(dtype)
        recorder.conversions.append(dtype)
        if not copy and id(self) in recorder.declared and self.dtype == dtype:
            return self
        if dtype.kind in "iu":
            return _typed(super().astype(float) if self.is_truth else recorder.compute("trunc", self))
        if dtype.kind != "f":
            return _typed(super().astype(dtype, **options))
        recorder.computes_in(dtype)
        factor = recorder.lift(1.0)
        recorder.given[len(recorder.numbers) - 1] = Conversion(dtype)
        return recorder.apply("multiply", self, factor)

    def copy(self) -> Traced:
        return _typed(super().copy())


def _typed(value: Traced) -> Traced:
    value.__class__ = _Typed
    return value


class TypedRecording(Recording):
    """For a function that speaks of types. It takes longer."""

    def input(self, number: int, shape: Shape = ()) -> Traced:
        return _typed(super().input(number, shape))

    def apply(self, name: str, *operands: Any) -> Traced:
        return _typed(super().apply(name, *operands))
