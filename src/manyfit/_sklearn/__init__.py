"""Estimators for scikit-learn; `manyfit.sklearn` exports them."""
