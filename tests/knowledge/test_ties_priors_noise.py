"""Ties, priors, correlated noise and the Rician loss, against SciPy."""

import numpy as np
import pytest
from knowledge_cases import KINDS, P0, T, as_its_kind, assert_agrees, curves, decay, solved
from scipy import optimize, stats

import manyfit as mf
from manyfit.scipy import curve_fit as adapted

pytestmark = pytest.mark.slow_on_pocl
slow = pytest.mark.slow
CORRELATED = 2 * 0.7 ** abs(T[:, None] - T) ** 1.0 + 0.1 * np.eye(len(T))


@pytest.mark.parametrize("model", KINDS)
def test_a_tie_equals_the_model_written_without_its_parameter(device, model):
    y = curves(model, 3)
    with as_its_kind(model):
        fit = mf.curve_fit(model, T, y, P0, tied={"c": "0.1*a*sqrt(k) + 2"}, device=device)
    for i, row in enumerate(y):
        (a, k), inner = solved(lambda p, row=row: model(T, *p, 0.1 * p[0] * p[1] ** 0.5 + 2) - row, P0[:2])
        slopes = np.array([[1, 0], [0, 1], [0.1 * k**0.5, 0.05 * a / k**0.5]])
        assert_agrees(fit.at[i], [a, k, 0.1 * a * k**0.5 + 2], slopes @ inner @ slopes.T)
    assert (fit.dof == len(T) - 2).all()
    np.testing.assert_allclose(fit.predict(T)[0], model(T, *fit.params[0]))


@slow
def test_a_doublet_is_tied_from_its_own_guess(device):
    x, model = np.linspace(0, 10, 150), mf.models.voigt + mf.models.voigt
    truth = np.array([8, 3.5, 0.3, 0.2, 6, 6.5, 0.3, 0.2, 1])
    y = np.random.default_rng(0).normal(model(x, *truth), 0.05, (30, len(x)))
    tied = {"sigma2": "sigma1", "gamma2": "gamma1", "amplitude2": "0.75*amplitude1"}
    fit = mf.curve_fit(model, x, y, tied=tied, device=device)
    assert (abs(fit.params - truth) < 5 * fit.stderr).all()
    assert (fit["sigma2"] == fit["sigma1"]).all()
    np.testing.assert_allclose(fit.stderr[:, 4], 0.75 * fit.stderr[:, 0])


@slow
def test_ties_may_use_ties_and_fixed_parameters_and_leave_failures_alone(device):
    y = curves(count=3)
    y[1] = np.nan
    options = {"tied": {"b": "2*d", "d": "c/2"}, "fixed": {"c": 3.0}, "where": [1, 1, 0], "device": device}
    with pytest.warns(mf.FitWarning, match="1 TOO_FEW_POINTS"):
        fit = mf.curve_fit("a*exp(-k*x) + b + c + d", T, y, {"a": 80}, bounds=(0, np.inf), **options)
    assert fit.params[0, 2:].tolist() == [3, 3, 1.5]
    assert not fit.stderr[0, 2:].any()
    assert np.isnan(fit.params[1:]).all()


@pytest.mark.parametrize("model", KINDS)
def test_a_prior_is_one_more_residual(device, model):
    y, means = curves(model, 3), np.array([0.9, 1.0, 1.1])
    with as_its_kind(model):
        fit = mf.curve_fit(model, T, y, P0, sigma=2.0, prior={"k": (means, 0.02), "c": (10, 1)}, device=device)
    for i, row in enumerate(y):

        def residuals(p, row=row, mean=means[i]):
            return np.append((model(T, *p) - row) / 2, [(p[1] - mean) / 0.02, p[2] - 10])

        params, covariance = solved(residuals, P0, scaled=False)
        assert_agrees(fit.at[i], params, covariance)
        squares = residuals(params) ** 2
        np.testing.assert_allclose([fit.chi2[i], fit.prior_chi2[i]], [squares[:-2].sum(), squares[-2:].sum()], 1e-4)


