"""`manyfit rbm` on tables and .npy files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import output, refusal, result, run

import manyfit as mf

ROWS = np.array([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]])
TRAIN = "--hidden 3 --batch-size 1 --device cpu"


@pytest.fixture(autouse=True)
def files(folder):
    frame = pd.DataFrame(ROWS, columns=list("abcd"))
    frame.assign(who=list("wxyz")).to_csv("t.csv", index=False)
    frame[list("dcba")].to_csv("turned.csv", index=False)
    (frame * 255).assign(label=[7, 7, 3, 3]).to_csv("pixels.csv", index=False)
    frame.to_csv("bare.csv", index=False, header=False)
    Path("gap.csv").write_text("a,b\n1,0\n,1\n")
    np.save("images.npy", ROWS.reshape(4, 2, 2).astype(bool))
    output(f"rbm train t.csv {TRAIN} --epochs 2 -o m")


@pytest.mark.parametrize("source", ["t.csv", "bare.csv", "images.npy", "pixels.csv --divide 255 --ignore label"])
def test_training_and_scoring_are_the_librarys(source):
    rbm = mf.RBM(4, 3, device="cpu")
    errors = rbm.fit(ROWS, epochs=50, batch_size=1).reconstruction_error
    printed = result(f"rbm train {source} {TRAIN} --epochs 50 -o new")
    np.testing.assert_allclose(printed["reconstruction_error"], errors, rtol=1e-6)
    np.testing.assert_array_equal(mf.load("new").weights, rbm.weights)
    (summary,) = json.loads(output(f"rbm score new {source.split()[0]} --format json"))
    expected = {"rows": 4, "log_z": rbm.log_partition().value, "log_z_stderr": 0, "method": "exact"}
    assert summary == pytest.approx(expected | {"log_likelihood": rbm.log_likelihood(ROWS).mean()})


def test_resuming_is_training_for_longer():
    assert output("rbm train turned.csv --resume m --batch-size 1 --epochs 3 -o m").split()[1].startswith("2,")
    output(f"rbm train t.csv {TRAIN} --epochs 5 -o whole")
    np.testing.assert_array_equal(mf.load("m").weights, mf.load("whole").weights)


def test_samples_keep_what_is_given_and_can_be_scored():
    output(f"rbm train bare.csv {TRAIN} -o bare")
    for model, column in ("m", "c"), ("bare", "v3"):
        output(f"rbm sample {model} -n 30 --steps 5 --given {column}=1 -o s.csv")
        rows = mf.load(model).sample(30, steps=5, given=[np.nan, np.nan, 1, np.nan])
        np.testing.assert_array_equal(pd.read_csv("s.csv"), rows)
        scores = result(f"rbm score {model} s.csv --per-row")["log_likelihood"]
        np.testing.assert_allclose(scores, mf.load(model).log_likelihood(rows), rtol=1e-6)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train pixels.csv", "line 2, column 'a': 255 is not between 0 and 1. These look like 0-255 pixels"),
        ("train gap.csv", "line 3, column 'a' has no value"),
        ("train t.csv --divide 0", "--divide is 0"),
        ("train t.csv -o t.csv", "is an input"),
        ("train t.csv --momentum 2", "momentum is 2"),
        ("train t.csv --resume m --hidden 5", "has 3 hidden units"),
        ("train images.npy --ignore a", "is an array"),
        ("score m gap.csv", "needs a column 'c'"),
        ("score m t.csv -c a", "4 visible units, but t.csv gives 1"),
        ("score t.csv t.csv", "not saved by manyfit"),
        ("sample m --given a=2", "as in a=1"),
        ("sample m -o m", "is an input"),
        ("sample absent", "No such file"),
    ],
)
def test_a_mistake_is_explained(line, message):
    assert message in refusal(f"rbm {line}")


def test_a_diverged_model_is_not_saved():
    assert run(f"rbm train t.csv {TRAIN} --weight-decay 1e6 -o lost")[0] == 1
    assert not Path("lost").exists()
