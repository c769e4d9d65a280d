"""Fits of Dask arrays are lazy, and agree with the local call however the arrays are cut."""

import os
import resource
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._backends.threads import thread_count

RANDOM = np.random.default_rng(0)
T = np.linspace(0, 4, 12)
K = RANDOM.uniform(0.5, 1.5, (5, 3))
Y = 100 * np.exp(-K[..., None] * T) + RANDOM.normal(0, 0.5, (5, 3, 12))
DECAY = "a*exp(-k*x)"


def assert_same(lazy, local):
    assert isinstance(lazy.params, da.Array)
    assert (lazy.names, lazy.params.shape, lazy.params.dtype) == (local.names, local.params.shape, local.params.dtype)
    found = lazy.compute()
    assert_array_equal(found.status, local.status)
    for name in ("params", "stderr", "covariance", "chi2", "n_points", "at_bound"):
        assert_allclose(getattr(found, name), getattr(local, name), rtol=1e-6, atol=1e-12)


def on_loopback(**options):
    return LocalCluster(
        host="127.0.0.1",
        processes=True,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )


@pytest.mark.parametrize("chunks", [(2, 2, -1), (1, 3, 5), -1])
def test_any_chunks_with_arguments_that_differ_per_fit(chunks):
    options = {"sigma": RANDOM.uniform(0.5, 1, (5, 1, 12)), "where": K > 0.6}
    x, start = T * RANDOM.uniform(0.9, 1.1, (3, 1)), {"a": Y[..., 0], "k": 1}
    lazy = mf.curve_fit(DECAY, x, da.from_array(Y, chunks), start | {"a": da.from_array(Y[..., 0], 4)}, **options)
    assert_same(lazy, mf.curve_fit(DECAY, x, Y, start, **options))


def test_points_along_the_first_axis_and_a_row_of_starts_per_fit():
    y, start = np.moveaxis(Y, -1, 0), np.stack([Y[..., 0], K], -1)
    lazy = mf.curve_fit(DECAY, da.from_array(T, 5), da.from_array(y, (12, 2, 2)), start, axis=0)
    local = mf.curve_fit(DECAY, T, y, start, axis=0)
    assert_same(lazy, local)
    assert_same(lazy.at[1:, 2], local.at[1:, 2])
    assert_allclose(lazy.predict(T), local.predict(T), rtol=1e-6)
    assert_allclose(lazy.to_frame().k, local["k"].ravel(), rtol=1e-6)


def test_stacked_predictors_are_not_cut_like_a_batch():
    x = np.stack([T, T**2, np.cos(T)])

    def model(x, a, b, c):
        return a * x[0] + b * x[1] + c * x[2]

    assert_same(mf.curve_fit(model, x, da.from_array(Y, (2, 1, -1))), mf.curve_fit(model, x, Y))


def test_one_fit_and_circles():
    assert_same(mf.curve_fit(DECAY, T, da.from_array(Y[0, 0]), (90, 1)), mf.curve_fit(DECAY, T, Y[0, 0], (90, 1)))
    ring = K[..., None] * np.exp(1j * T) + RANDOM.normal(0, 0.01, Y.shape)
    for points in (ring, np.stack([ring.real, ring.imag], -1)):
        assert_same(
            mf.fit_circle(da.from_array(points, 2), sigma=K[..., None]), mf.fit_circle(points, sigma=K[..., None])
        )


def test_bounds_and_fixed_values_per_fit():
    lazy_k, model = da.from_array(K, 2), "a*exp(-k*x) + c"
    lazy = mf.curve_fit(model, T, da.from_array(Y, (3, 2, -1)), bounds={"k": (lazy_k, 9)}, fixed={"c": K / 10})
    local = mf.curve_fit(model, T, Y, bounds={"k": (K, 9)}, fixed={"c": K / 10})
    assert local.at_bound.any()
    assert_same(lazy, local)
    lower = np.stack([0 * K, K], -1)
    assert_same(*(mf.curve_fit(DECAY, T, y, (90, 2), bounds=(lower, 200)) for y in (da.from_array(Y, 2), Y)))


