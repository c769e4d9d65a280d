"""A call's arguments, checked once and remembered: what is computed, over which axes, and in what types."""

import functools
import math
import numbers
import operator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import BFLOAT16
from ..._arrays.checks import real_array
from ..._arrays.view import Shape, c_strides
from ..._lang import BOOL, F32, F64, I32, I64, U64
from ..kernels.sources import Elements
from ..maths.statistic import SELECTIONS, Statistic
from ..run.job import Job
from ..run.passes import work_of

PLAIN = ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax")
OPERATIONS = (*PLAIN, *(f"nan{name}" for name in PLAIN))
ORDERED = (*SELECTIONS, *(f"nan{name}" for name in SELECTIONS))
WEIGHTED = ("sum", "mean", "var", "std")
_PLAIN_SUM_LENGTH = 128  # up to this many values, a pairwise sum needs no compensation

Axes = tuple[int, ...] | None
Options = tuple[Axes, bool, np.dtype | None, float]  # checked: axis, keepdims, dtype and ddof


class Quantiles(NamedTuple):
    values: tuple[float, ...]
    shape: Shape
    dtype: np.dtype  # that takes part in the result's; a Python number leaves that to the array


def checked_quantiles(q: Any) -> Quantiles:
    if type(q) in (int, float) and 0 <= q <= 1:
        return Quantiles((float(q),), (), BOOL)
    if q is None:
        raise TypeError("q is missing. Pass a number from 0 to 1, such as q=0.9, or several.")
    array = real_array(q, "q")
    if (is_bad := ~((array >= 0) & (array <= 1))).any():
        hint = " Divide percentages by 100." * bool(array.min() >= 0 and array.max() <= 100)
        raise ValueError(f"q holds {array[is_bad][0]}, but quantiles lie between 0 and 1.{hint}")
    return Quantiles(tuple(map(float, array.flat)), array.shape, array.dtype if array.dtype.kind == "f" else BOOL)


def check_keywords(operation: str, *, dtype: Any = None, ddof: float = 0, weights: Any = None, q: Any = None) -> None:
    """For the functions that take the reduction as `op`."""
    name = operation.removeprefix("nan")
    if ddof and name not in ("var", "std", "summarize"):
        raise ValueError(f'ddof is {ddof!r}, which means nothing for op={operation!r}; it goes with "var" and "std".')
    for keyword, value, takers in (
        ("weights", weights, WEIGHTED), ("q", q, ("quantile",)), ("dtype", dtype, (*WEIGHTED, *SELECTIONS))
    ):  # fmt: skip
        if value is not None and name not in takers:
            raise ValueError(f"{keyword} means nothing for op={operation!r}; it goes with {', '.join(takers)}.")


def checked_options(axis: Any, keepdims: bool, dtype: Any, ddof: float) -> Options:
    dtype, ddof = dtype if dtype is None else _checked_dtype(dtype), ddof if type(ddof) is int else _checked_ddof(ddof)
    return _checked_axes(axis), bool(keepdims), dtype, ddof


def _checked_axes(axis: Any) -> Axes:
    if axis is None:
        return None
    if type(axis) is int:
        return (axis,)
    given = axis if isinstance(axis, tuple | list) else (axis,)
    if not all(isinstance(each, int | np.integer) and not isinstance(each, bool) for each in given):
        raise TypeError(f"axis must be None, a whole number or a tuple of them, not {axis!r}.")
    return tuple(map(operator.index, given))


def _checked_ddof(ddof: Any) -> float:
    if not (isinstance(ddof, numbers.Real) and abs(float(ddof)) < 2**63):
        raise TypeError(f"ddof must be a finite number, such as 1 for the sample variance, not {ddof!r}.")
    return float(ddof)


def _checked_dtype(dtype: Any) -> np.dtype:
    try:
        found = np.dtype(str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype)
    except TypeError:
        raise TypeError(f'dtype is {dtype!r}, which is not a type; use one such as "float64".') from None
    if found.kind not in "iufc" or found.char in "gG":
        raise TypeError(f"dtype is {found}; use an integer type, float16, float32, float64, complex64 or complex128.")
    return native(found)


@functools.lru_cache(64)
def native(dtype: np.dtype) -> np.dtype:
    return F32 if dtype == BFLOAT16 else np.dtype(dtype.str[1:])


def _half_of(dtype: np.dtype) -> np.dtype:
    """The type of a complex number's parts."""
    return np.dtype(f"{dtype.str[0]}f{dtype.itemsize // 2}")


def reduced_axes(axes: Axes, shape: Shape) -> list[int]:
    if axes is None:
        return list(range(len(shape)))
    for axis in axes:
        if not -len(shape) <= axis < len(shape):
            raise np.exceptions.AxisError(axis, len(shape), f"the shape is {shape}")
    reduced = sorted({axis % len(shape) for axis in axes})
    if len(reduced) < len(axes):
        raise ValueError(f"axis is {axes}, which names an axis twice; list each once.")
    return reduced


