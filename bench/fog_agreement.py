"""Compares both modes' weights after 200 steps with those of one process in PyTorch.

Usage: fog_agreement.py SENSOR_DATA
"""

import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from binding import Array
from fog_recipe import batches, first_weights, learnt_rows, read_occupancy, standardised
from fog_site import Site

STEPS, SEED, TOLERANCE = 200, 1, 1e-5
SQUASHES = {"sigmoid": torch.nn.Sigmoid, "tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}


def reference(table: Path, hidden: list[int], topology: Any) -> list[Array]:
    readings, labels = read_occupancy(table)
    rows, settings = learnt_rows(len(labels), SEED), topology["training"]
    inputs = torch.tensor(standardised(readings, rows), dtype=torch.float32)
    targets = torch.tensor(labels[:, None], dtype=torch.float32)
    layers = []
    for weights in first_weights(SEED, [5, *hidden, 1]):
        linear = torch.nn.Linear(*weights.shape[::-1])
        linear.weight.data, linear.bias.data = torch.tensor(weights), torch.zeros(len(weights))
        layers += [linear, SQUASHES[topology["activation"]]()]
    model = torch.nn.Sequential(*layers[:-1])
    kind = torch.optim.AdamW if settings["optimizer"] == "adamw" else torch.optim.SGD
    optimizer = kind(model.parameters(), settings["rate"], weight_decay=settings["weight_decay"])
    for batch in batches(rows, SEED, settings["batch"], STEPS):
        optimizer.zero_grad()
        sums = model(inputs[batch])
        torch.nn.functional.binary_cross_entropy_with_logits(sums, targets[batch]).backward()
        optimizer.step()
    return [parameter.detach().numpy() for parameter in model.parameters()]


def main() -> int:
    table = Path(sys.argv[1]) / "occupancy" / "datatraining.txt"
    print("| activation | hidden | batch | optimiser | decentralised | centralised |")
    print("| --- | --- | ---: | --- | ---: | ---: |")
    worst = 0.0
    cases = itertools.product(SQUASHES, ([8], [8, 6]), (1, 32), ("adamw", "sgd"))
    for activation, hidden, batch, optimizer in cases:
        with tempfile.TemporaryDirectory() as folder:
            sizes = ",".join(map(str, hidden))
            options = ("--activation", activation, "--hidden", sizes, "--batch", batch)
            site = Site.create(folder, table, "--target", "Occupancy", *options)
            with site.editing() as topology:
                topology["training"]["optimizer"] = optimizer
            expected = reference(table, hidden, topology)
            errors = []
            for mode in ("decentralised", "centralised"):
                site.run("train", table, "--mode", mode, "--seed", SEED, "--steps", STEPS)
                pairs = zip(site.parameters(), expected, strict=True)
                errors.append(max(float(np.abs(ours - theirs).max()) for ours, theirs in pairs))
        print("", activation, sizes, batch, optimizer, *(f"{e:.1e}" for e in errors), "", sep=" | ")
        worst = max(worst, *errors)
    print(f"\nThe largest difference is {worst:.1e}.")
    return worst > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
