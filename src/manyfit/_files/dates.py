"""Dates with times, as loggers write them, as the seconds since the earliest."""

import re

import pandas as pd

ISO = "ISO8601"


def is_iso(cell: str) -> bool:
    return re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ]|$)", cell) is not None


def may_be_time(cell: str) -> bool:
    return re.match(r"[0-9]+(?::[0-9]|[./-]\w+[./-][0-9])", cell) is not None


def has_day(format: str) -> bool:
    return format == ISO or re.search("%[djcx]", format) is not None


def elapsed(cells: pd.Series, format: str) -> pd.Series:
    """NaN for what is not written in that format, which is `strptime`'s or ISO."""
    cells = cells.where(cells.str.contains("[0-9]"))  # pandas would read "now" and "today"
    try:
        moments = pd.to_datetime(cells, format=format, errors="coerce", utc=True)
    except (ValueError, re.error):
        raise ValueError(f'--time-format is {format!r}. Use each code once, as in "%d.%m.%Y %H:%M".') from None
    return (moments - moments.min()).dt.total_seconds()
