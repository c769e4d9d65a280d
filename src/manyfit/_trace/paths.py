"""`if` on a parameter: the function is run once for each path, and the results are joined with `where`.

All paths share one recorder, so what they compute alike is one step. A join is sunk into what they compute alike from
different operands: `where(c, f(a), f(b))` becomes `f(where(c, a, b))`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._expr.graph import LEAVES, Expression, needed_for
from .._expr.operations import OPERATIONS, RELATIONS
from .complexes import Complex, as_complex
from .identity import is_users_module
from .recorder import BaseRecorder, Branching
from .refusals import TraceError, is_raised_on_purpose, mixes_points, raised
from .stand_ins import SELECTION, StandIn, Traced
from .vectors import holds_traced

MOST_PATHS = 64
_MOST_FORKS = 24  # on one path. More are a loop's, which is best given up at once.
_MOST_ANYS = 6  # that hold on one path. More are those of a loop which runs until all its points have converged.
_DEEPEST_JOIN = 200

Fork = tuple[tuple[Expression, bool], bool]  # a condition, whether it is of one point, and whether it holds


def _too_many() -> TraceError:
    return TraceError(
        f"it has more than {MOST_PATHS} paths, or loops until a condition on a parameter holds. "
        "Use np.where(condition, a, b) for some of its branches."
    )


def _without_not(condition: Traced) -> tuple[Traced, bool]:
    """And whether it was negated."""
    r, place, is_negated = condition.recorder, condition.place, False
    while (step := r.steps[place])[0] == "equal" and r.steps[step[2]] == ("const", 0.0):
        if r.steps[step[1]][0] not in RELATIONS:
            break
        place, is_negated = step[1], not is_negated
    return Traced(r, place, condition.shape, True), is_negated


class Path:
    """One run. It forks as its `script` says, and from there on takes the false side."""

    def __init__(self, script: list[Fork], outer: Branching | None) -> None:
        self.forks: list[Fork] = []
        self.conditions: list[Traced] = []
        self.visits: dict[object, int] = dict(outer.visits) if outer else {}
        self._script = script
        if sum(holds and not is_one for (_, is_one), holds in script) > _MOST_ANYS:
            raise _too_many()
        self.decided: dict[object, bool] = dict(outer.decided) if outer else {}

    def decide(self, condition: Traced) -> bool:
        """A condition of several points stands for `any` of them."""
        if condition.size >= SELECTION:
            raise mixes_points("any or all of a selection")
        condition, is_negated = _without_not(condition) if condition.size == 1 else (condition.copy(), False)
        key: tuple[Expression, bool] = condition.recorder.spelt_out(condition), condition.size == 1
        if key not in self.decided:
            if (depth := len(self.forks)) == _MOST_FORKS:
                raise _too_many()
            if depth < len(self._script) and str(self._script[depth][0]) != str(key):  # as text, NaN equals itself
                raise TraceError("it branches otherwise each time that it is called. Use only its arguments.")
            self.decided[key] = depth < len(self._script) and self._script[depth][1]
            self.forks.append((key, self.decided[key]))
            self.conditions.append(condition)
        return self.decided[key] != is_negated


def _is_a_guard(error: Exception) -> bool:
    """Whether real values would raise it too on this path: it is the user's own `raise`, or an arm that is missing."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if entry is None or not is_users_module(entry.tb_frame.f_globals.get("__name__")) or error.__context__:
        return False
    return is_raised_on_purpose(entry) or isinstance(error, ZeroDivisionError) or _is_unassigned(error)


def _is_unassigned(error: Exception) -> bool:
    """In the body of a loop that was rewritten, a local variable is a free one."""
    return isinstance(error, UnboundLocalError) or (isinstance(error, NameError) and "free variable" in str(error))


def on_every_path(
    r: BaseRecorder, run: Callable[[], Any], conditions: list[Traced], join: Callable[..., Any] | None = None
) -> Any:
    """What `run` returns, with NaN where it raises. The `conditions` on which it forks are added to the list.

    A result that is not one array needs a `join` of its own, which is called like `joined`.
    """
    outer, runs, errors = r.path, 0, list[Exception]()
    counts = r.moves, r.point_reads, r.point_writes

    def follow(script: list[Fork]) -> Any:
        nonlocal runs
        r.path = path = Path(script, outer)
        r.moves, r.point_reads, r.point_writes = counts
        try:
            result = run()
        except Exception as error:
            if not (path.forks and _is_a_guard(error)) or any(e.was_caught_by_user for e in raised.get() or ()):
                raise
            result = None
            errors.append(error)
        if outer:
            for key, count in path.visits.items():
                visits[key] = max(count, visits.get(key, 0))
        if path.forks and result is not None and join is None:
            result = _as_value(r, result)
        if (runs := runs + len(path.forks) - len(script)) >= MOST_PATHS:
            raise _too_many()
        for depth in reversed(range(len(script), len(path.forks))):
            conditions.append(path.conditions[depth])
            other = follow([*path.forks[:depth], (path.forks[depth][0], True)])
            result = (join or joined)(path.conditions[depth], other, result)
        return result

    visits = outer.visits.copy() if outer else {}
    try:
        result = follow([])
    finally:
        r.path = outer
    if outer:
        outer.visits = visits
    if result is None and errors:
        raise errors[0]
    r.may_raise |= bool(errors)
    return result


