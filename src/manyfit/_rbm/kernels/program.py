"""Running an algorithm that is a sequence of phases.

A program states its sequence once, against a `Flow`. Where a job's lanes can wait for one another, the whole sequence
is traced into one persistent kernel. Elsewhere the host follows it, and launches each phase.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ... import _lang as lang
from ..._backends import Arguments, KernelKey, Queue
from ..._lang import I32, U16
from ..maths.layout import Shape
from ..plan import Plan
from ..run.cost import phases_per_launch
from .products import Schedule, posts_length, schedule_for


@dataclass(frozen=True)
class Flow:
    """Its numbers are Python's on the host, and traced in a kernel."""

    number: Callable[[str], Any]  # an int32 argument of the launch
    loop: Callable[[Any, Any], Iterable[Any]]
    run: Callable[..., None]  # a phase, with its counters by name; the next may read the states that it drew
    meet: Callable[[], None]  # the next phase may read whatever else the earlier ones stored
    is_stepped: bool


class Program(ABC):
    """A frozen dataclass of the choices that a kernel is specialised on."""

    @abstractmethod
    def phases(self, schedule: Schedule) -> Any:
        """An object with a method for each phase, and `start` and `finish` for the two ends of a kernel."""

    @abstractmethod
    def sequence(self, flow: Flow) -> None: ...


def _whole_kernel(program: Program, shape: Shape, plan: Plan) -> None:
    schedule = schedule_for(shape, plan)
    phases = program.phases(schedule)

    def run(phase: str, **counters: Any) -> None:
        getattr(phases, phase)(**counters)
        schedule.pass_on()

    schedule.meet()  # posted layers have been opened
    phases.start()
    program.sequence(Flow(lambda name: lang.scalar(name, I32), lang.count, run, schedule.meet, is_stepped=False))
    phases.finish()


def _phase_kernel(program: Program, shape: Shape, plan: Plan, phase: str, counters: tuple[str, ...]) -> None:
    phases = program.phases(schedule_for(shape, plan))
    getattr(phases, phase)(**{name: lang.scalar(name, I32) for name in counters})


def persistent_kernel(program: Program, shape: Shape, plan: Plan) -> KernelKey:
    return _whole_kernel, plan.lanes, program, shape, plan


def launch(queue: Queue, program: Program, shape: Shape, plan: Plan, args: Arguments, phases: int) -> None:
    """Run the program's sequence, of about `phases` phases, for `args["jobs"]` jobs."""
    groups, work = plan.groups(args["jobs"]), shape.phase_work * args["jobs"]
    if not plan.is_stepped:
        own = {"arrived": queue.counter()} if plan.crew > 1 else {}
        if plan.posts_states:
            own["posts"] = queue.allocate(args["jobs"] * posts_length(shape) * U16.itemsize)
        queue.launch(persistent_kernel(program, shape, plan), groups, {**args, **own}, work=work * phases)
        return

    launched, at_once = itertools.count(1), max(1, phases_per_launch(queue, shape, plan, args["jobs"]))

    def run(phase: str, **counters: int) -> None:
        spec = _phase_kernel, plan.lanes, program, shape, plan, phase, tuple(counters)
        queue.launch(spec, groups, {**args, **counters}, work=work)
        if not next(launched) % at_once:  # Ctrl-C would wait for all that is queued
            queue.finish()

    program.sequence(Flow(args.__getitem__, range, run, lambda: None, is_stepped=True))
