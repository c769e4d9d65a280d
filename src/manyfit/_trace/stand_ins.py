"""The stand-in for an array or a number, which answers NumPy's protocols."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .refusals import ELEMENTWISE, TraceError, needs_a_number

Shape = tuple[int, ...]
Owner = Any  # the `recorder.BaseRecorder` that made a stand-in, and that is built on this module

SELECTION = 2**56  # lengths from here on, which no memory can hold, stand for the unknown length of x[mask]


def _operators(name: str) -> tuple[Callable[[Traced, Any], Traced], ...]:
    """The operator, its reflection and its in-place form."""

    def in_place(self: Traced, other: Any) -> Traced:
        result = self.recorder.compute(name, self, other)
        if not self.shape or not isinstance(result, Traced):  # a parameter is a number, which is never changed in place
            return result
        self.shape, self.is_truth = result.shape, result.is_truth
        self.overwrite(result)
        return self

    return (lambda a, b: a.recorder.compute(name, a, b)), (lambda a, b: a.recorder.compute(name, b, a)), in_place


def _reduction(name: str) -> Callable[[Traced], Any]:
    def reduce(self: Traced, *args: Any, **options: Any) -> Any:
        if args or options:
            return self.recorder.array_function(getattr(np, name), self, *args, **options)
        return self.recorder.reduce(name, self)

    return reduce


class StandIn:
    """What all stand-ins share: NumPy's protocols, and the methods of an array that are functions of NumPy's too."""

    __slots__ = ()
    __pandas_priority__ = 5000  # a Series leaves its arithmetic with a traced value to us
    recorder: Owner
    shape: Shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self.recorder.array_function(np.transpose, self)

    def transpose(self, *axes: Any) -> Any:
        return self.recorder.array_function(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def ravel(self, order: str = "C") -> Any:
        return self.reshape(-1, order=order)

    def flatten(self, order: str = "C") -> Any:
        return self.copy().ravel(order)

    def item(self) -> Any:
        return self.reshape(())

    def tolist(self) -> Any:
        return [each.tolist() if isinstance(each, StandIn) else each for each in self] if self.shape else self

    def fill(self, value: Any) -> None:
        self[...] = value  # type: ignore[index]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a parameter is one number, and has no len()")
        if self.shape[0] >= SELECTION:
            raise TraceError("it counts the points that a mask selects, but each must stand alone.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TraceError("it loops over a parameter, which is one number.", numpy_too=True)
        return self.recorder.iterate(self)

    def __matmul__(self, other: Any) -> Any:
        return self.recorder.array_function(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.recorder.array_function(np.matmul, other, self)

    def __getattr__(self, name: str) -> Any:
        if name in ("values", "to_numpy", "iloc") and self.shape and self.recorder.has_labels:
            return (lambda dtype=None, copy=False: self.copy() if copy else self) if name == "to_numpy" else self
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        function = getattr(np, name, None)
        if not callable(function) or name in ("sort", "partition", "resize", "put"):  # as methods, they work in place
            raise TraceError(f"it uses .{name} of a parameter or of x. {ELEMENTWISE}")
        return functools.partial(function, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return self.recorder.ufunc(ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = {"amin": "min", "amax": "max"}.get(function.__name__, function.__name__)
        if name in ("sum", "mean", "min", "max", "argmin", "argmax") and isinstance(args[0], Traced):
            return getattr(args[0], name)(*args[1:], **options)
        return self.recorder.array_function(function, *args, **options)


class Traced(StandIn):
    """What a user's function gets in place of an array or a number."""

    __slots__ = ("is_truth", "place", "recorder", "shape", "views")

    def __init__(self, recorder: Owner, place: int, shape: Shape, is_truth: bool = False) -> None:
        self.recorder = recorder
        self.place = place
        self.shape = shape
        self.is_truth = is_truth
        self.views: list[Traced] | None = None  # all that share its memory, point for point

    def overwrite(self, value: Traced) -> None:
        for view in self.views or (self,):
            view.place = value.place
        if self.recorder.parts:
            self.recorder.propagate(self)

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
        if self.size != 1:  # a real array of several points has no truth either
            raise TraceError("it branches on a whole array. Use np.where(condition, a, b), np.maximum or np.minimum.")
        return self.recorder.decide(self)

    def _as_number(self, kind: Callable[[Any], Any]) -> Any:
        if (real := self.recorder.constant(self)) is not None:
            return kind(real)
        raise TraceError(needs_a_number(kind), numpy_too=1 < self.size < SELECTION)

    __float__, __int__, __index__, __complex__ = map(
        functools.partial(functools.partialmethod, _as_number), (float, int, operator.index, complex)
    )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if (real := self.recorder.constant(self)) is None:
            raise TraceError(f"it passes a parameter or x to a function that needs a real array. {ELEMENTWISE}")
        return np.asarray(real, dtype)

    def __round__(self, digits: int = 0) -> Traced:
        return self.round(digits)

    def __format__(self, spec: str) -> str:
        """For the message of an error."""
        return repr(self)

    sum, mean, min, max, argmin, argmax = map(_reduction, ("sum", "mean", "min", "max", "argmin", "argmax"))

    def __getitem__(self, index: Any) -> Any:
        return self.recorder.index(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.overwrite(self.recorder.assigned(self, index, value))

    @property
    def real(self) -> Traced:
        return self

    @property
    def imag(self) -> Traced:
        return Traced(self.recorder, self.recorder.const(0).place, self.shape)

    def __neg__(self) -> Traced:
        return self.recorder.apply("negative", self)

    def __abs__(self) -> Traced:
        return self.recorder.apply("absolute", self)

    def __invert__(self) -> Traced:
        return self.recorder.compute("invert", self)

    def copy(self) -> Traced:
        return Traced(self.recorder, self.place, self.shape, self.is_truth)

    __pos__ = copy

    def __deepcopy__(self, memo: Any = None) -> Traced:
        return self.copy()

    __copy__ = __deepcopy__

    @property
    def size(self) -> int:
        if self.shape and self.shape[0] >= SELECTION and self.recorder.is_model:
            return self.recorder.count(self.shape[0])
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(bool if self.is_truth else float)

    def astype(self, dtype: Any, *, copy: bool = True, **_: Any) -> Any:
        kind = np.dtype(dtype).kind
        self.recorder.computes_in(dtype)
        if kind == "c":
            return self + 0j
        if kind != "f" and not self.is_truth:
            if kind not in "bi" or not self.recorder.is_model:
                raise TraceError(f"it converts to {np.dtype(dtype)}. Use np.floor or np.rint, which give floats.")
            return self != 0 if kind == "b" else self.recorder.compute("trunc", self)
        if not copy and self.dtype == dtype:
            return self
        return Traced(self.recorder, self.place, self.shape, kind == "b")

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        if order != "C":
            return self.T.reshape(np.atleast_1d(*shape if len(shape) == 1 else (shape,))[::-1]).T
        return self.recorder.reshape(self, shape)

    def alias(self, shape: Shape) -> Traced:
        """The same points in the same order, in another shape."""
        if shape != self.shape:
            self.recorder.reshaped |= {self.shape, shape}
        view = Traced(self.recorder, self.place, shape, self.is_truth)
        if self.shape:
            view.views = self.views = self.views or [self]
            view.views.append(view)
        return view


class Count(int):
    """How many points a mask selects. All that can be known is whether there are any."""

    def __new__(cls, recorder: Owner, length: int) -> Count:
        return super().__new__(cls, length)

    def __init__(self, recorder: Owner, length: int) -> None:
        self._mask = Traced(recorder, length - SELECTION, (recorder.points,), True)

    def __bool__(self) -> bool:
        return self._mask.recorder.decide(self._mask)

    def _compared(self, relation: Callable[[Any, Any], bool], other: Any) -> bool:
        if isinstance(other, int) and other >= SELECTION:
            return relation(int(self), int(other))
        if not isinstance(other, int | float) or other > 1 or relation(1, other) != relation(2, other):
            raise TraceError("it counts the points that a mask selects, but each must stand alone.")
        return relation(bool(self), other)

    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(  # type: ignore[assignment]
        functools.partial(functools.partialmethod, _compared),
        (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    )
    __hash__ = int.__hash__
