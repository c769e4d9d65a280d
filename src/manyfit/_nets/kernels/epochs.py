"""The loop over epochs within a training kernel, and the rules by which a net stops.

A launch covers epochs `first_epoch` to `stop_epoch` of the present fit, and of each the steps `first_step` to
`stop_step`. Unless it `closes` them, the epoch is carried on by the next launch, or closed by `steps.close_epoch`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import _lang as lang
from ..._lang import BOOL, I32, Team, Type, Value, Var, select
from ..._status import Status
from ..maths.architecture import Architecture
from ..maths.optimisers import MOMENTS, Rule
from .operands import Examples, Region, Sources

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


def run_epochs(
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
