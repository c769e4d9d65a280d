"""`map_reduce` reduces the user's function or refuses it, and refuses none that it traces rightly."""

import functools
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manyfit as mf
from manyfit._reduce.arguments import checking

P = np.linspace(-2, 3, 11)
BYTES = np.array([0, 3, 200, 255], np.uint8)
helpers = types.ModuleType("helpers")  # whose functions cannot be seen from the names in a caller's code


@pytest.fixture(autouse=True)
def nothing_has_passed(monkeypatch):
    monkeypatch.setattr(checking, "_passed", {})


def asks_for_an_array(p):
    y = p - 1
    if isinstance(y, np.ndarray):
        y[y < 0] = 0
    return y


def asks_for_bytes(p):
    return p / 255 if p.dtype == np.uint8 else p


def asks_for_a_class(p):
    return np.where(p == -999, 0, p) if issubclass(p.__class__, np.ndarray | np.generic) else p


def catches(p):
    try:
        return np.cumsum(p)
    except Exception:
        return p


def writes_through_a_view(p):
    y = p + 1
    y.ravel()[p > 1] = 0
    return y


def writes_through_a_slice(p):
    y = p + 1
    view = y.real[:]
    view *= 2
    return y


helpers.scaled = asks_for_bytes


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (asks_for_an_array, P),
        (asks_for_bytes, BYTES),
        (writes_through_a_view, P),
        (writes_through_a_slice, P),
        (lambda p: p / (abs(p) + np.finfo(p.dtype).eps), P.astype("f4") * 1e-7),
        (lambda p: (p * 0.5).astype(p.dtype), BYTES),
    ],
)
def test_types_and_views_are_followed(function, a):
    assert_allclose(mf.map_reduce(function, a, axis=()), function(a), rtol=1e-6)


def storing(make, value, above=0):
    def function(p):
        q = make(p)
        q[p > above] = value(p[p > above])
        return q

    return function


