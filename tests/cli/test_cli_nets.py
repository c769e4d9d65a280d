"""`manyfit nets`, from a table to a model to predictions."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from manyfit._cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    frame = pd.DataFrame({"id": [f"r{k}" for k in range(200)], "a": 2000 + a, "b": b, "y": 50 + 10 * a * b})
    frame.assign(side=np.where(a > b, "=left", "right")).to_csv("data.csv", index=False)

    def run(command):
        with pytest.raises(SystemExit) as ended:
            main(["nets", *command.split(), "--device", "cpu"])
        return ended.value.code, *capsys.readouterr()

    return run


def test_a_regression_by_column_name(run):
    code, out, err = run("train data.csv --target y -o model")
    assert (code, "'a', 'b'; not from 'id', 'side'" in err) == (0, True)
    assert list(pd.read_csv(io.StringIO(out))) == ["net", "best_epoch", "train_loss", "validation_loss", "status"]
    table = pd.read_csv("data.csv")
    table.loc[3, ["b", "y"]] = np.nan
    table[["y", "b", "id", "a"]].to_csv("new.csv", index=False)
    code, out, err = run("predict model new.csv --keep id --keep y")
    result = pd.read_csv(io.StringIO(out))
    assert (code, list(result), "line 5" in err) == (0, ["id", "y_given", "y", "y_std"], True)
    assert np.flatnonzero(result.y.isna()).tolist() == [3]
    assert (result.y - table.y).std() < 0.1 * table.y.std()
    members = mf.load("model", device="cpu").forward(table[["a", "b"]])[..., 0]
    np.testing.assert_allclose([members.mean(axis=0), members.std(axis=0)], [result.y, result.y_std], atol=1e-5)


def test_a_target_of_words_is_classified(run):
    assert run("train data.csv --target side --input a --input b -o model")[0] == 0
    rows = json.loads(run("predict model data.csv --format json")[1])
    assert np.mean([row["side"] for row in rows] == pd.read_csv("data.csv").side) > 0.97
    assert rows[0]["p_=left"] + rows[0]["p_right"] == pytest.approx(1)
    assert "\n'=left," in run("predict model data.csv")[1]


@pytest.mark.filterwarnings("always::manyfit.FitWarning")
def test_when_every_net_diverges_nothing_is_saved(run, tmp_path):
    code, _, err = run("train data.csv --target y --optimizer sgd --learning-rate 1e6 -o model")
    assert (code, "every net diverged" in err, (tmp_path / "model").exists()) == (1, True, False)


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
def test_a_mistake_gets_a_message(run, tmp_path, command, message):
    mf.Population([2, 1], device="cpu").save("plain")
    (tmp_path / "other.csv").write_text("a,c\n1,2\n")
    run("train data.csv --target y --epochs 1 -o model")
    code, out, err = run(command)
    assert (code, out) == (2, "")
    assert message in err
