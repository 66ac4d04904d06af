"""The categories that a text column had in training, and matching later cells to them."""

from __future__ import annotations

import difflib
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._warnings import warn
from .cells import as_number, meaning, spelling
from .table import Text

_FEW_RARE_ROWS = 0.2  # with more in training, unseen categories are no surprise
_FEWEST_UNSEEN_ROWS = 5  # fewer would warn of ordinary new categories


@dataclass
class Levels:
    """The spellings seen at least twice. All others share the code after the last level's."""

    spellings: list[str | None]
    rare_share: float  # of the training rows
    ranks: list[int] = field(default_factory=list)  # if ordered: each level's; -1 for missing

    @classmethod
    def learn(cls, text: Text) -> Levels:
        """Commonest first. Ties go by row, so that names play no part."""
        counts = np.bincount(text.codes)
        first_rows = np.full(len(counts), len(text.codes))
        np.minimum.at(first_rows, text.codes, np.arange(len(text.codes)))
        totals: dict[str | None, int] = {}
        for at in np.argsort(first_rows)[: np.count_nonzero(counts)].tolist():
            spelt = spelling(text.values[at])
            totals[spelt] = totals.get(spelt, 0) + int(counts[at])
        common = sorted((key for key in totals if totals[key] > 1), key=lambda key: -totals[key])
        if not text.is_ordered:
            return cls(common, (len(totals) - len(common)) / len(text.codes))
        # A rare or absent level still has its place between its neighbours.
        ranks = {spelling(value): at for at, value in enumerate(text.values) if value is not None}
        spellings = list(dict.fromkeys([*common, *ranks]))
        return cls(spellings, 0.0, [ranks.get(spelt, -1) for spelt in spellings])

    def __len__(self) -> int:
        return len(self.spellings)

    @cached_property
    def _names(self) -> list[str | None]:
        """A value for every code. Text that holds this very list is already in these codes."""
        return [*self.spellings, "(other)"]

    @cached_property
    def _by_spelling(self) -> dict[str | None, int]:
        return {spelt: code for code, spelt in enumerate(self.spellings)}

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[int]]:
        codes: dict[Hashable, list[int]] = {}
        for code, spelt in enumerate(self.spellings):
            codes.setdefault(meaning(spelt), []).append(code)
        return codes

    def _candidates(self, value: object) -> list[int]:
        """The levels that a cell may stand for."""
        spelt = spelling(value)
        # A number's spelling is not the user's: 1 may have been "1" or "01".
        if (value is None or isinstance(value, str)) and spelt in self._by_spelling:
            return [self._by_spelling[spelt]]
        found = self._by_meaning.get(meaning(spelt), [])
        if len(found) > 1 and isinstance(value, float):  # fractions may differ only past float32
            return [code for code in found if as_number(self.spellings[code]) == value] or found
        return found

    def codes(self, text: Text) -> NDArray[np.intp]:
        if text.values is self._names:
            return text.codes
        return self._decide(text, list(map(self._candidates, text.values)))

    def coded(self, text: Text) -> Text:
        """`text` in these levels' codes, so that no later step has to match it again."""
        return Text(self.codes(text), self._names)

    def _decide(self, text: Text, candidates: list[list[int]]) -> NDArray[np.intp]:
        codes = [
            found[0] if len(found) == 1 else self._by_spelling.get(spelling(value), len(self))
            for value, found in zip(text.values, candidates, strict=True)
        ]
        return np.array(codes, np.intp)[text.codes]

    def match(self, text: Text, name: str | int) -> Text:
        """`text` in these levels' codes, with a warning if it seems to be spelt another way."""
        candidates = list(map(self._candidates, text.values))
        for value, found in zip(text.values, candidates, strict=True):
            if len(found) > 1:
                choices = " or ".join(repr(self.spellings[code]) for code in found[:4])
                _warn(name, f"holds {value!r}, which could be training's {choices}")
                break
        unseen = [
            not found and value is not None
            for value, found in zip(text.values, candidates, strict=True)
        ]
        if any(unseen) and self.rare_share < _FEW_RARE_ROWS:
            self._warn_if_most(np.array(unseen)[text.codes], text, name)
        return Text(self._decide(text, candidates), self._names)

    def _warn_if_most(self, unseen: NDArray[np.bool_], text: Text, name: str | int) -> None:
        n_known = np.count_nonzero(np.array([v is not None for v in text.values])[text.codes])
        if unseen.sum() >= max(_FEWEST_UNSEEN_ROWS, n_known / 2):
            value = text.values[np.bincount(text.codes[unseen]).argmax()]
            known = [spelt for spelt in self.spellings[:200] if spelt is not None]
            like = difflib.get_close_matches(str(value), known, n=3, cutoff=0)
            _warn(
                name,
                f"has unseen categories in {unseen.sum():,} of {len(unseen):,} rows, such as "
                f"{value!r}, where training had {', '.join(map(repr, like))}",
            )


def _warn(name: str | int, problem: str) -> None:
    message = f"Column {name!r} {problem}. Spell its categories as they were in training."
    warn(message)
