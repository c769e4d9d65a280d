"""What spares a fit steps or work changes no answer: giving up, valleys, tables and samples."""

import warnings
from unittest import mock

import numpy as np
import pytest
from fit_plans import forced
from fit_reference import assert_matches, decay, decays, scipy_fit
from long_double import needs_more_digits_than
from nist import read_strd
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import manyfit as mf
from manyfit._expr import separable
from manyfit._fit.plan import plan_sample
from manyfit._fit.run.chunk import Chunk
from manyfit._planning import override

pytestmark = pytest.mark.filterwarnings("ignore::manyfit.FitWarning")
B = np.array([0, 10, 20, 30, 50, 75, 100, 150, 200, 300, 400, 500, 600, 700, 800, 1000.0])
START = 1000, 0.2, 0.03, 0.001


def ivim(b, s0, f, fast, slow):
    return s0 * (f * np.exp(-b * fast) + (1 - f) * np.exp(-b * slow))


def voxels(count, noise, dtype=float):
    """Every third is background."""
    rng = np.random.default_rng(0)
    truth = rng.uniform((800, 0.1, 0.015, 0.0007), (1200, 0.3, 0.05, 0.0015), (count, 4))
    signal = ivim(B, *truth.T[..., None]) * (np.arange(count) % 3 > 0)[:, None]
    return B.astype(dtype), np.hypot(rng.normal(signal, noise), rng.normal(0, noise, signal.shape)).astype(dtype)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hot_pixels_are_given_up_soon_and_are_no_success(device, dtype):
    windows = np.random.default_rng(0).normal(100, 1, (200, 7, 7)).astype(dtype)
    windows[:, 2:5, 2:5] -= 5  # so that the narrower a peak is, the better it fits
    windows[:, 3, 3] += 500
    fit = mf.curve_fit(mf.models.gaussian_2d, None, windows, (400, 3.1, 2.9, 1, 100), device=device)
    assert set(fit.status) <= {mf.Status.MAX_ITER, mf.Status.SINGULAR}
    assert fit.n_iter.mean() < 100


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_success_among_noise_is_a_minimum(device, dtype):
    b, y = voxels(300, 10, dtype)
    fit = mf.curve_fit(ivim, b, y, START, device=device)
    assert 0 < fit.success[::3].sum() < 100
    for k in 3 * np.flatnonzero(fit.success[::3]):
        assert scipy_fit(ivim, b, y[k], fit.params[k])[2] > fit.chi2[k] * (1 - 1e-4)


def test_giving_up_loses_under_one_in_a_thousand_of_what_patience_solves():
    b, y = voxels(9000, 30)
    y = y[np.arange(len(y)) % 3 > 0]
    fit, patient = (mf.curve_fit(ivim, b, y, START, max_iter=n, device="cpu") for n in (None, 100_000))
    assert patient.n_iter[~fit.success].sum() > fit.n_iter[~fit.success].sum()
    assert (patient.success & ~fit.success).sum() <= patient.success.sum() / 1000


@pytest.mark.parametrize("name", ["Bennett5", "MGH10", "MGH17", "Lanczos1"])
def test_nists_slow_valleys_take_few_steps(reference_data, name):
    problem = read_strd(reference_data / "nist_strd" / f"{name}.dat")
    start = dict(zip(problem.names, problem.starts[0], strict=True))
    assert mf.curve_fit(problem.formula, problem.x, problem.y, start, max_iter=200, device="cpu").success


def test_a_fit_that_leaves_a_plateau_keeps_its_scales(reference_data):
    problem, rng = read_strd(reference_data / "nist_strd" / "MGH17.dat"), np.random.default_rng(0)
    start = dict(zip(problem.names, rng.normal(1, 1e-3, (500, 5)).T * np.c_[problem.starts[0]], strict=True))
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        fit = mf.curve_fit(problem.formula, problem.x, np.tile(problem.y, (500, 1)), start, device="cpu")
    assert fit.success.mean() > 0.98


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_slow_fits_bits_depend_on_no_neighbour_or_thread(device, dtype, monkeypatch):
    b, y = voxels(3000, 20, dtype)
    order = np.random.default_rng(0).permutation(len(y))
    fit = mf.curve_fit(ivim, b, y, START, device=device)
    monkeypatch.setenv("MANYFIT_THREADS", "1")
    shuffled = mf.curve_fit(ivim, b, y[order], START, device=device)
    assert fit.n_iter.max() > 50
    for name in ("params", "covariance", "chi2", "n_iter", "status"):
        assert_array_equal(getattr(shuffled, name), getattr(fit, name)[order])


