"""Kernel arguments as a block of 8-byte slots, the form in which the CPU and CUDA take them."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from .._lang.ir import Node
from .memory import Arguments

SLOT = 8
_CODES = {"f4": "f4x", "f8": "d", "i4": "i4x", "u4": "I4x", "i8": "q", "u8": "Q"}


class Packer:
    """Packs `header` int64 numbers of the back end's own, then the kernel's arguments."""

    def __init__(self, header: int, arguments: Sequence[Node]) -> None:
        codes = ["Q" if node.op == "buffer" else _CODES[node.type.str[1:]] for node in arguments]
        self.slots = header + len(codes)
        self._format = struct.Struct("=" + "q" * header + "".join(codes))
        self._names = [(node.attr, node.op == "buffer") for node in arguments]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._names]

    def pack(self, args: Arguments, *header: int) -> bytes:
        return self._format.pack(*header, *[args[name].address if place else args[name] for name, place in self._names])
