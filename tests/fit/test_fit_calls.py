"""The ways to call a fit. Layouts reach the kernels, so they run on every device; the rest needs only one."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fit_reference import arcs, assert_matches, decay, decays, scipy_circle, scipy_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import manyfit as mf
from manyfit._arrays.labels import number_groups
from manyfit._fit.arguments.groups import group_points

P0 = (80, 1.2, 8)
T, Y = decays(24, 20)


@pytest.fixture(scope="module")
def base():
    return mf.curve_fit(decay, T, Y, P0)


def test_scipys_call_form():
    popt, pcov = fit = mf.curve_fit(decay, T.tolist(), Y[0].tolist(), P0, sigma=1 + T, absolute_sigma=True, maxfev=500)
    expected = optimize.curve_fit(decay, T, Y[0], P0, sigma=1 + T, absolute_sigma=True)
    assert_allclose(popt, expected[0], rtol=1e-6)
    assert_allclose(pcov, expected[1], rtol=1e-4)
    assert fit[0] is popt
    assert (fit.names, fit["k"], fit.status.shape, fit.n_points, fit.dof) == (("a", "k", "c"), popt[1], (), 20, 17)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    "layout",
    [
        lambda y: (y.T.copy().reshape(20, 4, 6), 0),
        lambda y: (np.asfortranarray(y.reshape(4, 6, 20)), -1),
        lambda y: (np.repeat(y.reshape(4, 6, 20).transpose(0, 2, 1), 2, axis=1).astype(">f8")[:, ::2], 1),
        lambda y: (y[::-1, ::-1].copy()[::-1, ::-1].reshape(4, 6, 20), 2),
        lambda y: (np.pad(y.reshape(4, 6, 4, 5), 1)[1:-1, 1:-1, 1:-1, 1:-1], (2, 3)),
    ],
    ids=["points-first", "fortran", "strided-big-endian", "reversed", "window"],
)
def test_any_axis_order_and_stride(device, base, layout):
    y, axis = layout(Y)
    y.flags.writeable = False
    x = T.reshape(4, 5) if axis == (2, 3) else T
    fit = mf.curve_fit(decay, x, y, P0, axis=axis, device=device)
    assert_allclose(fit.params, base.params.reshape(4, 6, 3), rtol=1e-8)
    assert_allclose(fit.predict(x), layout(base.predict(T))[0], rtol=1e-8)


@pytest.mark.slow_on_pocl
def test_missing_points_by_nan_or_mask(device):
    x, y, sigma = np.tile(T, (24, 1)), np.ma.array(Y.copy()), np.ones(20)
    x[0, 1], y[0, 2], sigma[4] = np.nan, np.nan, np.nan
    y[0, 3] = np.ma.masked
    fit = mf.curve_fit(decay, x, y, P0, sigma=sigma, device=device)
    assert fit.n_points[:2].tolist() == [16, 19]
    assert_matches(fit.at[0], scipy_fit(decay, x[0], y[0].filled(np.nan), P0, sigma))


@pytest.mark.slow_on_pocl
def test_starts_per_fit_and_where(device, base):
    where = np.arange(24) % 5 * 0.5
    fit = mf.curve_fit(decay, T, Y, {"a": Y[:, 0].astype("f4"), "c": 5}, where=where, covariance=False, device=device)
    assert (fit.stderr, fit.covariance) == (None, None)
    assert_array_equal(fit.status, np.where(where, mf.Status.CONVERGED, mf.Status.SKIPPED))
    assert_allclose(fit.params, np.where(where[:, None], base.params, np.nan), rtol=1e-8)
    assert (mf.curve_fit(decay, T, Y, base.params, tol=1e-10, device=device).n_iter == 0).all()


@pytest.mark.slow_on_pocl
def test_a_memory_mapped_batch_streams(device, tmp_path):
    t, y = decays(150_000, 9, dtype="f4")
    np.save(tmp_path / "y.npy", (y * 100).astype("u2").T.reshape(9, 300, 500))
    mapped = np.load(tmp_path / "y.npy", mmap_mode="r")
    fit = mf.curve_fit(decay, t, mapped, (8000, 1.2, 800), axis=0, device=device)
    assert fit.success.all()
    for i, j in [(0, 0), (150, 17), (299, 499)]:
        assert_matches(fit.at[i, j], scipy_fit(decay, t, mapped[:, i, j], (8000, 1.2, 800)))


@pytest.mark.slow_on_pocl
def test_empty_batches_and_empty_fits(device):
    assert mf.curve_fit(decay, T, Y[:0], P0, device=device).covariance.shape == (0, 3, 3)
    assert len(mf.fit_circle(np.empty((0, 2)), groups=[], device=device).to_frame()) == 0
    with pytest.warns(mf.FitWarning, match="24 TOO_FEW_POINTS"):
        mf.curve_fit(decay, T[:0], Y[:, :0], P0, device=device)
    with pytest.warns(mf.FitWarning, match="TOO_FEW_POINTS"):
        mf.fit_circle(np.empty((0, 2)), device=device)


U, V = np.meshgrid(np.linspace(0, 1, 5), np.linspace(1, 3, 4))
PLANE = 2 * U - 3 * V - 1


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (lambda x, a, b, c: a * x[0] + b * x[1] + c, (U, V), PLANE),
        (lambda x, a, b, c: a * x[0] + b * x[1] + c, (U[0], V[:, :1]), PLANE),
        (lambda x, a, b, c: a * x[0] + b * x[1, :] + c, np.array([U.ravel(), V.ravel()]), PLANE.ravel()),
        (lambda x, a, b, c: (a * x[0] + b * x[1] + c).ravel(), (U, V), PLANE.ravel()),
        (lambda x, a, b, c: (a * x[0] + b * x[1] + c).ravel(), np.array([U, V]), PLANE.ravel()),
        (lambda x, a, b, c: (a * x[0] + b * x[1] + c).ravel(), (U[:1], V[:, :1]), PLANE.ravel()),
        (lambda x, a, b, c: a * x[:, 0] + b * x[:, 1] + c, np.c_[U.ravel(), V.ravel()], PLANE.ravel()),
        (lambda x, a, b, c: a * x + b * V.ravel() + c, U.ravel(), PLANE.ravel()),
        (lambda x, a, b, c: a * (x - x[0]) / x.max() + b * V.ravel() + c, U.ravel(), PLANE.ravel()),
        (lambda x, a, b, c: a * x["u"] + b * x["v"] + c, {"u": U, "v": V}, PLANE),
        ("a*u + b*v + c", {"v": V, "u": U, "unused": None}, PLANE),
        ("a*u + b*v + c", pd.DataFrame({"u": U.ravel(), "v": V.ravel(), "note": "n"}), PLANE.ravel()),
    ],
)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_several_predictors(model, x, y, batch):
    data = np.broadcast_to(y, batch + y.shape).copy()
    fit = mf.curve_fit(model, x, data, axis=tuple(range(-y.ndim, 0)))
    assert_allclose(fit.params, np.broadcast_to([2, -3, -1], (*batch, 3)), rtol=1e-12)
    assert_allclose(fit.predict(x), data, rtol=1e-12)


def test_a_per_fit_x_may_be_asked_for_its_first_point():
    x = T + np.array([[100], [200]])
    fit = mf.curve_fit(lambda t, a, k, c: decay(t - t[0], a, k, c), x, Y[:2], P0)
    assert_matches(fit.at[1], scipy_fit(decay, T, Y[1], P0))
    assert_allclose(fit.predict(x)[1], decay(T, *fit.params[1]))


def with_defaults(t, a, k=1.1, c=10.0, flip=False, *, unit=1.0):
    return decay(t * unit, a, k, c)


class Callable:
    def __call__(self, t, *p):
        return decay(t, *p)


def test_names_and_defaults_come_from_the_signature(base):
    assert mf.curve_fit(with_defaults, T, Y[0]).names == ("a", "k", "c")
    short = mf.curve_fit(with_defaults, T, Y[0], (80, 1))
    assert_matches(short, scipy_fit(lambda t, a, k: decay(t, a, k, 10), T, Y[0], (80, 1)))
    assert mf.curve_fit(functools.partial(with_defaults, unit=2), T, Y[0])["k"] == pytest.approx(base["k"][0] / 2)
    assert mf.curve_fit(Callable(), T, Y[0], P0).names == ("p0", "p1", "p2")
    assert mf.curve_fit("c + exp(-k*x)*a", T, Y[0]).names == ("c", "k", "a")


def test_a_changed_constant_or_length_is_neither_stale_nor_a_new_kernel():
    programs, rates = mf.devices()[0]._programs, []
    for unit, points in [(2.0, 20), (4.0, 20), (4.0, 17)]:
        before = programs.cache_info().misses
        rates.append(mf.curve_fit(functools.partial(with_defaults, unit=unit), T[:points], Y[0, :points], P0)["k"])
        assert unit == 2 or programs.cache_info().misses == before
    assert rates[0] == pytest.approx(2 * rates[1])


@pytest.mark.parametrize("keys", [1, 2])
def test_labels_in_runs_give_what_scattered_ones_do(keys):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 9, 60)
    labels = [np.repeat(rng.integers(-2, 2, 60) * step, lengths) for step in (1.5, 7)[:keys]]
    x, y, shuffled = rng.normal(size=lengths.sum()), rng.normal(size=lengths.sum()), rng.permutation(lengths.sum())
    in_runs = mf.curve_fit("a*x", x, y, groups=tuple(labels))
    scattered = mf.curve_fit("a*x", x[shuffled], y[shuffled], groups=tuple(key[shuffled] for key in labels))
    columns = ["a", "chi2", "n_points"]
    pd.testing.assert_frame_equal(in_runs.to_frame()[columns], scattered.to_frame()[columns], rtol=1e-9)
    assert_array_equal(
        in_runs.predict(x, groups=tuple(labels))[shuffled],
        in_runs.predict(x[shuffled], groups=tuple(key[shuffled] for key in labels)),
    )
    labels[0][100:103] = np.nan
    with pytest.raises(ValueError, match="no label for point 100"):
        mf.curve_fit("a*x", x, y, groups=tuple(labels))


def test_groups_are_sorted_and_series_are_aligned_by_label(base):
    table = pd.DataFrame({"well": np.repeat(["b", "a", "b"], 20), "run": np.repeat([2, 5, 1], 20)})
    table = table.assign(t=np.tile(T, 3), y=Y[:3].ravel()).sample(frac=1, random_state=0)
    where = pd.Series([0, 1, 1], pd.MultiIndex.from_tuples([("b", 1), ("b", 2), ("a", 5)]))
    fit = mf.curve_fit(decay, table.t, table.y, {"a": where + 80}, groups=table[["well", "run"]], where=where)
    frame = fit.to_frame()
    assert (list(fit.groups), frame.index.names) == ([("a", 5), ("b", 1), ("b", 2)], ["well", "run"])
    assert frame.status.tolist() == ["converged", "skipped", "converged"]
    assert_allclose(fit.params[[2, 0]], base.params[:2], rtol=1e-8)
    assert_allclose(fit.predict(T[:2], groups=(["b", "a"], [2, 5])), base.predict(T)[[0, 1], [0, 1]], rtol=1e-8)


# More points than the cache holds, whose labels are numbered and sorted in buckets.
COUNT, SIZE = 140_000, 540_000
NUMBERS = np.random.default_rng(0).integers(0, COUNT, SIZE)
NAMES = np.array([f"wéll {k}" for k in range(COUNT)], object)
KEYS = {
    "dense": lambda: np.random.default_rng(1).permutation(SIZE) // 3,
    "gaps": lambda: pd.Series(NUMBERS - 500, dtype="int32"),
    "bytes": lambda: NUMBERS.astype(np.int8),
    "huge": lambda: NUMBERS.astype(np.uint64) + (2**64 - COUNT),
    "sparse": lambda: (NUMBERS - 500) * 10**12,
    "floats": lambda: np.where(NUMBERS % 999, NUMBERS / 7, np.resize([0.0, -0.0], SIZE)),
    "times": lambda: pd.Series(NUMBERS.astype("M8[s]")),
    "shared strings": lambda: NAMES[NUMBERS],
    "strings": lambda: NAMES[NUMBERS].astype(str),
    "categories": lambda: pd.Series(pd.Categorical.from_codes(NUMBERS, NAMES, ordered=True)),
    "runs": lambda: np.repeat(NUMBERS, 3),
}


@pytest.mark.parametrize("kind", KEYS)
def test_many_labels_are_numbered_as_by_pandas_and_sorted_stably(kind):
    key = KEYS[kind]()
    numbers, labels = pd.factorize(key, sort=True)
    grouping = group_points(key, len(key))
    pd.testing.assert_index_equal(grouping.index, pd.Index(labels), exact=True)
    assert_array_equal(number_groups(key, len(key))[1], numbers)
    assert_array_equal(grouping.order, np.argsort(numbers, kind="stable"))
    assert_array_equal(np.diff(grouping.edges), np.bincount(numbers))


@pytest.mark.parametrize("kind", ["floats", "times", "shared strings", "categories"])
def test_a_missing_label_among_many_is_found(kind):
    key = KEYS[kind]()
    key[[100_001, 120_001]] = None
    with pytest.raises(ValueError, match="no label for point 100001"):
        group_points(key, SIZE)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["f4", "c16"], ids=["gathered", "too wide to gather"])
def test_many_shuffled_points_give_the_bits_of_sorted_ones(device, dtype):
    rng = np.random.default_rng(0)
    keys, (x, y) = (NUMBERS // 1000, NUMBERS % 100), rng.normal(size=(SIZE, 2)).astype(dtype).T
    x, sigma = np.ma.masked_greater(x.real, 2), rng.uniform(1, 2, SIZE)

    def fit(rows):
        groups = tuple(key[rows] for key in keys)
        return mf.curve_fit("a*x", x[rows], y[rows], sigma=sigma[rows], groups=groups, device=device).to_frame()

    pd.testing.assert_frame_equal(fit(slice(None)), fit(np.lexsort(keys[::-1])), check_exact=True)


def test_more_groups_than_a_radix_sort_takes():
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(70_000), 2))
    assert_allclose(mf.curve_fit("a*x", np.ones(140_000), labels + 1.0, groups=labels)["a"], np.arange(70_000) + 1)


def test_a_result_as_a_table_a_text_and_a_pickle(base):
    fit = mf.curve_fit(decay, T, Y.reshape(4, 6, 20), P0)
    frame = fit.to_frame()
    assert list(frame) == "a k c a_stderr k_stderr c_stderr chi2 n_points dof n_iter status".split()
    assert frame.loc[(2, 3), "k_stderr"] == base.stderr[15, 1]
    assert "24 converged" in repr(fit)
    assert f"k = {base['k'][15]:.8g} ±" in repr(fit.at[2, 3])
    assert_array_equal(pickle.loads(pickle.dumps(fit)).at[1].predict([0, 9]), base.at[6:12].predict([0, 9]))
    with pytest.raises(IndexError):
        fit.at[0, 0, 0]


@pytest.mark.slow_on_pocl
def test_forms_of_circle_points(device):
    (points,), sigma = arcs(1, 30), np.linspace(1, 3, 30)
    expected = scipy_circle(points, (10, -20, 5), sigma)
    for form in (points, points @ [1, 1j], np.c_[points, np.full(30, 7)]):
        assert_matches(mf.fit_circle(form, sigma=sigma, device=device), expected)


@pytest.mark.slow_on_pocl
def test_the_algebraic_circle_is_taubins(device):
    (points,) = arcs(1, 30, span=1, noise=0.05)
    centred = points - points.mean(0)
    z = (centred**2).sum(1)
    a, *b = np.linalg.svd(np.c_[(z - z.mean()) / (2 * np.sqrt(z.mean())), centred])[2][-1]
    radius = np.sqrt(z.mean()) / a
    fit = mf.fit_circle(points, method="algebraic", device=device)
    assert_allclose(fit.params, [*(points.mean(0) - radius * np.array(b)), abs(radius)], rtol=1e-10)
    assert fit.chi2 == pytest.approx(np.sum((np.hypot(*(points - fit.params[:2]).T) - fit["r"]) ** 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y.T}, r"x has 20 points but y has 24 along axis -1 \(y.shape is \(20, 24\)\). Did you mean axis=0\?"),
        ({"x": np.ones((3, 20))}, r"x has shape \(3, 20\)"),
        ({"y": 3.0}, "y is a single number"),
        ({"axis": 2}, "axis is 2"),
        ({"axis": (1, -1)}, "once"),
        ({"axis": None}, "axis must be"),
        ({"p0": (1, 2)}, "p0 gives 2 values.*a, k, c"),
        ({"p0": np.ones((5, 3))}, r"p0 has shape \(5, 3\)"),
        ({"p0": {"q": 1}}, "p0 names 'q'"),
        ({"p0": (1, np.nan, 1)}, "p0 holds nan"),
        ({"sigma": np.ones(24)}, r"sigma\[..., None\]"),
        ({"sigma": -1}, "sigma holds -1"),
        ({"y": Y[0], "sigma": np.eye(20)}, "covariance matrix"),
        ({"where": [True, False]}, "where has shape"),
        ({"groups": np.zeros(20)}, "holds a batch"),
        ({"y": Y[0], "groups": [1, 2]}, "one label for each of the 20"),
        ({"y": Y[0], "groups": ["a"] * 19 + [None]}, "no label for point 19"),
        ({"model": lambda x, a, k, c: a * np.ones(7)}, r"returns shape \(7,\)"),
        ({"model": lambda x, a, chi2, c: a}, "'chi2' is taken"),
        ({"model": lambda x, *p: p[0], "p0": None}, r"\*args"),
        ({"model": "a*exp(-k*t) + c"}, "uses no predictor"),
        ({"model": 3}, "model must be"),
        ({"tol": -1}, "tol is -1"),
        ({"max_iter": 2.5}, "max_iter is 2.5"),
        ({"dtype": "int32"}, "dtype is 'int32'"),
        ({"device": "gpu"}, "device is 'gpu'"),
    ],
)
def test_a_wrong_call_names_the_argument_and_the_remedy(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mf.curve_fit(**{"model": decay, "x": T, "y": Y, "p0": P0} | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": np.ones((2, 9))}, r"points\.T"),
        ({"points": Y[:, :3]}, "not constant"),
        ({"points": Y[:, :2], "p0": (1, 2)}, "x0, y0 and r"),
        ({"points": Y[:, :2], "method": "best"}, "method is 'best'"),
    ],
)
def test_a_wrong_circle_call(arguments, message):
    with pytest.raises(ValueError, match=message):
        mf.fit_circle(**arguments)


def test_a_progress_bar_on_request(capsys):
    mf.curve_fit(decay, T, Y, P0, progress=True)
    assert "100%" in capsys.readouterr().err


def test_a_small_fit_loads_no_heavy_library():
    program = """
import sys, manyfit as mf
assert "llvmlite" not in sys.modules
assert mf.curve_fit("a*x", [1, 2, 3], [2, 4, 7]).device == "cpu"
assert not {"pandas", "scipy", "rich", "typer", "cuda.core", "cuda.bindings", "pyopencl"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
