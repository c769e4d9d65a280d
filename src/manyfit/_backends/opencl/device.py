"""OpenCL's runtime, through pyopencl."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from ... import _lang as lang
from ..._sizes import ceil_div, power_below
from ..base import Abandoned, Device, DeviceError, Queue, forked_error
from ..cache import cached
from ..memory import Arguments, KernelKey, Memory
from ..threads import at_fork
from . import source

_NVIDIA, _INTEL = 0x10DE, 0x8086  # vendors
_LANES = 256  # more is refused by some drivers for kernels that need many registers, whatever the device claims
_LANES_ON_A_STACK = 64  # a CPU driver keeps each lane's values on one thread's stack, and crashes if they overflow it
_RESERVED_ON_CHIP = 256  # for the vote, and for what drivers keep there
_BUFFERS_KEPT = 2**28  # bytes of freed buffers held for reuse: some drivers take a millisecond over each new one


def find_devices() -> list[Any]:
    """GPUs first, then accelerators, CPU drivers and simulators."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    found = []
    for platform in platforms:
        with contextlib.suppress(cl.Error):  # a platform without devices raises
            found += [device for device in platform.get_devices() if device.available and device.compiler_available]
    return sorted(found, key=lambda device: (not _is_gpu(device), _is_simulator(device), device.host_unified_memory))


def _is_simulator(device: Any) -> bool:
    return bool(device.type.bit_count() > 2)  # it claims to be of every type


def _is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU) and not device.type & cl.device_type.CPU


class OpenClDevice(Device):
    def __init__(self, ordinal: int, handle: Any) -> None:
        self._handle, self._process = handle, os.getpid()
        is_on_stacks = not _is_gpu(handle) and not _is_simulator(handle)
        lanes = _LANES_ON_A_STACK if is_on_stacks else _LANES
        target = lang.Target(
            is_cpu=False,
            max_lanes=power_below(min(lanes, handle.max_work_group_size, handle.max_work_item_sizes[0])),
            shuffle_width=1,
            on_chip_bytes=handle.local_mem_size - _RESERVED_ON_CHIP,
            # Intel counts units of 8 lanes, where others count about 128.
            units=ceil_div(handle.max_compute_units, 16 if handle.vendor_id == _INTEL and _is_gpu(handle) else 1),
            has_float64="cl_khr_fp64" in handle.extensions.split(),
        )
        notes = ("" if _is_gpu(handle) else ", not a GPU") + ("" if target.has_float64 else ", no float64")
        description = f"{handle.name.strip()} ({handle.platform.name.strip()}){notes}"
        name = f"opencl:{ordinal}" if ordinal else "opencl"
        super().__init__(name, description, target, is_gpu=_is_gpu(handle), largest_buffer=handle.max_mem_alloc_size)
        self._queues: weakref.WeakSet[Queue] = weakref.WeakSet()
        at_fork(after_in_child=self._never_release)

    def _never_release(self) -> None:
        """Releasing a kernel, a queue or its buffers is a call into the driver too, and would come at exit."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([self, *self._queues]))

    @contextlib.contextmanager
    def _driver(self) -> Iterator[None]:
        """Round every call into the driver, whose threads a forked process lacks and would wait for."""
        if os.getpid() != self._process:
            raise forked_error("OpenCL")
        try:
            yield
        except cl.MemoryError:
            raise self._out_of_memory() from None
        except cl.Error as error:
            raise DeviceError(f"the OpenCL driver reported: {error}") from None

    def _room(self) -> int:
        return self._largest_buffer if os.getpid() == self._process else 0  # OpenCL does not tell how much is free

    @functools.cached_property
    def _context(self) -> Any:
        return cl.Context([self._handle])

    @functools.cached_property
    def _main_queue(self) -> Queue:
        return self._side_queue()

    def _load(self, kernels: Sequence[lang.Kernel]) -> _Program:
        return _Program(self, kernels[0])

    def _queue(self, stream: int = 0) -> Queue:
        with self._compiling:
            return self._main_queue

    def _side_queue(self) -> Queue:
        with self._compiling, self._driver():
            self._queues.add(queue := _OpenClQueue(self))
            return queue


class _Program:
    def __init__(self, device: OpenClDevice, kernel: lang.Kernel) -> None:
        handle, context = device._handle, device._context
        has_fma = bool(handle.single_fp_config & cl.device_fp_config.FMA)
        text = source.source_text(kernel, is_nvidia=handle.vendor_id == _NVIDIA, has_fma=has_fma)
        argument_bytes = sum(16 if node.op == "buffer" else node.type.itemsize for node in kernel.arguments)
        if device._is_gpu and argument_bytes > handle.max_parameter_size:  # CPU drivers state a limit that they lack
            raise DeviceError(
                f"this problem's arrays take {argument_bytes:,} bytes of kernel arguments, and {device.name} allows "
                f'{handle.max_parameter_size:,}. Use device="cpu".'
            )
        options = ["-cl-std=CL1.2", *(["-cl-denorms-are-zero"] if kernel.flush_denormals else [])]
        if handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        built = []

        def build() -> bytes:
            built.append(cl.Program(context, text).build(options, cache_dir=False))
            return bytes(built[0].binaries[0])

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            if device._is_gpu:
                versions = f"{handle.platform.version} {handle.version} {handle.driver_version}"
                binary = cached(text, f"{handle.name} {versions} {options}", build)
                try:
                    program = built[0] if built else cl.Program(context, [handle], [binary]).build(options)
                except cl.Error:  # a driver need not take back the binary that it gave
                    program = cl.Program(context, text).build(options, cache_dir=False)
            else:  # PoCL has a cache of its own, and would compile a second, generic version to hand out a binary
                program = cl.Program(context, text).build(options, cache_dir=False)
        self.kernel = cl.Kernel(program, source.ENTRY)
        allowed = self.kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, handle)
        if allowed < kernel.lanes:
            raise DeviceError(
                f"this problem needs groups of {kernel.lanes} work-items, and {device.name} has registers for "
                f'{allowed}. Use device="cpu".'
            )
        self.lock = threading.Lock()
        self.lanes = kernel.lanes
        self.arguments = [(node.attr, None if node.op == "buffer" else node.type) for node in kernel.arguments]
        self.on_chip = kernel.on_chip_offsets()[1]
        self.is_sized = any(array.attr is None for array in kernel.arrays)
        types = [each for _, type in self.arguments for each in ((None, np.int64) if type is None else (type,))]
        self.kernel.set_scalar_arg_dtypes(types + [None] * self.is_sized)


class _Lease:
    """A buffer that goes back to its queue's spares. The queue runs in order, so its next user may have it at once."""

    def __init__(self, spares: list[Any], buffer: Any) -> None:
        self._spares = spares
        self.buffer = buffer
        self._is_kept, self._process = buffer.size <= _BUFFERS_KEPT, os.getpid()

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:  # at exit, `os` may be gone
        if self._is_kept or process() != self._process:
            self._spares.append(self.buffer)


