"""Compressed files, sparse tensors, and saving a model with changed weights."""

import contextlib
import random
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from binding import BUILD, CleaveError, Model, Session, serving
from helpers import (
    DEMO_MODEL,
    Builder,
    assert_close,
    classify,
    cleave,
    cleave_json,
    expected_outputs,
    refusal,
)

LIMIT = 1.4  # zeroes five in six of normal weights
FEED = {"x": np.random.default_rng(1).normal(size=(2, 16)).astype("f"), "c": np.array(True)}
FEEDS = [FEED, FEED | {"c": np.array(False)}]


def zstd(contents, *options):
    return subprocess.check_output(["zstd", *options], input=contents)


def resave(source, target, form="dense", limit=LIMIT, *names, status=0):
    command = [BUILD / "tests/resave", source, target, form, str(limit), *names]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    assert status or int(result.stdout) == Path(target).stat().st_size
    return result.stderr


def dense(array, name):
    tensor = numpy_helper.from_array(array, name)
    tensor.doc_string = f"about {name}"
    return tensor


def flat_sparse(array, name):
    indices = numpy_helper.from_array(np.flatnonzero(array))
    return helper.make_sparse_tensor(dense(array[array != 0], name), indices, array.shape)


def coordinate_sparse(array, name):
    indices = numpy_helper.from_array(np.argwhere(array))
    return helper.make_sparse_tensor(dense(array[array != 0], name), indices, array.shape)


def network(limit=0.0, store=dense, calls=1):
    """Has a weight in every place that can hold one. Both branches call theirs 'own'."""
    generator = np.random.default_rng(0)
    node, declare = helper.make_node, helper.make_tensor_value_info

    def noise(*shape):
        array = generator.normal(size=shape).astype("f")
        return np.where(np.abs(array) < limit, np.float32(0), array)

    def constant(name):
        key = "value" if store is dense else "sparse_value"
        return node("Constant", [], [name], **{key: store(noise(16, 16), name)})

    def graph(name, nodes, inputs, weight):
        key = "initializer" if store is dense else "sparse_initializer"
        output = declare(nodes[-1].output[0], TensorProto.FLOAT, ["batch", 16])
        weights = {key: [store(noise(16, 16), weight)]}
        return helper.make_graph(nodes, name, inputs, [output], doc_string=name, **weights)

    def branch(name):
        products = [node("MatMul", ["b", "own"], ["p"]), node("MatMul", ["p", "k"], [name])]
        return graph(name, [constant("k"), *products], [], "own")

    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    body = [constant("inner"), node("MatMul", ["in", "inner"], ["out"])]
    nodes = [
        constant("outer"),
        node("Constant", [], ["bias"], value_floats=noise(16).tolist()),
        node("Gemm", ["x", "w", "bias"], ["a"], doc_string="the first"),
        node("MatMul", ["a", "outer"], ["b"]),
        node("If", ["c"], ["y0"], then_branch=branch("yes"), else_branch=branch("no")),
        *(node("Mix", [f"y{i}"], [f"y{i + 1}"], domain="local") for i in range(calls)),
    ]
    inputs = [declare("x", TensorProto.FLOAT, ["batch", 16]), declare("c", TensorProto.BOOL, [])]
    model = helper.make_model(
        graph("main", nodes, inputs, "w"),
        opset_imports=opsets,
        ir_version=10,
        functions=[helper.make_function("local", "Mix", ["in"], ["out"], body, opsets)],
        producer_name="someone",
        doc_string="a model",
    )
    helper.set_model_props(model, {"author": "me", "cleave.labels": "a\nb"})
    return model


def assert_runs_as(path, model):
    onnx.save(model, "expected.onnx")
    for feed in FEEDS:
        assert_close(Session(Model(path)).run(feed), expected_outputs("expected.onnx", feed))


@pytest.mark.parametrize("form", ["sized", "stream", "frames"])
def test_a_compressed_model_runs(form):
    plain = DEMO_MODEL.read_bytes()
    parts = [plain[:1000], plain[1000:]] if form == "frames" else [plain]
    Path("model.onnx.zst").write_bytes(
        b"".join(zstd(p, *[f"--stream-size={len(p)}"] * (form != "stream")) for p in parts)
    )
    classify(Session(Model("model.onnx.zst")))


def test_annotate_reads_and_writes_compressed_files():
    Path("labels.txt").write_text("one\ntwo\n")
    cleave("annotate", DEMO_MODEL, "--labels", "labels.txt", "--output", "a.onnx.zst")
    cleave("annotate", "a.onnx.zst", "--output", "b.onnx")
    unpacked = onnx.load_from_string(zstd(Path("a.onnx.zst").read_bytes(), "-d"))
    for saved in (unpacked, onnx.load("b.onnx")):
        assert saved.graph == onnx.load(DEMO_MODEL).graph
        assert "one\ntwo\n" in [entry.value for entry in saved.metadata_props]


def test_a_server_publishes_compressed_models_unless_a_plain_one_has_the_name():
    Path("models/nested/2").mkdir(parents=True)
    for name in ("flat.onnx.zst", "nested/2/model.onnx.zst", "both.onnx"):
        resave(DEMO_MODEL, f"models/{name}", limit=0)
    resave(DEMO_MODEL, "models/both.onnx.zst", limit=np.inf)
    with serving(Path("store"), flags=["--models", "models"]) as server:
        for name in ("flat", "nested", "both"):
            classify(Session(Model(name, edge=server.url)))