@slow
def test_priors_count_as_points_and_a_bad_one_spoils_only_its_fit(device):
    with pytest.warns(mf.FitWarning):
        fit = mf.curve_fit(
            decay, T[:2], curves(count=3)[:, :2], P0, sigma=1, prior={"c": (10, [1, np.inf, 0])}, device=device
        )
    assert fit.status.tolist() == [mf.Status.CONVERGED, mf.Status.TOO_FEW_POINTS, mf.Status.INVALID_INPUT]
    np.testing.assert_allclose([fit["c"][0], fit.stderr[0, 2]], [10, 1])


@slow
@pytest.mark.parametrize(("size", "points"), [(3, 30), (14, 60), (3, 100_000)])
def test_a_prior_holds_in_every_plan(device, size, points):
    x, rng = np.linspace(-1, 1, points), np.random.default_rng(0)
    design, y = np.cos(np.outer(3 * x + 3, np.arange(size)) / 2), rng.normal(size=points)
    formula = " + ".join(f"c{j}*cos({j}*(3*x + 3)/2)" for j in range(size))
    fit = mf.curve_fit(formula, x, y, sigma=1, prior={"c1": (2, 0.01)}, device=device)
    inverse = np.linalg.inv(design.T @ design + np.diag(np.eye(size)[1] * 1e4))
    assert_agrees(fit, inverse @ (design.T @ y + np.eye(size)[1] * 2e4), inverse)


@pytest.mark.parametrize("model", KINDS)
def test_correlated_noise_equals_scipys(device, model):
    y = curves(model, 3)
    with as_its_kind(model):
        fit = mf.curve_fit(model, T, y, P0, noise_covariance=CORRELATED, device=device)
    for i, row in enumerate(y):
        assert_agrees(fit.at[i], *optimize.curve_fit(model, T, row, P0, CORRELATED, ftol=1e-14, xtol=1e-14))
    assert fit.compiled == (model.__name__ != "foreign")
    np.testing.assert_allclose(fit.predict(T)[0], model(T, *fit.params[0]))


@slow
@pytest.mark.parametrize("model", ["a*exp(-k*x) + c", mf.models.exponential])
def test_correlated_noise_takes_formulas_guesses_and_a_missing_point(device, model):
    y, kept = curves(count=2), np.arange(len(T)) != 5
    y[:, 5] = np.nan
    p0 = P0 if isinstance(model, str) else None
    fit = mf.curve_fit(model, T, y.T, p0, noise_covariance=CORRELATED, absolute_sigma=True, axis=0, device=device)
    expected = optimize.curve_fit(decay, T[kept], y[1, kept], P0, CORRELATED[kept][:, kept], True, ftol=1e-14)
    assert_agrees(fit.at[1], *expected)


@slow
def test_the_adapter_compiles_a_covariance_matrix():
    y = curves(count=1)[0]
    for ours, theirs in zip(*(f(decay, T, y, P0, CORRELATED) for f in (adapted, optimize.curve_fit)), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4)


def echo(t, density, t2):
    return density * np.exp(-t / t2)


def magnitudes(count, t, dtype=float):
    noise = np.random.default_rng(0).normal(0, 5, (2, count, len(t)))
    return np.hypot(echo(t, 100, 50) + noise[0], noise[1]).astype(dtype)


@pytest.mark.parametrize("dtype", [float, pytest.param(np.float32, marks=slow)])
def test_a_rician_t2_is_unbiased_where_least_squares_is_not(device, dtype):
    t = np.linspace(10, 250, 25, dtype=dtype)
    y = magnitudes(4000, t, dtype)
    fit = mf.curve_fit(echo, t, y, (90, 60), sigma=5, loss="rician", device=device)
    plain = [optimize.curve_fit(echo, t, row, (90, 60))[0][1] for row in y[:200]]
    assert abs(fit["t2"].mean() - 50) < 0.2
    assert np.mean(plain) > 54
    np.testing.assert_allclose(np.median(fit.stderr, axis=0), fit.params.std(axis=0), 0.05)
    found = optimize.minimize(
        lambda p: -stats.rice.logpdf(y[0], echo(t.astype(float), *p) / 5, scale=5).sum(),
        (90, 60),
        method="Nelder-Mead",
        tol=1e-9,
    )
    assert (abs(fit.params[0] - found.x) < 5e-3 * fit.stderr[0]).all()