def _as_value(r: BaseRecorder, result: Any) -> Traced | Complex:
    if holds_traced(result):
        result = r.array_function(np.asarray, result)
    if isinstance(result, StandIn) and not isinstance(result, Traced | Complex):
        result = result.as_traced()
    if type(result) is np.ndarray or (hasattr(result, "__array_ufunc__") and not isinstance(result, StandIn)):
        values = np.asarray(result)
        if values.size > 1 and values.dtype.kind in "iuf" and len(np.unique(values)) == 1:  # a penalty needs no column
            return Traced(r, r.lift(float(values.flat[0])).place, values.shape)
    return (as_complex(r, result) if np.iscomplexobj(result) else r.lift(result)).copy()


def joined(condition: Traced, if_true: Any, if_false: Any) -> Any:
    """None stands for a path that raises, or returns nothing."""
    r, arms = condition.recorder, (if_true, if_false)
    if if_true is None and if_false is None:
        return None
    if condition.size > 1 and if_true is not None:
        if if_false is None or not _agree_without(condition, if_true, if_false):
            raise mixes_points("it branches on any or all of them")
        return if_true
    nan = r.apply("subtract", r.const(math.inf), r.const(math.inf))
    a, b = (nan if arm is None else arm for arm in arms)
    if isinstance(a, Complex) or isinstance(b, Complex):
        a, b = as_complex(r, a), as_complex(r, b)
        return Complex(joined(condition, a.real, b.real), joined(condition, a.imag, b.imag))
    if condition.size > 1 and condition.size != b.size:
        raise mixes_points("it branches on any or all of them")
    place = _sunk(r, condition.place, a.place, b.place)
    return Traced(r, place, np.broadcast_shapes(a.shape, b.shape), a.is_truth and b.is_truth)


def _sunk(r: BaseRecorder, condition: int, if_true: int, if_false: int) -> int:
    steps = r.steps
    first, second, asked = (set(needed_for(steps, place)) for place in (if_true, if_false, condition))
    computed_anyway = first & second | asked
    known: dict[tuple[int, int], int] = {}

    def is_alike(a: int, b: int) -> bool:
        operation = OPERATIONS.get(steps[a][0])
        if operation is None or steps[a][0] != steps[b][0] or not computed_anyway.isdisjoint((a, b)):
            return False
        # An operand without a slope, such as a Bessel function's order, may have to be a constant.
        pairs = zip(operation.slopes, steps[a][1:], steps[b][1:], strict=True)
        return operation.cost == 1 or all(slope or i == j for slope, i, j in pairs)

    def join(a: int, b: int, depth: int) -> int:
        if a != b and (a, b) not in known:
            if depth < _DEEPEST_JOIN and len(known) < len(first) + len(second) and is_alike(a, b):
                operands = (join(i, j, depth + 1) for i, j in zip(steps[a][1:], steps[b][1:], strict=True))
                known[a, b] = r.place((steps[a][0], *operands))
            else:
                known[a, b] = r.place(("where", condition, a, b))
        return a if a == b else known[a, b]

    def cost(place: int) -> int:
        names = (steps[k][0] for k in needed_for(steps, place))
        return sum(OPERATIONS[name].cost for name in names if name in OPERATIONS)

    if if_true == if_false:
        return if_true
    return min(join(if_true, if_false, 0), r.place(("where", condition, if_true, if_false)), key=cost)


def _agree_without(mask: Traced, general: Any, special: Any) -> bool:
    """Whether the two are the same steps once the mask is false everywhere, as for `if m.any(): y[m] = 0`."""
    r = mask.recorder
    if isinstance(general, Complex) or isinstance(special, Complex):
        a, b = as_complex(r, general), as_complex(r, special)
        return _agree_without(mask, a.real, b.real) and _agree_without(mask, a.imag, b.imag)
    mask, is_negated = _without_not(mask)
    classes: dict[Any, int] = {("const", 0.0): 0, ("const", 1.0): 1}  # of steps that have the same value
    assumed: dict[int, int] = {}

    def class_of(last: int) -> int:
        found: dict[int, int] = {}
        for place in needed_for(r.steps, last):
            name, *operands = step = r.steps[place]
            if name in LEAVES:
                content = ("array", r.arrays[step[1]].tobytes()) if name == "array" else step
                step = ("const", r.numbers[step[1]]) if name == "number" else content
            else:
                step = (name, *(operands := [found[k] for k in operands]))
            if name == "where" and operands[0] < 2:
                found[place] = operands[2 - operands[0]]
            elif name == "equal" and max(operands) < 2:
                found[place] = int(operands[0] == operands[1])
            else:
                own = classes.setdefault(step, len(classes))
                found[place] = assumed.get(own, own)
        return found[last]

    assumed[class_of(mask.place)] = int(is_negated)
    return general.shape == special.shape and class_of(general.place) == class_of(special.place)