def test_ready_made_models_number_the_pixels():
    rows, columns = np.indices((7, 7))
    spots = RANDOM.poisson(mf.models.gaussian_2d((columns, rows), 200, 3, 3, 1.2, 10), (5, 7, 7))
    assert_same(
        *(mf.curve_fit(mf.models.gaussian_2d, None, y, loss="poisson") for y in (da.from_array(spots, 3), spots))
    )


def test_failures_warn_once_when_they_reach_the_caller():
    y = Y.copy()
    y[0, 0] = y[4, 2] = np.nan
    lazy = mf.curve_fit(DECAY, T, da.from_array(y, (1, 1, -1)), (90, 1))
    assert (lazy.status == mf.Status.TOO_FEW_POINTS).sum().compute() == 2
    with pytest.warns(mf.FitWarning, match="2 of 15") as caught:
        lazy.compute()
    assert len(caught) == 1


def test_nothing_is_read_early_and_mistakes_are_found_early():
    def fail(block):
        raise AssertionError("a chunk was computed")

    y = da.ones(Y.shape, chunks=(2, 2, -1)).map_blocks(fail, meta=np.empty((0, 0, 0)))
    assert "15 lazy fits of shape (5, 3) in 6 chunks" in repr(mf.curve_fit(DECAY, T, y, {"a": y[..., 0]}))
    for options, message in (
        ({"x": T[1:]}, "x has 11 points"),
        ({"x": T, "p0": {"b": 1}}, "p0 names 'b'"),
        ({"x": T, "where": np.ones(2, bool)}, r"where has shape \(2,\)"),
        ({"x": T, "sigma": np.ones((2, 2, 12))}, r"sigma has shape \(2, 2, 12\)"),
        ({"x": T, "groups": T}, r"Pass y.compute\(\)"),
    ):
        with pytest.raises(ValueError, match=message):
            mf.curve_fit(DECAY, y=y, **options)


def test_worker_processes_fit_and_reduce_on_one_thread_each(monkeypatch):
    monkeypatch.delenv("MANYFIT_THREADS", raising=False)
    caller = os.getpid()

    def model(t, a, k):  # it is traced inside the call, where it can see what the kernel will get
        assert os.getpid() == caller or thread_count() == 1
        return a * np.exp(-k * t)

    y = da.from_array(Y, (2, 3, -1))
    with on_loopback(n_workers=2) as cluster, Client(cluster):
        assert_same(mf.curve_fit(model, T, y, (90, 1)), mf.curve_fit(model, T, Y, (90, 1)))
        assert_allclose(mf.std(y, 0).compute(), Y.std(0), rtol=1e-12)


@pytest.mark.slow
def test_30_gb_pass_through_a_worker_of_2_gb():
    x, rows = np.linspace(0, 1, 1024, dtype="f4"), 2**14

    def make(block_id):
        slopes = block_id[0] + np.arange(rows, dtype="f4")[:, None] / rows
        return slopes * x + np.sin(300 * x)

    y = da.map_blocks(make, chunks=((rows,) * 448, (1024,)), meta=np.empty((0, 0), "f4"))
    assert y.nbytes > 30e9
    with on_loopback(n_workers=1, memory_limit="2GB") as cluster, Client(cluster) as client:
        fit = mf.curve_fit("a*x + b", x, y, covariance=False).compute()
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    peak = max(peaks.values()) * (1 if sys.platform == "darwin" else 1024)
    print(f"the worker's peak was {peak / 1e6:.0f} MB")
    assert peak < 2e9
    assert fit.success.all()
    for block in (0, 200, 447):
        local = mf.curve_fit("a*x + b", x, make((block, 0)), covariance=False)
        assert_allclose(fit.params[block * rows : (block + 1) * rows], local.params, rtol=1e-6)


LONG = np.linspace(0, 4, 100_003)
NOISE = RANDOM.normal(0, 0.05, (2, LONG.size))
NOISE[0, :30_000] = np.nan  # all of the first chunk


