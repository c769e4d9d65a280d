"""Saved populations come back whole, from every version of the format."""

from pathlib import Path

import numpy as np
import pytest
from nets_reference import close, data, leaky, twins

import manyfit as mf
from manyfit import _store

SIZES = [3, [5, 2], 2]
DESIGN = {"activation": "bipolar", "output_activation": "softmax", "gain": [0.5, 1.5], "clamp": 3.0}
X, Y = np.sin(np.arange(120.0)).reshape(40, 3), np.cos(np.arange(80.0)).reshape(40, 2) ** 2
TRAINING = {"batch_size": 32, "optimizer": "adam", "learning_rate": 0.05}


def test_a_file_of_version_1_loads_and_trains_on():
    """It holds the nets of `twins(SIZES, 2, **DESIGN)` after two epochs of TRAINING. Never write it again."""
    nets = mf.load(Path(__file__).with_name("population_v1.safetensors"), device="cpu")
    nets.fit(X, Y, epochs=2, **TRAINING)
    references = twins(SIZES, 2, "cpu", **DESIGN)[1]
    for twin in references:
        twin.fit(X, Y, epochs=4, **TRAINING)
    close(nets.parameters, [twin.parameters for twin in references])


def test_a_file_moves_between_devices(device, tmp_path):
    nets, _ = twins(SIZES, 2, device, **DESIGN)
    nets.save(tmp_path / "nets")
    assert repr(mf.load(tmp_path / "nets", device=device)) == repr(nets)
    back = mf.load(tmp_path / "nets", device="cpu")
    close(back.parameters, nets.parameters, 0)
    close(back.forward(X), [twin.forward(X) for twin in twins(SIZES, 2, "cpu", **DESIGN)[1]])


def test_a_users_functions_are_passed_again_and_recognised(tmp_path):
    path, x = tmp_path / "nets", data(SIZES, 40)[0]
    nets = mf.Population(SIZES, activation=leaky, output_activation=lambda z: 3 * z, device="cpu")
    nets.save(path)
    close(mf.load(path, function=(leaky, lambda s: s * 3.0), device="cpu").forward(x), nets.forward(x), 0)
    with pytest.raises(ValueError, match=r"Pass it again, as mf\.load"):
        mf.load(path)
    with pytest.raises(ValueError, match="another output_activation"):
        mf.load(path, function=leaky)
    mf.Population(SIZES, device="cpu").save(path)
    with pytest.raises(ValueError, match="uses no function"):
        mf.load(path, function=leaky)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s._replace(kind="forest"), "holds a 'forest'"),
        (lambda s: s._replace(settings={**s.settings, "sizes": [3, 6, 2]}), "damaged: parameters has shape"),
        (lambda s: s._replace(settings={**s.settings, "activation": "gelu"}), "damaged: activation is"),
        (lambda s: s._replace(settings={**s.settings, "optimizer": "sgd"}), "damaged: it lacks 'velocity'"),
        (lambda s: s._replace(arrays={**s.arrays, "widths": s.arrays["widths"] + 1}), "damaged: its widths"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, change, message):
    mf.Population(SIZES, device="cpu").save(tmp_path / "nets")
    _store.save(tmp_path / "nets", change(_store.read(tmp_path / "nets")))
    with pytest.raises(ValueError, match=message):
        mf.load(tmp_path / "nets")
