"""Whose fault it is that a model is not compiled: the stand-ins', the user's, or ours."""

import numpy as np
import pytest
from traced import T, bound

from manyfit._trace import TraceError, numpy_rules
from manyfit._trace.refusals import Fault


def too_long(x, a, b):
    for _ in range(11_000):
        x = a * x + b
    return x


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (lambda x, a, b: x * {2.1: 1}.get(a, b), "unhashable"),
        (lambda x, a, b: a * x * b.is_integer(), "is_integer"),
        (lambda x, a, b: np.interp(a * x, [0, 1], [0, b], period=3), "period=3"),
        (lambda x, a, b: np.cumsum(a * x) + b, "cumsum"),
        (too_long, "20,000"),
    ],
)
def test_whatever_stand_ins_provoke_is_a_refusal_with_the_users_line(model, said):
    for x in (T, np.array([T, 2 * T])):
        with pytest.raises(TraceError, match=said) as caught:
            bound(model, x, x.shape)
        assert type(caught.value) is TraceError
        assert __file__ in str(caught.value)


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (lambda x, a, b: a * x + {}["offset"], KeyError),
        (lambda x, a, b: a * np.expp(x), AttributeError),
        (lambda x, a, b: a * x + missing, NameError),  # noqa: F821
        (lambda x, a, b: a * x + np.ones(3), ValueError),
        (lambda x, a, b: a * x + len(b), TypeError),
        (lambda x, a, b: a * np.ones(3), ValueError),
    ],
)
def test_an_error_of_the_users_stays_theirs(model, error):
    for x in (T, np.array([T, 2 * T])):
        with pytest.raises(error) as caught:
            bound(model, x, x.shape)
        assert type(caught.value) is error


def test_a_fault_of_ours_is_no_ordinary_refusal(monkeypatch):
    def install(body):
        space = {"__name__": numpy_rules.__name__}
        exec(f"def rule(r, a):\n    {body}", space)
        monkeypatch.setitem(numpy_rules.UFUNCS, "sign", space["rule"])

    for body, error, said in [
        ("assert not r, 'broken'", AssertionError, "broken"),
        ("return 1 / 0", ZeroDivisionError, "zero"),
        ("return r.steps[999]", Fault, "manyfit has a bug.*IndexError"),
    ]:
        install(body)
        with pytest.raises(error, match=said):
            bound(lambda x, a, b: np.sign(a * x) + b)
