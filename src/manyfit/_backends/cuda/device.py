"""CUDA's runtime, on the driver's own calls: a launch through them costs a few microseconds."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import threading
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from cuda.bindings import driver as cu

from ... import _lang as lang
from ..base import Arguments, Device, DeviceError, KernelSpec, Memory, Queue
from ..packing import SLOT, Packer
from ..prepared import Prepared, Step
from . import compiler, source

_POOL_KEEPS = 2**31  # bytes that stay reserved for our next call; the rest returns to other libraries
_WORK_PER_LAUNCH_AND_UNIT = 5e10  # about half a second
_LAUNCHES_PER_CHECK = 4


def _checked(result: tuple[Any, ...]) -> Any:
    if not result[0]:
        return result[1] if len(result) > 1 else None
    if result[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError('the GPU is out of memory. Pass host arrays, which stream through it, or use device="cpu".')
    raise DeviceError(f"the CUDA driver reported {result[0].name}")


def device_count() -> int:
    _checked(cu.cuInit(0))
    return int(_checked(cu.cuDeviceGetCount()))


class CudaDevice(Device):
    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._handle = _checked(cu.cuDeviceGet(ordinal))
        self._arch = f"sm_{self._attribute('COMPUTE_CAPABILITY_MAJOR')}{self._attribute('COMPUTE_CAPABILITY_MINOR')}"
        model = _checked(cu.cuDeviceGetName(256, self._handle)).split(b"\0")[0].decode()
        size = int(_checked(cu.cuDeviceTotalMem(self._handle)))
        on_chip = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        target = compiler.target_for(self._attribute("MULTIPROCESSOR_COUNT"), on_chip)
        name, description = f"cuda:{ordinal}" if ordinal else "cuda", f"{model}, {size / 2**30:.0f} GiB, {self._arch}"
        super().__init__(name, description, target, is_gpu=True, largest_buffer=size)

    def _attribute(self, name: str) -> int:
        return int(
            _checked(
                cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), self._handle)
            )
        )

    @functools.cached_property
    def _context(self) -> Any:
        return _checked(cu.cuDevicePrimaryCtxRetain(self._handle))  # the one that PyTorch, CuPy and JAX use

    @functools.cached_property
    def _pool(self) -> Any:
        if not self._attribute("MEMORY_POOLS_SUPPORTED"):
            return None
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self._ordinal
        pool = _checked(cu.cuMemPoolCreate(properties))
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        _checked(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(min(_POOL_KEEPS, self._largest_buffer // 16))))
        return pool

    def _load(self, kernels: Sequence[lang.Kernel]) -> _Program:
        return _Program(self, kernels)

    def _queue(self, stream: int = 0) -> CudaQueue:
        return CudaQueue(self, cu.CUstream(stream))

    def _side_queue(self) -> CudaQueue:
        with self._queue():
            return CudaQueue(self, _checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))


class _Program:
    _module = None

    def __init__(self, device: CudaDevice, kernels: Sequence[lang.Kernel]) -> None:
        self._device = device
        self._module = _checked(cu.cuModuleLoadData(compiler.compile_cubin(kernels, device._arch)))
        self.function = _checked(cu.cuModuleGetFunction(self._module, source.ENTRY.encode()))
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _checked(cu.cuFuncSetAttribute(self.function, limit, device._target.on_chip_bytes))
        self.lanes = kernels[0].lanes
        self.is_cooperative = kernels[0].has_launch_barrier
        self.on_chip = max(kernel.on_chip_offsets()[1] for kernel in kernels)
        self.packer = Packer(source.header_slots(kernels), source.arguments(kernels))
        # The driver takes a table of pointers to the arguments, and has copied them when the launch returns.
        self.lock = threading.Lock()
        self.slots = ctypes.create_string_buffer(SLOT * self.packer.slots)
        first = ctypes.addressof(self.slots)
        self._table = (ctypes.c_void_p * self.packer.slots)(*range(first, first + len(self.slots), SLOT))
        self.table = ctypes.addressof(self._table)

    @functools.cached_property
    def resident_groups(self) -> int:
        each = _checked(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(self.function, self.lanes, self.on_chip))
        return int(each) * self._device._target.units

    def __del__(self) -> None:
        with contextlib.suppress(Exception), self._device._queue():  # at exit the driver may be gone
            if self._module is not None:
                cu.cuCtxSynchronize()
                cu.cuModuleUnload(self._module)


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
            _checked(cu.cuCtxPushCurrent(device._context))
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
    device: CudaDevice

    def __init__(self, device: CudaDevice, stream: Any) -> None:
        super().__init__(device)
        self.stream = stream
        self.stream_number = int(stream)
        self._pinned = np.empty(0, np.uint8)

    def __enter__(self) -> Self:
        _checked(cu.cuCtxPushCurrent(self.device._context))
        return self

    def __exit__(self, *_: object) -> None:
        _checked(cu.cuCtxPopCurrent())

    def allocate(self, nbytes: int) -> Memory:
        pool, nbytes = self.device._pool, max(nbytes, 1)
        pointer = _checked(
            cu.cuMemAlloc(nbytes) if pool is None else cu.cuMemAllocFromPoolAsync(nbytes, pool, self.stream)
        )
        return Memory(Allocation(self, pointer), int(pointer))

    def counter(self) -> Memory:
        memory = self.allocate(4)
        _checked(cu.cuMemsetD32Async(memory.address, 0, 1, self.stream))
        return memory

    def staging(self, nbytes: int) -> np.ndarray:
        if nbytes > self._pinned.size:
            self.finish()
            if self._pinned.size:
                address, self._pinned = self._pinned.ctypes.data, np.empty(0, np.uint8)
                _checked(cu.cuMemFreeHost(address))
            size = -(-nbytes // 2**20) * 2**20
            address = int(_checked(cu.cuMemHostAlloc(size, 0)))
            self._pinned = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(address))
        return self._pinned[:nbytes]

    def write(self, memory: Memory, array: np.ndarray) -> None:
        # From pageable memory the driver has taken its copy when this returns.
        _checked(cu.cuMemcpyHtoDAsync(memory.address, array.ctypes.data, array.nbytes, self.stream))

    def read(self, array: np.ndarray, memory: Memory) -> None:
        _checked(cu.cuMemcpyDtoHAsync(array.ctypes.data, memory.address, array.nbytes, self.stream))
        self.finish()

    def finish(self) -> None:
        _checked(cu.cuStreamSynchronize(self.stream))

    def launch(self, spec: KernelSpec, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        program: _Program = self.device._program(spec)
        on_chip += program.on_chip
        self.device._check_on_chip(on_chip)
        with program.lock:
            program.slots.raw = program.packer.pack(args)
            shape = groups, 1, 1, program.lanes, 1, 1
            if program.is_cooperative:
                _checked(cu.cuLaunchCooperativeKernel(program.function, *shape, on_chip, self.stream, program.table))
            else:
                _checked(cu.cuLaunchKernel(program.function, *shape, on_chip, self.stream, program.table, 0))

    def prepare(self, steps: Sequence[Step]) -> Prepared:
        from .prepared import CudaPrepared

        return CudaPrepared(self.device, steps)

    def repeat(
        self, phases: Sequence[tuple[KernelSpec, int]], args: Arguments, pending: Memory, *, limit: int, work: float
    ) -> None:
        """The whole loop runs in cooperative launches, with grid barriers between the phases."""
        program: _Program = self.device._program(*(spec for spec, _ in phases))
        groups = [count for _, count in phases]
        shape = min(max(groups), program.resident_groups), 1, 1, program.lanes, 1, 1
        rounds = max(1, min(limit, int(_WORK_PER_LAUNCH_AND_UNIT * self.target.units / max(work, 1))))
        launches = math.ceil(limit / rounds)
        arrived = self.counter()
        for _ in range(launches):
            with program.lock:
                program.slots.raw = program.packer.pack(args, arrived.address, pending.address, rounds, *groups)
                _checked(
                    cu.cuLaunchCooperativeKernel(program.function, *shape, program.on_chip, self.stream, program.table)
                )
            # A launch that finds nothing pending ends at once, so a few may be queued blindly, without a wait.
            if launches > _LAUNCHES_PER_CHECK and not self.read_counter(pending):
                return
