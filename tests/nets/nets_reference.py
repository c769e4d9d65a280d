"""One net at a time in PyTorch and float64, which populations are compared with."""

import numpy as np
import philox
import pytest

import manyfit as mf

torch = pytest.importorskip("torch")
torch.set_num_threads(1)


def leaky(z, slope=0.1):
    return np.where(z > 0, z, slope * np.expm1(z))


FUNCTIONS = {
    "sigmoid": torch.sigmoid,
    "bipolar": lambda z: 2 / (1 + torch.exp(-z)) - 1,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "softsign": torch.nn.functional.softsign,
    leaky: lambda z: torch.nn.functional.elu(z, 0.1),
}


def close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def twins(sizes, size, device, dtype="float64", **design):
    """A population with random weights and biases, and a Twin of each of its nets."""
    nets = mf.Population(sizes, size, init_scale=design.pop("init_scale", 0.8), dtype=dtype, device=device, **design)
    weights, biases, gains = nets.weights, nets.biases, np.broadcast_to(design.pop("gain", 1.0), size)
    widths = np.stack([np.broadcast_to(width, size) for width in sizes], axis=1)
    return nets, [
        Twin([w[n] for w in weights], [b[n] for b in biases], widths[n], n, gain=gains[n], **design)
        for n in range(size)
    ]


def data(sizes, rows, nets=None, seed=0):
    rng, lead = np.random.default_rng(seed), () if nets is None else (nets,)
    return rng.normal(size=(*lead, rows, sizes[0])), rng.random((*lead, rows, sizes[-1]))


def own(array, net, shared_axes):
    return array if np.ndim(array) == shared_axes else array[net]


class Twin:
    """A narrow net is really narrow here; it is padded only to be compared."""

    def __init__(self, weights, biases, widths, number, gain, activation="sigmoid", output_activation=None, clamp=None):
        self.shapes = [a.shape for pair in zip(weights, biases, strict=True) for a in pair]
        self.layers = [
            [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (w[:out, :fan], b[:out])]
            for w, b, fan, out in zip(weights, biases, widths, widths[1:], strict=False)
        ]
        self.tensors = [tensor for layer in self.layers for tensor in layer]
        self.names = [activation] * (len(weights) - 1) + [output_activation or activation]
        self.number, self.gain, self.clamp = number, float(gain), clamp

    def flat(self, tensors):
        arrays = [tensor.detach().numpy() for tensor in tensors]
        pads = [
            [(0, n - m) for n, m in zip(*pair, strict=True)]
            for pair in zip(self.shapes, map(np.shape, arrays), strict=True)
        ]
        return np.concatenate([np.pad(a, pad).ravel() for a, pad in zip(arrays, pads, strict=True)])

    @property
    def parameters(self):
        return self.flat(self.tensors)

    def activations(self, x):
        signal, pairs = torch.tensor(x, dtype=torch.float64), []
        for (weight, bias), name in zip(self.layers, self.names, strict=True):
            total = signal @ weight.T + bias
            total = total if self.clamp is None else total.clamp(-self.clamp, self.clamp)
            if name in ("linear", "softmax"):
                signal = total if name == "linear" else total.softmax(-1)
            else:
                signal = FUNCTIONS[name](self.gain * total)
            pairs.append((total, signal))
        return pairs

    def forward(self, x):
        return self.activations(x)[-1][1].detach().numpy()

    def row_losses(self, x, y, loss):
        (total, output), wanted = self.activations(x)[-1], torch.tensor(y, dtype=torch.float64)
        if loss == "squared":
            return ((output - wanted) ** 2).sum(-1) / 2
        if self.names[-1] == "softmax":
            return torch.nn.functional.cross_entropy(total, wanted, reduction="none")
        return torch.nn.functional.binary_cross_entropy_with_logits(self.gain * total, wanted, reduction="none").sum(-1)

    def loss(self, x, y, loss="squared"):
        return self.row_losses(x, y, loss).mean().item()

    def gradients(self, x, y, loss="squared"):
        return self.flat(torch.autograd.grad(self.row_losses(x, y, loss).mean(), self.tensors))

    def fit(
        self, x, y, *, epochs, batch_size, optimizer, learning_rate=None, momentum=0.0, weight_decay=0.0,
        loss="squared", sample_weight=None, validation=None, patience=None, stop_ratio=None, shuffle=True, seed=0,
    ):  # fmt: skip
        """Takes the arguments given to the whole population. Returns both losses, the best epoch and the status."""
        n = self.number
        x, y, rows = own(x, n, 2), own(y, n, 2), x.shape[-2]
        options = {} if learning_rate is None else {"lr": own(learning_rate, n, 0)}
        if optimizer != "rprop":
            options["weight_decay"] = own(weight_decay, n, 0)
        if optimizer == "sgd":
            options["momentum"] = own(momentum, n, 0)
        step = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "rprop": torch.optim.Rprop}[optimizer](
            self.tensors, **options
        )
        weight = np.ones(rows) if sample_weight is None else own(sample_weight, n, 1)
        weight, losses = torch.tensor(weight / weight.mean()), np.full((2, epochs), np.nan)
        best, status = None, mf.Status.MAX_ITER
        for epoch in range(epochs):
            order = philox.shuffle(seed, 1, n, epoch, rows) if shuffle else np.arange(rows)
            losses[0, epoch] = 0
            for batch in np.split(order, range(batch_size or rows, rows, batch_size or rows)):
                step.zero_grad()
                each = self.row_losses(x[batch], y[batch], loss) * weight[batch]
                each.mean().backward()
                step.step()
                losses[0, epoch] += each.sum().item() / rows
            if validation is None:
                continue
            losses[1, epoch] = now = self.loss(*(own(a, n, 2) for a in validation), loss)
            if best is None or now < losses[1, best]:
                best, kept = epoch, [tensor.detach().clone() for tensor in self.tensors]
            if epoch - best >= (patience or np.inf) or now > losses[1, best] * (stop_ratio or np.inf):
                status = mf.Status.CONVERGED
                break
        if best is not None:
            for tensor, values in zip(self.tensors, kept, strict=True):
                tensor.data = values
        return *losses, epochs - 1 if best is None else best, status


def check_fit(nets, references, x, y, tolerance=1e-9, **options):
    history = nets.fit(x, y, **options)
    train, validation, best, status = map(
        np.array, zip(*(twin.fit(x, y, **options) for twin in references), strict=True)
    )
    assert (history.best_epoch.tolist(), history.status.tolist()) == (best.tolist(), status.tolist())
    np.testing.assert_allclose(history.train_loss, train, rtol=tolerance)
    np.testing.assert_allclose(history.validation_loss, validation, rtol=tolerance)
    close(nets.parameters, [twin.parameters for twin in references], tolerance)
    return history
