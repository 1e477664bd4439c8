"""Each family of regressors against its twin in scikit-learn."""

import numpy as np
import pytest

from regressors import Dataset, cleave_predictions, percentage_errors, reference_predictions, twins


def layer_timings(count, seed, folds):
    """Like a profile: logarithms of sizes, collinear and constant columns, cliffs and outliers."""
    random = np.random.default_rng(seed)
    inputs, outputs, side = np.log(random.integers([8, 8, 7], [512, 512, 112], (count, 3))).T
    window, stride = np.log(random.choice([1, 3, 5], count)), np.log(random.choice([1, 2], count))
    weights, pixels = inputs + outputs + 2 * window, 2 * (side - stride)
    traffic = np.logaddexp(inputs + 2 * side, outputs + pixels)
    sizes = [inputs, outputs, side, window, stride, weights, pixels, weights + pixels, traffic]
    features = np.column_stack([*sizes, np.ones(count), random.random((count, 2))])
    targets = 0.3 * (traffic > 14) + 0.3 * np.tanh(weights - 11) + 0.04 * (side - 3.5) * inputs
    targets += random.normal(0, 0.05, count) + 0.5 * (random.random(count) < 0.02)
    return Dataset(features, targets, np.arange(count) % folds)


@pytest.fixture(scope="module")
def errors():
    data = layer_timings(600, seed=0, folds=2)
    return [percentage_errors(f(data), data) for f in (cleave_predictions, reference_predictions)]


@pytest.mark.parametrize("family", twins(1, 1))
def test_is_as_accurate_as_scikit_learn(errors, family):
    ours, theirs = (each[family] for each in errors)
    assert ours.mean() <= 1.1 * theirs.mean()


@pytest.mark.parametrize("family", ["LR", "KRR", "KNN"])
def test_families_with_one_solution_agree_on_every_sample(errors, family):
    ours, theirs = (each[family] for each in errors)
    assert np.quantile(np.abs(ours - theirs), 0.99) < 0.05
