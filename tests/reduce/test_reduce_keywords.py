"""`where`, `weights` and `reduce_by`, beside NumPy and pandas."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from devices import on_devices
from long_double import needs_more_digits_than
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

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty|Degrees of freedom|All-NaN")
MOMENTS = ["sum", "mean", "var", "std"]


def textbook(operation, a, axis, where=True, weights=1, ddof=0):
    """In long double, with the size that its rounding errors are measured by."""
    name = operation.removeprefix("nan")
    a = a.astype(float) if a.dtype.kind in "biu" and name in MOMENTS else a  # as in NumPy, it is rounded first
    needs_more_digits_than(a.dtype)
    x, w, where = np.broadcast_arrays(
        a.astype(np.clongdouble if a.dtype.kind == "c" else np.longdouble), weights, where
    )
    where = where & ~(np.isnan(x) | np.isnan(w)) if name != operation else where
    along, w = {"axis": axis, "where": where, "keepdims": True}, w.astype(np.longdouble)
    with np.errstate(all="ignore"):
        count = np.sum(w, **along)
        if name in ("min", "max"):
            extreme = getattr(np, name)(x, initial=np.inf if name == "min" else -np.inf, **along)
            return np.where(count > 0, extreme, np.nan), 0
        total, size = np.sum(w * x, **along), np.sum(abs(w * x), **along)
        if name in ("sum", "mean"):
            return (total, size) if name == "sum" else (total / count, size / count)
        variance = np.where(count > ddof, np.sum(w * (x - total / count) ** 2, **along) / (count - ddof), np.nan)
        size = 8 * variance * count / (count - ddof) + (size / count * 1e-10) ** 2
        return (variance, size) if name == "var" else (np.sqrt(variance), np.sqrt(8 * size))


def assert_close(got, expected, size):
    assert got.shape == expected.shape
    limits = np.finfo(got.dtype if got.dtype.kind in "fc" else float)
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(expected.astype(np.promote_types(got.dtype, limits.dtype)))
        np.testing.assert_array_equal(np.isfinite(got), is_finite)
        ulps = abs(got - expected) / (limits.eps * size + limits.smallest_subnormal)
    assert ulps[is_finite].max(initial=0) <= 4


def random_call(rng, device, names, room):
    operation = str(rng.choice(["", "nan"])) + (name := str(rng.choice(names)))
    dtypes = [each for each in DTYPES if each[0] != "c" or name in ("sum", "mean")]
    dtypes = [each for each in dtypes if each[1:] != "8" or each[0] in "fc" or name != "sum"]  # which would wrap
    given, a = random_view(rng, dtypes, device, room, gaps=0.2 * (name != operation))
    options = {"ddof": int(rng.integers(2))} if name in ("var", "std") else {}
    if rng.random() < 0.5 and (a.dtype.kind in "fc" or name not in ("min", "max")):
        options["where"] = rng.random(random_broadcast(rng, a.shape)) < 0.7
    if rng.random() < 0.6 and name in MOMENTS:
        weights = rng.integers(0, 9, random_broadcast(rng, a.shape))
        options["weights"] = (
            weights.astype("u1") if rng.random() < 0.3 else (weights / 4).astype(rng.choice(["f4", "f8"]))
        )
    return operation, given, a, options


def check_keywords(seed, device, room=40_000):
    rng = np.random.default_rng(seed)
    operation, given, a, options = random_call(rng, device, [*MOMENTS, "min", "max"], room)
    axis = random_axes(rng, a.ndim)
    if options.keys().isdisjoint(["where", "weights"]):
        options["where"] = np.ones(a.shape[-1], bool)
    got = to_numpy(getattr(mf, operation)(given, axis, keepdims=True, device=device, **options))
    product = np.ones(2, a.dtype) * np.ones(2, options["weights"].dtype if "weights" in options else a.dtype)
    assert got.dtype == getattr(np, operation)(product).dtype
    assert_close(got, *textbook(operation, a, axis, **options))


def check_groups(seed, device, room=40_000):
    """Odd seeds take the plans of long groups, and go through the device in blocks."""
    rng = np.random.default_rng(seed)
    operation, given, a, options = random_call(rng, device, [*MOMENTS, "min", "max", "median", "quantile"], room)
    axis = int(rng.integers(a.ndim))
    groups = (rng.random(a.shape[axis]) ** 3 * rng.choice([1, 3, 30])).astype(int) * 7 - 9
    groups = np.sort(groups) if rng.random() < 0.3 else groups
    q = {"q": [0.3, 0.9]} if "quantile" in operation else {}
    with forced_walks(SMALL_LIMITS, **SMALL_WALKS) if seed % 2 else contextlib.nullcontext():
        labels, got = mf.reduce_by(given, groups, axis=axis, op=operation, device=device, **options, **q)
    assert labels.tolist() == sorted(set(groups))
    for k, label in enumerate(labels):
        own = {
            n: np.broadcast_to(v, a.shape).compress(groups == label, axis) if np.ndim(v) else v
            for n, v in options.items()
        }
        part, found = a.compress(groups == label, axis), to_numpy(got).take([k], axis + bool(q))
        if q or "median" in operation:
            where, wide = own.get("where", True), part.astype(float)
            expected = np.nanquantile(np.where(where, wide, np.nan), q.get("q", 0.5), axis, keepdims=True)
            is_spoilt = np.any(np.isnan(wide) & where, axis, keepdims=True) & (not operation.startswith("nan"))
            size = np.nanmax(abs(wide), initial=0) * (
                np.finfo(a.dtype).eps / np.finfo(found.dtype).eps if a.dtype.kind == "f" else 1
            )
            assert_close(found, np.where(is_spoilt, np.nan, expected), size)
        else:
            assert_close(found, *textbook(operation, part, axis, **own))


@pytest.mark.parametrize(("device", "seed"), on_devices(range(4)))
@pytest.mark.parametrize("check", [check_keywords, check_groups])
def test_any_array(device, check, seed):
    check(seed, device)


@pytest.mark.slow
@pytest.mark.parametrize(("device", "seed"), further_seeds(4, 150))
@pytest.mark.parametrize("check", [check_keywords, check_groups])
def test_many_more_arrays(device, check, seed):
    check(seed, device, 300_000 if seed % 4 == 0 else 40_000)


def test_weights_go_along_the_axis_and_are_frequencies():
    a, counts = np.random.default_rng(0).random((4, 4)), np.array([3, 0, 1, 2])
    np.testing.assert_allclose(mf.var(a, 0, weights=counts, ddof=1), a.repeat(counts, 0).var(0, ddof=1), rtol=1e-14)
    np.testing.assert_allclose(mf.map_reduce(np.square, a, axis=0, op="mean", weights=counts), counts @ a**2 / 6)


@pytest.mark.slow_on_pocl
def test_float32_keeps_its_digits_beside_a_large_mean_and_an_outlier_that_hardly_counts(device):
    rng = np.random.default_rng(0)
    a, weights = rng.normal(1e6, 1, 400_000).astype("f4"), np.full(400_000, 0.1, "f4")
    a[:2], weights[:2] = (1e30, 2e6), (0, 1e-8)
    for operation in "mean", "var":
        expected, size = textbook(operation, a, 0, weights=weights)
        assert_close(getattr(mf, operation)(a, weights=weights, keepdims=True, device=device), expected, size)
        found = mf.reduce_by(a, np.zeros(len(a), "i1"), op=operation, weights=weights, device=device).values
        assert_close(found, expected, size)


def test_what_is_left_of_nothing():
    a, where = np.arange(6).reshape(2, 3), np.array([[False, True, True], [False] * 3])
    np.testing.assert_array_equal(mf.min(a * 1.0, 1, where=where), [1, np.nan])
    with pytest.warns(RuntimeWarning, match="Mean of empty"):
        assert np.isnan(mf.mean(a * 1.0, 1, where=where)[1])
    for function, message in (mf.max, r"slice at \(1,\): int64 has no NaN"), (mf.argmin, "no position"):
        with pytest.raises(ValueError, match=message):
            function(a, 1, where=where)


@pytest.mark.parametrize("op", ["mean", "median", "std"])
def test_labels_are_those_of_pandas(op):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(70_000), "n": rng.integers(-5, 50, 70_000, "i2") * 3})
    table["word"], table["rare"] = rng.choice(["b", "a", "c"], len(table)), table.n.where(table.index != 1, 30_000)
    for keys in "n", "rare", "word", ["word", "n"]:
        expected = getattr(table.groupby(keys).x, op)()
        labels, values = mf.reduce_by(table.x, table[keys], op=op, ddof=int(op == "std"))
        pd.testing.assert_series_equal(pd.Series(values, labels, name="x"), expected, rtol=1e-12)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("stray", [4, 5, -(2**63), 2**40])
def test_a_label_that_one_row_of_many_has(device, stray):
    groups = np.arange(100_001) % 5 * 2
    groups[777] = stray
    for op, a in ("mean", groups * 1.0), ("mean", np.c_[groups, groups, groups] * 1.0), ("median", groups * 1.0):
        labels, values = mf.reduce_by(a, groups, op=op, device=device)
        assert labels.tolist() == values.reshape(len(labels), -1)[:, 0].tolist() == sorted(set(groups))


def test_a_summary_of_each_group():
    labels, found = mf.reduce_by([1, np.nan, 5, 2.0], ["b", "c", "b", "a"], op="summarize")
    assert (labels.tolist(), found.count.tolist(), found.max[:2].tolist()) == (["a", "b", "c"], [1, 2, 0], [2, 5])
    assert mf.reduce_by(np.zeros((0, 2)), [], op="min").values.shape == (0, 2)


def test_labelled_arguments_are_aligned_or_refused():
    xr = pytest.importorskip("xarray")
    cube = xr.DataArray(np.random.default_rng(0).random((3, 3)), {"y": [1, 2, 3], "x": [4, 5, 6]})
    np.testing.assert_allclose(mf.mean(cube, weights=cube.y), cube.weighted(cube.y).mean())
    np.testing.assert_allclose(mf.sum(cube, 0, where=cube.T > 0.5), cube.where(cube > 0.5).sum("y"))
    frame = cube.to_pandas()
    for call, message in [
        (lambda: mf.mean(cube, weights=cube.y[::-1]), "has the labels"),
        (lambda: mf.mean(frame, 0, weights=frame[4][::-1]), "has the labels"),
        (lambda: mf.reduce_by(frame, frame[4][::-1]), "has the labels"),
        (lambda: mf.reduce_by(cube, cube.x), "groups lies along 'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: mf.sum(a, where=a), "truth values"),
        (lambda a: mf.sum(a, 0, weights=[1, 2, 3, 4]), r"or \(2,\) to go along axis 0"),
        (lambda a: mf.sum(a[0], where=a > 0), "must broadcast"),
        (lambda a: mf.var(a, weights=-a), "frequencies"),
        (lambda a: mf.sum(a, weights=a, dtype=int), "floating type"),
        (lambda a: mf.reduce_by(a, [1, 2, 3]), "one label for each of the 2"),
        (lambda a: mf.reduce_by(a, [1, None]), "no label for point 1"),
        (lambda a: mf.reduce_by(a, [1, 2], op="argmax"), "use one of"),
        (lambda a: mf.reduce_by(a, [1, 2], op="max", weights=a), "weights means nothing"),
        (lambda a: mf.reduce_by(a, [1, 2], op="quantile"), "q is missing"),
        (lambda a: mf.reduce_by(a, [1, 2], axis=None), "the one axis"),
    ],
)
def test_wrong_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones((2, 3)))


def check_lazily(operation):
    da, xr = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    rng, name = np.random.default_rng(0), operation.removeprefix("nan")
    a, groups = rng.normal(size=(40, 6)), np.sort(rng.integers(0, 5, 40))
    a[rng.random(a.shape) < 0.02] = np.nan
    options = {"where": (np.arange(40) > 11)[:, None] & (np.arange(6) > 0 - ("arg" in name))}
    options |= {"weights": rng.random(40)} if name in MOMENTS else {"q": [[0.2, 0.7]]} if name == "quantile" else {}
    calls = [lambda a: getattr(mf, operation)(a, axis=0, **options)]
    if "arg" not in name:
        calls += [lambda a: mf.reduce_by(a, groups, op=operation, **options).values]
        calls += [lambda a: mf.reduce_by(a.T, groups, axis=1, op=operation, q=options.get("q")).values]
    for call in calls:
        with warnings.catch_warnings(action="ignore"):
            expected = call(a)
        found = call(xr.DataArray(da.from_array(a, (9, 4))))
        pairs = (
            zip(vars(found).values(), vars(expected).values(), strict=True)
            if name == "summarize"
            else [(found, expected)]
        )
        for lazy, eager in pairs:
            assert isinstance(lazy, da.Array)
            assert (lazy.shape, lazy.dtype) == (eager.shape, eager.dtype)
            np.testing.assert_allclose(lazy.compute(scheduler="sync"), eager, rtol=1e-12)


def test_dask_stays_lazy_and_agrees():
    check_lazily("nanmean")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MOMENTS, "min", "max", "argmax", "median", "quantile", "summarize"])
def test_every_reduction_of_a_dask_array(name):
    for operation in {name, name if name == "summarize" else f"nan{name}"}:
        check_lazily(operation)


@pytest.mark.parametrize("axis", [(0, 1), (0, 2), (2, 1)])
def test_weights_that_np_average_would_lay_otherwise_are_refused(axis):
    a, weights = np.arange(27.0).reshape(3, 3, 3), np.arange(9.0).reshape(3, 3)
    with pytest.raises(ValueError, match=r"as in np\.average"):
        mf.mean(a, axis, weights=weights)
    np.testing.assert_allclose(mf.mean(a, (1, -1), weights=weights), np.average(a, (1, -1), weights))


def test_refusals_say_how_to_lay_an_argument_out():
    a, key = np.ones((3, 2)), np.arange(3)
    with pytest.raises(ValueError, match=r"pass where\[:, None\]"):
        mf.reduce_by(a, key, where=key > 0)
    with pytest.raises(ValueError, match="several keys as a tuple"):
        mf.reduce_by(a, [key, key])


@pytest.mark.parametrize("rows", [3, 5])
@pytest.mark.parametrize("dtype", ["int64", "Int64"])
def test_a_condition_on_a_column_picks_rows(rows, dtype):
    table = pd.DataFrame(np.arange(rows * 3.0).reshape(rows, 3) ** 2)
    keep = pd.Series([None if dtype == "Int64" else 0, *range(1, rows)], dtype=dtype) > 0
    np.testing.assert_array_equal(mf.sum(table, 0, where=keep), table[keep].sum())
    np.testing.assert_array_equal(mf.reduce_by(table, [0] * rows, where=keep).values[0], table[keep].sum())
    columns = table.max() > table.max().min()
    np.testing.assert_array_equal(mf.sum(table, 1, where=columns), table.loc[:, columns].sum(axis=1))
    with pytest.raises(ValueError, match="paired by position"):
        mf.sum(table, 0, where=keep[::-1])


def test_keys_whose_labels_disagree_are_refused():
    key = pd.Series([2, 1, 1])
    with pytest.raises(ValueError, match="one key of groups has the labels"):
        mf.reduce_by(np.ones(3), (key, key.sort_values()))
