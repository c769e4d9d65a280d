"""Making a population, its weights, and what it says to a wrong call."""

import copy
import pickle

import numpy as np
import philox
import pytest
from devices import native

import manyfit as mf

SIZES = [3, 5, 2]
X, Y = np.random.default_rng(0).random((6, 3)), np.random.default_rng(1).random((6, 2))


@pytest.fixture
def nets():
    return mf.Population(SIZES, 4, init_scale=1, device="cpu")


def test_weights_start_from_the_documented_draws(device):
    nets = mf.Population(SIZES, 70, init_scale=0.5, seed=9, device=device)
    draws = philox.uniforms(9, 0, np.arange(70)[:, None], 0, np.arange(32))[..., 0]
    np.testing.assert_array_equal(nets.parameters, draws - 0.5)


def test_glorot_weights_follow_each_nets_own_widths(device):
    nets = mf.Population([200, [50, 100], 20], device=device)
    (first, second), limits = nets.weights, np.sqrt(6 / np.array([[250, 300], [70, 120]]))
    np.testing.assert_allclose([abs(first).max(axis=(1, 2)), abs(second).max(axis=(1, 2))], limits, rtol=0.01)
    assert not any(a.any() for a in (first[0, 50:], second[0, :, 50:], *nets.biases))


def test_parameters_are_each_layers_weights_and_then_its_biases(device):
    nets, values = mf.Population(SIZES, 2, device=device), np.arange(64).reshape(2, 32)
    nets.parameters = values
    assert [w[1].tolist() for w in nets.weights] == [
        values[1, :15].reshape(5, 3).tolist(),
        [[*range(52, 57)], [*range(57, 62)]],
    ]
    assert [b[0].tolist() for b in nets.biases] == [[15, 16, 17, 18, 19], [30, 31]]
    np.testing.assert_array_equal(
        mf.Population.from_weights(nets.weights, nets.biases, device=device).parameters, values
    )


@native
def test_padded_units_cannot_be_assigned(device):
    nets = mf.Population([1, [1, 2], 1], activation="linear", device=device)
    nets.parameters = np.ones(7)
    assert nets.parameters.tolist() == [[1, 0, 1, 0, 1, 0, 1], [1] * 7]


