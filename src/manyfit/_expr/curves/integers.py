"""The steps on integers, in a kernel and in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._lang import I32, Value, maximum, minimum, select
from .steps import LARGEST_INTEGER


def _affine(total: Any, *terms: Any) -> Any:
    for factor, term in zip(terms[::2], terms[1::2], strict=True):
        total = term * factor + total
    return total


def _integer(x: Value) -> Value:
    """NaN gives the least."""
    return select(x > -LARGEST_INTEGER, minimum(x, LARGEST_INTEGER), -LARGEST_INTEGER).to(I32)


# `quotient` and `modulo` take no negative operand.
IN_KERNEL: dict[str, Callable[..., Value]] = {
    "affine": _affine,
    "product": lambda a, b: a * b,
    "quotient": lambda a, b: a // b,
    "modulo": lambda a, b: a % b,
    "least": minimum,
    "most": maximum,
    "choice": lambda truth, a, b: select(truth != 0, a, b),
    "wrapped": lambda i, n: select(i < 0, i + n, i),
    "clamp": lambda i, n: maximum(minimum(i, n - 1), 0),
    "integer": _integer,
}

IN_NUMPY: dict[str, Callable[..., Any]] = {
    "affine": _affine,
    "product": np.multiply,
    "quotient": np.floor_divide,
    "modulo": np.remainder,
    "least": np.minimum,
    "most": np.maximum,
    "choice": np.where,
    "wrapped": lambda i, n: np.where(i < 0, i + n, i),
    "integer": lambda x: np.clip(np.nan_to_num(x, nan=-LARGEST_INTEGER), -LARGEST_INTEGER, LARGEST_INTEGER).astype(int),
    "real": lambda i: i * 1.0,
    "below": lambda i: (i < 0) * 1.0,
    "zero": lambda i: (i == 0) * 1.0,
    "detached": lambda x: x,
}
