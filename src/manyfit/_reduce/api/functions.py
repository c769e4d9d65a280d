"""The public reductions.

All take any axis or tuple of axes of an array with any strides, and follow NumPy in shapes, result types, ties, NaNs
and empty axes. The result is of the input's kind and on its device. Only values at which `where` is true count.
`weights` broadcast to the array, or are 1-D along `axis`. docs/reductions.md has the rest.
"""

import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import replays
from ..._arrays.checks import checked_choice
from ..._arrays.kinds import is_from, kind_of
from ..._backends import requested
from ..arguments.keywords import NO_KEYWORDS, Keywords, groups_of, only_axis
from ..arguments.labels import aligned, aligned_where, check_labels, checked_groups, unlabelled
from ..arguments.prepare import (
    OPERATIONS,
    ORDERED,
    Axes,
    Options,
    Quantiles,
    check_keywords,
    checked_options,
    checked_quantiles,
    reduced_axes,
)
from ..plan.choice import VECTOR_BYTES
from ..run.groups import MissedLabel
from .local import Where, of_array, of_function

__all__ = [
    "argmax", "argmin", "map_reduce", "max", "mean", "median", "min", "nanargmax", "nanargmin", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanquantile", "nanstd", "nansum", "nanvar", "quantile", "reduce_by", "std", "sum",
    "summarize", "var",
]  # fmt: skip

Axis = int | Axes


