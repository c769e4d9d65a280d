"""Kernels for one pass over the data, which gives outputs, losses or gradients: one for each kind of plan.

A launch covers the call's nets from `first` to `stop`, and places `begin` to `end` of their rows. Each net's rows are
shared by `parts` jobs, whose losses and gradients are stored apart and added up in a fixed order.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from .. import _lang as lang
from .._lang import I32, I64, Team, Value, Var, select
from .architecture import Architecture, Layer
from .crew import Crew
from .neurons import Neurons
from .operands import Examples, Order, Region, Sources, Total, chosen_net
from .plan import Plan
from .tile import Rows, Tile
from .units import Units
from .workspace import Task


class Pass(NamedTuple):
    architecture: Architecture
    task: Task
    loss: str
    sources: Sources


def _outputs(architecture: Architecture, position: Value, examples: Examples, row: Value) -> Region:
    last = architecture.layers[-1]
    return Region.row(f"outputs{last.number}", architecture.type, position.to(I64) * examples.count + row, last.outputs)


def _store_loss(team: Team, total: Total, slot: Value, where: Value, adds: Value | None = None) -> None:
    type = total.value.type
    losses, share = lang.buffer("losses", type), team.sum([total.value])[0] * lang.scalar("loss_scale", type)
    with lang.when(team.is_leader & where):
        losses[slot] = share if adds is None else share + losses.get(slot, adds)


def tiles_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    if task == "gradients":
        lang.flush_denormals()
    size, parts = lang.scalar("crew", I32) if plan.is_staged else 1, lang.scalar("parts", I32)
    job = lang.group() // size
    crew = Crew(architecture.strip, lang.group() % size, size) if plan.is_staged else Crew(architecture.strip)
    position = lang.scalar("first", I32) + job // parts
    net, examples = chosen_net(position), Examples(sources, architecture.type, position)
    tile, total = Tile(architecture, task, plan, crew, job, net, position), Total(architecture.type)
    order = Order(net, lang.scalar("epoch", I32)) if task == "gradients" else None
    first_top, end = lang.scalar("begin", I32) + job % parts * plan.rows, lang.scalar("end", I32)
    scale, everywhere = lang.scalar("scale", architecture.type), lang.constant(True, lang.BOOL)

    if plan.is_staged:
        round, stage = lang.scalar("round", I32), lang.scalar("stage", I32)
        rows = Rows(examples, order, first_top + round * parts * plan.rows, end, round == 0, scale)
        for number, run in enumerate(tile.stages(task, loss, rows, total)):
            with lang.when(stage == number):
                run()
        if sources.y:
            _store_loss(crew.team, total, lang.group(), stage == len(architecture.layers) + 2, adds=round > 0)
        return
    for top in lang.count(first_top, end, parts * plan.rows):
        tile.run(task, loss, Rows(examples, order, top, end, top == first_top, scale), total)
    if sources.y:
        _store_loss(crew.team, total, job, everywhere)
    if task == "gradients" and plan.matrices_on_chip:
        crew.copy(tile.gradient, Region.row("partials", architecture.type, job, architecture.cells), architecture.cells)


def units_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    team, type, first = Team(plan.team), architecture.type, lang.scalar("first", I32)
    for position, is_real in team.problems(first, lang.scalar("stop", I32)):
        net, examples = chosen_net(position), Examples(sources, type, position)
        units = Units(architecture, team, net, [Region.row("weights", type, net, architecture.cells)])
        total, writes = Total(type), team.is_leader & is_real
        for row in lang.count(0, examples.count):
            trail = units.forward(loss, examples, row, lang.constant(1, type))
            total.add(trail.loss)
            if task == "outputs":
                with lang.when(writes):
                    for unit, judged in enumerate(trail.judged):
                        _outputs(architecture, position, examples, row)[unit] = judged.output
        if task == "loss":
            with lang.when(writes):
                lang.buffer("losses", type)[position - first] = total.value * lang.scalar("loss_scale", type)


def rows_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    type, crew, parts = architecture.type, Crew(architecture.strip), lang.scalar("parts", I32)
    position, at_once = lang.scalar("first", I32) + lang.group() // parts, plan.lanes * plan.rows
    net, examples = chosen_net(position), Examples(sources, type, position)
    neurons, total = Neurons(architecture, net), Total(type)
    weights = Region(lang.on_chip(type, architecture.cells))
    crew.copy(Region.row("weights", type, net, architecture.cells), weights, architecture.cells)

    for top in lang.count(lang.group() % parts * at_once, examples.count, parts * at_once):
        places = [top + crew.team.lane + k * plan.lanes for k in range(plan.rows)]
        rows = [lang.minimum(place, examples.count - 1) for place in places]
        signals = [examples.x.columns(row, 0, architecture.sizes[0]) for row in rows]
        lang.barrier()  # also keeps the compiler from hoisting every weight into a register
        *hidden, last = architecture.layers
        for layer in hidden:
            signals = [
                [neurons.hidden(layer, unit, each, may_be_padding=False).output for unit, each in enumerate(line)]
                for line in _dense(layer, weights, signals)
            ]
        for place, row, line in zip(places, rows, _dense(last, weights, signals), strict=True):
            cost = Var(0, type)
            with lang.when(place < examples.count):
                units, target = partial(range, last.outputs), partial(examples.target, row)
                for unit, judged in neurons.outputs(loss, units, line.__getitem__, target):
                    cost.value += judged.loss
                    if task == "outputs":
                        _outputs(architecture, position, examples, place)[unit] = judged.output
            total.add(cost.value)
    if task == "loss":
        _store_loss(crew.team, total, lang.group(), lang.constant(True, lang.BOOL))


def _dense(layer: Layer, weights: Region, signals: list[list[Value]]) -> list[list[Value]]:
    """The layer's sums for each of a lane's rows."""
    sums = [weights.run(layer.bias, layer.width)[: layer.outputs]] * len(signals)
    for k in range(layer.inputs):
        row = weights.run(layer.start + k * layer.width, layer.width)
        sums = [
            [lang.mad(signal[k], weight, total) for weight, total in zip(row, line, strict=False)]
            for signal, line in zip(signals, sums, strict=True)
        ]
    return sums


def add_losses(type: lang.Type) -> None:
    """One group per net adds up its `slots` partial losses, to the mean so far if `adds`."""
    team, slots, total = Team(), lang.scalar("slots", I32), Var(0, type)
    for slot in team.share(slots):
        total.value += Region.row("losses", type, lang.group(), slots)[slot]
    (mean,), means = team.sum([total.value]), lang.buffer("means", type)
    with lang.when(team.is_leader):
        position = lang.scalar("first", I32) + lang.group()
        means[position] = select(lang.scalar("adds", I32) != 0, means[position] + mean, mean)
