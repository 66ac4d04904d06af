"""Composite random forests: trees that split on pairs of features, and tell which pairs matter."""

from . import dropout
from ._classifier import PAPER, CompositeRandomForestClassifier

__all__ = ["PAPER", "CompositeRandomForestClassifier", "dropout"]
__version__ = "0.1.0"

# Stored forests name this path, which leaves the private modules free to move.
CompositeRandomForestClassifier.__module__ = __name__
