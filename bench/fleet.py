"""Sixteen unequal devices, each a process, on one server and one link. The link is emulated, and
so is the slowness of the devices and the server: all have CPU quotas, which fit into two cores."""

import argparse
import itertools
import multiprocessing
import random
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from binding import ON_DEVICE, Model, Session, command_json, serving
from reference import TOLERANCE, relative_error
from shaping import shaped, slowed

SHARES = [0.02, 0.035, 0.05, 0.1]
DEVICES, PHOTOS = 16, 9
POLICIES = {
    "all local": ("device", "none"),
    "all offloaded": ("edge", "none"),
    "each as if alone": ("planned", "none"),
    "each adapting": ("auto", "none"),
    "joint": ("auto", "mean"),
}


@dataclass(frozen=True)
class Round:
    url: str
    mbit: float
    cut: str
    interval: float
    warm_up: float
    seconds: float


def plan_alone(path: Path, photo: Path, share: float, task: Round) -> list[str]:
    """The best cut for a device that has the server and the link to itself."""
    link = ("--edge", task.url, "--uplink", f"{task.mbit}Mbit", "--rtt", "20ms")
    with slowed(share):
        plan = command_json("plan", path, photo, "--threads", 1, *link)
    return list(plan["cuts"]) if plan["placement"] == "split" else [plan["placement"]]


def be_device(pipe: Connection, path: Path, share: float, files: list[Path]) -> None:
    """Answers each round with its latencies, and how many of them used the server."""
    model, photos = Model(path), [file.read_bytes() for file in files]
    local, chance = Session(model, 1), random.Random(str((path.name, share)))
    cases = itertools.cycle([(photo, local.run_image(photo)[0]) for photo in photos])
    while task := pipe.recv():
        cuts = plan_alone(path, files[0], share, task) if task.cut == "planned" else [task.cut]
        pipe.send("planned")
        pipe.recv()
        session = Session(model, 1, task.url, cuts)
        session.run_image(photos[0])  # hashes the weights, which takes long at 2% of a core
        pipe.send("ready")
        start, latencies, offloaded = pipe.recv(), [], 0
        due = start + chance.uniform(0, max(task.interval, 1))
        with slowed(share):
            while due < start + task.warm_up + task.seconds:
                time.sleep(max(due - time.monotonic(), 0))
                photo, expected = next(cases)
                begun = time.monotonic()
                (output,) = session.run_image(photo)
                ended = time.monotonic()
                assert relative_error(output, expected) <= TOLERANCE
                if ended > start + task.warm_up:
                    latencies.append(ended - begun)
                    offloaded += session.report.placement != ON_DEVICE
                due = max(begun + task.interval * chance.uniform(0.9, 1.1), ended)
        del session
        pipe.send((latencies, offloaded))


def play(pipes: list[Connection], task: Round) -> tuple[float, str]:
    for pipe in pipes:
        pipe.send(task)
    for pipe in pipes:
        pipe.recv()
    for pipe in pipes:
        pipe.send("connect")
        pipe.recv()
    for pipe in pipes:
        pipe.send(time.monotonic())
    results = [pipe.recv() for pipe in pipes]
    mean = 1e3 * statistics.mean(statistics.mean(latencies) for latencies, _ in results)
    count = sum(len(latencies) for latencies, _ in results)
    return mean, f"{mean:.0f} ({sum(used for _, used in results) / count:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="dealt out to the devices in turn")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of JPEG files")
    parser.add_argument("--mbit", type=float, nargs="+", default=[20, 100])
    parser.add_argument("--intervals", type=float, nargs="+", default=[0, 0.4])
    parser.add_argument("--server-share", type=float, default=0.5)
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--warm-up", type=float, default=15)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()
    files, pipes = sorted(arguments.photos.glob("*.jpg")), []
    context = multiprocessing.get_context("spawn")
    for index in range(DEVICES):
        ours, theirs = context.Pipe()
        path = arguments.models[index % len(arguments.models)]
        own = random.Random(index).sample(files, PHOTOS)
        share = SHARES[index * len(SHARES) // DEVICES]
        context.Process(target=be_device, args=(theirs, path, share, own), daemon=True).start()
        pipes.append(ours)

    print("The mean over devices of their latency in ms, and the share of requests offloaded")
    print(f"| Mbit/s | interval | {' | '.join(arguments.policies)} |")
    with tempfile.TemporaryDirectory() as store:
        for mbit, interval in itertools.product(arguments.mbit, arguments.intervals):
            results = []
            for cut, aim in map(POLICIES.__getitem__, arguments.policies):
                flags = ["--allocate", aim, "--link", f"{mbit}Mbit"]
                with (
                    serving(Path(store), threads=1, flags=flags, log=subprocess.DEVNULL) as server,
                    shaped(server.url, mbit) as relay,
                ):
                    for path in arguments.models:
                        Model(path).deploy(server.url)
                    warm_up = arguments.warm_up / (1 if cut == "auto" else 5)
                    seconds = arguments.seconds / (3 if cut == "device" else 1)
                    with slowed(arguments.server_share, server.process.pid):
                        results.append(
                            play(pipes, Round(relay.url, mbit, cut, interval, warm_up, seconds))
                        )
            cells = " | ".join(text for _, text in results)
            print(f"| {mbit:g} | {interval:g} s | {cells} |", flush=True)
    for pipe in pipes:
        pipe.send(None)


if __name__ == "__main__":
    main()
