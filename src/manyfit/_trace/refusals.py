"""What cannot be traced, and where the user's code ran into it."""

from __future__ import annotations

import traceback
from contextvars import ContextVar
from types import CodeType

from .identity import is_users_module

# While a function is traced: every refusal so far, since the function may catch them.
raised: ContextVar[list[TraceError] | None] = ContextVar("raised", default=None)


class TraceError(TypeError):
    """A function does something that cannot run in a kernel."""

    def __init__(self, *args: object, numpy_too: bool = False, is_branch: bool = False) -> None:
        """With `numpy_too` a real value would be refused as well, so a function may rightly catch this.

        If one that `is_branch` is caught, the trace lacks an arm of an `if`, which no probe need reach.
        """
        super().__init__(*args)
        self.is_branch = is_branch
        if not numpy_too and (refusals := raised.get()) is not None:
            refusals.append(self)

    @property
    def was_caught_by_user(self) -> bool:
        return self.__traceback__ is not None and is_users_module(self.__traceback__.tb_frame.f_globals.get("__name__"))


class ComplexOperand(TraceError):
    """Tells `Recorder.compute` to go on in complex arithmetic; elsewhere, the operand is refused."""


class Mismatch(TraceError):
    """The function and its trace give different values."""


def source_line(code: CodeType, line: int) -> str:
    summary = traceback.FrameSummary(code.co_filename, line, code.co_name)
    return f'\n  File "{summary.filename}", line {line}, in {summary.name}\n    {summary.line or ""}'


def users_line(error: BaseException) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users_module(frame.f_globals.get("__name__")):
            return source_line(frame.f_code, line)
    return ""
