"""SciPy's own tests of `curve_fit`, from the installed package, run on the adapter."""

import pytest
import scipy.optimize
from scipy.optimize.tests import test_minpack

from manyfit.scipy import curve_fit

pytestmark = pytest.mark.filterwarnings("ignore::manyfit.SlowModelWarning")

KNOWN_FAILURES = {
    "test_gh4555b": "it holds MINPACK's covariance, from slopes one step short of the minimum, to 2e-7. "
    "Ours is that of the minimum, and differs by 2e-6; test_scipy.py checks it.",
}


@pytest.fixture(autouse=True)
def _adapter_in_place_of_scipy(monkeypatch, request):
    monkeypatch.setattr(test_minpack, "curve_fit", curve_fit)
    monkeypatch.setattr(scipy.optimize, "curve_fit", curve_fit)
    for module in (scipy.optimize, scipy.optimize._minpack_py):
        for solver in ("leastsq", "least_squares"):
            monkeypatch.delattr(module, solver)
    if reason := KNOWN_FAILURES.get(request.node.name):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))


class TestCurveFit(test_minpack.TestCurveFit):
    pass
