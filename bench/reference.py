"""ONNX Runtime as the measure of right and of fast."""

import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

from binding import Array

TOLERANCE = 1e-4


def decompressed(path: Path) -> bytes:
    return subprocess.check_output(["zstd", "--decompress", "--stdout", path])


def open_reference(
    model: Path | bytes, threads: int = 2, options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    if isinstance(model, Path) and model.suffix == ".zst":
        model = decompressed(model)
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference, over the largest expected value. NaN counts as infinitely wrong."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return np.inf
    difference = np.abs(actual.astype(np.float64) - expected).max(initial=0)
    error = float(difference / max(float(np.abs(expected).max(initial=0)), 1e-30))
    return np.inf if np.isnan(error) else error


def seeded_picture(seed: int, side: int = 224) -> Array:
    """Noise with structure at every scale, as photos have."""
    random = np.random.default_rng(seed)
    octaves = [
        np.kron(random.normal(size=(1, 3, cells, cells)), np.ones((side // cells,) * 2))
        for cells in (1, 4, 14, 56, side)
    ]
    return np.asarray(sum(octaves) / 2, np.float32)


def sample_inputs(path: Path, seed: int = 0) -> dict[str, Array]:
    """From NAME.npz beside the model, shifted by the seed; or else a classifier's picture."""
    if not path.with_suffix(".npz").exists():
        return {"input": seeded_picture(seed)}
    saved = np.load(path.with_suffix(".npz"))
    return {
        name: np.roll(array, 3 * seed, int(np.argmax(array.shape))) if array.ndim else array
        for name, array in saved.items()
    }


def worst_error(actual: list[Array], expected: list[Array]) -> float:
    return max(relative_error(*pair) for pair in zip(actual, expected, strict=True))


def tolerance_for(outputs: list[Array]) -> float:
    """A float16 result cannot agree more closely than its own rounding: two of its steps."""
    return max(2**-9 if array.dtype == np.float16 else TOLERANCE for array in outputs)
