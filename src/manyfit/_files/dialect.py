"""What the user says about a table, in place of what would be worked out from the file."""

from typing import NamedTuple

BLANKS = " "
MISSING = frozenset({"", "na", "n/a", "nan", "#n/a", "null", "none", "-", "–", "—"})
FAULTS = frozenset({"overflow", "ovrflw", "underflow", "overrange"})  # readings, though not missing ones unasked


class Dialect(NamedTuple):
    """Each field is the option of its name. Lines count from 1, and a `header` of 0 means that there is none."""

    header: int | None = None
    lines: tuple[int | None, int | None] = (None, None)
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def missing_words(self) -> frozenset[str]:
        """In lower case."""
        return MISSING | {word.lower() for word in self.missing}

    def refuse(self, source: object, what: str, allowed: tuple[str, ...] = ()) -> None:
        """Raises ValueError if an option was given that has no use with this kind of file."""
        for name, value in self._asdict().items():
            if value != self._field_defaults[name] and name not in allowed:
                raise ValueError(f"--{name} has no use with {source}, which is {what}. Leave it out.")


UNSTATED = Dialect()
