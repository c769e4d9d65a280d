"""One net at a time in NumPy and float64, which populations are compared with."""

import itertools

import numpy as np
import philox
from scipy.special import expit, log_softmax, softmax

import manyfit as mf


def leaky(z, slope=0.1):
    return np.where(z > 0, z, slope * np.expm1(z))


FUNCTIONS = {  # each with its derivative
    "sigmoid": (expit, lambda z: expit(z) * expit(-z)),
    "bipolar": (lambda z: 2 * expit(z) - 1, lambda z: 2 * expit(z) * expit(-z)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "relu": (lambda z: np.maximum(z, 0), lambda z: z > 0),
    "softsign": (lambda z: z / (1 + abs(z)), lambda z: 1 / (1 + abs(z)) ** 2),
    leaky: (leaky, lambda z: np.where(z > 0, 1, 0.1 * np.exp(z))),
}


def sgd(array, lr=0.001, momentum=0.0, weight_decay=0.0):
    """Like the other optimisers, it changes `array` by each gradient that it is sent, and has PyTorch's defaults."""
    velocity = 0
    while True:
        velocity = momentum * velocity + (yield) + weight_decay * array
        array -= lr * velocity


def adam(array, lr=0.001, weight_decay=0.0):
    mean = square = 0
    for step in itertools.count(1):
        gradient = (yield) + weight_decay * array
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        array -= lr * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)


def rprop(array, lr=0.01):
    last, sizes = 0, lr
    while True:
        gradient = yield
        turn = gradient * last
        sizes = np.clip(sizes * np.select([turn > 0, turn < 0], [1.2, 0.5], 1), 1e-6, 50)
        last = np.where(turn < 0, 0, gradient)
        array -= sizes * np.sign(last)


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
            [np.array(a, float) for a in (w[:out, :fan], b[:out])]
            for w, b, fan, out in zip(weights, biases, widths, widths[1:], strict=False)
        ]
        self.arrays = [array for layer in self.layers for array in layer]
        self.names = [activation] * (len(weights) - 1) + [output_activation or activation]
        self.number, self.gain, self.clamp = number, float(gain), np.inf if clamp is None else clamp

    def flat(self, arrays):
        pads = [
            [(0, n - m) for n, m in zip(*pair, strict=True)]
            for pair in zip(self.shapes, map(np.shape, arrays), strict=True)
        ]
        return np.concatenate([np.pad(a, pad).ravel() for a, pad in zip(arrays, pads, strict=True)])

    @property
    def parameters(self):
        return self.flat(self.arrays)

    def activations(self, x):
        signal, pairs = np.asarray(x, float), []
        for (weight, bias), name in zip(self.layers, self.names, strict=True):
            total = np.clip(signal @ weight.T + bias, -self.clamp, self.clamp)
            if name in ("linear", "softmax"):
                signal = total if name == "linear" else softmax(total, axis=-1)
            else:
                signal = FUNCTIONS[name][0](self.gain * total)
            pairs.append((total, signal))
        return pairs

    def forward(self, x):
        return self.activations(x)[-1][1]

    def row_losses(self, x, y, loss):
        total, output = self.activations(x)[-1]
        if loss == "squared":
            return ((output - y) ** 2).sum(-1) / 2
        if self.names[-1] == "softmax":
            return -(y * log_softmax(total, axis=-1)).sum(-1)
        return (np.logaddexp(0, self.gain * total) - y * (self.gain * total)).sum(-1)

    def loss(self, x, y, loss="squared"):
        return self.row_losses(x, y, loss).mean()

    def gradients(self, x, y, loss="squared"):
        return self.flat(self.backward(x, y, loss, np.ones(len(x))))

    def backward(self, x, y, loss, weight):
        """The gradient of the weighted rows' mean loss, for each of `arrays`."""
        pairs, gradients = self.activations(x), []
        output, signals = pairs[-1][1], [x] + [signal for _, signal in pairs]
        if loss == "squared":
            delta = self.through(self.names[-1], *pairs[-1], output - y)
        else:
            delta = output * y.sum(-1, keepdims=True) - y if self.names[-1] == "softmax" else self.gain * (output - y)
        delta = delta * weight[:, None] / len(x)
        for k in reversed(range(len(pairs))):
            delta = delta * (abs(pairs[k][0]) < self.clamp)
            gradients[:0] = delta.T @ signals[k], delta.sum(axis=0)
            if k:
                delta = self.through(self.names[k - 1], *pairs[k - 1], delta @ self.layers[k][0])
        return gradients

    def through(self, name, total, output, delta):
        """From the gradient of a layer's outputs to that of its sums."""
        if name == "softmax":
            return output * (delta - (delta * output).sum(-1, keepdims=True))
        return delta if name == "linear" else delta * self.gain * FUNCTIONS[name][1](self.gain * total)

    def optimiser(self, name, loss, options):
        """A function that takes one step on a batch."""
        rules = [{"sgd": sgd, "adam": adam, "rprop": rprop}[name](array, **options) for array in self.arrays]
        for rule in rules:
            next(rule)

        def step(x, y, weight):
            for rule, gradient in zip(rules, self.backward(x, y, loss, weight), strict=True):
                rule.send(gradient)

        return step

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
        step = self.optimiser(optimizer, loss, options)
        weight = np.ones(rows) if sample_weight is None else own(sample_weight, n, 1)
        weight, losses = weight / weight.mean(), np.full((2, epochs), np.nan)
        best, status = None, mf.Status.MAX_ITER
        for epoch in range(epochs):
            order = philox.shuffle(seed, 1, n, epoch, rows) if shuffle else np.arange(rows)
            losses[0, epoch] = 0
            for batch in np.split(order, range(batch_size or rows, rows, batch_size or rows)):
                losses[0, epoch] += self.row_losses(x[batch], y[batch], loss) @ weight[batch] / rows
                step(x[batch], y[batch], weight[batch])
            if validation is None:
                continue
            losses[1, epoch] = now = self.loss(*(own(a, n, 2) for a in validation), loss)
            if best is None or now < losses[1, best]:
                best, kept = epoch, [array.copy() for array in self.arrays]
            if epoch - best >= (patience or np.inf) or now > losses[1, best] * (stop_ratio or np.inf):
                status = mf.Status.CONVERGED
                break
        if best is not None:
            for array, values in zip(self.arrays, kept, strict=True):
                array[...] = values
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
