"""Recording what a user's NumPy function does to its arguments.

    recorder = Recorder()
    expression = recorder.finish(recorder.call(f, recorder.input(0, shape), recorder.input(1)))

`recorder.numbers` and `recorder.arrays` then hold what it captured, in the order that the expression counts them.
"""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from .composites import ARRAY_FUNCTIONS, UFUNCS
from .expression import LEAVES, OPERATIONS, Expression, Step

MOST_STEPS = 20_000

Shape = tuple[int, ...]

_ELEMENTWISE = "Use arithmetic and NumPy's elementwise functions, such as np.exp, np.where and np.clip."
_LIBRARIES = ("manyfit", "numpy", "scipy")


class TraceError(TypeError):
    """A function does something that cannot run in a kernel."""


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.numbers: list[float] = []
        self.arrays: list[Any] = []
        self.reshaped: set[Shape] = set()  # every shape that a reshape took or gave
        self._places: dict[Step, int] = {}

    def input(self, number: int, shape: Shape = ()) -> Traced:
        return Traced(self, self.place(("input", number)), shape)

    def const(self, value: float) -> Traced:
        return Traced(self, self.place(("const", float(value))), ())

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
            if isinstance(operand, list | tuple):
                operand = np.asarray(operand)
            array = operand if isinstance(operand, np.ndarray) else np.asarray(operand)
            if array.dtype.kind not in "biuf" or np.ma.is_masked(array):
                what = "complex numbers" if array.dtype.kind == "c" else f"a {type(operand).__name__}"
                raise TraceError(f"it computes with {what}, where only real numbers and plain arrays of them work.")
            if array.size != 1:
                self.arrays.append(array)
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

    def call(self, function: Callable[..., Any], *args: Any) -> Traced:
        """Call a user's function. What cannot be traced is reported with the user's own line."""
        try:
            result = function(*args)
            if result is None or isinstance(result, tuple):
                raise TraceError(f"it returns {'nothing' if result is None else 'a tuple'}; return one array.")
            return self.lift(result)
        except (TraceError, ValueError) as error:
            cause = error if isinstance(error, TraceError) else error.__cause__  # NumPy wraps a failed float()
            if not isinstance(cause, TraceError):
                raise
            name = getattr(function, "__name__", "the function")
            raise TraceError(f"{name} cannot be traced: {cause}{_users_line(error)}") from None

    def finish(self, result: Traced) -> Expression:
        """The steps that `result` needs. Unused numbers and arrays keep their places in the lists."""
        needed = {result.place}
        for place in range(result.place, -1, -1):
            if place in needed and self.steps[place][0] not in LEAVES:
                needed.update(self.steps[place][1:])
        if len(needed) == result.place + 1:
            return tuple(self.steps[: result.place + 1])
        moved = {old: new for new, old in enumerate(sorted(needed))}
        kept = (self.steps[old] for old in moved)
        return tuple(step if step[0] in LEAVES else (step[0], *(moved[k] for k in step[1:])) for step in kept)


def _users_line(error: BaseException) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            summary = traceback.FrameSummary(frame.f_code.co_filename, line, frame.f_code.co_name)
            return f'\n  File "{summary.filename}", line {line}, in {summary.name}\n    {summary.line or ""}'
    return ""


def _function(name: str) -> Callable[..., Traced] | None:
    if name in UFUNCS:
        return UFUNCS[name]
    return (lambda recorder, *operands: recorder.apply(name, *operands)) if name in OPERATIONS else None


def _operators(name: str) -> tuple[Callable[[Traced, Any], Traced], ...]:
    """The operator, its reflection and its in-place form."""
    function = _function(name)
    assert function is not None

    def in_place(self: Traced, other: Any) -> Traced:
        result = function(self.recorder, self, other)
        if not self.shape:  # a parameter is a number, which is never changed in place
            return result
        self.place, self.shape, self.is_truth = result.place, result.shape, result.is_truth
        return self

    return (lambda a, b: function(a.recorder, a, b)), (lambda a, b: function(a.recorder, b, a)), in_place


