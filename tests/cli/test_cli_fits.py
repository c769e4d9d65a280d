"""`manyfit circle`, `fit` and `devices`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import as_frame, output, refusal, result, run, save
from numpy.testing import assert_allclose

import manyfit as mf

COINS = Path(__file__).parents[2] / "examples" / "data" / "coins.csv"
RING = "x,y\n5,0\n4,3\n0,5\n-3,4\n"
DECAY = "t,counts\n0,200\n1,121\n2,74\n3,45\n4,27\n5,16\n"
BASE = (199.9361231793, 0.4993784022488)


pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.slow_on_pocl
def test_the_coins(device):
    code, out, err = run("circle", COINS, "--by", "coin", "--device", device, "--plot", "coins.png")
    frame, points = as_frame(out), pd.read_csv(COINS)
    assert (code, err) == (0, "")
    assert ",".join(frame) == "coin,x0,y0,r,x0_stderr,y0_stderr,r_stderr,chi2,n_points,dof,n_iter,status"
    assert (frame.coin.tolist(), set(frame.status)) == (list(range(1, 25)), {"converged"})
    assert_allclose(frame[["x0", "y0", "r"]], mf.fit_circle(points[["x", "y"]], groups=points.coin).params, rtol=1e-9)
    assert Path("coins.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "model", "options"),
    [
        (DECAY, "a*exp(-k*t)", []),
        (DECAY, "a*exp(-k*x)", []),
        (DECAY, "a*exp(-k*x)", ["--x", "t", "--y", "COUNTS"]),
        (DECAY.upper(), "a*exp(-k*t)", []),
        (DECAY.partition("\n")[2], "a*exp(-k*x)", []),
    ],
)
def test_a_formula_finds_its_columns(text, model, options):
    frame = result("fit", save(text), "--model", model, "--start", "a=150", "--start", "k=0.3", *options)
    assert_allclose(frame[["a", "k"]], [BASE], rtol=1e-9)


def test_bounds_fixed_values_and_losses():
    low = "t,counts\n0,190\n1,111\n2,64\n3,35\n4,17\n5,6\n"
    for model, (a, k, c) in (("a*exp(-k*t) + c", "akc"), ("exponential", ("amplitude", "rate", "offset"))):
        for option in (["--bound", f"{c}=0:"], ["--fix", f"{c}=0", "--starts", "3"]):
            frame = result("fit", save(low), "--model", model, "--start", f"{a}=150", *option)
            assert_allclose(frame[[a, k, c]], [(191.4289513, 0.5660195964, 0)], rtol=1e-8)
    counts = "x,y\n0,40\n1,22\n2,13\n3,6\n4,0\n5,2\n"
    frame = result("fit", save(counts), "--model", "a*exp(-k*x)", "--loss", "poisson", "--start", "a=30")
    assert_allclose(frame[["a", "k"]], [(41.86696781, 0.6855174051)], rtol=1e-8)
    stray = RING + "-5,0\n-4,-3\n3,-4\n9,9\n"
    frame = result("circle", save(stray), "--loss", "cauchy", "--f-scale", "0.01", "--starts", "20")
    assert frame.r.tolist() == [pytest.approx(5, abs=1e-3)]


def test_ready_made_models_by_name():
    x = np.linspace(0, 10, 41)
    rows = "".join(f"{a},{b}\n" for a, b in zip(x, mf.models.gaussian(x, 50, 4, 0.7, 2) + 0.3 * x, strict=True))
    frame = result("fit", save(rows), "--model", "gaussian + polynomial(1)", "--plot", "peak.png")
    assert_allclose(frame[["center", "c1"]], [(4, 0.3)], rtol=1e-8)
    rows, columns = np.indices((7, 9))
    np.save("spots.npy", [mf.models.gaussian_2d((columns, rows), 90, x0, 2.5, 1.2, 5) for x0 in (3, 5)])
    frame = result("fit", "spots.npy", "--model", "gaussian_2d", "--plot", "spots.png")
    assert_allclose(frame[["x0", "y0"]], [(3, 2.5), (5, 2.5)], rtol=1e-8)


def test_labels_stay_text_everywhere():
    labels = ["007", "NA", "=1+1", "$\\frac$", "[red]\x1b[2J", "-5"]
    text = "id,x,y\n" + "".join(f"{label},{x},{2 * x + (x == 1)}\n" for label in labels for x in range(3))
    command = "fit", save(text), "--model", "a*x", "--by", "id"
    assert run(*command, "-o", "out.json", "--plot", "out.svg") == (0, "", "")
    assert [row["id"] for row in json.loads(Path("out.json").read_text())] == sorted(labels)
    written = [line.split(",")[0] for line in output(*command).splitlines()[1:]]
    assert written == ["'=1+1" if label == "=1+1" else label for label in sorted(labels)]
    assert "[red]\\x1b[2J" in output(*command, "--format", "table")


def test_rows_and_fits_that_fail_are_reported():
    text = "g,x,y\n" + "".join(f"a,{line}\n" for line in RING.splitlines()[1:]) + "a,1,\nb,1,1\n"
    code, out, err = run("circle", save(text), "--by", "g", "--format", "json")
    assert code == 0
    assert [(row["r"], row["status"]) for row in json.loads(out)] == [
        (pytest.approx(5), "converged"),
        (None, "too_few_points"),
    ]
    assert "left out 1 row with a missing value (line 6)" in err
    assert "1 of 2 fits failed" in err
    assert run("circle", save("x,y\n1,2\n3,5\n5,8\n9,14\n"), "--plot", "line.png")[0] == 1


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(RING.encode())))
    assert result("circle", "-").r.tolist() == [pytest.approx(5)]


def test_several_predictors_are_plotted():
    rows = "".join(f"{u},{v},{2 * u - v}\n" for u, v in np.ndindex(3, 3))
    frame = result("fit", save("u,v,z\n" + rows), "--model", "a*u + b*v", "--plot", "plane.png")
    assert Path("plane.png").exists()
    assert_allclose(frame[["a", "b"]], [(2, -1)])


@pytest.mark.parametrize(
    ("args", "text", "message"),
    [
        ("circle none.csv", RING, "none.csv: No such file"),
        ("circle data.csv --by who", RING, "no column 'who'"),
        ("circle data.csv -o data.csv", RING, "is an input"),
        ("circle data.csv -o no/out.csv", RING, "no folder"),
        ("circle data.csv --plot out.doc", RING, "cannot draw"),
        ("circle data.csv --device gpu", RING, "device is 'gpu'"),
        ("circle data.csv", "a,b,c\n1,2,3\n", "--x and --y"),
        ("circle data.csv", RING + "1,two\n", "line 6, column 'y': 'two' is not a number"),
        ("fit data.csv --model a*q", DECAY, "must name a column"),
        ("fit data.csv --model __import__(t)", DECAY, "calls __import__"),
        ("fit data.csv --model a*t --start b=1", DECAY, "--start names 'b'"),
        ("fit data.csv --model a*t --start a=one", DECAY, "not a number"),
        ("fit data.csv --model a*t --bound a=5", DECAY, "write a range as 0:5"),
        ("fit data.csv --model a*t --x counts", DECAY, "is for no predictor"),
        ("fit data.csv --model gauss", DECAY, "or one of biexponential"),
        ("fit data.csv --model a*a1", "a1,b,c\n1,2,3\n", "--y"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(args, text, message):
    save(text, "data.csv")
    assert message in refusal(args)
    assert Path("data.csv").read_text() == text


def test_devices():
    assert result("devices").name.tolist() == [device.name for device in mf.devices()]
