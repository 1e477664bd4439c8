"""Prunes a model with `cleave prune`, and scores the result with ONNX Runtime.

sparsity  ResNet-50 to 70%, fitted on DATA/photos/a without labels, scored on DATA/photos/b
loss      the same with --max-loss 2%, and its speed over ONNX Runtime's on the dense file
fashion   a MobileNetV2 gradually to 85%, scored on Fashion-MNIST's test images
size      the compressed file and the memory of ResNet-50 and MobileNetV2 at 85%
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from binding import BUILD, COMMAND, command_json
from fashion_data import read_images_and_labels
from scoring import (
    Examples,
    labelled_photos,
    paired_loss,
    read_model,
    recipe_of,
    right_answers,
    sparsity_of,
)
from speed import compare

RESULTS = BUILD / "pruning"
RESNET, MOBILENET = BUILD / "models/resnet50.onnx", BUILD / "models/mobilenet_v2.onnx"
FASHION = BUILD / "fashion"


@dataclass(frozen=True)
class Trial:
    case: str
    data: Path
    time: str
    pruned: Path | None
    resnet: Path

    def say(self, line: str) -> None:
        print(line, flush=True)
        with (RESULTS / f"{self.case}.md").open("a") as report:
            print(line, file=report)


def prune(dense: Path, name: str, *flags: object) -> Path:
    output = RESULTS / name
    command = [COMMAND, "prune", dense, *flags, "--output", output]
    with output.with_suffix(".log").open("w") as log:
        if subprocess.run(list(map(str, command)), stdout=log, check=False).returncode != 0:
            raise SystemExit(f"cleave prune failed; its report is in {log.name}")
    return output


def fit(trial: Trial, dense: Path, folder: Path, *flags: str) -> Path:
    if trial.pruned:
        return trial.pruned
    start = time.monotonic()
    pruned = prune(dense, f"{trial.case}.onnx", "--data", folder, *flags, "--time", trial.time)
    minutes = (time.monotonic() - start) / 60
    trial.say(f"`{' '.join(flags)} --time {trial.time}` took {minutes:.1f} minutes.\n")
    return pruned


def score(trial: Trial, dense: Path, pruned: Path, examples: Examples) -> None:
    original = read_model(dense)
    recipe = recipe_of(original)
    before = right_answers(original, recipe, examples, RESULTS / "answers")
    trial.say(f"| {len(before):,} images | sparsity | top-1 | points lost | 95% interval |")
    trial.say("| --- | ---: | ---: | ---: | ---: |")
    trial.say(f"| dense | {sparsity_of(original):.1%} | {before.mean():.2%} | | |")

    def add_row(title: str, path: Path) -> float:
        model = read_model(path)
        after = right_answers(model, recipe, examples, RESULTS / "answers")
        loss, low, high = paired_loss(before, after)
        sparsity = sparsity_of(model)
        trial.say(
            f"| {title} | {sparsity:.1%} | {after.mean():.2%} | {loss:.2f} "
            f"| {low:.2f} to {high:.2f} |"
        )
        return sparsity

    sparsity = add_row("pruned", pruned)
    baseline = prune(dense, f"{trial.case}_magnitude.onnx", "--sparsity", f"{sparsity:.5f}")
    add_row("one-shot magnitude", baseline)


def prune_and_score_resnet(trial: Trial, *flags: str) -> Path:
    with tempfile.TemporaryDirectory() as unlabelled:
        for photo in (trial.data / "photos/a").glob("*.jpg"):
            Path(unlabelled, photo.name).symlink_to(photo.resolve())
        pruned = fit(trial, trial.resnet, Path(unlabelled), *flags)
    score(trial, trial.resnet, pruned, labelled_photos(trial.data / "photos/b"))
    return pruned


def sparsity_case(trial: Trial) -> None:
    prune_and_score_resnet(trial, "--sparsity", "0.7")


def loss_case(trial: Trial) -> None:
    pruned = prune_and_score_resnet(trial, "--max-loss", "2%")
    trial.say("\n| threads | Cleave on the pruned, ms | ONNX Runtime on the dense | speed-up |")
    trial.say("| --- | ---: | ---: | ---: |")
    for threads in (1, 2):
        trial.say(f"| {threads} | {compare(pruned, threads, 10, trial.resnet)} |")


def fashion_case(trial: Trial) -> None:
    dense = FASHION / "dense.onnx"
    pruned = fit(trial, dense, FASHION / "train", "--sparsity", "0.85", "--schedule", "polynomial")
    images, labels = read_images_and_labels("t10k")
    score(trial, dense, pruned, Examples("fashion", labels, lambda: map(Image.fromarray, images)))


def process_bytes(model: Path, photo: Path) -> int:
    """All that a process holds of its own, code aside, while it waits for its second frame."""
    command: list[str | Path] = [COMMAND, "run", model, "-", "--json", "--threads", "1"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(photo.read_bytes())
        process.stdin.flush()
        process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", status)[0])


def size_case(trial: Trial) -> None:
    photo = min((trial.data / "photos/b").glob("*.jpg"))
    measures: dict[str, Callable[[Path], int]] = {
        "file": lambda path: path.stat().st_size,
        "weights in memory": lambda path: command_json("bench", path, "--runs", 1)["weight_bytes"],
        "whole process": lambda path: process_bytes(path, photo),
    }
    trial.say("| model | sparsity | what | dense, MB | pruned | of dense | of the dense file |")
    trial.say("| --- | ---: | --- | ---: | ---: | ---: | ---: |")
    for dense in [RESNET] if trial.pruned else [RESNET, MOBILENET]:
        pruned = trial.pruned or prune(dense, f"{dense.stem}.onnx.zst", "--sparsity", 0.85)
        sparsity = sparsity_of(read_model(pruned))
        for title, measure in measures.items():
            before, after = measure(dense), measure(pruned)
            trial.say(
                f"| {dense.stem} | {sparsity:.1%} | {title} | {before / 1e6:.1f} "
                f"| {after / 1e6:.1f} | {after / before:.1%} | {after / dense.stat().st_size:.1%} |"
            )


CASES = {"sparsity": sparsity_case, "loss": loss_case, "fashion": fashion_case, "size": size_case}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--time", default="45m", help="the budget of cleave prune")
    parser.add_argument("--pruned", type=Path, help="only score this file")
    parser.add_argument("--resnet", type=Path, default=RESNET, help="for sparsity and loss")
    trial = Trial(**vars(parser.parse_args()))
    RESULTS.mkdir(exist_ok=True)
    trial.say(f"\n## {trial.case}{f': {trial.pruned}' if trial.pruned else ''}\n")
    CASES[trial.case](trial)


if __name__ == "__main__":
    main()
