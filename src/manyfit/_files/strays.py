"""Rows that may not be data: a count, a header of numbers, notes, summaries, and the start of another table.

A row is left out only where the file proves what it is. Where it only looks so, the file is refused.
`cells` are stripped text, indexed by line number.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import sniff
from .dialect import MISSING
from .tables import Table

_MOST_ROWS_IN_A_REPORT = 10_000  # a longer table is not added up just to look for a total
_CORNERS = r"(?:well|sample|name|id|label|time|t|x|nm|wavelength|wavenumber|dose|conc\w*|year)s?(?:[ _(\[/].*)?|"
_SUMMARIES: dict[str, Callable[..., Any]] = {
    "totals?|subtotals?|sum|summe|gesamt|somme": np.sum,
    "mean|average|avg|mittelwert|moyenne": np.mean,
    "median": np.median,
}
_SPREADS: dict[str, Callable[..., Any]] = {  # these are also names of people, places and elements
    r"s\.?d|std?\.? ?(?:dev)?|standard deviation": functools.partial(np.std, ddof=1),
    "var|variance": functools.partial(np.var, ddof=1),
    "min|minimum": np.min,
    "max|maximum": np.max,
    "n|count": len,
    "se|sem|%? ?(?:cv|rsd) ?%?|range": lambda _: np.nan,
}


def _label(words: str) -> str:
    return rf"(?:grand )?(?:{words})\.?(?: ?\(.*\))?:?"


def _shape(label: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", label))


def _value(cell: str) -> float:
    """Good enough to compare rows by."""
    try:
        return float(cell.replace(",", ".").replace("−", "-")) if sniff.is_number(cell) else np.nan
    except ValueError:
        return np.nan


def has_count(cells: pd.DataFrame, is_short: bool) -> bool:
    """Whether a table without a header begins with the number of its rows. A short line lacks separators too."""
    first, rows, width = [cell for cell in cells.iloc[0] if cell], len(cells) - 1, cells.shape[1]
    line = cells.index[0]
    remedy = f"Pass --header 0 if it is data, and otherwise --lines {line + 1}:"
    if rows > 1 and width == 2 and sorted(first) == sorted([str(rows), "2"]):
        raise ValueError(f"line {line} could be data or the count of the rows and columns. {remedy}")
    if not rows or not all(map(str.isdecimal, first)) or (len(first) > 1 and first[1:] != [str(width)]):
        return False
    is_equal = first[0] == str(rows)
    if is_equal and len(first) < width and (is_short or (width > 2 and len(first) == 1)):
        return True
    if is_short and len(first) == 1 and not is_equal and any(cells.iloc[1, 1:]):
        raise ValueError(
            f"line {line} holds only {first[0]}, which is not the count of the {rows} rows below it. "
            f"Skip it with --lines {line + 1}: or, if it is data, write NA in its other cells"
        )
    if is_equal and rows > 1 and len(first) == 1 and not cells.iloc[1:, 0].str.isdecimal().any():
        raise ValueError(f"line {line} could be data or the count of the rows below it. {remedy}")
    return False


def header_of_numbers(cells: pd.DataFrame, header: Sequence[str] | None, is_expected: bool) -> int | None:
    """The line that has numbers for names, as in well,400,410, below no header or one that is more like a title."""
    top = cells.head(200)
    is_full = (2 * (top != "").sum(axis=1) > top.shape[1]).to_numpy()
    rows = top[is_full].to_numpy().tolist()
    if len(rows) < 2:
        return None
    values = np.array([list(map(_value, row)) for row in rows])
    line, is_number = int(top.index[is_full][0]), np.isfinite(values[0])
    names = [header[column] for column in top.columns[is_number] if header and column < len(header) and header[column]]
    if not is_number.any() or len(set(names)) > is_number.sum() // 2 or any(map(sniff.is_number, names)):
        return None
    steps, below = np.diff(values[:, is_number]), values[1:, is_number]
    is_ordered = (steps[0] > 0).all() or (steps.shape[1] > 1 and (steps[0] < 0).all())
    is_even = np.asarray(np.isclose(steps, steps[:, :1]).all(axis=1))
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    gap = np.maximum(low - values[0, is_number], values[0, is_number] - high)
    alone_even = is_ordered and steps.shape[1] > 1 and is_even[0] and not is_even[1:].any()
    alone_whole = (values[0, is_number] % 1 == 0).all() and (np.nan_to_num(below, posinf=0, neginf=0) % 1).any(1).all()
    far_off = len(below) > 1 and (gap > 10 * (high - low)).all()
    if is_number[0]:
        is_long = steps.shape[1] > 2 or rows[0] == ["0", "1", "2"]  # the names that pandas gives
        stands_out = alone_even or alone_whole if far_off else alone_even and alone_whole and is_long
        is_odd = steps.size and is_ordered and stands_out
    else:
        corner, *labels = (row[0] for row in rows)
        is_numbered = [any(map(str.isdigit, label)) for label in (corner, *labels)]
        if corner in labels and rows[0] not in rows[1:]:
            return None
        if is_numbered[0] and _shape(corner) in map(_shape, labels):
            return None
        is_word = re.fullmatch(_CORNERS, corner, re.IGNORECASE) and (len(corner) > 1 or is_ordered)
        stands_out = all(is_numbered[1:]) or alone_even or (steps.size and (far_off or alone_whole))
        is_odd = is_word or (is_ordered and (is_expected or stands_out))
        if is_odd and corner.lower() not in MISSING and all(map(sniff.is_number, labels)):
            return line  # text over a column of numbers
        if is_odd and is_expected:
            return line
    if is_odd and not is_expected:
        raise ValueError(
            f"line {line} could be a header of numbers or a row of data. "
            f"Pass --header {line} if it is the header, and --header 0 if it is data"
        )
    return None


def may_number_columns(cells: pd.DataFrame) -> bool:
    """Whether the first row is 0, 1, …, as pandas names columns. A curve may well begin at (0, 1) too."""
    is_numbering = len(cells) > 1 and cells.iloc[0].tolist() == list(map(str, range(cells.shape[1])))
    return is_numbering and (cells.shape[1] > 1 or not cells.iloc[1:1000, 0].str.isdecimal().any())


def notes_below(cells: pd.DataFrame, has_title: bool) -> list[int]:
    """The last rows, if they hold only text that is unlike the labels, and a gap or a title like them sets them off."""
    is_data = (cells.iloc[:, 1:] != "").any(axis=1).to_numpy()
    if is_data[-1] or not is_data.any():
        return []
    end = len(cells) - is_data[::-1].argmax()
    shapes = set(map(_shape, cells.iloc[:end, 0].tail(1000)))
    for place in range(end, len(cells)):
        text = cells.iloc[place, 0]
        is_set_off = has_title or cells.index[place] > cells.index[place - 1] + 1
        if is_set_off and _shape(text) not in shapes and not sniff.is_number(text):
            return cells.index[place:].tolist()
    return []


def _agreements(table: Table, row: int, rows: np.ndarray, statistic: Callable[..., Any]) -> Iterator[bool]:
    """For each number of a row, whether it is that statistic of the `rows`, to the digits that it has."""
    given, above = table.on_trial(np.arange(len(table)) == row), table.on_trial(rows)
    for name in table.names:
        try:
            if not (value := given.numbers(name)[0]) or np.isnan(value):
                continue
            values = above.numbers(name)
        except ValueError:  # a cell that is no number is reported if it is used
            continue
        values = values[np.isfinite(values)]
        digits = len(f"{value:.9f}".rstrip("0").partition(".")[2])
        if len(values) > 1:
            yield bool(np.isclose(statistic(values), value, 1e-9, 0.51 * 10.0**-digits))


def bare_summary(table: Table, cells: pd.DataFrame, lines: Sequence[str]) -> list[str]:
    """Notes on last rows that no label calls a summary, but a gap sets off or the rows above add up to."""

    def is_total(row: int, end: int) -> bool:
        found = _agreements(table, row, np.arange(len(table)) < end, np.sum)
        return next(found, False) and all(found)

    gaps = np.flatnonzero(np.diff(cells.index) > 1) + 1
    start = int(gaps[0]) if len(gaps) == 1 else 0
    is_apart = 0 < len(table) - start < min(start, 4) and not lines[table.line(start) - 2].strip(' \t,;|"')
    for row in range(start, len(table)) if is_apart else ():
        if is_total(row, start):
            raise ValueError(
                f"{table.source}, line {table.line(row)} holds the totals of the rows above, and looks like a "
                f"summary. Pass --lines :{table.line(start - 1)} to leave it out, "
                f"or --lines :{table.line(-1)} if it is data."
            )
    last = len(table) - 1
    if is_apart or (2 < last < _MOST_ROWS_IN_A_REPORT and is_total(last, last)):
        line, cause = (table.line(start), "stands apart") if is_apart else (table.line(last), "holds the totals")
        return [f"{table.source}: took line {line} for data, though it {cause}. --lines :{line - 1} leaves it out."]
    return []


def summaries(table: Table, cells: pd.DataFrame, is_grouped: bool) -> list[int]:
    """The last rows, if their labels name statistics and the rows above do give that total, mean or median."""
    statistics = _SUMMARIES | _SPREADS
    sure, possible = _label("|".join(_SUMMARIES)), _label("|".join(statistics))

    def agrees(row: int, label: str, rows: np.ndarray) -> bool:
        named = [words for words in statistics if re.search(rf"\b(?:{words})\b", label or "sum", re.IGNORECASE)]
        return bool(named) and any(_agreements(table, row, rows, statistics[named[0]]))

    def refuse(labels: pd.Series, row: int) -> None:
        raise ValueError(
            f"{table.source}, line {table.line(row)}: {labels.iloc[row]!r} looks like a summary, not data. "
            f"Choose the rows with --lines; if all are data, pass --lines :{table.line(-1)}."
        )

    places = np.arange(len(cells))
    for column, (_, labels) in enumerate(cells.items()):
        if column > 1 and sniff.is_number(labels.iloc[0]):
            continue
        is_sure = labels.str.fullmatch(sure, case=False).to_numpy()
        is_bare = labels.str.fullmatch(possible, case=False).to_numpy()
        is_named = labels.str.fullmatch(rf"{possible}(?: .+)?|.+ (?:sub)?total", case=False).to_numpy().copy()
        is_named[-1] |= column == 0 and not labels.iloc[-1] and not sniff.is_number(labels.iloc[0])
        if not is_named.any():
            continue
        is_last = np.logical_and.accumulate((is_named & ~labels.duplicated(keep=False).to_numpy())[::-1])[::-1]
        proven = [row for row in places[is_last] if agrees(row, labels.iloc[row], ~is_named)]
        is_proven = is_sure[proven].any()
        if not is_proven and (proven or (column < 2 and (is_sure[is_last].any() or is_bare[is_last].sum() > 2))):
            refuse(labels, places[is_last][0])
        is_total = is_sure | labels.str.lower().str.endswith(" total").to_numpy()
        for row in () if is_grouped else places[is_total & ~is_last][:1]:
            if any(agrees(row, labels.iloc[row], rows) for rows in (~is_named & (places < row), ~is_named)):
                refuse(labels, row)
        if is_proven:
            return cells.index[is_last].tolist()
    return []


def check_records(lines: Sequence[str], width: int) -> None:
    """Raises ValueError if JCAMP-DX's records above the rows say that these are not plain points."""
    for number, line in enumerate(lines, 1):
        name, _, value = line.partition("$$")[0].strip().upper().partition("=")  # $$ begins a comment
        is_factor = re.fullmatch(r"##\s*[XYRI]?[ _-]?FACTOR\s*", name)
        is_scaled = is_factor and any(_value(each) != 1 for each in re.split(r",\s+|\s+", value.strip()) if each)
        if is_scaled or (name.startswith("##") and "++(" in value and width > 2):
            raise ValueError(
                f"line {number}, {line.strip()[:60]}, says that the numbers are {'scaled' if is_scaled else 'packed'}, "
                "and JCAMP-DX is not decoded here. Export the points as CSV"
            )


