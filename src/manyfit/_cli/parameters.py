"""What the options of `manyfit fit` say about the parameters, as arguments of `curve_fit`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._trace.formula import normal_name
from .options import Texts, assignments, interval


class Settings(NamedTuple):
    start: Texts
    bound: Texts
    fix: Texts

    def started(self) -> list[str]:
        return [normal_name(name) for name, _ in assignments(self.start, "--start", "a=1.5")]

    def values(self) -> list[str]:
        """The texts that may name a map."""
        return [text.rpartition("=")[2].strip() for text in (*(self.start or ()), *(self.fix or ()))]

    def arguments(self, names: Sequence[str], value: Callable[[str, str], Any]) -> dict[str, Any]:
        """`value` reads a start or a constant, given its text and its flag."""
        found: dict[str, Any] = {}
        for argument, texts, flag, form, convert in (
            ("p0", self.start, "--start", "a=1.5", value),
            ("bounds", self.bound, "--bound", "k=0:5", interval),
            ("fixed", self.fix, "--fix", "c=0", value),
        ):
            for name, text in assignments(texts, flag, form):
                found.setdefault(argument, {})[_parameter(name, names, flag)] = convert(text, flag)
        return found


def _parameter(name: str, names: Sequence[str], flag: str) -> str:
    if normal_name(name) not in names:
        raise ValueError(f"{flag} names {name!r}, but the parameters are {', '.join(names)}.")
    return normal_name(name)
