"""Our result in SciPy's terms."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ...._status import FitWarning
from ...arguments.prepare import prepare
from ...results.statuses import users_depth
from ...run.calling import Caller
from ...run.differences import Differences
from .arguments import Start
from .posing import Given


class Linearised(NamedTuple):
    """Weighted: the model less the data, and its slopes, `(*batch, n, P)`. Both are zero at an omitted point."""

    residuals: np.ndarray
    jacobian: np.ndarray

    @classmethod
    def at(cls, given: Given, start: Start, parameters: np.ndarray) -> "Linearised":
        y, rows = given["y"], parameters.reshape(-1, parameters.shape[-1])
        model = prepare({**given, "route": "host"})[0].host
        assert model is not None
        lower, upper = (np.broadcast_to(side, parameters.shape).reshape(rows.shape) for side in start[1:])
        found = Differences(Caller(model, list(range(len(rows))), y.shape[-1]), rows, lower, upper, (), True)
        with np.errstate(all="ignore"):
            found.differentiate(found.evaluate(np.arange(len(rows)), rows), rows)
            found.table[:, 0] -= y.reshape(len(rows), -1)
            table = np.moveaxis(found.table, 1, 0).reshape(-1, *y.shape) / (
                1 if given["sigma"] is None else given["sigma"]
            )
        table = np.where(np.isnan(y), 0, table)
        return cls(table[0], np.moveaxis(table[1:], 0, -1))

    def gain(self, is_held: np.ndarray) -> float:
        """How far one fit's cost would fall in a Gauss-Newton step."""
        columns = self.jacobian[:, ~is_held]
        if not np.isfinite(columns).all():
            return np.inf
        columns = columns / np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
        return float(np.sum((columns @ np.linalg.lstsq(columns, self.residuals, 1e-7)[0]) ** 2))

    def pseudo_inverse(self) -> np.ndarray:
        """Of JᵀJ, as SciPy's bounded methods report it where the data leave a direction open."""
        if not np.isfinite(self.jacobian).all():
            return np.full(self.jacobian.shape[-1:] * 2, np.nan)
        inverse = np.linalg.pinv(self.jacobian, np.finfo(float).eps * max(self.jacobian.shape))
        return inverse @ inverse.T

    def details(self, method: str) -> dict[str, np.ndarray]:
        """With MINPACK's QR factors for "lm", which need no pivoting here."""
        if method != "lm":
            return {"fvec": self.residuals}
        *batch, _, size = (jacobian := np.nan_to_num(self.jacobian)).shape
        return {
            "fvec": self.residuals,
            "fjac": np.linalg.qr(jacobian, "raw")[0],
            "ipvt": np.broadcast_to(np.arange(size, dtype=np.int32), (*batch, size)).copy(),
            "qtf": np.einsum("...ij,...i", np.linalg.qr(jacobian)[0], self.residuals),
        }


def scaled(covariance: np.ndarray, chi2: Any, dof: Any, absolute_sigma: Any) -> np.ndarray:
    """By the scatter of the residuals. What cannot be estimated is infinite, with a warning."""
    if not absolute_sigma:
        covariance = covariance * np.where(dof > 0, chi2 / np.maximum(dof, 1), np.nan)[..., None, None]
    if not (is_unknown := np.isnan(covariance).any(axis=(-2, -1), keepdims=True)).any():
        return covariance
    try:
        from scipy.optimize import OptimizeWarning as category
    except ImportError:
        category = FitWarning
    warnings.warn("Covariance of the parameters could not be estimated", category, stacklevel=users_depth())
    return np.where(is_unknown, np.inf, covariance)
