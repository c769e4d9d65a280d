"""Which columns `manyfit fit` takes for predictors and for curves."""

import numpy as np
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


@pytest.mark.slow
def test_a_setting_that_replaces_another_is_pointed_out():
    _, out, err = run("fit --model a*x --bound a=:1 --bound a=0:", typed("x,y / 1,2 / 2,4"))
    assert_allclose(as_frame(out).a, [2])
    assert "--bound names a again" in err


@pytest.mark.parametrize(
    ("text", "options", "slopes"),
    [
        ("t,WT,WT / 1,2,3 / 2,4,6", "--each column", {"WT (column 2)": 2, "WT (column 3)": 3}),
        ("t,A,t,A / 1,2,1,3 / 2,4,2,6", "--each column", {"A (column 2)": 2, "A (column 4)": 3}),
        ("t,A,t,A / 1,2,3,3 / 2,4,6,6", "--each column --x 3 --y 4", {"A (column 4)": 1}),
        ("t,T,u,v,w / 1,9,2,3,4 / 2,9,4,6,8", "--each column --x t --y w --y u:v", {"w": 4, "u": 2, "v": 3}),
        ("t,u,v / 1,2,3 / 2,4,6", "--each column --y u:v", {"u": 2, "v": 3}),
        ("column,1,1,2 / A1,1,3,4", "--each row --header 1", {"A1": 2}),
    ],
)
def test_replicates_and_chosen_curves(text, options, slopes):
    frame = result("fit --model a*x " + options, typed(text))
    assert dict(zip(frame.column, frame.a, strict=True)) == pytest.approx(slopes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a*x --each column", "'t (column 3)' differs from the predictor"),
        ("a*t*x --x u --y v", "choose one by its number: 1, 3"),
        ("a*x --each column --x 1 --y 1:2", "--y includes 't (column 1)'"),
    ],
)
def test_no_curve_is_fitted_over_anothers_x(options, message):
    assert message in refusal("fit --model " + options, typed("t,u,t,v / 1,2,3,3 / 2,4,6,6"))


@pytest.mark.parametrize(
    ("header", "options", "note"),
    [
        ("t1,y1,t2,y2", "--each column", "took 't2' for curves over 't1'"),
        (",t,u,v", "--each column", "which counts the rows"),
        ("t,u,v,w", "--x t --y u --y v", "only the last --y, 'v'"),
    ],
)
@pytest.mark.slow
def test_a_doubtful_choice_of_columns_is_pointed_out(header, options, note):
    assert note in run("fit --model a*x " + options, typed(header + " / 0,2,3,3 / 1,4,6,6 / 2,5,7,8"))[2]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ("2024-02-28T23:59:00 / 2024-02-29 / 2024-02-29T00:01:00", []),
        ("2024-03-31 01:59+01:00 / 2024-03-31 03:00+02:00 / 2024-03-31 03:01+02:00", []),
        ("31.01.2024 23:59 / 01.02.2024 00:00 / 01.02.2024 00:01", ["--time-format", "%d.%m.%Y %H:%M"]),
        ("12:59:00 PM / 1:00:00 PM / 1:01:00 PM", ["--time-format", "%I:%M:%S %p"]),
        ("10:00:00 / 10:01:00 / 10:02:00", ["--time-format", "%H:%M:%S", "--keep", "t=60:"]),
    ],
)
@pytest.mark.slow
def test_dates_are_seconds_since_the_earliest(times, options):
    rows = " / ".join(f"{time},{120 * k}" for k, time in enumerate(times.split(" / ")))
    _, out, err = run("fit --model a*t", typed("t,y / " + rows), *options)
    assert_allclose(as_frame(out)[["a", "chi2"]], [(2, 0)], atol=1e-9)
    assert f"seconds since {times.split(' / ')[0]}." in err


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("01/02/2024,1 / 02/02/2024,2", "", "'01/02/2024' needs a --time-format"),
        ("2024-02-28,1 / 2024-02-30,2", "", "line 3, column 't': '2024-02-30' is not a time"),
        ("2024-02-28,1 / now,2", "", "'now' is not a time"),
        ("01/02/2024,1 / 02/02/2024,2", "--time-format %H:%M", "is not a time like '%H:%M'"),
        ("10:00,1 / 10:01,2", "--time-format %H:%H", "--time-format"),
        ("10:00,1 / 10:01,2", "--time-format %Q", "--time-format"),
        ("59:00,1 / 59:30,2 / 00:00,3", "--time-format %M:%S", "line 4, column 't': '00:00' lies before"),
    ],
)
def test_dates_that_are_open_to_doubt(rows, options, message):
    assert message in refusal("fit --model a*t " + options, typed("t,y / " + rows))


@pytest.mark.parametrize("command", ["circle", "fit --model a*x", "reduce --column x"])
def test_a_name_that_two_columns_have_chooses_neither(command):
    assert "2 columns named 'x'" in refusal(command, typed("id,x,x,y / a,1,2,3"))


def test_the_origin_of_dates_is_told_once_they_are_used():
    file = typed("t,c,u,y / " + " / ".join(f"2024-01-0{k},0:00:0{k},{k},{2 * k}" for k in range(1, 6)))
    assert run("fit --model a*t --y y", file)[2].count("seconds since 2024-01-01") == 1
    assert "seconds" not in run("fit --model a*u --y y", file)[2]


def test_each_curves_own_clock_is_checked():
    rows = "t,u,t,v / 0:00:01,2,0:00:05,3 / 0:00:02,4,0:00:06,6"
    assert "differs from the predictor" in refusal(WIDE + "a*x --x 1", typed(rows))


def test_the_rows_after_a_stopped_run_are_pointed_out():
    rows = "t,A1 / 0:00:00,0 / 0:01:00,2 / 0:02:00,4"
    assert "--lines :4 leaves them out" in run("fit --model a*t", typed(rows + " / 0:00:00,0 / 0:00:00,0"))[2]
    assert "--lines" not in run("fit --model a*t", typed(rows))[2]


@pytest.mark.slow
def test_an_arrays_x_is_a_start_and_a_step():
    np.save("s.npy", np.ones((2, 4)))
    assert "the last value is 9." in run("fit s.npy --model a*x --x 0:3")[2]
    assert "nor a start and step" in refusal("fit s.npy --model a*x --x 0:1:3")
    assert "for maps in .npz" in refusal("fit s.npy --model a*x -o maps.h5")
