"""Deterministic dropout for PyTorch."""

from ..._extras import needs_extra

with needs_extra("torch"):
    from ._controller import DeterministicDropout
    from ._layers import MaskedConv1d, MaskedConv2d, MaskedConv3d, MaskedLinear

__all__ = ["DeterministicDropout", "MaskedConv1d", "MaskedConv2d", "MaskedConv3d", "MaskedLinear"]

# Pickled models name these paths, which leaves the private modules free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
