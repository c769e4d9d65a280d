"""Restricted Boltzmann machines. docs/rbms.md describes the plans and the random stream."""

from .machine import RBM, restore

__all__ = ["RBM", "restore"]
