"""The adapter's `curve_fit`: one fit, which raises as SciPy does, or a batch, which does not."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ...._status import FitWarning, Status
from ...results.statuses import users_depth, warn_of_failures, warn_of_slowness
from ..call import fit
from .arguments import Settings, Start, checked_data, checked_jac, checked_method, settings_of, start_of, weights_of
from .posing import Given, as_residuals, given_for, whitened
from .results import Linearised, scaled

_FTOL = 1.49012e-8  # SciPy's
_CONVERGED = "The sum of squares can fall by less than the tolerance."


class _Outcome(NamedTuple):
    params: np.ndarray
    covariance: np.ndarray  # unscaled
    chi2: Any
    points: Any
    steps: Any
    ier: Any


def curve_fit(  # type: ignore[no-untyped-def]  # even annotations would make the signature differ from SciPy's
    f, xdata, ydata, p0=None, sigma=None, absolute_sigma=False, check_finite=None, bounds=(-np.inf, np.inf),
    method=None, jac=None, *, full_output=False, nan_policy=None, **kwargs,
):  # fmt: skip
    """`scipy.optimize.curve_fit`, with its arguments, results, warnings and exceptions, on manyfit's solver in float64.

    >>> popt, pcov = curve_fit(decay, t, y, p0=(80, 1, 0))

    `ydata` may be a batch, `(*batch, n)`; `xdata`, `sigma`, `p0` and `bounds` may then differ between its fits. A fit
    of a batch for which SciPy would raise gets NaN and an infinite covariance, and the call warns with `FitWarning`.

    `method` and `jac` are checked, but change nothing for a model that compiles. One that does not is called on the
    host, with `jac` if there is one, and the call warns with `SlowModelWarning`.

    `f`, `absolute_sigma`, `check_finite`, `full_output`, `nan_policy` and the solvers' `kwargs` are SciPy's, but
    `maxfev` and `nfev` count steps, not calls. In a batch, "omit" drops residuals, and `f` still sees all of `xdata`.
    """
    start = start_of(f, p0, bounds, np.ndim(ydata) > 1)
    method, size = checked_method(method, start), start.p0.shape[-1]
    x, y, sigma = checked_data(xdata, ydata, sigma, check_finite, nan_policy)
    deviations, whitening = weights_of(sigma, y)
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument.")
    if y.size == 1 and y.ndim < 2:  # it stands for as many points as the model returns
        y = np.full(np.size(f(x, *start.p0)), y.item())
    if method == "lm" and size > y.shape[-1]:
        raise TypeError(f"The number of func parameters={size} must not exceed the number of data points={y.shape[-1]}")
    settings = settings_of(method, jac, start, kwargs)
    given = given_for(f, x, y, deviations, start, settings)
    if callable(jac):
        given["jac"] = checked_jac(jac, (y.shape[-1], size), method, kwargs.get("col_deriv", False))
    if whitening is not None:
        given = whitened(given, whitening)

    found = _fit_batch(given, settings) if y.ndim > 1 else _fit_one(given, start, settings, method)
    covariance = scaled(found.covariance, found.chi2, found.points - size, absolute_sigma)
    if not full_output:
        return found.params, covariance
    details = {"nfev": found.steps + 1, **Linearised.at(given, start, found.params).details(method)}
    message = _CONVERGED if np.all(found.ier == 1) else "No step lowers the sum of squares."
    return found.params, covariance, details, message, found.ier


def _fit_batch(given: Given, settings: Settings) -> _Outcome:
    if callable(settings.loss):
        raise ValueError("a batch needs one of the named losses, not a function. Fit the curves singly.")
    result = fit(given)
    status = result.status
    warn_of_failures(np.where(status == Status.SINGULAR, Status.CONVERGED, status))
    is_spent = ~result.success & (result.n_iter >= settings.max_iter)
    ier = np.select([status > Status.SINGULAR, is_spent, status == Status.MAX_ITER], [0, 5, 2], 1)
    result.params[is_spent], result.covariance[is_spent] = np.nan, np.nan
    return _Outcome(result.params, result.covariance, result.chi2, result.n_points, result.n_iter, ier)


def _fit_one(given: Given, start: Start, settings: Settings, method: str) -> _Outcome:
    points, size, sigma = len(given["y"]), len(start.p0), given["sigma"]
    if not (np.isfinite(start.p0).all() and (sigma is None or (sigma > 0).all())):
        return _without_a_start(start, method, points)
    if callable(settings.loss):
        warn_of_slowness("the model is called on the host, since `loss` is a function. A named loss would compile.")
        given = as_residuals(given, settings.loss, settings.f_scale)
    result = fit(given)
    if not result.success and result._curve and result._curve.binding and result._curve.binding.may_raise:
        result = fit(given | {"route": "host"})  # if the function's own error is what stopped it, this raises that
    if result.status > Status.SINGULAR or result.n_points < points:
        # SciPy starts inside its bounds, minds no infinite slope or unused NaN in x, and needs no spare points.
        margin = np.minimum(1e-10 * np.maximum(1, abs(start.p0)), (start.upper - start.lower) / 2)
        inside = np.where(start.p0 == start.lower, 1, np.where(start.p0 == start.upper, -1, 0)) * margin
        result = fit(given := as_residuals(given) | {"p0": start.p0 + inside})
    if result.status > Status.SINGULAR:
        return _without_a_start(start, method, points)
    if result.compiled and given.get("jac"):
        given["jac"](given["x"], *result.params)  # to check it
    covariance, chi2, ier = result.covariance, float(result.chi2), 1
    if not result.success:
        local = Linearised.at(given, start, result.params)
        gain = local.gain((result.params <= start.lower) | (result.params >= start.upper))
        is_level = gain <= _FTOL * chi2 + 1e-24 * np.sum((local.jacobian * result.params) ** 2)
        if result.n_iter >= settings.max_iter and not is_level:
            raise RuntimeError(f"Optimal parameters not found: {_spent(method, settings.maxfev)}")
        if not is_level and gain > chi2 / max(points - size, 1):
            message = "the fit has stalled, and may not be at a minimum. Try another p0, or bounds."
            warnings.warn(message, FitWarning, stacklevel=users_depth())
        ier = 1 if is_level else 2
        covariance = local.pseudo_inverse() if result.status == Status.SINGULAR and method != "lm" else covariance
    return _Outcome(result.params, covariance, chi2, points, int(result.n_iter), ier)


def _without_a_start(start: Start, method: str, points: int) -> _Outcome:
    """MINPACK returns the start, and SciPy then warns that it has no covariance."""
    if method != "lm":
        raise ValueError("Residuals are not finite in the initial point.")
    return _Outcome(start.p0.copy(), np.full(start.p0.shape * 2, np.nan), np.nan, points, 0, 4)


def _spent(method: str, maxfev: int) -> str:
    if method == "lm":
        return f"Number of calls to function has reached maxfev = {maxfev}."
    return "The maximum number of function evaluations is exceeded."
