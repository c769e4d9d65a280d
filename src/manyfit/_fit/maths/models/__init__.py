"""The ready-made models and their guesses."""

from . import catalogue
from .model import Model, from_recipe

__all__ = ["Model", "catalogue", "from_recipe"]
