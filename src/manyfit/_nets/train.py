"""One fit: its arrays on the device, and its epochs cut into launches that leave room for Ctrl-C."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import View
from .._backends.threads import thread_count
from .._progress import Progress
from .._status import Status
from . import epochs, plan, steps
from .history import History
from .members import Members, allocate, group_lanes, on_queue
from .operands import Source, Sources
from .optimisers import MOMENTS, Rule
from .passes import Pass
from .runner import Runner, scratch_args, source_of, table_args

LAUNCH_SECONDS = 0.2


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
        self._steps = -(-self._rows // settings.batch)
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
        moments = len(MOMENTS[self._settings.optimiser])
        shape = len(self._members), self._settings.batch, self._held_out
        chosen = plan.plan_training(self._spec.architecture, moments, *shape, plan.limits(self._queue.device))
        if self._settings.epochs:
            yield from self._in_one_kernel(chosen) if chosen else self._pass_by_pass()
        self._begun = self._settings.epochs

    def _in_one_kernel(self, chosen: plan.Plan) -> Iterator[float]:
        queue, architecture, nets, target = self._queue, self._spec.architecture, len(self._members), self._queue.target
        step_work, step_seconds = plan.step_cost(architecture, chosen, self._settings.batch, target)
        epoch_seconds = step_seconds * (self._steps + self._held_out / max(self._settings.batch, chosen.rows))
        # Only the cuts within an epoch change a bit of the history, and they do not depend on the threads.
        steps_at_once = max(1, min(self._steps, int(LAUNCH_SECONDS / step_seconds)))
        side_by_side = (thread_count() if target.is_cpu else 4 * target.units) * chosen.nets_per_group
        waves = max(1, int(LAUNCH_SECONDS / epoch_seconds))
        job_bytes = plan.scratch_cells(architecture, "gradients", chosen, target) * architecture.type.itemsize
        nets_at_once = max(1, min(nets, waves * side_by_side, plan.SCRATCH_BYTES // max(job_bytes, 1)))
        epochs_at_once = waves / -(-nets // side_by_side) / 4  # a cautious start, until a launch has been timed

        kernel = epochs.train_tiles if chosen.kind == "tiles" else epochs.train_online
        args = self._args | scratch_args(queue, architecture, "gradients", chosen, nets_at_once)
        while self._begun < self._settings.epochs and (not self._begun or self._is_any_running()):
            length = max(1, int(epochs_at_once)) if steps_at_once == self._steps else 1
            first_epoch, started = self._begun, time.perf_counter()
            self._begun = stop_epoch = min(first_epoch + length, self._settings.epochs)
            for first_step in range(0, self._steps, steps_at_once):
                stop_step = min(first_step + steps_at_once, self._steps)
                args.update(first_epoch=first_epoch, stop_epoch=stop_epoch, first_step=first_step, stop_step=stop_step)
                done = (stop_epoch - first_epoch) * (stop_step - first_step)
                for first in range(0, nets, nets_at_once):
                    count = min(nets_at_once, nets - first)
                    args.update(first=first, stop=first + count)
                    groups, work = -(-count // chosen.nets_per_group), step_work * done * count
                    queue.launch((kernel, chosen.lanes, self._spec, chosen), groups, args, work=work)
                    queue.finish()
                    yield done / self._steps * count / nets
            epochs_at_once = length * LAUNCH_SECONDS / max(time.perf_counter() - started, LAUNCH_SECONDS / 4)

    def _pass_by_pass(self) -> Iterator[float]:
        queue, members, spec, args, batch = self._queue, self._members, self._spec, self._args, self._settings.batch
        architecture, nets, lanes = spec.architecture, len(members), group_lanes(self._queue)
        gradients = Runner(members, queue, Pass(architecture, "gradients", spec.loss, spec.sources), nets, batch, args)
        if spec.validation:
            held_out = {"rows": self._held_out}
            for name in "xy":
                held_out |= table_args(name, self._tables[f"validation_{name}"])
            task = Pass(architecture, "loss", spec.loss, spec.validation)
            validation = Runner(members, queue, task, nets, self._held_out, held_out)
        crew = max(1, min(architecture.cells // (lanes * (64 if queue.target.is_cpu else 1)), 8 * queue.target.units))
        steps_per_wait = max(1, min(64, int(1e10 / (nets * architecture.cells * batch))))
        for epoch in range(self._settings.epochs):
            self._begun = epoch + 1
            for step in range(self._steps):
                gradients.args.update(epoch=epoch, step=step)
                for first, stop in gradients.run(step * batch, min((step + 1) * batch, self._rows), args["means"]):
                    work = (stop - first) * architecture.cells * (20 + 4 * gradients.args["parts"])
                    kernel = steps.take_step, lanes, architecture.type, spec.rule
                    queue.launch(kernel, (stop - first) * crew, gradients.args | {"crew": crew}, work=work)
                if (step + 1) % steps_per_wait == 0:
                    queue.finish()
                yield 1 / self._steps
            if spec.validation:
                for _ in validation.run(0, self._held_out, args["validation_means"]):
                    yield 0
            closing = steps.close_epoch, lanes, architecture.type, bool(spec.validation)
            queue.launch(closing, nets, args | {"epoch": epoch})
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
        losses = [np.full((len(records), self._settings.epochs), np.nan, self._spec.architecture.type) for _ in "tv"]
        for name, array in zip(("train_loss", "validation_loss")[: 1 + bool(self._held_out)], losses, strict=False):
            if array.size:
                self._queue.read(array, self._args[name])
                array[np.arange(self._settings.epochs) >= records[:, epochs.EPOCHS_DONE, None]] = np.nan
        best_epoch, status = records[:, epochs.BEST_EPOCH].astype(np.int64), records[:, epochs.STATUS].astype(np.int8)
        return History(losses[0], losses[1], best_epoch, status)
