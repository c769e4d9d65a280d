"""A whole curve's values for rows of parameters, on the CPU."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ... import _lang as lang
from ..._backends import Memory, cpu_device
from ..._expr.curves.in_kernel import arguments_of
from ..._expr.curves.steps import Program
from ..._lang import F64, I32, I64
from ..._sizes import ceil_div
from ..maths.whole_curve import WholeCurve
from ..plan import groups_with_scratch, lanes_with_scratch


def _curves(problem: WholeCurve, type: lang.Type) -> None:
    """A lane writes every `stride`-th point of one curve: each part's value, and then its slopes."""
    out, points, stride = lang.buffer("out", F64), lang.scalar("points", I32), lang.scalar("stride", I32)
    for row, is_real in lang.Team(1).problems(lang.constant(0, I32), lang.scalar("rows", I32)):

        def own(k: int, i: lang.Value, row: lang.Value = row) -> lang.Value:
            return lang.buffer(f"own{k}", F64)[row.to(I64) * lang.scalar(f"own{k}_length", I64) + i]

        first = row.to(I64) * problem.size
        curve = problem.in_kernel([lang.buffer("params", F64)[first + j].to(type) for j in range(problem.size)], own, 1)
        for i in lang.count(0, points):
            numbers = [
                x for value, parts in curve.at(i) for x in (value, *(curve.factors[j] * parts[j] for j in problem.free))
            ]
            with lang.when(is_real & (i % stride == 0)):
                place = (row.to(I64) * ((points + stride - 1) // stride) + i // stride) * len(numbers)
                for k, number in enumerate(numbers):
                    out[place + k] = number.to(F64)


def curves_of(
    problem: WholeCurve,
    program: Program,
    rows: np.ndarray,
    own: Sequence[np.ndarray],
    stride: int = 1,
    type: lang.Type = F64,
) -> np.ndarray:
    """By row, point, and then the value and the slope by each free parameter. `own` has each row's inputs."""
    problem, device = replace(problem, first_table=0, needs_float64=False), cpu_device()
    out = np.empty((len(rows), ceil_div(program.points, stride), problem.rows_per_point, 1 + len(problem.free)))
    length = problem.scratch_length(program)
    lanes = lanes_with_scratch(device._target.vector_bytes // 8, length, device._target)
    groups = min(ceil_div(len(rows), lanes), groups_with_scratch(lanes, length * type.itemsize, device._target))
    with device._queue() as queue:
        arrays = {"params": rows, **{f"own{k}": each for k, each in enumerate(own)}}
        args = arguments_of(program, type, queue.place) | {
            f"own{k}_length": each.shape[1] for k, each in enumerate(own)
        }
        args |= {name: queue.place(np.ascontiguousarray(each, float)) for name, each in arrays.items()}
        args |= {"scratch": queue.allocate(max(1, groups * lanes * length) * type.itemsize), "scratch_length": length}
        args |= {"out": Memory.of(out), "rows": len(rows), "points": program.points, "stride": stride}
        if len(rows):
            queue.launch((_curves, lanes, problem, type), groups, args, work=program.work * len(rows))
    return out[:, :, 0] if problem.rows_per_point == 1 else out[:, :, 0] + 1j * out[:, :, 1]