def _refuse(message: str) -> Callable[..., Any]:
    def refuse(*args: Any, **options: Any) -> Any:
        raise TraceError(message)

    return refuse


class Traced:
    """What a user's function gets in place of an array or a number."""

    __slots__ = ("is_truth", "place", "recorder", "shape")

    def __init__(self, recorder: Recorder, place: int, shape: Shape, is_truth: bool = False) -> None:
        self.recorder = recorder
        self.place = place
        self.shape = shape
        self.is_truth = is_truth

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lt__, __gt__ = _operators("less")[:2]
    __le__, __ge__ = _operators("less_equal")[:2]
    __eq__ = _operators("equal")[0]  # type: ignore[assignment]
    __ne__ = _operators("not_equal")[0]  # type: ignore[assignment]

    __bool__ = _refuse("it branches on a parameter or on x. Use np.where(condition, a, b), np.maximum or np.minimum.")
    __float__ = __int__ = __index__ = __complex__ = _refuse(
        "it turns a parameter or x into a Python number. Drop the float(), and use NumPy's functions for math's."
    )
    __array__ = _refuse(f"it passes a parameter or x to a function that needs a real array. {_ELEMENTWISE}")
    __getitem__ = __iter__ = _refuse(f"it indexes or loops over points, but each must stand alone. {_ELEMENTWISE}")
    __setitem__ = _refuse("it assigns to part of an array. Use np.where(condition, a, b).")
    __matmul__ = __rmatmul__ = _refuse("it multiplies matrices. Write the sum out, as in a*x[0] + b*x[1].")
    sum = mean = max = min = std = cumsum = dot = _refuse(f"it mixes points, but each must stand alone. {_ELEMENTWISE}")

    def __neg__(self) -> Traced:
        return self.recorder.apply("negative", self)

    def __abs__(self) -> Traced:
        return self.recorder.apply("absolute", self)

    def __invert__(self) -> Traced:
        return UFUNCS["invert"](self.recorder, self)

    def copy(self) -> Traced:
        return Traced(self.recorder, self.place, self.shape, self.is_truth)

    __pos__ = copy

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a parameter is one number, and has no len()")
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(bool if self.is_truth else float)

    def astype(self, dtype: Any, **_: Any) -> Traced:
        if np.dtype(dtype).kind != "f" and not self.is_truth:
            raise TraceError(f"it converts to {np.dtype(dtype)}. Use np.floor or np.rint, which give floats.")
        return Traced(self.recorder, self.place, self.shape, np.dtype(dtype).kind == "b")

    def clip(self, min: Any = None, max: Any = None) -> Traced:
        return ARRAY_FUNCTIONS["clip"](self.recorder, self, min, max)

    def reshape(self, *shape: Any) -> Traced:
        new = np.broadcast_to(0, self.shape).reshape(*shape).shape
        if new != self.shape:
            self.recorder.reshaped |= {self.shape, new}
        return Traced(self.recorder, self.place, new, self.is_truth)

    def ravel(self, order: str = "C") -> Traced:
        if order != "C":
            raise TraceError("it flattens in another order than C's. Transpose x and y instead.")
        return self.reshape(-1)

    flatten = ravel

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        raise TraceError(f"it uses .{name} of a parameter or of x. {_ELEMENTWISE}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Traced:
        function = _function(ufunc.__name__)
        if function is None or method != "__call__":
            used = ufunc.__name__ + f".{method}" * (method != "__call__")
            raise TraceError(f"it uses {used}, which manyfit does not have. {_ELEMENTWISE}")
        if options:
            raise TraceError(f"it uses {ufunc.__name__} with {', '.join(options)}=. Write y = y + …, not y += ….")
        return function(self.recorder, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function.__name__ not in ARRAY_FUNCTIONS or function.__module__ != "numpy":
            raise TraceError(
                f"it uses {function.__name__}, which mixes points or is unknown to manyfit. {_ELEMENTWISE}"
            )
        return ARRAY_FUNCTIONS[function.__name__](self.recorder, *args, **options)
