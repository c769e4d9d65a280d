"""A table that was read. Cells stay text until a command asks for a column as numbers or as labels."""

from __future__ import annotations

import contextlib
import copy
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from . import clocks, dates, sniff
from .dialect import FAULTS, Dialect
from .sources import listed

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"  # thousands, with the two marks left open
_OPEN = r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # with three decimals, or thousands
_PLAIN = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")
_UNSEEN = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")  # spaces that no one can tell from a blank, or see


@dataclass(eq=False)
class Table:
    """`names` are the header's, or "1", "2", … without one. `notes` tell the user what was left out.

    Columns of one name get their numbers added to it; `typed_names` has what the header says for each.
    A file that stores numbers as such has no `separator`, and may have columns that are not text.
    """

    source: str
    names: list[str]
    _cells: pd.DataFrame  # indexed by line number
    _separator: str | None
    notes: list[str]
    has_header: bool
    _dialect: Dialect

    def __post_init__(self) -> None:
        self.tell: Callable[[str], None] = self.notes.append  # takes the doubts that arise when a column is used
        self._all_cells = self._cells  # how numbers are written is judged by all the rows, also in a part of them
        self._checked: set[str] = set()
        typed = _places(self.names)
        self._twins = {name: places for name, places in typed.items() if len(places) > 1}
        unique = [f"{name} (column {k + 1})" if name in self._twins else name for k, name in enumerate(self.names)]
        self.typed_names = dict(zip(unique, self.names, strict=True))
        self.names, self._places = unique, _places(unique) | self._twins
        self._missing = self._dialect.missing_words

    def __len__(self) -> int:
        return len(self._cells)

    def line(self, row: int) -> int:
        return int(self._cells.index[row])

    def only(self, rows: np.ndarray) -> Table:
        part = copy.copy(self)
        part._cells, part._decimal_mark = self._cells[rows], self._decimal_mark
        return part

    def on_trial(self, rows: np.ndarray) -> Table:
        """Like `only`, but its doubts are kept for when a column is really used."""
        part = self.only(rows)
        part.tell, part._checked = lambda _: None, set()
        return part

    def header_numbers(self, names: Sequence[str]) -> np.ndarray:
        """Columns' names, read as the cells below them are."""
        cells = pd.DataFrame(
            [self.typed_names[name] for name in names], index=[self.line(0) - 1] * len(names), dtype=str
        )
        header = Table(self.source, ["x"], cells, self._separator, [], True, self._dialect._replace(missing=()))
        header.tell = self.tell
        header._decimal_mark = self._decimal_mark or header._decimal_mark
        header._proven_mark = self._proven_mark or header._proven_mark
        return header.numbers("x")

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs from it in case or padding alone."""
        name = unicodedata.normalize("NFC", name)
        matches = self._places.get(name) or self._loose_places.get(_loosely(name), [])
        if len(matches) > 1:
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {name!r}. Rename all but one, or choose one by its "
                f"number: {listed([place + 1 for place in matches])}."
            )
        return self.names[matches[0]] if matches else None

    def column(self, name: str, option: str = "") -> str:
        """Like `find`, but a number counts columns from 1, and a missing column is an error."""
        found = self.find(name)
        if found is None and name.isdecimal() and 0 < int(name) <= len(self.names):
            found = self.find(self.names[int(name) - 1])
        if found is None:
            raise ValueError(
                f"{option}{option and ': '}{self.source} has no column {name!r}. Its columns are {listed(self.names)}. "
                "If its names stand in another line, pass --header."
            )
        return found

    def others(self, taken: Iterable[str | None]) -> list[str]:
        left_out = set(taken)
        return [name for name in self.names if name not in left_out]

    def numeric_names(self) -> list[str]:
        """The columns that mostly hold numbers. A stray word among them is for `numbers` to report."""
        names = []
        for place, name in enumerate(self.names):
            column = self._cells[place]
            if is_numeric(column):
                names.append(name)
                continue
            cells = [cell for cell in column.array[:1000].tolist() if cell.lower() not in self._missing]
            cells = cells or column[~column.str.lower().isin(self._missing)].head(1000).tolist()
            numbers = list(filter(sniff.is_value, cells))
            if len(numbers) < len(cells):  # among words, 007 is a label
                numbers = [cell for cell in numbers if not re.fullmatch("0[0-9]+", cell)]
            if numbers and 2 * len(numbers) >= sum(cell.lower() not in FAULTS for cell in cells):
                names.append(name)
        return names

    def clock_names(self) -> list[str]:
        """The columns that begin with a clock time. They are numbers only where they are asked for by name."""
        return [name for place, name in enumerate(self.names) if self._holds_clocks(self._cells[place])]

    def labels(self, name: str) -> np.ndarray:
        """As typed, so that 007 and NA stay what they are. An empty cell is an error."""
        cells = self._cells[self._places[name][0]]
        cells = as_text(cells) if is_numeric(cells) else cells
        self._refuse(cells, cells == "", name, "is empty, but every row needs a label")
        if cells.str.contains("[\u00a0\u202f\u200b\ufeff]").any():  # labels that look the same are the same
            cells = cells.groupby(cells.str.translate(_UNSEEN)).transform("first")
        return cells.to_numpy(object)

    def numbers(self, name: str) -> np.ndarray:
        """Float64, with NaN for an empty cell or a word for one, such as NA. Clock times become seconds."""
        values = self._numbers(name)
        return np.where(np.isin(values, self._fill_values), np.nan, values) if self._fill_values else values

    def numbers_or_times(self, name: str, format: str | None) -> np.ndarray:
        """Also dates, and times in `strptime`'s format, as the seconds since the earliest in the whole column."""
        place = self._places[name][0]
        typed, first = self._cells[place], self._first_text(self._cells[place])
        is_stated = format and first and dates.elapsed(pd.Series([first]), format).notna().all()
        if not is_stated and (sniff.is_value(first) or clocks.is_clock(first) or not dates.may_be_time(first)):
            return self.numbers(name)
        if not (format or dates.is_iso(first)):
            problem = 'needs a --time-format, such as "%d.%m.%Y %H:%M" or "%I:%M:%S %p"'
            if re.fullmatch(clocks.SHORT_CLOCK, first):
                problem = (
                    "could be hours and minutes, or minutes and seconds. Pass --time-format %H:%M, %M:%S or %M:%S.%f"
                )
            self._refuse(typed, typed == first, name, problem)
        every = dates.elapsed(self._all_cells[place], format or dates.ISO)
        seconds = every[typed.index]
        problem = f"is not a time like {format or first!r}"
        self._refuse(typed, seconds.isna() & ~typed.str.lower().isin(self._missing), name, problem, True)
        if not dates.has_day(format or dates.ISO):
            problem = "lies before the time above it, as if the clock had come round. Choose one run with --lines"
            self._refuse(typed, pd.Series(clocks.falls_back(seconds.to_numpy())), name, problem)
        if name not in self._checked:
            earliest = self._all_cells[place][every.idxmin()]
            self.tell(f"{self.source}, column {name!r}: read the times as seconds since {earliest}.")
            self._checked.add(name)
        return seconds.to_numpy(float)

    def _first_text(self, cells: pd.Series) -> str:
        filled = () if is_numeric(cells) else (cell for cell in cells.array if cell.lower() not in self._missing)
        return next(iter(filled), "")

    def _holds_clocks(self, cells: pd.Series) -> bool:
        return clocks.is_clock(self._first_text(cells))

    def _seconds(self, typed: pd.Series, name: str) -> np.ndarray:
        is_missing = typed.str.lower().isin(self._missing)
        seconds = np.where(is_missing, np.nan, clocks.as_seconds(typed))
        self._refuse(typed, np.isnan(seconds) & ~is_missing, name, "is not a clock time like those above it", True)
        problem = "seems to lie on the next day. Write the hours on from 24, or choose one day with --lines"
        self._refuse(typed, pd.Series(clocks.passes_midnight(seconds)), name, problem)
        if name not in self._checked:
            self.tell(f"{self.source}, column {name!r}: read the clock times as seconds.")
            if end := clocks.padding_begins(seconds):
                self.tell(
                    f"{self.source}: took the rows from line {self.line(end)} on for data, though their time is zero "
                    f"again, as after a run that was stopped. --lines :{self.line(end - 1)} leaves them out."
                )
            self._checked.add(name)
        return seconds

    def _numbers(self, name: str) -> np.ndarray:
        typed = self._cells[self._places[name][0]]
        if is_numeric(typed):
            is_short = self._fill_values and typed.dtype == np.float32  # whose -999.9 is not float64's
            return (typed.mask(typed.isin(np.array(self._fill_values, np.float32))) if is_short else typed).to_numpy(
                float
            )
        if self._holds_clocks(typed):
            return self._seconds(typed, name)
        if self._dialect.missing:
            typed = typed.mask(typed.str.lower().isin(self._missing), "")
        self._check_thousands(name)
        if self._decimal_mark != "," and "_" not in "".join(plain := typed.to_numpy(object)):
            with contextlib.suppress(ValueError):
                return plain.astype(float)
            with contextlib.suppress(ValueError):
                return np.where(typed.str.lower().isin(self._missing), "nan", plain).astype(float)
        cells = typed.mask(typed.str.lower().isin(self._missing), "nan")
        cells = cells.str.translate(_PLAIN).str.replace("(\\d)['’ \u00a0\u202f](\\d{3})\\b", r"\1\2", regex=True)
        if self._decimal_mark is None:
            is_open = cells.str.fullmatch(_GROUPED.format(",", r"\.")) & ~cells.str.contains(".", regex=False)
            self._refuse(typed, is_open, name, "could hold a decimal comma or thousands. Pass --decimal comma or point")
        decimal, thousands = (",", ".") if self._decimal_mark == "," else (".", ",")
        is_grouped = cells.str.fullmatch(_GROUPED.format(re.escape(thousands), re.escape(decimal)))
        cells = cells.mask(is_grouped, cells.str.replace(thousands, "", regex=False))
        mixed = cells.str.contains(thousands, regex=False) & cells.map(sniff.is_number)
        remedy = "Store it as a number, or name its mark with --decimal"
        problem = f"has a {thousands!r}, but the table's decimal mark is {decimal!r}. Use one, or pass --decimal"
        self._refuse(typed, mixed, name, problem if self._separator else f"is stored as text. {remedy}")
        cells = cells.str.replace(decimal, ".", regex=False)
        is_number = cells.str.fullmatch(
            r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?|nan)", case=False
        )
        if not is_number.all():
            problem = "could be hours and minutes, or minutes and seconds. Write it as h:mm:ss"
            self._refuse(typed, typed.str.fullmatch(clocks.SHORT_CLOCK), name, problem)
            self._refuse(typed, ~is_number, name, "is not a number", True)
        return cells.to_numpy(object).astype(float)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        return np.column_stack([self.numbers(name) for name in names])

    def _check_thousands(self, name: str) -> None:
        """1.200 below 800 is hardly 1.2. Where only the look of a column says so, it is read as it stands."""
        if self._proven_mark or name in self._checked:
            return
        mark, cells = self._decimal_mark or ".", self._all_cells[self._places[name][0]]
        marked = cells[cells.str.contains(mark, regex=False)]
        if len(marked) and marked.str.fullmatch(_OPEN).all():
            whole = cells[cells.str.fullmatch("[-+]?[0-9]+")].astype(float).abs().to_numpy().max(initial=0)
            least = marked.str.extract("([0-9]+)")[0].astype(float).min()
            is_padded = 0 < whole < 1000 and marked.str.endswith("0").any()  # decimals would pad the others too
            is_far = 1000**0.5 * least < whole < 1000  # nearer to the whole numbers as thousands than as decimals
            is_foreign = self._separator == ";" and mark == "." and whole < 1000  # semicolons go with decimal commas
            if is_far and (is_padded or self._separator == ";"):
                problem = f"could hold a decimal {mark!r} or thousands. Pass --decimal point or comma"
                self._refuse(marked, marked != "", name, problem)
            if self._separator and (is_padded or is_far or is_foreign):
                self.tell(
                    f"{self.source}, line {marked.index[0]}, column {name!r}: took the {mark!r} of {marked.iloc[0]} "
                    "for a decimal mark. If it stands between thousands, name the other mark with --decimal."
                )
        self._checked.add(name)

    @functools.cached_property
    def _fill_values(self) -> list[float]:
        """The numbers of --missing, since -999 is also written -999.00."""
        plain = (word.translate(_PLAIN).replace(",", ".") for word in self._dialect.missing if sniff.is_number(word))
        return pd.to_numeric(pd.Series(plain, dtype=object), errors="coerce").tolist()

    @functools.cached_property
    def _loose_places(self) -> dict[str, list[int]]:
        return _places(_loosely(self.typed_names[name]) for name in self.names)

    @functools.cached_property
    def _sample(self) -> list[str]:
        """Numbers from all over a text file."""
        cells = self._all_cells.iloc[:: max(1, self._all_cells.size // 20_000)].to_numpy().ravel()
        return list(filter(sniff.is_value, cells)) if self._separator else []

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        is_comma = self._separator == ";" and any("," in cell for cell in self._sample)
        return self._proven_mark or ("," if is_comma else None)

    @functools.cached_property
    def _proven_mark(self) -> str | None:
        """By the numbers that can be read in only one way; None if there is none."""
        if self._dialect.decimal:
            return self._dialect.decimal
        votes = {".": 0, ",": 0}
        for cell in self._sample:
            if marks := [mark for mark in cell if mark in ".,"]:
                if marks.count(marks[-1]) > 1:  # only thousands repeat
                    votes["." if marks[-1] == "," else ","] += not re.search(r"[.,]\d{1,2}[.,]", cell)  # nor a date
                elif len(marks) > 1 or not re.fullmatch(_OPEN, cell):
                    votes[marks[-1]] += 1
        return max(votes, key=votes.__getitem__) if any(votes.values()) else None

    def _refuse(self, cells: pd.Series, is_bad: pd.Series, name: str, problem: str, is_word: bool = False) -> None:
        if is_bad.any():
            line, cell = next(cells[is_bad.to_numpy(bool)].items())
            if is_word:
                problem += f". Correct it, pass --missing {cell if cell.isalpha() and len(cell) < 20 else 'WORD'} "
                problem += "if it means no value, or choose the rows with --lines"
                problem += f" {line + 1}: (if this line holds units)" * bool(line == self._all_cells.index[0])
            raise ValueError(f"{self.source}, line {line}, column {name!r}: {cell[:60]!r} {problem}.")


def _places(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    return places


def _loosely(name: str) -> str:
    return name.translate(_UNSEEN).strip().casefold()


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def as_text(column: pd.Series) -> pd.Series:
    return column.astype(str).where(column.notna(), "").str.normalize("NFC")
