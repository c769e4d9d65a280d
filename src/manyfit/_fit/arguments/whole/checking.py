"""Whether a whole curve's kernel is its function, and has its slopes; and which form of it a fit needs.

It is the kernel itself that is compared, on the CPU, so the comparison covers every rewrite.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...._expr.curves.ode import TOLERANCES
from ...._lang import F32
from ...._trace.checking import definition, outcome, uniform
from ...._trace.refusals import Mismatch, TraceError
from ...maths.whole_curve import WholeCurve
from ...run.calling import conformed
from ...run.whole_curve import curves_of
from .tracing import Traces

_MOST_POINTS = 4096  # that are compared
NEAR = 5  # rows, with which the probes begin
_NARROW = 3e-5  # of a curve's size: the rounding that float32 may leave in it
_OF_SOLVERS = "Its solver may be that far off: tighten the tolerances, and tell it where a narrow feature lies."
_OF_ARRAYS = "It may keep a state, draw random numbers, or change an array that has two names."


def rows_near(start: np.ndarray, held: Sequence[float], limits: Any) -> np.ndarray:
    """The start, and others within a fifth of it."""
    shares = 0.4 * uniform((NEAR - 1) * len(start), 2).reshape(NEAR - 1, -1) - 0.2
    low, high = np.array(limits)
    moves = shares * np.where(start == 0, np.minimum(0.1, high - low), np.minimum(abs(start), high - low))
    rows = np.where((low < start + moves) & (start + moves < high), start + moves, start - moves)
    return np.vstack([start, np.where(np.isnan(held), np.clip(rows, low, high), held)])


class Probes(NamedTuple):
    """Rows of parameters, each with the number of a fit; what makes that fit's x, and its own inputs by row."""

    rows: np.ndarray
    makers: Sequence[Callable[[], Any]]
    own: Sequence[np.ndarray]


