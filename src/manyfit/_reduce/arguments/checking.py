"""A trace of `map_reduce`'s function that agrees with the function. The check runs on made-up values, and only once."""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np

from ..._arrays import DeviceArray
from ..._arrays.kinds import cuda_ordinal
from ..._expr.graph import LEAVES
from ..._expr.in_numpy import evaluate_in_numpy
from ..._expr.operations import RELATIONS, STEPS
from ..._trace import Shape, TraceError
from ..._trace.checking import Trace, compare, made_up, outcome
from ..._trace.driver import ways
from ..._trace.identity import fingerprint, names_in
from ..._trace.refusals import Mismatch
from .labels import check_labels
from .recording import Argument, Recording, TypedRecording

_POINTS = 256  # along the longest axis of the made-up arrays
_MOST_POINTS = 2**22  # where captured arrays dictate the shape
_MOST_REMEMBERED = 256
_MOST_PERIODIC = 16  # each costs an evaluation

Function = Callable[..., Any]
Way = tuple[type[Recording], bool]  # and whether to substitute

_passed: dict[Hashable, tuple[Way, set[Hashable]]] = {}  # for a function and its arguments' types: the expressions


def checked_recording(function: Function, arguments: Sequence[Any], arrays: Sequence[Any]) -> Recording:
    """`arguments` describe `arrays`, of which only the labels are looked at."""
    parts = fingerprint(function)
    key = parts, tuple([(len(a.shape), a.dtype) if type(a) is Argument else bool(a) for a in arguments])
    if (known := _passed.get(key)) is not None:
        with contextlib.suppress(TraceError):
            if (trace := _record(known[0], function, arguments, arrays)).expression in known[1]:
                return trace
    codes = [part for part in parts if type(part) is CodeType]
    is_typed = any(names_in(code) & {"dtype", "astype"} for code in codes)
    errors: list[Exception] = []
    for substitute in ways(function):
        way = TypedRecording if is_typed or substitute else Recording, substitute
        try:
            trace = _record(way, function, arguments, arrays)
            if trace.stores and way[0] is Recording and any(type.kind in "iu" for type in trace.declared.values()):
                way = TypedRecording, substitute
                trace = _record(way, function, arguments, arrays)
            _check(way, function, arguments, trace, codes)
        except Exception as error:
            if not (errors or substitute or isinstance(error, TraceError)):
                raise
            errors.append(error)
            continue
        if len(_passed) >= _MOST_REMEMBERED:
            _passed.clear()
        earlier = known[1] if known is not None and known[0] == way and len(known[1]) < _MOST_REMEMBERED else set()
        _passed[key] = way, earlier | {trace.expression}
        return trace
    raise errors[0]


def _record(way: Way, function: Function, arguments: Sequence[Any], arrays: Sequence[Any] = ()) -> Recording:
    trace = way[0](function, arguments, way[1])
    if trace.foreign:
        check_labels(arrays, trace.foreign)
    return trace


