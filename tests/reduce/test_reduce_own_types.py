"""`map_reduce` compares in each array's own type, keeps 64-bit integers exact, and drops no labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf

NOW = 1_700_000_000_000_000_000
ONES = np.ones(2)


def each(function, *arrays, **options):
    """The function's values, as the sums of slices of one."""
    return np.asarray(mf.map_reduce(function, *arrays, axis=(), **options))


def packed(*truths):
    """Several comparisons in one kernel."""
    return sum(np.where(truth, 2.0**k, 0.0) for k, truth in enumerate(truths))


def without_missing(p, w):
    return np.where(p == -999.9, 0, p * w)


def test_a_float32_marker_is_found_beside_float64(device):
    p = np.array([1, -999.9], np.float32)
    found = mf.map_reduce(without_missing, p, ONES, device=device)
    assert (found, found.dtype) == (1, np.float64)
    assert mf.map_reduce(lambda p: without_missing(p, ONES), p, device=device) == 1


def comparisons(p, w):
    return packed(
        *(p == 0.1, p != -999.9, p > 0.3, p <= 0.7, p * 2 == 0.2, p * 0.1 + 0.3 >= 0.33, abs(p) / 3 < 0.1),
        *(np.clip(p, 0.1, 0.7) == p, np.where(p < 0, 0.3, p) == 0.3, np.sign(p - 0.7) > 0, p == 1.00048828125001),
        *(p * w == 0.1, p == np.float64(0.1), p == np.float32(0.1), p == 2049, p > 1e-50),
    )


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["f4", ">f2"])
def test_comparisons_are_numpys(dtype, device):
    p = np.array([*np.arange(-20, 21) / 10, -999.9, 1.001, 2048, 0.2999, np.nan, np.inf], dtype)
    w = np.ones(len(p))
    assert_array_equal(each(comparisons, p, w, device=device), comparisons(p, w))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("given", "dtype"), [("f2", None), ("f4", "f8"), ("f8", "f4")])
def test_dtype_changes_no_comparison(given, dtype, device):
    def function(p):
        return packed(p == 0.1, p * 3 > 0.9, p > 0.7)

    p = np.array([0.1, 0.1 + 1e-10, 0.3, 0.7, 0.7 + 1e-10], given)
    assert_array_equal(each(function, p, dtype=dtype, device=device), function(p))


def test_bfloat16_is_compared_as_pytorch_does(device):
    p = pytest.importorskip("torch").arange(-20, 21).div(10).bfloat16()
    expected = packed(*(truth.numpy() for truth in (p == 0.1, p * 2 > 0.6, p <= 1.7)))
    assert_array_equal(each(lambda p: packed(p == 0.1, p * 2 > 0.6, p <= 1.7), p, device=device), expected)


def test_values_keep_the_wider_precision(device):
    def function(p):
        return np.maximum(p * 0.1 + 1000, 1000.2) + (p % 0.1) + np.isfinite(p * 1e5) + np.interp(p, [-1, 2], [3, 5])

    p = np.array([-0.1, 0.5, 1.1], np.float16)
    assert_allclose(each(function, p, dtype="f8", device=device), function(p.astype(float)), rtol=1e-14)


@pytest.mark.slow_on_pocl
def test_neighbouring_times_are_a_nanosecond_apart(device):
    t = NOW + np.arange(100)
    found = mf.map_reduce(lambda a, b: a - b, t[1:], t[:-1], op="max", device=device)
    assert (found, found.dtype) == (1, np.float64)
    for start in (NOW + 1, np.int64(NOW + 3), np.array([NOW + 7])):  # the same kernel with new numbers
        assert mf.map_reduce(lambda a: a - start, t, device=device) == (t - start).sum()  # noqa: B023
    assert mf.map_reduce(lambda a, b: a == b, t, NOW + 5, device=device) == 1


