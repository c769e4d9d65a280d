"""Bounds, fixed parameters, losses, complex data and several starts."""

import functools

import numpy as np
import pytest
from checkers import SANITIZERS, oclgrind_report, sanitizer_report
from fit_plans import forced
from fit_reference import DECAY, X, Y, assert_matches, decay, decays, notch, peak_data, peaks, scipy_fit, solve
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import manyfit as mf

P0 = (80, 1.2, 8)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": None, "x_scale": "jac", "max_nfev": 5000}
KINDS = ["lane", "group", "device", "matrix"]


@pytest.mark.slow_on_pocl
def test_tiny_units_with_bounds(device):
    fit = mf.curve_fit(DECAY, X * 1e-9, Y * 1e-12, (1.5e-10, 3e8), bounds=(0, np.inf), device=device)
    assert_allclose(fit.params, (1.999361231793e-10, 499378402.2488), rtol=1e-9)


@pytest.mark.slow_on_pocl
def test_a_start_on_a_bound_and_a_bound_that_stays_active(device):
    fit = mf.curve_fit(DECAY + "+ c", X, [Y + 30, Y - 10], (150, 0.3, 0), bounds=(0, np.inf), device=device)
    assert_allclose(fit.params, [(200.4165043, 0.4959369698, 29.42918670), (191.4289513, 0.5660195964, 0)], rtol=1e-9)
    assert fit.chi2[1] == pytest.approx(49.03763026, rel=1e-9)
    assert_array_equal(fit.at_bound, [[0, 0, 0], [0, 0, 1]])
    held = mf.curve_fit(DECAY, X, Y - 10, (150, 0.3), device=device)
    assert_allclose(fit.stderr[1], [*held.stderr * np.sqrt(4 / 3), np.nan], rtol=1e-6)
    assert_array_equal(np.isnan(fit.covariance[1]), [[0, 0, 1], [0, 0, 1], [1, 1, 1]])


@pytest.mark.slow_on_pocl
def test_an_empty_histogram_bin_under_poissons_loss(device):
    counts = np.array([40, 22, 13, 6, 0, 2])
    fit = mf.curve_fit(DECAY, X, counts, (30, 0.3), loss="poisson", device=device)
    model = fit.predict(X)
    assert_allclose(fit.params, (41.86696781, 0.6855174051), rtol=1e-8)
    assert fit.chi2 == pytest.approx(2 * np.sum(model - counts + counts * np.log(np.maximum(counts, 1) / model)))
    jacobian = np.c_[model / fit["a"], -X * model]
    assert_allclose(fit.covariance, np.linalg.inv(jacobian.T @ (jacobian / model[:, None])), rtol=1e-6)


def test_read_noise_is_added_to_data_and_model():
    y = np.array([40, 22, 13, 6, -3, 2])
    noisy = mf.curve_fit(DECAY, X, y, (30, 0.3), loss="poisson", sigma=2)
    assert_allclose(noisy.params, mf.curve_fit(DECAY + "+ 4", X, y + 4, (30, 0.3), loss="poisson").params)


@pytest.mark.parametrize("plan", KINDS)
@pytest.mark.slow_on_pocl
def test_random_bounds_agree_with_scipy(device, plan):
    t, y = decays(40, 25)
    lower = np.random.default_rng(1).uniform(0.6, 1.1, (40, 3)) * [100, 1, 10]
    upper, where = lower * 1.35, np.arange(40) > 0
    with forced(plan):
        fit = mf.curve_fit(decay, t, y, lower * [1, 1.1, 1.35], bounds=(lower, upper), where=where, device=device)
    assert 0.2 < fit.at_bound.mean() < 0.8
    assert not fit.at_bound[0].any()
    for k in range(1, 40):
        best = optimize.least_squares(
            lambda p, k=k: decay(t, *p) - y[k], lower[k] * 1.1, "cs", (lower[k], upper[k]), **TIGHT
        )
        assert_allclose(fit.params[k], best.x, rtol=1e-6)
        assert fit.chi2[k] == pytest.approx(2 * best.cost, rel=1e-9)
        assert_array_equal(fit.at_bound[k], np.isclose(best.x, lower[k], 1e-7) | np.isclose(best.x, upper[k], 1e-7))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("loss", "plan"), list(zip(["huber", "soft_l1", "cauchy", "arctan"], KINDS, strict=True)))
def test_robust_losses_agree_with_scipy(device, loss, plan):
    t, y = decays(12, 60)
    y[:, 3::9] += np.random.default_rng(1).normal(size=(12, 7)) * 30
    # The last two losses have many minima, so both solvers begin near the right one.
    p0 = mf.curve_fit(decay, t, y, P0, loss="soft_l1").params * (1.02 if loss in ("cauchy", "arctan") else 1.5)
    with forced(plan):
        fit = mf.curve_fit(decay, t, y, p0, loss=loss, f_scale=2, sigma=1.5, device=device)
    for k in range(12):
        best = optimize.least_squares(
            lambda p, k=k: (decay(t, *p) - y[k]) / 1.5, p0[k], "cs", loss=loss, f_scale=2, **TIGHT
        )
        assert_matches(fit.at[k], (best.x, np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / 57, 2 * best.cost))


