"""A strided array of any library, on the host or a device, described without touching its data."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._backends import Memory, Queue

Shape = tuple[int, ...]

BFLOAT16 = np.dtype("V2")  # NumPy has no such type; two raw bytes stand for it

_reads: ContextVar[list[Any] | None] = ContextVar("reads", default=None)


@contextlib.contextmanager
def noting_reads() -> Iterator[list[Any]]:
    """Lists the owners of the memory that the host reads in this block. What an inner block lists, this does not."""
    token = _reads.set(reads := list[Any]())
    try:
        yield reads
    finally:
        _reads.reset(token)


def c_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class View:
    """Strides count elements. `queue` is None on the host; otherwise the data are ready for work queued on it."""

    __slots__ = ("dtype", "memory", "queue", "shape", "strides")

    def __init__(self, memory: Memory, dtype: np.dtype, shape: Shape, strides: Shape, queue: Queue | None) -> None:
        self.memory = memory
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.queue = queue

    @staticmethod
    def of(array: np.ndarray) -> View:
        """An aligned NumPy array."""
        size = array.itemsize
        return View(Memory.of(array), array.dtype, array.shape, tuple([s // size for s in array.strides]), None)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def distinct_bytes(self) -> int:
        return self.unbroadcast().size * self.dtype.itemsize

    def restride(self, shape: Shape, strides: Shape, offset: int = 0) -> View:
        memory = self.memory + offset * self.dtype.itemsize if offset else self.memory
        return View(memory, self.dtype, shape, strides, self.queue)

    def transpose(self, order: Sequence[int]) -> View:
        return self.restride(tuple([self.shape[a] for a in order]), tuple([self.strides[a] for a in order]))

    def broadcast(self, shape: Shape) -> View:
        """Raises ValueError if NumPy's rules do not allow it."""
        return self if shape == self.shape else self.restride(shape, _broadcast(self.shape, self.strides, shape))

    def unbroadcast(self) -> View:
        """Each repeated axis cut to length one."""
        shape = tuple([n if s else min(n, 1) for n, s in zip(self.shape, self.strides, strict=True)])
        return self.restride(shape, self.strides)

    def __getitem__(self, index: tuple[int | slice, ...]) -> View:
        """Integers and slices, for the leading axes."""
        shape, strides, offset = [], [], 0
        for length, stride, part in zip(self.shape, self.strides, index, strict=False):
            if isinstance(part, slice):
                taken = range(length)[part]
                shape.append(len(taken))
                strides.append(stride * taken.step)
                offset += stride * taken.start if taken else 0
            elif -length <= part < length:
                offset += stride * (part % length)
            else:
                raise IndexError(f"index {part} is out of bounds for an axis of length {length}")
        return self.restride((*shape, *self.shape[len(index) :]), (*strides, *self.strides[len(index) :]), offset)

    def numpy(self) -> np.ndarray:
        """The data on the host: themselves if they are there, to be left unchanged, or else a copy."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        size, memory = self.dtype.itemsize, self.memory
        if (reads := _reads.get()) is not None:
            reads.append(memory.owner)
        if self.queue is not None:
            reach = [(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)]
            before = -sum(step for step in reach if step < 0)
            span = np.empty(sum(map(abs, reach)) + 1, self.dtype)
            with self.queue:
                self.queue.read(span.view(np.uint8), memory + -before * size)
            memory = Memory.of(span) + before * size
        interface = {
            "version": 3,
            "typestr": self.dtype.str,
            "data": (memory.address, False),
            "shape": self.shape,
            "strides": tuple(stride * size for stride in self.strides),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=memory.owner))


@functools.lru_cache(1024)
def _broadcast(shape: Shape, strides: Shape, to: Shape) -> Shape:
    extra = len(to) - len(shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, to[extra:], strict=True)):
        raise ValueError(f"shape {shape} does not broadcast to {to}")
    return (0,) * extra + tuple(stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True))


def fold_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """The fewest axes, one at least, that walk several arrays of one shape in the same C order."""
    lengths: list[int] = []
    steps: list[Shape] = []
    for axis, length in enumerate(shape):
        step = tuple(each[axis] for each in strides)
        if length == 1:
            continue
        if steps and steps[-1] == tuple(length * stride for stride in step):
            lengths[-1] *= length
            steps[-1] = step
        else:
            lengths.append(length)
            steps.append(step)
    if not lengths:
        return (1,), [(0,)] * len(strides)
    return tuple(lengths), list(zip(*steps, strict=True))
