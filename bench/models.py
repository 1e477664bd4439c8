"""Exports the benchmark networks as ONNX, each dense and pruned.

The ResNets and the mobile networks are timm's, pretrained. The others are torchvision's, with
seeded weights, scaled on data so that their outputs depend on their inputs.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import onnx
import timm
import torch
import torchvision
from torch import nn


@dataclass(frozen=True)
class Pruning:
    sparsity: float
    pointwise_only: bool = False
    fully_connected: bool = False
    block: int = 1  # of output channels


POINTWISE = Pruning(0.85, pointwise_only=True)
CONVOLUTIONS = Pruning(0.9)
EVERYTHING = Pruning(0.9, fully_connected=True)

NETWORKS = {
    "mobilenet_v2": POINTWISE,
    "resnet18": CONVOLUTIONS,
    "resnet50": CONVOLUTIONS,
    "resnet50_tv": CONVOLUTIONS,
    "resnet50_blocks": Pruning(0.9, block=4),
    "mobilenet_v3_large": Pruning(0.8, pointwise_only=True),
    "efficientnet_lite0": Pruning(0.8, pointwise_only=True),
    "efficientnet_b0": POINTWISE,
    "squeezenet1_1": CONVOLUTIONS,
    "googlenet": CONVOLUTIONS,
    "densenet121": CONVOLUTIONS,
    "alexnet": EVERYTHING,
    "vgg16": EVERYTHING,
}
PRETRAINED = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet50_tv": "resnet50.tv_in1k",
    "resnet50_blocks": "resnet50.a1_in1k",
    "efficientnet_lite0": "efficientnet_lite0.ra_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v3_large": "mobilenetv3_large_100.ra_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}
SIDE = 224


def seeded_pictures(count: int) -> torch.Tensor:
    """Noise with structure at every scale, as photos have."""
    octaves = [
        nn.functional.interpolate(torch.randn(count, 3, side, side), SIDE, mode="bilinear")
        * torch.rand(count, 1, 1, 1)
        for side in (1, 4, 14, 56, SIDE)
    ]
    return torch.stack(octaves).sum(0)


def prune(network: nn.Module, pruning: Pruning) -> None:
    """Zeroes each chosen layer's smallest weights. The stem and depthwise layers stay dense."""
    convolutions = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.groups == 1][1:]
    layers: list[nn.Module] = [
        m for m in convolutions if m.kernel_size == (1, 1) or not pruning.pointwise_only
    ]
    if pruning.fully_connected:
        layers += [m for m in network.modules() if isinstance(m, nn.Linear)]
    for layer in layers:
        blocks = layer.weight.abs().unflatten(0, (-1, pruning.block))
        magnitude = blocks.sum(1).repeat_interleave(pruning.block, 0)
        threshold = magnitude.flatten().kthvalue(int(pruning.sparsity * magnitude.numel())).values
        layer.weight[magnitude <= threshold] = 0


def scale_to_unit_variance(layer: nn.Module, _: object, output: torch.Tensor) -> torch.Tensor:
    spread = output.std()
    for parameter in layer.parameters():
        parameter.div_(spread)
    return output / spread


def set_statistics(network: nn.Module) -> None:
    """Keeps activations from collapsing, which would make any comparison of outputs pass."""
    network.eval()
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    weighted = [m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
    hooks = [m.register_forward_hook(scale_to_unit_variance) for m in weighted]
    network(seeded_pictures(8))
    for hook in hooks:
        hook.remove()
    network.eval()


def seeded_network(name: str) -> nn.Module:
    googlenet = {"aux_logits": False, "init_weights": True, "transform_input": True}
    network = torchvision.models.get_model(name, **(googlenet if name == "googlenet" else {}))
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(0.7, 1.3)
            module.bias.normal_(0.5, 0.3)
    return network


def metadata(name: str, network: nn.Module) -> dict[str, str]:
    recipe = {
        "version": 1,
        "resize": 256,
        "crop": SIDE,
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
    }
    if name not in PRETRAINED:
        return {"cleave.recipe": json.dumps(recipe)}
    config = timm.data.resolve_model_data_config(network)
    recipe |= {"resize": int(SIDE / config["crop_pct"]), "filter": config["interpolation"]}
    classes = timm.data.ImageNetInfo()
    labels = [classes.index_to_description(i).split(",")[0] for i in range(classes.num_classes())]
    return {"cleave.recipe": json.dumps(recipe), "cleave.labels": "\n".join(labels)}


def export(network: nn.Module, properties: dict[str, str], path: Path) -> None:
    example = (torch.zeros(1, 3, SIDE, SIDE),)
    program = torch.onnx.export(
        network, example, input_names=["input"], output_names=["logits"], verbose=False
    )
    model = program.model_proto
    onnx.helper.set_model_props(model, properties)
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)
    print(path, flush=True)


def export_dense_and_pruned(name: str, folder: Path) -> None:
    pruned_path = folder / f"{name}_pruned.onnx"
    if pruned_path.exists():
        return
    torch.manual_seed(0)
    if name in PRETRAINED:
        network = timm.create_model(PRETRAINED[name], pretrained=True).eval()
    else:
        network = seeded_network(name)
        set_statistics(network)
    properties = metadata(name, network)
    if NETWORKS[name].block == 1:  # the others repeat a dense network
        export(network, properties, folder / f"{name}.onnx")
    prune(network, NETWORKS[name])
    set_statistics(network)
    # Pruned this far without retraining, a network no longer knows its classes.
    properties.pop("cleave.labels", None)
    export(network, properties, pruned_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        for name in arguments.names:
            export_dense_and_pruned(name, arguments.folder)


if __name__ == "__main__":
    main()
