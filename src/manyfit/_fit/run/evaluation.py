"""Launching the kernel that evaluates fitted curves."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import View, fold_axes
from ..._arrays.access import compiled_stride
from ..._arrays.view import Shape, c_strides
from ..._backends import Queue
from ..._expr.graph import Expression
from ..._expr.operations import operation_count
from ..._lang import F64, I32, I64, Target
from ..._planning import overridable
from ..._sizes import ceil_div, power_below, round_up
from ..kernels.evaluation import POINTWISE, RECORD_SIZE, EvaluationSpec, Strided, evaluate_curves, merge_segments
from ..maths.problem import SharedNumbers

_MOST_GROUPS = 2**22  # of a launch; they loop over the rest


class EvaluationPlan(NamedTuple):
    lanes: int
    team_size: int
    segment_length: int


@overridable
def plan_evaluation(fits: int, points: int, are_fits_adjacent: bool, target: Target) -> EvaluationPlan:
    """Neighbouring lanes take what is adjacent in memory, and fits are cut into segments until the device is full."""
    if target.is_cpu:
        # Two vectors of float64. Only a team that is the whole group loads and stores them without gathering.
        lanes = target.vector_bytes // 4
        team_size, wanted_lanes, least_steps = lanes if 2 * points > lanes else 1, 4 * target.units * lanes, 256
    else:
        # A fit's own loads, divisions and sums cost about as much as a point or two, so a lane should have six points.
        # But a team of fewer than 8 lanes uses only part of each 32 bytes that it touches.
        lanes = min(256, power_below(target.max_lanes))
        team_size = min(lanes, max(power_below(points // 6), min(8, power_below(points // 2))))
        wanted_lanes, least_steps = 8192 * target.units, 16  # four times what is resident, so that the tail is short
    if are_fits_adjacent and fits >= min(lanes, 32):
        team_size = 1
    segments = max(1, min(wanted_lanes // (fits * team_size), points // (least_steps * team_size)))
    return EvaluationPlan(lanes, team_size, round_up(ceil_div(points, segments), team_size))


def evaluate(
    queue: Queue, task: str, expression: Expression, numbers: Sequence[float], views: Mapping[str, View], out: View
) -> None:
    """Fill `out`, which for a pointwise task has the fits' axes and then the points', and else is dense.

    The `views` have all those axes and the names of `Strided`, but for "params", whose last axis lists a fit's own.
    """
    params = views["params"]
    arrays = {**views, "out": out} if task in POINTWISE else dict(views)
    batch, shape = params.shape[:-1], arrays["out" if task in POINTWISE else "y"].shape
    arrays["params"] = params.restride(shape, params.strides[:-1] + (0,) * (len(shape) - len(batch)))
    args: dict[str, Any] = dict(zip(SharedNumbers.ARGUMENTS, numbers, strict=False), params_step=params.strides[-1])
    if len(numbers) > len(SharedNumbers.ARGUMENTS):
        args["numbers"] = queue.place(np.array(numbers, F64))
    _launch(queue, task, expression, arrays, len(batch), out, args)


def summarise(queue: Queue, which: str, x: View, batch_axes: int) -> View:
    """Each fit's "min", "max" or "mean" without NaN, in the shape of x. What fits share is read once."""
    distinct = x.unbroadcast()
    shape = distinct.shape[:batch_axes] + (1,) * (len(x.shape) - batch_axes)
    out = View(queue.allocate(math.prod(shape) * F64.itemsize), F64, shape, c_strides(shape), x.queue)
    _launch(queue, which, (), {"y": distinct}, batch_axes, out, {})
    return out.broadcast(x.shape)


def _launch(
    queue: Queue,
    task: str,
    expression: Expression,
    views: Mapping[str, View],
    batch_axes: int,
    out: View,
    args: dict[str, Any],
) -> None:
    leader = "out" if task in POINTWISE else "y"
    described = tuple([(name, view.dtype, view.strides) for name, view in views.items()])
    arrays, folded_axes, sizes, are_fits_adjacent = _lay_out(described, views[leader].shape, batch_axes, leader)
    fits, points = sizes["fits"], sizes["points"]
    lanes, team_size, length = plan_evaluation(fits, points, are_fits_adjacent, queue.target)
    segments = ceil_div(points, length)
    problems, is_merged = fits * segments, segments > 1 and task not in POINTWISE
    args |= {name: view.memory for name, view in views.items()} | sizes
    args |= {"out": out.memory, "problems": problems, "segments": segments, "segment_length": length}
    if is_merged:
        args["records"] = queue.allocate(problems * RECORD_SIZE * F64.itemsize)
    index_type = I32 if max(problems, points) < 2**29 else I64  # with room for a loop's last step
    spec = EvaluationSpec(task, expression, arrays, folded_axes, out.dtype, index_type, team_size, segments > 1)
    groups = min(ceil_div(problems * team_size, lanes), _MOST_GROUPS)
    queue.launch((evaluate_curves, lanes, spec), groups, args, work=fits * points * (20 + operation_count(expression)))
    if is_merged:
        queue.launch((merge_segments, lanes, task, out.dtype), fits, args)


@functools.lru_cache(256)
def _lay_out(
    described: tuple[tuple[str, np.dtype, Shape], ...], shape: Shape, batch_axes: int, leader: str
) -> tuple[tuple[Strided, ...], int, dict[str, int], bool]:
    """The arrays, the batch's folded axes, the run-time sizes, and whether the `leader`'s fits are adjacent."""
    batch, batch_steps = fold_axes(shape[:batch_axes], [strides[:batch_axes] for *_, strides in described])
    points, point_steps = fold_axes(shape[batch_axes:], [strides[batch_axes:] for *_, strides in described])
    sizes = {"fits": math.prod(batch), "points": math.prod(points)}
    sizes |= {f"batch{axis}": n for axis, n in enumerate(batch)} | {f"points{axis}": n for axis, n in enumerate(points)}
    arrays, are_fits_adjacent = [], False
    for (name, dtype, _), across, along in zip(described, batch_steps, point_steps, strict=True):
        sizes |= {f"{name}_batch{axis}": step for axis, step in enumerate(across)}
        sizes |= {f"{name}_step{axis}": step for axis, step in enumerate(along)}
        arrays.append(Strided(name, dtype, any(across), tuple(map(compiled_stride, along))))
        are_fits_adjacent |= name == leader and 0 < abs(across[-1]) < abs(along[-1])
    return tuple(arrays), len(batch), sizes, are_fits_adjacent
