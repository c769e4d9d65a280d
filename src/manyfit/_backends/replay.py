"""A record of what a call did on its queue, which can be played again with other arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._sizes import round_up
from . import KernelKey, Memory, Queue
from .memory import Arguments

_MOST_STEPS = 16
_COUNTER_BYTES = 64  # for all of a tape's counters, at the start of its scratch memory
_ZEROS = np.zeros(_COUNTER_BYTES, np.uint8)


class _Launch(NamedTuple):
    start: Callable[[Queue, dict[str, Any]], None]
    spec: KernelKey
    args: dict[str, Any]
    given: list[tuple[str, int, int]]  # an argument's name, the memory in which it lies, and how far into that


class _Expected(NamedTuple):
    """What a counter held when the call read it, and decided by."""

    offset: int
    value: int


class Tape(Queue):
    """Passes everything on to `queue`. A call that waits for its work or reads an array spoils the tape."""

    def __init__(self, queue: Queue) -> None:
        super().__init__(queue.device)
        self._queue, self._is_spoilt = queue, False
        self._steps: list[_Launch | _Expected] = []
        self._scratch: dict[int, tuple[Memory, int]] = {}  # by the id of its owner, with its offset when played
        self._counters, self._scratch_bytes = 0, _COUNTER_BYTES

    def allocate(self, nbytes: int) -> Memory:
        memory = self._keep(self._queue.allocate(nbytes), self._scratch_bytes)
        self._scratch_bytes += round_up(nbytes, 256)
        return memory

    def counter(self) -> Memory:
        self._counters += 1
        self._is_spoilt |= 4 * self._counters > _COUNTER_BYTES
        return self._keep(self._queue.counter(), 4 * (self._counters - 1))

    def _keep(self, memory: Memory, offset: int) -> Memory:
        if not self._is_spoilt:
            self._scratch[id(memory.owner)] = memory, offset
        return memory

    def _add(self, step: _Launch | _Expected) -> None:
        self._steps.append(step)
        if self._is_spoilt or len(self._steps) > _MOST_STEPS:
            self._spoil()

    def _spoil(self) -> None:
        self._is_spoilt, self._steps, self._scratch = True, [], {}

    def place(self, array: np.ndarray) -> Memory:
        """What is placed must be constant."""
        return self._queue.place(array)

    def write(self, memory: Memory, array: np.ndarray) -> None:
        self._spoil()
        self._queue.write(memory, array)

    def read(self, array: np.ndarray, memory: Memory) -> None:
        self._spoil()
        self._queue.read(array, memory)

    def finish(self) -> None:
        self._spoil()
        self._queue.finish()

    def read_counter(self, counter: Memory) -> int:
        value = self._queue.read_counter(counter)
        if not self._is_spoilt:
            self._add(_Expected(self._scratch[id(counter.owner)][1], value))
        return value

    def launch(self, spec: KernelKey, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        self._run(lambda queue, each: queue.launch(spec, groups, each, on_chip=on_chip, work=work), spec, args)

    def repeat(self, phases: Sequence[tuple[KernelKey, int]], args: Arguments, pending: Memory, **rest: Any) -> None:
        self._run(
            lambda queue, each: queue.repeat(phases, each, each["pending"], **rest),
            phases[0][0],
            {**args, "pending": pending},
        )

    def _run(self, start: Callable[[Queue, dict[str, Any]], None], spec: KernelKey, args: Arguments) -> None:
        step = _Launch(start, spec, dict(args), [])
        start(self._queue, step.args)
        self._add(step)

    def cut(self, given: Sequence[Memory]) -> bool:
        """End the recording, and let go of its scratch memory and of the `given` arrays, which `play` is to replace.

        False if it cannot be played, or if some array was copied or shares its memory with another.
        """
        places = {id(memory.owner): (k, memory.address) for k, memory in enumerate(given)}
        if self._is_spoilt or len(places) < len(given):
            return False
        places |= {owner: (len(given), memory.address - at) for owner, (memory, at) in self._scratch.items()}
        launches = [step for step in self._steps if isinstance(step, _Launch)]
        for step in launches:
            for name, value in list(step.args.items()):
                if isinstance(value, Memory) and id(value.owner) in places:
                    number, start = places[id(value.owner)]
                    step.given.append((name, number, step.args.pop(name).address - start))
        self._scratch = {}
        return {number for step in launches for _, number, _ in step.given} >= {*range(len(given))}

    def play(self, queue: Queue, given: list[Memory], changes: Callable[[KernelKey], Mapping[str, Any]]) -> bool:
        """`changes` gives each kernel's new numbers. False if a counter now holds another value than it did."""
        if self._counters or self._scratch_bytes > _COUNTER_BYTES:
            given = [*given, queue.allocate(self._scratch_bytes)]
            queue.write(given[-1], _ZEROS)
        for step in self._steps:
            if isinstance(step, _Launch):
                args = {**step.args, **changes(step.spec)}
                for name, number, offset in step.given:
                    args[name] = given[number] + offset if offset else given[number]
                step.start(queue, args)
            elif queue.read_counter(given[-1] + step.offset) != step.value:
                return False
        return True
