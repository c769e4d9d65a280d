"""Reductions agree with NumPy over shapes, axes, strides and types, in every plan, and repeat bit for bit."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from devices import quick_only
from reduce_reference import OPERATIONS, check, check_random_case, forced, random_values

import manyfit as mf
from manyfit._backends import find, threads

EAGER = {"least_bytes": 64, "groups_across": 64, "groups_along": 64}  # splits whatever it can


def affordable(device, quick, everything):
    """An OpenCL CPU driver takes a second over each kernel."""
    return quick if device.startswith("opencl") and "not a GPU" in find(device).description else everything


@pytest.mark.parametrize("batch", quick_only(range(8), 0, 1, 2))
def test_random_arrays_agree_with_numpy(device, batch):
    for seed in range(16 * batch, 16 * batch + affordable(device, 2, 16)):
        check_random_case(seed, device)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(8, 40))
def test_more_random_arrays_agree_with_numpy_in_every_plan(device, batch):
    limits = {"elements": 20_000, "upload_bytes": 30_000, "slots": 3, "scratch_bytes": 2**15}
    with forced(EAGER if batch % 2 else None, **limits if batch % 4 > 1 else {}):
        for seed in range(16 * batch, 16 * batch + 16):
            check_random_case(seed, device)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_operation_handles_nan_infinity_and_ties(operation):
    a = random_values(np.random.default_rng(0), (70, 40), "f4")
    a[[3, 50], 1], a[0, 2], a[69, 3], a[[5, 9], 4], a[:, 5] = np.nan, np.nan, np.inf, (np.inf, -np.inf), -np.inf
    for axis in (0, 1, None):
        check(operation, a, axis, "cpu")


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("axis", [0, 1])
def test_lengths_around_every_boundary(device, axis):
    """Ones make each lost or repeated value count, and the maximum stands last."""
    lengths = affordable(
        device, [8191, 8193, 70_001], [n + k for n in (8, 32, 128, 256, 1024, 8192, 2**17) for k in (-1, 0, 1)]
    )
    for n in lengths:
        a = np.ones((n, 3) if axis == 0 else (3, n), np.float32)
        assert mf.sum(a, axis, device=device).tolist() == [n] * 3
        np.moveaxis(a, axis, 0)[-1] = 2
        assert mf.argmax(a, axis, device=device).tolist() == [n - 1] * 3


def test_every_width_of_a_table(device):
    for width in affordable(
        device, [100, 260, 1028], [2, 5, 6, 15, 17, 100, 255, 256, 257, 260, 1023, 1028, 2049, 4100]
    ):
        check("sum", random_values(np.random.default_rng(width), (2**18 // width + 1, width), "f4"), 0, device)


@pytest.mark.parametrize("block", [2, 16])
def test_the_blocks_of_other_processors(block):
    with forced({"block": block}):
        for seed in range(8):
            check_random_case(seed, "cpu")


@pytest.mark.slow_on_pocl
def test_every_alignment_of_rows_on_the_device(device):
    a = mf.to_device(random_values(np.random.default_rng(1), (5, 1003), "u1"), device)
    for start in range(17):
        check("argmin", a[:, start:], 1, device)


@pytest.mark.slow_on_pocl
def test_ties_go_to_the_first_in_c_order_whatever_the_memory_order(device):
    a = np.zeros((300, 40), np.float32, order="F")
    a[200, 3] = a[7, 30] = 1
    assert mf.argmax(a, device=device) == 7 * 40 + 30
    assert mf.argmax(a[::-1], device=device) == 99 * 40 + 3


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("operation", "axis"), [("nanvar", 0), ("argmax", (0, 2)), ("sum", 2)])
def test_data_cut_into_many_pieces(device, operation, axis):
    a = random_values(np.random.default_rng(2), (96, 6, 64), "f4")
    with forced(elements=6 * 64 * 16, upload_bytes=6 * 64 * 64, slots=3):
        check(operation, a, axis, device)
        check(operation, mf.to_device(a, device), axis, device)


def test_pieces_shrink_until_their_states_fit():
    a = random_values(np.random.default_rng(3), (4,) * 8, "f8")
    with forced(scratch_bytes=4096):
        check("var", a, (0, 2, 4, 6), "cpu")


def test_runs_give_the_same_bits(device):
    a = np.random.default_rng(4).normal(size=(30_000, 100)).astype(np.float32)
    assert len({mf.sum(a, 0, device=device).tobytes() for _ in range(4)}) == 1


@pytest.mark.parametrize("axis", [0, 1, None])
def test_thread_counts_give_the_same_bits(monkeypatch, axis):
    a = np.random.default_rng(5).normal(size=(60_000, 100)).astype(np.float32)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: 8)
    seen = set()
    for count in (1, 2, 7):
        monkeypatch.setenv("MANYFIT_THREADS", str(count))
        assert threads.thread_count() == count
        seen.add(mf.sum(a, axis, device="cpu").tobytes() + mf.var(a, axis, device="cpu").tobytes())
    assert len(seen) == 1


@pytest.mark.slow_on_pocl
def test_threads_that_call_at_once_keep_their_results_apart(device):
    def totals(k):
        a = mf.to_device(np.full((30_000, 100), k, np.float32), device)
        return {value for result in [mf.sum(a, 0) for _ in range(20)] for value in np.asarray(result).tolist()}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(totals, range(4))) == [{30_000 * k} for k in range(4)]
