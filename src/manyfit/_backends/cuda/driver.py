"""Starting CUDA's driver, and turning its return codes into exceptions."""

from __future__ import annotations

import os
from typing import Any

from cuda.bindings import driver as cu

from ..base import DeviceError, forked_error
from . import compiler

OUT_OF_MEMORY = cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY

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
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    runs, compiles = int(checked(cu.cuDriverGetVersion())) // 1000, compiler.version()[0]
    if runs < compiles:
        raise DeviceError(f"the driver runs CUDA {runs}, and NVRTC is of CUDA {compiles}. {compiler.INSTALL}")
    return int(checked(cu.cuDeviceGetCount()))
