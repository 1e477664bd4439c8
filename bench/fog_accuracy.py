"""Trains fog networks on three public tables with the default settings, and scores them.

Usage: fog_accuracy.py SENSOR_DATA [occupancy|air_quality|ai4i]...
"""

import csv
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from binding import Array
from fog_site import Site

SEEDS = range(1, 6)
MACHINE_INPUTS = (
    "Type,Air temperature [K],Process temperature [K],Rotational speed [rpm],Torque [Nm],"
    "Tool wear [min]"
)

# scikit-learn's defaults, which have 100 ReLU neurons; and a network of Cleave's size.
RIVALS: dict[str, dict[str, Any]] = {
    "default": {},
    "8 sigmoid": {
        "hidden_layer_sizes": (8,),
        "activation": "logistic",
        "learning_rate_init": 0.01,
        "batch_size": 32,
    },
}


def occupancy(data: Path, scratch: Path) -> None:
    files = data / "occupancy"
    table = files / "datatraining.txt"
    print("| mode | seed | seconds | datatest | datatest2 |\n| --- | ---: | ---: | ---: | ---: |")
    for mode in ("decentralised", "centralised"):
        for seed in SEEDS:
            site = Site.create(scratch / f"{mode}{seed}", table, "--target", "Occupancy")
            start = time.perf_counter()
            site.run("train", table, "--mode", mode, "--seed", seed)
            seconds = time.perf_counter() - start
            first, second = (
                site.json("eval", files / name)["accuracy"]
                for name in ("datatest.txt", "datatest2.txt")
            )
            print(f"| {mode} | {seed} | {seconds:.1f} | {first:.2%} | {second:.2%} |")


def split(table: Path, scratch: Path) -> tuple[Path, Path]:
    """Holds out a random quarter of the lines, which stay as the file has them."""
    header, *lines = table.read_bytes().splitlines(keepends=True)
    is_held_out = np.random.default_rng(0).random(len(lines)) < 0.25
    parts = scratch / "train.csv", scratch / "test.csv"
    for part, wanted in zip(parts, (False, True), strict=True):
        chosen = (line for line, held in zip(lines, is_held_out, strict=True) if held == wanted)
        part.write_bytes(header + b"".join(chosen))
    return parts


def read_for_rival(path: Path, topology: Any, delimiter: str) -> tuple[Array, Array]:
    def numbers(row: dict[str, str], node: Any) -> list[float]:
        cell, classes = row[node["column"]], node.get("classes", [])
        if len(classes) > 2:
            return [float(cell == name) for name in classes]
        return [float(cell.replace(",", ".") or "nan")]

    nodes = [*topology["sensors"], *topology["actuators"]]
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter=delimiter)
        table = np.array([[x for node in nodes for x in numbers(row, node)] for row in rows])
    table = table[~(np.isnan(table) | np.isin(table, topology["missing"])).any(axis=1)]
    return table[:, :-1], table[:, -1]


def rival_score(train: tuple[Array, Array], test: tuple[Array, Array], **settings: Any) -> float:
    (inputs, targets), (test_inputs, test_targets) = train, test
    if set(targets) == {0, 1}:
        model = make_pipeline(StandardScaler(), MLPClassifier(**settings)).fit(inputs, targets)
        return float(average_precision_score(test_targets, model.predict_proba(test_inputs)[:, 1]))
    mean, deviation = targets.mean(), targets.std()
    model = make_pipeline(StandardScaler(), MLPRegressor(**settings))
    model.fit(inputs, (targets - mean) / deviation)
    return float(r2_score(test_targets, model.predict(test_inputs) * deviation + mean))


def compare(table: Path, scratch: Path, metric: str, delimiter: str, *options: str) -> None:
    train, test = split(table, scratch)
    site = Site.create(scratch / "network", table, *options)
    arrays = [read_for_rival(path, site.topology, delimiter) for path in (train, test)]
    scores: dict[str, list[float]] = {"Cleave": []}
    for seed in SEEDS:
        site.run("train", train, "--mode", "centralised", "--seed", seed)
        result = site.json("eval", test)
        assert result["rows"] == len(arrays[1][1])
        scores["Cleave"].append(result[metric])
        for name, settings in RIVALS.items():
            score = rival_score(arrays[0], arrays[1], random_state=seed, **settings)
            scores.setdefault(f"scikit-learn, {name}", []).append(score)
    print(f"| {table.name}: {metric} | median | least | most |\n| --- | ---: | ---: | ---: |")
    for name, its in scores.items():
        print(f"| {name} | {statistics.median(its):.3f} | {min(its):.3f} | {max(its):.3f} |")


def air_quality(data: Path, scratch: Path) -> None:
    table = data / "air_quality" / "AirQualityUCI.csv"
    compare(table, scratch, "r2", ";", "--target", "CO(GT)", "--missing=-200")


def ai4i(data: Path, scratch: Path) -> None:
    options = ("--target", "Machine failure", "--inputs", MACHINE_INPUTS)
    compare(data / "ai4i" / "ai4i2020.csv", scratch, "average_precision", ",", *options)


def main() -> None:
    warnings.filterwarnings("ignore", message="Stochastic Optimizer")
    for study in (occupancy, air_quality, ai4i):
        if study.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            with tempfile.TemporaryDirectory() as scratch:
                study(Path(sys.argv[1]), Path(scratch))
            print(flush=True)


if __name__ == "__main__":
    main()
