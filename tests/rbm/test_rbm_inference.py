"""Hidden probabilities, free energies, samples and partition functions."""

import numpy as np
import pytest
from libraries import LIBRARIES, to_library
from rbm_plans import forced
from rbm_reference import Reference, all_states, random_parameters
from scipy import stats

import manyfit as mf
from manyfit._arrays import to_numpy
from manyfit._planning import override
from manyfit._rbm.run.data import repacked_bytes


def pair(visible, hidden, device, dtype="float64", **options):
    parameters = random_parameters(visible, hidden, **options)
    return mf.RBM.from_weights(*parameters, dtype=dtype, device=device), Reference(*parameters)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    ("plan", "visible", "hidden", "dtype", "grey"),
    [("lane", 6, 3, "float64", False), ("cramped", 71, 40, "float32", True), ("groups", 32, 47, "float64", False)],
)
def test_rows_map_as_in_numpy(device, plan, visible, hidden, dtype, grey):
    rbm, reference = pair(visible, hidden, device, dtype)
    v = np.random.default_rng(0).random((213, visible))
    v[100:] *= v[100:] > 0.8  # the CPU has one product for full rows and one for sparse ones
    v, tolerance = v if grey else v.round(), {"float32": 1e-5, "float64": 1e-13}[dtype]
    with forced(plan):
        hidden, again, energy = rbm.transform(v), rbm.reconstruct(v), rbm.free_energy(v)
    assert hidden.dtype == again.dtype == energy.dtype == dtype
    np.testing.assert_allclose(hidden, reference.up(v), atol=tolerance, rtol=0)
    np.testing.assert_allclose(again, reference.down(reference.up(v)), atol=tolerance, rtol=0)
    np.testing.assert_allclose(energy, reference.free_energy(v), atol=tolerance, rtol=tolerance)


def test_each_machine_maps_shared_rows_or_its_own_in_several_launches(device):
    with override({repacked_bytes: lambda: 2000}):
        parameters = random_parameters(6, 3, lead=(5,))
        rbm = mf.RBM.from_weights(*parameters, dtype="float64", device=device)
        references = [Reference(*each) for each in zip(*parameters, strict=True)]
        v = np.random.default_rng(0).random((5, 23, 6)).round()
        np.testing.assert_allclose(rbm.transform(v), [r.up(rows) for r, rows in zip(references, v, strict=True)])
        np.testing.assert_allclose(rbm.transform(v[0]), [r.up(v[0]) for r in references])
        np.testing.assert_allclose(rbm.transform(v[0, 0]), [r.up(v[0, 0]) for r in references])
        assert rbm.transform(v[0, :0]).shape == (5, 0, 3)
        np.testing.assert_allclose(np.exp(rbm.log_likelihood(all_states(6))).sum(axis=1), np.ones(5))


def test_one_row_gives_one_result_and_no_rows_give_none(device):
    rbm, reference = pair(6, 3, device)
    v = np.array([1.0, 0, 1, 1, 0, 0])
    np.testing.assert_allclose(rbm.transform(v), reference.up(v))
    assert np.shape(rbm.free_energy(v)) == ()
    assert rbm.reconstruct(np.empty((0, 6))).shape == rbm.sample(0, steps=1).shape == (0, 6)


@pytest.mark.parametrize("dtype", ["?", "u1", ">i8", "f2", ">f4"])
def test_rows_of_any_type_and_layout(dtype):
    rbm, reference = pair(6, 3, "cpu")
    v = np.asfortranarray(all_states(6).astype(dtype))[::-3, ::-1]
    np.testing.assert_allclose(rbm.transform(v), reference.up(v.astype(float)))


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("library", LIBRARIES)
def test_other_libraries_train_and_get_their_own_kind_back(device, library):
    rows = all_states(6).astype(np.float32)
    v = to_library(rows, library, device)
    theirs, ours = (mf.RBM(6, 3, device=device) for _ in range(2))
    theirs.fit(v, epochs=2, batch_size=1)
    ours.fit(rows, epochs=2, batch_size=1)
    hidden = theirs.transform(v)
    assert (type(hidden), hidden.device) == (type(v), v.device)
    np.testing.assert_array_equal(to_numpy(hidden), ours.transform(rows))


