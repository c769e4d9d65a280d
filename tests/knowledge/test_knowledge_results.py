"""What a result derives, how it is saved, and its way through xarray and Dask."""

import math
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from knowledge_cases import KINDS, P0, T, as_its_kind, curves, decay
from scipy import stats

import manyfit as mf
import manyfit.xarray

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def fit():
    return mf.curve_fit(decay, T, curves(), P0)


def with_a_branch(k, a):
    return a / k if k > 0 else math.nan


@pytest.mark.parametrize(
    "f", ["a/k", lambda k, a: a / k, lambda p, q, r: p / q, lambda *p: p[0] / np.max([p[1]]), with_a_branch]
)
def test_derive_propagates_the_covariance(fit, f):
    a, k, _ = fit.params.T
    slopes = np.stack([1 / k, -a / k**2, 0 * a], axis=1)
    value, stderr = fit.derive(f)
    np.testing.assert_allclose(value, a / k)
    np.testing.assert_allclose(stderr**2, np.einsum("fi,fij,fj->f", slopes, fit.covariance, slopes), 1e-6)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        ("a/b", "uses 'b'"),
        (lambda b: b, "Name its"),
        (lambda a: (a, a), "one real"),
        (lambda a: None, "one real"),
        (3, "a formula"),
    ],
)
def test_derive_refuses_what_is_no_function_of_the_parameters(fit, f, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit.derive(f)


@pytest.mark.parametrize("model", KINDS)
def test_the_curves_error_is_that_of_its_linearisation(model):
    with as_its_kind(model):
        fit = mf.curve_fit(model, T, curves(model), P0)
    curve, std = fit.predict(T, return_std=True)
    slopes = (
        np.array([model(T, *(fit.params[3] + h)) - model(T, *(fit.params[3] - h)) for h in 1e-5 * np.eye(3)]) / 2e-5
    )
    np.testing.assert_array_equal(curve, fit.predict(T))
    np.testing.assert_allclose(std[3] ** 2, np.einsum("in,ij,jn->n", slopes, fit.covariance[3], slopes), 1e-5)


def test_the_criteria_of_least_squares_are_lmfits(fit):
    misfit = len(T) * np.log(fit.chi2 / len(T))
    np.testing.assert_allclose([fit.aic, fit.bic], [misfit + 6, misfit + 3 * np.log(len(T))])
    assert not fit.prior_chi2.any()
    assert not {"aic", "bic", "prior_chi2"} & set(fit.to_frame())


@slow
@pytest.mark.parametrize("loss", ["poisson", "rician"])
def test_the_criteria_of_a_likelihood_differ_as_it_does(loss):
    y = np.random.default_rng(0).poisson(decay(T, 30, 1, 4)) + (loss == "rician") * 0.1
    options = {"loss": loss, "sigma": 3 if loss == "rician" else None}
    fits = [mf.curve_fit(decay, T, y, P0, fixed=fixed, **options) for fixed in (None, {"c": 1})]
    logs = [
        stats.poisson.logpmf(y, f.predict(T)) if loss == "poisson" else stats.rice.logpdf(y, f.predict(T) / 3, scale=3)
        for f in fits
    ]
    np.testing.assert_allclose(fits[0].aic - fits[1].aic, 2 - 2 * (logs[0] - logs[1]).sum(), 1e-8)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("formula", "reduced"),
    [
        ("a*b*exp(-k*x) + c", "a*exp(-k*x) + c"),
        pytest.param("a*exp(b - k*x) + c", "a*exp(-k*x) + c", marks=slow),
        pytest.param("a*x + b*x + k*x*x + c", "a*x + k*x*x + c", marks=slow),
    ],
)
def test_a_singular_fit_keeps_the_errors_that_the_data_determine(device, formula, reduced):
    options = {"sigma": 1, "absolute_sigma": True, "device": device}
    with pytest.warns(mf.FitWarning, match="12 SINGULAR"):
        fit = mf.curve_fit(formula, T, curves(), (9, 2, 1, 8), **options)
    sound = mf.curve_fit(reduced, T, curves(), P0, **options)
    assert np.isnan(fit.stderr[:, :2]).all()
    assert np.isnan(fit.covariance[:, :2]).all()
    np.testing.assert_allclose(fit.covariance[:, 2:, 2:], sound.covariance[:, 1:, 1:], 1e-3)
    assert np.isnan(fit.derive("a + c").stderr).all()
    np.testing.assert_allclose(fit.derive("k + c").stderr, sound.derive("k + c").stderr, 1e-3)


