"""A CUDA GPU: its limits, its programs and its queues."""

from collections.abc import Sequence
from dataclasses import replace

from cuda.bindings import driver as cu

from ... import _lang as lang
from ..base import DeviceError
from . import compiler
from .driver import Context, checked
from .program import Program
from .queue import CudaQueue, SideQueue


class CudaDevice(Context):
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
        if self._arch in compiler.FOR_DATA_CENTRES:  # whose units are all about as fast
            self._speeds = {4: 1.0, 8: 1.0}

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

    def _queue(self, stream: int = 0) -> CudaQueue:
        return CudaQueue(self, cu.CUstream(stream))

    def _side_queue(self) -> CudaQueue:
        with self._queue():
            return SideQueue(self, checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))
