"""Kernels for one pass over the data, which gives outputs, losses or gradients: one for each kind of plan.

A launch covers the call's nets from `first` to `stop`, and places `begin` to `end` of their rows. Each net's rows are
shared by `parts` jobs, whose losses and gradients are stored apart and added up in a fixed order.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from ... import _lang as lang
from ..._lang import I32, Team, Value, Var, select
from ..._lang.sums import KahanSum
from ..maths.architecture import Architecture
from ..maths.neurons import Neurons
from ..plan.candidates import Plan
from ..plan.workspace import Task
from .operands import Examples, Order, Region, Sources, chosen_net
from .per_row import looped_sums, unrolled_sums
from .per_unit import Units
from .products import Workers
from .tensor_cores import warps
from .tensor_cores.blocks import BlockedNet
from .tiles import Rows, Tile


class Pass(NamedTuple):
    architecture: Architecture
    task: Task
    loss: str
    sources: Sources


def _store_loss(team: Team, total: KahanSum, slot: Value, where: Value, adds: Value | None = None) -> None:
    type = total.value.type
    losses, share = lang.buffer("losses", type), team.sum([total.value])[0] * lang.scalar("loss_scale", type)
    with lang.when(team.is_leader & where):
        losses[slot] = share if adds is None else share + losses.get(slot, adds)


def tiles_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    if task == "gradients":
        lang.flush_denormals()
    size, parts = lang.scalar("groups_per_job", I32) if plan.is_multi_launch else 1, lang.scalar("parts", I32)
    job = lang.group() // size
    workers = Workers(architecture.strip, lang.group() % size if plan.is_multi_launch else 0, size)
    position = lang.scalar("first", I32) + job // parts
    net, examples = chosen_net(position), Examples(sources, architecture.type, position)
    tile, total = Tile(architecture, task, plan, workers, job, net), KahanSum(architecture.type)
    order = Order(net, lang.scalar("epoch", I32)) if task == "gradients" else None
    first_top, end = lang.scalar("begin", I32) + job % parts * plan.rows, lang.scalar("end", I32)
    scale, everywhere = lang.scalar("scale", architecture.type), lang.constant(True, lang.BOOL)

    if plan.is_multi_launch:
        round, stage = lang.scalar("round", I32), lang.scalar("stage", I32)
        rows = Rows(examples, order, first_top + round * parts * plan.rows, end, round == 0, scale)
        for number, run in enumerate(tile.stages(task, loss, rows, total)):
            with lang.when(stage == number):
                run()
        if sources.y:
            _store_loss(workers.team, total, lang.group(), stage == len(architecture.layers) + 2, adds=round > 0)
        return
    for top in lang.count(first_top, end, parts * plan.rows):
        tile.run(task, loss, Rows(examples, order, top, end, top == first_top, scale), total)
    if sources.y:
        _store_loss(workers.team, total, job, everywhere)
    if task == "gradients" and plan.matrices_on_chip:
        partials = Region.row("partials", architecture.type, job, architecture.cells)
        workers.copy(tile.gradient, partials, architecture.cells)


def units_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    team, type, first = Team(plan.team), architecture.type, lang.scalar("first", I32)
    for position, is_real in team.problems(first, lang.scalar("stop", I32)):
        net, examples = chosen_net(position), Examples(sources, type, position)
        units = Units(architecture, team, net, [Region.row("weights", type, net, architecture.cells)])
        total, writes = KahanSum(type), team.is_leader & is_real
        for row in lang.count(0, examples.count):
            tape = units.forward(loss, examples, row, lang.constant(1, type))
            total.add(tape.loss)
            if task == "outputs":
                with lang.when(writes):
                    for unit, scored in enumerate(tape.scored):
                        examples.results("outputs", architecture.layers[-1], row)[unit] = scored.output
        if task == "loss":
            with lang.when(writes):
                lang.buffer("losses", type)[position - first] = total.value * lang.scalar("loss_scale", type)


def rows_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    type, workers, parts = architecture.type, Workers(architecture.strip), lang.scalar("parts", I32)
    position, at_once = lang.scalar("first", I32) + lang.group() // parts, plan.rows_per_group
    net, examples = chosen_net(position), Examples(sources, type, position)
    neurons, total, count = Neurons(architecture, net), KahanSum(type), architecture.sizes[-1]
    weights = home = Region.row("weights", type, net, architecture.cells)
    if not lang.target().is_cpu:
        weights = Region(lang.on_chip(type, architecture.cells))
        workers.copy(home, weights, architecture.cells)

    for top in lang.count(lang.group() % parts * at_once, examples.count, parts * at_once):
        places = [top + workers.team.lane + k * plan.lanes for k in range(plan.rows)]
        rows = [lang.minimum(place, examples.count - 1) for place in places]
        lines: Sequence[Any]
        if lang.target().is_cpu:
            lines = [looped_sums(architecture, neurons, weights, examples, row) for row in rows]
        else:
            lines = unrolled_sums(architecture, neurons, weights, examples, rows)
        units: Any = partial(lang.count, 0, count) if lang.target().is_cpu else partial(range, count)
        for place, row, line in zip(places, rows, lines, strict=True):
            cost = Var(0, type)
            # A CPU's masked scatter is slow, so there the spare lanes store the last row once more.
            with lang.when(lang.constant(True, lang.BOOL) if lang.target().is_cpu else place < examples.count):
                for unit, scored in neurons.outputs(loss, units, line.__getitem__, partial(examples.target, row)):
                    cost.value += scored.loss
                    if task == "outputs":
                        examples.results("outputs", architecture.layers[-1], row)[unit] = scored.output
            total.add(select(place < examples.count, cost.value, 0))
    if task == "loss":
        _store_loss(workers.team, total, lang.group(), lang.constant(True, lang.BOOL))


def warps_pass(spec: Pass, plan: Plan) -> None:
    architecture, task, loss, sources = spec
    lang.limit_registers(plan.registers)
    type, workers, parts = architecture.type, Workers(architecture.strip), lang.scalar("parts", I32)
    position, step = lang.scalar("first", I32) + lang.group() // parts, parts * plan.rows_per_group
    net, examples = chosen_net(position), Examples(sources, type, position)
    first_top, offset = lang.group() % parts * plan.rows_per_group, (lang.lane() >> 5) * warps.ROWS

    def inputs(top: Value) -> warps.Signals:
        rows = [lang.minimum(place, examples.count - 1) for place in warps.own_rows(top + offset)]
        return warps.load_inputs(examples, architecture.sizes[0], rows)

    prefetched = warps.Prefetched(inputs(first_top))
    weights = BlockedNet(architecture, workers, Region.row("weights", type, net, architecture.cells), is_split=True)
    warp, total = warps.Warp(architecture, net, weights), KahanSum(type)
    for top in lang.count(first_top, examples.count, step):
        signals = prefetched.exchange(inputs(top + step))
        lang.barrier()  # also keeps the compiler from hoisting every weight into a register, or putting off the loads
        tape = warp.forward(signals)
        for half, place in enumerate(warps.own_rows(top + offset)):
            row, cost = lang.minimum(place, examples.count - 1), lang.constant(0, type)
            for unit, exists, scored in warp.score(loss, tape, half, examples, row):
                cost += select(exists, scored.loss, 0)
                if task == "outputs":
                    with lang.when(exists & (place < examples.count)):
                        examples.results("outputs", architecture.layers[-1], place)[unit] = scored.output
            total.add(select(place < examples.count, cost, 0))
    if task == "loss":
        _store_loss(workers.team, total, lang.group(), lang.constant(True, lang.BOOL))


def add_losses(type: lang.Type) -> None:
    """One group per net adds up its `slots` partial losses, to the mean so far if `adds`."""
    team, slots, total = Team(), lang.scalar("slots", I32), Var(0, type)
    for slot in team.share(slots):
        total.value += Region.row("losses", type, lang.group(), slots)[slot]
    (mean,), means = team.sum([total.value]), lang.buffer("means", type)
    with lang.when(team.is_leader):
        position = lang.scalar("first", I32) + lang.group()
        means[position] = select(lang.scalar("adds", I32) != 0, means[position] + mean, mean)


KERNELS = {"units": units_pass, "rows": rows_pass, "warps": warps_pass, "tiles": tiles_pass}
