"""One test body runs on every device present. MANYFIT_TEST_DEVICES names them instead, and fails if one is missing."""

import os
import signal
from pathlib import Path

import pytest
from devices import device_names, is_pocl

os.environ.pop("MANYFIT_DEVICE", None)
# PoCL's optimiser takes up to half a minute over a kernel with many barriers, and the tests' data are small.
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")
# A background job ignores Ctrl-C, and the tests that send it would then run for days.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=device_names())
def device(request):
    return request.param


@pytest.fixture
def fast_device(device):
    """For long training on real data."""
    if is_pocl(device):
        pytest.skip("an OpenCL driver for a CPU would take many times longer than the CPU's own back end")
    return device


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        name = getattr(item, "callspec", None) and item.callspec.params.get("device")
        if item.get_closest_marker("slow_on_pocl") and name and is_pocl(name):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The test works in an empty folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("MANYFIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("MANYFIT_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)
