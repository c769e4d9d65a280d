"""A model that is called on the host gives what its compiled twin gives, under every option."""

import array
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, ndimage, optimize

import manyfit as mf
from manyfit._backends import find

pytestmark = pytest.mark.filterwarnings("ignore::manyfit.SlowModelWarning")

T, TRUTH, P0 = np.linspace(0, 4, 40), (100, 1.2, 10), (80, 1, 8)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def called(t, a, k, c):
    return decay(t, *array.array("d", (a, k, c)))


Y = np.random.default_rng(0).poisson(decay(T, *TRUTH), (6, 40)).astype(float)
HOLED = np.where(np.arange(240).reshape(6, 40) % 7 == 3, np.nan, Y)
SHUFFLE = np.random.default_rng(1).permutation(240)[:225]
OPTIONS = {
    "plain": {},
    "sigma": {"sigma": np.sqrt(Y), "absolute_sigma": True},
    "poisson": {"loss": "poisson"},
    "huber": {"loss": "huber", "f_scale": 3},
    "cauchy": {"loss": "cauchy", "f_scale": 5},
    "bounds": {"bounds": {"k": (0, [1.1, 1.1, 1.1, 2, 2, 2])}},
    "fixed": {"fixed": {"c": np.arange(7.0, 13)}},
    "missing y": {"y": HOLED},
    "missing x": {"x": np.where(np.arange(40) == 5, np.nan, T)},
    "x of each": {"x": T * np.linspace(0.9, 1.1, 6)[:, None]},
    "axis": {"y": Y.T, "axis": 0},
    "groups": {"x": np.tile(T, 6)[SHUFFLE], "y": Y.ravel()[SHUFFLE], "groups": np.repeat([*"abcdef"], 40)[SHUFFLE]},
    "where": {"where": np.arange(6) % 2 == 1},
    "starts": {"starts": 3},
    "float32": {"x": np.float32(T), "y": np.float32(Y)},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_it_agrees_with_its_compiled_twin(name):
    given = {"x": T, "y": Y, "p0": P0, "device": "cpu"} | OPTIONS[name]
    slow, fast = mf.curve_fit(called, **given), mf.curve_fit(decay, **given)
    assert (slow.compiled, fast.compiled) == (False, True)
    for member in ("status", "n_points", "dof", "at_bound"):
        assert_array_equal(getattr(slow, member), getattr(fast, member))
    for member in ("params", "stderr", "chi2"):
        assert getattr(slow, member).dtype == getattr(fast, member).dtype
        assert_allclose(getattr(slow, member), getattr(fast, member), 1e-3 if name == "float32" else 1e-4)
    data = {key: given[key] for key in ("x", "y", "groups") if key in given}
    assert_allclose(slow.residuals(**data), fast.residuals(**data), atol=0.01)
    assert_allclose(slow.r_squared(**data), fast.r_squared(**data), 1e-5)


def test_it_warns_once_with_the_users_line_and_can_be_refused(device):
    def smeared(t, a, k, c):
        return ndimage.median_filter(decay(t, a, k, c), 3)

    with pytest.warns(mf.SlowModelWarning, match=r"(?s)median_filter.*ndimage\.median_filter\(decay") as caught:
        fit = mf.curve_fit(smeared, T, Y, P0, device=device)
    assert [each.filename for each in caught] == [__file__]
    assert fit.success.all()
    with warnings.catch_warnings(action="error"), pytest.raises(mf.SlowModelWarning):
        mf.curve_fit(smeared, T, Y, P0, device=device)


def test_data_on_a_device_give_results_there(device):
    fit = mf.curve_fit(called, T, y := mf.to_device(Y, find(device)), P0)
    assert type(fit.params) is type(y)
    assert_allclose(np.asarray(fit.params), mf.curve_fit(called, T, Y, P0).params, 0)


def test_the_model_sees_the_whole_x_and_may_return_another_shape():
    def states(t, first, second):
        def rates(c, _):
            return [-first * c[0], first * c[0] - second * c[1], second * c[1]]

        return integrate.odeint(rates, [1, 0, 0], t).T

    y = np.random.default_rng(0).normal(states(T, 2, 0.7), 0.01, (2, 3, 40))
    y[0, 1, 0] = y[1, 0, 7] = np.nan
    fit = mf.curve_fit(states, T, y, (1, 1.5), axis=(-2, -1))
    for k, is_present in enumerate(np.isfinite(y)):
        params, covariance = optimize.curve_fit(
            lambda t, *p, keep=is_present: states(t, *p)[keep], T, y[k][is_present], (1, 1.5), epsfcn=1e-8
        )
        assert_allclose(fit.params[k], params, 1e-4)
        assert_allclose(fit.stderr[k], np.diag(covariance) ** 0.5, 1e-2)
    assert fit.predict(T).shape == y.shape


def test_complex_data():
    def arc(w, r, tau):
        r, tau = array.array("d", (r, tau))
        return r / (1 + 1j * w * tau)

    assert_allclose(mf.curve_fit(arc, T, arc(T, 3, 0.8), (2, 1)).params, (3, 0.8), 1e-8)


def test_a_noisy_model_gets_right_errors():
    def rounded(t, a, k, c):
        return called(t, a, k, c).astype(np.float32).astype(float)

    slow, fast = mf.curve_fit(rounded, T, Y, P0), mf.curve_fit(decay, T, Y, P0, device="cpu")
    assert (abs(slow.params - fast.params) < 0.01 * fast.stderr).all()
    assert_allclose(slow.stderr, fast.stderr, 0.01)


def test_it_is_never_called_outside_the_bounds():
    seen = []

    def watched(t, a, k, c):
        seen.extend(array.array("d", [k]))
        return called(t, a, k, c)

    assert mf.curve_fit(watched, T, Y, P0, bounds={"k": (1, 1.05)}).at_bound[:, 1].all()
    assert 1 <= min(seen) <= max(seen) <= 1.05


def failing(error, fails):
    def model(t, a, k, c):
        if fails(*array.array("d", (a, k, c))):
            raise error
        return decay(t, a, k, c)

    return model


@pytest.mark.parametrize("error", [KeyError("mine"), NameError("mine"), KeyboardInterrupt("mine")])
def test_an_error_in_the_users_code_stays_theirs(error):
    with pytest.raises(type(error), match="mine"):
        mf.curve_fit(failing(error, lambda a, k, c: 85 < a < 120), T, Y, P0)


def test_a_refusal_of_parameters_is_stepped_back_from_unless_it_is_of_the_start():
    model = failing(ValueError("out of range"), lambda a, k, c: k < 0.9)
    assert_allclose(mf.curve_fit(model, T, Y, (80, 8, 8)).params, mf.curve_fit(called, T, Y, P0).params, 1e-4)
    with pytest.raises(ValueError, match="out of range"):
        mf.curve_fit(model, T, Y, (80, 0.5, 8))


def test_a_series_keeps_its_labels():
    x = pd.Series(T, index=range(39, -1, -1))
    fit = mf.curve_fit(lambda t, a, k, c: called(t[0] - t, a, k, c), x, Y[:, ::-1], P0)
    assert_allclose(fit.params, mf.curve_fit(called, T, Y, P0).params, 1e-6)


def test_progress_counts_the_fits(capsys):
    mf.curve_fit(called, T, Y, P0, progress=True)
    assert "100%" in capsys.readouterr().err


def test_a_result_is_saved_and_pickled(tmp_path):
    fit = mf.curve_fit(called, T, Y, P0)
    fit.save(path := tmp_path / "fit.safetensors")
    for each in (mf.load(path, function=called), pickle.loads(pickle.dumps(fit))):
        assert not each.compiled
        assert_allclose(each.predict(T[:5]), decay(T[:5], *fit.params.T[..., None]), 1e-14)
    with pytest.raises(ValueError, match="function=model"):
        mf.load(path).predict(T)


def test_dask_and_xarray():
    da, xr = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    from manyfit.xarray import curve_fit

    expected = mf.curve_fit(called, T, Y, P0).params
    with pytest.warns(mf.SlowModelWarning) as caught:
        params = mf.curve_fit(called, T, da.from_array(Y, (2, -1)), P0).params.compute()
    assert len(caught) == 1
    assert_array_equal(params, expected)
    labelled = curve_fit(xr.DataArray(Y, {"t": T}, ("well", "t")), called, "t", p0=P0)
    assert_array_equal(labelled["k"], expected[:, 1])