class Comparison:
    def __init__(self, function: Any, names: Sequence[str], trace: Traces, probes: Probes) -> None:
        self._function, self._names, self._trace, self._probes = function, names, trace, probes
        self._stride = -(-trace.program.points // _MOST_POINTS) | 1
        self._usual, self._is_complex = 0.0, False

    def _ours(self, problem: WholeCurve, rows: np.ndarray, probes: Any = slice(None), **options: Any) -> np.ndarray:
        own = [each[probes] for each in self._probes.own]
        return curves_of(problem, self._trace.program, rows, own, self._stride, **options)

    def _theirs(self, k: int, row: np.ndarray) -> np.ndarray | None:
        def call() -> np.ndarray:
            return conformed(self._function(self._probes.makers[k](), *row), self._trace.shape, self._is_complex)

        found = outcome(call)
        return None if found is None else found.ravel()[:: self._stride]

    def _refusal(self, kind: type[TraceError], text: str, k: int | None = None) -> TraceError:
        pairs = zip(self._names, self._probes.rows[k], strict=False) if k is not None else ()
        at = ", ".join(f"{name} = {value:.6g}" for name, value in pairs)
        name = getattr(self._function, "__name__", "the function")
        return kind(f"{name} cannot be traced: {f'with {at} ' * bool(at)}{text}{definition(self._function)}")

    def passed(self, problem: WholeCurve, *, in_float32: bool = False) -> WholeCurve:
        """The problem as a first attempt should take it. It raises `TraceError` unless the two agree."""
        rows, self._is_complex = self._probes.rows, problem.rows_per_point == 2
        ours, has_ode = self._ours(problem, rows), any(step[0] == "ode" for step in problem.expression)
        if has_ode and not problem.may_be_stiff and not np.isfinite(ours[:NEAR, :, 0]).all():
            return self.passed(replace(problem, may_be_stiff=True), in_float32=in_float32)
        # Far from the start, the function is spared the rows at which it might never return.
        compared = [
            self._compare(problem, k, values[:, 0])
            for k, values in enumerate(ours)
            if k < NEAR or np.isfinite(values[:, 0]).all()
        ]
        if not any(compared):
            raise self._refusal(TraceError, "it has no finite value near the start, to compare with its trace.")
        if problem.free:
            self._compare_slopes(problem, ours[1:NEAR])
            problem = self._with_slopes_at_start(problem, ours[0])
        return replace(problem, needs_float64=in_float32 and not self._suits_float32(problem, ours[:NEAR, :, 0]))

    def _compare(self, problem: WholeCurve, k: int, got: np.ndarray) -> bool:
        """Whether there was anything to compare."""
        row, trace = self._probes.rows[k], self._trace
        if (expected := self._theirs(k, row)) is None or not (is_defined := np.isfinite(expected)).any():
            return False
        is_narrow = trace.is_narrow or np.finfo(expected.dtype).bits < 64
        is_exact = k < NEAR and not trace.program.tolerance  # at a kink, no solver keeps to a tight tolerance
        share = max(_NARROW if is_narrow else 1e-9 if is_exact else 1e-6, min(0.1, 300 * trace.looseness))
        size = abs(expected[is_defined]).max()
        self._usual = max(self._usual, size * (k < NEAR))  # a curve that has all but vanished is no curve to fit
        with np.errstate(all="ignore"):
            excess = np.where(is_defined, abs(got - expected) - share * max(size, 1e-6 * self._usual), 0)
            # It may be rounding still, where the last digits of the parameters matter; unless it is chance.
            if not (excess <= 0).all() and np.array_equal(self._theirs(k, row), expected, equal_nan=True):  # type: ignore[arg-type]
                moved = row * (
                    1
                    + (2e-7 if is_narrow else 1e-13 if k < NEAR else 1e-11)
                    * np.array([[1], [-1]])
                    * (1 + uniform(len(row)))
                )
                changes = [self._ours(problem, moved, [k, k])[..., 0] - got]
                changes += [each - expected for each in (self._theirs(k, each) for each in moved) if each is not None]
                excess -= 30 * max(np.max(abs(each), where=np.isfinite(each), initial=0) for each in changes)
        if (wrong := np.flatnonzero(~(excess <= 0))).size:
            at = wrong[0]
            values = f"it returns {expected[at]:.9g} at point {at * self._stride}, but its trace gives {got[at]:.9g}."
            causes = _OF_SOLVERS if trace.looseness else _OF_ARRAYS
            raise self._refusal(Mismatch, f"{values} {causes}", k)
        return True

    def _compare_slopes(self, problem: WholeCurve, ours: np.ndarray) -> None:
        """A loop that searches, as bisection does, has the right values and no slope."""
        rows = self._probes.rows[1:NEAR]
        for column, j in enumerate(problem.free, 1):
            steps = np.array([1e-4, -1e-4, 3e-5, -3e-5])[:, None] * rows[:, j]
            moved = rows + steps[..., None] * (np.arange(problem.size) == j)
            probes = np.tile(np.arange(1, 1 + len(rows)), len(steps))
            values = self._ours(problem, moved.reshape(-1, problem.size), probes)[..., 0].reshape(*steps.shape, -1)
            with np.errstate(all="ignore"):
                coarse, fine = (values[::2] - values[1::2]) / (2 * steps[::2, :, None])
                size, doubt, error = (
                    np.linalg.norm(each, axis=-1) for each in (coarse, coarse - fine, ours[..., column] - coarse)
                )
                shows = size * abs(rows[:, j]) > 1e-5 * np.linalg.norm(ours[..., 0], axis=-1)
                is_wrong = shows & ~(error <= np.maximum(0.03 * size, 5 * doubt))
            if 2 * is_wrong.sum() > len(rows):
                text = f"its steps do not show how it changes with {self._names[j]}, which moves a jump or a search."
                raise self._refusal(TraceError, f"{text} For a search by bisection, use brentq.")

    def _with_slopes_at_start(self, problem: WholeCurve, first: np.ndarray) -> WholeCurve:
        """A shift that blends its floor and its ceiling has none at a whole number, where the two are one."""
        flat = {column: j for column, j in enumerate(problem.free, 1) if not first[:, column].any()}
        if not flat or not any(step[0] == "floor" for step in problem.expression):
            return problem
        nudged = replace(problem, nudged=tuple(flat.values()))
        (moved,) = self._ours(nudged, self._probes.rows[:1], slice(1))
        is_same = np.allclose(moved[:, 0], first[:, 0], 0, 1e-12 * abs(first[:, 0]).max())
        return nudged if is_same and moved[:, list(flat)].any() else problem

    def _suits_float32(self, problem: WholeCurve, exact: np.ndarray) -> bool:
        tolerance = self._trace.program.tolerance
        if problem.may_be_stiff or 0 < tolerance < TOLERANCES[F32][0]:
            return False
        narrow = self._ours(replace(problem, free=()), self._probes.rows[:NEAR], slice(NEAR), type=F32)[..., 0]
        with np.errstate(all="ignore"):
            sizes = np.max(abs(exact), -1, where=np.isfinite(exact), initial=0, keepdims=True)
            return not (np.isfinite(exact) & ~(abs(narrow - exact) <= _NARROW * sizes)).any() and math.isfinite(
                sizes.max()
            )
