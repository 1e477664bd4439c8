"""Scores classifiers without Cleave: Pillow prepares the images, and ONNX Runtime answers."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image, ImageOps

from binding import Array
from reference import decompressed, open_reference

Recipe = dict[str, Any]


@dataclass(frozen=True)
class Examples:
    name: str
    labels: Array
    images: Callable[[], Iterator[Image.Image]]


def labelled_photos(folder: Path) -> Examples:
    rows = [line.split("\t") for line in (folder / "labels.tsv").read_text().splitlines()[1:]]
    labels = {folder / name: int(label) for name, label in rows if int(label) >= 0}
    return Examples(
        str(folder.resolve()),
        np.array(list(labels.values())),
        lambda: (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in labels),
    )


def read_model(path: Path) -> onnx.ModelProto:
    return onnx.load_from_string(decompressed(path)) if path.suffix == ".zst" else onnx.load(path)


def recipe_of(model: onnx.ModelProto) -> Recipe:
    return dict(json.loads({e.key: e.value for e in model.metadata_props}["cleave.recipe"]))


def prepare(image: Image.Image, recipe: Recipe) -> Array:
    """As torchvision's Resize, CenterCrop, ToTensor and Normalize."""
    if "resize" in recipe:
        width, height = (recipe["resize"] * side // min(image.size) for side in image.size)
        crop = recipe["crop"]
        left, top = round((width - crop) / 2), round((height - crop) / 2)
        image = image.resize((width, height), Image.Resampling[recipe["filter"].upper()])
        image = image.crop((left, top, left + crop, top + crop))
    mean, std = (np.array(recipe[key], np.float32) for key in ("mean", "std"))
    pixels = (np.atleast_3d(np.asarray(image, np.float32)) / 255 - mean) / std
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32)


def right_answers(model: onnx.ModelProto, recipe: Recipe, examples: Examples, cache: Path) -> Array:
    """For each example, whether the model's first choice is its label."""
    contents = model.SerializeToString()
    key = repr((recipe, examples.name, examples.labels.tolist())).encode()
    saved = cache / f"{hashlib.sha256(contents + key).hexdigest()[:16]}.npy"
    if not saved.exists():
        session = open_reference(contents, threads=1)
        name = session.get_inputs()[0].name
        scores = (session.run(None, {name: prepare(i, recipe)})[0] for i in examples.images())
        cache.mkdir(parents=True, exist_ok=True)
        np.save(saved, [each.argmax() for each in scores])
    return np.asarray(np.load(saved) == examples.labels)


def paired_loss(before: Array, after: Array) -> tuple[float, float, float]:
    """Points of top-1 lost, and the ends of Agresti and Min's 95% interval for matched pairs."""
    lost, gained, count = (before & ~after).sum(), (~before & after).sum(), len(before) + 2
    centre = (lost - gained) / count
    margin = 1.96 * np.sqrt(((lost + gained + 1) / count - centre**2) / count)
    return 100 * (lost - gained) / len(before), 100 * (centre - margin), 100 * (centre + margin)


def sparsity_of(model: onnx.ModelProto) -> float:
    """The share of zeros in Conv, Gemm and MatMul weights, stem and depthwise aside."""
    graph = model.graph
    stored = {tensor.name: (tensor, tensor.dims) for tensor in graph.initializer}
    stored |= {each.values.name: (each.values, each.dims) for each in graph.sparse_initializer}
    stem = next((node for node in graph.node if node.op_type == "Conv"), None)
    nonzeros = total = 0
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul") and node != stem and node.input[1] in stored:
            values, dims = stored[node.input[1]]
            is_grouped = any(each.name == "group" and each.i > 1 for each in node.attribute)
            if not (is_grouped and dims[1] == 1):
                nonzeros += int(np.count_nonzero(onnx.numpy_helper.to_array(values)))
                total += int(np.prod(dims))
    return 1 - nonzeros / total
