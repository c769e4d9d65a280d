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


class Derived(NamedTuple):
    value: Any
    stderr: Any


def _columns(covariance: np.ndarray) -> Iterator[np.ndarray]:
    """Of L. Fixed and tied parameters add none, and neither does one whose error is NaN."""
    rest = np.nan_to_num(covariance.astype(float), nan=0, posinf=0, neginf=0)
    least = np.diagonal(rest, axis1=-2, axis2=-1) * (4 * np.finfo(covariance.dtype).eps)
    for j in range(rest.shape[-1]):
        pivot = rest[..., j, j]
        if (is_new := pivot > least[..., j]).any():
            column = rest[..., j, :] / np.sqrt(np.where(is_new, pivot, np.inf))[..., None]
            column[..., :j] = 0
            rest -= column[..., :, None] * column[..., None, :]
            yield column


def _errors(f: Function, params: np.ndarray, covariance: np.ndarray, is_unknown: np.ndarray, share: float) -> Any:
    """NaN where f depends on a parameter that `is_unknown`."""
    params = params.astype(float)
    with np.errstate(all="ignore"):
        here = f(params)
        variance = abs(here) * 0.0
        for column in _columns(covariance):
            variance = variance + abs((f(params + share * column) - f(params - share * column)) / (2 * share)) ** 2
        for j in np.flatnonzero(is_unknown.reshape(-1, params.shape[-1]).any(axis=0)):
            moved = params.copy()
            moved[..., j] += np.where(is_unknown[..., j], 1e-3 * np.where(moved[..., j] == 0, 1, moved[..., j]), 0)
            variance = np.where(f(moved) == here, variance, np.nan)
        return np.asarray(np.sqrt(variance))


def _has_no_error(params: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return ~np.isfinite(np.diagonal(covariance, axis1=-2, axis2=-1)) & np.isfinite(params)


def curve_errors(
    curves: Function, params: np.ndarray, covariance: np.ndarray, at_bound: np.ndarray, is_exact: bool
) -> np.ndarray:
    """Parameters on a bound are held, as they are for the others' errors."""
    is_unknown = _has_no_error(params, covariance) & ~at_bound
    return _errors(curves, params, covariance, is_unknown, _SHARE if is_exact else _COARSE_SHARE)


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

    def call(*columns: Any) -> Any:
        if not is_by_name:
            is_named = any(each.kind == each.VAR_KEYWORD for each in arguments)
            return f(**dict(zip(names, columns, strict=True))) if is_named else f(*columns)
        leading = [columns[places[each.name]] for each in wanted if each.kind == each.POSITIONAL_ONLY]
        return f(*leading, **{name: columns[j] for name, j in list(places.items())[len(leading) :]})

    def one_by_one(rows: np.ndarray) -> np.ndarray:
        values = [call(*row) if np.isfinite(row).all() else np.nan for row in rows]
        if any(np.ndim(value) or np.iscomplexobj(value) for value in values):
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


def derived(f: Any, names: Sequence[str], params: np.ndarray, covariance: np.ndarray) -> Derived:
    if not isinstance(f, str) and not callable(f):
        raise TypeError(f'derive takes a formula such as "a/b", or a function, not {type(f).__name__}.')
    function = _of_formula(f, names) if isinstance(f, str) else _of_function(f, names)
    stderr = _errors(function, params, covariance, _has_no_error(params, covariance), _SHARE)
    with np.errstate(all="ignore"):
        return Derived(*(np.array(each, params.dtype) for each in (function(params.astype(float)), stderr)))
