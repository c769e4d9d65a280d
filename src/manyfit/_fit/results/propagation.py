"""Errors of what follows from the parameters, to first order.

With the covariance as LLᵀ, the variance of f is the sum of its squared slopes along L's columns. Those are steps of one
standard error, so central differences over a small share of them need no scale, and nothing cancels in the sum.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._expr.in_numpy import evaluate_in_numpy
from ..arguments.knowledge.parameters import expression_of

Function = Callable[[np.ndarray], np.ndarray]  # of all fits' parameters, in float64

_SHARE, _COARSE_SHARE = 1e-4, 1e-2  # of a standard error; the second is for a model that may be solved to a tolerance
_LEAST_STEP = 2e-12  # of the number that it changes: ten thousand of that one's last digits
_MOST_CANCELLED = 16  # times what the covariance's rounding adds to a variance, below which that is not reported


class Derived(NamedTuple):
    value: Any
    stderr: Any


def _columns(covariance: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Of L, with their places. Fixed and tied parameters add none, and neither does one whose error is NaN."""
    rest = np.nan_to_num(covariance.astype(float), nan=0, posinf=0, neginf=0)
    least = np.diagonal(rest, axis1=-2, axis2=-1) * (4 * np.finfo(covariance.dtype).eps)
    for j in range(rest.shape[-1]):
        pivot = rest[..., j, j]
        if (is_new := pivot > least[..., j]).any():
            column = rest[..., j, :] / np.sqrt(np.where(is_new, pivot, np.inf))[..., None]
            column[..., :j] = 0
            rest -= column[..., :, None] * column[..., None, :]
            yield j, column


