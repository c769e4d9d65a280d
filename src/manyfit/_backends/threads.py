"""The process's worker threads, and how many of them a call may use."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_MOST_THREADS = 1024
_is_task = ContextVar("is_task", default=False)
at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **_: None)  # Windows has no fork


def thread_count() -> int:
    """The cores that affinity and the CPU quota leave us, capped by MANYFIT_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("MANYFIT_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"MANYFIT_THREADS is {cap!r}; set it to a positive whole number, or unset it.")
    return min(cores, _quota(), int(cap or (1 if _is_task.get() else cores)))


@contextlib.contextmanager
def as_one_task() -> Iterator[None]:
    """A scheduler such as Dask already runs a task on each core, so a call takes one, unless MANYFIT_THREADS is set."""
    token = _is_task.set(True)
    try:
        yield
    finally:
        _is_task.reset(token)


@functools.cache
def _quota() -> int:
    """Cores' worth of time that the control group allows (version 2, then 1)."""
    root = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in files).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return _MOST_THREADS


@functools.cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS, "manyfit")  # threads start only when all others are busy


at_fork(after_in_child=_pool.cache_clear)


def fork_safe_lock() -> threading.RLock:
    """A lock for the life of the process. A fork waits for it, since the thread that holds it would be left behind."""
    lock = threading.RLock()
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def run_together(task: Callable[[], None], threads: int, cancel: Callable[[], None], own: Callable[[], None]) -> None:
    """Run `task` in several threads and `own` in the caller's, and return when all have ended.

    On Ctrl-C or an error, `cancel` must make the tasks end soon. Ctrl-C waits for as long as `own` stays outside
    Python. A second Ctrl-C leaves the tasks to end by themselves, so they must hold on to the memory that they use.
    """

    from concurrent.futures import Future, wait

    failures: list[BaseException] = []

    def guarded() -> None:
        try:
            task()
        except BaseException as error:
            failures.append(error)
            cancel()

    futures: list[Future[None]] = []
    try:
        for _ in range(threads):
            futures.append(_pool().submit(guarded))
        own()
        while wait(futures, timeout=0.2).not_done:  # an endless wait cannot be interrupted on Windows
            pass
        if failures:
            raise failures[0]
    except BaseException:
        cancel()
        wait(futures)
        failures.clear()  # their tracebacks lead back here, and the cycle would keep the tasks' memory
        raise
