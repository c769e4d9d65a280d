"""Ordinary array code compiles, and its trace is the function at other parameters than it was checked with."""

import numpy as np
import pytest
from habits import ANY_X, SHARED_X
from numpy.testing import assert_allclose
from traced import T, bound, value_of

START = [1.2, 0.7, 0.9, 0.4]
ROWS = np.vstack([np.random.default_rng(0).uniform(-3, 4, (24, 4)), np.random.default_rng(1).integers(0, 3, (16, 4))])


def own_value(model, x, row):
    with np.errstate(all="ignore"):
        try:
            return np.broadcast_to(model(x.copy(), *row), x.shape)
        except (AssertionError, ValueError, UnboundLocalError):
            return np.full(x.shape, np.nan)


def assert_is_the_function(model, x):
    binding, columns = bound(model, x, x.shape, START)
    for row in ROWS:
        expected = np.reshape([own_value(model, each, row) for each in np.atleast_2d(x)], x.shape)
        got = np.broadcast_to(value_of(binding, columns, row), x.shape)
        assert_allclose(got, expected, rtol=1e-9, atol=1e-9, err_msg=str(row))


@pytest.mark.parametrize("name", ANY_X)
def test_a_habit_compiles_for_an_x_that_differs_between_fits(name):
    assert_is_the_function(ANY_X[name], np.array([T, 0.8 * T[::-1]]))


@pytest.mark.parametrize("name", ANY_X | SHARED_X)
def test_a_habit_compiles_for_a_shared_x(name):
    assert_is_the_function((ANY_X | SHARED_X)[name], T)
