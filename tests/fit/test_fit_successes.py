"""A success is the right answer: inputs that lead a solver to stop, content, on another number."""

import array
import warnings
from fractions import Fraction

import numpy as np
import pytest
from fit_plans import forced
from fit_reference import assert_matches, decay, scipy_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import manyfit as mf
from manyfit import models

T = np.linspace(0.1, 4, 40)
HBAR, MASS = 1.05e-34, 9.1e-31


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def peak(x, h, c, w):
    return h * np.exp(-0.5 * ((x - c) / w) ** 2)


LOSING = {
    "a constant": lambda k, a, b: a * k / 1e9 + b + 1e19 * HBAR**2 * k**2 / (2 * MASS),
    "a product": lambda k, a, b: a * k / 1e9 + b + np.where(k > 1.9e9, (HBAR * k) ** 2 / (2 * MASS) * 1e19, 0),
    "a divisor": lambda k, a, b: a * k / 1e9 + b + 1e38 / (k * 2e10) ** 2,
    "a small term": lambda k, a, b: a * k / 1e9 + b + 1e8 * (1 + (k / 1e9) ** 2 * 1e-8 - 1),
}


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", LOSING)
def test_float32_that_loses_a_number_is_redone(device, name):
    model, k = LOSING[name], np.linspace(1e9, 2e9, 40).astype("f4")
    fit = mf.curve_fit(model, k, model(k.astype(float), 1, 0.5).astype("f4"), (1.2, 0.4), device=device)
    assert fit.params.dtype == "f4"
    assert_allclose(fit.params, (1, 0.5), rtol=1e-5)


@pytest.mark.slow_on_pocl
def test_float32_that_loses_a_fixed_value_is_redone(device):
    def model(k, a, b, h):
        return a * k + b + (h * k**2) * 1e25 * 1e25

    y = model(T, 1, 0.5, 1e-50).astype("f4")
    fit = mf.curve_fit(model, T.astype("f4"), y, fixed={"h": 1e-50}, device=device)
    assert_allclose(fit.params[:2], (1, 0.5), rtol=1e-5)


def broadened(x, a, s):
    return np.sqrt(a**2 + (s * x) ** 2)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.slow_on_pocl
def test_a_bound_without_a_slope_is_left_if_the_cost_falls_inward(device, dtype):
    units = np.array([1, 1e-6, 1e6, 1])[:, None]
    y = broadened(T, 1, np.array([2, 2, 2, 0])[:, None])
    y[3] -= 0.01 * T  # which makes zero the best
    fit = mf.curve_fit(broadened, (T * units).astype(dtype), y.astype(dtype), (1, 0), bounds=(0, np.inf), device=device)
    assert fit.success.all()
    assert_allclose(fit.params[:3] * np.c_[np.ones(3), units[:3]], [(1, 2)] * 3, rtol=1e-4)
    assert_array_equal(fit.at_bound[:, 1], [False, False, False, True])


@pytest.mark.parametrize("plan", ["lane-rows", "device", "matrix"])
@pytest.mark.slow_on_pocl
def test_every_plan_probes_each_level_bound(device, plan):
    def model(x, a, s, angle, c):
        return broadened(x, a, s) + np.cos(angle) * np.sin(5 * x) - c**2 * np.cos(7 * x)

    y = np.tile(model(T, 1, 2, 2.5, 0) + 0.1 * np.cos(7 * T), (9, 1))
    with forced(plan):
        fit = mf.curve_fit(model, T, y, (1, 0, np.pi, 0), bounds=(0, [np.inf, np.inf, np.pi, 1]), device=device)
    best = optimize.curve_fit(lambda x, *p: model(x, *p, 0), T, y[0], (1, 2, 2.5))[0]
    assert_allclose(fit.params, [(*best, 0)] * 9, rtol=1e-6)


