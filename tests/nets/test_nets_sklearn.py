"""The ensembles behave as scikit-learn's own estimators do, and learn."""

import numpy as np
import pytest

import manyfit as mf

pytest.importorskip("sklearn")

from sklearn import datasets, model_selection
from sklearn.utils.estimator_checks import check_estimator

from manyfit.sklearn import MLPEnsembleClassifier, MLPEnsembleRegressor


@pytest.mark.parametrize("estimator", [MLPEnsembleRegressor, MLPEnsembleClassifier])
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator(device="cpu"), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 45


def test_a_regressor_learns_in_any_units_and_doubts_far_from_its_data():
    t = np.linspace(-1, 1, 300)
    x, y = np.c_[2e9 + 50 * t, np.full(300, 0.1)], 1e7 + 1e-2 * np.sin(3 * t)
    model = MLPEnsembleRegressor(random_state=0, bootstrap=True, device="cpu").fit(x, y)
    assert model.score(x, y) > 0.995
    probes = np.array([[2e9, 0.1], [2e9 + 300, 0.1]])
    (mean, spread), members = model.predict(probes, return_std=True), model.predict_members(probes)
    np.testing.assert_array_equal([mean, spread], [members.mean(axis=0), members.std(axis=0)])
    assert members.shape == (16, 2)
    assert spread[1] > 5 * spread[0]


def test_a_classifier_learns_the_iris_by_name():
    iris = datasets.load_iris()
    names, model = iris.target_names[iris.target], MLPEnsembleClassifier(random_state=0, device="cpu")
    assert model_selection.cross_val_score(model, iris.data, names, cv=3).mean() > 0.93
    probability, spread = model.fit(iris.data, names).predict_proba(iris.data, return_std=True)
    assert spread[probability.max(axis=1) < 0.8].mean() > 5 * spread[probability.max(axis=1) > 0.99].mean()


def test_members_that_diverge_are_left_out():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = MLPEnsembleRegressor(
        n_estimators=2, optimizer="sgd", learning_rate=[0.05, 1e6], random_state=0, device="cpu"
    )
    with pytest.warns(mf.FitWarning, match="1 of 2"):
        model.fit(x, x[:, 0])
    assert (len(model.population_), model.score(x, x[:, 0]) > 0.95) == (1, True)
    with pytest.warns(mf.FitWarning), pytest.raises(ValueError, match="every net diverged"):
        model.set_params(learning_rate=1e6).fit(x, x[:, 0])
