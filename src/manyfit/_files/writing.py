"""Result tables as text, and the checks on a file that is to be written."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from .sniff import is_number


def _rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    columns = []
    for _, column in frame.items():
        is_short = column.dtype == "float32"  # keep its own shortest digits, not those of the nearest float64
        columns.append((column.to_numpy().astype(str).astype(float) if is_short else column).tolist())
    return zip(*columns, strict=True)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts with one of these as a formula; an apostrophe keeps it text."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number(cell)
    return "'" + cell if is_formula else cell


def as_csv(frame: pd.DataFrame) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, frame.columns))
    writer.writerows(map(_inert, row) for row in _rows(frame))
    return text.getvalue()


def as_json(frame: pd.DataFrame) -> str:
    """A list with one object a row. JSON has no NaN or infinity, so they are null."""
    names = list(map(str, frame.columns))
    rows = ([None if isinstance(c, float) and not math.isfinite(c) else c for c in row] for row in _rows(frame))
    return "[\n" + ",\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows) + "\n]\n"


def check_output(path: Path, inputs: Iterable[Path | str]) -> None:
    """Fail before the work is done, if `path` cannot be written or is one of the inputs."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and would be lost. Name another file to write.")
