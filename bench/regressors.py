"""Cross-validated errors of Cleave's regressors and of scikit-learn's, on the same folds.

The CSV has the columns type, fold, target and seconds, and features named x_*.
"""

import argparse
import csv
import json
import math
import subprocess
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RANSACRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from binding import BUILD, Array

DRIVER = BUILD / "tests" / "cross_validate"


@dataclass(frozen=True)
class Dataset:
    features: Array
    targets: Array
    folds: Array


def twins(count: int, width: int) -> dict[str, Any]:
    """The estimators with the hyperparameters of src/predict, for `count` training samples."""
    gamma = 0.5 / width
    return {
        "LR": Ridge(alpha=0.01),
        "RANSAC": RANSACRegressor(
            Ridge(alpha=0.01),
            min_samples=min(math.ceil(0.8 * count), 3 * (width + 1)),
            residual_threshold=0.5,
            max_trials=100,
            stop_probability=1,
            random_state=0,
        ),
        "KRR": KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma),
        "KNN": KNeighborsRegressor(min(5, count), weights="distance"),
        "DT": DecisionTreeRegressor(max_depth=16, min_samples_leaf=3, random_state=0),
        "SVM": SVR(C=3, epsilon=0.1, gamma=gamma, tol=0.01),
        "RF": RandomForestRegressor(40, max_depth=16, min_samples_leaf=2, random_state=0),
        "AdaBoost": AdaBoostRegressor(
            DecisionTreeRegressor(max_depth=8), n_estimators=40, random_state=0
        ),
        "GBRT": GradientBoostingRegressor(
            loss="huber",
            alpha=0.9,
            n_estimators=300,
            learning_rate=0.05,
            subsample=0.7,
            max_depth=4,
            min_samples_leaf=3,
            random_state=0,
        ),
        # It has neither decoupled weight decay nor a falling rate, so an L2 penalty stands in.
        "ANN": MLPRegressor(
            hidden_layer_sizes=(48, 32),
            alpha=0.1,
            learning_rate_init=0.01,
            batch_size=min(32, count),
            max_iter=120,
            n_iter_no_change=120,
            random_state=0,
        ),
    }


def reference_predictions(data: Dataset) -> dict[str, Array]:
    predictions: dict[str, Array] = defaultdict(lambda: np.empty(len(data.targets)))
    for fold in np.unique(data.folds):
        held = data.folds == fold
        features, targets = data.features[~held], data.targets[~held]
        for family, twin in twins(*features.shape).items():
            model = TransformedTargetRegressor(
                make_pipeline(StandardScaler(), twin), transformer=StandardScaler()
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.fit(features, targets)
            predictions[family][held] = model.predict(data.features[held])
    return dict(predictions)


def cleave_predictions(data: Dataset) -> dict[str, Array]:
    rows = np.column_stack([data.folds, data.targets, data.features]).tolist()
    output = subprocess.check_output([DRIVER], input=json.dumps(rows), text=True)
    return {family: np.array(values) for family, values in json.loads(output).items()}


def percentage_errors(predictions: dict[str, Array], data: Dataset) -> dict[str, Array]:
    """Of seconds. The prediction is seconds * exp(prediction - target), so they cancel out."""
    return {
        family: 100 * np.abs(np.expm1(values - data.targets))
        for family, values in predictions.items()
    }


def read_datasets(path: Path) -> dict[str, Dataset]:
    rows_of = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            rows_of[row["type"]].append(row)
    return {
        name: Dataset(
            np.array([[float(row[key]) for key in row if key.startswith("x_")] for row in rows]),
            np.array([float(row["target"]) for row in rows]),
            np.array([int(row["fold"]) for row in rows]),
        )
        for name, rows in rows_of.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="the CSV file")
    ours: dict[str, dict[str, Array]] = defaultdict(dict)
    theirs: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, data in read_datasets(parser.parse_args().samples).items():
        for errors, predict in ((ours, cleave_predictions), (theirs, reference_predictions)):
            for family, values in percentage_errors(predict(data), data).items():
                errors[family][name] = values
    print("| family | Cleave MAPE | scikit-learn MAPE | ratio | worst ratio for one type |")
    print("| --- | --- | --- | --- | --- |")
    for family, by_type in ours.items():
        mine, other = (np.concatenate(list(e[family].values())).mean() for e in (ours, theirs))
        worst, name = max((e.mean() / theirs[family][n].mean(), n) for n, e in by_type.items())
        print(f"| {family} | {mine:.2f}% | {other:.2f}% | {mine / other:.3f} ", end="")
        print(f"| {worst:.3f} ({name}) |")


if __name__ == "__main__":
    main()
