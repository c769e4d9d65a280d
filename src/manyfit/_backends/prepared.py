"""Launches that are repeated with other memory and nothing else changed, for calls that last only microseconds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .base import Queue
    from .memory import Arguments, KernelKey, Memory


class Given(NamedTuple):
    """An argument that lies `offset` bytes into the `number`th memory that a run is given."""

    number: int
    offset: int = 0


class Step(NamedTuple):
    """`Queue.launch`'s arguments, among which some are `Given`."""

    spec: KernelKey
    groups: int
    args: Arguments
    work: float


class Prepared:
    """Made by `Queue.prepare`, and good for any queue of that device."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = [
            (step, [(name, *arg) for name, arg in step.args.items() if isinstance(arg, Given)]) for step in steps
        ]

    def is_bound(self) -> bool:
        """Whether this thread can use the device's queues as it is, without a `with` block."""
        return True

    def run(self, queue: Queue, memories: Sequence[Memory]) -> None:
        for (spec, groups, fixed, work), given in self._steps:
            args = {**fixed}
            for name, number, offset in given:
                args[name] = memories[number] + offset if offset else memories[number]
            queue.launch(spec, groups, args, work=work)
