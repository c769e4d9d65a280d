"""The labels of `groups=`: their sorted list, each point's place in it, and the order that brings like together."""

from typing import Any

import numpy as np

from .intake import to_numpy
from .kinds import NUMPY, is_from, kind_of
from .sorting import CACHED, RadixSort, factorize

_FEW_POINTS = 64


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
            hint = " Pass several keys as a tuple of arrays, or a DataFrame." * (key.ndim == 2 and size in key.shape)
            raise ValueError(
                f"groups must hold one label for each of the {size} points, but has shape {key.shape}.{hint}"
            )
        keys.append(key.astype(key.dtype.newbyteorder("="), copy=False) if isinstance(key, np.ndarray) else key)
    if not keys:
        raise ValueError("groups has no columns. Pass at least one key.")
    return keys, [getattr(key, "name", None) for key in given]


def _run_starts(keys: list[Any], size: int) -> np.ndarray | None:
    """Where the labels change, if that is seldom. Comparing neighbours costs a tenth of hashing them."""
    if size < _FEW_POINTS or not all(isinstance(key.dtype, np.dtype) and key.dtype.kind in "biufMU" for key in keys):
        return None
    changes = np.zeros(size, bool)
    changes[0] = True
    for key in map(np.asarray, keys):
        changes[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changes) if np.count_nonzero(changes) <= size // 2 else None


def number_runs(groups: Any, size: int) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """The sorted labels, each run's place among them, and the runs' lengths; None if each point counts as a run."""
    import pandas as pd

    keys, names = _keys(groups, size)
    starts = _run_starts(keys, size)
    if starts is not None:
        keys = [key.take(starts) for key in keys]
    run_lengths = None if starts is None else np.diff(starts, append=size)
    levels, codes = [], []
    for key, name in zip(keys, names, strict=True):
        numbers, labels = factorize(key)
        if size and numbers.min() < 0:
            point = numbers.argmin() if starts is None else starts[numbers.argmin()]
            raise ValueError(f"groups has no label for point {point}. Give it one, or drop the point.")
        levels.append(pd.Index(labels, name=name, tupleize_cols=False).infer_objects())
        codes.append(numbers)
    if len(keys) == 1:
        return levels[0], codes[0], run_lengths
    combined = codes[0]
    for level, numbers in zip(levels[1:], codes[1:], strict=True):
        combined, distinct = factorize(combined * len(level) + numbers)
    sample = np.empty(len(distinct), np.intp)
    sample[combined] = np.arange(len(combined))
    return pd.MultiIndex(levels, [numbers[sample] for numbers in codes], names=names), combined, run_lengths


def number_groups(groups: Any, size: int) -> tuple[Any, np.ndarray]:
    """The sorted labels, and each point's place among them."""
    index, numbers, run_lengths = number_runs(groups, size)
    return index, numbers if run_lengths is None else np.repeat(numbers, run_lengths)


def sorter_of(numbers: np.ndarray, count: int, run_lengths: np.ndarray | None) -> np.ndarray | RadixSort | None:
    """The stable order of the points of `number_runs`, or what makes it; None if they are in order already."""
    if (numbers[1:] >= numbers[:-1]).all():
        return None
    if len(numbers) <= CACHED and count <= 2**16:
        order = np.argsort(numbers.astype(np.uint16), kind="stable")  # a radix sort, for keys of 16 bits
    elif run_lengths is None:
        return RadixSort(numbers, count)
    else:
        order = RadixSort(numbers, count)(np.arange(len(numbers)))
    if run_lengths is None:
        return order
    ends, moved = np.cumsum(run_lengths)[order], run_lengths[order]
    return np.repeat(ends - np.cumsum(moved), moved) + np.arange(moved.sum())
