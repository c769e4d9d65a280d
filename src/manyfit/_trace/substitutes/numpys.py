"""NumPy's functions that do not reach its hooks: they make arrays, or take lists, or call Python point by point."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..complexes import Complex
from ..recorder import BaseRecorder
from ..refusals import TraceError
from ..stand_ins import SELECTION, StandIn, Traced
from ..vectors import Watched, first_traced, holds_traced
from .numbers import asking

CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asarray_chkfinite", "fromiter")
_MAKERS = ("zeros", "empty", "ones", "full", "zeros_like", "empty_like", "ones_like", "full_like", "eye", "identity")
_MOST_ENTRIES = 64


class _TakingLists:
    """A function or a ufunc for which a list of stand-ins is an array."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        return _TakingLists(found) if name in ("reduce", "outer") else found

    def __call__(self, *args: Any, **options: Any) -> Any:
        for arg in args:
            if isinstance(arg, list | tuple) and (traced := first_traced(arg)) is not None:
                if isinstance(owner := getattr(self._real, "__self__", self._real), np.ufunc):
                    method = "__call__" if owner is self._real else self._real.__name__
                    options |= {"out": (options["out"],)} if "out" in options else {}
                    return traced.recorder.ufunc(owner, method, *args, **options)
                return traced.recorder.array_function(self._real, *args, **options)
        return self._real(*args, **options)


def for_function(r: BaseRecorder, function: Any) -> Any:
    name = getattr(function, "__name__", "")
    if name in ("isscalar", "iterable"):
        return asking(function)
    if name in CONVERSIONS:
        return functools.partial(_convert, r, function)
    return functools.partial(_make, r, function) if name in _MAKERS else _TakingLists(function)


def _as_type(value: Any, dtype: np.dtype) -> Any:
    if not isinstance(value, Traced):
        return value if dtype.kind not in "biufc" or dtype == value.dtype else value.astype(dtype)
    if dtype.kind == "c":
        value.recorder.computes_in(dtype)
        return Complex(value, value.recorder.const(0))
    if value.is_truth or dtype.kind not in "biu":
        return value.astype(dtype, copy=False) if dtype.kind in "biuf" else value
    return value != 0 if dtype.kind == "b" else value.recorder.compute("trunc", value)


def _convert(r: BaseRecorder, function: Any, value: Any, *args: Any, **options: Any) -> Any:
    if function is np.fromiter:
        value, options = list(value), options | {"count": -1}
    if r.loops and type(value) is list and len(value) == 1 and not np.ndim(value[0]):  # from a loop over the points
        from ..arrays.unrolled import traced as broadcast

        value = broadcast(r, value[0], (r.points,))
    if (traced := first_traced([value])) is None:
        array = function(value, *args, **options)
        return array.view(Watched) if type(array) is np.ndarray else array
    if not isinstance(value, StandIn):
        value = traced.recorder.array_function(np.asarray, tuple(value))
    if (dtype := args[0] if args else options.get("dtype")) is not None:
        value = _as_type(value, np.dtype(dtype))
    if function is np.array and options.get("copy", True):
        value = value.copy()
    while value.ndim < options.get("ndmin", 0):
        value = np.expand_dims(value, 0)
    return value


def _make(r: BaseRecorder, function: Any, *args: Any, **options: Any) -> Any:
    """An array that the function may go on to fill, with points or with parameters."""
    name, fill = function.__name__, cast(Any, None)
    if name.endswith("_like") and holds_traced(args[:1]):
        return _TakingLists(function)(*args, **options)
    if name.startswith("full"):
        fill = args[1] if args[1:] else options.pop("fill_value")
        args = (args[0], 0.0 if isinstance(fill, StandIn) else fill, *args[2:])
    length = args[0][0] if args and type(args[0]) is tuple and len(args[0]) == 1 else args[0] if args else 0
    is_selection = isinstance(length, int) and int(length) >= SELECTION
    array = function(*((1, *args[1:]) if is_selection else args), **options)
    if name.startswith("empty"):
        array[...] = 0
    is_uniform = name not in ("eye", "identity") and not np.ndim(fill)
    kinds = "bfc" if r.is_model else "fc"
    if is_uniform and (is_selection or array.size == r.points > 1) and array.dtype.kind in kinds:
        r.computes_in(array.dtype)
        first = np.asarray(array).flat[0]
        value = r.const(first.real) if fill is None else fill if isinstance(fill, StandIn) else first
        shape = (int(length),) if is_selection else array.shape
        filled = Traced(r, r.lift(value.real).place, shape, array.dtype == bool)
        return Complex(filled, r.lift(value.imag)) if "c" in (array.dtype.kind, value.dtype.kind) else filled
    if isinstance(fill, StandIn):
        return r.array_function(np.broadcast_to, fill, array.shape).copy()
    if type(array) not in (np.ndarray, Watched) or array.dtype.kind not in "fc":
        return array
    axes = (array.shape.index(r.points),) if is_uniform and r.points > 1 and r.points in array.shape else ()
    entries = array.take([0], *axes) if axes else array
    if not (r.is_model and array.ndim and 0 < entries.size <= _MOST_ENTRIES):
        return array.view(Watched)
    from ..arrays.unrolled import Unrolled

    return Unrolled.of(r, np.asarray(entries, object), axes, (r.points,) * len(axes))


