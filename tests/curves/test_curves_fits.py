"""Fits of whole curves: as SciPy finds them, under every plan, with every option."""

import pickle
import tracemalloc
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.optimize
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from constructs import CONSTRUCTS, TRUTH, response, robertson, times
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint
from scipy.ndimage import gaussian_filter1d
from traced_curves import kinds_of_steps, program_of

import manyfit as mf
from manyfit._backends import cpu_device
from manyfit._fit.arguments.whole import posing
from manyfit._fit.plan import Plan, filling, groups_with_scratch, least_to_defer, plan_team
from manyfit._planning import override

START = np.array(TRUTH) * (1.04, 0.97, 1.05)
PLANS = {
    "lane": lambda lanes, run: Plan(lanes, 1, 1, points_on_chip=True),
    "lane-rows": lambda lanes, run: Plan(lanes, 1, run, True, True, coalesced=True, defers=True),
    "lane-streaming": lambda lanes, run: Plan(lanes, 1, 2, blocked=True),
    "four": lambda lanes, run: Plan(lanes, 4, run, points_on_chip=True, in_rows=True),
    "group": lambda lanes, run: Plan(lanes, lanes),
    "matrix": lambda lanes, run: Plan(lanes, lanes, matrix_on_chip=True),
}
# One for each way in which a kernel computes.
KINDS = [
    "one_turn_back", "exponentials-wrapped", "ndimage-reflect", "a_field_that_diffuses", "summaries", "an_ode",
    "fitted_values_and_knots", "map_coordinates-3-constant", "roots",
]  # fmt: skip


def forced(name):
    def choose(shape, target):
        return PLANS[name](8 if target.is_cpu else 32, 16 // shape.itemsize)

    return override({plan_team: choose, **dict.fromkeys((least_to_defer, filling, groups_with_scratch), lambda *_: 2)})


def noisy(model, x, count, truth=TRUTH, share=0.002):
    exact = np.asarray(model(x, *truth))
    return exact + share * np.ptp(exact) * np.random.default_rng(0).normal(size=(count, *exact.shape))


def assert_as_in_scipy(fit, k, model, x, y, start=START, within=0.01, **options):
    """Its differences are central, and long enough for a solver's noise."""

    def present(_, *p):
        return np.ravel(model(x, *p))[np.isfinite(y.ravel())]

    options = {"method": "trf", "jac": "3-point", "diff_step": 1e-5, "ftol": 1e-13, "xtol": 1e-13} | options
    params, covariance = scipy.optimize.curve_fit(present, None, y[np.isfinite(y)], start, **options)
    errors = np.sqrt(np.diag(covariance))
    assert fit.compiled
    assert fit.success[k]
    assert (abs(fit.params[k] - params) <= within * errors).all()
    assert_allclose(fit.stderr[k], errors, rtol=within)


def washout(t, a, b, c):
    y, inflow = np.zeros(len(t)), response(t)
    for i in range(1, len(t)):
        y[i] = y[i - 1] * np.exp(-b * (t[i] - t[i - 1])) + a * inflow[i]
    return 20 * (y + c)


def lifetime(x, a, b, c):
    t, irf = x
    return 20 * (np.convolve(irf, a * np.exp(-t / b))[: len(t)] + c)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONSTRUCTS)
def test_a_construct_is_fitted_as_scipy_fits_it(device, name):
    model, x = CONSTRUCTS[name], times(37)
    start = np.array(TRUTH) * 1.0031
    y = noisy(model, x, 3, truth=start * (1.0001, 1.0002, 0.9999), share=1e-5)
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        fit = mf.curve_fit(model, x, y, start, device=device)
    if fit.status[2] == mf.Status.SINGULAR:  # a parameter only moves a step
        jacobian = scipy.optimize.least_squares(lambda p: model(x, *p) - y[2], start).jac
        assert np.linalg.matrix_rank(jacobian, 1e-6 * abs(jacobian).max()) < 3
    else:
        assert_as_in_scipy(fit, 2, model, x, y[2], start, diff_step=1e-4 if "ode" in name or "stiff" in name else 1e-6)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("plan", "name"),
    [
        pytest.param(plan, name, marks=[pytest.mark.slow] * (KINDS.index(name) != list(PLANS).index(plan)))
        for plan in PLANS
        for name in KINDS
    ],
)
def test_every_plan_gives_scipys_fit(device, plan, name):
    model, x = CONSTRUCTS[name], times(37)
    y = noisy(model, x, 71, share=1e-4)
    y[70, [0, 20, 36]] = np.nan
    with forced(plan):
        fit = mf.curve_fit(model, x, y, START, device=device)
    assert fit.success.all()
    assert_as_in_scipy(fit, 70, model, x, y[70])