def sum(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """The sum along `axis`. A float32 sum is right to a few ulp of `sum(abs(a))`, along any axis and at any length.

    Like all reductions here, it follows NumPy in shapes, result types and empty axes. The result is of the input's kind
    and on its device, and lazy for a Dask array.

    Args:
        a: An array of any strides, which is read in place. Masked values are left out.
        axis: None for all, a number, or a tuple.
        dtype: The type of the result and of the arithmetic. Only `sum` takes an integer type.
        keepdims: Keep the reduced axes, with length one.
        where: Truth values that broadcast to `a`. Only the true places count.
        weights: They broadcast to `a`, or are 1-D along `axis`.
        device: A name from `manyfit.devices()`. The default is where the data lie.
    """
    return _reduce_array("sum", a, axis, keepdims, device, where, weights, dtype)["sum"]


def mean(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """The arithmetic mean along `axis`.

    The arguments are those of `sum`.
    """
    return _reduce_array("mean", a, axis, keepdims, device, where, weights, dtype)["mean"]


def var(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """The variance along `axis`, Σ(x - mean)²/(n - ddof), from one read. A large mean costs it no accuracy.

    n is the count of the values or, with `weights`, the sum of those frequencies, and `ddof` is taken from it. The
    other arguments are those of `sum`.
    """
    return _reduce_array("var", a, axis, keepdims, device, where, weights, dtype, ddof)["var"]


def std(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """The standard deviation along `axis`: the square root of `var`.

    The arguments are those of `var`.
    """
    return _reduce_array("std", a, axis, keepdims, device, where, weights, dtype, ddof)["std"]


def min(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """The smallest value along `axis`, or NaN if there is one.

    The arguments are those of `sum`.
    """
    return _reduce_array("min", a, axis, keepdims, device, where)["min"]


def max(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """The largest value along `axis`, or NaN if there is one.

    The arguments are those of `sum`.
    """
    return _reduce_array("max", a, axis, keepdims, device, where)["max"]


def argmin(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """The index of the first smallest value, or of the first NaN. Several axes are counted in C order.

    The arguments are those of `sum`.
    """
    return _reduce_array("argmin", a, axis, keepdims, device, where)["argmin"]


def argmax(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """The index of the first largest value, or of the first NaN. Several axes are counted in C order.

    The arguments are those of `sum`.
    """
    return _reduce_array("argmax", a, axis, keepdims, device, where)["argmax"]


def nansum(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """`sum` with NaN left out; zero for a slice of nothing else.

    The arguments are those of `sum`.
    """
    return _reduce_array("nansum", a, axis, keepdims, device, where, weights, dtype)["sum"]


def nanmean(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """`mean` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `sum`.
    """
    return _reduce_array("nanmean", a, axis, keepdims, device, where, weights, dtype)["mean"]


def nanvar(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """`var` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `var`.
    """
    return _reduce_array("nanvar", a, axis, keepdims, device, where, weights, dtype, ddof)["var"]


def nanstd(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """`std` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `var`.
    """
    return _reduce_array("nanstd", a, axis, keepdims, device, where, weights, dtype, ddof)["std"]


def nanmin(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """`min` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `sum`.
    """
    return _reduce_array("nanmin", a, axis, keepdims, device, where)["min"]


def nanmax(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """`max` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `sum`.
    """
    return _reduce_array("nanmax", a, axis, keepdims, device, where)["max"]


def nanargmin(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """`argmin` with NaN left out. A slice of nothing else raises ValueError, so the call waits for a GPU.

    The arguments are those of `sum`.
    """
    return _reduce_array("nanargmin", a, axis, keepdims, device, where)["argmin"]


def nanargmax(a: Any, axis: Axis = None, *, keepdims: bool = False, where: Any = None, device: Where = None) -> Any:
    """`argmax` with NaN left out. A slice of nothing else raises ValueError, so the call waits for a GPU.

    The arguments are those of `sum`.
    """
    return _reduce_array("nanargmax", a, axis, keepdims, device, where)["argmax"]


def median(
    a: Any, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False, where: Any = None, device: Where = None
) -> Any:
    """The exact median along `axis`, or NaN if there is one. The array is neither copied nor changed.

    The arguments are those of `sum`.
    """
    return _reduce_array("median", a, axis, keepdims, device, where, None, dtype)["median"]


def quantile(
    a: Any,
    q: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    device: Where = None,
) -> Any:
    """The exact quantiles `q`, from 0 to 1, interpolated linearly as in NumPy. The axes of `q` come first.

    The other arguments are those of `sum`.
    """
    return _reduce_array("quantile", a, axis, keepdims, device, where, None, dtype, 0, checked_quantiles(q))["quantile"]


def nanmedian(
    a: Any, axis: Axis = None, *, dtype: Any = None, keepdims: bool = False, where: Any = None, device: Where = None
) -> Any:
    """`median` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `sum`.
    """
    return _reduce_array("nanmedian", a, axis, keepdims, device, where, None, dtype)["median"]


def nanquantile(
    a: Any,
    q: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    device: Where = None,
) -> Any:
    """`quantile` with NaN left out; NaN for a slice of nothing else.

    The arguments are those of `quantile`.
    """
    return _reduce_array("nanquantile", a, axis, keepdims, device, where, None, dtype, 0, checked_quantiles(q))[
        "quantile"
    ]


@dataclass(frozen=True, eq=False)
class Summary:
    """What `summarize` found. Each field is an array of the input's kind."""

    count: Any
    mean: Any
    var: Any
    min: Any
    max: Any


def summarize(
    a: Any, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, where: Any = None, device: Where = None
) -> Summary:
    """The `.count`, `.mean`, `.var`, `.min` and `.max` along `axis`, from one read and with NaN left out.

    A slice of nothing else has a count of zero and NaN for the rest. The arguments are those of `var`.
    """
    return Summary(**_reduce_array("summarize", a, axis, keepdims, device, where, None, None, ddof))


class Grouped(NamedTuple):
    """What `reduce_by` found: a sorted pandas Index, and an array with one entry for each along the axis."""

    labels: Any
    values: Any


def reduce_by(
    a: Any,
    groups: Any,
    *,
    axis: int = 0,
    op: str = "sum",
    q: Any = None,
    dtype: Any = None,
    ddof: float = 0,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Grouped:
    """Reduce the entries of `axis` that have the same label, as `groupby` does in pandas.

        labels, means = reduce_by(table, species, op="mean")   # means[k] is of the rows with species == labels[k]

    `groups` has a label for each index of `axis`, or is a tuple or DataFrame of such keys. `op` names any reduction but
    the arg forms; "quantile" needs `q`. The other arguments are those of `var`.

    Returns:
        The named pair `(labels, values)`: a sorted pandas Index, and an array in which `axis` has an entry for each
            label. For "summarize", `values` has that function's five fields.
    """
    checked_choice(op, "op", [*(name for name in OPERATIONS if "arg" not in name), *ORDERED, "summarize"])
    check_keywords(op, dtype=dtype, ddof=ddof, weights=weights, q=q)
    if not isinstance(axis, int | np.integer):
        raise TypeError(f"axis must be the number of the one axis that groups labels, not {axis!r}.")
    options, a = checked_options(axis, True, dtype, ddof), a if hasattr(a, "shape") else np.asarray(a)
    (axis,) = reduced_axes(options[0], tuple(a.shape))
    groups = checked_groups(groups, a, axis)
    keywords = _keywords(a, options, where, weights, checked_quantiles(q) if op.endswith("quantile") else None)
    if _is_lazy(a) and np.isnan(a.shape[axis]):
        raise ValueError("a Dask array's chunks are of unknown size. Call its compute_chunk_sizes() first.")
    groups, arrays = groups.compute() if _is_lazy(groups) else groups, [unlabelled(a)]
    # Without results there would be nothing to show that a guess was wrong.
    found = groups_of(groups, a.shape[axis], may_guess=0 not in (*a.shape, *(keywords.q.shape if keywords.q else ())))
    try:
        results = _reduce(op, None, arrays, options, device, keywords._replace(groups=found))
    except MissedLabel:
        found = groups_of(groups, a.shape[axis])
        results = _reduce(op, None, arrays, options, device, keywords._replace(groups=found))
    return Grouped(found.labels, Summary(**results) if op == "summarize" else results[op.removeprefix("nan")])


def map_reduce(
    function: Callable[..., Any],
    /,
    *arrays: Any,
    axis: Axis = None,
    op: str = "sum",
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    weights: Any = None,
    device: Where = None,
) -> Any:
    """Reduce `function(*arrays)` without ever storing it. The arrays broadcast, and `op` names the reduction.

        map_reduce(lambda p, q: (p - q)**2, points[:, None], centres, axis=-1)   # every squared distance

    The function is traced, so it may use arithmetic, comparisons and NumPy's elementwise functions. It computes in
    float32 if the arrays' common type is float32 or float16, and otherwise in float64; a floating `dtype` decides.
    Comparisons with Python's numbers are made in each array's own type, and integers are exact and never wrap.
    Labelled arrays must have the same labels. The other arguments are those of `var`.
    """
    if not callable(function):
        raise TypeError(f"map_reduce takes a function first, then its arrays; got {type(function).__name__}.")
    checked_choice(op, "op", OPERATIONS)
    if ddof or weights is not None:
        check_keywords(op, ddof=ddof, weights=weights)
    check_labels(arrays)
    options, keywords = checked_options(axis, keepdims, dtype, ddof), NO_KEYWORDS
    if where is not None or weights is not None:
        keywords = _keywords(builtins.max(arrays, key=np.ndim, default=0), options, where, weights)
    return _reduce(op, function, arrays, options, device, keywords)[op.removeprefix("nan")]


def _reduce_array(
    operation: str,
    a: Any,
    axis: Any,
    keepdims: bool,
    device: Where,
    where: Any,
    weights: Any = None,
    dtype: Any = None,
    ddof: float = 0,
    q: Quantiles | None = None,
) -> dict[str, Any]:
    """As a replay of an earlier call, through Dask, or on an array that is at hand."""
    options, kind, key = checked_options(axis, keepdims, dtype, ddof), kind_of(a), None
    is_plain = where is None and weights is None
    if is_plain and (seen := kind.fingerprint(a)) is not None:
        key = operation, options, q, seen[0], seen[1].address % VECTOR_BYTES, requested(device)
        if (replay := replays.known.get(key)) and (results := replay.run(kind, [seen[1]], {})):
            return results
    keywords = _keywords(a, options, where, weights, q)
    # Without these, a DataArray gives a NumPy array, even if it holds a Dask array.
    a = a if is_plain and operation not in ORDERED else unlabelled(a)
    if _is_lazy(a) or _is_lazy(keywords.where) or _is_lazy(keywords.weights):
        return _reduce(operation, None, [a], options, device, keywords)
    return of_array(operation, a, options, device, keywords, key=key)


def _keywords(a: Any, options: Options, where: Any, weights: Any, q: Quantiles | None = None) -> Keywords:
    axis = only_axis(options[0], a.shape) if hasattr(a, "attrs") else None
    where = None if where is True or where is None else aligned_where(where, a, axis)
    return Keywords(where, aligned(weights, "weights", a, axis), q)


def _is_lazy(array: Any) -> bool:
    return array is not None and is_from(array, "dask.array", "Array")


def _reduce(
    operation: str,
    function: Callable[..., Any] | None,
    arrays: Sequence[Any],
    options: Options,
    device: Where,
    keywords: Keywords,
) -> dict[str, Any]:
    if any(map(_is_lazy, (*arrays, keywords.where, keywords.weights))):
        from .dask import reduce_lazily

        return reduce_lazily(operation, function, arrays, options, device, keywords)
    if function is None:
        return of_array(operation, arrays[0], options, device, keywords)
    return of_function(operation, function, arrays, options, device, keywords)
