"""Devices: where kernels are compiled and run."""

from .base import Arguments, Device, DeviceError, KernelSpec, Memory, Queue
from .prepared import Given, Prepared, Step
from .registry import cpu_device, devices, fastest_for_host, find, requested

__all__ = [
    "Arguments",
    "Device",
    "DeviceError",
    "Given",
    "KernelSpec",
    "Memory",
    "Prepared",
    "Queue",
    "Step",
    "cpu_device",
    "devices",
    "fastest_for_host",
    "find",
    "requested",
]
