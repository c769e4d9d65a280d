"""Arguments, result types, missing values, other libraries' arrays, `summarize` and `map_reduce`."""

import numpy as np
import pytest
from libraries import LIBRARIES, to_library
from reduce_reference import assert_agrees, check, random_values

import manyfit as mf
from manyfit._arrays import to_numpy

nan = np.nan


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f8"])
def test_result_types_follow_numpy(dtype):
    a = random_values(np.random.default_rng(0), (5, 3), dtype)
    for operation in ("sum", "mean", "std", "min", "argmax"):
        check(operation, a, 0, "cpu")


@pytest.mark.parametrize(
    ("operation", "given", "dtype"),
    [("sum", "i2", "i1"), ("sum", "f4", "i4"), ("sum", "u1", "f4"), ("nanmean", "f2", "f8"), ("var", "f4", "f8"),
     ("sum", "c8", "c16"), ("nansum", ">c16", None)],
)  # fmt: skip
def test_dtype_sets_the_sum_and_the_result(operation, given, dtype):
    check(operation, random_values(np.random.default_rng(1), (200, 3), given), 0, "cpu", dtype=dtype)


def test_a_complex_number_is_missing_if_either_part_is(device):
    a = np.array([1 + 2j, complex(nan, 5), complex(7, nan), 3 + 4j], np.complex64)
    assert mf.nanmean(a, device=device) == 2 + 3j


@pytest.mark.parametrize("ddof", [1, 1.5, np.int64(2), 4, 5])
def test_ddof(ddof):
    a = np.array([[1, 2, 4, 8], [3, nan, 5, 9.0]])
    check("var", a, 1, "cpu", ddof=ddof)
    check("nanstd", a, 1, "cpu", ddof=ddof)


def test_scalars_lists_and_no_axes():
    assert type(mf.sum([[1, 2], [3, 4]])) is np.int64
    assert (mf.sum(2.5), mf.argmax(7), mf.var(3)) == (2.5, 0, 0)
    assert mf.max([[1, 2], [3, 4]], ()).tolist() == [[1, 2], [3, 4]]
    assert mf.sum([[1, 2], [3, 4]], np.int8(-1), keepdims=True).tolist() == [[3], [7]]


def test_a_repeated_call_notices_all_that_changed():
    a = np.arange(36, dtype=np.float32).reshape(6, 6)
    for _ in range(2):
        for array in (a, a + 1, a.T, a.view(np.int32), a.astype(">f4"), a[::-1]):
            for options in ({}, {"ddof": 1}, {"keepdims": True}):
                check("var", array, 0, None, **options)


def test_a_repeated_call_still_obeys_the_environment(monkeypatch):
    mf.sum(np.ones(3))
    monkeypatch.setenv("MANYFIT_DEVICE", "abacus")
    with pytest.raises(ValueError, match="MANYFIT_DEVICE"):
        mf.sum(np.ones(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [(lambda: mf.nanmean([[nan, 1]], 0), "Mean of empty"), (lambda: mf.nanmin([nan]), "All-NaN"),
     (lambda: mf.var(np.ones(1), ddof=1), "Degrees of freedom"), (lambda: mf.nanstd([1, nan], ddof=1), "Degrees of")],
)  # fmt: skip
def test_too_few_values_warn_at_the_callers_line_every_time(call, message):
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=message) as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]


def test_nanargmax_refuses_a_slice_of_nan_and_never_points_at_one(device):
    a = mf.to_device(np.array([[nan, nan], [-np.inf, nan]]), device)
    with pytest.raises(ValueError, match=r"All-NaN slice encountered at \(1,\)"):
        mf.nanargmax(a, 0)
    assert np.asarray(mf.nanargmax(a[:, :1], 0)).tolist() == [1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: mf.sum(a, 2), ValueError, r"\(2, 3\).*axis 2 is out of bounds"),
        (lambda a: mf.sum(a, (0, -2)), ValueError, "names an axis twice"),
        (lambda a: mf.sum(a, 1.0), TypeError, "axis must be"),
        (lambda a: mf.sum(a, True), TypeError, "axis must be"),
        (lambda a: mf.sum(a, np.array([0, 1])), TypeError, "axis must be"),
        (lambda a: mf.sum(a, dtype="nonsense"), TypeError, "dtype is 'nonsense'"),
        (lambda a: mf.sum(a, dtype=object), TypeError, "dtype is object"),
        (lambda a: mf.mean(a, dtype=int), TypeError, "cannot hold a mean"),
        (lambda a: mf.sum(a * 1j, dtype=float), TypeError, "both must be complex"),
        (lambda a: mf.max(a * 1j), TypeError, "max takes real numbers"),
        (lambda a: mf.var(a, ddof="1"), TypeError, "ddof must be"),
        (lambda a: mf.var(a, ddof=nan), TypeError, "ddof must be"),
        (lambda a: mf.sum(["a"]), TypeError, "a must hold numbers"),
        (lambda a: mf.map_reduce(a, a), TypeError, "takes a function first"),
        (lambda a: mf.map_reduce(np.square), TypeError, "needs an array"),
        (lambda a: mf.map_reduce(np.square, a, op="median"), ValueError, "op is 'median'"),
        (lambda a: mf.map_reduce(np.square, a, ddof=1), ValueError, "ddof is 1"),
        (lambda a: mf.map_reduce(np.add, a, a.T), ValueError, r"\(2, 3\), \(3, 2\) do not broadcast"),
        (lambda a: mf.map_reduce(np.abs, a * 1j), TypeError, "real and imaginary parts"),
        (lambda a: mf.map_reduce(lambda p: p - p.mean(), a), TypeError, "mixes points"),
        (lambda a: mf.map_reduce(lambda p: p.reshape(3, 2), a), TypeError, "reshapes"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))


