"""`BernoulliRBM` stands in for scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

pytest.importorskip("sklearn.base")  # this folder would pass for "sklearn"

from sklearn import datasets, linear_model, model_selection, neural_network, pipeline, preprocessing
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from manyfit._planning import override
from manyfit._sklearn.rbm import BernoulliRBM, dense_values

FITTED = "components_", "intercept_hidden_", "intercept_visible_", "h_samples_"
DIGITS, LABELS = datasets.load_digits(return_X_y=True)
DIGITS = DIGITS / 16


@pytest.fixture(scope="module")
def both():
    return [kind(32, n_iter=5, random_state=0).fit(DIGITS) for kind in (BernoulliRBM, neural_network.BernoulliRBM)]


def test_the_arguments_and_fitted_attributes_are_scikit_learns(both):
    ours, theirs = both
    assert BernoulliRBM().get_params() == neural_network.BernoulliRBM().get_params() | {"device": None}
    for name in FITTED:
        assert (getattr(ours, name).shape, getattr(ours, name).dtype) == (getattr(theirs, name).shape, np.float64)
    assert ours.h_samples_.any()
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_it_learns_as_much(both):
    ours, theirs = (rbm.score_samples(DIGITS.round()).mean() for rbm in both)
    assert ours > theirs - 1.5


def test_with_the_same_attributes_the_methods_agree(both):
    ours, theirs = pickle.loads(pickle.dumps(both))
    for name in FITTED:
        setattr(ours, name, getattr(theirs, name))
    for method in "transform", "score_samples":
        np.testing.assert_allclose(getattr(ours, method)(DIGITS), getattr(theirs, method)(DIGITS), atol=1e-10)
    for v in DIGITS[0], sparse.csr_array(DIGITS):
        np.testing.assert_array_equal(ours.gibbs(v), theirs.gibbs(v))


def test_a_grid_search_over_a_pipeline():
    searches = []
    for kind in BernoulliRBM, neural_network.BernoulliRBM:
        model = pipeline.Pipeline([("rbm", kind(n_iter=5, random_state=0)), ("read", linear_model.RidgeClassifier())])
        grid = {"rbm__n_components": [2, 32]}
        searches.append(model_selection.GridSearchCV(model, grid, cv=2).fit(DIGITS, LABELS))
    ours, theirs = searches
    assert ours.best_params_ == theirs.best_params_ == {"rbm__n_components": 32}
    assert ours.best_score_ > theirs.best_score_ - 0.02


def test_sparse_rows_data_frames_and_talking_change_no_result(both, capsys):
    for rows, verbose in (sparse.csc_array(DIGITS), 0), (pd.DataFrame(DIGITS).add_prefix("p"), 1):
        rbm = BernoulliRBM(32, n_iter=5, random_state=0, verbose=verbose).fit(rows)
        np.testing.assert_allclose(rbm.components_, both[0].components_, atol=1e-12)
    assert rbm.feature_names_in_[3] == "p3"
    assert capsys.readouterr().out.count("pseudo-likelihood = -") == 5


def test_partial_fit_learns_batch_by_batch(both):
    rbm = BernoulliRBM(32, random_state=0)
    for first in [*range(0, 1790, 10)] * 2:
        rbm.partial_fit(DIGITS[first : first + 10])
    assert rbm.score_samples(DIGITS.round()).mean() > both[1].score_samples(DIGITS.round()).mean() - 4
    assert rbm.partial_fit(DIGITS[:1]).h_samples_.shape == (10, 32)


def test_float32_stays_float32():
    rows = DIGITS[:20].astype(np.float32)
    rbm = BernoulliRBM(4, n_iter=1)
    assert rbm.fit_transform(rows).dtype == rbm.components_.dtype == np.float32


def test_wrong_use_is_refused():
    with pytest.raises(NotFittedError):
        BernoulliRBM().transform(DIGITS)
    with pytest.raises(ValueError, match="n_components is 0"):
        BernoulliRBM(0).fit(DIGITS)
    rbm = BernoulliRBM(4)
    with pytest.raises(ValueError, match="contains NaN"):
        rbm.fit(DIGITS * np.nan)
    with pytest.raises(NotFittedError):
        rbm.transform(DIGITS)


def test_a_word_is_no_verbosity():
    with pytest.raises(TypeError, match="verbose must be True, False or a number, not 'False'"):
        BernoulliRBM(3, verbose="False").fit(np.eye(6))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*clipped to")
def test_scikit_learns_checks():
    """scikit-learn's own fails two, since `score_samples` draws a unit for each position. Ours draws the same."""
    ours, theirs = (
        {r["check_name"] for r in check_estimator(rbm, on_skip=None, on_fail=None) if r["status"] == "failed"}
        for rbm in (BernoulliRBM(16, n_iter=3, device="cpu"), neural_network.BernoulliRBM(16, n_iter=3))
    )
    assert ours == theirs == {"check_methods_sample_order_invariance", "check_methods_subset_invariance"}


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_values_beyond_zero_and_one_are_clipped_with_a_warning_unless_they_are_rounding(both, kind):
    rbm, wide = both[0], kind(DIGITS[:50] * 2)
    with pytest.warns(DataConversionWarning, match="from .* to 2, which are clipped"):
        found = rbm.transform(wide)
    np.testing.assert_array_equal(found, rbm.transform((DIGITS[:50] * 2).clip(0, 1)))
    assert wide.max() == 2
    np.testing.assert_allclose(rbm.transform(kind(DIGITS * (1 + 2e-7))), rbm.transform(DIGITS), atol=1e-5)


def test_the_standard_pipeline_cross_validates_although_held_out_rows_leave_the_scalers_range():
    steps = preprocessing.MinMaxScaler(), BernoulliRBM(32, n_iter=5, random_state=0), linear_model.RidgeClassifier()
    with pytest.warns(DataConversionWarning):
        scores = model_selection.cross_val_score(pipeline.make_pipeline(*steps), DIGITS * 16, LABELS, cv=3)
    assert scores.min() > 0.7


def test_a_sparse_matrix_is_made_dense_a_block_at_a_time(both):
    with override({dense_values: lambda: 64 * 495}):
        rbm = BernoulliRBM(32, n_iter=5, random_state=0).fit(rows := sparse.csr_array(DIGITS))
        np.testing.assert_allclose(rbm.components_, both[0].components_, atol=1e-9)
        np.testing.assert_allclose(rbm.transform(rows), both[0].transform(DIGITS), atol=1e-9)
