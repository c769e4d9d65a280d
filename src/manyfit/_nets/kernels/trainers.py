"""Training kernels that keep a net on chip for whole epochs: one for each kind of plan."""

from collections.abc import Sequence

from ... import _lang as lang
from ..._lang import BOOL, I32, I64, Team, Value, Var, select
from ..._lang.sums import KahanSum
from ..maths.optimisers import Optimiser
from ..plan.candidates import Plan
from .epochs import Training, run_epochs
from .operands import Examples, Order, Region, apply_update
from .per_lane import Lanes
from .per_unit import Units
from .products import Workers
from .tensor_cores import warps
from .tensor_cores.blocks import BlockedNet
from .tensor_cores.gradient import Gradient
from .tiles import Rows, Tile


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
        order, total = Order(net, epoch), KahanSum(type)
        for top in lang.count(first_step, stop_step, team.size):
            drawn[team.lane] = order[lang.minimum(top + team.lane, stop_step - 1)]
            lang.barrier()
            subtotal = Var(0, type)
            for k in lang.count(0, lang.minimum(stop_step - top, team.size)):
                row = drawn[k]
                weight = examples.weight(row)
                tape = units.forward(spec.loss, examples, row, weight)
                terms = [tape.loss, *(scored.delta for scored in tape.scored)]
                loss, *deltas = (select(weight != 0, term * weight, 0) for term in terms)
                units.learn(tape, deltas, optimiser.step(epoch, top + k))
                subtotal.value += loss
            total.add(subtotal.value)
            lang.barrier()
        return total.value

    def validate(held_out: Examples, rows: Value) -> Value:
        total = KahanSum(type)
        for row in lang.count(0, rows):
            weight = held_out.weight(row)
            total.add(select(weight != 0, units.forward(spec.loss, held_out, row, weight).loss * weight, 0))
        return total.value

    run_epochs(spec, team, net, is_real, train, validate, units.store)


def train_tiles(spec: Training, plan: Plan) -> None:
    """Batches of any size, one group per net. The optimiser's moments stay in device memory."""
    lang.flush_denormals()
    lang.limit_registers(plan.registers)
    architecture, type, always = spec.architecture, spec.architecture.type, lang.constant(True, BOOL)
    net, workers = (lang.scalar("first", I32) + lang.group()).to(I64), Workers(architecture.strip)
    tile = Tile(architecture, "gradients", plan, workers, lang.group(), net)
    optimiser = Optimiser(spec.rule, type, net)
    examples, batch = Examples(spec.sources, type, net), lang.scalar("batch", I32)

    def train(epoch: Value, first_step: Value, stop_step: Value) -> Value:
        order, total = Order(net, epoch), KahanSum(type)
        for step in lang.count(first_step, stop_step):
            begin = step * batch
            count = lang.minimum(batch, examples.count - begin)
            end, scale = begin + count, 1 / count.to(type)
            for top in lang.count(begin, end, plan.rows):
                tile.run("gradients", spec.loss, Rows(examples, order, top, end, top == begin, scale), total)
            arrays, update = [tile.weights, *spec.homes(net)[1:]], optimiser.step(epoch, step)
            for indices in workers.runs(architecture.cells):
                apply_update(arrays, indices, [tile.gradient[i] for i in indices], update)
            lang.barrier()
        return workers.team.sum([total.value])[0]

    def validate(held_out: Examples, rows: Value) -> Value:
        total = KahanSum(type)
        for top in lang.count(0, rows, plan.rows):
            tile.run("loss", spec.loss, Rows(held_out, None, top, rows, always, lang.constant(1, type)), total)
        return workers.team.sum([total.value])[0]

    def store(homes: Sequence[Region]) -> None:
        if len(homes) == 1 or tile.weights is not tile.home:
            workers.copy(tile.weights, homes[0], architecture.cells)

    run_epochs(spec, workers.team, net, always, train, validate, store)


def train_warps(spec: Training, plan: Plan) -> None:
    """Batches of any size, one warp per net, with the weights and the optimiser's moments on chip."""
    lang.flush_denormals()
    lang.limit_registers(plan.registers)
    architecture, type, always = spec.architecture, spec.architecture.type, lang.constant(True, BOOL)
    net, workers = (lang.scalar("first", I32) + lang.group()).to(I64), Workers(architecture.strip)
    arrays = [BlockedNet(architecture, workers, home) for home in spec.homes(net)]
    warp, optimiser = warps.Warp(architecture, net, arrays[0]), Optimiser(spec.rule, type, net)
    examples, batch = Examples(spec.sources, type, net), lang.scalar("batch", I32)
    scratch, drawn = Gradient.scratch(architecture), lang.on_chip(I32, plan.lanes)

    def train(epoch: Value, first_step: Value, stop_step: Value) -> Value:
        order, total = Order(net, epoch), KahanSum(type)
        first_drawn = Var(first_step * batch - plan.lanes)
        for step in lang.count(first_step, stop_step):
            begin = step * batch
            end = begin + lang.minimum(batch, examples.count - begin)
            gradient, scale = Gradient(architecture, arrays[0], scratch), 1 / (end - begin).to(type)
            for top in lang.count(begin, end, warps.ROWS):
                with lang.when(top - first_drawn.value > plan.lanes - warps.ROWS):
                    drawn[workers.team.lane] = order[lang.minimum(top + workers.team.lane, examples.count - 1)]
                    first_drawn.value = top
                lang.barrier()
                places = warps.own_rows(top)
                rows = [drawn[lang.minimum(place, end - 1) - first_drawn.value] for place in places]
                weights = [
                    select(place < end, examples.weight(row), 0) for place, row in zip(places, rows, strict=True)
                ]
                tape, cost, deltas = warp.output_deltas(spec.loss, examples, rows, weights)
                total.add(cost)
                gradient.add(tape, warps.entrywise(scale.__mul__, deltas))
            gradient.apply(arrays, optimiser.step(epoch, step))
        return workers.team.sum([total.value])[0]

    def validate(held_out: Examples, count: Value) -> Value:
        total = KahanSum(type)
        for top in lang.count(0, count, warps.ROWS):
            lang.barrier()  # keeps the compiler from hoisting every weight into a register
            places = warps.own_rows(top)
            rows = [lang.minimum(place, count - 1) for place in places]
            weights = [select(place < count, held_out.weight(row), 0) for place, row in zip(places, rows, strict=True)]
            total.add(warp.output_deltas(spec.loss, held_out, rows, weights)[1])
        return workers.team.sum([total.value])[0]

    def store(homes: Sequence[Region]) -> None:
        for array, home in zip(arrays, homes, strict=False):
            array.store(home)

    run_epochs(spec, workers.team, net, always, train, validate, store)


KERNELS = {"units": train_online, "lanes": train_online, "warps": train_warps, "tiles": train_tiles}
