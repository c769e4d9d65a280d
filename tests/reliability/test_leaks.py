"""Repeated calls, and ever new models, keep no memory. Each count is taken in a process of its own."""

import gc
import json
import os
import warnings

import numpy as np
import psutil
import pytest
from calls import CALLS, T, Y, in_a_process
from devices import is_pocl
from features import call_features

import manyfit as mf
from manyfit._arrays import replays
from manyfit._backends import base, find
from manyfit._backends.cpu import jit


def in_use(device):
    gc.collect()
    found = {"resident": psutil.Process().memory_info().rss, "objects": len(gc.get_objects()), "device": 0}
    if device.startswith("cuda"):
        from cuda.bindings import driver as cu

        with find(device)._queue():
            cu.cuCtxSynchronize()
            used = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
            found["device"] = int(cu.cuMemPoolGetAttribute(find(device)._pool, used)[1])
    return found


def print_growth(device, step, warm, steps):
    for number in range(warm):
        step(number)
    before = in_use(device)
    for number in range(warm, warm + steps):
        step(number)
    print(json.dumps({name: value - before[name] for name, value in in_use(device).items()}))


def repeated_calls(device):
    there = mf.to_device(Y[:64], device)

    def five_calls(number):
        for call in CALLS.values():
            call(device)
        # A new function each time, on data that stay on the device.
        mf.curve_fit(lambda t, a, k: a * np.exp(-k * t), T, there, (80 + number / 1e3, 2))

    print_growth(device, five_calls, 200, 2000)


def repeated_features(device):
    warnings.simplefilter("ignore", mf.SlowModelWarning)
    print_growth(device, lambda _: call_features(device), 150, 100)


@pytest.mark.slow
@pytest.mark.parametrize("repeated", [repeated_calls, repeated_features])
def test_repeated_calls_keep_no_memory(device, repeated):
    growth = json.loads(in_a_process(repeated, device))
    assert growth["resident"] < 2**21
    assert growth["objects"] < 200
    assert growth["device"] == 0


def repeated_compiles():
    text = "define i32 @f(i32 %x) { ret i32 %x }"
    print_growth("cpu", lambda _: jit.compile_object(text, jit.host()), 20, 200)


def test_the_cpus_compiler_keeps_no_memory():
    assert json.loads(in_a_process(repeated_compiles))["resident"] < 200 * 2**13  # a pass manager takes 17 kB at least


def different_models(device):
    base.KERNELS_KEPT = replays._MOST_KEPT = 8  # both keep kernels loaded, and are now full within a few models

    def new_model(number):
        inner = "x"
        for bit in f"{number:08b}":
            inner = f"({inner} {'+*'[int(bit)]} 1.01)"
        assert mf.curve_fit(f"a*{inner}", T, Y[:64], device=device).success.all()

    print_growth(device, new_model, 40, 200)


@pytest.mark.slow
def test_two_hundred_models_keep_no_memory(device, tmp_path):
    if is_pocl(device):
        pytest.skip("PoCL keeps every kernel that it has compiled")
    growth = json.loads(in_a_process(different_models, device, env=os.environ | {"MANYFIT_CACHE": str(tmp_path)}))
    assert growth["resident"] < 200 * 2**16  # llvmlite cannot drop a library's record, of some 10 kB
    assert growth["device"] == 0
