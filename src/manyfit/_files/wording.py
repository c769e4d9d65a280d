"""Lists in messages."""

from collections.abc import Sequence


def listed(items: Sequence[object], most: int = 30) -> str:
    """Text is quoted, so that blanks and commas in a name show."""
    return ", ".join(map(repr, items[:most])) + ", …" * (len(items) > most)
