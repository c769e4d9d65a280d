"""Outputs, losses and gradients match NumPy on every device and plan."""

import numpy as np
import pytest
from devices import native, on_devices
from libraries import LIBRARIES, to_library
from nets_plans import PASSES, TILES, forced
from nets_reference import close, data, leaky, twins

import manyfit as mf
from manyfit._arrays import to_numpy

SIZES = [5, [9, 3, 6], [2, 7, 7], 3]
DESIGN = {"activation": "bipolar", "output_activation": "sigmoid", "gain": [0.7, 1.0, 1.9], "clamp": 1.5}
PLAIN = [4, 6, 2]


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("device", "plan"), on_devices(PASSES, ["rows", "units"]))
def test_outputs_at_awkward_lengths(device, plan):
    with forced(plan):
        nets, references = twins(SIZES, 3, device, **DESIGN)
        for rows in (1, 7, 8, 9, 65, 200):
            x, _ = data(SIZES, rows, 4)
            which = [2, 0, 2, -2]
            close(nets.forward(x[0]), [twin.forward(x[0]) for twin in references])
            close(nets.forward(x, which=which), [references[n].forward(each) for n, each in zip(which, x, strict=True)])


@pytest.mark.parametrize(("device", "plan"), on_devices(PASSES))
def test_losses_at_awkward_lengths(device, plan):
    with forced(plan):
        nets, references = twins(SIZES, 3, device, **DESIGN)
        for rows in (1, 9, 200):
            x, y = data(SIZES, rows, 3)
            expected = [references[n].loss(x[0], each, "cross_entropy") for n, each in zip([2, 2, 1], y, strict=True)]
            close(nets.loss(x[0], y, loss="cross_entropy", which=[2, 2, 1]), expected)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("device", "plan"), on_devices(TILES, ["multi_launch"]))
def test_gradients_at_awkward_lengths(device, plan):
    with forced(plan):
        nets, references = twins(SIZES, 3, device, **DESIGN)
        for rows in (1, 8, 9, 65):
            x, y = data(SIZES, rows, 3)
            close(
                nets.gradients(x, y[0]), [twin.gradients(each, y[0]) for twin, each in zip(references, x, strict=True)]
            )


@pytest.mark.parametrize(("device", "plan"), on_devices(["tiles", "multi_launch"]))
def test_every_layers_sums_and_outputs(device, plan):
    with forced(plan):
        nets, references = twins(SIZES, 3, device, **DESIGN)
        x, _ = data(SIZES, 29)
        layers = nets.activations(x, which=[1, 2])
        assert [sums.shape for sums, _ in layers] == [(2, 29, 9), (2, 29, 7), (2, 29, 3)]
        for place, twin in enumerate(references[1:]):
            for pair, expected in zip(layers, twin.activations(x), strict=True):
                for array, narrow in zip(pair, expected, strict=True):
                    close(array[place], np.pad(narrow, [(0, 0), (0, array.shape[-1] - narrow.shape[-1])]))


FUNCTIONS = [
    ("sigmoid", "softmax", "cross_entropy"),
    ("tanh", "softmax", "squared"),
    ("relu", "linear", "squared"),
    ("softsign", "sigmoid", "cross_entropy"),
    ("linear", leaky, "squared"),
    (leaky, "relu", "squared"),
]


@pytest.mark.parametrize(("device", "hidden", "output", "loss"), on_devices(FUNCTIONS))
def test_activations_and_losses(device, hidden, output, loss):
    clamp = 1.2 if loss == "squared" and output == "softmax" else None
    nets, references = twins(PLAIN, 2, device, activation=hidden, output_activation=output, gain=1.3, clamp=clamp)
    x, y = data(PLAIN, 40)
    close(nets.loss(x, y, loss=loss), [twin.loss(x, y, loss) for twin in references])
    close(nets.gradients(x, y, loss=loss), [twin.gradients(x, y, loss) for twin in references])


@pytest.mark.parametrize(("device", "rows"), on_devices([1, 3, 100, 3000]))
def test_float32_with_the_plans_that_shapes_choose(device, rows):
    sizes = [16, 32, 32, 4]
    nets, references = twins(sizes, 5, device, "float32", output_activation="softmax", init_scale=0.5)
    x, y = data(sizes, rows)
    outputs = nets.forward(x)
    assert outputs.dtype == np.float32
    close(outputs, [twin.forward(x) for twin in references], 2e-6)
    if rows > 100:
        close(nets.gradients(x, y), [twin.gradients(x, y) for twin in references], 2e-6)


@native
def test_a_net_far_too_large_for_the_chip(device):
    sizes = [2000, 1500, 10]
    nets, references = twins(sizes, 1, device, init_scale=0.05)
    x, y = data(sizes, 37)
    close(nets.forward(x), [references[0].forward(x)])
    close(nets.gradients(x, y), [references[0].gradients(x, y)])


@native
def test_bias_gradients_are_minus_the_textbook_error_terms(device):
    gain = 1.7
    nets, _ = twins(PLAIN, 1, device, gain=gain)
    (x,), (y,) = data(PLAIN, 1)
    (w1, w2), (b1, b2) = ([a[0] for a in layers] for layers in (nets.weights, nets.biases))
    hidden = 1 / (1 + np.exp(-gain * (w1 @ x + b1)))
    out = 1 / (1 + np.exp(-gain * (w2 @ hidden + b2)))
    output_error = gain * out * (1 - out) * (y - out)
    hidden_error = gain * hidden * (1 - hidden) * (w2.T @ output_error)
    (gradient,) = nets.gradients(x[None], y[None])
    close(gradient[24:30], -hidden_error, 1e-13)
    close(gradient[-2:], -output_error, 1e-13)


