"""The distributions of scipy.stats, and special functions in formulas, as users write them."""

import importlib.util
import math

import numpy as np
import pytest
import scipy
from expressions import A, B, X, in_a_kernel, record
from scipy import special, stats
from scipy.stats import gamma as renamed

import manyfit as mf
from manyfit._expr.in_numpy import evaluate_in_numpy
from manyfit._trace import Recorder, TraceError
from manyfit._trace.densities import FAMILIES
from manyfit._trace.formula import Formula

FROZEN = stats.lognorm(0.6, scale=2)
DENSITY = stats.weibull_min(1.5).pdf


def methods(name):
    return ("pmf", "logpmf", "cdf", "sf") if name == "poisson" else ("pdf", "logpdf", "cdf", "sf")


def model_of(name, method):
    """All shapes are `shape`; Poisson's has no scale."""

    def model(x, shape, loc, scale):
        family = getattr(stats, name)
        return getattr(family, method)(x, *[shape] * family.numargs, loc, *[scale] * (name != "poisson"))

    return model


@pytest.mark.parametrize("name", FAMILIES)
def test_values_are_scipys_outside_the_support_and_for_bad_shapes_too(name):
    x = [-30, -3, -1, 0, 1e-9, 0.3, 0.5, 1, 2, 2.5, 7, 40, np.nan]
    given = np.meshgrid(x, [-1, 0, 0.4, 1, 2, 3.7, 60, np.nan], [0, -1], [-1, 0, 1, 2.5])
    for method in methods(name):
        model, recorder = model_of(name, method), Recorder()
        expression = recorder.finish(recorder.call(model, *map(recorder.input, range(4)), substitute=True))
        with np.errstate(all="ignore"):
            expected = model(*given)
        got = evaluate_in_numpy(expression, given, recorder.numbers, [])
        # In the thin tail these are differences that cancel, and SciPy's skewnorm is a rough quadrature.
        least = {"skewnorm": 1e-13, "exponnorm": 1e-16}.get(name, 0) * (method in ("cdf", "sf"))
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=least, err_msg=method)


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n not in ("gamma", "t"))) for n in FAMILIES]
)
def test_slopes_match_differences_at_the_edge_of_the_support_too(device, name):
    x, h = np.r_[-1, 0, 1, 2, 5, np.linspace(0.01, 4, 59)], 1e-6
    models = [lambda x, a, b, m=m: model_of(name, m)(x, 3 * a, 0, 3 * b) for m in methods(name) if "log" not in m]
    for f, got in zip(models, in_a_kernel(device, models, x, substitute=True), strict=True):
        np.testing.assert_allclose(got[:2], [f(x, A, B)] * 2, rtol=1e-12, atol=1e-15, equal_nan=False)
        slopes = np.array([f(x, A + h, B) - f(x, A - h, B), f(x, A, B + h) - f(x, A, B - h)]) / (2 * h)
        np.testing.assert_allclose(got[2:], slopes, rtol=1e-7, atol=1e-8, equal_nan=False)


def test_a_shape_of_one_has_its_slope(device):
    """A common start, at which the power of x vanishes."""
    (got,) = in_a_kernel(device, [lambda x, a, b: stats.gamma.pdf(x, a / A)], substitute=True)
    np.testing.assert_allclose(got[2], np.exp(-X) * (np.log(X) + np.euler_gamma) / A, rtol=1e-12)


def imported_inside(x, a, b):
    from scipy.special import factorial
    from scipy.stats import t

    return t(df=a).sf(x / b) / factorial(a)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: renamed.pdf(x, a=a, scale=b),
        lambda x, a, b: scipy.stats.gamma(a, 0.2, scale=b).cdf(x=x),
        lambda x, a, b: stats.norm.freeze(a, b).sf(x) + stats.norm(a, b).logpdf(0.5),
        lambda x, a, b: FROZEN.pdf(x / a) * FROZEN.mean() + DENSITY(b * x),
        lambda x, a, b: stats.poisson.pmf(k=3, mu=a * x) + stats.poisson(b).cdf(5 * x),
        lambda x, a, b: a * x * stats.norm.ppf(0.9) + stats.binom.pmf(2, 5, 0.3),
        lambda x, a, b: math.gamma(a) * x + math.lgamma(b),
        lambda x, a, b: np.real(a * special.lambertw(-b * x, k=-1)) + special.spherical_jn(n=2, z=a * x),
        imported_inside,
    ],
)
def test_every_spelling_is_traced(model):
    expression, numbers = record(model, substitute=True)
    np.testing.assert_allclose(evaluate_in_numpy(expression, [X, A, B], numbers, []), model(X, A, B), rtol=1e-13)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x, a, b: stats.rice.pdf(x, a), "scipy.stats.rice"),
        (lambda x, a, b: stats.norm.ppf(x, a), "cannot be traced"),
        (lambda x, a, b: special.kv(2 * a, x), "order of a Bessel function"),
        (lambda x, a, b: special.jv(5000, a * x), "up to 1000"),
        (lambda x, a, b: special.lambertw(a * x, 1).real, "branch 1"),
        (lambda x, a, b: special.lambertw(1j * a * x).real, "complex"),
        (lambda x, a, b: special.gamma(1j * a * x).real, "complex"),
        (lambda x, a, b: special.jv(2, 1j * a * x).real, "complex"),
        (lambda x, a, b: special.exp1(1j * a * x).real, "complex"),
        (lambda x, a, b: special.spherical_jn(1, a * x, derivative=True), "option"),
    ],
)
def test_what_we_lack_is_refused(model, reason):
    with pytest.raises(TraceError, match=reason):
        record(model, substitute=True)


@pytest.mark.parametrize(
    "call",
    ["gamma(x)", "digamma(x)", "loggamma(x)", "factorial(x)", "beta(x, 2)", "gammainc(2, x)", "betainc(2, 3, x)",
     "exp1(x)", "dawsn(x)", "jn(2, x)", "iv(-1/2, x)", "kv(1.5, x)", "k0(x)", "y1(x)", "spherical_jn(1, x)", "j0(x)",
     "xlogy(2, x)", "log_ndtr(x)", "lambertw(x)"],
)  # fmt: skip
def test_a_formula_has_scipys_names(call):
    expression, numbers = record(lambda x, a, b: Formula(call).trace(x.recorder, {"x": x}))
    expected = eval(call, vars(special) | {"x": X})
    np.testing.assert_allclose(evaluate_in_numpy(expression, [X], numbers, []), expected.real, rtol=1e-13)


@pytest.mark.slow_on_pocl
def test_a_function_may_share_its_name_with_a_parameter_of_a_saved_formula(device, tmp_path):
    def curve(x):
        return 3 * special.gammainc(1.7, x) / special.gamma(1.7)

    mf.curve_fit("beta*gammainc(gamma, x)/gamma(gamma)", 5 * X, curve(5 * X), [2, 1], device=device).save(
        tmp_path / "f"
    )
    fit = mf.load(tmp_path / "f")
    assert fit.names == ("beta", "gamma")
    np.testing.assert_allclose(fit.predict(9 * X), curve(9 * X), rtol=1e-8)


def test_a_formula_says_what_it_cannot_have(monkeypatch):
    with pytest.raises(ValueError, match="order of kv as a number"):
        Formula("kv(nu, x)")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert Formula("gamma*dawsn(x)").names == ("gamma", "x")
    with pytest.raises(ValueError, match="pip install scipy"):
        Formula("gamma(x)")
