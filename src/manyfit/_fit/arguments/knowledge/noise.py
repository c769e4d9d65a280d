"""`noise_covariance`. With C = LLᵀ, the errors of L⁻¹y are independent and alike, so L⁻¹·model is fitted to it."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...._arrays import to_numpy
from ...._trace.identity import substituted
from ...maths.losses import LIKELIHOODS
from ...maths.ties import applied
from ..axes import Axes
from ..signature import FormulaFunction, Signature
from .parameters import expression_of


def _checked(given: Mapping[str, Any], axes: Axes) -> np.ndarray:
    if given["sigma"] is not None:
        raise ValueError("noise_covariance takes the place of sigma. Pass one of them.")
    if given["loss"] in LIKELIHOODS:
        raise ValueError(f"loss={given['loss']!r} is for independent points, so it takes no noise_covariance.")
    if given["groups"] is not None or len(axes.points) > 1:
        raise ValueError("noise_covariance needs each fit's points along one axis, without groups. Reshape y.")
    matrix = to_numpy(given["noise_covariance"], "noise_covariance")
    if matrix.shape != (axes.length,) * 2 or matrix.dtype.kind == "c":
        raise ValueError(
            f"noise_covariance has shape {matrix.shape} and type {matrix.dtype}. Pass one real matrix for all fits, "
            f"of shape {(axes.length,) * 2}."
        )
    matrix = matrix.astype(float)
    sizes = np.sqrt(abs(np.diag(matrix)))
    if not np.isfinite(matrix).all() or (abs(matrix - matrix.T) > 1e-5 * np.outer(sizes, sizes)).any():
        raise ValueError("noise_covariance must be finite and symmetric. Pass the whole matrix, not its factor.")
    return matrix


def whitened_data(given: Mapping[str, Any], axes: Axes) -> tuple[np.ndarray, np.ndarray]:
    """L⁻¹y, and L⁻¹. A point that all fits miss is left out of C."""
    matrix, y = _checked(given, axes), np.moveaxis(to_numpy(given["y"], "y"), axes.of_points[0], -1)
    is_missing = np.isnan(y).reshape(math.prod(axes.batch), axes.length)
    counts = ~is_missing.all(axis=1)
    if (where := given["where"]) is not None:
        with contextlib.suppress(TypeError, ValueError):  # the fit itself says what is wrong with `where`
            counts &= np.broadcast_to(np.nan_to_num(to_numpy(where, "where")), axes.batch).reshape(-1) != 0
    is_missing = is_missing[counts]
    if (is_missing != is_missing[:1]).any():
        raise ValueError(
            "with noise_covariance, all fits must miss the same points, since a missing one changes the weights of "
            "the others. Fit each pattern in a call of its own, or skip the incomplete curves with where=."
        )
    present = np.flatnonzero(~is_missing[:1].any(axis=0))
    try:
        factor = np.linalg.cholesky(matrix[np.ix_(present, present)])
    except np.linalg.LinAlgError:
        raise ValueError("noise_covariance is not positive definite. Add some noise to its diagonal.") from None
    whitening = np.zeros_like(matrix)
    whitening[np.ix_(present, present)] = np.tril(np.linalg.inv(factor))
    white = np.full(y.shape, np.nan, np.result_type(y, float))
    with np.errstate(invalid="ignore", over="ignore"):
        white[..., present] = y[..., present] @ whitening[np.ix_(present, present)].T
    white[~np.isfinite(white[..., present]).all(axis=-1) & ~np.isnan(y[..., present]).any(axis=-1)] = np.inf
    return np.moveaxis(white, -1, axes.of_points[0]), whitening


def whitened_model(function: Callable[..., Any], whitening: np.ndarray, x: Any, *parameters: Any) -> Any:
    return whitening @ (substituted(function)(x, *parameters) + np.zeros(len(whitening)))


def _formula(expression: Any, keys: tuple[Any, ...] | None, x: Any, *parameters: Any) -> Any:
    return applied(expression, [*parameters, *([x] if keys is None else (x[key] for key in keys))])


def whitened_signature(model: Signature, whitening: np.ndarray) -> Signature:
    function: Callable[..., Any] = model.function
    if isinstance(function, FormulaFunction):
        expression = expression_of(function.text, (*model.names, *(function.columns or "x")), "the formula")
        function = functools.partial(_formula, expression, function.predictors)
    return model._replace(function=functools.partial(whitened_model, function, whitening))
