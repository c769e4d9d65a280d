"""A call like an earlier one replays its launches, and must give what a first call would."""

import weakref
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from fit_reference import arcs, decay, decays
from numpy.testing import assert_array_equal

import manyfit as mf
from manyfit._arrays import replays
from manyfit._fit.api import local

T, Y = decays(24, 20, dtype="f4")
P0 = (80, 1.2, 8)


@pytest.fixture
def again():
    """Makes a call as a first one and as it comes, compares them, and says whether the latter was a replay."""
    replays.known.clear()

    def call(function, *args, **options):
        with mock.patch.dict(replays.known, clear=True):
            first = function(*args, **options)
        with mock.patch.object(local, "run", wraps=local.run) as run:
            call.result = function(*args, **options)
        pd.testing.assert_frame_equal(call.result.to_frame(), first.to_frame(), check_exact=True)
        if function is mf.curve_fit:
            assert_array_equal(call.result.predict(args[1]), first.predict(args[1]))
        return not run.called

    return call


@pytest.fixture
def put(device):
    return np.array if device == "cpu" else lambda array: mf.to_device(array, device)


@pytest.mark.slow_on_pocl
def test_data_start_and_captured_numbers_may_change_but_not_the_expression(again, put):
    def model(t, a, k, c):
        return a * np.exp(-k * t * unit) + c * t**power

    found = []
    for row, (unit, power) in enumerate([(1.0, 0), (1.0, 0), (0.9, 0), (0.9, 1)]):  # noqa: B007 (the model reads them)
        found.append(
            again(mf.curve_fit, model, T, put(Y[row]), (80 + row, 1, 8), sigma=put(1 + Y[row : row + 1] / 99)[0])
        )
    assert found == [False, *[put is np.array] * 2, False]  # a shared sigma on a device is fetched and checked
    for row, unit in enumerate([1.0, 0.9, 0.8]):  # noqa: B007
        assert again(mf.curve_fit, model, T, put(Y[row:][:3]), (80 + row, 1, 8)) == (row > 0)


def test_another_x_is_not_mistaken_for_the_first(again, put):
    for scale in (1, 2, 1):
        is_replay = again(mf.curve_fit, "a*exp(-k*x) + c", T * scale, put(Y), P0)
    assert is_replay


@pytest.mark.slow_on_pocl
def test_guesses_starts_per_fit_and_shapes_are_played_too(again, put):
    for turn in range(2):
        y, points = put(Y[turn:][:9]), put(arcs(5, 30, seed=turn).astype("f4"))
        assert again(mf.curve_fit, mf.models.exponential, T, y) == turn
        assert again(mf.curve_fit, decay, T, y, put(np.tile(P0, (9, 1)) + turn)) == turn
        assert again(mf.fit_circle, points, (11 + turn, -19, 4)) == turn


@pytest.mark.slow_on_pocl
def test_a_fit_that_needs_float64_only_the_second_time_gets_it(again, put):
    are_replays = []
    for points in (arcs(3, 37), arcs(3, 37, span=0.2, noise=1e-4), arcs(3, 37, seed=1), arcs(3, 37, seed=2)):
        are_replays.append(again(mf.fit_circle, put(points.astype("f4"))))
        assert np.all(again.result.success)
    # The CPU reads how many fits are in doubt, so it takes the long way whenever that changes.
    assert are_replays == [False, *[put is not np.array] * 2, True]


@pytest.mark.slow_on_pocl
def test_arrays_that_shared_their_memory_the_first_time_may_part(again, put):
    same = put(Y + np.float32(200))
    for x in (same, put(Y * 2)):
        assert not again(mf.curve_fit, "a*x + b", x, same)
    np.testing.assert_allclose(again.result["a"], 0.5, rtol=1e-4)


def test_a_model_that_summarises_x_sees_the_new_one(again):
    for scale in (1, 3):
        assert not again(mf.curve_fit, lambda t, a, k, c: decay(t / t.max(), a, k, c), T * scale, Y, (80, 4, 8))


def test_a_start_behind_a_table_is_not_mistaken_for_its_padding(again):
    knots = np.linspace(0, 4, 9)

    def model(t, a, c):
        return a * np.interp(t, knots, np.exp(-knots)) + c

    for start in ((2.0, 1.0), (0.0, 0.0)):
        assert not again(mf.curve_fit, model, T, Y, start, max_iter=99)
    assert again(mf.curve_fit, model, T, Y, start, max_iter=99)


@pytest.mark.slow_on_pocl
def test_any_read_of_an_array_on_the_host_prevents_a_replay(again, put):
    flat = np.concatenate([arcs(5, 30), np.ones((5, 30, 1))], -1)
    assert [again(mf.fit_circle, put(flat)) for _ in range(2)] == [False, False]
    flat[0, 0, 2] = 2
    with pytest.raises(ValueError, match="not constant"):
        mf.fit_circle(put(flat))


def test_a_repeated_call_is_still_checked_and_still_warns(again):
    sigma = np.ones(20, "f4")
    assert [again(mf.curve_fit, decay, T, Y, P0, sigma=sigma) for _ in range(2)] == [False, True]
    with pytest.raises(ValueError, match="sigma holds -"):
        mf.curve_fit(decay, T, Y, P0, sigma=-sigma)
    with pytest.raises(ValueError, match="p0 holds nan"):
        mf.curve_fit(decay, T, Y, (np.nan, 1, 8), sigma=sigma)
    with pytest.warns(mf.FitWarning, match="24 TOO_FEW_POINTS"):
        mf.curve_fit(decay, T, Y * np.nan, P0, sigma=sigma)


def test_a_recording_keeps_neither_data_nor_results_alive(again):
    y = Y.copy()
    kept = [weakref.ref(each) for each in (y, mf.curve_fit(decay, T, y, P0).params)]
    del y
    assert replays.known
    assert [each() for each in kept] == [None, None]
