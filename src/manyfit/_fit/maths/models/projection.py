"""Guessing a start by variable projection: try a few values of what is nonlinear, and solve for what is linear."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Curves = Callable[..., Sequence[Any]]


def project(curves: Sequence[Any], y: Any, *, offset: bool = True) -> tuple[Any, list[Any]]:
    """How much of y's square one or two curves explain, and their amplitudes followed by the offset."""
    mean = y.mean() if offset else 0.0
    means = [curve.mean() if offset else 0.0 for curve in curves]
    along = [(curve * (y - mean)).mean() for curve in curves]
    gram = [
        [(a * b).mean() - m * n for b, n in zip(curves, means, strict=True)] for a, m in zip(curves, means, strict=True)
    ]
    if len(curves) == 1:
        amplitudes, independence = [along[0] / gram[0][0]], gram[0][0] / (curves[0] * curves[0]).mean()
    else:
        determinant = gram[0][0] * gram[1][1] - gram[0][1] * gram[0][1]
        amplitudes = [(gram[1 - k][1 - k] * along[k] - gram[0][1] * along[1 - k]) / determinant for k in (0, 1)]
        independence = determinant / (gram[0][0] * gram[1][1])
    explained = sum(a * b for a, b in zip(amplitudes, along, strict=True))
    rest = mean - sum(a * m for a, m in zip(amplitudes, means, strict=True))
    return np.where(independence > 1e-4, explained, -1), [*amplitudes, rest]


def search(
    y: Any, count: Any, candidate: Callable[[Any], Sequence[Any]], curves: Curves, *, offset: bool = True
) -> list[Any]:
    """Of `candidate(0)` … `candidate(count - 1)`, the one whose `curves` explain most, and their weights."""
    best = candidate(y.recorder.best(lambda k: project(curves(*candidate(k)), y, offset=offset)[0], count))
    return [*best, *project(curves(*best), y, offset=offset)[1]]


def split(k: Any, base: int) -> tuple[Any, Any]:
    """`divmod` of a candidate's number."""
    high = np.floor((k + 0.5) / base)
    return high, k - base * high


def peak(coordinates: Sequence[Any], y: Any, widths: int, profile: Callable[..., Any]) -> list[Any]:
    """A peak on the highest point or a dip on the lowest: its place, width, amplitude and offset."""
    span = np.maximum(*[axis.max() - axis.min() for axis in (coordinates[0], coordinates[-1])])
    spacing = y.recorder.reduce("sum", np.ones_like(y)) ** (-1 / len(coordinates))
    places = [(axis[y.argmax()], axis[y.argmin()]) for axis in coordinates]

    def candidate(k: Any) -> list[Any]:
        step, is_dip = split(k, 2)
        width = span * 0.3 * (2.5 * spacing) ** (step / (widths - 1))  # down to a little below the points' spacing
        return [*(np.where(is_dip, low, high) for high, low in places), width]

    return search(y, 2 * widths, candidate, lambda *found: [profile(*found)])