STORING = {
    "zeros_like": storing(np.zeros_like, lambda p: p / 2),
    "copy": storing(lambda p: p.copy(), lambda p: 0.5),
    "derived": storing(lambda p: np.where(p > 3, abs(-p) // 2, 1) * 3, lambda p: p / 4),
    "beyond the probes": storing(np.copy, lambda p: -2.5, above=10**6),
    "converted": storing(lambda p: (p / 3).astype(int), np.sqrt),
    "full_like": lambda p: np.full_like(p, 2.5) + p,
    "piecewise": lambda p: np.piecewise(p, [p < 1], [0.5, lambda x: x / 3]),
    "reciprocal": lambda p: np.reciprocal(p * 2 + 1),
    "float zeros": storing(lambda p: np.zeros_like(p, dtype=float), lambda p: p / 2),
    "float power": storing(lambda p: p**1.0, lambda p: p / 2),
    "float absolute": storing(np.fabs, lambda p: 0.5),
    "float bound": storing(lambda p: np.maximum(p, 0.0), lambda p: 0.5),
    "float conversion": storing(lambda p: p.astype(float), lambda p: p / 2),
}


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", STORING)
def test_floats_stored_among_integers_are_truncated_as_in_numpy(device, name):
    p = np.r_[-9:10, 10**7]
    for a in (p, p.astype(float), p):
        assert_allclose(mf.map_reduce(STORING[name], a, axis=(), device=device), STORING[name](a), rtol=1e-14)


def test_stored_integers_neither_wrap_nor_lose_digits():
    def halved(p):
        p /= 2
        p[p > 100] = 0.25
        return p

    assert_allclose(mf.map_reduce(halved, BYTES, axis=()), [0, 1.5, 100, 0.25])
    assert_allclose(mf.map_reduce(storing(np.zeros_like, lambda p: p * 300), BYTES, axis=()), BYTES * 300.0)
    start = 1_700_000_000_000_000_000
    later = storing(np.zeros_like, lambda p: p + 1)
    assert_allclose(mf.map_reduce(lambda p: later(p) - start, start + np.arange(3), axis=()), [1, 2, 3])


def test_a_conversion_decides_the_type_of_a_comparison(device):
    def function(p, w):
        return (p.astype(float) == 0.1) + 2.0 * (w.astype(np.float32) == np.float32(0.1)) + 4.0 * (p == 0.1)

    assert mf.map_reduce(function, np.float32([0.1]), np.array([0.1]), device=device) == 6


@pytest.mark.parametrize("shape", [(), (1,), (11,), (10**4, 10**5)])
def test_a_function_that_is_not_its_trace_is_refused_with_its_line(shape):
    with pytest.raises(TypeError, match=r"(?s)arrays\[0\] = -999 it returns 0, .* in asks_for_a_class"):
        mf.map_reduce(asks_for_a_class, np.broadcast_to(1.0, shape))


def test_refusals():
    with pytest.raises(TypeError, match=r"(?s)cumsum.*in catches"):
        mf.map_reduce(catches, P)
    weights = np.arange(1000.0)
    with pytest.raises(TypeError, match="its trace gives"):
        mf.map_reduce(lambda p: asks_for_a_class(p) * weights, np.ones((10**4, 1000), np.float32))


def test_a_pass_does_not_cover_another_type_or_helper():
    def through(helper):
        return lambda p: helper(p) * 2

    function = through(lambda p: helpers.scaled(p))
    assert mf.map_reduce(function, P) == 11
    assert_allclose(mf.map_reduce(function, BYTES), function(BYTES).sum())
    with pytest.raises(TypeError, match="its trace gives"):
        mf.map_reduce(through(asks_for_a_class), P)


def test_dask_is_refused_before_a_chunk_is_read():
    da = pytest.importorskip("dask.array")
    unreadable = da.ones(8, chunks=4).map_blocks(lambda block: 1 / 0, meta=np.ones(0))
    with pytest.raises(TypeError, match="its trace gives"):
        mf.map_reduce(asks_for_a_class, unreadable)
    mf.map_reduce(asks_for_an_array, unreadable)
    found = mf.map_reduce(asks_for_an_array, da.from_array(P, 4), op="nanmean").compute()
    assert_allclose(found, asks_for_an_array(P).mean())


def in_place(p, q):
    p -= q
    p *= p
    return p


def falls_back(p, q):
    try:
        return math.exp(p)
    except TypeError:
        return np.exp(p)


RIGHT = [
    np.subtract,
    in_place,
    falls_back,
    functools.partial(np.clip, a_max=300),
    lambda p, q: -p * 1000 + q**-1,
    lambda p, q: (p + 1e9) - 1e9,
    lambda p, q: p // q + p % 0.1 + np.floor(p / 0.1),
    lambda p, q: np.sin(p**5) + np.sinc(q) + np.logaddexp(p, q),
    lambda p, q: np.exp(p) * np.exp(-q) + np.sqrt(p) + np.log10(q),
    lambda p, q: np.where(p == 0.1, 1e30, p * 1e30),
    lambda p, q: p / len(p) + np.arange(p.shape[-1]) * q / q.size,
    lambda p, q: np.where(p > q, BYTES, BYTES[::-1]) * 2,
    lambda p, q: (p > 1).astype(np.uint8) - (q > 1).astype(np.uint8),
    lambda p, q: p + np.random.default_rng().normal(size=p.shape),
    lambda p, q: np.interp(p, [0, 1, 5], [2, 1, 7]) + np.polyval([1, 2, 3], q),
    lambda p, q: np.piecewise(p, [p < 1], [0.5, lambda x: x / 3]) + np.nan_to_num(q),
]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", "f8"])
def test_wrapping_rounding_and_shapes_are_no_mismatch(dtype):
    arguments = [checking.Argument(shape, np.dtype(dtype)) for shape in [(1000, 4), (4,)]]
    for function in RIGHT:
        assert checking.checked_recording(function, arguments, ()).result.shape == (1000, 4)


def test_a_repeated_call_only_traces():
    calls = []
    for k in (1.0, 2.0, 3.0):
        calls.clear()
        assert mf.map_reduce(lambda p: calls.append(p) or p * k, P) == 5.5 * k  # noqa: B023
        assert any(isinstance(p, np.ndarray) for p in calls) == (k == 1)
    assert len(calls) == 1
