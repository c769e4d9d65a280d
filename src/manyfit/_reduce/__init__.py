"""Reductions over any axes: arguments, then a plan, then kernels that merge accumulators' states."""

from .api.functions import *  # noqa: F403
