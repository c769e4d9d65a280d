"""Estimators for scikit-learn, which is an extra."""

import importlib.util as _util

if _util.find_spec("sklearn") is None:
    raise ImportError('manyfit.sklearn needs scikit-learn. Install manyfit with that extra: pip install ".[sklearn]".')

from ._sklearn.mlp import MLPEnsembleClassifier, MLPEnsembleRegressor
from ._sklearn.rbm import BernoulliRBM

__all__ = ["BernoulliRBM", "MLPEnsembleClassifier", "MLPEnsembleRegressor"]
