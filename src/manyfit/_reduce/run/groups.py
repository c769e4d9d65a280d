"""The labels of `reduce_by`, and the launches that reduce each one's values."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._backends import Memory, Queue, cpu_device
from ..._lang import F64, I64, U64
from ..._sizes import ceil_div
from ..kernels import grouping as kernels
from ..kernels.sources import Source, States
from ..kernels.walking import slice_arguments
from ..plan.choice import limits
from ..plan.layout import OUT, Axis, folded
from ..plan.walks import Slices, plan_segments, plan_table, walk_tuning_for
from .job import Job
from .passes import dense, numbered, recipe_for, state_places, work_of

_ROW_WORK = 15  # of finding a label's place in a table
_TALLY_PARTS = 16
_FEW_COLUMNS = 2


class MissedLabel(Exception):
    """The labels were taken from a sample, and some row has another."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Row `i` has the label `labels[numbers[keys[i] - lowest]]`. `keys` are contiguous integers.

    Without `counted` sizes the labels are those of a sample. Other keys then have the number -1, which is also the
    last of `numbers`, and whatever reads the keys raises `MissedLabel` if it meets one.
    """

    labels: Any
    counted: np.ndarray | None
    keys: np.ndarray
    lowest: int
    numbers: np.ndarray

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        if self.counted is not None:
            return self.counted
        counts = tally(self.keys, self.lowest, len(self.numbers) - 1)
        if counts[self.numbers < 0].any():
            raise MissedLabel
        return counts[self.numbers >= 0]

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """Of the labels' stretches in `order`."""
        return _edges(self.sizes)

    @functools.cached_property
    def codes(self) -> np.ndarray:
        codes = self.numbers[np.subtract(self.keys, self.lowest, dtype=I64).view(U64).clip(max=len(self.numbers) - 1)]
        if codes.min(initial=0) < 0:
            raise MissedLabel
        return codes

    @functools.cached_property
    def order(self) -> np.ndarray | None:
        """The rows by label; None if they are so already."""
        keys, lowest, window = self.keys, self.lowest, len(self.numbers) - 1
        if all((each[1:] >= each[:-1]).all() for each in (keys[:1024], keys)):
            return None
        counts, order = _tallies(keys, lowest, window), np.empty(len(keys), I64)
        firsts = np.ascontiguousarray(_edges(counts.T.ravel())[:-1].reshape(window + 1, -1).T)
        _over_parts(kernels.deal, keys, lowest, firsts, order=Memory.of(order))
        return order

    def arguments(self, queue: Queue) -> dict[str, Any]:
        """For the kernels that read each label's rows in turn."""
        edges = queue.place(self.edges)
        order = {} if self.order is None else {"order": queue.place(self.order)}
        return {"edges": edges, "members": edges, "has_members": 0, **order}


def _edges(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, I64), np.cumsum(sizes, dtype=I64)])


def tally(keys: np.ndarray, lowest: int, window: int) -> np.ndarray:
    """How many keys have each of the `window` values from `lowest`, and then how many have another."""
    return _tallies(keys, lowest, window).sum(axis=0)


