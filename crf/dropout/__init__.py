"""Deterministic dropout: drop the connections whose two units separate the classes least.

This package needs only NumPy. The adapters, `crf.dropout.torch`, `crf.dropout.lightning` and
`crf.dropout.keras`, import their framework when you import them.
"""

from ._importances import connection_importances
from ._mask import dropout_mask

__all__ = ["connection_importances", "dropout_mask"]