@pytest.mark.slow_on_pocl
def test_parameters_that_only_move_together_are_probed_together(device):
    def model(x, a, b, c):
        return a * b * x + a * a * b * x**2 + c

    fit = mf.curve_fit(model, T, model(T, 2, 3, -1), (0, 0, 1), bounds=([0, 0, -9], 9), device=device)
    assert_allclose(fit.params, (2, 3, -1), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("loss", ["huber", "soft_l1"])
@pytest.mark.slow_on_pocl
def test_an_outlier_of_any_size_does_not_end_a_robust_fit(device, loss, dtype):
    sizes = np.array([1e3, 1e6, 1e9, -1e13, 1e17, 9.97e36])
    y = np.tile(decay(T, 5, 1, 2) + 0.01 * noise(40), (len(sizes), 1))
    y[:, 20] = sizes
    fit = mf.curve_fit(decay, T.astype(dtype), y.astype(dtype), (3, 0.5, 1), loss=loss, f_scale=0.03, device=device)
    assert fit.success.all()
    for row, sign in enumerate(np.sign(sizes)):
        y[row, 20] = sign * 100
        expected = optimize.least_squares(
            lambda p, y=y[row]: decay(T, *p) - y, (5, 1, 2), loss=loss, f_scale=0.03, ftol=1e-15
        )
        assert_allclose(fit.params[row], expected.x, rtol=1e-4)


@pytest.mark.slow_on_pocl
def test_the_middle_of_the_bounds_is_tried_without_a_start(device):
    x = np.arange(101.0)
    y, high = peak(x, 40, 50, 3) + noise(200, 101), np.array([100, 100, 10])
    for bounds in ([0, 0, 0], high), (0, np.tile(high, (200, 1))):
        fit = mf.curve_fit(peak, x, y, bounds=bounds, device=device)
        assert fit.success.all()
        assert_allclose(fit.params, np.tile((40, 50, 3), (200, 1)), rtol=0.1)


def test_our_start_is_kept_where_it_is_better_and_a_given_one_is_not_moved():
    x = np.arange(101.0)
    y, bounds = peak(x, 40, 2, 1.5) + peak(x, 20, 50, 3), ([0, 0, 0], [100, 100, 10])
    assert_allclose(mf.curve_fit(peak, x, y, bounds=bounds)["c"], 2, rtol=1e-3)
    y = peak(x, 10, 2, 1.5) + peak(x, 40, 50, 3)
    assert_allclose(mf.curve_fit(peak, x, y, bounds=bounds)["c"], 50, rtol=1e-3)
    assert_allclose(mf.curve_fit(peak, x, y, {"c": 1}, bounds=bounds)["c"], 2, rtol=1e-3)


@pytest.mark.slow_on_pocl
def test_read_noise_that_makes_counts_negative_leaves_the_mean_unbiased(device):
    rng = np.random.default_rng(0)
    y = rng.poisson(0.1, 20_000) + rng.normal(size=20_000)
    fit = mf.curve_fit("c + 0*x", np.arange(20_000.0), y, sigma=1, loss="poisson", device=device)
    assert_allclose(fit["c"], y.mean(), rtol=1e-6)
    assert_allclose(fit.stderr, np.sqrt((1 + y.mean()) / y.size), rtol=1e-4)


def test_negative_counts_without_read_noise_warn_each_time():
    y = np.random.default_rng(0).poisson(decay(T, 50, 1, 2), (2, 40)).astype(float)
    mf.curve_fit(decay, T, y, (40, 1, 1), loss="poisson")
    y[1, 30] = -2
    for _ in range(2):
        with pytest.warns(mf.FitWarning, match="negative counts, down to -2"):
            mf.curve_fit(decay, T, y, (40, 1, 1), loss="poisson")
    assert mf.curve_fit(decay, T, y, (40, 1, 1), loss="poisson", where=[True, False]).success[0]


def test_column_vectors_warn_each_time():
    x, y = np.array([[1.0], [2], [3]]), np.array([[2.0], [5], [6]])
    for _ in range(2):
        with pytest.warns(mf.FitWarning, match="3 fits of one point each"):
            assert_allclose(mf.curve_fit(lambda x, a: a * x, x, y).params, y / x)
    assert_allclose(mf.curve_fit(lambda x, a: a * x, x, y, axis=1).params, y / x)


@pytest.mark.parametrize("name", ["absolute_sigma", "covariance"])
def test_a_word_is_no_flag(name):
    y = decay(T, 5, 1, 2) + 0.01 * noise(40)
    for fit in (lambda **flag: mf.curve_fit(decay, T, y, **flag), lambda **flag: mf.fit_circle(np.c_[T, y], **flag)):
        with pytest.raises(TypeError, match=f"{name} must be True or False"):
            fit(**{name: "False"})
        for flag in (0, 1, np.True_, np.False_):
            assert_array_equal(fit(**{name: flag}).stderr, fit(**{name: bool(flag)}).stderr)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("plan", [None, "device"])
def test_a_line_against_unix_time(device, plan):
    t = np.array([1.7e9, 1.7e12, 0])[:, None] + np.arange(600)
    y = 0.001 * np.arange(600) + 0.01 * noise(3, 600)
    with forced(plan) if plan else warnings.catch_warnings():
        fit = mf.curve_fit(lambda t, a, b: a * t + b, t, y, device=device)
    for row in range(3):
        line = stats.linregress(t[row], y[row])
        assert_allclose(fit.params[row], (line.slope, line.intercept), rtol=1e-7)
        assert_allclose(fit.stderr[row], (line.stderr, line.intercept_stderr), rtol=1e-6)


@pytest.mark.slow_on_pocl
def test_a_cubic_in_calendar_years_is_exact(device):
    years = np.arange(2000, 2021)
    y = 0.01 * (years - 2010.0) ** 3 + noise(21)
    fit = mf.curve_fit(models.polynomial(3), years, y, device=device)
    centred = np.polynomial.Polynomial([Fraction(c) for c in np.polyfit(years - 2010, y, 3)[::-1]])
    assert_allclose(fit.params, centred(np.polynomial.Polynomial([Fraction(-2010), 1])).coef.astype(float), rtol=1e-6)
    assert_allclose(fit.stderr[3], np.sqrt(np.polyfit(years - 2010, y, 3, cov=True)[1][0, 0]), rtol=1e-6)


@pytest.mark.slow_on_pocl
def test_a_peak_on_a_bounded_trend_against_unix_time(device):
    def model(t, a, b, h, c, w):
        return a * t + b + peak(t, h, c, w)

    t = np.arange(600.0)
    y = model(t, 0.001, 0, 1, 300, 20) + 0.01 * noise(600)
    fit = mf.curve_fit(model, t + 1.7e9, y, (0, 0, 1, 1.7e9 + 290, 25), bounds={"a": (0, 1)}, device=device)
    near = mf.curve_fit(model, t, y, (0, 0, 1, 290, 25), device=device)
    assert_allclose(fit.params[[0, 2, 4]], near.params[[0, 2, 4]], rtol=1e-6)
    assert_allclose(fit.stderr[[0, 2, 3, 4]], near.stderr[[0, 2, 3, 4]], rtol=1e-5)


@pytest.mark.slow_on_pocl
def test_columns_that_differ_by_rounding_alone_are_singular(device):
    with pytest.warns(mf.FitWarning, match="SINGULAR"):
        mf.curve_fit(lambda x, a, b, c: a * x + b * (0.1 * x + 0.3) + c, T, T + noise(40), device=device)


@pytest.mark.slow_on_pocl
def test_dark_backgrounds_are_held_at_zero_where_the_free_fit_fails(device):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:9, :9]
    edges = np.linspace(0, 10, 65)
    for model, at, mean, start in (
        (models.gaussian_2d, (x, y), models.gaussian_2d((x, y), 30, 4.2, 3.9, 1.1, 0.02), (30, 4.2, 3.9, 1.1, 0.02)),
        (models.exponential, edges[:-1], -1000 * np.diff(np.exp(-edges)), (150, 1, 0.02)),
    ):
        counts = rng.poisson(mean, (200, *mean.shape))
        fit = mf.curve_fit(model, at, counts, loss="poisson", axis=tuple(range(1, counts.ndim)), device=device)
        assert fit.success.all()
        assert not fit.at_bound[:, :-1].any()
        assert_array_equal(fit.at_bound[:, -1], fit["offset"] == 0)
        assert fit.at_bound.any()
        for row in range(12):
            bounds = [(None, None)] * (len(start) - 1) + [(1e-12, None)]
            best = optimize.minimize(deviance, start, (model, at, counts[row]), "L-BFGS-B", bounds=bounds)
            assert fit.chi2[row] < best.fun + 1e-4


