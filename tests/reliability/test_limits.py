"""The limits of docs/limits.md are refused before they cost anything, and below them the cost grows in proportion."""

import contextlib
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
from calls import BITS, T, Y, fit, in_a_process, population
from features import CONE, NEAR, step

import manyfit as mf
from manyfit import _lang as lang
from manyfit._backends import cpu_device
from manyfit._backends.cpu import vectorise

MANUAL = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")


def endless(x, a, w=1.5):
    for _ in range(10**9):
        x = x * a + w
    return x


def formula(text):
    return lambda: mf.curve_fit(text, T, Y[0])


# A call far beyond each limit, and the number that both its error and the manual must state.
BEYOND = [
    (lambda: mf.curve_fit(lambda x, *p: x, T, Y[0], np.ones(10**5)), "64"),
    (lambda: mf.curve_fit(lambda x, *p: x, T, Y[0], {"p999999999": 1}), "64"),
    (formula("+".join(f"a{k}*x" for k in range(65))), "64"),
    (lambda: mf.models.polynomial(10**9), "63"),
    (lambda: mf.map_reduce(lambda x: endless(x, 2), T), "20,000"),
    (lambda: mf.Population([1, 1], activation=lambda s: endless(s, 2)), "20,000"),
    (lambda: mf.map_reduce(lambda x: endless(x, 2, T), T), "500"),
    (formula("a*x" + "+1" * 10**6), "10,000"),
    (formula("a*x" + "+1" * 400), "300"),
    (formula("a*x" + "+1" * 4000), "300"),
    (formula("-" * 9000 + "a*x"), "300"),
    (formula("a*x" + "**x" * 3000), "300"),
    (formula("(" * 4000 + "a*x" + ")" * 4000), "200"),
    (lambda: fit("cpu", starts=10**9), "65,536"),
    (lambda: fit("cpu", np.broadcast_to(Y[0], (10**10, 16))), "2,113,929,216"),
    (lambda: mf.fit_plane(CONE, neighbors=np.broadcast_to(NEAR[0], (10**12, 12))), "2,113,929,216"),
    (lambda: mf.fit_cone(CONE, starts=10**9), "65,536"),
    (lambda: mf.Population([2, 1], device="cpu").rollout(step, np.ones((1, 10**6)), steps=1, observe=sum), "64"),
    (lambda: mf.Population([2, 10**4, 1], device="cpu").rollout(step, CONE[:, :2], steps=1), "4,096"),
    (lambda: mf.RBM(6, 3, device="cpu").sample(10**12, steps=1, start=BITS[0]), "2,130,706,432"),
    (lambda: mf.Population([10**6, 10**6, 1]), "2,130,706,432"),
    (lambda: mf.Population([2, 2], size=10**12), "134,217,728"),
    (lambda: mf.Population(range(1, 10**9)), "32"),
    (lambda: mf.Population([10**7, 1]), "4,194,304"),
    (lambda: population("cpu").fit(BITS, BITS[:, :1], epochs=10**12), "2,130,706,432"),
    (lambda: mf.RBM(10**6, 10**6), "2 billion"),
    (lambda: mf.RBM(10**10, 2), "10,000,000"),
    (lambda: mf.RBM(40, 40).log_partition("exact"), "25"),
]


def refusals_under_a_memory_cap():
    import resource

    fit("cpu"), population("cpu"), mf.RBM(2, 2), mf.sum(T)
    cap = psutil.Process().memory_info().vms + 2**27
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for call, number in BEYOND:
        with pytest.raises(ValueError, match=rf"\b{number}\b"):
            call()
    with pytest.raises(MemoryError):  # within the limits, but not within the memory
        mf.Population([30_000, 30_000], size=100, device="cpu")
    assert fit("cpu").success.all()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_what_is_beyond_a_limit_is_refused_under_a_memory_cap():
    in_a_process(refusals_under_a_memory_cap)


def test_the_manual_states_every_limit():
    assert [number for _, number in BEYOND if number not in MANUAL] == []


class Traced(Exception):
    """Ends a call once its kernel is known."""


def cost_of_the_kernel(call):
    """The lines that LLVM would get, and the Python calls that it took to get that far."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    def build(spec):
        kernel = lang.build(spec[0], cpu_device()._target, *spec[1:])
        raise Traced(vectorise.module_text(kernel, True).count("\n"))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Traced) as caught:  # noqa: PT012
        patch.setattr(cpu_device(), "_program", build)
        sys.setprofile(count)
        try:
            call()
        finally:
            sys.setprofile(None)
    return np.array([caught.value.args[0], calls])


def waves(steps):
    def model(x, a, k):
        for _ in range(steps):
            x = x + a * np.sin(k * x)
        return x

    return mf.curve_fit(model, T, Y[:64], device="cpu")


@pytest.mark.parametrize(
    ("call", "usual"),
    [
        (waves, 30),
        (
            lambda terms: mf.curve_fit("a" + "".join(f"+b*exp(-{k}*x)" for k in range(terms)), T, Y[:64], device="cpu"),
            25,
        ),
        (lambda count: mf.curve_fit(mf.models.polynomial(count - 1), T, Y[:64], np.ones(count), device="cpu"), 6),
    ],
    ids=["operations", "formula", "parameters"],
)
def test_ten_times_the_model_takes_ten_times_the_compiling(call, usual):
    small, large = (cost_of_the_kernel(lambda size=size: call(size)) for size in (usual, 10 * usual))
    assert (large < 11 * small).all()


def peak_bytes(call, size):
    call(size)
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        call(size)
        return tracemalloc.get_traced_memory()[1]


@pytest.mark.parametrize(
    "call",
    [
        lambda n: fit("cpu", np.broadcast_to(Y[0], (100 * n, 16))),
        lambda n: mf.curve_fit("a*x", np.arange(1000.0 * n), np.ones(1000 * n), groups=np.arange(1000 * n) // 50),
        lambda n: mf.var(np.ones((1000 * n, 10)), axis=1, device="cpu"),
        lambda n: mf.Population([30, 10 * n, 1], 8, device="cpu").gradients(np.ones((64, 30)), np.ones((64, 1))),
        lambda n: mf.RBM(6, n, device="cpu").fit(BITS, epochs=1, batch_size=16),
    ],
    ids=["fits", "groups", "reduction", "layer", "rbm"],
)
def test_ten_times_the_problem_takes_ten_times_the_memory(call):
    assert peak_bytes(call, 1000) < 11 * peak_bytes(call, 100)
