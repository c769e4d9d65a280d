"""The commands on a device without float64, and under Windows' rules for arguments."""

import dataclasses
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from command import as_frame, refusal, run, save
from numpy.testing import assert_allclose

from manyfit._backends import registry
from manyfit._backends.cpu.device import CpuDevice
from manyfit._cli import main

pytestmark = pytest.mark.usefixtures("folder")

RING = "x,y\n5,0\n4,3\n0,5\n-3,4\n"


@pytest.fixture
def _no_float64(monkeypatch):
    """The name opencl finds a CPU that refuses every kernel with a float64 in it."""
    small, find = CpuDevice(), registry._find
    small._target = small._queue().target = dataclasses.replace(small._target, has_float64=False)
    monkeypatch.setattr(registry, "_find", lambda name, source: small if name == "opencl" else find(name, source))


@pytest.mark.slow
@pytest.mark.usefixtures("_no_float64")
@pytest.mark.parametrize(
    "command",
    [
        "fit t.csv --model a*x+b --derive q=a/b --plot p.png",
        "fit t.npy --model a*x+b --axis 0 --share a",
        "circle t.csv --plot p.png",
        "circle t.npy",
        "shape circle t.csv --tolerance 0.1",
        "shape line t.npy --plot p.png",
        *(f"reduce t.csv --op {op}" for op in ("sum", "nanmean", "median", "quantile --q 0.3", "median --by x")),
        "reduce t.npy --op mean",
    ],
)
def test_a_device_without_float64_computes_in_float32(command):
    np.save("t.npy", np.loadtxt(save(RING), delimiter=",", skiprows=1, dtype="i2"))
    code, out, err = run(command, "--device", "opencl")
    assert (code, "computed in float32" in err) == (0, True), err
    found, expected = (as_frame(each).select_dtypes("number") for each in (out, run(command)[1]))
    columns = found.columns.drop("n_iter", errors="ignore")
    assert_allclose(found[columns], expected[columns], rtol=1e-5, atol=1e-5)


@pytest.mark.usefixtures("_no_float64")
@pytest.mark.parametrize(("op", "expected"), [("std", 1), ("argmax", 1), ("max", 1_700_000_002)])
def test_what_float32_would_spoil_is_reduced_on_the_cpu(op, expected):
    code, out, err = run("reduce --device opencl --op", op, save("t,v\n1700000000,1\n1700000002,2\n"))
    assert (code, as_frame(out).t[0], "on the CPU" in err) == (0, expected, True)


@pytest.mark.usefixtures("_no_float64")
def test_integers_are_summed_exactly_without_float64():
    np.save("t.npy", np.array([2**24, 1], "i4"))
    assert run("reduce t.npy --device opencl") == (0, f"sum\n{2**24 + 1}\n", "")


@pytest.mark.slow
@pytest.mark.usefixtures("_no_float64")
def test_several_quantiles_of_float32_need_no_float64():
    np.save("t.npy", np.arange(5, dtype="f4"))
    assert run("reduce t.npy --op quantile --q 0.25 --q 0.5 --device opencl") == (0, "q0.25,q0.5\n1.0,2.0\n", "")


@pytest.mark.usefixtures("_no_float64")
def test_a_precision_that_is_named_is_not_lowered():
    assert "has no float64" in refusal("fit --model a*x --dtype float64 --device opencl", save(RING))


def test_a_formula_is_no_file_pattern_on_windows(monkeypatch, capsys):
    save("x,y\n1,2\n2,4\n", "a.x")
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["manyfit", "fit", "a.x", "--model", "a*x"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert as_frame(capsys.readouterr().out).a[0] == pytest.approx(2)
