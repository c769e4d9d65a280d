"""Minimum zones, and inscribed and circumscribed circles, beside linear programs and brute force."""

import itertools

import numpy as np
import pytest
import shape_samples as samples
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

import manyfit as mf

pytestmark = pytest.mark.slow_on_pocl


def by_programs(linearised, pose, sides):
    """The largest and the smallest distance, once `sides` of them weigh least. Steps are in units of their spread."""
    for _ in range(8):
        distances, slopes = linearised(pose)
        unit, one = np.ptp(distances), np.ones((len(distances), 1))
        rows = np.r_[np.c_[slopes, -one, 0 * one], np.c_[-slopes, 0 * one, one]]
        level = (distances - distances.mean()) / unit
        found = linprog([0] * len(pose) + [sides[0], -sides[1]], rows, np.r_[-level, level], bounds=(None, None))
        pose = pose + found.x[:-2] * unit
    distances = linearised(pose)[0]
    return distances.max(), distances.min()


def circle_by_programs(points, sides):
    def linearised(centre):
        radii = np.linalg.norm(points - centre, axis=1)
        return radii, (centre - points) / radii[:, None]

    return by_programs(linearised, mf.fit_circle(points, device="cpu").params[:2], sides)


def flatness_by_programs(points):
    local = (points - points.mean(0)) @ np.linalg.svd(points - points.mean(0))[2].T

    def linearised(tilt):
        return (local[:, -1] + local[:, :-1] @ tilt) / np.sqrt(1 + tilt @ tilt), local[:, :-1]

    return np.subtract(*by_programs(linearised, np.zeros(points.shape[1] - 1), (1, 1)))


def smallest_circle_round(points):
    """Through two or three points of the hull."""
    z = points[ConvexHull(points).vertices] @ [1, 1j]
    z = z - z.mean()
    a, b, c = z[np.array(list(itertools.combinations(range(len(z)), 3))).T]
    w = (c - a) / (b - a)
    centres = np.r_[(z[:, None] + z).ravel() / 2, a + (b - a) * (w - abs(w) ** 2) / (2j * w.imag)]
    return abs(centres[:, None] - z).max(1).min()


def nist_circles(folder):
    for path in sorted((folder / "nist_shapes").glob("cir2d*.ds")):
        points = np.loadtxt(path, skiprows=1)
        yield path.name, points[:, np.ptp(points, axis=0) > 0]


def is_surrounded(points):
    angles = np.sort(np.angle((points - mf.fit_circle(points, device="cpu").params[:2]) @ [1, 1j]))
    return np.diff(angles, append=angles[0] + 2 * np.pi).max() < 3


@pytest.mark.slow
def test_nists_circles_equal_those_of_linear_programs(device, reference_data):
    circles = dict(nist_circles(reference_data))
    assert circles
    for name, points in circles.items():
        if len(points) > 3:
            zone = mf.fit_circle(points, method="minimum_zone", device=device)
            high, low = circle_by_programs(points, (1, 1))
            assert_allclose(zone.form_error(points), high - low, rtol=0, atol=1e-10, err_msg=name)
        if is_surrounded(points) and len(points) > 3:
            radii = [mf.fit_circle(points, method=each, device=device)["r"] for each in ("inscribed", "circumscribed")]
            assert_allclose(radii[0], circle_by_programs(points, (0, 1))[1], rtol=0, atol=1e-9, err_msg=name)
            assert radii[1] < circle_by_programs(points, (1, 0))[0] + 1e-9, name
        if len(points) < 100:
            radius = mf.fit_circle(points, method="circumscribed", device=device)["r"]
            assert_allclose(radius, smallest_circle_round(points), rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.slow
def test_nists_planes_and_line_equal_those_of_linear_programs(device, reference_data):
    for name in ("pla23", "pla26", "lin2d2"):
        points = np.loadtxt(reference_data / "nist_more_shapes" / f"{name}.ds", skiprows=1)
        points = points[:, np.ptp(points, axis=0) > 0]
        fit = (mf.fit_line if name == "lin2d2" else mf.fit_plane)(points, method="minimum_zone", device=device)
        assert_allclose(fit.form_error(points), flatness_by_programs(points), rtol=0, atol=1e-11)


@pytest.mark.parametrize("n", [60, pytest.param(300, marks=pytest.mark.slow)])
def test_a_planes_zone_is_the_narrowest_and_has_no_errors(device, n):
    points, _ = samples.planes(40, n, noise=0.02)
    fit = mf.fit_plane(points, method="minimum_zone", device=device)
    distances = fit.residuals(points)
    assert_allclose(fit.form_error(points)[:3], list(map(flatness_by_programs, points[:3])), 1e-9)
    assert_allclose([distances.max(1), (distances**2).sum(1)], [-distances.min(1), fit.chi2], 1e-9)
    assert_allclose(np.cross(points.mean(1) - fit.params[:, :3], fit.params[:, 3:]), 0, atol=1e-12)
    assert np.isnan(fit.stderr).all()
    assert np.isnan(fit.covariance).all()


@pytest.mark.slow
@pytest.mark.parametrize("n", [8, 36, 360])
def test_ties_between_evenly_spaced_points_on_lobed_circles_are_no_obstacle(device, n):
    turn, lobes = np.linspace(0, 2 * np.pi, n, endpoint=False), np.array([0, 2, 4])[:, None]
    points = (5 + 0.01 * np.cos(lobes * turn)) * np.exp(1j * turn) + (3 - 2j)
    zone, outer = (mf.fit_circle(points, method=each, device=device) for each in ("minimum_zone", "circumscribed"))
    inner, lowest = mf.fit_circle(points, method="inscribed", device=device), abs(points - (3 - 2j)).min(1)
    assert_allclose([zone.form_error(points), outer["r"]], [5.01 - lowest, [5.01] * 3], atol=1e-11)
    assert (inner["r"] > lowest - 1e-11).all()
    assert_allclose(inner.residuals(points).min(1), 0, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("span", [1, 4, 2 * np.pi])
def test_random_arcs_have_their_zones_and_enclosing_circles(device, span):
    points, _ = samples.ellipses(2000, 30, span=span, ratio=0.97, noise=0.004)
    zone, outer = (mf.fit_circle(points, method=each, device=device) for each in ("minimum_zone", "circumscribed"))
    expected = [np.subtract(*circle_by_programs(each, (1, 1))) for each in points[:20]]
    assert_allclose(zone.form_error(points)[:20], expected, 1e-8)
    assert_allclose(outer["r"][:200], list(map(smallest_circle_round, points[:200])), 1e-11)


@pytest.mark.slow
def test_no_circle_is_inscribed_in_less_than_half_a_turn(device):
    points, _ = samples.ellipses(40, 30, span=np.linspace(0.3, 3, 40), ratio=1)
    with pytest.warns(mf.FitWarning):
        assert_array_equal(mf.fit_circle(points, method="inscribed", device=device).status, mf.Status.SINGULAR)
