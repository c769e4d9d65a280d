"""A population as it lies on its device."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import View
from ..._arrays.transfer import placed
from ..._backends import Arguments, Device, Memory, Queue
from ..._sizes import ceil_div, spans
from ..kernels import repack
from ..kernels.operands import Source
from ..maths.architecture import Design
from ..maths.optimisers import MOMENTS

_BYTES_AT_ONCE = 2**26  # on their way to the host


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A population on the host, in no device's layout."""

    design: Design
    arrays: Mapping[str, np.ndarray]  # "weights" and the optimiser's moments, each shaped like `parameters`
    optimiser: str | None
    steps: np.ndarray
    epochs: int


def allocate(queue: Queue, count: int, dtype: np.dtype) -> Memory:
    return queue.allocate(count * dtype.itemsize)


def on_queue(view: View, queue: Queue) -> View:
    """An array that is ready on any queue, where kernels on this one can read it."""
    if view.queue and view.queue.device is queue.device and view.queue.stream_number != queue.stream_number:
        with view.queue:
            view.queue.finish()
    return placed(view, queue)


def group_lanes(queue: Queue) -> int:
    """For kernels that only walk over cells."""
    return 16 if queue.target.is_cpu else min(64, queue.target.max_lanes)


class Members:
    """The weights, and what the next fit goes on from. `args` is what every kernel is passed."""

    def __init__(self, design: Design, device: Device) -> None:
        if design.dtype == np.float64 and not device._target.has_float64:
            raise device._no_float64()
        self.device, self.queue = device, device._queue()
        self.args: dict[str, Any] = {}
        self._describe(design)
        with self.queue:
            self.args |= {"weights": self.empty(), "cells": self.architecture.cells, "clamp": design.clamp or 0.0}
        self.args |= {"which": self.args["identities"], "has_which": 0}
        self.forget()

    def _describe(self, design: Design) -> None:
        self.design, self.architecture = design, design.architecture(self.device._target)
        constants = {
            "gains": design.gains.astype(design.dtype),
            "numbers": np.array(design.numbers, design.dtype),
            "widths": np.ascontiguousarray(design.widths, np.int32),
            "identities": np.ascontiguousarray(design.identities, np.int32),
        }
        with self.queue as queue:
            self.args |= {name: queue.place(array) for name, array in constants.items()}

    def __len__(self) -> int:
        return len(self.design)

    def forget(self) -> None:
        """As if no fit had been."""
        self.optimiser: str | None = None
        self.moments: dict[str, Memory] = {}
        self.steps = np.zeros(len(self), np.int64)
        self.epochs = 0

    def use_optimiser(self, name: str) -> None:
        """Keep the moments if they are this optimiser's, or else start from zero."""
        if name != self.optimiser:
            self.moments = {moment: self._zeros() for moment in MOMENTS[name]}
            self.optimiser, self.steps = name, np.zeros(len(self), np.int64)

    def empty(self) -> Memory:
        return allocate(self.queue, len(self) * self.architecture.cells, self.design.dtype)

    def _zeros(self) -> Memory:
        shape = len(self), self.architecture.parameters
        return self.packed(View.of(np.zeros((1, 1), self.design.dtype)).broadcast(shape))

    def initialise(self, seed: int, scale: float | None) -> None:
        args = {"stored": self.args["weights"], "seed": seed, "scale": -1.0 if scale is None else scale}
        with self.queue as queue:
            self._each_layer(queue, repack.initialise, args, range(len(self)), 60)

    def mutate(self, sigma: np.ndarray, seed: int, nets: np.ndarray | None) -> None:
        """`nets` are distinct, and `sigma` has an entry for each."""
        with self.queue as queue:
            args = {"stored": self.args["weights"], "seed": seed, "sigma": queue.place(sigma)}
            args |= {} if nets is None else {"which": queue.place(nets), "has_which": 1}
            self._each_layer(queue, repack.mutate, args, range(len(sigma)), 120)

    def subset(self, nets: np.ndarray) -> Members:
        """A copy on the same device."""
        members = Members(self.design.subset(nets), self.device)
        with self.queue:
            members.moments = {name: members.empty() for name in self.moments}
        members.optimiser, members.epochs = self.optimiser, self.epochs
        members.assign(np.arange(len(nets), dtype=np.int32), self, nets)
        return members

    def assign(self, nets: np.ndarray, other: Members, sources: np.ndarray) -> None:
        """Copy from a like population on this device into distinct places. Another optimiser's state is dropped."""
        design, is_alike = self.design.with_members(nets, other.design, sources), other.optimiser == self.optimiser
        if (design.widths != self.design.widths).any() or (design.gains != self.design.gains).any():
            self._describe(design)
        self.steps[nets] = other.steps[sources] if is_alike else 0
        given = {"weights": other.args["weights"], **(other.moments if is_alike else {})}
        cells, lanes = self.architecture.cells, group_lanes(self.queue)
        parts = ceil_div(cells, 256 * lanes)
        with self.queue as queue:
            args = {"targets": queue.place(nets), "sources": queue.place(sources), "cells": cells, "parts": parts}
            for name, stored in {"weights": self.args["weights"], **self.moments}.items():
                key = repack.copy_nets, lanes, design.dtype, name not in given
                own = args | {"stored": stored, "given": given.get(name)}
                queue.launch(key, len(nets) * parts, own, work=4 * len(nets) * cells)

    def packed(self, public: View) -> Memory:
        """Something shaped like `parameters`, in the device's layout."""
        view = on_queue(public, self.queue)
        with self.queue as queue:
            stored = self.empty()
            strides = {"public_net": view.strides[0], "public_row": 0, "public_column": view.strides[1]}
            args = {"stored": stored, "public": view.memory, **strides}
            self._each_layer(queue, repack.pack, args, range(len(self)), 10, Source(view.dtype, 0))
            if view is public:  # its owner may change it as soon as we return
                queue.finish()
        return stored

    def unpack(self, queue: Queue, args: Mapping[str, Any], first: int, stop: int) -> None:
        """`args` has `stored`, `public` and `parts`."""
        args = {**args, "parameters": self.architecture.parameters}
        self._each_layer(queue, repack.unpack, args, range(first, stop), 10)

    def read(self, stored: Memory) -> np.ndarray:
        """The nets' cells on the host, shaped like `parameters`."""
        which = np.arange(len(self), dtype=np.int32)
        result = np.empty((len(which), self.architecture.parameters), self.design.dtype)
        at_once = max(1, _BYTES_AT_ONCE // result[0].nbytes)
        with self.queue as queue:
            for first, stop in spans(len(which), at_once):
                piece = result[first:stop]
                public = Memory.of(piece) if queue.target.is_cpu else queue.allocate(piece.nbytes)
                chosen = {"which": queue.place(which[first:stop]), "has_which": 1}
                self.unpack(queue, {"stored": stored, "public": public, "parts": 0, **chosen}, 0, len(piece))
                if not queue.target.is_cpu:
                    queue.read(piece, public)
        return result

    def snapshot(self) -> Snapshot:
        arrays = {name: self.read(memory) for name, memory in {"weights": self.args["weights"], **self.moments}.items()}
        return Snapshot(self.design, arrays, self.optimiser, self.steps.copy(), self.epochs)

    @staticmethod
    def restored(snapshot: Snapshot, device: Device) -> Members:
        members = Members(snapshot.design, device)
        members.moments = {name: members.packed(View.of(array)) for name, array in snapshot.arrays.items()}
        members.args["weights"] = members.moments.pop("weights")
        members.optimiser, members.steps, members.epochs = snapshot.optimiser, snapshot.steps.copy(), snapshot.epochs
        return members

    @contextlib.contextmanager
    def lent_to(self, queue: Queue | None) -> Iterator[None]:
        """While a caller's own stream reads the weights. It neither waits for ours, nor ours for it."""
        is_foreign = queue is not None and queue.device is self.device and queue.stream_number
        if is_foreign:
            with self.queue:
                self.queue.finish()
        yield
        if queue is not None and is_foreign:
            with queue:
                queue.finish()

    def _each_layer(
        self, queue: Queue, body: Callable[..., None], args: Arguments, nets: range, work: float, *more: Hashable
    ) -> None:
        type, strip = self.architecture.type, self.architecture.strip
        lanes = strip if queue.target.is_cpu else min(128, queue.target.max_lanes)
        spec: Any = body, lanes, type, strip, *more
        for layer in self.architecture.layers:
            lines = len(nets) * (layer.depth + 1)
            place = {"first": nets.start, "lines": lines, "levels": len(self.design.sizes), **layer._asdict()}
            groups = ceil_div(lines, repack.LINES_PER_GROUP)
            queue.launch(spec, groups, {**self.args, **args, **place}, work=work * lines * layer.width)
