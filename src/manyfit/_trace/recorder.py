"""The list of steps that a function takes, and what it captured."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._expr.graph import LEAVES, Expression, Step
from .._expr.in_numpy import evaluate_in_numpy
from .._expr.operations import OPERATIONS
from .array import ELEMENTWISE, SELECTION, Shape, Traced, mixes_points
from .numpy_rules import UFUNCS
from .refusals import ComplexOperand, TraceError, raised, users_line

MOST_STEPS = 20_000
MOST_ARRAYS = 500  # each is copied, and is an argument of the kernel
LITERALLY = 2  # for `substitute`: and with no shortcuts in complex arithmetic, which makes a slower kernel
_COPIED = 2**20  # a captured array up to this size is copied, in case the function goes on to change it


class Recorder:
    def __init__(self, points: int = 0, *, allows_complex: bool = False) -> None:
        self.points = points  # how many the function sees, if that is known
        self._allows_complex = allows_complex
        self.steps: list[Step] = []
        self.numbers: list[float] = []
        self.arrays: list[Any] = []
        self.reshaped: set[Shape] = set()  # every shape that a reshape took or gave
        self.precision: type = np.float64  # the narrowest that the function uses; the steps ignore it
        self.is_literal = False  # no shortcuts: the signs of zeros are NumPy's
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
        place = self._places.setdefault(step, len(self.steps))
        if place == len(self.steps):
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
        if type(operand) not in (float, int):
            array = operand if isinstance(operand, np.ndarray) else np.asarray(operand)
            if array.dtype.kind == "c":
                raise ComplexOperand(
                    "it gives complex numbers where real ones are needed. Take .real or abs() of them."
                )
            if array.dtype.kind not in "biuf" or np.ma.is_masked(array):
                raise TraceError(
                    f"it computes with a {type(operand).__name__}, where only numbers and plain arrays work."
                )
            if array.itemsize < 8:
                self.computes_in(array.dtype)
            if array.size != 1:
                if len(self.arrays) == MOST_ARRAYS:
                    raise ValueError(
                        f"the function computes with arrays of its own more than {MOST_ARRAYS} times, which is the "
                        "most we trace. Combine them before they meet a parameter."
                    )
                self.arrays.append(np.array(array) if array.size <= _COPIED else np.asarray(array))
                return Traced(self, self.place(("array", len(self.arrays) - 1)), array.shape, array.dtype.kind == "b")
            self.numbers.append(float(array.reshape(())))
            return Traced(self, self.place(("number", len(self.numbers) - 1)), array.shape, array.dtype.kind == "b")
        self.numbers.append(float(operand))
        return Traced(self, self.place(("number", len(self.numbers) - 1)), ())

    def apply(self, name: str, *operands: Any) -> Traced:
        """One of `expression.OPERATIONS`."""
        step: list[Any] = [name]
        shape: Shape = ()
        for operand in operands:
            if type(operand) is not Traced or operand.recorder is not self:
                operand = self.lift(operand)
            step.append(operand.place)
            if operand.shape and operand.shape != shape:
                shape = np.broadcast_shapes(shape, operand.shape) if shape else operand.shape
        return Traced(self, self.place(tuple(step)), shape)

    def compute(self, name: str, *operands: Any) -> Any:
        """The NumPy or SciPy ufunc of that name, for real or complex operands."""
        try:
            if name in UFUNCS:
                return UFUNCS[name](self, *operands)
            if name in OPERATIONS:
                return self.apply(name, *operands)
            if name not in ("wofz", "angle"):
                raise TraceError(f"it uses {name}, which manyfit does not have. {ELEMENTWISE}")
        except ComplexOperand:
            pass
        from . import complexes

        return complexes.compute(self, name, *operands)

    def reduce(self, name: str, operand: Traced) -> Any:
        raise mixes_points(name)

    def index(self, array: Traced, index: Any) -> Traced:
        """`array[mask]` is the array itself, with a length that only others under the same mask broadcast to."""
        if isinstance(index, Traced) and index.is_truth and index.shape == array.shape != ():
            mask = self._masks.setdefault(self._spelt_out(index), index.place)
            return Traced(self, array.place, (SELECTION + mask,), array.is_truth)
        if index is ... or (isinstance(index, slice) and index == slice(None)):
            return array
        raise TraceError(f"it indexes or loops over points, but each must stand alone. {ELEMENTWISE}")

    def _spelt_out(self, mask: Traced) -> Expression:
        """The same each time that `y > 4` is written, although each 4 is a number of its own."""
        return tuple(("const", self.numbers[step[1]]) if step[0] == "number" else step for step in self.finish(mask))

    def assigned(self, array: Traced, index: Any, value: Any) -> Traced:
        """`array` after `array[index] = value`."""
        value = self.lift(value)
        if isinstance(index, Traced) or index is ...:
            if value.shape not in ((), self.index(array, index).shape):
                raise TraceError("it assigns under one mask what was selected by another. Use np.where.")
            return value if index is ... else self.apply("where", index, _reshaped(value, ()), array)
        chosen = np.zeros(array.shape, bool)
        chosen[index] = True
        if (
            value.shape == array.shape
            and chosen.all()
            and np.array_equal(np.arange(array.size)[index], np.arange(array.size))
        ):
            return value
        return self.apply("where", chosen, self._spread(value, array.shape, index), array)

    def _spread(self, value: Traced, shape: Shape, index: Any) -> Traced:
        """A value that was computed from real arrays cut down by `index`, at its places among all points."""
        places: dict[int, int] = {}
        for old in sorted(self._needed(value.place)):
            step = self.steps[old]
            if step[0] == "array":
                whole = np.zeros(shape)
                whole[index] = self.arrays[step[1]]
                places[old] = self.lift(whole).place
            elif step[0] == "input" and value.shape and self._input_shapes[step[1]]:
                raise TraceError("it assigns to part of an array by position. Use np.where(condition, a, b).")
            else:
                places[old] = old if step[0] in LEAVES else self.place((step[0], *(places[k] for k in step[1:])))
        return Traced(self, places[value.place], ())

    def call(self, function: Callable[..., Any], *args: Any, substitute: int = False) -> Traced:
        """Call a user's function. What cannot be traced is reported with the user's own line.

        If it fails, the caller may try a fresh recorder with `substitute`, which is slower; see `substitution`.
        """
        refusals: list[TraceError] = []
        token, self.is_literal = raised.set(refusals), substitute == LITERALLY
        try:
            traceable = function
            if substitute:
                from .substitution import Substitution

                substitution = Substitution(self)
                traceable, args = substitution.of_model(function), tuple(map(substitution, args))
            result = traceable(*args)
            for refusal in refusals:
                if refusal.was_caught_by_user:  # what it did instead is not what it does with real values
                    raise refusal
            return self._result(result)
        except (TraceError, ValueError, MemoryError) as error:
            cause = error if isinstance(error, TraceError) else error.__cause__  # NumPy wraps a failed float()
            if max(getattr(error, "shape", ()), default=0) >= SELECTION:
                cause = TraceError("it counts the points that a mask selects, but each must stand alone.")
            if not isinstance(cause, TraceError):
                raise
            name = getattr(function, "__name__", "the function")
            raise TraceError(f"{name} cannot be traced: {cause}{users_line(error)}") from None
        finally:
            raised.reset(token)

    def _result(self, result: Any) -> Traced:
        if result is None or isinstance(result, tuple):
            raise TraceError(f"it returns {'nothing' if result is None else 'a tuple'}; return one array.")
        if self._allows_complex:
            from .complexes import as_complex

            pair = as_complex(self, result)
            result = self.apply("complex", pair.real, pair.imag)
        lifted = self.lift(result)
        if lifted.shape and lifted.shape[0] >= SELECTION:
            raise TraceError("it returns only some of the points. Use np.where, or make the others NaN in y.")
        return lifted

    def _needed(self, last: int) -> set[int]:
        needed = {last}
        for place in range(last, -1, -1):
            if place in needed and self.steps[place][0] not in LEAVES:
                needed.update(self.steps[place][1:])
        return needed

    def finish(self, result: Traced) -> Expression:
        """The steps that `result` needs. Unused numbers and arrays keep their places in the lists."""
        needed = self._needed(result.place)
        if len(needed) == result.place + 1:
            return tuple(self.steps[: result.place + 1])
        moved = {old: new for new, old in enumerate(sorted(needed))}
        kept = (self.steps[old] for old in moved)
        return tuple(step if step[0] in LEAVES else (step[0], *(moved[k] for k in step[1:])) for step in kept)


def special_function(name: str, *operands: Any) -> Any:
    """The function of scipy.special, for traced values and for arrays, without SciPy."""
    name = "voigt_of_sizes" if name == "voigt_profile" else name  # ready-made models take either sign
    for operand in operands:
        if isinstance(operand, Traced):
            return operand.recorder.compute(name, *operands)
    recorder = Recorder()
    expression = recorder.finish(recorder.compute(name, *map(recorder.input, range(len(operands)))))
    return evaluate_in_numpy(expression, [np.asarray(operand, float) for operand in operands], recorder.numbers, ())


def _reshaped(value: Traced, shape: Shape) -> Traced:
    return Traced(value.recorder, value.place, shape, value.is_truth)
