"""Telling a second header line, of units, from the names above it and the rows below."""

import re
from collections.abc import Sequence

from .dialect import MISSING

_BRACKETED = re.compile(r"[(\[].*[)\]]|")
_WORD = r"(?i:(?:milli|micro|nano|kilo)?(?:second|minute|hour|volt|ampere|amp|watt|ohm|hertz|degree|meter|metre)s?)"
_SYMBOL = (
    r"[pnuµμmckMG]?(?:s|m|g|V|A|W|N|Pa|Hz|K|J|l|L|M|mol|eV|bar)|secs?|min|h|hrs?|deg|rad|°[CF]?|%|dBm?|ppm|rpm|cps"
    r"|m?AU|OD|R[FL]U|Counts|Å|Ω|[nµμ]?m-1|psi|lbf"
)
_KNOWN = re.compile(
    rf"(?:{_WORD}|{_SYMBOL}|1(?=/))(?:\^?-?[1-3²³])?(?:/(?:{_WORD}|{_SYMBOL})\^?[23²³]?)*|a\.u\.|counts"
)


def are_bracketed(cells: Sequence[str]) -> bool:
    return all(map(_BRACKETED.fullmatch, cells))


def are_known(cells: Sequence[str]) -> bool:
    """Whether most are common units, and at least two."""
    known = sum(_KNOWN.fullmatch(cell) is not None for cell in cells)
    return known > 1 and 2 * known > sum(cell not in ("", "-") for cell in cells)


def are_units(cells: Sequence[str], over_numbers: Sequence[str]) -> bool:
    """Units in brackets and dashes, common units, or one word above all the numbers."""
    is_marked = are_bracketed([cell for cell in cells if cell != "-"]) or are_known(cells)
    is_repeated = len(over_numbers) > 1 and len(set(over_numbers)) == 1 and over_numbers[0].isalpha()
    return bool(is_marked and over_numbers) or (is_repeated and over_numbers[0].lower() not in MISSING)


def belong_to(cells: Sequence[str], above: Sequence[str]) -> bool:
    """Whether they are the units of the line above, and that is no setting. An oscilloscope numbers its channels."""
    names = [name for name in above if name]
    if not are_known(cells) or len(above) != len(cells) or not all(above[k] for k, cell in enumerate(cells) if cell):
        return False
    if any(name.endswith((":", "=")) for name in names) or are_known(above):
        return False
    numbered = [name for name in names if re.match(r"[-+]?\d", name)]
    is_spelt_out = all(re.fullmatch(_WORD, cell) for cell in cells if cell)
    return not numbered or (is_spelt_out and all(len(name) == 1 for name in numbered))
