"""Checks several engines on one input, and times those that are right against each other."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import onnx

from binding import Array
from conversions import converted
from engines import Arrays, Contestant, EngineError, Setup
from timing import medians_of_turns


@dataclass(frozen=True)
class Entry:
    engine: str
    path: Path
    setting: str = ""
    remark: str = ""  # entries of one engine and remark share a result, which is their best

    @property
    def label(self) -> str:
        return f"{self.engine} {self.remark}".strip()


# What is wrong with the outputs, if anything.
Check = Callable[[Entry, list[Array]], str | None]


@cache
def output_names(path: Path) -> list[str]:
    return [value.name for value in onnx.load(path).graph.output]


def start(entry: Entry, inputs: Arrays, threads: int) -> Contestant:
    path = converted(entry.path, inputs, entry.engine, entry.setting)
    return Contestant(entry.engine, Setup(path, threads, entry.setting, output_names(entry.path)))


def race(
    entries: Iterable[Entry], inputs: Arrays, check: Check, threads: int, rounds: int
) -> dict[str, float]:
    """Median milliseconds by label. A peer that fails is left out; Cleave must not fail."""
    with ExitStack() as processes:
        runners: list[tuple[Entry, Contestant]] = []
        for entry in entries:
            try:
                contestant = processes.enter_context(start(entry, inputs, threads))
                if fault := check(entry, contestant.run(inputs)):
                    raise EngineError(f"{entry.engine} on {entry.path.name} {fault}")
                runners.append((entry, contestant))
            except (EngineError, FileNotFoundError) as error:
                if entry.engine == "Cleave":
                    raise
                print(f"Not timed: {error}", file=sys.stderr)
        times = medians_of_turns([contestant.take_turn for _, contestant in runners], rounds)
    best: dict[str, float] = {}
    for (entry, _), time in zip(runners, times, strict=True):
        best[entry.label] = min(time, best.get(entry.label, time))
    return best


def best_of(times: dict[str, float], labels: Iterable[str]) -> float:
    return min(times[label] for label in labels if label in times)


def print_head(titles: Sequence[str]) -> None:
    print(f"\n| {' | '.join(titles)} |\n| --- |{' ---: |' * (len(titles) - 1)}")


def print_row(
    name: str, times: dict[str, float], labels: Iterable[str], ratios: Iterable[float]
) -> None:
    cells = [f"{times[x]:.{1 if times[x] >= 20 else 2}f}" if x in times else "-" for x in labels]
    print(f"| {name} | {' | '.join([*cells, *(f'{r:.2f}x' for r in ratios)])} |", flush=True)
