"""A called model's values and slopes, by finite differences whose steps follow its noise.

A difference over h errs by u/h from noise, where u is the change of the parameter that moves the model as much as its
noise does, and by h/L from curvature, where L is the length over which the slope changes. So h is √(uL), or ∛(uL²) for
a central difference. Both come from the last slopes, so nothing depends on units, or on a value being near zero.

The noise is taken to be rounding until a short step fails. Then it is measured along that step, as the part of the
values that no cubic explains (after Moré and Wild, 2011). Small steps thus serve as long as they can: an adaptive ODE
solver's result is smooth between its rare jumps.
"""

import numpy as np

from .calling import Caller

_EPSILON, _SINGLE = float(np.finfo(float).eps), float(np.finfo(np.float32).eps)
_NOISY, _MOST_NOISE = 1e-9, 1e-3  # from the first on, differences are central
_MOST_CHANCE = 1e-2  # by which two calls may differ. It is tested where a step moves the model by as much.
_LONGEST = 0.03  # step, as a share of the largest value that the parameter has had
_GROWTH = 1e4  # of a step that moved nothing
_MISFIT = 300  # a step that proves so many times too long or too short is taken again
_TRIES = 3


def norms(rows: np.ndarray) -> np.ndarray:
    """Without the points at which the model has no value, such as those of a missing x."""
    squares = np.einsum("...i,...i", rows, rows)
    if not np.isfinite(squares).all():
        rows = np.where(np.isfinite(rows), rows, 0)
        squares = np.einsum("...i,...i", rows, rows)
    return np.sqrt(squares)


