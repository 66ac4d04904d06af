"""Notice numbers and dates that arrive as text, and give the conversion that fits them.

As categories they would lose their order, and where each value occurs once, the whole column.
"""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from .cells import meaning, spelling
from .table import Text

_MOST_CATEGORIES = 10  # so few values lose little as categories
_MOST = 0.8  # of the values must fit a pattern; the rest may be notes such as "?"
_SAMPLE = 500

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_REFUSED = re.compile(r"[-+]?[$€£]?(\d[\d,]*+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?")
_DIGITS = r"\d(?:[\d.,'\u2019\s]*\d)?"
_DECORATED = re.compile(rf"(\D*?)([.,]?{_DIGITS})(\D*|\s?[a-zA-Z/]+[23])")
_SIGNS = r"[-\u2212(]"
# The digits of a number, for each decimal mark.
_STYLES = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,'\u2019\s]\d\d)*([,'\u2019\s]\d{3})+)(\.\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.'\u2019\s]\d{3})+)(,\d+)?"),
}
_DAYS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *(day.replace("%b", month) for month in ("%b", "%B") for day in ("%d %b %Y", "%b %d, %Y")),
    *("%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d %Y", "%a, %d %b %Y"),
    *("%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y", "%b-%Y"),
]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
_TIME_FORMATS = [*_DAYS, *_CLOCKS, *(f"{day} {clock}" for day in _DAYS for clock in _CLOCKS)]
_MAY_BE_TIME = re.compile(r"\d[-/.:]\d|\d\d.*[A-Za-z]{3}.*\d\d|^[A-Za-z]{3,9}[- ]\d{2}")
_DURATION = re.compile(r"-?\d+ days?( \+?\d\d:\d\d:\d\d(\.\d+)?)?|\d+:\d\d:\d\d(\.\d+)?")


def check_text(text: Text, name: str | int, column: int, declared: bool) -> None:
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
    # By position for an array, whose columns have no names.
    source = f"X[{name!r}]" if name != f"x{column}" else f"pandas.DataFrame(X).iloc[:, {column}]"
    source += ".astype(str).str.strip()"
    if advice := _time_advice(spelt, source):
        problem = f"dates or times as text, such as {spelt[0]!r}"
    elif advice := _number_advice(spelt, source):
        problem = f"numbers as {'categories' if typed else 'text'}, such as {spelt[0]!r}"
    else:
        return
    message = (
        f"Column {name!r} holds {problem}, and categories have no order. {advice} If its values "
        "are codes, list it in categorical_features."
    )
    if not declared and _most(_REFUSED.fullmatch, spelt):
        raise ValueError(message)
    warnings.warn(message, UserWarning, stacklevel=7)


def _most(fits: Callable[[str], Any], values: list[str]) -> bool:
    return sum(bool(fits(value)) for value in values) >= _MOST * len(values)


def _number_advice(values: list[str], source: str) -> str | None:
    parts = [found.groups() for value in values if (found := _DECORATED.fullmatch(value))]
    plain = [value for value in values if _PLAIN.fullmatch(value)]
    notes = [value for value in values if not re.search(r"\d", value)]
    blanked = f" That makes {notes[0]!r} a missing cell." if notes else ""
    if len(plain) >= _MOST * len(values) and len(plain) + len(notes) == len(values):
        return f"Convert it with `pandas.to_numeric({source}, errors='coerce')`.{blanked}"

    fitting = {mark: [p for p in parts if _STYLES[mark].fullmatch(p[1])] for mark in _STYLES}
    mark = max(fitting, key=lambda each: len(fitting[each]))
    numbers = fitting[mark]
    if max(len(numbers), len(plain)) < _MOST * len(values):
        return None
    units = Counter(re.sub(rf"{_SIGNS}|[\s+)]", "", before + after) for before, _, after in numbers)
    fractions = any(mark in digits for _, digits, _ in numbers)
    # "A12" and "12B" are codes; "USD 1.50" and "12 kg" are amounts.
    lettered = any(re.search(r"[^\W\d]", before) for before, _, _ in numbers)
    joined = len(units) > 2 and any(after[:1].isalpha() for _, _, after in numbers)
    if (lettered or joined) and not fractions:
        return None
    if len(units.keys() - {""}) > 1 or len(numbers) + len(notes) < len(values):
        return "Its cells differ in unit or notation, so bring them to one and make them numbers."
    digits = f"{source}.str.extract(r'([.,]?[0-9](?:[^a-zA-Z]*[0-9])?)')[0]"
    digits += f".str.replace('[^0-9{mark}]', '', regex=True)" + ".str.replace(',', '.')" * (
        mark == ","
    )
    # The sign is sought even if this sample has none.
    sign = f"(1 - 2 * {source}.str.contains('^[^0-9]*[-\u2212(]|-$', na=False))"
    example = max(numbers, key=lambda each: len(each[1]))[1]
    read = re.sub(f"[^0-9{mark}]", "", example).replace(",", ".")
    return (
        f"Convert it with `pandas.to_numeric({digits}) * {sign}`, which reads {example!r} as "
        f"{read}.{blanked}"
    )


def _time_advice(values: list[str], source: str) -> str | None:
    if _most(_DURATION.fullmatch, values):
        seconds = f"pandas.to_timedelta({source}, errors='coerce').dt.total_seconds()"
        return f"Convert it to seconds with `{seconds}`."
    if not _most(_MAY_BE_TIME.search, values) or _most(_PLAIN.fullmatch, values):
        return None
    counts = {
        form: sum(_is_time(value, form) for value in values)
        for form in ["ISO8601", *_TIME_FORMATS]
        if any(_is_time(value, form) for value in values[:3])
    }
    best = [form for form in counts if counts[form] == max(counts.values())]
    if not best or counts[best[0]] < _MOST * len(values):
        return None
    if counts[best[0]] < sum(bool(re.search(r"\d", value)) for value in values):
        return "Its cells differ in format, so bring them to one and make them numbers."
    ways = [
        f"`(pandas.to_datetime({source}, format={form!r}, utc=True, errors='coerce') - "
        "pandas.Timestamp(0, tz='UTC')).dt.total_seconds()`"
        for form in best
    ]
    if len(best) > 1 and best[0][:2] == "%d" and best[1][:2] == "%m":
        return f"Convert it to seconds with {ways[0]} if the day comes first, or else {ways[1]}."
    return f"Convert it to seconds with {ways[0]}."


def _is_time(value: str, form: str) -> bool:
    try:
        datetime.fromisoformat(value) if form == "ISO8601" else datetime.strptime(value, form)
    except ValueError:
        return False
    return True
