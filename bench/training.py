"""Prints the time of a training step beside PyTorch's, at the best of its settings.

A step is the forward pass, the loss, the backward pass and the optimiser, in float32.
"""

import argparse
import copy
import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import nn
from torch.fx.experimental.optimization import fuse

from timing import interleaved_medians
from trainer import MOMENTUM, Trainer

RATE = 1e-4


def small_mobilenet() -> nn.Module:
    blocks = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 2, 1], [6, 64, 2, 2]]
    network = torchvision.models.MobileNetV2(10, inverted_residual_setting=blocks, dropout=0)
    network.features[0][0] = nn.Conv2d(1, 32, 3, padding=1, bias=False)
    return network


@dataclass(frozen=True)
class Case:
    make: Callable[[], nn.Module]
    example: tuple[int, int, int] = (3, 224, 224)
    batch: int = 16
    is_folded: bool = False  # as an exported model is; it then trains with AdamW, and not SGD


CASES = {
    "mobilenet_v2": Case(lambda: torchvision.models.mobilenet_v2(dropout=0)),
    "resnet18": Case(torchvision.models.resnet18),
    "resnet50_folded": Case(torchvision.models.resnet50, is_folded=True),
    "small_mobilenet": Case(small_mobilenet, (1, 28, 28), 128),
}


def keep_freed_memory() -> None:
    """Otherwise PyTorch spends much of each step on page faults."""
    trim_threshold, most_mappings = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def seeded_network(case: Case) -> nn.Module:
    torch.manual_seed(0)
    network = case.make().eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):  # the exporter would merge equal tensors
            for tensor, mean in zip(module.state_dict().values(), (0.8, 0, 0, 1), strict=False):
                tensor.normal_(mean, 0.05)
    return fuse(network) if case.is_folded else network


def export(network: nn.Module, case: Case, path: Path) -> None:
    example = (torch.zeros(1, *case.example),)
    program = torch.onnx.export(network, example, optimize=False, verbose=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(program.model_proto.SerializeToString())


def pytorch_step(
    network: nn.Module, case: Case, images: torch.Tensor, labels: torch.Tensor, setting: str
) -> Callable[[], float]:
    layout = torch.contiguous_format if setting == "contiguous" else torch.channels_last
    network = copy.deepcopy(network).train().to(memory_format=layout)
    images = images.contiguous(memory_format=layout)
    optimizer = (
        torch.optim.AdamW(network.parameters(), RATE, weight_decay=0, fused=True)
        if case.is_folded
        else torch.optim.SGD(network.parameters(), RATE, MOMENTUM, fused=True)
    )
    forward = torch.compile(network) if setting == "compiled" else network

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(images), labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def compare(name: str, arguments: argparse.Namespace) -> str:
    case, path = CASES[name], arguments.folder / f"{name}.onnx"
    network = seeded_network(case)
    if not path.exists():
        export(network, case, path)
    images, labels = torch.randn(case.batch, *case.example), torch.randint(10, (case.batch,))
    optimizer = "adamw" if case.is_folded else "sgd"
    trainer = Trainer(
        path, case.batch, arguments.threads, updates_statistics=True, optimizer=optimizer
    )
    trainer.input[:] = images.numpy().ravel()
    our_labels = labels.numpy().astype(np.int32)
    rivals: list[Callable[[], float]] = [lambda: trainer.step(our_labels, RATE)]
    rivals += [pytorch_step(network, case, images, labels, s) for s in arguments.settings]
    losses = [rival() for rival in rivals]
    if not np.allclose(losses, losses[0], 1e-3):
        raise SystemExit(f"the losses of {name} differ: {losses}")
    cleave, *peers = interleaved_medians(rivals, arguments.rounds)
    trainer.close()
    times = " | ".join(f"{time:6.1f}" for time in (cleave, *peers))
    return f"| {name:16} | {case.batch:3} | {times} | {min(peers) / cleave:.2f}x |"


def main() -> None:
    settings = ["contiguous", "channels_last", "compiled"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--folder", type=Path, default=Path("build/training"))
    parser.add_argument("--settings", nargs="+", choices=settings, default=settings)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    print(f"Median milliseconds on {arguments.threads} threads; PyTorch {torch.__version__}.\n")
    print(f"| network | batch | Cleave | {' | '.join(arguments.settings)} | speed-up |")
    print(f"| --- |{' ---: |' * (3 + len(arguments.settings))}")
    for name in arguments.names:
        print(compare(name, arguments), flush=True)


if __name__ == "__main__":
    main()
