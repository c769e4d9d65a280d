"""`--model`: a formula, ready-made models by name, or a function in a Python file."""

import contextlib
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import models
from .._fit import FitResult, curve_fit
from .._fit.arguments.signature import describe
from .._fit.maths.models import from_recipe
from .._trace.formula import normal_name, parse
from . import python_file


def _ready_made(text: str) -> Any:
    """A sum such as gaussian + polynomial(2), or None for a formula."""
    known = [name for name in models.__all__ if name != "Model"]
    terms = [re.fullmatch(r"\s*(\w+)(?:\(([0-9]{1,9})\))?\s*", term) for term in text.split("+")]
    if all(term and term[1] in known and bool(term[2]) == (term[1] == "polynomial") for term in terms):
        return from_recipe([[term[1], *([int(term[2])] if term[2] else [])] for term in terms if term])
    if text.strip().isidentifier():
        listed = ", ".join(known).replace("polynomial", "polynomial(N)")
        raise ValueError(f'--model is {text!r}. Use a formula such as "a*x + b", my.py:function, or one of {listed}.')
    return None


class Model:
    """`names` are those that may be predictors: all of a formula's, or else x and, for an image, y.

    A function in a `file` may have its own word for x, which is its `argument`.
    """

    def __init__(self, text: str) -> None:
        in_file = re.fullmatch(r"(.+\.py)(?::(\w*))?", text.strip(), re.IGNORECASE)
        self._text, self.file, self.argument = text, Path(in_file[1]) if in_file else None, "x"
        self._function: Callable[..., Any] | None = (
            python_file.load_function(Path(in_file[1]), normal_name(in_file[2] or "")) if in_file else _ready_made(text)
        )
        dimensions = self._function._dimensions if isinstance(self._function, models.Model) else 1
        if self._function is not None and not isinstance(self._function, models.Model):
            self.argument = next(iter(inspect.signature(self._function).parameters), "x")
        self.is_image = dimensions == 2
        self.names = parse(text).names if self._function is None else ("x", "y")[:dimensions]

    def predictor(self, name: str) -> str:
        return "x" if normal_name(name) == self.argument else normal_name(name)

    def sources(self, texts: list[str] | None) -> dict[str, str]:
        """--x as a mapping from a predictor to where its values are."""
        found = {}
        for text in texts or []:
            name, is_named, rest = text.partition("=")
            name, text = (
                (self.predictor(name), rest) if is_named and self.predictor(name) in self.names else ("x", text)
            )
            if name not in self.names or name in found:
                raise ValueError(
                    f"--x {text} is for no predictor. Write --x NAME={text}, with one of {', '.join(self.names)}."
                )
            found[name] = text
        return found

    def as_x(self, predictors: dict[str, np.ndarray]) -> Any:
        if self._function is None:
            return predictors
        if missing := [name for name in self.names if name not in predictors]:
            raise ValueError(f"{self._text} also needs {missing[0]}. Give it with --x {missing[0]}=...")
        return (predictors["x"], predictors["y"]) if self.is_image else predictors["x"]

    def parameters(self, predictors: Sequence[str], started: Sequence[str]) -> Sequence[str]:
        """Those that are `started` tell how many a function with *args has."""
        if self._function is None:
            return [name for name in self.names if name not in predictors]
        if isinstance(self._function, models.Model):
            return self._function.names
        return describe(self._function, None, dict.fromkeys(started)).names

    def running(self) -> contextlib.AbstractContextManager[None]:
        """For whatever may call the model."""
        return contextlib.nullcontext() if self.file is None else python_file.running(self.file)

    def fit(self, x: dict[str, np.ndarray], y: Any, **options: Any) -> FitResult:
        with self.running():
            return curve_fit(self._function or self._text, self.as_x(x), y, **options)
