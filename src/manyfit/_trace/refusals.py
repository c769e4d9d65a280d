"""What cannot be traced, and where the user's code ran into it."""

from __future__ import annotations

import dis
import traceback
from contextvars import ContextVar
from types import CodeType, TracebackType
from typing import Any

from .identity import calling_frame, is_users_module

# While a function is traced: every refusal so far, since the function may catch them.
raised: ContextVar[list[TraceError] | None] = ContextVar("raised", default=None)

ELEMENTWISE = "Use arithmetic and NumPy's elementwise functions, such as np.exp, np.where and np.clip."


class TraceError(TypeError):
    """A function does something that cannot run in a kernel."""

    is_final = False  # the function differed from a trace that another tracer would only make again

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

    def __init__(self, message: str = "it gives complex numbers where real ones are needed.") -> None:
        super().__init__(f"{message} Take .real or abs() of them.")


class Mismatch(TraceError):
    """The function and its trace give different values."""


class Fault(TraceError):
    """Our own code failed on what the function gave it. That is a bug, and the message says so."""


def mixes_points(name: str) -> TraceError:
    return TraceError(f"it mixes points ({name}), but each must stand alone. {ELEMENTWISE}")


def needs_a_number(kind: Any) -> str:
    """Why a stand-in was asked for its `float`, `complex`, `int` or index, and what to do instead."""
    if not is_users_module(module := calling_frame().f_globals.get("__name__")):
        return f"it passes a parameter or x to {str(module).partition('.')[0]}, where a real number is needed."
    if kind in (float, complex):
        return "it turns a parameter or x into a Python number. Drop the float(), and use NumPy's functions for math's."
    if kind is int:
        return "it turns a parameter or x into a Python integer. Use np.trunc or np.floor."
    return "it counts or indexes by a computed value. Keep counts fixed, read from an array, and write with np.where."


def is_raised_on_purpose(entry: TracebackType) -> bool:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def source_line(code: CodeType, line: int) -> str:
    name = code.co_qualname.replace(".<locals>._manyfit_body", "").rpartition(".")[2]  # a loop's body is a function
    summary = traceback.FrameSummary(code.co_filename, line, name)
    return f'\n  File "{summary.filename}", line {line}, in {summary.name}\n    {summary.line or ""}'


def users_line(error: BaseException) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users_module(frame.f_globals.get("__name__")):
            return source_line(frame.f_code, line)
    return ""


def run_users(function: Any, *args: Any) -> Any:
    """Its frame marks the errors that arose under a user's function."""
    return function(*args)


def as_refusal(error: Exception, function: Any) -> TraceError | None:
    """What to say of an error that stand-ins provoked. None if they did not: it is to be raised as it is."""
    if isinstance(error, TraceError):
        return error
    innermost: TracebackType | None = None  # of the frames under the function that are the user's or ours
    entry, is_under = error.__traceback__, False
    while entry is not None:
        module = entry.tb_frame.f_globals.get("__name__")
        is_under = is_under or entry.tb_frame.f_code is run_users.__code__
        if is_under and (is_users_module(module) or str(module).startswith("manyfit._trace")):
            innermost = entry
        entry = entry.tb_next
    if innermost is None:
        return None
    code, what = innermost.tb_frame.f_code, f"{type(error).__name__}: {str(error).rstrip('.')}"
    start = f"{getattr(function, '__name__', 'the function')} cannot be traced:"
    if not is_users_module(innermost.tb_frame.f_globals.get("__name__")) and code is not run_users.__code__:
        if not isinstance(error, TypeError | ValueError | LookupError | AttributeError | RecursionError):
            return None
        if innermost.tb_next is None and not is_raised_on_purpose(innermost):
            where = f"{code.co_name}, line {innermost.tb_lineno}"
            return Fault(f"{start} manyfit has a bug; please report it ({what}, in {where}).{users_line(error)}")
    return TraceError(f"{start} with stand-ins for its arguments it raises {what}. {ELEMENTWISE}{users_line(error)}")
