"""Bounds, Poisson's loss, many parameters and uneven fits, each beside the best peer that is installed."""

import numpy as np

import manyfit as mf

from . import fit_peers as peers
from .fits import LOOSE, agrees, jax_seconds, make_spots, ours, placed
from .harness import Row, case, optional, timed


def _count(device):
    return 100_000 if device == "cpu" else 1_000_000


def _row(name, work, device, model, rows, data, bounds=None, **options):
    x, y, start = data
    exact = mf.curve_fit(model, x, y[:20_000], start[:20_000], bounds=bounds, device=device, **options)
    exact.stderr = np.where(exact.at_bound, 1e-3, exact.stderr)
    there, extra = placed(device, y, start), {"bounds": bounds, "poisson": bool(options)}
    seconds = ours(lambda: mf.curve_fit(model, x, *there, bounds=bounds, device=device, **LOOSE, **options), exact)
    others = jax_seconds(device, rows, (None, 0, 0), data, exact, **extra)
    return Row(name, f"{len(y):,} {work}", seconds, others, len(y), "fits")


@case("fits-bounded")
def bounded(device):
    bounds = np.array([[0, 0, 0, 0.5, 9], [1e4, 6, 6, 3, 1e4]], np.float32)
    xy, y, start = make_spots(_count(device), 7)
    data = xy, y, np.clip(start, *bounds)
    return _row("fits-bounded", "spots, a third ending on a bound", device, peers.spot, peers.spot_rows, data, bounds)


@case("fits-poisson")
def poisson(device):
    xy, y, start = make_spots(_count(device), 7)
    counts = np.resize(np.random.default_rng(0).poisson(peers.spot(xy, *start[:100_000].T[..., None])), y.shape)
    data = xy, counts.astype(np.float32), start * np.array([0.9, 1.03, 0.97, 1.05, 1.2], np.float32)
    return _row("fits-poisson", "spots of counts", device, peers.spot, peers.spot_rows, data, loss="poisson")


@case("fits-13")
def thirteen(device):
    rng, count, x = np.random.default_rng(0), _count(device) // 10, np.linspace(0, 4, 128, dtype=np.float32)
    truth = np.array([1, *(each for k in range(4) for each in (8, k + 0.5, 0.25))], np.float32)
    y = peers.peaks(x, *truth) + 0.1 * rng.standard_normal((count, 128), np.float32)
    data = x, y, truth + 0.03 * rng.standard_normal((count, 13), np.float32)
    return _row("fits-13", "sums of four peaks, 13 parameters, 128 points", device, peers.peaks, peers.peak_rows, data)


@case("fits-uneven")
def uneven(device):
    """Plain Gauss-Newton diverges from the poor starts, so the peer is SciPy."""
    xy, y, start = make_spots(_count(device), 7)
    exact = mf.curve_fit(peers.spot, xy, y[:20_000], start[:20_000], device=device)
    start[::50] = (30, 3.8, 2.3, 2.5, 100)
    there, others = placed(device, y, start), {}
    seconds = ours(lambda: mf.curve_fit(peers.spot, xy, *there, device=device, **LOOSE), exact)
    if optional("scipy"):
        some = peers.spot_rows, xy, y[1:201], start[1:201], LOOSE["tol"]
        assert agrees(peers.scipy_loop(*some), exact.at[1:201])
        others["SciPy"] = timed(lambda: peers.scipy_loop(*some)) * len(y) / 200
    return Row("fits-uneven", f"{len(y):,} spots, one in fifty from a poor start", seconds, others, len(y), "fits")
