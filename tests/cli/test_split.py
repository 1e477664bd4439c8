import os
import shutil
from pathlib import Path

import onnx
import pytest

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
from random_networks import RandomNetwork
from reference import open_reference


def run_parts(folder, feed):
    """Every tensor that ONNX Runtime gets from the parts, and the bytes that the last one reads."""
    tensors = dict(feed)
    for path in sorted(Path(folder).glob("part_*.onnx")):
        onnx.checker.check_model(path, full_check=True)
        part = open_reference(path)
        inputs = {value.name: tensors[value.name] for value in part.get_inputs()}
        tensors |= zip(
            (value.name for value in part.get_outputs()), part.run(None, inputs), strict=True
        )
    return tensors, sum(array.nbytes for array in inputs.values())


@pytest.mark.parametrize("seed", range(40))
def test_parts_run_in_onnx_runtime_and_cross_the_bytes_that_inspect_says(seed):
    network = RandomNetwork(seed)
    path = network.save(*network.outputs)
    layer = network.pick(*cleave_json("inspect", path)[0]["layers"][:-1])
    cleave("split", path, "--cut", layer["outputs"][0]["name"], "--output", "parts")
    tensors, crossing = run_parts("parts", network.feed)
    assert_close([tensors[name] for name in network.outputs], expected_outputs(path, network.feed))
    assert crossing == layer["cut_bytes"]


def test_cuts_are_sized_quickly_when_two_long_branches_take_turns():
    b = Builder()
    left = right = b.input("x", [4])
    for _ in range(45_000):
        left, right = b.op("Relu", left), b.op("Relu", right)
    path = b.save(b.op("Add", left, right))
    before = os.times().children_user
    (inspection,) = cleave_json("inspect", path)
    assert os.times().children_user - before < 25
    assert {layer["cut_bytes"] for layer in inspection["layers"][:-1]} == {32}


def test_open_sizes_stay_open_in_three_parts():
    b = Builder()
    first = b.conv(b.input("x", ["batch", 3, None, None]), 3, 8)
    second = b.conv(b.op("Relu", first), 8, 8, 3)
    path = b.save(y := b.op("Add", first, second))
    cleave("split", path, "--cut", first, "--cut", second, "--output", "parts")
    feed = {"x": b.noise(2, 3, 5, 9)}
    assert_close([run_parts("parts", feed)[0][y]], expected_outputs(path, feed))
    assert (
        "part_2.onnx is left from"
        in cleave("split", path, "--cut", first, "--output", "parts", status=2).stderr
    )


def test_the_recipe_and_labels_travel_with_the_parts():
    cleave("split", DEMO_MODEL, "--cut", DEMO_CUT, "--output", ".")
    cleave("run", "part_0.onnx", DEMO_IMAGE, "--output", ".")
    assert cleave_json("run", "part_1.onnx", "sample.0.npy")[0]["top"][0]["label"] == "ankle boot"


def test_the_model_is_never_overwritten():
    shutil.copy(DEMO_MODEL, "part_1.onnx")
    assert "overwrite" in refusal(
        "split", "part_1.onnx", "--cut", DEMO_CUT, "--output", ".", status=2
    )
    assert not Path("part_0.onnx").exists()
