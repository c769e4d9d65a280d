"""From a traced result to the program that kernels are built from."""

import collections
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._expr.curves.steps import LOOPS, MOST_ARGUMENTS, Program, bound_by, entries_of, name_of
from ..._expr.graph import LEAVES, Step
from ..._expr.operations import STEPS
from ..refusals import TraceError
from ..stand_ins import Traced
from .algebra import with_tables
from .convolving import with_convolutions
from .graph import Graph
from .stand_ins import FEW, Recorder, at, unravelled

MOST_STEPS = 4000
MOST_WORK = 2**28  # operations for one curve
MOST_CAPTURED = 2**24  # numbers in tables, whose indices float32 holds exactly
_USUAL_TURNS = 24  # of a loop whose count is not known
_ODE_STEPS = 50  # beside one for each output


def program_of(result: Traced) -> Program:
    r, g = result.recorder, result.recorder.graph
    turns = [r.turn(g.whole(n)) for n in result.shape]
    root = g.place("points", g.real(at(result, turns, may_store=False)), *turns)
    root = _without_dead_entries(g, root)
    if g.free[root]:
        raise TraceError("a value leaves one of its loops through an object or a global that we cannot follow.")
    root = with_convolutions(r, with_tables(g, [root])[0])
    root = _with_caches(r, with_tables(g, [_without_dead_entries(g, root)])[0])
    work, point = _work(g, root), r.turn(g.whole(math.prod(result.shape)))
    if work > MOST_WORK:
        raise TraceError(f"one curve takes some {work:.0e} operations, and at most {MOST_WORK:.0e} compile.")
    value = g.substituted(g.steps[root][1], dict(zip(turns, unravelled(g, point, result.shape), strict=True)))
    return _emitted(g, _with_clamps(g, g.place("points", _with_streams(g, value, point), point)), work, r.tolerance)


def _without_dead_entries(g: Graph, root: int) -> int:
    live: dict[int, set[int]] = collections.defaultdict(set)
    seen, pending = set(), [root]
    while pending:
        if (place := pending.pop()) in seen or (step := g.steps[place])[0] in LEAVES:
            continue
        seen.add(place)
        if step[0] not in ("final", "history"):
            pending += step[1:]
            continue
        loop = g.steps[step[-2]]
        entries = entries_of(loop)
        found = [k for k in entries if name_of(g.steps, k) == step[-1]]
        found += [k for k in entries if g.steps[k][1] == loop[2]]
        for entry in found:
            found += [k for k in entries if g.steps[k][1] in g.free[entry] and k not in found]
        live[step[-2]].update(found)
        pending += [*loop[1 : len(loop) - len(entries)], *found]

    def rule(place: int, operands: list[int]) -> int | None:
        if place not in live:
            return None
        first = len(operands) - len(entries := entries_of(g.steps[place]))
        kept = (new for new, old in zip(operands[first:], entries, strict=True) if old in live[place])
        return g.place(g.steps[place][0], *operands[:first], *kept)

    return g.rewritten([root], rule, lambda k: k in seen or k in live)[0]


def _contexts(g: Graph, places: list[int]) -> dict[int, frozenset[int]]:
    """For each variable, itself and those of the loops that run round it."""
    around: dict[int, frozenset[int]] = {}
    for place in reversed(places):
        if g.steps[place][0] not in LEAVES and (bound := bound_by(g.steps, g.steps[place])):
            outer = _within(around, g.free[place])
            for k, variable in enumerate(bound):
                around[variable] = outer.union(bound if g.steps[place][0] == "points" else bound[: k + 1])
    return around


def _within(around: dict[int, frozenset[int]], variables: Iterable[int]) -> frozenset[int]:
    return frozenset().union(*[around.get(k, {k}) for k in variables])


def _with_caches(r: Recorder, root: int) -> int:
    """A costly step that an outer loop would compute again at each of its turns is stored ahead of that."""
    g, places = r.graph, r.graph.below([root])
    around, wanted = _contexts(g, places), set()
    for user in places:
        for place in g.steps[user][1:] if g.steps[user][0] not in LEAVES else ():
            own = g.free[place]
            is_number = g.steps[place][0] in STEPS or g.steps[place][0] == "final"
            if own and own != g.free[user] and is_number and g.steps[place][0] != "complex" and not g.is_known[place]:
                are_plain = all(g.steps[k][0] == "turn" and g.constant(g.steps[k][2]) is not None for k in own)
                repeats = math.prod(map(g.extent, _within(around, own) - own))
                if are_plain and repeats >= 4 and math.prod(map(g.extent, own)) <= 2**12 and g.cost(place, own) >= 12:
                    wanted.add(place)

    def rule(place: int, operands: list[int]) -> int | None:
        if place not in wanted:
            return None
        turns = {k: r.turn(g.steps[k][2]) for k in sorted(g.free[place])}
        value = g.real(g.substituted(g.make(g.steps[place][0], *operands), turns))
        return g.place("load", g.place("cached", g.shape(map(g.extent, turns)), value, *turns.values()), *turns)

    return g.rewritten([root], rule)[0] if wanted else root


