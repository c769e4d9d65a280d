"""Tensor cores work in float32 only, so these runs are short enough that rounding changes none of their draws."""

import numpy as np
import pytest
from checkers import oclgrind_report
from rbm_plans import forced
from rbm_reference import Reference, random_parameters

import manyfit as mf


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("the CPU has its own products")
    return device


def assert_same_as_the_loop(device, plan, visible, hidden, rows, grey=False, size=2, **options):
    start, data = (
        random_parameters(visible, hidden, (size,), scale=0.2),
        np.random.default_rng(1).random((rows, visible)),
    )
    data = data.astype("f4") if grey else data.round()
    rbm = mf.RBM.from_weights(*start, device=device)
    with forced(plan):
        errors = rbm.fit(data, **options).reconstruction_error
    for machine in range(size):
        reference = Reference(*(part[machine] for part in start), machine)
        np.testing.assert_allclose(errors[machine], reference.fit(data, **options), rtol=1e-5)
        for ours, theirs in (rbm.weights, reference.w), (rbm.visible_bias, reference.b), (rbm.hidden_bias, reference.c):
            np.testing.assert_allclose(ours[machine], theirs, rtol=0, atol=1e-6)


def chains_outlast_a_short_batch(device):
    assert_same_as_the_loop(device, "tensor", 41, 19, 14, size=1, epochs=2, batch_size=9, k=2, persistent=True)


@pytest.mark.slow
def test_posted_states_in_the_simulator():
    assert oclgrind_report(chains_outlast_a_short_batch) == ""


def test_posted_states_on_cuda(device):
    if not device.startswith("cuda"):
        pytest.skip("only CUDA has groups that wait for one another")
    assert_same_as_the_loop(device, "tensor-groups", 41, 19, 25, epochs=3, batch_size=11, k=2, persistent=True)


@pytest.mark.slow
@pytest.mark.slow_on_pocl
def test_several_groups_learn_from_grey_rows(gpu):
    assert_same_as_the_loop(gpu, "tensor-groups", 71, 40, 50, grey=True, epochs=2, batch_size=35)


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["tensor", "tensor-groups"])
@pytest.mark.parametrize(
    ("visible", "hidden", "rows", "options"),
    [
        (1, 1, 3, {"batch_size": 1}),
        (32, 31, 9, {"batch_size": 8, "k": 150}),  # more draws than a mailbox can count
        (300, 17, 75, {"batch_size": 70, "centered": True}),
        (15, 270, 20, {"batch_size": 9, "grey": True}),
    ],
)
def test_awkward_sizes(gpu, plan, visible, hidden, rows, options):
    assert_same_as_the_loop(gpu, plan, visible, hidden, rows, epochs=2, **options)


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["tensor", "tensor-groups"])
def test_sampling_annealing_and_mapping(gpu, plan):
    start, data = random_parameters(70, 12, scale=0.3), np.random.default_rng(0).random((13, 70))
    rbm, reference = mf.RBM.from_weights(*start, device=gpu), Reference(*start)
    with forced(plan):
        np.testing.assert_array_equal(rbm.sample(13, steps=5), reference.sample(13, 5))
        np.testing.assert_allclose(rbm.reconstruct(data), reference.down(reference.up(data)), atol=1e-6)
        np.testing.assert_allclose(rbm.free_energy(data.round()), reference.free_energy(data.round()), atol=1e-5)
        estimate = rbm.log_partition("ais", steps=100, chains=20)
    assert abs(estimate.value - reference.log_z()) < 4 * estimate.stderr


@pytest.mark.slow
def test_a_whole_device_follows_the_loop_and_repeats_itself(gpu):
    assert_same_as_the_loop(gpu, "own", 784, 500, 100, size=1, epochs=1, batch_size=100)
    data, machines = np.random.default_rng(0).random((450, 784)) < 0.3, [mf.RBM(784, 500, device=gpu) for _ in range(2)]
    for rbm in machines:
        rbm.fit(data, epochs=2, k=25, persistent=True)
    np.testing.assert_array_equal(machines[0].weights, machines[1].weights)


@pytest.mark.slow
def test_a_long_sum_does_not_drift(gpu):
    """Tensor cores round towards zero, which would add up over 10,000 positive terms."""
    weights, rows = np.random.default_rng(0).random((1, 10_000), "f4"), np.ones((16, 10_000), bool)
    rbm = mf.RBM.from_weights(weights, np.zeros(10_000), [0], device=gpu)
    with forced("tensor"):
        np.testing.assert_allclose(rbm.free_energy(rows), -weights.sum(dtype=float), rtol=5e-7)