def vectorized(r: BaseRecorder, real: Any, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call `real`, an `np.vectorize` or the like. Its Python `function` is run for all points at once."""
    if r.mixes:
        return cast(Any, r).vectorized(real, function, *args, **options)
    if not holds_traced([*args, *options.values()]):
        return real(*args, **options)
    if getattr(real, "signature", None) or not r.is_model:
        raise TraceError("it uses np.vectorize in a way that cannot be traced. Use np.where for the branches.")
    from ..arrays.loops import any_point
    from ..arrays.unrolled import elementwise, traced
    from ..paths import on_every_path

    given: dict[Any, Any] = {**dict(enumerate(args)), **options}
    excluded = getattr(real, "excluded", ())
    keys = [
        key for key, value in given.items() if key not in excluded and (isinstance(value, StandIn) or np.ndim(value))
    ]

    def at_once(*values: Any) -> Any:
        arrays = [traced(r, value) if np.ndim(value) else value for value in values]
        shape = np.broadcast_shapes(*map(np.shape, arrays))

        def run() -> Any:
            points = given | {
                k: any_point(a) if isinstance(a, StandIn) else a for k, a in zip(keys, arrays, strict=True)
            }
            return function(*(points[k] for k in range(len(args))), **{name: points[name] for name in options})

        result = on_every_path(r, run, r.branches)
        if result is None or isinstance(result, tuple) or np.ndim(result):
            raise TraceError("it vectorizes a function that does not return one number.")
        return traced(r, any_point(traced(r, result)), shape)

    return elementwise(r, at_once, [given[key] for key in keys])


class Joining:
    """For `np.r_` and `np.c_`."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, index: Any) -> Any:
        items = index if type(index) is tuple else (index,)
        parts = [[each.start, each.stop, each.step] if type(each) is slice else each for each in items]
        if (traced := first_traced(parts)) is None:
            return self._real[index].view(Watched) if not isinstance(items[0], str) else self._real[index]
        if isinstance(items[0], str):
            raise TraceError("it gives np.r_ or np.c_ a directive. Use np.concatenate or np.stack.")
        r = traced.recorder
        pieces = [self._run(r, each) if type(each) is slice else each for each in items]
        if self._real is np.c_:
            return r.array_function(np.column_stack, pieces)
        return r.array_function(np.concatenate, [r.array_function(np.atleast_1d, each) for each in pieces])

    def _run(self, r: BaseRecorder, item: slice) -> Any:
        start = 0 if item.start is None else item.start
        if isinstance(item.step, complex):
            return r.array_function(np.linspace, start, item.stop, int(abs(item.step)))
        return r.array_function(np.arange, start, item.stop, 1 if item.step is None else item.step)


class Vectorize:
    """For the class `np.vectorize`, and for `np.frompyfunc`."""

    def __init__(self, recorder: BaseRecorder, real: Any) -> None:
        self._recorder, self._real = recorder, real

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not args:  # a decorator with options
            return functools.partial(self, **options)
        return functools.partial(vectorized, self._recorder, self._real(*args, **options), args[0])


class Series:
    """For a class of `np.polynomial`, or `np.poly1d`. Only calling such a series needs a substitute."""

    def __init__(self, real: Any, substitute: Callable[[Any], Any], coefficients: Any = None) -> None:
        self._real, self._substitute, self._coefficients = real, substitute, coefficients

    def __getattr__(self, name: str) -> Any:
        if self._coefficients is not None:
            raise TraceError(f"it uses .{name} of a polynomial of parameters. Only calling one compiles.")
        return self._substitute(getattr(self._real, name))

    def __call__(self, value: Any, *args: Any, **options: Any) -> Any:
        real, coefficients = self._real, self._coefficients
        if isinstance(real, type):
            if (traced := first_traced([value])) is None or options.get("r") or (real is np.poly1d and args):
                made = real(value, *args, **options)
                return made if real is np.poly1d else Series(made, self._substitute)
            return Series(
                real([1.0], *args, **options), self._substitute, traced.recorder.array_function(np.asarray, value)
            )
        if isinstance(real, np.poly1d):
            return np.polyval(coefficients, value)
        if coefficients is None and not holds_traced([value]):
            return real(value)
        offset, scale = real.mapparms()
        return self._substitute(real._val)(offset + scale * value, real.coef if coefficients is None else coefficients)
