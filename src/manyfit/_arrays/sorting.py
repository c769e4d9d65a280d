"""Numbering and sorting many shuffled labels, in a time that grows with their number and no faster.

A random access costs ten times as much once its array has outgrown the cache. So the points are first dealt into
buckets, which reads and writes in streams, and are then hashed, sorted and gathered a bucket at a time.
"""

import itertools
import math
from typing import Any

import numpy as np

_BLOCK = 2**16  # points whose temporaries stay in the cache
CACHED = 2**19  # up to so many points, buckets cost as much as they save (Zen 4)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # of Fibonacci hashing


def _bucket_bits(points: int) -> int:
    """More than 256 streams would push each other out of the cache."""
    return min(8, (points // _BLOCK).bit_length() + 2)


class _Buckets:
    """A stable partition of the points, from each one's bucket."""

    def __init__(self, bucket: np.ndarray) -> None:
        blocks, count = [slice(k, k + _BLOCK) for k in range(0, len(bucket), _BLOCK)], int(bucket.max()) + 1
        sizes = [np.bincount(bucket[block], minlength=count) for block in blocks]
        edges = np.concatenate([[0], np.cumsum(sum(sizes))])
        self.parts = [slice(*ends) for ends in itertools.pairwise(np.unique(edges))]
        self.places, free = np.empty(len(bucket), np.intp), edges[:-1]
        for block, size in zip(blocks, sizes, strict=True):
            order, free = np.argsort(bucket[block], kind="stable"), free + size
            self.places[block][order] = np.repeat(free - np.cumsum(size), size) + np.arange(len(order))

    def deal(self, values: np.ndarray) -> np.ndarray:
        dealt = np.empty(len(values), values.dtype)
        dealt[self.places] = values
        return dealt


class RadixSort:
    """Puts values in the stable order of `numbers`, which lie below `count`."""

    def __init__(self, numbers: np.ndarray, count: int) -> None:
        # NumPy's stable sort is a radix sort for keys of up to 16 bits, so both digits stay within that.
        bits = min(16, max(0, (count - 1).bit_length() - _bucket_bits(len(numbers))))
        high = np.empty(len(numbers), np.min_scalar_type((count - 1) >> bits))
        self._buckets = _Buckets(np.right_shift(numbers, bits, out=high, casting="unsafe"))
        self._orders: list[tuple[slice, np.ndarray]] = []
        if bits:
            low = self._buckets.deal(numbers.astype(np.uint8 if bits <= 8 else np.uint16))
            for part in self._buckets.parts:
                order = np.argsort(low[part], kind="stable")
                self._orders.append((part, order.astype(np.min_scalar_type(len(order)))))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        dealt = self._buckets.deal(values)
        for part, order in self._orders:
            dealt[part] = dealt[part].take(order)
        return dealt


def factorize(key: Any) -> tuple[np.ndarray, Any]:
    """As `pandas.factorize(key, sort=True)`, whose one hash table is slow when it holds many labels."""
    import pandas as pd

    if len(key) > _BLOCK and isinstance(key.dtype, pd.CategoricalDtype):
        numbers, codes = factorize(pd.Categorical(key).codes)
        if codes[0] >= 0:
            return numbers, pd.Categorical.from_codes(codes, dtype=key.dtype)
    if len(key) <= _BLOCK or not isinstance(key.dtype, np.dtype):
        return pd.factorize(key, sort=True)
    values = np.ascontiguousarray(key)
    if values.dtype.kind in "iu" and int(values.max()) - int(low := values.min()) < len(values):
        return _by_table(values, low)
    if len(values) > CACHED and values.dtype.kind in "iufMmU" and _has_many_labels(values):
        numbers, distinct = _by_bucket(values)
    elif len(values) > CACHED and values.dtype == object and _shares_many_strings(values):
        numbers, addresses = _by_bucket(_addresses(values))
        holders = np.empty(len(addresses), np.intp)
        holders[numbers] = np.arange(len(numbers))
        distinct = values[holders]
    else:
        return pd.factorize(key, sort=True)
    is_text = pd.api.types.infer_dtype(distinct, skipna=False) == "string"
    ranks, labels = pd.factorize(pd.Index(distinct) if is_text else distinct, sort=True)  # an Index sorts text faster
    return ranks[numbers], labels


def _by_table(values: np.ndarray, low: np.integer) -> tuple[np.ndarray, np.ndarray]:
    """Integers that lie close together need no hashing."""
    offsets = np.subtract(values, low, dtype=np.intp, casting="unsafe") if low else values.astype(np.intp, copy=False)
    is_used = np.zeros(offsets.max() + 1, bool)
    is_used[offsets] = True
    labels = np.flatnonzero(is_used).astype(values.dtype) + low
    return offsets if is_used.all() else (np.cumsum(is_used) - 1)[offsets], labels


def _by_bucket(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place among the distinct ones, and those, unsorted. They are told apart by their bytes."""
    import pandas as pd

    words = values.view(f"u{math.gcd(values.itemsize, 8)}").reshape(len(values), -1)
    factors, shift = np.cumprod(np.full(words.shape[1], _GOLDEN)), 64 - _bucket_bits(len(values))
    hashes = [(words[k : k + _BLOCK] @ factors >> shift).astype(np.uint8) for k in range(0, len(values), _BLOCK)]
    buckets = _Buckets(np.concatenate(hashes))
    dealt, numbers, distinct, count = buckets.deal(values), np.empty(len(values), np.intp), [], 0
    for part in buckets.parts:
        found, labels = pd.factorize(dealt[part], use_na_sentinel=False)
        numbers[part], count = found + count, count + len(labels)
        distinct.append(labels)
    del dealt
    return numbers[buckets.places], np.concatenate(distinct)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 2048][:2048]


def _has_many_labels(values: np.ndarray) -> bool:
    """Whether there seem to be over 60,000: among those, about 35 of the sample would repeat another."""
    sample = _sample(values).tolist()
    return len(sample) - len(set(sample)) < 35


def _addresses(objects: np.ndarray) -> np.ndarray:
    return np.frombuffer(objects.tobytes(), np.intp)


def _shares_many_strings(objects: np.ndarray) -> bool:
    """Whether points with the same text seem to hold the same object, which then only one of them needs to look at."""
    import pandas as pd

    if not (all(isinstance(each, str) for each in _sample(objects)) and _has_many_labels(objects)):
        return False
    head = objects[: 4 * math.isqrt(len(objects))]  # enough to meet some label twice
    return len(pd.unique(_addresses(head))) == len(pd.unique(head)) < len(head)
