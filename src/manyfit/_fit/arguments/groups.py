"""`groups=`: from one label per point to one run of points per fit."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.kinds import is_from
from ..._arrays.labels import number_runs, sorter_of
from ..._arrays.sorting import RadixSort

_MOST_GATHERED_BYTES = 32  # a point; with more, the kernel reads through `order`, which needs no copy


@dataclass(frozen=True, eq=False)
class Grouping:
    index: Any  # the sorted labels, as a pandas Index
    edges: np.ndarray  # fit k has the points order[edges[k] : edges[k + 1]]
    sorter: np.ndarray | RadixSort | None  # `order` itself, or what makes it; None if the points are in order already
    by_length: np.ndarray  # the fits, shortest first
    bins: list[tuple[int, int, int]]  # runs of `by_length` that share a launch, and the longest fit of each

    @functools.cached_property
    def order(self) -> np.ndarray | None:
        return self.sorter(np.arange(self.edges[-1])) if isinstance(self.sorter, RadixSort) else self.sorter

    def gathered(self, columns: dict[str, View]) -> dict[str, View]:
        """Copies of the columns that are sorted by group, if those pay; or else the "order" in which to read them."""
        own = {name: view for name, view in columns.items() if any(view.strides)}
        is_small = sum(view.dtype.itemsize for view in own.values()) <= _MOST_GATHERED_BYTES
        if isinstance(self.sorter, RadixSort) and is_small and all(view.queue is None for view in own.values()):
            return {name: View.of(self.sorter(view[(0,)].numpy())).broadcast(view.shape) for name, view in own.items()}
        return {} if self.order is None else {"order": View.of(self.order)}


def group_points(groups: Any, size: int) -> Grouping:
    index, numbers, run_lengths = number_runs(groups, size)
    lengths = np.bincount(numbers, run_lengths, len(index)).astype(np.int64, copy=False)
    sorter = sorter_of(numbers, len(index), run_lengths)
    by_length = np.argsort(lengths.astype(np.min_scalar_type(lengths.max(initial=0))), kind="stable").astype(np.int32)
    ascending = lengths[by_length]
    cuts = np.unique([0, *np.searchsorted(ascending, 4 ** np.arange(2, 31), side="right")]).tolist()
    bins = [(first, stop, int(ascending[stop - 1])) for first, stop in itertools.pairwise(cuts)]
    return Grouping(index, np.concatenate([[0], np.cumsum(lengths)]), sorter, by_length, bins)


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
