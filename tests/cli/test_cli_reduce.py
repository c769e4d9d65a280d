"""`manyfit reduce` on tables and .npy files."""

import json

import numpy as np
import pytest

from manyfit._cli import main

TABLE = "site,depth,mass\nA,1,10.5\nB,2,30\nC,6,20\n"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)
    np.save("a.npy", np.arange(12, dtype=">i2").reshape(2, 3, 2))

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(["reduce", *line.split()])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("t.csv", "depth,mass 9.0,60.5"),
        ("t.csv --op argmax", "depth,mass 2,1"),
        ("t.csv --axis 1 --op max", "max 10.5 30.0 20.0"),
        ("t.csv --axis all --device cpu", "sum 69.5"),
        ("t.csv -c depth --op var --ddof 1", "depth 7.0"),
        ("t.csv -c depth --op summarize --ddof 1", "column,count,mean,var,min,max depth,3,3.0,7.0,1.0,6.0"),
        ("a.npy --axis 0,-1", "sum 14 22 30"),
        ("a.npy --axis 1 --op min", "axis0,axis2,min 0,0,0 0,1,1 1,0,6 1,1,7"),
    ],
)
def test_results_as_csv(command, line, expected):
    status, out, _ = command(line)
    assert (status, out.split()) == (0, expected.split())


def test_text_columns_and_missing_cells_are_pointed_out(command, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE.replace("30", ""))
    _, out, err = command("t.csv --format json")
    assert json.loads(out) == [{"depth": 9, "mass": None}]
    assert "'site'" in err
    assert "line 3, column 'mass' has no value; --op nansum" in err
    assert command("t.csv --op nansum")[1].split() == ["depth,mass", "9.0,30.5"]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.ones((3, 2), "f2"), "0,1 3.0,3.0"),
        (np.ones(3) * 1j, "sum_real,sum_imag 0.0,3.0"),
        (np.ones((0, 2), "u1"), "0,1 0,0"),
    ],
)
def test_arrays_of_any_type_and_name(command, tmp_path, array, expected):
    with (tmp_path / "data").open("wb") as file:
        np.save(file, array)
    assert command("data")[1].split() == expected.split()


def test_results_as_arrays(command):
    assert command("a.npy -o out.npy")[:2] == (0, "")
    assert np.load("out.npy").tolist() == [[6, 8], [10, 12], [14, 16]]
    command("t.csv --op summarize -o out.npy")
    assert np.load("out.npy")["max"].tolist() == [6, 30]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("t.csv --op median", "--op is 'median'"),
        ("t.csv --axis rows", "--axis is 'rows'"),
        ("t.csv --axis 2", "axis 2 is out of bounds"),
        ("t.csv --ddof 1", "--ddof means nothing"),
        ("t.csv -c height", "no column 'height'"),
        ("t.csv -c site", "line 2, column 'site'"),
        ("t.csv -o out.npy --format csv", "Drop one"),
        ("a.npy -c 1", "--column is for tables"),
        ("a.npy -o a.npy", "is an input"),
        ("missing.npy", "missing.npy: No such file"),
        ("cut.npy", "cut.npy cannot be read as npy: it is not one whole array"),
        ("objects.npy", "objects.npy cannot be read as npy: it is not one whole array"),
        ("words.npy", "not plain numbers"),
        ("many.npz", "as in many.npz:a"),
    ],
)
def test_mistakes_are_explained(command, tmp_path, line, message):
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-3])
    np.save("objects.npy", np.array([{}]))
    np.save("words.npy", ["a"])
    np.savez("many.npz", a=[1], b=[2])
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert message in err
