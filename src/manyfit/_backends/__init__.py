"""Devices: where kernels are compiled and run."""

from .base import Arguments, Device, DeviceError, KernelSpec, Memory, Queue
from .registry import cpu_device, devices, fastest_for_host, find, requested

__all__ = [
    "Arguments",
    "Device",
    "DeviceError",
    "KernelSpec",
    "Memory",
    "Queue",
    "cpu_device",
    "devices",
    "fastest_for_host",
    "find",
    "requested",
]
