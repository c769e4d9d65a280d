"""Result tables as text, workbooks or Parquet."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from .._text import printable
from .sniff import is_number
from .sources import library

_SHEET_ROWS = 2**20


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


def as_table(frame: pd.DataFrame) -> str:
    """Aligned columns that are never cut or wrapped, since half a number is a wrong one."""

    def show(name: Any, cell: Any) -> str:
        if not isinstance(cell, float):
            return printable(str(cell))
        if str(name).endswith("_stderr"):
            return f"{cell:.3g}"
        return f"{cell:.4f}" if 1e3 <= abs(cell) < 1e11 else f"{cell:.7g}"  # map coordinates keep their millimetres

    columns = [[show(name, cell) for cell in column.tolist()] for name, column in frame.items()]
    shown = pd.DataFrame(columns, frame.columns, dtype=object).T
    return shown.to_string(index=False, header=[printable(str(name)) for name in frame.columns]) + "\n"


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


def as_xlsx(frame: pd.DataFrame) -> bytes:
    """Text is stored as text, whatever it begins with. A sheet has no NaN, so that is an empty cell."""
    openpyxl = library("openpyxl", "xlsx")
    if len(frame) >= _SHEET_ROWS:
        raise ValueError(f"the result has {len(frame):,} rows, which is more than a sheet holds. Write CSV or Parquet.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def stored(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            value = None if math.isnan(value) else str(value)
        if not isinstance(value, str):
            return value
        text = re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", lambda found: repr(found[0])[1:-1], value)  # XML has none
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    for row in (map(str, frame.columns), *_rows(frame)):
        sheet.append(list(map(stored, row)))
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def as_parquet(frame: pd.DataFrame) -> bytes:
    library("pyarrow", "Parquet")
    return frame.rename(columns=str).to_parquet(index=False)
