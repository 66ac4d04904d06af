"""Turn a fitted forest into a file that runs without this library. It needs the "onnx" extra."""

from .._extras import needs_extra

with needs_extra("onnx"):
    from ._feed import onnx_inputs
    from ._onnx import to_onnx

__all__ = ["onnx_inputs", "to_onnx"]
