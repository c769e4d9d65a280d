"""Many threads, and child processes."""

import concurrent.futures
import multiprocessing
import os
import sys
import threading
import warnings

import numpy as np
import pytest
from calls import Y, call_all, fit, in_a_process, population
from features import SLOW_MODEL, call_features
from numpy.testing import assert_array_equal

import manyfit as mf
from manyfit._arrays import transfer
from manyfit._backends import cpu_device, find, registry
from manyfit._planning import override

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


def test_many_threads_call_every_family_at_once(device):
    filters = list(warnings.filters)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call_all, [device] * 24))
    assert_array_equal(results, [call_all(device)] * 24)
    assert [each for each in warnings.filters if each not in filters and each[2:4] == (Warning, None)] == []


@pytest.mark.slow
@pytest.mark.filterwarnings(SLOW_MODEL)
def test_many_threads_trace_and_call_every_feature_at_once(device):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call_features, [device] * 16))
    assert_array_equal(results, [call_features(device)] * 16)


def test_many_threads_stream_at_once_and_leave_few_buffers_pinned(device):
    with override({transfer.least_chunk_bytes: lambda: 2**16}), concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: fit(device, Y[:2000]).params, range(16)))
        assert_array_equal(results, [fit(device, Y[:2000]).params] * 16)
    assert len(transfer._idle.get(find(device), ())) <= transfer._MOST_WORKERS


def test_many_threads_read_one_population(device):
    nets, rows = population(device), Y[:256, :6].reshape(16, 16, 6) / 100
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(nets.forward, rows)), [nets.forward(each) for each in rows])


def children_agree(method, device):
    expected = call_all(device)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_array_equal(pool.map(call_all, [device] * 2), [expected] * 2)


@needs_fork
def test_forked_children_work_on_the_cpu_after_the_parent_has():
    in_a_process(children_agree, "fork", "cpu")


@pytest.mark.slow_on_pocl
def test_spawned_children_work_after_the_parent_has(device):
    in_a_process(children_agree, "spawn", device)


def after_a_fork(device):
    """The child goes through an ordinary exit, where inherited arrays and kernels are released."""
    there, nets, expected = mf.to_device(Y, device), population(device), fit("cpu").params
    uses = [lambda: fit(device), lambda: mf.sum(there), lambda: np.asarray(there), lambda: nets.forward(Y[:1, :6])]
    before = [use() for use in uses]
    if os.fork() == 0:
        for use in uses:
            with pytest.raises(mf.DeviceError, match=r"forked.*spawn"):
                use()
        assert registry.fastest_for_host(1e15, 1, float64=False) is cpu_device()
        assert_array_equal(fit("cpu").params, expected)
        sys.exit()
    assert os.wait()[1] == 0
    assert_array_equal(fit(device).params, before[0].params)


@needs_fork
def test_a_forked_child_is_told_why_it_cannot_use_its_parents_device(device):
    if device == "cpu":
        pytest.skip("a forked child can use the CPU")
    in_a_process(after_a_fork, device)


def fork_during_a_compile():
    is_compiling, is_forking = threading.Event(), threading.Event()

    def hold_the_compiler():
        with cpu_device()._compiling:
            is_compiling.set()
            is_forking.wait()

    threading.Thread(target=hold_the_compiler).start()
    is_compiling.wait()
    os.register_at_fork(before=is_forking.set)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit, ["cpu"]).get(120).success.all()


@needs_fork
def test_a_fork_while_another_thread_compiles():
    in_a_process(fork_during_a_compile)
