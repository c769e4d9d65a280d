"""The stand-in for an array or a number: it answers NumPy's protocols by asking its recorder."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .numpy_rules import ARRAY_FUNCTIONS, UFUNCS
from .refusals import ComplexOperand, TraceError

if TYPE_CHECKING:
    from .recorder import Recorder

Shape = tuple[int, ...]

SELECTION = 2**56  # lengths from here on, which no memory can hold, stand for the unknown length of x[mask]
ELEMENTWISE = "Use arithmetic and NumPy's elementwise functions, such as np.exp, np.where and np.clip."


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

    def __init__(self, recorder: Recorder, place: int, shape: Shape, is_truth: bool = False) -> None:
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

    __bool__ = _refuse("it branches on a parameter or on x. Use np.where(condition, a, b), np.maximum or np.minimum.")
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
        return UFUNCS["invert"](self.recorder, self)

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
        return ARRAY_FUNCTIONS["clip"](self.recorder, self, min, max)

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
        if any(type(operand).__name__ == "Vector" for operand in operands):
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
        if name not in ARRAY_FUNCTIONS or function.__module__ != "numpy":
            raise TraceError(f"it uses {name}, which mixes points or is unknown to manyfit. {ELEMENTWISE}")
        try:
            return ARRAY_FUNCTIONS[name](self.recorder, *args, **options)
        except ComplexOperand:
            from . import complexes

            return complexes.compute(self.recorder, name, *args)