def _tallies(keys: np.ndarray, lowest: int, window: int) -> np.ndarray:
    counts = np.zeros((max(1, min(_TALLY_PARTS, len(keys) // (16 * window))), window + 1), I64)
    _over_parts(kernels.tally, keys, lowest, counts)
    return counts


def _over_parts(kernel: Any, keys: np.ndarray, lowest: int, counts: np.ndarray, **args: Any) -> None:
    """Each part of the keys has a row of `counts`."""
    args |= {"keys": Memory.of(keys), "counts": Memory.of(counts), "lowest": lowest, "window": counts.shape[1] - 1}
    args |= {"inner": len(keys), "chunk": ceil_div(len(keys), len(counts))}
    cpu_device()._queue().launch((kernel, 1, keys.dtype), len(counts), args, work=len(keys) * _ROW_WORK)


class ByLabel:
    """Reduces any number of blocks of columns on one queue."""

    def __init__(self, job: Job, groups: Groups, queue: Queue) -> None:
        self._job, self._groups, self._queue, self._statistic = job, groups, queue, job.statistic
        self._sizes = {}
        self._counts = [len(groups.labels)]  # of the states that each pass leaves for a column
        if queue.target.is_cpu:  # a table's sums are not pairwise, and need the further digits
            self._statistic = replace(job.statistic, is_wide=True, is_long=job.statistic.real == F64)
            if job.statistic.name == "mean" and math.prod(job.shape) <= _FEW_COLUMNS * job.length:
                self._statistic = replace(
                    self._statistic, has_gaps=True
                )  # so it counts, which spares a read of the keys
        else:
            self._sorted = groups.arguments(queue)
            levels = self._segment_edges()
            self._levels, self._counts = [queue.place(edges) for edges in levels], [len(edges) - 1 for edges in levels]
        if self._statistic.name == "mean" and not self._statistic.has_gaps:
            self._sizes = {"sizes": queue.place(groups.sizes)}

    def most_columns(self, slices: Slices) -> int:
        """Whose states fit the scratch memory."""
        return limits().scratch_bytes // (self._counts[0] * self._statistic.state_bytes)

    def _segment_edges(self) -> list[np.ndarray]:
        """For each pass. It leaves a state for each segment, until each label has one."""
        most, sizes, levels = walk_tuning_for(self._queue.target).segment, self._groups.sizes, []
        while True:
            edges, pieces = _edges(sizes), -(-sizes // most)
            within = np.arange(pieces.sum()) - np.repeat(_edges(pieces)[:-1], pieces)
            levels.append(np.append(np.repeat(edges[:-1], pieces) + within * most, edges[-1]))
            if len(within) == len(sizes):
                return levels
            sizes = pieces

    def __call__(self, slices: Slices, operands: Mapping[str, Memory], outputs: Mapping[str, Any]) -> None:
        """`outputs` has their memory and `label_stride`."""
        if self._queue.target.is_cpu:
            self._through_tables(slices, operands, outputs)
            return
        source: Source = self._job.source
        args, slices = {**self._sorted, **operands}, slices._replace(is_grouped=True, has_order="order" in self._sorted)
        for edges, count in zip(self._levels[:-1], self._counts, strict=False):
            columns, laid_out = math.prod(axis.length for axis in slices.kept), dense(slices.kept)
            fields = self._states(count * columns)
            written = {**numbered("state", fields), "label_stride": columns, "edges": edges}
            self._segments(source, slices._replace(kept=tuple(laid_out), members=count), args | written, False)
            source, args = States(self._statistic.state_types), args | numbered("in", fields)
            slices = self._of_states(slices.kept, laid_out, count, columns)
        last = {**args, **outputs, "edges": self._levels[-1]}
        self._segments(source, slices._replace(members=self._counts[-1]), last, True)

    def _through_tables(self, slices: Slices, operands: Mapping[str, Memory], outputs: Mapping[str, Any]) -> None:
        groups, queue, labels, across = self._groups, self._queue, len(self._groups.labels), slices.across
        laid_out = dense(slices.kept)  # a table is (other columns, labels, columns that lie side by side)
        for k, (length, strides) in enumerate(laid_out[: -1 if across > 1 else None]):
            laid_out[k] = Axis(length, (*strides[:OUT], strides[OUT] * labels, 0))
        tabled, size = slices._replace(kept=tuple(laid_out)), labels * slices.total
        walk, parts = plan_table(tabled, labels, limits().scratch_bytes // self._statistic.state_bytes, queue.target)
        fields, tiles = self._states(parts * size), ceil_div(across, walk.span)
        args = {**slice_arguments(tabled, walk), **operands, **numbered("state", fields)}
        args |= {"keys": Memory.of(groups.keys), "numbers": Memory.of(groups.numbers), "lowest": groups.lowest}
        args |= {"labels": labels, "label_stride": across, "part_stride": size, "column_tiles": tiles}
        args |= {"chunk": ceil_div(slices.length, parts), "window": len(groups.numbers) - 1, "missed": queue.counter()}
        key = kernels.table, walk.lanes, recipe_for(self._statistic, self._job.source, walk, False), groups.keys.dtype
        work = work_of(slices.length * slices.total, self._job.source) * 2 + slices.length * _ROW_WORK
        queue.launch(key, parts * slices.total // across * tiles, args, work=work)
        if queue.read_counter(args["missed"]):
            raise MissedLabel

        order = np.add.outer(np.arange(labels), np.arange(parts) * (size // across))
        edges = Memory.of(np.arange(labels + 1) * parts)
        merged = self._of_states(slices.kept, laid_out, parts * labels, across)._replace(members=labels, has_order=True)
        args = {**numbered("in", fields), **outputs, "order": Memory.of(order), "edges": edges, "members": edges}
        self._segments(States(self._statistic.state_types), merged, args | {"has_members": 0}, True)

    def _states(self, count: int) -> list[Memory]:
        *places, end = state_places(self._statistic, count)
        memory = self._queue.allocate(end)
        return [memory + place for place in places]

    def _of_states(self, kept: Sequence[Axis], laid_out: Sequence[Axis], rows: int, row_stride: int) -> Slices:
        """The states that a pass wrote to `laid_out`, on their way to the outputs of `kept`."""
        fields = len(self._statistic.state_types)
        axes = [
            Axis(before.length, (*[after.strides[OUT]] * fields, before.strides[OUT], 0))
            for before, after in zip(kept, laid_out, strict=True)
        ]
        return Slices(tuple(folded(axes)), (), Axis(rows, (*[row_stride] * fields, 0, 0)), is_grouped=True)

    def _segments(self, source: Source, slices: Slices, args: Mapping[str, Any], finishes: bool) -> None:
        walk = plan_segments(slices, source.types[0].itemsize, self._queue.target)
        args = {**slice_arguments(slices, walk), **self._job.arguments(), **args, **self._sizes}
        key = kernels.segments, walk.lanes, recipe_for(self._statistic, source, walk, finishes)
        work = work_of(slices.length * slices.total // slices.members, source)
        self._queue.launch(key, slices.tiles(walk), args, work=work)
