"""A population as the content of a file, and back. docs/saving.md describes the format."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays.checks import checked_count
from ..._store import Stored, WrongFunction
from ..arguments.design import make_design
from ..maths.architecture import Activation, Design, parameter_count
from ..maths.optimisers import MOMENTS
from ..run.state import Snapshot

KIND = "population"
_PROBES = np.array([-7.3, -2.1, -0.6, -0.05, 0.11, 0.8, 2.7, 9.4])  # sums at which a user's function is recognised
_ROLES = ("activation", "output_activation")


def to_stored(snapshot: Snapshot) -> Stored:
    design = snapshot.design
    settings = {
        "sizes": list(design.sizes),
        "activation": design.hidden.name,
        "output_activation": design.output.name,
        "clamp": design.clamp,
        "optimizer": snapshot.optimiser,
        "epochs": snapshot.epochs,
    }
    arrays = {"parameters" if name == "weights" else name: array for name, array in snapshot.arrays.items()}
    arrays |= {"widths": design.widths, "gains": design.gains, "identities": design.identities, "steps": snapshot.steps}
    for role, activation in zip(_ROLES, (design.hidden, design.output), strict=True):
        if activation.expression:
            arrays[f"{role}_probes"] = _probed(design, activation)
    return Stored(KIND, settings, arrays)


def from_stored(stored: Stored, function: Callable[..., Any] | tuple[Any, Any] | None) -> Snapshot:
    """Raises what `_store.checking` expects of a damaged file, or WrongFunction."""
    settings, arrays = stored.settings, stored.arrays
    sizes, parameters = tuple(settings["sizes"]), arrays["parameters"]
    nets, optimiser = len(parameters), settings["optimizer"]
    moments = MOMENTS[optimiser] if optimiser is not None else ()
    shapes: dict[str, tuple[int, ...]] = {name: (nets, parameter_count(sizes)) for name in ("parameters", *moments)}
    shapes |= {"widths": (nets, len(sizes)), "gains": (nets,), "identities": (nets,), "steps": (nets,)}
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape} instead of {shape}")
    widths = arrays["widths"].astype(np.int32)
    if (widths < 1).any() or (widths > sizes).any() or (widths[:, [0, -1]] != (sizes[0], sizes[-1])).any():
        raise ValueError("its widths do not suit its layers")

    def design_with(activation: Any, output_activation: Any) -> Design:
        plain = make_design(
            sizes, nets, activation, output_activation, arrays["gains"], settings["clamp"], parameters.dtype
        )
        return replace(plain, widths=widths, identities=arrays["identities"].astype(np.int32))

    names = [settings[role] for role in _ROLES]
    design = design_with(*("linear" if name == "function" else name for name in names))
    if "function" in names:
        design = _with_functions(design_with, names, function, arrays)
    elif function is not None:
        raise WrongFunction("uses no function of yours. Load it without function=.")
    state = {"weights": parameters, **{name: arrays[name] for name in moments}}
    epochs = checked_count(settings["epochs"], "epochs", 0, 2**55)
    return Snapshot(design, state, optimiser, arrays["steps"].astype(np.int64), epochs)


def _with_functions(design_with: Callable[[Any, Any], Design], names: list[str], function: Any, arrays: Any) -> Design:
    remedy = "Pass it again, as mf.load(path, function=f), or as function=(f, g) for hidden and output units."
    given = function if isinstance(function, tuple | list) and len(function) == 2 else (function, function)
    chosen = [each if name == "function" else name for name, each in zip(names, given, strict=True)]
    if not all(callable(each) for name, each in zip(names, chosen, strict=True) if name == "function"):
        raise WrongFunction(f"was saved with a function of yours as its activation. {remedy}")
    try:
        design = design_with(*chosen)
    except (TypeError, ValueError) as error:
        raise WrongFunction(f"cannot use the function given: {error}") from None
    for role, activation in zip(_ROLES, (design.hidden, design.output), strict=True):
        saved = arrays[f"{role}_probes"] if activation.expression else None
        if saved is not None and not np.allclose(_probed(design, activation), saved, 1e-6, 1e-9, equal_nan=True):
            raise WrongFunction(f"was saved with another {role} than the function given. {remedy}")
    return design


def _probed(design: Design, activation: Activation) -> np.ndarray:
    return design.in_numpy(activation, _PROBES).astype(np.float64)
