"""Exports architectures and input sizes that nothing was tuned on. Their weights are random.

The first set judges predictions, and the one of `--batches` the engine's speed.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torchvision

ARCHITECTURES = {
    "alexnet": 227,
    "densenet169": 192,
    "efficientnet_b1": 240,
    "efficientnet_b3": 300,
    "efficientnet_v2_s": 200,
    "googlenet": 200,
    "inception_v3": 299,
    "mnasnet0_5": 280,
    "mnasnet1_3": 224,
    "mobilenet_v2": 384,
    "mobilenet_v3_large": 180,
    "mobilenet_v3_small": 260,
    "regnet_x_1_6gf": 224,
    "regnet_x_400mf": 250,
    "regnet_y_800mf": 224,
    "resnet101": 168,
    "resnet18": 400,
    "resnet34": 232,
    "resnext50_32x4d": 200,
    "squeezenet1_0": 227,
    "vgg11": 224,
    "wide_resnet50_2": 136,
}


# Each with its batch and its side.
BATCHES = {
    "convnext_tiny": (1, 160),
    "densenet121": (2, 128),
    "efficientnet_v2_s": (1, 200),
    "inception_v3": (1, 235),
    "mnasnet1_0": (8, 96),
    "regnet_y_400mf": (4, 176),
    "resnext50_32x4d": (1, 200),
    "shufflenet_v2_x1_0": (1, 320),
    "squeezenet1_0": (3, 227),
    "swin_t": (1, 224),
}


def export(name: str, batch: int, side: int, path: Path) -> None:
    torch.manual_seed(0)
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    network = torchvision.models.get_model(name, **options).eval()
    # Biases keep activations from fading into denormals, which are slow.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.constant_(module.bias, 0.3)
    sample = torch.randn(batch, 3, side, side)
    program = torch.onnx.export(network, (sample,), input_names=["input"], verbose=False)
    np.savez(path.with_suffix(".npz"), input=sample.numpy())
    path.write_bytes(program.model_proto.SerializeToString())
    print(path, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batches", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    singles = {name: (1, side) for name, side in ARCHITECTURES.items()}
    for name, (batch, side) in (BATCHES if arguments.batches else singles).items():
        path = arguments.folder / f"{name}_{f'{batch}x' * (batch > 1)}{side}.onnx"
        if not path.exists():
            export(name, batch, side, path)


if __name__ == "__main__":
    main()