@slow
def test_results_are_saved_with_all_of_it(tmp_path):
    options = {"sigma": 1, "tied": {"c": "10*k"}, "prior": {"a": (75, 5)}}
    fit = mf.curve_fit("a*exp(-k*x) + c", T, curves(), P0, shared="k", **options)
    fit.save(tmp_path / "fit")
    loaded = mf.load(tmp_path / "fit")
    for name in ("params", "covariance", "prior_chi2", "aic", "bic"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fit, name))
    np.testing.assert_allclose(loaded.predict(T, return_std=True), fit.predict(T, return_std=True))
    for draws in (0, 10):
        post = mf.posterior(decay, T, curves(), P0, draws=draws, **options)
        post.save(tmp_path / "post")
        loaded = mf.load(tmp_path / "post", function=decay)
        for name in ("mean", "std", "r_hat", "ess", "draws", "success"):
            np.testing.assert_array_equal(getattr(loaded, name), getattr(post, name))
        np.testing.assert_allclose(loaded.fit.predict(T), post.fit.predict(T))


def test_a_released_file_derives_and_does_not_guess_its_loss():
    old = mf.load(Path(__file__).parents[1] / "fit" / "fit_v1.safetensors")
    np.testing.assert_allclose(old.derive(old.names[0]).stderr, old.stderr[..., 0], 1e-5)
    assert not np.nansum(old.prior_chi2)
    with pytest.warns(mf.FitWarning, match="does not name its loss"):
        np.testing.assert_array_equal([old.aic, old.bic], np.full((2, *old.chi2.shape), np.nan), strict=True)


@slow
@pytest.mark.parametrize("is_lazy", [False, True])
def test_through_xarray_and_dask(is_lazy):
    y, means = curves().reshape(3, 4, -1), np.linspace(60, 90, 4)
    cube = xr.DataArray(da.from_array(y, (2, 3, -1)) if is_lazy else y, {"t": T}, ("row", "column", "t")).transpose()
    prior, matrix = {"a": (xr.DataArray(means, dims="column"), 5)}, 0.6 ** abs(T[:, None] - T)
    for options in ({"sigma": 1, "shared": "k"}, {"noise_covariance": matrix, "tied": {"c": "10*k"}}):
        plain = mf.curve_fit(decay, T, y, P0, prior={"a": (means, 5)}, **options)
        maps = manyfit.xarray.curve_fit(
            cube, decay, "t", P0, prior=prior, derive={"area": "a/k"}, include=("aic", "prior_chi2"), **options
        )
        assert isinstance(maps.area.data, da.Array) == is_lazy
        for name, values in {
            "a": plain["a"],
            "area_stderr": plain.derive("a/k")[1],
            "aic": plain.aic,
            "prior_chi2": plain.prior_chi2,
        }.items():
            np.testing.assert_allclose(maps[name].T, values, 1e-6)
    maps = manyfit.xarray.posterior(cube.transpose(), decay, "t", P0, sigma=1, prior=prior)
    np.testing.assert_array_equal(maps.k_draws, mf.posterior(decay, T, y, P0, sigma=1, prior={"a": (means, 5)})["k"])
    assert maps.k_draws.dims == ("row", "column", "draw")


@slow
@pytest.mark.parametrize(
    ("degree", "origin", "dtype", "is_kept"),
    [
        (1, 1.7e9, "f8", False),
        (3, 2000, "f8", False),
        (1, 2e4, "f4", False),
        (1, 1e6, "f8", True),
        (2, 2000, "f8", True),
        (1, 200, "f4", True),
    ],
)
def test_an_error_that_the_covariance_has_lost_is_nan(degree, origin, dtype, is_kept):
    model, y = mf.models.polynomial(degree), curves()
    near, far = mf.curve_fit(model, T, y), mf.curve_fit(model, T + origin, y, dtype=dtype)
    std = near.predict(T, return_std=True)[1] * (1 if is_kept else np.nan)
    np.testing.assert_allclose(far.predict(T + origin, return_std=True)[1], std, 0.02)
    at_origin = " + ".join(f"c{n}*{float(origin) ** n}" for n in range(degree + 1))
    np.testing.assert_allclose(far.derive(at_origin).stderr, std[:, 0], 0.02)
    np.testing.assert_allclose(far.derive("c1").stderr, far.stderr[:, 1], 1e-3)


@slow
def test_what_a_tie_holds_constant_has_no_error():
    fit = mf.curve_fit(decay, T, curves(), P0, tied={"c": "10*k"})
    assert (fit.derive("c - 10*k").stderr < 1e-6 * fit.stderr[:, 2]).all()


@slow
def test_errors_far_smaller_than_their_values_are_propagated():
    day, x = 2_459_000.0, np.arange(-32, 32) / 512
    y = np.random.default_rng(0).normal(mf.models.gaussian(x, 1, 0, 0.02, 0), [[1e-3], [0.1]], (2, len(x)))
    near, far = (mf.curve_fit(mf.models.gaussian, x + start, y, (1, start, 0.02, 0)) for start in (0, day))
    np.testing.assert_allclose(far.predict(x + day, return_std=True)[1], near.predict(x, return_std=True)[1], 2e-3)
    for derived in (far.derive("center"), near.derive(f"center + {day}")):
        np.testing.assert_allclose(derived.stderr, near.stderr[:, 1], 1e-3)
