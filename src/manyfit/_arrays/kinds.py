"""The libraries whose arrays come in, and how each gets its results back."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .._backends import Memory, Queue, find
from . import dlpack
from .device_array import DeviceArray
from .transfer import upload
from .view import Shape, View, c_strides


class Kind:
    """NumPy, and anything it converts. `queue` is the caller's stream, where the array lies on a device."""

    queue: Queue | None = None

    def owns(self, array: Any) -> bool:
        """Whether the library orders this array's past, and the reuse of its memory, on `queue` by itself."""
        return False

    def view(self, array: Any) -> View:
        """Of an array that it owns."""
        raise NotImplementedError

    def empty(self, shape: Shape, dtype: np.dtype) -> tuple[Any, Memory]:
        """A result on `queue`'s device; `deliver` gets it once the kernels are queued."""
        assert self.queue is not None
        view = View(
            self.queue.allocate(int(np.prod(shape)) * dtype.itemsize), dtype, shape, c_strides(shape), self.queue
        )
        return DeviceArray(view), view.memory

    def deliver(self, result: Any) -> Any:
        return result

    def from_host(self, array: np.ndarray) -> Any:
        return array if array.ndim else array[()]


NUMPY = Kind()


class _Ours(Kind):
    def __init__(self, like: DeviceArray) -> None:
        self.queue = like._view.queue

    def owns(self, array: Any) -> bool:
        return isinstance(array, DeviceArray) and array.device == (self.queue.device.name if self.queue else "cpu")

    def view(self, array: DeviceArray) -> View:
        return array._view

    def from_host(self, array: np.ndarray) -> Any:
        return DeviceArray(upload(View.of(array), self.queue) if self.queue else View.of(array))


class _Torch(Kind):
    def __init__(self, like: Any) -> None:
        self._torch = sys.modules["torch"]
        self._device = like.device
        if like.is_cuda and self._torch.version.hip is None:
            stream = self._torch.cuda.current_stream(self._device).cuda_stream
            self.queue = find(f"cuda:{self._device.index}")._queue(stream)

    def owns(self, array: Any) -> bool:
        return self.queue is not None and isinstance(array, self._torch.Tensor) and array.device == self._device

    def view(self, array: Any) -> View:
        return dlpack.view_of(self._torch.utils.dlpack.to_dlpack(plain_tensor(array)), self.queue)

    def empty(self, shape: Shape, dtype: np.dtype) -> tuple[Any, Memory]:
        tensor = self._torch.empty(shape, dtype=getattr(self._torch, dtype.type.__name__), device=self._device)
        return tensor, Memory(tensor, tensor.data_ptr())

    def from_host(self, array: np.ndarray) -> Any:
        return self._torch.from_numpy(array).to(self._device)


def plain_tensor(tensor: Any) -> Any:
    """A PyTorch tensor without the history and the lazy signs that DLPack cannot express."""
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        return tensor.detach().resolve_conj().resolve_neg()
    return tensor


class _CuPy(Kind):
    def __init__(self, like: Any) -> None:
        self._cupy = sys.modules["cupy"]
        self._device = like.device
        stream = self._cupy.cuda.get_current_stream(self._device.id).ptr
        self.queue = find(f"cuda:{self._device.id}")._queue(stream)

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._cupy.ndarray) and array.device == self._device

    def view(self, array: Any) -> View:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(Memory(array, array.data.ptr), array.dtype, array.shape, strides, self.queue)

    def empty(self, shape: Shape, dtype: np.dtype) -> tuple[Any, Memory]:
        with self._device:
            array = self._cupy.empty(shape, dtype)
        return array, Memory(array, array.data.ptr)

    def from_host(self, array: np.ndarray) -> Any:
        with self._device:
            return self._cupy.asarray(array)


class _Jax(Kind):
    """JAX shows no stream, so its arrays come and go through DLPack, and a call waits for its kernels."""

    def __init__(self, like: Any) -> None:
        self._jax = sys.modules["jax"]
        self._device = next(iter(like.devices()))
        ordinal = cuda_ordinal(like)
        self.queue = None if ordinal is None else find(f"cuda:{ordinal}")._queue()

    def deliver(self, result: DeviceArray) -> Any:
        narrowed = self._jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype  # float64 without x64
        return (
            self.from_host(np.asarray(result)) if narrowed or not result.size else self._jax.dlpack.from_dlpack(result)
        )

    def from_host(self, array: np.ndarray) -> Any:
        return self._jax.device_put(array, self._device)


def cuda_ordinal(array: Any) -> int | None:
    """The CUDA GPU on which another library's array lies, if it lies on one."""
    try:
        place, ordinal = array.__dlpack_device__()
    except (AttributeError, BufferError, ValueError):  # no DLPack, or spread over several devices
        return None
    return int(ordinal) if place in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None


def is_from(array: Any, library: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(library), name, ()))


def kind_of(array: Any) -> Kind:
    if type(array) is np.ndarray:
        return NUMPY
    if isinstance(array, DeviceArray):
        return _Ours(array)
    for library, name, kind in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax)):
        if is_from(array, library, name):
            return kind(array)
    return NUMPY
