"""Fashion-MNIST, as Debian's dataset-fashion-mnist installs it."""

import gzip
from pathlib import Path

import numpy as np

from binding import Array

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
CLASSES = 10


def read_images_and_labels(part: str) -> tuple[Array, Array]:
    """`part` is "train" or "t10k". The images are bytes, N x 28 x 28."""
    if not FOLDER.exists():
        raise SystemExit("Fashion-MNIST is missing: sudo apt-get install dataset-fashion-mnist")
    images = gzip.decompress((FOLDER / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FOLDER / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, SIDE, SIDE),
        np.frombuffer(labels, np.uint8, offset=8).astype(np.int64),
    )
