"""Reductions of float32 data that lie on the device, beside PyTorch, CuPy and JAX, or on the CPU beside NumPy."""

import functools
import statistics
import time

import numpy as np

import manyfit as mf
from manyfit._arrays import to_numpy

from .harness import Row, case, finished, in_turn, jax_on, optional, read_rate, timed

THREE = ("sum", "var", "argmax")
COLUMNS = [(op, (1_000_000, 100), 0) for op in THREE]
NARROW = [(op, (30_000_000, 3), axis) for axis in (0, 1) for op in THREE]
OTHER_SHAPES = [
    ("sum", (100, 1_000_000), 0),
    ("sum", (10_000, 10_000), 0),
    ("sum", (1_000_000, 100), 1),
    ("sum", (7, 14_000_001), 1),
    ("sum", (100_000_000,), 0),
]
SMALL = [("sum", (100_000, 100), 0), ("sum", (100, 100_000), 0)]
PEER_TOLERANCE = 1e-2  # their float32 sums drift


@functools.lru_cache(1)
def data(shape):
    return np.random.default_rng(0).random(shape, np.float32)


def checker(op, a, axis):
    """A function that compares a result with float64's, on at most a thousand slices."""
    some = slice(None, None, -(-a.shape[1 - axis] // 1000)) if a.ndim == 2 else ...
    part = a[:, some] if a.ndim == 2 and axis == 0 else a[some]
    expected = getattr(np, op)(part, axis, **{} if op == "argmax" else {"dtype": float})

    def check(result, rtol=2e-6):
        on_host = result.cpu() if hasattr(result, "cpu") else result.get() if hasattr(result, "get") else result
        np.testing.assert_allclose(np.asarray(on_host)[some], expected, rtol=0 if op == "argmax" else rtol)

    return check


def describe(op, shape, axis):
    return f"{op} of {'×'.join(f'{n:,}' for n in shape)}" + f" over axis {axis}" * (len(shape) > 1)


def name_of(group, op, shape, axis):
    return f"{group}-{op}-{'x'.join(map(str, shape))}-{axis}"


def limit(device, op, a, axis):
    rate = read_rate(device)
    return rate and (a.nbytes + a.size // a.shape[axis] * (8 if op == "argmax" else 4)) / rate


def cuda_row(group, op, shape, axis, device):
    a, peers = data(shape), {}
    check = checker(op, a, axis)
    torch, cupy, (jax, place) = optional("torch"), optional("cupy"), jax_on(device)

    def time_peer(name, call, wait):
        check(call(), rtol=PEER_TOLERANCE)
        peers[name] = timed(call, wait, seconds=0.06)

    if torch and torch.cuda.is_available():
        ours, wait = torch.from_numpy(a).to(device), lambda _: torch.cuda.synchronize(device)
        time_peer(
            "PyTorch", functools.partial(getattr(ours, op), axis, **{"correction": 0} if op == "var" else {}), wait
        )
    else:
        ours, wait = mf.to_device(a, device), finished
    if cupy:
        with cupy.cuda.Device(int(device.partition(":")[2] or 0)) as gpu:
            time_peer("CuPy", functools.partial(getattr(cupy.from_dlpack(ours), op), axis), lambda _: gpu.synchronize())
    if jax:
        compiled = jax.jit(functools.partial(getattr(jax.numpy, op), axis=axis))
        time_peer("JAX", functools.partial(compiled, jax.device_put(a, place)), jax.block_until_ready)
    call = functools.partial(getattr(mf, op), ours, axis)
    check(call())
    row = Row(name_of(group, op, shape, axis), describe(op, shape, axis), timed(call, wait, seconds=0.06), peers)
    row.limit = limit(device, op, a, axis)
    return row


def opencl_row(op, shape, axis, device):
    a, reduce, seconds = data(shape), getattr(mf, op), {}
    check = checker(op, a, axis)
    for where in [device, *(each.name for each in mf.devices() if each.name == "cuda")]:
        held = mf.to_device(a, where)
        check(reduce(held, axis))
        seconds[where] = timed(lambda held=held: reduce(held, axis), finished, seconds=0.06)
    peers = {"manyfit on CUDA": seconds["cuda"]} if "cuda" in seconds else {}
    row = Row(name_of("columns", op, shape, axis), describe(op, shape, axis), seconds[device], peers)
    return row.against("manyfit on CUDA", 0.6)


def cpu_row(group, shape):
    a, ones = data(shape), np.ones(shape[0], np.float32)
    check = checker("sum", a, 0)
    check(mf.sum(a, 0, device="cpu"))
    check(a.sum(0), rtol=PEER_TOLERANCE)
    check(ones @ a, rtol=PEER_TOLERANCE)
    # A shared machine's memory changes speed by the second, so the two close rivals take turns.
    turns = [
        [timed(call, seconds=0.1) for call in (lambda: mf.sum(a, 0, device="cpu"), lambda: ones @ a)] for _ in range(7)
    ]
    seconds, product = map(statistics.median, zip(*turns, strict=True))
    peers = {"NumPy": timed(lambda: a.sum(0)), "ones @ a": product}
    row = Row(group, describe("sum", shape, 0), seconds, peers, limit=limit("cpu", "sum", a, 0))
    if group == "narrow":
        return row.against(min(peers, key=peers.get), 1.2)
    row.floor, row.met = "90% of the read rate", row.limit / seconds >= 0.9
    return row


@case("reductions")
def reductions(device):
    if device == "cpu":
        yield from (cpu_row("columns", (1_000_000, 100)), cpu_row("narrow", (10_000_000, 3)))
        return
    if device.startswith("opencl"):
        yield from (opencl_row(*each, device) for each in COLUMNS)
        return
    rows = []
    for group, cases in (("columns", COLUMNS), ("narrow", NARROW), ("shapes", OTHER_SHAPES)):
        for each in cases:
            rows.append(row := cuda_row(group, *each, device))
            yield row.against(min(row.peers, key=row.peers.get, default=None), 0.95)
    if all(row.peers for row in rows):
        ours = statistics.geometric_mean(row.seconds for row in rows)
        best = {"best peer": statistics.geometric_mean(min(row.peers.values()) for row in rows)}
        yield Row("reductions-mean", f"geometric mean of those {len(rows)}", ours, best).against("best peer", 1.15)


def host_seconds(call, wait):
    """What a call costs the thread that makes it: too few are queued for it ever to wait for the device."""
    samples = []
    for _ in range(50):
        wait(call())
        start = time.perf_counter()
        for _ in range(20):
            call()
        samples.append((time.perf_counter() - start) / 20)
    return statistics.median(samples)


@case("reductions-small")
def small(device):
    """Sizes at which the cost of a call decides."""
    if not device.startswith("cuda"):
        return
    yield from (cuda_row("small", *each, device) for each in SMALL)
    a = data(SMALL[0][1])
    held = mf.to_device(a, device)
    arrays = {"DeviceArray": held}
    for name, library in (("PyTorch", optional("torch")), ("CuPy", optional("cupy"))):
        if library and (name == "CuPy" or library.cuda.is_available()):
            arrays[name] = library.from_dlpack(held)
    for name, array in arrays.items():
        seconds = host_seconds(lambda array=array: mf.sum(array, 0), lambda _: finished(held))
        work = f"host time of a warm two-pass sum of a {name} input"
        yield Row(f"warm-call-{name.lower()}", work, seconds, floor="25 µs", met=seconds < 25e-6)


@case("median")
def medians(device):
    """Of uniform values. A GPU's peers are asked for the mean of the middle two, or for the lower if that is faster."""
    torch, (jax, place) = optional("torch"), jax_on(device)
    cases = [((48, 512, 512), 0, 8), ((100_000_000,), 0, 1)]
    for shape, axis, floor in cases if device == "cpu" else [((64, 1024, 1024), 0, 5), ((1000, 100_000), 1, 1.5)]:
        a, calls, ours, wait = data(shape), {}, None, finished
        expected = np.median(a, axis)
        if device == "cpu":
            ours, calls["NumPy"] = a, (functools.partial(np.median, a, axis), finished)
            if bottleneck := optional("bottleneck"):
                calls["bottleneck"] = functools.partial(bottleneck.median, a, axis), finished
        elif device.startswith("cuda") and torch and torch.cuda.is_available():
            ours, wait = torch.from_numpy(a).to(device), lambda _: torch.cuda.synchronize(device)
            calls["PyTorch"] = lambda ours=ours, axis=axis: ours.median(axis).values, wait
        else:
            ours = mf.to_device(a, device)
        if jax and device != "cpu":
            median = jax.jit(functools.partial(jax.numpy.median, axis=axis))
            calls["JAX"] = functools.partial(median, jax.device_put(a, place)), jax.block_until_ready
        call = functools.partial(mf.median, ours, axis, device=device)
        np.testing.assert_array_equal(to_numpy(call()), expected)
        for theirs, _ in calls.values():
            np.testing.assert_allclose(np.mean(to_numpy(theirs())), np.mean(expected), rtol=0.03)
        peers = {name: timed(*each, least=1 if device == "cpu" else 3) for name, each in calls.items()}
        work = describe("median", shape, axis)
        row = Row(f"median-{'x'.join(map(str, shape))}", work, timed(call, wait), peers)
        row.limit = limit(device, "median", a, axis)
        yield row.against(min(peers, key=peers.get, default=None), floor)


def torch_group_means(torch, a, groups):
    """From labels on the host, as ours are. It adds with atomics, so its bits do not repeat."""
    labels, rows = torch.from_numpy(groups).to(a.device), a.reshape(len(a), -1)
    sums = torch.zeros(1000, rows.shape[1], device=a.device).index_add_(0, labels, rows)
    return (sums / torch.bincount(labels)[:, None]).cpu()


@case("groups")
def group_means(device):
    """The labels are shuffled integers from 0, which numbagg needs; it is told how many there are."""
    for shape, floor in [((1_000_000, 100), 1.2), ((4_000_000,), 0.7)]:
        a, groups = data(shape), np.random.default_rng(1).integers(0, 1000, shape[0])
        first = a.reshape(len(a), -1)[:, 0]
        expected, calls = np.bincount(groups, first) / np.bincount(groups), {}
        if device == "cpu" and (numbagg := optional("numbagg")):
            calls["numbagg"] = lambda a=a, by=groups: numbagg.group_nanmean(a, by, axis=0, num_labels=1000).T
        if device == "cpu" and (flox := optional("flox")):
            calls["flox"] = lambda a=a, by=groups: flox.groupby_reduce(a.T, by, func="mean")[0].T
        if device.startswith("cuda") and (torch := optional("torch")) and torch.cuda.is_available():
            calls["PyTorch"] = functools.partial(torch_group_means, torch, torch.from_numpy(a).to(device), groups)
        ours = a if device == "cpu" else mf.to_device(a, device)
        calls["ours"] = lambda a=ours, by=groups: mf.reduce_by(a, by, op="mean", device=device).values
        for name, call in calls.items():
            found = np.asarray(call()).reshape(1000, -1)[:, 0]
            np.testing.assert_allclose(found, expected, rtol=2e-7 if name == "ours" else PEER_TOLERANCE)
        close = {name: calls.pop(name) for name in ("ours", "numbagg") if name in calls and device == "cpu"}
        peers = dict(zip(close, in_turn(*close.values(), seconds=1), strict=True)) if close else {}
        peers |= {name: timed(call, finished, least=1) for name, call in calls.items()}
        work = f"means of {'×'.join(f'{n:,}' for n in shape)} in 1,000 groups"
        row = Row(f"groups-{'x'.join(map(str, shape))}", work, peers.pop("ours"), peers)
        yield row.against(min(peers, key=peers.get, default=None), floor) if device == "cpu" else row
