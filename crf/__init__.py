"""Composite random forests: trees that split on pairs of features, and tell which pairs matter."""

from . import dropout
from ._classifier import PAPER, CompositeRandomForestClassifier
from ._regressor import CompositeRandomForestRegressor
from ._selector import PairSelector

__all__ = [
    "PAPER",
    "CompositeRandomForestClassifier",
    "CompositeRandomForestRegressor",
    "PairSelector",
    "dropout",
]
__version__ = "0.5.0"

# Stored estimators name these paths, which leaves the private modules free to move.
CompositeRandomForestClassifier.__module__ = __name__
CompositeRandomForestRegressor.__module__ = __name__
PairSelector.__module__ = __name__
