"""What a shape's result does: errors of form, support, pictures and files."""

from pathlib import Path

import numpy as np
import pytest
import shape_samples as samples
from numpy.testing import assert_allclose, assert_array_equal
from test_shape_fits import SHAPES, quietly

import manyfit as mf
from manyfit import _store


def known(names, params):
    """A result with these parameters, which needs no kernel."""
    arrays = {"params": np.array(params, float), "status": np.zeros(np.shape(params)[:-1], np.int8)}
    return mf.FitResult(tuple(names.split()), arrays, "cpu", None, None)


@pytest.mark.parametrize(
    ("names", "params", "points", "distances"),
    [
        ("x0 y0 dx dy", [1, 1, 1, 0], [[5, 3], [0, 0]], [2, -1]),
        ("x0 y0 z0 nx ny nz", [1, 1, 1, 0, 0, 1], [[4, 5, 9], [1, 0, 0]], [8, -1]),
        ("x0 y0 z0 dx dy dz r", [1, 1, 1, 0, 0, 1, 2], [[4, 5, 9], [1, 0, 0]], [3, -1]),
        ("x0 y0 z0 dx dy dz r angle", [0, 0, 0, 0, 0, 1, 1, np.pi / 4], [[0, 0, 1], [0, 0, -4]], [-(2**0.5), 3]),
    ],
)
def test_the_error_of_form_is_the_range_of_the_signed_distances(names, params, points, distances):
    fit, points = known(names, params), np.r_[points, [np.full(len(points[0]), np.nan)]]
    assert_allclose(fit.residuals(points), [*distances, np.nan])
    assert_allclose(fit.form_error(points), np.ptp(distances))


def test_distances_from_a_line_in_space_have_no_sign():
    fit, points = known("x0 y0 z0 dx dy dz", [1, 1, 1, 0, 0, 1]), np.array([[4.0, 5, 9], [1, 0, 0], [-2, -3, 0]])
    assert_allclose(fit.residuals(points), [5, 1, 5])
    assert_allclose(fit.form_error(points), 4)


def ring(angles, radius=1.0):
    return radius * np.c_[np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize(
    ("angles", "coverage"),
    [
        (np.linspace(0, 2 * np.pi, 8, endpoint=False), 1),
        (np.repeat(np.linspace(0, 2 * np.pi, 12, endpoint=False), 10), 1),
        (np.linspace(2.5, 2.5 + np.pi / 2, 8), 0.25),
        (np.linspace(0, 1.8 * np.pi, 500), 0.9),
        (np.r_[np.linspace(0, 0.1 * np.pi, 50), np.linspace(np.pi, 1.1 * np.pi, 50)], 0.1),
    ],
    ids=["eight", "twelve-lines", "quarter", "one-hole", "two-patches"],
)
def test_coverage_is_the_share_of_the_turn_that_the_inliers_occupy(angles, coverage):
    flat = np.r_[ring(angles), ring(np.linspace(0, 7, len(angles)), 1.5), [[np.nan] * 2]]
    tall = np.c_[flat, np.arange(len(flat))]
    for fit, points in (
        (known("x0 y0 r", [0, 0, 1]), flat),
        (known("x0 y0 a b theta", [0, 0, 3, 1, 0]), flat * [3, 1]),
        (known("x0 y0 z0 dx dy dz r", [0, 0, 0, 0, 0, 1, 1]), tall),
        (known("x0 y0 z0 nx ny nz r", [0, 0, 0, 1, 0, 0, 1]), np.c_[0 * flat[:, 0], flat]),
    ):
        assert_allclose(fit.support(points, 0.01), (0.5, coverage), atol=1e-9)


def test_a_caps_coverage_is_along_a_great_circle_and_a_plane_has_none():
    points = np.random.default_rng(0).normal(size=(2, 5000, 3))
    points[:, 2500:] = points[:, :2500] * [-1, -1, 1]
    points[1, :, 2] = abs(points[1, :, 2])
    points /= np.linalg.norm(points, axis=-1, keepdims=True)
    assert_allclose(known("x0 y0 z0 r", [[0, 0, 0, 1]] * 2).support(points, 0.01).coverage, [1, 0.5], atol=0.02)
    support = known("x0 y0 z0 nx ny nz", [[0, 0, 0, 0, 0, 1], [np.nan] * 6]).support(points, [0.5, 0.1])
    assert_allclose(support.inliers, [0.5, np.nan], atol=0.02)
    assert support.coverage is None


def test_points_that_do_not_suit_the_result_are_refused():
    fit, points = known("x0 y0 dx dy", [[0, 0, 1, 0]] * 2), np.zeros((2, 5, 2))
    for call, message in (
        (lambda: fit.form_error(np.zeros((2, 5, 3))), "as in the fit"),
        (lambda: fit.form_error(np.zeros((3, 5, 2))), r"the fits have the shape \(2,\)"),
        (lambda: fit.form_error(points[0], neighbors=[[0, 6]] * 2), "holds 6"),
        (lambda: fit.form_error(points[0], [0] * 5), "this result has none"),
        (lambda: fit.support(points, -1), "not negative"),
        (lambda: fit.support(points, [1, 2, 3]), "one for each fit"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_file_names_its_shape(shape, tmp_path):
    function, make = SHAPES[shape]
    points, path = make(40, 60)[0], tmp_path / "fit.safetensors"
    (fit := function(points, device="cpu")).save(path)
    assert_array_equal(mf.load(path).residuals(points), fit.residuals(points))
    stored = _store.read(path)
    assert stored.settings["shape"] == shape
    _store.save(path, stored._replace(settings={**stored.settings, "shape": "sphere"}))
    with pytest.raises(ValueError, match="shape does not match"):
        mf.load(path)


@pytest.mark.parametrize(("shape", "distance"), [("circle", -2), ("sphere", 1), ("circle_3d", -(13**0.5))])
def test_the_first_releases_files_hold_what_they_held(shape, distance):
    """Each has the centre (1, 2, 3) and the radius 2."""
    fit = mf.load(Path(__file__).with_name(f"{shape}_v1.safetensors"))
    assert fit.success
    assert_allclose(fit.residuals([[1, 2, 6]]), [distance])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "make"), [*SHAPES.values(), (mf.fit_sphere, samples.cones), (mf.fit_circle_3d, samples.cones)]
)
def test_a_picture_has_the_points_and_an_outline_on_each_shape(function, make):
    pytest.importorskip("matplotlib").use("agg")
    points, labels = np.concatenate(make(3, 40)[0])[:81], np.arange(81) // 40  # the last group fails
    fit = quietly(function, points, groups=labels, device="cpu")
    top, bottom = fit.plot(points, groups=labels).axes
    assert top.get_title().startswith("2 of 3")
    for k, line in enumerate(top.lines):
        vertices = np.transpose(line.get_data_3d() if points.shape[1] == 3 else line.get_data())
        assert np.nanmedian(abs(fit.at[k].residuals(vertices))) < 1e-9
    assert len(top.lines) == 2
    assert_allclose(bottom.collections[0].get_offsets()[:80, 1], fit.residuals(points, groups=labels)[:80])
    assert len(fit.at[0].plot(points, neighbors=np.r_[:40, 81]).axes[1].collections[0].get_offsets()) == 40