@slow
def test_a_negative_magnitude_is_invalid(device):
    y = magnitudes(2, t := np.linspace(10, 250, 25))
    y[1, 3] = -1
    with pytest.warns(mf.FitWarning, match="1 INVALID_INPUT"):
        assert mf.curve_fit(echo, t, y, (90, 60), sigma=5, loss="rician", device=device).success[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tied": {"a": "k", "k": "2*a"}}, "circular: a -> k -> a"),
        ({"tied": {"a": "a + 1"}}, "circular"),
        ({"tied": {"a": "2*b"}}, "uses 'b'"),
        ({"tied": {"a": "2*x"}}, "uses 'x'"),
        ({"tied": {"b": "a"}}, "tied names 'b'"),
        ({"tied": {"a": "__import__('os')"}}, "the formula"),
        ({"tied": {"a": 3}}, "goes in fixed"),
        ({"tied": {"a": "k"}, "fixed": {"a": 1}}, "both name a"),
        ({"tied": {"a": "k"}, "bounds": {"a": (0, 100)}}, "takes no bounds"),
        ({"tied": {"a": "k"}, "fixed": {"k": 1, "c": 0}}, "nothing to fit"),
        ({"prior": {"k": (1, 0.1)}}, "noise must be known"),
        ({"prior": {"k": (1, 0)}, "sigma": 1}, "sd above zero"),
        ({"prior": {"k": 1}, "sigma": 1}, r"\(mean, sd\)"),
        ({"shared": ["b"]}, "shared names 'b'"),
        ({"shared": 1}, "must be names"),
        ({"shared": "k", "fixed": {"k": 1}}, "both name k"),
        ({"shared": "k", "bounds": {"k": ([0, 0.1], 5)}}, "single numbers"),
        ({"loss": "rician"}, "Pass sigma"),
        ({"noise_covariance": CORRELATED, "sigma": 1}, "place of sigma"),
        ({"noise_covariance": CORRELATED, "loss": "poisson"}, "independent points"),
        ({"noise_covariance": CORRELATED[1:]}, "has shape"),
        ({"noise_covariance": np.tril(CORRELATED)}, "symmetric"),
        ({"noise_covariance": -CORRELATED}, "positive definite"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mf.curve_fit(decay, T, curves(count=2), P0, **options)


def test_correlated_fits_must_miss_the_same_points():
    y = curves(count=2)
    y[0, 3] = np.nan
    with pytest.raises(ValueError, match="miss the same points"):
        mf.curve_fit(decay, T, y, P0, noise_covariance=CORRELATED)


@slow
@pytest.mark.parametrize("model", ["a*exp(-k*x) + c", mf.models.exponential])
def test_correlated_noise_leaves_no_mark_on_later_calls(model):
    assert mf.curve_fit(model, T, curves(), P0, noise_covariance=CORRELATED).success.all()
    np.testing.assert_allclose(mf.curve_fit("slope*x", T, np.outer([2, 3, 4, 5, 6], T))["slope"], [2, 3, 4, 5, 6])


@slow
@pytest.mark.parametrize("model", KINDS)
@pytest.mark.parametrize("p0", [(80, 1.2, np.nan), (80, 1.2, -1), np.tile([80, 1.2, np.nan], (3, 1))])
def test_the_start_of_a_tied_parameter_is_not_used(model, p0):
    y, options = curves(model, 3), {"tied": {"c": "10*k"}, "bounds": (0, 500)}
    with as_its_kind(model):
        found, usual = (mf.curve_fit(model, T, y, start, **options) for start in (p0, P0))
    assert found.success.all()
    assert found.compiled == usual.compiled
    np.testing.assert_allclose(found.params, usual.params)


@slow
def test_correlated_noise_ignores_the_gaps_of_rows_that_are_skipped():
    y = curves().reshape(2, 6, -1)
    y[1, 0, 3] = np.nan
    fit = mf.curve_fit(decay, T, y, P0, noise_covariance=CORRELATED, where=[[True], [False]])
    np.testing.assert_allclose(fit.params[0], mf.curve_fit(decay, T, y[0], P0, noise_covariance=CORRELATED).params)
