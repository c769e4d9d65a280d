"""Naming and choosing devices, and the CPU's threads."""

import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import manyfit as mf
from manyfit import _lang as lang
from manyfit._backends import cpu_device, find, registry, speed, threads
from manyfit._backends.cpu import jit
from manyfit._backends.cuda.compiler import target_for


def test_devices_are_listed_and_found_by_name():
    listed = mf.devices()
    assert listed[0].name == "cpu"
    assert all(registry.find(device.name) is device and device.description for device in listed)


def test_a_missing_device_is_an_error_that_says_what_to_install():
    with pytest.raises(mf.DeviceError, match="cuda:99"):
        mf.to_device([1.0], "cuda:99")
    program = "import sys; sys.modules['pyopencl'] = None; import manyfit; manyfit.to_device([1], 'opencl')"
    assert (
        'pip install ".[opencl]"'
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )


def test_the_environment_names_the_default_device(device, monkeypatch):
    monkeypatch.setenv("MANYFIT_DEVICE", device)
    assert mf.curve_fit("a*x", [1, 2], [2, 4]).device == device
    assert mf.curve_fit("a*x", [1, 2], [2, 4], device="cpu").device == "cpu"
    monkeypatch.setenv("MANYFIT_DEVICE", "fastest")
    with pytest.raises(ValueError, match="MANYFIT_DEVICE is 'fastest'"):
        mf.curve_fit("a*x", [1, 2], [2, 4])


@pytest.mark.parametrize("is_gpu", [True, False])
def test_only_a_real_gpu_is_chosen_and_only_for_enough_work(monkeypatch, is_gpu):
    other = SimpleNamespace(_is_gpu=is_gpu, _room=lambda: 2**33, _target=target_for(132, 48 * 2**10))
    other._speed = lambda _: 1
    monkeypatch.setattr(registry, "_present", lambda kind: [other] * (kind == "opencl"))
    monkeypatch.setattr(registry, "_forgone", 0.0)
    assert registry.fastest_for_host(1e9, 10**5, float64=False) is cpu_device()  # not worth a GPU's start
    assert registry.fastest_for_host(1e14, 10**9, float64=False) is (other if is_gpu else cpu_device())
    assert registry.fastest_for_host(1e4, 100, float64=False) is cpu_device()
    assert registry.fastest_for_host(1e14, 10**11, float64=False, at_once=10**11) is cpu_device()
    other._room = lambda: 2**26  # another program has filled it
    assert registry.fastest_for_host(1e14, 10**9, float64=False) is cpu_device()


def test_a_gpu_with_slow_float64_or_little_on_chip_memory_is_passed_over(monkeypatch):
    small = SimpleNamespace(_is_gpu=True, _room=lambda: 2**33, _target=target_for(14, 48 * 2**10, "sm_75"))
    small._speed = {4: 1, 8: 1 / 32}.get
    monkeypatch.setattr(registry, "_present", lambda kind: [small])
    monkeypatch.setattr(registry, "thread_count", lambda: 4)
    monkeypatch.setattr(registry, "_forgone", 0.0)
    assert registry.fastest_for_host(1e14, 10**9, float64=False) is small
    assert registry.fastest_for_host(1e14, 10**9, float64=True) is cpu_device()
    small._target = target_for(14, 32 * 2**10, "sm_75")
    assert registry.fastest_for_host(1e14, 10**9, float64=False) is cpu_device()


@pytest.mark.parametrize("share", [1 / 300, 1 / 8, 3])
def test_a_speed_is_measured_by_short_launches(monkeypatch, share):
    launches = []

    def launch(key, groups, args):
        launches.append(5e-5 + groups * key[1] * 16 * args["turns"] / (20 * 2e11 * share))

    queue = SimpleNamespace(target=target_for(20, 2**15), allocate=int, launch=launch, read=lambda *_: None)
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: sum(launches)))
    assert speed.measured_speed(queue, 4) == pytest.approx(min(share, 1), rel=0.03)
    assert max(launches) < 0.01


@pytest.mark.slow
def test_results_do_not_depend_on_the_measured_speed(device, monkeypatch):
    with find(device)._side_queue() as queue:
        assert 0 < speed.measured_speed(queue, 4) <= 1
    x, nets = np.linspace(0, 4, 30), mf.Population([1, 3, 1], 5, device=device)
    y = np.random.default_rng(0).normal(5 * np.exp(-x), 0.1, (3000, 30)).astype("f4")

    def results():
        yield mf.curve_fit("a*exp(-k*x)", x, y, (4, 2), dtype="float32", device=device).params
        yield mf.posterior("a*exp(-k*x)", x, y[:9], (4, 2), sigma=0.1, dtype="float32", device=device).mean
        yield nets.rollout(lambda s, a: (s + 0.01 * a, np.sin(s[0]), False), np.ones((2, 1)), steps=300)
        (rbm := mf.RBM(30, 4, device=device)).fit(y.clip(0, 1), epochs=1)
        yield rbm.weights

    usual = list(results())
    monkeypatch.setattr(find(device), "_speeds", {4: 1e-5, 8: 1e-5})
    for before, after in zip(usual, results(), strict=True):
        np.testing.assert_array_equal(before, after)


def test_the_thread_cap(monkeypatch):
    monkeypatch.setenv("MANYFIT_THREADS", "1")
    assert threads.thread_count() == 1
    monkeypatch.setenv("MANYFIT_THREADS", "many")
    with pytest.raises(ValueError, match="MANYFIT_THREADS is 'many'"):
        threads.thread_count()


def spin():
    state = lang.Var(lang.lane().to(lang.U32))
    for _ in lang.count(0, 100_000):
        state.value = state.value * state.value + 1
    lang.buffer("out", lang.U32)[lang.lane() + 8 * lang.group()] = state.value


def test_ctrl_c_ends_a_long_cpu_launch():
    out, queue = np.zeros((10**6, 8), np.uint32), cpu_device()._queue()
    queue.launch((spin, 8), 1, {"out": queue.place(out)})
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        queue.launch((spin, 8), len(out), {"out": queue.place(out)}, work=1e12)
    assert not out[-1].any()


def test_an_unresolved_symbol_is_an_error_and_no_crash():
    text = "declare void @nowhere_to_be_found()\ndefine void @f() { call void @nowhere_to_be_found()\nret void }"
    with pytest.raises(mf.DeviceError, match="could not be linked"):
        jit.load(jit.compile_object(text, jit.host()), "f")
