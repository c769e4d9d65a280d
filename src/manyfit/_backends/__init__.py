"""Devices: where kernels are compiled and run."""

from .base import Device, DeviceError, Queue
from .memory import Arguments, Given, KernelKey, Memory, Step
from .registry import cpu_device, devices, fastest_for_host, find, requested

__all__ = [
    "Arguments", "Device", "DeviceError", "Given", "KernelKey", "Memory", "Queue", "Step", "cpu_device", "devices",
    "fastest_for_host", "find", "requested",
]  # fmt: skip
