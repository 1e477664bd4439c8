"""Prints Cleave's latency in float32 beside every peer's, in median milliseconds.

A file of --sparse is NAME_pruned.onnx or NAME_blocks_pruned.onnx, with NAME.onnx beside it.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np

from binding import Array
from chart import draw_leads
from engines import ENGINES, Arrays
from race import Check, Entry, best_of, print_head, print_row, race
from reference import open_reference, sample_inputs, tolerance_for, worst_error

PEERS = [engine for engine in ENGINES if engine != "Cleave"]
# XNNPACK has no sparse kernels for a CPU with AVX.
SPARSE_PEERS = {"MNN": "sparse", "DeepSparse": ""}
# A peer may take shortcuts that Cleave may not, as long as it computes the same network.
PEER_TOLERANCE = 1e-2


def checker(paths: list[Path], inputs: Arrays) -> Check:
    answers = {path: open_reference(path).run(None, inputs) for path in paths}

    def check(entry: Entry, outputs: list[Array]) -> str | None:
        expected = answers[entry.path]
        if entry.engine == "LiteRT":
            outputs = [
                np.moveaxis(given, -1, 1) if given.shape != wanted.shape else given
                for given, wanted in zip(outputs, expected, strict=True)
            ]
        error = worst_error(outputs, expected)
        most = tolerance_for(expected) if entry.engine == "Cleave" else PEER_TOLERANCE
        return f"is off by {error:.1e}" if error > most else None

    return check


def dense_case(paths: list[Path], peers: list[str], threads: int, rounds: int) -> dict[str, float]:
    labels = ["Cleave", *peers]
    print_head([f"threads: {threads}", *labels, "over the best", f"over {peers[0]}"])
    leads = {}
    for path in paths:
        inputs = sample_inputs(path)
        entries = [Entry(engine, path) for engine in labels]
        times = race(entries, inputs, checker([path], inputs), threads, rounds)
        leads[path.stem] = [t / times["Cleave"] for t in (best_of(times, peers), times[peers[0]])]
        print_row(path.stem, times, labels, leads[path.stem])
    means = map(statistics.geometric_mean, zip(*leads.values(), strict=True))
    print_row("geometric mean", {}, labels, means)
    return {name: lead[0] for name, lead in leads.items()}


def sparse_case(paths: list[Path], peers: list[str], threads: int, rounds: int) -> dict[str, float]:
    sparse = {f"{engine} sparse": engine for engine in SPARSE_PEERS if engine in peers}
    labels = ["Cleave sparse", *sparse, "Cleave", peers[0], "best dense peer"]
    rivals = ["best sparse peer", "Cleave", peers[0], "best dense peer"]
    print_head([f"threads: {threads}", *labels, *(f"over {rival}" for rival in rivals)])
    leads = {}
    for path in paths:
        dense = path.with_stem(path.stem.removesuffix("_pruned").removesuffix("_blocks"))
        inputs = sample_inputs(dense)
        entries = [
            *(
                Entry(e, path, SPARSE_PEERS.get(e, ""), "sparse")
                for e in ("Cleave", *sparse.values())
            ),
            *(Entry(engine, dense) for engine in ("Cleave", *peers)),
        ]
        times = race(entries, inputs, checker([path, dense], inputs), threads, rounds)
        times["best dense peer"] = best_of(times, peers)
        times["best sparse peer"] = min(times.get(label, np.inf) for label in (*sparse, ""))
        print_row(path.stem, times, labels, (times[r] / times["Cleave sparse"] for r in rivals))
        leads[path.stem] = (
            min(times["best dense peer"], times["best sparse peer"]) / times["Cleave sparse"]
        )
    return leads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dense", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument("--sparse", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--chart", type=Path, help="an SVG file for the lead over the best peer")
    arguments = parser.parse_args()
    leads: dict[int, dict[str, float]] = {threads: {} for threads in arguments.threads}
    for case, paths in ((dense_case, arguments.dense), (sparse_case, arguments.sparse)):
        for threads in arguments.threads if paths else []:
            leads[threads] |= case(paths, arguments.peers, threads, arguments.rounds)
    if arguments.chart:
        draw_leads(leads, arguments.chart)


if __name__ == "__main__":
    main()
