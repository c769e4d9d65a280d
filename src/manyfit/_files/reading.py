"""From a file as people save it to a Table."""

import contextlib
import dataclasses
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from . import binary_tables, sniff, strays, text
from .dialect import BLANKS, UNSTATED, Dialect
from .sources import ARRAY_KINDS, listed, locate, reading
from .tables import Table, as_text, is_numeric


def read_table(
    path: Path | str, dialect: Dialect = UNSTATED, *, is_wide: bool = False, is_grouped: bool = False
) -> Table:
    """Read a file, or standard input for "-". Raises ValueError, naming the line where there is one.

    The user may have said that the header holds numbers (`is_wide`), or that labels keep rows apart (`is_grouped`).
    """
    file = locate(path)
    source = "standard input" if str(path) == "-" else str(path)
    if file.kind in ARRAY_KINDS:
        raise ValueError(f"{source} is an array file, and a table is needed here.")
    if file.kind == "text":
        data = sys.stdin.buffer.read() if str(path) == "-" else file.path.read_bytes()
        with _named(source):
            lines = text.decode(data, dialect.encoding)
        return _from_lines(source, lines, [], dialect, False, is_wide, is_grouped)
    if file.kind == "xlsx":
        dialect.refuse(source, "a workbook", ("header", "lines", "decimal", "missing"))
        with reading(file):
            lines, notes = binary_tables.sheet_as_lines(file, dialect.decimal or ".")
        return _from_lines(source, lines, notes, dialect._replace(separator="\t"), True, is_wide, is_grouped)
    dialect.refuse(source, f"a {file.kind} file", ("decimal", "missing"))
    with reading(file):
        frame = (binary_tables.cloud_columns if file.kind == "LAS" else binary_tables.parquet_columns)(file)
    if frame.empty:
        raise ValueError(f"{source} has no rows.")
    columns = [column if is_numeric(column) else as_text(column) for _, column in frame.items()]
    cells = pd.DataFrame(dict(enumerate(columns))).set_axis(range(1, len(frame) + 1))
    names = [unicodedata.normalize("NFC", str(name).strip()) for name in frame.columns]
    return Table(source, names, cells, None, [], True, dialect)


