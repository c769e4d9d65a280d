"""Threads, processes, wild inputs and random models."""

import concurrent.futures
import gc
import multiprocessing
import os
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_expressions import A, B, X, in_a_kernel

import manyfit as mf

T = np.linspace(0, 4, 16)
Y = 100 * np.exp(-T) + np.random.default_rng(0).normal(size=(20_000, 16))


def fitted(device="cpu"):
    return mf.curve_fit("a*exp(-k*x)", T, Y, (80, 2), device=device).params


def test_many_threads_call_at_once(device):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(fitted, [device] * 16))
    for params in results:
        assert_array_equal(params, fitted(device))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_work_after_the_parent_has(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {method}")
    program = f"""
import multiprocessing, sys
sys.path.insert(0, {os.path.dirname(__file__)!r})
from test_reliability import fitted
expected = fitted()
with multiprocessing.get_context({method!r}).Pool(2) as pool:
    assert all((params == expected).all() for params in pool.map(fitted, ["cpu"] * 2))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


def test_processes_share_a_cold_cache(tmp_path):
    command = [sys.executable, "-c", "import manyfit; print(manyfit.curve_fit('a*x', [1, 2], [3, 6])['a'].round(9))"]
    environment = os.environ | {"MANYFIT_CACHE": str(tmp_path)}
    children = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [child.communicate()[0].strip() for child in children] == ["3.0"] * 4
    assert [path.suffix for path in tmp_path.iterdir()] == [".kernel"]


def test_repeated_calls_keep_no_memory():
    def calls(count):
        for _ in range(count):
            mf.curve_fit(lambda t, a, k: a * np.exp(-k * t), T, Y[:20], {"a": 80}, where=Y[:20, 0] > 100)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = calls(20)
        assert calls(1000) - before < 20_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_wild_rows_end_and_leave_their_neighbours_alone(device, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    wild = np.array([np.nan, np.inf, -np.inf, 0, limits.max, -limits.max, limits.smallest_subnormal, limits.tiny, 1])
    clean = Y[:64].astype(dtype)
    y = clean.copy()
    y[1::2] = np.where(rng.random((32, 16)) < np.linspace(0.05, 1, 32)[:, None], rng.choice(wild, (32, 16)), y[1::2])
    y[1:19:2] = wild[:, None]
    for call in (
        lambda data: mf.curve_fit(mf.models.exponential, T.astype(dtype), data, device=device),
        lambda data: mf.fit_circle(data.reshape(64, 8, 2), device=device),
    ):
        with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
            fit, expected = call(y), call(clean)
        assert_array_equal(fit.params[::2], expected.params[::2])
        assert np.isfinite(fit.params[fit.success]).all()


def random_model(seed):
    """A smooth expression whose values stay near one."""
    unary = [np.sin, np.cos, np.tanh, np.arctan, lambda v: np.exp(-(v**2)), lambda v: np.log(2 + v * v), np.negative]
    binary = [
        np.add,
        np.subtract,
        np.multiply,
        lambda p, q: p / (1.5 + q**2),
        lambda p, q: (1.2 + np.sin(p)) ** np.cos(q),
    ]

    def model(*leaves):
        rng = np.random.default_rng(seed)

        def grow(depth):
            if depth == 0:
                return [*leaves, 0.37][rng.integers(4)]
            if rng.random() < 0.35:
                return unary[rng.integers(len(unary))](grow(depth - 1))
            return binary[rng.integers(len(binary))](grow(depth - 1), grow(rng.integers(depth)))

        return grow(4) + 0 * leaves[0]

    return model


def test_random_expressions_agree_with_numpy_and_with_complex_steps(device):
    models = [random_model(seed) for seed in range(24)]
    for model, got in zip(models, in_a_kernel(device, models), strict=True):
        slopes = [model(X, A + 1e-20j, B).imag * 1e20, model(X, A, B + 1e-20j).imag * 1e20]
        assert_allclose(got[1:], [model(X, A, B), *slopes], rtol=1e-12, atol=1e-14, equal_nan=False)


def test_a_model_of_too_many_operations_is_refused():
    def endless(x, a):
        for _ in range(10**9):
            x = x * a
        return x

    with pytest.raises(ValueError, match="more than 20,000 operations"):
        mf.curve_fit(endless, T, Y[0])
