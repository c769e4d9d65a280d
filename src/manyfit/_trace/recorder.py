"""The record of what is done to stand-ins."""

from __future__ import annotations

import collections
import math
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .._expr.graph import Expression, Step, needed_for, pruned
from .._expr.in_numpy import evaluate_in_numpy
from .refusals import ComplexOperand, TraceError
from .stand_ins import SELECTION, Count, Shape, StandIn, Traced

__all__ = ["BaseRecorder", "Shape", "Traced"]

MOST_STEPS = 20_000
MOST_ARRAYS = 500  # each is copied, and is an argument of the kernel
_OURS = frozenset({__package__, f"{__package__}.arrays", f"{__package__}.substitutes", f"{__package__}.curves"})
_COPIED = 2**20  # a captured array up to this size is copied, in case the function goes on to change it


class Branching(Protocol):
    """One run of a function that may branch; see `paths`."""

    visits: dict[object, int]
    decided: dict[object, bool]

    def decide(self, condition: Traced) -> bool: ...


class BaseRecorder(ABC):
    """The steps so far, and what they captured. `driver.Recorder` adds NumPy's functions, which are built on these."""

    mixes = False  # whether a point may depend on others; see `curves`

    def __init__(self, points: int = 0, *, allows_complex: bool = False) -> None:
        self.points = points  # how many the function sees, if that is known
        self._allows_complex = allows_complex
        self.steps: list[Step] = []
        self.numbers: list[float] = []
        self.arrays: list[Any] = []
        self.reshaped: set[Shape] = set()  # every shape that a reshape took or gave
        self.precision: type = np.float64  # the narrowest that the function uses; the steps ignore it
        self.is_literal = False  # no shortcuts: the signs of zeros are NumPy's
        self.is_model = False  # whose arrays may move, and whose loops and branches are followed
        self.has_labels = False  # x comes from pandas, and so do the values that are computed from it
        self.path: Branching | None = None  # while the function may branch
        self.branches: list[Traced] = []  # the conditions on which it did
        self.may_raise = False  # on some of its paths
        self.loops = 0  # over all points at once
        self.moves = self.point_reads = self.point_writes = 0
        self.moved: dict[object, int] = {}  # the leaves that moves made, by their contents
        self.parts: list[weakref.ref[Any]] = []  # views of only some of an array's points
        self.is_finished = False
        self._captured: dict[object, list[int]] = {}
        self._tables: dict[bytes, int] = {}
        self._places: dict[Step, int] = {}
        self._masks: dict[Expression, int] = {}
        self._input_shapes: dict[int, Shape] = {}

    def input(self, number: int, shape: Shape = ()) -> Traced:
        self._input_shapes[number] = shape
        return Traced(self, self.place(("input", number)), shape)

    def const(self, value: float) -> Traced:
        return Traced(self, self.place(("const", float(value))), ())

    def computes_in(self, dtype: Any) -> None:
        if dtype is not None and np.dtype(dtype).kind in "fc" and np.finfo(dtype).bits < np.finfo(self.precision).bits:
            self.precision = np.finfo(dtype).dtype.type

    def place(self, step: Step) -> int:
        place = self._places.setdefault(step, new := len(self.steps))
        if place == new:
            if place == MOST_STEPS:
                raise ValueError(f"the function takes more than {MOST_STEPS:,} operations, which is the most we trace.")
            self.steps.append(step)
        return place

    def lift(self, operand: Any) -> Traced:
        """A traced value as it is; a number or an array, captured."""
        if isinstance(operand, Traced):
            if operand.recorder is not self:
                raise TraceError("it keeps a value from an earlier call. Compute the result from the arguments alone.")
            return operand
        if type(operand) in (float, int):
            if self.path is not None:
                return Traced(self, self._keyed("number", self.numbers, float(operand), float(operand).hex()), ())
            self.numbers.append(float(operand))
            return Traced(self, self.place(("number", len(self.numbers) - 1)), ())
        if isinstance(operand, StandIn):
            return self.lift(operand.as_traced())
        self.has_labels |= hasattr(operand, "iloc")
        array = operand if isinstance(operand, np.ndarray) else np.asarray(operand)
        if array.dtype.kind == "c":
            raise ComplexOperand()
        if array.dtype.kind not in "biuf" or np.ma.is_masked(array):
            raise TraceError(f"it computes with a {type(operand).__name__}, where only numbers and plain arrays work.")
        if array.itemsize < 8:
            self.computes_in(array.dtype)
        if array.size == 1:
            return Traced(self, self.lift(float(array.reshape(()))).place, array.shape, array.dtype.kind == "b")
        if len(self.arrays) == MOST_ARRAYS:
            raise ValueError(
                f"the function computes with arrays of its own more than {MOST_ARRAYS} times, which is the "
                "most we trace. Combine them before they meet a parameter."
            )
        kept = np.array(array) if array.size <= _COPIED else np.asarray(array)
        if self.path is not None:
            content = kept.shape, kept.dtype, kept.tobytes() if array.size <= _COPIED else id(array)
            place = self._keyed("array", self.arrays, kept, content)
        else:
            self.arrays.append(kept)
            place = self.place(("array", len(self.arrays) - 1))
        return Traced(self, place, array.shape, array.dtype.kind == "b")

    def _keyed(self, leaf: str, store: list[Any], value: Any, content: object) -> int:
        """Paths share the leaf that the same line of code makes of the same value, and so the steps that follow."""
        assert self.path is not None
        frame: Any = sys._getframe(2)
        while frame.f_globals.get("__package__") in _OURS:
            frame = frame.f_back
        key = id(frame.f_code), frame.f_lasti, content
        places, visit = self._captured.setdefault(key, []), self.path.visits.get(key, 0)
        self.path.visits[key] = visit + 1
        if visit == len(places):
            store.append(value)
            places.append(self.place((leaf, len(store) - 1)))
        return places[visit]

    def table(self, values: np.ndarray) -> Traced:
        """Where these values begin among the numbers."""
        start = self._tables.setdefault(values.tobytes(), len(self.numbers))
        if start == len(self.numbers):
            self.numbers += values.tolist()
        return self.lift(start)

    def apply(self, name: str, *operands: Any) -> Traced:
        """One of `operations.STEPS`."""
        step: list[Any] = [name]
        shape: Shape = ()
        for operand in operands:
            if type(operand) is not Traced or operand.recorder is not self:
                operand = self.lift(operand)
            step.append(operand.place)
            if operand.shape and operand.shape != shape:
                shape = np.broadcast_shapes(shape, operand.shape) if shape else operand.shape
        return Traced(self, self.place(tuple(step)), shape)

    @abstractmethod
    def compute(self, name: str, *operands: Any) -> Any:
        """The NumPy or SciPy ufunc of that name, for real or complex operands."""

    @abstractmethod
    def array_function(self, function: Any, /, *args: Any, **options: Any) -> Any:
        """A function of NumPy's that is no ufunc."""

    @abstractmethod
    def ufunc(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """With its methods and options."""

    @abstractmethod
    def index(self, array: Traced, index: Any) -> Any: ...

    @abstractmethod
    def assigned(self, array: Traced, index: Any, value: Any) -> Traced:
        """`array` after `array[index] = value`."""

    @abstractmethod
    def reshape(self, array: Traced, shape: Any) -> Any: ...

    @abstractmethod
    def propagate(self, array: Traced) -> None:
        """Carry a change of `array` into the views of its `parts`."""

    @abstractmethod
    def iterate(self, array: Any) -> Iterator[Any]: ...

    def looked_up(self, table: Any, index: Any) -> Any:
        """The entries of a real or a written-out array at computed positions, if this recorder can; see `tables`."""
        return None

    def reduce(self, name: str, operand: Traced) -> Any:
        return self.array_function(getattr(np, name), operand)

    def decide(self, condition: Traced) -> bool:
        """Whether it is true, at any of its points, on the path that is being followed."""
        if self.is_finished:  # the function kept it, perhaps to see whether its arguments have changed: it is NaN now
            inputs = collections.defaultdict[int, float](lambda: math.nan)
            return bool(np.any(evaluate_in_numpy(self.finish(condition), inputs, self.numbers, self.arrays)))  # type: ignore[arg-type]
        if (real := self.constant(condition)) is not None:
            return bool(real.any())
        if self.path is None:
            raise TraceError(
                "it branches on a parameter or on x. Use np.where(condition, a, b), np.maximum or np.minimum.",
                is_branch=True,
            )
        return self.path.decide(condition)

    def selected(self, array: Traced, mask: Traced) -> Traced:
        """`array[mask]` is the array itself, with a length that only others under the same mask broadcast to."""
        place = self._masks.setdefault(self.spelt_out(mask), mask.place)
        return Traced(self, array.place, (SELECTION + place,), array.is_truth)

    def count(self, length: int) -> Any:
        """What a model sees of a length that is not known."""
        return Count(self, length)

    def spelt_out(self, value: Traced) -> Expression:
        """The same each time that `y > 4` is written, although each 4 is a number of its own."""
        return tuple(("const", self.numbers[step[1]]) if step[0] == "number" else step for step in self.finish(value))

    def inputs_of(self, value: Traced) -> list[Shape]:
        """The shapes of those that it depends on."""
        steps = (self.steps[place] for place in needed_for(self.steps, value.place))
        return [self._input_shapes[step[1]] for step in steps if step[0] == "input"]

    @property
    def has_traced_points(self) -> bool:
        return any(self._input_shapes.values())

    def constant(self, value: Traced) -> Any:
        """The real array, if a model's value depends on no input, as `np.zeros(n)` does not. Else None."""
        if not self.is_model or value.size >= SELECTION or self.inputs_of(value):
            return None
        arrays = [array.reshape(value.shape) if array.size == value.size else array for array in self.arrays]
        real = evaluate_in_numpy(self.finish(value), (), self.numbers, arrays)
        return np.array(np.broadcast_to(real, value.shape), value.dtype)

    def finish(self, result: Traced) -> Expression:
        """The steps that `result` needs. Unused numbers and arrays keep their places in the lists."""
        return pruned(self.steps, result.place)
