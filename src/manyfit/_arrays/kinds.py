"""The libraries whose arrays come in, and how each gets its results back."""

import functools
import math
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._backends import Memory, Queue, find
from . import dlpack
from .device_array import DeviceArray
from .transfer import upload
from .view import BFLOAT16, Shape, View, c_strides

_TYPE_NAMES = (
    *("bool", "float16", "float32", "float64", "complex64", "complex128"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


class Kind:
    """NumPy, and anything it converts. `queue` is the caller's stream, where the array lies on a device."""

    queue: Queue | None = None

    def owns(self, array: Any) -> bool:
        """Whether the library orders this array's past, and the reuse of its memory, on `queue` by itself."""
        return False

    def view(self, array: Any) -> View:
        """Of an array that it owns."""
        raise NotImplementedError

    def fingerprint(self, array: Any) -> tuple[Hashable, Memory] | None:
        """For the array that this kind was made of: a key for its type, shape and strides, and its first element.

        None unless it can be read as it is, and needs no waiting.
        """
        if type(array) is np.ndarray and array.dtype.char in "?bBhHiIlLqQefd" and array.flags.aligned:
            return (array.dtype, array.shape, array.strides), Memory.of(array)
        return None

    def empty(self, shape: Shape, dtype: np.dtype) -> tuple[Any, Memory]:
        """A result on `queue`'s device; `deliver` gets it once the kernels are queued."""
        assert self.queue is not None
        size, strides = _dense(tuple(shape))
        memory = self.queue.allocate(size * dtype.itemsize)
        return DeviceArray(View(memory, dtype, shape, strides, self.queue)), memory

    def deliver(self, result: Any) -> Any:
        return result

    def from_host(self, array: np.ndarray) -> Any:
        return array if array.ndim else array[()]


NUMPY = Kind()


@functools.lru_cache(256)
def _dense(shape: Shape) -> tuple[int, Shape]:
    return int(math.prod(shape)), c_strides(shape)


class _Ours(Kind):
    def __init__(self, like: DeviceArray) -> None:
        self.queue = like._view.queue

    def owns(self, array: Any) -> bool:
        if not isinstance(array, DeviceArray):
            return False
        return array._view.queue is self.queue or array.device == (self.queue.device.name if self.queue else "cpu")

    def view(self, array: DeviceArray) -> View:
        return array._view

    def fingerprint(self, array: DeviceArray) -> tuple[Hashable, Memory]:
        view = array._view
        return (view.queue and view.queue.device, view.dtype, view.shape, view.strides), view.memory

    def from_host(self, array: np.ndarray) -> Any:
        return DeviceArray(upload(View.of(array), self.queue) if self.queue else View.of(array))


class _Torch(Kind):
    def __init__(self, device: Any, stream: int | None) -> None:
        self._torch = torch = sys.modules["torch"]
        self._device = device
        names = [name for name in _TYPE_NAMES if hasattr(torch, name)]
        self._theirs = {np.dtype(name): getattr(torch, name) for name in names}
        self._ours = {theirs: ours for ours, theirs in self._theirs.items()} | {torch.bfloat16: BFLOAT16}
        if stream is not None:
            self.queue = find(f"cuda:{device.index}")._queue(stream)

    @staticmethod
    def of(tensor: Any) -> Kind:
        torch, device = sys.modules["torch"], tensor.device
        if not tensor.is_cuda or torch.version.hip is not None:
            return _remembered(_Torch, device, None)
        # The public way builds a Stream object, which takes longer than a launch.
        quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        stream = quick(device.index) if quick else torch.cuda.current_stream(device).cuda_stream
        return _remembered(_Torch, device, stream)

    def owns(self, array: Any) -> bool:
        return self.queue is not None and isinstance(array, self._torch.Tensor) and array.device == self._device

    def view(self, array: Any) -> View:
        array = plain_tensor(array)
        dtype = self._ours.get(array.dtype)
        if dtype is None or type(array) is not self._torch.Tensor or array.layout is not self._torch.strided:
            return dlpack.view_of(self._torch.utils.dlpack.to_dlpack(array), self.queue)
        return View(Memory(array, array.data_ptr()), dtype, tuple(array.shape), array.stride(), self.queue)

    def fingerprint(self, array: Any) -> tuple[Hashable, Memory] | None:
        torch = self._torch
        if self.queue is None or type(array) is not torch.Tensor or array.layout is not torch.strided:
            return None
        if array.is_neg() or array.is_conj():
            return None
        return (self.queue.device, array.dtype, array.shape, array.stride()), Memory(array, array.data_ptr())

    def empty(self, shape: Shape, dtype: np.dtype) -> tuple[Any, Memory]:
        tensor = self._torch.empty(size=shape, dtype=self._theirs[dtype], device=self._device)
        return tensor, Memory(tensor, tensor.data_ptr())

    def from_host(self, array: np.ndarray) -> Any:
        if self._device.type == "mps" and array.dtype.char in "dD":  # which has no float64
            array = array.astype(array.dtype.char.translate(str.maketrans("dD", "fF")))
        return self._torch.from_numpy(array).to(self._device)


def plain_tensor(tensor: Any) -> Any:
    """A PyTorch tensor without the history and the lazy signs that DLPack cannot express."""
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        return tensor.detach().resolve_conj().resolve_neg()
    return tensor


class _CuPy(Kind):
    def __init__(self, ordinal: int, stream: int) -> None:
        self._cupy = sys.modules["cupy"]
        self._ordinal = ordinal
        self.queue = find(f"cuda:{ordinal}")._queue(stream)

    @staticmethod
    def of(array: Any) -> Kind:
        if sys.modules["cupy"].cuda.runtime.is_hip:
            raise TypeError("this CuPy array is on an AMD GPU, which manyfit cannot read. Pass array.get().")
        ordinal = array.data.device_id
        return _remembered(_CuPy, ordinal, sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._cupy.ndarray) and array.data.device_id == self._ordinal

    def view(self, array: Any) -> View:
        if array.data.ptr % array.itemsize or math.gcd(*array.strides) % array.itemsize:
            raise ValueError(dlpack.MISALIGNED)
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return View(Memory(array, array.data.ptr), array.dtype, array.shape, strides, self.queue)

    def fingerprint(self, array: Any) -> tuple[Hashable, Memory] | None:
        address, dtype = array.data.ptr, array.dtype
        if address % dtype.itemsize:
            return None
        return (self._ordinal, dtype, array.shape, array.strides), Memory(array, address)

    def empty(self, shape: Shape, dtype: np.dtype) -> tuple[Any, Memory]:
        with self._cupy.cuda.Device(self._ordinal):
            array = self._cupy.empty(shape, dtype)
        return array, Memory(array, array.data.ptr)

    def from_host(self, array: np.ndarray) -> Any:
        with self._cupy.cuda.Device(self._ordinal):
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
        is_copied = narrowed or not result.size
        return self.from_host(np.asarray(result)) if is_copied else self._jax.dlpack.from_dlpack(result)

    def from_host(self, array: np.ndarray) -> Any:
        return self._jax.device_put(array, self._device)


@functools.lru_cache(64)
def _remembered(kind: type[_Torch | _CuPy], device: Any, stream: Any) -> Kind:
    return kind(device, stream)


def cuda_ordinal(array: Any) -> int | None:
    """The CUDA GPU on which another library's array lies, if it lies on one."""
    try:
        place, ordinal = array.__dlpack_device__()
    except (AttributeError, BufferError, ValueError):  # no DLPack, or spread over several devices
        return None
    return int(ordinal) if place in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None


def is_from(array: Any, library: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(library), name, ()))


_MAKERS: dict[type, Callable[[Any], Kind]] = {DeviceArray: _Ours}  # for the array types met so far


def kind_of(array: Any) -> Kind:
    if type(array) is np.ndarray:
        return NUMPY
    if (known := _MAKERS.get(type(array))) is not None:
        return known(array)
    for library, name, maker in (("torch", "Tensor", _Torch.of), ("cupy", "ndarray", _CuPy.of), ("jax", "Array", _Jax)):
        if is_from(array, library, name):
            _MAKERS[type(array)] = maker
            return maker(array)
    return _Ours(array) if isinstance(array, DeviceArray) else NUMPY
