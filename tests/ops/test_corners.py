"""Cases that runtimes have had wrong, against ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from binding import Model, Session
from helpers import Builder, assert_close, expected_outputs


def run_against_reference(builder, output, feed):
    actual = Session(Model(builder.save(output))).run(feed)
    assert_close(actual, ReferenceEvaluator(builder.model(output)).run(None, feed))
    return actual[0]


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("MaxPool", {}),
        ("AveragePool", {"count_include_pad": 0}),
        ("AveragePool", {"count_include_pad": 1}),
    ],
)
def test_ceil_mode_drops_a_window_that_starts_in_the_padding(kind, attributes):
    b = Builder(opset=22)
    y = b.op(
        kind,
        b.input("x", [1, 3, 5, 5]),
        kernel_shape=[2, 2],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        **attributes,
    )
    assert run_against_reference(b, y, {"x": b.noise(1, 3, 5, 5)}).shape == (1, 3, 3, 3)


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_a_dilated_convolution_with_same_padding_keeps_its_width(padding):
    b = Builder()
    y = b.op(
        "Conv",
        b.input("x", [1, 4, 9, 10]),
        b.weight(6, 4, 2, 3),
        dilations=[3, 2],
        auto_pad=padding,
    )
    assert run_against_reference(b, y, {"x": b.noise(1, 4, 9, 10)}).shape == (1, 6, 9, 10)


@pytest.mark.parametrize("sparsity", [0, 0.9])
def test_one_spatial_axis(sparsity):
    b = Builder()
    y = b.op(
        "Conv", b.input("x", [2, 32, 300]), b.weight(48, 32, 5, sparsity=sparsity), pads=[2, 1]
    )
    y = b.op("MaxPool", b.op("Relu", y), kernel_shape=[3], strides=[2])
    run_against_reference(b, y, {"x": b.noise(2, 32, 300)})


@pytest.mark.parametrize("opset", range(7, 24))
def test_each_opset_has_its_own_meaning(opset):
    b = Builder(opset=opset)
    x = b.conv(b.input("x", [2, 3, 6, 6]), 3, 4, 3)
    if opset < 11:
        x = b.op(
            "Pad", b.op("Clip", x, min=-0.5, max=1.0), pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.5
        )
    else:
        x = b.op(
            "Pad",
            b.op("Clip", x, "", b.constant(np.float32(1))),
            b.constant([0, 0, 1, 0, 0, 0, 0, 2]),
        )
    x = b.op("Softmax", x)
    x = b.op("Unsqueeze", x, axes=[0]) if opset < 13 else b.op("Unsqueeze", x, b.constant([0]))
    x = b.op("ReduceMean", x, axes=[3]) if opset < 18 else b.op("ReduceMean", x, b.constant([3]))
    path, feed = b.save(x), {"x": b.noise(2, 3, 6, 6)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))
