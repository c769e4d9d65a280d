"""Ready-made models find their own start, and models may be written as people write them."""

import functools
import math
import pickle
from math import exp, sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from scipy.stats import norm

import manyfit as mf
from manyfit import models

X, GRID = np.linspace(0, 10, 100), tuple(np.indices((11, 11), float)[::-1])
AMPLITUDE, OFFSET, PLACE = (1, 10), (-5, 5), (3.5, 6.5)
# The x, and the range of each parameter. A first range is flipped in sign at random if `signed`.
RANGES = {
    "gaussian": (X, True, [AMPLITUDE, (2, 8), (0.15, 1.5), OFFSET]),
    "lorentzian": (X, True, [AMPLITUDE, (2, 8), (0.15, 1.5), OFFSET]),
    "voigt": (X, True, [AMPLITUDE, (3, 7), (0.2, 0.7), (0.2, 0.7), OFFSET]),
    "exponential": (X, True, [AMPLITUDE, (0.1, 3), OFFSET]),
    "biexponential": (X, False, [(3, 10), (2, 5), (3, 10), (0.2, 0.5), OFFSET]),
    "logistic4": (np.r_[0, np.geomspace(0.01, 100, 23)], False, [(-2, 2), (5, 10), (0.1, 10), (0.7, 3)]),
    "power_law": (X + 0.5, True, [AMPLITUDE, (-2, 3)]),
    "damped_sine": (X, True, [AMPLITUDE, (0.02, 0.6), (0.15, 3), (-3, 3), OFFSET]),
    "polynomial": (X, True, [AMPLITUDE, (-1, 1), (-1, 1), (-0.1, 0.1)]),
    "gaussian_2d": (GRID, True, [AMPLITUDE, PLACE, PLACE, (0.7, 2.5), OFFSET]),
    "gaussian_2d_elliptic": (GRID, False, [AMPLITUDE, PLACE, PLACE, (0.7, 2.5), (0.7, 2.5), OFFSET]),
    "gaussian_2d_rotated": (GRID, False, [AMPLITUDE, PLACE, PLACE, (1.3, 2.5), (0.7, 1.2), (-1.5, 1.5), OFFSET]),
    "gaussian_2d_integrated": (GRID, False, [(10, 100), PLACE, PLACE, (0.7, 2.5), OFFSET]),
}


@functools.cache
def random_curves(name, count):
    """The model, x, curves with 2% noise, and the cost that SciPy reaches from the truth."""
    (x, signed, ranges), rng = RANGES[name], np.random.default_rng(0)
    model = models.polynomial(3) if name == "polynomial" else getattr(models, name)
    truth = rng.uniform(*np.transpose(ranges), (count, len(ranges)))
    truth[:, 0] *= rng.choice([-1, 1], count) if signed else 1
    clean = np.array([model(x, *p) for p in truth])
    y = clean + 0.02 * np.array([np.ptp(each) for each in clean]).reshape(-1, *[1] * (clean.ndim - 1)) * rng.normal(
        size=clean.shape
    )
    with np.errstate(all="ignore"):
        costs = [
            2 * optimize.least_squares(lambda p, d=d: (model(x, *p) - d).ravel(), p, method="lm").cost
            for p, d in zip(truth, y, strict=True)
        ]
    return model, None if x is GRID else x, y, np.array(costs)


@pytest.mark.filterwarnings("ignore::manyfit.FitWarning")
@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", RANGES)
@pytest.mark.slow_on_pocl
def test_from_its_own_guess_a_model_reaches_scipys_cost(device, name, count):
    model, x, y, costs = random_curves(name, count)
    fit = mf.curve_fit(model, x, y, device=device)
    assert np.mean(fit.chi2 <= costs * (1 + 1e-6)) >= 0.99


def test_the_voigt_model_is_scipys_profile():
    assert_allclose(
        models.voigt(X, 2, 4, 0.5, 0.3, 1),
        1 + 2 * special.voigt_profile(X - 4, 0.5, 0.3) / special.voigt_profile(0, 0.5, 0.3),
    )


@pytest.mark.slow_on_pocl
def test_adding_models(device):
    model = models.gaussian + models.gaussian + models.polynomial(1)
    assert model.names == (*"amplitude1 center1 sigma1 amplitude2 center2 sigma2".split(), "c1", "offset")
    truth = (9, 3, 0.5, 4, 7, 0.3, 0.1, 2)
    y = model(X, *truth) + 0.01 * np.random.default_rng(0).normal(size=100)
    assert_allclose(mf.curve_fit(pickle.loads(pickle.dumps(model)), X, y, device=device).params, truth, atol=0.02)


