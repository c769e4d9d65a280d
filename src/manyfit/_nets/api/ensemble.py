"""A population as one model of a table: scaled columns, held-out rows, and the members' mean and spread.

The scikit-learn estimators and the command line are both built on it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.checks import checked_real, checked_seed, real_array
from ..._backends import Device
from ..._sizes import spans
from ..._status import Status
from ..._store import Stored
from ..arguments.arrays import sample_weights
from ..results import saving
from ..results.history import History
from .population import Population

KIND = "table_ensemble"
_OUTPUTS_AT_ONCE = 2**22


class NoMemberLeft(ValueError):
    """Every net diverged."""


def _unit(magnitudes: np.ndarray) -> np.ndarray:
    """Powers of two, in which sums and squares of such numbers neither overflow nor vanish, and round as they would."""
    return np.ldexp(1.0, np.frexp(magnitudes)[1] - 1)


class Scale(NamedTuple):
    centre: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(table: np.ndarray, weights: np.ndarray | None = None) -> Scale:
        """A column that is constant, to rounding, has no spread."""
        unit = _unit(np.abs(table).max(axis=0))
        first = table[0] / unit
        offsets = table / unit - first
        mean = np.average(offsets, 0, weights)
        centre, spread = unit * (first + mean), unit * np.sqrt(np.average((offsets - mean) ** 2, 0, weights))
        return Scale(centre, np.where(spread > 1e-14 * np.abs(centre), spread, 0))

    @staticmethod
    def none(columns: int) -> Scale:
        return Scale(np.zeros(columns), np.ones(columns))

    def applied(self, table: np.ndarray) -> np.ndarray:
        return (table - self.centre) / self.divisor

    @property
    def divisor(self) -> np.ndarray:
        """It turns a constant column into zeros, whatever that holds later: nets learn nothing about it."""
        return np.where(self.spread > 0, self.spread, np.inf)


@dataclass(frozen=True)
class Ensemble:
    nets: Population
    inputs: Scale
    targets: Scale

    def members(self, x: np.ndarray) -> np.ndarray:
        """Every member's prediction, `(members, rows, outputs)`, in the targets' units."""
        return self.nets.forward(self.inputs.applied(x)) * self.targets.spread + self.targets.centre

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean over the members, and their standard deviation."""
        mean, spread = np.empty((2, len(x), len(self.targets.centre)))
        at_once = max(1, _OUTPUTS_AT_ONCE // (len(self.nets) * mean.shape[1]))
        unit = _unit(np.maximum(np.abs(self.targets.centre), self.targets.spread))
        for first, stop in spans(len(x), at_once):
            members = self.members(x[first:stop]) / unit
            mean[first:stop], spread[first:stop] = members.mean(axis=0), members.std(axis=0)
        varies = self.targets.spread > 0  # a mean of equal numbers may be rounded
        return np.where(varies, mean * unit, self.targets.centre), spread * unit * varies

    def unscaled(self) -> Population:
        """The same nets in float64, with the scales folded into their first and last layers."""
        weights = [np.array(layer, np.float64) for layer in self.nets.weights]
        biases = [np.array(layer, np.float64) for layer in self.nets.biases]
        weights[0] /= self.inputs.divisor
        biases[0] -= weights[0] @ self.inputs.centre
        weights[-1] *= self.targets.spread[:, None]
        biases[-1] = biases[-1] * self.targets.spread + self.targets.centre
        design = self.nets._members.design
        activations = {"activation": design.hidden.name, "output_activation": design.output.name}
        device = self.nets.device if self.nets._members.device._target.has_float64 else "cpu"
        return Population.from_weights(weights, biases, **activations, dtype="float64", device=device)  # type: ignore[arg-type]

    def to_stored(self, names: Mapping[str, Any]) -> Stored:
        _, settings, arrays, _ = saving.to_stored(self.nets._members.snapshot())
        scales = {"input_scale": np.stack(self.inputs), "target_scale": np.stack(self.targets)}
        return Stored(KIND, {**settings, **names}, {**arrays, **scales})

    @staticmethod
    def from_stored(stored: Stored, device: Device | None) -> Ensemble:
        snapshot = saving.from_stored(stored, None)
        inputs, targets = stored.arrays["input_scale"], stored.arrays["target_scale"]
        if (inputs.shape, targets.shape) != ((2, snapshot.design.sizes[0]), (2, snapshot.design.sizes[-1])):
            raise ValueError("its scales do not suit its layers")
        return Ensemble(Population._of(snapshot, device), Scale(*inputs), Scale(*targets))


def train_ensemble(
    x: np.ndarray,
    y: np.ndarray,
    *,
    classifies: bool,
    hidden: Sequence[Any],
    size: int,
    activation: Any,
    bootstrap: bool,
    validation_fraction: float,
    patience: int | None,
    seed: int,
    dtype: Any,
    device: str | Device | None,
    sample_weight: Any = None,
    **training: Any,
) -> tuple[Ensemble, History]:
    """`x` and `y` are float64 matrices, `y` one-hot if it `classifies`. Members that diverge are left out."""
    random = np.random.default_rng(checked_seed(seed))
    if checked_real(validation_fraction, "validation_fraction") >= 1:
        raise ValueError(f"validation_fraction is {validation_fraction}; use a share of the rows below 1.")
    weights = None
    if sample_weight is not None:
        if (weights := real_array(sample_weight, "sample_weight")).shape not in ((), (len(x),)):
            raise ValueError(f"sample_weight has shape {weights.shape}; it must be ({len(x)},), with one for each row.")
        weights = sample_weights(np.broadcast_to(weights, len(x)), 1, len(x), np.dtype(float))[0]
        x, y, weights = (each[weights > 0] for each in (x, y, weights))
    inputs, targets = Scale.of(x, weights), Scale.none(y.shape[1]) if classifies else Scale.of(y, weights)
    output, loss = ("softmax", "cross_entropy") if classifies else ("linear", "squared")
    nets = Population(
        [x.shape[1], *hidden, y.shape[1]], size, activation=activation, output_activation=output, seed=seed,
        dtype=dtype, device=device,
    )  # fmt: skip
    x, y = (scale.applied(table).astype(nets._members.design.dtype) for scale, table in ((inputs, x), (targets, y)))

    is_held_out = _held_out(y.argmax(axis=1) if classifies else np.zeros(len(y), int), validation_fraction, random)
    if is_held_out.any():
        validation = [each[is_held_out] for each in (x, y, weights) if each is not None]
        training |= {"validation": validation, "patience": patience}
        x, y, weights = x[~is_held_out], y[~is_held_out], None if weights is None else weights[~is_held_out]
    if bootstrap:
        counts = random.multinomial(len(x), np.full(len(x), 1 / len(x)), len(nets))
        weights = counts if weights is None else counts * weights
    history = nets.fit(x, y, loss=loss, sample_weight=weights, seed=seed, **training)
    is_sound = history.status != Status.NOT_FINITE
    if not is_sound.any():
        raise NoMemberLeft("every net diverged. Lower the learning rate.")
    return Ensemble(nets if is_sound.all() else nets[is_sound], inputs, targets), history


def _held_out(classes: np.ndarray, fraction: float, random: np.random.Generator) -> np.ndarray:
    """That share of each class, rounded up, but never a class's last row."""
    is_held_out = np.zeros(len(classes), bool)
    for each in np.unique(classes):
        rows = np.flatnonzero(classes == each)
        is_held_out[random.permutation(rows)[: min(math.ceil(fraction * len(rows)), len(rows) - 1)]] = True
    return is_held_out
