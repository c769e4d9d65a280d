"""Every plan gives SciPy's answer, at sizes one short of and one past its boundaries."""

import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from devices import is_pocl, on_devices, quick_only
from fit_plans import PLANS, forced
from fit_reference import arcs, assert_matches, decay, decays, peak_data, peaks, scipy_circle, scipy_fit
from numpy.testing import assert_array_equal

import manyfit as mf
from manyfit import _lang as lang
from manyfit._backends import cpu_device, find
from manyfit._backends.cpu import jit, vectorise
from manyfit._backends.cpu.device import target_for
from manyfit._fit.plan import FitShape, Pieces, plan_fit, plan_pieces
from manyfit._fit.run import launches
from manyfit._planning import override

SMALL_PLANS = [name for name in PLANS if "matrix" not in name]
P0 = (80, 1.2, 8)


def with_holes(y, seed=0):
    """The last row misses a quarter of its points, its first among them."""
    y[-1, 0] = np.nan
    y[-1, np.random.default_rng(seed).random(y.shape[1]) < 0.25] = np.nan
    return y


@pytest.mark.parametrize(("device", "name"), on_devices(PLANS, ["lane-rows", "group", "matrix"]))
def test_curves(device, name):
    longest = 40 if PLANS[name](64).points_on_chip else 1100
    for count, points in [(2, 9), (65, 31), (7, 32), (9, 33), (3, longest)]:
        t, y = decays(count, points, seed=points)
        sigma = np.random.default_rng(0).uniform(0.5, 2, y.shape)
        with forced(name):
            fit = mf.curve_fit(decay, t, with_holes(y), P0, sigma=sigma, device=device)
        assert_array_equal(fit.n_points, np.isfinite(y).sum(1))
        for row in {0, count // 2, count - 2, count - 1}:
            assert_matches(fit.at[row], scipy_fit(decay, t, y[row], P0, sigma[row]))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", SMALL_PLANS)
def test_circles_in_float32_with_short_arcs_redone(device, name):
    points = with_holes(np.concatenate([arcs(34, 37), arcs(3, 37, span=0.2, noise=1e-4)])).astype("f4")
    with forced(name):
        fit = mf.fit_circle(points, device=device)
    for row in (0, 33, 34, 36):
        assert_matches(fit.at[row], scipy_circle(points[row], (10, -20, 5)))


@pytest.mark.parametrize("name", ["lane-rows", "four"])
@pytest.mark.slow_on_pocl
def test_deferring_changes_no_bit(device, name):
    t, y = decays(200, 31, seed=31)
    sigma, p0 = np.random.default_rng(0).uniform(0.5, 2, y.shape), np.tile(P0, (200, 1))
    p0[::17], p0[5::40] = (1, 5, 100), (3000, 9, -50)
    fits, deferred = [], []

    def count_deferred(self, kernel, tasks, states=None, *rest, launch=launches.Launcher.launch):
        deferred.extend([self.chunk.queue.read_counter(self.fits.count)] if states and states["is_resuming"] else [])
        launch(self, kernel, tasks, states or {}, *rest)

    wide = {"lanes": 16} if device == "cpu" and name == "four" else {}
    for defers in (False, True):
        with forced(name, defers=defers, **wide), mock.patch.object(launches.Launcher, "launch", count_deferred):
            fits.append(mf.curve_fit(decay, t, y, p0, sigma=sigma, device=device).to_frame())
    pd.testing.assert_frame_equal(*fits, check_exact=True)
    assert deferred[0] > 0
    assert deferred[1] > 0 or device != "cpu"  # elsewhere the list's order, and so who shares a group, is chance


@pytest.mark.parametrize("loss", ["linear", "huber"])
def test_many_parameters_with_a_lane_for_each_fit(loss):
    x, y, p0 = peak_data(13, 19, 100)
    fit = mf.curve_fit(peaks, x, with_holes(y), p0, loss=loss, fixed={"offset": 1}, device="cpu")
    for row in (0, 7, 18):
        alone = mf.curve_fit(peaks, x, y[row], p0, loss=loss, fixed={"offset": 1}, device="cpu")
        np.testing.assert_allclose(fit.params[row], alone.params, rtol=1e-9)
        np.testing.assert_allclose(fit.covariance[row], alone.covariance, rtol=1e-6, atol=1e-15)
    if loss == "linear":
        reference = scipy_fit(lambda x, *p: peaks(x, 1, *p), x, y[18], p0[1:])
        np.testing.assert_allclose(fit.params[18, 1:], reference[0], rtol=1e-8)


def test_registers_and_on_chip_memory_store_the_same_sums():
    """Dask's workers and its caller may be devices with different plans."""
    t, y = decays(1, 100)
    stored = []

    def keep(self, phases, args, pending, **options):
        self.launch(*phases[0], args)
        self.read(sums := np.empty(3 * 11), args["partials"])
        stored.append(sums.reshape(3, -1).sum(0))

    for name in ("device", "matrix-device"):
        with (
            forced(name),
            warnings.catch_warnings(action="ignore"),
            mock.patch.object(type(cpu_device()._queue()), "iterate", keep),
        ):
            mf.curve_fit(decay, t, y, P0, device="cpu")
    np.testing.assert_allclose(*stored, rtol=1e-12)


def ragged(lengths, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(lengths)), lengths)
    t = np.concatenate([np.linspace(0, 4, n) for n in lengths])
    order = rng.permutation(len(t))
    return labels[order], t[order], (decay(t, 100 + labels, 1, 10) + 0.1 * rng.normal(size=len(t)))[order]


