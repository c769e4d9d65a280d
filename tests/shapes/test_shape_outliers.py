"""Robust losses: every shape among clutter, and Tukey's biweight."""

import numpy as np
import pytest
import shape_samples as samples
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from test_shape_fits import SHAPES

import manyfit as mf

pytestmark = pytest.mark.slow_on_pocl


def scatter_about(fit, points):
    return np.sqrt((fit.residuals(points) ** 2).mean(axis=-1))


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "f_scale"), [("tukey", 0.015), ("cauchy", 0.004)])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_found_among_as_much_clutter(device, shape, loss, f_scale):
    function, make = SHAPES[shape]
    points, _ = make(100 if device == "cpu" else 20, 100)
    fit = function(samples.with_clutter(points), loss=loss, f_scale=f_scale, device=device)
    assert scatter_about(fit, points).max() < 0.006


@pytest.mark.slow
def test_further_starts_find_a_cylinder_among_more_clutter_and_repeat(device):
    points, _ = samples.cylinders(4, 150)
    options = {"loss": "tukey", "f_scale": 0.015, "starts": 4000, "device": device}
    fit = mf.fit_cylinder(cluttered := samples.with_clutter(points, 0.75), **options)
    assert scatter_about(fit, points).max() < 0.004
    assert_array_equal(mf.fit_cylinder(cluttered, **options).params, fit.params)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["plane", "ellipse", "cylinder"])
def test_a_few_points_far_away_change_nothing(device, shape):
    function, make = SHAPES[shape]
    points, _ = make(40, 100)
    spoilt = np.concatenate([np.full_like(points[:, :3], -9999), points], axis=1)
    fit, clean = (function(each, loss="tukey", f_scale=0.02, device=device) for each in (spoilt, points))
    assert_allclose(fit.residuals(points), clean.residuals(points), atol=2e-5)


@pytest.mark.slow
def test_a_given_start_is_followed_to_the_lesser_of_two_planes(device):
    (floor,), (wall,) = (samples.planes(1, n, far=0, seed=seed)[0] for n, seed in ((200, 0), (60, 1)))
    points, options = np.r_[floor, wall], {"loss": "tukey", "f_scale": 0.015, "device": device}
    start = mf.fit_plane(wall).params + 0.01
    assert scatter_about(mf.fit_plane(points, start, **options), wall) < 0.004
    assert scatter_about(mf.fit_plane(points, start, starts=2, **options), floor) < 0.004


@pytest.mark.slow
@pytest.mark.parametrize("function", [mf.fit_circle, mf.fit_sphere])
def test_tukeys_loss_finds_round_shapes_among_clutter(device, function):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20, 100, 2 if function is mf.fit_circle else 3))
    points *= rng.normal(1, 0.003, (20, 100, 1)) / np.linalg.norm(points, axis=-1, keepdims=True)
    fit = function(samples.with_clutter(points), loss="tukey", f_scale=0.015, starts=128, device=device)
    assert scatter_about(fit, points).max() < 0.004


def biweight(z):
    rest = np.maximum(1 - z, 0)
    return np.array([(1 - rest**3) / 3, rest**2, -2 * rest])


def test_tukeys_loss_fits_a_curve_from_afar_as_scipy_does_from_nearby(device):
    def decay(t, a, k):
        return a * np.exp(-k * t)

    rng, t = np.random.default_rng(0), np.linspace(0, 4, 60)
    y = np.tile(decay(t, 100, 1) + rng.normal(0, 0.5, 60), (2, 1))
    y[:, 5::6] += [[30], [3000]]  # beyond f_scale, their size is nothing to it
    fit = mf.curve_fit(decay, t, y, (40, 3), loss="tukey", f_scale=2.5, device=device)
    exact = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    peer = least_squares(lambda p: decay(t, *p) - y[0], (100, 1), loss=biweight, f_scale=2.5, **exact)
    assert_allclose(fit.params, [peer.x] * 2, 1e-7)
    assert_allclose(fit.chi2, 2 * peer.cost, 1e-10)
