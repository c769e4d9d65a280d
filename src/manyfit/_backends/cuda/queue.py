"""A CUDA stream, on the driver's own calls: a launch through them costs a few microseconds."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from cuda.bindings import driver as cu

from ..._sizes import ceil_div, round_up
from ..base import Abandoned, Prepared, Queue, forked_error
from ..memory import Arguments, KernelKey, Memory, Phases, Step
from . import driver
from .driver import OUT_OF_MEMORY, Context, checked
from .prepared import CudaPrepared
from .program import Program

# In operations for each multiprocessor, which does about 1e11 a second.
_WORK_PER_LAUNCH = 5e10
_WORK_OF_A_ROUND = 4e5  # its grid barriers take 4 µs on an H100
_BLIND_LAUNCHES = 4
_ALIGNMENT = 256


class Allocation:
    """Device memory that is freed in the order of the stream it was taken on."""

    __slots__ = ("_pointer", "_queue", "is_exported")

    def __init__(self, queue: CudaQueue, pointer: Any) -> None:
        self._queue = queue
        self._pointer = pointer
        self.is_exported = False  # then streams that we do not know may be using it

    def __del__(self) -> None:
        device = self._queue.device
        try:  # without `with` blocks, which would take longer than the driver does
            if driver.is_forked:
                return
            checked(cu.cuCtxPushCurrent(device._context))
            if self.is_exported or device._pool is None:
                cu.cuCtxSynchronize()
            if device._pool is None:
                cu.cuMemFree(self._pointer)
            else:
                cu.cuMemFreeAsync(self._pointer, self._queue.stream)
            cu.cuCtxPopCurrent()
        except Exception:  # at exit the driver may be gone
            return


class CudaQueue(Queue):
    device: Context

    def __init__(self, device: Context, stream: Any) -> None:
        super().__init__(device)
        self.stream = stream
        self.stream_number = int(stream)

    def __enter__(self) -> Self:
        if driver.is_forked:
            raise forked_error("CUDA")
        checked(cu.cuCtxPushCurrent(self.device._context))
        return self

    def __exit__(self, *_: object) -> None:
        checked(cu.cuCtxPopCurrent())

    def is_bound(self) -> bool:
        if driver.is_forked:
            return False
        failure, current = cu.cuCtxGetCurrent()
        return not failure and int(current) == int(self.device._context)

    def allocate(self, nbytes: int) -> Memory:
        result = self._allocate(nbytes)
        pointer = self.device._retried(result, lambda: self._allocate(nbytes)) if result[0] else result[1]
        return Memory(Allocation(self, pointer), int(pointer))

    def _allocate(self, nbytes: int) -> tuple[Any, ...]:
        pool, nbytes = self.device._pool, max(nbytes, 1)
        return cu.cuMemAlloc(nbytes) if pool is None else cu.cuMemAllocFromPoolAsync(nbytes, pool, self.stream)

    def counter(self) -> Memory:
        memory = self.allocate(4)
        checked(cu.cuMemsetD32Async(memory.address, 0, 1, self.stream))
        return memory

    def write(self, memory: Memory, array: np.ndarray) -> None:
        # From pageable memory the driver has taken its copy when this returns.
        checked(cu.cuMemcpyHtoDAsync(memory.address, array.ctypes.data, array.nbytes, self.stream))

    def read(self, array: np.ndarray, memory: Memory) -> None:
        checked(cu.cuMemcpyDtoHAsync(array.ctypes.data, memory.address, array.nbytes, self.stream))
        self.finish()

    def read_counter(self, counter: Memory) -> int:
        self.finish()  # a copy to pageable memory would do its waiting inside the driver, and hold up other threads
        return super().read_counter(counter)

    def finish(self) -> None:
        checked(cu.cuStreamSynchronize(self.stream))

    def launch(self, key: KernelKey, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        program: Program = self.device._program(key)
        on_chip += program.on_chip
        self.device._check_on_chip(on_chip)
        if groups:
            self._start(program, program.packer.pack(args), groups, on_chip, program.is_cooperative)

    def _start(self, program: Program, slots: bytes, groups: int, on_chip: int, is_cooperative: bool) -> None:
        if self.is_abandoned:
            raise Abandoned
        start = cu.cuLaunchCooperativeKernel if is_cooperative else cu.cuLaunchKernel
        call = [program.function, groups, 1, 1, program.lanes, 1, 1, on_chip, self.stream, program.table]
        if not is_cooperative:
            call.append(0)  # no extra options
        with program.lock:
            program.slots.raw = slots
            result = start(*call)
            if result[0]:  # a kernel that spills takes device memory when it is launched
                self.device._retried(result, functools.partial(start, *call))

    def prepare(self, steps: Sequence[Step]) -> Prepared:
        return CudaPrepared(self.device, steps)

    def iterate(
        self, phases: Phases, args: Arguments, pending: Memory, *, limit: int, work: float, may_wait: bool = False
    ) -> None:
        """The whole loop runs in cooperative launches, with grid barriers between the phases."""
        if not self.target.has_launch_barrier:
            super().iterate(phases, args, pending, limit=limit, work=work)
            return
        program: Program = self.device._program(*(key for key, _ in phases))
        groups = [count for _, count in phases]
        each = work / (self.target.units * self.device._speed(4))
        rounds = max(1, min(limit, int(_WORK_PER_LAUNCH / (each + _WORK_OF_A_ROUND))))
        launches = ceil_div(limit, rounds)
        arrived = self.counter()
        slots = program.packer.pack(args, arrived.address, pending.address, rounds, *groups)
        for number in range(launches):
            # A launch that finds nothing pending ends at once, so a few may be queued for a call that must not wait.
            if number and (may_wait or launches > _BLIND_LAUNCHES) and not self.read_counter(pending):
                return
            self._start(program, slots, min(max(groups), program.resident_groups), program.on_chip, True)


class SideQueue(CudaQueue):
    """A stream of our own, with pinned memory."""

    _pinned = np.empty(0, np.uint8)
    _reserve: Memory | None = None  # it begins with counters

    @contextlib.contextmanager
    def reserving(self, nbytes: int) -> Iterator[None]:
        """Each call into the driver hands the GIL to another worker, and may wait a millisecond to get it back."""
        self._reserve, self._counters = super().allocate(_ALIGNMENT + nbytes), iter(range(0, _ALIGNMENT, 4))
        self._used, self._reserved = _ALIGNMENT, _ALIGNMENT + nbytes
        try:
            checked(cu.cuMemsetD32Async(self._reserve.address, 0, _ALIGNMENT // 4, self.stream))
            yield
        finally:
            self._reserve = None

    def allocate(self, nbytes: int) -> Memory:
        if self._reserve is None or self._used + nbytes > self._reserved:
            return super().allocate(nbytes)
        memory, self._used = self._reserve + self._used, self._used + round_up(nbytes, _ALIGNMENT)
        return memory

    def counter(self) -> Memory:
        if self._reserve is None or (offset := next(self._counters, None)) is None:
            return super().counter()
        return self._reserve + offset

    def staging(self, nbytes: int) -> np.ndarray:
        if nbytes > self._pinned.size:
            self._unpin()
            size = round_up(nbytes, 2**20)
            result = cu.cuMemHostAlloc(size, 0)
            if result[0] == OUT_OF_MEMORY:  # the system pins no more, so the copies are slower
                return np.empty(nbytes, np.uint8)
            self._pinned = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(int(checked(result))))
        return self._pinned[:nbytes]

    def _unpin(self) -> None:
        if self._pinned.size:
            self.finish()
            address, self._pinned = self._pinned.ctypes.data, np.empty(0, np.uint8)
            checked(cu.cuMemFreeHost(address))

    def __del__(self) -> None:
        try:
            with self:
                self._unpin()
                cu.cuStreamDestroy(self.stream)
        except Exception:  # at exit the driver may be gone, and so may contextlib
            return
