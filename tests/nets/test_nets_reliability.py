"""Wild numbers stay within their net, wrong indices and sizes are refused, and Ctrl-C is heard."""

import tracemalloc

import numpy as np
import pytest
from devices import is_pocl, native, on_devices
from nets_plans import ONLINE, PASSES, TRAININGS, forced, seconds_to_stop

import manyfit as mf
from manyfit._backends import find
from manyfit._nets.arguments import design
from manyfit._planning import override

SIZES = [3, 5, 2]
WILD = [np.nan, np.inf, -np.inf, 3e38, 1e-42, 0.0]
SLOW = [pytest.mark.slow]


def each_plan(plans, quick):
    return pytest.mark.parametrize(
        ("device", "plan"),
        [
            pytest.param(*case.values, marks=case.marks or SLOW * (case.values[1] not in quick))
            for case in on_devices(plans)
        ],
    )


def tame_and_wild(device):
    """Two populations with their data. In the second, every other net has wild weights, inputs or targets."""
    count, rng = 6 * len(WILD) + 1, np.random.default_rng(0)
    tame, wild = (mf.Population(SIZES, count, init_scale=1, device=device) for _ in range(2))
    plain = [tame.parameters, *(rng.random((count, 21, SIZES[k]), np.float32) for k in (0, -1))]
    spoiled = [array.copy() for array in plain]
    for k, value in enumerate(WILD):
        for place, array in enumerate(spoiled):
            array[6 * k + 2 * place + 1] = value
    wild.parameters = spoiled[0]
    return (tame, *plain[1:]), (wild, *spoiled[1:])


@each_plan([*PASSES, "warps"], ["units", "rows", "tiles"])
def test_wild_nets_change_no_bit_of_their_neighbours_results(device, plan):
    with forced(plan):
        tame, wild = ([nets.forward(x), nets.loss(x, y), nets.gradients(x, y)] for nets, x, y in tame_and_wild(device))
        for before, after in zip(tame, wild, strict=True):
            np.testing.assert_array_equal(after[::2], before[::2])
            assert np.isnan(after[[1, 3]]).all()
            assert np.isfinite(after[25:]).all()


@each_plan([*TRAININGS, "warps"], ["units", "lanes", "tiles"])
def test_wild_nets_change_no_bit_of_their_neighbours_training(device, plan):
    with forced(plan):
        (tame, *plain), (wild, *spoiled) = tame_and_wild(device)
        options = {"epochs": 2, "batch_size": 1 if plan in ONLINE else 17}
        before = tame.fit(*plain, **options)
        with pytest.warns(mf.FitWarning):
            after = wild.fit(*spoiled, **options)
        np.testing.assert_array_equal(wild.parameters[::2], tame.parameters[::2])
        np.testing.assert_array_equal(after.train_loss[::2], before.train_loss[::2])
        has_diverged = after.status == mf.Status.NOT_FINITE
        assert has_diverged[1:18:2].all()
        assert not has_diverged[25:].any()
        np.testing.assert_array_equal(np.isfinite(wild.parameters).all(axis=1), ~has_diverged)


@pytest.mark.parametrize("bad", [4, -5, 2**31, 2**32 + 1, -(2**63)])
def test_an_index_out_of_range_is_an_error_wherever_it_lies(device, bad):
    nets, x = mf.Population(SIZES, 4, device=device), np.zeros((2, 3), np.float32)
    for which in ([0, bad], mf.to_device(np.array([0, bad]), device)):
        for call in (nets.forward, nets.activations, lambda x, which: nets.loss(x, x[:, :2], which=which)):
            with pytest.raises(IndexError, match=f"^which holds {bad},"):
                call(mf.to_device(x, device), which=which)


