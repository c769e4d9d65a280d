"""Inputs that other tools have got wrong. The answers come from 50-digit arithmetic."""

import numpy as np
import pytest
from fit_reference import DECAY, X, Y, arcs, assert_matches, decay, decays, scipy_circle, scipy_fit
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit import Status

RING = np.array([(5, 0), (4, 3), (0, 5), (-3, 4), (-5, 0), (-4, -3), (3, -4)])
START = (150, 0.3)
BASE, BASE_CHI2 = (199.9361231793, 0.4993784022488), 0.5714417081


def test_base(device):
    fit = mf.curve_fit(DECAY, X, Y, START, device=device)
    assert_allclose([*fit.params, fit.chi2], [*BASE, BASE_CHI2], rtol=1e-9)


@pytest.mark.slow_on_pocl
def test_a_circle_far_from_the_origin(device):
    fit = mf.fit_circle(RING / 32 + (612345.5, 5432109.25), device=device)
    assert fit.success
    assert_allclose(fit.params, (612345.5, 5432109.25, 0.15625), rtol=1e-15)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("p0", [None, (0, 0, 5)])
@pytest.mark.slow_on_pocl
def test_no_circle_exists(device, dtype, p0):
    line = np.array([(1, 2), (3, 5), (5, 8), (9, 14)])
    twice, always = [(0, 0), (1, 1), (0, 0), (1, 1)], [(3, 4)] * 4
    points = np.array([line, line / 10, line / 7 + 1000, line * (1, 0), twice, always], dtype)
    with pytest.warns(mf.FitWarning, match="6 SINGULAR"):
        fit = mf.fit_circle(points, p0, device=device)
    assert np.isnan(fit.stderr).all()


def test_a_short_arc(device):
    fit = mf.fit_circle(np.c_[-6:7:2, [49.9, 49.6, 50.2, 49.8, 50.2, 49.6, 49.5]], device=device)
    assert_allclose([*fit.params, fit.chi2], [-1.0457773, 0.8059106, 49.196972, 0.3041032334], rtol=1e-7)


def test_a_nearly_straight_arc_keeps_its_digits(device):
    x, radius = np.arange(-8.0, 9), 2.0**22
    fit = mf.fit_circle(np.c_[x, x**2 / (radius + np.sqrt(radius**2 - x**2))], device=device)
    assert fit.success
    assert_allclose(fit.params, (0, radius, radius), rtol=1e-12, atol=1e-9)


@pytest.mark.slow_on_pocl
def test_a_start_on_the_wrong_side_of_an_arc(device):
    (points,) = arcs(1, 30, span=0.5)
    wrong = (*(2 * points.mean(0) - (10, -20)), 5)
    assert_matches(mf.fit_circle(points, wrong, device=device), scipy_circle(points, (10, -20, 5)))


def test_a_point_at_the_centre_is_not_a_minimum(device):
    points = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1.0)])
    assert mf.fit_circle(points, device=device).chi2 == pytest.approx(scipy_circle(points, (0.2, 0.2, 0.9))[2])


@pytest.mark.parametrize(("y_type", "result_type", "tolerance"), [("f4", "f4", 1e-6), ("i4", "f8", 1e-9)])
def test_mixed_types(device, y_type, result_type, tolerance):
    fit = mf.curve_fit(DECAY, X.astype("f4"), Y.astype(y_type), START, device=device)
    assert fit.params.dtype == result_type
    assert_allclose(fit.params, BASE, rtol=tolerance)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e-12), (1e-21, 1e10), (1, 1e-25), (1e12, 1e20)])
def test_units_do_not_matter(device, dtype, x_unit, y_unit):
    units, plain = np.array([y_unit, 1 / x_unit]), mf.curve_fit(DECAY, X, Y, START, device=device)
    fit = mf.curve_fit(DECAY, (X * x_unit).astype(dtype), (Y * y_unit).astype(dtype), START * units, device=device)
    assert_allclose(fit.params / units, BASE, rtol=1e-6 if dtype == "float32" else 1e-9)
    assert_allclose(fit.stderr / units, plain.stderr, rtol=1e-3)


def test_an_empty_histogram_bin(device):
    counts = np.array([40, 22, 13, 6, 0, 2])
    with pytest.raises(ValueError, match=r'^sigma.*loss="poisson"'):
        mf.curve_fit(DECAY, X, counts, (30, 0.3), sigma=np.sqrt(counts), device=device)


