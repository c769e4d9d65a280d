"""`manyfit reduce` on tables and .npy files."""

import json
from pathlib import Path

import numpy as np
import pytest
from command import output, refusal, run, save

TABLE = "site,depth,mass\nA,1,10.5\nB,2,30\nC,6,20\n"


@pytest.fixture(autouse=True)
def files(folder):
    save(TABLE)
    save("well,day,mass\n10,1,1\n2,1,5\n10,2,3\n10,2,\n", "g.csv")
    np.save("a.npy", np.arange(12, dtype=">i2").reshape(2, 3, 2))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("t.csv", "depth,mass 9.0,60.5"),
        ("t.csv --op argmax", "depth,mass 2,1"),
        ("t.csv --axis 1 --op max", "max 10.5 30.0 20.0"),
        ("t.csv --axis all --device cpu", "sum 69.5"),
        ("t.csv -c depth --op var --ddof 1", "depth 7.0"),
        ("t.csv -c depth --op summarize --ddof 1", "column,count,mean,var,min,max depth,3,3.0,7.0,1.0,6.0"),
        ("t.csv --op median", "depth,mass 2.0,20.0"),
        ("t.csv --op quantile --q 0.25", "depth,mass 1.5,15.25"),
        ("t.csv --op quantile --q 0.25 --q 0 -c depth", "column,q0.25,q0.0 depth,1.5,1.0"),
        ("g.csv --op nanmedian --by well", "well,day,mass 2,1.0,5.0 10,2.0,2.0"),
        ("g.csv --op nansum --by day --by well", "day,well,mass 1,2,5.0 1,10,1.0 2,10,3.0"),
        (
            "g.csv --op summarize --by well -c mass",
            "well,column,count,mean,var,min,max 2,mass,1,5.0,0.0,5.0,5.0 10,mass,2,2.0,1.0,1.0,3.0",
        ),
        ("a.npy --axis 0,-1", "sum 14 22 30"),
        ("a.npy --axis 1 --op min", "axis0,axis2,min 0,0,0 0,1,1 1,0,6 1,1,7"),
    ],
)
def test_results_as_csv(line, expected):
    assert output(f"reduce {line}").split() == expected.split()


def test_text_columns_and_missing_cells_are_pointed_out():
    save(TABLE.replace("30", ""))
    _, out, err = run("reduce t.csv --format json")
    assert json.loads(out) == [{"depth": 9, "mass": None}]
    assert "'site'" in err
    assert "line 3, column 'mass' has no value; --op nansum" in err
    assert output("reduce t.csv --op nansum").split() == ["depth,mass", "9.0,30.5"]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.ones((3, 2), "f2"), "0,1 3.0,3.0"),
        (np.ones(3) * 1j, "sum_real,sum_imag 0.0,3.0"),
        (np.ones((0, 2), "u1"), "0,1 0,0"),
    ],
)
def test_arrays_of_any_type_and_name(array, expected):
    with Path("data").open("wb") as file:
        np.save(file, array)
    assert output("reduce data").split() == expected.split()


def test_results_as_arrays():
    assert output("reduce a.npy -o out.npy") == ""
    assert np.load("out.npy").tolist() == [[6, 8], [10, 12], [14, 16]]
    output("reduce t.csv --op summarize -o out.npy")
    assert np.load("out.npy")["max"].tolist() == [6, 30]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("t.csv --op mode", "--op is 'mode'"),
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
def test_mistakes_are_explained(line, message):
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-3])
    np.save("objects.npy", np.array([{}]))
    np.save("words.npy", ["a"])
    np.savez("many.npz", a=[1], b=[2])
    assert message in refusal(f"reduce {line}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.npy --by site", "rows of a table"),
        ("t.csv --by site --axis 1", "rows of a table"),
        ("t.csv --by place", "'place'"),
        ("t.csv --op quantile", "goes with --q"),
        ("t.csv --op quantile --q 95", "from 0 to 1"),
    ],
)
def test_wrong_groups_and_quantiles(line, message):
    assert message in refusal(f"reduce {line}")


def test_several_quantiles_by_label_and_one_number_in_two_spellings():
    save("dose,v\n10,1\n10.0,7\n10,5\n", "d.csv")
    _, out, err = run("reduce d.csv --by dose --op quantile --q 0.25 --q 1")
    assert out.split() == ["dose,column,q0.25,q1.0", "10,v,2.0,5.0", "10.0,v,7.0,7.0"]
    assert "both '10' and '10.0'" in err
