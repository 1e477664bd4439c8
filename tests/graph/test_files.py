import contextlib
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from binding import CleaveError, Model, Session
from helpers import DEMO_IMAGE, DEMO_MODEL, Builder, assert_close, cleave, expected_outputs, refusal


@pytest.mark.parametrize(
    "contents",
    [b"", DEMO_MODEL.read_bytes()[:100_000], DEMO_IMAGE.read_bytes(), b"<html>404</html>"],
    ids=["empty", "truncated", "image", "page"],
)
def test_a_truncated_or_foreign_model(contents):
    Path("bad.onnx").write_bytes(contents)
    assert "bad.onnx: not an ONNX model" in refusal("inspect", "bad.onnx")


def test_all_unsupported_operators_are_listed_at_once():
    b = Builder()
    branch = helper.make_graph(
        [helper.make_node("StringConcat", ["x"], ["d"])],
        "branch",
        [],
        [helper.make_empty_tensor_value_info("d")],
    )
    x = b.op(
        "Frobnicate",
        b.op("Relu", b.op("Bernoulli", b.op("Bernoulli", b.input("x", [4])))),
        domain="com.example",
    )
    message = refusal("inspect", b.save(b.op("If", x, then_branch=branch, else_branch=branch)))
    assert message.endswith("does not support: Bernoulli, com.example.Frobnicate, StringConcat")


@pytest.mark.parametrize(("kind", "most"), [("Conv", 3), ("Add", 2), ("MatMul", 2), ("Relu", 1)])
def test_a_surplus_input_is_refused(kind, most):
    b = Builder()
    y = b.op(kind, *[b.input("x", [1, 1, 1, 1])] * (most + 1), name="y")
    message = refusal("inspect", b.save(y))
    assert message.endswith(f"{kind} 'y' has {most + 1} inputs, but takes at most {most}")


@pytest.mark.parametrize("opset", [0, 1000])
def test_an_opset_out_of_range(opset):
    b = Builder(opset=opset)
    assert f"uses opset {opset}" in refusal("inspect", b.save(b.op("Relu", b.input("x", [4]))))


def test_nodes_may_come_in_any_order_but_not_in_a_cycle():
    b = Builder()
    y = b.op("Sigmoid", b.op("Relu", b.input("x", [1])))
    b.nodes.reverse()
    assert Session(Model(b.save(y))).run({"x": -np.ones(1, "f")})[0] == 0.5
    b.nodes[1].input[0] = y
    assert "cycle" in refusal("inspect", b.save(y))


@pytest.fixture
def external():
    b = Builder()
    model = b.model(b.conv(b.conv(b.input("x", [1, 32, 4, 4]), 32, 32, name="middle"), 32, 16))
    Path("folder").mkdir()
    onnx.save(model, "folder/model.onnx", save_as_external_data=True, location="weights.bin")
    return Path("folder/model.onnx"), {"x": b.noise(1, 32, 4, 4)}


def test_external_data_is_beside_the_model_and_goes_with_its_parts(external):
    path, feed = external
    expected = expected_outputs(path, feed)
    assert_close(Session(Model(path)).run(feed), expected)
    cleave("split", path, "--cut", "middle", "--output", "parts")
    (middle,) = expected_outputs("parts/part_0.onnx", feed)
    assert_close(expected_outputs("parts/part_1.onnx", {"middle": middle}), expected)


@pytest.mark.parametrize("location", ["../outside.bin", "link.bin", "absolute"])
def test_external_data_may_not_leave_the_folder(external, location):
    path, _ = external
    outside = Path("folder/weights.bin").rename("outside.bin").resolve()
    Path("folder/link.bin").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for weight in model.graph.initializer for entry in weight.external_data):
        if entry.key == "location":
            entry.value = str(outside) if location == "absolute" else location
    path.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal("inspect", path)


def test_truncated_external_data(external):
    Path("folder/weights.bin").write_bytes(bytes(100))
    assert "is truncated" in refusal("inspect", external[0])


def test_a_damaged_model_runs_or_is_refused():
    b = Builder()
    x = b.op(
        "MaxPool",
        b.op("Relu", b.conv(b.input("x", [1, 1, 20, 20]), 1, 2, 3, strides=[2, 1])),
        kernel_shape=[2, 2],
    )
    x = b.op(
        "Reshape", b.op("GlobalAveragePool", b.op("Concat", x, x, axis=1)), b.constant([1, -1])
    )
    intact = b.model(b.op("Gemm", x, b.weight(2, 4), transB=1)).SerializeToString()
    chance, ran = random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(intact)
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 2, 3, 127, 255])
        Path("damaged.onnx").write_bytes(damaged)
        with contextlib.suppress(CleaveError):
            Session(Model(Path("damaged.onnx")), 1).run({"x": b.noise(1, 1, 20, 20)})
            ran += 1
    assert 100 < ran < 2900
