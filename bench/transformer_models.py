"""Exports four transformers from Hugging Face as ONNX files, each with a seeded sample input."""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download

from binding import Array
from reference import seeded_picture


def export(model: Any, name: str, sample: Array, path: Path) -> dict[str, Array]:
    torch.onnx.export(
        model.eval(), (torch.from_numpy(sample),), path, input_names=[name], external_data=False
    )
    return {name: sample}


def vit(path: Path) -> dict[str, Array]:
    """With plain attention: MNN and ncnn cannot convert the default's guard against NaN."""
    model = transformers.ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )
    return export(model, "pixel_values", seeded_picture(0), path)


def detr(path: Path) -> dict[str, Array]:
    name = "facebook/detr-resnet-50"
    config = transformers.DetrConfig.from_pretrained(name)
    config.use_pretrained_backbone = False  # the checkpoint holds it
    model = transformers.DetrForObjectDetection.from_pretrained(name, config=config)
    return export(model, "pixel_values", seeded_picture(0, 672), path)


def whisper(path: Path) -> dict[str, Array]:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").get_encoder()
    sample = np.random.default_rng(0).normal(0, 0.5, (1, 80, 3000)).astype(np.float32)
    return export(model, "input_features", sample, path)


def minilm(path: Path) -> dict[str, Array]:
    """As its publisher exported it: opset 11, with an open batch and length."""
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    mask = (np.arange(128) < 100).astype(np.int64)[None]
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}


def pruned_minilm(path: Path) -> dict[str, Array]:
    """With the smallest 90% of each MatMul's weights set to zero, and no retraining."""
    inputs, model = minilm(path), onnx.load(path)
    multiplied = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    for weight in model.graph.initializer:
        if weight.name in multiplied:
            values = onnx.numpy_helper.to_array(weight)
            kept = np.abs(values) >= np.quantile(np.abs(values), 0.9)
            weight.CopyFrom(onnx.numpy_helper.from_array(values * kept, weight.name))
    onnx.save(model, path)
    return inputs


MODELS = {
    "minilm_l6": minilm,
    "minilm_l6_pruned": pruned_minilm,
    "whisper_tiny": whisper,
    "vit_b16": vit,
    "detr_resnet50": detr,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in MODELS.items():
        sample = folder / f"{name}.npz"
        if not sample.exists():
            np.savez(sample, allow_pickle=False, **make(folder / f"{name}.onnx"))


if __name__ == "__main__":
    main()
