"""Launching passes: a plan, its scratch memory, and the loop over as many nets as that holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from ..._arrays import View
from ..._backends import KernelKey, Memory, Queue
from ..._lang import I32
from ..._sizes import ceil_div
from ..kernels import passes
from ..kernels.operands import WIDEST_LOAD, Source
from ..kernels.tiles import stage_count
from ..maths.architecture import QUAD, Architecture
from ..plan import choice
from ..plan.candidates import Plan
from ..plan.workspace import Task, Workspace
from .state import Members, allocate, group_lanes

_MOST_QUEUED = 4e9  # operations for each unit of the device, so that Ctrl-C finds little to wait for
_IN_ORDER = {"shuffles": 0, "seed": 0, "epoch": 0, "earlier_epochs": 0}


def source_of(view: View, queue: Queue) -> Source:
    """Of inputs shaped (nets, rows, columns). Targets are few, and are read one by one at any stride."""
    if view.strides[2] != 1 and view.shape[2] > 1:
        return Source(view.dtype, 0)
    size = view.dtype.itemsize
    run = 1 if queue.target.is_cpu else min(QUAD, WIDEST_LOAD // size)
    while view.memory.address % (run * size) or any(n % run for n in (*view.strides[:2], view.shape[2])):
        run //= 2
        if run <= 1:
            return Source(view.dtype, 1)
    return Source(view.dtype, run)


def table_args(name: str, view: View) -> dict[str, Any]:
    net, row, column = view.strides
    return {name: view.memory, f"{name}_net": net, f"{name}_row": row, f"{name}_column": column}


def scratch_args(queue: Queue, architecture: Architecture, task: Task, chosen: Plan, jobs: int) -> dict[str, Memory]:
    """What a tile keeps in device memory."""
    if chosen.kind != "tiles":
        return {}
    space, type, args = Workspace.of(architecture, task, chosen.rows, queue.target.is_cpu), architecture.type, {}
    if not chosen.tiles_on_chip:
        args["tiles"] = allocate(queue, jobs * space.tile_cells, type)
        args["tile_rows"] = allocate(queue, jobs * chosen.rows, I32)
    if task == "gradients":
        args["partials"] = allocate(queue, jobs * architecture.cells, type)
        if not chosen.matrices_on_chip:
            args["transposed"] = allocate(queue, jobs * space.transposed_cells, type)
    return args


class Runner:
    """Runs one kind of pass for `nets` nets, over at most `rows` rows at a time. `args` has the data and results."""

    def __init__(
        self, members: Members, queue: Queue, spec: passes.Pass, nets: int, rows: int, args: Mapping[str, Any]
    ) -> None:
        architecture, task, target = spec.architecture, spec.task, queue.target
        self._queue, self._spec, self._nets = queue, spec, nets
        self._queued = 0.0
        self._plan = chosen = choice.plan_pass(architecture, task, nets, rows, target)
        self._spread = spread = choice.spread_pass(architecture, task, chosen, nets, rows, target)
        self._kernel: KernelKey = (passes.KERNELS[chosen.kind], chosen.lanes, spec, chosen)
        scratch = scratch_args(queue, architecture, task, chosen, spread.nets * spread.parts)
        self.args = {**members.args, **_IN_ORDER, **scratch, "crew": spread.crew, **args}
        if spec.sources.y:
            self.args["losses"] = allocate(queue, spread.nets * spread.parts * spread.crew, architecture.type)

    def run(self, begin: int, end: int, means: Memory | None = None) -> Iterator[tuple[int, int]]:
        """Yields each range of nets once it is queued; `args` then says where the parts of its gradients lie.

        `means` gets the rows' share of each net's mean loss, on top of that of the rows before `begin`.
        """
        queue, chosen, spread, args = self._queue, self._plan, self._spread, self.args
        architecture, task = self._spec.architecture, self._spec.task
        parts = min(spread.parts, ceil_div(end - begin, chosen.rows))
        slots, work = parts * spread.crew, 2 * architecture.cells * (end - begin) * (3 if task == "gradients" else 1)
        args.update(begin=begin, end=end, parts=parts, scale=1 / (end - begin), loss_scale=1 / args["rows"])
        for first in range(0, self._nets, spread.nets):
            count = min(spread.nets, self._nets - first)
            args.update(first=first, stop=first + count)
            is_direct = means is not None and slots == 1 and not begin
            own = args | {"losses": means + first * architecture.type.itemsize} if means and is_direct else args
            groups = ceil_div(count, chosen.nets_per_group) * slots
            if chosen.is_staged:
                rounds, stages = ceil_div(end - begin, parts * chosen.rows), stage_count(architecture, task)
                for number in range(rounds * stages):
                    own["round"], own["stage"] = divmod(number, stages)
                    self._launch(groups, own, count * work / (rounds * len(architecture.layers)))
            else:
                self._launch(groups, own, count * work)
            if means is not None and not is_direct:
                adding = args | {"slots": slots, "means": means, "adds": int(begin > 0)}
                queue.launch((passes.add_losses, group_lanes(queue), architecture.type), count, adding)
            yield first, first + count

    def over_gradients(self, body: Callable[..., None], *more: Hashable) -> None:
        """Launch one of the `steps` that read the gradients' parts, for the nets that `run` last yielded."""
        queue, architecture, lanes = self._queue, self._spec.architecture, group_lanes(self._queue)
        crew = max(1, min(architecture.cells // (lanes * (64 if queue.target.is_cpu else 1)), 8 * queue.target.units))
        nets = self.args["stop"] - self.args["first"]
        kernel: Any = body, lanes, architecture.type, *more
        work = nets * architecture.cells * (20 + 4 * self.args["parts"])
        queue.launch(kernel, nets * crew, self.args | {"crew": crew}, work=work)

    def _launch(self, groups: int, args: Mapping[str, Any], work: float) -> None:
        if self._queued > _MOST_QUEUED * self._queue.target.units:
            self._queue.finish()
            self._queued = 0
        self._queue.launch(self._kernel, groups, args, work=work)
        self._queued += work