class _OpenClQueue(Queue):
    device: OpenClDevice

    def __init__(self, device: OpenClDevice) -> None:
        super().__init__(device)
        self._queue = cl.CommandQueue(device._context)
        self._spares: list[Any] = []
        self._allocating = threading.Lock()
        self._copies: list[Any] = []

    @contextlib.contextmanager
    def _driver(self) -> Iterator[None]:
        try:
            with self.device._driver():
                yield
        except MemoryError:  # a driver may find that out at a buffer's first use, and only then
            with self._allocating:
                self._spares.clear()
                self._spares = []  # those that are out now are not taken back either
            raise

    def allocate(self, nbytes: int) -> Memory:
        if nbytes > self.device._largest_buffer:
            raise MemoryError(
                f"an array of {nbytes:,} bytes exceeds the largest that {self.device.name} takes, "
                f'{self.device._largest_buffer:,}. Use device="cpu".'
            )
        size = max(nbytes, 256)
        with self._driver(), self._allocating:
            spares = self._spares
            for place in reversed(range(len(spares))):
                if spares[place].size == size:
                    return Memory(_Lease(spares, spares.pop(place)), 0)
            while len(spares) > 64 or sum(buffer.size for buffer in spares) > _BUFFERS_KEPT:
                del spares[0]
            return Memory(_Lease(spares, cl.Buffer(self.device._context, cl.mem_flags.READ_WRITE, size)), 0)

    def write(self, memory: Memory, array: np.ndarray) -> None:
        # A blocking write would wait for the kernels ahead of it, so small arrays are copied and held instead.
        is_small = array.nbytes <= 2**16
        buffer, data = memory.owner.buffer, array.tobytes() if is_small else array
        with self._driver(), self._allocating:
            self._copies = [copy for copy in self._copies if copy.command_execution_status > 0]
            copy = cl.enqueue_copy(self._queue, buffer, data, dst_offset=memory.address, is_blocking=not is_small)
            self._copies.append(copy)

    def read(self, array: np.ndarray, memory: Memory) -> None:
        with self._driver():
            cl.enqueue_copy(self._queue, array, memory.owner.buffer, src_offset=memory.address)

    def finish(self) -> None:
        with self._driver():
            self._queue.finish()

    def launch(self, key: KernelKey, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        if self.is_abandoned:
            raise Abandoned
        if not groups:
            return
        with self._driver():
            program: _Program = self.device._program(key)
            self.device._check_on_chip(program.on_chip + on_chip)
            values: list[Any] = []
            for name, type in program.arguments:
                values += (args[name].owner.buffer, args[name].address) if type is None else (args[name],)
            if program.is_sized:
                values.append(cl.LocalMemory(max(on_chip, 16)))
            with program.lock:
                program.kernel(self._queue, (groups * program.lanes,), (program.lanes,), *values)
            self._queue.flush()
