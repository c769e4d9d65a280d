"""On a device that is nearly full, host data pass in smaller chunks or the error says so, and the next call works."""

import contextlib
import os
import weakref

import numpy as np
import pytest
from calls import BITS, CALLS, Y, call_all, fit, in_a_process, population
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._arrays import transfer
from manyfit._backends import find, registry
from manyfit._planning import override

CLEAR = r'out of memory.*device="cpu"'


def large_calls(device, rows):
    """Those that stream, and those that need all their data on the device at once."""
    y, x = np.resize(Y, (rows, 16)), np.resize(BITS, (rows, 6))
    many = mf.Population([6, 4, 1], rows // 64, device=device)
    streaming = {
        "fit": lambda: fit(device, y).params,
        "forward": lambda: many.forward(x[: 64 * len(many)].reshape(-1, 64, 6)),
    }
    whole = {
        "to_device": lambda: mf.to_device(y, device),
        "reduce": lambda: mf.sum(y, axis=0, device=device),
        "nets": lambda: population(device).fit(x, x[:, :1], epochs=1),
        "rbm": lambda: mf.RBM(6, 3, device=device).fit(x, epochs=1, batch_size=16),
    }
    return streaming, whole


def check(device, rows, nearly_full):
    streaming, whole = large_calls(device, rows)
    small, expected = call_all(device), {name: call() for name, call in streaming.items()}
    with nearly_full():
        for name, call in streaming.items():
            assert_allclose(call(), expected[name], rtol=1e-6, err_msg=name)
        for call in whole.values():
            with pytest.raises(MemoryError, match=CLEAR):
                call()
            assert_array_equal(call_all(device), small)
    assert_allclose(whole["reduce"](), np.resize(Y, (rows, 16)).sum(axis=0), rtol=1e-9)


def test_with_a_budget_for_allocations(device, monkeypatch):
    if device == "cpu":
        pytest.skip("the CPU reads host data in place")
    kind, held, refused = type(find(device)._queue()), {}, []
    allocate = kind.allocate

    class Held:
        """Stands in for the allocation, which cannot be weakly referred to."""

        def __init__(self, owner, nbytes):
            self.owner, self.buffer, held[id(self)] = owner, getattr(owner, "buffer", None), nbytes
            weakref.finalize(self, held.pop, id(self))

    def within_budget(queue, nbytes):
        if sum(list(held.values())) + nbytes > 2**18:
            refused.append(nbytes)
            raise queue.device._out_of_memory()
        memory = allocate(queue, nbytes)
        memory.owner = Held(memory.owner, nbytes)
        return memory

    @contextlib.contextmanager
    def nearly_full():
        with monkeypatch.context() as patch:
            patch.setattr(kind, "allocate", within_budget)
            yield

    with override({transfer.chunk_bytes: lambda: 2**20}):
        check(device, 12_800, nearly_full)
    assert len(refused) > 4


@contextlib.contextmanager
def holding_all_but(nbytes):
    """As another library would, with plain allocations."""
    from cuda.bindings import driver as cu

    place, held = find("cuda"), []
    with place._queue():
        cu.cuCtxSynchronize()
        cu.cuMemPoolTrimTo(place._pool, 0)
        spare = cu.cuMemAlloc(nbytes)[1] if nbytes else None
        for size in (2**33, 2**30, 2**27, 2**24, 2**21):
            while not (result := cu.cuMemAlloc(size))[0]:
                held.append(result[1])
        if spare is not None:
            cu.cuMemFree(spare)
    try:
        yield
    finally:
        with place._queue():
            for pointer in held:
                cu.cuMemFree(pointer)


def on_a_full_card(device):
    check(device, 6_000_000, lambda: holding_all_but(100 * 2**20))
    small = call_all(device)
    with holding_all_but(0):
        assert registry.fastest_for_host(1e15, 1, float64=False) is not find(device)
        with pytest.raises(MemoryError, match=CLEAR):
            mf.to_device(np.resize(Y, (10**6, 16)), device)
        for call in CALLS.values():
            with contextlib.suppress(MemoryError):  # it may find a scrap of memory, but must fail in no other way
                call(device)
    assert_array_equal(call_all(device), small)


@pytest.mark.slow
def test_on_a_card_that_is_really_full(device):
    if device != "cuda" or "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs a CUDA GPU that no other test is using")
    in_a_process(on_a_full_card, device)
