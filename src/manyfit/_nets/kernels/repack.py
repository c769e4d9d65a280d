"""Kernels that fill, copy and read the padded matrices on the device. But for a copy, a launch covers one layer."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import I32, I64, U64, Team, Type, Value, maths, random, select
from .operands import INITIAL_WEIGHTS, MUTATION, Region, Source, Table, chosen_net, net_cells

LINES_PER_GROUP = 64  # a line is one row of one net's matrix


class _Cell(NamedTuple):
    position: Value  # of its net in the call
    stored: Value  # its place among the net's cells
    public: Value  # its place in `parameters`; for padding, that of some other cell
    is_bias: Value
    is_public: Value
    is_used: Value  # by this net, which may be narrower than the widest
    fans: Value  # this net's inputs and units of the layer


def _cells(strip: int) -> Iterator[_Cell]:
    team = Team(strip)
    names = "inputs", "outputs", "depth", "width", "start", "public_start", "number", "levels"
    inputs, outputs, depth, width, start, public_start, layer, levels = (lang.scalar(name, I32) for name in names)
    top = lang.group().to(I64) * LINES_PER_GROUP
    stop = lang.minimum(top + LINES_PER_GROUP, lang.scalar("lines", I64))
    for line in lang.count(top + team.place, stop, team.per_group):
        position, k = (line // (depth + 1)).to(I32) + lang.scalar("first", I32), (line % (depth + 1)).to(I32)
        widths = Region.row("widths", I32, chosen_net(position), levels)
        own_inputs, own_units, is_bias = widths[layer], widths[layer + 1], k == depth
        first = public_start + select(is_bias, inputs * outputs, lang.minimum(k, inputs - 1))
        for left in lang.count(0, width, strip):
            unit = left + team.lane
            yield _Cell(
                position,
                start + k * width + unit,
                first + lang.minimum(unit, outputs - 1) * select(is_bias, 1, inputs),
                is_bias,
                (is_bias | (k < inputs)) & (unit < outputs),
                (is_bias | (k < own_inputs)) & (unit < own_units),
                own_inputs + own_units,
            )


def pack(type: Type, strip: int, source: Source) -> None:
    for cell in _cells(strip):
        value = Table("public", source, type, cell.position)[lang.constant(0, I32), cell.public]
        net_cells("stored", type, cell.position)[cell.stored] = select(cell.is_used, value, 0)


def unpack(type: Type, strip: int) -> None:
    """If `parts` is zero, from the chosen nets' cells; otherwise from the first of that many for each net in turn."""
    parts = lang.scalar("parts", I32)
    for cell in _cells(strip):
        slot = (cell.position - lang.scalar("first", I32)).to(I64)
        value = net_cells("stored", type, select(parts == 0, chosen_net(cell.position), slot * parts))[cell.stored]
        with lang.when(cell.is_public):
            public = Region.row("public", type, cell.position, lang.scalar("parameters", I32))
            public[cell.public] = select(cell.is_used, value, 0)


def initialise(type: Type, strip: int) -> None:
    """Parameter p of net n comes from the first word of block p of its stream. A negative `scale` asks for Glorot's."""
    scale = lang.scalar("scale", type)
    for cell in _cells(strip):
        stream = random.Stream(lang.scalar("seed", U64), purpose=INITIAL_WEIGHTS, model=cell.position, step=0)
        limit = select(scale < 0, maths.sqrt(6 / cell.fans.to(type)), scale)
        value = (stream.uniforms(cell.public, type)[0] * 2 - 1) * limit
        net_cells("stored", type, cell.position)[cell.stored] = select(
            cell.is_used & ~(cell.is_bias & (scale < 0)), value, 0
        )


def mutate(type: Type, strip: int) -> None:
    """Parameter p of net n moves by Box and Muller's normal number from the first two words of block p."""
    for cell in _cells(strip):
        net = chosen_net(cell.position)
        stream = random.Stream(lang.scalar("seed", U64), purpose=MUTATION, model=net, step=0)
        first, second, *_ = stream.uniforms(cell.public, type)
        noise = maths.sqrt(maths.log(1 - first) * -2) * maths.cos(second * math.tau)
        cells, sigma = net_cells("stored", type, net), lang.buffer("sigma", type)[cell.position]
        cells[cell.stored] = select(cell.is_used, cells[cell.stored] + sigma * noise, 0)


def copy_nets(type: Type, is_zero: bool) -> None:
    """`parts` groups for each pair of `sources` and `targets`."""
    parts, lanes = lang.scalar("parts", I32), Team().size
    source, target = (lang.buffer(name, I32)[lang.group() // parts] for name in ("sources", "targets"))
    for k in lang.count(lang.group() % parts * lanes + lang.lane(), lang.scalar("cells", I32), parts * lanes):
        net_cells("stored", type, target)[k] = 0 if is_zero else net_cells("given", type, source)[k]
