"""Which columns `manyfit fit` takes for predictors and for curves."""

import pytest
from command import as_frame, refusal, result, run, save
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("folder")

WIDE = "fit --each column --model "


def typed(text):
    """A slash between blanks ends a line."""
    return save(text.replace(" / ", "\n") + "\n")


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("t,a,b", "a*x --x t"),
        ("t,a,b", "a*u --x u=t"),
        ("X,a,b", "a*x"),
        ("Time,a,b", "a*t"),
        ("Time,A,B", "a*t"),
        ("t,w,a", "a*t"),
    ],
)
def test_a_curve_named_like_a_parameter_is_no_predictor(header, options):
    assert "a could be a parameter" in refusal(WIDE + options, typed(header + " / 1,2,3 / 2,4,6"))


@pytest.mark.parametrize("option", ["--start a=1", "--bound a=0:"])
def test_an_option_says_that_a_name_is_a_parameter(option):
    assert_allclose(result(WIDE + "a*x " + option, typed("x,a,b / 1,2,3 / 2,4,6")).a, [2, 3])


@pytest.mark.parametrize(
    ("header", "options", "is_noted"),
    [
        ("u,w,T", "m*T --x T=T", False),
        ("u,w,t", "m*t", False),
        ("u,w,a", "m*x --x a", False),
        ("u,w,T", "m*T", True),
        ("u,w,dose", "m*dose", True),
        ("A,B,C", "m*C", True),
    ],
)
def test_a_wide_tables_predictor_may_come_last(header, options, is_noted):
    _, out, err = run(WIDE + options, typed(header + " / 2,3,1 / 4,6,2"))
    assert_allclose(as_frame(out).m, [2, 3])
    assert ("for the predictor" in err) == is_noted


@pytest.mark.parametrize("options", ["--each column", "--y w"])
def test_a_second_predictor_is_pointed_out(options):
    _, out, err = run("fit --model m*x*T --x t " + options, typed("t,T,w / 1,2,6 / 2,5,30"))
    assert_allclose(as_frame(out).m, [3])
    assert "took the column 'T' for the predictor T" in err


def test_a_setting_that_replaces_another_is_pointed_out():
    _, out, err = run("fit --model a*x --bound a=:1 --bound a=0:", typed("x,y / 1,2 / 2,4"))
    assert_allclose(as_frame(out).a, [2])
    assert "--bound names a again" in err
