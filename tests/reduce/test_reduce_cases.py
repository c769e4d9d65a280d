"""Inputs that other tools have got wrong, and accuracy where float32 is tempted to drift."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from devices import device_names
from reduce_reference import check, forced

import manyfit as mf
from manyfit._backends import find

nan, inf = np.nan, np.inf


@pytest.mark.slow_on_pocl
def test_float32_does_not_drift(device):
    a = np.full((300_000, 3), 1001, np.float32)
    assert mf.sum(a, 0, device=device).tolist() == [300_300_000] * 3
    assert mf.mean(a, 0, device=device).tolist() == [1001] * 3
    assert mf.std(a, 0, device=device).tolist() == [0] * 3


@pytest.mark.parametrize(
    "device", [pytest.param(n, marks=[pytest.mark.slow] * ("opencl" in n)) for n in device_names()]
)
def test_more_values_than_32_bits_count(device):
    a = np.broadcast_to(np.array([1, 2, 3], np.uint8), (715_827_883, 3))
    assert mf.sum(a, 0, device=device).tolist() == [715_827_883, 1_431_655_766, 2_147_483_649]


@pytest.mark.slow
def test_offsets_and_indices_past_32_bits(device):
    a = np.tile(np.array([1, 2, 3], np.uint8), 715_827_883).reshape(-1, 3)
    places = [a] + ([mf.to_device(a, device)] if a.nbytes < find(device)._largest_buffer and device != "cpu" else [])
    for held in places:
        assert np.asarray(mf.sum(held, 0, device=device)).tolist() == [715_827_883, 1_431_655_766, 2_147_483_649]
    a[-1, -1] = 9
    assert mf.argmax(a, device=device) == 2**31
    summary = mf.summarize(a, device=device)
    assert (summary.count, summary.min, summary.max) == (2**31 + 1, 1, 9)
    np.testing.assert_allclose([summary.mean, summary.var], [2, 2 / 3], rtol=1e-7)


def test_nan_and_infinity(device):
    a = np.array([[2, nan, nan, -inf], [nan, nan, 4, -inf], [7, nan, inf, -inf]])
    np.testing.assert_array_equal(mf.max(a, 0, device=device), [nan, nan, nan, -inf])
    np.testing.assert_array_equal(mf.min(a, 0, device=device), [nan, nan, nan, -inf])
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        np.testing.assert_array_equal(mf.nanmax(a, 0, device=device), [7, nan, inf, -inf])
    assert mf.argmax(a, 0, device=device).tolist() == [1, 0, 0, 0]


def test_an_infinite_sum_survives_its_compensation(device):
    a = np.ones((300_000, 3), np.float32)
    a[5, 0], a[[5, -5], 1], a[:, 2] = inf, (inf, -inf), 3e38
    np.testing.assert_array_equal(mf.sum(a, 0, device=device), [inf, nan, inf])
    np.testing.assert_array_equal(mf.mean(a, 0, device=device)[:2], [inf, nan])


def test_an_empty_axis(device):
    a = np.empty((0, 3))
    assert mf.sum(a, 0, device=device).tolist() == [0, 0, 0]
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        np.testing.assert_array_equal(mf.mean(a, 0, device=device), [nan] * 3)
    with pytest.raises(ValueError, match=r"max needs a value.*\(0, 3\)"):
        mf.max(a, 0, device=device)
    assert mf.max(a, 1, device=device).shape == (0,)


def test_big_endian(device):
    assert mf.sum(np.array([[1.5, -2], [2.25, 8]], ">f4"), 0, device=device).tolist() == [3.75, 6]


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("shape", "axis"), [((300_000, 3), 0), ((3, 300_000), 1), ((1000, 3), 1)])
def test_variance_is_stable_far_from_zero(device, shape, axis):
    a = np.random.default_rng(0).normal(1e6, 1, shape).astype(np.float32)
    np.testing.assert_allclose(mf.std(a, axis, device=device), a.std(axis, np.float64), rtol=5e-7)


def test_variance_is_stable_after_an_outlier_and_near_overflow(device):
    a = np.random.default_rng(1).normal(1e6, 1, (300_000, 3)).astype(np.float32)
    a[0, 0], a[:, 1], a[:, 2] = 0, 3e38, np.linspace(0, 1e6, len(a))
    check("std", a, 0, device)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2"])
def test_the_variance_of_small_integers_is_exact_at_their_limits(device, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = np.full((300_000, 3), most, dtype)
    a[7, 1], a[::2, 2] = most - 1, least
    expected = [0, 299_999 / 300_000**2, (most - least) ** 2 / 4]
    np.testing.assert_allclose(mf.var(a, 0, device=device), expected, rtol=3e-16)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("shape", "axis"), [((1501, 9), 0), ((9, 1501), 1), ((9, 3), 1)])
def test_a_wild_slice_changes_no_bit_of_its_neighbours(device, shape, axis):
    tame = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    wild = tame.copy()
    slices = np.moveaxis(wild, axis, 1)
    slices[1, ::2], slices[3, :2], slices[5], slices[7, ::2] = nan, (inf, -inf), 1e-42, -3e38
    for reduce in (mf.sum, mf.std):
        before, after = (reduce(a, axis, device=device) for a in (tame, wild))
        np.testing.assert_array_equal(after[::2], before[::2])
        assert np.isnan(after[[1, 3]]).all()
        assert after[5] == (np.float32(1e-42) * shape[axis] if reduce is mf.sum else 0)
        assert not np.isfinite(after[7])


def test_float32_is_accurate_on_a_device_without_float64(device, monkeypatch):
    place = find(device)
    monkeypatch.setattr(place, "_target", dataclasses.replace(place._target, has_float64=False))
    a = np.random.default_rng(2).normal(1e6, 1, (300_000, 3)).astype(np.float32)
    place._programs.cache_clear()  # building a kernel that holds a float64 now fails
    with forced():
        for operation in ("sum", "mean", "std"):
            check(operation, a, 0, device)
        with pytest.raises(mf.DeviceError, match="no float64"):
            mf.sum(a.astype(float), device=device)


def test_every_float16_result_is_rounded_to_nearest_even(device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore", over="ignore"):
        exact = halves.astype(np.float32)
        between = (exact + np.roll(exact, 1)) / 2
        a = np.concatenate(
            [exact, between, np.nextafter(between, 0), np.nextafter(between, inf), [65519.99, 65520, 1e9]], dtype="f4"
        )
        np.testing.assert_array_equal(mf.sum(a, (), dtype="f2", device=device), a.astype(np.float16))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mapped_file_is_read_in_pieces_and_never_copied(device, tmp_path, order):
    a = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (80_000, 100), fortran_order=order == "F")
    a[:] = np.arange(100)
    a = np.load(tmp_path / "a.npy", mmap_mode="r")
    with forced(upload_bytes=2**20):
        mf.sum(a, 0, device=device)
        tracemalloc.start()
        total = mf.sum(a, 0, device=device)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert total.tolist() == [80_000 * k for k in range(100)]
    assert peak < a.nbytes / 8
