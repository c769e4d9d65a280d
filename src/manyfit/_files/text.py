"""From a file's bytes to the lines that may hold its table. Those left out stay as empty ones, to keep the count."""

import gzip
import re
import unicodedata
from collections.abc import Sequence

import charset_normalizer

from .dialect import Dialect

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_CLOSING = re.compile(r"\W*(end(of\w+)?|eof)( [^\d,;\t]*)?\W*", re.IGNORECASE)


def decode(data: bytes, encoding: str | None) -> list[str]:
    """Raises ValueError for what is not text."""
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    if encoding:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise ValueError(f"it is not text in {encoding} ({error}). Name another --encoding") from None
    else:
        # A table is mostly digits and punctuation, which the usual threshold takes for noise.
        match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
        if match is None:
            raise ValueError(
                "it is not text in UTF-8, UTF-16 or Windows-1252. Name its --encoding, or save it as CSV or xlsx"
            )
        text = str(match)
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "```" in text:  # the fence around a table that was pasted from a page
        text = re.sub(r"(?m)^```\w*$", "", text)
    return unicodedata.normalize("NFC", text).split("\n")


def select(lines: Sequence[str], dialect: Dialect) -> list[str]:
    """The header's line and those of `--lines`."""
    header, (first, last) = dialect.header or 0, dialect.lines
    count = len(lines) - (not lines[-1])
    for flag, line in (("--header", header), ("--lines", first or 0)):
        if line > count:
            raise ValueError(f"{flag} names line {line}, but there are only {count}")
    if last and header >= last:
        raise ValueError(f"--lines ends at line {last}, and leaves no rows below the --header")
    start = max(header, first or 1) - 1
    kept = [""] * start + list(lines[start:last])
    if header:
        kept[header - 1] = lines[header - 1]
    return kept


def closing_line(lines: Sequence[str]) -> int | None:
    """The place of a last line such as >>>End<<< or [EndOfFile]."""
    place = next((place for place in reversed(range(len(lines))) if lines[place].strip()), 0)
    return place if place and not lines[place].startswith("#") and _CLOSING.fullmatch(lines[place]) else None
