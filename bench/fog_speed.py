"""Times a fog network's training beside gloo's and its decisions, and weighs its nodes.

Usage: fog_speed.py SENSOR_DATA [steps|live|large]...
"""

import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fog_gloo import steps_per_second
from fog_recipe import read_occupancy
from fog_site import Site

TURNS, DECISIONS = 3, 2000


def steps(table: Path, scratch: Path) -> None:
    """Cleave's time includes its validation passes and its encryption. gloo has neither."""
    print("| batch | Cleave, steps/s | gloo, steps/s | ratio |\n| ---: | ---: | ---: | ---: |")
    for batch in (1, 32):
        site = Site.create(scratch / str(batch), table, "--target", "Occupancy", "--batch", batch)
        ours, theirs = [], []
        for seed in range(TURNS):
            result = site.json("train", table, "--steps", 20000, "--seed", seed)
            ours.append(result["steps"] / result["seconds"])
            theirs.append(steps_per_second(table, batch, 500))
        cleave, gloo = statistics.median(ours), statistics.median(theirs)
        print(f"| {batch} | {cleave:.0f} | {gloo:.0f} | {cleave / gloo:.1f}x |")


def peak_megabytes(site: Site) -> float:
    """Of the largest node, with every page of the shared libraries that it has touched."""
    reports = (Path(f"/proc/{node.pid}/status").read_text() for node in site.processes.values())
    return max(int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) for text in reports) * 1024 / 1e6


def measure_live(site: Site, table: Path) -> None:
    """From writing a line to a sensor until reading the actuator's line, with pauses between."""
    readings, _ = read_occupancy(table)
    sensors = site.names[:5]
    with site.editing() as topology:
        topology["actuators"][0]["action"]["min_switch_seconds"] = 0
    with site:
        site.start("occupancy", "--train", table, pipes_output=True)
        site.start_all("--train", table)
        site.wait_until_all("running")
        output = site.processes["occupancy"].stdout
        assert output
        for name, reading in zip(sensors, readings[0], strict=True):
            site.feed(name, reading)
            time.sleep(0.1)
        last_round = json.loads(output.read(1 << 16).splitlines()[-1])["round"]
        times = []
        for number in range(DECISIONS):
            time.sleep(0.005)
            start = time.perf_counter()
            site.feed(sensors[number % 5], readings[number, number % 5])
            line = output.read(1 << 16)
            times.append(1e3 * (time.perf_counter() - start))
            assert json.loads(line)["round"] == last_round + 1 + number
        median, tail = np.percentile(times, [50, 99])
        print(f"{len(site.names)} nodes: a decision takes {median:.2f} ms ({tail:.2f} at p99)")
        print(f"the largest node peaks at {peak_megabytes(site):.1f} MB, training included")


def live(table: Path, scratch: Path) -> None:
    measure_live(Site.create(scratch, table, "--target", "Occupancy"), table)


def large(table: Path, scratch: Path) -> None:
    site = Site.create(scratch, table, "--target", "Occupancy", "--hidden", 58, "--fog-nodes", 58)
    with site.editing() as topology:
        topology["training"]["epochs"] = 20
    result = site.json("train", table)
    accuracy = site.json("eval", table.with_name("datatest2.txt"))["accuracy"]
    print(f"{result['steps'] / result['seconds']:.0f} steps/s, and {accuracy:.2%} on datatest2")
    measure_live(site, table)


def main() -> None:
    for study in (steps, live, large):
        if study.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            with tempfile.TemporaryDirectory() as scratch:
                study(Path(sys.argv[1]) / "occupancy" / "datatraining.txt", Path(scratch))
            print(flush=True)


if __name__ == "__main__":
    main()
