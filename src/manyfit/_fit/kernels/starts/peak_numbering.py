"""Which of the peaks that a search found is which of the model's terms."""

import math
from collections.abc import Callable

from .... import _lang as lang
from ...._expr.derivative import Differentiated
from ...._lang import F32, Value, maths, select
from ...maths.linear import add_up
from ...maths.models.terms import SHAPES, Terms
from ...maths.problem import Vector
from ...maths.ties import parameters_in
from ..points import fit_number
from ..spec import KernelSpec
from .sketch import Sketch
from .stand_ins import limits, within

_HALF_WIDTH = math.sqrt(2 * math.log(2))  # of a Gaussian, at half height, in units of sigma
_PLACE = 1e4  # the weight of a squared distance


def numbered(spec: KernelSpec, fit: Value, sketch: Sketch, terms: Terms, peaks: list[Vector]) -> dict[int, Value]:
    """The model's parameters, by their places, from each peak's stand-in."""
    if len(peaks) > 1:
        wishes = [_wishes(spec, fit, sketch, terms, *term) for term in terms.peaks]
        peaks = _sorted(wishes, peaks, terms.is_ordered, _against_ties(spec, sketch, terms))
    found: dict[int, Value] = {}
    for (kind, j), peak in zip(terms.peaks, peaks, strict=True):
        height, center, width, *shape = (each.to(spec.attempt.type) for each in peak)
        widths = [width / _HALF_WIDTH if kind == "gaussian" else width]
        if kind == "voigt":  # the Lorentzian's share is near its share of the width; Olivero and Longbothum (1977)
            share = within(shape[0], 0.1, 0.9)
            rest = 1 - 0.5346 * share
            widths = [width * maths.sqrt(rest * rest - 0.2166 * share * share) / _HALF_WIDTH, width * share]
        own = [height * sketch.spread, sketch.low + center * sketch.span, *(each * sketch.span for each in widths)]
        found |= enumerate(own, j)
    return found


def _wanted(spec: KernelSpec, fit: Value, j: int, *, or_start: bool = False) -> tuple[Value, Value]:
    """`limits`, narrowed to one sd from the mean of a prior."""
    low, high = limits(spec, fit, j, or_start=or_start)
    for mean, sd in ([fit_number(spec, each, fit) for each in prior] for k, *prior in spec.options.priors if k == j):
        low, high = within(mean - sd, low, high), within(mean + sd, low, high)
    return low, high


def _against_ties(spec: KernelSpec, sketch: Sketch, terms: Terms) -> Callable[[Vector], Value] | None:
    """How far the terms' centres, in the sketch's units, are from the ties that hold among them."""
    places, type = [j + 1 for _, j in terms.peaks], spec.attempt.type
    if not (ties := [(j, tie) for j, tie in spec.options.ties if {j, *parameters_in(tie)} <= {*places}]):
        return None

    def misfit(centers: Vector) -> Value:
        at = {j: sketch.low + center.to(type) * sketch.span for j, center in zip(places, centers, strict=True)}
        gaps = [((Differentiated(tie, type, at).at([])[0] - at[j]) / sketch.span).to(F32) for j, tie in ties]
        return add_up([gap * gap for gap in gaps]) * _PLACE

    return misfit


def _wishes(spec: KernelSpec, fit: Value, sketch: Sketch, terms: Terms, kind: str, j: int) -> Vector:
    """A term's shape, and the least and the most that its height, centre and width may be, in the sketch's units."""
    heights = [limit / sketch.spread for limit in _wanted(spec, fit, j)]
    centers = [(limit - sketch.low) / sketch.span for limit in _wanted(spec, fit, j + 1, or_start=True)]
    widths = [limit * (_HALF_WIDTH if kind == "gaussian" else 1) / sketch.span for limit in _wanted(spec, fit, j + 2)]
    if kind == "voigt" or terms.is_ordered:
        widths = [lang.constant(limit, F32) for limit in (0, math.inf)]
    return [lang.constant(SHAPES[kind], F32), *(each.to(F32) for each in (*heights, *centers, *widths))]


def _misfit(wishes: Vector, peak: Vector) -> Value:
    """Being where the term wants it counts most. The taller a peak, the more its shape says."""
    height, _, width, *shape = peak
    taller, further, wider = (peak[k] - within(peak[k], *wishes[1 + 2 * k : 3 + 2 * k]) for k in range(3))
    misfits = [further * further * _PLACE, abs(taller) / (abs(taller) + abs(height)), abs(wider) / (abs(wider) + width)]
    return add_up([*misfits, *(height * height * (wishes[0] - each) * (wishes[0] - each) for each in shape)])


def _sorted(
    wishes: list[Vector], peaks: list[Vector], is_ordered: bool, against_ties: Callable[[Vector], Value] | None
) -> list[Vector]:
    """Two terms trade peaks if that suits them better or, where it makes no difference, puts them in order."""
    count, tables = len(peaks), []
    for rows in (wishes, peaks):
        tables.append(columns := [lang.private(F32, count) for _ in rows[0]])
        for k, row in enumerate(rows):
            for column, value in zip(columns, row, strict=True):
                column[k] = value
    for _ in lang.count(0, 3):
        for i in lang.count(0, count):
            for j in lang.count(i + 1, count):
                (first, second), (a, b) = ([[column[k] for column in table] for k in (i, j)] for table in tables)
                loss = (_misfit(first, b) - _misfit(second, b)) - (_misfit(first, a) - _misfit(second, a))
                if against_ties is not None:
                    centers = [tables[1][1][k] for k in range(count)]
                    traded = [select(i == k, b[1], select(j == k, a[1], center)) for k, center in enumerate(centers)]
                    loss += against_ties(traded) - against_ties(centers)
                is_astray = b[1] < a[1] if is_ordered else abs(b[0]) > abs(a[0])
                is_traded = (loss < 0) | ((loss == 0) & is_astray)
                for column, p, q in zip(tables[1], a, b, strict=True):
                    column[i], column[j] = select(is_traded, q, p), select(is_traded, p, q)
    return [[column[k] for column in tables[1]] for k in range(count)]