@pytest.mark.parametrize("operation", ["sum", "mean", "var", "max", "argmin"])
def test_masked_values_are_left_out_and_a_slice_of_them_is_masked(operation):
    a = np.ma.masked_less(random_values(np.random.default_rng(2), (50, 20), "i2"), 0)
    a[:, 3] = np.ma.masked
    got = getattr(mf, operation)(a, 0)
    assert got.mask.tolist() == [column == 3 for column in range(20)]
    np.testing.assert_allclose(got.compressed(), np.delete(np.asarray(getattr(a, operation)(0)), 3), rtol=1e-14)
    assert getattr(mf, operation)(a[:, 3]) is np.ma.masked


@pytest.mark.parametrize("library", LIBRARIES)
def test_results_are_of_the_inputs_kind_and_on_its_device(device, library):
    values = np.random.default_rng(3).random((30_000, 100), np.float32)
    a = to_library(values, library, device)
    for where in (None, None, device, "cpu"):
        total = mf.sum(a, 0, device=where)
        assert (type(total), total.device) == (type(a), a.device)
        assert_agrees(total, "sum", values, 0)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_work_is_ordered_on_the_callers_stream(device, library):
    if not device.startswith("cuda"):
        pytest.skip("only CUDA has streams")
    a, module = to_library(np.ones((300_000, 100), np.float32), library, device), pytest.importorskip(library)
    to_numpy(a[0])
    stream = module.cuda.Stream() if library == "torch" else module.cuda.Stream(non_blocking=True)
    with module.cuda.stream(stream) if library == "torch" else stream:
        totals = [mf.sum(a * k, 0) + 0 for k in range(20)]
    stream.synchronize()
    assert [set(to_numpy(total).tolist()) for total in totals] == [{300_000 * k} for k in range(20)]


def test_tensors_of_bfloat16_with_history_or_a_lazy_sign(device):
    a = to_library(np.arange(4, dtype=np.float32), "torch", device)
    z = (a * 1j).conj()
    for _ in range(2):
        assert mf.sum(a.bfloat16().requires_grad_()).item() == 6
        assert (mf.sum(z.conj().imag).item(), mf.sum(z.imag).item(), mf.sum(z).item()) == (6, -6, -6j)


@pytest.mark.slow_on_pocl
def test_summarize_leaves_nan_out(device):
    a = random_values(np.random.default_rng(4), (3000, 100), "f4")
    a[a > 1], a[:, 1], a[0, 2] = nan, nan, np.inf
    summary = mf.summarize(a, axis=0, ddof=1, device=device)
    assert summary.count.tolist() == (~np.isnan(a)).sum(0).tolist()
    for name in ("mean", "var", "min", "max"):
        assert_agrees(getattr(summary, name), f"nan{name}", a, 0, **{"ddof": 1} if name == "var" else {})


def test_summarize_of_integers_masks_and_nothing():
    summary = mf.summarize(np.ma.masked_equal([[2**62 + 1, 0], [2**62 + 3, 0]], 0), 0)
    assert (summary.count.tolist(), summary.min.tolist(), summary.mean.tolist()) == (
        [2, 0],
        [2**62 + 1, None],
        [2**62, None],
    )
    np.testing.assert_array_equal(list(vars(mf.summarize([])).values()), [0, nan, nan, nan, nan])


def test_map_reduce_broadcasts(device):
    points, centres = np.split(np.random.default_rng(5).random((500, 3), np.float32), [470])
    got = mf.map_reduce(lambda p, q: (p - q) ** 2, points[:, None], centres, axis=-1, device=device)
    assert_agrees(got, "sum", (points[:, None] - centres) ** 2, -1)


def test_map_reduce_takes_numbers_and_captured_arrays_afresh(device):
    a = mf.to_device(np.random.default_rng(6).integers(0, 99, (3000, 100), np.uint8), device)
    for k in (1, 2):
        weights = np.arange(100.0) * k
        got = mf.map_reduce(lambda p, shift: (p - shift) * weights, a, 7 * k, axis=0, op="mean")  # noqa: B023
        assert isinstance(got, mf.DeviceArray)
        assert_agrees(got, "mean", (np.asarray(a) - 7.0 * k) * weights, 0)


def test_map_reduce_counts_truths_and_skips_what_is_missing():
    a = np.array([[1, -1, 4], [9, 16, -4]], np.float32)
    assert_agrees(mf.map_reduce(lambda p: p > 0, a, axis=1), "sum", a > 0, 1)
    assert mf.map_reduce(np.sqrt, a, axis=0, op="nanmax").tolist() == [3, 4, 2]
    assert mf.map_reduce(np.multiply, a, np.ma.masked_less([1, 2, 3], 2), axis=1).tolist() == [10, 20]
    assert mf.map_reduce(lambda p, keep: p * ~keep, a, a > 0, op="argmin") == 5
    assert mf.map_reduce(lambda p: (p + 1e9) - 1e9, a, dtype=float) == a.sum()
