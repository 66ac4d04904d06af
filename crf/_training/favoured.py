"""The stage that tells the trees which features are useful, and where their effects jump.

1. Among hundreds of columns, even draws seldom pair two useful ones. So half of the features of
   quick lines are drawn by the chance that they matter, as in iterative random forests (Basu et
   al., 2018).
2. Random lines blur a threshold. So the sharp steps of the main effects compete with them.
3. A node's sample would miss a small segment of the rows, and the first splits would scatter it.
   So a step that parts off such a segment comes before any other split.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._additive.backfit import N_FOLDS
from .._additive.model import AdditiveModel
from .._additive.steps import find_steps
from .._core.curves import N_STEPS
from .._data.targets import stable_order
from .._encoding.matrix import Encoding
from .._encoding.pairs import PairSpace
from .._model.favoured import Cuts, Favoured
from .._model.screened import ScreenedPairs
from .additive import MainEffects
from .rows import SEED

# A term with the chi-square s matters with the chance s**2 / (s**2 + this**2). So all clearly
# useful columns count alike, which keeps the trees varied. A lower value favours more noise.
_HALF_SURE = 15
# Of the rows: one of a node's usual sample. A larger segment is found without help, and gains from
# trees that do not part it off.
_SEGMENT_SHARE = 1 / 128
_MOST_SEGMENTS = 4  # each costs every tree a pass over its rows


def favour(
    effects: MainEffects, screened: ScreenedPairs | None, additive: AdditiveModel | None
) -> list[Favoured]:
    """For each fold's validation trees, what the other folds show; and last, what all rows do."""
    data, encoding = effects.data, effects.data.encoding
    steps = find_steps(effects.binned, effects.fit, data.target, data.weights, data.n_jobs)
    # A column is useful if it goes with the target by itself, or given the others.
    strengths = effects.strengths.clip(0)
    strengths[:, effects.kept] = np.maximum(strengths[:, effects.kept], steps.strengths)
    chances = strengths**2 / (strengths**2 + _HALF_SURE**2)
    # So is each column of a pair that interacts.
    for table in screened.tables if screened else []:
        chances[:, table.terms] = 1
    for table in additive.tables if additive else []:
        chances[:, effects.kept[list(table.terms)]] = 1
    by_feature = _by_feature(chances, effects.all_binned.terms.choices(encoding), encoding)
    found, cuts = _cuts(effects, steps.found)

    # The tail of a smooth curve is no segment, and trees that all parted it off would be too alike.
    is_apart = (found["term"] >= len(effects.binned.terms.features)) | (found["is_sharp"] > 0)
    is_apart |= effects.binned.n_values[found["term"]] == 2

    def take(which: NDArray[np.intp]) -> Cuts:
        return Cuts(cuts.features[which], cuts.values[which])

    out = []
    for fold in range(N_FOLDS + 1):
        own = np.flatnonzero(found["fold"] == fold)
        small = own[is_apart[own] & (found["share"][own] < _SEGMENT_SHARE)]
        segments = small[np.argsort(-found["gain"][small], kind="stable")[:_MOST_SEGMENTS]]
        sharp = own[found["is_sharp"][own] > 0]
        out.append(Favoured(by_feature[fold], take(sharp), take(segments)))
    return out


def _by_feature(
    chances: NDArray[np.float64], choices: list[list[int]], encoding: Encoding
) -> NDArray[np.float64]:
    """Share each term's or slot's chance among the encoded features that stand for it."""
    counts = np.array(list(map(len, choices)))
    features = np.array([feature for each in choices for feature in each], np.intp)
    shares = np.repeat(chances / counts.clip(1), counts, axis=-1)
    out = np.zeros((*chances.shape[:-1], len(encoding.sources)))
    np.add.at(out.T, features, shares.T)
    return out


def _cuts(effects: MainEffects, found: NDArray[np.void]) -> tuple[NDArray[np.void], Cuts]:
    """The steps that a tree can cut at, and their cuts. A category needs an indicator."""
    terms, term, code = effects.binned.terms, found["term"], found["code"].astype(np.float64)
    features, values = np.full(len(found), -1, np.int32), np.zeros(len(found), np.float32)
    if (of_curves := term < len(terms.features)).any():
        places = terms.starts[term[of_curves]] + code[of_curves] / N_STEPS
        features[of_curves] = terms.features[term[of_curves]]
        values[of_curves] = np.interp(places, np.arange(len(terms.knots)), terms.knots)
    for at, (each, start) in enumerate(effects.data.encoding.text_features(), len(terms.features)):
        has_indicator = (term == at) & (code < each.n_indicators)
        levels = code[has_indicator].astype(int)
        features[has_indicator], values[has_indicator] = start + levels, each.factors[levels] / 2
    return found[features >= 0], Cuts(features[features >= 0], values[features >= 0])


class FeatureLists:
    """Lists each side's features for quick lines, as often as they should be drawn.

    Half of the turns go evenly to the columns that vary, so that none is ever out of reach.
    """

    def __init__(self, encoding: Encoding, space: PairSpace) -> None:
        choices = encoding.features() or [[slot] for slot in range(len(encoding.order))]
        varies = encoding.scales[:, 0] != 0
        varies |= np.isin(encoding.order, [each.column for each in encoding.categories])
        varies[encoding.missing_slots] = True
        sides = [slice(space.n_left), slice(space.n_left, None)][: 2 - space.one_group]
        self.even = [_by_feature(varies[at] + 1e-9, choices[at], encoding) for at in sides]
        self.is_on_side = [even > 0 for even in self.even]
        # A date of noise would have many ways to fit by luck, so its calendar must earn its turns.
        for even in self.even:
            for calendar, parts in encoding.calendar_features():
                times = np.flatnonzero(encoding.order == calendar.column)
                even[times] *= 1 + len(parts)
                even[parts] = 0
        self.jitter = np.random.default_rng(SEED).random((2, 256 + 4 * len(encoding.sources)))

    def of(self, favoured: Favoured) -> NDArray[np.int32]:
        """Of shape (2, turns). A feature's turns are spread out, so that it seldom meets itself."""
        out, n_turns = np.empty(self.jitter.shape, np.int32), self.jitter.shape[1]
        for side in 0, -1:
            chances = self.even[side] / self.even[side].sum()
            if len(favoured.chances):
                useful = favoured.chances * self.is_on_side[side]
                chances += useful / max(useful.sum(), 1)
            ends = np.round(np.cumsum(chances) * (n_turns / chances.sum())).astype(int)
            counts = ends - np.append(0, ends[:-1])
            features = np.repeat(np.arange(len(counts)), counts)
            earlier = np.arange(n_turns) - (ends - counts)[features]
            out[side] = features[stable_order((earlier + self.jitter[side]) / counts[features])]
        return out