@pytest.mark.slow_on_pocl
def test_one_bad_curve(device):
    with pytest.warns(mf.FitWarning, match="1 of 3 fits failed: 1 TOO_FEW_POINTS") as caught:
        fit = mf.curve_fit(DECAY, X, [Y, [np.nan] * 5 + [9], 2 * Y], START, device=device)
    assert [warning.filename for warning in caught] == [__file__]
    assert fit.status.tolist() == [Status.CONVERGED, Status.TOO_FEW_POINTS, Status.CONVERGED]
    assert_allclose(fit.params, [BASE, (np.nan, np.nan), (399.8722464, 0.4993784022)], rtol=1e-9)


@pytest.mark.slow_on_pocl
@pytest.mark.filterwarnings("ignore::manyfit.FitWarning")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_start_on_a_plateau_is_no_success_unless_it_is_right(device, dtype):
    starts = np.c_[np.full(60, 150), np.r_[50, np.geomspace(3, 2000, 59)]]
    fit = mf.curve_fit(DECAY, X, np.tile(Y, (60, 1)), starts, dtype=dtype, device=device)
    assert fit.success.any()
    assert_allclose(fit.params[fit.success], np.tile(BASE, (fit.success.sum(), 1)), rtol=1e-6)


@pytest.mark.slow_on_pocl
def test_ill_conditioned_in_float32(device):
    years = np.arange(1990, 2021, dtype="f4")
    y = np.random.default_rng(0).normal(size=(20, 31)).astype("f4") + (years - 2000) ** 2 / 50
    fit = mf.curve_fit("a + b*x + c*x**2", years, y, device=device)
    assert fit.params.dtype == np.float32
    for row in range(20):
        assert_matches(fit.at[row], scipy_fit(lambda x, a, b, c: a + b * x + c * x**2, years, y[row], (1, 1, 1)))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.slow_on_pocl
def test_bad_fits_get_their_status_and_change_no_neighbours_bits(device, dtype):
    t, y = decays(40, 12, dtype=dtype)
    x, sigma, p0 = np.tile(t, (40, 1)), np.ones_like(y), np.tile([80, 1.2, 8], (40, 1))
    clean = mf.curve_fit(decay, x, y, p0, sigma=sigma, device=device)
    y[1, 2], sigma[3, 4], sigma[5, 0], p0[7, 1], p0[9, 1], y[11], x[13], y[15, 3] = (
        np.inf,
        0,
        -1,
        np.nan,
        -1e4,
        np.nan,
        1,
        np.nan,
    )
    with pytest.warns(mf.FitWarning, match="7 of 40"):
        fit = mf.curve_fit(decay, x, y, p0, sigma=sigma, device=device)
    expected = [
        *[Status.INVALID_INPUT] * 4,
        Status.NOT_FINITE,
        Status.TOO_FEW_POINTS,
        Status.SINGULAR,
        Status.CONVERGED,
    ]
    assert fit.status[1:16:2].tolist() == expected
    assert np.isnan(fit.params[1:12:2]).all()
    assert np.isfinite(fit.params[13]).all()
    for name in ("params", "covariance", "chi2", "n_iter"):
        assert_array_equal(getattr(fit, name)[::2], getattr(clean, name)[::2])


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("model", ["a*b*x", "a*x + b*x", "a*x + 0*b"])
def test_parameters_that_the_data_cannot_tell_apart(device, model):
    with pytest.warns(mf.FitWarning, match="SINGULAR"):
        fit = mf.curve_fit(model, X, 3 * X + Y / 100, device=device)
    assert fit.chi2 == pytest.approx(np.linalg.lstsq(X[:, None], 3 * X + Y / 100)[1][0])


def test_running_out_of_iterations_keeps_the_best_so_far(device):
    with pytest.warns(mf.FitWarning, match="MAX_ITER"):
        fit = mf.curve_fit(DECAY, X, Y, START, maxfev=1, device=device)
    assert fit.n_iter == 1
    assert fit.chi2 == pytest.approx(np.sum((fit.predict(X) - Y) ** 2))
    assert fit.chi2 < np.sum((150 * np.exp(-0.3 * X) - Y) ** 2)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_exact_and_all_zero_data_converge(device, dtype):
    y = np.array([2 * X - 7, 0 * X, 1e9 * X, 0 * X + 5])
    fit = mf.curve_fit("a*x + b", X, y, (0, 0), dtype=dtype, device=device)
    assert (np.abs(fit.predict(X) - y) <= 4 * np.finfo(dtype).eps * np.abs(y).max(1, keepdims=True)).all()


@pytest.mark.slow_on_pocl
def test_as_many_points_as_parameters_are_exact_without_errors(device):
    fit = mf.fit_circle(RING[:3], device=device)
    assert (fit.success, fit.dof) == (True, 0)
    assert_allclose(fit.params, (0, 0, 5), atol=1e-13)
    assert np.isnan(fit.stderr).all()
