"""Many small problems at the speed of the hardware, on SIMD CPUs, CUDA and OpenCL."""

from ._arrays import DeviceArray, to_device
from ._backends import DeviceError, devices
from ._status import FitWarning, Status

__version__ = "0.1.0"
