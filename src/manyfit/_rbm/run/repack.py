"""Copying rows into blocks, in the order of their use, so that no other kernel meets a dtype, a stride or a shuffle."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ... import _lang as lang
from ..._arrays import View
from ..._backends import Queue
from ..._lang import I32, I64, U8, U64, Team, Value
from ..._lang.random import Shuffle, Stream
from ..._sizes import ceil_div
from ..kernels.operands import Bits, Reals, as_byte
from ..maths.layout import Shape, octets
from ..maths.streams import Purpose
from .data import Source
from .state import allocate

STAGED_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Order:
    """The batches from `first_batch` to `stop_batch` of each of `epochs` epochs. A `seed` shuffles each epoch."""

    first_batch: int
    stop_batch: int
    epochs: int = 1
    first_epoch: int = 0
    seed: int | None = None

    @property
    def blocks(self) -> int:
        return self.epochs * (self.stop_batch - self.first_batch)


def _staging_kernel(shape: Shape, source: Source, team_size: int, binary: bool, is_shuffled: bool) -> None:
    """A team copies a row. A short last batch is filled with its last row."""
    team, units = Team(team_size), shape.visible
    rows, first_batch, batches, blocks = (
        lang.scalar(name, I32) for name in ("rows", "first_batch", "batches", "blocks")
    )

    def read(set: Value, position: Value, unit: Value) -> Value:
        value = source.read(set, position, lang.minimum(unit, units - 1)).to(shape.type)
        return lang.select(unit < units, value, (unit == units).to(shape.type))

    for index, is_real in team.problems(lang.constant(0, I32), lang.scalar("staged_rows", I32)):
        place, row = index // shape.batch, index % shape.batch
        set, block = place // blocks, place % blocks
        first = (first_batch + block % batches) * shape.batch
        position = first + lang.minimum(row, rows - 1 - first)
        if is_shuffled:
            epoch = lang.scalar("first_epoch", I64) + block // batches
            stream = Stream(lang.scalar("seed", U64), purpose=Purpose.ORDER, model=0, step=epoch)
            position = Shuffle(stream, rows)[position]
        into: Bits | Reals = Bits("data", shape, units, place) if binary else Reals("data", shape, units, place)
        whole = units // 8 if lang.target().is_cpu and team.per_group == 1 else 0
        for octet in lang.count(0, whole) if whole else ():  # a vector is an octet, which it loads at once
            value = source.read(set, position, octet * 8 + team.lane).to(shape.type)
            if isinstance(into, Bits):
                into.put(row, octet, team.sum([lang.select(value != 0, 1 << team.lane, 0)])[0])
            else:
                into.put(row, octet * 8 + team.lane, value)
        with lang.when(is_real):
            for octet in team.share(octets(units), whole):
                eight = [octet * 8 + k for k in range(8)]
                values = [read(set, position, unit) for unit in eight]
                if isinstance(into, Bits):
                    into.put(row, octet, as_byte([value != 0 for value in values]))
                else:
                    for unit, value in zip(eight, values, strict=True):
                        into.put(row, unit, value)


def block_bytes(shape: Shape, *, binary: bool) -> int:
    return shape.bits_length(shape.visible) if binary else shape.reals_length(shape.visible) * shape.type.itemsize


def stage(queue: Queue, view: View, shape: Shape, order: Order, *, binary: bool) -> dict[str, Any]:
    """Returns the arguments through which `Schedule.data` finds the blocks."""
    sets, target = view.shape[0], queue.target
    data = allocate(queue, sets * order.blocks * block_bytes(shape, binary=binary), U8)
    lanes = 8 if target.is_cpu else min(128, target.max_lanes)
    team_size = 1 if shape.visible < 64 else 8
    rows = sets * order.blocks * shape.batch
    args = Source.arguments(view) | {"data": data, "staged_rows": rows, "blocks": order.blocks, "seed": order.seed}
    args |= {
        "first_batch": order.first_batch,
        "batches": order.blocks // order.epochs,
        "first_epoch": order.first_epoch,
    }
    spec = _staging_kernel, lanes, shape, Source.of(view), team_size, binary, order.seed is not None
    groups = min(ceil_div(rows * team_size, lanes), 16 * target.units)
    queue.launch(spec, groups, args, work=rows * (10.0 * shape.visible + 300))
    return {"data": data, "data_stride": order.blocks if sets > 1 else 0}
