"""Times rivals fairly on a noisy machine."""

import statistics
import time
from collections.abc import Callable, Sequence

TURN_SECONDS = 0.15


def wait_until_idle() -> None:
    """Lets the threads that a rival left spinning fall asleep."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def interleaved_medians(rivals: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """In milliseconds. Each turn starts with an untimed call, which warms caches and threads."""
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for rival, its_times in zip(rivals, times, strict=True):
            wait_until_idle()
            rival()
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                rival()
                its_times.append(time.perf_counter() - start)
    return [1e3 * statistics.median(its_times) for its_times in times]
