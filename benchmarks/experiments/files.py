"""Read published data sets as (images, labels): float32 (rows, channels, height, width) in 0-1."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.io import loadmat

Split = tuple[Any, Any]


def _scaled(images: Any, labels: Any) -> Split:
    return np.asarray(images, np.float32) / 255, np.asarray(labels, np.int64).ravel()


def mnist(path: Path, part: str) -> Split:
    """Keras's mnist.npz."""
    with np.load(path) as file:
        return _scaled(file[f"x_{part}"][:, None], file[f"y_{part}"])


def idx(folder: Path, part: str) -> Split:
    """The four gzipped IDX files of Fashion-MNIST."""
    stem = {"train": "train", "test": "t10k"}[part]
    images = gzip.decompress((folder / f"{stem}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{stem}-labels-idx1-ubyte.gz").read_bytes())
    rows, height, width = np.frombuffer(images, ">i4", 3, offset=4)
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(rows, 1, height, width)
    return _scaled(pixels, np.frombuffer(labels, np.uint8, offset=8))


def amat(folder: Path, part: str) -> Split:
    """A published MNIST variant: text rows of 784 values in 0-1, then the label."""
    (path,) = folder.glob(f"*{part}*.amat")
    rows = np.loadtxt(path, np.float32, ndmin=2)
    return rows[:, :-1].reshape(-1, 1, 28, 28), rows[:, -1].astype(np.int64)


def cifar10(folder: Path, part: str) -> Split:
    """As folders of images."""
    return image_folder(folder, part, size=32)


def svhn(folder: Path, part: str) -> Split:
    """The cropped digits, whose label 10 is the digit 0."""
    file = loadmat(folder / f"{part}_32x32.mat")
    return _scaled(file["X"].transpose(3, 2, 0, 1), file["y"] % 10)


def image_folder(folder: Path, part: str, size: int = 224) -> Split:
    """`folder/{train,test}/CLASS/IMAGE`; classes are numbered by the training folders."""
    classes = sorted(path.name for path in (folder / "train").iterdir() if path.is_dir())
    images, labels = [], []
    for path in sorted((folder / part).glob("*/*")):
        if path.suffix.lower() in Image.registered_extensions():
            with Image.open(path) as image:
                images.append(np.asarray(image.convert("RGB").resize((size, size))))
            labels.append(classes.index(path.parent.name))
    return _scaled(np.transpose(images, (0, 3, 1, 2)), labels)
