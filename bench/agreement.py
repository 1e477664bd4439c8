"""Checks each model against ONNX Runtime: whole, and at seeded random cuts through a server."""

import argparse
import random
import tempfile
from pathlib import Path

import onnx

from binding import SPLIT, Model, Session, serving
from reference import TOLERANCE, open_reference, relative_error, seeded_picture


def random_cuts(path: Path, count: int) -> list[list[str]]:
    """Every fourth has a second cut, which brings the work back to the device."""
    graph = onnx.load(path).graph
    ancestors: dict[str, set[str]] = {"input": set()}
    for node in graph.node:
        if sources := [name for name in node.input if name in ancestors]:
            ancestors[node.output[0]] = set(sources).union(*(ancestors[name] for name in sources))
    inner = [name for name in ancestors if name not in ("input", graph.output[0].name)]
    chance = random.Random(path.name)
    cuts = []
    for index, first in enumerate(chance.sample(inner, min(count, len(inner)))):
        later = [name for name in inner if first in ancestors[name]]
        cuts.append([first, chance.choice(later)] if index % 4 == 3 and later else [first])
    while len(cuts) < count:
        cuts.append(sorted(chance.sample(inner, 2), key=inner.index))
    return cuts


def check(path: Path, url: str, cut_count: int) -> bool:
    pictures = [{"input": seeded_picture(seed)} for seed in (1, 2)]
    reference = open_reference(path)
    expected = [reference.run(None, picture)[0] for picture in pictures]
    model = Model(path)

    def worst_error(session: Session) -> float:
        pairs = zip(pictures, expected, strict=True)
        return max(relative_error(session.run(picture)[0], output) for picture, output in pairs)

    whole = max(worst_error(Session(model, threads)) for threads in (1, 2))
    at_cuts = 0.0
    for cuts in random_cuts(path, cut_count):
        session = Session(model, 2, url, cuts)
        at_cuts = max(at_cuts, worst_error(session))
        if session.report.placement != SPLIT:
            raise SystemExit(f"{path} was not split at {cuts}")
    contrast = relative_error(*expected)
    ok = max(whole, at_cuts) <= TOLERANCE and contrast >= 100 * TOLERANCE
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