@pytest.mark.slow_on_pocl
def test_each_fit_may_have_its_own_response_and_counts_a_likelihood(device):
    t, rng = times(45), np.random.default_rng(0)
    irfs = response(t) * rng.uniform(0.8, 1.2, (4, 5, 45))
    y = rng.poisson([[lifetime((t, irf), *TRUTH) for irf in row] for row in irfs]).astype(np.float32)
    fit = mf.curve_fit(lifetime, (t, irfs), y, START, loss="poisson", dtype="float32", device=device)

    def deviance(p):
        model = lifetime((t, irfs[3, 2]), *p)
        return 2 * np.sum(model - y[3, 2] + scipy.special.xlogy(y[3, 2], y[3, 2] / model))

    best = scipy.optimize.minimize(deviance, START, method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-9})
    assert fit.compiled
    assert fit.success.all()
    assert fit.params.dtype == np.float32
    assert (abs(fit.params[3, 2] - best.x) < 0.01 * fit.stderr[3, 2]).all()
    assert_allclose(fit.predict((t, irfs))[3, 2], lifetime((t, irfs[3, 2]), *fit.params[3, 2].astype(float)), rtol=1e-6)


@pytest.mark.slow_on_pocl
def test_a_robust_loss_bounds_weights_and_a_fixed_parameter(device):
    x, sigma = times(31, even=False), np.linspace(0.5, 1, 31)
    y = noisy(washout, x, 2, share=0.01)
    y[1, 9] += 30
    options = {"sigma": sigma, "loss": "soft_l1", "f_scale": 2.0}
    fit = mf.curve_fit(washout, x, y, START, bounds=(0, 9), fixed={"c": 0.35}, starts=3, device=device, **options)
    params, _ = scipy.optimize.curve_fit(
        lambda x, a, b: washout(x, a, b, 0.35), x, y[1], START[:2], bounds=(0, 9), **options
    )
    assert fit.compiled
    assert_allclose(fit.params[1], [*params, 0.35], rtol=1e-5)


@pytest.mark.slow
def test_complex_curves_and_a_dozen_parameters(device):
    def echo(t, *p):
        return np.cumsum(sum(p[k] * np.exp(1j * (k + 1) * 2 * t) for k in range(11)) * np.exp(-p[11] * t))

    x, truth = times(90), np.linspace(2, 0.3, 12)
    fit = mf.curve_fit(echo, x, np.tile(echo(x, *truth), (40, 1)), truth * 1.05, device=device)
    assert fit.compiled
    assert_allclose(fit.params, np.tile(truth, (40, 1)), rtol=1e-8)


@pytest.mark.slow_on_pocl
def test_a_stiff_system_is_fitted(device):
    t = np.geomspace(1e-4, 1e4, 21)
    y = noisy(robertson, t, 2).astype(np.float32)
    fit = mf.curve_fit(robertson, t, y, (1, 1, 1), axis=(-2, -1), dtype="float32", device=device)
    assert_as_in_scipy(fit, 1, robertson, t, y[1].astype(float), diff_step=1e-4)


@pytest.mark.slow
def test_a_system_that_turns_stiff_only_at_its_solution(device):
    def lagging(t, fast, slow):
        return odeint(lambda y, t: [fast * (np.cos(slow * t) - y[0])], [0], t)[:, 0]

    t = np.r_[0, np.geomspace(1e-5, 30, 40)]
    fit = mf.curve_fit(lagging, t, noisy(lagging, t, 2, (3000, 0.11)), (3, 0.1), device=device)
    assert fit.compiled
    assert (abs(fit.params - (3000, 0.11)) < 4 * fit.stderr).all()


@pytest.mark.slow
def test_a_rate_with_kinks_that_parameters_move(device):
    def delayed(t, a, b, c):
        def rate(y, time):
            return a * np.interp(time - c, times(23), response(times(23))) - b * np.maximum(y, 0.1)

        return odeint(rate, 0, t, rtol=1e-11, atol=1e-13, hmax=0.05)[:, 0]

    y = noisy(delayed, x := times(37), 2)
    assert_as_in_scipy(mf.curve_fit(delayed, x, y, START, device=device), 1, delayed, x, y[1], diff_step=1e-4)


