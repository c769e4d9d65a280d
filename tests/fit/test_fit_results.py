"""Residuals, pictures and files of a result."""

import tracemalloc
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from devices import on_devices
from fit_reference import arcs, decay, decays, notch
from libraries import LIBRARIES, to_library
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._arrays import to_numpy
from manyfit._arrays.view import noting_reads
from manyfit._backends import cpu_device, find
from manyfit._fit.results.curves import least_points_for_kernel
from manyfit._fit.run.evaluation import plan_evaluation
from manyfit._planning import override

T, Y = decays(6, 20)
P0 = (80, 1.2, 8)


def test_residuals_and_r_squared_leave_out_missing_points():
    y = Y.copy()
    y[0, 3] = np.nan
    fit = mf.curve_fit(decay, T, y.T, P0, axis=0)
    assert_allclose(np.nansum(fit.residuals(T, y.T) ** 2, 0), fit.chi2)
    expected = 1 - fit.chi2 / (np.nanvar(y, 1) * fit.n_points)
    assert_allclose(fit.r_squared(T, y.T), expected, rtol=1e-12)
    flat, labels = (np.tile(T, 6), y.ravel()), np.repeat(np.arange(6), 20)
    grouped = mf.curve_fit(decay, *flat, P0, groups=labels)
    assert_allclose(grouped.r_squared(*flat, groups=labels), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="groups="):
        grouped.residuals(*flat)


def test_pictures():
    def drawn(figure):
        return [(len(axes.lines), len(axes.images)) for axes in figure.axes if axes.get_label() != "<colorbar>"]

    fit = mf.curve_fit(decay, T, Y.reshape(2, 3, 20), P0)
    assert drawn(fit.plot(T, Y)) == [(0, 1)] * 3
    assert drawn(fit.at[0, 1].plot(T, Y[1])) == [(2, 0), (2, 0)]
    image = mf.models.gaussian_2d(np.indices((7, 7)), 9, 3, 3, 1, 0)
    assert drawn(mf.curve_fit(mf.models.gaussian_2d, None, image).plot(None, image)) == [(0, 1)] * 3
    z = notch(T, 1, 1, 0.5, 0, 2, 1)
    assert drawn(mf.curve_fit(notch, T, z, (1, 1, 0.5, 0, 2, 1)).plot(T, z)) == [(2, 0), (2, 0)]
    assert len(mf.fit_circle(arcs(1, 9)[0]).plot(arcs(1, 9)[0]).axes[0].collections) == 2


def assert_same(loaded, fit):
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame(), check_index_type=False)
    assert_array_equal(loaded.covariance, fit.covariance)
    assert_array_equal(loaded.at_bound, fit.at_bound)


@pytest.mark.parametrize(
    ("model", "x", "needs_function"),
    [
        ("a*exp(-k*x) + c", T, False),
        ("a*exp(-k*t) + c", {"t": T}, False),
        (mf.models.exponential + mf.models.polynomial(1), T, False),
        (decay, np.tile(T, (6, 1)), True),
        (lambda x, a, k, c: decay(x[0] - x[0].min(), a, float(k), c), T[None], True),
        (lambda x, a, k, c: decay(np.cumsum(np.gradient(x)), a, k, c), T, True),
    ],
)
def test_save_and_load(tmp_path, model, x, needs_function):
    fit = mf.curve_fit(model, x, Y, bounds=(-20, 90))
    fit.save(path := tmp_path / "fit.safetensors")
    assert_same(mf.load(path), fit)
    if needs_function:
        with pytest.raises(ValueError, match="function="):
            mf.load(path).predict(x)
    assert_allclose(mf.load(path, function=model if needs_function else None).predict(x), fit.predict(x), rtol=1e-14)
    with pytest.raises(ValueError, match="function"):
        mf.load(path, function=lambda x, q: q)


