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


def test_nearest_resize_with_an_exact_tie():
    b = Builder()
    y = b.op(
        "Resize",
        b.input("x", [1, 1, 1, 20]),
        "",
        "",
        b.constant([1, 1, 1, 6]),
        nearest_mode="round_prefer_ceil",
    )
    result = run_against_reference(b, y, {"x": np.arange(20, dtype="f").reshape(1, 1, 1, 20)})
    assert result.ravel().tolist() == [1, 5, 8, 11, 15, 18]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_by_a_fractional_scale(mode):
    b = Builder()
    x = b.conv(b.input("x", [1, 2, 5, 7]), 2, 18)
    y = b.op("Resize", x, "", b.constant(np.float32([1, 1, 2.5, 2.5])), mode=mode)
    assert run_against_reference(b, y, {"x": b.noise(1, 2, 5, 7)}).shape == (1, 18, 12, 17)


@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_before_opset_11(kind, opset, mode):
    b, scales = Builder(opset=opset), [1.0, 1.0, 2.0, 1.5]
    x = b.input("x", [1, 3, 5, 6])
    y = (
        b.op(kind, x, scales=scales, mode=mode)
        if opset == 7
        else b.op(kind, x, b.constant(np.float32(scales)), mode=mode)
    )
    path, feed = b.save(y), {"x": b.noise(1, 3, 5, 6)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("sides", [[30], [9, 8], [5, 6, 7]])
def test_grouped_convolutions_over_one_to_three_axes(kind, sides):
    b, axes = Builder(), len(sides)
    weight = b.weight(6, 3, *[3] * axes)
    y = b.op(
        kind,
        b.input("x", [2, 6, *sides]),
        weight,
        b.weight(6),
        group=2,
        strides=[2] * axes,
        dilations=[*[1] * (axes - 1), 2],
        pads=[1] * axes + [0] * axes,
    )
    y = b.op("Relu", b.op("Mul", y, b.weight(6, *[1] * axes)))
    path, feed = b.save(y), {"x": b.noise(2, 6, *sides)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))


def test_ceil_mode_never_counts_what_lies_past_the_padding():
    """As PyTorch and ONNX Runtime have it, whose models these are."""
    b = Builder(opset=22)
    y = b.op(
        "AveragePool",
        b.input("x", [1, 1, 6, 6, 6]),
        kernel_shape=[3] * 3,
        strides=[2] * 3,
        ceil_mode=1,
        count_include_pad=1,
    )
    path, feed = b.save(y), {"x": b.noise(1, 1, 6, 6, 6)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))
