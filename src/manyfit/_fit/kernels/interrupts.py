"""Hearing Ctrl-C within one fit, on the CPU, where a launch otherwise ends only between groups."""

from ... import _lang as lang
from ..._lang import I32, Value


def is_wanted() -> Value:
    """Until Ctrl-C, after which nobody reads the results. The launch passes a counter as `interrupted`."""
    return lang.buffer("interrupted", I32).load_volatile(0) == 0