@pytest.mark.filterwarnings("ignore::scipy.integrate.ODEintWarning")
def test_a_rate_that_jumps_on_a_state_is_called_though_the_start_does_not_reach_the_jump():
    def growth(t, rate, gain):
        return odeint(lambda y, _: [rate * y[0], -rate * y[0] / gain] if y[1] > 0 else [0, 0], [0.1, 10], t)[:, 0]

    t = np.linspace(0, 12, 61)
    with pytest.warns(mf.SlowModelWarning, match="jumps at a point"):
        fit = mf.curve_fit(growth, t, growth(t, 0.6, 0.5), (0.2, 0.6))
    assert_allclose(fit.params, (0.6, 0.5), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, 1])
def test_a_shift_between_floor_and_ceiling_leaves_a_whole_number(device, start):
    def shifted(t, a, shift):
        below, above = (np.roll(response(t), int(side(shift))) for side in (np.floor, np.ceil))
        return a * (below + (shift - np.floor(shift)) * (above - below))

    t = times(40)
    assert_allclose(mf.curve_fit(shifted, t, shifted(t, 2, 1.4), (1, start), device=device).params, (2, 1.4), 1e-6)


def test_float32_that_would_lose_the_curve_is_not_used():
    def cancelling(t, a, b, c):
        return np.cumsum((1e5 + a * np.exp(-b * t)) - 1e5) + c

    x = times(40).astype(np.float32)
    fit = mf.curve_fit(cancelling, x, cancelling(x.astype(float), *TRUTH).astype(np.float32), START)
    assert fit.params.dtype == np.float32
    assert_allclose(fit.params, TRUTH, rtol=2e-5)


def test_the_kernel_does_not_depend_on_the_length_and_stores_only_what_it_must():
    assert program_of(washout, times(100)).expression == program_of(washout, times(10_000)).expression
    assert {"stream"} == kinds_of_steps(washout, times(50)) & {"stream", "loop", "stored", "history"}
    for x, kind in ((times(50), "stream"), (times(50, even=False), "convolution")):
        assert {kind} == kinds_of_steps(CONSTRUCTS["exponentials-shifted"], x) & {"stream", "convolution"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["runge_kutta_in_place", "a_short_loop_of_costly_turns"])
def test_a_costly_loop_is_not_written_out(name):
    model, x = CONSTRUCTS[name], times(37)
    with mock.patch.object(posing, "compiled", wraps=posing.compiled) as whole:
        assert mf.curve_fit(model, x, noisy(model, x, 1), START, device="cpu").compiled
    assert whole.called
    assert kinds_of_steps(model, x) & {"loop", "stream"}


def test_a_fit_keeps_the_curves_that_it_fitted_and_finds_new_ones(tmp_path):
    x, gain = times(31), np.ones(1)

    def model(t, a, b, c):
        return washout(t, a, b, c) * gain[0]

    y = noisy(model, x, 1200)
    fit = mf.curve_fit(model, x, y, START, device="cpu")
    expected = washout(x, *fit.params[7])
    assert_allclose(fit.predict(times(44))[7], washout(times(44), *fit.params[7]), rtol=1e-12)
    assert_allclose(fit.at[7].predict(times(44)), washout(times(44), *fit.params[7]), rtol=1e-12)
    fit.save(tmp_path / "fit")
    assert_allclose(mf.load(tmp_path / "fit", function=model).at[7].residuals(x, y[7]), y[7] - expected, atol=1e-11)
    gain[0] = 2
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(x)[7], expected, rtol=1e-12)
    assert (fit.r_squared(x, y) > 0.999).all()


def test_bits_do_not_depend_on_neighbours():
    x = times(31)
    y = noisy(washout, x, 100)
    other = y.copy()
    other[::2], other[2] = other[::2] * 3, np.nan
    with pytest.warns(mf.FitWarning):
        beside = mf.curve_fit(washout, x, other, START, device="cpu")
    assert_array_equal(beside.params[1::2], mf.curve_fit(washout, x, y, START, device="cpu").params[1::2])