@contextlib.contextmanager
def _named(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{source} cannot be read: {error}.") from None


@contextlib.contextmanager
def _pointing_to_the_rows(lines: list[str]) -> Iterator[None]:
    """Adds the options that would help to a message that names none."""
    try:
        yield
    except ValueError as error:
        if "--" in str(error) or not str(error).startswith(("line ", "the header")):
            raise
        first, last = sniff.rows_of_numbers(lines)
        is_part = first < last and (first > 2 or any(map(str.strip, lines[last:])))
        remedy = "Or say how the table is laid out, with --separator, --header or --lines"
        if is_part:
            remedy = f"If the rows are lines {first} to {last}, pass --lines {first}:{last}"
        raise ValueError(f"{error}. {remedy}") from None


def _layout(all_lines: list[str], dialect: Dialect) -> tuple[list[str], sniff.Layout, list[int]]:
    """The lines that count, without padding and trailing comments; their layout; and the closing line."""
    lines = text.select(all_lines, dialect)
    padded = [place for place, line in enumerate(lines) if "\0" in line]
    for place in padded:
        lines[place] = lines[place].replace("\0", "")
    if closing := text.closing_line(lines):
        lines[closing] = ""
    layout = sniff.find_layout(lines, dialect)
    if layout.separator == BLANKS and any(line.startswith("!") for line in all_lines[: layout.first_row]):
        lines = [re.sub(r'^([^!"]*[^!"\s]\s*)!.*', r"\1", line) if "!" in line else line for line in lines]
        layout = sniff.find_layout(lines, dialect)  # of Touchstone, where a comment may follow the numbers
    last = next((place for place in reversed(range(len(lines))) if lines[place]), 0)
    if damaged := [place for place in padded if layout.first_row <= place <= last]:
        raise ValueError(
            f"line {damaged[0] + 1} holds bytes that are not text. Name the file's --encoding, or leave the line out "
            "with --lines"
        )
    return lines, layout, [closing + 1] if closing else []


def _from_lines(
    source: str,
    all_lines: list[str],
    notes: list[str],
    dialect: Dialect,
    is_sheet: bool,
    is_wide: bool,
    is_grouped: bool,
) -> Table:
    first, last = dialect.lines
    with _named(source), _pointing_to_the_rows(all_lines):
        lines, layout, closing = _layout(all_lines, dialect)
        if first and dialect.header is None and layout.header is None and not layout.skipped:
            above = sniff.header_above(all_lines, layout, dialect)
            if above is not None:
                notes.append(f"{source}: took line {above + 1} for the header. --header names another, or 0 for none.")
                dialect = dialect._replace(header=above + 1)
                lines, layout, closing = _layout(all_lines, dialect)
        strays.check_records(all_lines[: layout.first_row], layout.width)
        cells, comments = _parse(lines, layout)
        count: list[int] = []
        if len(cells) and layout.header is None:
            is_short = len(sniff.split(lines[cells.index[0] - 1], layout.separator)) < layout.width
            if is_short or dialect.header is None:
                count = [cells.index[0]] * strays.has_count(_filled(cells), is_short)
            cells = cells.drop(count)
        _check_blanks(cells, lines, layout)
        is_open = len(cells) and dialect.header is None
        if is_open and (line := strays.header_of_numbers(_filled(cells), layout.header, is_wide)):
            title = [k for k in range(line - 1) if any(sniff.split(lines[k], layout.separator))]
            title = [k for k in title if not sniff.is_comment(lines[k], layout.separator, layout.width)]
            layout = dataclasses.replace(layout, header=cells.loc[line].tolist(), first_row=line, skipped=title)
            cells = cells.loc[line + 1 :]
        below = strays.notes_below(cells, bool(layout.skipped or dialect.header or first)) if len(cells) else []
        cells = cells.drop(below)
        if len(cells) and not last:
            strays.check_one_block(cells, lines, layout.header, is_grouped)
        if layout.header is not None and (extra := (cells.iloc[:, len(layout.header) :] != "").any(axis=1)).any():
            raise ValueError(f"line {extra.idxmax()} has more cells than the header's {len(layout.header)}")
    header = (layout.header or []) + [""] * layout.width
    kept = [place for place in cells.columns if header[place] or (cells[place] != "").any()]
    prefix = "column " * (is_wide and layout.header is not None)  # or else the column's number would pass for an x
    names = [header[place].lstrip("#").strip().replace("\n", " ") or f"{prefix}{place + 1}" for place in kept]
    cells = cells[kept].set_axis(range(len(kept)), axis=1)
    if cells.empty:
        raise ValueError(
            f"{source} has a header but no rows. If it has some, pass --separator, --header or --encoding."
        )
    separator = None if is_sheet else layout.separator
    table = Table(source, names, cells, separator, notes, layout.header is not None, dialect)
    summaries = _summaries(table, cells, is_grouped, notes if last else None)
    for left_out, what in (
        ([line + 1 for line in layout.skipped], "the text above the table"),
        ([] if layout.units is None else [layout.units + 1], "the units below the header"),
        (comments, "the comments among the rows"),
        (count, "the count of the rows"),
        (summaries, "the summary of the rows"),
        (below + closing, "the text below the table"),
    ):
        notes += [f"{source}: skipped {what} (line {listed(list(map(int, left_out)), 5)})."] if left_out else []
    if dialect.header is None and layout.units is None and (line := _names_above_units(lines, layout)):
        remedy = f"If it holds units, pass --header {line} --lines {line + 2}:"
        notes.append(f"{source}: took line {line + 1} for the header. {remedy}")
    if dialect.header is None and layout.units is None and any(map(sniff.is_number, layout.header or ())):
        notes.append(f"{source}: took line {layout.first_row} for the header, though it holds numbers. See --header.")
    if dialect.header is None and layout.header is None and strays.may_number_columns(cells):
        line = table.line(0)
        notes.append(f"{source}: took line {line} for data. If it only numbers the columns, pass --header {line}.")
    notes += [] if summaries or is_grouped or last else strays.bare_summary(table, cells, lines)
    if layout.separator == BLANKS and (name := _name_with_a_blank(lines, layout, table.line(0))):
        notes.append(f"{source}: took {name!r} for two columns' names. If it is one, quote it and name each column.")
    return table.only(~cells.index.isin(summaries)) if summaries else table


def _summaries(table: Table, cells: pd.DataFrame, is_grouped: bool, notes: list[str] | None) -> list[int]:
    """Where the user has named the last line, a row that only looks like a summary is data, with one of the `notes`."""
    try:
        return strays.summaries(table, cells, is_grouped)
    except ValueError as error:
        if notes is None:
            raise
        notes.append(f"{str(error).partition(', not data. ')[0]}, but --lines includes it.")
        return []


def _filled(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.loc[:, (cells.head(1000) != "").any()]


def _parse(lines: list[str], layout: sniff.Layout) -> tuple[pd.DataFrame, list[int]]:
    """Every row that holds something, as stripped text, indexed by line number; and the comments among them."""
    body = lines[layout.first_row :]
    comments = [
        k
        for k, line in enumerate(body)
        if ("#" in line or "!" in line) and sniff.is_comment(line, layout.separator, layout.width)
    ]
    for place in comments:
        body[place] = ""
    width = layout.width + 1  # room for a stray separator at the end
    # Each step in pandas costs 0.1 ms for each column of its own text type, but takes all columns of objects at once.
    is_flat, is_ascii = width > len(body), layout.separator.isascii()
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join([layout.separator.join(["-"] * width), *body])),  # this line fixes the width
            sep=r"\s+" if layout.separator == BLANKS else layout.separator,
            engine="c" if is_ascii else "python",
            header=None,
            dtype=object if is_flat else str,
            low_memory=not (is_flat and is_ascii),  # its chunks grow in number with the columns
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
    cells = (pd.DataFrame(cells.to_numpy(), dtype=object) if is_flat else cells).iloc[1:].fillna("")
    cells.index += layout.first_row
    if len(cells) < len(body) - 1:  # quoted cells span lines
        breaks = cells.apply(lambda column: column.str.count("\n")).sum(axis=1)
        cells.index += breaks.cumsum().shift(fill_value=0).to_numpy()
    if is_flat:
        cells = pd.DataFrame(np.frompyfunc(str.strip, 1, 1)(cells.to_numpy()), cells.index, dtype=object)
    else:
        cells = cells.apply(lambda column: column.str.strip())
    if (extra := cells[layout.width] != "").any():
        raise ValueError(f"line {extra.idxmax()} has {width} cells where the others have {layout.width}")
    cells = cells.loc[(cells != "").any(axis=1), : layout.width - 1]
    return cells, [place + layout.first_row + 1 for place in comments]


def _names_above_units(lines: list[str], layout: sniff.Layout) -> int | None:
    """The line just above the header, counted from 1, if it has a word for each column too."""
    if layout.header is None or layout.width < 2 or layout.first_row - 2 not in layout.skipped:
        return None
    words = [cell for cell in sniff.split(lines[layout.first_row - 2], layout.separator) if cell]
    return layout.first_row - 1 if len(words) == layout.width and not any(map(sniff.is_number, words)) else None


def _name_with_a_blank(lines: list[str], layout: sniff.Layout, first_line: int) -> str | None:
    """Two names that stand closer than the others, in a header that is not lined up with the first row."""
    header = next((line for line in lines[: layout.first_row] if line.split() == layout.header), "").expandtabs()
    pair = re.search(r"\S+ \S+", header)
    names, cells = (re.finditer(r"\S+", line) for line in (header, lines[first_line - 1].expandtabs()))
    is_lined_up = all(a.start() < b.end() and b.start() < a.end() for a, b in zip(names, cells, strict=False))
    return pair[0] if pair and "  " in header.strip() and not is_lined_up else None


def _check_blanks(cells: pd.DataFrame, lines: list[str], layout: sniff.Layout) -> None:
    if layout.separator == BLANKS:
        for line in cells.index[cells[layout.width - 1] == ""]:
            if len(sniff.split(lines[line - 1], layout.separator)) < layout.width:
                if layout.header and (cells[layout.width - 1] == "").all():
                    raise ValueError("the header has more names than any row has cells. Quote names that hold blanks")
                raise ValueError(
                    f"line {line} has fewer than {layout.width} cells, and blanks do not show which is missing. "
                    "Write NA there"
                )
