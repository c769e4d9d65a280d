"""CUDA's driver: starting it, its return codes as exceptions, and a GPU's context with its pool of memory."""

import functools
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from ..base import Device, DeviceError, forked_error
from ..threads import at_fork
from . import compiler

OUT_OF_MEMORY = cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY
_POOL_KEEPS = 2**31  # bytes that stay reserved for our next call; the rest returns to other libraries

is_forked = False  # from a process that had started the driver


def _note_fork() -> None:
    global is_forked
    is_forked = True


def checked(result: tuple[Any, ...]) -> Any:
    if not result[0]:
        return result[1] if len(result) > 1 else None
    if result[0] == OUT_OF_MEMORY:
        raise MemoryError('CUDA is out of memory. Free some on the GPU, or use device="cpu".')
    if is_forked or result[0] == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:  # another library may have started it
        raise forked_error("CUDA")
    raise DeviceError(f"the CUDA driver reported {result[0].name}")


def device_count() -> int:
    """Raises DeviceError unless there is a GPU whose driver runs what NVRTC compiles."""
    (status,) = cu.cuInit(0)
    if status and status != cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise DeviceError(f"no CUDA GPU was found ({status.name}). nvidia-smi should list it.")
    checked((status,))
    at_fork(after_in_child=_note_fork)
    runs, compiles = int(checked(cu.cuDriverGetVersion())) // 1000, compiler.version()[0]
    if runs < compiles:
        raise DeviceError(f"the driver runs CUDA {runs}, and NVRTC is of CUDA {compiles}. {compiler.INSTALL}")
    return int(checked(cu.cuDeviceGetCount()))


class Context(Device):
    """What a device's queues and programs need of it."""

    _ordinal: int
    _handle: Any

    def _attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(cu.cuDeviceGetAttribute(attribute, self._handle)))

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

    def _retried(self, result: tuple[Any, ...], call: Callable[[], tuple[Any, ...]]) -> Any:
        """`call` gave `result`. If it lacked memory, it is tried again with what our pool keeps in reserve."""
        if result[0] == OUT_OF_MEMORY and self._pool is not None:
            checked(cu.cuCtxSynchronize())  # only then do queued frees count
            checked(cu.cuMemPoolTrimTo(self._pool, 0))
            result = call()
        if result[0] == OUT_OF_MEMORY:
            raise self._out_of_memory(f", with {self._room() / 2**20:,.0f} MiB free")
        return checked(result)
