"""Reading back whatever manyfit saved."""

import importlib
import os
from typing import Any

from . import _store
from ._backends import Device, requested

# For each kind of file: the family whose `restore(stored, device=...)` reads it, and whether that takes `function=`.
_READERS = {
    "population": ("_nets", True),
    "table_ensemble": ("_nets", False),
    "rbm": ("_rbm", False),
    "fit": ("_fit.results.result", True),
    "posterior": ("_fit.results.posterior", True),
}


def load(path: _store.PathLike, *, function: Any = None, device: str | Device | None = None) -> Any:
    """The fit result, posterior, population or RBM that `save` wrote to `path`.

    Args:
        path: A file that is cut short, damaged, or from a later version of manyfit raises ValueError.
        function: Loading runs no code, so a model or an activation of your own is passed again. Pass a pair if hidden
            and output units had different ones.
        device: Where a population or an RBM is to lie. Results of fits load as NumPy arrays.
    """
    place, stored, name = requested(device), _store.read(path), os.fspath(path)
    if stored.kind not in _READERS:
        raise ValueError(f"{name!r} holds a {stored.kind!r}, which this manyfit cannot read. Upgrade it.")
    family, takes_function = _READERS[stored.kind]
    restore = importlib.import_module(f".{family}", __package__).restore
    try:
        if function is not None and not takes_function:
            raise _store.WrongFunction("uses no function of yours. Load it without function=.")
        with _store.checking(path):
            return restore(stored, device=place, **({"function": function} if takes_function else {}))
    except _store.WrongFunction as error:
        raise ValueError(f"{name!r} {error}") from None