@pytest.mark.parametrize("loss", ["huber", "cauchy", "poisson"])
@pytest.mark.slow_on_pocl
def test_losses_in_float32(device, loss):
    t, y = decays(300, 40, dtype="f4")
    y[:, 5] += 1000 * (loss != "poisson")
    y *= 1000 if loss == "poisson" else 1
    p0 = np.multiply(P0, (1000, 1, 1000) if loss == "poisson" else 1)
    fit, exact = (mf.curve_fit(decay, t, y, p0, loss=loss, dtype=dtype, device=device) for dtype in ("f4", "f8"))
    assert (np.abs(fit.params - exact.params) < 0.02 * exact.stderr).all()
    assert_allclose(fit.stderr, exact.stderr, rtol=0.01)


@pytest.mark.slow_on_pocl
def test_fixed_parameters_keep_their_column(device):
    t, y = decays(9, 25)
    rates = np.linspace(0.9, 1.1, 9)
    fit = mf.curve_fit(decay, t, y, P0, fixed={"k": rates}, device=device)
    assert_array_equal(fit["k"], rates)
    assert not any(each.any() for each in (fit.covariance[:, 1], fit.stderr[:, 1], fit.at_bound))
    params, covariance, _ = scipy_fit(lambda t, a, c: decay(t, a, rates[4], c), t, y[4], (80, 8))
    assert_allclose([fit.params[4, ::2], *fit.covariance[4, ::2, ::2]], [params, *covariance], rtol=1e-8)
    assert (fit.dof == 23).all()


@pytest.mark.slow_on_pocl
def test_a_fixed_and_a_bounded_parameter_among_many(device):
    x, (y,), p0 = peak_data(13, 1, 200)
    p0[3] = 0.2
    fit = mf.curve_fit(peaks, x, y, p0, fixed={"offset": 1}, bounds={"p2": (None, 0.24)}, device=device)
    free = [1, 2, *range(4, 13)]
    params, covariance, chi2 = scipy_fit(lambda x, a, m, *p: peaks(x, 1, a, m, 0.24, *p), x, y, p0[free])
    assert_allclose([*fit.params[free], fit.chi2], [*params, chi2], rtol=1e-7)
    assert_allclose(fit.stderr[free], np.sqrt(np.diag(covariance) * 189 / 188), rtol=1e-6)
    assert_array_equal(fit.stderr[[0, 3]], [0, np.nan])


def delayed_notch(f, *p, middle=5.9225):
    return notch(f, *p[:6]) * np.exp(-2j * np.pi * (f - middle) * p[6])


def stacked(model, x, y):
    """SciPy's way with complex data. A complex step cannot differentiate it."""
    return lambda p: (model(x, *p) - y).view(float)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("plan", ["lane", "matrix"])
def test_complex_data(device, plan):
    f, truth = np.linspace(-3, 3, 35), np.array([1, -0.5, 0.6, 0.2, 0.1, 0.8])
    y = notch(f, *truth) + 0.01 * np.random.default_rng(0).normal(size=(3, 70)).view(complex)
    with forced(plan):
        fit = mf.curve_fit(notch, f, y, truth * 1.2, device=device)
    assert (fit.n_points[2], fit.dof[2]) == (35, 64)
    assert_matches(fit.at[2], solve(stacked(notch, f, y[2]), truth, jac="3-point"))
    assert_allclose(fit.residuals(f, y)[2], y[2] - notch(f, *fit.params[2]), atol=1e-14)


@pytest.mark.slow_on_pocl
def test_the_resonator(device, reference_data):
    f, real, imag = np.loadtxt(
        reference_data / "resonator" / "S21testdata.s2p", comments=("!", "#"), usecols=(0, 3, 4)
    ).T
    s21, p0 = real + 1j * imag, (1.4, -1.4, 0.3, 0, 5.9225, 1e-4, 0)
    assert_allclose(mf.fit_circle(s21, device=device).params, (1.09937, -1.35330, 0.32525), atol=1e-5)
    fit = mf.curve_fit(delayed_notch, f, s21, p0, device=device)
    assert fit["p4"] == pytest.approx(5.9225187, abs=2e-6)
    # In MHz from the middle of the sweep, where finite differences are accurate.
    units, shift = np.array([1, 1, 1, 1, 1e-3, 1e-3, 1e3]), np.array([0, 0, 0, 0, 5.9225, 0, 0])
    params, covariance, chi2 = solve(
        stacked(functools.partial(delayed_notch, middle=0), (f - 5.9225) * 1e3, s21),
        (p0 - shift) / units,
        jac="3-point",
    )
    assert_matches(fit, (params * units + shift, covariance * np.outer(units, units), chi2))