@pytest.mark.parametrize("name", ["lane", "four", "group", "device", "matrix"])
@pytest.mark.slow_on_pocl
def test_ragged_groups(device, name):
    labels, t, y = ragged([4, 33, 5, 16, 17, 40, 9])
    with forced(name):
        fit = mf.curve_fit(decay, t, y, P0, groups=labels, where=np.arange(7) != 2, device=device)
    assert fit.status[2] == mf.Status.SKIPPED
    for k in (0, 1, 3, 4, 5, 6):
        assert_matches(fit.at[k], scipy_fit(decay, t[labels == k], y[labels == k], P0))


@pytest.mark.slow_on_pocl
def test_groups_from_a_few_points_to_many_each_get_their_plan(device):
    labels, t, y = ragged([4] * 40 + [100, 3000, 70_000])
    fit = mf.curve_fit(decay, t, y, P0, groups=labels, device=device)
    for k in (0, 39, 40, 41, 42):
        assert_matches(fit.at[k], scipy_fit(decay, t[labels == k], y[labels == k], P0))


def fourier(x, *p):
    return p[0] + sum(a * np.cos((k + 1) * x + b) for k, (a, b) in enumerate(zip(p[1::2], p[2::2], strict=True)))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("parameters", "points", "dtype"), [(13, 200, "f4"), (13, 9000, "f8"), (64, 600, "f8")])
def test_many_parameters(device, parameters, points, dtype):
    x, y, p0 = (each.astype(dtype) for each in peak_data(parameters, 2, points))
    fit = mf.curve_fit(peaks, x, y, p0, device=device)
    for row in range(2):
        assert_matches(fit.at[row], scipy_fit(peaks, x, y[row], p0))


@pytest.mark.parametrize("parameters", [pytest.param(9, marks=pytest.mark.slow), 33])
@pytest.mark.slow_on_pocl
def test_fourier_series_either_side_of_the_register_limit(device, parameters):
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 150)
    truth = rng.uniform(0.5, 1, parameters)
    y = fourier(x, *truth) + 0.02 * rng.normal(size=150)
    assert_matches(mf.curve_fit(fourier, x, y, truth * 1.2, device=device), scipy_fit(fourier, x, y, truth))


@pytest.mark.slow
@pytest.mark.parametrize(("parameters", "dtype"), [(19, "f4"), (13, "f8")])
def test_many_short_fits_whose_registers_spill_on_a_gpu(device, parameters, dtype):
    if is_pocl(device):
        pytest.skip("PoCL takes minutes over it")
    x, y, p0 = (each.astype(dtype) for each in peak_data(parameters, 20_000, 90))
    fit = mf.curve_fit(peaks, x, y, p0, device=device)
    assert fit.success.all()
    for row in (0, 19_999):
        assert_matches(fit.at[row], scipy_fit(peaks, x, y[row], p0))


def test_more_than_64_parameters_are_refused():
    with pytest.raises(ValueError, match=r"65 parameters.*up to 64"):
        mf.curve_fit(fourier, np.arange(99), np.arange(99), np.ones(65))


@pytest.mark.slow_on_pocl
def test_a_long_float32_fit_keeps_its_digits(device):
    (points,) = arcs(1, 2_000_003).astype("f4")
    fit, exact = (mf.fit_circle(points, (11, -19, 4), dtype=dtype, device=device) for dtype in ("float32", "float64"))
    assert fit.n_points == len(points)
    np.testing.assert_allclose(fit.params, exact.params, rtol=2e-7)
    np.testing.assert_allclose([fit.chi2, *fit.stderr], [exact.chi2, *exact.stderr], rtol=1e-4)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("count", "points"), [(20_000, 20), (1, 300_000)])
def test_bits_do_not_depend_on_threads_pieces_or_position(device, monkeypatch, count, points):
    t, y = decays(count, points, dtype="f4")
    first = mf.curve_fit(decay, t, y, P0, device=device)
    monkeypatch.setenv("MANYFIT_THREADS", "1")
    with override({plan_pieces: lambda *_: Pieces(7001, 7001)}):
        second = mf.curve_fit(decay, t, y[::-1].copy(), P0, device=device)
    assert_array_equal(first.params, second.params[::-1])
    assert_array_equal(first.covariance, second.covariance[::-1])


def shape(fits, points, parameters=3, adjacent=True):
    return FitShape(fits, points, parameters, 4, 1, 1, adjacent, False, 30)


