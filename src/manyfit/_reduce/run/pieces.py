"""Running a job of any size in bounded memory.

Most jobs are one piece. The others are cut in the order of their memory, so that a file is read once and from front to
back. Pieces that share their slices each leave states, which are merged in a fixed order.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.transfer import Box, placed, reachable, run_whole
from ..._arrays.view import Shape, c_strides
from ..._backends import Memory, Queue
from ..._lang import Target
from ..._planning import holds_plans
from ..kernels.sources import States
from ..plan.choice import limits
from ..plan.layout import Axis
from .job import Job
from .passes import Schedule, schedule, skews_of, state_places

Numbers = Sequence[Memory]  # those that the job's function captured, if there are any


def reduce_on_device(
    job: Job, numbers: Numbers, queue: Queue, views: Sequence[View], outputs: Mapping[str, Memory]
) -> None:
    """Operands and results all lie on the queue's device."""
    strides = tuple([view.strides for view in views])
    if (whole := _whole(job, strides, skews_of(views, queue.target), queue.target)) is not None:
        whole.run(queue, job.arguments(), [*[view.memory for view in views], *numbers, *outputs.values()])
        return
    steps = _piece_shape(job, strides, queue.target, limits().elements)
    for box in _boxes(job, steps, reduced=False):
        first = _first(box, job.out_strides)
        moved = [outputs[name] + first * type.itemsize for name, type in job.statistic.outputs.items()]
        _reduce_slices(job, numbers, queue, [view[box] for view in views], steps, moved, job.out_strides)


def reduce_through_device(job: Job, numbers: Numbers, queue: Queue, views: Sequence[View]) -> dict[str, Any]:
    """Results on the host from a GPU. Neither they nor the operands that are on the host need fit in its memory."""
    results = {name: np.empty(shape, dtype) for name, (shape, dtype) in job.outputs.items()}
    if not all(result.size for result in results.values()):
        return results
    kept, types = _kept(job, job.shape), job.statistic.outputs
    laid_out = {name: results[name].reshape(-1).view(type).reshape(kept) for name, type in types.items()}
    views = [reachable(view, queue.device) for view in views]
    most, room = limits().elements, min(limits().upload_bytes, queue.device._largest_buffer)
    if sum(view.distinct_bytes for view in views if view.queue is None) <= room:
        views = [placed(view, queue) for view in views]
    else:
        most = room // sum(view.dtype.itemsize for view in views)
    steps = _piece_shape(job, tuple(view.strides for view in views), queue.target, most)

    def work(queue: Queue, _: Sequence[View], outputs: Mapping[str, Memory]) -> None:
        _reduce_slices(job, numbers, queue, part, steps, list(outputs.values()), _dense_strides(job, part[0].shape))

    for box in _boxes(job, steps, reduced=False):
        part = [view[box] for view in views]
        filled = {name: np.empty(np.shape(array[box]), array.dtype) for name, array in laid_out.items()}
        run_whole(queue, [], filled, work)
        for name, array in filled.items():
            laid_out[name][box] = array
    return results


def _most_elements(job: Job, target: Target) -> int:
    each = job.work / max(1, math.prod(job.shape))
    return min(limits().elements, int(limits().work * target.units / max(each, 1)))


@functools.lru_cache(256)
def _whole(job: Job, strides: tuple[Shape, ...], skews: tuple[int, ...], target: Target) -> Schedule | None:
    """None if the job is more than one piece."""
    if math.prod(n or 1 for n in job.shape) > _most_elements(job, target):
        return None
    axes = job.axes(job.shape, strides, job.out_strides)
    whole = schedule(job.statistic, job.source, axes, skews, target, True)
    return whole if whole.scratch_bytes <= limits().scratch_bytes else None


holds_plans(_whole.cache_clear)


