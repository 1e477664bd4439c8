"""Prints how far `cleave plan` is from `cleave bench`, for models that the profile never saw."""

import argparse
import multiprocessing
import os
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from binding import command_json


def work_half_of_the_time() -> None:
    while True:
        turn = random.uniform(0.002, 0.02)
        end = time.process_time() + turn
        while time.process_time() < end:
            pass
        time.sleep(turn)


@contextmanager
def half_load() -> Iterator[None]:
    processes = [
        multiprocessing.Process(target=work_half_of_the_time) for _ in os.sched_getaffinity(0)
    ]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


def error_of(model: Path, profile: Path, threads: int, is_loaded: bool) -> float:
    """Under load the mean counts, because short requests often escape it."""
    flags = (model, "--threads", threads)
    predicted: float = command_json("plan", *flags, "--profile", profile)["predicted_ms"]
    runs = max(int(600 / predicted), 15)
    timing = command_json("bench", *flags, "--runs", runs)
    measured: float = 1e3 / timing["per_second"] if is_loaded else timing["median_ms"]
    return predicted / measured - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--idle-only", action="store_true")
    arguments = parser.parse_args()

    def errors(threads: int, is_loaded: bool) -> list[float]:
        return [
            error_of(model, arguments.profile, threads, is_loaded) for model in arguments.models
        ]

    columns = {"1 thread": errors(1, False), "2 threads": errors(2, False)}
    if not arguments.idle_only:
        with half_load():
            columns |= {"1, half load": errors(1, True), "2, half load": errors(2, True)}
    rows = {
        model.stem: [f"{column[i]:+.1%}" for column in columns.values()]
        for i, model in enumerate(arguments.models)
    }
    rows["within 10%"] = [
        f"{statistics.mean(abs(e) <= 0.1 for e in column):.0%}" for column in columns.values()
    ]
    rows["mean error"] = [f"{statistics.mean(map(abs, column)):.1%}" for column in columns.values()]
    print(f"| model | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name:26} | {' | '.join(f'{cell:>6}' for cell in cells)} |")


if __name__ == "__main__":
    main()
