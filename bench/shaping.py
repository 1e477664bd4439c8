"""Emulates a slow link with a TCP relay, and a slow device with a CPU quota."""

import bisect
import contextlib
import multiprocessing
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PACKET = 1500


@dataclass(frozen=True)
class Trace:
    """The milliseconds at which one packet may pass, looping; and seconds in which none does."""

    chances: Sequence[int]
    outages: Sequence[tuple[float, float]] = ()

    def passed_by(self, start: float, size: int) -> float:
        loop, offset = divmod(1e3 * start, self.chances[-1])
        last = bisect.bisect_right(self.chances, offset) + (size - 1) // PACKET
        loops, index = divmod(last, len(self.chances))
        return ((loop + loops) * self.chances[-1] + self.chances[index]) / 1e3

    def after_outages(self, moment: float) -> float:
        return next((end for begin, end in self.outages if begin <= moment < end), moment)


@dataclass
class Shape:
    mbit: Any  # a shared number, so that it can change while the relay runs
    epoch: Any  # likewise: when the trace starts
    delay: float
    trace: Trace | None


class Direction:
    """All connections share one bottleneck each way. A trace limits only the way up."""

    def __init__(self, shape: Shape, is_up: bool) -> None:
        self.shape, self.is_up = shape, is_up
        self.free_at, self.lock = 0.0, threading.Lock()

    def arrival(self, size: int) -> float:
        trace, epoch = self.shape.trace, self.shape.epoch.value
        with self.lock:
            start = max(self.free_at, time.monotonic())
            self.free_at = start + size * 8e-6 / self.shape.mbit.value
            if trace and epoch:
                begin = trace.after_outages(max(start - epoch, 0))
                self.free_at = epoch + (trace.passed_by(begin, size) if self.is_up else begin)
            return float(self.free_at + self.shape.delay)

    def carry(self, source: socket.socket, target: socket.socket) -> None:
        on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def deliver() -> None:
            with contextlib.suppress(OSError):
                while (parcel := on_the_way.get())[1]:
                    if (wait := parcel[0] - time.monotonic()) > 0:
                        time.sleep(wait)
                    target.sendall(parcel[1])
                target.shutdown(socket.SHUT_WR)

        threading.Thread(target=deliver, daemon=True).start()
        with contextlib.suppress(OSError):
            while data := source.recv(PACKET * (16 if self.shape.trace else 128)):
                on_the_way.put((self.arrival(len(data)), data))
        on_the_way.put((0, b""))


def relay_forever(listener: socket.socket, url: str, shape: Shape) -> None:
    server, up, down = urlsplit(url), Direction(shape, True), Direction(shape, False)
    while True:
        near = listener.accept()[0]
        far = socket.create_connection((server.hostname, server.port or 80))
        for direction, source, target in ((up, near, far), (down, far, near)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=direction.carry, args=(source, target), daemon=True).start()


@dataclass(frozen=True)
class Relay:
    url: str
    shape: Shape


@contextlib.contextmanager
def shaped(
    url: str,
    mbit: float,
    round_trip: float = 0.02,
    trace: Trace | None = None,
    host: str = "127.0.0.1",
) -> Iterator[Relay]:
    """A process that relays to the server. The trace starts when its epoch is set."""
    context = multiprocessing.get_context("spawn")
    shape = Shape(context.RawValue("d", mbit), context.RawValue("d", 0), round_trip / 2, trace)
    with socket.create_server((host, 0)) as listener:
        process = context.Process(target=relay_forever, args=(listener, url, shape))
        process.start()
        try:
            yield Relay(f"http://{host}:{listener.getsockname()[1]}", shape)
        finally:
            process.kill()


@contextlib.contextmanager
def slowed(share: float, pid: int = 0) -> Iterator[None]:
    """Gives a process 1 ms of CPU in each period, in a control group of its own. Needs root.

    Processes that are started meanwhile are slowed too."""
    pid = pid or os.getpid()
    is_unified = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    root = Path("/sys/fs/cgroup" if is_unified else "/sys/fs/cgroup/cpu")
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next(
        path for _, names, path in lines if ("" if is_unified else "cpu") in names.split(",")
    )
    home = root / own.lstrip("/")
    group, period = (
        (root if is_unified else home) / f"cleave-bench-{pid}",
        round(1000 / share),
    )
    group.mkdir()
    try:
        limits = (
            {"cpu.max": f"1000 {period}"}
            if is_unified
            else {"cpu.cfs_period_us": period, "cpu.cfs_quota_us": 1000}
        )
        for name, value in {**limits, "cgroup.procs": pid}.items():
            (group / name).write_text(str(value))
        yield
    finally:
        (home / "cgroup.procs").write_text(str(pid))
        group.rmdir()
