"""Timing a case, and what a case reports. A module of this package adds its cases with `@case`."""

import importlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import manyfit as mf

CASES: dict[str, Callable] = {}


@dataclass
class Row:
    """One line of the table. Times are seconds a call; `count` things named `unit` are done in one."""

    case: str
    work: str
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    count: float = 0
    unit: str = ""
    limit: float | None = None  # what the hardware allows
    floor: str = ""  # as the reader should see it, such as "10× JAX"
    met: bool | None = None

    def against(self, peer, times):
        """Set the floor to `times` the speed of `peer`, if that peer ran."""
        if peer in self.peers:
            self.floor, self.met = f"{times:g}× {peer}", self.peers[peer] / self.seconds >= times
        return self


def case(name):
    """Register `function(device)`, which checks the answers, then returns or yields Rows, if it applies."""

    def register(function):
        CASES[name] = function
        return function

    return register


def optional(name):
    """A peer's module, or None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def timed(call, wait=lambda result: None, *, seconds=0.3, least=3):
    """The median time of `call()`, after a warm-up. Up to 20 calls are queued for each `wait(last_result)`."""
    wait(call())
    start = time.perf_counter()
    wait(call())
    once = time.perf_counter() - start
    queued = max(1, min(20, int(seconds / least / once)))
    samples = []
    for _ in range(max(least, min(30, int(seconds / (queued * once))))):
        start = time.perf_counter()
        for _ in range(queued):
            result = call()
        wait(result)
        samples.append((time.perf_counter() - start) / queued)
    return statistics.median(samples)


def in_turn(*calls, seconds=0.6):
    """The median time of each, taken in turn so that all meet the same machine."""
    rounds, began = [], time.perf_counter()
    while len(rounds) < 3 or time.perf_counter() - began < seconds:
        rounds.append([])
        for call in calls:
            start = time.perf_counter()
            call()
            rounds[-1].append(time.perf_counter() - start)
    return map(statistics.median, zip(*rounds, strict=True))


def finished(array):
    """Wait for the kernels behind one of manyfit's results, by fetching one element."""
    if isinstance(array, mf.DeviceArray):
        np.asarray(array[(0,) * array.ndim])


def jax_on(device):
    """JAX and its device that matches ours, or None twice. An OpenCL row has no JAX beside it."""
    jax = optional("jax")
    kind, _, ordinal = device.partition(":")
    if jax is None or kind == "opencl" or (kind == "cuda" and jax.default_backend() != "gpu"):
        return None, None
    return jax, jax.devices(kind)[int(ordinal or 0)]


_read_rates = {}


def read_rate(device):
    """Bytes a second that the device reads from its memory, measured with a peer's flat sum; None without one."""
    if device not in _read_rates:
        torch = optional("torch")
        if device == "cpu":
            a = np.ones(2**27, np.int32)
            _read_rates[device] = a.nbytes / timed(a.max)
        elif torch and torch.cuda.is_available():
            a = torch.rand(2**30, device="cuda")
            _read_rates[device] = a.nbytes / timed(a.sum, lambda _: torch.cuda.synchronize(), seconds=0.1)
        else:
            _read_rates[device] = None
    return _read_rates[device]