def test_dask_and_xarray():
    da, xr = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    from manyfit.xarray import curve_fit

    x = times(31)
    y = noisy(washout, x, 100)
    plain = mf.curve_fit(washout, x, y, START, device="cpu")
    lazy = mf.curve_fit(washout, x, da.from_array(y, (50, 31)), START, device="cpu")
    assert lazy.compiled
    assert_allclose(lazy.params.compute(), plain.params, rtol=1e-9)
    assert_allclose(
        mf.curve_fit(washout, x, da.from_array(y[3], 10), START, device="cpu").params, plain.params[3], rtol=1e-9
    )
    maps = curve_fit(xr.DataArray(y, {"t": x}, ("pixel", "t")), washout, "t", p0=START, device="cpu")
    assert_allclose(maps["b"], plain["b"], rtol=1e-9)


@pytest.mark.slow
def test_scratch_memory_does_not_grow_with_the_batch():
    model, x, peaks = CONSTRUCTS["running_totals"], times(3000), []
    for count in (2000, 20_000):
        y = np.broadcast_to(noisy(model, x, 1), (count, 3000))
        mf.curve_fit(model, x, y[:2000], START, max_iter=50, device="cpu")
        tracemalloc.start()
        assert mf.curve_fit(model, x, y, START, device="cpu").success.all()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 2**20 < peaks[0] < peaks[1] < peaks[0] + 2**24


def tiny_fits(device, plan, names):
    """With one fit that starts where nothing is finite, and one whose indices leave every table."""
    for name in names:
        x = times(19)
        starts = np.array([START, START * 1e7, -START, [np.inf, 1e-30, 0], START])
        with forced(plan), warnings.catch_warnings(action="ignore", category=mf.FitWarning):
            fit = mf.curve_fit(CONSTRUCTS[name], x, noisy(CONSTRUCTS[name], x, 5), starts, max_iter=2, device=device)
        assert fit.compiled
        assert np.isfinite(fit.chi2[0])


_RISKY = ["indices_from_parameters", "convolve-full-11", "map_coordinates-3-constant", "fitted_values_and_knots"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plan", "names"),
    [
        ("lane-rows", ["convolve-same-12"]),
        ("lane", [*_RISKY, "one_turn_back", "all_turns_back", "a_field_and_its_history"]),
        ("group", [*_RISKY, "exponentials-wrapped", "spline-cubic", "grid-cubic"]),
    ],
)
def test_oclgrind_finds_no_stray_access(plan, names):
    assert oclgrind_report(tiny_fits, plan, names) == ""


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["lane-rows", "group"])
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool, plan):
    assert sanitizer_report(tool, tiny_fits, plan, [*_RISKY, "exponentials-wrapped", "all_turns_back", "an_ode"]) == ""


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "an_ode")) for name in KINDS])
def test_nvrtc_compiles(name):
    h100()
    keys, queue = set(), type(cpu_device()._queue())
    launch = queue.launch

    def record(self, key, *args, **options):
        keys.add(key)
        launch(self, key, *args, **options)

    with mock.patch.object(queue, "launch", record), forced("lane"):
        mf.curve_fit(
            CONSTRUCTS[name], times(37), noisy(CONSTRUCTS[name], times(37), 2, share=1e-4), START, device="cpu"
        )
    specs = [spec for _, _, spec, *_ in keys if hasattr(spec, "plan")]
    assert specs
    for body, _, spec in (key for key in keys if key[2] in specs):
        assert nvrtc_compiles((body, 32, spec._replace(plan=PLANS["lane"](32, 1))))


def test_one_fit_is_plotted_and_a_wrong_layout_is_named():
    pytest.importorskip("matplotlib")
    x = times(31)
    y = noisy(washout, x, 2)
    fit = mf.curve_fit(washout, x, y, START, device="cpu")
    assert_allclose(fit.at[1].plot(x, y[1]).axes[0].lines[1].get_ydata(), washout(x, *fit.params[1]))
    with pytest.raises(ValueError, match=r"Did you mean axis=0\?"):
        mf.curve_fit(washout, x, y.T, START, device="cpu")
    with pytest.warns(mf.SlowModelWarning, match="With groups, only models of single points compile"):
        mf.curve_fit(washout, np.tile(x, 2), y.ravel(), START, groups=np.repeat([0, 1], 31), device="cpu")


def test_a_width_that_sets_a_length_is_not_probed_at_absurd_sizes():
    def blurred(t, a, b, c):
        return gaussian_filter1d(a * (t > 1), 0.5 + b**2) + c

    x = times(31)
    with mock.patch.object(posing, "_probes", wraps=posing._probes) as probes:
        assert mf.curve_fit(blurred, x, blurred(x, *TRUTH), START, device="cpu").compiled
    assert 10 * START[1] < abs(probes.call_args[0][0][:, 1]).max() <= 100 * START[1]
