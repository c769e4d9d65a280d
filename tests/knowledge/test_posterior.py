"""Posteriors, against quadrature and against their own claims."""

import warnings

import dask.array as da
import numpy as np
import pytest
from knowledge_cases import P0, T, blurred, curves, decay, foreign
from scipy import stats

import manyfit as mf
from manyfit._fit.run.sampling import trace_bytes
from manyfit._planning import override

pytestmark = pytest.mark.slow_on_pocl
slow = pytest.mark.slow
X = np.linspace(0.2, 3, 10)
BOX = {"a": (0, 6), "k": (0, 4)}
_RESPONSE = np.array([0.5, 0.3, 0.2])


def fall(x, a, k):
    return a * np.exp(-k * x)


def smeared(x, a, k):
    return np.convolve(a * np.exp(-k * x), _RESPONSE)[: len(x)]


def noisy(count=None, seed=0, k=1.0):
    return np.random.default_rng(seed).normal(fall(X, 2, k), 0.5, (count, len(X)) if count else None)


def by_quadrature(log_density, model=fall):
    a, k = np.meshgrid(*((np.arange(300) + 0.5) / 300 * high for _, high in BOX.values()))
    values = a[..., None] * np.array([model(X, 1, rate) for rate in k[:, 0]])[:, None]
    weights = np.exp((logs := log_density(values, a, k)) - logs.max())
    mean = np.array([np.average(p, weights=weights) for p in (a, k)])
    return mean, np.sqrt([np.average((p - m) ** 2, weights=weights) for p, m in zip((a, k), mean, strict=True)])


def gaussian(y):
    return lambda m, a, k: -0.5 * (((m - y) / 0.5) ** 2).sum(-1)


COUNTS = np.random.default_rng(0).poisson(fall(X, 4, 1)).astype(float)
CASES = {
    "skewed": (noisy(), {"sigma": 0.5}, gaussian(noisy())),
    "on a bound": (noisy(k=-0.1), {"sigma": 0.5}, gaussian(noisy(k=-0.1))),
    "unknown noise": (noisy(), {}, lambda m, a, k: -5 * np.log(((m - noisy()) ** 2).sum(-1))),
    "prior": (
        noisy(),
        {"sigma": 0.5, "prior": {"k": (2, 0.5)}},
        lambda m, a, k: gaussian(noisy())(m, a, k) - 2 * (k - 2) ** 2,
    ),
    "poisson": (COUNTS, {"loss": "poisson"}, lambda m, a, k: stats.poisson.logpmf(COUNTS, m).sum(-1)),
    "rician": (
        abs(noisy()),
        {"loss": "rician", "sigma": 0.5},
        lambda m, a, k: stats.rice.logpdf(abs(noisy()), 2 * m, scale=0.5).sum(-1),
    ),
    "whole curve": (noisy(), {"sigma": 0.5}, gaussian(noisy())),
}


@pytest.mark.parametrize(
    "case", [name if name in ("skewed", "on a bound") else pytest.param(name, marks=slow) for name in CASES]
)
def test_moments_match_quadrature(device, case):
    (y, options, log_density), model = CASES[case], smeared if case == "whole curve" else fall
    post = mf.posterior(model, X, np.tile(y, (200, 1)), (2, 1), bounds=BOX, device=device, **options)
    mean, std = by_quadrature(log_density, model)
    assert (abs(post.mean.mean(axis=0) - mean) < 0.02 * std).all()
    np.testing.assert_allclose(np.sqrt((post.std**2).mean(axis=0)), std, 0.02)
    np.testing.assert_allclose(post.draws.std(axis=(0, 1)), std, 0.05)
    assert ((post.draws >= 0) & (post.draws <= [6, 4])).all()


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_intervals_cover_truths_drawn_from_the_prior(device, dtype):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, [6, 4], (10_000, 2))
    y = rng.normal(fall(X, *truth.T[..., None]), 0.5).astype(dtype)
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        post = mf.posterior(fall, X.astype(dtype), y, (2, 1), sigma=0.5, bounds=BOX, draws=400, device=device)
    assert post.success.mean() > 0.97
    for level in (68, 95):
        low, high = np.percentile(post.draws, [50 - level / 2, 50 + level / 2], axis=1)
        assert (abs(100 * ((low < truth) & (truth < high)).mean(axis=0) - level) < 2).all()


def test_ess_agrees_with_the_scatter_between_runs(device):
    post = mf.posterior(fall, X, np.tile(noisy(), (400, 1)), (2, 1), sigma=0.5, bounds=BOX, steps=400, device=device)
    np.testing.assert_allclose(post.mean.std(axis=0), np.sqrt((post.std**2 / post.ess).mean(axis=0)), 0.2)
    assert np.median(post.ess) > 300


