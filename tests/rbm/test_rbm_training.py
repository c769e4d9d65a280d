"""Every back end and plan makes the updates of a sequential NumPy loop."""

import numpy as np
import pytest
from rbm_plans import forced
from rbm_reference import Reference, random_parameters

import manyfit as mf

EVERYTHING = {"k": 3, "persistent": True, "momentum": 0.5, "weight_decay": 0.01, "seed": 2**40 + 5}


def rows_of(shape, grey=False):
    data = np.random.default_rng(1).random(shape)
    return np.where(data < 0.3, 0, data) if grey else (data < 0.4).astype(float)


def assert_same_as_the_loop(device, plan, visible, hidden, data, **options):
    start = random_parameters(visible, hidden, scale=0.2)
    rbm, reference = mf.RBM.from_weights(*start, dtype="float64", device=device), Reference(*start)
    with forced(plan):
        history = rbm.fit(data, **options)
    errors = reference.fit(data, **options)
    assert np.abs(reference.w - start[0]).max() > 1e-3
    for ours, theirs in (rbm.weights, reference.w), (rbm.visible_bias, reference.b), (rbm.hidden_bias, reference.c):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)
    np.testing.assert_allclose(history.reconstruction_error, errors, rtol=1e-11)


@pytest.mark.parametrize("plan", ["lane", "group", "crew"])
def test_online_updates_are_in_sequence(device, plan):
    assert_same_as_the_loop(device, plan, 6, 3, rows_of((10, 6)), epochs=30, batch_size=1, learning_rate=0.1)


@pytest.mark.parametrize("plan", ["group", "cramped", "crew"])
def test_batches_with_a_short_last_one(device, plan):
    assert_same_as_the_loop(device, plan, 71, 40, rows_of((120, 71)), epochs=34, batch_size=23, shuffle=False)


@pytest.mark.parametrize(("plan", "visible", "hidden"), [("lane", 8, 2), ("cramped", 64, 33), ("crew", 31, 16)])
def test_grey_data_persistent_chains_momentum_decay_and_a_schedule(device, plan, visible, hidden):
    data, options = rows_of((29, visible), grey=True), EVERYTHING | {"learning_rate": lambda epoch: 0.1 / (1 + epoch)}
    assert_same_as_the_loop(device, plan, visible, hidden, data, epochs=20, batch_size=3, **options)


@pytest.mark.parametrize("plan", ["own", "crew"])
def test_centred_updates(device, plan):
    options = {"centered": True, "momentum": 0.3, "weight_decay": 0.01}
    assert_same_as_the_loop(device, plan, 35, 9, rows_of((50, 35)), epochs=30, batch_size=7, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("visible", "hidden", "batch_size", "updates", "options"),
    [
        (1, 1, 1, 200, {}),
        (784, 500, 100, 200, {}),
        (784, 500, 100, 20, EVERYTHING | {"centered": True}),
        (784, 500, 1, 200, {"k": 2}),
        (100, 50, 3000, 6, {"k": 2}),
        (10_000, 2000, 64, 4, {}),
    ],
)
def test_large_machines_and_batches_with_their_own_plans(device, visible, hidden, batch_size, updates, options):
    data = rows_of((2 * batch_size, visible))
    assert_same_as_the_loop(device, "own", visible, hidden, data, epochs=updates // 2, batch_size=batch_size, **options)
