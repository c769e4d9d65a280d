"""Restricted Boltzmann machines. docs/architecture.md describes the plans and the random stream."""

from .api.machine import RBM, restore

__all__ = ["RBM", "restore"]
