"""Users' arrays: taking them in, moving them between devices, and handing results back in kind."""

from .call import Call
from .device_array import DeviceArray
from .intake import Input, to_device, to_numpy
from .view import BFLOAT16, View, fold_axes

__all__ = ["BFLOAT16", "Call", "DeviceArray", "Input", "View", "fold_axes", "to_device", "to_numpy"]
