"""`manyfit reduce`: sums, means and extremes of a table's columns or rows, or along any axes of a .npy file."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from .common import DeviceOption, FormatOption, OutputOption, load_table, say, write_result

if TYPE_CHECKING:
    import pandas as pd


def register(app: typer.Typer) -> None:
    app.command()(reduce)


def reduce(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, - for standard input, or a .npy file.")],
    op: Annotated[
        str,
        typer.Option(
            "--op",
            metavar="OP",
            help="sum, mean, var, std, min, max, argmin or argmax; the same after 'nan', to skip missing values; "
            "or summarize.",
        ),
    ] = "sum",
    axis: Annotated[
        str,
        typer.Option("--axis", metavar="AXES", help="0 for each column, 1 for each row, several as in 0,2, or all."),
    ] = "0",
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", "-c", metavar="COL", help="May be repeated. Default: all that hold numbers."),
    ] = None,
    ddof: Annotated[
        float, typer.Option("--ddof", metavar="N", help="A variance is divided by the count less this.")
    ] = 0,
    device: DeviceOption = None,
    output: OutputOption = None,
    format: FormatOption = None,
) -> None:
    """Sums, means and extremes of a table or a .npy file.

    An output named *.npy gets the result as an array. Positions count from 0.
    """
    from .. import _reduce
    from .._atomic import replace_file
    from .._reduce.job import OPERATIONS

    if op not in (*OPERATIONS, "summarize"):
        raise ValueError(f"--op is {op!r}; use one of {', '.join(OPERATIONS)} or summarize.")
    if ddof and not op.endswith(("var", "std", "summarize")):
        raise ValueError(f"--ddof means nothing for --op {op}; it goes with var, std and summarize.")
    as_array = output is not None and output.suffix.lower() == ".npy"
    if as_array and format is not None:
        raise ValueError(f"--format {format} does not go with {output}, which would be an array. Drop one of them.")
    axes = _axes(axis)
    a, names = _read_array(file, columns, output) if _is_array(file) else _read_table(file, columns, output, op)
    result = getattr(_reduce, op)(a, axes, device=device, **({"ddof": ddof} if ddof else {}))
    fields = {name: np.asarray(each) for name, each in (vars(result) if op == "summarize" else {op: result}).items()}
    if output is not None and as_array:
        saved = io.BytesIO()
        record = [(name, values.dtype) for name, values in fields.items()]
        np.save(saved, fields[op] if op in fields else np.rec.fromarrays(list(fields.values()), record))
        replace_file(output, saved.getvalue())
        return
    kept = [] if axes is None else sorted(set(range(a.ndim)) - {each % a.ndim for each in axes})
    write_result(_as_frame(fields, kept, names if a.ndim == 2 and kept == [1] else None), output, format)


def _axes(text: str) -> tuple[int, ...] | None:
    if text.strip().lower() in ("all", "none"):
        return None
    if not re.fullmatch(r" *-?[0-9]{1,9} *(, *-?[0-9]{1,9} *)*", text):
        raise ValueError(f"--axis is {text!r}; use a number such as 0, several such as 0,2, or all.")
    return tuple(map(int, text.split(",")))


def _is_array(path: Path) -> bool:
    if path.suffix.lower() in (".npy", ".npz") or not path.is_file():
        return path.suffix.lower() in (".npy", ".npz")
    with path.open("rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def _read_array(path: Path, columns: list[str] | None, output: Path | None) -> tuple[np.ndarray, Any]:
    """Mapped, so that the file may be larger than memory. Also its columns' numbers, for want of names."""
    from .._files.writing import check_output

    if columns:
        raise ValueError(f"--column is for tables, and {path} is an array. Leave it out.")
    if output is not None and str(output) != "-":
        check_output(output, [path])
    try:
        a = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"{path} is not one whole array of numbers ({error}). Write it with numpy.save.") from None
    if a.dtype.kind not in "biufc":
        raise ValueError(f"{path} holds {a.dtype}, not plain numbers. Save a numeric array with numpy.save.")
    return a, range(a.shape[-1]) if a.ndim else ()


def _read_table(path: Path, columns: list[str] | None, output: Path | None, op: str) -> tuple[np.ndarray, Any]:
    table = load_table(path, output)
    names = [table.column(name, "--column") for name in columns or table.numeric_names()]
    if not names:
        raise ValueError(f"{table.source} has no column of numbers. Its columns are {', '.join(table.names[:30])}.")
    if not columns and (others := [name for name in table.names if name not in names]):
        say(f"left out what is not numbers: {', '.join(map(repr, others))}.")
    a = table.matrix(names)
    if not op.startswith(("nan", "summarize")) and (is_missing := np.isnan(a)).any():
        row, column = np.argwhere(is_missing)[0]
        say(f"line {table.line(row)}, column {names[column]!r} has no value; --op nan{op} would skip such cells.")
    return a, names


def _as_frame(fields: dict[str, np.ndarray], kept: list[int], names: Any) -> pd.DataFrame:
    """One result for each of a table's columns is a row under their `names`. Otherwise each result has a row."""
    import pandas as pd

    flat: dict[str, np.ndarray] = {}
    for name, values in fields.items():
        parts = (
            {f"{name}_real": values.real, f"{name}_imag": values.imag} if values.dtype.kind == "c" else {name: values}
        )
        flat |= {
            key: part.ravel().astype(np.float32) if part.dtype == np.float16 else part.ravel()
            for key, part in parts.items()
        }
    if names is not None and len(flat) == 1:
        return pd.DataFrame(next(iter(flat.values()))[None], columns=list(names))
    if names is not None:
        return pd.DataFrame({"column": list(names), **flat})
    places = np.indices(next(iter(fields.values())).shape) if len(kept) > 1 else ()
    return pd.DataFrame({f"axis{axis}": place.ravel() for axis, place in zip(kept, places, strict=False)} | flat)
