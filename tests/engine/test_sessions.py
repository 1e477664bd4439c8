import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from binding import COMMAND, CleaveError, Model, Session, library
from helpers import Builder, assert_close, cleave_json, expected_outputs
from serving_helpers import IS_SANITIZED


def open_sized_model():
    b = Builder()
    x = b.op("Relu", b.conv(b.input("x", [None, 16, None, None]), 16, 32, 3, sparsity=0.9))
    batch = b.op("Slice", b.op("Shape", x), b.constant([0]), b.constant([1]))
    y = b.op("Reshape", x, b.op("Concat", batch, b.constant([-1]), axis=0))
    model = b.model(y)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info(x, 1, [1, 32, 8, 8]))  # stale
    onnx.save(model, "model.onnx")
    onnx.save(b.model(y), "clean.onnx")
    return b


def test_sizes_change_from_call_to_call():
    b = open_sized_model()
    session = Session(Model(Path("model.onnx")))
    for batch, side in [(1, 8), (3, 60), (1, 8), *((1, side) for side in range(1, 14)), (3, 60)]:
        feed = {"x": b.noise(batch, 16, side, side + 1)}
        assert_close(session.run(feed), expected_outputs("clean.onnx", feed))


def test_threads_share_a_model():
    b = open_sized_model()
    model = Model(Path("model.onnx"))
    feeds = [{"x": b.noise(1, 16, side, side)} for side in range(10, 34)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: Session(model, 2).run(feed), feeds))
    for feed, result in zip(feeds, results, strict=True):
        assert_close(result, expected_outputs("clean.onnx", feed))


def test_outputs_may_be_inputs_weights_and_each_other():
    b = Builder()
    x, weight = b.input("x", [1, 2, 3, 3]), b.weight(2, 1, 1)
    y = b.op("Add", b.op("Relu", x), weight)
    path = b.save(
        y,
        b.op("Identity", y),
        b.op("Flatten", x),
        b.op("Identity", x),
        b.op("Relu", weight),
        weight,
    )
    session = Session(Model(path))
    for _ in range(2):
        feed = {"x": b.noise(1, 2, 3, 3)}
        assert_close(session.run(feed), expected_outputs(path, feed))


def test_an_output_may_be_the_next_input():
    b = Builder()
    path = b.save(b.op("MatMul", b.input("state", [9, 200]), b.weight(200, 200)))
    session = Session(Model(path))
    (first,) = session.run({"state": b.noise(9, 200)})
    address = library().cleave_session_output(session.handle, 0).data
    in_place = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), (9, 200))
    assert_close(session.run({"state": in_place}), expected_outputs(path, {"state": first}))


def test_weights_listed_as_inputs_are_weights():
    b = Builder()
    y = b.conv(b.input("x", [1, 64, 14, 14]), 64, 64, sparsity=0.95)
    b.input("w0", [64, 64, 1, 1])
    (inspection,) = cleave_json("inspect", b.save(y))
    assert [tensor["name"] for tensor in inspection["inputs"]] == ["x"]
    assert inspection["layers"][0]["sparse"]


