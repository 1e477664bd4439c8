"""Prints a model's speed at each sparsity over its dense speed: zeros must never make it slower.

Each figure is a ratio of medians over pairs of requests, one dense and one pruned by magnitude.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from binding import Model, Session, command_json
from race import print_head, print_row
from reference import sample_inputs


def speed_up(dense: Path, pruned: Path, threads: int, pairs: int) -> float:
    calls = [Session(Model(path), threads).bind(sample_inputs(dense)) for path in (dense, pruned)]
    times: tuple[list[float], ...] = ([], [])
    for _ in range(pairs):
        for call, its_times in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            its_times.append(time.perf_counter() - start)
    return statistics.median(times[0]) / statistics.median(times[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--percents", type=int, nargs="+", default=[20, 40, 50, 60, 70, 80, 95])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--pairs", type=int, default=200)
    arguments = parser.parse_args()
    print_head(["model, threads", *(f"{percent}%" for percent in arguments.percents)])
    for path in arguments.models:
        ratios: dict[int, list[float]] = {threads: [] for threads in arguments.threads}
        for percent in arguments.percents:
            with tempfile.TemporaryDirectory() as folder:
                pruned = Path(folder, "pruned.onnx")
                flags = ("--sparsity", percent / 100, "--scope", "layer", "--time", "10s")
                command_json("prune", path, *flags, "--output", pruned)
                for threads, its_ratios in ratios.items():
                    its_ratios.append(speed_up(path, pruned, threads, arguments.pairs))
        for threads, its_ratios in ratios.items():
            print_row(f"{path.stem}, {threads}", {}, [], its_ratios)


if __name__ == "__main__":
    main()
