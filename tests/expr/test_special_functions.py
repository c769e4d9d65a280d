"""SciPy's special functions in a kernel: their error against mpmath, their slopes, and their values at the edges."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest
from checkers import nvrtc_compiles
from kernels import lanes_on, run, thread
from scipy import special

from manyfit import _lang as lang
from manyfit._expr.derivative import Differentiated
from manyfit._lang import F32, F64
from manyfit._trace import Recorder

FEW, MANY = 64, 1024


def between(low, high):
    return lambda u, top: low + (high - low) * u


def sizes(low=None, high=None, sign=1):
    """Spread evenly over the logarithm; by default, over most of the type's range."""
    return lambda u, top: (
        sign
        * np.geomspace(low or np.exp(-0.9 * top), high or np.exp(0.9 * top), 10**5)[(u * 10**5).astype(int)]
        * (1 + u * 1e-5)
    )


def to_overflow(share):
    return lambda u, top: share * top * u


class Function(NamedTuple):
    """Its error is at most `ulps` in the last place of `scale(value, *arguments)`, or else of the value."""

    traced: Callable
    exact: Callable
    ranges: list  # each a function of the type's range, or a tuple of them for several arguments
    ulps: float
    scale: Callable = lambda y, *_: y


def beside_one(y, *_):
    return np.maximum(abs(y), 1)


def exponential(y, *_):
    """The exponent's rounding grows with its size."""
    return y * (1 + abs(np.log(abs(y))))


def wave(order, power=0.5):
    """Where it oscillates, the error is a share of the amplitude."""
    return lambda y, x: np.maximum(abs(y), (abs(x) > abs(order) * (order > 0)) * np.maximum(abs(x), 1) ** -power)


def gamma_tail(y, a, x):
    return exponential(y) + y * np.sqrt(a)


def exact_stdtr(df, t):
    with mp.workdps(60):
        tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
        return tail if t < 0 else 1 - tail


def exact_owens_t(h, a):
    end = min(mp.atan(abs(a)), mp.atan(12 / abs(h)))
    integral = mp.quad(lambda t: mp.exp(-((h * mp.tan(t)) ** 2) / 2), [0, end * 0.9, end * 0.99, end])
    return mp.sign(a) * integral * mp.exp(-h * h / 2) / (2 * mp.pi)


def exact_dawsn(x):
    return x * mp.hyp1f1(1, 1.5, -x * x)


def exact_log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def bessel(name, order):
    """J and I of the orders 0 and 1 are Chebyshev series, which are quicker and coarser."""
    ulps = 128 if name in ("jv", "ive") and order in (0, 1) else 16 + abs(order) / 2
    exact = {
        "jv": mp.besselj,
        "yv": mp.bessely,
        "ive": lambda v, x: mp.besseli(v if v % 1 else abs(v), x) * mp.exp(-x),
        "kve": lambda v, x: mp.besselk(v, x) * mp.exp(x),
    }[name]
    ranges = [between(0, 6), between(0, 30 + 2 * abs(order)), sizes(high=1), sizes(1, 1e8)]
    scale = wave(order) if name in ("jv", "yv") or (name == "ive" and order < 0) else lambda y, x: y
    return Function(lambda x: getattr(special, name)(order, x), functools.partial(exact, order), ranges, ulps, scale)


def lambertw(branch, part):
    """At -1/e the slope is infinite, and the argument's own rounding decides."""
    ranges = [between(-1, 1), between(-0.37, -0.36), sizes(), sizes(sign=-1)]

    def scale(y, z):
        w = special.lambertw(z, branch)
        return abs(w) * (1 + 1 / abs(1 + w))

    return Function(
        lambda z: getattr(special.lambertw(z, branch), part),
        lambda z: getattr(mp.lambertw(z, branch), part),
        ranges,
        4,
        scale,
    )


