"""Checks that every image under a folder decodes to the pixels that Pillow gives."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageOps

from binding import Array, Model, Session

PIXELS = """<ir_version: 10, opset_import: ["" : 20]>
pixels (uint8[1, H, W, 3] x) => (uint8[1, H, W, 3] y) { y = Identity(x) }"""


def as_pillow_decodes(path: Path) -> Array:
    """Pillow scales 16-bit colour as it reads it, but 16-bit gray only when asked to."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = image.point(lambda sample: sample / 256)
    return np.asarray(image.convert("RGB"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.rglob("*.[jp][pn]g"))
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(onnx.parser.parse_model(PIXELS), file.name)
        session = Session(Model(Path(file.name), "{}"))
    differing = [
        str(path)
        for path in paths
        if not np.array_equal(session.run_image(path.read_bytes())[0][0], as_pillow_decodes(path))
    ]
    print(f"{len(paths) - len(differing)} of {len(paths)} are the same.", *differing, sep="\n")
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
