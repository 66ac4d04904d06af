"""Copy a model with masked layers in place of plain ones, and back."""

from __future__ import annotations

from collections.abc import Mapping
from tempfile import TemporaryDirectory
from typing import Any

import keras

from ._layers import MASKED, Masked, find_layers, named_layers, objection, to_numpy


def add_masks(model: keras.Model, layers: Any = None) -> keras.Model:
    """Copy a model, with layers that can be masked.

    Parameters
    ----------
    model : keras.Model
        A built Sequential or Functional model. It is not changed.
    layers : list of str or keras.Layer, default=None
        The `Dense` and `Conv` layers to convert. None converts every `Dense` layer, and leaves
        it to the callback's recipe which of them to mask.

    Returns
    -------
    keras.Model
        A copy with the same weights, not yet compiled.
    """
    if layers is None:
        layers = [
            layer for layer in named_layers(model).values() if isinstance(layer, keras.layers.Dense)
        ]
    chosen = find_layers(model, layers)
    if not chosen:
        raise ValueError("There is no layer to convert. Choose some with layers=.")
    for name, layer in chosen.items():
        if reason := objection(layer):
            raise ValueError(f"Layer {name!r} ({type(layer).__name__}) cannot be masked: {reason}.")
    return _rebuild(
        model, {layer: MASKED.get(type(layer), type(layer)) for layer in chosen.values()}
    )


def remove_masks(model: keras.Model) -> keras.Model:
    """Copy a model with plain layers, so that it loads without this library.

    Parameters
    ----------
    model : keras.Model
        A built Sequential or Functional model. It is not changed.

    Returns
    -------
    keras.Model
        A copy that predicts the same, not yet compiled.
    """
    plain = {masked: plain for plain, masked in MASKED.items()}
    layers = named_layers(model).values()
    return _rebuild(model, {layer: plain[type(layer)] for layer in layers if type(layer) in plain})


def _rebuild(model: keras.Model, classes: Mapping[Any, Any]) -> keras.Model:
    if not isinstance(model, keras.Sequential | keras.Function) or not model.built:
        raise ValueError(
            "Only a built Sequential or Functional model can be converted. In a subclassed "
            "model, use MaskedDense directly."
        )
    # Layers with variables are rebuilt: on JAX, training a copy would delete shared arrays.
    copies: dict[Any, Any] = {}

    def copy(layer: Any) -> Any:
        if not getattr(layer, "variables", None):
            return layer  # which keeps a vocabulary or a lambda as it is
        if layer not in copies:
            config = layer.get_config()
            if isinstance(layer, Masked):
                del config["format_version"]
            if "activation" in config and callable(getattr(layer, "activation", None)):
                config["activation"] = layer.activation  # the user's own has no registered name
            copies[layer] = classes.get(layer, type(layer)).from_config(config)
        return copies[layer]

    rebuilt = keras.models.clone_model(model, clone_function=copy, recursive=True)
    if missed := [layer.name for layer in classes if layer not in copies]:
        raise ValueError(
            f"Layers {missed} are inside a custom layer and cannot be converted. Use MaskedDense "
            "there directly, or choose others with layers=."
        )
    for old, new in copies.items():
        # A masked layer's only child is its mask, which the other side may not have.
        sides = (
            [each] if old in classes else [each, *named_layers(each).values()]
            for each in (old, new)
        )
        for source, target in zip(*sides, strict=True):
            _copy_state(source, target)
        if isinstance(old, Masked) and isinstance(new, Masked):
            _copy_state(old.holder, new.holder)
    return rebuilt


def _copy_state(source: Any, target: Any) -> None:
    """As saving and loading would, since a layer may derive more state from its variables."""
    store: dict[str, Any] = {}
    source.save_own_variables(store)
    target.load_own_variables(
        {k: to_numpy(getattr(v, "value", v)).copy() for k, v in store.items()}
    )
    target.trainable = source.trainable
    for old, new in zip(source.weights, target.weights, strict=False):  # a mask comes last
        new.trainable = old.trainable
    if hasattr(source, "save_assets"):
        with TemporaryDirectory() as folder:
            source.save_assets(folder)
            target.load_assets(folder)
