"""However the points come, the shapes are the same: under each plan, in groups, as neighbours and through Dask."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import shape_samples as samples
from checkers import SANITIZERS, h100, nvrtc_compiles, oclgrind_report, sanitizer_report
from fit_plans import PLANS, forced
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from shape_samples import scattered, tiny_fits
from test_shape_fits import SHAPES, quietly

import manyfit as mf
from manyfit._backends import cpu_device

pytestmark = pytest.mark.slow_on_pocl
IN_REGISTERS = [name for name in PLANS if "matrix" not in name]


def test_normals_of_neighbourhoods_are_those_of_their_gathered_points(device):
    cloud = samples.cylinders(1, 400)[0][0]
    near = KDTree(cloud).query(cloud.reshape(20, 20, 3), 60, distance_upper_bound=0.5)[1]
    gathered = np.r_[cloud, [[np.nan] * 3]][near]
    assert (near == 400).any()
    fit, expected = mf.fit_plane(cloud, neighbors=near, device=device), mf.fit_plane(gathered, device=device)
    assert_allclose(fit.params, expected.params, atol=1e-12)
    assert_array_equal(fit.n_points, (near < 400).sum(-1))
    assert_array_equal(fit.residuals(cloud, neighbors=near), fit.residuals(gathered))
    assert_array_equal(fit.form_error(cloud, neighbors=near), fit.form_error(gathered))
    assert_array_equal(fit.support(cloud, 0.01, neighbors=near).inliers, fit.support(gathered, 0.01).inliers)


@pytest.mark.slow
@pytest.mark.parametrize("plan", IN_REGISTERS)
def test_every_plan_reads_neighbours_with_their_sigma_and_mask(device, plan):
    points, _ = samples.cylinders(20, 50)
    (cloud, near), rng = scattered(points), np.random.default_rng(1)
    sigma, mask = rng.uniform(1, 2, len(cloud)), np.repeat(rng.random((len(cloud), 1)) < 0.1, 3, axis=1)
    expected = mf.fit_cylinder(np.where(mask, np.nan, cloud)[near], sigma=sigma[near], device="cpu")
    with forced(plan):
        cloud = np.ma.array(np.asfortranarray(cloud), mask=mask)
        fit = mf.fit_cylinder(cloud, neighbors=np.asfortranarray(near, np.int32), sigma=sigma, device=device)
    assert_allclose(np.c_[fit.params, fit.stderr], np.c_[expected.params, expected.stderr], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "make", "options"),
    [
        *((function, make, {}) for function, make in SHAPES.values()),
        (mf.fit_circle, samples.ellipses, {"method": "minimum_zone"}),
        (mf.fit_circle, samples.ellipses, {"loss": "tukey", "f_scale": 0.5, "starts": 4}),
        (mf.fit_sphere, samples.cones, {}),
        (mf.fit_circle_3d, samples.cones, {}),
    ],
)
def test_groups_neighbours_and_dask_agree_with_a_batch(device, function, make, options):
    (points, _), options = make(20, 50), options | {"device": device}
    (cloud, near), expected = scattered(points), function(points, **options)
    labels = np.empty(len(cloud), int)
    labels[near] = np.arange(20)[:, None]
    grouped = function(cloud, groups=labels, **options)
    for fit in (
        grouped,
        function(cloud, neighbors=near, **options),
        function(da.from_array(points, (7, 20, -1)), **options).compute(),
        function(da.from_array(cloud, (300, -1)), neighbors=da.from_array(near, (7, 20)), **options).compute(),
        function(mf.to_device(cloud, device), neighbors=mf.to_device(near, device), **options),
    ):
        assert_allclose(np.asarray(fit.params), expected.params, atol=1e-6)
    assert_allclose(grouped.residuals(cloud, groups=labels)[near], expected.residuals(points), atol=1e-6)
    assert_allclose(grouped.form_error(cloud, labels), expected.form_error(points), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options"),
    [("line", {}), ("plane", {}), ("ellipse", {}), ("cone", {}), ("cylinder", {"loss": "tukey", "f_scale": 5}),
     ("plane", {"method": "minimum_zone"})],
)  # fmt: skip
def test_one_long_fit_is_the_same_across_dask_chunks(device, shape, options):
    function, make = SHAPES[shape]
    (points,), (truth,) = make(1, 150_000)
    points[::1000] = np.nan
    sigma = None if "method" in options else np.random.default_rng(0).uniform(0.003, 0.006, len(points))
    whole = function(points, sigma=sigma, **options, device=device)
    chunked = function(da.from_array(points, (40_000, -1)), sigma=sigma, **options, device=device)
    assert_allclose([np.asarray(chunked.params), np.asarray(chunked.stderr)], [whole.params, whole.stderr], atol=1e-9)
    assert_allclose(whole.params, truth, atol=5e-3)


@pytest.mark.slow
def test_skipped_fits_are_neither_searched_nor_given_a_zone(device):
    points, chosen = samples.cones(40, 30)[0], np.arange(40) % 3 == 0
    for function, options in ((mf.fit_cone, {}), (mf.fit_plane, {"method": "minimum_zone"})):
        fit = function(points, where=chosen, **options, device=device)
        assert_array_equal(fit.status == mf.Status.SKIPPED, ~chosen)
        assert_array_equal(fit.params[chosen], function(points, **options, device=device).params[chosen])


@pytest.mark.slow
def test_an_index_outside_the_cloud_on_a_device_spoils_its_fit(device):
    if device == "cpu":
        pytest.skip("the host checks its own indices")
    cloud, near = scattered(samples.planes(3, 20)[0])
    near[:2, 5] = -1, 61
    fit = quietly(mf.fit_plane, mf.to_device(cloud, device), neighbors=mf.to_device(near, device))
    assert_array_equal(np.asarray(fit.status), [mf.Status.INVALID_INPUT] * 2 + [mf.Status.CONVERGED])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbors": [[0, 1, -1]]}, "holds -1, but the cloud has 20 points"),
        ({"neighbors": [[0, 1, 21]]}, "holds 21.*20 means none"),
        ({"neighbors": [[0.5, 1, 2]]}, "pass the second array"),
        ({"neighbors": [[0, 1, 2], [3, 4]]}, "padded with 20"),
        ({"neighbors": 3}, "single number"),
        ({"neighbors": [[0, 1, 2]], "groups": [0] * 20}, "Pass one of them"),
        ({"neighbors": [[0, 1, 2]], "sigma": [1, 1, 1]}, "one value per point"),
        ({"neighbors": [[0, 1, 2]], "points": np.zeros((2, 20, 3))}, "one cloud"),
    ],
)
def test_bad_neighbors_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mf.fit_plane(**{"points": np.zeros((20, 3))} | options)


@pytest.mark.slow
def test_oclgrind_finds_no_race():
    assert oclgrind_report(tiny_fits) == ""


@pytest.mark.slow
@pytest.mark.parametrize("tool", SANITIZERS)
def test_compute_sanitizer_is_clean(tool):
    assert sanitizer_report(tool, tiny_fits) == ""


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_nvrtc_compiles_the_kernels(shape, monkeypatch):
    h100()
    (function, make), keys, program = SHAPES[shape], set(), cpu_device()._program
    monkeypatch.setattr(cpu_device(), "_program", lambda *specs: keys.update(specs) or program(*specs))
    cloud, near = scattered(make(3, 200)[0])
    with forced("four"):
        function(cloud.astype("f4"), neighbors=near, loss="tukey", f_scale=0.02, device="cpu")
    with forced("device"):
        function(cloud[near], device="cpu", **({"method": "minimum_zone"} if shape in ("line", "plane") else {}))
    if shape == "ellipse":
        for method in ("inscribed", "circumscribed"):
            mf.fit_circle(cloud[near][:, :30], method=method, device="cpu")
    assert len(keys) >= 3
    for body, _, spec, *rest in keys:
        plan = spec.plan
        plan = replace(plan, lanes=32, team=32 if plan.team == plan.lanes else plan.team)
        assert nvrtc_compiles((body, 32, spec._replace(plan=plan), *rest))
