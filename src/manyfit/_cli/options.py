"""The options that commands share, and the text of options as the arguments of a call."""

import math
import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Precision(StrEnum):
    float32 = "float32"
    float64 = "float64"


class Each(StrEnum):
    """A wide table has a fit in each of these."""

    column = "column"
    row = "row"


def option(flags: str, metavar: str | None, help: str) -> Any:
    return typer.Option(*flags.split(), metavar=metavar, help=help)


Text = str | None
Texts = list[str] | None
TableOrArray = Annotated[Path, typer.Argument(metavar="FILE", help="A table, - for standard input, or an array file.")]
DeviceOption = Annotated[Text, option("--device", "NAME", "One that `manyfit devices` lists. Default: the fastest.")]
OutputOption = Annotated[Path | None, option("--output -o", "FILE", "Write the result here.")]
ModelOption = Annotated[Path | None, option("--output -o", "MODEL", "Save the model here.")]
FormatOption = Annotated[Format | None, option("--format", None, "Default: a table on a terminal, else CSV.")]


def assignments(texts: list[str] | None, flag: str, form: str) -> Iterator[tuple[str, str]]:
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


def interval(text: str, flag: str) -> tuple[float, float]:
    low, is_split, high = (part.strip() for part in text.partition(":"))
    if not is_split:
        raise ValueError(f"{flag} has {text!r}; write a range as 0:5, or as 0: or :5 for one that is open.")
    return number(low, flag) if low else -math.inf, number(high, flag) if high else math.inf


def parse_axes(text: str) -> tuple[int, ...] | None:
    if text.strip().lower() in ("all", "none"):
        return None
    if not re.fullmatch(r" *-?[0-9]{1,9} *(, *-?[0-9]{1,9} *)*", text):
        raise ValueError(f"--axis is {text!r}; use a number such as 0, several such as 0,2, or all.")
    return tuple(map(int, text.split(",")))
