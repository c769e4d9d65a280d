"""Each construct's kernel has the function's values and slopes, with the product's own comparison left out."""

import numpy as np
import pytest
from constructs import CONSTRUCTS, TRUTH, times
from traced_curves import assert_agrees

QUICK = {
    "views_and_changes_in_place", "indices_from_parameters", "three_turns_back_and_a_first_turn", "lists_that_grow",
    "all_turns_back", "loops_that_return_or_end", "exponentials-full", "convolve-same-12", "fitted_values_and_knots",
    "map_coordinates-3-constant", "an_ode_in_pieces", "roots",
}  # fmt: skip


def test_the_quick_ones_exist():
    assert CONSTRUCTS.keys() >= QUICK


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CONSTRUCTS]
)
def test_a_construct_has_its_functions_values_and_slopes(name):
    for x in (times(37), times(50, even=False)) if name in QUICK else (times(37), times(18), times(67, even=False)):
        assert_agrees(CONSTRUCTS[name], x, np.array([[1, 1, 1], [1.13, 0.91, 1.07]]) * TRUTH * (1.0013, 1.0021, 0.9987))