def _piece_shape(job: Job, strides: tuple[Shape, ...], target: Target, most: int) -> Shape:
    most = min(most, _most_elements(job, target))
    fastest_first = sorted(range(len(job.shape)), key=lambda axis: sum(abs(each[axis]) for each in strides))
    while True:
        steps = [1] * len(job.shape)
        elements, slices = most, limits().scratch_bytes // (2 * job.statistic.state_bytes)
        for axis in fastest_first:
            is_kept = job.out_strides[axis] != 0
            steps[axis] = max(1, min(job.shape[axis], elements, slices if is_kept else elements))
            if 16 < steps[axis] < job.shape[axis]:
                steps[axis] &= -16  # so that every piece is aligned as the first is
            elements //= steps[axis]
            slices //= steps[axis] if is_kept else 1
        axes = job.axes(tuple(steps), strides, job.out_strides)
        passes = schedule(job.statistic, job.source, axes, (0,) * len(strides), target, True)
        if passes.scratch_bytes <= limits().scratch_bytes:
            return tuple(steps)
        most = math.prod(steps) // 2


def _boxes(job: Job, steps: Shape, *, reduced: bool) -> Iterator[Box]:
    """Cuts along the reduced axes only, or along the kept ones only."""
    cuts = [
        [slice(k, k + step) for k in range(0, n, step)] if n and (stride == 0) == reduced else [slice(0, None)]
        for n, step, stride in zip(job.shape, steps, job.out_strides, strict=True)
    ]
    return itertools.product(*cuts)


def _first(box: Box, strides: Shape) -> int:
    return sum(cut.start * stride for cut, stride in zip(box, strides, strict=True))


def _kept(job: Job, shape: Shape) -> Shape:
    return tuple(n if stride else 1 for n, stride in zip(shape, job.out_strides, strict=True))


def _dense_strides(job: Job, shape: Shape) -> Shape:
    strides = c_strides(_kept(job, shape))
    return tuple(dense if stride else 0 for dense, stride in zip(strides, job.out_strides, strict=True))


def _reduce_slices(
    job: Job, numbers: Numbers, queue: Queue, views: list[View], steps: Shape, outputs: list[Memory], out_strides: Shape
) -> None:
    """Reduce whole slices, piece by piece."""

    def run(box: Box, into: list[Memory], strides: Shape, *, finishes: bool) -> None:
        piece = [placed(view[box], queue) for view in views]
        axes = job.axes(piece[0].shape, [view.strides for view in piece], strides)
        passes = schedule(job.statistic, job.source, axes, skews_of(piece, queue.target), queue.target, finishes)
        memories = [*(view.memory for view in piece), *numbers, *into]
        passes.run(queue, job.arguments(_first(box, job.index_strides)), memories)

    boxes = _boxes(job, steps, reduced=True)
    if all(n <= step for n, step, stride in zip(job.shape, steps, job.out_strides, strict=True) if not stride):
        run(next(boxes), outputs, out_strides, finishes=True)
        return
    slots = _Slots(job, queue, views[0].shape)
    for box in boxes:
        if slots.is_full:
            full, slots = slots, _Slots(job, queue, views[0].shape)
            full.merge(slots.take(), slots.strides, finishes=False)
        run(box, slots.take(), slots.strides, finishes=False)
    slots.merge(outputs, out_strides, finishes=True)


class _Slots:
    """Room for several pieces' states of the same slices."""

    def __init__(self, job: Job, queue: Queue, shape: Shape) -> None:
        self._job, self._queue = job, queue
        self._shape = _kept(job, shape)
        self.strides = _dense_strides(job, shape)
        self._slices = math.prod(self._shape)
        self._room = max(2, min(limits().slots, limits().scratch_bytes // (self._slices * job.statistic.state_bytes)))
        self._used = 0
        *places, end = state_places(job.statistic, self._room * self._slices)
        memory = queue.allocate(end)
        self._fields = [(memory + place, type) for place, type in zip(places, job.statistic.state_types, strict=True)]

    @property
    def is_full(self) -> bool:
        return self._used == self._room

    def take(self) -> list[Memory]:
        self._used += 1
        return [memory + (self._used - 1) * self._slices * type.itemsize for memory, type in self._fields]

    def merge(self, into: list[Memory], out_strides: Shape, *, finishes: bool) -> None:
        statistic, fields = self._job.statistic, len(self._fields)
        shape, strides = (self._used, *self._shape), (self._slices, *self.strides)
        axes = tuple(map(Axis, shape, zip(*[strides] * fields, (0, *out_strides), [0] * len(shape), strict=True)))
        passes = schedule(statistic, States(statistic.state_types), axes, (0,) * fields, self._queue.target, finishes)
        passes.run(self._queue, self._job.arguments(), [*(each for each, _ in self._fields), *into])
