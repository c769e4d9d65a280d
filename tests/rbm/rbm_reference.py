"""Machines in plain float64 NumPy, one update after another, with the documented random stream."""

import itertools

import numpy as np
import philox
from scipy.special import expit, logsumexp

TRAIN_VISIBLE, TRAIN_HIDDEN, ORDER, SAMPLE_VISIBLE, SAMPLE_HIDDEN = range(5)


def draw(chances, seed, stream, machine, step):
    rows, units = chances.shape
    blocks = np.arange(rows * -(-units // 4)).reshape(rows, -1)
    return (philox.uniforms(seed, stream, machine, step, blocks).reshape(rows, -1)[:, :units] < chances).astype(float)


def all_states(units):
    return np.array(list(itertools.product((0.0, 1.0), repeat=units)))


def random_parameters(visible, hidden, lead=(), scale=0.5, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(0, scale, (*lead, *shape)) for shape in [(hidden, visible), (visible,), (hidden,)]]


class Reference:
    def __init__(self, weights, visible_bias, hidden_bias, machine=0):
        self.w, self.b, self.c = (np.array(part, float) for part in (weights, visible_bias, hidden_bias))
        self.machine = machine

    def up(self, v):
        return expit(v @ self.w.T + self.c)

    def down(self, h):
        return expit(h @ self.w + self.b)

    def free_energy(self, v):
        return -v @ self.b - np.logaddexp(0, v @ self.w.T + self.c).sum(axis=-1)

    def log_z(self):
        if len(self.c) < len(self.b):
            return Reference(self.w.T, self.c, self.b).log_z()
        return logsumexp(-self.free_energy(all_states(len(self.b))))

    def sample(self, n, steps, given=np.nan, seed=0, start=None):
        h = np.zeros((n, len(self.c)))
        for step in range(steps + 1):
            chances = self.down(h) if step or start is None else np.broadcast_to(start, (n, len(self.b)))
            v = np.where(np.isnan(given), draw(chances, seed, SAMPLE_VISIBLE, self.machine, step), given)
            h = draw(self.up(v), seed, SAMPLE_HIDDEN, self.machine, step)
        return v

    def fit(
        self, data, *, epochs, batch_size, k=1, learning_rate=0.05, persistent=False, centered=False, momentum=0.0,
        weight_decay=0.0, shuffle=True, seed=0,
    ):  # fmt: skip
        """Returns the reconstruction error of each epoch."""
        step, errors, velocities = 0, [], [0, 0, 0]
        chains = np.zeros((batch_size, len(self.c)))
        mu, lam = (data.mean(axis=0), np.full(len(self.c), 0.5)) if centered else (0 * self.b, 0 * self.c)
        for epoch in range(epochs):
            rate = learning_rate(epoch) if callable(learning_rate) else learning_rate
            rows, misses = data[philox.shuffle(seed, ORDER, 0, epoch, len(data))] if shuffle else data, []
            for number, first in enumerate(range(0, len(data), batch_size)):
                v0 = rows[first : first + batch_size]
                p0, n = self.up(v0), len(v0)
                h = draw(p0, seed, TRAIN_HIDDEN, self.machine, step)
                if not persistent or number % 8 == 0:
                    misses.append(v0 - self.down(h))
                h = chains[:n] if persistent else h
                for s in range(1, k + 1):
                    vk = draw(self.down(h), seed, TRAIN_VISIBLE, self.machine, step + s)
                    pk = self.up(vk)
                    h = draw(pk, seed, TRAIN_HIDDEN, self.machine, step + s)
                chains[:n] = h
                step += k + 1
                if centered:
                    lam = lam + 0.01 * (p0.mean(axis=0) - lam)
                dw = ((p0 - lam).T @ (v0 - mu) - (pk - lam).T @ (vk - mu)) / n
                changes = dw - weight_decay * self.w, (v0 - vk).mean(0) - lam @ dw, (p0 - pk).mean(0) - dw @ mu
                velocities = [momentum * old + rate * new for old, new in zip(velocities, changes, strict=True)]
                self.w, self.b, self.c = (a + b for a, b in zip((self.w, self.b, self.c), velocities, strict=True))
            errors.append(np.mean(np.concatenate(misses) ** 2))
        return np.array(errors)
