"""Training kernels that run between passes, and the one that ends every fit. None depends on the layers' sizes."""

from __future__ import annotations

from functools import partial

from .. import _lang as lang
from .._lang import BOOL, I32, I64, Team, Type, Value, Var, select
from .._status import Status
from .epochs import BEST_EPOCH, STATUS, Record, apply_update
from .operands import Region
from .optimisers import MOMENTS, Optimiser, Rule


def _cells(name: str, type: Type, row: Value) -> Region:
    return Region.row(name, type, row, lang.scalar("cells", I32))


def take_step(type: Type, rule: Rule) -> None:
    """Add up the parts of each running net's gradient and apply it, with `crew` groups per net."""
    lang.flush_denormals()
    team, crew, parts = Team(), lang.scalar("crew", I32), lang.scalar("parts", I32)
    slot, cells = lang.group() // crew, lang.scalar("cells", I32)
    net = (lang.scalar("first", I32) + slot).to(I64)
    update = Optimiser(rule, type, net).step(lang.scalar("epoch", I32), lang.scalar("step", I32))
    arrays = [_cells(name, type, net) for name in ("weights", *MOMENTS[rule.name])]
    share = (cells + crew * team.size - 1) // (crew * team.size) * team.size
    start = lang.group() % crew * share
    with lang.when(Region.row("records", I32, net, 3)[STATUS] == Status.MAX_ITER):
        for index in team.share(lang.minimum(start + share, cells), start):
            gradient = Var(0, type)
            for part in lang.count(0, parts, unroll=8):
                gradient.value += _cells("partials", type, slot * parts + part)[index]
            apply_update(arrays, [index], [gradient.value], update)


def keep_weights(type: Type) -> None:
    """As the best so far, with one group per net."""
    for index in Team().share(lang.scalar("cells", I32)):
        _cells("best", type, lang.group())[index] = _cells("weights", type, lang.group())[index]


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
    weights, *moments = (_cells(name, type, net) for name in ("weights", *MOMENTS[optimiser]))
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
            weights[index] = _cells("best", type, net).get(index, validates, float("nan"))
            for array in moments:
                array[index] = select(failed, 0, array[index])
    with lang.when(failed & team.is_leader):
        record[STATUS] = Status.NOT_FINITE
        with lang.when(~has_best):
            record[BEST_EPOCH] = -1
