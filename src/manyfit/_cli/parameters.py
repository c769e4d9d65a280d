"""What the options of `manyfit fit` say about the parameters: arguments of `curve_fit`, and what follows from a fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._fit import FitResult
from .._fit.arguments.knowledge.parameters import expression_of
from .._fit.arguments.signature import RESULT_COLUMNS
from .._trace.formula import normal_name
from .common import say
from .options import Texts, assignments, interval

_PRIOR = "k=1+-0.2"


class Settings(NamedTuple):
    start: Texts
    bound: Texts
    fix: Texts
    tie: Texts
    share: Texts
    prior: Texts
    derive: Texts

    def started(self) -> list[str]:
        return [normal_name(name) for name, _ in assignments(self.start, "--start", "a=1.5")]

    def stated(self) -> set[str]:
        """The names that the options call parameters."""
        settings = (self.start, self.bound, self.fix, self.tie, self.share, self.prior)
        names = (name for texts in settings for text in texts or () for name in text.partition("=")[0].split(","))
        return {normal_name(name.strip()) for name in names}

    def values(self) -> list[str]:
        """The texts that may name a map."""
        priors = [part for _, text in _definitions(self.prior, "--prior", _PRIOR) for part in _mean_and_sd(text)]
        return [text.rpartition("=")[2].strip() for text in (*(self.start or ()), *(self.fix or ()))] + priors

    def arguments(self, names: Sequence[str], value: Callable[[str, str], Any]) -> dict[str, Any]:
        """`value` reads a start, a constant or half a prior, given its text and its flag."""

        def tie(text: str, flag: str) -> str:
            expression_of(text, names, flag)
            return text

        def prior(text: str, flag: str) -> tuple[Any, ...]:
            return tuple(value(part, flag) for part in _mean_and_sd(text))

        found: dict[str, Any] = {}
        for argument, split, texts, flag, form, convert in (
            ("p0", assignments, self.start, "--start", "a=1.5", value),
            ("bounds", assignments, self.bound, "--bound", "k=0:5", interval),
            ("fixed", assignments, self.fix, "--fix", "c=0", value),
            ("tied", _definitions, self.tie, "--tie", "a=2*b", tie),
            ("prior", _definitions, self.prior, "--prior", _PRIOR, prior),
        ):
            for name, text in split(texts, flag, form):
                if (parameter := _parameter(name, names, flag)) in found.setdefault(argument, {}):
                    say(f"{flag} names {parameter} again: {text} replaces what it had.")
                found[argument][parameter] = convert(text, flag)
        if self.share:
            shared = (name.strip() for text in self.share for name in text.split(","))
            found["shared"] = [_parameter(name, names, "--share") for name in shared]
        return found

    def formulas(self, names: Sequence[str]) -> dict[str, str]:
        """Those of --derive by name, checked, so that no fit is run in vain."""
        formulas, taken = {}, {*RESULT_COLUMNS, *names, *(f"{name}_stderr" for name in names)}
        for name, text in _definitions(self.derive, "--derive", "kep=Ktrans/ve"):
            if clashes := taken & {name, f"{name}_stderr"}:
                raise ValueError(f"--derive: the result already has a column {min(clashes)!r}. Choose another name.")
            expression_of(text, names, "--derive")
            taken |= {name, f"{name}_stderr"}
            formulas[name] = text
        return formulas


def derived(fit: FitResult, formulas: dict[str, str]) -> dict[str, Any]:
    """The columns of each quantity and of its error."""
    columns = {}
    for name, text in formulas.items():
        columns[name], columns[f"{name}_stderr"] = fit.derive(text)
    return columns


def _definitions(texts: Texts, flag: str, form: str) -> Iterator[tuple[str, str]]:
    """Split at the first equals sign, since a formula may hold more."""
    seen = set()
    for text in texts or []:
        written, _, value = (part.strip() for part in text.partition("="))
        if not (written.isidentifier() and value):
            raise ValueError(f"{flag} is {text!r}; write it as {form}.")
        if (name := normal_name(written)) in seen:
            raise ValueError(f"{flag} names {name} twice. Leave one out.")
        seen.add(name)
        yield name, value


def _mean_and_sd(text: str) -> list[str]:
    parts = [part.strip() for part in re.split(r"\+/?-|±", text)]
    if len(parts) != 2 or not all(parts):
        raise ValueError(f"--prior has {text!r}; write a mean and a standard deviation, as in {_PRIOR}.")
    return parts


def _parameter(name: str, names: Sequence[str], flag: str) -> str:
    if normal_name(name) not in names:
        raise ValueError(f"{flag} names {name!r}, but the parameters are {', '.join(names)}.")
    return normal_name(name)
