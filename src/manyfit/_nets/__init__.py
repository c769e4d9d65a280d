"""Populations of small neural networks, run and trained side by side."""

from typing import Any

from .._backends import Device
from .._store import Stored
from .api import ensemble
from .api.population import Population
from .results import saving

__all__ = ["Population", "restore"]


def restore(stored: Stored, *, device: Device | None, function: Any = None) -> Population:
    """For `manyfit.load`."""
    if stored.kind == ensemble.KIND:
        return ensemble.Ensemble.from_stored(stored, device).unscaled()
    return Population._of(saving.from_stored(stored, function), device)
