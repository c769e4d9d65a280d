"""A CUDA GPU's context, and its pool of memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver as cu

from ..base import Device
from .driver import OUT_OF_MEMORY, checked

_POOL_KEEPS = 2**31  # bytes that stay reserved for our next call; the rest returns to other libraries


class Context(Device):
    """What a device's queues and programs need of it."""

    _ordinal: int
    _handle: Any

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

    def _retried(self, result: tuple[Any, ...], call: Callable[[], tuple[Any, ...]]) -> Any:
        """`call` gave `result`. If it lacked memory, it is tried again with what our pool keeps in reserve."""
        if result[0] == OUT_OF_MEMORY and self._pool is not None:
            checked(cu.cuCtxSynchronize())  # only then do queued frees count
            checked(cu.cuMemPoolTrimTo(self._pool, 0))
            result = call()
        if result[0] == OUT_OF_MEMORY:
            raise self._out_of_memory(f", with {self._room() / 2**20:,.0f} MiB free")
        return checked(result)
