"""One decay as each kind of model, its data, and SciPy's fits of it."""

import array
import contextlib
import warnings

import numpy as np
import pytest
from scipy.optimize import least_squares

import manyfit as mf

T = np.linspace(0, 4, 24)
P0 = (80.0, 1.2, 8.0)
KNOWN = {"sigma": 1.0, "prior": {"a": (75, 5)}, "tied": {"c": "10*k"}}
_RESPONSE = np.array([0.2, 0.5, 0.3])


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def blurred(t, a, k, c):
    return np.convolve(a * np.exp(-k * t), _RESPONSE)[: len(t)] + c


def foreign(t, a, k, c):
    return decay(t, *array.array("d", (a, k, c)))


KINDS = [decay, pytest.param(blurred, marks=pytest.mark.slow), pytest.param(foreign, marks=pytest.mark.slow)]


def as_its_kind(model):
    """Only the foreign model may be called on the host."""
    return pytest.warns(mf.SlowModelWarning) if model is foreign else contextlib.nullcontext()


def curves(model=decay, count=12, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal([model(T, rng.uniform(50, 100), 1, rng.uniform(5, 15)) for _ in range(count)], noise)


def tiny_calls(device, model=decay, dtype="f4"):
    t, y = T[::3].astype(dtype), curves(model, 2)[:, ::3].astype(dtype)
    with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
        assert mf.curve_fit(model, t, y, P0, shared="k", device=device, **KNOWN).success.all()
        options = {"bounds": {"k": (0.5, 2)}, "steps": 8, "chains": 1, "draws": 2, "device": device}
        assert np.isfinite(mf.posterior(model, t, y, P0, **options, **KNOWN).draws).all()


def solved(residuals, start, *, scaled=True, **options):
    """Parameters and their covariance."""
    found = least_squares(residuals, start, "3-point", xtol=1e-15, ftol=1e-15, gtol=1e-15, x_scale="jac", **options)
    spread = 2 * found.cost / (len(found.fun) - len(start)) if scaled else 1
    return found.x, np.linalg.inv(found.jac.T @ found.jac) * spread


def joint(residuals_of, count, start, shared, extra=lambda rows: [], **options):
    """One fit of all curves. `residuals_of(i, row)` are one's. Returns each one's parameters and covariance."""
    start = np.broadcast_to(start, (count, np.shape(start)[-1]))
    numbers = np.arange(start.size).reshape(start.shape)
    numbers[:, shared] = numbers[0, shared]
    kept, places = np.unique(numbers, return_inverse=True)
    places = places.reshape(start.shape)

    def residuals(flat):
        return np.concatenate([*(residuals_of(i, row) for i, row in enumerate(flat[places])), extra(flat[places])])

    flat, covariance = solved(residuals, start.ravel()[kept], **options)
    return flat[places], covariance[places[:, :, None], places[:, None, :]]


def assert_agrees(fit, params, covariance, within=1e-4):
    """In units of the standard errors."""
    errors = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    assert np.all(fit.success)
    assert np.all(abs(np.asarray(fit.params) - params) <= within * errors)
    assert np.all(abs(np.asarray(fit.stderr) - errors) <= within * errors)
    assert np.all(abs(np.asarray(fit.covariance) - covariance) <= within * errors[..., None] * errors[..., None, :])
