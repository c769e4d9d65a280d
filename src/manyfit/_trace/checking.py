"""Whether a trace is its function: both are evaluated on real values, and may differ by rounding alone.

A function that asks for a type, keeps a state or writes through a view can treat stand-ins in another way than arrays.
Whoever traces a user's function therefore calls it too, on copies:

    expected = outcome(function, *values)            # None if it cannot run there, which proves nothing
    if expected is not None:
        compare(function, Trace(expression, recorder.numbers, recorder.arrays, recorder.precision), values, expected)

`compare` raises `Mismatch`, a `TraceError`. `made_up` gives values where the real ones are out of reach, `driver`
says how to trace next, and `identity.fingerprint` is a key under which to remember that a trace has passed.
"""

import functools
import inspect
import math
import random
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._expr.graph import LEAVES, Expression
from .._expr.in_numpy import evaluate_in_numpy as evaluate
from .._expr.in_numpy import numpy_function
from .._expr.operations import STEPS
from .driver import Recorder, first_that_works, ways
from .refusals import Mismatch, source_line

_CLOSE = 2.0**-40  # the error allowed for one operation in float64: special functions take most of it
_MOST_DOUBTS = 256  # points at which the rounding error is bounded
# The steps of a guess round as these do.
_LIKE = dict.fromkeys(("min", "max", "at_largest"), "where") | dict.fromkeys(("sum", "tuple"), "add")
quiet = threading.RLock()  # the filters of warnings belong to the process


class Trace(NamedTuple):
    expression: Expression
    numbers: Sequence[float]
    arrays: Sequence[Any]
    precision: type = np.float64  # the narrowest type in which the function computes


narrowest = functools.partial(min, key=lambda type: np.dtype(type).itemsize)


@functools.lru_cache(64)
def uniform(count: int, seed: int = 0) -> np.ndarray:
    """Numbers between 0 and 1, always the same ones. They are not to be written."""
    generator = random.Random(seed)
    return np.array([generator.random() for _ in range(count)])


def made_up(count: int, seed: int = 0) -> np.ndarray:
    """Values of both signs in no order: half of them below 4 in size, and the others from 1e-4 to 1e4."""
    values = 8 * uniform(count, seed) - 4
    values[1::2] = np.sign(values[1::2]) * 10 ** (2 * abs(values[1::2]) - 4)
    return values


def outcome(function: Callable[..., Any], *args: Any) -> np.ndarray | None:
    """What a function returns, with NaN where that is masked and without its warnings; None if it raises."""
    with quiet, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            result = function(*args)
            values = np.where(result.mask, np.nan, result.data) if hasattr(result, "filled") else np.array(result)
            return values if values.dtype.kind in "fc" else values.astype(float)
        except Exception:
            return None


