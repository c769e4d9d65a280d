"""Users' functions give NumPy's values, and exact derivatives, on every back end."""

import math

import numpy as np
import pytest
from expressions import A, B, X, in_a_kernel, record
from scipy import special

from manyfit._expr.in_numpy import evaluate_in_numpy
from manyfit._trace import TraceError, formula


def unary(f):
    return lambda x, a, b: f(a * x + b * 0.5) + f(a * b)


def binary(f):
    return lambda x, a, b: f(a * x + b, b * x * x + 0.21 * a) + f(a, b) + f(x, b) + f(a, x)


def in_place(x, a, b):
    total = alias = np.zeros_like(x)
    total += a * x
    total *= b
    return alias


def masked_assignment(x, a, b):
    y = np.ones_like(x)
    late = x > b
    y[late] = np.exp(-a * (x[late] - b))
    y[late] += a
    y[x < 0.2] = b
    return y


UNARY = "negative absolute fabs square sqrt cbrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh"
UNARY += " tanh arcsin arccos arctan arcsinh arctanh floor ceil rint trunc sign deg2rad degrees sinc positive"
BINARY = "add subtract multiply divide power hypot arctan2 maximum minimum fmax fmin remainder fmod floor_divide"
FAMILIES = {
    "unary": [unary(getattr(np, name)) for name in UNARY.split()],
    "special": [
        unary(f) for f in (special.erf, special.erfc, special.expit, special.ndtr, lambda v: np.arccosh(v + 1))
    ],
    "rare": [
        lambda x, a, b, f=f, k=k: 1 + f(k * a * x - b * k / 2)
        for f in (special.j0, special.j1, special.i0e, special.i1e)
        for k in (10, 90)
    ],
    "faddeeva": [
        lambda x, a, b: special.erfcx(5 * a * x - b) + special.gammaln(9 * a * x + b) + special.gammaln(-a * x - b / 2),
        lambda x, a, b: special.voigt_profile(20 * x - 9, a, b),
        lambda x, a, b: (special.wofz(9 * a * x + 3j * (x - b)) * (1 + 2j)).real,
    ],
    "complex": [
        lambda x, a, b, f=f: np.real(f(a * x - 0.2 + 1j * (b - x)) * (2 - 1j))
        for f in (
            np.exp,
            np.log,
            np.sqrt,
            np.tanh,
            np.sin,
            np.cos,
            np.tan,
            np.conj,
            np.angle,
            abs,
            lambda z: z**-3,
            lambda z: z**z,
        )
    ],
    "tables": [
        lambda x, a, b: np.interp(a * x - 0.2 * b, np.linspace(0, 0.5, 11) ** 1.2, np.arange(11) ** 2) * 0.01,
        lambda x, a, b: np.interp(x, [0.2, b, 0.8], [a, 1, a * b]),
        lambda x, a, b: np.piecewise(x, [x < b, x > a], [lambda v: a * v, b, lambda v: v**b]),
        masked_assignment,
    ],
    "binary": [binary(getattr(np, name)) for name in [*BINARY.split(), "logaddexp", "heaviside"]],
    "forms": [
        *(lambda x, a, b, n=n: (a * x + b) ** n for n in (0, 1, 2, 3, -1, -4, 0.5, -1.5, 2.3, 65)),
        lambda x, a, b: np.where((x > a) | ~(x >= 0.2) & (x != b), a / x, b * x**2),
        lambda x, a, b: ((x > 0.3) + (x > 0.5)) * a + (x < b) * (x < a) * b,
        lambda x, a, b: np.clip(a * x, 0.2, b) + np.polyval([a, 2, b], x) + np.where(a > b, a, b) * x,
        lambda x, a, b: np.sinc((x - b) * a) + (x - a) ** 3 % -0.37 + 2**a,
        in_place,
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_values_match_numpy_and_derivatives_match_differences(device, family):
    h = 1e-6
    for k, (f, got) in enumerate(zip(FAMILIES[family], in_a_kernel(device, FAMILIES[family]), strict=True)):
        expression, numbers = record(f)
        for value in (got[0], got[1], evaluate_in_numpy(expression, [X, A, B], numbers, [])):
            np.testing.assert_allclose(value, f(X, A, B), rtol=1e-13, atol=1e-15, err_msg=str(k), equal_nan=False)
        slopes = np.array([f(X, A + h, B) - f(X, A - h, B), f(X, A, B + h) - f(X, A, B - h)]) / (2 * h)
        np.testing.assert_allclose(got[2:], slopes, rtol=1e-7, atol=1e-8, err_msg=str(k), equal_nan=False)


def test_derivatives_are_finite_where_the_value_is(device):
    functions = [
        lambda x, a, b: a * x**b,
        lambda x, a, b: np.exp(-((x / a) ** b)) - 1,
        lambda x, a, b: np.sqrt(a * x) * b,
        lambda x, a, b: 1 / (1 + (a / x) ** b),
        lambda x, a, b: np.exp(-a / x) * b,
        lambda x, a, b: a / (1 + np.exp(5000 * (b - x))),
        lambda x, a, b: np.where(x > 0, a * np.log(b * x), 0),
    ]
    assert (in_a_kernel(device, functions, np.zeros(64)) == 0).all()


def test_a_quotient_that_decides_a_step_is_exact(device):
    x = A * 2.0 ** np.arange(64) * 49
    assert (in_a_kernel(device, [lambda x, a, b: np.floor(x / (a * 49))], x)[0, 1] == 2.0 ** np.arange(64)).all()


def test_captured_numbers_are_not_part_of_the_expression():
    first, second = (record(lambda x, a, b, c=c: a * x * c + b) for c in (2.0, 7.5))
    assert first[0] == second[0]
    assert (first[1], second[1]) == ([2.0], [7.5])


def branching(x, a, b):
    if a > 0:
        return a * x
    return b


@pytest.mark.parametrize(
    ("function", "line", "remedy"),
    [
        (branching, "if a > 0:", "np.where"),
        (lambda x, a, b: math.exp(a) * x, "math.exp(a)", "NumPy's functions"),
        (lambda x, a, b: np.convolve(a * x, [1, 1]), "np.convolve", "mixes points"),
        (lambda x, a, b: (a * x).sum(), ".sum()", "mixes points"),
        (lambda x, a, b: special.struve(0, a * x), "special.struve", "does not have"),
        (lambda x, a, b: np.arcsin(1j * x), "1j", "complex"),
    ],
)
def test_what_cannot_be_traced_shows_the_users_line(function, line, remedy):
    with pytest.raises(TraceError) as caught:
        record(function)
    assert remedy in str(caught.value)
    assert line in str(caught.value).splitlines()[-1]


def test_a_formula_orders_its_names_and_reads_like_numpy():
    parsed = formula.Formula("k*np.sin(2*pi*x) - e^2*abs(x - k)**-0.5\n + where(x < 0.5, max(x, k), (x > 0) + (x > 0))")
    assert parsed.names == ("k", "x", "e")
    expression, numbers = record(lambda x, a, b: parsed.trace(x.recorder, {"x": x, "k": a, "e": b}))
    expected = A * np.sin(2 * np.pi * X) - B**2 * abs(X - A) ** -0.5 + np.where(X < 0.5, np.maximum(X, A), 2)
    np.testing.assert_allclose(evaluate_in_numpy(expression, [X, A, B], numbers, []), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "text",
    ["", "y = a*x", "2x", "open('f')", "x.real", "x[0]", "lambda: 1", "'a'", "a if x else b", "exp(x, 2)", "exp(*x)",
     "a < x < b", "a*x # + b", "1j*x", "True*x", "a\0", "1" + "0" * 400, "(" * 500 + "x" + ")" * 500, "-" * 5000 + "x",
     "x" + "+x" * 4000, "x" * 20000],
    ids=lambda text: repr(text[:12]),
)  # fmt: skip
def test_anything_else_in_a_formula_is_refused(text):
    with pytest.raises(ValueError, match="the formula"):
        formula.Formula(text)