def deviance(params, model, x, counts):
    return 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, model(x, *params))).sum()


@pytest.mark.parametrize("pure", [models.gaussian, models.lorentzian])
@pytest.mark.slow_on_pocl
def test_a_voigt_converges_on_a_pure_profile(device, pure):
    x = np.linspace(-10, 10, 101)
    y = pure(x, 10, 0.3, 1.2, 1) + 0.1 * noise(100, 101)
    fit, limit = (mf.curve_fit(model, x, y, device=device) for model in (models.voigt, pure))
    assert fit.success.all()
    assert (fit.params[:, 2:4] >= 0).all()
    assert (fit.chi2 <= limit.chi2 * (1 + 1e-7)).all()
    assert_array_equal(fit.at_bound, fit.params == 0)
    assert 20 < fit.at_bound.sum() < 80


@pytest.mark.parametrize("plan", ["lane", "matrix"])
@pytest.mark.slow_on_pocl
def test_widths_are_positive_and_ordered_peaks_run_from_the_left(device, plan):
    x, two = np.linspace(0, 10, 40), models.gaussian + models.gaussian
    y = two(x, 4, 3, 0.5, 9, 7, 0.8, 1) + 0.05 * noise(40)
    with forced(plan):
        fit = mf.curve_fit(two.ordered(), x, y, (9, 7, -0.7, 4, 3, 0.6, 1), device=device)
    assert_matches(fit, scipy_fit(two, x, y, (4, 3, 0.5, 9, 7, 0.8, 1)))


