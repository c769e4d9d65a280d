"""`manyfit fit` with a model from a Python file, with maps as its arguments, and with a file for each map."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from command import as_frame, refusal, result, run, save
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf

pytestmark = pytest.mark.usefixtures("folder")

X = np.arange(6.0)
K = np.linspace(0.2, 0.7, 6).reshape(2, 3)
DECAY = "--model", "a*exp(-k*x)"
TABLE = "run,t,counts\n" + "".join(f"7,{t},{2 * np.exp(-0.5 * t)}\n" for t in X)
SCRIPT = """
import numpy as np
from my_constants import SIGN

print("loaded")

def decay(t, a, k=0.3):
    return a * np.exp(SIGN * k * t)

if __name__ == "__main__":
    raise SystemExit("a script's own work")
"""


@pytest.fixture
def stack():
    values = 2 * np.exp(-K[..., None] * X)
    np.save("s.npy", values)
    return values


def test_a_function_in_a_file_finds_its_column_and_its_neighbours():
    Path("lab").mkdir()
    save(SCRIPT, "lab/my.py")
    save("SIGN = -1", "lab/my_constants.py")
    code, out, err = run("fit --model lab/my.py:decay --y counts", save(TABLE))
    assert (code, err) == (0, "loaded\n")
    assert_allclose(as_frame(out)[["a", "k"]], [(2, 0.5)])
    assert "the parameters are a, k" in refusal("fit t.csv --model lab/my.py:decay --y counts --start b=1")
    assert "is an input" in refusal("fit t.csv --model lab/my.py:decay -o lab/my.py")


@pytest.mark.parametrize(
    ("source", "model", "message"),
    [
        ("def f(x, a): return a", "my.py", "with one of f"),
        ("def f(x, a): return a", "my.py:g", "no function 'g'"),
        ("", "other.py:f", "other.py: No such file"),
        ("\ndef f(x, a) return a", "my.py:f", "my.py, line 2: "),
        ("\n1 / 0", "my.py:f", "my.py, line 2: ZeroDivisionError"),
        ("raise SystemExit(0)", "my.py:f", "my.py, line 1: SystemExit"),
        ("def f(x, a):\n    return a * nowhere", "my.py:f", "line 2"),
    ],
)
def test_a_fault_in_the_file_is_reported_by_its_line(source, model, message):
    save(source, "my.py")
    assert message in refusal("fit --x t --y counts --model", model, save(TABLE))


@pytest.mark.slow
def test_maps_as_starts_and_noise(stack):
    rng = np.random.default_rng(0)
    np.save("s.npy", y := stack + rng.normal(0, 0.01, stack.shape))
    np.save("k.npy", K)
    np.save("map.npy", per_fit := K / 10)
    np.save("all.npy", per_point := rng.uniform(0.01, 0.1, y.shape))
    for text, sigma in (("0.5", 0.5), ("map.npy", per_fit[..., None]), ("all.npy", per_point)):
        frame = result("fit s.npy --start k=k.npy --absolute-sigma --keep x=1: --sigma", text, *DECAY)
        sigma = np.broadcast_to(sigma, y.shape)[..., 1:]
        fit = mf.curve_fit(DECAY[1], X[1:], y[..., 1:], {"k": K}, sigma=sigma, absolute_sigma=True)
        assert_allclose(frame[["a", "k", "a_stderr", "k_stderr"]], np.dstack([fit.params, fit.stderr]).reshape(6, 4))


@pytest.mark.slow
def test_a_map_of_constants_is_turned_to_the_data_and_each_result_gets_a_file(stack):
    affine = np.diag([-2.0, 3, 4, 1])
    nibabel.save(nibabel.Nifti1Image(stack[:, :, None], affine), "s.nii")
    nibabel.save(nibabel.as_closest_canonical(nibabel.Nifti1Image(K[..., None], affine)), "rate.nii")
    assert run("fit s.nii --fix k=rate.nii --dtype float32 -o {name}.nii.gz", *DECAY)[0] == 0
    a, k = nibabel.load("a.nii.gz"), nibabel.load("k.nii.gz")
    assert_allclose(a.get_fdata(), np.full((2, 3, 1), 2), rtol=1e-5)
    assert_allclose(k.get_fdata()[..., 0], K, rtol=1e-6)
    assert_array_equal(a.affine, affine)
    assert (a.get_data_dtype(), len(list(Path().glob("*.nii.gz")))) == (np.float32, 9)


def test_points_are_kept_by_range_in_any_order(stack):
    stack[..., 2] = 99
    np.save("s.npy", np.moveaxis(stack, -1, 0))
    frame = result("fit s.npy --axis 0 --x 0,1,-7,3,4,5 --keep x=0:4", *DECAY)
    assert_allclose(frame.k, K.ravel())
    assert set(frame.n_points) == {4}


def test_a_reduction_writes_a_file_for_each_map(stack):
    assert run("reduce s.npy --op summarize --axis 2 -o s_{name}.npy")[0] == 0
    assert_allclose(np.load("s_mean.npy"), stack.mean(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fix k=k.npy -o {name}.npy", "k.npy is an input"),
        ("--fix k=s.npy", "--fix: s.npy has shape (2, 3, 6), but the fits have shape (2, 3)"),
        ("--start k=gone.npy", "nor an array file that exists"),
        ("--keep t=1:", "only its predictors: x"),
        ("--keep x=9:", "runs from 0 to 5"),
        ("--absolute-sigma", "needs --sigma"),
        ("-o {name}.csv", "A table is one file"),
        ("--model A*exp(-a*x) -o {name}.npy", "would be one file on Windows"),
    ],
)
def test_maps_that_cannot_be_used_or_written(stack, options, message):
    np.save("k.npy", K)
    assert message in refusal("fit s.npy --model a*exp(-k*x) " + options)
