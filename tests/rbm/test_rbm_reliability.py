"""Wild numbers stay in their own machine, and Ctrl-C leaves one that can go on."""

import _thread
import os
import threading
import time
import warnings

import numpy as np
import pytest
from devices import is_pocl
from rbm_plans import forced
from rbm_reference import random_parameters

import manyfit as mf
from manyfit._planning import override
from manyfit._rbm import restore
from manyfit._rbm.run import launch

ROWS = np.random.default_rng(1).random((10, 6)) < 0.4


def results(device, visible, hidden, wild):
    """Of three machines, the second of which has `wild` for half of its parameters, as a saved file may."""
    stored = mf.RBM.from_weights(*random_parameters(visible, hidden, (3,)))._state.stored()
    for array in stored.arrays.values() if wild is not None else ():
        array[1].flat[::2] = wild
        array[1].flat[::4] = -wild
    rbm, rows = restore(stored, device), np.random.default_rng(1).random((7, visible)) < 0.4
    found = [rbm.free_energy(rows), rbm.sample(3, steps=2), rbm.log_partition().value]
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        found += [rbm.log_partition("ais", steps=3, chains=3).value]
        found += [rbm.fit(rows, epochs=2, batch_size=2, k=2).reconstruction_error, rbm.weights]
    return found


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("plan", "visible", "hidden"),
    [
        ("own", 6, 3),
        *(pytest.param(plan, 19, 9, marks=pytest.mark.slow) for plan in ("group", "groups", "tensor-groups")),
    ],
)
def test_wild_weights_change_no_bit_of_a_neighbour(device, plan, visible, hidden):
    with forced(plan):
        calm = results(device, visible, hidden, None)
        for wild in np.nan, np.inf, 3e38, 1e-42, 0:
            found = results(device, visible, hidden, wild)
            for ours, expected in zip(found, calm, strict=True):
                np.testing.assert_array_equal(ours[::2], expected[::2])
            if np.isnan(wild):
                assert all(np.isnan(each[1]).all() for each in found[:-1])


@pytest.mark.parametrize("value", [0, 1, 0.5, 1e-42, 1e-320])
def test_constant_and_denormal_rows_train_to_finite_weights(value):
    rbm, rows = mf.RBM(6, 3, device="cpu"), np.full((10, 6), value, float)
    rbm.fit(rows, epochs=30, batch_size=1)
    np.testing.assert_allclose(rbm.reconstruct(rows), rows, atol=0.25)


def test_a_machine_that_diverges_warns_and_leaves_its_neighbour_alone():
    calm, mixed = (mf.RBM(6, 3, size=2, device="cpu") for _ in range(2))
    calm.fit(ROWS, epochs=30, batch_size=1)
    with pytest.warns(mf.FitWarning, match="1 of 2 machines diverged"):
        mixed.fit(ROWS, epochs=30, batch_size=1, weight_decay=[1e4, 0])
    np.testing.assert_array_equal(mixed.weights[1], calm.weights[1])
    assert np.isnan(mixed.log_likelihood(ROWS)).all(axis=1).tolist() == [True, False]


def test_weights_that_overflow_in_the_last_update_warn_too():
    rbm = mf.RBM.from_weights(*random_parameters(6, 3), device="cpu")
    with pytest.warns(mf.FitWarning, match="the machine diverged"):
        history = rbm.fit(ROWS[:1], epochs=1, learning_rate=1e30, weight_decay=1e30)
    assert np.isfinite(history.reconstruction_error).all()


def interrupted(call):
    """Seconds from Ctrl-C to the end of `call`, which would go on for hours."""
    pressed = []
    timer = threading.Timer(0.3, lambda: (pressed.append(time.perf_counter()), _thread.interrupt_main()))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call()
    timer.join()
    return time.perf_counter() - pressed[0]


@pytest.mark.slow_on_pocl
def test_ctrl_c_stops_a_fit_and_leaves_the_machine_usable(device):
    rows, rbm = np.tile(ROWS, (1000, 1)), mf.RBM(6, 3, device=device)
    rbm.fit(rows, epochs=1, batch_size=1)
    before = rbm.weights
    interrupted(lambda: rbm.fit(rows, epochs=10**6, batch_size=1))
    assert (rbm.weights != before).any()
    assert 0 < rbm.fit(rows, epochs=1, batch_size=1).reconstruction_error[0] < 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("visible", "hidden", "size", "batch", "k"),
    [(6, 3, 1, 1, 10**9), (6, 3, 5000, 1, 1), (784, 500, 1, 100, 25), (300, 200, 20, 500, 10**6)],
)
def test_ctrl_c_is_heard_within_a_second(device, visible, hidden, size, batch, k):
    if is_pocl(device) and "opt-disable" in os.environ["POCL_EXTRA_BUILD_FLAGS"]:
        pytest.skip("launches are cut for optimised code, and PoCL's optimiser is off")
    rows = np.random.default_rng(0).random((1000, visible)) < 0.3
    rbm = mf.RBM(visible, hidden, size=size, device=device)
    for limits in {}, {launch.phases_per_launch: lambda *_: 0}:  # then Ctrl-C finds both kinds of kernel compiled
        with override(limits):
            rbm.fit(rows[:batch], epochs=1, batch_size=batch, k=min(k, 2))
    assert interrupted(lambda: rbm.fit(rows, epochs=10**7 // size, batch_size=batch, k=k)) < 1
    assert np.isfinite(rbm.fit(rows[:batch], epochs=1, batch_size=batch).reconstruction_error).all()
