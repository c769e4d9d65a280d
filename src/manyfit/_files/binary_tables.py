"""Tables that are not text: workbooks, Parquet files and point clouds."""

import csv
import datetime
import io
import re
import unicodedata
import warnings
from typing import Any

import numpy as np
import pandas as pd

from .clocks import as_clock
from .sniff import is_number
from .sources import Source, library, listed


def _is_duration(value: datetime.datetime, format: str, epoch: datetime.datetime) -> bool:
    """Beyond 24 hours, a time that is shown without a date comes as one of the calendar's first days."""
    return (value - epoch).days < 366 and not re.search("[dy]", re.sub(r"\[.*?\]", "", format), re.IGNORECASE)


def _as_shown(cell: Any, decimal: str, epoch: datetime.datetime) -> str:
    """Numbers get the `decimal` mark of those that are stored as text."""
    value = cell.value
    if isinstance(value, float):
        return str(value).replace(".", decimal)
    if isinstance(value, datetime.time | datetime.timedelta) or (
        isinstance(value, datetime.datetime) and _is_duration(value, cell.number_format, epoch)
    ):
        return as_clock(86_400 * library("openpyxl.utils.datetime", "xlsx").to_excel(value, epoch))
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):  # 7 formatted as 007
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else " ".join(str(value).splitlines())


def _uncalculated(cells: list[tuple[Any, ...]], sheet: Any) -> list[str]:
    """Scripts write formulas with no value, or all with 0. `cells` hold the values, and `sheet` the formulas."""
    sheet.reset_dimensions()
    pairs = (pair for rows in zip(cells, sheet.rows, strict=True) for pair in zip(*rows, strict=True))
    saved = [cell for cell, typed in pairs if typed.data_type == "f"]
    if empty := [cell.coordinate for cell in saved if cell.value is None and cell.data_type == "n"]:
        return [f"no value was saved with the formula in {listed(empty, 5)}, so it is missing"]
    if saved and all(cell.data_type == "n" and cell.value == 0 for cell in saved):
        return [f"every formula, from {saved[0].coordinate} on, was saved as 0, and may never have been calculated"]
    return []


def sheet_as_lines(source: Source, decimal: str) -> tuple[list[str], list[str]]:
    """A line of tab-separated text for each row, so that titles and headers are found as in any table. Also notes."""
    openpyxl = library("openpyxl", source.kind)
    with source.path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which do not matter here
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too few rows
        filled = [sheet.title for sheet in book.worksheets if any(map(any, sheet.values))]
        shown = [title for title in filled if book[title].sheet_state == "visible"] or filled
        with_numbers = (title for title in shown if any(is_number(str(v)) for row in book[title].values for v in row))
        title = source.choose(filled if source.part else [next(with_numbers, each) for each in shown[:1]], "sheet")
        cells = list(book[title].rows)
        rows = [[_as_shown(cell, decimal, book.epoch) for cell in row] for row in cells]
        doubts = _uncalculated(cells, openpyxl.load_workbook(file, read_only=True)[title])
    text, width = io.StringIO(), max(map(len, rows))
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    is_guess = source.part is None and len(filled) > 1
    other = filled[0 if title == filled[-1] else -1]
    notes = [f"{source.path}: read the sheet {title!r}. For another, write {source.path}:{other}."] * is_guess
    notes += [f"{source.path}: {doubt}. Open the workbook in a spreadsheet, and save it again." for doubt in doubts]
    return unicodedata.normalize("NFC", text.getvalue()).split("\n"), notes


def parquet_columns(source: Source) -> pd.DataFrame:
    table = library("pyarrow.parquet", source.kind).read_table(source.path)
    frame = table.to_pandas(ignore_metadata=True)
    return frame.loc[:, ~frame.columns.str.startswith("__index_level_")]  # pandas' own row numbers


def cloud_columns(source: Source) -> pd.DataFrame:
    """x, y and z in the file's units, then what else each point has."""
    cloud = library("laspy", source.kind).read(source.path)
    if len(cloud.points) < cloud.header.point_count:
        raise ValueError("it ends before its last point")
    others = [name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z")]
    columns = {name: np.asarray(cloud[name]) for name in ("x", "y", "z", *others)}
    return pd.DataFrame({name: values for name, values in columns.items() if values.ndim == 1})
