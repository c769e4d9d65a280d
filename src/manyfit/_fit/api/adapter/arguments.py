"""SciPy's arguments, checked in its order. Scripts match its errors' types and words, so those are kept."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...maths.losses import ROBUST
from ...maths.solver import DEFAULT_MAX_ITER
from ...results.statuses import users_depth

_OF_LEASTSQ = "col_deriv ftol xtol gtol maxfev epsfcn factor diag".split()
_OF_LEAST_SQUARES = (
    "ftol xtol gtol x_scale loss f_scale diff_step tr_solver tr_options jac_sparsity max_nfev maxfev verbose callback "
    "workers kwargs".split()
)


class Start(NamedTuple):
    p0: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def is_bounded(self) -> bool:
        return bool((self.lower > -np.inf).any() or (self.upper < np.inf).any())


def start_of(f: Callable[..., Any], p0: Any, bounds: Any, is_batch: bool) -> Start:
    if p0 is None:
        count = sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in inspect.signature(f).parameters.values()) - 1
        if count < 1:
            raise ValueError("Unable to determine number of fit parameters.")
    else:
        p0 = np.atleast_1d(np.asarray(p0, float))
        p0 = p0 if is_batch else p0.ravel()
        count = p0.shape[-1]
    lower, upper = (np.asarray(side, float) for side in ((bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds))
    lower, upper = (np.full(count, side) if not side.ndim or hasattr(bounds, "lb") else side for side in (lower, upper))
    if any((side.shape[-1:] if is_batch else side.shape) != (count,) for side in (lower, upper)):
        raise ValueError("Inconsistent shapes between bounds and `x0`.")
    if p0 is None:
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        with np.errstate(invalid="ignore"):
            p0 = np.select(
                [has_lower & has_upper, has_lower, has_upper], [(lower + upper) / 2, lower + 1, upper - 1], 1
            )
    return Start(p0, lower, upper)


def checked_method(method: Any, start: Start) -> str:
    if method == "lm" and start.is_bounded:
        raise ValueError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
    if method not in (None, "lm", "trf", "dogbox"):
        raise ValueError("`method` must be 'trf', 'dogbox' or 'lm'.")
    return method or ("trf" if start.is_bounded else "lm")


def checked_data(x: Any, y: Any, sigma: Any, check_finite: Any, nan_policy: Any) -> tuple[Any, np.ndarray, Any]:
    """A NaN that is left in `y` is to be omitted from its fit. One that is to spoil its fit becomes infinite."""
    is_checked = nan_policy is None if check_finite is None else check_finite
    as_array: Any = np.asarray_chkfinite if is_checked else np.asarray
    y, x = as_array(y, float), as_array(x, float) if isinstance(x, list | tuple | np.ndarray) else x
    sigma = None if sigma is None else np.asarray(sigma, float)
    if not y.size:
        raise ValueError("`ydata` must not be empty!")
    if is_checked:
        return x, y, sigma
    if nan_policy is None:
        return x, np.where(np.isnan(y), np.inf, y), sigma
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if nan_policy not in ("raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    lacks_x, lacks_y = np.isnan(np.asarray(x, float)), np.isnan(y)
    if not (lacks_x.any() or lacks_y.any()):
        return x, y, sigma
    if nan_policy == "raise":
        raise ValueError("The input contains nan values")
    if y.ndim > 1:
        return x, y, sigma
    kept = ~(lacks_x.reshape(-1, len(y)).any(axis=0) | lacks_y)
    if sigma is not None and sigma.size > 1:
        sigma = sigma[np.ix_(*[kept] * sigma.ndim)]
    return np.asarray(x, float)[..., kept], y[kept], sigma


def weights_of(sigma: np.ndarray | None, y: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Standard deviations, or else the matrix that makes the errors independent and of size one.

    In a batch, a `sigma` of the shape of `y` holds standard deviations even if it is square.
    """
    points = y.shape[-1] if y.ndim else 1
    if sigma is None or sigma.size == 1 or sigma.shape in ((points,), y.shape, (*y.shape[:-1], 1)):
        return None if sigma is None else abs(sigma.reshape(()) if sigma.size == 1 else sigma), None
    if sigma.shape != (points, points):
        raise ValueError("`sigma` has incorrect shape.")
    try:
        factor = np.linalg.cholesky(np.asarray_chkfinite(sigma))
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error
    return (np.diag(factor), None) if not np.tril(factor, -1).any() else (None, np.linalg.inv(factor))


