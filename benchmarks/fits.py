"""Curve and circle fits: speed beside JAX and SciPy."""

import multiprocessing
import os
import statistics
import time

import numpy as np

import manyfit as mf

from . import fit_peers as peers
from .harness import Row, case, finished, jax_on, optional, read_rate, timed

LOOSE = {"tol": 1e-4, "covariance": False}
_DISTINCT = 100_000  # problems that are drawn; a larger batch repeats them, and is still far larger than any cache
_cuda_seconds = {}


def _repeated(array, count):
    return np.resize(array, (count, *array.shape[1:]))


def make_spots(count, side, dtype=np.float32):
    rng, n = np.random.default_rng(0), min(count, _DISTINCT)
    xy = tuple(np.indices((side, side), dtype).reshape(2, -1)[::-1])
    truth = np.tile([500, (side - 1) / 2, (side - 1) / 2, side / 5, 10], (n, 1))
    truth[:, 1:3] += rng.uniform(-0.5, 0.5, (n, 2))
    start = truth * rng.uniform(0.8, 1.2, (n, 5))
    start[:, 1:3] = truth[:, 1:3] + rng.uniform(-0.1, 0.1, (n, 2)) * side
    y = peers.spot(xy, *truth.T.astype(dtype)[..., None]) + 10 * rng.standard_normal((n, side * side), dtype)
    return xy, _repeated(y, count), _repeated(start.astype(dtype), count)


def make_circles(count, points):
    rng, shape = np.random.default_rng(0), (min(count, _DISTINCT), min(points, 100 * _DISTINCT))
    angle = rng.random(shape, np.float32) * np.float32(np.pi)
    arcs = 5 * np.stack([np.cos(angle), np.sin(angle)], -1) + 0.01 * rng.standard_normal((*shape, 2), np.float32)
    start = (np.array([0, 0, 5]) + rng.choice([-1, 1], (shape[0], 3)) * rng.uniform(0.8, 1, (shape[0], 3))).astype("f4")
    return np.resize(arcs, (count, points, 2)), _repeated(start, count)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def make_decays(count, points):
    rng = np.random.default_rng(0)
    t = np.linspace(0, 4, points, dtype=np.float32)
    noise = np.resize(rng.standard_normal(min(count * points, 10_000_019), np.float32), (count, points))
    return t, decay(t, 100, 1, 10) + noise, np.array([80, 1.2, 8], np.float32)


def agrees(params, exact):
    """With a tightly converged fit, to a tenth of its standard errors, in all but one case in a thousand."""
    return np.quantile(np.abs(np.atleast_2d(params)[: len(exact.params)] - exact.params) / exact.stderr, 0.999) < 0.1


def jax_seconds(device, rows, in_axes, data, exact, **options):
    """With the fewest Gauss-Newton steps that give the right answer; nothing if JAX cannot run here."""
    jax, place = jax_on(device)
    if jax is None:
        return {}
    with jax.enable_x64(exact.params.dtype == np.float64):
        placed = jax.device_put(data, place)
        for passes in range(2, 20):
            fit = peers.jax_fitter(jax, rows, passes, in_axes, **options)
            if agrees(fit(*placed), exact):
                return {"JAX": timed(lambda fit=fit: fit(*placed), jax.block_until_ready)}
    raise AssertionError("JAX did not converge")


def ours(call, exact):
    fit = call()
    assert np.all(fit.success)
    assert agrees(fit.params, exact)
    return timed(call, lambda fit: finished(fit.status))


def placed(device, *arrays):
    return [array if device == "cpu" else mf.to_device(array, device) for array in arrays]


def memory_limit(device, nbytes):
    return nbytes / read_rate(device) if read_rate(device) else None


