"""Spheres, circles in space, and circles among clutter."""

import numpy as np
import pytest
from fit_reference import arcs, assert_matches, solve
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import manyfit as mf


@pytest.mark.slow_on_pocl
def test_nist_spheres_and_circles_in_space(device, reference_data):
    paths = sorted((reference_data / "nist_shapes").glob("*.ds"))
    assert any(path.stem.startswith("sph") for path in paths)
    for path in paths:
        points, (*certified, diameter) = np.loadtxt(path, skiprows=1), np.loadtxt(path.with_suffix(".fit"))
        fit = (mf.fit_sphere if path.stem.startswith("sph") else mf.fit_circle_3d)(points, device=device)
        assert fit.success, path.name
        certified[3:] = np.multiply(certified[3:], np.sign(np.dot(certified[3:], fit.params[3:-1])))  # either normal
        assert_allclose(fit.params, [*certified, diameter / 2], rtol=0, atol=1e-9, err_msg=path.name)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.slow_on_pocl
def test_spheres_agree_with_scipy(device, dtype):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(20, 50, 3)) + np.array([0, 0, 2])
    points = (
        3 * directions / np.linalg.norm(directions, axis=-1, keepdims=True) + rng.normal(7, 0.02, (20, 50, 3))
    ).astype(dtype)
    fit = mf.fit_sphere(points, device=device)
    assert_matches(fit.at[19], solve(lambda p: np.sqrt(((points[19] - p[:3]) ** 2).sum(1)) - p[3], (7, 7, 7, 3)))
    assert_allclose((fit.residuals(points) ** 2).sum(1), fit.chi2, rtol=1e-4)


def tilted(count, points):
    turn = Rotation.from_rotvec([0.4, -0.7, 0.2])
    flat = np.concatenate([arcs(count, points, span=4, noise=0), np.zeros((count, points, 1))], -1)
    truth = [*turn.apply([10, -20, 0]), *turn.apply([0, 0, 1]), 5]
    return flat @ turn.as_matrix().T + np.random.default_rng(0).normal(0, 0.01, flat.shape), np.array(truth)


@pytest.mark.slow_on_pocl
def test_the_errors_of_circles_in_space_match_their_scatter(device):
    points, truth = tilted(4000, 60)
    fit = mf.fit_circle_3d(points, device=device)
    assert (fit.dof == 114).all()
    assert_allclose(np.sqrt(np.mean((fit.params - truth) ** 2, 0)), fit.stderr.mean(0), rtol=0.05)
    assert_allclose((fit.residuals(points) ** 2).sum(1), fit.chi2, rtol=1e-6)


@pytest.mark.slow_on_pocl
def test_flat_or_straight_points_have_no_shape(device):
    line = np.outer(np.arange(9.0), [1, 2, 3])
    with pytest.warns(mf.FitWarning, match="SINGULAR"):
        mf.fit_circle_3d(line, device=device)
    with pytest.warns(mf.FitWarning, match="SINGULAR"):
        mf.fit_sphere(np.c_[arcs(1, 9)[0], np.ones(9)], device=device)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.slow_on_pocl
def test_a_robust_circle_survives_half_clutter(device, dimensions):
    points, truth = (arcs(40, 50, span=5), np.array([10, -20, 5])) if dimensions == 2 else tilted(40, 50)
    clutter = truth[:dimensions] + np.random.default_rng(1).uniform(-8, 14, points.shape)
    function = mf.fit_circle if dimensions == 2 else mf.fit_circle_3d
    fit = function(np.concatenate([clutter, points], 1), loss="cauchy", f_scale=0.03, starts=64, device=device)
    assert_allclose(fit.params, np.tile(truth, (40, 1)), atol=0.02)


@pytest.mark.slow_on_pocl
def test_a_circle_of_known_or_bounded_radius(device):
    (points,) = arcs(1, 20, span=1)
    params, _, chi2 = solve(lambda p: np.sqrt(((points - p) ** 2).sum(1)) - 4.5, (10, -20))
    for options in ({"fixed": {"r": 4.5}}, {"bounds": {"r": (0, 4.5)}}):
        fit = mf.fit_circle(points, **options, device=device)
        assert_allclose([*fit.params, fit.chi2], [*params, 4.5, chi2], rtol=1e-8)


def test_a_robust_loss_needs_a_scale():
    with pytest.raises(ValueError, match="f_scale"):
        mf.fit_circle(arcs(1, 9), loss="huber")
