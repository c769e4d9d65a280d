"""Working out how a text table was saved: its separator, and where its header stands."""

import contextlib
import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from . import units
from .clocks import is_clock
from .dialect import BLANKS, FAULTS, MISSING, Dialect

COMMENT_MARKS = ("#", "!")
_SEPARATORS = ("\t", ";", "|", ",", BLANKS)
_NUMBER = re.compile(
    r"[-+−－]?(\d+([.,．'’\u00a0\u202f]\d+)*\.?|[.,]\d+)([eE][-+−]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE
)
_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(\d\d)?|\d{4}\.\d\d?\.\d\d?")
_SPACED = re.compile(r"[-+−]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")  # blanks between thousands
_PADDED = re.compile(r'("[^"]*"|[^\t;,]*)([\t;,])\2*')  # one cell, as a spreadsheet saves a title or a note
_SHEET_ERROR = re.compile(r"\s*#(N/A|[A-Z/0]+[!?])")
_PLAIN_COMMENT = re.compile(r"\s*[#!](\s|[#!]|$)")
_RECORD = re.compile(r"\s*##[^,;\t=]*=")  # of JCAMP-DX
_SAMPLE_LINES = 400


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None
    width: int
    first_row: int  # counted from 0, like every line here
    skipped: list[int]  # lines above it that are neither empty, comments nor the header
    units: int | None = None  # the line between the header and the rows


def split(line: str, separator: str) -> list[str]:
    text = line.strip().replace("\t", " ") if separator == BLANKS else line
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None and not _DATE.fullmatch(cell)


def is_value(cell: str) -> bool:
    """A number, also with blanks between its thousands."""
    return is_number(cell) or _SPACED.fullmatch(cell) is not None


def is_comment(line: str, separator: str, width: int) -> bool:
    """A line that begins with # or ! is a comment, unless it reads as a row whose first cell is a label such as #7."""
    if not line.lstrip().startswith(COMMENT_MARKS) or _SHEET_ERROR.match(line):
        return False
    first, *rest = split(line, separator)
    is_label = len(first) > 1 and not first[1].isspace() and (first[1:].isdigit() or not is_number(first[1:]))
    return bool(_RECORD.match(line)) or not (is_label and len(rest) + 1 == width and any(map(is_number, rest)))


