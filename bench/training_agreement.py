"""Checks gradients, running statistics, losses and optimisers against PyTorch in float64.

It takes small networks around each operator, and then the model files that are named.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from trainer import MOMENTUM, OPTIMIZERS, Trainer
from training_networks import RANDOM, Network, blocks, convolutions, single_layers
from training_reference import evaluate, load_weights

TOLERANCE = 1e-3
# Among a large model's millions of Relu inputs, rounding puts some on the other side of zero.
MODEL_TOLERANCE = 2e-2
TEMPERATURE = 3


def distance(ours: list[Any], theirs: list[Tensor]) -> float:
    """The worst tensor's relative error. One that is nearly zero counts by the others' size."""
    expected = [tensor.detach().numpy().ravel() for tensor in theirs]
    floor = 1e-2 * max(np.linalg.norm(array) for array in expected)
    errors = [
        np.linalg.norm(given - wanted) / max(np.linalg.norm(wanted), floor)
        for given, wanted in zip(ours, expected, strict=True)
    ]
    return float(np.max(errors))


def disagreement(path: Path, batch: int, training: bool, optimizer: str, steps: int) -> float:
    """With more than one step, it also compares how far the weights have moved."""
    graph = onnx.load(path).graph
    decay, rate = (0.1 if optimizer == "adamw" else 0), 0.01
    trainer = Trainer(
        path, batch, 2, updates_statistics=training, optimizer=optimizer, weight_decay=decay
    )
    weights, start = load_weights(graph, torch.float64), load_weights(graph, torch.float64)
    parameters = [weights[name].requires_grad_() for name in trainer.gradients]
    reference = (
        torch.optim.AdamW(parameters, rate, (MOMENTUM, 0.999), weight_decay=decay)
        if optimizer == "adamw"
        else torch.optim.SGD(parameters, rate, MOMENTUM)
    )
    shape = [batch, *(size.dim_value for size in graph.input[0].type.tensor_type.shape.dim[1:])]
    errors = []
    for _ in range(steps):
        trainer.input[:] = RANDOM.normal(size=trainer.input.size)
        logits = evaluate(
            graph, weights, torch.tensor(trainer.input).double().view(shape), training
        )
        labels = RANDOM.integers(0, logits.shape[1], batch, np.int32)
        labels[-1] = -1
        teacher = RANDOM.normal(0, 2, logits.shape).astype(np.float32)
        softened = [
            (x / TEMPERATURE).log_softmax(1) for x in (logits, torch.tensor(teacher).double())
        ]
        loss = functional.cross_entropy(logits, torch.tensor(labels).long(), ignore_index=-1)
        loss += TEMPERATURE**2 * functional.kl_div(
            softened[0], softened[1], reduction="batchmean", log_target=True
        )
        gradients = torch.autograd.grad(loss, parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.clone()
        reference.step()
        errors += [
            distance([trainer.step(labels, rate, teacher, TEMPERATURE)], [loss]),
            distance([trainer.output], [logits]),
            distance(list(trainer.gradients.values()), list(gradients)),
        ]
    if steps > 1:
        moves = [trainer.values[name] - start[name].numpy().ravel() for name in trainer.values]
        errors.append(distance(moves, [weights[name] - start[name] for name in trainer.values]))
    trainer.close()
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--convolutions", type=int, default=60, help="how many random ones")
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "network.onnx"
        for name, network in (*convolutions(arguments.convolutions), *single_layers(), *blocks()):
            onnx.save(network.model(), path)
            results.append((name, disagreement(path, 5, False, "sgd", 1), TOLERANCE))
            if any(node.op_type == "BatchNormalization" for node in network.nodes):
                results.append(
                    (f"{name}, training", disagreement(path, 5, True, "sgd", 3), TOLERANCE)
                )
        for optimizer in OPTIMIZERS:
            onnx.save(Network(8, 4, 4).model(), path)
            results.append((optimizer, disagreement(path, 5, False, optimizer, 20), TOLERANCE))
    print(f"{len(results)} small networks: worst {max(error for _, error, _ in results):.1e}")
    for model in arguments.models:
        results.append((model.stem, disagreement(model, 2, False, "sgd", 1), MODEL_TOLERANCE))
        print(f"{model.stem}: {results[-1][1]:.1e}", flush=True)
    failures = [f"{name}: {error:.1e}" for name, error, most in results if not error <= most]
    for failure in failures:
        print("FAILED", failure)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
