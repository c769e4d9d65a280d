"""Lines, planes, ellipses, cylinders and cones by least squares."""

import warnings

import numpy as np
import pytest
import shape_samples as samples
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

import manyfit as mf

SHAPES = {
    "line": (mf.fit_line, samples.lines),
    "line_3d": (mf.fit_line, samples.lines_in_space),
    "plane": (mf.fit_plane, samples.planes),
    "ellipse": (mf.fit_ellipse, samples.ellipses),
    "cylinder": (mf.fit_cylinder, samples.cylinders),
    "cone": (mf.fit_cone, samples.cones),
}
pytestmark = pytest.mark.slow_on_pocl


def quietly(function, *args, **options):
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        return function(*args, **options)


def spread(count, low, high, seed):
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), count))


@pytest.mark.parametrize(
    "kind", ["cyl", *(pytest.param(each, marks=pytest.mark.slow) for each in ("con", "lin", "pla", "cir"))]
)
def test_nists_sets_are_met_from_no_start(device, reference_data, kind):
    paths = sorted((reference_data / "nist_more_shapes").glob(f"{kind}*.ds"))
    assert paths
    functions = {"lin": mf.fit_line, "pla": mf.fit_plane, "cyl": mf.fit_cylinder, "con": mf.fit_cone}
    for path in paths:
        fit = functions.get(kind, mf.fit_circle_3d)(np.loadtxt(path, skiprows=1), device=device)
        found, certified = fit.params.copy(), np.loadtxt(path.with_suffix(".fit"))
        if kind == "con":
            found[6:] = found[6] * np.cos(found[7]), np.degrees(2 * found[7])
        else:
            found[3:] *= [np.sign(found[3:6] @ certified[3:6])] * 3 + [2] * (len(found) - 6)
        assert_allclose(found, certified, rtol=0, atol=1e-9, err_msg=path.name)


@pytest.mark.parametrize("shape", SHAPES)
def test_errors_cover_the_truth_and_chi2_is_the_sum_of_squared_distances(device, shape):
    function, make = SHAPES[shape]
    points, truth = make(3000, 60)
    fit = function(points, device=device)
    misses = (fit.params - truth) / fit.stderr
    assert_allclose((abs(misses) < 2).mean(axis=0), 0.95, atol=0.015)
    assert_allclose((fit.residuals(points) ** 2).sum(1), fit.chi2, rtol=1e-7)
    assert (fit.dof == {"line": 58, "line_3d": 116, "plane": 57, "cone": 54}.get(shape, 55)).all()


