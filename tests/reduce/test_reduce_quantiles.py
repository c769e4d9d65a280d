"""Medians and quantiles are NumPy's, bit for bit."""

import contextlib
import dataclasses
import itertools
import tracemalloc

import numpy as np
import pytest
from devices import on_devices
from reduce_reference import (
    DTYPES,
    SMALL_LIMITS,
    SMALL_WALKS,
    forced_walks,
    further_seeds,
    random_axes,
    random_broadcast,
    random_view,
)

import manyfit as mf
from manyfit._arrays import to_numpy
from manyfit._backends.cpu.device import CpuDevice
from manyfit._reduce.maths.order import _comparisons

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")
REAL = [dtype for dtype in DTYPES if dtype[0] != "c"]


def check_quantiles(seed, device, room=40_000):
    """Odd seeds take the plans of long slices, and go through the device in blocks."""
    rng = np.random.default_rng(seed)
    prefix, name = str(rng.choice(["", "nan"])), str(rng.choice(["median", "quantile"]))
    given, a = random_view(rng, REAL, device, room, gaps=0.3 * bool(prefix))
    options = {"axis": random_axes(rng, a.ndim), "keepdims": bool(rng.random() < 0.2)}
    q = [[rng.random(), 0.0, 1.0, [0.25, 0.5, 1], rng.random(2)][rng.integers(5)]] * (name == "quantile")
    where = rng.random(random_broadcast(rng, a.shape)) < 0.7 if rng.random() < 0.25 else True
    with forced_walks(SMALL_LIMITS, **SMALL_WALKS) if seed % 2 else contextlib.nullcontext():
        got = to_numpy(getattr(mf, prefix + name)(given, *q, where=where, device=device, **options))
    # NumPy's differences of integers wrap, and it rounds float16 at each step.
    values = np.where(where, a.astype(np.promote_types(a.dtype, "f4") if a.dtype.kind == "f" else float), np.nan)
    expected = getattr(np, ("nan" if where is not True else prefix) + name)(values, *q, **options)
    if not prefix:
        expected = np.where(np.any(np.isnan(a) & where, **options), np.nan, expected)
    dtype = float if a.dtype.kind != "f" or np.ndim(q) > 1 else a.dtype.newbyteorder("=")
    np.testing.assert_array_equal(got, np.asarray(expected, dtype), strict=True)


@pytest.mark.parametrize(("device", "seed"), on_devices(range(6)))
def test_any_array(device, seed):
    check_quantiles(seed, device)


@pytest.mark.slow
@pytest.mark.parametrize(("device", "seed"), further_seeds(6, 200))
def test_many_more_arrays(device, seed):
    check_quantiles(seed, device, 300_000 if seed % 4 == 0 else 40_000)


def test_the_network_sorts_all_zeros_and_ones():
    for length in range(1, 14):
        rows = np.array(list(itertools.product([0, 1], repeat=length)))
        for i, j in _comparisons(length):
            rows[:, [i, j]] = np.sort(rows[:, [i, j]])
        assert (np.diff(rows) >= 0).all()


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("copies", [1, 21, 20_001])
def test_extreme_values_and_slices_without_any(device, copies):
    big, tiny = np.finfo("f4").max, np.finfo("f4").smallest_subnormal
    rows = [[-np.inf, 1, np.inf, np.inf], [big] * 4, [-big, -big, big, big], [0, tiny, 3 * tiny, 1], [np.nan] * 4]
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        found = mf.nanmedian(np.tile(np.array(rows, "f4"), copies), 1, device=device)
    np.testing.assert_array_equal(found, np.array([np.inf, big, 0, 2 * tiny, np.nan], "f4"))


def test_masked_and_empty_arrays():
    a = np.ma.masked_array([[1.0, 9, 3], [4, 5, 6]], [[0, 1, 0], [1, 1, 1]])
    assert mf.median(a, 1).tolist() == [2, None]
    with pytest.warns(RuntimeWarning):
        assert np.isnan(mf.median(np.zeros((2, 0)), 1)).all()
    assert mf.quantile(np.zeros((0, 3)), [[0.1], [0.2]], 1).shape == (2, 1, 0)
    assert mf.quantile(np.ones(3), []).shape == (0,)


def test_a_repeated_call_sees_new_values_and_quantiles():
    for a, q in itertools.product([np.arange(9.0), np.arange(9.0) ** 2], [0.25, 0.25, 0.75]):
        assert mf.quantile(a, q) == np.quantile(a, q)


def test_the_input_is_not_copied():
    a = np.random.default_rng(0).random(2_000_001, np.float32)
    mf.nanmedian(a[1:], device="cpu")
    tracemalloc.start()
    found, (_, peak) = mf.nanmedian(a, device="cpu"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == np.median(a)
    assert peak < a.nbytes / 10


@pytest.mark.parametrize(
    ("q", "message"),
    [(95, "Divide percentages"), ([0.5, np.nan], "q holds nan"), (-0.1, "between 0 and 1"), ("half", "hold numbers")],
)
def test_wrong_quantiles(q, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mf.quantile(np.ones(3), q)


@pytest.mark.slow
def test_a_device_without_float64_finds_the_same_ranks():
    cpu = CpuDevice()
    cpu._target = cpu._queue().target = dataclasses.replace(cpu._target, has_float64=False)
    for length in 9, 500, 2**24 + 3:
        a = np.random.default_rng(0).permutation(length).astype("f4") - length // 2
        for q in 0, 0.3, 0.5, 1:
            np.testing.assert_allclose(mf.quantile(a, q, device=cpu), np.quantile(a, q), rtol=2e-7)


@pytest.mark.slow
def test_a_slice_longer_than_32_bits_count():
    a = np.zeros(2**32 + 11, "u1")
    a[-3:] = 7, 9, 8
    assert mf.quantile(a, [0.5, 1], device="cpu").tolist() == [0, 9]
