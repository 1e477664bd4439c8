"""cleave prune on models and files as exporters and users leave them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from helpers import Builder, cleave, cleave_json, machine, refusal
from reference import open_reference


def prune(model, *flags, output="pruned.onnx"):
    (report,) = cleave_json("prune", model, *flags, "--output", output)
    return report


def zeros_of(path="pruned.onnx"):
    tensors = onnx.load(path).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor) == 0 for tensor in tensors}


def save_examples(rows, folder="data"):
    Path(folder).mkdir(parents=True)
    for index, row in enumerate(rows):
        np.save(f"{folder}/{index}.npy", row[None])


def output_error(model, inputs):
    wanted, given = (
        open_reference(Path(path)).run(None, {"x": inputs})[0] for path in (model, "pruned.onnx")
    )
    return np.sqrt(np.mean((given - wanted) ** 2)) / wanted.std()


def two_layers(net, sparsity=0.0):
    first, second = net.weight(32, 16, sparsity=sparsity), net.weight(8, 32)
    x = net.op("Gemm", net.input("x", ["batch", 16]), first, net.weight(32), transB=1, name="first")
    return net.save(net.op("Gemm", x, second, transB=1, name="second")), first, second


@pytest.mark.parametrize("view", ["Transpose", "Reshape", "Cast", "Identity"])
def test_weights_are_pruned_through_casts_and_views(view):
    net = Builder()
    matrix = net.noise(24, 8)
    stored = {"Transpose": matrix.T, "Reshape": matrix.reshape(2, 12, 8), "Identity": matrix}
    weight = net.constant(stored.get(view, matrix.astype(np.float16)))
    sizes = [net.constant(np.array([-1, 8]))] if view == "Reshape" else []
    seen = net.op(view, weight, *sizes, **({"to": 1} if view == "Cast" else {}))
    model = net.save(net.op("MatMul", net.input("x", ["batch", 24]), seen))
    inputs = net.noise(200, 3) @ net.noise(3, 24)
    save_examples(inputs[:120])
    prune(model, "--pattern", "2:4", "--data", "data", "--steps", 5)
    zeros = zeros_of()[weight]
    zeros = zeros.T if view == "Transpose" else zeros
    assert np.all(zeros.reshape(6, 4, 8).sum(1) == 2)
    assert output_error(model, inputs) < 0.1


def test_layers_that_cannot_be_pruned_or_refitted_are_told():
    net = Builder()
    x, shared = net.input("x", [1, 8]), net.weight(8, 8)
    for weight in (shared, shared, net.op("Neg", net.weight(8, 8))):
        x = net.op("MatMul", x, weight)
    model = net.save(x)
    save_examples(net.noise(8, 8))
    flags = ["--sparsity", 0.5, "--data", "data", "--steps", 1, "--output", "pruned.onnx"]
    notes = cleave("prune", model, *flags).stderr
    assert "uncounted: 1" in notes
    assert "1 of 1 layers cannot be refitted" in notes
    assert "nothing to prune" in refusal(
        "prune", model, *flags, "--exclude", net.nodes[2].output[0]
    )


def test_the_stem_may_be_excluded():
    net = Builder()
    model = net.save(net.conv(net.conv(net.input("x", [1, 3, 4, 4]), 3, 8, name="stem"), 8, 8))
    assert prune(model, "--sparsity", 0.5, "--exclude", "stem")["after"]["sparsity"] == 0.5


def test_inputs_that_hardly_vary_can_be_refitted():
    net = Builder()
    x = net.input("x", ["batch", 96])
    model = net.save(net.op("Gemm", x, net.weight(96, 2), net.weight(2)))
    inputs = 10 * net.noise(96) + 1e-4 * net.noise(32, 96)
    save_examples(inputs)
    prune(model, "--sparsity", 0.5, "--data", "data", "--steps", 1, "--seed", 0)
    assert output_error(model, inputs) < 1e-3


def test_training_keeps_the_zeros_of_an_excluded_layer():
    net = Builder()
    model, first, _ = two_layers(net, sparsity=0.8)
    save_examples(net.noise(16, 16))
    flags = ["--data", "data", "--steps", 5, "--schedule", "constant", "--exclude", "first"]
    prune(model, "--sparsity", 0.5, *flags)
    np.testing.assert_array_equal(zeros_of()[first], zeros_of(model)[first])


def test_a_layer_that_was_pruned_before_is_not_taken_to_be_worthless():
    net = Builder()
    model, first, _ = two_layers(net, sparsity=0.85)
    save_examples(net.noise(64, 16))
    prune(model, "--sparsity", 0.7, "--data", "data", "--one-shot", "--scope", "search")
    assert zeros_of()[first].mean() < 0.92


def test_the_output_error_is_of_the_whole_output():
    net = Builder()
    model = net.save(net.op("MatMul", net.input("x", ["batch", 16]), net.weight(16, 64)))
    inputs = np.tile(net.noise(16), (8, 1))
    save_examples(inputs)
    report = prune(model, "--sparsity", 0.7, "--data", "data", "--one-shot")
    assert report["after"]["output_error"] == pytest.approx(output_error(model, inputs), rel=1e-3)


@pytest.mark.parametrize(
    ("names", "note"),
    [("ab", "2 subfolders are not named for a class"), ("01", "check the labels")],
)
def test_labels_that_do_no_good_are_told(names, note):
    net = Builder()
    model = net.save(net.op("MatMul", net.input("x", [1, 2]), net.constant(np.eye(2, dtype="f"))))
    for name, row in zip(names, ([0, 9], [9, 0]), strict=True):
        save_examples(np.float32([row] * 60), f"data/{name}")
    flags = ["--sparsity", 0.5, "--data", "data", "--one-shot", "--output", "pruned.onnx"]
    assert note in cleave("prune", model, *flags).stderr


def test_a_label_may_be_written_as_a_float():
    net = Builder()
    model, *_ = two_layers(net)
    save_examples(net.noise(8, 16))
    Path("data/labels.csv").write_text("".join(f"{index}.npy,3.0\n" for index in range(8)))
    assert prune(model, "--sparsity", 0.5, "--data", "data", "--one-shot")["labelled"] == 2


def test_external_data_is_counted_and_never_overwritten():
    model, *_ = two_layers(Builder())
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights.bin")
    report = prune(model, "--sparsity", 0.5)
    assert (
        report["before"]["file_bytes"] == model.stat().st_size + Path("weights.bin").stat().st_size
    )
    flags = ["--sparsity", 0.5, "--output", "weights.bin"]
    assert "overwrite" in refusal("prune", model, *flags, status=2)


def test_an_output_does_not_replace_a_pipe():
    model, *_ = two_layers(Builder())
    os.mkfifo("pipe")
    assert "not a regular file" in refusal("prune", model, "--sparsity", 0.5, "--output", "pipe")
    assert Path("pipe").is_fifo()


def test_a_missed_goal_is_an_error_and_leaves_the_output_alone():
    net = Builder()
    model = net.save(
        net.op("MatMul", net.input("x", [1, 2]), net.constant(9 * np.eye(2, dtype="f")))
    )
    save_examples(net.noise(120, 2))
    Path("pruned.onnx").write_text("earlier")
    flags = ["--data", "data", "--one-shot", "--profile", machine("device.json", 1e9)]
    result = cleave("prune", model, "--max-loss", "5%", *flags, "--output", "pruned.onnx", status=1)
    assert "missed-pruned.onnx" in result.stderr
    assert zeros_of("missed-pruned.onnx")
    assert Path("pruned.onnx").read_text() == "earlier"


def test_batch_norm_that_was_not_folded_is_trained_through():
    net = Builder()
    x = net.conv(net.conv(net.input("x", ["batch", 3, 6, 6]), 3, 16), 16, 16, 3)
    statistics = [net.constant(1 + 0.1 * net.noise(16)) for _ in range(4)]
    model = net.save(net.op("Relu", net.op("BatchNormalization", x, *statistics)))
    inputs = net.noise(64, 3, 6, 6)
    save_examples(inputs[:32])
    prune(model, "--sparsity", 0.7)
    by_magnitude = output_error(model, inputs[32:])
    flags = ["--data", "data", "--schedule", "constant", "--steps", 400, "--rate", 0.03]
    prune(model, "--sparsity", 0.7, *flags, "--batch", 4)
    assert output_error(model, inputs[32:]) < by_magnitude / 2
