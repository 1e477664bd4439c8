"""Runs a stream of photos while the link changes: by tenfold steps, and by LTE traces with outages.
This process is the device. The link and the slow device are emulated."""

import argparse
import itertools
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from binding import ON_DEVICE, Model, Session, serving
from reference import TOLERANCE, relative_error
from shaping import Trace, shaped, slowed

# In each 30 s, one outage of 2 s and one of 6 s, which is longer than the device's patience.
OUTAGES = [
    (start + begin, start + end)
    for start in range(0, 3600, 30)
    for begin, end in ((8, 10), (20, 26))
]
STEP_REQUESTS = 20


@dataclass
class Stream:
    model: Model
    photos: list[bytes]
    server: str
    profile: Path | None

    def __post_init__(self) -> None:
        local = Session(self.model, 1)
        self.expected = [local.run_image(photo)[0] for photo in self.photos]
        self.order = itertools.cycle(range(len(self.photos)))
        Session(self.model, 1, self.server, ["edge"]).run_image(self.photos[0])  # deploys

    def connect(self, url: str) -> Session:
        return Session(self.model, 1, url, profile=self.profile and bytes(self.profile))

    def request(self, session: Session) -> float:
        """Milliseconds on the caller's clock, so planning and compiling count too."""
        index, start = next(self.order), time.perf_counter()
        (output,) = session.run_image(self.photos[index])
        elapsed = time.perf_counter() - start
        if relative_error(output, self.expected[index]) > TOLERANCE:
            raise SystemExit("a result was wrong")
        return 1e3 * elapsed

    def on_trace(self, path: Path, share: float, seconds: float) -> str:
        trace = Trace([int(line) for line in path.read_text().split()], OUTAGES)
        with shaped(self.server, 20, trace=trace) as relay, slowed(share):
            alone, session = Session(self.model, 1), self.connect(relay.url)
            self.request(alone), self.request(session)
            local = statistics.mean(self.request(alone) for _ in range(20))
            relay.shape.epoch.value = start = time.monotonic()
            times, offloaded = [], 0
            while time.monotonic() - start < seconds:
                times.append(self.request(session))
                offloaded += session.report.placement != ON_DEVICE
        mean, p99 = statistics.mean(times), np.percentile(times, 99)
        return (
            f"| {path.name} | {share:.0%} | {len(times)} | {offloaded / len(times):.0%} "
            f"| {local:.0f} | {mean:.0f} | {local / mean:.2f}x | {p99:.0f} | {p99 / local:.2f}x |"
        )

    def on_steps(self, share: float, rates: list[float]) -> str:
        """How many requests after each step still go another way than the last ones do."""
        lags = []
        with shaped(self.server, rates[0]) as relay, slowed(share):
            session = self.connect(relay.url)
            for rate in rates:
                relay.shape.mbit.value = rate
                plans = []
                for _ in range(STEP_REQUESTS):
                    self.request(session)
                    plans.append(session.report.cut or b"device")
                lag = max((i + 1 for i, plan in enumerate(plans) if plan != plans[-1]), default=0)
                lags.append(f"{rate:g} Mbit/s: {plans[-1].decode()} after {lag}")
        return f"{share:.0%} of a core: " + "; ".join(lags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--photos", type=Path, required=True, help="a folder of JPEG files")
    parser.add_argument("--traces", type=Path, nargs="*", default=[], help="in Mahimahi's format")
    parser.add_argument("--steps", type=float, nargs="*", default=[], help="Mbit/s, in turn")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1])
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--profile", type=Path)
    arguments = parser.parse_args()
    photos = [file.read_bytes() for file in sorted(arguments.photos.glob("*.jpg"))]
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        stream = Stream(Model(arguments.model), photos, server.url, arguments.profile)
        for share in arguments.shares if arguments.steps else []:
            print(stream.on_steps(share, arguments.steps), flush=True)
        if arguments.traces:
            print("| trace | CPU | requests | offloaded | local | mean | gain | p99 | over local |")
            print("|" + " --- |" * 9)
        for share, trace in itertools.product(arguments.shares, arguments.traces):
            print(stream.on_trace(trace, share, arguments.seconds), flush=True)


if __name__ == "__main__":
    main()