def check_one_block(cells: pd.DataFrame, lines: Sequence[str], header: Sequence[str] | None, is_grouped: bool) -> None:
    """Raises ValueError where another table begins. Labels that group the rows keep the tables apart themselves."""

    def keys(start: int, end: int) -> set[str]:
        """How the comments between two lines begin."""
        found = (re.match(r"\s*(#+\s*[^\W\d]+)", line) for line in lines[start : end - 1])
        return {each[1].upper() for each in found if each}

    numbers, first = cells.index.to_numpy(), cells.iloc[:, 0]
    starts = []
    if header is not None and any(map(sniff.is_number, header)):
        starts += [line for line in numbers[first == header[0]] if cells.loc[line].tolist()[: len(header)] == header]
    above = keys(0, numbers[0])
    for row in () if is_grouped else np.flatnonzero(np.diff(numbers) > 1)[:100] + 1:
        between = keys(numbers[row - 1], numbers[row])
        last_but_one, last, following = (_value(first.iloc[max(0, row + k)]) for k in (-2, -1, 0))
        turns_back = (last - last_but_one) * (following - last) < 0
        repeats = row > 1 and turns_back and first.iloc[:2].tolist() == first.iloc[row : row + 2].tolist()
        is_labelled = repeats and cells.shape[1] > 2 and (cells.iloc[:row].nunique() == 1).any()
        if between & {"##TITLE", "##END"} or (turns_back and between & above) or (repeats and not is_labelled):
            starts.append(numbers[row])
    if starts:
        end = numbers[numbers < min(starts)].max(initial=1)
        raise ValueError(
            f"it holds several blocks, and another begins at line {min(starts)}. "
            f"Choose one, as with --lines :{end}, or pool them with --lines :{numbers[-1]}"
        )
