"""Populations of sigmoid networks: forward passes and training."""

import functools
import itertools
import warnings

import numpy as np

import manyfit as mf

from .harness import Row, case, finished, jax_on, optional, read_rate, timed

DEEP, TINY, CLASSIC = (16, 32, 32, 4), (4, 8, 1), (30, 10, 1)
RATE, MOMENTUM = 0.05, 0.5


def named(nets, sizes):
    return f"{nets:,} net{'s' * (nets > 1)} {'-'.join(map(str, sizes))}"


def random(*shape):
    return np.random.default_rng(len(shape) + shape[-1]).random(shape, np.float32)


def layers_of(nets):
    """As the peers like them: `x @ weights + biases`."""
    return [
        (np.ascontiguousarray(w.transpose(0, 2, 1)), b[:, None].copy())
        for w, b in zip(nets.weights, nets.biases, strict=True)
    ]


def numpy_forward(layers, x):
    for weights, biases in layers:
        x = x @ weights
        x += biases
        np.exp(np.negative(x, out=x), out=x)
        x += 1
        np.reciprocal(x, out=x)
    return x


def jax_forward(jax, layers, x):
    for weights, biases in layers:
        x = jax.nn.sigmoid(x @ weights + biases)
    return x


def torch_forward_seconds(layers, x):
    """The faster of eager and graphed."""
    torch = optional("torch")
    if torch is None or not torch.cuda.is_available():
        return {}
    layers, x = [[torch.tensor(a, device="cuda") for a in layer] for layer in layers], torch.tensor(x, device="cuda")

    def forward():
        signal = x
        for weights, biases in layers:
            signal = torch.baddbmm(biases, signal, weights).sigmoid_()

    eager, graph = timed(forward, lambda _: torch.cuda.synchronize(), seconds=0.1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward()
    return {"PyTorch": min(eager, timed(graph.replay, lambda _: torch.cuda.synchronize(), seconds=0.1))}


def forward_row(name, device, size, sizes, rows):
    nets, x = mf.Population(sizes, size, init_scale=0.5, device=device), random(size, rows, sizes[0])
    layers, there, some = layers_of(nets), mf.to_device(x, device), slice(None, None, size // 61)
    expected = numpy_forward([(w[some].astype(float), b[some]) for w, b in layers], x[some])
    np.testing.assert_allclose(np.asarray(nets.forward(there))[some], expected, atol=2e-6, equal_nan=False)
    row = Row(
        name, f"{named(size, sizes)}, {rows:,} row{'s' * (rows > 1)} each", timed(lambda: nets.forward(there), finished)
    )
    row.count, row.unit = size * rows, "rows"
    if rate := read_rate(device):
        row.limit = (x.nbytes + sum(a.nbytes for layer in layers for a in layer) + size * rows * sizes[-1] * 4) / rate
    jax, place = jax_on(device)
    if jax:
        placed, forward = jax.device_put((layers, x), place), jax.jit(lambda layers, x: jax_forward(jax, layers, x))
        np.testing.assert_allclose(np.asarray(forward(*placed)[some]), expected, atol=2e-3)  # it uses tf32
        row.peers["JAX"] = timed(lambda: forward(*placed), jax.block_until_ready)
    if device == "cpu":
        row.peers["NumPy"] = timed(lambda: numpy_forward(layers, x))
    elif device.startswith("cuda"):
        row.peers |= torch_forward_seconds(layers, x)
    return row


@case("forward-1")
def forward_1(device):
    return device != "cpu" and forward_row("forward-1", device, 65_536, DEEP, 1).against("JAX", 1)


@case("forward-1024")
def forward_1024(device):
    return device != "cpu" and forward_row("forward-1024", device, 4096, DEEP, 1024).against("JAX", 1.5)


@case("forward-tiny")
def forward_tiny(device):
    return device != "cpu" and forward_row("forward-tiny", device, 262_144, TINY, 256).against("JAX", 2.5)


@case("forward-64")
def forward_64(device):
    return device == "cpu" and forward_row("forward-64", device, 4096, DEEP, 64).against("NumPy", 2.5)


def jax_trainer(jax, batch, epochs):
    """SGD with momentum over the rows in their given order, which spares JAX the shuffling that we do."""

    def loss(layers, x, y):
        return ((jax_forward(jax, layers, x) - y) ** 2).sum() / (2 * batch)

    def train_one(layers, x, y):
        def step(state, rows):
            velocity = jax.tree.map(lambda v, g: MOMENTUM * v - RATE * g, state[1], jax.grad(loss)(state[0], *rows))
            return (jax.tree.map(jax.numpy.add, state[0], velocity), velocity), None

        batches = x.reshape(-1, batch, x.shape[1]), y.reshape(-1, batch, y.shape[1])
        start = layers, jax.tree.map(jax.numpy.zeros_like, layers)
        return jax.lax.fori_loop(0, epochs, lambda _, state: jax.lax.scan(step, state, batches)[0], start)[0]

    return jax.jit(jax.vmap(train_one, (0, None, None)))


def numpy_training(layers, x, y, batch, epochs):
    """Net 0 in float64."""
    layers = [[a[0].astype(float) for a in layer] for layer in layers]
    velocities = [[np.zeros_like(a) for a in layer] for layer in layers]
    for _, first in itertools.product(range(epochs), range(0, len(x), batch)):
        signals = list(
            itertools.accumulate(layers, lambda s, layer: numpy_forward([layer], s), initial=x[first : first + batch])
        )
        error = (signals[-1] - y[first : first + batch]) / batch
        for k in reversed(range(len(layers))):
            delta = error * signals[k + 1] * (1 - signals[k + 1])
            error = delta @ layers[k][0].T
            for array, velocity, gradient in zip(
                layers[k], velocities[k], (signals[k].T @ delta, delta.sum(0)), strict=True
            ):
                velocity[:] = MOMENTUM * velocity - RATE * gradient
                array += velocity
    return layers


def sklearn_seconds(sizes, x, y, batch, epochs):
    """For one net. A tenth of the epochs is timed, since every epoch costs the same."""
    networks, few = optional("sklearn.neural_network"), max(1, epochs // 10)
    if networks is None:
        return None
    model = networks.MLPRegressor(
        hidden_layer_sizes=sizes[1:-1], activation="logistic", solver="sgd", alpha=0, batch_size=batch, max_iter=few,
        learning_rate_init=RATE, momentum=MOMENTUM, nesterovs_momentum=False, n_iter_no_change=few + 1,
    )  # fmt: skip
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return timed(lambda: model.fit(x, y.squeeze())) * epochs / few


def training_row(name, device, size, sizes, batch, rows, epochs):
    nets, x, y = (
        mf.Population(sizes, size, init_scale=0.5, device=device),
        random(rows, sizes[0]),
        random(rows, sizes[-1]),
    )
    layers, there = layers_of(nets), (mf.to_device(x, device), mf.to_device(y, device))
    options = {"epochs": epochs, "batch_size": batch, "optimizer": "sgd", "learning_rate": RATE, "momentum": MOMENTUM}
    expected = numpy_training(layers, x, y, batch, epochs)[0][0]
    nets.fit(*there, shuffle=False, **options)
    np.testing.assert_allclose(nets.weights[0][0].T, expected, atol=1e-3, equal_nan=False)
    work = f"{named(size, sizes)}, batch {batch}, momentum, {rows:,} rows, {epochs} epochs"
    row = Row(name, work, timed(lambda: nets.fit(*there, **options)), count=size * rows * epochs, unit="rows")
    jax, place = jax_on(device)
    if jax:
        placed, train = jax.device_put((layers, x, y), place), jax_trainer(jax, batch, epochs)
        np.testing.assert_allclose(np.asarray(train(*placed)[0][0][0]), expected, atol=2e-2)
        row.peers["JAX"] = timed(lambda: train(*placed), jax.block_until_ready, least=1 if device == "cpu" else 3)
    if device == "cpu" and (seconds := sklearn_seconds(sizes, x, y, batch, epochs)):
        row.peers["scikit-learn"] = seconds * size
    return row


@case("train-online")
def train_online(device):
    if device == "cpu":
        return training_row("train-online", device, 256, CLASSIC, 1, 250, 100).against("scikit-learn", 1000)
    return training_row("train-online", device, 4096, CLASSIC, 1, 256, 20).against("JAX", 15)


@case("train-batch")
def train_batch(device):
    row = training_row("train-batch", device, 64 if device == "cpu" else 4096, DEEP, 32, 1024, 10)
    return row if device == "cpu" else row.against("JAX", 2)


@case("train-one")
def train_one(device):
    return device == "cpu" and training_row("train-one", device, 1, CLASSIC, 1, 250, 100)


def swing_up(xp):
    """The cart-pole of Gaier and Ha's "Weight agnostic neural networks" (2019), in NumPy's or JAX's words."""

    def observe(state):
        x, speed, angle, spin = state
        return xp.stack([x, speed, xp.cos(angle), xp.sin(angle), spin])

    def step(state, action):
        x, speed, angle, spin = state
        force, s, c = 10 * action[0] - 0.1 * speed, xp.sin(angle), xp.cos(angle)
        push = (-0.6 * spin**2 * s + 14.73 * s * c + 4 * force) / (4 - 1.5 * c**2)
        turn = (-0.9 * spin**2 * s * c + 58.92 * s + 6 * force * c) / (2.4 - 0.9 * c**2)
        x, speed, angle, spin = x + 0.01 * speed, speed + 0.01 * push, angle + 0.01 * spin, spin + 0.01 * turn
        # The track has no end, so that neither side gains from episodes that end early.
        return xp.stack([x, speed, angle, spin]), (xp.cos(angle) + 1) / 2 * xp.cos(x * 0.65), abs(x) > 1e6

    return step, observe


def jax_rollout(jax, steps, unroll, as_products):
    (step, observe), product = swing_up(jax.numpy), functools.partial(jax.numpy.matmul, precision="highest")

    def episode(layers, state):
        def advance(carried, _):
            state, total, goes_on = carried
            signal = observe(jax.numpy.stack(state))
            for weights, biases in layers:
                sums = product(signal, weights) if as_products else (signal[:, None] * weights).sum(axis=0)
                signal = jax.numpy.tanh(sums + biases[0])
            state, reward, done = step(state, signal)
            return (tuple(state), total + reward * goes_on, goes_on & ~done), None

        return jax.lax.scan(advance, (tuple(state), np.float32(0), True), length=steps, unroll=unroll)[0][1]

    return jax.jit(jax.vmap(jax.vmap(episode, (None, 0)), (0, None)))


@case("episodes")
def episodes(device):
    """JAX is a scan over the steps, in the fastest of four forms. Episodes are chaotic, so most must agree, not all."""
    count, floor = (256, 2) if device == "cpu" else (16_384, 2.5)
    nets = mf.Population([5, 16, 1], count, activation="tanh", device=device)
    starts = np.random.default_rng(0).normal([0, 0, np.pi, 0], 0.2, (16, 4)).astype(np.float32)
    (step, observe), (jax, place), peers = swing_up(np), jax_on(device), {}
    on_device = starts if device == "cpu" else mf.to_device(starts, device)

    def ours(steps=1000):
        return nets.rollout(step, on_device, steps=steps, observe=observe, progress=False)

    state, expected = np.repeat(starts.T[:, None], 8, axis=1), 0
    for _ in range(100):
        action = nets.forward(observe(state).transpose(1, 2, 0), which=range(8))
        state, reward, _ = step(state, action.transpose(2, 0, 1))
        expected += reward
    np.testing.assert_allclose(np.asarray(ours(100))[:8], expected, atol=2e-3)
    if jax:
        given, times = jax.device_put((layers_of(nets), starts), place), []
        for unroll, as_products in itertools.product((1, 4), (False, True)):
            theirs = functools.partial(jax_rollout(jax, 1000, unroll, as_products), *given)
            assert np.median(abs(np.asarray(theirs()) - np.asarray(ours()))) < 1
            times.append(timed(theirs, jax.block_until_ready))
        peers["JAX"] = min(times)
    work = f"{named(count, (5, 16, 1))}, tanh; 16 cart-pole swing-ups of 1,000 steps each"
    yield Row("episodes", work, timed(ours, finished), peers, count * 16_000, "steps").against("JAX", floor)
