"""Checks of the arguments that several families take. Each returns the value in its plain form."""

import contextlib
import math
import numbers
import operator
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from .._lang import F32, F64, Type
from .intake import to_numpy

LARGEST_COUNT = 2**31 - 2**24  # kernels count in int32, and may step a little past the end


def checked_count(value: Any, name: str, least: int = 1, most: int = LARGEST_COUNT) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}.") from None
    if not least <= number <= most:
        raise ValueError(f"{name} is {number}; use a whole number from {least} to {most:,}.")
    return number


def checked_real(value: Any, name: str, least: float = 0) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not least <= float(value) < math.inf:
        raise ValueError(f"{name} is {value}; use a finite number of at least {least}.")
    return float(value)


def checked_each(
    value: Any,
    name: str,
    size: int | None,
    *,
    of: str,
    least: float = 0,
    below: float = math.inf,
    largest: float = sys.float_info.max,
    broadcasts: bool = False,
) -> np.ndarray:
    """A float64 for each of `size` models, from one for all or one each. None is a model that has no such axis.

    A magnitude above `largest` counts as infinite. If it `broadcasts`, an array of length one is one number.
    """
    if type(value) in (int, float) and least <= value < below and abs(value) < 1e38:
        return np.full(size or 1, float(value))  # the checks below take a quarter of a short fit
    array = real_array(value, name).astype(F64)
    if array.shape not in ((), (size,)) and not (broadcasts and array.shape == (1,)):
        wanted = "one number" + ("" if size is None else f", or one for each of the {size} {of}")
        raise ValueError(f"{name} has shape {array.shape}; pass {wanted}.")
    is_finite = np.abs(array) <= largest
    if (is_bad := ~is_finite | (array < least) | (array >= below)).any():
        given = f"holds {array[is_bad][0]:g}" if array.ndim else f"is {value}"
        rule = f"at least {least:g}" + f" and below {below:g}" * (below < math.inf)
        raise ValueError(f"{name} {given}; it must be {rule if is_finite[is_bad][0] else 'finite'}.")
    return np.broadcast_to(array, size or 1)


class OutOfRange(IndexError, ValueError):
    """A model that does not exist: an IndexError for `models[i]`, and a ValueError like any other wrong argument."""


def checked_indices(index: Any, size: int, name: str, of: str) -> np.ndarray:
    """Those of `size` models that an integer, a slice, a list of integers or a mask picks, as int32."""
    if isinstance(index, slice):
        return np.arange(size, dtype=np.int32)[index].copy()
    array = np.atleast_1d(to_numpy(index, name))
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array).astype(np.int32)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must list {of} by number, or be a mask of length {size}; "
            f"it is {array.dtype} of shape {array.shape}."
        )
    if array.size and not -size <= int(array.min()) <= int(array.max()) < size:
        worst = array.max() if int(array.max()) >= size else array.min()
        raise OutOfRange(f"{name} holds {worst}, but the {of} are numbered 0 to {size - 1}.")
    return (array.astype(np.int64) % size).astype(np.int32)


def check_row_count(rows: int, name: str) -> None:
    if rows > LARGEST_COUNT:
        raise ValueError(f"{name} has {rows:,} rows; pass at most {LARGEST_COUNT:,} at a time.")


def checked_flag(value: Any, name: str) -> bool:
    """A word such as "False" would be true."""
    if type(value) is not bool and (np.ndim(value) or value not in (0, 1)):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def checked_choice(value: Any, name: str, choices: Collection[str], also: str = "") -> str:
    """`also` ends the message, as in ", or a function"."""
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}{also}.")
    return value


def checked_type(dtype: Any) -> Type:
    """Float32 or float64, as NumPy or PyTorch names them. A caller that has a default for None applies it first."""
    name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
    with contextlib.suppress(TypeError, ValueError, KeyError):
        if name is not None:
            return {F32: F32, F64: F64}[np.dtype(name)]
    raise ValueError(f'dtype is {dtype!r}; use "float32" or "float64".')


def real_array(value: Any, name: str) -> np.ndarray:
    """On the host, and not to be written."""
    array = to_numpy(value, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex, and must be real.")
    return array


def checked_seed(seed: int) -> int:
    """A user's `seed=`, as the number that a launch passes to a uint64 scalar."""
    try:
        number = operator.index(seed)
    except TypeError:
        raise TypeError(f"seed must be a whole number such as 0, not {seed!r}.") from None
    if not 0 <= number < 2**64:
        raise ValueError(f"seed is {number}; use a whole number from 0 to 2**64 - 1.")
    return number
