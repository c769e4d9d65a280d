"""A fit result as a file: numbers, names and labels, and the model's formula or ready-made name. Never its code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import _store
from ..._arrays import to_numpy
from ..arguments.predictors import TracedModel
from ..arguments.signature import FormulaFunction, describe
from ..maths.models import from_recipe

KIND = "fit"
ARRAYS = ("params", "stderr", "covariance", "chi2", "n_points", "dof", "n_iter", "status", "success", "at_bound")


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


def save(
    path: _store.PathLike,
    names: tuple[str, ...],
    arrays: Mapping[str, Any],
    device: str,
    index: Any,
    curve: TracedModel | None,
) -> None:
    settings: dict[str, Any] = {"names": names, "device": device, "groups": None, "curve": None}
    if index is not None:
        settings["groups"] = _labels(index)
    if curve is not None:
        settings["curve"] = {
            "axes": curve.axes,
            "is_complex": curve.is_complex,
            "grid": curve.grid,
            "source": curve.source,
        }
    arrays = {name: to_numpy(array) for name, array in arrays.items()}
    _store.save(path, _store.Stored(KIND, settings, arrays))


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
    return (
        from_recipe(source["model"])
        if "model" in source
        else FormulaFunction(source["formula"], names, source["predictors"])
    )


def read(stored: _store.Stored, function: Any) -> tuple[tuple[str, ...], dict[str, Any], str, Any, TracedModel | None]:
    """What `save` was given."""
    settings, names, curve = stored.settings, tuple(map(str, stored.settings["names"])), None
    arrays = {
        name: stored.arrays[name][()]
        for name in ARRAYS
        if name in stored.arrays or name not in ("stderr", "covariance", "at_bound")
    }
    if arrays["params"].shape != (*np.shape(arrays["status"]), len(names)):
        raise ValueError("its arrays do not match its names")
    if (saved := settings["curve"]) is not None:
        grid = saved["grid"] and tuple(saved["grid"])
        curve = TracedModel(
            None,
            _function(saved["source"], names, function),
            tuple(saved["axes"]),
            saved["is_complex"],
            grid,
            saved["source"],
        )
    elif function is not None:
        raise _store.WrongFunction("holds shapes, which use no function. Load it without function=.")
    index = None if settings["groups"] is None else _index(settings["groups"])
    return names, arrays, str(settings["device"]), index, curve
