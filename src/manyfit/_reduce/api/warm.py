"""A call like an earlier one, with nothing left to check or plan: it allocates its results and launches."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.kinds import Kind
from ..._backends import Memory, Queue
from ..run.job import Job
from ..run.passes import Runner
from ..run.pieces import whole_runner

_MOST_REMEMBERED = 256


class Warm:
    def __init__(self, job: Job, runner: Runner, queue: Queue) -> None:
        self._outputs = [(name, shape, dtype) for name, (shape, dtype) in job.outputs.items()]
        self._runner = runner
        self._host_queue = queue

    def run(self, kind: Kind, memory: Memory) -> dict[str, Any]:
        if kind.queue is None:
            results = {name: np.empty(shape, dtype) for name, shape, dtype in self._outputs}
            self._runner.run(self._host_queue, [memory, *map(Memory.of, results.values())])
            return {name: kind.from_host(result) for name, result in results.items()}
        if self._runner.prepared.is_bound():
            return self._queued(kind, kind.queue, memory)
        with kind.queue as queue:
            return self._queued(kind, queue, memory)

    def _queued(self, kind: Kind, queue: Queue, memory: Memory) -> dict[str, Any]:
        memories, results = [memory], {}
        for name, shape, dtype in self._outputs:
            results[name], memory = kind.empty(shape, dtype)
            memories.append(memory)
        self._runner.run(queue, memories)
        return results


known: dict[Hashable, Warm] = {}


def remember(key: Hashable, job: Job, queue: Queue, view: View) -> None:
    """Keep a job that has just run where `view` lies, if it is one piece and can neither warn nor fail."""
    is_plain = not (job.statistic.flags_vacant or job.is_complex) and view.size and job.length > job.ddof
    if is_plain and (runner := whole_runner(job, queue, [view])) is not None:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = Warm(job, runner, queue)
