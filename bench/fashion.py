"""Trains a small MobileNetV2 on Fashion-MNIST, for bench/pruning.py to prune.

Writes FOLDER/dense.onnx, and the training images as class folders in FOLDER/train. The test
images are only scored, once, after the last epoch.
"""

import argparse
import json
import time
from pathlib import Path

import onnx
import torch
from PIL import Image
from torch import nn

from binding import Array
from fashion_data import CLASSES, SIDE, read_images_and_labels

MEAN, STD = 0.286, 0.353
STEM, HEAD, EXPANSION = 16, 384, 4
CHANNELS_AND_STRIDES = [(16, 1), (48, 2), (48, 1), (96, 2), (96, 1), (96, 1)]
EPOCHS, BATCH, PEAK_RATE = 6, 64, 4e-3


def convolution(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    groups = inputs if size > 1 else 1
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    )


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        wide = EXPANSION * inputs
        self.has_shortcut = inputs == outputs and stride == 1
        self.layers = nn.Sequential(
            convolution(inputs, wide),
            nn.ReLU6(),
            convolution(wide, wide, 3, stride),
            nn.ReLU6(),
            convolution(wide, outputs),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.layers(x) if self.has_shortcut else self.layers(x)


def new_network() -> nn.Module:
    layers: list[nn.Module] = [convolution(1, STEM, 3, 2), nn.ReLU6()]
    inputs = STEM
    for outputs, stride in CHANNELS_AND_STRIDES:
        layers.append(InvertedResidual(inputs, outputs, stride))
        inputs = outputs
    layers += [convolution(inputs, HEAD), nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(HEAD, CLASSES))


def as_input(images: Array) -> torch.Tensor:
    return (torch.tensor(images)[:, None] / 255 - MEAN) / STD


def train(network: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> None:
    steps = len(inputs) // BATCH
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, PEAK_RATE, EPOCHS * steps, pct_start=0.15
    )
    for epoch in range(EPOCHS):
        total = 0.0
        for chosen in torch.randperm(len(inputs))[: steps * BATCH].view(steps, BATCH):
            batch = inputs[chosen]
            batch = torch.where(torch.rand(BATCH, 1, 1, 1) < 0.5, batch.flip(3), batch)
            loss = nn.functional.cross_entropy(network(batch), labels[chosen])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.3f}, {time.process_time():.0f} s of CPU")
    network.to(memory_format=torch.contiguous_format).eval()


def export(network: nn.Module, path: Path) -> None:
    program = torch.onnx.export(
        network,
        (torch.zeros(2, 1, SIDE, SIDE),),
        input_names=["input"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
    model = program.model_proto
    recipe = {"version": 1, "mean": [MEAN], "std": [STD]}
    onnx.helper.set_model_props(model, {"cleave.recipe": json.dumps(recipe)})
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)


def write_class_folders(images: Array, labels: Array, folder: Path) -> None:
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(folder / str(label) / f"{index:05}.png")


def print_test_accuracy(network: nn.Module) -> None:
    images, labels = read_images_and_labels("t10k")
    with torch.no_grad():
        answers = torch.cat([network(part).argmax(1) for part in as_input(images).split(BATCH)])
    print(f"top-1 on the test images: {(answers.numpy() == labels).mean():.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if (folder / "dense.onnx").exists():
        return
    # One thread, so that the result does not depend on the number of cores.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images, labels = read_images_and_labels("train")
    write_class_folders(images, labels, folder / "train")
    network = new_network()
    train(network, as_input(images), torch.tensor(labels))
    export(network, folder / "dense.onnx")
    print_test_accuracy(network)


if __name__ == "__main__":
    main()
