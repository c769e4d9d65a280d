"""Elementary functions keep their stated error, and NumPy's answers for NaN, infinities and zeros."""

import itertools

import numpy as np
import pytest
from kernels import lanes_on, run

from manyfit import _lang as lang
from manyfit._lang import F32, F64, maths

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, 1e30, -1e30]
pytestmark = pytest.mark.parametrize("type", [F32, F64], ids=str)


def elementwise(name, type, arity):
    i = lang.group() * lang.Team().size + lang.lane()
    lang.buffer("out", type)[i] = getattr(maths, name)(*(lang.buffer(f"x{k}", type)[i] for k in range(arity)))


def evaluate(device, name, type, *args):
    size = len(args[0])
    inputs = {f"x{k}": np.resize(np.asarray(arg, type), -(-size // 64) * 64) for k, arg in enumerate(args)}
    out = np.empty_like(inputs["x0"])
    run(device, elementwise, name, type, len(args), groups=out.size // lanes_on(device), out=out, **inputs)
    with np.errstate(all="ignore"):
        wide = [each[:size].astype(np.longdouble) for each in inputs.values()]
        exact = 1 / np.sqrt(*wide) if name == "rsqrt" else getattr(np, name)(*wide)
        return out[:size], exact


def ulps(got, exact):
    return np.abs(got - exact) / np.spacing(np.abs(exact).astype(got.dtype))


def samples(name, type):
    rng, top = np.random.default_rng(0), np.log(np.finfo(type).max)
    signs, near_one = rng.choice([-1, 1], 4000), 1 + rng.normal(size=4000) * 10 ** rng.uniform(-7, -1, 4000)
    if name in ("exp", "expm1"):
        return np.r_[rng.uniform(-top + 3, top, 4000), signs * 10 ** rng.uniform(-20, 0, 4000), top - 1e-4]
    if name in ("log", "reciprocal", "rsqrt"):
        return np.r_[np.exp(rng.uniform(-top + 3, top - 3, 4000)), near_one]
    return np.r_[signs * 10 ** rng.uniform(-10, 15, 4000), rng.uniform(-10, 10, 4000), np.arange(1, 500) * np.pi / 2]


# OpenCL's specification allows more than our own code needs.
@pytest.mark.parametrize(
    ("name", "ours", "opencl"),
    [("exp", 1.5, 3), ("expm1", 2.5, 3), ("log", 1, 3), ("sin", 2, 4), ("cos", 2, 4), ("tanh", 3, 5),
     ("reciprocal", 2, 2.5), ("rsqrt", 2, 2)],
)  # fmt: skip
def test_error_in_ulps(device, type, name, ours, opencl):
    x = samples(name, type)
    bound = opencl if device.startswith("opencl") else ours
    if name == "exp" and type == F32 and device != "cpu":
        bound = 2 + 1.2 * np.abs(x)
    assert (ulps(*evaluate(device, name, type, x)) <= bound).all()


def test_power_error_in_ulps(device, type):
    rng = np.random.default_rng(1)
    x = np.exp(rng.uniform(-8, 8, 8000))
    y = np.clip(rng.uniform(-0.9, 0.9, 8000) * np.log(np.finfo(type).max) / np.log(x), -100, 100)
    assert (ulps(*evaluate(device, "power", type, x, y)) <= (16 if device.startswith("opencl") else 4)).all()


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "sin", "cos", "tanh", "reciprocal", "rsqrt", "power"])
def test_special_values_follow_numpy(device, type, name):
    args = list(zip(*itertools.product(SPECIAL, SPECIAL), strict=True)) if name == "power" else [SPECIAL]
    got, exact = evaluate(device, name, type, *args)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(got, exact.astype(type), rtol=16 * np.finfo(type).eps, equal_nan=True)


def test_log_of_a_denormal(type):
    assert (ulps(*evaluate("cpu", "log", type, np.finfo(type).smallest_subnormal * np.array([1, 7, 1000]))) <= 1).all()
