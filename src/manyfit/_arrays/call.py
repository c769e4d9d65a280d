"""One public call's arrays: where they are, where the work runs, and how the results get back."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._backends import Device, Memory, Queue, fastest_for_host, requested
from .._backends.replay import Recording
from .intake import Input, take
from .kinds import kind_of
from .narrowing import Slices, narrowed
from .transfer import Work, placed, reachable, run_whole, stream
from .view import Shape, View

Outputs = Mapping[str, tuple[Shape, np.dtype]]


class Call:
    """Take each input with `take`, settle the device with `choose`, then `compute`. Results are of `main`'s kind."""

    device: Device
    recording: tuple[Recording, Outputs, Mapping[str, Memory]] | None = None  # with the results, and their places

    def __init__(self, main: Any, device: str | Device | None) -> None:
        self.kind = kind_of(main)
        self._requested = requested(device)
        self._resident: Device | None = self.kind.queue.device if self.kind.queue else None
        self._must_wait = False  # some input's memory could be reused while our kernels still read it

    def take(self, array: Any, name: str) -> Input:
        taken = take(array, name, self.kind)
        if taken.view.queue is not None:
            self._resident = self._resident or taken.view.queue.device
            self._must_wait |= not self.kind.owns(array)
        return taken

    def choose(self, work: float, nbytes: int, *, float64: bool, at_once: int = 0) -> Device:
        """The named device, else the one that holds the data, else the fastest; see `fastest_for_host`."""
        settled = self._requested or self._resident
        self.device = settled or fastest_for_host(work, nbytes, float64=float64, at_once=at_once)
        if float64 and not self.device._target.has_float64:
            raise self.device._no_float64()
        return self.device

    def in_float32(self, view: View, slices: Callable[[], Slices] | None) -> View:
        """For a call that computes in float32: narrowed on the host, if it names a device without float64."""
        device = self._requested or self._resident
        if device is None or device._target.has_float64 or view.dtype.kind not in "iuf" or view.dtype.char in "ef":
            return view
        return narrowed(view, slices and slices(), device)

    @property
    def is_queued(self) -> bool:
        """Whether the results stay on the device, so that the call should return without waiting for them."""
        return self.kind.queue is not None and self.kind.queue.device is self.device

    def compute(
        self, inputs: Sequence[View], outputs: Outputs, work: Work, batch: Shape | None = None, *, records: bool = False
    ) -> dict[str, Any]:
        """Call `work(queue, inputs, outputs)` with everything on the device. `deliver` hands the results over.

        If inputs and outputs all begin with the axes `batch`, host data go through a GPU in chunks, and `work` is
        called for each, from several threads. It is not called if there is nothing to fill.
        A call that `records` can be remembered (`replays`), if it runs where its data lie.
        """
        if records and (self.is_queued or (self.kind.queue is None and self.device._target.is_cpu)):
            work = functools.partial(self._record, outputs, work)
        is_empty = not any(math.prod(shape) for shape, _ in outputs.values())
        if self.is_queued:
            assert self.kind.queue is not None
            return self._compute_in_place(self.kind.queue, inputs, outputs, None if is_empty else work)
        results = {name: np.empty(shape, dtype) for name, (shape, dtype) in outputs.items()}
        if is_empty:
            return results
        queue = self.device._queue()
        inputs = [reachable(view, self.device) for view in inputs]
        if queue.target.is_cpu:
            work(queue, inputs, {name: Memory.of(array) for name, array in results.items()})
        elif batch is None:
            run_whole(queue, inputs, results, work)
        else:
            stream(queue, batch, inputs, results, work)
        return results

    def _record(
        self, outputs: Outputs, work: Work, queue: Queue, views: Sequence[View], places: Mapping[str, Memory]
    ) -> None:
        self.recording = Recording(queue), outputs, places
        work(self.recording[0], views, places)

    def _compute_in_place(
        self, queue: Queue, inputs: Sequence[View], outputs: Outputs, work: Work | None
    ) -> dict[str, Any]:
        with queue:
            made = {name: self.kind.empty(shape, dtype) for name, (shape, dtype) in outputs.items()}
            if work is not None:
                views = [placed(view, queue) for view in inputs]
                work(queue, views, {name: memory for name, (_, memory) in made.items()})
            if self._must_wait:
                queue.finish()
        return {name: result for name, (result, _) in made.items()}

    def deliver(self, results: Mapping[str, Any]) -> dict[str, Any]:
        convert = self.kind.deliver if self.is_queued else self.kind.from_host
        return {name: convert(result) for name, result in results.items()}
