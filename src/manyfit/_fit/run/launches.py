"""The launches that solve a list of fits by one plan."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from ..._backends import Arguments
from ..._sizes import ceil_div
from ..kernels.fit_list import FitList
from ..kernels.passes import solver_class
from ..kernels.spec import KernelSpec
from ..kernels.whole_fit import is_interruptible, whole_fits
from ..plan import FitShape, filling, groups_with_scratch, plan_round
from .chunk import Chunk


class Launcher(NamedTuple):
    """Fits, the way in which they are to be solved, and what their kernels need beyond the chunk's own arguments."""

    chunk: Chunk
    spec: KernelSpec
    shape: FitShape
    fits: FitList
    args: Arguments
    is_likely_empty: bool = False  # the list's length is on the device, and far below its room

    @property
    def tasks(self) -> int:
        return self.fits.room * (self.chunk.job.starts if self.spec.tries_starts else 1)

    def arguments(self, *more: Arguments) -> Arguments:
        return self.chunk.arguments(self.spec.attempt.type, self.fits, self.args, *more)

    def launch(
        self, kernel: Callable[[KernelSpec], None], tasks: int, *more: Arguments, evaluates: bool = False
    ) -> None:
        """With a team for each of `tasks`. A kernel that `evaluates` the model must loop over them."""
        plan, shape = self.spec.plan, self.shape
        key, groups = (kernel, plan.lanes, self.spec), ceil_div(tasks * plan.team, plan.lanes)
        on_chip, work = plan.on_chip_bytes(shape), shape.work_per_fit * tasks
        if (evaluates or kernel is whole_fits) and (
            length := self.chunk.scratch_length(self.spec.attempt.problem, plan.team)
        ):
            nbytes = length * self.spec.attempt.type.itemsize
            groups = min(groups, groups_with_scratch(plan.lanes, nbytes, self.chunk.target))
            more += ({"scratch": self.chunk.queue.allocate(groups * plan.lanes * nbytes), "scratch_length": length},)
        if kernel is whole_fits and is_interruptible(self.spec, self.chunk.target):
            more += ({"interrupted": self.chunk.queue.counter()},)
        self.chunk.queue.launch(key, groups, self.arguments(*more), on_chip=on_chip, work=work)


def solve_whole_fits(launcher: Launcher) -> None:
    """A team takes a fit from start to end, or until it defers it to the next round."""
    chunk, plan, shape = launcher.chunk, launcher.spec.plan, launcher.shape
    if not plan.defers:
        launcher.launch(
            whole_fits, min(launcher.tasks, filling(plan, chunk.target)) if launcher.is_likely_empty else launcher.tasks
        )
        return
    saved = chunk.unread
    for number in itertools.count():
        tasks, room, stragglers, price = plan_round(plan, shape, chunk.target, number, launcher.fits.room)
        deferred, next_saved = FitList(0, 0, chunk.unread, chunk.unread), chunk.unread
        if room:
            deferred = chunk.new_list(room)
            next_saved = chunk.queue.allocate(
                room * sum(solver_class(launcher.spec).lengths(shape.parameters)) * shape.itemsize
            )
        states = {"saved": saved, "next_saved": next_saved, "is_resuming": number > 0}
        waiting = {"stragglers": stragglers, "price": price}
        launcher.launch(whole_fits, tasks, states, waiting, deferred.to_append_to("deferred"))
        deferred = chunk.shortened(deferred) if room and chunk.target.is_cpu else deferred  # a GPU is not asked
        if not deferred.room:
            return
        launcher, saved = launcher._replace(fits=deferred), next_saved
