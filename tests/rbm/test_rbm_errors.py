"""A wrong call names the argument, what it got and the remedy."""

import numpy as np
import pytest

import manyfit as mf

ROWS = np.zeros((4, 6))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "row 703 has NaN in column 37. Fill in"),
        (255, r"row 703 has 255 in column 37. These look like 0-255 pixels: pass data / 255"),
        (-1, r"row 703 has -1 in column 37. For units of -1 and 1"),
        (1 + 1e-12, r"row 703 has 1.000000000001 in column 37. Scale"),
        (np.inf, "row 703 has inf in column 37. Scale"),
    ],
)
def test_the_first_offending_row_is_named_and_nothing_is_trained(device, value, message):
    data = np.random.default_rng(0).random((1000, 40))
    data[703, 37] = data[704, 0] = data[999, 39] = value
    rbm = mf.RBM(40, 2, device=device)
    with pytest.raises(ValueError, match=rf"^data must lie in \[0, 1\], but {message}"):
        rbm.fit(data, epochs=1)
    assert not rbm.visible_bias.any()
    for method in rbm.transform, rbm.reconstruct, rbm.free_energy, rbm.log_likelihood:
        with pytest.raises(ValueError, match=r"^v must lie .* row 703 "):
            method(mf.to_device(data, device))


def test_masked_values_are_missing_and_a_machine_is_named():
    data = np.ma.zeros((3, 4, 6), np.uint8)
    data[1, 2, 5] = np.ma.masked
    with pytest.raises(ValueError, match="machine 1, row 2 has NaN in column 5"):
        mf.RBM(6, 3, size=3).fit(data, epochs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": np.zeros((4, 2, 3))}, r"data.reshape\(-1, 6\)"),
        ({"data": ROWS.T}, "Did you mean data.T"),
        ({"data": ROWS[0]}, r"pass \(rows, 6\)"),
        ({"data": ROWS[:0]}, "no rows"),
        ({"data": ROWS + 0j}, "data is complex"),
        ({"data": [["a"] * 6]}, "data must hold numbers"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"epochs": -1}, "epochs is -1"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"k": 0}, "k is 0"),
        ({"learning_rate": -0.1}, "learning_rate is -0.1"),
        ({"learning_rate": [0.1, 0.2]}, r"learning_rate has shape \(2,\); pass one number"),
        ({"learning_rate": lambda epoch: [0.1, np.nan][epoch]}, r"learning_rate\(1\) is nan"),
        ({"learning_rate": None}, "learning_rate is None"),
        ({"momentum": 1}, "momentum is 1; it must be at least 0 and below 1"),
        ({"persistent": "no"}, "persistent must be True or False"),
        ({"seed": -1}, "seed is -1"),
        ({"progress": "yes"}, "progress must be"),
    ],
)
def test_a_wrong_fit(options, message):
    rbm = mf.RBM(6, 3)
    with pytest.raises((TypeError, ValueError), match=message):
        rbm.fit(**{"data": ROWS, "epochs": 2} | options)
    assert not rbm.visible_bias.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mf.RBM(0, 3), "n_visible is 0"),
        (lambda: mf.RBM(6, 3, size=True), "size must be a whole number"),
        (lambda: mf.RBM(6, 3, dtype="float16"), 'use "float32" or "float64"'),
        (lambda: mf.RBM(10**6, 10**4), "2 billion weights"),
        (lambda: mf.RBM(3, 10**7 + 1), "n_hidden is 10000001; use a whole number from 1 to 10,000,000"),
        (lambda: mf.RBM(784, 500, size=10**6), "size is 1,000,000; use at most 170,977 machines of 784×500"),
        (lambda: mf.RBM.from_weights(np.zeros((1, 10**7 + 1), bool), [0], [0]), "at most 10,000,000 of each"),
        (lambda: mf.RBM.from_weights([[np.nan]], [0], [0]), "weights holds NaN"),
        (lambda: mf.RBM.from_weights(np.zeros((6, 3)), np.zeros(6), np.zeros(3)), "transpose them"),
        (lambda: mf.RBM.from_weights(np.zeros(6), np.zeros(6), np.zeros(3)), r"weights has shape \(6,\)"),
        (lambda: mf.RBM.from_weights([[1]], [1e300], [0]), "visible_bias holds NaN, or a number too large"),
        (lambda: mf.RBM(6, 3).sample(2, steps=1, given=np.zeros((3, 6))), r"given has shape \(3, 6\)"),
        (lambda: mf.RBM(6, 3).sample(2, steps=1, start=np.zeros((3, 6))), r"start has shape \(3, 6\)"),
        (lambda: mf.RBM(6, 3).sample(2, steps=1, start=[0, 0, np.nan, 0, 0, 0]), "start.*NaN"),
        (lambda: mf.RBM(6, 3).sample(2, steps=1, given=[0, 0, 0.5, 0, 0, 0]), "given has 0.5 in row 0, column 2"),
        (lambda: mf.RBM(6, 3).log_partition("mcmc"), "method is 'mcmc'"),
        (lambda: mf.RBM(6, 3).log_partition("ais", chains=1), "chains is 1"),
        (lambda: mf.RBM(26, 30).log_partition("exact"), 'smaller one has 26. Use "ais"'),
        (lambda: mf.RBM(6, 3).log_likelihood(ROWS, [1, 2]), r"log_z has shape \(2,\)"),
        (lambda: mf.RBM(6, 3).weights.fill(0), "read-only"),
    ],
)
def test_other_wrong_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("name", ["persistent", "centered", "shuffle", "progress"])
def test_a_word_is_no_flag(name):
    def trained(flag):
        rbm = mf.RBM(6, 3, device="cpu")
        rbm.fit(np.eye(6), epochs=1, batch_size=2, **{name: flag})
        return rbm.weights

    with pytest.raises(TypeError, match=f"{name} must be True.* not 'False'"):
        trained("False")
    for flag in 0, 1, np.False_, np.True_:
        np.testing.assert_array_equal(trained(flag), trained(bool(flag)))
