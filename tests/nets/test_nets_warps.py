"""The plan for tensor cores, which exists only in float32, matches NumPy. Other devices imitate the instruction."""

import numpy as np
import pytest
from devices import device_names, on_devices
from nets_plans import forced
from nets_reference import check_fit, close, data, twins

from manyfit._backends import find

SIZES = [9, [17, 3, 8], [2, 7, 7], 3]
DESIGN = {"activation": "tanh", "output_activation": "softmax", "gain": [0.7, 1.0, 1.9], "clamp": 2.5}


# The imitation takes a CPU ten seconds to compile for such nets.
thorough = pytest.mark.parametrize(
    "device",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (not find(name)._target.has_tensor_cores))
        for name in device_names()
    ],
)


@pytest.fixture(autouse=True)
def warps():
    with forced("warps"):
        yield


@thorough
def test_outputs_and_losses_at_awkward_lengths(device):
    nets, references = twins(SIZES, 3, device, "float32", **DESIGN)
    for rows in (1, 15, 16, 17, 200):
        x, y = data(SIZES, rows, 3)
        close(nets.forward(x[0], which=[2, 0]), [references[n].forward(x[0]) for n in (2, 0)], 2e-6)
        expected = [twin.loss(each, y[0], "cross_entropy") for twin, each in zip(references, x, strict=True)]
        close(nets.loss(x, y[0], loss="cross_entropy"), expected, 2e-6)


@pytest.mark.parametrize("device", on_devices())
def test_an_infinite_input_saturates_its_own_row(device):
    nets, references = twins([2, 3], 1, device, "float32")
    x = np.array([[np.inf, 1], [1, -np.inf], [1e37, 0], [1e-42, 0.5], [np.nan, 0]])
    np.testing.assert_allclose(nets.forward(x)[0], references[0].forward(x), atol=1e-6)


@thorough
def test_training_with_everything_per_net(device):
    nets, references = twins(SIZES, 3, device, "float32", **DESIGN)
    weights = np.random.default_rng(1).integers(0, 4, (3, 61))
    for batch_size in (5, 27, None):
        nets.parameters = [twin.parameters for twin in references]
        check_fit(
            nets, references, *data(SIZES, 61, 3), tolerance=1e-5, epochs=3, batch_size=batch_size, optimizer="sgd",
            learning_rate=[0.02, 0.1, 0.05], momentum=[0.0, 0.5, 0.8], weight_decay=[0.01, 0.0, 0.002],
            sample_weight=weights, validation=data(SIZES, 19, 3, seed=2),
        )  # fmt: skip


@pytest.mark.parametrize("device", on_devices())
def test_adam_on_a_net_of_one_block_a_layer(device):
    nets, references = twins([3, 5, 2], 2, device, "float32")
    options = {"optimizer": "adam", "learning_rate": 0.01, "batch_size": 27}
    check_fit(nets, references, *data([3, 5, 2], 70), tolerance=1e-5, epochs=3, **options)
