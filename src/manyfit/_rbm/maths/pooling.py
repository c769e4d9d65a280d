"""One estimate of log Z from several runs of annealing, each of which may reach only some of the modes.

The states are divided into cells, one for each mode. Every run estimates every cell's share of Z without bias, but in
practice far too low where it seldom arrives. So each cell is taken from one run. Half of the chains choose the run for
the other half, and the other way round, since the largest of several noisy estimates would be too large.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SIGNIFICANT = 3  # standard errors


class Estimate(NamedTuple):
    value: float
    stderr: float

    @staticmethod
    def of(log_weights: np.ndarray) -> Estimate:
        """The logarithm of the mean weight, and its standard error to first order."""
        weights = np.exp(log_weights - log_weights.max())
        mean = weights.mean()
        return Estimate(log_weights.max() + np.log(mean), weights.std(ddof=1) / (mean * np.sqrt(len(weights))))

    def exceeds(self, other: Estimate) -> bool:
        return bool(self.value - other.value > SIGNIFICANT * np.hypot(self.stderr, other.stderr))


def pooled(log_weights: Sequence[np.ndarray], cells: Sequence[np.ndarray]) -> Estimate:
    """From each run's chains and the cells where they ended. The first run stands unless the others improve on it."""
    largest, count = max(each.max() for each in log_weights), 1 + max(each.max() for each in cells)
    weights = [np.exp(each - largest) for each in log_weights]
    tables = [each[:, None] * (ends[:, None] == np.arange(count)) for each, ends in zip(weights, cells, strict=True)]
    best = first = Estimate.of(log_weights[0])
    for favours_first in (True, False):
        owners = np.array([_owners([table[half::2] for table in tables], favours_first) for half in (1, 0)])
        kept = [
            each * (owners[np.arange(len(each)) % 2, ends] == run)
            for run, (each, ends) in enumerate(zip(weights, cells, strict=True))
        ]
        if total := sum(each.mean() for each in kept):
            stderr = np.sqrt(sum((each / total).var(ddof=1) / len(each) for each in kept))
            other = Estimate(largest + np.log(total), stderr)
            if other.exceeds(best) or (other.stderr < best.stderr / 2 and not best.exceeds(other)):
                best = other
    return first if first.exceeds(best) else best


def _owners(tables: Sequence[np.ndarray], favours_first: bool) -> np.ndarray:
    """For each cell, the run that is sure of most mass in it. A table has each chain's weight in its cell's column."""
    means = np.array([table.mean(axis=0) for table in tables])
    doubts = SIGNIFICANT * np.array([table.std(axis=0) / np.sqrt(len(table)) for table in tables])
    sure = np.maximum(means - doubts, means / 100)  # a few chains count for more than none
    if favours_first:
        sure[0] = means[0] + doubts[0]
    return sure.argmax(axis=0)