def _work(g: Graph, root: int) -> float:
    places = g.below([root])
    around, turns = _contexts(g, places), dict[int, float]()
    for name, *operands in (g.steps[k] for k in places):
        if name == "ode":
            turns[operands[2]] = 6 * (1 + _ODE_STEPS / g.extent(operands[0]))
        elif name == "loop" and not (g.constant(operands[1]) == 0 and g.is_known[operands[0]]):
            turns[operands[0]] = min(g.extent(operands[0]), _USUAL_TURNS)
    work = 0.0
    for place in places:
        name, *operands = g.steps[place]
        cost: float = STEPS[name].cost if name in STEPS else {"load": 2, "search": 40, "rate": 6}.get(name, 0)
        if name == "convolution":
            cost = math.prod(g.constant(g.steps[k][1]) for k in (operands[0], g.steps[operands[1]][1])) / 2
        work += cost and cost * math.prod(turns.get(k) or g.extent(k) for k in _within(around, g.free[place]))
    return work


def _with_streams(g: Graph, value: int, point: int) -> int:
    """A loop whose records are read only by the points, one after another, needs to store none of them."""
    users = collections.defaultdict(list)
    for place in g.below([value]):
        for operand in g.steps[place][1:] if g.steps[place][0] not in LEAVES else ():
            users[operand].append(place)
    streamed = set[int]()
    for loop in [k for k in users if g.steps[k][0] == "loop" and not g.free[k] and g.constant(g.steps[k][2]) == 0]:
        rows = {
            name_of(g.steps, k) for k in entries_of(g.steps[loop]) if g.steps[k][0] == "record" and not g.steps[k][4:]
        }
        if all(g.steps[k][0] == "history" and g.steps[k][3] in rows for k in users[loop]):
            loads = [k for history in users[loop] for k in users[history]]
            indices = {g.steps[k][2] if g.steps[k][0] == "load" else loop for k in loads}
            if len(indices) == 1 and loop not in indices and g.terms((1, min(indices))) | {-1: 0} == {-1: 0, point: 1}:
                streamed.update(loads)

    def rule(place: int, operands: list[int]) -> int | None:
        if place not in streamed:
            return None
        _, _, loop, name = g.steps[operands[0]]
        return g.place("final", g.place("stream", g.steps[loop][1], operands[1], *g.steps[loop][3:]), name)

    return g.rewritten([value], rule)[0] if streamed else value


def _with_clamps(g: Graph, root: int) -> int:
    """Both sides of a `where` are computed, so an index may lie anywhere unless its range is known."""

    def rule(place: int, operands: list[int]) -> int | None:
        if g.steps[place][0] != "load":
            return None
        memory, *indices = operands
        for k, (index, length) in enumerate(zip(indices, g.steps[g.steps[memory][1]][1:], strict=True)):
            low, high = g.limits(index)
            is_bounded = g.is_known[index] or g.steps[index][0] in ("turn", "least", "most")
            if not (is_bounded and low >= 0 and high < g.constant(length)):
                indices[k] = g.place("clamp", index, length)
        return g.place("load", memory, *indices)

    return g.rewritten([root], rule)[0]


def _emitted(g: Graph, root: int, work: float, tolerance: float) -> Program:
    """Lengths and numbers are left to run time, and steps and names are numbered as they are needed."""
    order: dict[int, None] = {}
    pending = [root]
    while pending:
        step = g.steps[pending[-1]]
        if missing := [k for k in step[:0:-1] if k not in order] if step[0] not in LEAVES else []:
            pending += missing
        else:
            order[pending.pop()] = None
    if len(order) > MOST_STEPS:
        raise TraceError(f"it takes more than {MOST_STEPS:,} operations once its loops are counted once.")
    numbers = {k: g.constant(k) for k in order if g.steps[k][0] == "number"}
    tables = {g.steps[k][2]: g.contents(k).ravel() for k in order if g.steps[k][0] == "table"}
    offsets = dict(zip(tables, np.cumsum([len(numbers), *map(len, tables.values())]).tolist(), strict=False))
    if len(table := np.concatenate([list(numbers.values()), *tables.values()])) > MOST_CAPTURED:
        raise TraceError(f"its tables hold {len(table):,} numbers, and at most {MOST_CAPTURED:,} compile.")
    steps: list[Step] = []
    places, counts, lengths = dict[int, int](), collections.Counter[str](), list[int]()
    for place in order:
        name, *operands = g.steps[place]
        value: Any = offsets.get(place, operands[0] if name == "int" else None)
        if value is not None and (place in offsets or abs(value) > FEW) and len(lengths) < MOST_ARGUMENTS:
            name, _ = "length", lengths.append(value)  # type: ignore[func-returns-value]
        elif value is not None:
            name, operands = "int", [value]
        if name in ("length", "number", "name"):
            operands, counts[name] = [counts[name]], counts[name] + 1
        places[place] = len(steps)
        steps.append((name, *(operands if name in LEAVES else map(places.__getitem__, operands))))
    has_loops = any(step[0] in LOOPS for step in steps)
    return Program(
        tuple(steps), len(numbers), tuple(lengths), table, g.extent(g.steps[root][2]), work, tolerance * has_loops
    )
