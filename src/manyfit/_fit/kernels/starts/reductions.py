"""Sums and extremes over the points that a fit has, several in one pass."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

from .... import _lang as lang
from ...._lang import Value, Var, select
from ...maths.problem import Point, Vector
from ...maths.solver import values
from ..points import Points

# What each starts from. The last takes a value and a key, and keeps the key, the point's place and the value.
REDUCTIONS = {"sum": [0.0], "min": [math.inf], "max": [-math.inf], "at_largest": [-math.inf, math.inf, math.nan]}


def reduced(
    team: lang.Team, points: Points, type: lang.Type, names: Sequence[str], terms: Callable[[Point], Iterable[Vector]]
) -> Vector:
    """`terms` gives a point's operands for each of the reductions `names`."""
    states = [[Var(start, type) for start in REDUCTIONS[name]] for name in names]
    for step in lang.count(0, points.steps):
        point, counts = points.at(step)
        for name, state, (value, *key) in zip(names, states, terms(point), strict=True):
            new, old = [*key, points.index(step).to(type), value] if key else [value], values(state)
            for variable, before, after in zip(state, old, _merge(name, old, new), strict=True):
                variable.value = select(counts, after, before)
    sums = [state[0].value for name, state in zip(names, states, strict=True) if name == "sum"]
    totals, results = team.sum(sums) if sums else [], []
    for name, record in zip(names, map(values, states), strict=True):
        results.append(totals.pop(0) if name == "sum" else team.reduce(record, functools.partial(_merge, name))[-1])
    return results


def _merge(name: str, a: Sequence[Value], b: Sequence[Value]) -> Vector:
    if name != "at_largest":
        return [{"sum": operator.add, "min": lang.minimum, "max": lang.maximum}[name](a[0], b[0])]  # type: ignore[operator]
    is_better = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))  # of equal keys, the first point's
    return [select(is_better, new, old) for old, new in zip(a, b, strict=True)]
