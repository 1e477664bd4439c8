import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from binding import BUILD
from helpers import (
    DEMO_CUT,
    DEMO_IMAGE,
    DEMO_MODEL,
    Builder,
    assert_close,
    cleave,
    cleave_json,
    expected_outputs,
    refusal,
)


def identity_model(shape, element_type=1):
    b = Builder()
    return b.save(b.op("Identity", b.input("x", shape, element_type)))


def test_a_classifier_shows_its_recipe_and_top_five():
    result = cleave("run", DEMO_MODEL, DEMO_IMAGE, DEMO_IMAGE, "--output", "out", status=2)
    assert "would both be written" in result.stderr
    assert not Path("out").exists()
    result = cleave("run", DEMO_MODEL, DEMO_IMAGE, "--output", "out")
    assert "gray from 0 to 1, mean 0.286, std 0.353" in result.stderr
    lines = result.stdout.splitlines()
    assert (len(lines), lines[1].split("%")[1].strip()) == (6, "ankle boot")
    pixels = np.asarray(Image.open(DEMO_IMAGE), np.float32)[None, None] / 255
    expected = expected_outputs(DEMO_MODEL, {"input": (pixels - 0.286) / 0.353})
    assert_close([np.load("out/sample.0.npy")], expected)


def test_an_image_without_a_recipe_names_the_flags():
    model = identity_model([1, 3, 224, 224])
    assert "--recipe imagenet" in refusal("run", model, DEMO_IMAGE, status=2)
    result = cleave("run", model, DEMO_IMAGE, "--recipe", "imagenet", "--mean", "0.5", "--bgr")
    assert "side to 256 (bilinear), centre crop 224x224" in result.stderr
    assert "mean 0.5, std 0.229,0.224,0.225, then BGR" in result.stderr


@pytest.mark.parametrize("text", ["a\nb\nc", "\ufeffa\r\nb\r\nc\r\n\r\n"])
def test_labels_from_a_file(text):
    Path("labels.txt").write_bytes(text.encode())
    np.save("x.npy", np.float32([[0.7, 0.1, 0.2]]))
    (result,) = cleave_json("run", identity_model([1, 3]), "x.npy", "--labels", "labels.txt")
    assert [(top["label"], round(top["probability"], 3)) for top in result["top"]] == [
        ("a", 0.7),
        ("c", 0.2),
        ("b", 0.1),
    ]


def test_a_folder_runs_in_name_order_and_a_bad_file_costs_only_itself():
    Path("photos/inner.png").mkdir(parents=True)
    for name in ["b.PNG", "a.jpeg", "._a.jpeg", "notes.txt", "\udcff.png"]:
        shutil.copy(DEMO_IMAGE, f"photos/{name}")
    assert [line["input"] for line in cleave_json("run", DEMO_MODEL, "photos")] == [
        "photos/a.jpeg",
        "photos/b.PNG",
        "photos/?.png",
    ]
    Path("photos/a.jpeg").write_text("text")
    result = cleave("run", DEMO_MODEL, "photos", "--json", status=1)
    assert "photos/a.jpeg is not a JPEG, PNG or .npy file" in result.stderr
    assert len(result.stdout.splitlines()) == 2


def test_several_inputs_and_outputs():
    b = Builder()
    model = b.save(b.op("Sub", b.input("a", [2]), b.input("b", [2])), b.op("Shape", "a"))
    np.save("first.npy", np.float32([1, 2]))
    np.save("second.npy", np.float32([5, 7]))
    cleave("run", model, "b=first.npy", "a=second.npy", "--output", ".")
    assert [np.load(f"first.{k}.npy").tolist() for k in (0, 1)] == [[4, 5], [2]]
    assert "NAME=FILE.npy" in refusal("run", model, "first.npy", "second.npy", status=2)
    assert "takes 2 inputs ('a', 'b')" in refusal("run", model, "a=first.npy", status=2)


def test_an_output_never_replaces_an_input():
    for name in ("x.npy", "x.0.npy"):
        np.save(name, np.float32([1]))
    assert "overwrite the input" in refusal(
        "run", identity_model([1]), ".", "--output", ".", status=2
    )


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24, dtype="f").reshape(2, 3, 4).T,
        np.arange(6, dtype=">f4"),
        np.float32(3),
        np.zeros((0, 3), "f"),
        np.array([np.nan, np.inf], "f")[None],
        np.arange(5),
        np.array([True, False]),
    ],
    ids=lambda _: "",
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0)])
def test_npy_files_as_numpy_saves_them(array, version):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asanyarray(array), version)
    cleave_json(
        "run",
        identity_model(None, {"f": 1, "i": 7, "b": 9}[array.dtype.kind]),
        "x.npy",
        "--output",
        "out",
    )
    np.testing.assert_array_equal(
        np.load("out/x.0.npy"), array.astype(array.dtype.name), strict=True
    )


def test_a_wrong_or_truncated_tensor():
    np.save("x.npy", np.zeros((1, 28, 28), "f"))
    assert refusal("run", DEMO_MODEL, "x.npy").endswith(
        "x.npy: the input 'input' must be float32 1x1x28x28, but is float32 1x28x28"
    )
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:500])
    assert "x.npy: truncated" in refusal("run", DEMO_MODEL, "x.npy")


@pytest.mark.parametrize(
    "words",
    [
        ["--threads", "0"],
        ["--threads"],
        ["--wat"],
        ["--cut", "relu"],
        ["--edge", "ftp://host"],
        ["--mean", "red"],
        ["--recipe", "coco"],
        ["--crop", "30"],
    ],
)
def test_wrong_usage_exits_with_2(words):
    assert refusal("run", DEMO_MODEL, DEMO_IMAGE, *words, status=2).startswith("cleave: ")


@pytest.mark.parametrize("command", ["run", "serve", "inspect", "bench", "split"])
def test_help(command):
    assert command in cleave("--help").stdout
    assert cleave(command, "--help").stdout.startswith(f"Usage: cleave {command} ")


@pytest.mark.parametrize("inputs", [[], [DEMO_IMAGE]])
def test_bench(inputs, edge):
    (result,) = cleave_json(
        "bench", DEMO_MODEL, *inputs, "--runs", 7, "--edge", edge, "--cut", DEMO_CUT
    )
    assert (result["runs"], result["placement"]) == (7, "split")
    assert 0 < result["median_ms"] <= result["p99_ms"]


def test_the_c_example(edge):
    output = subprocess.check_output([BUILD / "classify", DEMO_MODEL, DEMO_IMAGE, edge, DEMO_CUT])
    assert output.startswith(b"class 9 (ankle boot)")
    assert b" 0 bytes" not in output
