"""Models of the whole curve, as people write them, beside a loop over SciPy and beside JAX."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import manyfit as mf

from .fits import LOOSE, agrees, jax_seconds, ours, placed
from .harness import Row, case, optional, timed

NANOSECONDS = np.arange(256) * 0.05
IRF = np.exp(-0.5 * ((NANOSECONDS - 1) / 0.12) ** 2)
IRF /= IRF.sum()
MINUTES = np.linspace(0, 6, 120)
AIF = 6 * np.exp(-(((MINUTES - 0.5) / 0.15) ** 2)) + np.exp(-0.17 * MINUTES) / (1 + np.exp(-38 * (MINUTES - 0.6)))


def flim(t, a1, t1, a2, t2, c):
    return np.convolve(IRF, a1 * np.exp(-t / t1) + a2 * np.exp(-t / t2))[:256] + c


def broadened(t, a, tau, beta, c):
    return np.convolve(IRF, a * np.exp(-((t / tau) ** beta)))[:256] + c


def tofts(t, ktrans, ve, vp):
    c = np.zeros(len(t))
    for i in range(1, len(t)):
        dt = t[i] - t[i - 1]
        e = np.exp(-ktrans / ve * dt)
        c[i] = e * c[i - 1] + ktrans * dt / 2 * (AIF[i] + e * AIF[i - 1])
    return c + vp * AIF


def kinetics(t, ka, vmax, km, ke):
    from scipy.integrate import odeint

    def rates(y, _):
        turnover = vmax * y[1] / (km + y[1])
        return [-ka * y[0], ka * y[0] - turnover, turnover - ke * y[2]]

    return odeint(rates, [10, 0, 0], t, rtol=1e-6, atol=1e-6).T


def _astigmatic():
    z, y, x = np.meshgrid(np.linspace(-1, 1, 64), *[np.arange(26) - 12.5] * 2, indexing="ij")
    wide, high = (1.4 * np.hypot(1, (z + sign * 0.4) / 0.5) for sign in (1, -1))
    return np.exp(-0.5 * ((x / wide) ** 2 + (y / high) ** 2)) / (2 * np.pi * wide * high)


PSF = _astigmatic()


def spline(pixels, photons, x0, y0, z, background):
    from scipy.ndimage import map_coordinates

    y, x = pixels
    return (
        photons * map_coordinates(PSF, [np.full(x.shape, z), y - y0 + 12.5, x - x0 + 12.5], prefilter=False)
        + background
    )


def _with_slopes(jax, model):
    """For `jax_fitter`."""

    def rows(jnp, x, *p):
        return model(jnp, x, *p), list(jax.jacfwd(lambda *p: model(jnp, x, *p), range(len(p)))(*p))

    return rows


def _flim_in_jax(jax):
    def model(jnp, t, a1, t1, a2, t2, c):
        keeps = jnp.exp(-(t[1] - t[0]) / jnp.stack([t1, t2]))
        sums = jax.lax.scan(lambda s, h: (keeps * s + h,) * 2, jnp.zeros(2), IRF.astype("f4"), unroll=16)[1]
        return a1 * sums[:, 0] + a2 * sums[:, 1] + c

    return _with_slopes(jax, model)


def _broadened_in_jax(jax):
    lags = np.subtract.outer(np.arange(256), np.arange(256))
    matrix = np.where(lags >= 0, IRF[lags], 0).astype("f4")

    def model(jnp, t, a, tau, beta, c):
        return a * jnp.dot(matrix, jnp.exp(-(((t + 1e-20) / tau) ** beta)), precision="highest") + c

    return _with_slopes(jax, model)


def _tofts_in_jax(jax):
    def model(jnp, t, ktrans, ve, vp):
        aif, dt = AIF.astype("f4"), t[1] - t[0]
        e = jnp.exp(-ktrans / ve * dt)
        c = jax.lax.scan(lambda c, a: (e * c + (a[1] + e * a[0]),) * 2, 0.0, (aif[:-1], aif[1:]), unroll=17)[1]
        return jnp.pad(c, (1, 0)) * (ktrans * dt / 2) + vp * aif

    return _with_slopes(jax, model)


class _Case(NamedTuple):
    model: Callable
    work: str
    x: Any
    start: tuple
    spread: Any  # of the truths about the start
    noise: float | None  # None for counts
    counts: tuple[int, int]  # on the CPU, and on a GPU
    floors: tuple[float, float]  # times SciPy, and fits a second on an H100
    in_jax: Callable | None = None


CASES = {
    "flim": _Case(
        flim,
        "two lifetimes convolved with 256 bins, Poisson",
        NANOSECONDS,
        (1400, 0.6, 600, 3, 5),
        0.2,
        None,
        (50_000, 4_000_000),
        (100, 100e6),
        _flim_in_jax,
    ),
    "broadened": _Case(
        broadened,
        "the same with a stretched exponential",
        NANOSECONDS,
        (2000, 1.8, 0.8, 5),
        0.2,
        None,
        (8_000, 1_000_000),
        (10, 7e6),
        _broadened_in_jax,
    ),
    "tofts": _Case(
        tofts,
        "extended Tofts as a Python loop, 120 times",
        MINUTES,
        (0.25, 0.4, 0.05),
        0.2,
        0.01,
        (400_000, 16_000_000),
        (1500, 300e6),
        _tofts_in_jax,
    ),
    "kinetics": _Case(
        kinetics,
        "`odeint` with 3 states, 21 times",
        np.linspace(0, 10, 21),
        (1, 3, 2, 0.3),
        0.2,
        0.02,
        (40_000, 4_000_000),
        (300, 20e6),
    ),
    "spline": _Case(
        spline,
        "a cubic table of 64×26×26 at 13×13 pixels, Poisson",
        tuple(np.indices((13, 13), float)),
        (5000, 6, 6, 32, 10),
        np.array([0.2, 0.1, 0.1, 0.2, 0.2]),
        None,
        (20_000, 2_000_000),
        (120, 25e6),
    ),
}


def curves_for(each, count):
    """A thousand truths, each with its own noise in 20 copies, repeated."""
    rng = np.random.default_rng(0)
    truths = each.start * (1 + each.spread * rng.uniform(-1, 1, (1000, len(each.start))))
    exact = np.array([each.model(each.x, *truth) for truth in truths])[np.arange(20_000) % 1000]
    y = rng.poisson(exact) if each.noise is None else rng.normal(exact, each.noise)
    return np.resize(y.astype(np.float32), (count, *y.shape[1:]))


def options_for(each, y):
    return {"loss": "poisson" if each.noise is None else "linear", "axis": tuple(range(1, y.ndim)), "dtype": "float32"}


def _scipys(each, ys):
    """Counts get weights, since SciPy has no likelihood."""
    from scipy.optimize import curve_fit

    def flat(x, *p):
        return each.model(x, *p).ravel()

    sigmas = (np.sqrt(y.ravel() + 1) if each.noise is None else None for y in ys)
    return [
        curve_fit(flat, each.x, y.ravel().astype(float), each.start, sigma, ftol=LOOSE["tol"])[0]
        for y, sigma in zip(ys, sigmas, strict=True)
    ]


def _compile_seconds(name):
    """The first call less the second, in a process without a cache."""
    script = f"""