@pytest.mark.parametrize("dtype", ["f8", pytest.param("f4", marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", ["ellipse", "cylinder", "cone"])
def test_parts_of_shapes_are_found_in_any_pose(device, shape, dtype):
    """From a quarter of a turn on, and from short and wide to long and thin."""
    (function, make), count = SHAPES[shape], 2000
    options = {"ratio": spread(count, 0.15, 1, 1)} if shape == "ellipse" else {"length": spread(count, 0.2, 60, 1)}
    options |= {"angle": spread(count, 0.02, 1.3, 2)} if shape == "cone" else {}
    points, truth = make(count, 60, span=spread(count, np.pi / 2, 2 * np.pi, 3), noise=0.002, **options)
    best = quietly(function, points, device=device)
    best.params = truth
    fit = quietly(function, points.astype(dtype), device=device)
    assert np.mean(fit.success & (fit.chi2 <= (best.residuals(points) ** 2).sum(1) * 1.001)) > 0.997


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("unit", "far"), [(1, 5e6), (1e-9, 0), (1e12, 0)])
def test_neither_units_nor_the_origin_matter(device, shape, unit, far):
    function, make = SHAPES[shape]
    points, _ = make(40, 60)
    near, moved = function(points, device=device), function(points * unit + far, device=device)
    assert_allclose(moved.residuals(points * unit + far) / unit, near.residuals(points), atol=2e-7)
    assert_allclose(moved.chi2 / unit**2, near.chi2, rtol=1e-4)


def test_points_that_define_no_shape_are_singular(device):
    rng, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 60, endpoint=False)
    along, (flat, _) = rng.uniform(-1, 1, (60, 1)), samples.planes(1, 60, noise=0)
    ring = np.c_[np.cos(turn), np.sin(turn), 0 * turn] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    same, straight = np.full((60, 3), 0.7), along * [1, 2, 3] + 1000.1
    cube = np.resize(np.indices((2, 2, 2)).reshape(3, -1).T, (64, 3))
    x = np.linspace(-1, 1, 60)
    cases = [
        (mf.fit_line, [same[:, :2], np.c_[np.cos(turn), np.sin(turn)]]),
        (mf.fit_line, [same, ring]),
        (mf.fit_plane, [same, straight, np.r_[cube[:56], np.full((4, 3), np.nan)]]),
        (mf.fit_ellipse, [same[:, :2], straight[:, :2], np.c_[x, x * x], np.c_[np.sinh(x), np.cosh(x)]]),
        (mf.fit_cylinder, [same, straight, flat[0], ring]),
        (mf.fit_cone, [same, straight, flat[0], ring]),
    ]
    for function, sets in cases:
        fit = quietly(function, np.resize(sets, (40, *sets[0].shape)), device=device)
        assert_array_equal(fit.status, mf.Status.SINGULAR, err_msg=function.__name__)
        assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_missing_points_are_left_out_and_bad_ones_spoil_only_their_fit(device, shape):
    function, make = SHAPES[shape]
    points, _ = make(40, 60)
    padded = np.full((40, 200, points.shape[-1]), np.nan)
    padded[:, 100:160] = points
    padded[0], padded[1, 101:], padded[2, 130, 0] = np.nan, np.nan, np.inf
    fit = quietly(function, padded, device=device)
    assert_array_equal(fit.status[:3], [mf.Status.TOO_FEW_POINTS] * 2 + [mf.Status.INVALID_INPUT])
    assert_allclose(fit.params[3:], function(points, device=device).params[3:], atol=1e-8)


def test_an_ellipse_that_is_a_circle_has_no_error_of_its_angle(device):
    points = np.concatenate([samples.ellipses(200, 60, ratio=1, noise=noise)[0] for noise in (0, 0.003)])
    fit = mf.fit_ellipse(points, device=device)
    assert_allclose(fit.params[:200, 2:4], 1, atol=1e-12)
    assert np.isnan(fit.stderr[:200, 4]).all()
    assert np.isnan(fit.stderr[200:, 4]).mean() > 0.97
    assert np.isfinite(fit.stderr[:, :4]).all()


def test_an_upright_ellipse_has_the_positive_angle(device):
    turn = np.linspace(0, 5, 60) + np.arange(40)[:, None]
    fit = mf.fit_ellipse(np.stack([np.cos(turn), 3 * np.sin(turn)], -1), device=device)
    assert_allclose(fit.params, [[0, 0, 3, 1, np.pi / 2]] * 40, atol=1e-12)


def test_distances_from_an_ellipse_are_the_shortest_anywhere():
    fit = mf.fit_ellipse(samples.ellipses(40, 60, ratio=0.3)[0]).at[0]
    x0, y0, a, b, theta = fit.params
    turn, offsets = np.linspace(0, 2 * np.pi, 200_000), np.mgrid[-1.5:1.5:7j, -0.5:0.5:5j].reshape(2, -1)
    z = offsets[0] + 1j * offsets[1]
    expected = abs(z[:, None] - (a * np.cos(turn) + 1j * b * np.sin(turn))).min(1)
    expected *= np.sign(np.hypot(z.real / a, z.imag / b) - 1)
    assert_allclose(fit.residuals(z * np.exp(1j * theta) + complex(x0, y0)), expected, atol=1e-6)


def test_behind_a_cones_apex_the_apex_is_nearest(device):
    points, truth = samples.cones(40, 60, span=6, length=3, angle=0.6)
    points[:, 0] = truth[:, :3] - (truth[:, 6:7] / np.tan(0.6) + 0.05) * truth[:, 3:6]
    fit = mf.fit_cone(points, device=device)
    apex = fit.params[:, :3] - (fit["r"] / np.tan(fit["angle"]))[:, None] * fit.params[:, 3:6]
    assert_allclose(fit.residuals(points)[:, 0], np.linalg.norm(points[:, 0] - apex, axis=1), 1e-9)
    assert_at_a_minimum(fit.at[0], points[0], range(8))


def assert_at_a_minimum(fit, points, free, sigma=1):
    """SciPy finds nothing lower from there."""
    chi2, start, free = fit.chi2, fit.params.copy(), list(free)

    def distances(values):
        fit.params = start.copy()
        fit.params[free] = values
        if len(start) > 5:
            fit.params[3:6] /= np.linalg.norm(fit.params[3:6])
        if len(start) == 8:  # a cone's radius is that beside the centroid
            centroid = np.average(points, 0, np.broadcast_to(sigma, len(points)) ** -2.0)
            fit.params[:3] += (centroid - fit.params[:3]) @ fit.params[3:6] * fit.params[3:6]
        return fit.residuals(points) / sigma

    assert_allclose((distances(start[free]) ** 2).sum(), chi2, 1e-8)
    assert 2 * least_squares(distances, start[free], jac="3-point").cost > chi2 * (1 - 1e-8)
    fit.params = start


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["plane", "ellipse", "cone"])
def test_sigma_weighs_the_points_and_their_centroid(device, shape):
    function, make = SHAPES[shape]
    (points,), sigma = make(1, 60)[0], spread(60, 0.001, 0.01, 0)
    fit = function(points, sigma=sigma, device=device)
    assert_at_a_minimum(fit, points, range(len(fit.names)), sigma)
    if shape == "cone":
        assert abs((np.average(points, 0, sigma**-2) - fit.params[:3]) @ fit.params[3:6]) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "name", "value"),
    [("cylinder", "r", 0.98), ("cone", "r", 0.95), ("cone", "angle", 0.28), ("ellipse", "a", 0.98),
     ("ellipse", "x0", 2.73), ("ellipse", "theta", -1.4)],
)  # fmt: skip
def test_sizes_may_be_fixed_or_bounded(device, shape, name, value):
    function, make = SHAPES[shape]
    (points,), _ = make(1, 60)
    held, bounded = (
        function(points, **each, device=device)
        for each in ({"fixed": {name: value}}, {"bounds": {name: (None, value)}})
    )
    place = held.names.index(name)
    assert (held[name], held.stderr[place], held.dof) == (value, 0, bounded.dof + 1)
    assert_array_equal(bounded.at_bound, np.arange(len(held.names)) == place)
    assert_allclose(bounded.params, held.params, atol=1e-7)
    assert_allclose(np.delete(bounded.stderr / held.stderr.clip(1e-30), place), (held.dof / bounded.dof) ** 0.5, 1e-4)
    assert_at_a_minimum(held, points, set(range(len(held.names))) - {place})


