"""Times rivals fairly on a noisy machine."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

TURN_SECONDS = 0.08


def wait_until_idle() -> None:
    """Lets the threads that a rival left spinning fall asleep."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def take_turn(rival: Callable[[], object]) -> list[float]:
    """In seconds. The first call only warms caches and threads, unless it outlasts a turn."""
    wait_until_idle()
    start = time.perf_counter()
    rival()
    if (first := time.perf_counter() - start) > TURN_SECONDS:
        return [first]
    times, end = [], time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        rival()
        times.append(time.perf_counter() - start)
    return times


def medians_of_turns(turns: Sequence[Callable[[], list[float]]], rounds: int) -> list[float]:
    """In milliseconds."""
    times: list[list[float]] = [[] for _ in turns]
    for _ in range(rounds):
        for turn, its_times in zip(turns, times, strict=True):
            its_times += turn()
    return [1e3 * statistics.median(its_times) for its_times in times]


def interleaved_medians(rivals: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    return medians_of_turns([partial(take_turn, rival) for rival in rivals], rounds)
