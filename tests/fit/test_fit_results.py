"""Residuals, pictures and files of a result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_reference import arcs, decay, decays, notch
from numpy.testing import assert_allclose, assert_array_equal

import manyfit as mf

T, Y = decays(6, 20)
P0 = (80, 1.2, 8)


def test_residuals_and_r_squared_leave_out_missing_points():
    y = Y.copy()
    y[0, 3] = np.nan
    fit = mf.curve_fit(decay, T, y.T, P0, axis=0)
    assert_allclose(np.nansum(fit.residuals(T, y.T) ** 2, 0), fit.chi2)
    expected = 1 - fit.chi2 / (np.nanvar(y, 1) * fit.n_points)
    assert_allclose(fit.r_squared(T, y.T), expected, rtol=1e-12)
    flat, labels = (np.tile(T, 6), y.ravel()), np.repeat(np.arange(6), 20)
    grouped = mf.curve_fit(decay, *flat, P0, groups=labels)
    assert_allclose(grouped.r_squared(*flat, groups=labels), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="groups="):
        grouped.residuals(*flat)


def test_pictures():
    def drawn(figure):
        return [(len(axes.lines), len(axes.images)) for axes in figure.axes if axes.get_label() != "<colorbar>"]

    fit = mf.curve_fit(decay, T, Y.reshape(2, 3, 20), P0)
    assert drawn(fit.plot(T, Y)) == [(0, 1)] * 3
    assert drawn(fit.at[0, 1].plot(T, Y[1])) == [(2, 0), (2, 0)]
    image = mf.models.gaussian_2d(np.indices((7, 7)), 9, 3, 3, 1, 0)
    assert drawn(mf.curve_fit(mf.models.gaussian_2d, None, image).plot(None, image)) == [(0, 1)] * 3
    z = notch(T, 1, 1, 0.5, 0, 2, 1)
    assert drawn(mf.curve_fit(notch, T, z, (1, 1, 0.5, 0, 2, 1)).plot(T, z)) == [(2, 0), (2, 0)]
    assert len(mf.fit_circle(arcs(1, 9)[0]).plot(arcs(1, 9)[0]).axes[0].collections) == 2


def assert_same(loaded, fit):
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame(), check_index_type=False)
    assert_array_equal(loaded.covariance, fit.covariance)
    assert_array_equal(loaded.at_bound, fit.at_bound)


@pytest.mark.parametrize(
    ("model", "x", "needs_function"),
    [
        ("a*exp(-k*x) + c", T, False),
        ("a*exp(-k*t) + c", {"t": T}, False),
        (mf.models.exponential + mf.models.polynomial(1), T, False),
        (decay, np.tile(T, (6, 1)), True),
        (lambda x, a, k, c: decay(x[0] - x[0].min(), a, float(k), c), T[None], True),
        (lambda x, a, k, c: decay(np.cumsum(np.gradient(x)), a, k, c), T, True),
    ],
)
def test_save_and_load(tmp_path, model, x, needs_function):
    fit = mf.curve_fit(model, x, Y, bounds=(-20, 90))
    fit.save(path := tmp_path / "fit.safetensors")
    assert_same(mf.load(path), fit)
    if needs_function:
        with pytest.raises(ValueError, match="function="):
            mf.load(path).predict(x)
    assert_allclose(mf.load(path, function=model if needs_function else None).predict(x), fit.predict(x), rtol=1e-14)
    with pytest.raises(ValueError, match="function"):
        mf.load(path, function=lambda x, q: q)


def test_labels_of_every_kind_are_saved(tmp_path):
    keys = pd.DataFrame({"a": ["007", "NA"], "b": [1, 2], "c": pd.to_datetime(["2020-01-01", "2021-02-03"]), "d": 0.5})
    keys = keys.astype({"a": "category"}).iloc[np.arange(18) // 9]
    fit = mf.fit_circle(arcs(2, 9).reshape(-1, 2), groups=keys, covariance=False)
    fit.save(tmp_path / "fit")
    assert list(mf.load(tmp_path / "fit").groups) == list(fit.groups)


def test_the_first_format_still_opens():
    fit = mf.load(Path(__file__).with_name("fit_v1.safetensors"))
    assert (fit.names, fit.groups.tolist(), fit.at_bound[1].tolist()) == (("a", "k", "c"), ["007", "b"], [0, 0, 1])
    assert_allclose(fit.params, [(200.4165043, 0.4959369698, 29.42918670), (191.4289513, 0.5660195964, 0)], rtol=1e-9)
    assert_allclose(fit.predict({"t": [0]}), [[229.845691], [191.4289513]])
