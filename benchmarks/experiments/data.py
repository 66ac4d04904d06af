"""The data sets by name, with our seeded reconstructions of the noisy MNIST variants."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from sklearn.datasets import load_sample_images
from sklearn.preprocessing import scale

from .. import tables
from . import files
from .files import Split

# Reconstructions: whether digits are rotated, and their background.
VARIANTS = {
    "mnist-random*": (False, "random"),
    "mnist-image*": (False, "image"),
    "mnist-rotated*": (True, None),
    "mnist-rotated-image*": (True, "image"),
}
PUBLISHED = {
    "fashion-mnist": files.idx,
    "mnist-random": files.amat,
    "mnist-image": files.amat,
    "mnist-rotated": files.amat,
    "mnist-rotated-image": files.amat,
    "cifar-10": files.cifar10,
    "svhn": files.svhn,
    "grozi-120": files.image_folder,
    "grocery-products": files.image_folder,
}
TABULAR = ["satellite", "letter"]
VARIANT_ROWS = 12_000


def source(data_dirs: tuple[Path, ...], name: str) -> Path | None:
    """The file or folder that a data set needs, in the first of the folders that has it."""
    if name == "interference":
        return data_dirs[0]
    wanted = name if name in PUBLISHED else "tabular" if name in TABULAR else "mnist.npz"
    return next((folder / wanted for folder in data_dirs if (folder / wanted).exists()), None)


def reconstruct(images: Any, rotated: bool, background: str | None, seed: int) -> Any:
    """Turn digits by any angle; then keep, per pixel, the brighter of digit and background."""
    rng = np.random.default_rng(seed)
    if rotated:
        turned = [
            ndimage.rotate(image[0], rng.uniform(0, 360), reshape=False, order=1)
            for image in images
        ]
        images = np.array(turned)[:, None]
    if background == "random":
        images = np.maximum(images, rng.random(images.shape, np.float32))
    elif background == "image":
        images = np.maximum(images, _patches(len(images), rng)[:, None])
    return images


def _patches(count: int, rng: np.random.Generator) -> Any:
    """Patches that are not flat, from the two photographs that scikit-learn ships."""
    photos = np.mean(load_sample_images().images, axis=3, dtype=np.float32) / 255
    windows = np.lib.stride_tricks.sliding_window_view(photos, (28, 28), axis=(1, 2))
    patches = np.empty((0, 28, 28), np.float32)
    while len(patches) < count:
        drawn = windows[tuple(rng.integers(size, size=count) for size in windows.shape[:3])]
        patches = np.concatenate([patches, drawn[drawn.std(axis=(1, 2)) > 0.08]])
    return patches[:count]


def interference(part: str) -> Split:
    """A table made for pairs: 20 signals under loud interference, 20 reference channels that
    hold only that interference, and 160 columns of noise. A reference is useless by itself."""
    means = 0.7 * np.random.default_rng(0).normal(size=(10, 20))
    rng = np.random.default_rng(1 + (part == "test"))
    y = rng.integers(10, size=VARIANT_ROWS)
    X = rng.normal(size=(len(y), 200))
    X[:, :40] += 2 * np.tile(rng.normal(size=(len(y), 10)), 4)
    X[:, :20] += means[y]
    return torch.tensor(X).float(), torch.tensor(y)


@lru_cache(maxsize=12)
def load(path: Path, name: str, part: str, size: int | None) -> Split:
    """The "train" or "test" part as tensors, with images resized to `size`."""
    if name == "interference":
        return interference(part)
    if name in TABULAR:
        X, y = tables.numeric(path.parent, name)
        rows = slice(None, len(y) * 3 // 4) if part == "train" else slice(len(y) * 3 // 4, None)
        return torch.tensor(scale(X)[rows]).float(), torch.tensor(y[rows])
    images, labels = PUBLISHED.get(name, files.mnist)(path, part)
    if name in VARIANTS:
        images, labels = images[:VARIANT_ROWS], labels[:VARIANT_ROWS]
        images = reconstruct(images, *VARIANTS[name], seed=int(part == "test"))
    tensor = torch.tensor(images)
    if size and tensor.shape[-1] != size:
        tensor = torch.nn.functional.interpolate(tensor, size, mode="bilinear", antialias=True)
    return tensor, torch.tensor(labels)
