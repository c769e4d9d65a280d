"""Tables as people save them. Cells stay text until a command asks for a column as numbers or as labels."""

from __future__ import annotations

import functools
import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from . import binary_tables, sniff
from .sources import ARRAY_KINDS, locate, reading

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"  # thousands, with the two marks left open
_TOTALS = r"(?:grand |sub)?(?:totals?|sum|average|mean|summe|gesamt):?"


class Table:
    """`names` are the header's, or "1", "2", … without one. `notes` tell the user what was left out.

    A file that stores numbers as such has no `separator`, and may have columns that are not text.
    """

    def __init__(
        self,
        source: str,
        names: list[str],
        cells: pd.DataFrame,
        separator: str | None,
        notes: list[str],
        has_header: bool,
    ) -> None:
        self.has_header = has_header
        self.source = source
        self.names = names
        self.notes = notes
        self._cells = cells  # indexed by line number
        self._separator = separator

    def __len__(self) -> int:
        return len(self._cells)

    def line(self, row: int) -> int:
        return int(self._cells.index[row])

    def only(self, rows: np.ndarray) -> Table:
        part = Table(self.source, self.names, self._cells[rows], self._separator, self.notes, self.has_header)
        part._decimal_mark = self._decimal_mark
        return part

    def header_numbers(self, names: Sequence[str]) -> np.ndarray:
        """Columns' names, read as the cells below them are."""
        cells = pd.DataFrame([self.names], index=[self.line(0) - 1], dtype=str)
        header = Table(self.source, self.names, cells, self._separator, [], True)
        header._decimal_mark = self._decimal_mark or header._decimal_mark
        return header.matrix(names)[0]

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs from it in case or padding alone."""
        name = unicodedata.normalize("NFC", name)
        matches = [each for each in self.names if each == name]
        matches = matches or [each for each in self.names if each.casefold() == name.strip().casefold()]
        if len(matches) > 1:
            raise ValueError(f"{self.source} has {len(matches)} columns named {name!r}. Rename all but one.")
        return matches[0] if matches else None

    def column(self, name: str, option: str = "") -> str:
        """Like `find`, but a number counts columns from 1, and a missing column is an error."""
        found = self.find(name)
        if found is None and name.isdecimal() and 0 < int(name) <= len(self.names):
            found = self.find(self.names[int(name) - 1])
        if found is None:
            listed = ", ".join(map(repr, self.names[:30]))
            raise ValueError(
                f"{option}{option and ': '}{self.source} has no column {name!r}. Its columns are {listed}."
            )
        return found

    def numeric_names(self) -> list[str]:
        """The columns that mostly hold numbers. A stray word among them is for `numbers` to report."""
        names = []
        for place, name in enumerate(self.names):
            column = self._cells[place]
            if _is_numeric(column):
                names.append(name)
                continue
            cells = [cell for cell in column.head(1000) if cell.lower() not in sniff.MISSING]
            cells = cells or column[~column.str.lower().isin(sniff.MISSING)].head(1000).tolist()
            numbers = list(filter(sniff.is_number, cells))
            if len(numbers) < len(cells):  # among words, 007 is a label
                numbers = [cell for cell in numbers if not re.fullmatch("0[0-9]+", cell)]
            if cells and 2 * len(numbers) >= len(cells):
                names.append(name)
        return names

    def labels(self, name: str) -> np.ndarray:
        """As typed, so that 007 and NA stay what they are. An empty cell is an error."""
        cells = self._cells[self.names.index(name)]
        cells = _as_text(cells) if _is_numeric(cells) else cells
        self._refuse(cells, cells == "", name, "is empty, but every row needs a label")
        return cells.to_numpy(object)

    def numbers(self, name: str) -> np.ndarray:
        """Float64, with NaN for an empty cell or a word for one, such as NA."""
        typed = self._cells[self.names.index(name)]
        if _is_numeric(typed):
            return typed.to_numpy(float)
        cells = typed.mask(typed.str.lower().isin(sniff.MISSING), "nan")
        if self._decimal_mark != "," and not cells.str.contains("_", regex=False).any():
            try:
                return cells.to_numpy(object).astype(float)
            except ValueError:
                pass
        cells = cells.str.replace("−", "-").str.replace("(\\d)['’ \u00a0\u202f](\\d{3})\\b", r"\1\2", regex=True)
        if self._decimal_mark is None:
            is_open = cells.str.fullmatch(_GROUPED.format(",", r"\."))
            self._refuse(typed, is_open, name, "could hold a decimal comma or thousands. Write it with a decimal point")
        decimal, thousands = (",", ".") if self._decimal_mark == "," else (".", ",")
        is_grouped = cells.str.fullmatch(_GROUPED.format(re.escape(thousands), re.escape(decimal)))
        cells = cells.mask(is_grouped, cells.str.replace(thousands, "", regex=False))
        mixed = cells.str.contains(thousands, regex=False) & cells.map(sniff.is_number)
        problem = f"has a {thousands!r}, but the table's decimal mark is {decimal!r}. Use one"
        self._refuse(typed, mixed, name, problem if self._separator else "is stored as text. Store it as a number")
        cells = cells.str.replace(decimal, ".", regex=False)
        is_number = cells.str.fullmatch(
            r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?|nan)", case=False
        )
        self._refuse(typed, ~is_number, name, "is not a number. Correct it, or leave the cell empty")
        return cells.to_numpy(object).astype(float)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        return np.column_stack([self.numbers(name) for name in names])

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """By the numbers that can be read in only one way; None if there is none."""
        if self._separator is None:
            return None
        votes = {".": 0, ",": 0}
        sample = self._cells.iloc[:: max(1, self._cells.size // 20_000)]
        for cell in filter(sniff.is_number, sample.to_numpy().ravel()):
            if marks := [mark for mark in cell if mark in ".,"]:
                if marks.count(marks[-1]) > 1:  # only thousands repeat
                    votes["." if marks[-1] == "," else ","] += not re.search(r"[.,]\d{1,2}[.,]", cell)  # nor a date
                elif len(marks) > 1 or not re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", cell):
                    votes[marks[-1]] += 1
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        has_commas = any("," in cell and sniff.is_number(cell) for cell in sample.to_numpy().ravel())
        return "," if has_commas and self._separator == ";" else None

    def _refuse(self, cells: pd.Series, is_bad: pd.Series, name: str, problem: str) -> None:
        if is_bad.any():
            line = is_bad.idxmax()
            raise ValueError(f"{self.source}, line {line}, column {name!r}: {cells[line][:60]!r} {problem}.")


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(str).where(column.notna(), "").str.normalize("NFC")


def _listed(lines: Sequence[int]) -> str:
    return "line " + ", ".join(str(line + 1) for line in lines[:5]) + ", …" * (len(lines) > 5)


def read_table(path: Path | str) -> Table:
    """Read a file, or standard input for "-". Raises ValueError, naming the line where there is one."""
    file = locate(path)
    source = "standard input" if str(path) == "-" else str(path)
    if file.kind in ARRAY_KINDS:
        raise ValueError(f"{source} is an array file, and a table is needed here.")
    if file.kind == "text":
        data = sys.stdin.buffer.read() if str(path) == "-" else file.path.read_bytes()
        try:
            lines = sniff.decode(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).split("\n")
        except (ValueError, OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{source} cannot be read: {error}.") from None
        return _from_lines(source, lines, [], is_sheet=False)
    with reading(file):
        if file.kind == "xlsx":
            lines, notes = binary_tables.sheet_as_lines(file)
        else:
            frame = (binary_tables.cloud_columns if file.kind == "LAS" else binary_tables.parquet_columns)(file)
    return _from_lines(source, lines, notes, is_sheet=True) if file.kind == "xlsx" else _from_columns(source, frame)


def _from_columns(source: str, frame: pd.DataFrame) -> Table:
    if frame.empty:
        raise ValueError(f"{source} has no rows.")
    columns = [column if _is_numeric(column) else _as_text(column) for _, column in frame.items()]
    cells = pd.DataFrame(dict(enumerate(columns))).set_axis(range(1, len(frame) + 1))
    return Table(
        source, [unicodedata.normalize("NFC", str(name).strip()) for name in frame.columns], cells, None, [], True
    )


def _from_lines(source: str, lines: list[str], notes: list[str], *, is_sheet: bool) -> Table:
    try:
        layout = sniff.find_layout(lines, "\t" if is_sheet else None)
        cells, comments = _parse(lines, layout)
    except ValueError as error:
        raise ValueError(f"{source} cannot be read: {error}.") from None
    header = (layout.header or []) + [""] * layout.width
    kept = [place for place in cells.columns if header[place] or (cells[place] != "").any()]
    names = [header[place].lstrip("#").strip() or str(place + 1) for place in kept]
    if layout.header is not None and (extra := [place for place in kept if place >= len(layout.header)]):
        line = (cells[extra[0]] != "").idxmax()
        raise ValueError(f"{source}, line {line}: there are more cells than the header's {len(layout.header)}.")
    cells = cells[kept].set_axis(range(len(kept)), axis=1)
    if cells.empty:
        raise ValueError(f"{source} has a header but no rows.")
    for place in cells.columns[:2]:
        last = cells[place].iloc[-1]
        if re.fullmatch(_TOTALS, last, re.IGNORECASE) and (cells[place] == last).sum() == 1:
            raise ValueError(
                f"{source}, line {cells.index[-1]}: {last!r} looks like a summary, not data. Remove the row."
            )
    for left_out, what in (
        (layout.skipped, "the text above the table"),
        ([] if layout.units is None else [layout.units], "the units below the header"),
        (comments, "the comments among the rows"),
    ):
        notes += [f"{source}: skipped {what} ({_listed(left_out)})."] if left_out else []
    if any(map(sniff.is_number, layout.header or ())):
        notes.append(f"{source}: took {_listed([layout.first_row - 1])} for the header, though it holds numbers.")
    return Table(source, names, cells, None if is_sheet else layout.separator, notes, layout.header is not None)


def _parse(lines: list[str], layout: sniff.Layout) -> tuple[pd.DataFrame, list[int]]:
    """Every row that holds something, as stripped text, indexed by line number; and the comments among them."""
    body = lines[layout.first_row :]
    comments = [
        k for k, line in enumerate(body) if "#" in line and sniff.is_comment(line, layout.separator, layout.width)
    ]
    for place in comments:
        body[place] = ""
    width = layout.width + 1  # room for a stray separator at the end
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join([layout.separator.join(["-"] * width), *body])),  # this line fixes the width
            sep=r"\s+" if layout.separator == sniff.BLANKS else layout.separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if too_many := re.search(r"in line (\d+), saw (\d+)", str(error)):
            line = int(too_many[1]) + layout.first_row - 1
            raise ValueError(f"line {line} has {too_many[2]} cells where the others have {layout.width}") from None
        if unclosed := re.search(r"starting at row (\d+)", str(error)):
            raise ValueError(f"line {int(unclosed[1]) + layout.first_row} opens a quote that is never closed") from None
        raise
    cells = cells.iloc[1:].fillna("")
    cells.index += layout.first_row
    if len(cells) < len(body) - 1:  # quoted cells span lines
        breaks = cells.apply(lambda column: column.str.count("\n")).sum(axis=1)
        cells.index += breaks.cumsum().shift(fill_value=0).to_numpy()
    cells = cells.apply(lambda column: column.str.strip())
    if (extra := cells[layout.width] != "").any():
        raise ValueError(f"line {extra.idxmax()} has {width} cells where the others have {layout.width}")
    cells = cells.loc[(cells != "").any(axis=1), : layout.width - 1]
    if layout.separator == sniff.BLANKS:
        for line in cells.index[cells[layout.width - 1] == ""]:
            if len(sniff.split(lines[line - 1], layout.separator)) < layout.width:
                raise ValueError(
                    f"line {line} has fewer than {layout.width} cells, and blanks do not show which is missing. "
                    "Write NA there"
                )
    return cells, [place + layout.first_row for place in comments]
