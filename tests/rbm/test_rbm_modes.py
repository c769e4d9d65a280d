"""Annealing counts the modes that chains from the visible biases miss, or says that it could not."""

import functools

import numpy as np
import pytest
from rbm_plans import forced
from rbm_reference import Reference, random_parameters
from scipy.linalg import block_diag

import manyfit as mf
from manyfit._backends import find
from manyfit._planning import override
from manyfit._progress import Progress
from manyfit._rbm.maths import pooling
from manyfit._rbm.run import annealing

SHORT = {"steps": 300, "chains": 32}


def noisy(patterns, shares, random, count=4000):
    return patterns[random.choice(len(patterns), count, p=shares)] ^ (random.random((count, patterns.shape[1])) < 0.05)


@functools.cache
def trained(patterns, seed):
    """Rows near a pattern and its complement, or near several patterns; a machine's parameters; and its log Z."""
    random = np.random.default_rng(seed)
    if patterns == 2:
        rows = noisy((random.random(200) < 0.5) ^ np.array([[False], [True]]), [0.8, 0.2], random)
    else:
        rows = noisy(random.random((patterns, 200)) < 0.5, random.dirichlet([2] * patterns), random)
    rbm = mf.RBM(200, 16, seed=seed, device="cpu")
    rbm.fit(rows, epochs=30)
    return rows, (rbm.weights, rbm.visible_bias, rbm.hidden_bias), rbm.log_partition().value


def side_by_side(parts, device):
    """One machine of independent parts, whose log Z is the sum of theirs."""
    weights, visible, hidden = zip(*parts, strict=True)
    return mf.RBM.from_weights(block_diag(*weights), np.concatenate(visible), np.concatenate(hidden), device=device)


def assert_right(log_z, exact, stderr=0.05):
    assert np.all(abs(log_z.value - exact) < 3 * log_z.stderr)
    assert np.all(log_z.stderr < stderr)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("has_data", [True, pytest.param(False, marks=pytest.mark.slow_on_pocl)])
def test_a_pattern_and_its_complement(device, has_data):
    rows, parameters, exact = trained(2, 0)
    log_z = mf.RBM.from_weights(*parameters, device=device).log_partition(
        "ais", data=rows if has_data else None, **SHORT
    )
    assert_right(log_z, exact)
    assert (type(log_z.value), type(log_z.stderr), log_z.method) == (float, float, "ais")


@pytest.mark.slow_on_pocl
def test_each_machine_of_a_sweep_with_its_own_rows_even_if_one_diverged(device):
    rows, parameters, exact = zip(*(trained(*case) for case in [(2, 1), (2, 2), (3, 0), (6, 1), (2, 0)]), strict=True)
    sweep = mf.RBM.from_weights(*map(np.stack, zip(*parameters, strict=True)), device=device)
    sweep._state.parameters.numpy()[-1, 0, 0] = np.nan
    with override({annealing.path_bytes: lambda: 100_000}):
        log_z = sweep.log_partition("ais", data=np.stack(rows), steps=600, chains=64)
    assert np.isnan(log_z.value[-1])
    assert_right(type(log_z)(log_z.value[:-1], log_z.stderr[:-1], "ais"), exact[:-1])


@pytest.mark.slow_on_pocl
def test_too_many_hidden_units_to_sum_over(device):
    rows, parameters, exact = zip(*(trained(2, seed) for seed in range(3)), strict=True)
    assert_right(side_by_side(parameters, device).log_partition(data=np.hstack(rows), **SHORT), sum(exact))


def needle(pattern, share):
    """One hidden unit, which is on only within a few bits of the pattern, and then holds `share` of Z."""
    weights = 4 * (2.0 * pattern - 1)
    bias = len(pattern) * np.log(2) - np.logaddexp(0, weights).sum() + np.log(share / (1 - share))
    return weights[None], np.zeros(len(pattern)), np.array([bias])


