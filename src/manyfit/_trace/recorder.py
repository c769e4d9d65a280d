"""The stand-in for an array or a number, which answers NumPy's protocols, and the record of what is done to it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .._expr.graph import LEAVES, Expression, Step, needed_for, pruned
from .refusals import ELEMENTWISE, ComplexOperand, TraceError

Shape = tuple[int, ...]

SELECTION = 2**56  # lengths from here on, which no memory can hold, stand for the unknown length of x[mask]
MOST_STEPS = 20_000
MOST_ARRAYS = 500  # each is copied, and is an argument of the kernel
_COPIED = 2**20  # a captured array up to this size is copied, in case the function goes on to change it


def mixes_points(name: str) -> TraceError:
    return TraceError(f"it mixes points ({name}), but each must stand alone. {ELEMENTWISE}")


def _operators(name: str) -> tuple[Callable[[Traced, Any], Traced], ...]:
    """The operator, its reflection and its in-place form."""

    def in_place(self: Traced, other: Any) -> Traced:
        result = self.recorder.compute(name, self, other)
        if not self.shape or not isinstance(result, Traced):  # a parameter is a number, which is never changed in place
            return result
        self.shape, self.is_truth = result.shape, result.is_truth
        self.overwrite(result)
        return self

    def forward(self: Traced, other: Any) -> Traced:
        return NotImplemented if type(other).__name__ == "Vector" else self.recorder.compute(name, self, other)

    return forward, (lambda a, b: a.recorder.compute(name, b, a)), in_place


def _reduction(name: str) -> Callable[[Traced], Any]:
    def reduce(self: Traced, *args: Any, **options: Any) -> Any:
        if args or options:
            raise mixes_points(name)
        return self.recorder.reduce(name, self)

    return reduce


def _refuse(message: str, numpy_too: Callable[[Traced], bool] = lambda _: False) -> Callable[..., Any]:
    def refuse(self: Traced, *args: Any, **options: Any) -> Any:
        raise TraceError(message, numpy_too=numpy_too(self))

    return refuse


class Traced:
    """What a user's function gets in place of an array or a number."""

    __slots__ = ("is_truth", "place", "recorder", "shape", "views")
    __pandas_priority__ = 5000  # a Series leaves its arithmetic with a traced value to us

    def __init__(self, recorder: BaseRecorder, place: int, shape: Shape, is_truth: bool = False) -> None:
        self.recorder = recorder
        self.place = place
        self.shape = shape
        self.is_truth = is_truth
        self.views: list[Traced] | None = None  # all that share its memory

    def overwrite(self, value: Traced) -> None:
        for view in self.views or (self,):
            view.place = value.place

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

    def __bool__(self) -> bool:
        raise TraceError(
            "it branches on a parameter or on x. Use np.where(condition, a, b), np.maximum or np.minimum.",
            is_branch=self.size == 1,  # a real array of several points has no truth either
        )

    __float__ = __int__ = __index__ = __complex__ = _refuse(
        "it turns a parameter or x into a Python number. Drop the float(), and use NumPy's functions for math's.",
        lambda self: 1 < self.size < SELECTION,
    )
    __array__ = _refuse(f"it passes a parameter or x to a function that needs a real array. {ELEMENTWISE}")
    __iter__ = _refuse(f"it loops over points, but each must stand alone. {ELEMENTWISE}", lambda self: not self.shape)
    __matmul__ = __rmatmul__ = dot = _refuse(
        "it multiplies with a matrix that differs between fits. Write the sum out."
    )
    sum, mean, min, max, argmin, argmax = map(_reduction, ("sum", "mean", "min", "max", "argmin", "argmax"))

    def __getitem__(self, index: Any) -> Traced:
        return self.recorder.index(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.overwrite(self.recorder.assigned(self, index, value))

    @property
    def real(self) -> Traced:
        return self

    def __neg__(self) -> Traced:
        return self.recorder.apply("negative", self)

    def __abs__(self) -> Traced:
        return self.recorder.apply("absolute", self)

    def __invert__(self) -> Traced:
        return self.recorder.compute("invert", self)

    def copy(self) -> Traced:
        return Traced(self.recorder, self.place, self.shape, self.is_truth)

    __pos__ = copy

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a parameter is one number, and has no len()")
        if self.shape[0] >= SELECTION:
            raise TraceError("it counts the points that a mask selects, but each must stand alone.")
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

    def astype(self, dtype: Any, *, copy: bool = True, **_: Any) -> Traced:
        if np.dtype(dtype).kind != "f" and not self.is_truth:
            raise TraceError(f"it converts to {np.dtype(dtype)}. Use np.floor or np.rint, which give floats.")
        self.recorder.computes_in(dtype)
        if not copy and self.dtype == dtype:
            return self
        return Traced(self.recorder, self.place, self.shape, np.dtype(dtype).kind == "b")

    def clip(self, min: Any = None, max: Any = None) -> Traced:
        return self.recorder.array_function(np.clip, self, min, max)

    def reshape(self, *shape: Any) -> Traced:
        new = np.broadcast_to(0, self.shape).reshape(*shape).shape
        if new != self.shape:
            self.recorder.reshaped |= {self.shape, new}
        view = Traced(self.recorder, self.place, new, self.is_truth)
        if self.shape:
            view.views = self.views = self.views or [self]
            view.views.append(view)
        return view

    def ravel(self, order: str = "C") -> Traced:
        if order != "C":
            raise TraceError("it flattens in another order than C's. Transpose x and y instead.")
        return self.reshape(-1)

    def flatten(self, order: str = "C") -> Traced:
        return self.copy().ravel(order)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        raise TraceError(f"it uses .{name} of a parameter or of x. {ELEMENTWISE}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Traced:
        if "Vector" in [type(operand).__name__ for operand in operands]:
            return NotImplemented
        if method != "__call__":
            raise TraceError(f"it uses {ufunc.__name__}.{method}, which mixes points. {ELEMENTWISE}")
        if options:
            raise TraceError(f"it uses {ufunc.__name__} with {', '.join(options)}=. Write y = y + …, not y += ….")
        return self.recorder.compute(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = {"amin": "min", "amax": "max"}.get(function.__name__, function.__name__)
        if name in ("sum", "mean", "min", "max", "argmin", "argmax") and args[0] is self:
            return getattr(self, name)(*args[1:], **options)
        return self.recorder.array_function(function, *args, **options)


class BaseRecorder(ABC):
    """The steps so far, and what they captured. `driver.Recorder` adds NumPy's functions, which are built on these."""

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
            self.numbers.append(float(operand))
            return Traced(self, self.place(("number", len(self.numbers) - 1)), ())
        array = operand if isinstance(operand, np.ndarray) else np.asarray(operand)
        if array.dtype.kind == "c":
            raise ComplexOperand("it gives complex numbers where real ones are needed. Take .real or abs() of them.")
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
        self.arrays.append(np.array(array) if array.size <= _COPIED else np.asarray(array))
        return Traced(self, self.place(("array", len(self.arrays) - 1)), array.shape, array.dtype.kind == "b")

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
            return value if index is ... else self.apply("where", index, Traced(self, value.place, ()), array)
        chosen = np.zeros(array.shape, bool)
        chosen[index] = True
        is_whole = value.shape == array.shape and chosen.all()
        if is_whole and np.array_equal(np.arange(array.size)[index], np.arange(array.size)):
            return value
        return self.apply("where", chosen, self._spread(value, array.shape, index), array)

    def _spread(self, value: Traced, shape: Shape, index: Any) -> Traced:
        """A value that was computed from real arrays cut down by `index`, at its places among all points."""
        places: dict[int, int] = {}
        for old in needed_for(self.steps, value.place):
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

    def finish(self, result: Traced) -> Expression:
        """The steps that `result` needs. Unused numbers and arrays keep their places in the lists."""
        return pruned(self.steps, result.place)