import time, numpy as np, scipy.integrate, scipy.ndimage, manyfit as mf
from benchmarks.curves import CASES, options_for
each = CASES[{name!r}]
y = np.array([each.model(each.x, *each.start)] * 64, "f4")
y += np.random.default_rng(0).normal(0, 1e-3 * y.max(), y.shape) * (y > 1e-2 * y.max())
times = [time.perf_counter()]
for _ in range(2):
    mf.curve_fit(each.model, each.x, y, each.start, device="cpu", **options_for(each, y))
    times.append(time.perf_counter())
print(2 * times[1] - times[0] - times[2])
"""
    with tempfile.TemporaryDirectory() as cache:
        return float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"MANYFIT_CACHE": cache}))


def _rows(name, device):
    each, is_cpu = CASES[name], device == "cpu"
    y = curves_for(each, count := each.counts[not is_cpu])
    options, (there,) = options_for(each, y) | {"device": device}, placed(device, y)
    exact = mf.curve_fit(each.model, each.x, y[:4000], each.start, **options | {"dtype": "float64"})
    assert exact.compiled
    others = {}
    if is_cpu:
        found = np.array(_scipys(each, y[:50]))
        assert (abs(found - exact.params[:50]) < (8 if each.noise is None else 0.1) * exact.stderr[:50]).all()
        others["SciPy"] = timed(lambda: _scipys(each, y[:50])) * count / 50
    elif each.in_jax and (jax := optional("jax")):
        data, single = (
            (each.x.astype("f4"), y[:500_000], np.array(each.start, "f4")),
            mf.curve_fit(each.model, each.x, y[:4000], each.start, **options),
        )
        assert agrees(single.params, exact)
        found = jax_seconds(device, each.in_jax(jax), (None, 0, None), data, single, poisson=each.noise is None)
        others = {peer: seconds * count / 500_000 for peer, seconds in found.items()}
    seconds = ours(lambda: mf.curve_fit(each.model, each.x, there, each.start, **options, **LOOSE), exact)
    row = Row(name, f"{count:,} of {each.work}", seconds, others, count, "fits")
    if device.startswith("cuda"):
        row.floor, row.met = f"{each.floors[1] / 1e6:g}M fits/s", count / seconds >= each.floors[1]
    yield row.against("SciPy", each.floors[0])
    seconds = ours(lambda: mf.curve_fit(each.model, each.x, there, each.start, **options), exact)
    yield Row(f"{name}-default", "the same, default `tol`, with covariance", seconds, {}, count, "fits")
    if is_cpu:
        seconds = _compile_seconds(name)
        yield Row(f"{name}-compile", "what its first call takes more", seconds, floor="3 s", met=seconds <= 3)


for _name in CASES:
    case(_name)(lambda device, name=_name: _rows(name, device) if optional("scipy") else None)


@case("image")
def image(device):
    """The README's first example."""
    if (optimize := optional("scipy.optimize")) is None:
        return None
    t, start = np.arange(128) * 0.1, (50, 2, 5)
    pulse = np.exp(-(((t - 1) / 0.2) ** 2))

    def decay(t, height, lifetime, background):
        return np.convolve(pulse, height * np.exp(-t / lifetime))[: len(t)] + background

    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    truth = np.dstack([90 - 30 * (x**2 + y**2), 2 + np.sin(9 * np.hypot(x, y) + np.arctan2(y, x)), 6 + 4 * x])
    photons = np.random.default_rng(0).poisson([[decay(t, *pixel) for pixel in row] for row in truth])

    def call():
        return mf.curve_fit(decay, t, photons, start, loss="poisson", device=device)

    def loop():
        return [optimize.curve_fit(decay, t, row, start, np.sqrt(row + 1)) for row in photons.reshape(-1, 128)[::64]]

    fit = call()
    assert fit.success.all()
    assert abs(np.std((fit.params - truth) / fit.stderr) - 1) < 0.02
    work = "256×256 convolved decays of 128 bins, Poisson, default settings; NumPy integers in, float64 out"
    return Row("image", work, timed(call), {"SciPy": 64 * timed(loop)}, fit.status.size, "fits")
