"""The two ways to train through an epoch, each cut into launches that leave room for Ctrl-C."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..._backends.threads import thread_count
from ..._sizes import ceil_div
from ..kernels import epochs, steps, trainers
from ..kernels.passes import Pass
from ..plan import choice
from ..plan.candidates import Plan
from .passes import Runner, scratch_args
from .state import Members

LAUNCH_SECONDS = 0.2


class Launches:
    """Of a kernel that takes many steps. `args` are the fit's."""

    def __init__(self, members: Members, spec: epochs.Training, chosen: Plan, args: Mapping[str, Any]) -> None:
        architecture, queue, target = spec.architecture, members.queue, members.queue.target
        self._queue, self._nets, self._steps, self._plan = queue, len(members), args["steps"], chosen
        self._kernel = trainers.KERNELS[chosen.kind], chosen.lanes, spec, chosen
        self._step_work, step_seconds = choice.step_cost(architecture, chosen, args["batch"], target)
        held_out = args["validation_rows"] if spec.validation else 0
        epoch_seconds = step_seconds * self._steps + choice.validation_seconds(architecture, chosen, held_out, target)
        # Only the cuts within an epoch change a bit of the history, and they do not depend on the threads.
        self._steps_at_once = max(1, min(self._steps, int(LAUNCH_SECONDS / step_seconds)))
        side_by_side = (thread_count() if target.is_cpu else 4 * target.units) * chosen.nets_per_group
        waves = max(1, int(LAUNCH_SECONDS / epoch_seconds))
        job_bytes = choice.scratch_cells(architecture, "gradients", chosen, target) * architecture.type.itemsize
        self._nets_at_once = max(1, min(self._nets, waves * side_by_side, choice.SCRATCH_BYTES // max(job_bytes, 1)))
        self._pace = waves / ceil_div(self._nets, side_by_side) / 4  # a cautious start, until a launch has been timed
        self._args = {**args, **scratch_args(queue, architecture, "gradients", chosen, self._nets_at_once)}

    @property
    def epochs_at_once(self) -> int:
        return max(1, int(self._pace)) if self._steps_at_once == self._steps else 1

    def epochs(self, first_epoch: int, stop_epoch: int, *, closes: bool) -> Iterator[float]:
        """Yields the epochs done since it last did."""
        args, length, started = self._args, stop_epoch - first_epoch, time.perf_counter()
        args.update(first_epoch=first_epoch, stop_epoch=stop_epoch)
        for first_step in range(0, self._steps, self._steps_at_once):
            stop_step = min(first_step + self._steps_at_once, self._steps)
            args.update(first_step=first_step, stop_step=stop_step, closes=int(closes and stop_step == self._steps))
            for first in range(0, self._nets, self._nets_at_once):
                count = min(self._nets_at_once, self._nets - first)
                args.update(first=first, stop=first + count)
                done = length * (stop_step - first_step) * count
                self._queue.launch(
                    self._kernel, ceil_div(count, self._plan.nets_per_group), args, work=self._step_work * done
                )
                self._queue.finish()
                yield done / self._steps / self._nets
        self._pace = length * LAUNCH_SECONDS / max(time.perf_counter() - started, LAUNCH_SECONDS / 4)


class Passes:
    """Each step is a pass that gives the gradients, and a launch that applies them."""

    def __init__(self, members: Members, spec: epochs.Training, args: Mapping[str, Any]) -> None:
        self._queue, self._rule, self._args = members.queue, spec.rule, args
        task = Pass(spec.architecture, "gradients", spec.loss, spec.sources)
        self._runner = Runner(members, members.queue, task, len(members), args["batch"], args)
        self._steps_per_wait = max(1, min(64, int(1e10 / (len(members) * spec.architecture.cells * args["batch"]))))

    def epoch(self, epoch: int) -> Iterator[float]:
        """Yields the share of it done since it last did."""
        count, batch, rows, means = (self._args[name] for name in ("steps", "batch", "rows", "means"))
        for step in range(count):
            self._runner.args.update(epoch=epoch, step=step)
            for _ in self._runner.run(step * batch, min((step + 1) * batch, rows), means):
                self._runner.over_gradients(steps.take_step, self._rule)
            if (step + 1) % self._steps_per_wait == 0:
                self._queue.finish()
            yield 1 / count
