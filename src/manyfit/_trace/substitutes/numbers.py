"""Python's functions that demand real numbers, or ask for types."""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy_rules import MATH_NAMES
from ..stand_ins import SELECTION, StandIn
from ..vectors import Rows, Watched, first_traced, holds_traced

_NUMPY_NAMES = MATH_NAMES | {"phase": "angle", "lgamma": "gammaln", "remainder": "math.remainder"}


def example(value: Any) -> Any:
    """A real value of the type that a stand-in stands for."""
    if isinstance(value, StandIn):
        return np.zeros((1,) * value.ndim, value.dtype)[()]
    return np.zeros(1) if isinstance(value, Watched | Rows) else value


class _LikeNumber(type):
    real: type

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(example(instance), cls.real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(getattr(subclass, "real", subclass) if type(subclass) is _LikeNumber else subclass, cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)


@functools.cache
def conversion(real: type) -> type:
    """For `float`, `int`, `complex` and NumPy's types of floats."""

    def convert(cls: type, *args: Any, **options: Any) -> Any:
        if not holds_traced(args):
            try:
                return real(*args, **options)
            except (TypeError, ValueError) as error:  # the user's own, as of `float(str(a))`
                raise type(error)(*error.args) from None
        if real is complex:
            return args[0] + 1j * (args[1] if args[1:] else 0)
        value = first_traced(args).recorder.array_function(np.asarray, args[0])  # type: ignore[union-attr]
        if real in (float, int) and value.size != 1:
            return real(value)
        value = value.item() if real in (float, int) and value.shape else value
        return value.astype(real) if isinstance(value, StandIn) else real(value)

    return _LikeNumber(real.__name__, (), {"__new__": convert, "dtype": np.dtype(real), "real": real})


def _extreme(real: Callable[..., Any]) -> Callable[..., Any]:
    def pair(a: Any, b: Any) -> Any:
        """Python keeps the first, unless the second is beyond it: NaN is not."""
        return np.where(b > a if real is max else b < a, b, a) if holds_traced([a, b]) else real(a, b)

    def extreme(*args: Any, **options: Any) -> Any:
        values = args[0] if len(args) == 1 else args
        if isinstance(values, StandIn) and values.ndim == 1 and not options:
            return getattr(values, real.__name__)()
        is_plain = holds_traced(values) and not options and not any(isinstance(v, list | tuple) for v in values)
        return functools.reduce(pair, values) if is_plain else real(*args, **options)

    return extreme


def _of_an_array(real: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(values: Any, *args: Any, **options: Any) -> Any:
        is_array = isinstance(values, StandIn) and values.ndim == 1 and not (args or options)
        return function(values) if is_array else real(values, *args, **options)

    return reduce


def _length(value: Any) -> int:
    if hasattr(value, "recorder") and (shape := getattr(value, "shape", ())) and shape[0] >= SELECTION:
        return value.recorder.count(shape[0]) if value.recorder.is_model else len(value)
    return len(value)


def asking(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda value, *rest: function(example(value), *rest)


def _hasattr(value: Any, name: str) -> bool:
    is_labelled = isinstance(value, StandIn) and value.recorder.has_labels and name in ("values", "to_numpy", "iloc")
    return hasattr(value if is_labelled else example(value), name)


BUILTINS: dict[str, Any] = {
    "float": conversion(float),
    "complex": conversion(complex),
    "max": _extreme(max),
    "min": _extreme(min),
    "sum": _of_an_array(sum, np.sum),
    "any": _of_an_array(any, np.any),
    "all": _of_an_array(all, np.all),
    "sorted": _of_an_array(sorted, lambda values: list(np.sort(values))),
    "len": _length,
    "isinstance": asking(isinstance),
    "hasattr": _hasattr,
}


def from_math(function: types.BuiltinFunctionType, *args: Any, **options: Any) -> Any:
    if (traced := first_traced(args)) is None:
        return function(*args, **options)
    name = _NUMPY_NAMES.get(function.__name__, function.__name__)
    if name == "log" and len(args) == 2:
        return np.log(args[0]) / np.log(args[1])
    if name in ("fsum", "prod"):
        return sum(*args) if name == "fsum" else math.prod(*args, **options)
    if name == "isclose":
        (a, b), relative = args, options.get("rel_tol", 1e-9)
        return (a == b) | (abs(a - b) <= np.maximum(relative * np.maximum(abs(a), abs(b)), options.get("abs_tol", 0.0)))
    if function.__module__ == "cmath":
        args = (args[0] + 0j, *args[1:])
    return traced.recorder.compute(name, *args)
