"""Training follows NumPy step for step, and every net stops, diverges and resumes on its own."""

import numpy as np
import pytest
from devices import native, on_devices
from nets_plans import ONLINE, TRAININGS, forced, seconds_to_stop
from nets_reference import check_fit, close, data, twins

import manyfit as mf
from manyfit._nets.plan import choice
from manyfit._planning import override

SIZES = [5, [7, 3, 6], [2, 5, 5], 3]
DESIGN = {"activation": "tanh", "output_activation": "sigmoid", "gain": [0.7, 1.0, 1.9], "clamp": 2.5}
PLAIN = [3, 5, 2]
SHORT_LAUNCHES = {choice.per_launch: lambda seconds: 1e-6 / seconds}


def batch_for(plan):
    return 1 if plan in ONLINE else 27


@pytest.mark.parametrize(("device", "plan"), on_devices(TRAININGS, ["units", "tiles"]))
def test_sgd_with_everything_per_net(device, plan):
    with forced(plan):
        nets, references = twins(SIZES, 3, device, **DESIGN)
        x, y = data(SIZES, 31, 3)
        weights = np.random.default_rng(1).integers(0, 4, (3, 31))
        rates = np.array([0.02, 0.5, 1.5]) / (
            8 if batch_for(plan) == 1 else 1
        )  # online, larger ones make training chaotic
        history = check_fit(
            nets, references, x, y, epochs=12, batch_size=batch_for(plan), optimizer="sgd", learning_rate=rates,
            momentum=[0.0, 0.5, 0.8], weight_decay=[0.01, 0.0, 0.002], sample_weight=weights, seed=2**63 + 5,
            validation=data(SIZES, 11, 3, seed=2), patience=3, stop_ratio=1.2,
        )  # fmt: skip
        assert mf.Status.CONVERGED in history.status
        assert len(set(np.isnan(history.train_loss).sum(axis=1))) > 1


@pytest.mark.parametrize(("device", "plan"), on_devices(TRAININGS))
def test_adam_with_epochs_cut_into_launches(device, plan):
    with forced(plan), override(SHORT_LAUNCHES):
        nets, references = twins(PLAIN, 3, device, output_activation="softmax")
        options = {
            "optimizer": "adam",
            "learning_rate": [1e-3, 0.01, 0.05],
            "weight_decay": 0.01,
            "loss": "cross_entropy",
        }
        check_fit(nets, references, *data(PLAIN, 60), epochs=3, batch_size=batch_for(plan), **options)


@pytest.mark.parametrize(("device", "batch_size"), on_devices([1, 33]))
def test_a_long_validation_as_a_pass_of_its_own(device, batch_size):
    with override({**SHORT_LAUNCHES, choice.validates_apart: lambda *_: True}):
        nets, references = twins(PLAIN, 3, device)
        options = {"optimizer": "adam", "learning_rate": [1e-3, 0.05, 0.5], "batch_size": batch_size, "patience": 1}
        history = check_fit(nets, references, *data(PLAIN, 70), epochs=6, validation=data(PLAIN, 9, seed=1), **options)
        assert set(history.status) == {mf.Status.CONVERGED, mf.Status.MAX_ITER}


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["units", "lanes", "tiles", "warps", "pass by pass"])
def test_whole_validation_weights_are_repeated_rows(device, plan):
    (x, y), counts, losses = data(PLAIN, 9, seed=1), np.arange(9) % 3, []
    for validation in (x, y, counts), (x.repeat(counts, 0), y.repeat(counts, 0)):
        with forced(plan):
            nets, options = (
                mf.Population([x.shape[1], 6, y.shape[1]], 2, device=device),
                {"batch_size": batch_for(plan)},
            )
            losses.append(nets.fit(*data(PLAIN, 20), epochs=2, validation=validation, **options).validation_loss)
    np.testing.assert_allclose(*losses, rtol=1e-5)


@pytest.mark.parametrize(("device", "optimizer"), on_devices(["sgd", "adam", "rprop"]))
def test_default_rates_and_full_batches(device, optimizer):
    for batch_size, shuffle in [(None, True), (33, False)]:
        nets, references = twins(PLAIN, 2, device)
        x, y = data(PLAIN, 70)
        check_fit(nets, references, x, y, epochs=15, batch_size=batch_size, optimizer=optimizer, shuffle=shuffle)


