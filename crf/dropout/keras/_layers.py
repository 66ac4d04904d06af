"""Layers whose kernels are masked in training."""

from __future__ import annotations

from collections import Counter
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from ..._checks import check_version

FORMAT_VERSION = 1
_register = keras.saving.register_keras_serializable(package="crf")


def to_numpy(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a PyTorch loader's batch, on any back end
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name in ("bfloat16", "float16") else array


class _Holder(keras.layers.Layer):
    """Holds the mask: Dense saves only its own variables, but child layers save theirs."""

    def build(self, shape: tuple[int, int]) -> None:
        self.values = self.add_weight(name="mask", shape=shape, initializer="ones", trainable=False)


class Masked(keras.layers.Layer):
    """What the masked layers share."""

    _prunes = False

    def _add_holder(self, format_version: int) -> None:
        check_version(format_version, FORMAT_VERSION, "masked layer")
        if reason := objection(self):
            raise ValueError(f"Layer {self.name!r} cannot be masked: {reason}.")
        self.holder = _Holder(name=f"{self.name}_mask", dtype=self.dtype_policy)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """The mask, of shape (in, out); True keeps."""
        return to_numpy(self.holder.values.value) != 0

    def _active_kernel(self, training: bool | None) -> Any:
        return ops.multiply(self.kernel, self.holder.values) if training else self.kernel

    def _prune(self) -> None:
        """Momentum moves a weight that has no gradient, so this runs before any use of them."""
        if self._prunes:
            self.kernel.assign(to_numpy(self.kernel.value) * self.mask)

    def save_own_variables(self, store: Any) -> None:
        self._prune()
        super().save_own_variables(store)

    def load_own_variables(self, store: Any) -> None:
        if self.built and not len(store.keys()):
            raise ValueError(
                f"The file has no weights for the masked layer {self.name!r}. Keras files them "
                "by class, so load a plain model's weights into it first, and then call add_masks."
            )
        super().load_own_variables(store)

    def enable_lora(self, *_: Any, **__: Any) -> None:
        raise ValueError(
            f"The masked layer {self.name!r} cannot take LoRA. Use remove_masks first."
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"format_version": FORMAT_VERSION}


@_register
class MaskedDense(Masked, keras.layers.Dense):
    """`keras.layers.Dense` whose kernel is masked in training; it takes the same arguments."""

    def __init__(self, *args: Any, format_version: int = FORMAT_VERSION, **kwargs: Any) -> None:
        keras.layers.Dense.__init__(self, *args, **kwargs)
        self._add_holder(format_version)

    def build(self, input_shape: Any) -> None:
        self.holder.build((input_shape[-1], self.units))
        keras.layers.Dense.build(self, input_shape)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        outputs = ops.matmul(inputs, self._active_kernel(training))
        return self.activation(ops.add(outputs, self.bias) if self.use_bias else outputs)


class _MaskedConv(Masked):
    def __init__(self, *args: Any, format_version: int = FORMAT_VERSION, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_holder(format_version)

    def build(self, input_shape: Any) -> None:
        self.holder.build((input_shape[unit_axis(self)], self.filters))
        super().build(input_shape)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        padding = self.padding
        if padding == "causal":
            widths = [[0, 0], [self.dilation_rate[0] * (self.kernel_size[0] - 1), 0], [0, 0]]
            inputs, padding = ops.pad(inputs, widths), "valid"
        kernel = self._active_kernel(training)
        outputs = ops.conv(
            inputs, kernel, self.strides, padding, self.data_format, self.dilation_rate
        )
        if self.use_bias:
            shape = [1] * len(outputs.shape)
            shape[unit_axis(self)] = self.filters
            outputs = ops.add(outputs, ops.reshape(self.bias, shape))
        return self.activation(outputs)


@_register
class MaskedConv1D(_MaskedConv, keras.layers.Conv1D):
    """`keras.layers.Conv1D` that masks pairs of channels in training."""


@_register
class MaskedConv2D(_MaskedConv, keras.layers.Conv2D):
    """`keras.layers.Conv2D` that masks pairs of channels in training."""


@_register
class MaskedConv3D(_MaskedConv, keras.layers.Conv3D):
    """`keras.layers.Conv3D` that masks pairs of channels in training."""


MASKED = {
    keras.layers.Dense: MaskedDense,
    keras.layers.Conv1D: MaskedConv1D,
    keras.layers.Conv2D: MaskedConv2D,
    keras.layers.Conv3D: MaskedConv3D,
}


def unit_axis(layer: Any) -> int:
    return 1 if getattr(layer, "data_format", None) == "channels_first" else -1


def objection(layer: Any) -> str | None:
    if not issubclass(type(layer), tuple(MASKED)):
        return "only Dense, Conv1D, Conv2D and Conv3D are supported"
    if type(layer) not in MASKED and not isinstance(layer, Masked):
        return "it is a subclass, whose own call would be lost"
    if getattr(layer, "groups", 1) != 1:
        return "a grouped convolution does not join every pair of channels"
    if layer.lora_rank or layer.lora_enabled or layer.quantization_mode:
        return "its kernel is quantized or has LoRA"
    if getattr(layer, "padding", None) == "causal" and unit_axis(layer) == 1:
        return "causal padding needs channels_last"
    return None


def named_layers(model: keras.Model) -> dict[str, Any]:
    """Every layer, nested ones too. A repeated name gets "#2", "#3" and so on."""
    seen: Counter[str] = Counter()
    layers = {}
    # Keras has no public way into a custom layer's children.
    for layer in model._flatten_layers(include_self=False):
        seen[layer.name] += 1
        layers[layer.name + (f"#{seen[layer.name]}" if seen[layer.name] > 1 else "")] = layer
    return layers


def find_layers(model: keras.Model, keys: Any) -> dict[str, Any]:
    layers, found = named_layers(model), {}
    for key in [keys] if isinstance(keys, str | keras.layers.Layer) else keys:
        name = next((name for name, layer in layers.items() if layer is key or name == key), None)
        if name is None:
            raise ValueError(f"The model has no layer {key!r}.")
        found[name] = layers[name]
    return found
