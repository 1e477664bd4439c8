"""Cases that runtimes have had wrong, against ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from binding import Model, Session
from helpers import Builder, assert_close, cleave_json, expected_outputs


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


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("counts_padding", [0, 1])
@pytest.mark.parametrize("dilation", [1, 2])
def test_an_average_over_a_last_window_that_overhangs(axes, counts_padding, dilation):
    b, shape = Builder(opset=22), [1, 2, *[6] * axes]
    y = b.op(
        "AveragePool",
        b.input("x", shape),
        kernel_shape=[3] * axes,
        strides=[2] * axes,
        dilations=[dilation] * axes,
        ceil_mode=1,
        count_include_pad=counts_padding,
    )
    path, feed = b.save(y), {"x": b.noise(*shape)}
    if dilation > 1:
        run_against_reference(b, y, feed)
    else:
        assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))


def spelled_out_softmax(b, x, axis, logarithm, sum_axis):
    peak = b.op("ReduceMax", x, b.constant([axis]))
    shifted = b.op("Sub", x, peak)
    powers = b.op("Exp", shifted)
    total = b.op("ReduceSum", powers, b.constant([sum_axis]))
    return b.op("Sub", shifted, b.op("Log", total)) if logarithm else b.op("Div", powers, total)


@pytest.mark.parametrize("logarithm", [False, True])
@pytest.mark.parametrize(("axis", "sum_axis"), [(1, 1), (-1, 2), (1, 2), (0, 1)])
def test_a_spelled_out_softmax_is_one_layer(logarithm, axis, sum_axis):
    b = Builder()
    y = spelled_out_softmax(b, b.input("x", [1, 19, 19]), axis, logarithm, sum_axis)
    run_against_reference(b, y, {"x": 5 * b.noise(1, 19, 19)})
    kernels = [layer["kernel"] for layer in cleave_json("inspect", b.save(y))[0]["layers"]]
    assert (kernels.count("fused") == len(kernels) - 1) == (axis % 3 == sum_axis)


@pytest.mark.parametrize("shape", [(4, 3), (4, 70), (4, 70, 2)])
def test_log_softmax_of_ties_and_of_what_is_not_finite(shape):
    b = Builder()
    y = b.op("LogSoftmax", b.input("x", shape), axis=1)
    x = b.noise(*shape)
    x[0, :2], x[1, 1:], x[2, 1], x[3] = 9, -np.inf, np.nan, -np.inf
    with np.errstate(all="ignore"):
        shifted = x - x.max(1, keepdims=True).astype(np.float64)
        expected = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    np.testing.assert_allclose(Session(Model(b.save(y))).run({"x": x})[0], expected, rtol=1e-6)


@pytest.mark.parametrize("channels", [9, 12, 24, 41])
def test_winograd_takes_input_channels_that_are_not_whole_vectors(channels):
    b = Builder()
    y = b.conv(b.input("x", [1, channels, 30, 37]), channels, 64, 3)
    path, feed = b.save(y), {"x": b.noise(1, channels, 30, 37)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))
    assert "winograd" in cleave_json("inspect", path)[0]["layers"][0]["kernel"]


@pytest.mark.parametrize("form", ["Softplus", "Log"])
def test_a_spelled_out_mish_joins_its_convolution(form):
    b = Builder()
    x = b.conv(b.input("x", [1, 3, 6, 6]), 3, 8)
    inner = x if form == "Softplus" else b.op("Add", b.op("Exp", x), b.constant(np.float32(1)))
    y = b.op("Mul", x, b.op("Tanh", b.op(form, inner)))
    run_against_reference(b, y, {"x": 5 * b.noise(1, 3, 6, 6)})
    layers = cleave_json("inspect", b.save(y))[0]["layers"]
    assert {layer["kernel"] for layer in layers[1:]} == {"fused"}


@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_the_best_class_of_each_pixel_is_the_first_of_equals(kind):
    b = Builder()
    y = b.op(kind, b.input("x", [2, 21, 19, 17]), axis=1)
    x = b.noise(2, 21, 19, 17).round()
    x[0, 3, 2], x[1, 5, 4], x[1, :, 6] = np.inf, -np.inf, -np.inf
    run_against_reference(b, y, {"x": x})


@pytest.mark.parametrize("kind", ["ReduceL2", "ReduceSumSquare"])
@pytest.mark.parametrize("axes", [[1], [2, 3], [0, 2]])
def test_sums_of_squares(kind, axes):
    b = Builder()
    y = b.op(kind, b.input("x", [2, 9, 40, 33]), b.constant(axes))
    run_against_reference(b, y, {"x": b.noise(2, 9, 40, 33)})