@pytest.mark.slow
def test_a_start_chooses_among_the_cylinders_through_a_boxs_corners(device):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * [1.0, 2, 3]
    p0 = np.c_[np.ones((3, 3)), 2 * np.eye(3) + 0.1, np.ones(3)]
    fit = mf.fit_cylinder(np.stack([corners] * 3), p0, device=device)
    assert_allclose(fit.params, np.c_[[[0.5, 1, 1.5]] * 3, np.eye(3), np.sqrt([13, 10, 5]) / 2], atol=1e-12)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (mf.fit_cylinder, {"fixed": {"dx": 0}}, "fixed holds dx.*Name only r"),
        (mf.fit_cone, {"bounds": (0, 1)}, "bounds holds x0.*Name only r and angle"),
        (mf.fit_cylinder, {"p0": [0, 0, 0, 0, 0, 0, 1]}, "direction of length zero"),
        (mf.fit_plane, {"p0": [0, 0, 1]}, "needs x0, y0, z0, nx, ny and nz"),
        (mf.fit_plane, {"method": "inscribed"}, 'use "geometric" or "minimum_zone"'),
        (mf.fit_line, {"method": "minimum_zone"}, "Pass two columns"),
        (mf.fit_plane, {"method": "minimum_zone", "sigma": 1}, "outermost points"),
        (mf.fit_cone, {"loss": "tukey"}, "f_scale"),
        (mf.fit_cone, {"seed": -1}, "seed is -1"),
        (mf.fit_ellipse, {}, "third column that is not constant"),
    ],
)
def test_a_bad_call_is_refused_with_its_remedy(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(samples.cones(1, 20)[0][0], **options)


@pytest.mark.parametrize(("constant", "columns"), [(0, "[1, 2]"), (1, "[0, 2]")])
def test_a_circles_refusal_names_the_columns_to_pass(constant, columns):
    with pytest.raises(ValueError, match="not constant") as refusal:
        mf.fit_circle(np.insert(samples.ellipses(1, 20)[0][0], constant, 7, axis=1))
    assert f"points[..., {columns}]" in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ("cone", {"fixed": {"angle": 0.3}}),
        ("cone", {"bounds": {"angle": (0.1, 0.5), "r": (0.5, 2)}}),
        ("cylinder", {"fixed": {"r": 1}}),
        ("ellipse", {"bounds": {"a": (0.1, 10), "b": (0.1, 10)}}),
    ],
)
def test_held_shapes_are_found_in_any_pose_and_keep_their_conventions(device, shape, options):
    function, make = SHAPES[shape]
    points, truth = make(
        500, 60, span=2.5, noise=0.001, **({"ratio": np.linspace(0.6, 0.95, 500)} if shape == "ellipse" else {})
    )
    assert_allclose(function(points, **options, device=device).params, truth, atol=0.15)
