"""Anything array-like as a View, without a copy wherever a kernel can read it as it is."""

from typing import Any, NamedTuple

import numpy as np

from .._backends import Device, find
from . import dlpack
from .device_array import DeviceArray
from .kinds import NUMPY, Kind, cuda_ordinal, is_from, plain_tensor
from .transfer import upload
from .view import BFLOAT16, View


class Input(NamedTuple):
    view: View
    mask: View | None = None  # of a masked array: true where a value is missing


def take(array: Any, name: str, kind: Kind = NUMPY) -> Input:
    """An array of `kind`'s device is made ready on its queue, one of another GPU on that GPU's."""
    if type(array) is np.ndarray:
        return Input(_host_view(array, name))
    if kind.owns(array):
        return Input(kind.view(array))
    if isinstance(array, DeviceArray):
        if array._view.queue is not None and kind.queue is not None:
            with array._view.queue as queue:
                queue.finish()
        return Input(array._view)
    if isinstance(array, list | tuple) and _holds_masks(array):
        array = _stacked(array)
    if isinstance(array, np.ma.MaskedArray):
        mask = np.ma.getmask(array)
        return Input(_host_view(array.data, name), None if mask is np.ma.nomask else View.of(np.asarray(mask)))
    if is_tensor := is_from(array, "torch", "Tensor"):
        array = plain_tensor(array)
    try:
        if (ordinal := cuda_ordinal(array)) is not None:
            device = find(f"cuda:{ordinal}")
            queue = kind.queue if kind.queue is not None and kind.queue.device is device else device._queue()
            return Input(dlpack.view_of(array.__dlpack__(stream=queue.stream_number or dlpack.LEGACY_STREAM), queue))
        if is_tensor:
            return Input(dlpack.view_of(array.cpu().__dlpack__(), None))
        converted = _from_pandas(array) if hasattr(array, "isna") else np.asarray(array)
    except (TypeError, ValueError, BufferError) as error:
        raise type(error)(f"{name} cannot be read as an array of numbers: {error}") from None
    return Input(_host_view(converted, name))


def _holds_masks(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    return not kinds.isdisjoint((list, tuple)) and any(
        _holds_masks(each) for each in items if type(each) in (list, tuple)
    )


def _stacked(items: Any) -> Any:
    return np.ma.stack(list(map(_stacked, items))) if type(items) in (list, tuple) and _holds_masks(items) else items


def _from_pandas(table: Any) -> np.ndarray:
    array = np.asarray(table)
    return np.where(table.isna(), np.nan, array) if array.dtype == object else array


def _host_view(array: np.ndarray, name: str) -> View:
    dtype = array.dtype
    if dtype.kind == "V" and dtype.name == "bfloat16":
        array = array.view(BFLOAT16)
    elif dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in array.flat):
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold numbers: {error}") from None
    elif dtype.kind not in "biufc":
        hint = " Convert times to numbers first, such as (t - t[0]) / np.timedelta64(1, 's')." * (dtype.kind in "mM")
        raise TypeError(f"{name} must hold numbers, not {'text' if dtype.kind in 'OSU' else dtype}.{hint}")
    elif dtype.char in "gG":
        array = array.astype(np.float64 if dtype.kind == "f" else np.complex128)
    elif not array.flags.aligned or (dtype.kind == "c" and any(s % dtype.itemsize for s in array.strides)):
        array = array.copy()
    return View.of(array)


def to_numpy(array: Any, name: str = "the array") -> np.ndarray:
    """Any array on the host, with NaN where it was masked. The result may be the input, and is not to be written."""
    return filled(take(array, name))


def filled(taken: Input) -> np.ndarray:
    values = taken.view.numpy()
    if values.dtype == BFLOAT16:
        values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values if taken.mask is None else np.where(taken.mask.numpy(), np.nan, values)


def to_device(a: Any, device: str | Device) -> DeviceArray:
    """Copy the array `a` to `device`, a name from `manyfit.devices()`, where it stays between calls.

    `np.asarray` brings it back. Masked values become NaN.
    """
    place = find(device)
    if isinstance(a, DeviceArray) and a.device == place.name:
        return a
    values = to_numpy(a, "a")
    values = values.astype(values.dtype.newbyteorder("="), copy=place._target.is_cpu)
    return DeviceArray(View.of(values) if place._target.is_cpu else upload(View.of(values), place._queue()))
