"""The two kernels that read a user's rows, so that no other meets a dtype, a stride or a shuffle."""

from typing import NamedTuple

import numpy as np

from ... import _lang as lang
from ..._arrays.access import decode, storage_type
from ..._lang import BOOL, I32, I64, U64, Team, Value, Var
from ..._lang.random import Shuffle, Stream
from ..maths.layout import Sizes, octets
from .operands import Bits, Reals, StreamId, as_byte

NO_ROW = 2**31 - 1  # is bad


class Source(NamedTuple):
    """How a kernel reads `source`, an array of (sets, rows, units). There is a set for each machine, or one for all."""

    dtype: np.dtype
    is_dense: bool  # along the units

    def read(self, set: Value, row: Value, unit: Value) -> Value:
        """In its own type, but a truth value as an integer."""
        start = set * lang.scalar("set_stride", I64) + row * lang.scalar("row_stride", I64)
        index = start + (unit if self.is_dense else unit * lang.scalar("unit_stride", I64))
        value = decode(lang.buffer("source", storage_type(self.dtype))[index], self.dtype)
        return value.to(I32) if value.type == BOOL else value


def summary_kernel(source: Source, type: lang.Type, is_narrow: bool) -> None:
    """A group walks down some rows of neighbouring units. The last group across overlaps the one before it."""
    team, units, rows, span = Team(), *(lang.scalar(name, I32) for name in ("units", "rows", "span"))
    across, down = (units + team.size - 1) // team.size, (rows - 1) // span + 1
    set, first = lang.group() // (across * down), lang.group() // across % down * span
    unit = lang.minimum(lang.group() % across * team.size, units - team.size) + team.lane
    unit = lang.minimum(team.lane, units - 1) if is_narrow else unit
    total, first_bad, is_grey = Var(0, type), Var(NO_ROW, I32), Var(False, BOOL)
    for row in lang.count(first, first + lang.minimum(span, rows - first), unroll=4):
        value = source.read(set, row, unit)
        first_bad.value = lang.select((value >= 0) & (value <= 1), first_bad.value, lang.minimum(first_bad.value, row))
        is_grey.value |= (value != 0) & (value != 1)
        total.value += value.to(type)
    lang.buffer("sums", type)[lang.group().to(I64) * team.size + team.lane] = total.value
    findings = team.reduce_each([first_bad.value, (~is_grey.value).to(I32)], lang.minimum)
    with lang.when(team.is_leader):
        for k, finding in enumerate(findings):
            lang.buffer("findings", I32)[lang.group() * 2 + k] = finding


def repack_kernel(sizes: Sizes, source: Source, team_size: int, binary: bool, is_shuffled: bool) -> None:
    """Into blocks, in the order of their use. A team copies a row. A short last batch is filled with its last row."""
    team, units = Team(team_size), sizes.visible
    rows, first_batch, batches, blocks = (lang.scalar(n, I32) for n in ("rows", "first_batch", "batches", "blocks"))

    def read(set: Value, position: Value, unit: Value) -> Value:
        value = source.read(set, position, lang.minimum(unit, units - 1)).to(sizes.type)
        return lang.select(unit < units, value, (unit == units).to(sizes.type))

    for index, is_real in team.problems(lang.constant(0, I32), lang.scalar("repacked_rows", I32)):
        place, row = index // sizes.batch, index % sizes.batch
        set, block = place // blocks, place % blocks
        first = (first_batch + block % batches) * sizes.batch
        position = first + lang.minimum(row, rows - 1 - first)
        if is_shuffled:
            epoch = lang.scalar("first_epoch", I64) + block // batches
            stream = Stream(lang.scalar("seed", U64), purpose=StreamId.ORDER, model=0, step=epoch)
            position = Shuffle(stream, rows)[position]
        into: Bits | Reals = Bits("data", sizes, units, place) if binary else Reals("data", sizes, units, place)
        whole = units // 8 if lang.target().is_cpu and team.per_group == 1 else 0
        for octet in lang.count(0, whole) if whole else ():  # a vector is an octet, which it loads at once
            value = source.read(set, position, octet * 8 + team.lane).to(sizes.type)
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
