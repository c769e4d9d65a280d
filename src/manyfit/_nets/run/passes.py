"""Launching passes: a plan, its scratch memory, and the loop over as many nets as that holds."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import Call, View
from ..._backends import KernelKey, Memory, Queue
from ..._lang import I32
from ..._progress import Backlog
from ..._sizes import ceil_div, spans
from ..kernels import passes, steps
from ..kernels.operands import WIDEST_LOAD, Source, Sources
from ..kernels.passes import Pass
from ..kernels.tiles import stage_count
from ..maths.architecture import QUAD, Architecture
from ..plan import choice
from ..plan.candidates import Plan
from ..plan.workspace import Task, Workspace
from .state import Members, allocate, group_lanes

_MOST_QUEUED = 4e9  # operations for each unit of the device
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
        self, members: Members, queue: Queue, spec: Pass, nets: int, rows: int, args: Mapping[str, Any]
    ) -> None:
        architecture, task, target = spec.architecture, spec.task, queue.target
        self._queue, self._spec, self._nets = queue, spec, nets
        self._backlog = Backlog(queue.finish, _MOST_QUEUED * target.units)
        self._plan = chosen = choice.plan_pass(architecture, task, nets, rows, target)
        self._spread = spread = choice.spread_pass(architecture, task, chosen, nets, rows, target)
        self._kernel: KernelKey = (passes.KERNELS[chosen.kind], chosen.lanes, spec, chosen)
        scratch = scratch_args(queue, architecture, task, chosen, spread.nets * spread.parts)
        self.args = {**members.args, **_IN_ORDER, **scratch, "groups_per_job": spread.groups_per_job, **args}
        if spec.sources.y:
            self.args["losses"] = allocate(queue, spread.nets * spread.parts * spread.groups_per_job, architecture.type)

    def run(self, begin: int, end: int, means: Memory | None = None) -> Iterator[tuple[int, int]]:
        """Yields each range of nets once it is queued; `args` then says where the parts of its gradients lie.

        `means` gets the rows' share of each net's mean loss, on top of that of the rows before `begin`.
        """
        queue, chosen, spread, args = self._queue, self._plan, self._spread, self.args
        architecture, task = self._spec.architecture, self._spec.task
        parts = min(spread.parts, ceil_div(end - begin, chosen.rows))
        slots = parts * spread.groups_per_job
        work = 2 * architecture.cells * (end - begin) * (3 if task == "gradients" else 1)
        args.update(begin=begin, end=end, parts=parts, scale=1 / (end - begin), loss_scale=1 / args["rows"])
        for first, stop in spans(self._nets, spread.nets):
            args.update(first=first, stop=stop)
            count = stop - first
            is_direct = means is not None and slots == 1 and not begin
            own = args | {"losses": means + first * architecture.type.itemsize} if means and is_direct else args
            groups = ceil_div(count, chosen.nets_per_group) * slots
            if chosen.is_multi_launch:
                rounds, stages = ceil_div(end - begin, parts * chosen.rows), stage_count(architecture, task)
                for number in range(rounds * stages):
                    own["round"], own["stage"] = divmod(number, stages)
                    self._launch(groups, own, count * work / (rounds * len(architecture.layers)))
            else:
                self._launch(groups, own, count * work)
            if means is not None and not is_direct:
                adding = args | {"slots": slots, "means": means, "adds": int(begin > 0)}
                queue.launch((passes.add_losses, group_lanes(queue), architecture.type), count, adding)
            yield first, stop

    def over_gradients(self, body: Callable[..., None], *more: Hashable) -> None:
        """Launch one of the `steps` that read the gradients' parts, for the nets that `run` last yielded."""
        queue, architecture, lanes = self._queue, self._spec.architecture, group_lanes(self._queue)
        each = max(1, min(architecture.cells // (lanes * (64 if queue.target.is_cpu else 1)), 8 * queue.target.units))
        nets = self.args["stop"] - self.args["first"]
        kernel: Any = body, lanes, architecture.type, *more
        work = nets * architecture.cells * (20 + 4 * self.args["parts"])
        queue.launch(kernel, nets * each, self.args | {"groups_per_job": each}, work=work)

    def _launch(self, groups: int, args: Mapping[str, Any], work: float) -> None:
        self._backlog.admit(work)
        self._queue.launch(self._kernel, groups, args, work=work)


def evaluate(
    members: Members, call: Call, task: Task, tables: Mapping[str, View], loss: str, chosen: np.ndarray | None
) -> dict[str, Any]:
    """The `chosen` nets' results by name: "outputs0", "sums0" and so on for each layer, "means", or "gradients"."""
    architecture, (nets, rows, _) = members.architecture, tables["x"].shape
    if task == "loss":
        shapes: dict[str, tuple[int, ...]] = {"means": (nets,)}
    elif task == "gradients":
        shapes = {"gradients": (nets, architecture.parameters)}
    else:
        layers = architecture.layers[-1:] if task == "outputs" else architecture.layers
        kinds = ("outputs",) if task == "outputs" else ("sums", "outputs")
        shapes = {f"{kind}{layer.number}": (nets, rows, layer.outputs) for layer in layers for kind in kinds}

    def work(queue: Queue, views: Sequence[View], results: Mapping[str, Any]) -> None:
        args: dict[str, Any] = {"rows": rows, **results}
        for name, view in zip(tables, views, strict=False):
            args |= table_args(name, view)
        sources = Sources(source_of(views[0], queue), Source(views[1].dtype, 0) if "y" in tables else None)
        runner = Runner(members, queue, Pass(architecture, task, loss, sources), views[0].shape[0], rows, args)
        for first, stop in runner.run(0, rows, results.get("means")):
            if task == "gradients":
                if runner.args["parts"] > 1:
                    runner.over_gradients(steps.add_parts)
                gradients = {"stored": runner.args["partials"], "public": results["gradients"]}
                members.unpack(queue, runner.args | gradients, first, stop)

    return for_chosen(members, call, list(tables.values()), shapes, chosen, work)


def for_chosen(
    members: Members,
    call: Call,
    views: list[View],
    shapes: Mapping[str, tuple[int, ...]],
    chosen: np.ndarray | None,
    work: Callable[[Queue, Sequence[View], Mapping[str, Any]], None],
) -> dict[str, Any]:
    """`call.compute` for arrays that begin with an axis of nets. `work` finds `which` beside the results' memory."""
    nets, outputs = views[0].shape[0], {name: (shape, members.architecture.type) for name, shape in shapes.items()}
    if chosen is None and not call.is_queued and not members.queue.target.is_cpu:
        chosen = np.arange(nets, dtype=np.int32)  # host data go through in chunks, each of which must know its nets

    def with_which(queue: Queue, views: Sequence[View], results: Mapping[str, Memory]) -> None:
        work(queue, views, results if chosen is None else {**results, "which": views[-1].memory, "has_which": 1})

    with members.lent_to(call.kind.queue):
        results = call.compute(views + ([] if chosen is None else [View.of(chosen)]), outputs, with_which, (nets,))
    return call.deliver(results)
