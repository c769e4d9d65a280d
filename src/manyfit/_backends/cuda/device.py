"""A CUDA GPU: its limits, its context and its pool of memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cuda.bindings import driver as cu

from ... import _lang as lang
from ..base import Device, DeviceError
from . import compiler
from .driver import OUT_OF_MEMORY, checked
from .program import Program
from .queue import CudaQueue, SideQueue

_POOL_KEEPS = 2**31  # bytes that stay reserved for our next call; the rest returns to other libraries


class CudaDevice(Device):
    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._handle = checked(cu.cuDeviceGet(ordinal))
        major, minor = self._attribute("COMPUTE_CAPABILITY_MAJOR"), self._attribute("COMPUTE_CAPABILITY_MINOR")
        self._arch, self._compiled_arch = f"sm_{major}{minor}", compiler.arch_for(major, minor)
        model = checked(cu.cuDeviceGetName(256, self._handle)).split(b"\0")[0].decode()
        size = int(checked(cu.cuDeviceTotalMem(self._handle)))
        on_chip = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        target = compiler.target_for(self._attribute("MULTIPROCESSOR_COUNT"), on_chip, self._arch)
        if major < 7 or not self._attribute("COOPERATIVE_LAUNCH"):  # the barrier's acquire and release came with 7.0
            target = replace(target, has_launch_barrier=False)
        name, description = f"cuda:{ordinal}" if ordinal else "cuda", f"{model}, {size / 2**30:.0f} GiB, {self._arch}"
        super().__init__(name, description, target, is_gpu=True, largest_buffer=size)

    def _attribute(self, name: str) -> int:
        return int(
            checked(
                cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), self._handle)
            )
        )

    @functools.cached_property
    def _context(self) -> Any:
        return checked(cu.cuDevicePrimaryCtxRetain(self._handle))  # the one that PyTorch, CuPy and JAX use

    @functools.cached_property
    def _pool(self) -> Any:
        if not self._attribute("MEMORY_POOLS_SUPPORTED"):
            return None
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self._ordinal
        pool = checked(cu.cuMemPoolCreate(properties))
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(min(_POOL_KEEPS, self._largest_buffer // 16))))
        return pool

    def _load(self, kernels: Sequence[lang.Kernel]) -> Program:
        if self._compiled_arch is None:
            raise DeviceError(
                f"NVRTC {'.'.join(map(str, compiler.version()))} cannot compile for {self.name} ({self.description}). "
                'GPUs before sm_75 need the "cuda12" extra, and the newest need "cuda13".'
            )
        with self._queue():
            return Program(self, kernels, compiler.compile_cubin(kernels, self._compiled_arch))

    def _room(self) -> int:
        try:
            with self._queue():
                return int(checked(cu.cuMemGetInfo())) if self._compiled_arch else 0
        except (DeviceError, MemoryError):  # there may be no room even for a context
            return 0

    def _retried(self, result: tuple[Any, ...], call: Callable[[], tuple[Any, ...]]) -> Any:
        """`call` gave `result`. If it lacked memory, it is tried again with what our pool keeps in reserve."""
        if result[0] == OUT_OF_MEMORY and self._pool is not None:
            checked(cu.cuCtxSynchronize())  # only then do queued frees count
            checked(cu.cuMemPoolTrimTo(self._pool, 0))
            result = call()
        if result[0] == OUT_OF_MEMORY:
            raise self._out_of_memory(f", with {self._room() / 2**20:,.0f} MiB free")
        return checked(result)

    def _queue(self, stream: int = 0) -> CudaQueue:
        return CudaQueue(self, cu.CUstream(stream))

    def _side_queue(self) -> CudaQueue:
        with self._queue():
            return SideQueue(self, checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))
