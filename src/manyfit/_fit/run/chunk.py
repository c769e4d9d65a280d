"""A job's fits, or a chunk of them, as they lie on a device: the layout, and what all their launches are given."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from ..._arrays import View, fold_axes
from ..._arrays.access import compiled_stride
from ..._arrays.view import Shape
from ..._backends import Arguments, Memory, Queue
from ..kernels.fit_list import FitList
from ..kernels.spec import Attempt, Column, KernelSpec, Layout, Options
from ..maths.problem import Problem, SharedNumbers
from ..plan import FitShape, Needs, Plan
from .job import Job

_LISTS = ("edges", "by_length", "order")


class Chunk:
    """`views` stand for the job's arrays. If it `may_wait` for the device, the host reads the lengths of lists."""

    def __init__(
        self, job: Job, queue: Queue, views: Sequence[View], outputs: Mapping[str, Memory], may_wait: bool
    ) -> None:
        self.job, self.queue, self.target, self.may_wait = job, queue, queue.device._target, may_wait
        self.arrays = dict(zip(job.arrays, views, strict=True))
        described = tuple([(name, view.dtype, view.strides) for name, view in self.arrays.items()])
        shape = self.arrays.get("neighbors", views[0]).shape
        self.layout, numbers, self._is_adjacent = _lay_out(job.form.roles, described, shape, len(job.batch))
        numbers = numbers if self.layout.neighbors is None else numbers | {"cloud": views[0].shape[-1]}
        self.fits = math.prod(views[0].shape[: len(job.batch)])
        self.outputs = outputs
        self.unread = outputs["status"]  # for a buffer that a kernel must be given, but will not use
        self._args = {**numbers, **job.settings, **outputs, **{name: view.memory for name, view in self.arrays.items()}}
        self._numbers: dict[np.dtype, Arguments] = {}

    def shape(self, fits: int, points: int, attempt: Attempt) -> FitShape:
        own, first = sum([column.per_fit for column in self.layout.columns]), self.job.form.problems[0]
        columns = own, len(self.layout.columns) - own, self._is_adjacent, self.layout.ragged
        needs = self.job.program and Needs(cast(Any, first).is_serial, self.scratch_length(first, team=1))
        return FitShape(fits, points, first.size, attempt.type.itemsize, *columns, self.job.work_per_point, True, needs)

    def scratch_length(self, problem: Problem, team: int) -> int:
        return cast(Any, problem).scratch_length(self.job.program, team) if self.job.program else 0

    def spec(self, attempt: Attempt, options: Options, plan: Plan, tries_starts: bool = False) -> KernelSpec:
        return KernelSpec(attempt, self.layout, options, self.job.form.wanted, plan, tries_starts)

    def arguments(self, type: np.dtype, fits: FitList, *more: Arguments) -> dict[str, Any]:
        """For one launch on these fits, which computes in `type`."""
        if type not in self._numbers:
            self._numbers[type] = shared_numbers(self.job, type, self.queue)
            if self.job.program is not None:
                from ..maths.whole_curve import arguments_for

                self._numbers[type] = {**self._numbers[type], **arguments_for(self.job.program, type, self.queue.place)}
        args = {**self._args, **self._numbers[type], **fits.to_work_on(self.unread)}
        for each in more:
            args.update(each)
        return args

    def sampled(self, step: int) -> "Chunk":
        """With every `step`-th of each fit's points, which lie along one axis, and the same outputs."""
        views, columns = list(self.arrays.values()), len(self.layout.columns)
        views[:columns] = [
            view[(*[slice(None)] * len(self.job.batch), slice(None, None, step))] for view in views[:columns]
        ]
        return Chunk(self.job, self.queue, views, self.outputs, self.may_wait)

    def new_list(self, room: int) -> FitList:
        return FitList(0, room, self.queue.allocate(4 * room), self.queue.counter())

    def shortened(self, fits: FitList) -> FitList:
        return fits._replace(stop=self.queue.read_counter(fits.count)) if self.may_wait and fits.count else fits


def shared_numbers(job: Job, type: np.dtype, queue: Queue) -> Arguments:
    with np.errstate(over="ignore"):  # the fit then fails in float32, and is redone
        numbers = np.array(job.numbers, type)
    rest = {"numbers": queue.place(numbers)} if len(numbers) > len(SharedNumbers.ARGUMENTS) else {}
    return dict(zip(SharedNumbers.ARGUMENTS, numbers.tolist(), strict=False)) | rest


@functools.lru_cache(256)
def _lay_out(
    roles: tuple[str, ...], described: tuple[tuple[str, np.dtype, Shape], ...], shape: Shape, batch_axes: int
) -> tuple[Layout, dict[str, int], bool]:
    """The layout, its run-time numbers, and whether a fit's points are neighbours in memory."""
    arrays = [each for each in described if each[0] not in _LISTS]
    ragged, permuted = (any(name == wanted for name, *_ in described) for wanted in ("edges", "order"))
    batch, batch_steps = fold_axes(shape[:batch_axes], [strides[:batch_axes] for *_, strides in arrays])
    points, point_steps = fold_axes(shape[batch_axes:], [strides[batch_axes:] for *_, strides in arrays[: len(roles)]])
    args = {"points": math.prod(points)}
    args |= {f"batch{axis}": n for axis, n in enumerate(batch)} | {f"points{axis}": n for axis, n in enumerate(points)}
    for (name, _, strides), steps in zip(arrays, batch_steps, strict=True):
        args |= {f"{name}_batch{axis}": step for axis, step in enumerate(steps)}
        args[f"{name}_step"] = strides[-1] if strides else 0
    columns, is_adjacent = [], True
    neighbors = next((dtype for name, dtype, _ in arrays if name == "neighbors"), None)
    for role, (name, dtype, _), across, along in zip(roles, arrays, batch_steps, point_steps, strict=False):
        args |= {f"{name}_step{axis}": step for axis, step in enumerate(along)}
        per_fit = ragged or neighbors is not None or any(across)
        columns.append(Column(role, dtype, per_fit, tuple(map(compiled_stride, along))))
        is_adjacent &= not 0 < abs(across[-1]) < min(map(abs, along))
    tables = tuple(dtype for name, dtype, _ in arrays if name.startswith("table"))
    return Layout(tuple(columns), tables, len(batch), ragged, permuted, neighbors), args, is_adjacent
