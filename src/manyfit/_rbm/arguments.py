"""Checking what a user passes, apart from the data."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._lang import F32, F64, Type

LARGEST_COUNT = 2**31 - 2**20  # kernels count in int32, and step a little past the end


def checked_count(value: Any, name: str, least: int = 1, most: int = LARGEST_COUNT) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    number = operator.index(value)
    if not least <= number <= most:
        raise ValueError(f"{name} is {number}; use a whole number from {least} to {most:,}.")
    return number


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def checked_type(dtype: Any) -> Type:
    name = str(dtype).removeprefix("torch.")
    for type in F32, F64:
        try:
            if name == type.name or (dtype is not None and np.dtype(dtype) == type):
                return type
        except TypeError:
            continue
    raise ValueError(f'dtype is {dtype!r}; use "float32" or "float64".')


def real_array(value: Any, name: str) -> np.ndarray:
    array = to_numpy(value, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex; pass real numbers.")
    return array


def per_machine(value: Any, name: str, size: int | None) -> np.ndarray:
    """One finite float64 for each machine."""
    array = real_array(value, name).astype(F64)
    if array.shape != () and array.shape != (size,):
        wanted = "one number" + ("" if size is None else f", or one for each of the {size} machines")
        raise ValueError(f"{name} has shape {array.shape}; pass {wanted}.")
    if not (np.abs(array) <= np.finfo(F32).max).all():
        raise ValueError(f"{name} is {value!r}; pass finite numbers.")
    return np.broadcast_to(array, size or 1)


def setting(value: Any, name: str, size: int | None, below: float = np.inf) -> np.ndarray:
    """A rate for each machine, from zero to just under `below`."""
    array = per_machine(value, name, size)
    if (is_bad := (array < 0) | (array >= below)).any():
        limit = f" and below {below:g}" if below < np.inf else ""
        raise ValueError(f"{name} is {array[is_bad][0]:g}; it must be at least 0{limit}.")
    return array
