"""Functions that call a function of the user's: differential equations, roots and integrals.

That function is traced once, on `state` variables.
"""

import functools
import math
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._expr.curves.elimination import MOST_ROWS, solver
from ...._expr.operations import STEPS
from ...complexes import Complex
from ...paths import on_every_path
from ...refusals import TraceError
from ...stand_ins import Traced
from ..loops import fold
from ..stand_ins import (
    Recorder,
    as_array,
    at,
    axes_of,
    broadcast,
    chosen,
    count_of,
    entries_of,
    from_entries,
    scalars,
    static,
)
from .arrays import Rules, in_shape, stack

MOST_STATES = 32
_MOST_ITERATIONS = 200
_MOST_BREAKS = 8
_DEFAULT_TOLERANCE = 1.49012e-8  # of odeint and quad


def _states(r: Recorder, count: int) -> list[int]:
    return [r.graph.place("state", r.name()) for _ in range(count)]


def _traced(r: Recorder, function: Any, make_args: Callable[[], Sequence[Any]]) -> Traced:
    result = on_every_path(r, lambda: as_array(r, r.substitution.called(function)(*make_args())), [])
    if isinstance(result, Complex):
        raise TraceError("it gives a solver a function with complex values. Split it into its two parts.")
    return result


def _extra(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else () if args is None else (args,)


def _sides_meet(r: Recorder, places: Sequence[int], test: int, states: Sequence[int]) -> bool:
    """Whether the test is of a state, at whose threshold both outcomes give the same: `sqrt(h) if h > 0 else 0`."""
    g = r.graph
    name, *operands = g.steps[test]
    if name == "floor" or len(tested := [k for k in operands if k in states]) != 1 or len(operands) != 2:
        return False
    state, threshold = tested[0], sum(operands) - tested[0]

    def side(outcome: int) -> list[int]:
        def rule(place: int, new: list[int]) -> int | None:
            vanishes = g.steps[place][0] in ("divide", "power") and g.constant(new[0]) == 0
            return new[0] if vanishes else {test: g.number(outcome), state: threshold}.get(place)

        return g.rewritten(places, rule, lambda k: state in g.free[k])

    return state not in g.free[threshold] and side(0) == side(1)


def _refuse_jumps(r: Recorder, places: Sequence[int], variables: Sequence[int], is_moved: bool = False) -> None:
    """Where a jump lies depends on parameters in a way that no derivative shows. The first variable is the time,
    which itself `is_moved` by them in an integral between fitted limits.

    The larger of two values has none.
    """
    g = r.graph
    steps = {
        k: g.steps[k] for k in g.below(places, lambda k: not g.is_integer(k) and not g.free[k].isdisjoint(variables))
    }
    are_extremes = {step[1] for step in steps.values() if step[0] == "where" and {*step[2:]} == {*g.steps[step[1]][1:]}}
    tests = {k for k, (name, *_) in steps.items() if name in STEPS and STEPS[name].jumps and name != "equal"}
    for place in tests - are_extremes - r.seamless:
        moves = any(g.steps[k][0] in ("input", "state") and (is_moved or k != variables[0]) for k in g.below([place]))
        if moves and not _sides_meet(r, places, place, variables[1:]):
            raise TraceError(
                "the function that it integrates jumps at a point that depends on parameters or on a state. "
                "Integrate up to that point and on from it, or write the switch without a jump: np.maximum, tanh."
            )


class _System:
    """A differential equation, traced now, while what its function refers to is as it is."""

    def __init__(self, r: Recorder, rates: Callable[..., Any], y0: Any, rtol: Any, atol: Any) -> None:
        g, initial = r.graph, r.lift(y0).ravel()
        if (size := static(initial.shape)[0]) > MOST_STATES:
            raise TraceError(f"its differential equation has {size} states, and {MOST_STATES} compile.")
        self._clock, *self._states = variables = _states(r, 1 + size)
        found = _traced(r, rates, lambda: (Traced(r, self._clock, ()), from_entries(r, self._states, (size,))))
        columns = [
            list(map(g.real, entries_of(in_shape(each.ravel(), (size,))))) for each in (initial, found, r.lift(atol))
        ]
        _refuse_jumps(r, columns[1], variables)
        self._r, self._relative = r, float(np.min(r.real(rtol)))
        self._entries = [g.place("rate", *operands) for operands in zip(self._states, *columns, strict=True)]
        r.tolerance, r.looseness = (
            max(r.tolerance, self._relative),
            max(r.looseness, self._relative, float(np.max(r.real(atol)))),
        )

    def solution(self, start: Any, times: Any, longest: Any) -> Traced:
        """With a row for each time."""
        r, g, times = self._r, self._r.graph, self._r.lift(times)
        turn, shape = r.turn(count_of(g, times.shape[0])), (times.shape[0], len(self._states))
        settings = (g.real(r.lift(each).place) for each in (start, self._relative, longest or math.inf))
        ode, (row, column) = (
            g.place("ode", turn, g.real(at(times, [turn])), self._clock, *settings, *self._entries),
            axes_of(g, shape),
        )
        histories = [g.place("history", g.shape([g.extent(turn)]), ode, g.steps[state][1]) for state in self._states]
        return Traced(r, chosen(g, column, [g.place("load", history, row) for history in histories]), shape)


def _odeint(
    r: Recorder, func: Any, y0: Any, t: Any, args: Any = (), Dfun: Any = None, col_deriv: Any = 0, full_output: Any = 0,
    ml: Any = None, mu: Any = None, rtol: Any = None, atol: Any = None, tcrit: Any = None, h0: Any = 0.0,
    hmax: Any = 0.0, *, tfirst: bool = False, **_: Any,
) -> Any:  # fmt: skip
    func, t = r.substitution.called(func), r.lift(t)
    rtol, atol = (_DEFAULT_TOLERANCE if each is None else each for each in (rtol, atol))
    found = _System(r, lambda t, y: func(*((t, y) if tfirst else (y, t)), *args), y0, rtol, atol).solution(
        t[0], t, hmax
    )
    return (found, {"message": "Integration successful."}) if full_output else found


class _Solved:
    """What `solve_ivp` returns. A failure shows as NaN."""

    success, status, t_events, y_events = True, 0, None, None
    message = "The solver successfully reached the end of the integration interval."

    def __init__(self, r: Recorder, solve: Callable[[Any], Traced], times: Any, end: Any) -> None:
        self._r, self._solve, self._times, self._end = r, solve, times, end

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @functools.cached_property
    def t(self) -> Any:
        return _OwnSteps(lambda: self._r.lift([self._end])) if self._times is None else self._r.lift(self._times).copy()

    @functools.cached_property
    def y(self) -> Any:
        return _OwnSteps(lambda: self._solve([self._end]).T) if self._times is None else self._solve(self._times).T

    def sol(self, t: Any) -> Any:
        if not np.ndim(t):
            return self._solve([t])[0]
        if (real := self._r.real_or_none(t)) is None:
            return self._solve(t).T
        order = np.argsort(real, kind="stable")
        return self._solve(real[order])[np.argsort(order)].T


class _OwnSteps:
    """Values at the solver's own steps, of which only the last is the same for any solver."""

    def __init__(self, last: Callable[[], Traced]) -> None:
        self._last = functools.cache(last)

    def __getitem__(self, index: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        if len(items) < self._last().ndim and type(items[0]) is int:
            return _OwnSteps(lambda: self._last()[index])
        return self._last()[index] if type(items[-1]) is int and items[-1] == -1 else self.__array__()

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TraceError("it uses the steps that solve_ivp chose. Pass t_eval, or dense_output=True.")

    __iter__ = __len__ = __array__


def _solve_ivp(
    r: Recorder, fun: Any, t_span: Any, y0: Any, method: Any = "RK45", t_eval: Any = None, dense_output: bool = False,
    events: Any = None, vectorized: bool = False, args: Any = None, rtol: Any = 1e-3, atol: Any = 1e-6,
    max_step: Any = None, **_: Any,
) -> _Solved:  # fmt: skip
    if events is not None:
        raise TraceError("it gives solve_ivp events. Integrate from one known time to the next instead.")
    fun, (start, end) = r.substitution.called(fun), t_span
    system = _System(r, lambda t, y: fun(t, y[:, None] if vectorized else y, *(args or ())), y0, rtol, atol)
    return _Solved(r, functools.partial(system.solution, start, longest=max_step), t_eval, end)


class _Equations:
    """As many as they have unknowns. All are numbers here, but may depend on `axis` variables."""

    def __init__(self, r: Recorder, states: Sequence[int], residuals: Sequence[int]) -> None:
        self._r, self._states, self._residuals = r, states, list(map(r.graph.real, residuals))

    def _with(self, x: Sequence[Traced], but: int = -1) -> list[int]:
        values = {
            state: self._r.graph.real(each.place) for state, each in zip(self._states, x, strict=True) if state != but
        }
        return [self._r.graph.substituted(place, values) for place in self._residuals]

    def at(self, x: Sequence[Traced]) -> list[Traced]:
        return [Traced(self._r, place, ()) for place in self._with(x)]

    def newtons_step(self, x: Sequence[Traced], residuals: Sequence[Traced]) -> list[Traced]:
        r, g = self._r, self._r.graph
        columns = [
            [Traced(r, g.place("derivative", state, g.real(value.place), place), ()) for place in self._with(x, state)]
            for state, value in zip(self._states, x, strict=True)
        ]
        return solver(list(zip(*columns, strict=True)), np.where)([-each for each in residuals])

    def solved(self, x: Sequence[Any]) -> list[Traced]:
        """A root with its slopes, by the implicit function theorem."""
        x = _detached(x)
        moved = [each - still for each, still in zip(self.at(x), _detached(self.at(x)), strict=True)]
        return list(map(operator.add, x, self.newtons_step(x, moved)))


def _detached(values: Sequence[Traced]) -> list[Traced]:
    return [each.recorder.apply("detached", each.astype(float)) for each in values]


def _epsilon(r: Recorder) -> Traced:
    return Traced(r, r.graph.place("epsilon"), ())


def _one_by_one(r: Recorder, function: Any, args: Any, shape: tuple[int, ...]) -> tuple[_Equations, tuple[int, ...]]:
    """An equation for each position, and their shape."""
    (state,) = _states(r, 1)
    found = _traced(r, function, lambda: (Traced(r, state, shape), *_extra(args)))
    return _Equations(r, [state], [found.place]), broadcast(shape, found.shape)


def _bracketed(
    r: Recorder,
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 0,
    *_: Any,
    full_output: bool = False,
    **__: Any,
) -> Any:
    """Newton's method, which bisects where its step leaves the bracket or fails to halve."""
    equation, shape = _one_by_one(r, f, args, ())
    a, b = _detached([r.lift(a), r.lift(b)])
    (fa,), (fb,), epsilon = _detached(equation.at([a])), _detached(equation.at([b])), _epsilon(r)

    def step(_: Any, is_done: Any, x: Any, below: Any, above: Any, last: Any) -> list[Any]:
        (value,) = residuals = _detached(equation.at([x]))
        below, above = np.where(value < 0, x, below), np.where(value < 0, above, x)
        move: Any = equation.newtons_step([x], residuals)[0]
        is_sound = ((x + move - below) * (x + move - above) <= 0) & (2 * abs(move) <= abs(last))
        move = np.where(value == 0, 0.0, np.where(is_sound, move, (below + above) / 2 - x))
        return [~(abs(move) > abs(x) * np.where(is_sound, epsilon**0.75, epsilon)), x + move, below, above, move]

    start = np.where(fa == 0, a, np.where(fb == 0, b, (a + b) / 2))
    initial = [~(np.sign(fa) * np.sign(fb) < 0), start, np.where(fa < 0, a, b), np.where(fa < 0, b, a), 2 * (b - a)]
    root = fold(r, r.graph.whole(_MOST_ITERATIONS), initial, step, halts=True)[1]
    r.looseness = max(r.looseness, r.real(xtol), r.real(rtol))
    found = in_shape(equation.solved([np.where(np.sign(fa) * np.sign(fb) <= 0, root, math.nan)])[0], shape)
    return (found, _found(root=found)) if full_output else found


def _found(**values: Any) -> Any:
    return types.SimpleNamespace(converged=True, success=True, **values)


def _by_newton(r: Recorder, equations: _Equations, start: Sequence[Traced]) -> list[Traced]:
    """A step is halved until it lowers the residuals. NaN if they do not converge."""
    start, size, epsilon = _detached(start), len(start), _epsilon(r)

    def step(_: Any, is_done: Any, least: Any, *rest: Any) -> list[Any]:
        x, moves = list(rest[:size]), list(rest[size:])
        trial = list(map(operator.add, x, moves))
        norm = functools.reduce(operator.add, map(abs, residuals := _detached(equations.at(trial))))
        is_better, further = norm < least, equations.newtons_step(trial, residuals)
        x = [np.where(is_better, new, old) for new, old in zip(trial, x, strict=True)]
        moves = [
            np.where(is_better, np.where(norm == 0, 0.0, new), old / 2) for new, old in zip(further, moves, strict=True)
        ]
        # Where rounding hides the gain, only a full step that was short already shows a root.
        lengths = [
            np.where(is_better, abs(new), abs(full) * epsilon**0.25) for new, full in zip(moves, further, strict=True)
        ]
        are_short = [
            length <= epsilon**0.75 * (abs(p) + 1e-3 * abs(first))
            for length, p, first in zip(lengths, x, start, strict=True)
        ]
        return [functools.reduce(operator.and_, are_short), np.where(is_better, norm, least), *x, *moves]

    is_done, _, *rest = fold(
        r, r.graph.whole(_MOST_ITERATIONS), [0.0, math.inf, *start, *[0.0] * size], step, halts=True
    )
    return equations.solved([np.where(is_done, x + move, math.nan) for x, move in zip(rest, rest[size:], strict=False)])


def _newton(
    r: Recorder,
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    *_: Any,
    full_output: bool = False,
    **__: Any,
) -> Any:
    equation, shape = _one_by_one(r, func, args, (x0 := r.lift(x0)).shape)
    r.looseness = max(r.looseness, r.real(tol))
    found = in_shape(_by_newton(r, equation, [Traced(r, x0.place, ())])[0], shape)
    return (found, _found(root=found)) if full_output else found


def _fsolve(
    r: Recorder,
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: float = _DEFAULT_TOLERANCE,
    **_: Any,
) -> Any:
    """Many equations are taken to be independent, which the comparison with the function then shows."""
    start = r.lift(x0).ravel()
    if (size := static(start.shape)[0]) > MOST_ROWS:
        found = _newton(r, func, start, None, args, xtol)
    else:
        states, r.looseness = _states(r, size), max(r.looseness, r.real(xtol))
        residuals = _traced(r, func, lambda: (from_entries(r, states, (size,)), *_extra(args)))
        found = stack(r, _by_newton(r, _Equations(r, states, entries_of(residuals)), scalars(start)))
    return (found, {}, 1, "The solution converged.") if full_output else found


def _root_scalar(
    r: Recorder,
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    *,
    x0: Any = None,
    xtol: Any = None,
    **_: Any,
) -> Any:
    if bracket is None or method in ("newton", "secant", "halley"):
        return _found(root=_newton(r, f, x0, None, args, xtol or 1.48e-8))
    return _found(root=_bracketed(r, f, bracket[0], bracket[1], args, xtol or 2e-12))


@functools.cache
def _gauss(count: int = 15) -> np.ndarray:
    """On [0, 1]: the nodes, their weights, and those that give the two highest Legendre coefficients."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    highest = np.polynomial.legendre.legvander(nodes, count - 1).T[-2:]
    return np.array([(nodes + 1) / 2, weights / 2, *(highest * weights * count / 2)])


def _quad(
    r: Recorder,
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = _DEFAULT_TOLERANCE,
    epsrel: float = _DEFAULT_TOLERANCE,
    limit: Any = None,
    points: Any = None,
) -> Any:
    (state,), inner = _states(r, 1), [] if points is None else list(points)
    if len(inner) > _MOST_BREAKS:
        raise TraceError(f"it gives quad {len(inner)} points, and {_MOST_BREAKS} compile.")
    body = _traced(r, func, lambda: (Traced(r, state, ()), *_extra(args))).item()
    shares = [np.clip((each - a) / np.where(a == b, 1, b - a), 0, 1) for each in inner]
    for last in range(1, len(shares)):
        for k in range(last, 0, -1):
            shares[k - 1], shares[k] = np.minimum(shares[k - 1], shares[k]), np.maximum(shares[k - 1], shares[k])
    r.tolerance, r.looseness = max(r.tolerance, 1e-9), max(r.looseness, r.real(epsabs), r.real(epsrel))
    if not inner:
        return _integral(r, body, state, a, b), 0.0
    ends = stack(r, [r.lift(each) for each in (a, *(a + (b - a) * share for share in shares), b)])

    def add(k: Traced, total: Traced) -> list[Any]:
        return [total + _integral(r, body, state, ends[k], ends[k + 1])]

    return fold(r, r.graph.whole(len(inner) + 1), [0.0], add)[0], 0.0


def _integral(r: Recorder, body: Traced, state: int, a: Any, b: Any) -> Any:
    """Gauss's rule on panels from left to right, each as wide as a polynomial of lower degree fits the integrand.

    The first spans it all, and only finds its size.
    """
    g, (share,) = r.graph, _states(r, 1)
    u, (low, high) = Traced(r, share, ()), (r.real_or_none(end) in (-math.inf, math.inf) for end in (a, b))
    x: Any
    v, rest, weight = (
        u * u * (3 - 2 * u),
        (1 - u) ** 2 * (1 + 2 * u),
        6 * u * (1 - u),
    )  # which takes a root off each end
    if low or high:
        first, last = (np.sign(r.real(end)) if is_open else 0 for end, is_open in ((a, low), (b, high)))
        x = (0 if low and high else b if low else a) + first * rest / v + last * v / rest
        weight = weight * (last / (rest * rest) - first / (v * v))
    else:
        x, weight = a + (b - a) * v, weight * (b - a)
    integrand = (Traced(r, g.substituted(body.place, {state: x.place}), ()) * weight).place
    _refuse_jumps(r, [body.place], [state], any(g.steps[k][0] == "input" for k in g.below([x.place])))
    nodes, *rules = map(r.lift, _gauss())
    tolerance = np.maximum(_epsilon(r) * 100, 1e-8)

    def panel(_: Any, is_done: Any, start: Any, width: Any, total: Any, size: Any) -> list[Any]:
        def add(k: Traced, *sums: Traced) -> list[Any]:
            value = Traced(r, g.substituted(integrand, {share: (start + width * nodes[k]).place}), ()) * width
            (still,) = _detached([value])
            terms = [value * rules[0][k], abs(still) * rules[0][k], still * rules[1][k], still * rules[2][k]]
            return list(map(operator.add, sums, terms))

        area, own, *errors = fold(r, g.whole(len(nodes)), [0.0] * 4, add)
        size, error = np.maximum(size, own), abs(errors[0]) + abs(errors[1])
        is_taken = (~(error > tolerance * size) | (width < _epsilon(r) * 64)) & (width < 1)
        end = np.where(is_taken, start + width, start)
        wider = width * np.where(error > 0, np.clip(0.9 * (tolerance * (size / error)) ** (1 / 14), 0.25, 4), 4)
        following = np.minimum(
            np.where(is_taken, np.maximum(wider, width * 0.9), np.minimum(wider, width * 0.6)), 1 - end
        )
        return [~(following > 0), end, following, np.where(is_taken, total + area, total), size]

    is_done, _, _, total, _ = fold(r, g.whole(5 * _MOST_ITERATIONS), [0.0, 0.0, 1.0, 0.0, 0.0], panel, halts=True)
    return np.where(is_done, total, math.nan)


# Whatever their arguments, these may meet a parameter in the function that they call.
CALLING: Rules = {
    "scipy.integrate": {"odeint": _odeint, "solve_ivp": _solve_ivp, "quad": _quad},
    "scipy.optimize": {
        **dict.fromkeys(("brentq", "brenth", "bisect", "ridder"), _bracketed),
        "toms748": lambda r, f, a, b, args=(), k=1, **options: _bracketed(r, f, a, b, args, **options),
        "newton": _newton,
        "fsolve": _fsolve,
        "root": lambda r, fun, x0, args=(), tol=None, **_: _found(
            x=_fsolve(r, fun, x0, args, xtol=tol or _DEFAULT_TOLERANCE)
        ),
        "root_scalar": _root_scalar,
    },
}
RULES = CALLING
