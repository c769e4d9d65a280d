"""Cubics through points that depend on parameters: the slopes at the knots, and the B-spline that they give."""

from typing import Any

import numpy as np

from ..loops import scan
from ..stand_ins import Recorder, stored

ENDS = (None, "not-a-knot", "natural", "clamped")


def _end(kind: str | None, h: Any, m: Any) -> tuple[Any, Any, Any]:
    """The factors of the last slope and of its neighbour, and their sum. The widths and secants count from that end."""
    if kind in ("natural", "clamped"):
        return (2.0, 1.0, 3 * m[0]) if kind == "natural" else (1.0, 0.0, 0.0)
    both = h[0] + h[1]
    return h[1], both, ((h[0] + 2 * both) * h[1] * m[0] + h[0] * h[0] * m[1]) / both


def smooth_slopes(r: Recorder, x: Any, y: Any, kind: str | None) -> Any:
    """With which the second derivative has no jump, by Thomas's algorithm."""
    h = np.diff(x)
    m = stored(np.diff(y) / h)
    first, last = _end(kind, h, m), _end(kind, h[::-1], m[::-1])
    lower, upper = np.hstack([0.0, h[1:], last[1]]), np.hstack([first[1], h[:-1], 0.0])
    diagonal = np.hstack([first[0], 2 * (h[:-1] + h[1:]), last[0]])
    sums = np.hstack([first[2], 3 * (h[1:] * m[:-1] + h[:-1] * m[1:]), last[2]])

    def eliminate(i: Any, share: Any, rest: Any) -> tuple[list[Any], list[Any]]:
        inverse = 1 / (diagonal[i] - lower[i] * share)
        return (new := [upper[i] * inverse, (sums[i] - lower[i] * rest) * inverse]), new

    shares, rests = (each[::-1] for each in scan(r, len(x), [0.0, 0.0], eliminate)[1])
    return scan(r, len(x), [0.0], lambda i, slope: ([new := rests[i] - shares[i] * slope], [new]))[1][0][::-1]


def monotone_slopes(x: Any, y: Any) -> Any:
    """Fritsch and Butland's harmonic means, as in `PchipInterpolator`."""

    def end(h: Any, m: Any) -> Any:
        slope = ((2 * h[0] + h[1]) * m[0] - h[0] * m[1]) / (h[0] + h[1])
        overshoots = (np.sign(m[0]) != np.sign(m[1])) & (abs(slope) > 3 * abs(m[0]))
        return np.where(np.sign(slope) != np.sign(m[0]), 0.0, np.where(overshoots, 3 * m[0], slope))

    h = np.diff(x)
    m, left, right = np.diff(y) / h, 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    inner = np.where(m[:-1] * m[1:] > 0, (left + right) * m[:-1] * m[1:] / (left * m[1:] + right * m[:-1]), 0.0)
    return np.hstack([end(h, m), inner, end(h[::-1], m[::-1])])


def hermite(x: Any, y: Any, slopes: Any) -> tuple[Any, Any]:
    """The knots, which are double, and the coefficients."""
    thirds = np.pad(np.diff(x), 1) / 3
    return np.pad(np.repeat(x, 2), 2, "edge"), np.column_stack(
        [y - thirds[:-1] * slopes, y + thirds[1:] * slopes]
    ).ravel()