@pytest.mark.parametrize(
    ("sizes", "size", "message"),
    [
        ([2] * 34, 1, "33 layers after the inputs; a net may have 32"),
        (range(1, 10**9), 1, "layers after the inputs"),
        ([1, 2**22, 1], 1, "4,194,304 units"),
        ([1, 2**62, 2**62, 1], 1, "4,194,304 units"),
        ([50_000, 50_000], 10**6, "weights a net may have"),
        (SIZES, 2**27 + 1, "size is 134217729; .* to 134,217,728"),
    ],
)
def test_a_size_beyond_the_limits_is_refused_before_anything_is_made(sizes, size, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            mf.Population(sizes, size)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[2] * (design.MOST_LAYERS + 1), [1, design.MOST_UNITS - 2, 1]], ids=["deep", "wide"])
@native
def test_the_deepest_and_the_widest_net_run(device, sizes):
    nets = mf.Population(sizes, 1, activation="tanh", dtype="float64", device=device)
    signal = x = np.linspace(-1, 1, 10 * sizes[0]).reshape(10, -1)
    for (weights,) in nets.weights:
        signal = np.tanh(signal @ weights.T)
    np.testing.assert_allclose(nets.forward(np.tile(x, (13, 1)))[0, -10:], signal, rtol=1e-9)
    assert np.isfinite(nets.fit(x, x, epochs=1).train_loss).all()


LONG_FITS = {
    "one long epoch": (SIZES, 1, 10**8, 1, 0),
    "long validation": (SIZES, 1, 100, 1, 10**8),
    "many nets": (SIZES, 100_000, 10**4, 32, 0),
    "long steps": (SIZES, 600, 10**8, 10**8, 0),
    "large net": ([1000, 2000, 1000], 1, 10**6, 10**6, 0),
}


@pytest.mark.parametrize("case", [pytest.param(name, marks=SLOW * (name != "one long epoch")) for name in LONG_FITS])
def test_ctrl_c_ends_a_long_fit_within_a_second(device, case):
    if is_pocl(device):
        pytest.skip("launches are cut for a GPU's speed")
    sizes, size, rows, batch, held_out = LONG_FITS[case]
    nets = mf.Population(sizes, size, device=device)

    def table(rows):
        ones = [mf.to_device(np.ones((1, sizes[k]), np.float32), device) for k in (0, -1)]
        return [mf.DeviceArray(each._view.broadcast((rows, each.shape[1]))) for each in ones]

    def fit():
        nets.fit(
            *table(rows), epochs=10**6 // size + 100, batch_size=batch, validation=table(held_out) if held_out else None
        )

    seconds_to_stop(fit, after=0.1)  # what compiles cannot be stopped
    assert min(seconds_to_stop(fit) for _ in range(3)) < 1
    assert np.isfinite(nets.fit(*table(2), epochs=1, batch_size=1).train_loss).all()


@native
def test_a_first_fit_that_is_long_enough_takes_unplaced_nets_to_the_faster_device(device):
    asked = []
    x, y = np.ones((40, 3), np.float32), np.ones((40, 2), np.float32)
    free, named = mf.Population(SIZES, 2), mf.Population(SIZES, 2, device="cpu")
    with override({design.fastest_for: lambda *shape: asked.append(shape[1:]) or find(device)}):
        for nets in (free, named, free, named):
            nets.fit(x, y, epochs=3)
        assert (free.device, named.device, asked) == (device, "cpu", [(120, 32, x.nbytes + y.nbytes)])
        np.testing.assert_allclose(free.parameters, named.parameters, atol=1e-6)


def test_the_choice_of_a_device_counts_the_threads_that_one_nets_long_batches_leave_idle(monkeypatch):
    def work(nets, batch, threads):
        monkeypatch.setattr(design, "thread_count", lambda: threads)
        return design.fastest_for(mf.Population([30, 10, 1], nets, device="cpu")._members.design, 10**6, batch, 0)

    monkeypatch.setattr(design, "fastest_for_host", lambda work, *_, **__: work)
    assert work(1, 512, 16) == 16 * work(1, 512, 1) > 0
    assert work(64, 512, 16) == work(64, 512, 1)
    assert work(1, 100, 16) == work(1, 100, 1) > 0
