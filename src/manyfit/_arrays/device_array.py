"""The array that stays on a device between calls."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import dlpack
from .transfer import upload
from .view import View


class DeviceArray(NDArrayOperatorsMixin):
    """A read-only array on a device, made by `to_device` or returned for one.

    `np.asarray` brings it back, and so does arithmetic. Integers and slices index it in place. On CUDA, PyTorch, CuPy
    and JAX take it without a copy through their `from_dlpack`.
    """

    def __init__(self, _view: View) -> None:
        self._view = _view

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._view.shape

    @property
    def dtype(self) -> np.dtype:
        """The elements' NumPy type."""
        return self._view.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._view.size

    @property
    def device(self) -> str:
        """The name of the device that holds it."""
        return "cpu" if self._view.queue is None else self._view.queue.device.name

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array without axes")
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        parts = list(index) if isinstance(index, tuple) else [index]
        if not all(part is ... or type(part) in (int, slice) or isinstance(part, np.integer) for part in parts):
            return np.asarray(self)[index]
        if ... in parts:
            place = parts.index(...)
            parts[place : place + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
        if len(parts) > self.ndim or ... in parts:
            raise IndexError(f"too many indices for an array of shape {self.shape}")
        return DeviceArray(self._view[tuple(part if isinstance(part, slice) else int(part) for part in parts)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        return np.array(self._view.numpy(), dtype, copy=True if self._view.queue is None else None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, DeviceArray) for out in options.get("out", ())):
            raise TypeError("a DeviceArray is read-only; bring it back with np.asarray first")
        return getattr(ufunc, method)(*(np.asarray(a) if isinstance(a, DeviceArray) else a for a in inputs), **options)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing in another process, so the data are pickled, and come back as NumPy's."""
        return np.asarray, (np.asarray(self),)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, ordinal = self.device.partition(":")
        if kind == "opencl":
            raise BufferError("an OpenCL array cannot be shared through DLPack; use np.asarray")
        return dlpack.CUDA if kind == "cuda" else dlpack.CPU, int(ordinal or 0)

    def __dlpack__(
        self, *, stream: int | None = None, dl_device: Any = None, copy: bool | None = None, **_: Any
    ) -> Any:
        place, view = self.__dlpack_device__(), self._view
        wanted = place if dl_device is None else tuple(dl_device)
        if wanted != place and wanted[0] != dlpack.CPU:
            raise BufferError("a DeviceArray is shared on its own device, or copied to the host")
        # NumPy would let its taker write to a host array, and PyTorch aborts on a negative stride.
        needs_copy = wanted[0] == dlpack.CPU or min(view.strides, default=0) < 0
        if needs_copy and copy is False:
            raise BufferError("this DeviceArray cannot be shared without a copy")
        if view.queue is None or wanted[0] == dlpack.CPU:
            return np.array(self, order="C").__dlpack__()
        queue = view.queue
        if needs_copy or copy:
            view = upload(View.of(np.array(self, order="C")), queue)
        if stream not in (None, -1, dlpack.LEGACY_STREAM):
            with queue:
                queue.finish()
        if hasattr(view.memory.owner, "is_exported"):
            view.memory.owner.is_exported = True
        return dlpack.capsule_of(view, place[1])
