"""Running an algorithm that is a sequence of phases.

A program states its sequence once, against a `Flow`. Where a job's lanes can wait for one another, the whole sequence
is traced into one persistent kernel. Elsewhere the host follows it, and launches each phase.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from .. import _lang as lang
from .._backends import Arguments, KernelSpec, Queue
from .._lang import I32
from .cpu_schedule import CpuSchedule
from .gpu_schedule import GpuSchedule
from .lane_schedule import LaneSchedule
from .layout import Shape
from .plan import Plan
from .schedule import Schedule

# Rough rates, only to cut work into launches: products a second, and seconds that a phase takes at least.
_LAUNCH_SECONDS = 0.2
_CORE_RATE, _UNIT_RATE = 1e10, 5e10
_CORE_PHASE, _GROUP_PHASE = 1e-7, 4e-6


@dataclass(frozen=True)
class Flow:
    """Its numbers are Python's on the host, and traced in a kernel."""

    number: Callable[[str], Any]  # an int32 argument of the launch
    loop: Callable[[Any, Any], Iterable[Any]]
    run: Callable[..., None]  # a phase, with its counters by name; it has ended everywhere before the next starts
    is_stepped: bool


class Program(ABC):
    """A frozen dataclass of the choices that a kernel is specialised on."""

    @abstractmethod
    def phases(self, schedule: Schedule) -> Any:
        """An object with a method for each phase, and `start` and `finish` for the two ends of a kernel."""

    @abstractmethod
    def sequence(self, flow: Flow) -> None: ...


def _schedule(shape: Shape, plan: Plan) -> Schedule:
    lang.flush_denormals()
    if not plan.crew:
        return LaneSchedule(shape, plan)
    return CpuSchedule(shape, plan) if lang.target().is_cpu else GpuSchedule(shape, plan)


def _whole_kernel(program: Program, shape: Shape, plan: Plan) -> None:
    schedule = _schedule(shape, plan)
    phases = program.phases(schedule)

    def run(phase: str, **counters: Any) -> None:
        getattr(phases, phase)(**counters)
        schedule.wait()

    phases.start()
    program.sequence(Flow(lambda name: lang.scalar(name, I32), lang.count, run, is_stepped=False))
    phases.finish()


def _phase_kernel(program: Program, shape: Shape, plan: Plan, phase: str, counters: tuple[str, ...]) -> None:
    phases = program.phases(_schedule(shape, plan))
    getattr(phases, phase)(**{name: lang.scalar(name, I32) for name in counters})


def persistent_kernel(program: Program, shape: Shape, plan: Plan) -> KernelSpec:
    return _whole_kernel, plan.lanes, program, shape, plan


def launch(queue: Queue, program: Program, shape: Shape, plan: Plan, args: Arguments, phases: int) -> None:
    """Run the program's sequence, of about `phases` phases, for `args["jobs"]` jobs."""
    groups, work = plan.groups(args["jobs"]), 2.0 * shape.weights * shape.batch * args["jobs"]
    if not plan.is_stepped:
        arrived = {"arrived": queue.counter()} if plan.crew > 1 else {}
        queue.launch(persistent_kernel(program, shape, plan), groups, {**args, **arrived}, work=work * phases)
        return

    def run(phase: str, **counters: int) -> None:
        spec = _phase_kernel, plan.lanes, program, shape, plan, phase, tuple(counters)
        queue.launch(spec, groups, {**args, **counters}, work=work)

    program.sequence(Flow(args.__getitem__, range, run, is_stepped=True))


def phases_per_launch(queue: Queue, shape: Shape, plan: Plan, jobs: int) -> int:
    """How many keep the device for about a fifth of a second, after which the host hears Ctrl-C."""
    products = shape.weights * shape.batch * jobs
    if shape.type == lang.F64:
        products *= 16 if queue.device._is_gpu else 2  # most GPUs have few float64 units
    if queue.device._is_gpu:
        busy = min(plan.groups(jobs), queue.target.units)
        seconds = (_GROUP_PHASE if plan.crew else 5e-9 * shape.weights * shape.batch) + products / (_UNIT_RATE * busy)
    else:
        seconds = (_CORE_PHASE * plan.groups(jobs) + products / _CORE_RATE) * (1 if queue.target.is_cpu else 10)
    return int(_LAUNCH_SECONDS / (seconds + plan.is_stepped * 2e-5))
