"""A record of the launches that a call made, which can be made again on other memory."""

import itertools
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._sizes import round_up
from .base import Prepared, Queue
from .memory import Arguments, Given, KernelKey, Memory, Phases, Step

_MOST_STEPS = 96
_ALIGNMENT = 256  # also the room for all counters, at the start of the scratch memory
_ZEROS = np.zeros(_ALIGNMENT, np.uint8)
_SCRATCH_KEPT = 2**22  # bytes, for each thread and device

_held = threading.local()


class _Loop(NamedTuple):
    """The arguments of `Queue.iterate`. The step holds those of the kernels, and the counter as "pending"."""

    phases: Phases
    step: Step
    options: Mapping[str, Any]

    def run(self, queue: Queue, memories: Sequence[Memory], changes: Arguments) -> None:
        args = {**self.step.placed(memories), **changes}
        queue.iterate(self.phases, args, args["pending"], **self.options)


class _Expected(NamedTuple):
    """What a counter held when the call read it, and decided by."""

    offset: int
    value: int


class Recorded(NamedTuple):
    parts: list[Prepared | _Loop | _Expected]
    scratch_bytes: int
    has_counters: bool

    def run(self, queue: Queue, memories: list[Memory], changes: Arguments) -> bool:
        """`changes` are new numbers for the kernels. False if a counter now holds another value than it did."""
        if self.scratch_bytes:
            # One thread's calls on a device's default queue follow each other, so they share their scratch memory.
            size, scratch = (0, None) if queue.stream_number else _held.__dict__.get(queue.device.name, (0, None))
            if scratch is None or size < self.scratch_bytes:
                scratch = queue.allocate(self.scratch_bytes)
                if not queue.stream_number and self.scratch_bytes <= _SCRATCH_KEPT:
                    _held.__dict__[queue.device.name] = self.scratch_bytes, scratch
            if self.has_counters:
                queue.write(scratch, _ZEROS)
            memories = [*memories, scratch]
        for part in self.parts:
            if not isinstance(part, _Expected):
                part.run(queue, memories, changes)
            elif queue.read_counter(memories[-1] + part.offset) != part.value:
                return False
        return True


class Recording(Queue):
    """Passes everything on to `queue`. Waiting for the work, or copying to or from an array, invalidates it."""

    def __init__(self, queue: Queue) -> None:
        super().__init__(queue.device)
        self._queue, self._is_valid = queue, True
        self._steps: list[Step | _Loop | _Expected] = []
        self._scratch: dict[int, tuple[Memory, int]] = {}  # by the id of its owner, with its offset in a replay
        self._counters, self._scratch_bytes = 0, _ALIGNMENT

    def _invalidate(self) -> None:
        self._is_valid, self._steps, self._scratch = False, [], {}

    def _keep(self, memory: Memory, offset: int) -> Memory:
        if self._is_valid:
            self._scratch[id(memory.owner)] = memory, offset
        return memory

    def _add(self, step: Step | _Loop | _Expected) -> None:
        self._steps.append(step)
        if not self._is_valid or len(self._steps) > _MOST_STEPS or 4 * self._counters > _ALIGNMENT:
            self._invalidate()

    def allocate(self, nbytes: int) -> Memory:
        memory = self._keep(self._queue.allocate(nbytes), self._scratch_bytes)
        self._scratch_bytes += round_up(nbytes, _ALIGNMENT)
        return memory

    def counter(self) -> Memory:
        self._counters += 1
        return self._keep(self._queue.counter(), 4 * (self._counters - 1))

    def place(self, array: np.ndarray) -> Memory:
        """What is placed must be constant."""
        return self._queue.place(array)

    def write(self, memory: Memory, array: np.ndarray) -> None:
        self._invalidate()
        self._queue.write(memory, array)

    def read(self, array: np.ndarray, memory: Memory) -> None:
        self._invalidate()
        self._queue.read(array, memory)

    def finish(self) -> None:
        self._invalidate()
        self._queue.finish()

    def read_counter(self, counter: Memory) -> int:
        value = self._queue.read_counter(counter)
        if self._is_valid:
            self._add(_Expected(self._scratch[id(counter.owner)][1], value))
        return value

    def launch(self, key: KernelKey, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        self._queue.launch(key, groups, args, on_chip=on_chip, work=work)
        if groups:
            self._add(Step(key, groups, args, work, on_chip))

    def iterate(self, phases: Phases, args: Arguments, pending: Memory, **rest: Any) -> None:
        self._queue.iterate(phases, args, pending, **rest)
        self._add(_Loop(phases, Step(*phases[0], {**args, "pending": pending}), rest))

    def end(self, given: Sequence[Memory]) -> Recorded | None:
        """It holds neither the scratch memory nor the `given` arrays, which each run is to replace.

        None if the recording is invalid, or if some array was copied or shares its memory with another.
        """
        places = {id(memory.owner): (k, memory.address) for k, memory in enumerate(given)}
        if not self._is_valid or len(places) < len(given):
            return None
        places |= {owner: (len(given), memory.address - at) for owner, (memory, at) in self._scratch.items()}
        unused = set(range(len(given)))

        def lifted(step: Step) -> Step:
            args = dict(step.args)
            for name, value in args.items():
                if isinstance(value, Memory) and id(value.owner) in places:
                    number, start = places[id(value.owner)]
                    args[name] = Given(number, value.address - start)
                    unused.discard(number)
            return step._replace(args=args)

        parts: list[Any] = []
        for kind, run in itertools.groupby(self._steps, type):
            steps: list[Any] = list(run)
            if kind is Step:
                parts.append(self._queue.prepare(list(map(lifted, steps))))
            else:
                parts += [each._replace(step=lifted(each.step)) for each in steps] if kind is _Loop else steps
        return None if unused else Recorded(parts, self._scratch_bytes * bool(self._scratch), self._counters > 0)