def test_saturated_units_are_never_nan(device):
    sums = np.array([-200.0, -95, 0, 95, 200])
    rbm = mf.RBM.from_weights(sums[:, None], [0], np.zeros(5), device=device)
    np.testing.assert_allclose(rbm.transform([1]), [0, 0, 0.5, 1, 1], atol=1e-30)
    np.testing.assert_allclose(rbm.free_energy([1]), -295 - np.log(2), rtol=1e-6)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("plan", "visible", "hidden"), [("lane", 6, 3), ("group", 37, 16), ("groups", 37, 16)])
def test_samples_follow_the_documented_stream_and_keep_what_is_given(device, plan, visible, hidden):
    rbm, reference = pair(visible, hidden, device)
    given = np.random.default_rng(0).choice([0, 1, np.nan, np.nan], (123, visible))
    with forced(plan):
        np.testing.assert_array_equal(rbm.sample(123, steps=9, given=given, seed=4), reference.sample(123, 9, given, 4))


@pytest.mark.parametrize(
    ("plan", "visible", "hidden", "dtype"),
    [("lane", 6, 3, "float64"), ("groups", 37, 21, "float64"), ("tensor-groups", 37, 21, "float32")],
)
@pytest.mark.slow_on_pocl
def test_chains_start_from_given_rows(device, plan, visible, hidden, dtype):
    rbm, reference = pair(visible, hidden, device, dtype)
    rng = np.random.default_rng(0)
    start, given = rng.choice([0, 0.25, 1], (23, visible)), rng.choice([0, 1, np.nan, np.nan], visible)
    with forced(plan):
        for rows in start, start[0]:
            found = rbm.sample(23, steps=3, start=rows, given=given, seed=4)
            np.testing.assert_array_equal(found, reference.sample(23, 3, given, 4, rows))
        np.testing.assert_array_equal(rbm.sample(23, steps=0, start=start > 0), start > 0)


def test_each_machine_of_a_sweep_has_its_own_start(device):
    start = np.random.default_rng(0).random((3, 5, 6)) < 0.5
    np.testing.assert_array_equal(mf.RBM(6, 3, size=3, device=device).sample(5, steps=0, start=start), start)


@pytest.mark.slow_on_pocl
def test_one_machine_of_a_sweep_is_a_machine_of_its_own(device):
    rows = np.random.default_rng(0).random((30, 6)) < 0.3
    sweep = mf.RBM(6, 3, size=4, dtype="float64", device=device)
    options = {"epochs": 2, "batch_size": 10, "persistent": True, "centered": True, "momentum": 0.5}
    sweep.fit(rows, learning_rate=[0.1, 0.2, 0.3, 0.4], **options)
    first, last, some = sweep[0], sweep[np.int64(-1)], sweep[[3, 1]]
    assert (last.size, last.device, some.size, sweep[:1].size) == (None, sweep.device, 2, 1)
    np.testing.assert_array_equal(some.weights, sweep.weights[[3, 1]])
    np.testing.assert_allclose(last.log_likelihood(rows), sweep.log_likelihood(rows)[3], rtol=1e-12)
    first.fit(rows, learning_rate=0.1, **options)
    assert not np.allclose(first.weights, sweep.weights[0])
    sweep.fit(rows, learning_rate=0.1, **options)
    np.testing.assert_allclose(first.weights, sweep.weights[0], atol=1e-12)
    assert len(list(sweep)) == 4
    with pytest.raises(IndexError, match="numbered 0 to 3"):
        sweep[4]
    with pytest.raises(TypeError, match="this is one machine"):
        last[0]