def _used(cells: list[str]) -> int:
    """How many cells there are, up to the last that holds something."""
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _separator(lines: Sequence[str], decimal: str | None) -> str:
    """The one that splits most lines, and into the largest share of numbers, unless it cuts another's cells apart."""
    lines = [line for line in lines if not (padded := _PADDED.fullmatch(line)) or is_number(padded[1])] or lines

    def merit(separator: str) -> tuple[bool, float]:
        rows = [split(line, separator) for line in lines[-max(1, len(lines) * 2 // 3) :]]
        cells = [cell for row in rows for cell in row if cell]
        splits = 2 * sum(len(row) > 1 for row in rows) >= len(rows)
        return splits, sum(map(is_value, cells)) / max(1, len(cells))

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    if decimal == "," and not any('"' in line for line in lines[-len(lines) // 2 :]):
        merits[","] = False, -1.0
    best = max(merits, key=merits.__getitem__)
    may_be_decimal = best == "," and decimal != "." and not re.search(r",\S*,", lines[-1])
    if may_be_decimal and all(merits[BLANKS]) and _header_has_only(BLANKS, ",", lines):
        best = BLANKS
    stronger = [each for each in _SEPARATORS[: _SEPARATORS.index(best)] if all(merits[each])]
    return next((each for each in stronger if _lies_in_cells(best, each, lines)), best)


def _cells(line: str, separator: str) -> list[str]:
    return [cell for cell in split(line, separator) if cell]


def _header_and_rows(lines: Sequence[str], separator: str) -> tuple[str, list[str]]:
    """The lines that it splits into cells with numbers, after the line above them or, at the top, the first of them."""
    rows = [_cells(line, separator) for line in lines]
    data = [place for place, row in enumerate(rows) if len(row) > 1 and any(map(is_value, row))]
    while len(data) > 2 and data[0] + 1 != data[1]:  # a setting above the table
        del data[0]
    return lines[max(0, data[0] - 1) if data else 0], [lines[place] for place in data]


def _header_has_only(separator: str, rival: str, lines: Sequence[str]) -> bool:
    header, rows = _header_and_rows(lines, rival)
    widths = {len(split(line, separator)) for line in (header, *rows)}
    return len(widths) == 1 and len(_cells(header, rival)) < 2 and not any(map(is_number, split(header, separator)))


def _lies_in_cells(weak: str, strong: str, lines: Sequence[str]) -> bool:
    """Whether `weak` is part of the cells that `strong` separates, as the blank of "well 1" is between tabs."""
    header, rows = _header_and_rows(lines, strong)
    if not rows or _header_has_only(weak, strong, lines):
        return False
    if weak != BLANKS and not any(strong in cell for cell in split(rows[-1], weak)):
        return False  # `strong` only pads
    if strong == ",":  # between digits it may be a decimal mark
        return len(split(header, strong)) == len(split(rows[0], strong)) and bool(re.search(r"\D,|,\D", header))
    parts = [split(cell, weak) for line in rows for cell in split(line, strong) if not is_value(cell)]
    joined = [part for cell in parts if len(cell) > 1 for part in cell]
    table = [header] * (strong in header) + rows
    if strong in header and header != rows[0] and all(map(str.isdecimal, joined)):
        return True  # labels such as "1 2"
    is_mixed = joined and all(map(is_number, joined)) and len({len(split(line, weak)) for line in table}) == 1
    return not is_mixed  # or else both separate numbers


def _sample(lines: Sequence[str]) -> dict[int, str]:
    """The first lines that hold something, by number. Of a long block of comments at the top, only its end counts."""
    filled = ((number, line) for number, line in enumerate(lines) if line.strip())
    comments: deque[tuple[int, str]] = deque(maxlen=_SAMPLE_LINES)
    for number, line in filled:
        if not _PLAIN_COMMENT.match(line):
            return dict([*comments, (number, line), *itertools.islice(filled, _SAMPLE_LINES)])
        comments.append((number, line))
    return dict(comments)


def _join_wrapped(sample: dict[int, str], lines: Sequence[str], separator: str) -> dict[int, int]:
    """Makes one line of those that a quoted cell spans, as a wrapped name does. Returns the line after each."""
    ends = {}
    for number in list(sample):
        if '"' in sample.get(number, "") and not _PLAIN_COMMENT.match(sample[number]):
            rest = map(lines.__getitem__, range(number, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            with contextlib.suppress(csv.Error):  # the quote is a stray one
                next(reader)
                ends[number] = number + reader.line_num
                sample[number] = " ".join(lines[number : ends[number]])
                for later in range(number + 1, ends[number]):
                    sample.pop(later, None)
    return ends


def find_layout(lines: Sequence[str], dialect: Dialect) -> Layout:
    """Raises ValueError if there is no table, or if it can be read in two ways."""
    sample = _sample(lines)
    stated = re.fullmatch(r'"?sep=(.)"?', lines[0]) if lines else None  # Excel's own hint
    if stated:
        del sample[0]
    plain = [line for line in sample.values() if not line.lstrip().startswith(COMMENT_MARKS)] or list(sample.values())
    if not plain:
        raise ValueError("it is empty")
    separator = dialect.separator or (stated[1] if stated else _separator(plain, dialect.decimal))
    ends = _join_wrapped(sample, lines, separator)
    rows = {number: cells for number, line in sample.items() if _used(cells := split(line, separator))}
    if not rows:
        raise ValueError("it is empty")
    body = [cells for number, cells in rows.items() if not _PLAIN_COMMENT.match(sample[number])] or list(rows.values())
    body = body[len(body) // 3 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    comments = {number: sample[number] for number in rows if is_comment(sample[number], separator, width)}
    typed, top = rows, min(rows)
    missing = (dialect.missing_words | FAULTS) - MISSING
    rows = {
        number: ["NA" if number > top and cell.lower() in missing and not is_number(cell) else cell for cell in cells]
        for number, cells in rows.items()
        if number not in comments
    }
    if not rows:
        raise ValueError("it holds only comments")
    used = Counter(map(_used, body)).most_common(1)[0][0]
    full = {number: cells for number, cells in rows.items() if len(cells) >= used}
    if dialect.header is None:
        place = _header_line(full, used) if full else None
    elif (place := dialect.header - 1 if dialect.header else None) is not None and place not in typed:
        raise ValueError(f"--header names line {dialect.header}, which is empty")
    if place is not None:
        skipped = [number for number in rows if number < place]
        below = _units_line(rows, place)
        last, names = below or place, _names(typed[place], width, separator)
        if dialect.header and separator == BLANKS and len(names) != width:
            raise ValueError(
                f"line {dialect.header} has {len(names)} names, but the rows have {width} cells. "
                f"Pass --separator, or --header 0 --lines {dialect.header + 1}: to number the columns"
            )
        return Layout(separator, names, max(width, len(names)), ends.get(last, last + 1), skipped, below)

    first = next((number for number, cells in rows.items() if is_number(cells[0]) or number in full), 0)
    skipped = [number for number in rows if number < first]
    is_open = separator == "," and not (dialect.separator or dialect.decimal)
    if is_open and width == 2 and skipped and all(cell.isdigit() for row in body for cell in row[1:]):
        raise ValueError(
            f"line {skipped[-1] + 1} names one column, but the rows have two. "
            "Pass --decimal comma if the commas are decimal, and otherwise --separator comma"
        )
    above = [split(line.lstrip("#! \t"), separator) for number, line in comments.items() if number < first]
    is_named = above and len(above[-1]) == width and not any(map(is_number, above[-1]))  # as numpy.savetxt writes it
    return Layout(separator, above[-1] if is_named and dialect.header is None else None, width, first, skipped)


def _names(cells: list[str], width: int, separator: str) -> list[str]:
    """A header's cells, less what only introduces them, such as the % or the Data: before the names."""
    has_lead = separator == BLANKS and len(cells) == width + 1 and re.fullmatch(r"\W+|.*:", cells[0])
    return cells[1:] if has_lead else [cells[0].removeprefix("!"), *cells[1:]]


def header_above(lines: Sequence[str], layout: Layout, dialect: Dialect) -> int | None:
    """The names of rows that begin in the middle of a table: the nearest line above that is no row, if it fits."""
    missing = (dialect.missing_words | FAULTS) - {""}
    filled = (number for number in reversed(range(layout.first_row)) if lines[number].strip(' \t,;|"'))
    for number in filled:
        cells = split(lines[number], layout.separator)
        if len(_names(cells, layout.width, layout.separator)) != layout.width:
            return None
        if not any(is_number(cell) or cell.lower() in missing for cell in cells):
            above = split(lines[number - 1], layout.separator) if number else []
            is_units = units.belong_to(cells, above) or (units.are_bracketed(cells) and len(above) == len(cells))
            return number - is_units if 2 * sum(map(bool, cells)) >= _used(cells) > (layout.width > 1) else None
    return None


def rows_of_numbers(lines: Sequence[str]) -> tuple[int, int]:
    """The first and last of the longest run of lines that are mostly numbers, counted from 1; zeros without one."""

    def is_row(line: str) -> bool:
        cells = re.findall(r'[^\s,;|"]+', line[:200])
        return 2 * sum(is_number(cell) or is_clock(cell) for cell in cells) >= max(1, len(cells))

    runs = (list(run) for found, run in itertools.groupby(range(len(lines)), lambda k: is_row(lines[k])) if found)
    longest = max(runs, key=len, default=[-1])
    return longest[0] + 1, longest[-1] + 1


def _units_line(rows: dict[int, list[str]], header: int) -> int | None:
    below = [number for number in rows if number > header][:2]
    if len(below) < 2 or any(map(is_number, rows[below[0]])):
        return None
    cells, under = (rows[number] for number in below)
    over_numbers = [cell for cell, value in zip(cells, under, strict=False) if cell and is_number(value)]
    return below[0] if units.are_units(cells, over_numbers) else None


def _header_line(rows: dict[int, list[str]], width: int) -> int | None:
    """The last line of names above the data, or else a first line with text over a column of numbers."""
    names: list[int] = []
    numeric_lines = 0
    for number, cells in rows.items():
        if any(map(is_number, cells)) or is_clock(cells[0]):
            numeric_lines += 1
            if names or numeric_lines > 2:
                break
        elif names and any(cell.lower() in MISSING for cell in cells[1 : len(rows[names[-1]])] if cell):
            continue  # a row whose numbers are all missing
        elif 2 * sum(cell.lower() not in MISSING for cell in cells) > width - (not cells[0]):
            names.append(number)
    if not numeric_lines:
        return next(iter(rows))
    if names:
        below = rows[names[-1]]
        if units.belong_to(below, rows.get(names[-1] - 1, [])):
            return names[-1] - 1
        is_units = len(names) > 1 and (units.are_bracketed(below) or len(set(below)) < len(set(rows[names[-2]])))
        return names[-2] if is_units else names[-1]
    (number, first), *rest = rows.items()
    for column, cell in enumerate(first):
        under = [row[column] for _, row in rest if column < len(row) and row[column].lower() not in MISSING]
        if cell.lower() not in MISSING and not is_number(cell) and under and all(map(is_number, under)):
            return number
    return None