def _result_type(
    operation: str, element: np.dtype, dtype: np.dtype | None, weights: np.dtype | None, q: Quantiles | None
) -> np.dtype:
    name = operation.removeprefix("nan")
    if weights is not None:
        element = np.promote_types(element, native(weights))
        if dtype is not None and dtype.kind in "iu" and element.kind == "f":
            raise TypeError(f"dtype is {dtype} but the weighted values are {element}; use a floating type.")
    elif q is not None and element.kind == "f":
        element = np.promote_types(element, q.dtype)
    if element.kind == "c" and name not in ("sum", "mean"):
        raise TypeError(f"{operation} takes real numbers, not {element}. Pass the real or imaginary part, or abs(a).")
    if dtype is None:
        return element if element.kind in "fc" else F64 if name != "sum" else U64 if element.kind == "u" else I64
    if (dtype.kind == "c") != (element.kind == "c"):
        raise TypeError(f"dtype is {dtype} but the values are {element}; both must be complex, or neither.")
    if dtype.kind in "iu" and name != "sum":
        raise TypeError(f"dtype is {dtype}, which cannot hold a {name}; use a floating type, and round the result.")
    return dtype


def _suits_power_sums(element: np.dtype, length: int) -> bool:
    """The sum of squares must fit 63 bits, and a short slice would spend more on the finish than it saves."""
    return element.kind in "biu" and element.itemsize <= 2 and 32 < length < 2 ** (63 - 16 * element.itemsize)


@functools.lru_cache(256)
def job_for(
    operation: str,
    source: Elements,
    shape: Shape,
    options: Options,
    can_warn: bool,
    q: Quantiles | None = None,
    labels: int | None = None,
) -> Job:
    dtypes, masks, function, has_where, weights = source
    axes, keepdims, dtype, ddof = options
    name = operation.removeprefix("nan")
    element = native(dtypes[0]) if function is None else BOOL if function.is_truth else function.type
    result = _result_type(operation, element, dtype, weights, q)
    reduced = reduced_axes(axes, shape)
    length = math.prod(shape[axis] for axis in reduced)
    has_no_nan = name.startswith("arg") or (name in ("min", "max", "summarize") and element.kind != "f")
    if not length and labels is None and (has_no_nan or (name in ("min", "max") and not has_where)):
        raise ValueError(f"{operation} needs a value in each slice, but shape {shape} is empty along axis {axes}.")
    left = 1 if labels is None else labels
    out_shape = tuple(left if k in reduced else n for k, n in enumerate(shape) if keepdims or k not in reduced)
    out_shape = (*q.shape, *out_shape) if q else out_shape
    may_be_nan = element.kind in "fc" or (weights is not None and native(weights).kind == "f")
    skips_nan = (name != operation or name == "summarize") and may_be_nan
    is_complex = element.kind == "c"
    if is_complex:
        shape, dtypes = (*shape, 2), (_half_of(dtypes[0]),) * (1 + skips_nan)
        source = source._replace(dtypes=dtypes)
    # An all-NaN slice is an error for nanargmax, and for the others a warning where the result is on the host.
    must_tell = skips_nan and name not in ("sum", "summarize") and (can_warn or name.startswith("arg"))
    must_tell |= has_where and has_no_nan
    must_tell |= (has_where or weights is not None) and can_warn and name in ("mean", "var", "std", *SELECTIONS)
    statistic = Statistic(
        name,
        element=_half_of(element) if is_complex else element,
        result=_half_of(result) if is_complex else result,
        skips_nan=skips_nan,
        has_gaps=skips_nan or masks > 0 or has_where,
        flags_empty=must_tell or (masks > 0 and can_warn),
        is_long=length > _PLAIN_SUM_LENGTH and (name in ("sum", "mean", "summarize") or weights is not None),
        has_power_sums=name in ("var", "std", "summarize") and weights is None and _suits_power_sums(element, length),
        counter=I32 if length < 2**31 - 1 else I64,
        has_where=has_where,
        is_weighted=weights is not None,
    )
    outputs = {key: (out_shape, type) for key, type in statistic.outputs.items()}
    if is_complex:
        outputs = {key: ((*out_shape, 2), type) for key, (_, type) in outputs.items()} | {name: (out_shape, result)}
    out_strides = _strides_among([axis for axis in range(len(shape)) if axis not in reduced], shape)
    index_strides = _strides_among(reduced if statistic.is_positional else [], shape)
    types = [*map(native, dtypes), *statistic.state_types, *([function.type] if function else [])]
    types += [statistic.real] * statistic.is_selection + ([] if weights is None else [native(weights)])
    work, nbytes = work_of(math.prod(shape), source), math.prod(shape) * dtypes[0].itemsize
    return Job(
        statistic, source, shape, out_strides, index_strides, length, ddof, outputs, is_complex, F64 in types,
        work, nbytes, q.values if q else (), labels,
    )  # fmt: skip


def _strides_among(axes: list[int], shape: Shape) -> Shape:
    """The strides of a C-ordered array of only those axes; zero along the others."""
    strides = dict(zip(axes, c_strides(tuple(shape[axis] for axis in axes)), strict=True))
    return tuple(strides.get(axis, 0) for axis in range(len(shape)))
