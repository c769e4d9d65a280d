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

from .sniff import is_number
from .sources import Source, library


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):  # 7 formatted as 007
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else " ".join(str(value).splitlines())


def sheet_as_lines(source: Source) -> tuple[list[str], list[str]]:
    """A line of tab-separated text for each row, so that titles and headers are found as in any table. Also notes."""
    openpyxl = library("openpyxl", source.kind)
    with source.path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which do not matter here
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too few rows
        filled = [sheet.title for sheet in book.worksheets if any(map(any, sheet.values))]
        with_numbers = (title for title in filled if any(is_number(str(v)) for row in book[title].values for v in row))
        title = source.choose(filled if source.part else [next(with_numbers, each) for each in filled[:1]], "sheet")
        rows = [[_as_shown(cell) for cell in row] for row in book[title].rows]
    text, width = io.StringIO(), max(map(len, rows))
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    is_guess = source.part is None and len(filled) > 1
    other = filled[0 if title == filled[-1] else -1]
    notes = [f"{source.path}: read the sheet {title!r}. For another, write {source.path}:{other}."] * is_guess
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
