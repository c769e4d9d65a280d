"""Host data to and from a GPU at the link's speed.

One thread cannot fill pinned memory as fast as the link empties it. So several each take whole chunks through a
queue and a pinned buffer of their own, and one chunk's copies overlap the others' kernels.
"""

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from .._backends import Device, Memory, Queue
from .._backends.base import Abandoned
from .._backends.threads import run_together, thread_count
from .._planning import overridable
from .._sizes import ceil_div, round_up
from .pages import touch
from .view import Shape, View, c_strides

Box = tuple[slice, ...]
Work = Callable[[Queue, Sequence[View], Mapping[str, Memory]], None]

# Few, large chunks: each costs a millisecond or two of Python, and waits for its slowest fits. On an H100, 2M spots of
# a camera took 146 ms with six workers, 124 ms with eight and 145 ms with twelve. Copying in a kernel was no faster.
chunk_bytes: Callable[[], int] = overridable(lambda: 128 * 2**20)
least_chunk_bytes: Callable[[], int] = overridable(lambda: 16 * 2**20)
part_bytes: Callable[[], int] = overridable(lambda: 6 * 2**20)  # a worker's pinned memory holds two
_MOST_WORKERS = 8
_SMALL_BYTES = 2**20  # goes in one plain copy
_SHRINKING = 1, 8, 64  # by how much chunks are cut down, at each attempt
_ALIGNMENT = 256

_idle: dict[Device, list[Queue]] = {}


