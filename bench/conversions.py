"""Turns an ONNX file into each peer's own format, once, with the peer's own converter."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from binding import BUILD
from engines import Arrays, EngineError

FOLDER = BUILD / "peers"
SCRIPTS = Path(sys.prefix, "bin")
FASTEST = ("--optimizePrefer", "2")


def call(folder: Path, *command: object) -> None:
    with (folder / "log.txt").open("w") as log:
        subprocess.run(list(map(str, command)), cwd=folder, stdout=log, stderr=log, check=False)


def write_with_fixed_shapes(source: Path, inputs: Arrays, target: Path) -> None:
    model = onnx.load(source)
    for value in model.graph.input:
        if value.name in inputs:
            dims = value.type.tensor_type.shape.dim
            for dim, size in zip(dims, inputs[value.name].shape, strict=True):
                dim.dim_value = size
    onnx.save(model, target)


def for_ncnn(source: Path, inputs: Arrays) -> Path:
    files = [f"{index}.npy" for index in range(len(inputs))]
    for file, array in zip(files, inputs.values(), strict=True):
        np.save(source.parent / file, array)
    call(source.parent, SCRIPTS / "pnnx", source, "fp16=0", f"input={','.join(files)}")
    return source.with_suffix(".ncnn.param")


def for_mnn(source: Path, _: Arrays, *flags: str) -> Path:
    # Its command would also send a report to its makers.
    script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    target = source.with_suffix(".mnn")
    files = ("--modelFile", source, "--MNNModel", target)
    call(source.parent, sys.executable, "-c", script, "-f", "ONNX", *files, *FASTEST, *flags)
    return target


def for_lite_rt(source: Path, _: Arrays) -> Path:
    call(source.parent, Path(sys.prefix, "onnx2tf/bin/onnx2tf"), "-i", source, "-o", ".", "-n")
    return source.with_name(f"{source.stem}_float32.tflite")


def for_deep_sparse(source: Path, _: Arrays) -> Path:
    """It stopped at opset 17, where a mean's axes are an attribute. ONNX's converter refuses."""
    model, target = onnx.load(source), source.with_stem("older")
    weights = {weight.name: weight for weight in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "ReduceMean" and len(node.input) == 2:
            axes = onnx.numpy_helper.to_array(weights[node.input.pop()])
            kept = [attribute for attribute in node.attribute if attribute.name == "keepdims"]
            node.ClearField("attribute")
            node.attribute.extend([*kept, onnx.helper.make_attribute("axes", axes.tolist())])
    for opset in model.opset_import:
        opset.version = min(opset.version, 17)
    model.ir_version = min(model.ir_version, 8)
    onnx.save(model, target)
    return target


CONVERTERS: dict[tuple[str, str], Callable[[Path, Arrays], Path]] = {
    ("OpenVINO", ""): lambda source, _: source,
    ("ncnn", ""): for_ncnn,
    ("MNN", ""): for_mnn,
    ("MNN", "sparse"): lambda source, inputs: for_mnn(source, inputs, "--detectSparseSpeedUp"),
    ("LiteRT", ""): for_lite_rt,
    ("DeepSparse", ""): for_deep_sparse,
}


def converted(path: Path, inputs: Arrays, engine: str, setting: str) -> Path:
    """Each converter gets the shapes fixed, which is to its engine's advantage."""
    key = (engine, setting) if (engine, setting) in CONVERTERS else (engine, "")
    if key not in CONVERTERS:
        return path
    folder = FOLDER / path.stem / "_".join(key)
    source, record = folder / "model.onnx", folder / "result.txt"
    if not record.exists() or record.stat().st_mtime < path.stat().st_mtime:
        folder.mkdir(parents=True, exist_ok=True)
        write_with_fixed_shapes(path, inputs, source)
        result = CONVERTERS[key](source, inputs)
        for other in folder.iterdir():  # converters leave several copies of the weights
            if other != result and other.name not in ("log.txt", "model.ncnn.bin"):
                (shutil.rmtree if other.is_dir() else Path.unlink)(other)
        record.write_text(result.name)
    result = folder / record.read_text()
    if not result.exists():
        raise EngineError(f"{engine} cannot convert {path.name}")
    return result
