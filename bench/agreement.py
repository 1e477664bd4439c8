"""Checks each model against ONNX Runtime: whole, and at seeded random cuts through a server."""

import argparse
import random
import tempfile
from pathlib import Path

import onnx

from binding import ON_DEVICE, Model, Session, serving
from reference import TOLERANCE, open_reference, sample_inputs, tolerance_for, worst_error


def random_cuts(path: Path, inputs: list[str], count: int) -> list[list[str]]:
    """Every fourth has a second cut, which brings the work back to the device."""
    graph = onnx.load(path).graph
    ancestors: dict[str, set[str]] = {name: set() for name in inputs}
    for node in graph.node:
        if sources := [name for name in node.input if name in ancestors]:
            ancestors[node.output[0]] = set(sources).union(*(ancestors[name] for name in sources))
    used = set().union(*(ancestors.get(output.name, set()) for output in graph.output))
    inner = [name for name in ancestors if name in used and name not in inputs]
    chance = random.Random(path.name)
    cuts = []
    for index in range(count):
        first = chance.choice(inner)
        later = [name for name in inner if first in ancestors[name]]
        cuts.append([first, chance.choice(later)] if index % 4 == 3 and later else [first])
    return cuts


def check(path: Path, url: str, cut_count: int) -> bool:
    feeds = [sample_inputs(path, seed) for seed in (1, 2)]
    reference = open_reference(path)
    expected = [reference.run(None, feed) for feed in feeds]
    model = Model(path)

    def error_of(session: Session) -> float:
        pairs = zip(feeds, expected, strict=True)
        return max(worst_error(session.run(feed), outputs) for feed, outputs in pairs)

    whole = max(error_of(Session(model, threads)) for threads in (1, 2))
    at_cuts = 0.0
    for cuts in random_cuts(path, list(feeds[0]), cut_count):
        session = Session(model, 2, url, cuts)
        at_cuts = max(at_cuts, error_of(session))
        if session.report.placement == ON_DEVICE:
            raise SystemExit(f"{path} was not split at {cuts}: {session.report.warning}")
    contrast, tolerance = worst_error(*expected), tolerance_for(expected[0])
    ok = max(whole, at_cuts) <= tolerance and contrast >= 100 * TOLERANCE
    verdict = "ok" if ok else "FAILED"
    print(
        f"| {path.stem:25} | {whole:.1e} | {at_cuts:.1e} | {contrast:.2f} | {verdict} |", flush=True
    )
    return ok


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--cuts", type=int, default=20)
    arguments = parser.parse_args()
    print("Differences, relative to ONNX Runtime's largest output.\n")
    print(f"| model | whole | worst of {arguments.cuts} cuts | between two inputs | |")
    print("| --- | ---: | ---: | ---: | --- |")
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        results = [check(path, server.url, arguments.cuts) for path in arguments.models]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
