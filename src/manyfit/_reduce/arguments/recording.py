"""Tracing the function of `map_reduce`, with the types and labels of what it captures."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._trace import Recorder, Shape, Traced, TraceError
from ..kernels.mixed import Conversion

# Their results have an operand's type, whatever values go into them.
_KEEP_THE_TYPE = ("full_like", "piecewise", "reciprocal")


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
        self.stores = False  # values in an array whose type it does not follow; see `TypedRecording`
        traced = list(arguments)
        for k, argument in enumerate(arguments):
            if type(argument) is Argument:
                traced[k] = self._stand_in(argument)
                self.declared[id(traced[k])] = argument.dtype
        self.result = self.call(function, *traced, substitute=substitute)
        if self.reshaped:
            raise TraceError(
                "the function reshapes its arguments. Reshape the arrays before you pass them to map_reduce."
            )
        self.expression = self.finish(self.result)

    def _stand_in(self, argument: Argument) -> Traced:
        traced = self.input(len(self.declared), argument.shape)
        traced.is_truth = argument.dtype.kind == "b"
        return traced

    def compute(self, name: str, *operands: Any) -> Any:
        self.stores |= name in _KEEP_THE_TYPE
        return Recorder.compute(self, name, *operands)

    def array_function(self, function: Any, /, *args: Any, **options: Any) -> Any:
        self.stores |= function.__name__ in _KEEP_THE_TYPE
        return super().array_function(function, *args, **options)

    def assigned(self, array: Traced, index: Any, value: Any) -> Traced:
        self.stores = True
        return super().assigned(array, index, value)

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
            return _typed(super().astype(float) if self.is_truth else recorder.compute("trunc", self), is_integer=True)
        if dtype.kind != "f":
            return _typed(super().astype(dtype, **options))
        recorder.computes_in(dtype)
        factor = recorder.lift(1.0)
        recorder.given[len(recorder.numbers) - 1] = Conversion(dtype)
        return recorder.apply("multiply", self, factor)

    def copy(self) -> Traced:
        return _like(self, super().copy())

    __pos__ = copy

    def reshape(self, *shape: Any, order: str = "C") -> Traced:
        return _like(self, super().reshape(*shape, order=order))

    def __neg__(self) -> Traced:
        return _like(self, super().__neg__())

    def __abs__(self) -> Traced:
        return _like(self, super().__abs__())

    def overwrite(self, value: Traced) -> None:
        """`p /= 2` makes floats of integers, where NumPy raises."""
        super().overwrite(value)
        for view in self.views or (self,):
            _like(value, view)


class _Integers(_Typed):
    """Stands for an array that has an integer type in NumPy."""

    __slots__ = ()


def _typed(value: Traced, *, is_integer: bool = False) -> Traced:
    value.__class__ = _Integers if is_integer else _Typed
    return value


def _like(model: Traced, value: Traced) -> Traced:
    return _typed(value, is_integer=type(model) is _Integers)


def _example(value: Any) -> Any:
    """One real value of the same kind, for NumPy to tell a result's type."""
    if isinstance(value, list | tuple):
        return [_example(each) for each in value]
    if isinstance(value, Traced):
        return np.ones(1, int if type(value) is _Integers else bool if value.is_truth else float)
    return np.ones(1, value.dtype) if hasattr(value, "__len__") and hasattr(value, "dtype") else value


class TypedRecording(Recording):
    """For a function that speaks of types, or stores values among integers, which truncates them. It takes longer."""

    def _stand_in(self, argument: Argument) -> Traced:
        return _typed(super()._stand_in(argument), is_integer=argument.dtype.kind in "iu")

    def compute(self, name: str, *operands: Any) -> Any:
        return self._as_in_numpy(super().compute(name, *operands), getattr(np, name, None), operands, {})

    def array_function(self, function: Any, /, *args: Any, **options: Any) -> Any:
        return self._as_in_numpy(super().array_function(function, *args, **options), function, args, options)

    def _as_in_numpy(self, result: Any, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        """The result, as integers if NumPy's is."""
        if not isinstance(result, Traced) or result.is_truth:
            return result
        is_integer = type(result) is _Integers
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # SciPy's, or one that needs the true shapes
            examples, named = _example(args), {name: _example(value) for name, value in options.items()}
            is_integer = (examples[0] if function is np.piecewise else function(*examples, **named)).dtype.kind in "iu"
        if is_integer and function.__name__ in _KEEP_THE_TYPE:
            result = self.compute("trunc", result)
        return _typed(result, is_integer=is_integer)

    def index(self, array: Traced, index: Any) -> Traced:
        return _like(array, super().index(array, index))

    def assigned(self, array: Traced, index: Any, value: Any) -> Traced:
        if type(array) is _Integers and np.asarray(_example(value)).dtype.kind == "f":
            value = self.compute("trunc", self.lift(value))
        return _like(array, super().assigned(array, index, value).copy())

    def apply(self, name: str, *operands: Any) -> Traced:
        return _typed(super().apply(name, *operands))