def sine(x, a, w, phase):
    return a * np.sin(w * x + phase)


@pytest.mark.parametrize("plan", ["lane", "device"])
@pytest.mark.slow_on_pocl
def test_starts_rescue_a_sine_at_the_wrong_frequency(device, plan):
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 39)
    truth = np.c_[np.full(20, 2), rng.uniform(2, 4, 20), rng.uniform(-3, 3, 20)]
    y = sine(x, *truth.T[..., None]) + 0.05 * rng.normal(size=(20, 39))
    with forced(plan):
        alone, fit = (
            mf.curve_fit(sine, x, y, (1, 1, 0), starts=n, where=np.arange(20) != 3, device=device) for n in (1, 32)
        )
    assert np.nanmedian(alone.chi2) > 10
    assert_allclose(np.delete(np.abs(fit["w"]), 3), np.delete(truth[:, 1], 3), atol=0.02)


def test_a_good_given_start_is_kept_over_its_equivalents():
    x = np.linspace(0, 10, 80)
    y = sine(x, 2, 3, 0.5) + 0.05 * np.random.default_rng(0).normal(size=80)
    assert_allclose(mf.curve_fit(sine, x, y, (2, 3, 0.5), starts=64, seed=5).params, (2, 3, 0.5), atol=0.05)


@pytest.mark.slow_on_pocl
def test_intervals_cover_the_truth(device):
    t, truth = np.linspace(0, 4, 200), np.array([100, 1, 10])
    y = (decay(t, *truth) + np.random.default_rng(0).normal(size=(100_000, 200))).astype("f4")
    fit = mf.curve_fit(decay, t.astype("f4"), y, P0, device=device)
    deviations = np.abs(fit.params - truth) / fit.stderr
    assert_allclose([(deviations < 1).mean(0), (deviations < 1.96).mean(0)], [[0.6827] * 3, [0.95] * 3], atol=0.01)


@pytest.mark.slow_on_pocl
def test_poisson_spots_reach_the_cramer_rao_bound(device):
    model, truth, xy = mf.models.gaussian_2d, np.array([60, 3.2, 2.9, 1.2, 5]), tuple(np.indices((7, 7))[::-1])
    mean = model(xy, *truth).ravel()
    jacobian = np.array([model(xy, *truth + 1e-20j * step).imag.ravel() * 1e20 for step in np.eye(5)])
    bound = np.sqrt(np.diag(np.linalg.inv(jacobian / mean @ jacobian.T)))
    counts = np.random.default_rng(0).poisson(mean, (100_000, 49)).astype("f4").reshape(-1, 7, 7)
    fit = mf.curve_fit(model, None, counts, loss="poisson", device=device)
    assert_allclose(np.sqrt(np.mean((fit.params - truth) ** 2, 0))[1:3], bound[1:3], rtol=0.05)
    assert_allclose((np.abs(fit.params - truth) < 1.96 * fit.stderr).mean(0)[1:3], 0.95, atol=0.01)


def tiny_fits(device, plan):
    t, y = decays(2, 20)
    with forced(plan):
        options = {"bounds": {"offset": (20, None)}, "loss": "huber", "starts": 2, "tol": 1e-2}
        assert mf.curve_fit(mf.models.exponential, t, y, **options, device=device).at_bound[:, 2].all()


@pytest.mark.parametrize("plan", ["four", pytest.param("device", marks=pytest.mark.slow), "matrix"])
def test_oclgrind_finds_no_race_with_options(plan):
    assert oclgrind_report(tiny_fits, plan) == ""


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["four", "device", "matrix"])
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool, plan):
    assert sanitizer_report(tool, tiny_fits, plan) == ""


def test_bad_bounds_per_fit_get_a_status():
    t, y = decays(3, 20)
    with pytest.warns(mf.FitWarning, match="2 INVALID_INPUT"):
        assert mf.curve_fit(decay, t, y, P0, bounds={"k": ([0, 3, np.nan], 2)}).success[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, 1)}, r"p0 holds 80 for a.*\(0, 1\)"),
        ({"bounds": (1, 0)}, "bounds for a"),
        ({"bounds": ([0, 0], 100)}, "bounds gives 2 values"),
        ({"bounds": [(0, 100)] * 3}, r"\(lower, upper\)"),
        ({"bounds": {"q": (0, 1)}}, "bounds names 'q'"),
        ({"fixed": [1]}, "fixed must be a mapping"),
        ({"fixed": dict.fromkeys("akc", 1)}, "nothing to fit"),
        ({"loss": "l2"}, "loss is 'l2'"),
        ({"f_scale": 0}, "f_scale is 0"),
        ({"starts": 0}, "starts is 0"),
        ({"model": lambda x, a, k, c: a * np.exp(1j * k * x)}, "complex values"),
    ],
)
def test_a_wrong_option(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mf.curve_fit(**{"model": decay, "x": X, "y": Y, "p0": P0} | options)
