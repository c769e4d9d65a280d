"""Tracing a model's own guess."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._lang.expression import Expression
from .binding import Binding
from .guess import GuessRecorder
from .request import Request


def traced_guess(request: Request, model: Any, guess: Callable[..., Any], binding: Binding, size: int) -> Expression:
    if binding.form == "real" or request.is_complex:
        raise ValueError("a model's own guess needs real y, and an x that the model reads point by point. Pass p0.")
    points = (max(2, request.geometry.length),)
    recorder = GuessRecorder(points[0])
    recorder.numbers = request.numbers
    parts = {key: recorder.input(1 + k, points) for k, (key, which) in enumerate(binding.reads) if which is None}
    is_tuple = all(isinstance(key, int) for key in parts)
    x = parts[None] if None in parts else tuple(parts[key] for key in sorted(parts)) if is_tuple else parts
    expression = recorder.finish(recorder.call(guess, x, recorder.input(0, points)))
    if len(expression[-1]) - 1 != size or recorder.arrays:
        raise ValueError(f"the model's guess must return {size} numbers, computed from x and y alone.")
    return expression
