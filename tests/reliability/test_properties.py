"""Seeded random cases: expressions, wild rows, and a fit's place in its batch."""

import warnings

import numpy as np
import pytest
from calls import T, Y, fit
from expressions import A, B, X, in_a_kernel
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf
from manyfit._arrays import transfer
from manyfit._planning import override


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.slow_on_pocl)])
@pytest.mark.slow_on_pocl
def test_wild_rows_end_and_leave_their_neighbours_alone(device, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    wild = np.array([np.nan, np.inf, -np.inf, 0, limits.max, -limits.max, limits.smallest_subnormal, limits.tiny, 1])
    clean = Y[:64].astype(dtype)
    y = clean.copy()
    y[1::2] = np.where(rng.random((32, 16)) < np.linspace(0.05, 1, 32)[:, None], rng.choice(wild, (32, 16)), y[1::2])
    y[1:19:2] = wild[:, None]
    for call in (
        lambda data: mf.curve_fit(mf.models.exponential, T.astype(dtype), data, device=device),
        lambda data: mf.fit_circle(data.reshape(64, 8, 2), device=device),
    ):
        with warnings.catch_warnings(action="ignore", category=mf.FitWarning):
            fit, expected = call(y), call(clean)
        assert_array_equal(fit.params[::2], expected.params[::2])
        assert np.isfinite(fit.params[fit.success]).all()


def random_model(seed):
    """A smooth expression whose values stay near one."""
    unary = [np.sin, np.cos, np.tanh, np.arctan, lambda v: np.exp(-(v**2)), lambda v: np.log(2 + v * v), np.negative]
    binary = [
        np.add,
        np.subtract,
        np.multiply,
        lambda p, q: p / (1.5 + q**2),
        lambda p, q: (1.2 + np.sin(p)) ** np.cos(q),
    ]

    def model(*leaves):
        rng = np.random.default_rng(seed)

        def grow(depth):
            if depth == 0:
                return [*leaves, 0.37][rng.integers(4)]
            if rng.random() < 0.35:
                return unary[rng.integers(len(unary))](grow(depth - 1))
            return binary[rng.integers(len(binary))](grow(depth - 1), grow(rng.integers(depth)))

        return grow(4) + 0 * leaves[0]

    return model


def test_random_expressions_agree_with_numpy_and_with_complex_steps(device):
    models = [random_model(seed) for seed in range(24)]
    for model, got in zip(models, in_a_kernel(device, models), strict=True):
        slopes = [model(X, A + 1e-20j, B).imag * 1e20, model(X, A, B + 1e-20j).imag * 1e20]
        assert_allclose(got[1:], [model(X, A, B), *slopes], rtol=1e-12, atol=1e-14, equal_nan=False)


@pytest.mark.parametrize("seed", range(4))
def test_a_fit_does_not_depend_on_its_place_in_the_batch_nor_on_the_chunks(device, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(300, 700))
    y = rng.uniform(1, 300, (count, 1)) * np.exp(-rng.uniform(0.2, 3, (count, 1)) * T) + rng.normal(
        0, 0.05, (count, 16)
    )
    y[:, 3:][rng.random((count, 13)) < 0.1] = np.nan
    whole, order = fit(device, y), rng.permutation(count)
    assert whole.success.all()
    least = int(rng.integers(2**12, 2**16))
    with override({transfer.least_chunk_bytes: lambda: least}):
        moved = fit(device, y[order])
        parts = [fit(device, part) for part in np.split(y, [count // 3, count // 3 + 40])]
    for name in ("params", "stderr", "chi2", "n_iter"):
        assert_array_equal(getattr(moved, name), getattr(whole, name)[order])
    assert_allclose(np.concatenate([part.chi2 for part in parts]), whole.chi2, rtol=1e-10)
    assert (np.abs(np.concatenate([part.params for part in parts]) - whole.params) < 1e-5 * whole.stderr).all()
