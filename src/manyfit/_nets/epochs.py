"""Training kernels that keep a net on chip for whole epochs, and the rules by which a net stops.

A launch covers epochs `first_epoch` to `stop_epoch` of the present fit, and of each the steps `first_step` to
`stop_step`. Unless it `closes` them, the epoch is carried on by the next launch, or closed by `steps.close_epoch`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import _lang as lang
from .._lang import BOOL, I32, I64, Team, Type, Value, Var, select
from .._status import Status
from . import warps
from .architecture import Architecture
from .blocks import BlockedNet
from .candidates import Plan
from .crew import Crew
from .lanes import Lanes
from .operands import Examples, Order, Region, Sources, Total
from .optimisers import MOMENTS, Optimiser, Rule, Update
from .tile import Rows, Tile
from .units import Units

STATUS, BEST_EPOCH, EPOCHS_DONE = range(3)  # the columns of the array "records"


class Training(NamedTuple):
    architecture: Architecture
    rule: Rule
    loss: str
    sources: Sources
    validation: Sources | None

    def homes(self, net: Value) -> list[Region]:
        """The net's weights and the optimiser's moments."""
        names = ("weights", *MOMENTS[self.rule.name])
        return [Region.row(name, self.architecture.type, net, self.architecture.cells) for name in names]

    def best(self, net: Value) -> Region:
        return Region.row("best", self.architecture.type, net, self.architecture.cells)


class Record:
    """How one net's training stands; every lane of its team keeps a copy. A net that is running has MAX_ITER."""

    def __init__(self, type: Type, team: Team, net: Value, is_real: Value) -> None:
        self._type, self._team, self._net = type, team, net
        self._record, self._best_losses = Region.row("records", I32, net, 3), lang.buffer("best_losses", type)
        self._best_epoch, self._best_loss = Var(self._record[BEST_EPOCH]), Var(self._best_losses[net])
        self.is_running = Var(is_real & (self._record[STATUS] == Status.MAX_ITER))
        lang.barrier()

    def close(self, epoch: Value, train_loss: Value, validation_loss: Value | None, keep: Callable[[], None]) -> None:
        """End an epoch of a running net. `keep` saves its weights as the best."""
        is_finite, stops = lang.is_finite(train_loss), lang.constant(False, BOOL)
        if validation_loss is None:
            self._best_epoch.value = epoch
        else:
            is_finite &= lang.is_finite(validation_loss)
            with lang.when(is_finite & ((validation_loss < self._best_loss.value) | (self._best_epoch.value < 0))):
                self._best_epoch.value, self._best_loss.value = epoch, validation_loss
                keep()
            is_stale = epoch - self._best_epoch.value >= lang.scalar("patience", I32)
            stops = is_stale | (validation_loss > self._best_loss.value * lang.scalar("stop_ratio", self._type))
        going = select(stops, lang.constant(Status.CONVERGED, I32), Status.MAX_ITER)
        status = select(is_finite, going, Status.NOT_FINITE)
        self.is_running.value = status == Status.MAX_ITER
        with lang.when(self._team.is_leader):
            for column, value in ((STATUS, status), (BEST_EPOCH, self._best_epoch.value), (EPOCHS_DONE, epoch + 1)):
                self._record[column] = value
            self._best_losses[self._net] = self._best_loss.value
            for name, loss in (("train_loss", train_loss), ("validation_loss", validation_loss)):
                if loss is not None:
                    Region.row(name, self._type, self._net, lang.scalar("epochs", I32))[epoch] = loss


def _run_epochs(
    spec: Training,
    team: Team,
    net: Value,
    is_real: Value,
    train: Callable[[Value, Value, Value], Value],
    validate: Callable[[Examples, Value], Value],
    store: Callable[[Sequence[Region]], None],
) -> None:
    """`train(epoch, first_step, stop_step)` and `validate(examples, rows)` return sums of losses.

    A team whose net has stopped goes through the motions with the rest of its group, but stores nothing.
    """
    type, carried = spec.architecture.type, lang.buffer("means", spec.architecture.type)
    first_step, stop_step, stop_epoch = (lang.scalar(name, I32) for name in ("first_step", "stop_step", "stop_epoch"))
    closes, earlier = lang.scalar("closes", I32) != 0, carried.get(net, first_step > 0)
    record, counter = Record(type, team, net, is_real), Var(lang.scalar("first_epoch", I32))
    with lang.loop() as go_on_if:
        epoch, was_running = counter.value, record.is_running.value
        go_on_if(lang.any_lane(was_running) & (epoch < stop_epoch))
        train_loss = earlier + train(epoch, first_step, stop_step) / lang.scalar("rows", I32).to(type)
        validation_loss = None
        if spec.validation:
            examples = Examples(spec.validation, type, net, "validation_")
            validation_loss = validate(examples, select(closes, examples.count, 0)) / examples.count.to(type)
        with lang.when(was_running):
            with lang.when(closes):
                record.close(epoch, train_loss, validation_loss, lambda: store([spec.best(net)]))
            with lang.when(~record.is_running.value | (epoch + 1 == stop_epoch)):
                store(spec.homes(net))
                with lang.when(team.is_leader):
                    carried[net] = train_loss
        counter.value = epoch + 1


