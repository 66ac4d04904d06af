"""Which pairs matter, which interact, and how sure we are: tables, pictures and text.

Tables need pandas (the ``inspection`` extra), and pictures matplotlib (the ``plot`` extra).
"""

from ._bars import TopPairsDisplay
from ._contrast_display import PairContrastDisplay
from ._contrasts import pair_contrasts
from ._effect import pair_effect
from ._effect_display import PairEffectDisplay
from ._explain import explain
from ._explanation import Explanation
from ._heatmap import PairHeatmapDisplay
from ._history import DropoutHistoryDisplay
from ._plane import PairPlaneDisplay
from ._ranking import rank_pairs
from ._scores import interaction_scores
from ._text import export_text

__all__ = [
    "DropoutHistoryDisplay",
    "Explanation",
    "PairContrastDisplay",
    "PairEffectDisplay",
    "PairHeatmapDisplay",
    "PairPlaneDisplay",
    "TopPairsDisplay",
    "explain",
    "export_text",
    "interaction_scores",
    "pair_contrasts",
    "pair_effect",
    "rank_pairs",
]