@pytest.mark.parametrize(("device", "optimizer", "batch_size"), on_devices([("adam", 32), ("rprop", None)]))
def test_the_automatic_batch(device, optimizer, batch_size):
    a, b = (twins(PLAIN, 2, device)[0] for _ in range(2))
    a.fit(*data(PLAIN, 70), epochs=2, optimizer=optimizer)
    b.fit(*data(PLAIN, 70), epochs=2, optimizer=optimizer, batch_size=batch_size)
    np.testing.assert_array_equal(a.parameters, b.parameters)


@pytest.mark.parametrize(("device", "sizes", "batch_size"), on_devices([((30, 10, 1), 1), ((16, 32, 32, 4), 32)]))
def test_float32_stays_close(device, sizes, batch_size):
    nets, references = twins(sizes, 5, device, "float32", init_scale=0.4)
    options = {"optimizer": "sgd", "learning_rate": 0.05, "momentum": 0.5, "batch_size": batch_size}
    check_fit(nets, references, *data(sizes, 70), tolerance=1e-5, epochs=2, **options)


@native
def test_one_large_net_shares_out_each_step(device):
    sizes = [600, 512, 10]
    nets, references = twins(sizes, 1, device, init_scale=0.05)
    options = {"optimizer": "sgd", "learning_rate": 0.1, "validation": data(sizes, 20, seed=1)}
    check_fit(nets, references, *data(sizes, 150), epochs=2, batch_size=100, **options)


def linear_from_zero(size, device):
    return mf.Population([1, 1], size, activation="linear", init_scale=0, device=device)


@pytest.mark.slow_on_pocl
def test_best_weights_at_the_epoch_limit(device):
    nets = linear_from_zero(1, device)
    options = {"optimizer": "sgd", "learning_rate": 0.25, "patience": 10}
    history = nets.fit([[1]], [[4]], validation=([[1]], [[3]]), epochs=4, **options)
    close(history.validation_loss, [(np.array([2, 3, 3.5, 3.75]) - 3) ** 2 / 2], 0)
    assert (history.best_epoch.tolist(), history.status.tolist()) == ([1], [mf.Status.MAX_ITER])
    close(nets.parameters, [[1.5, 1.5]], 0)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(("device", "plan"), on_devices(["tiles", "pass by pass"], ["pass by pass"]))
def test_one_net_diverges(device, plan):
    with forced(plan):
        nets = linear_from_zero(2, device)
        with pytest.warns(mf.FitWarning, match="1 of 2 nets") as caught:
            history = nets.fit([[1000]], [[2000]], optimizer="sgd", learning_rate=[1e-7, 1e-3], epochs=200)
        assert len(caught) == 1
        assert history.status.tolist() == [mf.Status.MAX_ITER, mf.Status.NOT_FINITE]
        assert history.best_epoch.tolist() == [199, -1]
        np.testing.assert_allclose(nets.parameters @ [1000, 1], [2000, np.nan], rtol=1e-5)


@native
def test_divergence_in_the_very_last_step_is_reported(device):
    nets = linear_from_zero(1, device)
    with pytest.warns(mf.FitWarning):
        history = nets.fit([[1e10]], [[1e10]], optimizer="sgd", learning_rate=1e20, epochs=1)
    assert np.isfinite(history.train_loss).all()
    assert history.status.tolist() == [mf.Status.NOT_FINITE]


@native
def test_a_diverged_net_falls_back_on_its_best_and_can_train_on(device):
    nets, pair = linear_from_zero(1, device), ([[1000]], [[2000]])
    with pytest.warns(mf.FitWarning):
        history = nets.fit(*pair, validation=pair, optimizer="sgd", learning_rate=1e-3, momentum=0.5, epochs=200)
    assert history.best_epoch.tolist() == [0]
    close(nets.parameters, [[2000, 2]], 1e-6)
    nets.fit(*pair, validation=pair, optimizer="sgd", learning_rate=1e-7, momentum=0.5, epochs=200)
    close(nets.parameters @ [1000, 1], [2000], 1e-5)


@native
def test_a_net_that_diverges_at_once_keeps_its_start_if_it_is_validated(device):
    nets, pair = linear_from_zero(1, device), ([[1e10]], [[1e10]])
    nets.parameters = [2, 3]
    with pytest.warns(mf.FitWarning):
        history = nets.fit(*pair, validation=pair, optimizer="sgd", learning_rate=1e20, epochs=5)
    assert (history.best_epoch.tolist(), nets.parameters.tolist()) == ([-1], [[2, 3]])


