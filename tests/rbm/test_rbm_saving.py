"""A saved, pickled or moved machine goes on as the original would have."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import manyfit as mf
from manyfit import _store

DATA = (np.arange(20 * 6).reshape(20, 6) % 7 < 3).astype(float)
OPTIONS = {"batch_size": 3, "persistent": True, "centered": True, "momentum": 0.5}
SAVED = Path(__file__).with_name("version_1.safetensors")  # RBM(6, 3, dtype="float64").fit(DATA, epochs=3, **OPTIONS)
# Of the first hidden unit, from the NumPy loop.
WEIGHTS_AFTER_FIVE_EPOCHS = [
    0.00148926830568,
    -0.000185915722441,
    0.00595556631837,
    0.000979018061014,
    -0.00537965516573,
    0.00176074291777,
]


def bits(rbm):
    return [part.tobytes() for part in (rbm.weights, rbm.visible_bias, rbm.hidden_bias)]


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("size", [None, 1, 3])
def test_two_fits_with_a_copy_between_are_one_fit_bit_for_bit(device, size, tmp_path):
    options = OPTIONS | {"learning_rate": lambda epoch: 0.2 / (1 + epoch)}
    whole, half = (mf.RBM(6, 3, size=size, device=device) for _ in range(2))
    whole.fit(DATA, epochs=5, **options)
    half.fit(DATA, epochs=2, **options)
    half.save(tmp_path / "m")
    for resumed in mf.load(tmp_path / "m", device=device), pickle.loads(pickle.dumps(half)), half.to(device), half:
        assert bits(resumed) != bits(whole)
        resumed.fit(DATA, epochs=3, **options)
        assert (bits(resumed), resumed.size, resumed.device) == (bits(whole), size, device)


def test_a_machine_saved_before_its_first_fit_is_still_new(tmp_path):
    mf.RBM(6, 3).save(tmp_path / "m")
    rbm = mf.load(tmp_path / "m")
    assert rbm.device is None
    rbm.fit(np.ones((4, 6)), epochs=0)
    assert rbm.device == "cpu"
    np.testing.assert_allclose(rbm.visible_bias, np.log(999), rtol=1e-6)


def test_a_file_of_version_1_resumes_for_ever():
    rbm = mf.load(SAVED, device="cpu")
    rbm.fit(DATA, epochs=2, **OPTIONS)
    np.testing.assert_allclose(rbm.weights[0], WEIGHTS_AFTER_FIVE_EPOCHS, rtol=1e-10)


def test_another_batch_size_keeps_the_chains_it_has_room_for():
    rbm = mf.load(SAVED, device="cpu")
    chains = rbm._state.chain_states()
    assert chains.any()
    rbm.fit(DATA, epochs=0, **OPTIONS | {"batch_size": 5})
    np.testing.assert_array_equal(rbm._state.chain_states(), chains[:, [0, 1, 2, 0, 1]])


@pytest.mark.parametrize(
    ("arrays", "settings"),
    [
        ({"visible_bias": np.zeros((1, 5))}, {}),
        ({"weights": np.zeros((3, 6))}, {}),
        ({"weights": np.zeros((1, 3, 6), int)}, {}),
        ({"chains": np.zeros((1, 0, 3), np.uint8)}, {}),
        ({"hidden_offsets": np.zeros((1, 2))}, {}),
        ({}, {"size": 2}),
        ({}, {"steps": -1}),
    ],
)
def test_a_file_whose_pieces_disagree_is_damaged(arrays, settings, tmp_path):
    good = _store.read(SAVED)
    _store.save(tmp_path / "m", _store.Stored("rbm", {**good.settings, **settings}, {**good.arrays, **arrays}))
    with pytest.raises(ValueError, match="is damaged"):
        mf.load(tmp_path / "m")
