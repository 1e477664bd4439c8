"""Each operator's output against ONNX Runtime, and its gradients against finite differences."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from helpers import assert_close, expected_outputs
from trainer import Trainer
from training_networks import blocks, convolutions, single_layers

NETWORKS = [*convolutions(14), *single_layers(), *blocks()]
BATCH, STEP = 3, 2e-4


def miss(trainer, weight, gradient, random, labels, teacher):
    """How far the gradient is from the loss's slope in a random direction."""
    values = trainer.values[weight]
    start, direction = values.copy(), random.normal(size=values.size)
    losses = []
    for step in (STEP, -STEP):
        values[:] = start + step * direction
        losses.append(trainer.step(labels, 0, teacher, 2))
    values[:] = start
    return abs(gradient @ direction - (losses[0] - losses[1]) / (2 * STEP))


@pytest.mark.parametrize(("name", "network"), NETWORKS, ids=[name for name, _ in NETWORKS])
def test_gradients_match_finite_differences(name, network):
    random, path = np.random.default_rng(1), Path("network.onnx")
    onnx.save(network.model(), path)
    has_statistics = any(node.op_type == "BatchNormalization" for node in network.nodes)
    for updates_statistics in {False, has_statistics}:
        trainer = Trainer(path, BATCH, 2, updates_statistics=updates_statistics)
        trainer.input[:] = random.normal(size=trainer.input.size)
        labels = random.integers(0, trainer.output.size // BATCH, BATCH, np.int32)
        teacher = random.normal(0, 2, trainer.output.size).astype(np.float32)
        trainer.step(labels, 0, teacher, 2)
        if not updates_statistics:
            examples = trainer.input.reshape(BATCH, *network.shape)
            expected = [expected_outputs(path, {"input": x})[0].ravel() for x in examples]
            assert_close([trainer.output], [np.concatenate(expected)])
        gradients = {weight: array.copy() for weight, array in trainer.gradients.items()}
        largest = max(np.linalg.norm(array) for array in gradients.values())
        assert largest > 0.01
        for weight, gradient in gradients.items():
            # A Relu's input that lies next to zero spoils a difference now and then.
            misses = (miss(trainer, weight, gradient, random, labels, teacher) for _ in range(3))
            size = max(np.linalg.norm(gradient), 0.2 * largest)
            assert np.median(list(misses)) <= 0.03 * size, weight
        trainer.close()