def compare(
    function: Any,
    trace: Trace,
    inputs: Sequence[Any],
    expected: np.ndarray,
    names: Sequence[str] = (),
    reductions: Mapping[str, Callable[..., Any]] | None = None,
) -> None:
    """Raise `Mismatch` unless the trace gives `expected` for these inputs.

    The inputs and the trace's arrays must broadcast with `expected`, each of whose rows is one call's result. Nothing
    is asked of the trace where the function is not finite. The message shows the first inputs, under `names`.
    `reductions` are the NumPy forms of further steps, which take all points.
    """
    expression, numbers, arrays, precision = trace
    inputs, arrays = ([np.asarray(each, float) for each in group] for group in (inputs, arrays))
    precision = narrowest(precision, expected.real.dtype.type)
    with np.errstate(all="ignore"):
        got = evaluate(expression, inputs, numbers, arrays, reductions)
        got, expected = np.broadcast_arrays(np.atleast_1d(got), expected)
        is_defined = np.isfinite(expected)
        scale = np.max(abs(expected), -1, where=is_defined, initial=0, keepdims=True).astype(float)
        excess = abs(got - expected) - _CLOSE * scale
        doubts = np.flatnonzero(is_defined & ~(excess <= 0))
        if not doubts.size:
            return
        doubts = doubts[np.argsort(-(excess / scale).flat[doubts])][:: -(-doubts.size // _MOST_DOUBTS)]
        if reductions is None:
            inputs, arrays = ([np.broadcast_to(a, got.shape).flat[doubts] for a in each] for each in (inputs, arrays))
        error = _error_bound(Trace(expression, numbers, arrays, precision), inputs, reductions)
        if reductions is not None:
            error = np.broadcast_to(error, got.shape)[doubts]
        wrong = np.flatnonzero(np.isfinite(error) & ~(excess.flat[doubts] <= 2 * error))
    if wrong.size:
        k = wrong[doubts[wrong].argmin()]
        at = ", ".join(f"{name} = {values[k]:.6g}" for name, values in zip(names, inputs, strict=False))
        raise Mismatch(
            f"{getattr(function, '__name__', 'the function')} cannot be traced: {f'with {at} ' * bool(at)}it returns "
            f"{expected.flat[doubts[k]]:.9g}, but its trace gives {got.flat[doubts[k]]:.9g}. Compute the result from "
            f"the arguments alone, without asking for their types or sizes, converting to integers, writing through "
            f"views or drawing random numbers.{definition(function)}"
        )


def definition(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    is_ours = str(getattr(function, "__module__", "")).startswith("manyfit.")
    return "" if code is None or is_ours else source_line(code, code.co_firstlineno)


def _error_bound(trace: Trace, inputs: Sequence[Any], reductions: Mapping[str, Callable[..., Any]] | None) -> Any:
    """How far rounding may move the result: a running error analysis, which follows jumps as well as slopes.

    It is infinite where a step overflows or may leave its domain.
    """
    limits = np.finfo(trace.precision)
    unit, tiny, huge = max(_CLOSE, 8 * float(limits.eps)), 1e8 * float(limits.tiny), float(limits.max) ** 0.5
    leaves = {"input": inputs, "number": trace.numbers, "array": trace.arrays}
    values: list[Any] = []
    errors: list[Any] = []
    for name, *places in trace.expression:
        if name in LEAVES:
            value = np.asarray(places[0] if name == "const" else leaves[name][places[0]], float)
            error = np.where(np.isfinite(value), abs(value) * unit * (unit > _CLOSE and name != "const"), 0)
        else:
            function, operands = numpy_function(name, trace.numbers, reductions), [values[k] for k in places]
            value, error = function(*operands) * 1.0, np.zeros(())
            operation = STEPS[_LIKE.get(name) or name]
            if name == "equal":
                reach = errors[places[0]] + errors[places[1]]
                error = 1.0 * ((abs(operands[0] - operands[1]) < reach) & (places[0] != places[1]))
            elif not operation.reads_numbers:  # a table is continuous, whichever segment is taken
                for k, place in enumerate(places):
                    if np.any(errors[place]):
                        moved = (operands[k] - errors[place], operands[k] + errors[place])
                        low, high = (_change(value, function(*operands[:k], m, *operands[k + 1 :])) for m in moved)
                        error = error + np.where(np.isinf(errors[place]) & (name != "where"), np.inf, 0)
                        error = error + np.maximum(low, high)
                if operation.is_periodic:  # a whole period away, the value is back where it was
                    error = np.where(errors[places[0]] > abs(operands[1] / 8 if places[1:] else 0.5), np.inf, error)
                if not operation.is_exact:
                    size = 1.0 if operation.has_absolute_error else np.nan_to_num(abs(value))
                    may_underflow = not operation.is_sum and math.prod(a != 0 for a in operands)
                    error = np.where(abs(value) > huge, np.inf, error + unit * size + tiny * may_underflow)
        values.append(value)
        errors.append(error)
    return errors[-1]


def _change(value: Any, moved: Any) -> Any:
    is_same = (moved == value) | (np.isnan(value) & np.isnan(moved))
    return np.where(is_same, 0, np.nan_to_num(abs(moved - value), nan=np.inf, posinf=np.inf))


def checked_trace(function: Callable[[Any], Any]) -> Trace:
    """The trace of an elementwise function of one value, such as an activation, that agrees with the function."""
    values = np.r_[0.0, made_up(255)]

    def attempt(substitute: int) -> Trace:
        recorder = Recorder()
        expression = recorder.finish(recorder.call(function, recorder.input(0), substitute=substitute))
        trace = Trace(expression, recorder.numbers, recorder.arrays, recorder.precision)
        expected = outcome(function, values.copy())
        if expected is None or expected.shape != values.shape:
            each = [outcome(function, value) for value in values]
            expected = np.array([np.nan if one is None or one.size != 1 else one.flat[0] for one in each])
        if not recorder.arrays:
            compare(function, trace, [values], expected, ["its argument"])
        return trace

    errors: list[Exception] = []
    if (trace := first_that_works(attempt, ways(function), errors)) is None:
        raise errors[0]
    return trace