def test_the_shape_picks_the_team():
    gpu = lang.Target(is_cpu=False, max_lanes=1024, shuffle_width=32, on_chip_bytes=227 * 1024, units=132)
    for target in (gpu, cpu_device()._target):
        assert plan_fit(shape(10**7, 9), target).team == 1
        long = plan_fit(shape(1000, 10**5), target)
        assert (long.team, long.whole_device) == (long.lanes, False)
        assert plan_fit(shape(1, 10**8), target).whole_device
        assert plan_fit(shape(100, 100, 20), target).matrix_on_chip


@pytest.mark.parametrize(("lanes", "on_chip"), [(16, 4096), (128, 16384), (256, 32768)])
def test_plans_respect_a_small_devices_limits(lanes, on_chip):
    target = lang.Target(is_cpu=False, max_lanes=lanes, shuffle_width=1, on_chip_bytes=on_chip, units=4)
    for each in [shape(10**a, 3**b, adjacent=c) for a in range(7) for b in range(15) for c in (True, False)]:
        plan = plan_fit(each, target)
        assert plan.team <= plan.lanes <= lanes
        assert plan.on_chip_bytes(each) <= on_chip // 2


def tiny_fits(device, name):
    """Every kind of kernel that the plan has."""
    t, y = decays(3, 35, dtype="f4")
    with forced(name):
        p0 = [(50, 2, 0), (100, 1, 10), (100, 1, 10)]  # the first is slow, and is deferred
        assert mf.curve_fit(decay, t, with_holes(y), p0, where=[1, 0, 1], tol=1e-2, device=device).success[0]
        if name in SMALL_PLANS:
            points = arcs(2, 35, span=0.2, noise=1e-4).astype("f4").reshape(-1, 2)
            assert mf.fit_circle(points, groups=np.arange(70) // 35, tol=1e-2, device=device).success.all()


@pytest.mark.parametrize("name", quick_only(PLANS, "lane-rows", "matrix"))
def test_oclgrind_finds_no_race(name):
    assert oclgrind_report(tiny_fits, name) == ""


@pytest.mark.slow
@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool, plan):
    assert sanitizer_report(tool, tiny_fits, plan) == ""


def launched(name):
    """The kernels that `tiny_fits` launches, with the lanes that a GPU would have."""
    specs, queue = set(), type(cpu_device()._queue())
    launch = queue.launch

    def record(self, spec, *args, **options):
        specs.add(spec)
        launch(self, spec, *args, **options)

    with mock.patch.object(queue, "launch", record):
        tiny_fits("cpu", name)
    return specs


@pytest.mark.parametrize("name", quick_only(PLANS, "lane-rows", "device", "matrix"))
def test_nvrtc_compiles_every_plan(name):
    h100()
    loops = {}
    for body, lanes, first, *rest in launched(name):
        if hasattr(first, "plan"):
            plan = replace(PLANS[name](64), coalesced=first.plan.coalesced)
            first, lanes = first._replace(plan=plan), plan.lanes
        if body.__name__ == "take_steps" or rest == [False]:
            loops.setdefault(first, []).append((body, lanes, first, *rest))
        else:
            assert nvrtc_compiles((body, lanes, first, *rest), arch="sm_75" if name == "lane" else "sm_90")
    assert bool(loops) == ("device" in name)
    for phases in loops.values():
        assert nvrtc_compiles(*sorted(phases, key=len, reverse=True), arch="sm_120" if name == "device" else "sm_90")


@pytest.mark.parametrize(
    ("machine", "magic"),
    [
        (jit.Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512vl"), b"\x7fELF"),
        (jit.Machine("arm64-apple-darwin", "apple-m1", ""), b"\xcf\xfa\xed\xfe"),
        (jit.Machine("x86_64-pc-windows-msvc", "x86-64-v2", ""), b"\x64\x86"),
    ],
    ids=["avx512", "arm", "windows"],
)
def test_other_cpus_compile(machine, magic):
    body, lanes, spec = next(
        each for each in launched("lane") if hasattr(each[2], "plan") and not each[2].attempt.problem.needs_origin
    )
    text = vectorise.module_text(lang.build(body, target_for(machine), lanes, spec), machine.is_x86)
    assert jit.compile_object(text, machine).startswith(magic)


@pytest.fixture
def without_float64(device, monkeypatch):
    found = find(device)
    monkeypatch.setattr(found, "_target", replace(found._target, has_float64=False))
    with override({}):
        yield device


def test_a_device_without_float64_says_so(without_float64):
    t, y = decays(2, 31)
    with pytest.raises(mf.DeviceError, match=r"has no float64.*float32"):
        mf.curve_fit(decay, t, y, P0, device=without_float64)
    t, y = t.astype("f4"), y.astype("f4")
    assert_matches(mf.curve_fit(decay, t, y, P0, device=without_float64).at[0], scipy_fit(decay, t, y[0], P0))
    with pytest.warns(mf.FitWarning, match="2 ILL_CONDITIONED"):
        mf.curve_fit("a + b*x + c*x**2", t + 2000, y, device=without_float64)