EXTREMES = {
    "i8": [-(2**63), 1 - 2**63, -NOW - 1, -3, 0, 7, NOW, NOW + 1, 2**63 - 2, 2**63 - 1],
    "u8": [0, 1, 7, 1000, NOW + 1, NOW + 2, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1],
    "u1": [0, 3, 255],
}


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("types", [("i8", "u8"), ("u1", "i8")], ids="-".join)
def test_integers_are_pythons(types, device):
    def relations(a, b):
        return packed(
            *(a < b, a == b, a >= b, a - b == 1, a + 1 > b, -a <= b, abs(a - b) < 2, np.maximum(a, b) == b),
            *(a + NOW == NOW + 3, b > 2**64 - 2, b < 2**70, 2 * a - b == a, b % 2 == 1, a % 1000 == 999),
            *(b // 10 * 10 == b, a // 7 * 7 + a % 7 == a, b // 1 == b, np.where(a > 0, a, b) - b == 0),
        )

    a, b = np.array(EXTREMES[types[0]], types[0])[:, None], np.array(EXTREMES[types[1]], types[1])
    exact = a.astype(object), b.astype(object)
    assert_array_equal(each(relations, a, b, device=device), relations(*exact))
    assert_allclose(each(np.subtract, a, b, device=device), np.subtract(*exact).astype(float), rtol=5e-16)


def test_integers_never_wrap(device):
    a = np.array([3, -(2**62), 2**63 - 1])
    assert_allclose(each(lambda p: p * p * p + p, a, device=device), a.astype(float) ** 3 + a, rtol=1e-15)
    small = np.array([1, 255], np.uint8)
    assert each(lambda p: (p + NOW) - (NOW + 2), small, device=device).tolist() == [-1, 253]


def test_integers_are_exact_in_a_float32_function(device):
    ids = np.arange(2**24, 2**24 + 4, dtype=np.int32)
    found = mf.map_reduce(lambda p: np.where(p > 2**24 + 1, p - (2**24 + 1), 0), ids, dtype="f4", device=device)
    assert (found, found.dtype) == (3, np.float32)


def test_dask_chunks_keep_their_types(device):
    da = pytest.importorskip("dask.array")
    p, t = da.from_array(np.array([1, -999.9] * 2, np.float32), 2), da.from_array(NOW + np.arange(4), 2)
    assert mf.map_reduce(without_missing, p, np.ones(4), device=device).compute() == 2
    assert mf.map_reduce(lambda p: np.where(p == -999.9, 0, p), p, op="mean", device=device).compute() == 0.5
    assert mf.map_reduce(lambda t: t - NOW, t, device=device).compute() == 6


def test_pandas_labels_must_agree(device):
    pd = pytest.importorskip("pandas")
    a, b = pd.Series([1, 2, 3], list("abc")), pd.Series([100, 0, 0], list("cba"))
    table = pd.DataFrame(np.eye(3), list("xyz"), list("abc"))
    for pair in [(a, b), (a, b[:1]), (table, b), (table.T, a), (table, table[::-1]), (a, a.reset_index(drop=True))]:
        with pytest.raises(ValueError, match=r"arrays\[0\] has the labels .* and arrays\[1\] has"):
            mf.map_reduce(np.multiply, *pair, device=device)
    with pytest.raises(ValueError, match=r"a Series that the function uses has \['c', 'b', 'a'\]"):
        mf.map_reduce(lambda p: p * b, a, device=device)
    assert mf.map_reduce(np.multiply, a, b.reindex_like(a), device=device) == 300
    assert mf.map_reduce(np.multiply, a, b.to_numpy(), device=device) == 100
    assert mf.map_reduce(np.multiply, table, a, device=device) == 6


def test_xarray_dimensions_and_coordinates_must_agree():
    xr, da = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    a = xr.DataArray(np.arange(4.0).reshape(2, 2), {"x": [10, 20]}, ("y", "x"))
    for other, message in [(a.T, "dimensions"), (a[:, 0], "dimensions"), (a[0, ::-1], "labels")]:
        with pytest.raises(ValueError, match=message):
            mf.map_reduce(np.multiply, a, other)
        with pytest.raises(ValueError, match=message):
            mf.map_reduce(lambda p, q, r: p * q * r, a, other, da.ones(2))
    assert mf.map_reduce(np.multiply, a, a[1]) == (a * a[1]).sum()
    assert mf.map_reduce(np.multiply, *xr.broadcast(a, a[:, 0])) == (a * a[:, 0]).sum()