def test_an_unusual_layer_leaves_the_others_sparse():
    b = Builder()
    x = b.conv(b.input("x", [1, 128, 28, 28]), 128, 128, sparsity=0.9, name="before")
    x = b.conv(b.op("Softmax", x, axis=1), 128, 128, 3, group=4, sparsity=0.9, name="grouped")
    x = b.conv(
        b.conv(x, 128, 256, sparsity=0.9, name="after"), 256, 256, 3, sparsity=0.2, name="barely"
    )
    (inspection,) = cleave_json("inspect", b.save(x))
    layers = {layer["outputs"][0]["name"]: layer for layer in inspection["layers"]}
    assert [name for name, layer in layers.items() if layer["sparse"]] == ["before", "after"]
    assert "as fast as dense" in layers["after"]["reason"]
    assert "no sparse kernel" in layers["grouped"]["reason"]
    assert "too few zeros" in layers["barely"]["reason"]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        (
            {"a": np.zeros((2, 4), "f"), "b": np.zeros(3, "f")},
            r"'a' must be float32 \?x3, but is float32 2x4",
        ),
        ({"a": np.zeros((2, 3)), "b": np.zeros(3, "f")}, "but is float64"),
        ({"a": np.zeros((2, 3), "f"), "b": np.zeros(2, "f")}, "Add 'sum'.* do not broadcast"),
        ({"a": np.zeros((2, 3), "f"), "c": np.zeros(3, "f")}, "no input 'c'; it takes 'a', 'b'"),
        ({"a": np.zeros((2, 3), "f")}, "takes 2 inputs"),
    ],
)
def test_a_wrong_input_is_named_and_the_session_goes_on(feed, message):
    b = Builder()
    session = Session(
        Model(b.save(b.op("Add", b.input("a", [None, 3]), b.input("b", [None]), name="sum")))
    )
    with pytest.raises(CleaveError, match=message):
        session.run(feed)
    assert session.run({"b": np.ones(3, "f"), "a": np.ones((1, 3), "f")})[0].tolist() == [[2, 2, 2]]


def test_a_shape_past_the_limit_is_refused():
    b = Builder()
    y = b.op("Add", b.input("a", [10**5, 1]), b.input("b", [10**5]))
    with pytest.raises(CleaveError, match="past the limit"):
        Session(Model(b.save(y))).run({"a": np.zeros((10**5, 1), "f"), "b": np.zeros(10**5, "f")})


@pytest.mark.parametrize("rows", [1, 7, 50])
def test_a_product_deeper_than_the_cache(rows):
    b = Builder()
    x, skipped = b.input("x", [rows, 9001]), b.input("skipped", [rows, 300])
    product = b.op("Gemm", x, b.weight(300, 9001), b.weight(300), transB=1)
    path = b.save(b.op("Relu", b.op("Add", product, skipped)))
    feed = {"x": b.noise(rows, 9001), "skipped": b.noise(rows, 300)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))


def test_weights_are_freed_early_only_if_nothing_needs_them():
    b = Builder()
    shared, shown = b.weight(16, 16, 3, 3), b.weight(16, 16, 1, 1)
    x = b.op("Conv", b.conv(b.input("x", [1, 16, 40, 40]), 16, 16), shared)
    x = b.op("Conv", b.op("Conv", x, shared, strides=[2, 2]), shown)
    path, feed = b.save(x, b.op("Identity", shown)), {"x": b.noise(1, 16, 40, 40)}
    expected = expected_outputs(path, feed)
    assert_close(Session(Model(path), 2).run(feed), expected)
    model = Model(path)
    assert_close(Session(model, 1).run(feed), expected)
    first, second = Session(model, 1), Session(model, 2)
    del model
    assert_close(first.run(feed), expected)
    assert_close(second.run(feed), expected)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(("groups", "inputs", "outputs"), [(32, 4, 4), (9, 1, 2), (7, 20, 3)])
def test_groups_narrower_than_a_vector(groups, inputs, outputs, size):
    b = Builder()
    shape = [2, groups * inputs, 9, 10]
    weights, bias = b.weight(groups * outputs, inputs, size, size), b.weight(groups * outputs)
    path = b.save(b.op("Conv", b.input("x", shape), weights, bias, group=groups, pads=[1] * 4))
    feed = {"x": b.noise(*shape)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer holds freed memory back")
def test_a_process_gives_back_the_memory_of_pruned_weights():
    b = Builder()
    x = b.conv(b.input("x", [1, 3, 8, 8]), 3, 160)
    for _ in range(300):
        x = b.op("Tanh", b.conv(x, 160, 160, sparsity=0.97))
    path = b.save(x)
    command = [COMMAND, "run", path, "-", "--resize", "8", "--crop", "8", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        run.stdin.write(b"P6 8 8 255\n" + bytes(192))
        assert run.stdout.readline()
        held = Path(f"/proc/{run.pid}/status").read_text().split("RssAnon:")[1].split()[0]
    assert 1024 * int(held) < 0.6 * Path(path).stat().st_size