def test_a_bad_compressed_file_is_refused():
    resave(DEMO_MODEL, "good.onnx.zst", limit=0)
    good = Path("good.onnx.zst").read_bytes()
    changed = bytearray(good)
    changed[len(good) // 2] ^= 1
    declares_a_terabyte = good[:4] + b"\xc0\x00" + (1 << 40).to_bytes(8, "little")
    for contents, problem in [
        *((good[:size], "the compressed file is truncated") for size in (4, 9, 5000, -1)),
        (changed, "the compressed file is damaged"),
        (good + b"trailing", "the compressed file is damaged"),
        (declares_a_terabyte, "unpacks to more than the limit"),
        (zstd(b""), "not an ONNX model"),
        (zstd(good), "not an ONNX model"),
    ]:
        Path("bad.onnx.zst").write_bytes(contents)
        assert f"bad.onnx.zst: {problem}" in refusal("inspect", "bad.onnx.zst")


@pytest.mark.parametrize("store", [flat_sparse, coordinate_sparse])
@pytest.mark.parametrize("limit", [LIMIT, np.inf])
def test_sparse_tensors_are_read_everywhere(store, limit):
    onnx.save(network(limit, store), "sparse.onnx")
    assert_runs_as("sparse.onnx", network(limit))


def save_with_sparse_weight(indices, shape):
    model = network()
    tensors = dense(np.ones(2, "f"), "s0"), dense(np.array(indices), "")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*tensors, shape))
    onnx.save(model, "bad.onnx")
    return "bad.onnx"


@pytest.mark.parametrize(
    ("indices", "shape", "problem"),
    [
        ([0, 6], [2, 3], "index 6 is out of range"),
        ([-1, 0], [2, 3], "index -1 is out of range"),
        ([[0, 0], [0, 3]], [2, 3], "index 3 is out of range"),
        ([0, 1], [0, 3], "index 0 is out of range"),
        ([1, 1], [2, 3], "ascending"),
        ([[1, 0], [0, 1]], [2, 3], "ascending"),
        ([0, 1, 2], [2, 3], "do not go with int64 indices of shape 3"),
        ([[0], [1]], [2, 3], "do not go with int64 indices of shape 2x1"),
        ([0.0, 1.0], [2, 3], "do not go with float64"),
        ([0, 1], [1 << 20, 1 << 20], "limit"),
    ],
)
def test_a_bad_sparse_tensor_is_refused(indices, shape, problem):
    message = refusal("inspect", save_with_sparse_weight(indices, shape))
    assert "the weight 's0'" in message
    assert problem in message


def test_damaged_sparse_tensors_load_or_are_refused():
    intact = network(2.8, coordinate_sparse).SerializeToString()
    chance, loaded = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(intact)
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 2, 3, 127, 255])
        Path("damaged.onnx").write_bytes(damaged)
        with contextlib.suppress(CleaveError):
            Model("damaged.onnx")
            loaded += 1
    assert 50 < loaded < 950


@pytest.mark.parametrize("source", ["plain", "compressed", "external"])
def test_saving_changes_the_weights_and_nothing_else(source):
    external = {"location": "data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(network(), "in.onnx", save_as_external_data=source == "external", **external)
    if source == "compressed":
        Path("in.onnx").write_bytes(zstd(Path("in.onnx").read_bytes()))
    resave("in.onnx", "out.onnx.zst")
    assert onnx.load_from_string(zstd(Path("out.onnx.zst").read_bytes(), "-d")) == network(LIMIT)


def test_saving_adds_no_image_layers():
    resave(DEMO_MODEL, "out.onnx", limit=0)
    assert onnx.load("out.onnx") == onnx.load(DEMO_MODEL)


@pytest.mark.parametrize("store", [dense, coordinate_sparse])
@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("limit", [0, LIMIT, np.inf])
def test_saving_stores_sparsely_what_gets_smaller(store, form, limit):
    onnx.save(network(0, store), "in.onnx")
    resave("in.onnx", "out.onnx", form, limit)
    saved = onnx.load("out.onnx")
    onnx.checker.check_model(saved)
    (choice,) = (node for node in saved.graph.node if node.op_type == "If")
    for graph in (saved.graph, *(attribute.g for attribute in choice.attribute)):
        assert len(graph.sparse_initializer) == (form == "sparse" and limit > 0)
    assert_runs_as("out.onnx", network(limit))
    # ONNX Runtime can crash on the sparse constants that the other input keeps.
    for feed in FEEDS if store is dense else []:
        assert_close(expected_outputs("out.onnx", feed), expected_outputs("expected.onnx", feed))


def test_a_constant_of_a_function_changes_for_all_calls_or_none():
    onnx.save(network(calls=2), "in.onnx")
    assert "several calls" in resave("in.onnx", "out.onnx", "dense", LIMIT, "inner", status=1)
    assert not Path("out.onnx").exists()
    resave("in.onnx", "out.onnx")
    assert onnx.load("out.onnx") == network(LIMIT, calls=2)


def pruned_layers(side):
    b = Builder()
    x = b.input("x", [1, 256, side, side])
    for _ in range(8):
        x = b.conv(x, 256, 256, sparsity=0.85)
    return b, b.save(x)


@pytest.mark.parametrize(("side", "share"), [(14, 0.35), ("side", 0.55)])
def test_a_running_model_holds_no_dense_copy_of_pruned_weights(side, share):
    _, path = pruned_layers(side)
    (result,) = cleave_json("bench", path, "--runs", 1, "--shape", "1x256x14x14")
    assert 0.15 < result["weight_bytes"] / path.stat().st_size < share


def test_pruned_weights_come_back_for_another_shape():
    b, path = pruned_layers("side")
    session = Session(Model(path))
    for side in (14, 1, 7):
        feed = {"x": b.noise(1, 256, side, side)}
        assert_close(session.run(feed), expected_outputs(path, feed))
