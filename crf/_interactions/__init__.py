"""The interaction test, which both the forest and `crf.inspection` use."""

from .scan import Interactions, scan_pairs

__all__ = ["Interactions", "scan_pairs"]