@pytest.mark.parametrize("max_iter", [5, 31, 45])
def test_max_iter_counts_the_steps_of_both_precisions(max_iter):
    fit = mf.curve_fit(ivim, *voxels(300, 10, np.float32), START, max_iter=max_iter, device="cpu")
    assert fit.n_iter.max() == max_iter


def flux(xy, total, x0, y0, width, offset):
    u, v = (
        special.erf((t - t0 + 0.5) / width) - special.erf((t - t0 - 0.5) / width)
        for t, t0 in ((xy[0], x0), (xy[1], y0))
    )
    return total / 4 * u * v + offset


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("plan", "shape"), [("lane", (7, 7)), ("lane-streaming", (5, 13)), ("four", (9, 6))])
def test_a_grid_shares_its_rows_and_columns(device, plan, shape):
    rng, truth = np.random.default_rng(0), (3000, 2.4, 2.1, 1.5, 10)
    xy = (np.indices(shape)[::-1].reshape(2, -1) * [[0.9], [1.1]])[:, rng.permutation(np.prod(shape))]
    y = flux(xy, *truth) + rng.normal(size=(20, xy.shape[1]))
    y[3, 5] = np.nan
    filled = separable.Tabulated._filled
    with forced(plan), mock.patch.object(separable.Tabulated, "_filled", autospec=True, side_effect=filled) as fill:
        fit = mf.curve_fit(flux, xy, y, truth, device=device)
    assert fill.called
    plain = mf.curve_fit(flux, xy, y[:4], truth, device=device)  # too few for tables
    assert fit.success.all()
    assert_allclose(fit.params[:4], plain.params, rtol=1e-8)
    assert_allclose(fit.stderr[:4], plain.stderr, rtol=1e-6)


def test_a_grid_that_is_changed_in_place_gets_new_tables():
    xy, truth = np.indices((7, 7), float).reshape(2, -1), (3000, 2.4, 2.1, 1.5, 10)
    for _ in range(4):
        xy *= 1.1
        fit = mf.curve_fit(flux, xy, np.tile(flux(xy, *truth), (20, 1)), (2000, 2, 2, 1, 5), device="cpu")
        assert_allclose(fit.params[-1], truth, rtol=1e-8)


@pytest.fixture
def sampled():
    with (
        override({plan_sample: lambda shape: 61}),
        mock.patch.object(Chunk, "sampled", autospec=True, side_effect=Chunk.sampled) as spy,
    ):
        yield
    assert spy.called


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("plan", ["group", "device"])
def test_a_sample_first_leaves_the_whole_fits_answer(device, plan, sampled):
    t, y = decays(3, 20_000)
    y[1, ::61] = np.nan  # all that the sample sees
    y[2, ::61] += 30
    with forced(plan):
        fit = mf.curve_fit(decay, t, y, (50, 2, 0), device=device)
    for k in range(3):
        assert_matches(fit.at[k], scipy_fit(decay, t, y[k], (50, 2, 0)))
    assert fit.n_iter[0] < fit.n_iter[1]


def test_a_peak_that_the_sample_misses_is_fitted_from_the_given_start(sampled):
    x, truth = np.arange(20_000.0), (10, 61 * 100 + 30, 4, 1)
    y = mf.models.gaussian(x, *truth) + np.random.default_rng(0).normal(0, 0.3, (50, len(x)))
    fit = mf.curve_fit(mf.models.gaussian, x, y, (8, truth[1] + 3, 8, 0), device="cpu")
    assert fit.success.all()
    assert (abs(fit.params - truth) < 5 * fit.stderr).all()


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_deviance_keeps_its_digits_near_and_far_from_the_data(device, dtype):
    needs_more_digits_than(dtype)
    ratios = np.concatenate([1 + np.geomspace(1e-3, 1e6, 300), 1 / (1 + np.geomspace(1e-3, 1e6, 300)), [0]])
    counts = np.column_stack([ratios * 37, np.full(len(ratios), 5)]).astype(dtype)
    x = np.array([0, 1], dtype)
    fit = mf.curve_fit("where(x > 0, a, 37)", x, counts, [5], loss="poisson", device=device)
    excess = counts[:, 0].astype(np.longdouble) / 37 - 1
    with np.errstate(all="ignore"):
        exact = 74 * np.where(excess > -1, (1 + excess) * np.log1p(excess) - excess, 1)
    assert_allclose(fit.chi2, exact, rtol=32 * np.finfo(dtype).eps)
