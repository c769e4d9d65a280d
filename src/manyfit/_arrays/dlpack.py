"""DLPack capsules for CUDA memory, in and out."""

import ctypes
from typing import Any

import numpy as np

from .._backends import Memory, Queue
from .view import BFLOAT16, View, c_strides

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
LEGACY_STREAM = 1  # DLPack's name for CUDA's stream 0
# One misaligned load ends a CUDA context, for every library in the process.
MISALIGNED = "a GPU array's elements lie at addresses that are not multiples of their size. Pass a copy."

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4


class _Tensor(ctypes.Structure):
    """DLTensor, with which a DLManagedTensor begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor(capsule: Any) -> _Tensor:
    return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def view_of(capsule: Any, queue: Queue | None) -> View:
    """The capsule stays unconsumed and owns the memory, so dropping the view releases it."""
    tensor = _tensor(capsule)
    is_known = tensor.code in _KINDS or (tensor.code, tensor.bits) == (_BFLOAT, 16)
    if not is_known or tensor.lanes != 1 or tensor.bits < 8:
        raise TypeError("its type is not one that manyfit reads; convert it to float32")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}") if tensor.code in _KINDS else BFLOAT16
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else c_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    if queue is not None and address % (dtype.itemsize // (2 if dtype.kind == "c" else 1)):
        raise ValueError(MISALIGNED)
    return View(Memory(capsule, address), dtype, shape, strides, queue)


def capsule_of(view: View, ordinal: int) -> Any:
    """NumPy builds the capsule, over an address that it never reads, and owns it; we relabel the device."""
    capsule = View(view.memory, view.dtype, view.shape, view.strides, None).numpy().__dlpack__()
    tensor = _tensor(capsule)
    tensor.device_type, tensor.device_id = CUDA, ordinal
    if not view.size:
        tensor.data = None
    return capsule
