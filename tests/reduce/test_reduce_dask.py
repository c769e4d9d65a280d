"""Reductions of Dask arrays are lazy, and give what the local call gives however the array is cut."""

import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._reduce.arguments.prepare import OPERATIONS

A = np.random.default_rng(0).integers(0, 5, (9, 7)).astype(np.float32)  # with ties
A[:4, 1] = A[5, 2] = np.nan  # the first is a chunk's whole part of a column


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("chunks", "axis"), [((4, 3), 0), ((4, 3), None), ((4, 7), 1)])
def test_each_reduction_follows_numpy(operation, chunks, axis):
    options = {"ddof": 1} if operation.endswith(("var", "std")) else {}
    found = getattr(mf, operation)(da.from_array(A, chunks), axis, **options)
    expected = getattr(np, operation)(A, axis, **options)
    assert (type(found), found.shape, found.dtype) == (da.Array, expected.shape, expected.dtype)
    assert found.compute().dtype == expected.dtype
    assert_allclose(found.compute(), expected, rtol=1e-6)


def test_summarize_with_a_slice_of_nan():
    a = A.copy()
    a[:, 0] = np.nan
    found, expected = (mf.summarize(each, 0, ddof=1, keepdims=True) for each in (da.from_array(a, 2), a))
    for name, values in vars(expected).items():
        assert getattr(found, name).dtype == values.dtype
        assert_allclose(getattr(found, name).compute(), values, rtol=1e-6)
    for chunks in (2, -1):
        with pytest.raises(ValueError, match="All-NaN"):
            mf.nanargmax(da.from_array(a, chunks), 0).compute()


def test_float32_keeps_its_accuracy():
    constant = da.full((300_000, 3), 1001, dtype="f4", chunks=(70_001, 2))
    assert [f(constant, 0).compute().tolist() for f in (mf.sum, mf.mean, mf.std)] == [
        [v] * 3 for v in (300_300_000, 1001, 0)
    ]
    a = np.random.default_rng(1).normal(1e6, 1, 1000).astype("f4")
    assert_allclose(mf.var(da.from_array(a, 7)).compute(), a.var(dtype=float), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["u1", "?", "f2", "c8"])
def test_other_types(dtype):
    a = (np.arange(63).reshape(9, 7) * 4).astype(dtype)
    for name in ("sum", "mean", "nanmean") + ("argmax", "min") * (dtype != "c8"):
        found, expected = getattr(mf, name)(da.from_array(a, 4), 0).compute(), getattr(mf, name)(a, 0)
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("op", ["sum", "nanmean", "nanargmax", "nanstd"])
def test_map_reduce_broadcasts(op):
    row = np.arange(7, dtype="f4")
    found = mf.map_reduce(lambda p, q, s: s * (q - p) ** 2, row, da.from_array(A, (4, 3)), 2.0, axis=1, op=op)
    assert_allclose(found.compute(), getattr(np, op)(2 * (A - row) ** 2, axis=1), rtol=1e-6)


def test_empty_arrays_and_chunks():
    assert_array_equal(mf.sum(da.zeros((0, 3), chunks=2), 0).compute(), [0, 0, 0])
    assert mf.argmax(da.from_array(np.arange(5.0), ((2, 0, 3),))).compute() == 4
    with warnings.catch_warnings(action="error"):
        assert np.isnan(mf.mean(da.zeros((0, 3), chunks=2), 0).compute()).all()


def test_nothing_is_read_early_and_mistakes_are_found_early():
    def fail(block):
        raise AssertionError("a chunk was computed")

    a = da.ones((6, 4), chunks=2).map_blocks(fail, meta=np.empty((0, 0)))
    assert mf.var(a, 0).shape == (4,)
    with pytest.raises(np.exceptions.AxisError):
        mf.sum(a, 2)
    with pytest.raises(ValueError, match="cannot capture an array"):
        mf.map_reduce(lambda p: p * np.arange(4), a)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        mf.sum(a[a[:, 0] > 0])
    with pytest.raises(TypeError, match="masked"):
        mf.sum(da.ma.masked_invalid(da.from_array(A, 4))).compute()
