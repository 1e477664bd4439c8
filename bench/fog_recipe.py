"""The first weights and the order of samples that docs/fog-training.md gives for a seed."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from binding import Array

MASK = 2**64 - 1


def fractions(state: int) -> Iterator[float]:
    """SplitMix64."""
    while True:
        bits = state = (state + 0x9E3779B97F4A7C15) & MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
        yield ((bits ^ bits >> 31) >> 11) / 2**53


def first_weights(seed: int, widths: Sequence[int]) -> list[Array]:
    """A neurons x inputs matrix for each layer after the sensors."""
    layers = []
    for layer, (inputs, width) in enumerate(itertools.pairwise(widths), start=1):
        rows = [
            list(itertools.islice(fractions(seed << 32 | layer << 24 | neuron), inputs))
            for neuron in range(width)
        ]
        layers.append((np.sqrt(6 / (inputs + width)) * (2 * np.array(rows) - 1)).astype(np.float32))
    return layers


def shuffled(rows: Array, seed: int, epoch: int) -> Array:
    order: list[int] = []
    for count, fraction in zip(range(len(rows)), fractions(seed << 32 | epoch), strict=False):
        place = int(fraction * (count + 1))
        order.append(count)
        order[count], order[place] = order[place], count
    return np.asarray(rows[order])


def learnt_rows(count: int, seed: int, validation: float = 0.2) -> Array:
    return shuffled(np.arange(count), seed, 0)[: count - int(count * validation)]


def batches(rows: Array, seed: int, size: int, steps: int) -> Iterator[Array]:
    def endless() -> Iterator[Array]:
        for epoch in itertools.count(1):
            order = shuffled(rows, seed, epoch)
            yield from order[: len(order) // size * size].reshape(-1, size)

    return itertools.islice(endless(), steps)


def standardised(columns: Array, rows: Array) -> Array:
    mean, deviation = columns[rows].mean(0), columns[rows].std(0)
    return np.asarray((columns - mean.astype(np.float32)) / deviation.astype(np.float32))


def read_occupancy(path: object) -> tuple[Array, Array]:
    table = np.loadtxt(str(path), delimiter=",", skiprows=1, usecols=range(2, 8))
    return table[:, :5], table[:, 5]