GAMMAS = [between(-30, 30), between(0, 3), sizes(high=1), to_overflow(0.24)]
SHAPES = [(sizes(0.01, 30), sizes(0.01, 60)), (sizes(0.01, 5), sizes()), (between(900, 1100), between(800, 1200))]
PAIRS = [(sizes(1e-3, 30), sizes(1e-3, 30)), (sizes(0.1, 10), sizes(1, 1e12)), (between(50, 90), between(1, 900))]
EITHER_SIGN = [between(-8, 8), sizes(), sizes(sign=-1)]
FAMILIES = {
    "gamma": {
        "gamma": Function(special.gamma, mp.gamma, GAMMAS, 16),
        "rgamma": Function(special.rgamma, mp.rgamma, GAMMAS, 16),
        "factorial": Function(lambda x: special.factorial(x), mp.factorial, [between(0, 30)], 8, exponential),
        "loggamma": Function(special.loggamma, mp.loggamma, [between(0, 5), sizes()], 8, beside_one),
        "digamma": Function(special.digamma, mp.digamma, [*GAMMAS, sizes()], 8, beside_one),
        "beta": Function(special.beta, mp.beta, [*PAIRS, (between(-5, 0), between(6, 9))], 32, exponential),
        "betaln": Function(special.betaln, lambda a, b: mp.log(mp.beta(a, b)), PAIRS, 32, beside_one),
    },
    "incomplete gamma": {
        "gammainc": Function(special.gammainc, lambda a, x: mp.gammainc(a, 0, x, True), SHAPES, 16, gamma_tail),
        # Below a + 1 it is one less the other.
        "gammaincc": Function(special.gammaincc, lambda a, x: mp.gammainc(a, x, mp.inf, True), SHAPES, 16,
                              lambda y, a, x: np.maximum(gamma_tail(y, a, x), x < a + 1)),
    },
    "incomplete beta": {
        "betainc": Function(special.betainc, lambda a, b, x: mp.betainc(a, b, 0, x, True),
                            [(sizes(0.05, 200), sizes(0.05, 200), between(0, 1))], 16,
                            lambda y, a, b, x: exponential(y) + y * (a + b) + (x > (a + 1) / (a + b + 2))),
        "stdtr": Function(special.stdtr, exact_stdtr,
                          [(sizes(0.2, 1e6), between(-8, 8)), (sizes(0.5, 20), sizes(1e-9, 1e9, -1))], 64, exponential),
    },
    "integrals": {
        "exp1": Function(special.exp1, mp.e1, [between(0, 3), sizes(high=1), to_overflow(0.9)], 16),
        "expi": Function(special.expi, mp.ei, [between(-2, 2), between(0, 50), to_overflow(1)], 16,
                         lambda y, x: np.maximum(abs(y), x > 0)),
        "dawsn": Function(special.dawsn, exact_dawsn, EITHER_SIGN, 16),
        "erfi": Function(special.erfi, mp.erfi, [between(-8, 8), sizes(high=1)], 16, lambda y, x: y * (1 + x * x)),
        "log_ndtr": Function(special.log_ndtr, exact_log_ndtr, [between(-12, 12), sizes(1, 1e15, -1)], 8, exponential),
        "exprel": Function(special.exprel, lambda x: mp.expm1(x) / x, [between(-1, 1), between(-80, 80)], 4),
        "xlogy": Function(special.xlogy, lambda x, y: x * mp.log(y), [(between(-9, 9), sizes())], 4),
        "xlog1py": Function(special.xlog1py, lambda x, y: x * mp.log1p(y), [(between(-9, 9), sizes())], 4),
        "owens_t": Function(special.owens_t, exact_owens_t,
                            [(between(-9, 9), between(-2, 2)), (sizes(0.01, 5), sizes(1e-3, 1e3))], 16,
                            lambda y, h, a: y * (1 + h * h)),
    },
    "lambert": {
        **{f"lambertw({k}).{part}": lambertw(k, part) for k in (0, -1) for part in ("real", "imag")},
        "wrightomega": Function(special.wrightomega, lambda x: mp.lambertw(mp.exp(x)),
                                [between(-8, 8), between(-80, 80), sizes(1, 1e30)], 4),
    },
    "bessel": {f"{name}(2.25)": bessel(name, 2.25) for name in ("jv", "yv", "ive", "kve")},
    **{
        f"{name} of many orders": {
            f"{name}({order})": bessel(name, order)
            for order in (0, 1, 2, 7, 0.5, 1.5, 2**-7, 0.75, 40.25, -3, -0.5, -1.25)
        }
        for name in ("jv", "yv", "ive", "kve")
    },
    "made of bessel": {
        "iv": Function(lambda x: special.iv(3, x), lambda x: mp.besseli(3, x), [between(-80, 80)], 32),
        "kn": Function(lambda x: special.kn(2, x), lambda x: mp.besselk(2, x), [between(0, 80), sizes(1e-9, 3)], 32),
        **{
            f"spherical_{kind}n({n})": Function(
                lambda x, name=f"spherical_{kind}n", n=n: getattr(special, name)(n, x),
                lambda x, name=f"bessel{kind}", n=n: getattr(mp, name)(n + 0.5, x) * mp.sqrt(mp.pi / (2 * x)),
                [between(0, 20), sizes(1e-12, 1e6)], 32, wave(n, 1),
            )
            for kind, n in (("j", 0), ("j", 1), ("j", 4), ("y", 1))
        },
    },
}  # fmt: skip
IS_SLOW = ("orders", "made of bessel")
families = pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * name.endswith(IS_SLOW)) for name in FAMILIES]
)
types = pytest.mark.parametrize("type", [F32, F64], ids=str)
pytestmark = pytest.mark.slow_on_pocl


