"""Which of a model's parameters belong to its peaks, and which to the ground beneath them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

SHAPES = {"gaussian": 0.0, "voigt": 0.5, "lorentzian": 1.0}  # the Lorentzian's share in each kind of peak
KNOWN = (*SHAPES, "exponential", "biexponential", "polynomial")


class Terms(NamedTuple):
    """Places among the model's parameters, of which the offset is the last."""

    peaks: tuple[tuple[str, int], ...]  # the kind, and the amplitude's place; the centre and the widths follow it
    decays: tuple[int, ...]  # the amplitude's; the rate follows it
    powers: tuple[int, ...]  # of the coefficients of x, x², …
    others: tuple[int, ...]
    is_ordered: bool

    @classmethod
    def of(cls, parts: Sequence[tuple[str | None, int]], is_ordered: bool) -> Terms:
        """From each part's ready-made name, and how many parameters it has beside an offset."""
        peaks, decays, others, powers, first = list[tuple[str, int]](), list[int](), list[int](), range(0), 0
        for kind, size in parts:
            places = range(first, first := first + size)
            if kind in SHAPES:
                peaks.append((kind, places[0]))
            elif kind == "polynomial":
                powers = max(powers, places, key=len)
            elif kind in KNOWN:
                decays += places[::2]
            else:
                others += places
        return cls(tuple(peaks), tuple(decays), tuple(powers), tuple(others), is_ordered)