@slow
@pytest.mark.parametrize(
    ("formula", "box"), [("c**2*x + b", (-5, 5)), ("c**2*x + b", (-3, 40)), ("4*(c - 2)**2*x + b", (0, 10))]
)
def test_two_equal_modes_are_mixed_or_flagged(device, formula, box):
    y = np.random.default_rng(0).normal(4 * X, 0.05)
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        posts = [
            mf.posterior(formula, X, y, (2.5, 0), sigma=0.05, bounds={"c": box}, seed=s, device=device)
            for s in range(20)
        ]
    assert sum(bool(post.success) and post.std[0] < 0.5 for post in posts) <= 2


@slow
def test_an_improper_posterior_is_flagged(device):
    with pytest.warns(mf.FitWarning, match="the chains of 20 disagree"):
        mf.posterior("(a + b)*x", X, noisy(20), sigma=0.5, device=device)


@slow
def test_draws_do_not_depend_on_the_chunking(device):
    y, options = noisy(60).reshape(6, 10, -1), {"sigma": 0.5, "bounds": BOX, "device": device, "steps": 1000}
    whole = mf.posterior(fall, X, y, (2, 1), **options)
    lazy = mf.posterior(fall, X, da.from_array(y, (4, 3, 6)), (2, 1), **options)
    assert isinstance(lazy.draws, da.Array)
    np.testing.assert_array_equal(lazy.compute().draws, whole.draws)
    with override({trace_bytes: lambda _: 500_000}):
        np.testing.assert_array_equal(mf.posterior(fall, X, y, (2, 1), **options).draws, whole.draws)
    assert not np.array_equal(mf.posterior(fall, X, y, (2, 1), seed=1, **options).draws, whole.draws)


@slow
def test_ties_fixed_values_groups_and_failures(device):
    y = curves(count=4)
    y[1] = np.nan
    labels, options = (
        np.repeat(list("pqrs"), len(T)),
        {"tied": {"c": "10*k"}, "fixed": {"a": 75.0}, "where": [1, 1, 1, 0]},
    )
    with pytest.warns(mf.FitWarning, match="1 could not be fitted"):
        post = mf.posterior(decay, np.tile(T, 4), y.ravel(), P0, groups=labels, device=device, **options)
    assert post.success.tolist() == [True, False, True, False]
    assert np.isnan(post.draws[1::2]).all()
    np.testing.assert_allclose(post["c"][0], 10 * post["k"][0])
    assert (post.mean[0, 0], post.std[0, 0]) == (75, 0)
    assert post.to_frame().loc["r", "k_std"] == post.std[2, 1]


@slow
@pytest.mark.parametrize(
    ("model", "points", "options"),
    [(decay, 20_000, {}), (blurred, 24, {}), (decay, 24, {"noise_covariance": 0.6 ** abs(T[:, None] - T)})],
)
def test_ample_data_give_the_fits_own_errors(device, model, points, options):
    t = np.linspace(0, 4, points)
    y = np.random.default_rng(0).normal(model(t, 500, 1, 10))
    post = mf.posterior(model, t, y, P0, draws=0, device=device, **(options or {"sigma": 1}))
    assert post.draws.shape == (0, 3)
    assert (abs(post.mean - post.fit.params) < 0.2 * post.std).all()
    np.testing.assert_allclose(post.std, post.fit.stderr, 0.15)


@slow
def test_plots():
    post = mf.posterior(decay, T, curves().reshape(3, 4, -1), P0)
    assert len(post.plot().axes) >= 6
    assert len(mf.posterior(decay, T, curves()[0], P0).plot().axes) == 6
    assert "12 of 12" in repr(post)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "huber"}, "no likelihood"),
        ({"shared": "k"}, "takes no shared"),
        ({"draws": 100, "steps": 10}, "Raise steps"),
        ({"chains": 0}, "chains"),
        ({"walkers": 4}, "unexpected keyword"),
        ({"prior": {"k": (1, 1)}}, "noise must be known"),
        ({"prior": {"k": (1, 1)}, "sigma": 1, "absolute_sigma": False}, "Leave out absolute_sigma"),
        ({"draws": 10**8}, "draws is"),
    ],
)
def test_what_has_no_posterior_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mf.posterior(decay, T, curves(), P0, **options)


def test_a_model_that_is_called_is_refused():
    with (
        warnings.catch_warnings(action="ignore", category=mf.SlowModelWarning),
        pytest.raises(ValueError, match="must compile"),
    ):
        mf.posterior(foreign, T, curves(), P0)
