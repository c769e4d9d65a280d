"""What is known of a sum's peaks says which is which, though either may be the taller."""

import warnings

import numpy as np
import pytest

import manyfit as mf

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]
GAUSSIAN = mf.models.gaussian
PAIR, X = GAUSSIAN + GAUSSIAN, np.linspace(0, 10, 80)
HEIGHTS = np.linspace(3, 9, 8)[:, None]
Y = np.random.default_rng(0).normal(PAIR(X, HEIGHTS, 3, 0.5, HEIGHTS[::-1], 7, 0.8, 1), 0.1)


@pytest.mark.parametrize(
    ("known", "first"),
    [
        ({"prior": {"center1": (7, 0.2)}}, 7),
        ({"prior": {"center2": (np.full(8, 7), 0.2)}}, 3),
        ({"prior": {"sigma1": (0.8, 0.05)}}, 7),
        ({"prior": {"center1": (7, np.inf)}}, [7] * 4 + [3] * 4),
        ({"tied": {"center2": "center1 + 4"}}, 3),
        ({"tied": {"center2": "center1 - 4"}}, 7),
        ({"tied": {"center1": "center2 + 4"}, "shared": ("sigma1", "sigma2")}, 7),
    ],
)
def test_priors_and_ties_place_the_peaks(device, known, first):
    fit = mf.curve_fit(PAIR, X, Y, sigma=0.1, device=device, **known)
    np.testing.assert_allclose(fit["center1"], first, atol=0.05)
    assert (fit.chi2 < 2 * fit.dof).all()


def test_ties_place_three_peaks(device):
    y = Y + GAUSSIAN(X, 5.5, 5, 0.3, 0)
    fit = mf.curve_fit(PAIR + GAUSSIAN, X, y, tied={"center2": "center1 + 2", "center3": "center1 - 2"}, device=device)
    np.testing.assert_allclose(fit["center1"], 5, atol=0.05)


def test_shared_centres_start_on_the_peaks_and_not_between_them(device):
    fit = mf.curve_fit(PAIR, X, Y, shared=("center1", "center2"), device=device)
    np.testing.assert_allclose(np.sort([fit["center1"][0], fit["center2"][0]]), [3, 7], atol=0.01)


def test_a_width_that_different_peaks_share_is_warned_of(device):
    for p0 in (None, *[{"sigma1": 0.6}] * 3):
        with pytest.warns(
            mf.FitWarning, match="sigma1 is shared, but center1 and center2 have traded places in 4 of 8"
        ):
            mf.curve_fit(PAIR, X, Y, p0, shared="sigma1", device=device)
    with warnings.catch_warnings(action="error"):
        mf.curve_fit(PAIR, X, Y, shared="sigma1", tied={"sigma2": "sigma1"}, device=device)
        fit = mf.curve_fit(PAIR.ordered(), X, Y, shared="sigma1", device=device)
    np.testing.assert_allclose(fit["sigma1"], 0.5, atol=0.01)
