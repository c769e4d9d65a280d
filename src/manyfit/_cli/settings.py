"""The options of the fitting commands that are written NAME=VALUE, as the arguments of a call."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .._files.tables import Table


def _assignments(texts: list[str] | None, flag: str, form: str) -> Iterator[tuple[str, str]]:
    for text in texts or []:
        name, is_split, value = (part.strip() for part in text.rpartition("="))
        if not is_split:
            raise ValueError(f"{flag} is {text!r}; write it as {form}.")
        yield name, value


def number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} has {text!r}, which is not a number. Write it like 1.5 or 2e-3.") from None


def _interval(text: str, flag: str) -> tuple[float, float]:
    low, is_split, high = (part.strip() for part in text.partition(":"))
    if not is_split:
        raise ValueError(f"{flag} has {text!r}; write a range as 0:5, or as 0: or :5 for one that is open.")
    return number(low, flag) if low else -math.inf, number(high, flag) if high else math.inf


def by_parameter(
    names: Sequence[str], start: list[str] | None, bound: list[str] | None, fix: list[str] | None
) -> dict[str, Any]:
    """`p0`, `bounds` and `fixed`, where they were given."""
    from .._trace.formula import normal_name

    arguments: dict[str, dict[str, Any]] = {}
    for argument, texts, flag, form, convert in (
        ("p0", start, "--start", "a=1.5", number),
        ("bounds", bound, "--bound", "k=0:5", _interval),
        ("fixed", fix, "--fix", "c=0", number),
    ):
        for name, text in _assignments(texts, flag, form):
            if normal_name(name) not in names:
                raise ValueError(f"{flag} names {name!r}, but the parameters are {', '.join(names)}.")
            arguments.setdefault(argument, {})[normal_name(name)] = convert(text, flag)
    return arguments


def kept_columns(table: Table, keep: list[str] | None) -> list[str]:
    return [table.column(name, "--keep") for name, _ in _assignments(keep, "--keep", "z=1.25:1.35")]


def kept_rows(table: Table, keep: list[str] | None) -> Table:
    for name, text in _assignments(keep, "--keep", "z=1.25:1.35"):
        (low, high), values = _interval(text, "--keep"), table.numbers(table.column(name, "--keep"))
        table = table.only((low <= values) & (values <= high))
        if not len(table):
            span = f"{np.fmin.reduce(values):g} to {np.fmax.reduce(values):g}"
            raise ValueError(f"--keep {name}={text} leaves no rows; the column runs from {span}.")
    return table
