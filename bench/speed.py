"""Prints Cleave's latency beside ONNX Runtime's, on the same files.

Converting arrays in Python takes longer than a small model, so each engine has its inputs bound
once and keeps its outputs. ONNX Runtime is also timed through its plain call, and gets the better
time.
"""

import argparse
from pathlib import Path

import onnxruntime

from binding import Model, Session
from reference import open_reference, sample_inputs, tolerance_for, worst_error
from timing import interleaved_medians


def compare(path: Path, threads: int, rounds: int, rival_path: Path | None = None) -> str:
    """With `rival_path`, ONNX Runtime is timed on that file instead."""
    inputs = sample_inputs(path)
    ours = Session(Model(path), threads)
    theirs = open_reference(path, threads)
    expected = theirs.run(None, inputs)
    error = worst_error(ours.run(inputs), expected)
    if error > tolerance_for(expected):
        raise SystemExit(f"{path} differs from ONNX Runtime by {error:.1e}")
    if rival_path:
        theirs = open_reference(rival_path, threads)
    bound = theirs.io_binding()
    for name, array in inputs.items():
        bound.bind_cpu_input(name, array)
    for output in theirs.get_outputs():
        bound.bind_output(output.name)
    cleave, *peers = interleaved_medians(
        [
            ours.bind(inputs),
            lambda: theirs.run_with_iobinding(bound),
            lambda: theirs.run(None, inputs),
        ],
        rounds,
    )
    peer, decimals = min(peers), 2 if cleave >= 0.1 else 4
    return f"{cleave:6.{decimals}f} | {peer:6.{decimals}f} | {peer / cleave:5.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    print(f"Median milliseconds; ORT is ONNX Runtime {onnxruntime.__version__}.\n")
    titles = [f"Cleave, {n} thread{'s' * (n > 1)} | ORT | speed-up" for n in arguments.threads]
    print(f"| model | {' | '.join(titles)} |\n| --- |{' ---: |' * 3 * len(titles)}")
    for path in arguments.models:
        cells = [compare(path, threads, arguments.rounds) for threads in arguments.threads]
        print(f"| {path.stem:25} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