def test_labels_of_every_kind_are_saved(tmp_path):
    keys = pd.DataFrame({"a": ["007", "NA"], "b": [1, 2], "c": pd.to_datetime(["2020-01-01", "2021-02-03"]), "d": 0.5})
    keys = keys.astype({"a": "category"}).iloc[np.arange(18) // 9]
    fit = mf.fit_circle(arcs(2, 9).reshape(-1, 2), groups=keys, covariance=False)
    fit.save(tmp_path / "fit")
    assert list(mf.load(tmp_path / "fit").groups) == list(fit.groups)


def test_the_first_format_still_opens():
    fit = mf.load(Path(__file__).with_name("fit_v1.safetensors"))
    assert (fit.names, fit.groups.tolist(), fit.at_bound[1].tolist()) == (("a", "k", "c"), ["007", "b"], [0, 0, 1])
    assert_allclose(fit.params, [(200.4165043, 0.4959369698, 29.42918670), (191.4289513, 0.5660195964, 0)], rtol=1e-9)
    assert_allclose(fit.predict({"t": [0]}), [[229.845691], [191.4289513]])


ALWAYS_KERNEL = {least_points_for_kernel: lambda: 1}
KNOTS = np.linspace(0, 5, 40)


def with_table(t, a, k, c):
    return a * np.interp(k * t, KNOTS, np.exp(-KNOTS)) + c


def with_summaries(t, a, k, c):
    return a * np.exp(-k * (t - t.min()) / t.max()) + c * t.mean() + t[-2]


def raveled(xy, a, k, c):
    return (a * np.exp(-k * xy[0]) + c * xy[1]).ravel()


def example(name, fits=11, points=13, dtype="f4"):
    """A fit on the host, its x, and its y. The first fit has failed, and the second misses a point."""
    rng, options = np.random.default_rng([fits, points]), {}
    x = np.linspace(0.1, 3, points, dtype=dtype)
    y = (decay(x, 80, 1.2, 8) + rng.normal(size=(fits, points))).astype(dtype)
    y[: fits > 2], y[1:2, 0] = np.nan, np.nan
    own, ramp = (x * rng.uniform(0.9, 1.1, y.shape)).astype(dtype), np.linspace(0, 1, points)
    own[2:3, 1] = np.nan
    image, grid = np.stack([y, y + 1, y + 2], 1), np.meshgrid(x, [1.0, 1.1, 1.2])
    model, x, y, options["axis"] = {
        "rows": (decay, x, y, -1),
        "one": (decay, x, y[-1], -1),
        "columns": (decay, x, y.T.copy(), 0),
        "middle axis": (decay, own.T[None], np.stack([y.T, y.T + 1]), 1),
        "own x": (decay, own, y, -1),
        "summaries": (with_summaries, own, y, -1),
        "shared summaries": (with_summaries, x, y.T.copy(), 0),
        "table": (with_table, x, y, -1),
        "captured": (lambda t, a, k, c: decay(t, a, k, c) + ramp, x, y, -1),
        "real x": (lambda t, a, k, c: decay(np.cumsum(np.gradient(t)), a, k, c), x, y, -1),
        "predictors": ("a*exp(-k*t) + c*u", {"t": x, "u": 1 + own / 9}, y, -1),
        "stack": (lambda x, a, k, c: decay(x[0], a, k, c * x[1]), np.stack([x, 1 + ramp]), y, -1),
        "raveled": (raveled, tuple(grid), image.reshape(fits, -1).T.copy(), 0),
        "flat x": (decay, grid[0].ravel(), np.moveaxis(image, 0, -1).copy(), (0, 1)),
        "sparse grid": (lambda x, a, k, c: decay(x[0], a, k, c * x[1]), (x, grid[1][:, :1]), image, (1, 2)),
        "counts": (decay, x, np.nan_to_num(y).astype(">u2"), -1),
        "masked": (decay, np.ma.masked_invalid(own), np.ma.masked_less(np.nan_to_num(y).astype("i2"), 11), -1),
    }[name]
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        return mf.curve_fit(model, x, y, P0, dtype=dtype, device="cpu", **options), x, y


def moved(value, device, library="manyfit"):
    """A result, an array or several. Masked arrays and foreign byte orders exist only on the host."""
    if isinstance(value, mf.FitResult):
        arrays = moved({name: np.asarray(array) for name, array in value._arrays().items()}, device, library)
        return mf.FitResult(value.names, arrays, device, None, value._curve)
    if isinstance(value, dict):
        return {key: moved(each, device, library) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(moved(each, device, library) for each in value)
    return value if np.ma.isMaskedArray(value) or not value.dtype.isnative else to_library(value, library, device)


def all_three(fit, x, y):
    return [fit.predict(x), fit.residuals(x, y), fit.r_squared(x, y)]


def assert_kernel_agrees(fit, x, y, there):
    """`there` is the same three, anywhere. Curves are below 128, so the last bit of one is at most 64 epsilons."""
    with override({least_points_for_kernel: lambda: np.inf}):
        expected = all_three(fit, x, y)
    with override(ALWAYS_KERNEL), mock.patch("manyfit._fit.results.in_numpy.in_numpy", side_effect=AssertionError):
        found = all_three(*there)
    error = 64 * np.finfo("f4").eps if fit.params.dtype == "f4" else 256 * np.finfo("f8").eps
    for ours, theirs, atol in zip(found, expected, (error, error, error / 32), strict=True):
        assert isinstance(ours, type(there[0].params) | np.generic)
        assert np.isfinite(theirs).any()
        assert_allclose(to_numpy(ours), theirs, rtol=0, atol=atol, strict=True)


def compare(device, *args):
    here = example(*args)
    assert_kernel_agrees(*here, moved(here, device))


LAYOUTS = [
    "rows", "one", "columns", "middle axis", "own x", "summaries", "shared summaries", "table", "captured", "real x",
    "predictors", "stack", "raveled", "flat x", "sparse grid", "counts", "masked",
]  # fmt: skip


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("device", "name"), on_devices(LAYOUTS, quick_on_pocl=["rows", "columns"]))
def test_the_kernel_agrees_with_numpy_in_every_layout(device, name):
    compare(device, name, 37)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", ["summaries", "shared summaries"])
@pytest.mark.parametrize(("fits", "points"), [(2, 4), (259, 5), (33, 49), (3, 1537), (40, 1031), (2, 70_001)])
def test_the_kernel_agrees_with_numpy_at_awkward_sizes(device, name, fits, points):
    compare(device, name, fits, points, "f8" if points < 100 else "f4")


@pytest.mark.slow_on_pocl
def test_slices_of_results_and_data_are_read_in_place(device):
    here = example("middle axis")
    there = moved(here, device)
    for cut in (
        lambda fit, x, y: (fit.at[::-1, 2::3], x[:, ::-2, 2::3], y[::-1, ::-2, 2::3]),
        lambda fit, x, y: (fit.at[1, 4], x[0, :, 4], y[1, :, 4]),
        lambda fit, x, y: (fit.at[:, 4], x[0, :, 4], y[:, :, 4]),
    ):
        assert_kernel_agrees(*cut(*here), cut(*there))


def test_a_grid_of_y_lines_up_with_a_flat_x():
    fit, x, y = example("flat x")
    assert_allclose(np.nansum(fit.residuals(x, y) ** 2, (0, 1))[1:], fit.chi2[1:], rtol=1e-4)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["f2", "f8", "u1", "i4", "?"])
