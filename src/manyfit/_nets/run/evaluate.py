"""Outputs, activations, losses and gradients for a user's arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays import Call, View
from ..._backends import Memory, Queue
from ..arguments import arrays
from ..kernels import steps
from ..kernels.operands import Source, Sources
from ..kernels.passes import Pass
from ..plan.workspace import Task
from .passes import Runner, source_of, table_args
from .state import Members


def evaluate(members: Members, task: Task, x: Any, y: Any, loss: str, which: Any) -> dict[str, Any]:
    """The results by name: "outputs0", "sums0" and so on for each layer, "means", or "gradients"."""
    architecture, type = members.architecture, members.architecture.type
    call = Call(x, members.device)
    call.choose(0, 0, float64=False)
    chosen = None if which is None else arrays.net_indices(which, len(members), "which")
    nets = len(members) if chosen is None else len(chosen)
    tables = {"x": arrays.inputs(call, x, "x", architecture, nets)}
    rows = tables["x"].shape[1]
    if task in ("loss", "gradients"):
        arrays.check_loss(loss, architecture)
        tables["y"] = arrays.targets(call, y, "y", architecture, nets, rows)
    if chosen is None and not call.is_queued and not members.queue.target.is_cpu:
        chosen = np.arange(nets, dtype=np.int32)  # host data go through in chunks, each of which must know its nets

    if task == "loss":
        shapes: dict[str, tuple[int, ...]] = {"means": (nets,)}
    elif task == "gradients":
        shapes = {"gradients": (nets, architecture.parameters)}
    else:
        layers = architecture.layers[-1:] if task == "outputs" else architecture.layers
        kinds = ("outputs",) if task == "outputs" else ("sums", "outputs")
        shapes = {f"{kind}{layer.number}": (nets, rows, layer.outputs) for layer in layers for kind in kinds}

    def work(queue: Queue, views: Sequence[View], results: Mapping[str, Memory]) -> None:
        args: dict[str, Any] = {"rows": rows, **results}
        for name, view in zip(tables, views, strict=False):
            args |= table_args(name, view)
        if chosen is not None:
            args |= {"which": views[-1].memory, "has_which": 1}
        sources = Sources(source_of(views[0], queue), Source(views[1].dtype, 0) if "y" in tables else None)
        runner = Runner(members, queue, Pass(architecture, task, loss, sources), views[0].shape[0], rows, args)
        for first, stop in runner.run(0, rows, results.get("means")):
            if task == "gradients":
                if runner.args["parts"] > 1:
                    runner.over_gradients(steps.add_parts)
                gradients = {"stored": runner.args["partials"], "public": results["gradients"]}
                members.unpack(queue, runner.args | gradients, first, stop)

    views = [*tables.values(), *([] if chosen is None else [View.of(chosen)])]
    with members.lent_to(call.kind.queue):
        results = call.compute(views, {name: (shape, type) for name, shape in shapes.items()}, work, (nets,))
    return call.deliver(results)
