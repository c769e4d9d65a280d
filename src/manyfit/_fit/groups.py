"""`groups=`: from one label per point to one run of points per fit."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._arrays.kinds import NUMPY, is_from, kind_of


@dataclass(frozen=True, eq=False)
class Grouping:
    index: Any  # the sorted labels, as a pandas Index
    edges: np.ndarray  # fit k has the points order[edges[k] : edges[k + 1]]
    order: np.ndarray | None  # None if the points are in that order already
    by_length: np.ndarray  # the fits, shortest first
    bins: list[tuple[int, int, int]]  # runs of `by_length` that share a launch, and the longest fit of each


def _keys(groups: Any, size: int) -> tuple[list[Any], list[Any]]:
    """Each key as something that pandas can factorise, and its name."""
    if is_from(groups, "pandas", "MultiIndex"):
        groups = groups.to_frame(index=False)
    if is_from(groups, "pandas", "DataFrame"):
        given = [column for _, column in groups.items()]
    else:
        given = list(groups) if isinstance(groups, tuple) and groups and np.ndim(groups[0]) else [groups]
    keys = []
    for key in given:
        if kind_of(key) is not NUMPY:
            key = to_numpy(key, "groups")
        elif np.ma.is_masked(key):
            key = np.where(key.mask, None, key.data)
        elif not hasattr(key, "isna"):
            key = np.asarray(key) if isinstance(key, np.ndarray) else np.asarray(key, object)
        if key.shape != (size,):
            raise ValueError(f"groups must hold one label for each of the {size} points, but has shape {key.shape}.")
        keys.append(key.astype(key.dtype.newbyteorder("="), copy=False) if isinstance(key, np.ndarray) else key)
    if not keys:
        raise ValueError("groups has no columns. Pass at least one key.")
    return keys, [getattr(key, "name", None) for key in given]


def number_groups(groups: Any, size: int) -> tuple[Any, np.ndarray]:
    """The sorted labels, and each point's place among them."""
    import pandas as pd

    keys, names = _keys(groups, size)
    levels, codes = [], []
    for key, name in zip(keys, names, strict=True):
        numbers, labels = pd.factorize(key, sort=True)
        if size and numbers.min() < 0:
            raise ValueError(f"groups has no label for point {numbers.argmin()}. Give it one, or drop the point.")
        levels.append(pd.Index(labels, name=name, tupleize_cols=False).infer_objects())
        codes.append(numbers)
    if len(keys) == 1:
        return levels[0], codes[0]
    combined = codes[0]
    for level, numbers in zip(levels[1:], codes[1:], strict=True):
        combined, distinct = pd.factorize(combined * len(level) + numbers, sort=True)
    sample = np.empty(len(distinct), np.intp)
    sample[combined] = np.arange(size)
    return pd.MultiIndex(levels, [numbers[sample] for numbers in codes], names=names), combined


def group_points(groups: Any, size: int) -> Grouping:
    index, numbers = number_groups(groups, size)
    lengths = np.bincount(numbers, minlength=len(index))
    order = None if (numbers[1:] >= numbers[:-1]).all() else _stable_order(numbers, len(index))
    by_length = np.argsort(lengths, kind="stable").astype(np.int32)
    ascending = lengths[by_length]
    cuts = np.unique([0, *np.searchsorted(ascending, 4 ** np.arange(2, 31), side="right")]).tolist()
    bins = [(first, stop, int(ascending[stop - 1])) for first, stop in itertools.pairwise(cuts)]
    return Grouping(index, np.concatenate([[0], np.cumsum(lengths)]), order, by_length, bins)


def _stable_order(numbers: np.ndarray, count: int) -> np.ndarray:
    """NumPy's stable sort is a fast radix sort for 16-bit keys only, so longer ones go by halves."""
    order = np.argsort(numbers.astype(np.uint16), kind="stable")
    return order if count <= 2**16 else order[np.argsort((numbers >> 16).astype(np.uint16)[order], kind="stable")]


def aligned(values: Any, index: Any, name: str) -> Any:
    """A pandas object with a row per group, in the order of the fits; anything else as it is."""
    if index is None or not (is_from(values, "pandas", "Series") or is_from(values, "pandas", "DataFrame")):
        return values
    if not values.index.is_unique:
        raise ValueError(f"{name} has a label twice in its index. Give one row per group.")
    places = values.index.get_indexer(index)
    if (places < 0).any():
        raise ValueError(
            f"{name} has no row for the group {index[places.argmin()]!r}. Index it by label, or pass an array."
        )
    return values.iloc[places]
