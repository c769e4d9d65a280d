"""Restricted Boltzmann machines, beside JAX, PyTorch and scikit-learn.

Each library draws its own random numbers, so the check is that all end with the same reconstruction error, on rows
made from a few noisy prototypes. Ours is timed through whole `fit` calls: the check of the data, the shuffle and the
history are included. The peers get their batches ready-made.
"""

import functools

import numpy as np

import manyfit as mf

from .harness import Row, case, in_turn, jax_on, optional, timed

RATE = 0.05


def prototype_rows(rows, units, density):
    rng = np.random.default_rng(0)
    prototypes = rng.random((min(20, units // 3), units)) < density
    return (prototypes[rng.integers(len(prototypes), size=rows)] ^ (rng.random((rows, units)) < 0.02)).astype("f4")


def first_parameters(data, hidden):
    means = data.mean(axis=0).clip(0.001, 0.999)
    return mf.RBM(data.shape[1], hidden).weights, np.log(means / (1 - means)), np.zeros(hidden, "f4")


def error_of(parameters, data):
    rbm = mf.RBM.from_weights(*(np.asarray(part) for part in parameters), device="cpu")
    return float(np.mean((rbm.reconstruct(data[:1000]) - data[:1000]) ** 2))


def check(name, ours, theirs, start, data):
    errors = [error_of(parameters, data) for parameters in (ours, theirs, start)]
    assert abs(errors[0] - errors[1]) < 0.15 * (errors[2] - errors[1]), f"ours, {name}'s and untrained: {errors}"


def jax_epoch(jax, k):
    """The whole epoch is one compiled scan, and the Gibbs steps are unrolled."""

    def update(parameters, inputs):
        (w, b, c), (v0, key) = parameters, inputs
        keys = jax.random.split(key, 2 * k)
        p = p0 = jax.nn.sigmoid(v0 @ w.T + c)
        for step in range(k):
            h = jax.random.bernoulli(keys[2 * step], p).astype(w.dtype)
            v = jax.random.bernoulli(keys[2 * step + 1], jax.nn.sigmoid(h @ w + b)).astype(w.dtype)
            p = jax.nn.sigmoid(v @ w.T + c)
        rate = RATE / len(v0)
        return (w + rate * (p0.T @ v0 - p.T @ v), b + rate * (v0 - v).sum(0), c + rate * (p0 - p).sum(0)), None

    def epoch(parameters, batches):
        return jax.lax.scan(update, parameters, (batches, jax.random.split(jax.random.key(0), len(batches))))[0]

    return jax.jit(epoch)


def torch_seconds(torch, start, batches, k):
    """An update's time, eager and in a graph of ten, and the parameters after one epoch."""
    (w, b, c), batches = (torch.tensor(part, device="cuda") for part in start), torch.tensor(batches, device="cuda")

    def updates(some):
        for v0 in some:
            p = p0 = torch.addmm(c, v0, w.T).sigmoid_()
            for _ in range(k):
                v = torch.addmm(b, p.bernoulli(), w).sigmoid_().bernoulli()
                p = torch.addmm(c, v, w.T).sigmoid_()
            w.addmm_(p0.T, v0, alpha=RATE / len(v0)).addmm_(p.T, v, alpha=-RATE / len(v0))
            b.add_((v0 - v).sum(0), alpha=RATE / len(v0))
            c.add_((p0 - p).sum(0), alpha=RATE / len(v0))

    def wait(_):
        torch.cuda.synchronize()

    updates(batches)
    trained = [part.cpu().numpy() for part in (w, b, c)]
    eager = timed(lambda: updates(batches[:10]), wait, seconds=0.1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        updates(batches[:10])
    return min(eager, timed(graph.replay, wait, seconds=0.1)) / 10, trained


def divergence_row(name, device, visible, hidden, batch, k, updates, floor):
    if device == "cpu":
        return None
    data = prototype_rows(updates * batch, visible, 0.5)
    start, there, batches = first_parameters(data, hidden), mf.to_device(data, device), data.reshape(updates, batch, -1)
    rbm = mf.RBM.from_weights(*start, device=device)

    def epoch():
        rbm.fit(there, epochs=1, batch_size=batch, k=k, learning_rate=RATE)

    epoch()
    ours, peers = (rbm.weights, rbm.visible_bias, rbm.hidden_bias), {}
    jax, place = jax_on(device)
    if jax:
        run, inputs = jax_epoch(jax, k), jax.device_put((start, batches), place)
        check("JAX", ours, run(*inputs), start, data)
        peers["JAX"] = timed(lambda: run(*inputs), jax.block_until_ready) / updates
    if device == "cuda" and (torch := optional("torch")) and torch.cuda.is_available():
        peers["PyTorch"], trained = torch_seconds(torch, start, batches, k)
        check("PyTorch", ours, trained, start, data)
    work = f"one update of {visible}×{hidden}, batch {batch}, CD-{k}"
    return Row(name, work, timed(epoch) / updates, peers).against("JAX", floor)


@case("rbm-toy")
def toy(device):
    return divergence_row("rbm-toy", device, 6, 3, 1, 1, 6000, 15)


@case("rbm-cd1")
def one_step(device):
    return divergence_row("rbm-cd1", device, 784, 500, 100, 1, 600, 1.5)


@case("rbm-cd25")
def many_steps(device):
    return divergence_row("rbm-cd25", device, 784, 500, 100, 25, 200, 2)


@case("rbm")
def persistent(device):
    """The CPU adds only the units that are on, so beside data as sparse as MNIST there are two harder kinds."""
    networks = optional("sklearn.neural_network")
    for name, density in [("rbm", 0.12), ("rbm-dense", 0.5), ("rbm-grey", 0.5)] if device == "cpu" else []:
        data, peers = prototype_rows(5000, 784, density), {}
        if name == "rbm-grey":
            data = 0.8 * data + 0.2 * np.random.default_rng(1).random(data.shape, "f4")

        def ours(data=data):
            rbm = mf.RBM(784, 256, device=device)
            rbm.fit(data, epochs=1, batch_size=10, learning_rate=RATE, persistent=True)
            return rbm.weights, rbm.visible_bias, rbm.hidden_bias

        def theirs(data=data):
            rbm = networks.BernoulliRBM(256, learning_rate=RATE, batch_size=10, n_iter=1, random_state=0).fit(data)
            return rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_

        if networks:
            check("scikit-learn", ours(), theirs(), first_parameters(data, 256), data)
            peers["scikit-learn"] = timed(theirs)
        work = f"784×256, batch 10, 5,000 rows, persistent, {np.mean(data > 0):.0%} of values not zero"
        yield Row(name, work, timed(ours, seconds=1), peers).against("scikit-learn", 3)


@case("rbm-gibbs")
def one_gibbs_step(device):
    """With the same attributes and generator, both estimators draw the same states."""
    networks = optional("sklearn.neural_network")
    for rows in (1, 100) if device == "cpu" and networks else ():
        data = prototype_rows(100, 784, 0.12).astype(float)
        theirs, ours = (
            networks.BernoulliRBM(n_iter=1, random_state=0).fit(data),
            optional("manyfit.sklearn").BernoulliRBM(),
        )
        vars(ours).update(vars(theirs))
        steps = [functools.partial(rbm.gibbs, data[:rows] > 0) for rbm in (ours, theirs)]
        np.testing.assert_array_equal(*(step() for step in steps))
        work = f"`BernoulliRBM.gibbs`, 784×256, {rows} row{'s' * (rows > 1)}"
        seconds, theirs = in_turn(*steps)
        yield Row(f"rbm-gibbs-{rows}", work, seconds, {"scikit-learn": theirs}).against("scikit-learn", 1)