def _in_turn(is_moved: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each parameter that is to be moved in some fit, and in which."""
    for j in np.flatnonzero(is_moved.reshape(-1, is_moved.shape[-1]).any(axis=0)):
        yield int(j), is_moved & (np.arange(is_moved.shape[-1]) == j)


def _share_for(values: np.ndarray, errors: np.ndarray, least: Any) -> np.ndarray:
    """A share of the `errors`, no smaller than `least`, that is not lost in the rounding of the `values`."""
    needed = np.where(errors > 0, _LEAST_STEP * abs(values) / errors, 0)
    return np.maximum(least, np.select([needed > _COARSE_SHARE, needed > _SHARE], [1, _COARSE_SHARE], _SHARE))


class Spread:
    """The parameters of all fits, and their covariance. The `tied` ones are functions of the others."""

    def __init__(self, params: np.ndarray, covariance: np.ndarray, tied: Sequence[int] = ()) -> None:
        self.params, self._epsilon = params.astype(float), float(np.finfo(covariance.dtype).eps)
        variances = np.diagonal(covariance, axis1=-2, axis2=-1).astype(float)
        self.has_no_error = ~np.isfinite(variances) & np.isfinite(params)
        self._errors = np.sqrt(np.where(np.isfinite(variances) & (variances > 0), variances, 0))
        self._covariance = covariance
        free = [j for j in range(params.shape[-1]) if j not in tied]
        own = np.zeros((*params.shape[:-1], len(free)))  # the error of each, with those before it held
        for j, column in _columns(covariance[..., free, :][..., free]):
            own[..., j] = column[..., j]
        self._may_cancel = (own < self._errors[..., free] * self._epsilon**0.25).any(axis=-1)

    def shares(self, least: float) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _share_for(self.params, self._errors, least).max(axis=-1)

    def _slopes(self, f: Function, step: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Their magnitudes. A fit is moved for its own share alone, since f's layout is not known here."""
        found: Any = 0.0
        for share in np.unique(shares):
            move = np.where((shares == share)[..., None], share * step, 0)
            found = found + abs(f(self.params + move) - f(self.params - move)) / (2 * share)
        return np.asarray(found)

    def errors(self, f: Function, shares: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
        """NaN where f depends on a parameter that `is_unknown`, or the covariance has too few digits to tell."""
        with np.errstate(all="ignore"):
            here = f(self.params)
            variance = uncorrelated = abs(here) * 0.0
            for _, column in _columns(self._covariance):
                variance = variance + self._slopes(f, column, shares) ** 2
            for _, is_moved in _in_turn(self._may_cancel[..., None] & (self._errors > 0)):
                uncorrelated = uncorrelated + self._slopes(f, self._errors * is_moved, shares)
            variance = np.where(variance < _MOST_CANCELLED * self._epsilon * uncorrelated**2, np.nan, variance)
            for _, is_moved in _in_turn(is_unknown):
                moved = self.params + np.where(is_moved, 1e-3 * np.where(self.params == 0, 1, self.params), 0)
                variance = np.where(f(moved) == here, variance, np.nan)
            return np.asarray(np.sqrt(variance))


def curve_errors(curves: Function, spread: Spread, at_bound: np.ndarray, is_exact: bool) -> np.ndarray:
    """Parameters on a bound are held, as they are for the others' errors."""
    shares = spread.shares(_SHARE if is_exact else _COARSE_SHARE)
    return spread.errors(curves, shares, spread.has_no_error & ~at_bound)


def _of_function(f: Callable[..., Any], names: Sequence[str]) -> Function:
    try:
        arguments = list(inspect.signature(f).parameters.values())
    except ValueError:
        arguments = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    has_rest = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in arguments)
    wanted = [each for each in arguments if each.name in names or each.default is each.empty]
    places = {each.name: names.index(each.name) for each in wanted if each.name in names}
    is_by_name = len(places) == len(wanted) and not has_rest
    is_in_order = all(places.get(each.name, k) == k for k, each in enumerate(wanted))
    if not is_by_name and not (is_in_order and (has_rest or len(wanted) == len(names))):
        raise ValueError(
            f"the function takes {', '.join(each.name for each in wanted)}, but the parameters are {', '.join(names)}. "
            "Name its arguments as they are named, or take them all in order."
        )

    if is_by_name:
        leading = [places[each.name] for each in wanted if each.kind == each.POSITIONAL_ONLY]
        named = list(places.items())[len(leading) :]
    elif any(each.kind == each.VAR_KEYWORD for each in arguments):
        leading, named = [], [(name, j) for j, name in enumerate(names)]
    else:
        leading, named = list(range(len(names))), []

    def call(*columns: Any) -> Any:
        return f(*[columns[j] for j in leading], **{name: columns[j] for name, j in named})

    def one_by_one(rows: np.ndarray) -> np.ndarray:
        is_finite = np.isfinite(rows).all(axis=1).tolist()
        values = [call(*row) if is_kept else np.nan for is_kept, *row in zip(is_finite, *rows.T, strict=True)]
        others = (value for value in values if not isinstance(value, float | int))
        if any(value is None or np.ndim(value) or np.iscomplexobj(value) for value in others):
            raise ValueError("the function must return one real number for each fit. Derive several one by one.")
        return np.array(values, float)

    def of_all(params: np.ndarray) -> np.ndarray:
        """On whole columns, if that gives what a few single fits do."""
        rows = params.reshape(-1, len(names))
        some = np.flatnonzero(np.isfinite(rows).all(axis=1))
        some = some[:: max(1, len(some) // 8)]
        expected = one_by_one(rows[some])
        try:
            values = np.broadcast_to(call(*rows.T.copy()), len(rows))
            is_alike = np.allclose(values[some], expected, rtol=1e-12, atol=0, equal_nan=True)
        except (TypeError, ValueError, IndexError):
            is_alike = False
        return (values if is_alike else one_by_one(rows)).reshape(params.shape[:-1])

    return of_all


def _of_formula(text: str, names: Sequence[str]) -> Function:
    expression = expression_of(text, names, "the formula")
    return lambda params: np.broadcast_to(
        evaluate_in_numpy(expression, list(np.moveaxis(params, -1, 0)), (), ()), params.shape[:-1]
    )


def derived(
    f: Any, names: Sequence[str], params: np.ndarray, covariance: np.ndarray, tied: Sequence[int] = ()
) -> Derived:
    if not isinstance(f, str) and not callable(f):
        raise TypeError(f'derive takes a formula such as "a/b", or a function, not {type(f).__name__}.')
    function = _of_formula(f, names) if isinstance(f, str) else _of_function(f, names)
    spread = Spread(params, covariance, tied)
    with np.errstate(all="ignore"):
        value, shares = function(spread.params), spread.shares(_SHARE)
        while True:  # until the steps also show in the value
            stderr = spread.errors(function, shares, spread.has_no_error)
            needed = np.where(stderr == 0, np.maximum(shares, _COARSE_SHARE), _share_for(value, stderr, shares))
            if np.array_equal(needed, shares):
                return Derived(np.array(value, params.dtype), np.array(stderr, params.dtype))
            shares = needed
