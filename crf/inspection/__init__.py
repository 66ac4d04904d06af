"""Which pairs matter, which interact, and how sure we are: tables, pictures and text.

Tables need pandas (the ``inspection`` extra), and pictures matplotlib (the ``plot`` extra).
"""

from ._bars import TopPairsDisplay
from ._heatmap import PairHeatmapDisplay
from ._history import DropoutHistoryDisplay
from ._plane import PairPlaneDisplay
from ._ranking import interaction_scores, rank_pairs
from ._text import export_text

__all__ = [
    "DropoutHistoryDisplay",
    "PairHeatmapDisplay",
    "PairPlaneDisplay",
    "TopPairsDisplay",
    "export_text",
    "interaction_scores",
    "rank_pairs",
]
