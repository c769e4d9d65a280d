"""Real data at default settings: a STORM movie's windows, and an MRI volume with its background left in.

MANYFIT_REFERENCE_DATA must name the folder that holds microscopy/storm.dax (Zhuang lab's storm-analysis).
"""

import functools
import os
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import manyfit as mf

from .fits import make_spots, placed
from .harness import Row, case, finished, in_turn, optional, timed

B_VALUES = np.array([0, 10, 20, 30, 50, 75, 100, 150, 200, 300, 400, 500, 600, 700, 800, 1000])


@functools.cache
def storm_windows():
    """The 7×7 pixels round each local maximum of the smoothed frames, noise and hot pixels included; or None."""
    folder, ndimage = os.environ.get("MANYFIT_REFERENCE_DATA"), optional("scipy.ndimage")
    if not (folder and ndimage):
        return None
    movie = np.fromfile(Path(folder, "microscopy", "storm.dax"), ">u2").reshape(-1, 256, 256)
    smooth = ndimage.gaussian_filter(movie.astype(float), (0, 1, 1))
    is_peak = (smooth == ndimage.maximum_filter(smooth, (1, 7, 7))) & (smooth > np.median(smooth) + 15)
    windows = np.lib.stride_tricks.sliding_window_view(movie, (7, 7), (1, 2))
    return windows[:, 1:-1, 1:-1][is_peak[:, 4:-4, 4:-4]].astype(np.uint16)


def quietly(function, *args, **options):
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        return function(*args, **options)


def seconds_of(call):
    return timed(call, lambda fit: finished(fit.status))


def picasso_seconds(windows, is_poisson):
    """With its own starts, made beforehand, and its own defaults: NumPy in and out, and its kernels alone."""
    np.row_stack = np.vstack  # which numba-cuda still asks for
    gaussfit, seeds, cuda = map(optional, ("picasso.fitting.gaussfit_cuda", "picasso.fitting.seeds", "numba.cuda"))
    if gaussfit is None:
        return {}, {}
    distinct = storm_windows().astype(np.float32)
    start = np.resize(seeds.initial_parameters_gauss(distinct, 7, spherical=True), (len(windows), 5))
    call = functools.partial(gaussfit.fit_spots, gaussfit.SPHERICAL, windows, start, mle=is_poisson)
    assert abs(np.median(abs(call()[0][:, 3])) - 1.13) < 0.1
    kernel, launches = gaussfit._get_kernel(gaussfit.SPHERICAL, True), []
    recorder = mock.MagicMock()
    recorder.__getitem__ = lambda _, grid: lambda *args: launches.append((grid, args))
    with mock.patch.object(gaussfit, "_get_kernel", return_value=recorder):
        call()
    alone = timed(lambda: [kernel[grid](*args) for grid, args in launches], lambda _: cuda.synchronize())
    return {"Picasso": timed(call)}, {"Picasso's kernels": alone}


def storm(name, device, is_raw, most_on_cpu, least_on_gpu):
    if storm_windows() is None:
        return None
    count = 100_000 if device == "cpu" else 2_000_000
    windows = np.resize(storm_windows(), (count, 7, 7))
    if is_raw:
        model, (y,), options = mf.models.gaussian_2d_integrated, [windows], {"loss": "poisson"}
        work = "as uint16, NumPy in and out; `gaussian_2d_integrated`, Poisson"
    else:
        model, (y,), options = mf.models.gaussian_2d, placed(device, windows.astype(np.float32)), {}
        work = "as float32; `gaussian_2d`"
    call = functools.partial(quietly, mf.curve_fit, model, None, y, device=device, **options)
    fit = call()
    success = np.asarray(fit.success)
    assert success.mean() >= 0.945
    assert abs(np.median(np.asarray(fit["sigma"])[success]) - 1.13) < 0.1
    row = Row(name, f"{count:,} windows {work}; {success.mean():.1%} converge", seconds_of(call), {}, count, "fits")
    if device == "cpu":
        clean = make_spots(count, 7)[1].reshape(-1, 7, 7)
        ratio = row.seconds / seconds_of(lambda: mf.curve_fit(mf.models.gaussian_2d, None, clean, device=device))
        row.work += f"; {ratio:.1f}× the time of clean float32 spots"
        row.floor, row.met = f"{most_on_cpu}×", ratio <= most_on_cpu
    elif device.startswith("cuda"):
        row.peers = picasso_seconds(windows, is_raw)[not is_raw]
        row.floor, row.met = f"{least_on_gpu}M fits/s", count / row.seconds >= least_on_gpu * 1e6
    return row


