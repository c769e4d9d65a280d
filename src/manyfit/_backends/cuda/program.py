"""A kernel that is loaded on a GPU."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Sequence

from cuda.bindings import driver as cu

from ... import _lang as lang
from ..memory import SLOT, Packer
from . import source
from .driver import Context, checked


class Program:
    """Make it while the device is bound to the thread."""

    _module = None

    def __init__(self, device: Context, kernels: Sequence[lang.Kernel], cubin: bytes) -> None:
        self._device = device
        load = functools.partial(cu.cuModuleLoadData, cubin)
        self._module = device._retried(load(), load)
        find = functools.partial(cu.cuModuleGetFunction, self._module, source.ENTRY.encode())  # lazy loading ends here
        self.function = device._retried(find(), find)
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(cu.cuFuncSetAttribute(self.function, limit, device._target.on_chip_bytes))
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
        each = checked(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(self.function, self.lanes, self.on_chip))
        return int(each) * self._device._target.units

    def __del__(self) -> None:
        with contextlib.suppress(Exception), self._device._queue():  # at exit the driver may be gone
            if self._module is not None:
                cu.cuCtxSynchronize()
                cu.cuModuleUnload(self._module)
