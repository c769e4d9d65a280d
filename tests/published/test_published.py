"""Each model is fitted as SciPy fits it, and all but a few are compiled."""

import collections
import warnings

import numpy as np
import pytest
from scipy.optimize import curve_fit

import manyfit as mf

from . import astronomy, circuits, earth_and_life, fluorescence, kinetics, mri, spectra  # noqa: F401
from .cases import CASES

QUICK = {
    "tofts_with_a_biexponential_input", "two_compartment_exchange", "haemodynamic_response", "diffusion_with_a_triplet",
    "periodic_reconvolution_with_a_colour_shift", "progress_curve", "competitive_inhibition", "three_species", "theis",
    "randles_cell", "two_binding_sites", "enhancement_of_a_spoiled_echo",
}  # fmt: skip
CALLED = {"intermediate_by_eigenvectors"}


def test_the_collection_has_every_kind():
    kinds = collections.Counter(case.kind for case in CASES.values())
    assert kinds["pointwise"] >= 35
    assert kinds["mixes points"] >= 25
    assert kinds["ode"] >= 5
    assert CASES.keys() >= QUICK | CALLED
    assert len(CALLED) <= len(CASES) / 10


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CASES])
def test_a_published_model_agrees_with_scipy(device, name):
    case = CASES[name]
    y = case.data(copies=2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if name in CALLED else "error", mf.SlowModelWarning)
        fit = mf.curve_fit(case.model, case.x, y, case.p0, bounds=case.bounds, device=device)
    assert fit.compiled == (name not in CALLED)
    assert fit.success.all()
    options = {"ftol": 1e-13, "xtol": 1e-13}
    if case.kind == "ode":  # SciPy's own short, one-sided steps meet the solver's noise, and cost its errors up to 2%
        options |= {"method": "trf", "jac": "3-point", "diff_step": 1e-4}
    for k, row in enumerate(y):
        params, covariance = curve_fit(case.model, case.x, row, case.p0, bounds=case.bounds, **options)
        errors = np.sqrt(np.diag(covariance))
        np.testing.assert_array_less(abs(fit.params[k] - params), 0.01 * errors)
        np.testing.assert_allclose(fit.stderr[k], errors, rtol=0.005)
        np.testing.assert_allclose(fit.chi2[k], np.sum((case.model(case.x, *params) - row) ** 2), rtol=1e-6)
