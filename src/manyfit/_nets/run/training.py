"""One fit: its arrays on the device, and two ways through its epochs, each cut into short launches."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import View
from ..._backends.threads import thread_count
from ..._progress import Backlog, Progress
from ..._sizes import ceil_div, spans
from ..._status import Status
from ..kernels import epochs, steps, trainers
from ..kernels.operands import Source, Sources
from ..kernels.passes import Pass
from ..maths.optimisers import MOMENTS, Rule
from ..plan import choice
from ..plan.candidates import Plan
from .passes import Runner, scratch_args, source_of, table_args
from .state import Members, allocate, group_lanes, on_queue


@dataclass(frozen=True)
class Settings:
    """The checked arguments of a fit."""

    tables: Mapping[str, View]  # x and y, and perhaps sample_weight; and the same after validation_
    epochs: int
    batch: int
    optimiser: str
    rates: np.ndarray  # (nets, 3): learning rate, momentum and weight decay
    loss: str
    patience: int
    stop_ratio: float
    shuffles: bool
    seed: int


def train(members: Members, settings: Settings, progress: bool | None) -> tuple[np.ndarray, ...]:
    """Returns the fields of a `History`."""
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
            yield from self._epoch_by_epoch(_Passes(self._members, self._spec, self._args).epoch)
        elif choice.validates_apart(architecture, chosen, nets, self._held_out, target):
            launches = _Launches(self._members, self._spec._replace(validation=None), chosen, self._args)
            yield from self._epoch_by_epoch(lambda epoch: launches.epochs(epoch, epoch + 1, closes=False))
        else:
            yield from self._many_epochs_at_once(_Launches(self._members, self._spec, chosen, self._args))
        self._begun = self._settings.epochs

    def _many_epochs_at_once(self, launches: _Launches) -> Iterator[float]:
        while self._begun < self._settings.epochs and (not self._begun or self._is_any_running()):
            first, self._begun = self._begun, min(self._begun + launches.epochs_at_once, self._settings.epochs)
            yield from launches.epochs(first, self._begun, closes=True)

    def _epoch_by_epoch(self, train: Callable[[int], Iterator[float]]) -> Iterator[float]:
        """Validation is a pass of its own, whose rows the whole device shares."""
        queue, spec, nets, validation = self._queue, self._spec, len(self._members), None
        if spec.validation:
            held_out = {"rows": self._held_out}
            for name in ("x", "y", "sample_weight")[: 2 + spec.validation.is_weighted]:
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

    def history(self, records: np.ndarray) -> tuple[np.ndarray, ...]:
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
        return losses("train_loss"), held_out, best_epoch, status


class _Launches:
    """Of a kernel that takes many steps. `args` are the fit's."""

    def __init__(self, members: Members, spec: epochs.Training, chosen: Plan, args: Mapping[str, Any]) -> None:
        architecture, queue, target = spec.architecture, members.queue, members.queue.target
        self._queue, self._nets, self._steps, self._plan = queue, len(members), args["steps"], chosen
        self._kernel = trainers.KERNELS[chosen.kind], chosen.lanes, spec, chosen
        self._step_work, step_seconds = choice.step_cost(architecture, chosen, args["batch"], target)
        held_out = args["validation_rows"] if spec.validation else 0
        epoch_seconds = step_seconds * self._steps + choice.validation_seconds(architecture, chosen, held_out, target)
        # Only the cuts within an epoch change a bit of the history, and they do not depend on the threads.
        self._steps_at_once = max(1, min(self._steps, int(choice.per_launch(step_seconds))))
        side_by_side = (thread_count() if target.is_cpu else 4 * target.units) * chosen.nets_per_group
        waves = max(1, int(choice.per_launch(epoch_seconds)))
        job_bytes = choice.scratch_cells(architecture, "gradients", chosen, target) * architecture.type.itemsize
        self._nets_at_once = max(1, min(self._nets, waves * side_by_side, choice.SCRATCH_BYTES // max(job_bytes, 1)))
        self._pace = waves / ceil_div(self._nets, side_by_side) / 4  # a cautious start, until a launch has been timed
        self._args = {**args, **scratch_args(queue, architecture, "gradients", chosen, self._nets_at_once)}

    @property
    def epochs_at_once(self) -> int:
        return max(1, int(self._pace)) if self._steps_at_once == self._steps else 1

    def epochs(self, first_epoch: int, stop_epoch: int, *, closes: bool) -> Iterator[float]:
        """Yields the epochs done since it last did."""
        args, length, started = self._args, stop_epoch - first_epoch, time.perf_counter()
        args.update(first_epoch=first_epoch, stop_epoch=stop_epoch)
        for first_step, stop_step in spans(self._steps, self._steps_at_once):
            args.update(first_step=first_step, stop_step=stop_step, closes=int(closes and stop_step == self._steps))
            for first, stop in spans(self._nets, self._nets_at_once):
                args.update(first=first, stop=stop)
                groups = ceil_div(stop - first, self._plan.nets_per_group)
                done = length * (stop_step - first_step) * (stop - first)
                self._queue.launch(self._kernel, groups, args, work=self._step_work * done)
                self._queue.finish()
                yield done / self._steps / self._nets
        self._pace = length * min(4, choice.per_launch(time.perf_counter() - started))


class _Passes:
    """Each step is a pass that gives the gradients, and a launch that applies them."""

    def __init__(self, members: Members, spec: epochs.Training, args: Mapping[str, Any]) -> None:
        self._rule, self._args = spec.rule, args
        task = Pass(spec.architecture, "gradients", spec.loss, spec.sources)
        self._runner = Runner(members, members.queue, task, len(members), args["batch"], args)
        most_steps = min(64, int(1e10 / (len(members) * spec.architecture.cells * args["batch"])))
        self._backlog = Backlog(members.queue.finish, max(1, most_steps))

    def epoch(self, epoch: int) -> Iterator[float]:
        """Yields the share of it done since it last did."""
        count, batch, rows, means = (self._args[name] for name in ("steps", "batch", "rows", "means"))
        for step in range(count):
            self._backlog.admit(1)
            self._runner.args.update(epoch=epoch, step=step)
            for _ in self._runner.run(step * batch, min((step + 1) * batch, rows), means):
                self._runner.over_gradients(steps.take_step, self._rule)
            yield 1 / count
