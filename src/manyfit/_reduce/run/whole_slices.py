"""Running a job whose slices cannot be cut into pieces, a block of slices at a time: quantiles, and groups."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.transfer import Box, boxes, placed, reachable, run_whole
from ..._arrays.view import Shape, c_strides
from ..._backends import Memory, Queue
from ..._progress import Backlog
from ..plan.choice import limits
from ..plan.layout import first_pass
from ..plan.walks import SHORTEST_RUN, Slices
from .groups import ByLabel, Groups
from .job import Job
from .passes import numbered
from .selection import Selection


def _worker(job: Job, groups: Groups | None, queue: Queue) -> ByLabel | Selection:
    return Selection(job, groups, queue) if job.statistic.is_selection or not groups else ByLabel(job, groups, queue)


def _result_shape(job: Job, shape: Shape) -> Shape:
    """Of one quantile, for a block of the operands."""
    return tuple(n if stride else job.labels or 1 for n, stride in zip(shape, job.out_strides, strict=True))


def _blocks(job: Job, shape: Shape, most: int) -> Iterator[Box]:
    """Of at most `most` columns, and at least one."""
    kept = [axis for axis, stride in enumerate(job.out_strides) if stride]
    for _, box in boxes(tuple(shape[axis] for axis in kept), max(1, most)):
        cuts = dict(zip(kept, box, strict=False))
        yield tuple(cuts.get(axis, slice(0, None)) for axis in range(len(shape)))


def _run(
    job: Job, worker: ByLabel | Selection, queue: Queue, views: Sequence[View], outputs: Mapping[str, Memory]
) -> None:
    shape = _result_shape(job, views[0].shape)
    pairs = list(zip(c_strides(shape), job.out_strides, strict=True))
    out_strides = tuple(stride if is_kept else 0 for stride, is_kept in pairs)
    steps = {"quantile_stride": math.prod(shape), "label_stride": next((s for s, is_kept in pairs if not is_kept), 0)}
    backlog = Backlog(queue.finish, 4 * limits().work * queue.target.units)

    def slices_of(block: Sequence[View]) -> Slices:
        inner, outer, kept = first_pass(job.axes(block[0].shape, [v.strides for v in block], out_strides), SHORTEST_RUN)
        return Slices(tuple(kept), tuple(outer), inner)

    for box in _blocks(job, shape, min(worker.most_columns(slices_of(views)), limits().elements // (job.labels or 1))):
        block = [view[box] for view in views]
        first = sum(cut.start * stride for cut, stride in zip(box, out_strides, strict=True))
        moved = {name: outputs[name] + first * type.itemsize for name, type in job.statistic.outputs.items()}
        backlog.admit(job.work * block[0].size / max(1, math.prod(job.shape)))
        worker(slices_of(block), numbered("in", [view.memory for view in block]), moved | steps)


def on_device(
    job: Job, groups: Groups | None, queue: Queue, views: Sequence[View], outputs: Mapping[str, Memory]
) -> None:
    """Operands and results all lie on the queue's device."""
    _run(job, _worker(job, groups, queue), queue, views, outputs)


def through_device(job: Job, groups: Groups | None, queue: Queue, views: Sequence[View]) -> dict[str, Any]:
    """Results on the host from a GPU, whose memory must hold one slice."""
    results = {name: np.empty(shape, dtype) for name, (shape, dtype) in job.outputs.items()}
    if not all(result.size for result in results.values()):
        return results
    shape, types = (-1, *_result_shape(job, job.shape)), job.statistic.outputs
    laid_out = {name: results[name].reshape(-1).view(type).reshape(shape) for name, type in types.items()}
    views = [reachable(view, queue.device) for view in views]
    with queue:
        work = functools.partial(_run, job, _worker(job, groups, queue))
    room = min(limits().upload_bytes, queue.device._largest_buffer)
    views = [placed(view, queue) if view.distinct_bytes <= room // len(views) else view for view in views]
    column_bytes = job.length * sum(view.dtype.itemsize for view in views if view.queue is None)
    column_bytes += max(1, len(job.quantiles)) * (job.labels or 1) * sum(type.itemsize for type in types.values())
    for box in _blocks(job, job.shape, room // column_bytes):
        filled = {name: np.empty(array[:, *box].shape, array.dtype) for name, array in laid_out.items()}
        run_whole(queue, [view[box] for view in views], filled, work)
        for name, array in filled.items():
            laid_out[name][:, *box] = array
    return results
