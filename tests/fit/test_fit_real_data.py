"""Certified answers, and real measurements fit by fit against SciPy."""

import numpy as np
import pytest
from fit_reference import assert_matches, scipy_circle, scipy_fit
from nist import read_strd
from numpy.testing import assert_allclose
from scipy import ndimage

import manyfit as mf


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("third", range(3))
def test_nist_problems_from_both_starts(device, reference_data, third):
    paths = sorted((reference_data / "nist_strd").glob("*.dat"))[third::3]
    assert paths
    for path in paths:
        problem = read_strd(path)
        for start in problem.starts:
            fit = mf.curve_fit(
                problem.formula, problem.x, problem.y, dict(zip(problem.names, start, strict=True)), device=device
            )
            order = [fit.names.index(name) for name in problem.names]
            assert fit.success, path.name
            assert_allclose(fit.params[order], problem.params, rtol=1e-6, err_msg=path.name)
            if path.stem != "Lanczos1":  # its residuals are at rounding level, and so are its errors
                assert_allclose(fit.stderr[order], problem.stderr, rtol=1e-4, err_msg=path.name)


@pytest.mark.slow_on_pocl
def test_nist_circles_from_no_start(device, reference_data):
    paths = sorted((reference_data / "nist_shapes").glob("cir2d*.ds"))
    assert paths
    for path in paths:
        points, certified = np.loadtxt(path, skiprows=1), np.loadtxt(path.with_suffix(".fit"))
        plane = np.ptp(points, axis=0) > 0
        fit = mf.fit_circle(points[:, plane], device=device)
        assert fit.success, path.name
        assert_allclose(fit.params, [*certified[:3][plane], certified[6] / 2], rtol=0, atol=1e-9, err_msg=path.name)


def spot(xy, amplitude, x0, y0, width, offset):
    return amplitude * np.exp(-((xy[0] - x0) ** 2 + (xy[1] - y0) ** 2) / (2 * width**2)) + offset


@pytest.mark.filterwarnings("ignore::manyfit.FitWarning")
@pytest.mark.slow
def test_storm_spots(device, reference_data):
    movie = np.fromfile(reference_data / "microscopy" / "storm.dax", ">u2").reshape(-1, 256, 256)
    smooth = ndimage.gaussian_filter(movie.astype(float), (0, 1, 1))
    is_peak = (smooth == ndimage.maximum_filter(smooth, (1, 7, 7))) & (smooth > np.median(smooth) + 15)
    spots = np.lib.stride_tricks.sliding_window_view(movie, (7, 7), (1, 2))[is_peak[:, 3:-3, 3:-3]]
    xy = np.indices((7, 7))[::-1]
    p0 = np.array([(np.ptp(each), 3, 3, 1.2, each.min()) for each in spots])
    fit = mf.curve_fit(spot, xy, spots, p0, axis=(1, 2), device=device)
    assert fit.success.sum() > 880
    assert np.median(fit["width"]) == pytest.approx(1.13, abs=0.05)
    for k, each in enumerate(spots):
        reference = params, covariance, _ = scipy_fit(spot, xy.reshape(2, -1), each.ravel(), p0[k])
        if fit.success[k]:
            assert_matches(fit.at[k], reference)
        else:  # a blob of noise, for which SciPy finds no width either
            assert np.sqrt(covariance[3, 3]) > 10 * abs(params[3])


def tensor(x, s0, xx, yy, zz, xy, xz, yz):
    b, u, v, w = x
    return s0 * np.exp(-b * (xx * u**2 + yy * v**2 + zz * w**2 + 2 * (xy * u * v + xz * u * w + yz * v * w)))


@pytest.mark.slow_on_pocl
def test_diffusion_volume(device, reference_data):
    folder = reference_data / "mri"
    volume = np.asarray(pytest.importorskip("nibabel").load(folder / "small_101D.nii.gz").dataobj)
    x = np.vstack([np.loadtxt(folder / "small_101D.bval"), np.loadtxt(folder / "small_101D.bvec")])
    start = {"xx": 5e-4, "yy": 5e-4, "zz": 5e-4, "xy": 0, "xz": 0, "yz": 0}
    fit = mf.curve_fit(tensor, x, volume, {"s0": volume[..., 0], **start}, device=device)
    assert np.median(fit["xx"] + fit["yy"] + fit["zz"]) / 3 == pytest.approx(0.53e-3, abs=0.02e-3)
    for voxel in np.ndindex(volume.shape[:-1]):
        assert_matches(fit.at[voxel], scipy_fit(tensor, x, volume[voxel], [volume[voxel][0], *start.values()]))


def test_pine_slice(device, reference_data):
    cloud = pytest.importorskip("laspy").read(reference_data / "lidar" / "pine.laz").xyz
    points = cloud[np.abs(cloud[:, 2] - 1.3) < 0.05, :2]
    fit = mf.fit_circle(points, device=device)
    assert fit.n_points == 323
    assert_allclose(fit.params, (-0.06128, 0.15012, 0.12642), atol=1e-5)
    assert_matches(fit, scipy_circle(points, (0, 0.1, 0.1)))
