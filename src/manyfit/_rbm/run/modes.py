"""Finding a machine's modes, as the fixed points of its mean field.

A mode is a product distribution with visible means m and hidden means μ = p(h|m). Its `bound`, the entropy of m less
F(m), is never above log Z, and is close to the logarithm of the mode's own share of Z if the mode is narrow.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._arrays import Call, View, to_numpy
from ..._backends import Device
from ..._planning import overridable
from ..kernels.mapping import Output
from .mapping import Rows
from .state import Mirrored, State

_MOST_ROWS = 16_384  # of the data, among which starts are picked
_SKETCH = 32  # random directions, along which rows are told apart
_SETTLED = 1e-3  # the change of a mean
_SAME = 16  # nats of symmetric divergence, within which a Gibbs chain passes freely


class Modes(NamedTuple):
    """Of one machine, with a leading axis of modes."""

    means: np.ndarray  # of the visible units
    logits: np.ndarray  # of the visible units, one step on
    bounds: np.ndarray

    @staticmethod
    def at(state: State, machine: int, means: np.ndarray) -> Modes:
        weights, visible_bias, hidden_bias = (part[machine].astype(float) for part in state.parts())
        logits = _sigmoid(means @ weights.T + hidden_bias) @ weights + visible_bias
        means, entropies = _sigmoid(logits), _softplus(logits)
        entropies -= means * logits
        hidden_share = _softplus(means @ weights.T + hidden_bias).sum(axis=1)
        return Modes(means, logits, entropies.sum(axis=1) + means @ visible_bias + hidden_share)

    def only(self, which: np.ndarray | slice) -> Modes:
        return Modes(*(part[which] for part in self))

    def joined(self, others: Modes) -> Modes:
        return Modes(*map(np.concatenate, zip(self, others, strict=True)))

    def beside(self, known: Modes | None = None) -> Modes:
        """One of each that is not `known`, from the highest bound down."""
        ranked = self.only(np.argsort(-self.bounds, kind="stable"))
        every = ranked if known is None else known.joined(ranked)
        products = every.means @ every.logits.T
        excess = products.diagonal()[:, None] - products
        is_apart, first, kept = excess + excess.T >= _SAME, len(products) - len(ranked.bounds), []
        is_left = is_apart[:first, first:].all(axis=0)
        while is_left.any():
            kept.append(mode := is_left.argmax())
            is_left &= is_apart[first + mode, first:]
        return ranked.only(np.array(kept, int))

    def nearest(self, states: np.ndarray) -> np.ndarray:
        """For each visible state, the mode that gives it most mass."""
        return (states @ self.logits.T + (self.bounds - _softplus(self.logits).sum(axis=1))).argmax(axis=-1)


def _softplus(totals: np.ndarray) -> np.ndarray:
    return np.maximum(totals, 0) + np.log1p(np.exp(-np.abs(totals)))


def _sigmoid(totals: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(totals / 2)) / 2


def climb(state: State, device: Device, starts: np.ndarray, steps: int) -> np.ndarray:
    """(machines, starts, visible) means, after at most `steps` reconstructions, each of which raises the bound."""
    means = np.clip(starts, 1e-6, 1 - 1e-6, dtype=state.type)  # grey throughout, so that one kernel serves
    is_settled = np.zeros(len(means), bool)  # such a machine stays, so that it does not depend on the others
    for step in range(steps):
        before, rows = means, Rows(state, Call(means, device), View.of(means), (*state.lead, means.shape[1]), "v")
        means = rows.map(Output.RECONSTRUCTION)
        means = np.fmin(means.reshape(before.shape), 1 - 1e-6)  # also where a machine diverged, and gives NaN
        means[is_settled] = before[is_settled]
        if step % 4 == 3 and (is_settled := np.abs(means - before).max(axis=(1, 2)) < _SETTLED).all():
            break
    return means


@overridable
def random_starts(state: State, count: int, random: np.random.Generator) -> np.ndarray:
    """What the visible units make of random hidden states, from nearly all off to nearly all on."""
    weights, visible_bias, _ = state.parts()
    hidden = random.random((count, state.hidden)) < np.linspace(0, 1, count)[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(_sigmoid(hidden.astype(state.type) @ weights + visible_bias[:, None]))


def starts_beside(modes: Modes, state: State, machine: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Some of the better modes, each pushed along one hidden unit's weights so far that the unit turns over.

    Where groups of units have modes of their own, this changes one group and leaves the others.
    """
    weights, _, hidden_bias = (part[machine] for part in state.parts())
    chances = np.exp((modes.bounds - modes.bounds.max()) / 2)
    parents = modes.only(random.choice(len(chances), count, p=chances / chances.sum()))
    units = np.resize(random.permutation(state.hidden), count)
    pushes = weights[units].astype(float)
    pushes[(parents.means * pushes).sum(axis=1) + hidden_bias[units] > 0] *= -1
    reach = np.abs(parents.logits * pushes).sum(axis=1) / np.maximum((pushes**2).sum(axis=1), 1e-30)
    return _sigmoid(parents.logits + (random.uniform(1.5, 4, count) * reach)[:, None] * pushes)


