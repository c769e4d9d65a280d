"""A long call: launches that are short enough for Ctrl-C to be heard, and its progress bar."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Self

_QUIET_SECONDS = 2.0


def per_launch(seconds: float) -> float:
    """How many pieces of work that take `seconds` each make one launch, of a fifth of a second."""
    return 0.2 / seconds


class Backlog:
    """Ctrl-C waits for all that is queued, so the host calls `finish` once that is `most` work."""

    def __init__(self, finish: Callable[[], None], most: float) -> None:
        self._finish, self._most, self._queued = finish, most, 0.0

    def admit(self, work: float) -> None:
        """Call it before the work is queued."""
        if self._queued >= self._most:
            self._finish()
            self._queued = 0
        self._queued += work


class Progress:
    """Counts work up to `total`. `wanted` is a call's `progress=`: None shows a bar to a person after two seconds."""

    def __init__(self, wanted: bool | None, total: float, description: str) -> None:
        if wanted is not None and wanted not in (True, False):
            raise TypeError(f"progress must be True, False or None, not {wanted!r}.")
        self._wanted = wanted
        self._total = total
        self._description = description
        self._done = 0.0
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._wanted:
            self._show()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, amount: float) -> None:
        """May be called from any thread."""
        with self._lock:
            self._done += amount
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done)
            elif self._wanted is None and self._done < self._total and time.monotonic() > self._quiet_until:
                self._wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
                if self._wanted:
                    self._show()

    def _show(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(console=console.Console(stderr=True), redirect_stdout=False)
        self._bar.add_task(self._description, total=self._total, completed=self._done)
        self._bar.start()
