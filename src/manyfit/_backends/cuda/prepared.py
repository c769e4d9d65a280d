"""Prepared launches on CUDA: the arguments are packed once, and a run only writes the addresses."""

import ctypes
import struct
import threading
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver as cu

from ..base import Prepared
from ..memory import SLOT, Arguments, Given, Memory, Step
from .driver import Context, checked


class CudaPrepared(Prepared):
    def __init__(self, device: Context, steps: Sequence[Step]) -> None:
        super().__init__(steps)
        self._given = list({arg for step in steps for arg in step.args.values() if isinstance(arg, Given)})
        self._format = struct.Struct(f"={len(self._given)}Q")
        self._addresses = ctypes.create_string_buffer(self._format.size)
        self._lock = threading.Lock()
        self._launches: list[tuple[Any, ...]] = []
        self._kept: list[Any] = []  # what the driver's tables point at
        for step in steps:
            self._add(device._program(step.key), step)

    def _add(self, program: Any, step: Step) -> None:
        """The table of pointers to the arguments leads to the fixed ones, or into `_addresses`."""
        blanks = {name: Memory(None, 0) for name, arg in step.args.items() if isinstance(arg, Given)}
        fixed = ctypes.create_string_buffer(program.packer.pack({**step.args, **blanks}))
        pointers = [
            ctypes.addressof(self._addresses) + SLOT * self._given.index(step.args[name])
            if name in blanks
            else ctypes.addressof(fixed) + SLOT * slot
            for slot, name in enumerate(program.packer.names)
        ]
        table = (ctypes.c_void_p * len(pointers))(*pointers)
        self._kept += [program, fixed, table]
        on_chip = program.on_chip + step.on_chip
        self._launches.append((program.function, step.groups, program.lanes, on_chip, ctypes.addressof(table)))

    def run(self, queue: Any, memories: Sequence[Memory], changes: Arguments) -> None:
        if changes:
            super().run(queue, memories, changes)
            return
        with self._lock:
            self._format.pack_into(self._addresses, 0, *[memories[k].address + offset for k, offset in self._given])
            for function, groups, lanes, on_chip, table in self._launches:
                status = cu.cuLaunchKernel(function, groups, 1, 1, lanes, 1, 1, on_chip, queue.stream, table, 0)
                if status[0]:
                    checked(status)