def test_nothing_shares_memory_with_the_population(nets):
    for array in (nets.parameters, nets.weights[0], nets.biases[1]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    values, twin = np.ones((4, 32), np.float32), copy.copy(nets)
    nets.parameters = values
    values[:] = 0
    assert nets.parameters.all()
    assert (twin.parameters != 1).all()


@pytest.mark.parametrize("index", [2, -1, [3, 0, 3], slice(1, None, 2), np.array([True, False, False, True])])
def test_sub_populations(index):
    nets = mf.Population([3, [5, 1, 2, 4], 2], gain=[1, 2, 3, 4], device="cpu")
    np.testing.assert_array_equal(nets[index].forward(X), nets.forward(X)[index].reshape(-1, 6, 2))


def test_a_population_iterates_and_describes_itself(nets):
    assert [len(net) for net in nets] == [1] * 4
    assert repr(nets) == "<Population of 4 nets 3-5-2, sigmoid, float32 on cpu>"


def test_a_pickle_keeps_even_a_lambda_and_the_optimiser():
    scale = 0.3
    nets = mf.Population(SIZES, 2, activation=lambda z: np.sin(scale * z), device="cpu")
    nets.fit(X, Y, epochs=1)
    scale = 99.0  # the nets keep the function that they were made with
    back = pickle.loads(pickle.dumps(nets))
    for each in (nets, back):
        each.fit(X, Y, epochs=1)
    np.testing.assert_array_equal(back.parameters, nets.parameters)
    assert abs(back.forward(X)).max() < 0.5


def test_one_output_needs_no_axis():
    nets, y = mf.Population([3, 1], 4, device="cpu"), np.random.default_rng(0).random((4, 6))
    np.testing.assert_array_equal(nets.loss(X, y), nets.loss(X, y[..., None]))
    np.testing.assert_array_equal(nets.loss(X, y[0]), nets.loss(X, y[0, :, None]))


def test_a_history_describes_and_draws_itself(nets):
    history = nets.fit(X, Y, epochs=3, validation=(X, Y))
    assert "4 nets over 3 epochs: 4 ran to the end" in repr(history)
    axes = history.plot(pytest.importorskip("matplotlib.figure").Figure().subplots())
    assert [line.get_label() for line in axes.lines] == ["training", "validation"]
    np.testing.assert_allclose(axes.lines[1].get_ydata(), np.median(history.validation_loss, axis=0), rtol=1e-6)


def test_progress_goes_to_standard_error(nets, capsys):
    nets.fit(X, Y, epochs=3, progress=True)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 5}, "sizes must list"),
        ({"sizes": [5]}, "sizes is"),
        ({"sizes": [3, 0, 1]}, r"sizes\[1\] is 0"),
        ({"sizes": [3, 2.5, 1]}, r"sizes\[1\] must be a whole"),
        ({"sizes": [3, [2, 4, 6], 1]}, r"sizes\[1\] has shape \(3,\)"),
        ({"sizes": [[3, 4], 2, 1]}, r"sizes\[0\] differs"),
        ({"sizes": [10**5, 10**5, 1]}, "sizes is .* more than"),
        ({"size": 0}, "size is 0"),
        ({"activation": "gelu"}, "activation is 'gelu'; use one of 'sigmoid'"),
        ({"activation": "softmax"}, "activation .* output_activation="),
        ({"activation": lambda z: z if z > 0 else 0}, "<lambda> cannot be traced"),
        ({"output_activation": lambda z: z * np.ones(2)}, "output_activation uses an array"),
        ({"gain": [1, 2, 3]}, "gain has shape"),
        ({"gain": np.nan}, "gain is nan"),
        ({"clamp": -1}, "clamp is -1"),
        ({"clamp": 0}, "clamp is 0"),
        ({"init_scale": "small"}, "init_scale must be a number"),
        ({"dtype": "float16"}, "dtype is"),
        ({"seed": -1}, "seed is"),
        ({"device": "tpu"}, "device is"),
    ],
)
def test_a_wrong_design_is_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=f"^{message}"):
        mf.Population(**{"sizes": SIZES, "size": 2, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": X.T}, r"x has shape \(3, 6\), but the nets have 3 inputs"),
        ({"x": X[0]}, "x has shape .* makes one row"),
        ({"x": np.stack([X] * 3)}, "x has shape .* 3 nets, but 4"),
        ({"x": X[:0], "y": Y[:0]}, "x has no rows"),
        ({"x": X * 1j}, "x must be real"),
        ({"x": np.where(X[4, 1] == X, np.nan, X)}, "x holds nan in row 4, column 1"),
        ({"x": X * 1e300}, "x holds inf"),
        ({"y": Y[:5]}, r"y has shape \(5, 2\), but there are 6 rows"),
        ({"y": np.zeros(6, int)}, r"y has shape .*np.eye\(2\)"),
        ({"y": Y - 1, "loss": "cross_entropy"}, "y holds .* between 0 and 1"),
        ({"loss": "mse"}, "loss is 'mse'"),
        ({"epochs": 1.5}, "epochs must be a whole"),
        ({"epochs": -1}, "epochs is -1"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batch_size": "all"}, "batch_size is 'all'"),
        ({"optimizer": "lbfgs"}, "optimizer is"),
        ({"learning_rate": [0.1, 0.2]}, "learning_rate has shape"),
        ({"learning_rate": -0.1}, "learning_rate is -0.1"),
        ({"momentum": 0.9}, 'momentum is 0.9, but optimizer is "adam"'),
        ({"weight_decay": 0.1, "optimizer": "rprop"}, "weight_decay is"),
        ({"sample_weight": np.ones(5)}, "sample_weight has shape"),
        ({"sample_weight": X[:, 0] - 0.5}, "sample_weight holds a negative"),
        ({"sample_weight": np.eye(4, 6, -1)}, "sample_weight is zero in every row for net 0"),
        ({"patience": 5}, "patience is 5, but"),
        ({"validation": X}, "validation must be a pair"),
        ({"validation": (X, Y[:2])}, "validation y has shape"),
        ({"validation": (X, Y), "stop_ratio": 0.5}, "stop_ratio is 0.5"),
        ({"shuffle": "no"}, "shuffle must be"),
        ({"progress": "yes"}, "progress must be"),
    ],
)
def test_a_wrong_fit_is_refused_by_name_and_changes_nothing(nets, options, message):
    before = nets.parameters
    with pytest.raises((TypeError, ValueError), match=f"^{message}"):
        nets.fit(**{"x": X, "y": Y, "epochs": 1, **options})
    np.testing.assert_array_equal(nets.parameters, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda nets: nets.forward(X, which=[4]), "which holds 4"),
        (lambda nets: nets.forward(X, which=[0.5]), "which must list"),
        (lambda nets: nets[:0], "the index picks no net"),
        (lambda nets: setattr(nets, "parameters", np.zeros((4, 31))), r"parameters has shape \(4, 31\)"),
        (lambda nets: nets.from_weights(nets.weights[0], nets.biases), "weights must be a list"),
        (lambda nets: nets.from_weights(nets.weights[::-1], nets.biases[::-1]), r"weights\[1\] has shape"),
        (lambda nets: nets.from_weights(nets.weights, nets.biases[::-1]), r"biases\[0\] has shape"),
        (
            lambda nets: nets.from_weights(nets.weights, activation="tanh").loss(X, Y, loss="cross_entropy"),
            "loss .*tanh",
        ),
    ],
)
def test_other_wrong_calls(nets, call, message):
    with pytest.raises((TypeError, ValueError), match=f"^{message}"):
        call(nets)