def train_online(spec: Training, plan: Plan) -> None:
    """Batches of one row. Each lane draws one of the next rows, and the team then takes them in turn."""
    lang.flush_denormals()
    lang.limit_registers(plan.registers)
    team, type = Team(plan.team), spec.architecture.type
    position = lang.scalar("first", I32) + lang.group() * team.per_group + team.place
    is_real = position < lang.scalar("stop", I32)
    net = select(is_real, position, lang.scalar("stop", I32) - 1).to(I64)
    units = (Units if plan.kind == "units" else Lanes)(spec.architecture, team, net, spec.homes(net))
    optimiser = Optimiser(spec.rule, type, net)
    examples, drawn = Examples(spec.sources, type, net), Region(lang.on_chip(I32, plan.lanes), team.place * team.size)

    def train(epoch: Value, first_step: Value, stop_step: Value) -> Value:
        order, total = Order(net, epoch), Total(type)
        for top in lang.count(first_step, stop_step, team.size):
            drawn[team.lane] = order[lang.minimum(top + team.lane, stop_step - 1)]
            lang.barrier()
            subtotal = Var(0, type)
            for k in lang.count(0, lang.minimum(stop_step - top, team.size)):
                row = drawn[k]
                weight = examples.weight(row)
                trail = units.forward(spec.loss, examples, row, weight)
                terms = [trail.loss, *(judged.delta for judged in trail.judged)]
                loss, *deltas = (select(weight != 0, term * weight, 0) for term in terms)
                units.learn(trail, deltas, optimiser.step(epoch, top + k))
                subtotal.value += loss
            total.add(subtotal.value)
            lang.barrier()
        return total.value

    def validate(held_out: Examples, rows: Value) -> Value:
        total = Total(type)
        for row in lang.count(0, rows):
            total.add(units.forward(spec.loss, held_out, row, lang.constant(1, type)).loss)
        return total.value

    _run_epochs(spec, team, net, is_real, train, validate, units.store)


def train_tiles(spec: Training, plan: Plan) -> None:
    """Batches of any size, one group per net. The optimiser's moments stay in device memory."""
    lang.flush_denormals()
    lang.limit_registers(plan.registers)
    architecture, type, always = spec.architecture, spec.architecture.type, lang.constant(True, BOOL)
    net, crew = (lang.scalar("first", I32) + lang.group()).to(I64), Crew(architecture.strip)
    tile, optimiser = (
        Tile(architecture, "gradients", plan, crew, lang.group(), net, net),
        Optimiser(spec.rule, type, net),
    )
    examples, batch = Examples(spec.sources, type, net), lang.scalar("batch", I32)

    def train(epoch: Value, first_step: Value, stop_step: Value) -> Value:
        order, total = Order(net, epoch), Total(type)
        for step in lang.count(first_step, stop_step):
            begin = step * batch
            count = lang.minimum(batch, examples.count - begin)
            end, scale = begin + count, 1 / count.to(type)
            for top in lang.count(begin, end, plan.rows):
                tile.run("gradients", spec.loss, Rows(examples, order, top, end, top == begin, scale), total)
            arrays, update = [tile.weights, *spec.homes(net)[1:]], optimiser.step(epoch, step)
            for indices in crew.runs(architecture.cells):
                apply_update(arrays, indices, [tile.gradient[i] for i in indices], update)
            lang.barrier()
        return crew.team.sum([total.value])[0]

    def validate(held_out: Examples, rows: Value) -> Value:
        total = Total(type)
        for top in lang.count(0, rows, plan.rows):
            tile.run("loss", spec.loss, Rows(held_out, None, top, rows, always, lang.constant(1, type)), total)
        return crew.team.sum([total.value])[0]

    def store(homes: Sequence[Region]) -> None:
        if len(homes) == 1 or tile.weights is not tile.home:
            crew.copy(tile.weights, homes[0], architecture.cells)

    _run_epochs(spec, crew.team, net, always, train, validate, store)


