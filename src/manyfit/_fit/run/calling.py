"""Calling a user's function on real values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._arrays.view import Shape

# What these say is wrong with the code or the machine. Any other error may say that parameters are out of range.
BUGS = (NameError, TypeError, AttributeError, KeyError, ImportError, OSError, MemoryError, NotImplementedError)


def as_numbers(result: Any) -> np.ndarray:
    if result is None:
        raise TypeError("the model returns nothing; return one array.")
    return to_numpy(result, "the model's result")


def conformed(result: Any, shape: Shape, is_complex: bool) -> np.ndarray:
    """In the `shape` of one fit's points. A grid may come flat, or the reverse, but never transposed."""
    values = as_numbers(result)
    if values.dtype.kind == "c" and not is_complex:
        values = np.where(values.imag == 0, values.real, np.nan)
    own, wanted = ([n for n in each if n != 1] for each in (values.shape, shape))
    if values.size == math.prod(shape) and (own == wanted or min(len(own), len(wanted)) == 1):
        return values.reshape(shape)
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"the model returns shape {values.shape}, but one fit's points have shape {shape}.") from None


@dataclass(frozen=True, eq=False)
class HostModel:
    function: Callable[..., Any]
    # Of a fit's number: what makes its x, afresh in case the function changes it, and the shape of its points.
    of_fit: Callable[[int], tuple[Callable[[], Any], Shape]]
    is_complex: bool
    epsilon: float  # of the type that it returns
    # What the check of the call has found, by fit and parameters, so that the solver need not ask again.
    known: dict[tuple[int, bytes], np.ndarray] = field(default_factory=dict)
    jacobian: Callable[..., Any] | None = None  # as SciPy's `jac`
    errors: dict[int, Exception] = field(default_factory=dict)  # of the first few fits for which it raised


class Caller:
    """For tasks that belong to these `fits`. A row of values has `length` floats, and zeros after a short fit's end."""

    def __init__(self, model: HostModel, fits: list[int], points: int) -> None:
        self.model, self.length, self._fits = model, points * (1 + model.is_complex), fits
        known = {fit: model.of_fit(fit) for fit in set(fits)}
        self._tasks = [(*known[fit], math.prod(known[fit][1])) for fit in fits]
        self._dtype = np.dtype(complex if model.is_complex else float)
        self._last_good: tuple[int, np.ndarray] | None = None

    def recall(self, row: np.ndarray) -> np.ndarray | None:
        """The first task's values, if they are known."""
        found = self.model.known.pop((self._fits[0], row.tobytes()), None)
        return None if found is None else found.astype(self._dtype).reshape(-1).view(float)

    def values(self, tasks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """At each task's row of parameters; NaN where the function refuses them."""
        found = np.zeros((len(tasks), self.length))
        function, dtype, known, good = self.model.function, self._dtype, self._tasks, self._last_good
        out, are_finite = found.view(dtype), np.isfinite(rows).all(axis=1).tolist()
        for k, (task, row) in enumerate(zip(tasks.tolist(), rows, strict=True)):
            make_x, shape, size = known[task]
            try:
                result = function(make_x(), *row) if are_finite[k] else math.nan
            except BUGS:
                raise
            except Exception as error:
                self._note(error, task, good)
                result = math.nan
            else:
                good = (task, row) if are_finite[k] else good
            if type(result) is not np.ndarray or result.shape != shape or result.dtype != dtype:
                result = conformed(result, shape, self.model.is_complex)
            out[k, :size] = result if len(shape) == 1 else result.reshape(-1)
        self._last_good = good
        return found

    def _note(self, error: Exception, task: int, good: tuple[int, np.ndarray] | None) -> None:
        """If the function now fails where it worked before, the parameters are not to blame."""
        if good is not None:
            self.model.function(self._tasks[good[0]][0](), *good[1])
        if len(self.model.errors) < 16:
            self.model.errors.setdefault(self._fits[task], error)

    def slopes(self, task: int, row: np.ndarray) -> np.ndarray:
        """From the user's own Jacobian, a row for each parameter."""
        assert self.model.jacobian is not None
        make_x, _, size = self._tasks[task]
        return np.broadcast_to(as_numbers(self.model.jacobian(make_x(), *row)), (size, len(row))).T
