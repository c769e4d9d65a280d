"""Threads that wait for kernels in machine code.

Python's own pool hands the GIL to each thread in turn, at its start and again at its end: 2 ms a launch on a virtual
machine with 16 cores. These threads never return to Python. They sleep on its locks, which are the same on every system
and need no GIL.
"""

import atexit
import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

from ..cache import cached
from ..threads import at_fork
from . import jit

_SERVE, _START, _WAIT = range(3)
# The words that a pool shares. The kernels' counter has a cache line to itself, and each thread's lock follows.
_KERNEL, _SLOTS, _REMAINING, _IS_BUSY, _DONE, _ACQUIRE, _RELEASE, _NEXT_TAKE, _LOCKS = *range(7), 16, 32
_MOST_THREADS = 1024
_CANCELLED = 2**62
_PATIENCE = 100_000  # microseconds between two looks for Ctrl-C

# `order` holds the command and two numbers: a thread's number; how many threads, and whether to join in; or a time.
_TEXT = f"""
define void @manyfit_pool(ptr %words, ptr %order) nounwind {{
entry:
  %command = load i64, ptr %order
  %at_first = getelementptr i64, ptr %order, i64 1
  %first = load i64, ptr %at_first
  %at_slots = getelementptr i64, ptr %words, i64 {_SLOTS}
  %remaining = getelementptr i64, ptr %words, i64 {_REMAINING}
  %is_busy = getelementptr i64, ptr %words, i64 {_IS_BUSY}
  %next_take = getelementptr i64, ptr %words, i64 {_NEXT_TAKE}
  %locks = getelementptr i64, ptr %words, i64 {_LOCKS}
  %at_done = getelementptr i64, ptr %words, i64 {_DONE}
  %done = load ptr, ptr %at_done
  %at_acquire = getelementptr i64, ptr %words, i64 {_ACQUIRE}
  %acquire = load ptr, ptr %at_acquire
  %at_release = getelementptr i64, ptr %words, i64 {_RELEASE}
  %release = load ptr, ptr %at_release
  switch i64 %command, label %serve [i64 {_START}, label %start  i64 {_WAIT}, label %wait]
serve:
  %at_own = getelementptr i64, ptr %locks, i64 %first
  %own = load ptr, ptr %at_own
  call i32 %acquire(ptr %own, i64 -1, i32 0)
  %kernel = load ptr, ptr %words
  %slots = load ptr, ptr %at_slots
  call void %kernel(ptr %slots, ptr %next_take)
  %before = atomicrmw sub ptr %remaining, i64 1 acq_rel
  %is_last = icmp eq i64 %before, 1
  br i1 %is_last, label %report, label %serve
report:
  call void %release(ptr %done)
  br label %serve
start:
  store i64 1, ptr %is_busy
  store i64 %first, ptr %remaining
  br label %wake
wake:
  %thread = phi i64 [0, %start], [%woken, %wake]
  %at_lock = getelementptr i64, ptr %locks, i64 %thread
  %lock = load ptr, ptr %at_lock
  call void %release(ptr %lock)
  %woken = add i64 %thread, 1
  %more = icmp slt i64 %woken, %first
  br i1 %more, label %wake, label %started
started:
  %at_second = getelementptr i64, ptr %order, i64 2
  %second = load i64, ptr %at_second
  %joins = icmp ne i64 %second, 0
  br i1 %joins, label %join, label %end
join:
  %same_kernel = load ptr, ptr %words
  %same_slots = load ptr, ptr %at_slots
  call void %same_kernel(ptr %same_slots, ptr %next_take)
  br label %end
wait:
  %got = call i32 %acquire(ptr %done, i64 %first, i32 0)
  %timed_out = icmp ne i32 %got, 1
  %still = zext i1 %timed_out to i64
  store i64 %still, ptr %is_busy
  br label %end
end:
  ret void
}}
"""


@functools.cache
def _code() -> tuple[Callable[..., None], Any]:
    machine = jit.host()
    return jit.load(cached(_TEXT, machine.compiler, lambda: jit.compile_object(_TEXT, machine)), "manyfit_pool")


def _address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def _held_lock() -> int:
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    if not lock:
        raise MemoryError("there is no memory for another thread.")
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 0)
    return int(lock)


class _Pool:
    """The threads of one launch at a time. They live as long as the process."""

    def __init__(self) -> None:
        self._function, self._loaded = _code()
        self._words = words = (ctypes.c_int64 * (_LOCKS + _MOST_THREADS))()
        self._place = ctypes.cast(words, ctypes.c_char_p)
        words[_DONE] = _held_lock()
        words[_ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock_timed)
        words[_RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        self._size = 0
        self._in_use: object = None

    def _order(self, *numbers: int) -> None:
        self._function(self._place, (ctypes.c_int64 * 3)(*numbers))

    def start(self, kernel: Any, slots: bytes, in_use: object, threads: int, join_in: bool) -> None:
        while self._size < min(threads, _MOST_THREADS):
            # A thread that is started twice, after Ctrl-C came between these lines, only shares its lock.
            self._words[_LOCKS + self._size] = self._words[_LOCKS + self._size] or _held_lock()
            threading.Thread(target=self._order, args=(_SERVE, self._size), name="manyfit", daemon=True).start()
            self._size += 1
        self._in_use = kernel, slots, in_use
        self._words[_KERNEL], self._words[_SLOTS], self._words[_NEXT_TAKE] = _address(kernel), _address(slots), 0
        self._order(_START, min(threads, _MOST_THREADS), join_in)

    def finish(self) -> None:
        while self._words[_IS_BUSY]:
            self._order(_WAIT, _PATIENCE)
        self._in_use = None

    def cancel(self) -> None:
        self._words[_NEXT_TAKE] = _CANCELLED


_idle: list[_Pool] = []  # one may still be ending a launch that a second Ctrl-C walked away from


def run(kernel: Any, slots: bytes, in_use: object, threads: int, *, join_in: bool, interrupted: int = 0) -> None:
    """Call `kernel(slots, next_take)` in `threads` threads, and keep `in_use` alive until all have returned.

    The caller's thread is one of them if `join_in`, which saves a wake-up but defers Ctrl-C. That lets each thread end
    its take, and sets the int32 at the address `interrupted`, if there is one.
    """
    if threads == 1 and join_in:
        kernel(slots, ctypes.c_int64())
        return
    try:
        pool = _idle.pop()
    except IndexError:
        pool = _Pool()
    try:
        pool.finish()
        pool.start(kernel, slots, in_use, threads - join_in, join_in)
        pool.finish()
    except BaseException:
        pool.cancel()
        if interrupted:
            ctypes.c_int32.from_address(interrupted).value = 1
        pool.finish()
        raise
    finally:
        _idle.append(pool)


@atexit.register
def _finish_all() -> None:
    """Before the interpreter frees what a kernel may still be using."""
    for pool in _idle.copy():
        pool.finish()


at_fork(after_in_child=_idle.clear)
