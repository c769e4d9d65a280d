"""`--model`: a formula, or ready-made models by name."""

import re
from typing import Any

import numpy as np

from .. import models
from .._fit import FitResult, curve_fit
from .._fit.maths.models import from_recipe
from .._trace.formula import normal_name, parse
from .options import Texts, assignments, interval, number


def _ready_made(text: str) -> Any:
    """A sum such as gaussian + polynomial(2), or None for a formula."""
    known = [name for name in models.__all__ if name != "Model"]
    terms = [re.fullmatch(r"\s*(\w+)(?:\(([0-9]{1,9})\))?\s*", term) for term in text.split("+")]
    if all(term and term[1] in known and bool(term[2]) == (term[1] == "polynomial") for term in terms):
        return from_recipe([[term[1], *([int(term[2])] if term[2] else [])] for term in terms if term])
    if text.strip().isidentifier():
        listed = ", ".join(known).replace("polynomial", "polynomial(N)")
        raise ValueError(f'--model is {text!r}. Use a formula such as "a*x + b", or one of {listed}.')
    return None


class Model:
    """`names` are those that may be predictors: all of a formula's, or else x and, for an image, y."""

    def __init__(self, text: str) -> None:
        self._text, self._ready = text, _ready_made(text)
        self.is_image = self._ready is not None and self._ready._dimensions == 2
        self.names = parse(text).names if self._ready is None else ("x", "y")[: self._ready._dimensions]

    def sources(self, texts: list[str] | None) -> dict[str, str]:
        """--x as a mapping from a predictor to where its values are."""
        found = {}
        for text in texts or []:
            name, is_named, rest = text.partition("=")
            name, text = (normal_name(name), rest) if is_named and normal_name(name) in self.names else ("x", text)
            if name not in self.names or name in found:
                raise ValueError(
                    f"--x {text} is for no predictor. Write --x NAME={text}, with one of {', '.join(self.names)}."
                )
            found[name] = text
        return found

    def as_x(self, predictors: dict[str, np.ndarray]) -> Any:
        if self._ready is None:
            return predictors
        if missing := [name for name in self.names if name not in predictors]:
            raise ValueError(f"{self._text} also needs {missing[0]}. Give it with --x {missing[0]}=...")
        return (predictors["x"], predictors["y"]) if self.is_image else predictors["x"]

    def fit(self, x: dict[str, np.ndarray], y: Any, settings: tuple[Texts, ...], **options: Any) -> FitResult:
        predictors, (start, bound, fix) = self.as_x(x), settings
        names = [name for name in self.names if name not in x] if self._ready is None else self._ready.names
        for argument, texts, flag, form, convert in (
            ("p0", start, "--start", "a=1.5", number),
            ("bounds", bound, "--bound", "k=0:5", interval),
            ("fixed", fix, "--fix", "c=0", number),
        ):
            for name, text in assignments(texts, flag, form):
                if normal_name(name) not in names:
                    raise ValueError(f"{flag} names {name!r}, but the parameters are {', '.join(names)}.")
                options.setdefault(argument, {})[normal_name(name)] = convert(text, flag)
        return curve_fit(self._ready or self._text, predictors, y, **options)
