"""Every back end and plan makes the updates of a sequential NumPy loop."""

import numpy as np
import pytest
from devices import on_devices
from rbm_plans import forced
from rbm_reference import Reference, random_parameters
from scipy.special import logit

import manyfit as mf
from manyfit._planning import override
from manyfit._rbm.run import launch, training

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


@pytest.mark.parametrize(("device", "plan"), on_devices(["lane", "ahead", "group", "groups"], ["group"]))
def test_online_updates_are_in_sequence(device, plan):
    assert_same_as_the_loop(device, plan, 6, 3, rows_of((10, 6)), epochs=30, batch_size=1, learning_rate=0.1)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("plan", [pytest.param("group", marks=pytest.mark.slow), "cramped", "groups"])
def test_batches_with_a_short_last_one(device, plan):
    assert_same_as_the_loop(device, plan, 71, 40, rows_of((120, 71)), epochs=34, batch_size=23, shuffle=False)


@pytest.mark.parametrize(
    ("plan", "visible", "hidden"),
    [("lane", 8, 2), pytest.param("ahead", 8, 2, marks=pytest.mark.slow), ("cramped", 64, 33), ("groups", 31, 16)],
)
@pytest.mark.slow_on_pocl
def test_grey_data_persistent_chains_momentum_decay_and_a_schedule(device, plan, visible, hidden):
    data, options = rows_of((29, visible), grey=True), EVERYTHING | {"learning_rate": lambda epoch: 0.1 / (1 + epoch)}
    assert_same_as_the_loop(device, plan, visible, hidden, data, epochs=20, batch_size=3, **options)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("plan", ["own", "groups"])
def test_centred_updates(device, plan):
    options = {"centered": True, "momentum": 0.3, "weight_decay": 0.01}
    assert_same_as_the_loop(device, plan, 35, 9, rows_of((50, 35)), epochs=30, batch_size=7, **options)


@pytest.mark.parametrize("plan", ["128-bit", "512-bit"])
def test_other_vector_widths(plan):
    assert_same_as_the_loop("cpu", plan, 71, 200, rows_of((30, 71), grey=True), epochs=3, batch_size=13)
    rbm = mf.RBM.from_weights(*(start := random_parameters(71, 200)), device="cpu")
    with forced(plan):
        np.testing.assert_array_equal(rbm.sample(13, steps=1), Reference(*start).sample(13, 1))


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
    """The rate is small, because with so many units on a large one magnifies rounding, in NumPy as well."""
    data, options = rows_of((2 * batch_size, visible)), options | {"learning_rate": 0.005}
    assert_same_as_the_loop(device, "own", visible, hidden, data, epochs=updates // 2, batch_size=batch_size, **options)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("plan", "visible", "hidden"),
    [("lane", 6, 3), pytest.param("group", 19, 9, marks=pytest.mark.slow), ("groups", 19, 9)],
)
def test_machines_train_side_by_side_with_their_own_data_and_rates(device, plan, visible, hidden):
    size = 35 if plan == "lane" else 3
    start, data = random_parameters(visible, hidden, (size,)), rows_of((size, 9, visible))
    own = {name: np.linspace(0.01, 0.2, size) for name in ("learning_rate", "momentum", "weight_decay")}
    rbm = mf.RBM.from_weights(*start, dtype="float64", device=device)
    with forced(plan):
        errors = rbm.fit(data, epochs=4, batch_size=2, **own).reconstruction_error
    for machine in range(size):
        reference = Reference(*(part[machine] for part in start), machine)
        expected = reference.fit(data[machine], epochs=4, batch_size=2, **{k: v[machine] for k, v in own.items()})
        np.testing.assert_allclose(rbm.weights[machine], reference.w, rtol=0, atol=1e-13)
        np.testing.assert_allclose(errors[machine], expected, rtol=1e-12)


@pytest.mark.parametrize("updates", [1, 4, 25])
def test_where_a_fit_is_cut_into_launches_changes_nothing(device, updates):
    with override({training.most_updates: lambda: updates}):
        assert_same_as_the_loop(device, "own", 6, 3, rows_of((10, 6)), epochs=5, batch_size=1)


@pytest.mark.slow_on_pocl
def test_an_update_too_long_for_one_launch_goes_phase_by_phase(device):
    with override({launch.phases_per_launch: lambda *_: 0}):
        assert_same_as_the_loop(device, "group", 6, 3, rows_of((10, 6)), epochs=2, batch_size=1)


@pytest.mark.slow_on_pocl
def test_float32_follows_float64_until_a_draw_differs(device):
    start, data = random_parameters(71, 40, scale=0.2), rows_of((46, 71))
    rbm, reference = mf.RBM.from_weights(*start, device=device), Reference(*start)
    rbm.fit(data, epochs=3, batch_size=23)
    reference.fit(data, epochs=3, batch_size=23)
    assert rbm.weights.dtype == np.float32
    np.testing.assert_allclose(rbm.weights, reference.w, rtol=0, atol=1e-6)


@pytest.mark.parametrize("visible", [6, 35, 130])
def test_only_the_first_fit_of_a_new_machine_sets_the_visible_biases(device, visible):
    data = rows_of((2, 100, visible), grey=True)
    data[..., 0], data[..., -1] = 0, 1
    rbm = mf.RBM(visible, 3, size=2, dtype="float64", device=device)
    for rows in data, 1 - data:
        assert rbm.fit(rows, epochs=0).reconstruction_error.shape == (2, 0)
        np.testing.assert_allclose(rbm.visible_bias, logit(data.mean(axis=1).clip(0.001, 0.999)), atol=1e-12)


def test_the_thread_count_changes_no_bit(monkeypatch):
    data, weights = rows_of((200, 400)), []
    for threads in "12":
        monkeypatch.setenv("MANYFIT_THREADS", threads)
        rbm = mf.RBM(400, 220, device="cpu")
        rbm.fit(data, epochs=2)
        weights.append(rbm.weights)
    np.testing.assert_array_equal(*weights)


@pytest.mark.slow_on_pocl
def test_a_corrupted_pattern_is_reconstructed_into_its_family(device):
    patterns = [[int(bit) for bit in row] for row in ("111000", "101000", "111000", "001110", "001010", "001110")]
    rbm = mf.RBM(6, 3, device=device)
    errors = rbm.fit(patterns, epochs=1000, batch_size=1, learning_rate=0.1).reconstruction_error
    first, second = rbm.reconstruct([[1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0]]).round().tolist()
    assert first in patterns[:3]
    assert second in patterns[3:]
    assert errors[-100:].mean() < errors[:5].mean() / 2


def test_a_history_describes_and_draws_itself():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    history = mf.RBM(6, 3, device="cpu").fit(rows_of((10, 6)), epochs=4, batch_size=1)
    assert f"4 epochs, reconstruction error {history.reconstruction_error[0]:.4g} to" in repr(history)
    np.testing.assert_allclose(history.plot(figure.subplots()).lines[0].get_ydata(), history.reconstruction_error)