@functools.cache
def hidden_needle():
    """Rows, of which one is a pattern; a machine with half of its mass there; and log Z."""
    random = np.random.default_rng(0)
    rows = random.random((1000, 64)) < 0.5
    weights, visible_bias, hidden_bias = needle(rows[777], 0.5)
    idle = np.zeros((25, 64))
    return rows, (np.vstack([weights, idle]), visible_bias, np.r_[hidden_bias, idle[:, 0]]), 90 * np.log(2)


@pytest.fixture
def no_search_without_rows():
    def no_starts(state, *_):
        return np.zeros((state.machines, 0, state.visible))

    with override({annealing.random_starts: no_starts, annealing.most_rounds: lambda: 0}):
        yield


@pytest.mark.usefixtures("no_search_without_rows")
def test_one_row_in_a_thousand_shows_a_mode():
    rows, parameters, exact = hidden_needle()
    rbm = mf.RBM.from_weights(*parameters, device="cpu")
    assert_right(rbm.log_partition(**SHORT), exact - np.log(2))
    assert_right(rbm.log_partition(data=rows, **SHORT), exact)


@pytest.mark.usefixtures("no_search_without_rows")
def test_a_kept_log_z_stays_until_rows_show_a_new_mode():
    rows, parameters, exact = hidden_needle()
    rbm = mf.RBM.from_weights(*parameters, device="cpu")

    def log_z(v):
        return (-rbm.free_energy(v) - rbm.log_likelihood(v)).mean()

    assert [log_z(rows[:5]), log_z(rows[5:700])] == pytest.approx([exact - np.log(2)] * 2, abs=1e-3)
    assert rbm.log_likelihood(rows[:0]).shape == (0,)
    assert [log_z(rows), log_z(rows[0])] == pytest.approx([exact] * 2, abs=1e-3)


def test_more_modes_than_can_be_annealed_warn():
    parts = [needle(pattern, 0.5) for pattern in np.random.default_rng(0).random((8, 64)) < 0.5]
    with pytest.warns(mf.FitWarning, match="modes that annealing did not cover") as caught:
        side_by_side(parts, "cpu").log_partition("ais", **SHORT)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("plan", "visible", "hidden"),
    [("lane", 6, 3), ("group", 37, 12), ("groups", 37, 12), pytest.param("tensor", 37, 12, marks=pytest.mark.slow)],
)
@pytest.mark.slow_on_pocl
def test_a_path_from_any_point_is_unbiased(device, plan, visible, hidden):
    parameters = random_parameters(visible, hidden, scale=0.4)
    state = mf.RBM.from_weights(*parameters)._state
    paths, base, shifts = annealing.paths_from(state, np.zeros(8, int), np.random.default_rng(0).random((8, visible)))
    with forced(plan):
        log_weights, _ = annealing.anneal(
            paths, find(device), 32, 100, 0, Progress(False, 1, ""), annealing.Base(base, np.arange(8))
        )
    value, stderr = pooling.Estimate.of((log_weights + shifts[:, None]).ravel())
    assert abs(value - Reference(*parameters).log_z()) < 3 * stderr < 0.1


def test_runs_that_cover_the_same_modes_are_not_counted_twice_nor_by_their_luck():
    random = np.random.default_rng(0)
    estimates = [
        pooling.pooled(random.normal(-0.5, 1, (20, 32)), random.integers(0, 5, (20, 32))).value for _ in range(200)
    ]
    assert np.exp(estimates).mean() == pytest.approx(1, abs=0.05)


def test_rows_in_bfloat16():
    torch = pytest.importorskip("torch")
    rows, parameters, exact = trained(2, 0)
    rbm = mf.RBM.from_weights(*parameters, device="cpu")
    assert_right(rbm.log_partition("ais", data=torch.tensor(rows).bfloat16(), **SHORT), exact)


def test_data_are_checked_by_their_own_name():
    with pytest.raises(ValueError, match=r"data must lie in \[0, 1\]"):
        mf.RBM(6, 3).log_partition(data=2 * np.eye(6))
    with pytest.raises(ValueError, match=r"data has shape \(5, 5\)"):
        mf.RBM(6, 3).log_partition("ais", data=np.eye(5))
