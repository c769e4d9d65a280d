"""Elementary functions keep their stated error, and NumPy's answers for NaN, infinities and zeros."""

import itertools
import math

import numpy as np
import pytest
from kernels import lanes_on, run
from long_double import needs_more_digits_than

from manyfit import _lang as lang
from manyfit._backends import cpu_device
from manyfit._lang import F32, F64, builder, maths

# The largest error in ulps: of our own code on the CPU, of CUDA's library, and by OpenCL's specification.
BOUNDS = {
    "exp": (1.5, 1.5, 3), "expm1": (2.5, 2.5, 3), "log": (1, 1, 3), "log1p": (1, 1.5, 2), "power": (4, 4, 16),
    "cbrt": (1, 1.5, 2), "reciprocal": (2, 2, 2.5), "rsqrt": (2, 2, 2), "hypot": (1.5, 3.5, 4), "fmod": (0, 0, 0),
    "sin": (2, 2, 4), "cos": (2, 2, 4), "tan": (4, 4.5, 5), "sinh": (4, 3.5, 4), "cosh": (3, 2.5, 4), "tanh": (3, 3, 5),
    "arcsin": (3, 2.5, 4), "arccos": (3, 2.5, 4), "arctan": (2, 2.5, 5), "arctan2": (2, 3.5, 6), "erf": (2, 2.5, 16),
    "arcsinh": (2, 3.5, 4), "arccosh": (2.5, 4.5, 4), "arctanh": (2, 3.5, 5), "erfc": (5, 5.5, 16),
}  # fmt: skip
BINARY = ("power", "hypot", "fmod", "arctan2")
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, 1e30, -1e30]
SIZE = 64 * 160
pytestmark = pytest.mark.parametrize("type", [F32, F64], ids=str)


def every_function(type, *_variant):
    """One kernel for all, since a compile takes far longer than a test."""
    i, x, y = lang.group() * lang.Team().size + lang.lane(), lang.buffer("x", type), lang.buffer("y", type)
    for row, name in enumerate(BOUNDS):
        place = i + row * SIZE
        lang.buffer("out", type)[place] = getattr(maths, name)(*[x[place], y[place]][: 1 + (name in BINARY)])


def evaluate(device, type, arguments, *spec):
    """`arguments(name)` gives x and y. Yields each function's name, its x, its results and the exact ones."""
    needs_more_digits_than(type)
    x, y = (np.array([np.resize(arguments(name)[k], SIZE) for name in BOUNDS], type) for k in (0, 1))
    run(device, every_function, type, *spec, groups=SIZE // lanes_on(device), x=x, y=y, out=(out := np.empty_like(x)))
    for name, *operands, got in zip(BOUNDS, x, y, out, strict=True):
        wide = [each.astype(np.longdouble) for each in operands[: 1 + (name in BINARY)]]
        own = {"rsqrt": lambda v: 1 / np.sqrt(v), "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc)}
        with np.errstate(all="ignore"):
            exact = (own.get(name) or getattr(np, name))(*wide).astype(np.longdouble)
        yield name, operands[0], got, exact


def ulps(got, exact):
    return np.abs(got - exact) / np.spacing(np.abs(exact).astype(got.dtype))


def samples(name, type):
    rng, top, n = np.random.default_rng(0), np.log(np.finfo(type).max), 4000
    signs, near_zero = rng.choice([-1, 1], n), rng.normal(size=n) * 10 ** rng.uniform(-7, -1, n)
    small, any_size = signs * 10 ** rng.uniform(-20, 0, n), np.exp(rng.uniform(-top + 3, top - 3, n))
    match name:
        case "power":
            x = np.exp(rng.uniform(-8, 8, 2 * n))
            return x, np.clip(rng.uniform(-0.9, 0.9, 2 * n) * top / np.log(x), -100, 100)
        case "hypot" | "arctan2" | "fmod":
            x = np.r_[signs * any_size, rng.normal(size=n), np.arange(500) * 0.1]
            return x, np.r_[any_size * np.exp(rng.uniform(-2, 2, n)), rng.normal(size=n) ** 5, [0.1] * 500]
        case "exp" | "expm1":
            x = np.r_[rng.uniform(-top + 3, top, n), small, top - 1e-4]
        case "sinh" | "cosh":
            x = np.r_[rng.uniform(-top, top, n), small, rng.uniform(-3, 3, 2000), top + 0.6]
        case "log" | "reciprocal" | "rsqrt" | "cbrt":
            x = np.r_[any_size, 1 + near_zero]
        case "log1p" | "arcsinh" | "arctan":
            x = np.r_[any_size, -np.abs(small) * 0.999, rng.uniform(-1, 4, 2000)]
        case "arccosh":
            x = 1 + np.r_[any_size, np.abs(near_zero)]
        case "arcsin" | "arccos" | "arctanh":
            x = np.r_[rng.uniform(-1, 1, n), small, signs[:2000] * (0.9999998 - np.abs(near_zero[:2000]))]
        case "erf" | "erfc":
            x = np.r_[rng.uniform(-3, np.sqrt(top - 8), n), small, rng.uniform(-2, 2, 2000)]
        case _:
            x = np.r_[signs * 10 ** rng.uniform(-10, 15, n), rng.uniform(-10, 10, n), np.arange(1, 500) * np.pi / 2]
    return x, x


def test_error_in_ulps(device, type):
    beyond = {}
    for name, x, got, exact in evaluate(device, type, lambda name: samples(name, type)):
        bound = BOUNDS[name][["cpu", "cuda", "opencl"].index(device.partition(":")[0])]
        if name == "exp" and type == F32 and device != "cpu":
            bound = 2 + 1.2 * np.abs(x)
        if type == F64:  # what the reference itself may be off by
            bound += {"erf": 1, "erfc": 3}.get(name, 0)
        if not (ulps(got, exact) <= bound).all():
            beyond[name] = ulps(got, exact).max()
    assert beyond == {}


def test_special_values_follow_numpy(device, type):
    pairs = list(zip(*itertools.product(SPECIAL, SPECIAL), strict=True))
    for name, _, got, exact in evaluate(device, type, lambda name: pairs):
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(got, exact.astype(type), rtol=16 * np.finfo(type).eps, err_msg=name)


def test_denormal_arguments_on_the_cpu(type):
    tiny = np.finfo(type).smallest_subnormal * np.array([1, 7, 1000])
    for name, _, got, exact in evaluate("cpu", type, lambda name: (tiny, tiny[::-1])):
        if name in ("log", "log1p", "cbrt", "hypot", "fmod", "arctan2", "arctan", "sin"):
            assert (ulps(got, exact) <= BOUNDS[name][0]).all(), name


def test_a_long_kernel_calls_one_copy_of_each_function_and_rounds_alike(type, monkeypatch):
    def routines():
        kernel = lang.build(every_function, cpu_device()._target, 16, type)
        return sum(node.op == "routine" for node in kernel.body.walk())

    written_out = list(evaluate("cpu", type, lambda name: samples(name, type)))
    assert routines() == 0
    monkeypatch.setattr(builder, "_MOST_WRITTEN_OUT", 0)
    assert routines() == len(BOUNDS) - 2  # reciprocal and rsqrt are instructions
    for first, second in zip(
        written_out, evaluate("cpu", type, lambda name: samples(name, type), "calls"), strict=True
    ):
        np.testing.assert_array_equal(first[2], second[2], first[0])