@pytest.mark.parametrize("given", [None, [1, np.nan, np.nan, 0, np.nan, np.nan]])
@pytest.mark.slow_on_pocl
def test_samples_pass_a_chi_square_test_against_the_exact_distribution(device, given):
    rbm, reference = pair(6, 3, device, "float32", scale=0.8)
    states, samples = all_states(6), rbm.sample(100_000, steps=30, given=given)
    counts = np.bincount((samples @ 2 ** np.arange(6)[::-1]).astype(int), minlength=64)
    possible = np.full(64, True) if given is None else (states[:, 0] == 1) & (states[:, 3] == 0)
    chances = np.exp(-reference.free_energy(states[possible]))
    expected = len(samples) * chances / chances.sum()
    assert not counts[~possible].any()
    assert expected.min() > 5
    assert stats.chisquare(counts[possible], expected).pvalue > 0.001


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("visible", "hidden"), [(1, 2), (150, 13), (11, 70)])
def test_the_exact_partition_function_sums_either_layer(device, visible, hidden):
    rbm, reference = pair(visible, hidden, device, scale=3)
    log_z = rbm.log_partition()
    assert (log_z.method, log_z.stderr) == ("exact", 0)
    assert log_z.value == pytest.approx(reference.log_z(), rel=1e-13)


@pytest.mark.slow
def test_the_exact_partition_function_at_its_limit_of_25_units(device):
    halves = [random_parameters(15, hidden, seed=hidden) for hidden in (12, 13)]
    weights = np.block([[halves[0][0], np.zeros((12, 15))], [np.zeros((13, 15)), halves[1][0]]])
    biases = [np.concatenate([half[k] for half in halves]) for k in (1, 2)]
    log_z = mf.RBM.from_weights(weights, *biases, dtype="float64", device=device).log_partition()
    assert log_z.value == pytest.approx(sum(Reference(*half).log_z() for half in halves), rel=1e-13)


@pytest.mark.parametrize(
    ("plan", "visible", "hidden"),
    [("lane", 6, 3), ("group", 37, 12), pytest.param("groups", 37, 12, marks=pytest.mark.slow)],
)
@pytest.mark.slow_on_pocl
def test_annealing_finds_the_exact_value_with_an_honest_error(device, plan, visible, hidden):
    parameters = random_parameters(visible, hidden, scale=0.8)
    rbm = mf.RBM.from_weights(*(np.stack([part] * 8) for part in parameters), device=device)
    with forced(plan):
        log_z = rbm.log_partition("ais", steps=1100 if plan == "lane" else 200, chains=50)
    scores = (log_z.value - Reference(*parameters).log_z()) / log_z.stderr
    assert log_z.stderr.max() < 0.15
    assert 0.001 < stats.chi2.sf((scores**2).sum(), 8) < 0.999


def test_an_estimate_that_few_chains_carry_warns():
    with pytest.warns(mf.FitWarning, match="few chains carry.*more than 20 steps"):
        pair(100, 100, "cpu", scale=0.7)[0].log_partition("ais", steps=20)


def test_too_few_steps_to_trust_the_runs_from_modes_warn():
    with pytest.warns(mf.FitWarning, match="did not cover.*more than 2 steps"):
        pair(37, 12, "cpu", scale=3)[0].log_partition("ais", steps=2)


@pytest.mark.parametrize("hidden", [5, pytest.param(30, marks=pytest.mark.slow_on_pocl)])
def test_a_score_is_in_nats_per_row(device, hidden):
    rbm = mf.RBM.from_weights(np.zeros((hidden, 40)), np.zeros(40), np.zeros(hidden), device=device)
    log_z = None if hidden <= 25 else rbm.log_partition(steps=20)
    np.testing.assert_allclose(rbm.log_likelihood(np.eye(40)[:3], log_z), [-27.725887] * 3, rtol=1e-6)


def test_a_likelihood_is_that_of_the_latest_weights():
    rbm, states = mf.RBM(6, 3, device="cpu"), all_states(6)
    for _ in range(2):
        assert np.exp(rbm.log_likelihood(states)).sum() == pytest.approx(1, rel=1e-5)
        rbm.fit(states[:5], epochs=20, batch_size=1)
    np.testing.assert_allclose(rbm.log_likelihood(states, 3.0), -rbm.free_energy(states) - 3, rtol=1e-6)
