"""Deterministic dropout for Keras 3, on any back end."""

from ..._extras import needs_extra

with needs_extra("keras"):
    from ._callback import DeterministicDropout
    from ._convert import add_masks, remove_masks
    from ._layers import MaskedConv1D, MaskedConv2D, MaskedConv3D, MaskedDense

__all__ = [
    "DeterministicDropout",
    "MaskedConv1D",
    "MaskedConv2D",
    "MaskedConv3D",
    "MaskedDense",
    "add_masks",
    "remove_masks",
]

# Saved models name these paths, which leaves the private modules free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