def starts_among(rows: Rows, state: State, count: int, random: np.random.Generator) -> np.ndarray:
    """(machines, up to count, visible): each machine's likeliest rows, and others that lie far apart."""
    sets = rows.numpy()
    every = np.broadcast_to(sets, (state.machines, *sets.shape[1:]))
    if sets.shape[1] <= count:
        return every.astype(state.type)
    energies = to_numpy(rows.map(Output.FREE_ENERGY)).reshape(state.machines, -1)
    likeliest = np.argpartition(energies, count // 8, axis=1)[:, : count // 8]
    pool = random.choice(sets.shape[1], min(sets.shape[1], _MOST_ROWS), replace=False)
    directions = random.standard_normal((state.visible, _SKETCH), np.float32)
    apart = [pool[_far_apart(each[pool].astype(np.float32) @ directions, count - count // 8)] for each in sets]
    picks = np.concatenate([likeliest, np.broadcast_to(apart, (state.machines, len(apart[0])))], axis=1)
    return every[np.arange(state.machines)[:, None], picks].astype(state.type)


def _far_apart(points: np.ndarray, count: int) -> list[int]:
    """Each is the farthest from those before it, so that a rare kind of row is picked as surely as a common one."""
    picks, distances, squares = [0], np.full(len(points), np.inf, points.dtype), (points**2).sum(axis=1)
    while len(picks) < count:
        np.minimum(distances, squares + squares[picks[-1]] - 2 * (points @ points[picks[-1]]), out=distances)
        picks.append(int(distances.argmax()))
    return picks


def paths_from(state: State, machines: np.ndarray, means: np.ndarray) -> tuple[State, np.ndarray, np.ndarray]:
    """For modes of `machines`: what `anneal` takes as a machine and its base's biases, and a shift of log Z.

    Minus the energy is (h - μ)ᵀW(v - m) + (b + Wᵀμ)·v + (c + Wm)·h - μᵀWm. Only the first term is annealed, so the mode
    stays where it is from start to end, and no chain has a barrier to cross.
    """
    matrices, hidden = state.parameters.numpy()[machines], state.hidden
    base, shifts = np.empty((len(means), state.visible + hidden), state.type), np.empty(len(means))
    for path, (matrix, mean) in enumerate(zip(matrices, means, strict=True)):
        weights, visible_bias, hidden_bias = matrix[:-1, :hidden], matrix[:-1, hidden], matrix[-1, :hidden]
        up = mean @ weights
        chances = _sigmoid(hidden_bias + up)
        down = weights @ chances
        base[path] = np.concatenate([visible_bias + down, hidden_bias + up])
        visible_bias[:], hidden_bias[:], matrix[-1, hidden] = -down, -up, chances @ up
        shifts[path] = -matrix[-1, hidden]
    return State(state.visible, hidden, len(means), state.type, Mirrored(matrices)), base, shifts