@case("storm")
def storm_floats(device):
    return storm("storm", device, False, 5, 150)


@case("storm-camera")
def storm_camera(device):
    return storm("storm-camera", device, True, 20, 15)


def ivim(b, s0, f, fast, slow):
    return s0 * (f * np.exp(-b * fast) + (1 - f) * np.exp(-b * slow))


@case("unmasked")
def unmasked(device):
    """Magnitudes, so that the background is Rayleigh's noise. The signal is a hundred times the noise."""
    rng, count = np.random.default_rng(0), 90_000 if device == "cpu" else 1_800_000
    truth = rng.uniform((800, 0.1, 0.015, 0.0007), (1200, 0.3, 0.05, 0.0015), (count, 4))
    is_tissue = np.arange(count) % 3 > 0
    signal = ivim(B_VALUES, *truth.T[..., None]) * is_tissue[:, None]
    volume = np.hypot(rng.normal(signal, 10), rng.normal(0, 10, signal.shape))
    for dtype in (np.float32, np.float64):
        whole, masked = (
            functools.partial(
                quietly, mf.curve_fit, ivim, B_VALUES.astype(dtype), y, (1000, 0.2, 0.03, 0.001), device=device
            )
            for y in placed(device, volume.astype(dtype), volume[is_tissue].astype(dtype))
        )
        assert np.mean(np.asarray(masked().success)) > 0.999
        np.testing.assert_allclose(np.median(np.asarray(whole().params)[is_tissue] / truth[is_tissue], 0), 1, atol=0.02)
        seconds, without = in_turn(whole, masked, seconds=4) if device == "cpu" else map(seconds_of, (whole, masked))
        ratio = seconds / without
        work = f"{count:,} biexponentials of 16 b-values, {np.dtype(dtype)}, every third pure noise"
        floor = ("15×", ratio <= 15) if device == "cpu" else ("", None)
        name = "unmasked" + "-64" * (dtype == np.float64)
        yield Row(name, f"{work}; {ratio:.1f}× the time without those", seconds, {}, count, "fits", None, *floor)


@case("residuals")
def residuals(device):
    count = 100_000 if device == "cpu" else 2_000_000
    xy, y, start = make_spots(count, 7)
    there, starts = placed(device, y, start)
    call = functools.partial(mf.curve_fit, mf.models.gaussian_2d, xy, there, starts, device=device)
    fit, fitting = call(), seconds_of(call)
    curves = mf.models.gaussian_2d(xy, *np.asarray(fit.params)[:1000].T[..., None].astype(float))
    shares = 1 - ((y[:1000] - curves) ** 2).mean(1) / y[:1000].var(1)
    for name, args, expected in (
        ("predict", [xy], curves),
        ("residuals", [xy, there], y[:1000] - curves),
        ("r_squared", [xy, there], shares),
    ):
        method = functools.partial(getattr(fit, name), *args)
        np.testing.assert_allclose(
            np.asarray(method()[:1000]), expected, atol=2e-6 * abs(y if expected.ndim > 1 else shares).max()
        )
        seconds = timed(method, finished)
        floor = ("1.5×", seconds <= 1.5 * fitting) if device.startswith("cuda") else ("", None)
        work = f"of {count:,} spots; {seconds / fitting:.2g}× the time of their fit"
        yield Row(name, work, seconds, {}, count, "fits", None, *floor)
