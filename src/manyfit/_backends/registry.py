"""Finding devices by name, and choosing one for host data."""

import functools
import os
import re
from collections.abc import Callable, Sequence

from .base import Device, DeviceError
from .threads import at_fork, fork_safe_lock, thread_count

# Rough rates for `fastest_for_host`, from an H100 with a 16-core host.
_OPERATIONS_PER_THREAD = 3e10
_OPERATIONS_PER_UNIT = 1e11
_LINK_BYTES_PER_THREAD = 4e9  # threads fill the pinned buffers
_LINK_BYTES = 25e9
_FILLING_BYTES, _FILLING_RATE = 5e7, 1e10  # the first bytes go slower, until all the threads and copies overlap
_GPU_CALL_SECONDS = 6e-4
_GPU_START_SECONDS = 1.5  # imports, a context and a compile
_SPARE_BYTES = 2**29  # for chunks on their way, scratch and code
_LEAST_ON_CHIP = 47 * 2**10  # with less, some problems within the limits are refused

_DEVICE_VARIABLE = b"MANYFIT_DEVICE" if os.supports_bytes_environ else "MANYFIT_DEVICE"

_lock = fork_safe_lock()
_forgone = 0.0  # seconds that a started GPU would have saved this process so far
_is_cut_off = False  # forked after a GPU's driver had started. NVIDIA's serves both kinds, so neither is safe


def _note_fork() -> None:
    global _is_cut_off
    _is_cut_off = _is_cut_off or any(device._is_gpu for device in _listed)


_listed: list[Device] = []
at_fork(after_in_child=_note_fork)


def _once(function: Callable[[], Sequence[Device]]) -> Callable[[], Sequence[Device]]:
    """Devices are compared by identity, so two threads must not each make their own."""

    @functools.cache
    def remembered() -> Sequence[Device]:
        _listed.extend(found := function())
        return found

    def locked() -> Sequence[Device]:
        with _lock:
            return remembered()

    return locked


@_once
def _cpus() -> Sequence[Device]:
    from .cpu.device import CpuDevice

    return [CpuDevice()]


@_once
def _cuda_devices() -> Sequence[Device]:
    from .cuda import compiler

    compiler.version()
    from .cuda.device import CudaDevice
    from .cuda.driver import device_count

    try:
        return [CudaDevice(ordinal) for ordinal in range(device_count())]
    except DeviceError:
        raise
    except RuntimeError as error:  # the driver's library is missing
        raise DeviceError(
            f"no CUDA GPU was found ({error}). Install NVIDIA's driver; nvidia-smi should list it."
        ) from None


@_once
def _opencl_devices() -> Sequence[Device]:
    try:
        from .opencl.device import OpenClDevice, find_devices
    except ImportError:
        raise DeviceError(
            'pyopencl is missing. Install manyfit with its "opencl" extra: pip install ".[opencl]".'
        ) from None
    if handles := find_devices():
        return [OpenClDevice(ordinal, handle) for ordinal, handle in enumerate(handles)]
    raise DeviceError("no OpenCL device was found. Install your GPU's OpenCL driver; clinfo should list it.")


_KINDS = {"cpu": _cpus, "cuda": _cuda_devices, "opencl": _opencl_devices}


def cpu_device() -> Device:
    return _cpus()[0]


@functools.cache
def _present(kind: str) -> Sequence[Device]:
    try:
        return _KINDS[kind]()
    except DeviceError:
        return []


def devices() -> list[Device]:
    """The devices that manyfit can use here. Each has a `name`, to pass as `device=`, and a `description`."""
    return [device for kind in _KINDS for device in _present(kind)]


def find(name: str | Device, source: str = "device") -> Device:
    if isinstance(name, Device):
        return name
    if not isinstance(name, str) and type(name).__module__ != "torch":
        raise TypeError(f'{source} must be a name such as "cpu" or "cuda", not {type(name).__name__}.')
    return _find(str(name), source)


@functools.lru_cache(64)
def _find(name: str, source: str) -> Device:
    global _forgone
    match = re.fullmatch(r"(cpu|cuda|opencl)(?::([0-9]{1,6}))?", name.strip().lower())
    if match is None:
        raise ValueError(f'{source} is {name!r}; use "cpu", "cuda", "cuda:1", "opencl" or "opencl:1".')
    try:
        found = _KINDS[match[1]]()
    except DeviceError as error:
        raise DeviceError(f"{source} is {name!r}, but {error}") from None
    if int(match[2] or 0) >= len(found):
        raise DeviceError(f"{source} is {name!r}, but this machine has only {', '.join(d.name for d in devices())}.")
    if (device := found[int(match[2] or 0)])._is_gpu:
        _forgone += _GPU_START_SECONDS  # it is being started anyway
    return device


def requested(device: str | Device | None) -> Device | None:
    """The device that the argument names, or else MANYFIT_DEVICE."""
    if device is not None:
        return find(device)
    # `get` finds a variable unset by way of two exceptions, which take a twentieth of a short call.
    if _DEVICE_VARIABLE not in getattr(os.environ, "_data", (_DEVICE_VARIABLE,)):
        return None
    name = os.environ.get("MANYFIT_DEVICE")
    return find(name, "MANYFIT_DEVICE") if name else None


def fastest_for_host(work: float, nbytes: int, *, float64: bool, at_once: int = 0) -> Device:
    """Where `work` operations on `nbytes` of host data end soonest. `at_once` bytes must lie on the device together.

    A GPU is started once it would have saved the process its own start-up time. An OpenCL CPU driver is never chosen,
    nor is a GPU that is small, full or that a fork has cut off.
    """
    global _forgone
    if work < _GPU_CALL_SECONDS * _OPERATIONS_PER_THREAD or _is_cut_off:
        return cpu_device()
    threads = thread_count()
    on_cpu = work / (threads * _OPERATIONS_PER_THREAD)
    link, first = min(_LINK_BYTES, threads * _LINK_BYTES_PER_THREAD), min(nbytes, _FILLING_BYTES)
    copying = _GPU_CALL_SECONDS + first / min(link, _FILLING_RATE) + (nbytes - first) / link
    _forgone += max(0.0, on_cpu - copying)
    if on_cpu < copying or _forgone < _GPU_START_SECONDS:
        return cpu_device()
    for kind in ("cuda", "opencl"):
        for device in _present(kind):
            target = device._target
            able = device._is_gpu and target.has_float64 and target.on_chip_bytes >= _LEAST_ON_CHIP
            if able and 2 * at_once + _SPARE_BYTES < device._room():
                cost = max(8 / device._speed(4), 2 / device._speed(8)) if float64 else 1 / device._speed(4)
                if max(copying, work * cost / (target.units * _OPERATIONS_PER_UNIT)) < on_cpu:
                    return device
    return cpu_device()
