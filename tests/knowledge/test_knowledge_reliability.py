"""Constraints and posteriors under Ctrl-C, threads, repetition, limits and wild data."""

import concurrent.futures
import gc
import os
import signal
import subprocess
import sys
import threading
import warnings

import numpy as np
import psutil
import pytest
from checkers import python_calling
from knowledge_cases import KNOWN, P0, T, curves, decay

import manyfit as mf
from manyfit._backends import find

pytestmark = pytest.mark.slow
Y, CORRELATED = curves(), 0.6 ** abs(T[:, None] - T)
FORMULA = "a*exp(-k*x) + c"
OPTIONS = [
    {"shared": "k", **KNOWN},
    {"noise_covariance": CORRELATED},
    {"loss": "rician", "sigma": 1},
    {"loss": "tukey", "f_scale": 5},
]


def in_a_process(function, *args):
    """The time allowed only guards against a hang."""
    done = subprocess.run(python_calling(function, *args), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def call_all(device):
    fits = [mf.curve_fit(FORMULA, T, Y, P0, device=device, **options) for options in OPTIONS]
    found = [(*fit.derive("a/k"), fit.predict(T, return_std=True)[1]) for fit in fits]
    draws = mf.posterior(FORMULA, T, Y[:2], P0, device=device, **KNOWN).draws
    return np.concatenate([np.ravel(array) for arrays in (*found, draws) for array in arrays])


def interrupted(name, device):
    """The same call on a few fits compiles its kernels, so the signal comes in the work."""

    def call(y):
        if name == "shared":
            return mf.curve_fit(decay, T, y, P0, shared="k", starts=65_536, device=device).params
        return mf.posterior(decay, T, y, P0, steps=20_000, draws=0, device=device).mean

    expected, once, place = call(Y[:2]), threading.Lock(), find(device)
    program = place._program

    def noting(*specs):
        loaded = program(*specs)
        if once.acquire(blocking=False):
            threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        return loaded

    place._program = noting
    with pytest.raises(KeyboardInterrupt):
        call(np.broadcast_to(Y[0], (10**6, len(T))))
    np.testing.assert_array_equal(call(Y[:2]), expected)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["shared", "posterior"])
def test_ctrl_c_ends_a_long_call(device, name):
    in_a_process(interrupted, name, device)


def test_many_threads_call_at_once(device):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call_all, [device] * 16))
    np.testing.assert_array_equal(results, [call_all(device)] * 16)


def repeated_calls(device):
    def in_use_after(calls):
        for _ in range(calls):
            call_all(device)
        gc.collect()
        return psutil.Process().memory_info().rss, len(gc.get_objects())

    before = in_use_after(50)
    resident, objects = np.subtract(in_use_after(300), before)
    assert resident < 2**21, resident
    assert objects < 200, objects


def test_repeated_calls_keep_no_memory(device):
    in_a_process(repeated_calls, device)


def refusals_under_a_memory_cap():
    import resource

    expected, endless = call_all("cpu"), np.broadcast_to(Y[0], (10**10, len(T)))
    names = [f"a{k}" for k in range(64)]
    wide = "+".join(f"{name}*x" for name in names)
    chain = {f"a{k + 1}": "+".join(f"sin({j} + a{k})" for j in range(200)) for k in range(63)}
    cap = psutil.Process().memory_info().vms + 2**27
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for call, number in [
        (lambda: mf.curve_fit(wide, T, Y, shared=names[:17]), "16"),
        (lambda: mf.curve_fit(wide, T, Y, tied=chain), "20,000"),
        (lambda: mf.curve_fit(decay, T, endless, shared="k"), "2,113,929,216"),
        (lambda: mf.curve_fit(decay, T, endless, noise_covariance=CORRELATED), "2,113,929,216"),
        (lambda: mf.posterior(decay, T, endless), "2,113,929,216"),
        (lambda: mf.posterior(decay, T, Y, steps=10**9), "1,000,000"),
        (lambda: mf.posterior(decay, T, Y, chains=10**9), "1,024"),
    ]:
        with pytest.raises(ValueError, match=rf"\b{number}\b"):
            call()
    with pytest.raises(MemoryError):
        mf.posterior(FORMULA, T, Y[:2], P0, steps=10**6, chains=1024, device="cpu", **KNOWN)
    np.testing.assert_array_equal(call_all("cpu"), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_what_is_beyond_a_limit_is_refused_under_a_memory_cap():
    in_a_process(refusals_under_a_memory_cap)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("options", [*OPTIONS[1:], KNOWN, None])
def test_wild_curves_touch_no_neighbour_and_succeed_only_with_numbers(device, options, dtype):
    largest, tiny = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    wild = np.tile(np.array([np.nan, np.inf, -np.inf, 0, largest, -largest, tiny, 1e18, -1], dtype)[:, None], len(T))
    spiked = np.where(np.arange(len(T)) == 3, wild, Y[0].astype(dtype))[1:]

    def results(y):
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", mf.FitWarning)
            if options is None:
                post = mf.posterior(FORMULA, T, y, P0, dtype=dtype, device=device, **KNOWN)
                return post.success, np.hstack([post.mean, post.std])
            fit = mf.curve_fit(FORMULA, T, y, P0, dtype=dtype, device=device, **options)
            fit.derive("a/k"), fit.predict(T, return_std=True), fit.aic
            return fit.success, fit.params

    success, values = results(np.vstack([Y.astype(dtype), wild, spiked]))
    usual = results(np.resize(Y.astype(dtype), (len(success), len(T))))[1]
    assert success[: len(Y)].all()
    assert np.isfinite(values[success]).all()
    np.testing.assert_array_equal(values[: len(Y)], usual[: len(Y)])


@pytest.mark.filterwarnings("ignore::manyfit.SlowModelWarning")
@pytest.mark.parametrize("options", OPTIONS)
def test_curves_without_points_have_too_few(options):
    options = {**options, "noise_covariance": np.eye(0)} if "noise_covariance" in options else options
    with pytest.warns(mf.FitWarning, match="12 TOO_FEW_POINTS"):
        mf.curve_fit(FORMULA, T[:0], Y[:, :0], P0, **options)
