"""Exports architectures and input sizes for judging predictions. Their weights are random."""

import argparse
from pathlib import Path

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, side in ARCHITECTURES.items():
        path = folder / f"{name}_{side}.onnx"
        if path.exists():
            continue
        torch.manual_seed(0)
        options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
        network = torchvision.models.get_model(name, **options).eval()
        # Biases keep activations from fading into denormals, which are slow.
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                torch.nn.init.constant_(module.bias, 0.3)
        program = torch.onnx.export(network, (torch.zeros(1, 3, side, side),), verbose=False)
        path.write_bytes(program.model_proto.SerializeToString())
        print(path, flush=True)


if __name__ == "__main__":
    main()
