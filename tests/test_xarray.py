"""`manyfit.xarray.curve_fit`, against `DataArray.curvefit` and the plain call."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import manyfit as mf
from manyfit.xarray import curve_fit

RANDOM = np.random.default_rng(0)
T = np.linspace(0, 4, 12)
COORDS = {"y": [10, 20, 30], "time": T, "x": [1.0, 2.0, 3.0], "site": ("y", list("abc")), "run": 7}
K = xr.DataArray(RANDOM.uniform(0.5, 1.5, (3, 3)), {name: COORDS[name] for name in "xy"})
CUBE = xr.DataArray(RANDOM.normal(0, 0.5, (3, 12, 3)), COORDS, ("y", "time", "x"))
CUBE += 100 * np.exp(-K * CUBE.time)


def decay(t, a, k):
    return a * np.exp(-k * t)


@pytest.mark.parametrize("model", [decay, "a*exp(-k*time)", "a*exp(-k*x)"])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_numbers_are_those_of_curvefit(model, lazy):
    found = curve_fit(CUBE.chunk(y=2, time=5) if lazy else CUBE, model, "time", {"a": CUBE.max("time"), "k": K})
    assert list(found) == ["a", "k", "a_stderr", "k_stderr", "chi2", "status"]
    assert all(isinstance(each.data, da.Array) == lazy for each in found.values())
    assert (found.k.dims, set(found.coords)) == (("y", "x"), {"y", "x", "site", "run"})
    theirs = CUBE.curvefit("time", decay, p0={"a": 100})
    assert_allclose(found.k, theirs.curvefit_coefficients.sel(param="k"), rtol=1e-6)
    assert_allclose(found.k_stderr**2, theirs.curvefit_covariance.sel(cov_i="k", cov_j="k"), rtol=1e-4)


def test_arguments_are_matched_by_dimension():
    sigma, x = K + CUBE.time, CUBE.time * CUBE.x
    found = curve_fit(CUBE, decay, "time", (90, 1), x=x, sigma=sigma, where=CUBE.y > 10)
    plain = mf.curve_fit(decay, x.values, CUBE.values, (90, 1), sigma=sigma.transpose(*CUBE.dims).values, axis=1)
    assert_allclose(found.k[1:], plain["k"][1:], rtol=1e-7)
    assert found.status[0].values.tolist() == [mf.Status.SKIPPED] * 3
    assert found.status.flag_meanings.split()[mf.Status.SKIPPED] == "skipped"


def test_bounds_and_fixed_values_per_pixel():
    found = curve_fit(CUBE, decay, "time", bounds={"k": (K + 0.1, 9)}, fixed={"a": 99 + K})
    assert_allclose(found.k, (K + 0.1).T)
    assert_allclose(found.a, (99 + K).T)


def test_several_dimensions_hold_the_points():
    planes = (2 * CUBE.x - CUBE.time * CUBE.y).transpose("y", "time", "x")
    for model in ("a*x + b*y", lambda xy, a, b: a * xy[0] + b * xy[1]):
        found = curve_fit(planes, model, ["x", "y"], covariance=False)
        assert (list(found), found.b.dims) == (["a", "b", "chi2", "status"], ("time",))
        assert_allclose(found.b, -T, atol=1e-12)
    assert curve_fit(xr.DataArray([1, 3, 5], dims="i"), "a*i + b", "i").a.item() == pytest.approx(2)


def test_an_image_model_finds_x_and_y_by_name():
    rows, columns = np.indices((7, 9))
    spot = xr.DataArray(mf.models.gaussian_2d((columns, rows), 90, 5, 2.5, 1.2, 5), dims=("y", "x"))
    found = curve_fit(spot, mf.models.gaussian_2d, ["y", "x"])
    assert_allclose([found.x0, found.y0], [5, 2.5])


def test_times_are_refused_with_a_remedy_that_works():
    data = xr.DataArray([1.0, 3.0, 7.0], {"day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-04"])})
    with pytest.raises(TypeError, match=r"t = data\['day'\].*x=\(t - t\[0\]\) / np.timedelta64\(1, 'D'\)"):
        curve_fit(data, "a*x + b", "day")
    t = data["day"]
    assert curve_fit(data, "a*x + b", "day", x=(t - t[0]) / np.timedelta64(1, "D")).a.item() == pytest.approx(2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": CUBE.values}, "must be a DataArray"),
        ({"dim": "z"}, "dim is 'z'"),
        ({"axis": 0}, "axis has no use"),
        ({"x": "depth"}, "x is 'depth'"),
        ({"p0": {"k": K.values}}, "axes without names"),
        ({"p0": (90, K)}, "as a mapping"),
        ({"p0": {"k": K[::-1]}}, "reindex_like"),
        ({"p0": {"k": CUBE}}, "has the dimension 'time'"),
        ({"sigma": CUBE.values}, "axes without names"),
        ({"model": "run*time"}, "'run' names both"),
    ],
)
def test_mistakes_are_explained(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        curve_fit(**{"data": CUBE, "model": decay, "dim": "time"} | change)
