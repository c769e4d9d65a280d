"""The devices under test, and marking the cases that PoCL takes seconds to compile."""

import os

import pytest

import manyfit as mf
from manyfit._backends import find


def device_names(*, needs_float64=True):
    """Only the tests in platforms/ can do without it."""
    if named := os.environ.get("MANYFIT_TEST_DEVICES"):
        return [find(name).name for name in named.split(",")]
    able = [device for device in mf.devices() if device._target.has_float64 or not needs_float64]
    return [device.name for device in able if "Oclgrind" not in device.description]


def is_pocl(name):
    return name.startswith("opencl") and not find(name)._is_gpu


def on_devices(cases=((),), quick_on_pocl=()):
    """Each case on each device, as parameters; on PoCL the rest are slow."""
    return [
        pytest.param(
            name, *(case if isinstance(case, tuple) else (case,)),
            marks=[pytest.mark.slow] * (is_pocl(name) and case not in quick_on_pocl),
        )
        for name in device_names()
        for case in cases
    ]  # fmt: skip


def quick_only(cases, *quick):
    """The cases as parameters, of which the rest are slow."""
    return [pytest.param(case, marks=[pytest.mark.slow] * (case not in quick)) for case in cases]


native = pytest.mark.parametrize("device", on_devices())
