"""Prints the time and the peak memory from a file to its first result, beside ONNX Runtime's.

Each is in a new process that has loaded the engine's library. The file is in the page cache.
"""

import argparse
import statistics
from pathlib import Path

from race import Entry, print_head, print_row, start
from reference import sample_inputs

ENGINES = ("Cleave", "ONNX Runtime")
LABELS = [f"{engine}, {unit}" for unit in ("ms", "MB") for engine in ENGINES]


def measure(path: Path, threads: int, rounds: int) -> dict[str, float]:
    inputs = sample_inputs(path)
    samples: dict[str, list[float]] = {label: [] for label in LABELS}
    for engine in ENGINES * rounds:
        with start(Entry(engine, path), inputs, threads) as contestant:
            contestant.run(inputs)
        samples[f"{engine}, ms"].append(1e3 * contestant.seconds)
        samples[f"{engine}, MB"].append(contestant.peak_bytes / 1e6)
    return {label: statistics.median(values) for label, values in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_head(["model", *LABELS, "share of the time", "share of the memory"])
    shares = []
    for path in arguments.models:
        figures = measure(path, arguments.threads, arguments.rounds)
        ours, theirs, our_bytes, their_bytes = figures.values()
        shares.append((ours / theirs, our_bytes / their_bytes))
        print_row(path.stem, figures, LABELS, shares[-1])
    means = map(statistics.geometric_mean, zip(*shares, strict=True))
    print_row("geometric mean", {}, LABELS, means)


if __name__ == "__main__":
    main()
