"""What the fits are compared with: SciPy, converged as far as float64 allows."""

import numpy as np
from scipy.optimize import least_squares

X, Y = np.arange(6.0), np.array([200.0, 121, 74, 45, 27, 16])
DECAY = "a*exp(-k*x)"


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def decays(count, points, seed=0, dtype=float):
    rng, t = np.random.default_rng(seed), np.linspace(0, 4, points)
    truth = np.array([100, 1, 10]) * rng.uniform(0.7, 1.3, (count, 3))
    return t.astype(dtype), (decay(t, *truth.T[..., None]) + rng.normal(size=(count, points))).astype(dtype)


def solve(residuals, p0, absolute_sigma=False, jac="cs"):
    """Parameters, covariance and chi2. By default the derivatives are complex steps, which are exact."""
    best = least_squares(residuals, np.asarray(p0, float), jac, x_scale="jac", xtol=1e-15, ftol=1e-15, gtol=None)
    _, singular, rotation = np.linalg.svd(best.jac, full_matrices=False)
    spread = 1 if absolute_sigma else 2 * best.cost / (len(best.fun) - len(best.x))
    return best.x, (rotation.T / singular**2) @ rotation * spread, 2 * best.cost


def scipy_fit(model, x, y, p0, sigma=1.0, absolute_sigma=False):
    x, y = np.asarray(x, float), np.asarray(y, float)
    keep = ~np.isnan(y + sigma + np.atleast_2d(x).sum(0))
    return solve(
        lambda p: (model(x[..., keep], *p) - y[keep]) / np.broadcast_to(sigma, y.shape)[keep], p0, absolute_sigma
    )


def scipy_circle(points, p0, sigma=1.0):
    x, y = np.asarray(points, float)[~np.isnan(points).any(-1)].T
    return solve(lambda p: (np.sqrt((x - p[0]) ** 2 + (y - p[1]) ** 2) - p[2]) / sigma, p0)


def assert_matches(fit, reference, tolerance=None):
    """One fit. Parameters agree to that fraction of their errors, and the covariance to that fraction of its scale."""
    params, covariance, chi2 = reference
    tolerance = tolerance or (1e-5 if np.asarray(fit.params).dtype == np.float64 else 1e-2)
    stderr = np.sqrt(np.diag(covariance))
    assert bool(fit.success), fit
    for got, expected, scale in (
        (fit.params, params, stderr),
        (fit.stderr, stderr, stderr),
        (fit.covariance, covariance, np.outer(stderr, stderr)),
        (fit.chi2, chi2, chi2),
    ):
        assert (np.abs(np.asarray(got) - expected) <= tolerance * scale).all(), (got, expected)


def arcs(count, points, span=np.pi, seed=0, noise=0.01):
    """Points on circles of radius 5 about (10, -20)."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, (count, 1)) + np.linspace(0, span, points)
    return 5 * np.stack([np.cos(angle), np.sin(angle)], -1) + [10, -20] + noise * rng.normal(size=(count, points, 2))


def peaks(x, offset, *p):
    return offset + sum(a * np.exp(-(((x - m) / w) ** 2)) for a, m, w in zip(p[::3], p[1::3], p[2::3], strict=True))


def peak_data(parameters, count, points, seed=0):
    """`parameters` is one more than a multiple of three."""
    rng, n = np.random.default_rng(seed), parameters // 3
    truth = np.array([1, *np.column_stack([rng.uniform(5, 10, n), np.arange(n) + 0.5, np.full(n, 0.25)]).ravel()])
    x = np.linspace(0, n, points)
    return x, peaks(x, *truth) + 0.05 * rng.normal(size=(count, points)), truth + 0.03 * rng.normal(size=parameters)


def notch(f, real, imag, depth, phase, center, width):
    return (real + 1j * imag) * (1 - depth * np.exp(1j * phase) / (1 + 2j * (f - center) / width))
