"""What makes two cells equal, whichever dtype an export gave them.

A cell has a spelling, and a spelling has a meaning. "01", 1 and 1.0 have one meaning, and so have
"true" and True, or "a " and "A". Categories are told apart by spelling in training. Later cells
are matched by spelling first, and then by meaning.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np

# What CSV files write for a missing cell, and pandas reads back as one.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
_FLAGS = {"true": 1, "false": 0}
_NUMERAL = re.compile(r"[-+]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[-+]?\d{1,2})?")
_INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
_BYTES = re.compile(r"b'(.*)'")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)[ t](\d\d:\d\d:\d\d)(\.0+)?")


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | Decimal | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def spelling(cell: Any) -> str | None:
    if cell is None or type(cell) is str:
        return cell
    # A missing cell turns a column of whole numbers into floats; 3.0 is still category 3.
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def meaning(spelt: str | None) -> Hashable:
    """What is left of a spelling without its case, spaces and the notation of its type."""
    if spelt is None:
        return None
    text = " ".join(unicodedata.normalize("NFKC", spelt).casefold().split())
    if text in _MISSING:
        return None
    if _NUMERAL.fullmatch(text):
        number = Decimal(text)
        # Fractions keep the digits that survive float32.
        return int(number) if number == int(number) else float(f"{number:.6g}")
    if found := _INTERVAL.fullmatch(text):
        return found[1], meaning(found[2]), meaning(found[3]), found[4]
    if found := _BYTES.fullmatch(text):
        return meaning(found[1])
    if found := _DATE.fullmatch(text):
        return found[1] if found[2] == "00:00:00" else f"{found[1]} {found[2]}"
    return _FLAGS.get(text, text)


def as_number(cell: Any) -> float:
    """A cell of a column that is known to hold numbers."""
    if isinstance(cell, str | bytes) and (text := cell.strip().lower()) in _MISSING | _FLAGS.keys():
        return _FLAGS.get(str(text), np.nan)
    return np.nan if cell is None else float(cell)
