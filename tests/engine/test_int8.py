"""Quantised models on the integer kernels."""

import logging
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from binding import Model, Session
from helpers import Builder, cleave, cleave_json
from quantized_networks import QuantizedBuilder, random_quantized_network, unoptimised
from reference import relative_error

SEEDS = int(os.environ.get("CLEAVE_TEST_SEEDS", "40"))


def run(model, inputs, threads=1):
    onnx.save(model, "model.onnx")
    return Session(Model("model.onnx"), threads).run(inputs)


def kernels_of(path="model.onnx"):
    (report,) = cleave_json("inspect", path, "--threads", "1")
    return [layer["kernel"] for layer in report["layers"]]


def assert_equal(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_within_a_step(actual, expected, step):
    """A number that lies near a tie may be rounded either way."""
    difference = np.abs(actual.astype(np.float64) - expected)
    assert difference.max() <= step * 1.001
    assert (difference > step / 2).mean() < 0.02
    assert len(np.unique(expected)) > 8


def test_random_networks_give_the_same_bytes_as_onnx_runtime(monkeypatch):
    for seed in range(SEEDS):
        monkeypatch.setenv("CLEAVE_ISA", "generic" if seed % 5 == 0 else "")
        model, inputs = random_quantized_network(seed)
        expected = unoptimised(model, inputs)
        assert_equal(run(model, inputs, 1 + seed % 2), expected)


def residual_network(sparsity=0.0):
    """Its window is dilated, or a cut would hand it to Winograd's method, which is not exact."""
    b = QuantizedBuilder(1)
    x = b.rounded(b.input("x", [1, 32, 30, 16]))
    y = b.rounded(b.op("Relu", b.byte_conv(x, 32, 32, 3, sparsity, dilations=[2, 2])))
    y = b.rounded(b.byte_conv(y, 32, 32, 1, sparsity))
    y = b.rounded(b.op("Relu", b.op("Add", y, x)))
    return b, y, {"x": b.noise(1, 32, 30, 16)}


@pytest.mark.parametrize("threads", [1, 2])
def test_pruned_blocks_run_sparse(threads):
    b, y, inputs = residual_network(0.9)
    assert_equal(run(b.model(y), inputs, threads), ReferenceEvaluator(b.model(y)).run(None, inputs))
    assert kernels_of().count("int8 sparse") == 2


def test_every_cut_gives_the_same_bytes():
    b, y, inputs = residual_network()
    expected = run(b.model(y), inputs)
    assert set(kernels_of()) == {"float to int8", "int8 dense", "int8 to float", "fused", "folded"}
    weights = {weight.name for weight in b.weights}
    for node in b.nodes[:-1]:
        if node.input[0] in weights:
            continue
        cleave("split", "model.onnx", "--cut", node.output[0], "--output", "parts")
        values = dict(inputs)
        for path in sorted(Path("parts").glob("*.onnx")):
            graph = onnx.load(path).graph
            outputs = Session(Model(path), 1).run({i.name: values[i.name] for i in graph.input})
            values |= dict(zip([o.name for o in graph.output], outputs, strict=True))
        assert_equal([values[y]], expected)


def test_latency_is_predicted_from_the_integer_kernels():
    b, y, _ = residual_network()
    (plan,) = cleave_json("plan", b.save(y), "--threads", "1")
    assert 0 < plan["predicted_ms"] < 100


def test_gates_means_and_tables_stay_in_bytes():
    b = QuantizedBuilder(2)
    x = b.rounded(b.input("x", [2, 24, 30, 9]))
    y = b.rounded(b.op("Mul", x, b.rounded(b.op("Sigmoid", x))))
    gate = b.op("HardSigmoid", b.op("GlobalAveragePool", x))
    gated = b.rounded(
        b.op("Mul", gate, x), (b.constant(np.float32(0.02)), b.constant(np.uint8(99)))
    )
    swish = b.rounded(b.op("HardSwish", b.byte_conv(x, 24, 24, 3, group=24)))
    both = b.rounded(b.op("Add", x, b.rounded(b.input("other", [2, 24, 30, 9]))))
    model, inputs = (
        b.model(y, gated, swish, both),
        {name: b.noise(2, 24, 30, 9) for name in ("x", "other")},
    )
    for threads in (1, 2):
        for pair in zip(run(model, inputs, threads), unoptimised(model, inputs), strict=True):
            assert_within_a_step(*pair, np.diff(np.unique(pair[1])).min())
    assert {"int8 table", "int8 mean", "int8 gate", "int8 depthwise", "int8 add"} <= set(
        kernels_of()
    )


def test_fully_connected_layers():
    b = QuantizedBuilder(3)
    x = b.rounded(b.input("x", [2, 7, 30]))
    y = b.op("Add", b.op("MatMul", x, b.byte_weights(30, 70, axis=1)), b.bias(70))
    y = b.rounded(b.op("Flatten", b.op("Relu", y)))
    z = b.op("Gemm", y, b.byte_weights(10, 490), b.bias(10), transB=1, alpha=0.5, beta=2.0)
    model, inputs = b.model(z), {"x": b.noise(2, 7, 30)}
    assert_equal(run(model, inputs), unoptimised(model, inputs))
    assert kernels_of().count("int8 dense") == 2


def test_weights_with_a_zero_point_run_in_float_and_inspect_says_why():
    b = QuantizedBuilder(4)
    numbers = b.constant(b.random.integers(0, 256, (8, 4, 1, 1)).astype(np.uint8))
    weights = b.op(
        "DequantizeLinear", numbers, b.constant(np.float32(2**-8)), b.constant(np.uint8(90))
    )
    y = b.rounded(b.op("Conv", b.rounded(b.input("x", [1, 4, 5, 5])), weights))
    model, inputs = b.model(y), {"x": b.noise(1, 4, 5, 5)}
    assert_equal(run(model, inputs), unoptimised(model, inputs))
    assert "not symmetric about zero" in cleave("inspect", "model.onnx").stdout


class Examples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.inputs = iter([inputs])

    def get_next(self):
        return next(self.inputs, None)


def typed(b, output):
    return onnx.shape_inference.infer_shapes(b.model(output))


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_files_from_the_quantiser_of_onnx_runtime(form):
    logging.disable(logging.WARNING)
    b = Builder(5, opset=17)
    x = b.op("Relu", b.conv(b.input("x", [40, 3, 8, 8]), 3, 16, 3))
    y = b.conv(b.op("LeakyRelu", b.conv(x, 16, 16, 3, group=16)), 16, 16)
    y = b.op("Concat", b.op("Add", x, y), b.op("Mul", y, b.op("Sigmoid", y)), axis=1)
    y = b.op("Flatten", b.op("GlobalAveragePool", b.op("AveragePool", y, kernel_shape=[3, 3])))
    y = b.op("Gemm", y, b.weight(10, 32), b.weight(10), transB=1)
    inputs = {"x": b.noise(40, 3, 8, 8) + b.noise(40, 3, 1, 1)}
    quantization.quantize_static(
        typed(b, y),
        "model.onnx",
        Examples(inputs),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    (actual,), (expected,) = (
        Session(Model("model.onnx"), 1).run(inputs),
        unoptimised("model.onnx", inputs),
    )
    assert_within_a_step(actual, expected, np.diff(np.unique(expected)).min())
    kernels = kernels_of()
    assert (kernels.count("int8 dense"), kernels.count("int8 depthwise")) == (3, 1)


def test_dynamically_quantised_products():
    logging.disable(logging.WARNING)
    b = Builder(6)
    x = b.input("x", [1, 50, 24])
    y = b.op("Gelu", b.op("Add", b.op("MatMul", x, b.weight(24, 70)), b.weight(70)))
    y = b.op("Add", y, b.op("MatMul", x, b.weight(24, 70)))
    quantization.quantize_dynamic(typed(b, y), "model.onnx", per_channel=True, reduce_range=True)
    inputs = {"x": b.noise(1, 50, 24)}
    (expected,) = unoptimised("model.onnx", inputs)
    for threads in (1, 2):
        assert relative_error(Session(Model("model.onnx"), threads).run(inputs)[0], expected) < 1e-5
    assert kernels_of().count("int8 dense") == 2
