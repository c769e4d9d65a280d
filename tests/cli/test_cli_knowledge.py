"""`manyfit fit` with ties, shared parameters, priors, derived quantities and a known noise."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import as_frame, refusal, result, run, save
from numpy.testing import assert_allclose

import manyfit as mf

pytestmark = pytest.mark.usefixtures("folder")

MODEL = "a*exp(-k*x)+c"
X = np.linspace(0, 4, 12)
Y = np.arange(5.0, 11).reshape(2, 3, 1) * (np.exp(-X) + 0.1) + np.random.default_rng(0).normal(0, 0.05, (2, 3, 12))
LAYOUTS = ["long.csv --by id", "wide.csv --each column", "s.npy --x x.npy"]


@pytest.fixture(autouse=True)
def _files(folder):
    curves = Y.reshape(6, -1)
    pd.DataFrame({"id": np.arange(6).repeat(12), "x": np.tile(X, 6), "y": Y.ravel()}).to_csv("long.csv", index=False)
    pd.DataFrame({"x": X} | {f"w{k}": each for k, each in enumerate(curves)}).to_csv("wide.csv", index=False)
    np.save("s.npy", Y)
    np.save("x.npy", X)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--tie c=0.1*a*(a>=0)", {"tied": {"c": "0.1*a*(a>=0)"}}),
        ("--share k", {"shared": "k"}),
        ("--share k,c", {"shared": ("k", "c")}),
        ("--prior k=1.1+-0.02 --prior c=-1e-1±1 --sigma 0.05", {"prior": {"k": (1.1, 0.02), "c": (-0.1, 1)}}),
        ("--loss rician --sigma 0.05", {"loss": "rician"}),
        ("--loss tukey --f-scale 0.2", {"loss": "tukey", "f_scale": 0.2}),
    ],
)
def test_tables_and_stacks_give_what_the_library_does(layout, options, arguments):
    frame = result(f"fit {layout} --model {MODEL} --start a=7 --derive area=a/k {options}")
    fit = mf.curve_fit(MODEL, X, Y, {"a": 7}, sigma=0.05 if "--sigma" in options else None, **arguments)
    expected = np.dstack([fit.params, fit.stderr, *fit.derive("a/k")]).reshape(6, -1)
    assert set(frame.status) == {"converged"}
    assert_allclose(frame[["a", "k", "c", "a_stderr", "k_stderr", "c_stderr", "area", "area_stderr"]], expected, 1e-5)


@pytest.mark.slow
def test_a_prior_from_maps_and_a_file_for_what_is_derived():
    np.save("mean.npy", mean := np.linspace(0.9, 1.1, 6).reshape(2, 3))
    options = f"fit s.npy --x x.npy --model {MODEL} --sigma 0.05 --prior k=mean.npy+-0.01 --derive"
    assert run(options, "tau=1/k", "-o", "{name}.npy")[0] == 0
    tau = mf.curve_fit(MODEL, X, Y, sigma=0.05, prior={"k": (mean, 0.01)}).derive("1/k")
    assert_allclose([np.load("tau.npy"), np.load("tau_stderr.npy")], tau)
    assert "mean.npy is an input" in refusal(options, "mean=1/k", "-o", "{name}.npy")


def test_a_tie_and_a_derived_quantity():
    frame = result("fit --model a*x+b --tie b=2*a --derive root=-b/a --derive twice=2*b", save("x,y\n0,6\n1,9\n2,12\n"))
    assert_allclose(frame[["a", "b", "root", "twice"]], [(3, 6, -2, 12)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tie c", "write it as a=2*b"),
        ("--tie d=a", "--tie names 'd'"),
        ("--tie c=x", "--tie uses 'x'"),
        ("--tie c=a --tie c=k", "names c twice"),
        ("--share tau", "--share names 'tau'"),
        ("--prior k=1 --sigma 0.1", "as in k=1+-0.2"),
        ("--prior k=1+-0.2", "Pass --sigma"),
        ("--loss rician", "needs --sigma"),
        ("--derive a/k", "write it as kep="),
        ("--derive ../up=a", "write it as kep="),
        ("--derive q=a/z", "--derive uses 'z'"),
        ("--derive k_stderr=a", "already has a column 'k_stderr'"),
        ("--derive status=a", "already has a column 'status'"),
    ],
)
def test_knowledge_that_cannot_be_used(options, message):
    for layout in LAYOUTS[::2]:
        assert message in refusal(f"fit {layout} --model {MODEL} {options} -o out.csv")
    assert not Path("out.csv").exists()


def test_a_whole_number_for_sigma_counts_columns_and_says_so():
    save("x,y,e\n1,2,4\n1,2,4\n1,2,4\n1,2,4\n")
    command = "fit t.csv --model a*x --y y --absolute-sigma --sigma"
    _, out, err = run(command, 3)
    assert (as_frame(out).a_stderr[0], "sigma is column 'e'" in err) == (pytest.approx(2), True)
    assert result(command, "3.0").a_stderr[0] == pytest.approx(1.5)
    assert "write --sigma 9.0" in refusal(command, 9)
    assert "above zero" in refusal(command, "0.0")