class Settings(NamedTuple):
    loss: Any
    f_scale: float
    tol: float | None
    maxfev: int  # for the message
    max_iter: int
    noise: float | None  # of the model, where a step for differences tells it


def settings_of(method: str, jac: Any, start: Start, options: Mapping[str, Any]) -> Settings:
    """Options that only steer SciPy's own solvers are accepted, and change nothing."""
    size, loss = start.p0.shape[-1], options.get("loss", "linear")
    solver, known = ("leastsq", _OF_LEASTSQ) if method == "lm" else ("least_squares", _OF_LEAST_SQUARES)
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"{solver}() got an unexpected keyword argument {unknown[0]!r}")
    if options.get("kwargs"):
        raise TypeError("`kwargs` cannot reach the model. Bind them with functools.partial.")
    if method == "lm" and not (jac is None or callable(jac)):
        raise TypeError(f"{type(jac).__name__!r} object is not callable: with method 'lm', `jac` must be a function.")
    if not (jac is None or callable(jac) or jac in ("2-point", "3-point", "cs")):
        raise ValueError("`jac` must be '2-point', '3-point', 'cs' or callable.")
    if not (callable(loss) or loss in ("linear", *ROBUST)):
        raise ValueError(f"`loss` must be one of {['linear', *ROBUST]} or a callable.")
    maxfev = options.get("max_nfev", options.get("maxfev"))
    if method != "lm" and maxfev is not None and maxfev <= 0:
        raise ValueError("`max_nfev` must be None or positive integer.")
    if (start.lower >= start.upper).any():
        raise ValueError("Each lower bound must be strictly less than each upper bound.")
    if start.p0.ndim == 1 and method != "lm" and not ((start.lower <= start.p0) & (start.p0 <= start.upper)).all():
        raise ValueError("Initial guess is outside of provided bounds")
    if options.get("callback") is not None:
        warnings.warn("manyfit.scipy.curve_fit never calls `callback`.", stacklevel=users_depth())
    # Our tolerance is tighter, so a budget of calls buys twice the steps that it would in SciPy.
    calls_per_step = size + 1 if method == "lm" and jac is None else 1
    max_iter = math.ceil(2 * (maxfev - 1) / calls_per_step) if maxfev else DEFAULT_MAX_ITER
    is_strict = any(options.get(name, 1) is None or options.get(name, 1) < 1e-10 for name in ("ftol", "xtol"))
    noise = options.get("epsfcn") if options.get("diff_step") is None else float(np.max(options["diff_step"])) ** 2
    return Settings(
        loss, options.get("f_scale", 1.0), 1e-15 if is_strict else None, maxfev or max_iter, max_iter, noise
    )


def checked_jac(jac: Any, shape: tuple[int, int], method: str, is_transposed: bool) -> Callable[..., np.ndarray]:
    def checked(x: Any, *parameters: Any) -> np.ndarray:
        found = jac(x, *parameters)
        found = np.asarray(found.toarray() if hasattr(found, "toarray") else found, float)
        found = found.T if is_transposed else found
        if found.shape != shape and not (1 in shape and found.shape == (math.prod(shape),)):
            error = TypeError if method == "lm" else ValueError
            raise error(f"The return value of `jac` has wrong shape: expected {shape}, actual {found.shape}.")
        return found.reshape(shape)

    return checked