def arguments(function, type, count):
    rng, top = np.random.default_rng(0), np.log(float(np.finfo(type).max))
    ranges = [each if isinstance(each, tuple) else (each,) for each in function.ranges]
    drawn = np.array([[spread(rng.random(count), top) for spread in each] for each in ranges])
    return drawn[np.arange(count) % len(ranges), :, np.arange(count)].T.astype(type)


@functools.cache
def traces(family):
    found = []
    for function in FAMILIES[family].values():
        recorder, arity = Recorder(), len(arguments(function, F32, 1))
        result = recorder.call(function.traced, *map(recorder.input, range(arity)), substitute=True)
        found.append((recorder.finish(result), recorder.numbers))
    return tuple(zip(*found, strict=True))


def values_and_slopes(expressions, type):
    for row, expression in enumerate(expressions):
        given, out = lang.buffer(f"given{row}", type), lang.buffer(f"out{row}", type)
        operands = {k: given[thread() * 3 + k] for k in range(3)}
        model = Differentiated(expression, type, operands, lang.buffer(f"numbers{row}", F64))
        value, parts = model.at([])
        for k, result in enumerate([value, *(f * part for f, part in zip(model.factors, parts, strict=True))]):
            out[thread() * 4 + k] = result


def in_a_kernel(device, family, type, given):
    """For each function, rows of its values and of its slopes at the arguments that are `given` for it."""
    (expressions, numbers), buffers, count = traces(family), {}, given[0].shape[1]
    for row, operands in enumerate(given):
        buffers[f"given{row}"] = np.resize(operands, (3, count)).T.astype(type, order="C")
        buffers[f"numbers{row}"], buffers[f"out{row}"] = np.array([*numbers[row], 0.0]), np.zeros((count, 4), type)
    run(device, values_and_slopes, expressions, type, groups=count // lanes_on(device), **buffers)
    return [buffers[f"out{row}"].T[: 1 + len(operands)] for row, operands in enumerate(given)]


@functools.cache
def exact_values(family, name, type, count):
    """As sums of two floats."""
    function = FAMILIES[family][name]
    with mp.workdps(30):
        exact = [mp.re(function.exact(*map(mp.mpf, each))) for each in arguments(function, type, count).T.tolist()]
        return np.array([(float(each), float(each - float(each))) for each in exact]).T


def errors_in_ulps(device, family, type, count):
    """Where the value is well within the type's range. A GPU's float32 `exp` is allowed what it loses."""
    functions, limits = FAMILIES[family], np.finfo(type)
    given = [arguments(function, type, count) for function in functions.values()]
    for (name, function), operands, got in zip(
        functions.items(), given, in_a_kernel(device, family, type, given), strict=True
    ):
        high, low = exact_values(family, name, type, count)
        is_normal = (abs(high) > float(limits.tiny) / float(limits.eps)) & (abs(high) < float(limits.max) / 4)
        assert is_normal.sum() > count / 8, name
        with np.errstate(all="ignore"):
            scale = abs(function.scale(high, *operands.astype(float)))
            if type == F32 and device != "cpu":
                scale = np.maximum(scale, abs(high) * (1 + abs(np.log(abs(high))) / 2))
            ulps = abs(got[0] - high - low) / (scale * float(limits.eps))
        worst = np.where(is_normal, ulps, 0).argmax()
        yield name, ulps[worst], operands[:, worst].tolist()


@families
@types
@pytest.mark.parametrize("count", [FEW, pytest.param(MANY, marks=pytest.mark.slow)])
def test_error_in_ulps(device, family, type, count):
    errors = errors_in_ulps(device, family, type, count)
    assert [error for error in errors if not error[1] <= FAMILIES[family][error[0]].ulps] == []


@families
@types
def test_slopes_match_differences(device, family, type):
    """Of mpmath's values, at the arguments of ordinary size. A slope is judged beside value/argument."""
    functions, tolerance = FAMILIES[family], {F32: 3e-4, F64: 1e-11}[type]
    given = [arguments(function, F32, FEW).astype(float) for function in functions.values()]
    for (name, function), operands, got in zip(
        functions.items(), given, in_a_kernel(device, family, type, given), strict=True
    ):
        is_ordinary = ((abs(operands) > 1e-3) & (abs(operands) < 2e3)).all(0) & (abs(np.log(abs(got[0]) + 1e-30)) < 60)
        assert is_ordinary.sum() >= 4, name
        for point, k in itertools.product(np.flatnonzero(is_ordinary)[:12], range(len(operands))):
            at = tuple(operands[:, point].tolist())
            slope = difference(function.exact, at, k)
            allowed = tolerance * (abs(slope) + abs(got[0, point]) / max(abs(at[k]), 1))
            assert abs(got[1 + k, point] - slope) <= allowed, (name, at, k)


@functools.cache
def difference(exact, at, k):
    with mp.workdps(30):
        step = mp.mpf(1e-10) * min(abs(at[k]), 1)
        low, high = (exact(*(mp.mpf(v) + sign * step * (j == k) for j, v in enumerate(at))) for sign in (-1, 1))
        return float(mp.re(high - low) / (2 * step))


@families
@types
def test_values_at_the_edges_are_scipys(device, family, type):
    """At infinity either of us may have NaN for the limit, as we may where the poles of a beta function cancel."""
    functions, edges = FAMILIES[family], [np.nan, 0, 1, -1, 2, -2.5, 0.5, np.inf]
    arities = [len(arguments(function, type, 1)) for function in functions.values()]
    given = [np.resize(list(itertools.product(edges, repeat=arity)), (512, arity)).T for arity in arities]
    wrong = set()
    for (name, function), operands, got in zip(
        functions.items(), given, in_a_kernel(device, family, type, given), strict=True
    ):
        with np.errstate(all="ignore"):
            expected = function.traced(*operands).astype(type)
        is_right = np.isclose(got[0], expected, rtol=1e-5, atol=32 * np.finfo(type).eps) | ~(
            np.isfinite(expected) | np.isfinite(got[0])
        )
        is_infinite = np.isinf(operands).any(0) & ~np.isnan(operands).any(0)
        is_right |= is_infinite & (np.isnan(expected) | np.isnan(got[0]))
        if name.startswith("beta"):
            is_right |= np.isnan(got[0]) & np.isin(operands[:2], (0, -1)).any(0)
        elif name == "yv(-0.5)":  # it is J of order ½, and SciPy has -∞ at zero
            is_right |= (operands[0] == 0) & (got[0] == 0)
        wrong |= {f"{name}{operands[:, k]} = {got[0, k]}, not {expected[k]}" for k in np.flatnonzero(~is_right)}
    assert not wrong, "\n".join(sorted(wrong))


@families
@pytest.mark.parametrize("type", [F32, pytest.param(F64, marks=pytest.mark.slow)], ids=str)
def test_nvrtc_compiles_them(family, type):
    assert nvrtc_compiles((values_and_slopes, 64, traces(family)[0], type))