def spots(name, device, count, side, floor, dtype=np.float32):
    xy, y, start = make_spots(count, side, dtype)
    exact = mf.curve_fit(peers.spot, xy, y[:20_000], start[:20_000], device=device)
    there = placed(device, y, start)
    others = jax_seconds(device, peers.spot_rows, (None, 0, 0), (xy, y, start), exact)
    if device == "cpu" and optional("scipy"):
        some = peers.spot_rows, xy, y[:300], start[:300], LOOSE["tol"]
        assert agrees(peers.scipy_loop(*some), exact.at[:300])
        others["SciPy"] = timed(lambda: peers.scipy_loop(*some)) * count / 300
    work = f"{count:,} Gaussians of {side}×{side}, {np.dtype(dtype)}"
    seconds = ours(lambda: mf.curve_fit(peers.spot, xy, *there, device=device, **LOOSE), exact)
    row = Row(name, work, seconds, others, count, "fits", memory_limit(device, y.nbytes + 2 * start.nbytes))
    if device.startswith("cuda"):
        _cuda_seconds[name] = seconds
    elif name == "spots" and name in _cuda_seconds:
        row.peers["our CUDA"], floor = _cuda_seconds[name], 0.6
    yield row.against("SciPy" if device == "cpu" else "JAX" if "JAX" in others else "our CUDA", floor)
    if name == "spots":
        seconds = ours(lambda: mf.curve_fit(peers.spot, xy, *there, device=device), exact)
        yield Row("spots-default", "the same, default `tol`, with covariance", seconds, {}, count, "fits")


@case("spots")
def spots_7(device):
    return spots("spots", device, 100_000, 7, 400) if device == "cpu" else spots("spots", device, 2_000_000, 7, 10)


@case("spots-64")
def spots_64(device):
    return spots("spots-64", device, 100_000, 7, 150, np.float64) if device == "cpu" else None


@case("spots-5")
def spots_5(device):
    return None if device == "cpu" else spots("spots-5", device, 2_000_000, 5, 15)


@case("spots-15")
def spots_15(device):
    return None if device == "cpu" else spots("spots-15", device, 500_000, 15, 8)


@case("spots-host")
def spots_host(device):
    if device == "cpu":
        return None
    xy, y, start = make_spots(2_000_000, 7)
    exact = mf.curve_fit(peers.spot, xy, y[:20_000], start[:20_000], device=device)
    seconds = ours(lambda: mf.curve_fit(peers.spot, xy, y, start, device=device, **LOOSE), exact)
    floor = ("100M fits/s", len(y) / seconds >= 100e6) if device.startswith("cuda") else ("", None)
    return Row("spots-host", "spots, NumPy in and out", seconds, {}, len(y), "fits", None, *floor)


def _share_of_spots(core, count, barrier, times):
    os.sched_setaffinity(0, [core])
    xy, y, start = make_spots(count, 7)
    for _ in range(8):
        barrier.wait()
        began = time.perf_counter()
        mf.curve_fit(peers.spot, xy, y, start, device="cpu", **LOOSE)
        barrier.wait()
        times.put(time.perf_counter() - began)


