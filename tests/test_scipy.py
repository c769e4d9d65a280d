"""The adapter beside SciPy, where SciPy's own tests do not look."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import manyfit as mf
from manyfit.scipy import curve_fit

T, P0 = np.linspace(0, 4, 40), (80, 1, 8)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def slopes(t, a, k, c):
    return np.stack([np.exp(-k * t), -a * t * np.exp(-k * t), np.ones_like(t)], axis=1)


Y = np.random.default_rng(0).normal(decay(T, 100, 1.2, 10), 2, (3, 40))


def test_the_signature_is_scipys():
    assert inspect.signature(curve_fit) == inspect.signature(optimize.curve_fit)


@pytest.mark.filterwarnings("ignore::manyfit.SlowModelWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": 1 + T, "absolute_sigma": True},
        {"sigma": 0.5 ** abs(np.subtract.outer(range(40), range(40)))},
        {"bounds": (0, [200, 1.1, 20])},
        {"method": "trf", "loss": "soft_l1", "f_scale": 2},
        {"method": "dogbox", "jac": slopes},
    ],
)
def test_one_fit_and_a_batch_agree_with_scipy(options):
    batch = curve_fit(decay, T, Y, P0, **options)
    for k, y in enumerate(Y):
        expected = optimize.curve_fit(decay, T, y, P0, ftol=1e-14, xtol=1e-14, **options)
        for found in (curve_fit(decay, T, y, P0, **options), [each[k] for each in batch]):
            assert_allclose(found[0], expected[0], 1e-6)
            assert_allclose(found[1], expected[1], 1e-4)


def test_the_covariance_is_that_of_the_minimum():
    params, covariance = curve_fit(decay, T, Y[0], P0, absolute_sigma=True)
    jacobian = slopes(T, *params)
    assert_allclose(covariance, np.linalg.inv(jacobian.T @ jacobian), 1e-8)


@pytest.mark.parametrize("method", ["lm", "trf"])
def test_full_output_has_scipys_keys(method):
    ours, theirs = (f(decay, T, Y[0], P0, method=method, full_output=True) for f in (curve_fit, optimize.curve_fit))
    assert {key: np.shape(value) for key, value in ours[2].items()} == {k: np.shape(v) for k, v in theirs[2].items()}
    assert_allclose(ours[2]["fvec"], theirs[2]["fvec"], atol=1e-4)
    assert ours[4] in (1, 2, 3, 4)


def test_one_fit_raises_where_a_batch_warns():
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        curve_fit(decay, T, Y[0], (1, 9, 0), maxfev=1)
    with pytest.warns(mf.FitWarning), pytest.warns(optimize.OptimizeWarning):
        params, covariance = curve_fit(decay, T, Y, (1, 9, 0), maxfev=1)
    assert np.isnan(params).all()
    assert np.isinf(covariance).all()


def test_scipys_keywords_name_the_adapter():
    with pytest.raises(TypeError, match=r"'method'.*manyfit\.scipy"):
        mf.curve_fit(decay, T, Y, P0, method="lm")


def test_an_error_on_a_compiled_branch_is_raised_if_it_stops_the_fit():
    def guarded(t, a, k, c):
        if k > 1.1:
            raise ValueError("mine")
        return decay(t, a, k, c)

    with pytest.raises(ValueError, match="mine"):
        curve_fit(guarded, T, Y[0], P0)
