"""One fit: its arrays on the device, the loop over its epochs, and its history."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import View
from ..._progress import Progress
from ..._sizes import ceil_div
from ..._status import Status
from ..kernels import epochs, steps
from ..kernels.operands import Source, Sources
from ..kernels.passes import Pass
from ..maths.optimisers import MOMENTS, Rule
from ..plan import choice
from ..results.history import History
from .launches import Launches, Passes
from .passes import Runner, source_of, table_args
from .state import Members, allocate, group_lanes, on_queue


@dataclass(frozen=True)
class Settings:
    """The checked arguments of a fit."""

    tables: Mapping[str, View]  # x and y, and perhaps sample_weight, validation_x and validation_y
    epochs: int
    batch: int
    optimiser: str
    rates: np.ndarray  # (nets, 3): learning rate, momentum and weight decay
    loss: str
    patience: int
    stop_ratio: float
    shuffles: bool
    seed: int


def train(members: Members, settings: Settings, progress: bool | None) -> History:
    bar = Progress(progress, settings.epochs, "Training")
    with members.queue, bar:
        fit = _Fit(members, settings)
        try:
            for done in fit.run():
                bar.advance(done)
        finally:
            records = fit.finish()
        return fit.history(records)


class _Fit:
    def __init__(self, members: Members, settings: Settings) -> None:
        self._members, self._settings, self._queue = members, settings, members.queue
        queue, nets, type = members.queue, len(members), members.architecture.type
        self._tables = tables = {name: on_queue(view, queue) for name, view in settings.tables.items()}
        self._rows = tables["x"].shape[1]
        self._held_out = tables["validation_x"].shape[1] if "validation_x" in tables else 0
        self._steps = ceil_div(self._rows, settings.batch)
        self._begun = 0  # epochs whose shuffles have been used

        def sources(prefix: str) -> Sources:
            x, y = tables[f"{prefix}x"], tables[f"{prefix}y"]
            return Sources(source_of(x, queue), Source(y.dtype, 0), f"{prefix}sample_weight" in tables)

        rule = Rule(settings.optimiser, decays=bool(settings.rates[:, 2].any()))
        validation = sources("validation_") if self._held_out else None
        self._spec = epochs.Training(members.architecture, rule, settings.loss, sources(""), validation)
        members.use_optimiser(settings.optimiser)
        self._args: dict[str, Any] = {
            **members.args,
            **members.moments,
            **{name: allocate(queue, nets, type) for name in ("means", "validation_means", "best_losses")},
            **{name: getattr(settings, name) for name in ("epochs", "batch", "patience", "stop_ratio", "seed")},
            "train_loss": allocate(queue, nets * settings.epochs, type),
            "validation_loss": allocate(queue, nets * settings.epochs * bool(validation), type),
            "best": members.empty() if validation else allocate(queue, 0, type),
            "records": queue.place(np.tile(np.array([Status.MAX_ITER, -1, 0], np.int32), nets)),
            "rates": queue.place(np.ascontiguousarray(settings.rates, type)),
            "earlier_steps": queue.place(members.steps.copy()),
            "earlier_epochs": members.epochs,
            "rows": self._rows,
            "validation_rows": self._held_out,
            "validates": int(bool(validation)),
            "steps": self._steps,
            "shuffles": int(settings.shuffles and self._steps > 1),
        }
        for name, view in tables.items():
            self._args |= table_args(name, view)
        if validation:  # a net that diverges in its first epoch goes back to these
            queue.launch((steps.keep_weights, group_lanes(queue), type), nets, self._args)

    def run(self) -> Iterator[float]:
        """Yields the epochs done since it last did."""
        if not self._settings.epochs:
            return
        architecture, nets, batch = self._spec.architecture, len(self._members), self._settings.batch
        target = self._queue.target
        chosen = choice.plan_training(architecture, len(MOMENTS[self._settings.optimiser]), nets, batch, target)
        if chosen is None:
            yield from self._epoch_by_epoch(Passes(self._members, self._spec, self._args).epoch)
        elif choice.validates_apart(architecture, chosen, nets, self._held_out, target):
            launches = Launches(self._members, self._spec._replace(validation=None), chosen, self._args)
            yield from self._epoch_by_epoch(lambda epoch: launches.epochs(epoch, epoch + 1, closes=False))
        else:
            yield from self._many_epochs_at_once(Launches(self._members, self._spec, chosen, self._args))
        self._begun = self._settings.epochs

    def _many_epochs_at_once(self, launches: Launches) -> Iterator[float]:
        while self._begun < self._settings.epochs and (not self._begun or self._is_any_running()):
            first, self._begun = self._begun, min(self._begun + launches.epochs_at_once, self._settings.epochs)
            yield from launches.epochs(first, self._begun, closes=True)

    def _epoch_by_epoch(self, train: Callable[[int], Iterator[float]]) -> Iterator[float]:
        """Validation is a pass of its own, whose rows the whole device shares."""
        queue, spec, nets, validation = self._queue, self._spec, len(self._members), None
        if spec.validation:
            held_out = {"rows": self._held_out}
            for name in "xy":
                held_out |= table_args(name, self._tables[f"validation_{name}"])
            task = Pass(spec.architecture, "loss", spec.loss, spec.validation)
            validation = Runner(self._members, queue, task, nets, self._held_out, held_out)
        closing = steps.close_epoch, group_lanes(queue), spec.architecture.type, bool(validation)
        for epoch in range(self._settings.epochs):
            self._begun = epoch + 1
            yield from train(epoch)
            for _ in validation.run(0, self._held_out, self._args["validation_means"]) if validation else ():
                yield 0
            queue.launch(closing, nets, self._args | {"epoch": epoch})
            if not self._is_any_running():
                return

    def _records(self) -> np.ndarray:
        self._queue.read(records := np.empty((len(self._members), 3), np.int32), self._args["records"])
        return records

    def _is_any_running(self) -> bool:
        return bool((self._records()[:, epochs.STATUS] == Status.MAX_ITER).any())

    def finish(self) -> np.ndarray:
        """Leave the population ready for anything, however the fit ended."""
        members, architecture = self._members, self._spec.architecture
        members.epochs += self._begun
        kernel = steps.finish_fit, group_lanes(self._queue), architecture.type, self._settings.optimiser
        self._queue.launch(kernel, len(members), self._args, work=len(members) * architecture.cells * 4)
        records = self._records()
        members.steps += records[:, epochs.EPOCHS_DONE].astype(np.int64) * self._steps
        members.steps[records[:, epochs.STATUS] == Status.NOT_FINITE] = 0
        return records

    def history(self, records: np.ndarray) -> History:
        shape, type = (len(records), self._settings.epochs), self._spec.architecture.type
        stopped = np.flatnonzero(records[:, epochs.EPOCHS_DONE] < shape[1])

        def losses(name: str) -> np.ndarray:
            array = np.empty(shape, type)
            if array.size:
                self._queue.read(array, self._args[name])
            is_past = np.arange(shape[1]) >= records[stopped, epochs.EPOCHS_DONE, None]
            array[stopped] = np.where(is_past, np.nan, array[stopped])
            return array

        held_out = losses("validation_loss") if self._held_out else np.broadcast_to(type.type(np.nan), shape)
        best_epoch, status = records[:, epochs.BEST_EPOCH].astype(np.int64), records[:, epochs.STATUS].astype(np.int8)
        return History(losses("train_loss"), held_out, best_epoch, status)