@pytest.mark.slow_on_pocl
def test_a_guess_of_your_own_with_groups_gaps_and_given_values(device):
    def guess(x, y):
        return y.max() - y.min(), x[y.argmax()], (y - y.min()).mean() / (y.max() - y.min())

    model = models.Model(lambda x, a, m, w: a * np.exp(-(((x - m) / w) ** 2)), guess)
    x, labels = np.tile(X, 3), np.repeat([0, 1, 2], 100)
    y = np.where(np.arange(300) % 7, model(x, 5 + labels, 2 + 3 * labels, 0.3), np.nan)
    with pytest.warns(mf.FitWarning, match="3 MAX_ITER"):
        start = mf.curve_fit(model, x, y, {"w": 0.4}, groups=labels, max_iter=0, device=device).params
    rows = y.reshape(3, 100)
    assert_allclose(start, np.c_[np.nanmax(rows, 1), X[np.nanargmax(rows, 1)], [0.4] * 3], rtol=1e-12)


def copied_gaussian(xy, amplitude, xo, yo):
    x, y = xy
    xo = float(xo)
    yo = float(yo)
    return (amplitude * np.exp(-((x - xo) ** 2 + (y - yo) ** 2) / 8)).ravel()


def helper(x, width):
    return np.exp(-((np.asarray(x, float) / width) ** 2)) / sqrt(2 * math.pi * width**2)


def accumulating(x, *p):
    y = np.zeros(len(x))
    for k, c in enumerate(p):
        y += c * x**k
    return y


def assigning(x, a, b, c):
    y = np.empty_like(x)
    y[:30] = a * x[:30]
    y[30:] = b * np.exp(-x[30:] / c)
    return y


def importing(x, a, b, c):
    import math

    return a * math.exp(-b) * x + max(b, 0.1) + math.erf(c) * x**2


class Peak:
    def __call__(self, x, a, b, c):
        return a * helper(x - b, float(c))


MATRIX = np.c_[X, np.sin(X), np.ones(100)]


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (copied_gaussian, GRID),
        (lambda x, a, b, c: a * helper(x - b, c), X),
        (lambda x, a, b, c: a * stats.norm.pdf(x, loc=b, scale=c), X),
        (lambda x, a, b, c: a * norm(b, c).cdf(x), X),
        (lambda x, a, b, c: exp(a) * np.array(x, dtype=float) ** b + c, X),
        (lambda x, a, b, c: a * (x[1] - x[0]) * len(x) * np.exp(-b * x / x.max()) + c, X),
        (lambda x, a, b, c: a * np.interp(x - b, X, np.sin(X)) + c, X),
        (lambda x, a, b, c: np.polyval(np.array([a, b, c]), x), X),
        (lambda x, *p: np.sum([c * x**k for k, c in enumerate(p)], axis=0), X),
        (lambda x, a, b, c: x @ np.array([a, b, c]), MATRIX),
        (lambda x, *p: np.dot(x, p), MATRIX),
        (lambda x, *p: np.exp(np.asarray(p) / 3) @ x, MATRIX.T),
        (lambda x, *p: MATRIX @ p, None),
        (accumulating, X),
        (assigning, X),
        (importing, X),
        (Peak(), X),
        (functools.partial(lambda x, a, b, c, unit: a * helper(x * unit - b, c), unit=0.5), X),
    ],
)
def test_models_as_people_write_them(model, x):
    truth = np.array([2, 3, 0.8])
    y = model(x, *truth)
    fit = mf.curve_fit(model, x, y, truth * 1.1)
    assert_allclose(fit.params, truth, rtol=1e-9)
    assert_allclose(fit.predict(x), y, rtol=1e-9, atol=1e-12)
    assert (math.exp, np.asarray.__module__) == (exp, "numpy")


def test_a_per_fit_x_has_its_own_extremes():
    x = np.outer([1, 2, 3], X)
    fit = mf.curve_fit(lambda x, a: a * (x - np.min(x)) / x.max(), x, np.tile(X, (3, 1)))
    assert_allclose(fit["a"], 10)
    assert_allclose(fit.predict(x), np.tile(X, (3, 1)))
