"""What can be seen in a step: that NumPy can compute it beforehand, or that it is a line or a sum of exponentials."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..._expr.graph import LEAVES
from ..._expr.operations import STEPS
from .graph import Graph

_LARGEST_GRID = 2**18  # on which a step is computed beforehand
_MOST_TERMS = 16

Line = tuple[int, int]  # the steps of its value at zero and of its slope
Exponentials = list[tuple[int, int]]  # those of each term's amplitude and rate


def variables_in(g: Graph, place: int) -> list[int]:
    """Of a known step; not those that only the others' counts depend on."""
    inner = g.below([place], lambda k: g.steps[k][0] not in ("axis", "turn"))
    operands = (k for step in (g.steps[j] for j in inner) if step[0] not in LEAVES for k in step[1:])
    return sorted({k for k in (place, *operands) if g.steps[k][0] in ("axis", "turn")})


def known_parts(g: Graph, roots: Sequence[int]) -> list[int]:
    """The largest steps that NumPy can compute from their variables."""
    unknown = (g.steps[k] for k in g.below(roots, lambda k: not g.is_known[k]))
    operands = {*roots, *(k for step in unknown if step[0] not in LEAVES for k in step[1:])}
    return sorted(k for k in operands if g.is_known[k] and g.free[k] and g.steps[k][0] not in ("axis", "turn"))


def with_tables(g: Graph, roots: Sequence[int]) -> list[int]:
    """What depends on no parameter is computed in float64, once. Where that gives one number, loops hoist it."""
    tables = {}
    for place in known_parts(g, roots):
        (name, _, *indices), variables = g.steps[place], variables_in(g, place)
        read = sum(g.contents(k).size for k in g.below([place]) if g.steps[k][0] == "table")
        cost, extents = g.cost(place, g.free[place]), list(map(g.extent, variables))
        is_plain = name == "load" and all(len(g.free[k]) < 2 for k in indices)
        if is_plain or math.prod(extents) > _LARGEST_GRID or not (read or cost >= 15):
            continue
        values = np.broadcast_to(
            g.in_numpy(place, dict(zip(variables, np.indices(extents, sparse=True), strict=True))), extents
        )
        new = g.tabulated(values, variables)
        if cost >= 15 or math.prod(map(g.extent, variables_in(g, new))) <= 2 * read:
            tables[place] = new
    return (
        g.rewritten(roots, lambda k, _: tables.get(k), lambda k: k in tables or not g.is_known[k])
        if tables
        else list(roots)
    )


def _known_line(g: Graph, place: int, variable: int) -> Line | None:
    values = np.asarray(g.in_numpy(place, {variable: np.arange(g.extent(variable))}), float).ravel()
    slope = (values[-1] - values[0]) / max(len(values) - 1, 1)
    slope = round(slope) if math.isfinite(slope) and abs(slope - round(slope)) < 1e-14 else slope
    with np.errstate(all="ignore"):
        error, size = abs(values - (values[0] + slope * np.arange(len(values)))).max(), abs(values).max()
    if not error <= min(4 * g.rounding * size, 1e-3 * abs(slope)):
        return None
    g.has_rounded |= bool(error > 1e-14 * size)
    return g.number(values[0]), g.number(slope)


def linear_in(g: Graph, place: int, variable: int) -> Line | None:
    """To the rounding of x."""
    zero = g.number(0)

    @functools.cache
    def line(place: int) -> Line | None:
        name, *operands = g.steps[place]
        if variable not in g.free[place]:
            return g.real(place), zero
        if g.is_known[place] and variables_in(g, place) == [variable]:
            return _known_line(g, place, variable)
        varies = [variable in g.free[k] for k in operands]
        if name in ("add", "subtract", "negative") or (name == "where" and not varies[0]):
            lines = [line(k) for k in operands[name == "where" :]]
            if None not in lines:
                first, second = (
                    g.make(name, *operands[: name == "where"], *parts) for parts in zip(*lines, strict=True)
                )  # type: ignore[call-overload]
                return first, second
        is_scaled = (name == "multiply" and not all(varies)) or (name == "divide" and not varies[1])
        if is_scaled and (own := line(operands[varies[1]])) is not None:
            return g.make(name, own[0], operands[not varies[1]]), g.make(name, own[1], operands[not varies[1]])
        return None

    return line(place)


def exponentials_in(g: Graph, place: int, variable: int) -> Exponentials | None:
    zero, one = g.number(0), g.number(1)

    def product(a: Exponentials, b: Exponentials) -> Exponentials:
        return [(g.make("multiply", c, d), g.make("add", rate, other)) for c, rate in a for d, other in b]

    def unless(truth: int, terms: Exponentials, holds: bool) -> Exponentials:
        return [
            (
                g.make("where", truth, *(c, zero)[:: 1 if holds else -1]),
                g.make("where", truth, *(rate, zero)[:: 1 if holds else -1]),
            )
            for c, rate in terms
        ]

    @functools.cache
    def terms(place: int) -> Exponentials | None:
        name, *operands = g.steps[place]
        if variable not in g.free[place]:
            return [(place, zero)] * (place != zero)
        if name == "exp" or (name == "power" and variable not in g.free[operands[0]]):
            base, line = one if name == "exp" else g.make("log", operands[0]), linear_in(g, operands[-1], variable)
            return line and [(g.make(name, *operands[:-1], line[0]), g.make("multiply", line[1], base))]  # type: ignore[return-value]
        if name not in STEPS or (name == "where" and variable in g.free[operands[0]]):
            return None
        parts = [terms(k) for k in operands[name == "where" :]]
        if (a := parts[0]) is None or (b := parts[-1]) is None or len(a) * len(b) > _MOST_TERMS:
            return None
        if name in ("subtract", "negative"):
            return a * (name == "subtract") + product(b, [(g.number(-1), zero)])
        if name == "divide" and len(b) == 1:
            return [(g.make("divide", c, b[0][0]), g.make("subtract", rate, b[0][1])) for c, rate in a]
        if name == "where":
            return unless(operands[0], a, True) + unless(operands[0], b, False)
        return a + b if name == "add" else product(a, b) if name in ("multiply", "square") else None

    merged: dict[int, int] = {}
    for amplitude, rate in (found := terms(place)) or ():
        merged[rate] = g.make("add", merged.get(rate, zero), amplitude)
    return None if found is None else [(amplitude, rate) for rate, amplitude in merged.items()]
