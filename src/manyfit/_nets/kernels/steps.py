"""Kernels that run between passes, and the one that ends every fit. None depends on the layers' sizes."""

from collections.abc import Iterator
from functools import partial

from ... import _lang as lang
from ..._lang import BOOL, I32, I64, Team, Type, Value, Var, select
from ..._status import Status
from ..maths.optimisers import MOMENTS, Optimiser, Rule
from .epochs import BEST_EPOCH, STATUS, Record
from .operands import Region, apply_update, net_cells


def _gradient(type: Type) -> Iterator[tuple[Value, Value]]:
    """Loop over this group's share of a net's cells, with the sum of the gradient's parts."""
    team = Team()
    groups, parts, cells = (lang.scalar(name, I32) for name in ("groups_per_job", "parts", "cells"))
    share = (cells + groups * team.size - 1) // (groups * team.size) * team.size
    start = lang.group() % groups * share
    for index in team.share(lang.minimum(start + share, cells), start):
        total = Var(0, type)
        for part in lang.count(0, parts, unroll=8):
            total.value += net_cells("partials", type, lang.group() // groups * parts + part)[index]
        yield index, total.value


def add_parts(type: Type) -> None:
    """Into the first."""
    for index, total in _gradient(type):
        job = lang.group() // lang.scalar("groups_per_job", I32)
        net_cells("partials", type, job * lang.scalar("parts", I32))[index] = total


def take_step(type: Type, rule: Rule) -> None:
    lang.flush_denormals()
    net = (lang.scalar("first", I32) + lang.group() // lang.scalar("groups_per_job", I32)).to(I64)
    update = Optimiser(rule, type, net).step(lang.scalar("epoch", I32), lang.scalar("step", I32))
    arrays = [net_cells(name, type, net) for name in ("weights", *MOMENTS[rule.name])]
    with lang.when(Region.row("records", I32, net, 3)[STATUS] == Status.MAX_ITER):
        for index, total in _gradient(type):
            apply_update(arrays, [index], [total], update)


def keep_weights(type: Type) -> None:
    """As the best so far, with one group per net."""
    for index in Team().share(lang.scalar("cells", I32)):
        net_cells("best", type, lang.group())[index] = net_cells("weights", type, lang.group())[index]


def close_epoch(type: Type, validates: bool) -> None:
    team, net, keep = Team(), lang.group().to(I64), partial(keep_weights, type)
    record = Record(type, team, net, lang.constant(True, BOOL))
    with lang.when(record.is_running.value):
        validation_loss = lang.buffer("validation_means", type)[net] if validates else None
        record.close(lang.scalar("epoch", I32), lang.buffer("means", type)[net], validation_loss, keep)


def finish_fit(type: Type, optimiser: str) -> None:
    """Give each net its best weights. One that diverged, even in its last step, forgets its moments.

    Without validation it gets NaN, since what it has is no answer, however finite.
    """
    team, net, cells = Team(), lang.group().to(I64), lang.scalar("cells", I32)
    weights, *moments = (net_cells(name, type, net) for name in ("weights", *MOMENTS[optimiser]))
    record = Region.row("records", I32, net, 3)
    validates = lang.scalar("validates", I32) != 0
    has_best = validates & (record[BEST_EPOCH] >= 0)
    is_broken = Var(record[STATUS] == Status.NOT_FINITE)
    for index in team.share(cells):
        for array in (weights, *moments):
            is_broken.value |= ~lang.is_finite(array[index])
    lang.barrier()
    failed = lang.any_lane(is_broken.value)
    with lang.when(has_best | failed):
        for index in team.share(cells):
            weights[index] = net_cells("best", type, net).get(index, validates, float("nan"))
            for array in moments:
                array[index] = select(failed, 0, array[index])
    with lang.when(failed & team.is_leader):
        record[STATUS] = Status.NOT_FINITE
        with lang.when(~has_best):
            record[BEST_EPOCH] = -1
