"""Prints Cleave's latency in int8 and bf16 beside that of ONNX Runtime and OpenVINO.

For int8, each model is quantised from the same photos by `cleave quantize`, and by ONNX Runtime's
quantiser with weights of 8 bits and of 7, which it advises for a CPU without VNNI. Every engine
runs every file and gets its best time. An engine is timed on a file only if its outputs stay about
as near the float model's as those of the file's own nodes, run one by one in float.
"""

import argparse
import logging
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime
from onnxruntime import quantization
from PIL import Image

from binding import Array, Model, Session, command_json
from reference import open_reference
from timing import interleaved_medians

# Without its telemetry package, OpenVINO reports to nobody.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

CALIBRATION_PHOTOS, CHECKED_PHOTOS, SIDE = 32, 4, 224
# Errors are of the outputs' length. Each rounding that falls the other way changes later ones.
INT8_ERROR_RATIO, MOST_BF16_ERROR = 1.5, 0.1


@dataclass
class Entrant:
    engine: str
    run: Callable[[Array], Array]
    bind: Callable[[Array], Callable[[], object]]


def photo_tensor(path: Path) -> Array:
    pixels = np.asarray(Image.open(path).convert("RGB").resize((SIDE, SIDE))) / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)


def cleave(path: Path, threads: int, precision: str = "fp32") -> Entrant:
    session = Session(Model(path, precision=precision), threads)
    return Entrant(
        "Cleave", lambda x: session.run({"input": x})[0], lambda x: session.bind({"input": x})
    )


def onnx_runtime(
    path: Path, threads: int, mode: Literal["default", "precise", "literal"] = "default"
) -> Entrant:
    """Without VNNI its default int8 kernels saturate, and its "precise" ones do not."""
    options = onnxruntime.SessionOptions()
    if mode == "precise":
        options.add_session_config_entry("session.x64quantprecision", "1")
    elif mode == "literal":
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = open_reference(path, threads, options)

    def run(x: Array) -> Array:
        return np.asarray(session.run(None, {"input": x})[0])

    return Entrant("ONNX Runtime", run, lambda x: lambda: run(x))


def open_vino(path: Path, threads: int, precision: str) -> Entrant:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()

    def bind(x: Array) -> Callable[[], object]:
        request.set_input_tensor(openvino.Tensor(x))
        return lambda: request.infer(share_outputs=True)

    return Entrant("OpenVINO", lambda x: np.array(request.infer(x)[0]), bind)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, photos: list[Array]) -> None:
        self.inputs: Iterator[dict[str, Array]] = ({"input": photo} for photo in photos)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def quantised_files(path: Path, photos: list[Array], folder: Path) -> list[Path]:
    theirs = {bits: folder / f"{path.stem}_ort{bits}.onnx" for bits in (8, 7)}
    ours = folder / f"{path.stem}_cleave.onnx"
    examples = folder / "examples"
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
    command_json("quantize", path, "--data", examples, "--output", ours)
    return [*theirs.values(), ours]


def error_of(entrant: Entrant, photos: list[Array], expected: Array) -> float:
    outputs = np.stack([entrant.run(photo) for photo in photos])
    return float(np.linalg.norm(outputs - expected) / np.linalg.norm(expected))


def right_ones(
    entrants: list[Entrant], path: Path, photos: list[Array], expected: Array, most: float
) -> list[Entrant]:
    kept = []
    for entrant in entrants:
        error = error_of(entrant, photos, expected)
        if error <= most:
            kept.append(entrant)
        elif entrant.engine == "Cleave":
            raise SystemExit(f"Cleave is off by {error:.3f} on {path}")
        else:
            print(f"(Not timed: {entrant.engine} on {path.name}, off by {error:.2f} > {most:.2f})")
    return kept


def compare(path: Path, photos: list[Array], arguments: argparse.Namespace) -> dict[str, float]:
    threads, checked = arguments.threads, photos[:CHECKED_PHOTOS]
    float_model = onnx_runtime(path, threads)
    expected = np.stack([float_model.run(photo) for photo in checked])
    entrants = []
    if arguments.precision == "bf16":
        both = [cleave(path, threads, "bf16"), open_vino(path, threads, "bf16")]
        entrants = right_ones(both, path, checked, expected, MOST_BF16_ERROR)
    else:
        for file in quantised_files(path, photos, arguments.folder):
            literal = onnx_runtime(file, threads, "literal")
            most = INT8_ERROR_RATIO * error_of(literal, checked, expected)
            everyone = [
                cleave(file, threads),
                onnx_runtime(file, threads),
                onnx_runtime(file, threads, "precise"),
                *(open_vino(file, threads, p) for p in ("f32", "bf16")),
            ]
            entrants += right_ones(everyone, file, checked, expected, most)
    for entrant in (cleave(path, threads), float_model):
        entrants.append(replace(entrant, engine=f"{entrant.engine} fp32"))
    times = interleaved_medians([e.bind(photos[0]) for e in entrants], arguments.rounds)
    best: dict[str, float] = {}
    for entrant, time in zip(entrants, times, strict=True):
        best[entrant.engine] = min(time, best.get(entrant.engine, np.inf))
    if arguments.verbose:
        print([f"{e.engine} {time:.2f}" for e, time in zip(entrants, times, strict=True)])
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precision", choices=["int8", "bf16"])
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("models", type=Path, nargs="+", help="classifiers of 224x224 images")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--folder", type=Path, default=Path("build/quantised"))
    parser.add_argument("--verbose", action="store_true", help="print the time on each file")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    photos = [photo_tensor(p) for p in sorted(arguments.photos.glob("*.jpg"))[:CALIBRATION_PHOTOS]]
    peers = ["OpenVINO"] if arguments.precision == "bf16" else ["ONNX Runtime", "OpenVINO"]
    print(f"Median ms. ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__}.\n")
    engines = ["Cleave", *peers, "Cleave fp32", "ONNX Runtime fp32"]
    titles = [*engines, "over the best peer"]
    print(f"| model | {' | '.join(titles)} |\n| --- |{' ---: |' * len(titles)}")
    leads = []
    for path in arguments.models:
        times = compare(path, photos, arguments)
        leads.append(min(times.get(peer, np.inf) for peer in peers) / times["Cleave"])
        cells = [f"{times[engine]:.2f}" if engine in times else "wrong" for engine in engines]
        cells.append(f"{leads[-1]:.2f}x")
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean over the best peer: {statistics.geometric_mean(leads):.2f}x")


if __name__ == "__main__":
    main()
