"""Prints the time from a JPEG file to a classifier's result, beside Pillow and ONNX Runtime."""

import argparse
import io
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from binding import Array, Model, Session
from race import print_head, print_row
from reference import open_reference, worst_error
from scoring import prepare, read_model, recipe_of
from timing import interleaved_medians

LABELS = ["Cleave", "Pillow and ONNX Runtime"]


def compare(path: Path, files: list[bytes], threads: int, rounds: int) -> list[float]:
    ours, theirs = Session(Model(path), threads), open_reference(path, threads)
    recipe = recipe_of(read_model(path))

    def with_pillow(file: bytes) -> list[Array]:
        image = Image.open(io.BytesIO(file))
        pixels = prepare(image if image.mode == "RGB" else image.convert("RGB"), recipe)
        return list(theirs.run(None, {"input": np.ascontiguousarray(pixels)}))

    def in_turn(run: Callable[[bytes], object]) -> Callable[[], object]:
        endless = itertools.cycle(files)
        return lambda: run(next(endless))

    if (error := worst_error(ours.run_image(files[0]), with_pillow(files[0]))) > 1e-3:
        raise SystemExit(f"{path} differs by {error:.1e}")
    return interleaved_medians([in_turn(ours.run_image), in_turn(with_pillow)], rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    files = [path.read_bytes() for path in sorted(arguments.photos.glob("*.jpg"))]
    print_head(["model, threads", *LABELS, "speed-up"])
    for path, threads in itertools.product(arguments.models, arguments.threads):
        times = compare(path, files, threads, arguments.rounds)
        by_label = dict(zip(LABELS, times, strict=True))
        print_row(f"{path.stem}, {threads}", by_label, LABELS, [times[1] / times[0]])


if __name__ == "__main__":
    main()
