"""Wild numbers give an honest status or a clear error, and never a wrong success."""

import numpy as np
import pytest
from calls import T
from features import MODELS, RING, SLOW_MODEL
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::manyfit.FitWarning", SLOW_MODEL)]


@pytest.mark.parametrize("model", MODELS)
def test_wild_curves_and_starts_fail_alone(device, model):
    y, p0 = np.tile(model(T, 3, 1), (8, 1)), np.tile([2, 0.8], (8, 1))
    y[1, 3], y[2], y[3, 3] = np.nan, np.nan, np.inf
    y[4] *= 1e300
    p0[5:] = (1e300, 1), (1, 1e300), (1, -1e300)
    fit = mf.curve_fit(model, T, y, p0, device=device)
    assert_array_equal(fit.success, [True] * 2 + [False] * 6)
    assert_allclose(fit.params[:2], [[3, 1]] * 2, rtol=1e-5)


@pytest.mark.parametrize("noise", [0.03, 1])
def test_a_model_that_draws_random_numbers_is_refused(noise):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="between two calls with the same parameters"):
        mf.curve_fit(lambda t, a, k: a * np.exp(-k * t) + rng.normal(0, noise, len(t)), T, 3 * np.exp(-T), (2, 0.8))


@pytest.mark.parametrize(("dtype", "reach"), [("float32", 100), ("float64", 1000)])
@pytest.mark.parametrize(
    ("function", "method"),
    [
        (mf.fit_ellipse, "algebraic"),
        (mf.fit_ellipse, "geometric"),
        (mf.fit_circle, "algebraic"),
        (mf.fit_circle, "geometric"),
        (mf.fit_circle, "circumscribed"),
        (mf.fit_circle, "minimum_zone"),
        (mf.fit_line, "minimum_zone"),
    ],
)
def test_a_shape_of_any_size_is_right_or_fails(device, function, method, dtype, reach):
    scales = 2.0 ** np.arange(-reach, reach + 1)
    points = (RING * [1.2, 1] * scales[:, None, None]).astype(dtype)
    fit = function(points, method=method, device=device)
    assert fit.success[reach - 100 : reach + 101].all()
    assert_allclose((fit["x0"] / scales)[fit.success], fit["x0"][reach], atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mean_whose_weights_overflow_is_not_zero(device, dtype):
    a, weights = np.full(20, 0.01, dtype), np.full(20, np.finfo(dtype).max / 2, dtype)
    assert np.isnan(mf.mean(a, weights=weights, device=device))


@pytest.mark.parametrize(("dtype", "reach"), [("float32", 100), ("float64", 1000)])
def test_a_cylinder_of_any_size_is_right_or_fails(device, dtype, reach):
    scales, angle = 2.0 ** np.arange(-reach, reach + 1, reach // 50), np.linspace(0, 4, 30)
    points = np.c_[3 + 2 * np.cos(angle), 2 * np.sin(angle), 3 * np.sin(7 * angle)] * scales[:, None, None]
    fit = mf.fit_cylinder(points.astype(dtype), device=device)
    assert fit.success[abs(np.log10(scales)) < 15].all()
    assert_allclose((fit["r"] / scales)[fit.success], 2, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "reach"), [("float32", 100), ("float64", 1000)])
@pytest.mark.parametrize("method", ["algebraic", "geometric"])
@pytest.mark.parametrize(("function", "turns"), [(mf.fit_sphere, 7), (mf.fit_circle_3d, 0)])
def test_a_sphere_or_a_ring_of_any_size_is_right_or_fails(device, function, turns, method, dtype, reach):
    scales, angle = 2.0 ** np.arange(-reach, reach + 1), np.linspace(0, 4, 30)
    across, height = 2 * np.cos(turns * angle), 2 * np.sin(turns * angle)
    points = np.c_[3 + across * np.cos(angle), across * np.sin(angle), height] * scales[:, None, None]
    fit = function(points.astype(dtype), method=method, device=device)
    assert fit.success[reach - 100 : reach + 101].all()
    assert_allclose((fit["r"] / scales)[fit.success], 2, rtol=1e-4)
