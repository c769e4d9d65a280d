"""Prepared launches take new memory on every run, and keep the rest."""

import numpy as np
from kernels import lanes_on

from manyfit import _lang as lang
from manyfit._backends import Given, Step, find


def scaled():
    lane = lang.lane()
    lang.buffer("out", lang.F32)[lane] = lang.buffer("a", lang.F32)[lane] * lang.scalar("factor", lang.F32)


def test_steps_run_in_order_on_the_memory_given(device):
    lanes = lanes_on(device)
    steps = [
        Step((scaled, lanes), 1, {"a": Given(0, 8), "out": Given(1), "factor": 2}, 0),
        Step((scaled, lanes), 1, {"a": Given(1), "out": Given(2), "factor": 3}, 0),
    ]
    with find(device)._queue() as queue:
        prepared = queue.prepare(steps)
        assert queue.is_bound()
        for a, changes in zip(
            np.arange(3 * (lanes + 2), dtype="f4").reshape(3, -1), [{}, {"factor": 5}, {}], strict=True
        ):
            memories = [queue.place(a), queue.allocate(4 * lanes), queue.allocate(4 * lanes)]
            prepared.run(queue, memories, changes)
            queue.read(out := np.empty(lanes, np.float32), memories[2])
            np.testing.assert_array_equal(out, (25 if changes else 6) * a[2:])
