"""What all commands share: messages, reading the input, and writing a result table."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _store
from .._atomic import replace_file
from .._files.dialect import Dialect
from .._files.maps import MAP_KINDS, write_maps
from .._files.sources import kind_by_name, library, listed, locate
from .._text import printable
from .options import Format

if TYPE_CHECKING:
    from .._files.arrays import ArrayFile
    from .._files.tables import Table

_EACH_MAP = "{name}"


def say(message: str) -> None:
    """A message for the person, on standard error."""
    print("manyfit: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def check_outputs(inputs: Sequence[Path | str | None], *outputs: Path | None) -> None:
    """Fail before the work is done, if a file cannot be written or would replace another."""
    named = [output for output in outputs if output is not None and str(output) != "-"]
    for output in named:
        if output.is_dir():
            raise ValueError(f"{output} is a folder. Name a file to write.")
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no folder {output.parent}.")
        files = [locate(each).path for each in inputs if each is not None]
        if output.exists() and any(each.exists() and output.samefile(each) for each in files):
            raise ValueError(f"{output} is an input, and would be lost. Name another file to write.")
    if len({output.resolve() for output in named}) < len(named):
        raise ValueError("two results would go to the same file. Give each its own.")


def map_files(output: Path, names: Iterable[str], inputs: Sequence[Path | str | None]) -> dict[str, Path]:
    """A file for each map, which can be written, if the output's name has a place for theirs. Otherwise none."""
    if _EACH_MAP not in output.name:
        return {}
    files = {name: output.with_name(output.name.replace(_EACH_MAP, name)) for name in names}
    check_outputs(inputs, *files.values())
    seen: dict[str, str] = {}
    for name in files:
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            raise ValueError(f"the maps {twin} and {name} would be one file on Windows and macOS. Rename one.")
    return files


def save_maps(
    output: Path,
    maps: Mapping[str, Any],
    origin: ArrayFile | None,
    used: Sequence[int],
    inputs: Sequence[Path | str | None],
) -> None:
    parts = {path: {name: maps[name]} for name, path in map_files(output, maps, inputs).items()} or {output: {**maps}}
    notes = [
        note.replace(str(path), str(output)) for path in parts for note in write_maps(path, parts[path], origin, used)
    ]
    for note in dict.fromkeys(notes):
        say(note)


def save_model(output: Path | None, stored: _store.Stored) -> None:
    if output is None:
        say("the model was not saved. Pass -o MODEL to keep it.")
    else:
        _store.save(output, stored)


def check_model_output(output: Path | None) -> None:
    if str(output) == "-":
        raise ValueError("-o: a model is no text. Name a file for it.")


def load_table(
    path: Path, dialect: Dialect, output: Path | None = None, *, is_wide: bool = False, is_grouped: bool = False
) -> Table:
    """Read a command's input, after checking that the file it will write can be written."""
    from .._files.reading import read_table  # with pandas, which is slow to import

    check_outputs([path], output)
    table = read_table(path, dialect, is_wide=is_wide, is_grouped=is_grouped)
    for note in table.notes:
        say(note)
    table.tell = say
    return table


def number_columns(table: Table, named: Sequence[str] | None, ignored: Sequence[str] = ()) -> list[str]:
    """Those that --column names, or else all that hold numbers."""
    names = [table.column(name, "--column") for name in named or table.numeric_names()]
    if not (names := [name for name in names if name not in ignored]):
        raise ValueError(
            f"{table.source} has no column of numbers to use. Its columns are {listed(table.names)}. "
            "If that is not how it is laid out, pass --separator, --header or --lines."
        )
    if not named and (others := table.others([*names, *ignored])):
        say(f"left out what is not numbers: {listed(others)}.")
    return names


def output_kind(output: Path | None, format: Format | None, *, allows_maps: bool) -> str:
    """What the output's name asks for: "text", "xlsx", "Parquet", or one of `MAP_KINDS`."""
    kind = "text" if output is None else kind_by_name(output)
    if kind not in ("text", "xlsx", "Parquet", *(MAP_KINDS if allows_maps else ())):
        maps = ", or for maps in .npz, .npy, .tif or .nii" * allows_maps
        raise ValueError(
            f"this result cannot be written as {kind}. End the name in .csv, .json, .xlsx or .parquet{maps}."
        )
    if output is not None and _EACH_MAP in output.name and kind not in MAP_KINDS:
        raise ValueError(f"{_EACH_MAP} in -o is for an array's maps, in .npy, .tif or .nii. A table is one file.")
    if kind != "text" and format is not None:
        raise ValueError(f"--format {format} does not go with {output}, which would be {kind}. Drop one of them.")
    if kind in ("xlsx", "Parquet"):
        library("openpyxl" if kind == "xlsx" else "pyarrow", kind)
    return kind


def write_result(columns: Any, output: Path | None, format: Format | None) -> None:
    """A DataFrame, less its index, or the data of one. Text is UTF-8, except on a terminal that cannot show it."""
    import pandas as pd

    from .._files.writing import as_csv, as_json, as_parquet, as_table, as_xlsx

    frame, kind = pd.DataFrame(columns), output_kind(output, format, allows_maps=False)
    if output is not None and kind != "text":
        replace_file(output, as_xlsx(frame) if kind == "xlsx" else as_parquet(frame))
        return
    to_file = output is not None and str(output) != "-"
    to_terminal = not to_file and sys.stdout.isatty()
    if format is None:
        is_json = output is not None and output.suffix.lower() == ".json"
        format = Format.json if is_json else Format.table if to_terminal else Format.csv
    text = {Format.table: as_table, Format.csv: as_csv, Format.json: as_json}[format](frame)
    if output is not None and to_file:
        replace_file(output, text.encode())
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=sys.stdout.encoding if to_terminal else "utf-8", errors="backslashreplace")
    sys.stdout.write("\n".join(map(printable, text.split("\n"))) if to_terminal else text)
