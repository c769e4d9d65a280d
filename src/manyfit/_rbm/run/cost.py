"""Rough times, only to choose a device and to cut work into launches."""

from __future__ import annotations

from ..._backends import Queue
from ..._backends.threads import thread_count
from ..._lang import F64
from ..maths.layout import Shape
from ..plan import Plan, cpu_groups, fits_a_lane

_LAUNCH_SECONDS = 0.2
_CORE_RATE, _UNIT_RATE = 3e10, 1e11  # operations a second, of a CPU's core and of a GPU's multiprocessor
_CORE_PHASE, _GROUP_PHASE, _STEPPED_PHASE = 1e-7, 2e-6, 2e-5  # the least seconds that a phase takes
_LANE_OPERATION = 1e-9  # seconds, in a GPU's lane


def host_work(shape: Shape, jobs: int, phases: float) -> float:
    """The `work` of `Call.choose`, which takes all threads to be busy and a GPU's phases to need no least time."""
    work = jobs * shape.phase_work * shape.type.itemsize / 4
    per_thread = work / min(thread_count(), cpu_groups(shape, jobs))
    least_on_gpu = _LANE_OPERATION * shape.phase_work / 2 if fits_a_lane(shape) else _GROUP_PHASE
    return per_thread * thread_count() * phases if per_thread / _CORE_RATE > least_on_gpu else 0


def phases_per_launch(queue: Queue, shape: Shape, plan: Plan, jobs: int) -> int:
    """How many keep the device for about a fifth of a second, after which the host hears Ctrl-C."""
    work, groups = jobs * shape.phase_work, plan.groups(jobs)
    if shape.type == F64:
        work *= 16 if queue.device._is_gpu else 2  # most GPUs have few float64 units
    if queue.device._is_gpu:
        least = _GROUP_PHASE * max(1, groups / queue.target.units) if plan.crew else _LANE_OPERATION * work / jobs
        seconds = least + work / (_UNIT_RATE * min(groups, queue.target.units))
    else:
        seconds = (_CORE_PHASE * groups + work / _CORE_RATE) * (1 if queue.target.is_cpu else 10)
    return int(_LAUNCH_SECONDS / (seconds + plan.is_stepped * _STEPPED_PHASE))
