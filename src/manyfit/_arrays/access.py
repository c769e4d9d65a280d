"""Reading a user's array inside a kernel, in the type and byte order it came in."""

from collections.abc import Sequence

import numpy as np

from .. import _lang as lang
from .._lang import F32, U32, Value
from .view import BFLOAT16

_LARGEST_COMPILED_STRIDE = 4


def compiled_stride(stride: int) -> int | None:
    """A stride small enough to be worth a kernel of its own, or None for one that is passed at run time."""
    return stride if 0 <= stride <= _LARGEST_COMPILED_STRIDE else None


def storage_type(dtype: np.dtype) -> lang.Type:
    """The type of the buffer that holds an array of `dtype`."""
    is_plain = dtype.isnative and (dtype.kind in "iu" or dtype in (lang.F32, lang.F64))
    return np.dtype(dtype.str) if is_plain else np.dtype(f"u{dtype.itemsize}")


def decode(stored: Value, dtype: np.dtype) -> Value:
    """The number that a value of `storage_type(dtype)` stands for; 16-bit floats become float32."""
    if not dtype.isnative:
        swapped = stored & 0xFF
        for byte in range(1, dtype.itemsize):
            swapped = (swapped << 8) | ((stored >> 8 * byte) & 0xFF)
        stored, dtype = swapped, dtype.newbyteorder("=")
    if dtype == np.bool_:
        return stored != 0
    if dtype == BFLOAT16:
        return (stored.to(U32) << 16).bits_as(F32)
    if dtype == np.float16:
        return _from_half(stored.to(U32))
    return stored.bits_as(dtype)


def _from_half(bits: Value) -> Value:
    size = bits & 0x7FFF
    normal = ((size << 13) + lang.select(size >= 0x7C00, lang.constant(224 << 23, U32), 112 << 23)).bits_as(F32)
    magnitude = lang.select(size < 0x400, size.to(lang.I32).to(F32) * 2.0**-24, normal)
    return (magnitude.bits_as(U32) | ((bits & 0x8000) << 16)).bits_as(F32)


def unravel(index: Value, inner_lengths: Sequence[Value]) -> list[Value]:
    """The coordinates of a flat index in C order, given the lengths of all axes but the first."""
    coordinates = []
    for length in reversed(inner_lengths):
        coordinates.append(index % length)
        index = index // length
    return [index, *reversed(coordinates)]