def test_residuals_have_the_type_of_y_less_the_prediction(device, dtype):
    fit, x, y = example("rows")
    y, there = np.nan_to_num(y).astype(dtype), moved(fit, device)
    with override(ALWAYS_KERNEL):
        assert_array_equal(to_numpy(there.residuals(x, moved(y, device))), y - to_numpy(there.predict(x)), strict=True)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("library", LIBRARIES)
def test_results_are_of_the_parameters_library(device, library, tmp_path):
    fit, x, y = here = example("own x")
    assert_kernel_agrees(*here, there := moved(here, device, library))
    fit.save(tmp_path / "fit")
    assert_kernel_agrees(*here, (mf.load(tmp_path / "fit", function=decay), *there[1:]))
    assert_kernel_agrees(*here, (there[0], x, y))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("points", [50, 50_000])
def test_r_squared_survives_a_large_offset(device, points):
    x = np.linspace(0, 1, points)
    y = 1e9 + x + np.random.default_rng(0).normal(size=points)
    fit = mf.curve_fit("a*x + b", x, y, (1, 1e9), device="cpu")
    with override(ALWAYS_KERNEL):
        there = moved(fit, device)
        expected = 1 - np.mean(to_numpy(there.residuals(x, y)) ** 2) / np.var(y - 1e9)
        assert float(there.r_squared(x, y)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.slow_on_pocl
def test_nothing_on_a_device_is_fetched_or_waited_for(device):
    there, queue = moved(example("summaries"), device), type(find(device)._queue())
    with override(ALWAYS_KERNEL), noting_reads() as reads, mock.patch.object(queue, "finish") as finish:
        all_three(*there)
    assert not finish.called
    assert device == "cpu" or not reads


def test_the_kernel_refuses_what_numpy_does(device):
    fit, x, y = moved(example("captured"), device)
    with override(ALWAYS_KERNEL):
        with pytest.raises(ValueError, match="x suits neither the batch"):
            fit.predict(np.ones((4, 13)))
        with pytest.raises(ValueError, match=r"y has shape \(11, 5\), but the fits at this x have shape \(11, 13\)"):
            fit.r_squared(x, y[:, :5])


def test_only_large_host_results_compile_and_they_need_no_scratch():
    fit, x, _ = example("rows")
    with mock.patch.object(type(cpu_device()._queue()), "launch", side_effect=AssertionError):
        fit.predict(x)
    long = np.linspace(0, 3, least_points_for_kernel(), dtype="f4")
    y = fit.at[3].predict(long)
    tracemalloc.start()
    share, peak = fit.at[3].r_squared(long, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert share == 1
    assert peak < y.nbytes


def tiny_evaluations(device):
    for team_size, length in ((1, 13), (4, 16), (4, 4), (32, 32)):
        with override({plan_evaluation: lambda *_, plan=(32, team_size, length): plan}):
            compare(device, "summaries", 5)
    compare(device, "table", 3)
    compare(device, "masked", 3)


def test_oclgrind_is_clean():
    assert oclgrind_report(tiny_evaluations) == ""


@pytest.mark.slow
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool):
    assert sanitizer_report(tool, tiny_evaluations) == ""


@pytest.mark.parametrize("size", [(2_000_000, 49), (1, 2**32)])
def test_nvrtc_compiles_the_evaluations(size):
    plan, small = plan_evaluation(*size, False, h100()), example("summaries")
    fit, huge = small[0].at[3:4], np.broadcast_to(np.float32(1), size)
    fit.params = np.broadcast_to(fit.params, (size[0], 3))
    launches = mock.patch.object(type(cpu_device()._queue()), "launch")
    with override({plan_evaluation: lambda *_: plan, **ALWAYS_KERNEL}), launches as launch:
        fit.r_squared(huge, huge)
        all_three(*small)
    keys = {call.args[0] for call in launch.call_args_list}
    assert len(keys) >= 7
    assert all(map(nvrtc_compiles, keys))
