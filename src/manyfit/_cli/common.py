"""What all commands share: options, messages, and writing a result table."""

from __future__ import annotations

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._text import printable

if TYPE_CHECKING:
    import pandas as pd

    from .._files.tables import Table


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


FileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="A table, or - for standard input.", show_default=False)
]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="One that `manyfit devices` lists. Default: the fastest.")
]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the result here.")]
FormatOption = Annotated[Format | None, typer.Option("--format", help="Default: a table on a terminal, else CSV.")]


def say(message: str) -> None:
    """A message for the person, on standard error."""
    print("manyfit: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def load_table(path: Path, *outputs: Path | None) -> Table:
    """Read a command's input, after checking that the files it will write can be written."""
    from .._files.tables import read_table
    from .._files.writing import check_output

    named = [output for output in outputs if output is not None and str(output) != "-"]
    for output in named:
        check_output(output, [path])
    if len({output.resolve() for output in named}) < len(named):
        raise ValueError("two results would go to the same file. Give each its own.")
    table = read_table(path)
    for note in table.notes:
        say(note)
    return table


def write_result(frame: pd.DataFrame, output: Path | None, format: Format | None) -> None:
    """The frame's columns, without its index."""
    from .._atomic import replace_file
    from .._files.writing import as_csv, as_json

    to_file = output is not None and str(output) != "-"
    to_terminal = not to_file and sys.stdout.isatty()
    if format is None:
        is_json = output is not None and output.suffix.lower() == ".json"
        format = Format.json if is_json else Format.table if to_terminal else Format.csv
    text = {Format.table: _as_table, Format.csv: as_csv, Format.json: as_json}[format](frame)
    if output is not None and to_file:
        replace_file(output, text.encode())
    else:
        sys.stdout.write("\n".join(map(printable, text.split("\n"))) if to_terminal else text)


def _as_table(frame: pd.DataFrame) -> str:
    """Aligned columns that are never cut or wrapped, since half a number is a wrong one."""

    def show(name: Any, cell: Any) -> str:
        if not isinstance(cell, float):
            return printable(str(cell))
        if str(name).endswith("_stderr"):
            return f"{cell:.3g}"
        return f"{cell:.4f}" if 1e3 <= abs(cell) < 1e11 else f"{cell:.7g}"  # map coordinates keep their millimetres

    shown = frame.astype(object)
    for place, name in enumerate(frame.columns):
        shown.iloc[:, place] = [show(name, cell) for cell in frame.iloc[:, place].tolist()]
    return shown.to_string(index=False, header=[printable(str(name)) for name in frame.columns]) + "\n"
