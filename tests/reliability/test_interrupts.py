"""Ctrl-C ends a call that would last for hours, and the next call is right.

How soon it ends is not timed here. Networks and RBMs are interrupted in their own folders, where their state is known.
"""

import _thread
import os
import signal
import threading
import time

import numpy as np
import pytest
from calls import DECAY, T, Y, fit, in_a_process
from features import called
from kernels import lanes_on
from scipy.integrate import odeint

import manyfit as mf
from manyfit import _lang as lang
from manyfit._arrays import Call, transfer
from manyfit._backends import find
from manyfit._planning import override

needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def long_call(name, device):
    """Repeated rows make the work long without taking memory."""
    if name == "batch":
        return fit(device, np.broadcast_to(Y[:, None], (len(Y), 100, 16)), starts=65_536, covariance=False)
    if name == "stream":
        return fit(device, np.tile(Y, (50, 1)), starts=65_536, covariance=False)
    if name == "long fits":
        t = np.linspace(0, 4, 2**21 + 1)
        y = np.broadcast_to(100 * np.exp(-t) + np.sin(1e3 * t), (10**7, len(t)))
        return mf.curve_fit(DECAY, t, y, (80, 2), covariance=False, device=device)
    rows, columns = np.linspace(0, 1, 10**8, dtype=np.float32)[:, None], np.resize(T, 10**7).astype(np.float32)
    return mf.map_reduce(lambda a, b: np.exp(-a * b), rows[::10], columns, device=device)


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def interrupted(call, device, kernel=None, press=ctrl_c):
    """The signal comes once a kernel has been launched, or that `kernel`, so in the work and not in a compile."""
    expected, once, place = fit(device).params, threading.Lock(), find(device)
    program = place._program

    def noting(*specs):
        loaded = program(*specs)
        if kernel in (None, specs[0][0].__name__) and once.acquire(blocking=False):
            threading.Timer(0.3, press).start()
        return loaded

    place._program = noting
    with pytest.raises(KeyboardInterrupt):
        call()
    np.testing.assert_array_equal(fit(device).params, expected)


def interrupted_in_a_long_call(name, device):
    interrupted(lambda: long_call(name, device), device)


@needs_signals
@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", ["batch", "stream", "long fits", "reduction"])
def test_ctrl_c_ends_a_long_call(device, name):
    in_a_process(interrupted_in_a_long_call, name, device)


def swinging(t, a, w):
    return odeint(lambda c, _: [c[1], -w * w * c[0]], [a, 0], t, mxstep=10**5, rtol=1e-10, atol=1e-10)[:, 0]


def swings():
    """All but the first take thousands of steps, where the plan expects some fifty."""
    p0 = np.tile([1.0, 250], (10**6, 1))
    p0[0] = 1
    return mf.curve_fit(swinging, T, np.broadcast_to(Y[0], (len(p0), 16)), p0, device="cpu")


# By the kernel that they last in. In the first three, one group has much to do; the last model is called on the host.
LONG_GROUPS = {
    "whole_fits": swings,
    "search_shapes": lambda: mf.fit_cone(
        np.random.default_rng(0).random((2000, 3)), loss="tukey", f_scale=1e-3, starts=65_536, device="cpu"
    ),
    "bisection": lambda: mf.quantile(Y.ravel()[:30_000], np.linspace(0, 1, 10**6), device="cpu"),
    "take_steps": lambda: mf.curve_fit(called, T, np.broadcast_to(Y[0], (10**7, 16)), (80, 2)),
}


def interrupted_in_a_long_group(kernel):
    import resource

    def limited():
        """Three seconds of the processor after the signal end the process, however busy the machine is."""
        left = int(time.process_time()) + 4
        resource.setrlimit(resource.RLIMIT_CPU, (left, left))
        ctrl_c()

    interrupted(LONG_GROUPS[kernel], "cpu", kernel, limited)


@needs_signals
@pytest.mark.slow
@pytest.mark.parametrize("kernel", LONG_GROUPS)
def test_ctrl_c_does_not_wait_for_a_long_group_on_the_cpu(kernel):
    in_a_process(interrupted_in_a_long_group, kernel)


def nothing():
    lang.buffer("out", lang.U8)[0] = 0


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
@override({transfer.least_chunk_bytes: lambda: 16})
def test_workers_stop_in_the_middle_of_their_chunks(device, failure):
    if device == "cpu":
        pytest.skip("the CPU reads host data in place")
    once, finished = threading.Lock(), []

    def work(queue, _, outputs):
        for number in range(200_000):
            queue.launch((nothing, lanes_on(device)), 1, outputs)
            queue.finish()
            if number == 3 and once.acquire(blocking=False):
                _thread.interrupt_main() if failure is KeyboardInterrupt else 1 / 0
        finished.append(queue)

    call = Call(T, device)
    call.choose(0, 0, float64=False)
    with pytest.raises(failure):
        call.compute([call.take(T, "t").view], {"out": (T.shape, lang.U8)}, work, T.shape)
    assert finished == []
    assert fit(device).success.all()
