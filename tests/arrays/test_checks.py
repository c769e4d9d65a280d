"""The checks that the families share."""

import numpy as np
import pytest

import manyfit as mf
from manyfit._arrays import checks


def test_good_values_come_back_plain():
    assert type(checks.checked_count(np.int8(3), "n")) is int
    assert [checks.checked_flag(each, "flag") for each in (np.True_, 1, 0)] == [True, True, False]
    assert [checks.checked_type(each) for each in ("float32", np.float64, float)] == ["f4", "f8", "f8"]


@pytest.mark.parametrize(
    ("check", "arguments", "error", "message"),
    [
        (checks.checked_count, (2.0, "n"), TypeError, "n must be a whole number, not 2.0"),
        (checks.checked_count, (True, "n"), TypeError, "n must be a whole number"),
        (checks.checked_count, (np.array([1]), "n"), TypeError, "n must be a whole number"),
        (checks.checked_count, (np.array(1.5), "n"), TypeError, "n must be a whole number"),
        (checks.checked_count, (0, "n"), ValueError, "n is 0; use a whole number from 1"),
        (checks.checked_count, (2**31, "n"), ValueError, "n is 2147483648"),
        (checks.checked_flag, ("False", "flag"), TypeError, "flag must be True or False"),
        (checks.checked_choice, ("c", "op", "ab"), ValueError, "op is 'c'; use one of 'a', 'b'"),
        (checks.checked_choice, (["a"], "op", "ab"), TypeError, "op is "),
        (checks.checked_type, (None,), ValueError, "dtype is None"),
        (checks.checked_type, ("float16",), ValueError, "dtype is 'float16'"),
        (checks.checked_type, ("double precision",), ValueError, "dtype is 'double precision'"),
        (checks.real_array, ([1j], "a"), TypeError, "a is complex"),
    ],
)
def test_a_bad_value_is_refused_by_name(check, arguments, error, message):
    with pytest.raises(error, match=message):
        check(*arguments)


def test_a_list_of_masked_arrays_keeps_its_masks():
    rows = [np.ma.array([1.0, 50, 3], mask=[0, 1, 0]), np.array([4.0, 5, 6])]
    assert mf.sum(rows, 1).tolist() == [4, 15]
    assert mf.sum([rows, rows]) == 38
    assert mf.curve_fit("a*x + b", [0, 1, 2], rows).params == pytest.approx(np.array([[1, 1], [1, 4]]))
