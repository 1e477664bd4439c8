"""cleave calibrate: which cuts it tries, the loss that it finds, and what it refuses."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import Builder, cleave, cleave_json, refusal

COUNT, FRAGILE = 200, 20
DATA = Path("data")


def arguments(model="model.onnx", tolerance="1%", output="out.json"):
    return ["calibrate", model, "--data", DATA, "--tolerance", tolerance, "--output", output]


def calibrate(*more, **options):
    (report,) = cleave_json(*arguments(**options), *more)
    return report, {(trial["tensor"], trial["codec"]): trial for trial in report["trials"]}


def allowed():
    return [
        (a["tensor"], a["codec"]) for a in json.loads(Path("out.json").read_text())["allowances"]
    ]


def comparer(gain=1000):
    """Its class is the larger of two elements of one channel."""
    b = Builder()
    weight = b.constant(gain * np.eye(16, 2, dtype=np.float32))
    flat = b.op("Flatten", b.input("x", [1, 1, 4, 4]))
    return b.save(b.op("MatMul", flat, weight), labels="tabby cat\ndog, or wolf")


def write_pairs(count=COUNT, fragile=FRAGILE, folders=("", "")):
    """Input i is in class i % 2. Four bits turn `fragile` of those in class 1 into ties."""
    for i in range(count):
        x = np.zeros(16, np.float32)
        x[[0, 1, 2]] = 0.4, 0.4, 1
        x[i % 2] += 0.02 if i < 2 * fragile else 0.3
        (DATA / folders[i % 2]).mkdir(parents=True, exist_ok=True)
        np.save(DATA / folders[i % 2] / f"{i:03}.npy", x.reshape(1, 1, 4, 4))


def write_labels(label=lambda i: i % 2):
    (DATA / "labels.tsv").write_text("".join(f"{i:03}.npy\t{label(i)}\n" for i in range(COUNT)))


def test_the_estimate_is_the_probability_given_up():
    comparer(gain=50)
    write_pairs()
    report, trials = calibrate(tolerance="20%")
    assert (report["labelled"], report["unlabelled_loss"]) == (0, "estimate")
    assert trials["x", "4bit"]["agreement"] == pytest.approx(1 - FRAGILE / COUNT)
    assert trials["x", "4bit"]["loss"] == pytest.approx(np.tanh(0.5) * FRAGILE / COUNT, rel=1e-4)
    assert trials["x", "8bit"]["loss"] == 0
    assert trials["x", "8bit"]["standard_error"] == pytest.approx(1 / COUNT)


def test_the_file_holds_only_what_is_allowed_and_failures_stop_early():
    comparer()
    write_pairs()
    report, trials = calibrate()
    saved = json.loads(Path("out.json").read_text())
    assert (saved["version"], saved["inputs"], saved["tolerance"]) == (1, COUNT, 0.01)
    assert saved["model"] == report["model"]
    assert not saved["had_labels"]
    assert allowed() == [("x", "8bit"), ("x", "6bit")]
    assert trials["x", "4bit"]["inputs"] < COUNT / 2
    rows = [line.split() for line in cleave(*arguments()).stdout.splitlines()[1:4]]
    assert [(row[1], row[-1]) for row in rows] == [("8bit", "yes"), ("6bit", "yes"), ("4bit", "no")]


def test_sampling_noise_counts_against_a_codec():
    comparer()
    write_pairs(fragile=1)
    trial = calibrate(tolerance="1.5%")[1]["x", "4bit"]
    assert trial["allowed"]
    assert trial["loss"] == pytest.approx(0.005)
    assert not calibrate(tolerance="1%")[1]["x", "4bit"]["allowed"]


def test_a_coarse_codec_needs_the_finer_ones():
    comparer(gain=100_000)
    write_pairs(fragile=0)
    x = np.float32([0.2999, 0.3001, 1, *[0] * 13])  # a tie at 6 bits, but not at 8 or 4
    for i in range(FRAGILE):
        np.save(DATA / f"{i:03}.npy", x.reshape(1, 1, 4, 4))
    trial = calibrate(tolerance="5%")[1]["x", "4bit"]
    assert trial["loss"] + trial["standard_error"] < 0.05
    assert allowed() == [("x", "8bit")]


def test_a_flat_model_is_judged_by_disagreement():
    comparer(gain=0.01)
    write_pairs()
    report, trials = calibrate(tolerance="20%")
    assert report["unlabelled_loss"] == "disagreement"
    assert trials["x", "4bit"]["loss"] == pytest.approx(FRAGILE / COUNT)


def test_only_a_right_answer_can_be_lost():
    comparer()
    write_pairs()
    write_labels(lambda i: 0 if i < 10 else i % 2)
    assert calibrate(tolerance="20%")[1]["x", "4bit"]["loss"] == pytest.approx((15 - 5) / COUNT)


@pytest.mark.parametrize(
    ("name", "header", "line", "classes"),
    [
        ("labels.tsv", "file\tindex\n", "{:03}.npy\t{}\n", (0, 1)),
        ("labels.csv", "\ufeff", "{:03}.npy, {}\r\n", (0, 1)),
        ("labels.csv", "id;class;note\n", "{:03};{};a,b\n", (0, 1)),
        ("labels.csv", "", '"./data/{:03}.npy","{}"\n', ("Tabby_Cat", "dog, or wolf")),
        ("labels.tsv", "\n", "{:03}.npy   {}\n", (0, 1)),
    ],
)
def test_label_tables(name, header, line, classes):
    comparer()
    write_pairs()
    lines = [line.format(i, -1 if i >= 150 else classes[i % 2]) for i in range(COUNT + 5)]
    (DATA / name).write_bytes((header + "".join(lines)).encode())
    assert calibrate()[0]["labelled"] == 150


@pytest.mark.parametrize(
    ("folders", "labelled"), [(("0", "1"), COUNT), (("tabby_cat", "other"), COUNT / 2)]
)
def test_class_folders(folders, labelled):
    comparer()
    write_pairs(folders=folders)
    assert calibrate()[0]["labelled"] == labelled


def test_cuts_of_an_image_model():
    b = Builder()
    wide = b.op("Relu", b.conv(b.input("x", [1, 3, 16, 16]), 3, 16, 3), name="wide")
    narrow = b.op("Relu", b.conv(wide, 16, 4, name="fused"), name="narrow")
    branch = b.op("Relu", b.conv(b.op("Identity", narrow), 4, 4), name="beside_a_skip")
    joined = b.op("Add", b.conv(branch, 4, 4), narrow, name="joined")
    b.save(b.op("MatMul", b.op("Flatten", joined), b.weight(1024, 10)))
    DATA.mkdir()
    for i in range(40):
        Image.fromarray(b.random.integers(0, 256, (20, 20, 3), np.uint8)).save(DATA / f"{i}.png")
    assert "--recipe" in refusal(*arguments(tolerance="50%"), status=2)
    recipe = ["--resize", 16, "--mean", "0.5,0.5,0.5", "--std", "0.05,0.05,0.05"]
    report, trials = calibrate(*recipe, tolerance="100%")
    assert list(trials) == [("image.resized", f"jpeg{quality}") for quality in (95, 85, 70)] + [
        (tensor, f"{bits}bit") for tensor in ("narrow", "joined") for bits in (8, 6, 4)
    ]
    assert trials["narrow", "4bit"]["bytes"] < trials["narrow", "8bit"]["bytes"] < 1024
    assert calibrate(*recipe, "--bgr", tolerance="100%")[0]["model"] != report["model"]
    np.save(DATA / "tensor.npy", b.noise(1, 3, 16, 16))
    assert "mix" in refusal(*arguments(tolerance="50%"), *recipe)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (lambda i: 1 - i % 2, "only 0 of 200 labels"),
        (lambda i: i % 3, "classes are 0 to 1"),
        (lambda _: "horse", "'horse' is neither"),
    ],
)
def test_wrong_labels_are_refused(label, message):
    comparer()
    write_pairs()
    write_labels(label)
    assert message in refusal(*arguments())
    assert not Path("out.json").exists()


def test_models_that_could_show_no_loss_are_refused():
    write_pairs()
    b = Builder()
    relu = b.op("Relu", b.input("x", [1, 1, 4, 4]))
    assert "not one row of scores" in refusal(*arguments(b.save(relu)))
    flat = b.op("Flatten", relu)
    assert "one input and one output" in refusal(*arguments(b.save(flat, relu)))
    assert "every input in class 2" in refusal(*arguments(b.save(flat)))
    assert "not finite" in refusal(*arguments(b.save(b.op("Div", flat, flat))))


def test_wrong_usage():
    model = comparer()
    before = model.read_bytes()
    write_pairs(count=99)
    Path("link.onnx").symlink_to(model)
    assert "at least 100, not 99" in refusal(*arguments())
    assert "above 0%" in refusal(*arguments(tolerance="0%"), status=2)
    assert "overwrite model.onnx" in refusal(*arguments(output="link.onnx"), status=2)
    assert "overwrite" in refusal(*arguments(output=DATA / "000.npy"), status=2)
    assert "missing" in refusal(*arguments(output="missing/out.json"))
    assert "needs --data" in refusal("calibrate", model, status=2)
    assert model.read_bytes() == before
    (DATA / "labels.csv").write_text("elsewhere.npy,1\n")
    assert "no line" in refusal(*arguments())
