"""Clock times and durations, such as 0:10:00, as seconds."""

import re

import numpy as np
import pandas as pd

CLOCK = r"(-?)([0-9]+):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)"
SHORT_CLOCK = r"[0-9]+:[0-5][0-9](?:[.,][0-9]+)?"  # hours and minutes, or minutes and seconds
_DAY = 86_400


def is_clock(cell: str) -> bool:
    return re.fullmatch(CLOCK, cell) is not None


def as_clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * abs(seconds)), 60_000)
    fraction = f".{milliseconds % 1000:03}".removesuffix(".000")
    return f"{'-' * (seconds < 0)}{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{fraction}"


def as_seconds(cells: pd.Series) -> np.ndarray:
    """NaN for what is not a clock time."""
    parts = cells.str.replace(",", ".", regex=False).str.extract(f"^{CLOCK}$")
    return np.where(parts[0] == "-", -1, 1) * (parts[[1, 2, 3]].astype(float).to_numpy() @ (3600, 60, 1))


def falls_back(seconds: np.ndarray, least: float = 0) -> np.ndarray:
    """Where times fall back by over `least` seconds, other than to start again as they first did."""
    known, is_back = np.flatnonzero(np.isfinite(seconds)), np.zeros(len(seconds), bool)
    times = seconds[known]
    is_back[known[1:]] = (np.diff(times) < -least) & (times[1:] != times[:1])
    return is_back


def passes_midnight(seconds: np.ndarray) -> np.ndarray:
    """Where times of day that mostly rise fall back by most of a day."""
    times = seconds[np.isfinite(seconds)]
    steps = np.diff(times)
    return falls_back(seconds, _DAY / 2) & ((times < _DAY).all() and (steps > 0).sum() >= (steps < 0).sum())


def padding_begins(seconds: np.ndarray) -> int | None:
    """The first of the zeros that follow rising times to the end."""
    times = np.trim_zeros(seconds, "b")
    return len(times) if 1 < len(times) < len(seconds) and (np.diff(times) > 0).all() else None
