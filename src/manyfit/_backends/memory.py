"""What a launch is given: a kernel, and places in a device's memory."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._lang.ir import Node

Arguments = Mapping[str, Any]  # a number or a Memory for each name that the kernel uses; others are ignored
KernelKey = tuple[Callable[..., None], int, *tuple[Hashable, ...]]  # the body, lanes per group, the body's arguments
Phases = Sequence[tuple[KernelKey, int]]  # of a loop: each kernel, and its groups

SLOT = 8
_CODES = {"f4": "f4x", "f8": "d", "i4": "i4x", "u4": "I4x", "i8": "q", "u8": "Q"}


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


class Given(NamedTuple):
    """An argument that lies `offset` bytes into the `number`th memory that a run is given."""

    number: int
    offset: int = 0


class Step(NamedTuple):
    """`Queue.launch`'s arguments, among which some are `Given`."""

    key: KernelKey
    groups: int
    args: Arguments
    work: float = 0
    on_chip: int = 0

    def placed(self, memories: Sequence[Memory]) -> Arguments:
        return {name: memories[arg[0]] + arg[1] if type(arg) is Given else arg for name, arg in self.args.items()}


class Packer:
    """Packs the 8-byte slots that the CPU and CUDA take: `header` int64 of their own, then the kernel's arguments."""

    def __init__(self, header: int, arguments: Sequence[Node]) -> None:
        codes = ["Q" if node.op == "buffer" else _CODES[node.type.str[1:]] for node in arguments]
        self.slots = header + len(codes)
        self._format = struct.Struct("=" + "q" * header + "".join(codes))
        self._names = [(node.attr, node.op == "buffer") for node in arguments]
        self.names = [node.attr for node in arguments]

    def pack(self, args: Arguments, *header: int) -> bytes:
        return self._format.pack(*header, *[args[name].address if place else args[name] for name, place in self._names])
