"""The search for the axis of a cylinder or a cone: uneven points, and sizes that are held."""

import numpy as np
import pytest
import shape_samples as samples
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import manyfit as mf

pytestmark = pytest.mark.slow_on_pocl
both = pytest.mark.parametrize(("function", "angle"), [(mf.fit_cylinder, 0), (mf.fit_cone, 0.2)])


@pytest.mark.slow
@both
@pytest.mark.parametrize(("dtype", "unit"), [("f8", 1), ("f4", 1e-6)])
def test_a_few_precise_points_are_not_missed_among_many_rough_ones(device, function, angle, dtype, unit):
    points, _ = samples.cones(60, 60, span=6.3, angle=angle)
    rough = points.mean(1, keepdims=True) + np.random.default_rng(0).uniform(-3, 3, (60, 600, 3))
    mixed, sigma = np.concatenate([points, rough], 1) * unit, np.repeat([0.003, 1e3], [60, 600]) * unit
    fit = function(mixed.astype(dtype), sigma=sigma.astype(dtype), device=device)
    assert abs(fit.residuals(points * unit)).max() < 0.02 * unit


@pytest.mark.slow
@both
def test_a_few_points_are_not_missed_beside_a_dense_line(device, function, angle):
    rng, height = np.random.default_rng(0), np.r_[np.linspace(0, 3, 300), np.linspace(1, 3, 8)]
    turn, radius = np.c_[np.zeros((100, 300)), rng.uniform(0, 7, (100, 8))], 1 + height * np.tan(angle)
    points = np.stack(np.broadcast_arrays(radius * np.cos(turn), radius * np.sin(turn), height), -1)
    points = points @ Rotation.random(100, rng).as_matrix() + rng.normal(0, 1e-3, points.shape)
    fit = function(points, device=device)
    assert fit.success.all()
    assert abs(fit.residuals(points)).max() < 0.006


@pytest.mark.slow
def test_a_noisy_cone_of_a_known_angle_opens_the_right_way(device):
    points, truth = samples.cones(200, 100, span=1.6, angle=0.1, noise=0.02)
    fit, informed = (mf.fit_cone(points, p0, fixed={"angle": 0.1}, device=device) for p0 in (None, truth))
    assert (fit.chi2 < informed.chi2 * 1.001).all()


@pytest.mark.slow
@pytest.mark.parametrize("low", [0, None])
def test_bounds_that_allow_a_cylinder_let_a_cone_open_either_way(device, low):
    points, _ = samples.cylinders(40, 2000, span=6.3, noise=0.02)
    free = mf.fit_cone(points, device=device)
    wide, narrow = (mf.fit_cone(points, bounds={"angle": (low, high)}, device=device) for high in (0.5, 1e-4))
    assert_allclose(wide["angle"], free["angle"], atol=1e-8)
    assert_allclose(narrow["angle"], np.minimum(free["angle"], 1e-4), atol=1e-8)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (mf.fit_cone, {"fixed": {"angle": 18}}, "fixed holds 18 for angle, which is the half angle in radians"),
        (mf.fit_cone, {"fixed": {"angle": np.array([0.3, -0.3])}}, "fixed holds -0.3 for angle"),
        (mf.fit_cone, {"bounds": {"angle": (10, 20)}}, "bounds holds 10 for angle"),
        (mf.fit_cone, {"bounds": {"angle": (-0.5, -0.1)}}, "bounds holds -0.1 for angle"),
        (mf.fit_cylinder, {"fixed": {"r": 0}}, "fixed holds 0 for r, which must be positive"),
        (mf.fit_ellipse, {"fixed": {"b": -3}}, "fixed holds -3 for b"),
        (mf.fit_cone, {"loss": "tukey"}, "needs f_scale.*the points' units"),
        (mf.fit_cone, {"loss": "tukey", "sigma": 0.1}, "needs f_scale.*multiples of sigma"),
    ],
)
def test_what_no_shape_can_meet_is_refused(function, options, message):
    points, _ = (samples.ellipses if function is mf.fit_ellipse else samples.cones)(2, 20)
    with pytest.raises(ValueError, match=message):
        function(points, **options)


@pytest.mark.slow
def test_a_robust_cone_converges_on_a_whole_tree(reference_data):
    cloud = pytest.importorskip("laspy").read(reference_data / "lidar" / "pine.laz").xyz
    fit = mf.fit_cone(cloud, loss="tukey", f_scale=0.03, device="cpu")
    assert fit.success
    assert fit["dz"] < -0.999