def assert_same_now(found, local, rtol=1e-7):
    assert (type(found), found.status, found.n_points, found.dof) == (mf.FitResult, 0, local.n_points, local.dof)
    assert found.params.dtype == local.params.dtype
    assert_allclose(found.params, local.params, rtol=rtol)
    for name in ("stderr", "chi2"):
        assert_allclose(getattr(found, name), getattr(local, name), rtol=100 * rtol)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_curve_across_chunks(device, dtype):
    x, y, sigma = (each.astype(dtype) for each in (LONG, 5 * np.exp(-LONG) + NOISE[0], 1 + LONG))
    found = mf.curve_fit(DECAY, da.from_array(x, 7000), da.from_array(y, 25_000), sigma=sigma, device=device)
    assert_same_now(found, mf.curve_fit(DECAY, x, y, sigma=sigma), 1e-5 if dtype == "f4" else 1e-7)


@pytest.mark.parametrize("radius", [2, 1e4])
def test_one_circle_across_chunks(radius):
    points = np.stack([radius * np.cos(LONG / radius), radius * np.sin(LONG / radius)], -1) + NOISE.T / radius
    assert_same_now(
        mf.fit_circle(da.from_array(points, (25_000, 1))), mf.fit_circle(points), 1e-6 if radius == 2 else 1e-4
    )


@pytest.mark.parametrize(
    "options",
    [{"bounds": {"rate": (1.1, 2)}}, {"fixed": {"offset": 0}, "loss": "soft_l1", "f_scale": 0.05, "starts": 3}],
)
def test_a_ready_made_model_with_options_across_chunks(options):
    y = 5 * np.exp(-LONG) + NOISE[1]
    assert_same_now(
        *(mf.curve_fit(mf.models.exponential, LONG, each, **options) for each in (da.from_array(y, 40_000), y))
    )


def test_many_parameters_and_a_sphere_across_chunks():
    model, y = " + ".join(f"a{k}*sin({k + 1}*x)" for k in range(13)), np.sin(LONG) + NOISE[1]
    assert_same_now(*(mf.curve_fit(model, LONG * 2, each) for each in (da.from_array(y, 40_000), y)))
    points = RANDOM.normal(size=(100_000, 3))
    points = 7 + points / np.linalg.norm(points, axis=1, keepdims=True) + RANDOM.normal(0, 0.01, points.shape)
    assert_same_now(mf.fit_sphere(da.from_array(points, 40_000)), mf.fit_sphere(points))


def test_an_image_across_chunks_on_worker_processes():
    v, u = np.ogrid[:300, :250]
    image = 2 * u - v + RANDOM.normal(size=(300, 250))
    with on_loopback(n_workers=2) as cluster, Client(cluster):
        found = mf.curve_fit("a*u + b*v", {"u": u, "v": v}, da.from_array(image, 128), axis=(0, 1))
    assert_same_now(found, mf.curve_fit("a*u + b*v", {"u": u, "v": v}, image, axis=(0, 1)))


@pytest.mark.parametrize(
    "model",
    [lambda x, a: a * (x - x[0]), lambda x, a: a * x / x.max(), lambda x, a: a * x / len(x), lambda x, a: a * T],
)
def test_a_model_that_needs_all_of_x_is_refused_across_chunks(model):
    with pytest.raises(ValueError, match="takes each point alone"):
        mf.curve_fit(model, T, da.from_array(Y[0, 0], 5))


def test_a_line_across_chunks_is_no_circle():
    with pytest.warns(mf.FitWarning, match="SINGULAR"):
        assert not mf.fit_circle(da.from_array(np.array([(1, 2), (3, 5), (5, 8), (9, 14.0)]), 2)).success


def test_a_chunk_is_not_mistaken_for_a_small_fit_that_was_made_before():
    x = np.linspace(0, 4, 300)
    y = 100 * np.exp(-x) + np.random.default_rng(0).normal(size=300)
    expected = mf.curve_fit("a*exp(-k*x)", x, y, (80, 2))
    mf.curve_fit("a*exp(-k*x)", x[:100], y[:100], (80, 2))
    with dask.config.set(scheduler="synchronous"):
        fit = mf.curve_fit("a*exp(-k*x)", x, da.from_array(y, chunks=100), (80, 2))
    np.testing.assert_allclose([*fit.params, fit.chi2], [*expected.params, expected.chi2], rtol=1e-9)