def boxes(shape: Shape, most: int) -> Iterator[tuple[int, Box]]:
    """Cut `shape` into boxes of at most `most` elements, consecutive in C order; yields each one's first flat index."""
    strides = c_strides(shape)
    axis = next((axis for axis, stride in enumerate(strides) if stride <= most), None)
    if axis is None:
        yield 0, ()
        return
    step = math.ceil(shape[axis] / math.ceil(shape[axis] / (most // strides[axis])))  # even pieces
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            first = sum(map(math.prod, zip((*outer, start), strides, strict=False)))
            yield first, (*(slice(k, k + 1) for k in outer), slice(start, start + step))


def _in_parallel(
    device: Device,
    pieces: Iterator[tuple[int, Box]],
    most: int,
    do: Callable[[Queue, int, Box], None],
    outputs: Iterable[np.ndarray] = (),
) -> None:
    lock, cancelled, idle = threading.Lock(), threading.Event(), _idle.setdefault(device, [])
    busy: set[Queue] = set()

    def cancel() -> None:
        with lock:
            cancelled.set()
            for queue in busy:
                queue.is_abandoned = True

    def next_piece() -> tuple[int, Box] | None:
        with lock:
            return None if cancelled.is_set() else next(pieces, None)

    def worker() -> None:
        try:
            queue = idle.pop()
        except IndexError:
            queue = device._side_queue()
        with queue, contextlib.suppress(Abandoned):
            try:
                with lock:
                    busy.add(queue)
                for piece in iter(next_piece, None):
                    do(queue, *piece)
            finally:
                with lock:
                    busy.discard(queue)
                    queue.is_abandoned = False
                queue.finish()
                if len(idle) < _MOST_WORKERS:  # calls from many threads have more, each with its pinned memory
                    idle.append(queue)

    # Two workers overlap even on one core, since each mostly waits for the device.
    workers = min(most, _MOST_WORKERS, max(2, thread_count())) if most > 1 else 0
    run_together(worker, workers, cancel, functools.partial(touch, outputs) if workers else worker)


class _Dense:
    """A view's distinct elements without gaps. The axes keep their order in memory, so copying never transposes."""

    def __init__(self, view: View) -> None:
        self._view = view
        distinct = view.unbroadcast()
        self._order = sorted(range(len(view.shape)), key=lambda axis: -abs(view.strides[axis]))
        self.source = distinct.transpose(self._order).numpy()

    def at(self, memory: Memory, queue: Queue) -> View:
        dense = dict(zip(self._order, c_strides(self.source.shape), strict=True))
        strides = tuple(dense[axis] if stride else 0 for axis, stride in enumerate(self._view.strides))
        return View(memory, self._view.dtype, self._view.shape, strides, queue)


def _parts(arrays: Sequence[np.ndarray], most: int) -> Iterator[tuple[int, int, list[tuple[int, np.ndarray]]]]:
    """Cut arrays that lie end to end into stretches of at most `most` bytes: a start, a size, and slices at offsets."""
    begin, end, slices = 0, 0, list[tuple[int, np.ndarray]]()
    for start, array in zip(offsets([array.nbytes for array in arrays]), arrays, strict=False):
        for first, box in boxes(array.shape, most // array.itemsize) if array.size else ():
            at, part = start + first * array.itemsize, array[box]
            if slices and at + part.nbytes > begin + most:
                yield begin, end - begin, slices
                begin, slices = at, []
            slices.append((at - begin, part))
            end = at + part.nbytes
    if slices:
        yield begin, end - begin, slices


def _send(side: Queue, memory: Memory, arrays: Sequence[np.ndarray]) -> None:
    """One half of the pinned memory is filled while the other is sent."""
    total = offsets([array.nbytes for array in arrays])[-1]
    staging = side.staging(total if total <= part_bytes() else 2 * part_bytes())
    for number, (start, size, slices) in enumerate(_parts(arrays, part_bytes())):
        half = staging[number % 2 * part_bytes() :]
        for at, part in slices:
            np.copyto(half[at : at + part.nbytes].view(part.dtype).reshape(part.shape), part)
        if number:
            side.finish()
        side.write(memory + start, half[:size])


def _fetch(side: Queue, memory: Memory, arrays: Sequence[np.ndarray]) -> None:
    """Into contiguous arrays."""
    for start, size, slices in _parts(arrays, 2 * part_bytes()):
        side.read(staging := side.staging(size), memory + start)
        for at, part in slices:
            np.copyto(part.reshape(-1).view(np.uint8), staging[at : at + part.nbytes])


def _chunk_count(nbytes: int, least: int) -> int:
    """As many for every worker, unless that makes them small."""
    return min(ceil_div(nbytes, least), round_up(ceil_div(nbytes, chunk_bytes()), _MOST_WORKERS))


def upload(view: View, queue: Queue) -> View:
    """A host view on the queue's device. Broadcast axes stay broadcast."""
    dense = _Dense(view)
    source = dense.source
    with queue:
        if source.nbytes <= _SMALL_BYTES:
            return dense.at(queue.place(np.ascontiguousarray(source).reshape(-1).view(np.uint8)), queue)
        memory = queue.allocate(source.nbytes)
        queue.finish()

    def send(side: Queue, first: int, box: Box) -> None:
        _send(side, memory + first * source.itemsize, [source[box]])
        side.finish()

    chunks = _chunk_count(source.nbytes, least_chunk_bytes() // 4)  # these cost little Python
    _in_parallel(queue.device, boxes(source.shape, math.ceil(source.size / chunks)), chunks, send)
    return dense.at(memory, queue)


def reachable(view: View, device: Device) -> View:
    """As it is, unless it lies on another device: then on the host."""
    return view if view.queue is None or view.queue.device is device else View.of(view.numpy())


def placed(view: View, queue: Queue) -> View:
    """Where the kernels of the queue's device can read it."""
    view = reachable(view, queue.device)
    return view if view.queue or queue.target.is_cpu else upload(view, queue)


def offsets(sizes: Sequence[int], start: int = 0) -> list[int]:
    """Where each piece starts when they are laid end to end, and then where the last ends."""
    return list(itertools.accumulate((round_up(size, _ALIGNMENT) for size in sizes), initial=start))


def run_whole(queue: Queue, inputs: Sequence[View], outputs: Mapping[str, np.ndarray], work: Work) -> None:
    """Upload what is on the host, do the work, and fill the contiguous `outputs`."""
    inputs = [placed(view, queue) for view in inputs]
    with queue:
        results = {name: queue.allocate(array.nbytes) for name, array in outputs.items()}
        work(queue, inputs, results)
        for name, array in outputs.items():
            queue.read(array.reshape(-1).view(np.uint8), results[name])


def stream(queue: Queue, batch: Shape, inputs: Sequence[View], outputs: Mapping[str, np.ndarray], work: Work) -> None:
    """`run_whole` in overlapped chunks, cut along the axes `batch`, with which all inputs and outputs begin.

    If the device runs out of memory, the work starts again in smaller chunks.
    """
    problems = math.prod(batch)
    inputs = [view if view.queue or any(view.strides[: len(batch)]) else upload(view, queue) for view in inputs]
    one = (slice(0, 1),) * len(batch)
    each = sum(view[one].distinct_bytes for view in inputs if not view.queue)
    each += sum(array.nbytes for array in outputs.values()) // problems
    rows = {name: array.reshape(problems, -1) for name, array in outputs.items()}

    def parts(first: int, box: Box) -> tuple[list[View], dict[str, np.ndarray]]:
        views = [view[box] for view in inputs]
        stop = first + math.prod(views[0].shape[: len(batch)])
        return views, {name: array[first:stop] for name, array in rows.items()}

    def run_chunk(has_room: bool, side: Queue, first: int, box: Box) -> None:
        views, results = parts(first, box)
        dense = {k: _Dense(view) for k, view in enumerate(views) if not view.queue}
        *starts, sent = offsets([piece.source.nbytes for piece in dense.values()])
        *result_starts, returned = offsets([array.nbytes for array in results.values()])
        with side.reserving((sent + returned) * (1 + has_room)):  # with the work's scratch, unless memory is short
            memory = side.allocate(sent + returned)
            _send(side, memory, [piece.source for piece in dense.values()])
            for (k, piece), start in zip(dense.items(), starts, strict=True):
                views[k] = piece.at(memory + start, side)
            work(side, views, {name: memory + (sent + at) for name, at in zip(results, result_starts, strict=True)})
            _fetch(side, memory + sent, list(results.values()))

    def run_all(shrunk: int) -> None:
        if each > chunk_bytes() // shrunk // 16:  # large problems: it is each one's upload that is shared out
            room = min(2 * chunk_bytes(), queue.device._largest_buffer) // shrunk
            for first, box in boxes(batch, max(1, room // each)):
                run_whole(queue, *parts(first, box), work)
            return
        with queue:
            queue.finish()  # the workers' queues do not wait for this one
        chunks = _chunk_count(each * problems, least_chunk_bytes())
        most = min(math.ceil(problems / chunks), chunk_bytes() // shrunk // each)
        do = functools.partial(run_chunk, shrunk == 1)
        _in_parallel(queue.device, boxes(batch, most), math.ceil(problems / most), do, outputs.values())

    for shrunk in _SHRINKING[:-1]:
        with contextlib.suppress(MemoryError):
            return run_all(shrunk)
    return run_all(_SHRINKING[-1])
