"""What every back end provides: a device that compiles kernels, and queues that run them in order."""

from __future__ import annotations

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from .. import _lang as lang
from .memory import Arguments, Given, KernelKey, Memory, Phases, Step
from .speed import measured_speed
from .threads import fork_safe_lock

KERNELS_KEPT = 128  # per device; older ones are unloaded and come back from the disk cache


class DeviceError(RuntimeError):
    """A device is missing, cannot do what was asked, or failed."""


class Abandoned(Exception):
    """Ends a worker's launches once its call has failed elsewhere, or was interrupted."""


def forked_error(library: str) -> DeviceError:
    return DeviceError(
        f"{library} was started before this process was forked, and does not survive that. Start the workers with "
        'multiprocessing.get_context("spawn"), or use device="cpu" in them.'
    )


class Device(ABC):
    """A processor that manyfit can run on. Pass it, or its `name`, as `device=`."""

    name: str
    description: str

    def __init__(self, name: str, description: str, target: lang.Target, *, is_gpu: bool, largest_buffer: int) -> None:
        self.name = name
        self.description = description
        self._target = target
        self._is_gpu = is_gpu
        self._largest_buffer = largest_buffer
        self._compiling = fork_safe_lock()
        self._programs = functools.lru_cache(KERNELS_KEPT)(self._build)
        self._speeds: dict[int, float] = {} if is_gpu else {4: 1.0, 8: 1.0}

    def __repr__(self) -> str:
        return f"<manyfit device {self.name}: {self.description}>"

    def __str__(self) -> str:
        return self.name

    def _program(self, *specs: KernelKey) -> Any:
        """The loaded form of one kernel, or of the phases of a whole-device loop."""
        with self._compiling:
            return self._programs(*specs)

    def _build(self, *specs: KernelKey) -> Any:
        kernels = [lang.build(body, self._target, lanes, *rest) for body, lanes, *rest in specs]
        for kernel in kernels:
            self._check_on_chip(kernel.on_chip_offsets()[1])
            if not self._target.has_float64 and any(node.type == lang.F64 for node in kernel.body.walk()):
                raise self._no_float64()
        return self._load(kernels)

    def _check_on_chip(self, nbytes: int) -> None:
        if nbytes > self._target.on_chip_bytes:
            raise DeviceError(
                f"this problem needs {nbytes:,} bytes of on-chip memory and {self.name} has "
                f'{self._target.on_chip_bytes:,}. Use device="cpu".'
            )

    def _no_float64(self) -> DeviceError:
        return DeviceError(
            f"{self.name} ({self.description}) has no float64. "
            'Pass dtype="float32" or convert the data to it, or use device="cpu".'
        )

    def _out_of_memory(self, detail: str = "") -> MemoryError:
        return MemoryError(
            f"{self.name} is out of memory{detail}. Free some of it, work on less at a time, "
            'or use device="cpu". Batches of NumPy arrays need little of it, since they pass through in chunks.'
        )

    def _speed(self, itemsize: int) -> float:
        """Of a GPU's unit on floats of that size, as a share of an H100's. No result may depend on it."""
        itemsize = itemsize if self._target.has_float64 else 4
        if itemsize not in self._speeds:
            with self._side_queue() as queue:
                self._speeds[itemsize] = measured_speed(queue, itemsize)
        return self._speeds[itemsize]

    def _room(self) -> int:
        """How many bytes a call could hope for now; none if this process cannot use the device."""
        return self._largest_buffer

    @abstractmethod
    def _load(self, kernels: Sequence[lang.Kernel]) -> Any: ...

    @abstractmethod
    def _queue(self, stream: int = 0) -> Queue:
        """The queue on which DeviceArrays are ordered, or on CUDA the caller's `stream`."""

    def _side_queue(self) -> Queue:
        """A queue that runs beside all others, for one thread at a time."""
        return self._queue()


class Queue(ABC):
    """Work on one device, done in order. Use it in a `with` block, which binds the device to the thread."""

    stream_number = 0  # CUDA's handle
    is_abandoned = False  # set on a side queue by another thread; a launch then raises Abandoned

    def __init__(self, device: Device) -> None:
        self.device = device
        self.target = device._target

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory:
        """Uninitialised memory, aligned to 64 bytes. It may be dropped while queued work still uses it."""

    @abstractmethod
    def write(self, memory: Memory, array: np.ndarray) -> None:
        """Copy a contiguous array in. Only an array from `staging` must stay as it is until `finish`."""

    @abstractmethod
    def read(self, array: np.ndarray, memory: Memory) -> None:
        """Wait for queued work, and fill a contiguous array."""

    @abstractmethod
    def launch(self, key: KernelKey, groups: int, args: Arguments, *, on_chip: int = 0, work: float = 0) -> None:
        """Run a kernel. `on_chip` sizes its array without a length, in bytes; `work` is a rough count of operations."""

    def prepare(self, steps: Sequence[Step]) -> Prepared:
        """Launches without a launch barrier, made cheap to repeat."""
        return Prepared(steps)

    def is_bound(self) -> bool:
        """Whether this thread can use the queue as it is, without a `with` block."""
        return True

    def finish(self) -> None:  # noqa: B027 (a CPU queue is always finished)
        """Wait for queued work."""

    @contextlib.contextmanager
    def reserving(self, nbytes: int) -> Iterator[None]:
        """A side queue may serve this block's allocations from one of `nbytes`, and spare the driver's calls."""
        yield

    def staging(self, nbytes: int) -> np.ndarray:
        """Host bytes that `write` and `read` move at the link's full speed. A later call may return the same ones."""
        return np.empty(nbytes, np.uint8)

    def place(self, array: np.ndarray) -> Memory:
        """A small contiguous array, where kernels can read it."""
        memory = self.allocate(array.nbytes)
        if array.size:
            self.write(memory, array)
        return memory

    def counter(self) -> Memory:
        """An int32 that starts at zero."""
        return self.place(np.zeros(1, np.int32))

    def read_counter(self, counter: Memory) -> int:
        value = np.empty(1, np.int32)
        self.read(value, counter)
        return int(value[0])

    def iterate(
        self, phases: Phases, args: Arguments, pending: Memory, *, limit: int, work: float, may_wait: bool = False
    ) -> None:
        """Run two or more (kernel, groups) phases in turn, `limit` times at most, until the counter `pending` is zero.

        Only the last phase may change the counter, and a round must do no harm once it is zero. All phases have the
        same number of lanes. `work` is that of one round, and is taken to be the first phase's. A caller that will
        wait for the result anyway says so by `may_wait`, so that Ctrl-C finds no more than one launch queued.
        """
        rounds_per_check = 1 if self.target.is_cpu or work > 1e9 else 4
        for _ in range(0, limit, rounds_per_check):
            if not self.read_counter(pending):
                return
            for _ in range(rounds_per_check):
                for number, (key, groups) in enumerate(phases):
                    self.launch(key, groups, args, work=0 if number else work)


class Prepared:
    """Launches that are repeated on other memory. Made by `Queue.prepare`, and good for any queue of that device."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = [
            (step, [(name, *arg) for name, arg in step.args.items() if isinstance(arg, Given)]) for step in steps
        ]

    def run(self, queue: Queue, memories: Sequence[Memory], changes: Arguments) -> None:
        for (key, groups, fixed, work, on_chip), given in self._steps:
            args = {**fixed, **changes}
            for name, number, offset in given:
                args[name] = memories[number] + offset if offset else memories[number]
            queue.launch(key, groups, args, on_chip=on_chip, work=work)