SATURATED = [("sigmoid", (0, 0, 0.5, 1, 1)), ("bipolar", (-1, -1, 0, 1, 1))]


@pytest.mark.parametrize(("device", "activation", "expected"), on_devices(SATURATED, SATURATED))
def test_saturated_units(device, activation, expected):
    nets = mf.Population.from_weights([np.ones((1, 1, 1))], [np.zeros((1, 1))], activation=activation, device=device)
    sums = np.float32([-200, -95, 0, 95, 200])[:, None]
    close(nets.forward(sums).ravel(), expected, 1e-30)


def test_the_float32_sigmoid_keeps_its_digits_in_both_tails(device):
    nets = mf.Population.from_weights([np.ones((1, 1, 1))], device=device)
    sums = np.linspace(-80, 80, 20_001, dtype=np.float32)
    error = nets.forward(sums[:, None]).ravel() * (1 + np.exp(-sums.astype(float))) - 1
    assert (abs(error) <= 2.0**-23 * (4 + 1.2 * np.maximum(-sums, 0))).all()
    np.testing.assert_array_equal(nets.forward([[-np.inf], [np.inf], [np.nan]] * 20)[0, :3, 0], [0, 1, np.nan])


@native
def test_cross_entropy_of_saturated_units_keeps_its_digits(device):
    nets = mf.Population.from_weights([[[[200.0]], [[-20.0]]]], device=device)
    np.testing.assert_allclose(nets.loss([[1.0]], [[0.0]], loss="cross_entropy"), [200, np.exp(-20)], rtol=1e-5)


@native
def test_a_float32_loss_over_many_rows_does_not_drift(device):
    nets = mf.Population.from_weights([[[[0.0]]]], activation="linear", device=device)
    ones = np.broadcast_to(np.float32(1), (3_000_000, 1))
    close(nets.loss(ones, np.full((3_000_000, 1), 1.1, np.float32)), [0.605], 5e-7)


@native
def test_a_missing_input_spoils_only_its_own_row(device):
    nets, references = twins(PLAIN, 2, device)
    x = np.ma.masked_array(data(PLAIN, 40)[0])
    x[3, 1] = np.ma.masked
    outputs = nets.forward(x)
    assert np.isnan(outputs[:, 3]).all()
    close(np.delete(outputs, 3, axis=1), [np.delete(twin.forward(x.data), 3, axis=0) for twin in references])


@native
def test_inputs_of_any_layout_and_type(device):
    nets, references = twins(PLAIN, 2, device)
    whole = np.random.default_rng(0).integers(0, 4, (41, 9))
    x = whole[:0:-1, 1::2]
    expected = [twin.forward(x.astype(float)) for twin in references]
    for same in (x, x.tolist(), np.asfortranarray(x, ">f4"), mf.to_device(whole.astype("u1"), device)[:0:-1, 1::2]):
        close(np.asarray(nets.forward(same)), expected)
    unaligned = mf.to_device(np.pad(x, [(0, 0), (1, 3)]).astype(float), device)[:, 1:5]
    close(np.asarray(nets.forward(unaligned)), expected)


@pytest.mark.parametrize(("device", "library"), on_devices(LIBRARIES))
def test_results_are_of_the_inputs_kind(device, library):
    nets, references = twins(PLAIN, 2, device, "float32")
    x, y = (a.astype(np.float32) for a in data(PLAIN, 40))
    there = to_library(x, library, device)
    nets.parameters = to_library(nets.parameters[::-1].copy(), library, device)
    outputs, losses = nets.forward(there), nets.loss(there, y, which=[1])
    assert type(outputs) is type(losses) is type(there)
    close(to_numpy(outputs), [twin.forward(x) for twin in references[::-1]], 1e-6)
    close(to_numpy(losses), [references[0].loss(x, y)], 1e-6)


@native
def test_nets_without_a_named_device_follow_their_first_data(device):
    x = data(PLAIN, 40)[0].astype(np.float32)
    free, named = mf.Population(PLAIN, 2), mf.Population(PLAIN, 2, device="cpu")
    close(*(np.asarray(nets.forward(mf.to_device(x, device))) for nets in (free, named)), 1e-6)
    free.forward(x)
    assert (free.device, named.device) == (device, "cpu")


@native
def test_a_callers_own_stream_sees_fresh_weights(device):
    torch = pytest.importorskip("torch")
    if not (device.startswith("cuda") and torch.cuda.is_available()):
        pytest.skip("only CUDA has streams")
    nets = mf.Population([64, 1], 20_000, activation="linear", device=device)
    with torch.cuda.stream(torch.cuda.Stream(device)):
        x = torch.ones((1, 64), device=device)
        for k in range(5):
            nets.parameters = torch.full((20_000, 65), float(k), device=device) if k % 2 else np.full(65, k)
            assert (nets.forward(x) == 65 * k).all()


@native
def test_many_nets_stream_through_in_chunks(device):
    nets = mf.Population(PLAIN, 3000, init_scale=1, dtype="float64", device=device)
    x, _ = data(PLAIN, 40, 3000)
    signal = x
    for weights, biases in zip(nets.weights, nets.biases, strict=True):
        signal = 1 / (1 + np.exp(-(signal @ weights.transpose(0, 2, 1) + biases[:, None])))
    close(nets.forward(x), signal)


@native
def test_no_rows_or_no_nets_give_empty_results(device):
    nets = mf.Population(PLAIN, 2, device=device)
    assert nets.forward(np.zeros((0, 4))).shape == (2, 0, 2)
    assert nets.forward(np.zeros((5, 4)), which=[]).shape == (0, 5, 2)
    assert nets.loss(np.zeros((5, 4)), np.zeros((5, 2)), which=[]).shape == (0,)
