"""Likelihoods on public data, beside published ones."""

import numpy as np
import pytest

import manyfit as mf
from manyfit._backends import find


def mnist(folder, name):
    with np.load(folder / "binary" / f"mnist_{name}.npz") as file:
        return [np.unpackbits(file[part], axis=1) for part in ("train", "test")]


def test_nltcs_with_the_defaults(fast_device, reference_data):
    with np.load(reference_data / "binary" / "nltcs.npz") as file:
        rbm = mf.RBM(16, 16, device=fast_device)
        rbm.fit(file["train"], epochs=100)
        assert -6.10 <= rbm.log_likelihood(file["test"]).mean() < -5.9


@pytest.mark.slow
def test_the_partition_function_of_a_published_machine(fast_device, reference_data):
    with np.load(reference_data / "binary" / "rbm_cd25_500.npz") as file:
        rbm = mf.RBM.from_weights(file["W"].T, file["visible_bias"], file["hidden_bias"], device=fast_device)
    log_z = rbm.log_partition()
    assert (log_z.method, log_z.value) == ("ais", pytest.approx(451.28, abs=1))
    assert 0 < log_z.stderr < 0.5
    test = mnist(reference_data, "salakhutdinov_murray")[1]
    assert rbm.log_likelihood(test, 451.28).mean() == pytest.approx(-86.35, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("centered", "published"), [(False, -149.05), (True, -142.56)])
def test_sixteen_hidden_units_on_mnist(fast_device, reference_data, centered, published):
    train, test = mnist(reference_data, "threshold")
    rbm = mf.RBM(784, 16, device=fast_device)
    rbm.fit(train, epochs=50, learning_rate=0.01, persistent=True, centered=centered)
    assert published - 2 <= rbm.log_likelihood(test).mean() < published + 10


@pytest.mark.slow
def test_five_hundred_hidden_units_on_mnist(device, reference_data):
    if not find(device)._is_gpu:
        pytest.skip("this takes a CPU many minutes")
    train, test = mnist(reference_data, "salakhutdinov_murray")
    rbm = mf.RBM(784, 500, device=device)
    rbm.fit(train, epochs=50, learning_rate=lambda epoch: 0.05 * (1 - epoch / 50), persistent=True, centered=True)
    assert -90 <= rbm.log_likelihood(test, rbm.log_partition(steps=100_000)).mean() < -80