@pytest.mark.parametrize(("device", "batch_size"), on_devices([1, 32]))
def test_a_bad_row_ends_only_its_own_net_unless_it_has_no_weight(device, batch_size):
    (x, y), weights = data(PLAIN, 40, 3), np.ones((3, 40))
    weights[2, 5] = 0
    clean, spoiled = (twins(PLAIN, 3, device)[0] for _ in range(2))
    clean.fit(x, y, epochs=2, batch_size=batch_size, sample_weight=weights)
    x[1:, 5] = y[1:, 5] = np.nan
    with pytest.warns(mf.FitWarning, match="1 of 3"):
        history = spoiled.fit(x, y, epochs=2, batch_size=batch_size, sample_weight=weights)
    assert history.status[1] == mf.Status.NOT_FINITE
    close(spoiled.parameters[::2], clean.parameters[::2], 0)


@native
def test_whole_sample_weights_are_repeated_rows(device):
    (x, y), counts = data(PLAIN, 40), np.arange(40) % 3
    weighted, repeated = (twins(PLAIN, 2, device)[0] for _ in range(2))
    weighted.fit(x, y, epochs=5, batch_size=None, sample_weight=counts)
    repeated.fit(np.repeat(x, counts, 0), np.repeat(y, counts, 0), epochs=5, batch_size=None)
    close(weighted.parameters, repeated.parameters, 1e-12)


@pytest.mark.parametrize(("device", "optimizer"), on_devices(["sgd", "adam", "rprop"]))
def test_a_second_fit_goes_on_from_the_first(device, optimizer, tmp_path):
    (x, y), options = (
        data(PLAIN, 70),
        {"optimizer": optimizer, "batch_size": 32, "momentum": 0.9 * (optimizer == "sgd")},
    )
    whole, halves = (twins(PLAIN, 3, device)[0] for _ in range(2))
    whole.fit(x, y, epochs=5, **options)
    halves.fit(x, y, epochs=2, **options)
    halves.save(tmp_path / "nets")
    others = [(mf.load(tmp_path / "nets", device=device), ...), (halves[[2, 1]], [2, 1]), (halves.to(device), ...)]
    for resumed, chosen in [*others, (halves, ...)]:
        resumed.fit(x, y, epochs=3, **options)
        close(resumed.parameters, whole.parameters[chosen], 0)


@native
def test_assigning_parameters_or_changing_the_optimiser_starts_afresh(device):
    x, y = data(PLAIN, 70)
    used, references = twins(PLAIN, 2, device)
    start = used.parameters
    used.fit(x, y, epochs=2)
    used.parameters = start
    check_fit(used, references, x, y, epochs=2, batch_size=32, optimizer="adam")
    check_fit(used, references, x, y, epochs=2, batch_size=None, optimizer="rprop")


@native
def test_no_epochs_change_nothing(device):
    nets, _ = twins(PLAIN, 2, device)
    before = nets.parameters
    assert nets.fit(*data(PLAIN, 70), epochs=0).train_loss.shape == (2, 0)
    close(nets.parameters, before, 0)


def test_the_thread_count_changes_no_bit(monkeypatch):
    results = []
    for threads in "12":
        monkeypatch.setenv("MANYFIT_THREADS", threads)
        nets = mf.Population(PLAIN, 40, dtype="float64", device="cpu")
        history = nets.fit(*data(PLAIN, 2000), epochs=3)
        results.append(np.c_[nets.parameters, history.train_loss, nets.gradients(*data(PLAIN, 20_000))])
    close(*results, 0)


@native
def test_ctrl_c_leaves_the_best_weights_and_a_usable_population(device):
    nets, x, y = twins(PLAIN, 2, device)[0], data(PLAIN, 3000)[0], np.zeros((3000, 2))
    held_out = x, 1 - y  # training only moves away from these
    options = {"validation": held_out, "learning_rate": 1e-4}
    twin = nets[:]
    assert twin.fit(x, y, epochs=3, **options).best_epoch.tolist() == [0, 0]
    seconds_to_stop(lambda: nets.fit(x, y, epochs=10**6, **options))
    close(nets.parameters, twin.parameters, 0)
    assert np.isfinite(nets.fit(x, y, epochs=1, **options).train_loss).all()


@pytest.mark.parametrize("name", ["shuffle", "progress"])
def test_a_word_is_no_flag(name):
    def trained(flag):
        nets = mf.Population(PLAIN, 2, device="cpu")
        nets.fit(*data(PLAIN, 70), epochs=1, **{name: flag})
        return nets.parameters

    with pytest.raises(TypeError, match=f"{name} must be True.* not 'False'"):
        trained("False")
    for flag in 0, 1, np.False_, np.True_:
        close(trained(flag), trained(bool(flag)), 0)
