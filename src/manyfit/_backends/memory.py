"""What a launch is given: a kernel, and places in a device's memory."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

Arguments = Mapping[str, Any]  # a number or a Memory for each name that the kernel uses; others are ignored
KernelKey = tuple[Callable[..., None], int, *tuple[Hashable, ...]]  # the body, lanes per group, the body's arguments


class Memory:
    """A place in a device's memory. `owner` keeps it alive; on OpenCL it is the buffer and `address` an offset."""

    __slots__ = ("address", "owner")

    def __init__(self, owner: Any, address: int) -> None:
        self.owner = owner
        self.address = address

    @staticmethod
    def of(array: np.ndarray) -> Memory:
        """The first element of a host array."""
        try:  # several times faster than `array.ctypes`, but only for a writable, contiguous array with elements
            return Memory(array, ctypes.addressof(ctypes.c_char.from_buffer(array)))  # type: ignore[arg-type]
        except (TypeError, ValueError, BufferError):
            return Memory(array, array.ctypes.data)

    def __add__(self, nbytes: int) -> Memory:
        return Memory(self.owner, self.address + nbytes)
