"""Prints Cleave's latency in int8 and bf16 beside that of the peers that read such ONNX files.

For int8, each model is quantised from the same photos by `cleave quantize --narrow-weights`, and
by ONNX Runtime's quantiser with weights of 8 bits and of 7, which it advises for a CPU without
VNNI. Every engine runs every file and gets its best time.

An engine is timed on a file only if its output stays about as near the float model's as that of
the file's own nodes, run one by one in float.
"""

import argparse
import logging
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnxruntime import quantization
from PIL import Image

from binding import BUILD, Array, command_json
from race import Entry, best_of, print_head, print_row, race, start
from reference import open_reference, seeded_picture

FOLDER = BUILD / "quantised"
CALIBRATION_PHOTOS, SIDE = 16, 224
# Errors are of the output's length. Each rounding that falls the other way changes later ones.
INT8_ERROR_RATIO, MOST_BF16_ERROR = 2, 0.1
PEERS = {"int8": ["ONNX Runtime", "OpenVINO", "DeepSparse"], "bf16": ["OpenVINO", "ncnn"]}


def photo_tensor(path: Path) -> Array:
    pixels = np.asarray(Image.open(path).convert("RGB").resize((SIDE, SIDE))) / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, photos: list[Array]) -> None:
        self.inputs: Iterator[dict[str, Array]] = ({"input": photo} for photo in photos)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def quantised_files(path: Path, photos: list[Array]) -> list[Path]:
    theirs = {bits: FOLDER / f"{path.stem}_ort{bits}.onnx" for bits in (8, 7)}
    ours = FOLDER / f"{path.stem}_cleave.onnx"
    examples = FOLDER / "examples"
    examples.mkdir(parents=True, exist_ok=True)
    for index, photo in enumerate(photos):
        np.save(examples / f"{index}.npy", photo)
    for bits, file in theirs.items():
        if not file.exists():
            quantization.quantize_static(
                path,
                file,
                Calibration(photos),
                per_channel=True,
                reduce_range=bits == 7,
                activation_type=quantization.QuantType.QUInt8,
            )
    command_json("quantize", path, "--data", examples, "--narrow-weights", "--output", ours)
    return [*theirs.values(), ours]


def compare(path: Path, photos: list[Array], arguments: argparse.Namespace) -> dict[str, float]:
    inputs = {"input": photos[0]}
    (expected,) = open_reference(path).run(None, inputs)

    def error_of(outputs: list[Array]) -> float:
        return float(np.linalg.norm(outputs[0] - expected) / np.linalg.norm(expected))

    def check(entry: Entry, outputs: list[Array]) -> str | None:
        error = error_of(outputs)
        return None if error <= most[entry.path] else f"is off by {error:.2f}"

    most, engines = {path: MOST_BF16_ERROR}, ["Cleave", *PEERS[arguments.precision]]
    entries = [Entry(engine, path, remark="fp32") for engine in ("Cleave", "ONNX Runtime")]
    if arguments.precision == "bf16":
        entries += [Entry(engine, path, "bf16") for engine in engines]
    for file in quantised_files(path, photos) if arguments.precision == "int8" else []:
        with start(Entry("ONNX Runtime", file, "literal"), inputs, 1) as literal:
            most[file] = INT8_ERROR_RATIO * error_of(literal.run(inputs))
        entries += [Entry(engine, file) for engine in engines]
        if file.stem.endswith("ort8"):
            entries.append(Entry("ONNX Runtime", file, "precise"))
    return race(entries, inputs, check, arguments.threads, arguments.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precision", choices=list(PEERS))
    parser.add_argument("models", type=Path, nargs="+", help="classifiers of 224x224 images")
    parser.add_argument("--photos", type=Path, help="JPEG files, in the place of seeded pictures")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    photos = list(map(seeded_picture, range(CALIBRATION_PHOTOS)))
    if arguments.photos:
        photos = list(map(photo_tensor, sorted(arguments.photos.glob("*.jpg"))[: len(photos)]))
    peers = PEERS[arguments.precision]
    labels = ["Cleave", *peers, "Cleave fp32", "ONNX Runtime fp32"]
    print_head([f"threads: {arguments.threads}", *labels, "over the best", f"over {labels[-1]}"])
    leads = []
    for path in arguments.models:
        times = compare(path, photos, arguments)
        leads.append(
            [time / times["Cleave"] for time in (best_of(times, peers), times[labels[-1]])]
        )
        print_row(path.stem, times, labels, leads[-1])
    means = map(statistics.geometric_mean, zip(*leads, strict=True))
    print_row("geometric mean", {}, labels, means)


if __name__ == "__main__":
    main()