def train_warps(spec: Training, plan: Plan) -> None:
    """Batches of any size, one warp per net, with the weights and the optimiser's moments on chip."""
    lang.flush_denormals()
    lang.limit_registers(plan.registers)
    architecture, type, always = spec.architecture, spec.architecture.type, lang.constant(True, BOOL)
    net, crew = (lang.scalar("first", I32) + lang.group()).to(I64), Crew(architecture.strip)
    arrays = [BlockedNet(architecture, crew, home) for home in spec.homes(net)]
    warp, optimiser = warps.Warp(architecture, net, arrays[0]), Optimiser(spec.rule, type, net)
    examples, batch = Examples(spec.sources, type, net), lang.scalar("batch", I32)
    scratch, drawn = warps.Gradient.scratch(architecture), lang.on_chip(I32, plan.lanes)

    def tile(
        examples: Examples, rows: list[Value], weights: list[Value], total: Total
    ) -> tuple[warps.Trail, warps.Signals]:
        """Also the output units' deltas. A row without weight is read as zeros, whatever it holds."""
        inputs = warps.load_inputs(examples, architecture.sizes[0], rows)
        if examples.is_weighted:
            inputs = [
                [[select(weight != 0, x, 0) for x in block] for block, weight in zip(pair, weights, strict=True)]
                for pair in inputs
            ]
        trail, cost, lines = warp.forward(inputs), lang.constant(0, type), []
        for half, (row, weight) in enumerate(zip(rows, weights, strict=True)):
            line = []
            for _, exists, judged in warp.judge(spec.loss, trail, half, examples, row):
                cost += select(exists & (weight != 0), judged.loss * weight, 0)
                line.append(select(exists & (weight != 0), judged.delta * weight, 0))
            lines.append([*line, lang.constant(0, type)])
        total.add(cost)
        return trail, [[line[2 * k : 2 * k + 2] for line in lines] for k in range(len(trail.sums))]

    def train(epoch: Value, first_step: Value, stop_step: Value) -> Value:
        order, total = Order(net, epoch), Total(type)
        first_drawn = Var(first_step * batch - plan.lanes)
        for step in lang.count(first_step, stop_step):
            begin = step * batch
            end = begin + lang.minimum(batch, examples.count - begin)
            gradient, scale = warps.Gradient(architecture, arrays[0], scratch), 1 / (end - begin).to(type)
            for top in lang.count(begin, end, warps.ROWS):
                with lang.when(top - first_drawn.value > plan.lanes - warps.ROWS):
                    drawn[crew.team.lane] = order[lang.minimum(top + crew.team.lane, examples.count - 1)]
                    first_drawn.value = top
                lang.barrier()
                places = warps.own_rows(top)
                rows = [drawn[lang.minimum(place, end - 1) - first_drawn.value] for place in places]
                weights = [
                    select(place < end, examples.weight(row), 0) for place, row in zip(places, rows, strict=True)
                ]
                trail, deltas = tile(examples, rows, weights, total)
                gradient.add(trail, warps.entrywise(scale.__mul__, deltas))
            gradient.apply(arrays, optimiser.step(epoch, step))
        return crew.team.sum([total.value])[0]

    def validate(held_out: Examples, count: Value) -> Value:
        total = Total(type)
        for top in lang.count(0, count, warps.ROWS):
            lang.barrier()  # keeps the compiler from hoisting every weight into a register
            places = warps.own_rows(top)
            tile(held_out, [lang.minimum(p, count - 1) for p in places], [(p < count).to(type) for p in places], total)
        return crew.team.sum([total.value])[0]

    def store(homes: Sequence[Region]) -> None:
        for array, home in zip(arrays, homes, strict=False):
            array.store(home)

    _run_epochs(spec, crew.team, net, always, train, validate, store)


def apply_update(
    arrays: Sequence[Region], indices: Sequence[Value], gradients: Sequence[Value], update: Update
) -> None:
    """All loads come before the first store, so that they overlap."""
    cells = [[array[index] for array in arrays] for index in indices]
    for index, cell, gradient in zip(indices, cells, gradients, strict=True):
        for array, value in zip(arrays, update(cell, gradient, 1), strict=True):
            array[index] = value