def test_what_is_fixed_or_bounded_keeps_its_place_and_its_sign():
    x, two = np.linspace(0, 10, 40), (models.gaussian + models.gaussian).ordered()
    truth = 9, 7, -0.8, 4, 3, -0.5, 1
    fit = mf.curve_fit(two, x, two(x, *truth), truth, fixed={"sigma1": -0.8}, bounds={"sigma2": (-1, 0)})
    assert_allclose(fit.params, truth)


@pytest.mark.slow_on_pocl
@pytest.mark.filterwarnings("ignore::manyfit.FitWarning", "ignore::manyfit.SlowModelWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("number", [lambda a: a, lambda a: array.array("d", [a])[0]], ids=["compiled", "called"])
def test_a_flat_curve_has_no_rate_but_an_exact_zero_is_a_success(device, number, dtype):
    def model(t, a, k, c):
        return number(a) * np.exp(-k * t) + c

    t = np.linspace(0.1, 10, 30, dtype=dtype)
    flat = mf.curve_fit(model, t, np.arange(1, 256, dtype=dtype)[:, None] + 0 * t, (2, 1, 1), device=device)
    assert not flat.success.any()
    assert mf.curve_fit(model, t, model(t, 3, 0.7, 0).astype(dtype), (2, 1, 1), device=device).success


def test_a_zero_is_a_success_though_the_whole_model_has_shrunk():
    x = np.linspace(-3, 3, 31)
    fit = mf.curve_fit("a*exp(-((x - m)/w)**2)", x, 1e-12 * np.exp(-(x**2)), (1, 0.1, 1.1), device="cpu")
    assert_allclose(fit.params, (1e-12, 0, 1), 1e-9, 1e-15)


@pytest.mark.slow_on_pocl
@pytest.mark.filterwarnings("ignore::manyfit.FitWarning", "ignore::manyfit.SlowModelWarning")
@pytest.mark.parametrize("number", [lambda a: a, lambda a: array.array("d", [a])[0]], ids=["compiled", "called"])
def test_what_float32_cannot_hold_is_no_success(device, number):
    def model(t, a, w, c):
        return number(a) * np.exp(-(((t - c) / w) ** 2))

    t = 2459000 + np.linspace(0.1, 10, 30)
    y = np.random.default_rng(0).normal(model(t, 3, 1, np.array([[2459005.1], [2459005.25]])), 0.01)
    fit = mf.curve_fit(model, t, y, (3, 1.1, 2459005.2), dtype="float32", device=device)
    assert fit.status.tolist() == [mf.Status.ILL_CONDITIONED, mf.Status.CONVERGED]
    t, y = np.float32([0, 1, 2, 3]), np.float32([0, 1e20, 2e20, 3e20])
    assert not mf.curve_fit(lambda t, a: 1e-20 * number(a) * t, t, y, [1e38], device=device).success


@pytest.mark.slow_on_pocl
@pytest.mark.filterwarnings("ignore::manyfit.FitWarning")
def test_the_top_of_a_faint_spot_is_no_spike(device):
    spot = mf.models.gaussian_2d
    y = np.random.default_rng(0).poisson(spot(tuple(np.indices((7, 7))), 30, 3, 3, 1.2, 112), (1000, 7, 7))
    plain, robust = (mf.curve_fit(spot, None, y, loss=loss, max_iter=0, device=device) for loss in ("linear", "huber"))
    assert np.isclose(robust.params, plain.params).all(axis=1).mean() > 0.98
