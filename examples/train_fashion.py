"""Trains the demo's network on Fashion-MNIST (Debian's dataset-fashion-mnist).

Writes fashion.onnx, with its recipe and labels, and one test picture as sample.png.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from torch import nn

LABELS = [
    "T-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]
MEAN, STD = 0.286, 0.353
BATCH = 128


def load(folder: Path, part: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(kind: str, header_bytes: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header_bytes))

    return read("images-idx3", 16).view(-1, 1, 28, 28), read("labels-idx1", 8).long()


def normalise(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels / 255 - MEAN) / STD


def convolution(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    ]


def build() -> nn.Module:
    return nn.Sequential(
        *convolution(1, 16),
        nn.MaxPool2d(2),
        *convolution(16, 32),
        *convolution(32, 32),
        nn.MaxPool2d(2),
        *convolution(32, 64),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(64 * 7 * 7, len(LABELS)),
    )


def train(network: nn.Module, pixels: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    optimiser = torch.optim.AdamW(network.parameters())
    steps = epochs * -(-len(labels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(normalise(pixels[batch])), labels[batch]).backward()
            optimiser.step()
            schedule.step()


def export(network: nn.Module, path: Path) -> None:
    example = (torch.zeros(1, 1, 28, 28),)
    model = torch.onnx.export(
        network, example, input_names=["input"], output_names=["logits"], verbose=False
    ).model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del item.metadata_props[:]
    recipe = {"version": 1, "resize": 28, "crop": 28, "mean": [MEAN], "std": [STD]}
    onnx.helper.set_model_props(
        model, {"cleave.recipe": json.dumps(recipe), "cleave.labels": "\n".join(LABELS)}
    )
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parent)
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    network = build()
    train(network, *load(arguments.data, "train"), arguments.epochs)
    network.eval()
    pixels, labels = load(arguments.data, "t10k")
    with torch.no_grad():
        accuracy = (network(normalise(pixels)).argmax(1) == labels).float().mean()
    print(f"test accuracy {accuracy:.1%}; sample.png shows: {LABELS[labels[0]]}")
    export(network, arguments.output / "fashion.onnx")
    Image.fromarray(pixels[0, 0].numpy()).save(arguments.output / "sample.png")


if __name__ == "__main__":
    main()
