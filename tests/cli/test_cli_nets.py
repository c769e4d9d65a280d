"""`manyfit nets`, from a table to a model to predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import as_frame, output, refusal, run

import manyfit as mf


@pytest.fixture(autouse=True)
def files(folder, monkeypatch):
    monkeypatch.setenv("MANYFIT_DEVICE", "cpu")
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    frame = pd.DataFrame({"id": [f"r{k}" for k in range(200)], "a": 2000 + a, "b": b, "y": 50 + 10 * a * b})
    frame.assign(side=np.where(a > b, "=left", "right")).to_csv("data.csv", index=False)


def test_a_regression_by_column_name():
    code, out, err = run("nets train data.csv --target y -o model")
    assert (code, "'a', 'b'; not from 'id', 'side'" in err) == (0, True)
    assert list(as_frame(out)) == ["net", "best_epoch", "train_loss", "validation_loss", "status"]
    table = pd.read_csv("data.csv")
    table.loc[3, ["b", "y"]] = np.nan
    table[["y", "b", "id", "a"]].to_csv("new.csv", index=False)
    code, out, err = run("nets predict model new.csv --keep id --keep y")
    predicted = as_frame(out)
    assert (code, list(predicted), "line 5" in err) == (0, ["id", "y_given", "y", "y_std"], True)
    assert np.flatnonzero(predicted.y.isna()).tolist() == [3]
    assert (predicted.y - table.y).std() < 0.1 * table.y.std()
    members = mf.load("model", device="cpu").forward(table[["a", "b"]])[..., 0]
    np.testing.assert_allclose([members.mean(axis=0), members.std(axis=0)], [predicted.y, predicted.y_std], atol=1e-5)


def test_a_target_of_words_is_classified():
    output("nets train data.csv --target side --input a --input b -o model")
    rows = json.loads(output("nets predict model data.csv --format json"))
    assert np.mean([row["side"] for row in rows] == pd.read_csv("data.csv").side) > 0.97
    assert rows[0]["p_=left"] + rows[0]["p_right"] == pytest.approx(1)
    assert "\n'=left," in output("nets predict model data.csv")


@pytest.mark.filterwarnings("always::manyfit.FitWarning")
def test_when_every_net_diverges_nothing_is_saved():
    code, _, err = run("nets train data.csv --target y --optimizer sgd --learning-rate 1e6 -o model")
    assert (code, "every net diverged" in err, Path("model").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train data.csv --target z", "no column 'z'"),
        ("train data.csv --target y --input y", "both an --input and a --target"),
        ("train data.csv --target y --target side", "only target"),
        ("train data.csv --target y --input id", "line 2, column 'id'"),
        ("train data.csv --target y --activation gelu", "activation is 'gelu'"),
        ("train data.csv --target y --validation-fraction 1", "validation_fraction is"),
        ("train data.csv --target y -o data.csv", "is an input"),
        ("predict data.csv data.csv", "not saved by manyfit"),
        ("predict nothing data.csv", "nothing: No such file"),
        ("predict plain data.csv", "knows no columns"),
        ("predict model other.csv", "needs a column 'b'"),
        ("predict model data.csv -o model", "is an input"),
    ],
)
def test_a_mistake_gets_a_message(command, message):
    mf.Population([2, 1], device="cpu").save("plain")
    Path("other.csv").write_text("a,c\n1,2\n")
    output("nets train data.csv --target y --epochs 1 -o model")
    assert message in refusal(f"nets {command}")
