"""Arrays of other libraries, on the device under test."""

import os

import pytest

import manyfit as mf

LIBRARIES = ["manyfit", "torch", "cupy", "jax"]

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def to_library(array, library, device):
    """Skips the test if the library is missing or has no arrays on that device."""
    if library == "manyfit":
        return mf.to_device(array, device)
    if device.startswith("opencl") or (library, device) == ("cupy", "cpu"):
        pytest.skip(f"{library} has no arrays on {device}")
    module = pytest.importorskip(library)
    if library == "torch":
        if device != "cpu" and not module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        return module.tensor(array, device=device)
    if library == "jax":
        if device != "cpu" and module.default_backend() != "gpu":
            pytest.skip("this JAX has no CUDA")
        return module.device_put(array, module.devices(device.partition(":")[0])[0])
    return module.asarray(array)
