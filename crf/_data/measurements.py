"""Notice numbers and dates that arrive as text.

As categories they would lose their order, and where each value occurs once, the whole column.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .._warnings import warn
from .cells import meaning, spelling
from .table import Text

_MOST_CATEGORIES = 10  # so few values lose little as categories
_MOST = 0.8  # of the values must fit a pattern; the rest may be notes such as "?"
_SAMPLE = 500  # values that are looked at; more cost time for each text column

_PLAIN = re.compile(r"[-+]?[$€£]?(\d[\d,]*+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?")
_DIGITS = r"\d(?:[\d.,'\u2019\s]*\d)?"
# "12 kg" and "USD 1.50" are amounts, but "A12" and "12B3" are codes.
_AMOUNT = re.compile(
    rf"[\W_]*{_DIGITS}(\W*|\s[^\W\d]\D*[23]?|[a-z/]{{2,5}}[23]?)|\D*\d[\d,]*[.,]\d+\D*"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATES = [
    r"\d{1,4}(?P<mark>[-/.]) ?\d\d?(?P=mark) ?\d{2,4}",  # 2021-03-01, 1.3.21
    r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}(?=[t _]\d)",  # 2021/3/1, 20210301T...
    r"(19|20)\d\d([^\d.,]{1,2}\d\d?){1,2}\D?",  # 2021_03_01, 2021M03, 2021-W09-1
    rf"({_DAY}\W{{0,2}}|\d{{4}}\W)?{_MONTH}\W*\d+(st|nd|rd|th)?",  # 1 Mar 2021, March 1st
    rf"{_DAY}\W?{_MONTH}",  # 1-Mar
]
_DURATION = re.compile(r"-?\d+ days?.*|\d+:\d\d:[\d.]+")
_TIME_OF_DAY = re.compile(r"\d+:\d\d(:[\d.]+)?( ?[ap]m)?", re.IGNORECASE)
_TIMES = [
    # A date may have a weekday or a time beside it.
    rf"'?([a-z]+,? |\d+:[\d:]+ )?({'|'.join(_DATES)})([ t,:/_-].*)?",
    r"\d{4}[-/][01]\d|[01]?\d[-/](19|20)\d\d|\d{4}\W?[qw]\d\d?|q\d\W\d{4}",  # longer periods
    _DURATION.pattern,
    _TIME_OF_DAY.pattern,
]
_TIME = re.compile("|".join(_TIMES), re.IGNORECASE)


def check_text(text: Text, name: str | int, declared: bool) -> None:
    """Refuse or warn if a training column holds measurements. `declared`: its dtype is category."""
    if len(text.values) <= _MOST_CATEGORIES:
        return
    sample = text.values[:: -(-len(text.values) // _SAMPLE)]
    spelt = [str(spelling(value)).strip() for value in sample if meaning(spelling(value))]
    if len(spelt) <= _MOST_CATEGORIES:
        return
    is_lost = np.sum(np.bincount(text.codes) == 1) > len(text.codes) / 2
    typed = not any(isinstance(value, str) for value in sample)
    if all(map(str.isdigit, spelt)) and not (typed and is_lost):
        are_codes = len(text.values) == len(text.codes) or min(map(len, spelt)) >= 5
        if declared or are_codes or any(len(each) > 1 and each[0] == "0" for each in spelt):
            return
    elif declared and not (is_lost or typed):
        return
    if _most(_TIME.fullmatch, spelt):
        call = "to_datetime"
        if _most(_DURATION.fullmatch, spelt):
            call = "to_timedelta"
        elif _most(_TIME_OF_DAY.fullmatch, spelt):
            call = "to_datetime, and keep its dt.time"
        problem, cure = "dates or times as text", f"Parse it with pandas.{call}"
    elif _most(lambda value: _PLAIN.fullmatch(value) or _AMOUNT.fullmatch(value), spelt):
        problem = f"numbers as {'categories' if typed else 'text'}"
        cure = "Make it numbers in one unit, with the help of pandas.to_numeric"
    else:
        return
    message = (
        f"Column {name!r} holds {problem}, such as {spelt[0]!r}, and categories have no order. "
        f"{cure}. If its values are codes, list it in categorical_features."
    )
    if not declared and _most(_PLAIN.fullmatch, spelt):
        raise ValueError(message)
    warn(message)


def _most(fits: Callable[[str], Any], values: list[str]) -> bool:
    return sum(bool(fits(value)) for value in values) >= _MOST * len(values)
