"""Calls that are made again, as in a loop. Checking and planning would outlast a small call, or a GPU's large one.

A family gives each call a key, which holds all that decides what the call launches. It cannot hold the values of the
arrays. So a call that has read one of them on the host is not remembered: `View` notes such reads.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backends import Arguments, Memory, Queue, cpu_device
from .._backends.replay import Recorded
from .._planning import holds_plans
from .call import Call
from .kinds import Kind
from .view import Shape

_MOST_KEPT = 256


class Replay(NamedTuple):
    recorded: Recorded
    outputs: list[tuple[str, Shape, np.dtype]]
    host: Queue | None  # for data that lie on no device
    note: Any  # the family's own

    def run(self, kind: Kind, memories: list[Memory], changes: Arguments) -> dict[str, Any] | None:
        """The results, or None if the call would now take another course. It extends `memories`."""
        if self.host is not None:
            arrays = {name: np.empty(shape, dtype) for name, shape, dtype in self.outputs}
            memories += map(Memory.of, arrays.values())
            if not self.recorded.run(self.host, memories, changes):
                return None
            return {name: kind.from_host(array) for name, array in arrays.items()}
        assert kind.queue is not None
        if kind.queue.is_bound():
            return self._queued(kind, kind.queue, memories, changes)
        with kind.queue as queue:
            return self._queued(kind, queue, memories, changes)

    def _queued(self, kind: Kind, queue: Queue, memories: list[Memory], changes: Arguments) -> dict[str, Any] | None:
        results = {}
        for name, shape, dtype in self.outputs:
            results[name], memory = kind.empty(shape, dtype)
            memories.append(memory)
        return results if self.recorded.run(queue, memories, changes) else None


known: dict[Hashable, Replay] = {}
holds_plans(known.clear)


def remember(key: Hashable, call: Call, memories: Sequence[Memory], reads: Sequence[Any], note: Any = None) -> None:
    """`call` has run, and was to be recorded. `memories` are those of its arrays, and `reads` from `noting_reads`."""
    if call.recording is None or {id(memory.owner) for memory in memories} & set(map(id, reads)):
        return
    recording, outputs, places = call.recording
    if (recorded := recording.end([*memories, *places.values()])) is not None:
        if len(known) >= _MOST_KEPT:
            known.clear()
        host = None if call.is_queued else cpu_device()._queue()
        known[key] = Replay(recorded, [(name, *outputs[name]) for name in places], host, note)
