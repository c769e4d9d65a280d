"""SciPy's problem as the arguments of our `curve_fit`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arguments.knowledge.noise import whitened_model
from ...arguments.signature import Signature, describe
from ..curves import DEFAULTS
from .arguments import Settings, Start

Given = dict[str, Any]


def given_for(f: Any, x: Any, y: np.ndarray, sigma: Any, start: Start, settings: Settings) -> Given:
    """Errors are left unscaled, and are those of the problem without its bounds."""
    given = {**DEFAULTS, "model": f, "x": x, "y": y, "p0": start.p0, "sigma": sigma, "absolute_sigma": True}
    given |= {"tol": settings.tol, "max_iter": settings.max_iter, "dtype": "float64", "is_adapted": True}
    given |= {"bounds": (start.lower, start.upper) if start.is_bounded else None, "noise": settings.noise}
    if not callable(settings.loss):
        given |= {"loss": settings.loss, "f_scale": settings.f_scale if settings.loss != "linear" else 1.0}
    try:
        describe(f, x, size := [1.0] * start.p0.shape[-1])
    except ValueError:  # names that our results reserve, or a count of which the function itself is to complain
        given["signature"] = Signature(describe(lambda x, *p: x, x, size).names, tuple(size), f)
    return given


def _called(given: Given, model: Callable[..., Any], **changes: Any) -> Given:
    return {**given, "model": model, "signature": None, "route": "host", **changes}


def whitened(given: Given, matrix: np.ndarray) -> Given:
    """For correlated errors: the model and the data, both times the `matrix`."""
    f, jac, y = given["model"], given.get("jac"), given["y"]
    if np.isnan(y).any():
        raise ValueError("with a covariance matrix as `sigma`, a batch cannot omit points. Fit those curves singly.")

    changes = {"y": y @ matrix.T, "jac": jac and (lambda *args: matrix @ jac(*args)), "tol": 1e-15}
    model = functools.partial(whitened_model, f, matrix)
    signature = given.get("signature") or describe(f, given["x"], [1.0] * given["p0"].shape[-1])
    return {**given, **changes, "model": model, "signature": signature._replace(function=model)}


def as_residuals(given: Given, rho: Any = None, f_scale: float = 1.0) -> Given:
    """One fit, of which the solver sees nothing but the residuals: no x, and at least as many as parameters.

    Under a loss `rho` of the user's own, their squares are its values.
    """
    f, x, y, sigma = given["model"], given["x"], given["y"], 1 if given["sigma"] is None else given["sigma"]
    spare = np.zeros(max(0, len(given["p0"]) - len(y)))

    def residuals(_: None, *parameters: Any) -> np.ndarray:
        plain = (np.asarray(f(x.copy() if isinstance(x, np.ndarray) else x, *parameters)) - y) / sigma
        return np.append(
            plain if rho is None else np.sign(plain) * f_scale * rho((plain / f_scale) ** 2)[0] ** 0.5, spare
        )

    return _called(given, residuals, x=None, y=np.zeros(len(y) + len(spare)), sigma=None, jac=None)