class Differences:
    """Fills `table` and `accuracy`, as `Called` reads them. The slopes belong to the parameters `at`."""

    def __init__(
        self,
        caller: Caller,
        start: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        fixed: tuple[int, ...],
        is_central: bool,
    ) -> None:
        tasks, size = start.shape
        self._caller, self._lower, self._upper = caller, lower, upper
        self._is_free = lower < upper
        self._is_free[:, list(fixed)] = False
        self.table = np.zeros((tasks, 1 + size, caller.length))
        self.accuracy = np.full((tasks, 2), caller.model.epsilon)
        self.at, self._values_at = np.full((tasks, size), np.nan), np.zeros((tasks, caller.length))
        self._typical = np.where(start == 0, 1, abs(start))
        self._norms, self._is_central = np.zeros((tasks, size)), (self.accuracy[:, 0] > _NOISY) | is_central

    def evaluate(self, tasks: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """Fill in the values. Returns the tasks whose slopes belong to other parameters."""
        is_known = (self.at[tasks] == trial[tasks]).all(axis=1)
        known, new = tasks[is_known], tasks[~is_known]
        self.table[known, 0] = self._values_at[known]
        due = new
        if len(new) and new[0] == 0 and (first := self._caller.recall(trial[0])) is not None:
            self.table[0, 0, : len(first)], due = first, new[1:]
        self.table[due, 0] = self._caller.values(due, trial[due])
        return new

    def differentiate(self, tasks: np.ndarray, trial: np.ndarray) -> None:
        """After `evaluate`."""
        here, values = trial[tasks], self.table[tasks, 0]
        self.at[tasks], self._values_at[tasks] = here, values
        if self._caller.model.jacobian is not None:
            for task, row in zip(tasks.tolist(), here, strict=True):
                self.table[task, 1:] = self._caller.slopes(task, row)
            self._norms[tasks] = norms(self.table[tasks, 1:])
            return
        self._typical[tasks] = typical = np.maximum(self._typical[tasks], abs(here))
        length, is_due = norms(values)[:, None], self._is_free[tasks]
        steps = taken = self._steps(tasks, here, length)[0]
        was_dead = np.zeros_like(is_due)
        for _ in range(_TRIES):
            rows, columns = np.nonzero(is_due)
            self._fill(tasks[rows], columns, steps[rows, columns])
            taken, slopes = np.where(is_due, steps, taken), self._norms[tasks]
            if (has_leapt := (is_due & (slopes * taken > _MOST_CHANCE * length)).any(axis=1)).any():
                self._check_repeats(tasks[has_leapt][0])
            if was_dead.any():  # a model that ignored a step which it should have felt rounds its parameters
                is_coarse = (was_dead & (slopes * taken > 1e3 * _GROWTH * _EPSILON * length)).any(axis=1)
                self._learn(tasks[is_coarse], _SINGLE)
            ideal, errors = self._steps(tasks, here, length)
            was_dead = slopes == 0
            steps = np.where(was_dead, np.minimum(taken * _GROWTH, _LONGEST * typical), ideal)
            is_due = is_due & np.where(was_dead, steps > taken, (steps > _MISFIT * taken) | (taken > _MISFIT * steps))
            if not is_due.any():
                break
        is_rounding = self._norms[tasks] * taken <= 2 * _EPSILON * length
        rows, columns = np.nonzero(is_rounding)
        self.table[tasks[rows], 1 + columns] = 0
        self.accuracy[tasks, 1] = np.where(is_rounding, 0, errors * ideal / taken).max(axis=1)

    def _steps(self, tasks: np.ndarray, here: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best steps, and the relative errors that they leave in the slopes. `length` is that of the values."""
        slopes, typical, size = self._norms[tasks], self._typical[tasks], abs(here)
        noise, power = self.accuracy[tasks, :1], np.where(self._is_central[tasks, None], 1 / 3, 1 / 2)
        natural, own = length / slopes, np.where(size > 0, size, typical)
        is_known = (natural > 0) & (natural < np.inf)
        span = np.where(is_known, np.minimum(np.maximum(size, np.minimum(0.01 * natural, typical)), natural), own)
        unfelt = noise * np.where(is_known, self._size(length, slopes, here) / slopes, own)
        steps = np.maximum(np.minimum(span * (unfelt / span) ** power, _LONGEST * typical), 16 * _EPSILON * size)
        return steps, unfelt / steps

    @staticmethod
    def _size(length: np.ndarray, slopes: np.ndarray, here: np.ndarray) -> np.ndarray:
        """Of the values and of the terms that make them up, to which the noise is relative."""
        return np.hypot(length, norms(slopes * here)[:, None])

    def _fill(self, tasks: np.ndarray, columns: np.ndarray, steps: np.ndarray) -> None:
        """One column of slopes for each entry. No step leaves the bounds, and one that finds no value turns round."""
        here, low, high = self.at[tasks, columns], self._lower[tasks, columns], self._upper[tasks, columns]
        up, down, values = np.minimum(here + steps, high), np.maximum(here - steps, low), self._values_at[tasks]
        has_room = np.minimum(high - here, here - low) >= steps
        goes_up = np.where(has_room, here >= 0, up - here >= here - down)
        ahead, behind = np.where(goes_up, up, down), np.where(goes_up, down, up)

        def slopes_to(ends: np.ndarray, which: slice | np.ndarray) -> np.ndarray:
            rows = self.at[tasks[which]]
            rows[np.arange(len(rows)), columns[which]] = ends[which]
            return (self._caller.values(tasks[which], rows) - values[which]) / (ends - here)[which, None]

        def fail(slopes: np.ndarray, which: slice | np.ndarray) -> np.ndarray:
            return (np.isfinite(values[which]) & ~np.isfinite(slopes)).any(axis=1)

        slopes = slopes_to(ahead, slice(None))
        has_failed = fail(slopes, slice(None))
        which = np.flatnonzero((has_failed | self._is_central[tasks]) & (behind != here))
        if len(which):
            # The slope of the parabola through the three, which holds for a step that a bound has cut short, too.
            others, share = slopes_to(behind, which), ((ahead - here) / (ahead - behind))[which, None]
            both = np.where(
                fail(others, which)[:, None], slopes[which], slopes[which] + share * (others - slopes[which])
            )
            is_lopsided = (share > 0.9) & ~has_failed[which, None]
            slopes[which] = np.where(has_failed[which, None], others, np.where(is_lopsided, slopes[which], both))
        self.table[tasks, 1 + columns], self._norms[tasks, columns] = slopes, norms(slopes)

    def is_short(self, tasks: np.ndarray) -> np.ndarray:
        """Whether the step to the values in the table has hardly moved the model."""
        return norms(self.table[tasks, 0] - self._values_at[tasks]) < 3 * _MOST_NOISE * norms(self._values_at[tasks])

    def examine(self, task: int, trial: np.ndarray, is_close: bool) -> bool:
        """Measure the noise along a step that failed. Returns whether the fit should start again, on better slopes."""
        tasks, first = np.array([task]), self.at[task]
        between = self._caller.values(tasks.repeat(3), first + np.array([[0.25], [0.5], [0.75]]) * (trial - first))
        line = np.vstack([self._values_at[task], between, self.table[task, 0]])
        # Scaled so that noise gives the same for each order, while a smooth curve gives ever less.
        second, fourth = norms(np.diff(line, 2, axis=0)).mean() / 6**0.5, norms(np.diff(line, 4, axis=0))[0] / 70**0.5
        noise = fourth / self._size(norms(line[:1])[:, None], self._norms[tasks], first)[0, 0]
        was_central = self._is_central[task]
        is_noisier = fourth > 0.2 * second and 10 * self.accuracy[task, 0] < noise < 10 * _MOST_NOISE
        if is_noisier:
            self._learn(tasks, min(noise, _MOST_NOISE))
        self._is_central[task] |= is_close
        if is_new := bool(is_noisier or self._is_central[task] != was_central):
            self.at[task], self._norms[task] = np.nan, 0 if is_noisier else self._norms[task]
        return is_new

    def _check_repeats(self, task: int) -> None:
        """Slopes of so much chance would be so steep that any start passed for a minimum."""
        before = self._values_at[[task]]
        change = norms(self._caller.values(np.array([task]), self.at[[task]]) - before)[0] / norms(before)[0]
        if change > _MOST_CHANCE:
            raise ValueError(
                f"the model's values differ by {change:.0%} between two calls with the same parameters, so it has no "
                "slopes. If it draws random numbers, draw them once beforehand, or seed it within each call."
            )

    def _learn(self, tasks: np.ndarray, noise: float) -> None:
        self.accuracy[tasks, 0] = np.maximum(self.accuracy[tasks, 0], noise)
        self._is_central[tasks] |= noise > _NOISY
