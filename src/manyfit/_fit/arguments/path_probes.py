"""Parameters that lead a model down each of its paths, so that the comparison with its trace sees them all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._expr.in_numpy import evaluate_in_numpy
from ..._trace.checking import uniform
from .predictors import Binding

_CANDIDATES = 1024
_MOST_ROWS = 128


def _candidates(binding: Binding, rows: np.ndarray) -> np.ndarray:
    """Known rows in which some values are swapped: for those of other rows or parameters, or for a threshold."""
    numbers = {binding.numbers[step[1]] for condition in binding.branches for step in condition if step[0] == "number"}
    marks = np.outer(
        sorted(n for n in numbers | {0.0, 1.0} if np.isfinite(n)), [1, 1, -1, 0.5, 0.999, 1.001, 2]
    ).ravel()
    count = rows.shape[1]
    swaps, kinds, picks = (np.resize(uniform(1031 + 2 * k, k), (count, _CANDIDATES)).T for k in range(3))
    base = rows[np.arange(_CANDIDATES) % len(rows) * (np.arange(_CANDIDATES) % 3 > 0)]
    choices = (
        marks[(picks * len(marks)).astype(int)],
        np.zeros_like(base),
        np.take_along_axis(base, (picks * count).astype(int), 1),
        np.take_along_axis(rows, (picks * len(rows)).astype(int), 0),
    )
    shares = np.linspace(0.5 / count, 0.9, _CANDIDATES)[:, None]
    return np.where(swaps < shares, np.choose(np.digitize(kinds, [0.4, 0.5, 0.7]), choices), base)


def rows_for_paths(
    binding: Binding, rows: np.ndarray, held: Sequence[float], limits: Any, reads: list[Any], arrays: list[Any]
) -> np.ndarray:
    """Two for each way in which the conditions can fall, the rarest first. `reads` and `arrays` are at some points."""
    candidates = np.where(np.isnan(held), np.clip(_candidates(binding, rows), *limits), held)
    inputs = [*candidates.T[..., None], *reads]
    outcomes = []
    for condition in binding.branches:
        holds = evaluate_in_numpy(condition, inputs, binding.numbers, arrays) != np.zeros((_CANDIDATES, 1))
        outcomes += [holds.any(1), holds.all(1)]
    _, way, counts = np.unique(np.packbits(outcomes, 0).T, axis=0, return_inverse=True, return_counts=True)
    places = [np.flatnonzero(way.ravel() == k) for k in np.argsort(counts, kind="stable")]
    chosen = dict.fromkeys([*(each[0] for each in places), *(each[len(each) // 2] for each in places)])
    return candidates[list(chosen)[:_MOST_ROWS]]