def _check(way: Way, function: Function, arguments: Sequence[Any], trace: Recording, codes: list[CodeType]) -> None:
    """The function may use its arrays' shapes, so it is traced again for the made-up ones."""
    if any(map(_is_out_of_reach, trace.foreign)) or _may_wrap(trace, arguments):
        return
    for shaped in _smaller(arguments, trace):
        try:
            small = _record(way, function, shaped)
            shape = _whole_shape(shaped, small)
        except Exception:  # it needs other shapes
            continue
        if small.expression == trace.expression and 0 < math.prod(shape) <= _MOST_POINTS:
            marks = [c for code in codes for c in code.co_consts if type(c) in (int, float) and abs(c) < 1e15]
            for seed in range(min(16, -(-_POINTS // math.prod(shape)))):
                _compare(function, shaped, small, marks, seed)
            return


def _is_out_of_reach(array: Any) -> bool:
    """Calling the function would compute this captured array again, or wait for it."""
    return hasattr(array, "__dask_graph__") or isinstance(array, DeviceArray) or cuda_ordinal(array) is not None


def _may_wrap(trace: Recording, arguments: Sequence[Any]) -> bool:
    """Whether the function does arithmetic in short or unsigned integers even when it is given floats."""
    inputs = [a.dtype if a.dtype.kind == "b" else np.dtype(float) for a in arguments if type(a) is Argument]
    leaves = {
        "input": inputs,
        "array": [array.dtype for array in trace.arrays],
        "number": {k: np.asarray(number).dtype for k, number in trace.given.items()},
    }
    types = [*leaves["array"], *leaves["number"].values(), *trace.conversions]  # type: ignore[attr-defined]
    if not any(type.kind in "iu" and type != np.int64 for type in types):
        return False
    is_whole: list[bool] = []
    for name, *places in trace.expression:
        if name in LEAVES:
            is_whole.append(name == "const" or leaves[name][places[0]].kind in "biu")  # type: ignore[index]
        elif STEPS[name].may_wrap and all(is_whole[k] for k in places):
            return True
        else:
            is_whole.append(name in RELATIONS or (name == "where" and all(is_whole[k] for k in places[1:])))
    return False


def _whole_shape(arguments: Sequence[Any], trace: Recording) -> Shape:
    shapes = [a.shape for a in arguments if type(a) is Argument]
    return np.broadcast_shapes(*shapes, trace.result.shape, *(array.shape for array in trace.arrays))


def _smaller(arguments: Sequence[Any], trace: Recording) -> Iterator[list[Any]]:
    """With every axis resized, then with only those that no captured array spans, then as they are."""
    whole = _whole_shape(arguments, trace)[::-1]
    spanned = {axis for array in trace.arrays for axis, n in enumerate(array.shape[::-1]) if n > 1}
    for kept in (set(), spanned, set(range(len(whole)))):
        lengths = [n if axis in kept else min(n, 3) for axis, n in enumerate(whole)]
        if free := [axis for axis in range(len(whole)) if axis not in kept]:
            lengths[max(free, key=whole.__getitem__)] = max(2, _POINTS // math.prod(whole[axis] for axis in kept))
        if math.prod(lengths) <= _MOST_POINTS:
            yield [_resized(a, whole, lengths) if type(a) is Argument else a for a in arguments]


def _resized(argument: Argument, whole: Shape, lengths: Sequence[int]) -> Argument:
    """`whole` and `lengths` start at the last axis."""
    shape = [new if n == old else n for n, old, new in zip(argument.shape[::-1], whole, lengths, strict=False)]
    return argument._replace(shape=tuple(shape[::-1]))


class _Widened(np.ndarray):
    """An array of float64, which neither wraps nor rounds early, that answers with its argument's type if asked."""

    declared: np.dtype | None = None

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return super().dtype if self.declared is None else self.declared


def _widened(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "b":
        return values.copy()
    wide = values.astype(float).view(_Widened)
    wide.declared = values.dtype
    return wide


def _values(argument: Argument, marks: Sequence[float], seed: int) -> np.ndarray:
    """Every fourth is one of the numbers in the function's source, which may be a threshold or a marker."""
    values = made_up(_POINTS, seed)
    if marks:
        values[seed % 4 :: 4] = np.resize(np.roll(marks, seed), _POINTS // 4)
    if argument.dtype.kind == "b":
        values = values > 0
    elif argument.dtype.kind in "iu":
        values = np.fmod(abs(values) if argument.dtype.kind == "u" else values, np.iinfo(argument.dtype).max // 2)
    with np.errstate(over="ignore"):
        return np.resize(values, argument.shape).astype(argument.dtype)


def _is_noise(trace: Trace, inputs: Sequence[np.ndarray]) -> Any:
    """Where a periodic function is taken so far out that rounding decides its value."""
    is_noise: Any = False
    periodic = [step for step in trace.expression if step[0] not in LEAVES and STEPS[step[0]].is_periodic]
    for step in periodic[:_MOST_PERIODIC]:
        wide = [np.asarray(each, float) for each in inputs], trace.numbers, [a.astype(float) for a in trace.arrays]
        angle, *period = (abs(evaluate_in_numpy(trace.expression[: k + 1], *wide)) for k in step[1:])
        is_noise = is_noise | (angle * max(1e-9, 1e3 * np.finfo(trace.precision).eps) > (period[0] if period else 1))
    return is_noise


def _compare(function: Function, arguments: Sequence[Any], trace: Recording, marks: list[float], seed: int) -> None:
    """The trace must be the function of widened arrays or, failing that, of arrays of the arguments' own types."""
    count = len(arguments)
    values = {k: _values(a, marks, seed * count + k) for k, a in enumerate(arguments) if type(a) is Argument}

    def called(copy: Callable[[np.ndarray], Any]) -> np.ndarray | None:
        return outcome(function, *(copy(values[k]) if k in values else a for k, a in enumerate(arguments)))

    def agree(expected: np.ndarray, precision: type) -> None:
        try:
            # Columns, so that no point is judged on the scale of a larger one.
            result, *columns = (
                a.reshape(-1, 1) for a in np.broadcast_arrays(expected, *values.values(), *trace.arrays)
            )
        except ValueError:
            raise Mismatch(f"the function returns the shape {expected.shape}; it must work elementwise.") from None
        flat = Trace(trace.expression, trace.numbers, columns[len(values) :], precision)
        result = np.where(_is_noise(flat, columns[: len(values)]), np.nan, result)
        compare(function, flat, columns[: len(values)], result, [f"arrays[{k}]" for k in values])

    if (wide := called(_widened)) is None:
        return
    try:
        agree(wide, trace.precision)
    except Mismatch:
        again = called(_widened)
        if again is None or not np.array_equal(wide, again, equal_nan=True):
            return  # it draws random numbers, which is sound here: one call makes one trace
        if (own := called(lambda array: array.copy()[()])) is None:
            raise
        floats = [trace.precision, *(a.dtype.type for a in values.values() if a.dtype.kind == "f")]
        agree(own, min(floats, key=lambda type: np.dtype(type).itemsize))