def _in_processes(cores, count):
    """The time in which a process on each core fits its share."""
    context = multiprocessing.get_context("spawn")
    barrier, times = context.Barrier(len(cores), timeout=120), context.Queue()
    for core in cores:
        context.Process(target=_share_of_spots, args=(core, count // len(cores), barrier, times)).start()
    return statistics.median(times.get(timeout=120) for _ in range(8 * len(cores)))


@case("spots-threads")
def spots_threads(device):
    cores = [int(core) for core in os.environ.get("BENCHMARK_CORES", "0").split(",")]
    if device != "cpu" or len(cores) < 2:
        return None
    from manyfit._backends.cpu import thread_pool

    xy, y, start = make_spots(2_000_000, 7)
    exact = mf.curve_fit(peers.spot, xy, y[:20_000], start[:20_000], device="cpu")
    seconds = {}
    for allowed in (cores, cores[-1:]):
        os.sched_setaffinity(0, allowed)
        os.environ["MANYFIT_THREADS"] = str(len(allowed))
        thread_pool._idle.clear()  # a thread keeps the affinity that it started with
        seconds[len(allowed)] = ours(lambda: mf.curve_fit(peers.spot, xy, y, start, device="cpu", **LOOSE), exact)
    work = f"2,000,000 spots on {len(cores)} threads"
    others = {"one thread": seconds[1], "as many processes": _in_processes(cores, len(y))}
    return Row("spots-threads", work, seconds[len(cores)], others, len(y), "fits").against("as many processes", 0.9)


def circles(name, device, count, points, floor):
    arcs, start = make_circles(count, points)
    exact = mf.fit_circle(arcs[:20_000], device=device, dtype="float64")
    exact.params = exact.params.astype(np.float32)
    exact.stderr = np.maximum(exact.stderr, 1e-4)  # 1e8 points fix a circle more finely than float32 can say
    there = placed(device, arcs, start)
    one = count == 1
    others = jax_seconds(
        device,
        peers.circle_rows,
        None if one else (0, None, 0),
        (arcs[0], 0, start[0]) if one else (arcs, 0, start),
        exact,
    )
    work = f"{count:,} circle{'s' * (not one)} of {points:,} points"
    seconds = ours(lambda: mf.fit_circle(*there, device=device, **LOOSE), exact)
    row = Row(name, work, seconds, others, limit=memory_limit(device, arcs.nbytes))
    yield row if device == "cpu" else row.against("JAX", floor)
    seconds = ours(lambda: mf.fit_circle(there[0], device=device), exact)
    yield Row(f"{name}-default", "the same from no start, default `tol`, with covariance", seconds)


@case("circle-one")
def circle_one(device):
    return circles("circle-one", device, 1, 100_000_000, 4.5)


@case("circle-many")
def circle_many(device):
    return circles("circle-many", device, 1_000_000, 64, 6)


def decays(name, device, count, points):
    t, y, start = make_decays(count, points)
    exact = mf.curve_fit(decay, t, y[: max(1, 200_000 // points)], start, device=device, dtype="float64")
    exact.params, exact.stderr = exact.params.astype(np.float32), np.maximum(exact.stderr, 1e-5 * exact.params)
    there = placed(device, t, y)
    others = jax_seconds(device, peers.decay_rows, (None, 0, None), (t, y, start), exact)
    seconds = ours(lambda: mf.curve_fit(decay, *there, start, device=device, **LOOSE), exact)
    work = f"{count:,} decay{'s' * (count > 1)} of {points:,} points"
    return Row(name, work, seconds, others, limit=memory_limit(device, y.nbytes + t.nbytes))


@case("fits-tiny")
def fits_tiny(device):
    return decays("fits-tiny", device, 10_000_000, 9)


@case("fits-long")
def fits_long(device):
    return decays("fits-long", device, 1000, 100_000)


@case("fits-one")
def fits_one(device):
    return decays("fits-one", device, 1, 100_000_000)


@case("fits-ragged")
def fits_ragged(device):
    rng = np.random.default_rng(0)
    lengths = np.array([3_000_000, *[30_000] * 30, *[300] * 3000, *[3] * 300_000])
    labels = np.repeat(np.arange(len(lengths)), lengths)
    x = (np.arange(len(labels)) % 3 + rng.random(len(labels)) / 2).astype(np.float32)
    y = 2 * x + 1 + 0.1 * rng.standard_normal(len(x), np.float32)

    def by_bincount():
        sx, sy, sxx, sxy = (np.bincount(labels, each) for each in (x, y, x * x, x * y))
        slope = (lengths * sxy - sx * sy) / (lengths * sxx - sx * sx)
        return np.stack([slope, (sy - slope * sx) / lengths], -1)

    def call():
        return mf.curve_fit("a*x + b", *there, groups=labels, device=device, **LOOSE)

    there = placed(device, x, y)
    np.testing.assert_allclose(call().params, by_bincount(), atol=1e-4)
    work = f"{len(lengths):,} lines in groups of 3 to 3,000,000 points, sorting the labels included"
    return Row(
        "fits-ragged", work, timed(call, lambda fit: finished(fit.status)), {"NumPy's closed form": timed(by_bincount)}
    )


@case("fits-small")
def fits_small(device):
    scipy = optional("scipy.optimize")
    if device != "cpu" or scipy is None:
        return None
    t, (y,), start = make_decays(1, 40)
    args = decay, t.astype(float), y.astype(float), tuple(start.tolist())
    np.testing.assert_allclose(mf.curve_fit(*args).params, scipy.curve_fit(*args)[0], rtol=1e-6)
    seconds, others = timed(lambda: mf.curve_fit(*args)), {"SciPy": timed(lambda: scipy.curve_fit(*args))}
    return Row("fits-small", "one decay of 40 points, called again", seconds, others).against("SciPy", 1)
