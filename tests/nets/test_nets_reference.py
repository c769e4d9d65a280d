"""The NumPy nets that populations are compared with agree with PyTorch's layers, autograd and optimisers."""

import numpy as np
import pytest
from nets_reference import Twin, close, data, leaky

torch = pytest.importorskip("torch")
functional = torch.nn.functional

SIZES, GAIN = [4, 6, 5, 3], 1.3
FUNCTIONS = {
    "sigmoid": lambda z: torch.sigmoid(GAIN * z),
    "bipolar": lambda z: 2 / (1 + torch.exp(-GAIN * z)) - 1,
    "tanh": lambda z: torch.tanh(GAIN * z),
    "relu": lambda z: torch.relu(GAIN * z),
    "softsign": lambda z: functional.softsign(GAIN * z),
    leaky: lambda z: functional.elu(GAIN * z, 0.1),
    "linear": lambda z: z,
    "softmax": lambda z: z.softmax(-1),
}


def pair(hidden, output, clamp):
    rng = np.random.default_rng(0)
    weights = [rng.uniform(-1, 1, shape) for shape in zip(SIZES[1:], SIZES, strict=False)]
    twin = Twin(weights, [rng.uniform(-1, 1, n) for n in SIZES[1:]], SIZES, 0, GAIN, hidden, output, clamp)
    return twin, [torch.tensor(array, requires_grad=True) for array in twin.arrays]


def outputs_and_losses(twin, tensors, x, y, loss):
    signal, wanted = torch.tensor(x), torch.tensor(y)
    for weight, bias, name in zip(tensors[::2], tensors[1::2], twin.names, strict=True):
        total = functional.linear(signal, weight, bias).clamp(-twin.clamp, twin.clamp)
        signal = FUNCTIONS[name](total)
    if loss == "squared":
        return signal, ((signal - wanted) ** 2).sum(-1) / 2
    if twin.names[-1] == "softmax":
        return signal, functional.cross_entropy(total, wanted, reduction="none")
    return signal, functional.binary_cross_entropy_with_logits(GAIN * total, wanted, reduction="none").sum(-1)


@pytest.mark.parametrize("clamp", [None, 1.2])
@pytest.mark.parametrize(
    ("hidden", "output", "loss"),
    [
        ("sigmoid", "softmax", "cross_entropy"),
        ("tanh", "softmax", "squared"),
        ("relu", "linear", "squared"),
        ("softsign", "sigmoid", "cross_entropy"),
        ("linear", leaky, "squared"),
        ("bipolar", "relu", "squared"),
    ],
)
def test_outputs_losses_and_gradients(hidden, output, loss, clamp):
    (twin, tensors), (x, y) = pair(hidden, output, clamp), data(SIZES, 30)
    outputs, losses = outputs_and_losses(twin, tensors, x, y, loss)
    close(twin.forward(x), outputs.detach().numpy(), 1e-13)
    close(twin.loss(x, y, loss), losses.mean().item(), 1e-13)
    close(twin.gradients(x, y, loss), twin.flat(torch.autograd.grad(losses.mean(), tensors)), 1e-13)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.01}),
        ("Adam", {}),
        ("Adam", {"lr": 0.05, "weight_decay": 0.01}),
        ("Rprop", {}),
        ("Rprop", {"lr": 2e-6}),
        ("Rprop", {"lr": 45.0}),
    ],
)
def test_optimisers(name, options):
    twin, tensors = pair("softsign", "softsign", None)
    ours, theirs = twin.optimiser(name.lower(), "squared", options), getattr(torch.optim, name)(tensors, **options)
    for seed in range(20):
        (x, y), weight = data(SIZES, 9, seed=seed), np.arange(9) / 4
        ours(x, y, weight)
        theirs.zero_grad()
        (outputs_and_losses(twin, tensors, x, y, "squared")[1] * torch.tensor(weight)).mean().backward()
        theirs.step()
    close(twin.parameters, twin.flat([tensor.detach().numpy() for tensor in tensors]), 1e-12)
