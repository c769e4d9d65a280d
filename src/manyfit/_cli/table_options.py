"""The options that say how a table is written, which every command that reads one has."""

import functools
import inspect
import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any

from .._files.dialect import BLANKS, Dialect
from .options import Text, Texts, option

_MARKS = {"tab": "\t", "\\t": "\t", "blank": BLANKS, "space": BLANKS, "comma": ",", "semicolon": ";", "point": "."}


def _lines(text: Text) -> tuple[int | None, int | None]:
    found = re.fullmatch(r" *([0-9]{0,12}) *: *([0-9]{0,12}) *", ":" if text is None else text)
    first, last = (int(part) if part else None for part in found.groups()) if found else (0, 0)
    if 0 in (first, last) or (first and last and first > last):
        raise ValueError(f"--lines is {text!r}; write it as 61:74, or as 61: or :74. Lines count from 1.")
    return first, last


def _dialect(
    header: Annotated[Text, option("--header", "LINE", "The line of a table's names, from 1; 0 if it has none.")],
    lines: Annotated[Text, option("--lines", "FIRST:LAST", "Read only these lines. Either end may be left out.")],
    separator: Annotated[Text, option("--separator", "MARK", "Between cells: one character, tab or blank.")],
    decimal: Annotated[Text, option("--decimal", "MARK", "The decimal mark: point or comma.")],
    encoding: Annotated[Text, option("--encoding", "NAME", "Of the text, such as cp1251 or shift_jis.")],
    missing: Annotated[Texts, option("--missing", "WORD", "A word or number for no value. May be repeated.")],
) -> Dialect:
    if header is not None and not re.fullmatch("[0-9]{1,12}", header):
        raise ValueError(f"--header is {header!r}; give the number of the line with the names, or 0 if there is none.")
    between, mark = (text and _MARKS.get(text.lower(), text) for text in (separator, decimal))
    if between is not None and (len(between) != 1 or between.isalnum() or between in '".+-\r\n'):
        raise ValueError(f"--separator is {separator!r}; use tab, blank, or one character that no number holds.")
    if mark not in (None, ".", ","):
        raise ValueError(f"--decimal is {decimal!r}; use point or comma.")
    try:
        "".encode("ascii" if encoding is None else encoding)
    except LookupError:
        raise ValueError(f"--encoding is {encoding!r}, which is not known. Use a name such as cp1251.") from None
    words = tuple(unicodedata.normalize("NFC", word.strip()) for word in missing or ())
    return Dialect(None if header is None else int(header), _lines(lines), between, mark, encoding, words)


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command those options, which reach it as its argument `dialect`."""
    own = inspect.signature(command, eval_str=True).parameters
    added = inspect.signature(_dialect).parameters

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        dialect = _dialect(**{name: arguments.pop(name) for name in added})
        command(dialect=dialect, **arguments)

    parameters = [each for name, each in own.items() if name != "dialect"]
    parameters += [each.replace(kind=each.KEYWORD_ONLY, default=None) for each in added.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
