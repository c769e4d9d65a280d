"""A fit result as a file: numbers, names and labels, and the model's formula or ready-made name. Never its code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import _store
from ..._arrays import to_numpy
from ..arguments.host.model import CalledModel
from ..arguments.predictors import TracedModel
from ..arguments.signature import FormulaFunction, describe
from ..maths.models import from_recipe
from . import ARRAYS

KIND = "fit"


def _labels(index: Any) -> list[dict[str, Any]]:
    keys = []
    for level in range(index.nlevels):
        labels = index.get_level_values(level)
        labels = labels.astype(labels.categories.dtype) if hasattr(labels, "categories") else labels
        values = [str(label) for label in labels] if labels.dtype.kind in "mM" else labels.tolist()
        if unfit := [value for value in values if not isinstance(value, str | int | float)]:
            raise ValueError(f"the group label {unfit[0]!r} cannot be saved. Use text, numbers or times as labels.")
        name = labels.name if isinstance(labels.name, str | int | None) else str(labels.name)
        keys.append({"name": name, "dtype": str(labels.dtype), "values": values})
    return keys


def _index(keys: list[Mapping[str, Any]]) -> Any:
    import pandas as pd

    levels = [pd.Index(key["values"], key["dtype"], name=key["name"]) for key in keys]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _shape(names: tuple[str, ...]) -> str:
    from ..maths.shapes.catalogue import shape_named_by

    return shape_named_by(names)


def save(fit: Any, path: _store.PathLike, kind: str = KIND) -> None:
    """`fit` is a `FitResult`."""
    groups = None if fit._index is None else _labels(fit._index)
    curve = fit._curve and {name: getattr(fit._curve, name) for name in ("axes", "is_complex", "grid", "source")}
    settings = {"names": fit.names, "device": fit.device, "groups": groups, "curve": curve}
    if curve is None:
        settings["shape"] = _shape(fit.names)
    _store.save(path, _store.Stored(kind, settings, {name: to_numpy(array) for name, array in fit._arrays().items()}))


def _function(source: Mapping[str, Any], names: tuple[str, ...], function: Any) -> Any:
    if "model" not in source and "formula" not in source:
        if function is not None:
            try:
                given = describe(function, None, [1.0] * len(names)).names
            except (TypeError, ValueError):
                given = None
            if given != names:
                raise _store.WrongFunction(f"was fitted with the parameters {', '.join(names)}. Pass that function.")
        return function
    if function is not None:
        raise _store.WrongFunction("holds its own model. Load it without function=.")
    if "model" in source:
        return from_recipe(source["model"])
    return FormulaFunction(source["formula"], names, source["predictors"])


def read(stored: _store.Stored, function: Any) -> tuple[tuple[str, ...], dict[str, Any], str, Any, TracedModel | None]:
    """The arguments of `FitResult`."""
    settings, names, curve = stored.settings, tuple(map(str, stored.settings["names"])), None
    absent = {"stderr", "covariance", "at_bound", "prior_chi2"} - stored.arrays.keys()  # the others must be there
    arrays = {name: stored.arrays[name][()] for name in ARRAYS if name not in absent}
    if arrays["params"].shape != (*np.shape(arrays["status"]), len(names)):
        raise ValueError("its arrays do not match its names")
    if (saved := settings["curve"]) is not None:
        grid, source = saved["grid"] and tuple(saved["grid"]), saved["source"]
        function = _function(source, names, function)
        curve = (CalledModel if source["x"] in ("host", "curve") else TracedModel)(
            None, function, tuple(saved["axes"]), saved["is_complex"], grid, source
        )
    elif function is not None:
        raise _store.WrongFunction("holds shapes, which use no function. Load it without function=.")
    elif settings.get("shape", _shape(names)) != _shape(names):  # an older file has only the names
        raise ValueError("its shape does not match its names")
    index = None if settings["groups"] is None else _index(settings["groups"])
    return names, arrays, str(settings["device"]), index, curve
