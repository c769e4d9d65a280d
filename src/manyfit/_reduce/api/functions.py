"""The public reductions.

All take any axis or tuple of axes of an array with any strides, and follow NumPy in shapes, result types, ties, NaNs
and empty axes. The result is of the input's kind and on its device. docs/reductions.md has the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._arrays import replays
from ..._arrays.checks import checked_choice
from ..._arrays.kinds import is_from, kind_of
from ..._backends import requested
from ..arguments.labels import check_labels
from ..arguments.prepare import OPERATIONS, Axes, Options, checked_options
from ..plan.choice import VECTOR_BYTES
from .local import Where, of_array, of_function

__all__ = [
    "argmax", "argmin", "map_reduce", "max", "mean", "min", "nanargmax", "nanargmin", "nanmax", "nanmean",
    "nanmin", "nanstd", "nansum", "nanvar", "std", "sum", "summarize", "var",
]  # fmt: skip

Axis = int | Axes


def sum(a: Any, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False, device: Where = None) -> Any:
    """The sum along `axis`. A float32 sum is right to a few ulp of `sum(abs(a))`, along any axis and at any length."""
    return _reduce_array("sum", a, axis, keepdims, device, dtype)["sum"]


def mean(a: Any, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False, device: Where = None) -> Any:
    """The arithmetic mean along `axis`."""
    return _reduce_array("mean", a, axis, keepdims, device, dtype)["mean"]


def var(
    a: Any, axis: Axis = None, *, dtype: Any = None, ddof: float = 0, keepdims: bool = False, device: Where = None
) -> Any:
    """The variance along `axis`, Σ(x - mean)²/(n - ddof), from one read. A large mean costs it no accuracy."""
    return _reduce_array("var", a, axis, keepdims, device, dtype, ddof)["var"]


def std(
    a: Any, axis: Axis = None, *, dtype: Any = None, ddof: float = 0, keepdims: bool = False, device: Where = None
) -> Any:
    """The standard deviation along `axis`: the square root of `var`."""
    return _reduce_array("std", a, axis, keepdims, device, dtype, ddof)["std"]


def min(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """The smallest value along `axis`, or NaN if there is one."""
    return _reduce_array("min", a, axis, keepdims, device)["min"]


def max(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """The largest value along `axis`, or NaN if there is one."""
    return _reduce_array("max", a, axis, keepdims, device)["max"]


def argmin(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """The index of the first smallest value, or of the first NaN. Several axes are counted in C order."""
    return _reduce_array("argmin", a, axis, keepdims, device)["argmin"]


def argmax(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """The index of the first largest value, or of the first NaN. Several axes are counted in C order."""
    return _reduce_array("argmax", a, axis, keepdims, device)["argmax"]


def nansum(a: Any, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False, device: Where = None) -> Any:
    """`sum` with NaN left out; zero for a slice of nothing else."""
    return _reduce_array("nansum", a, axis, keepdims, device, dtype)["sum"]


def nanmean(a: Any, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False, device: Where = None) -> Any:
    """`mean` with NaN left out; NaN for a slice of nothing else."""
    return _reduce_array("nanmean", a, axis, keepdims, device, dtype)["mean"]


def nanvar(
    a: Any, axis: Axis = None, *, dtype: Any = None, ddof: float = 0, keepdims: bool = False, device: Where = None
) -> Any:
    """`var` with NaN left out; NaN for a slice of nothing else."""
    return _reduce_array("nanvar", a, axis, keepdims, device, dtype, ddof)["var"]


def nanstd(
    a: Any, axis: Axis = None, *, dtype: Any = None, ddof: float = 0, keepdims: bool = False, device: Where = None
) -> Any:
    """`std` with NaN left out; NaN for a slice of nothing else."""
    return _reduce_array("nanstd", a, axis, keepdims, device, dtype, ddof)["std"]


def nanmin(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """`min` with NaN left out; NaN for a slice of nothing else."""
    return _reduce_array("nanmin", a, axis, keepdims, device)["min"]


def nanmax(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """`max` with NaN left out; NaN for a slice of nothing else."""
    return _reduce_array("nanmax", a, axis, keepdims, device)["max"]


def nanargmin(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """`argmin` with NaN left out. A slice of nothing else raises ValueError, so the call waits for a GPU."""
    return _reduce_array("nanargmin", a, axis, keepdims, device)["argmin"]


def nanargmax(a: Any, axis: Axis = None, *, keepdims: bool = False, device: Where = None) -> Any:
    """`argmax` with NaN left out. A slice of nothing else raises ValueError, so the call waits for a GPU."""
    return _reduce_array("nanargmax", a, axis, keepdims, device)["argmax"]


@dataclass(frozen=True, eq=False)
class Summary:
    """What `summarize` found. Each field is an array of the input's kind."""

    count: Any
    mean: Any
    var: Any
    min: Any
    max: Any


def summarize(a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, device: Where = None) -> Summary:
    """The `.count`, `.mean`, `.var`, `.min` and `.max` along `axis`, from one read and with NaN left out.

    A slice of nothing else has a count of zero and NaN for the rest.
    """
    return Summary(**_reduce_array("summarize", a, axis, keepdims, device, None, ddof))


def map_reduce(
    function: Callable[..., Any],
    /,
    *arrays: Any,
    axis: Axis = None,
    op: str = "sum",
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    device: Where = None,
) -> Any:
    """Reduce `function(*arrays)` without ever storing it. The arrays broadcast, and `op` names any of the reductions.

        map_reduce(lambda p, q: (p - q)**2, points[:, None], centres, axis=-1)   # every squared distance

    The function is traced, so it may use arithmetic, comparisons and NumPy's elementwise functions. It computes in
    float32 if the arrays' common type is float32 or float16, and otherwise in float64; a floating `dtype` decides.
    Comparisons with Python's numbers are made in each array's own type, and integers are exact and never wrap.
    Labelled arrays must have the same labels.
    """
    if not callable(function):
        raise TypeError(f"map_reduce takes a function first, then its arrays; got {type(function).__name__}.")
    checked_choice(op, "op", OPERATIONS)
    if ddof and not op.endswith(("var", "std")):
        raise ValueError(f'ddof is {ddof!r}, which means nothing for op={op!r}; it goes with "var" and "std".')
    check_labels(arrays)
    options = checked_options(axis, keepdims, dtype, ddof)
    return _reduce_function(op, function, arrays, options, device)[op.removeprefix("nan")]


def _reduce_array(
    operation: str, a: Any, axis: Any, keepdims: bool, device: Where, dtype: Any = None, ddof: float = 0
) -> dict[str, Any]:
    """As a replay of an earlier call, through Dask, or on an array that is at hand."""
    options, kind, key = checked_options(axis, keepdims, dtype, ddof), kind_of(a), None
    if (seen := kind.fingerprint(a)) is not None:
        key = operation, options, seen[0], seen[1].address % VECTOR_BYTES, requested(device)
        if (replay := replays.known.get(key)) and (results := replay.run(kind, [seen[1]], {})):
            return results
    elif is_from(a, "dask.array", "Array"):
        from .dask import reduce_lazily

        return reduce_lazily(operation, None, [a], options, device)
    return of_array(operation, a, options, device, key=key)


def _reduce_function(
    operation: str, function: Callable[..., Any], arrays: Sequence[Any], options: Options, device: Where
) -> dict[str, Any]:
    if any(is_from(array, "dask.array", "Array") for array in arrays):
        from .dask import reduce_lazily

        return reduce_lazily(operation, function, arrays, options, device)
    return of_function(operation, function, arrays, options, device)
