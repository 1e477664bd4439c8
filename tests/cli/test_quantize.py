"""cleave quantize"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

from binding import Model, Session
from helpers import DEMO_IMAGE, DEMO_MODEL, Builder, cleave, cleave_json, expected_outputs, refusal
from quantized_networks import unoptimised
from reference import relative_error, worst_error

SHAPE = (1, 3, 12, 12)
ARGUMENTS = ("model.onnx", "--data", "data", "--output", "small.onnx", "--threads", "1")


def save_with_examples(b, *outputs, count=12):
    """Gives inputs that are not among the examples."""
    onnx.save(onnx.shape_inference.infer_shapes(b.model(*outputs)), "model.onnx")
    Path("data").mkdir()
    for i in range(count):
        np.save(f"data/{i}.npy", b.noise(*SHAPE))
    return {"x": b.noise(*SHAPE)}


def make_files(opset=20, count=12):
    b = Builder(opset=opset)
    x = b.op("Relu", b.conv(b.input("x", SHAPE), 3, 16, 3, name="stem"))
    x = b.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = b.op("Relu", b.op("Add", b.conv(x, 16, 16, 3, sparsity=0.5), b.conv(x, 16, 16)))
    y = b.op("Concat", y, b.conv(x, 16, 16, 3, group=16), axis=1)
    y = b.op("Gemm", b.op("Flatten", b.conv(y, 32, 4)), b.weight(144, 10), b.weight(10))
    return save_with_examples(b, y, count=count)


def weights_of(path):
    return {w.name: numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("opset", [11, 20])
def test_the_result_is_plain_onnx_that_runs_in_bytes_and_keeps_its_zeros(opset):
    inputs = make_files(opset)
    (report,) = cleave_json("quantize", *ARGUMENTS)
    onnx.checker.check_model("small.onnx", full_check=True)
    (exact,), (theirs,) = expected_outputs("model.onnx", inputs), unoptimised("small.onnx", inputs)
    assert 1e-4 < relative_error(theirs, exact) < 0.06
    assert relative_error(Session(Model("small.onnx"), 2).run(inputs)[0], theirs) < 0.01

    assert (report["layers"], report["per_channel"]) == (6, opset >= 13)
    assert (report["calibration_examples"], report["held_out_examples"]) == (9, 3)
    assert 0 < report["output_error"] < 0.1
    assert report["file_bytes"]["after"] == Path("small.onnx").stat().st_size
    assert report["file_bytes"]["after"] < 0.6 * report["file_bytes"]["before"]
    assert min(report["latency_ms"].values()) > 0

    after = weights_of("small.onnx")
    for name, weights in weights_of("model.onnx").items():
        if weights.ndim > 1:
            assert name not in after
            assert not after[f"{name}_quantized"][weights == 0].any()
    (layers,) = [found["layers"] for found in cleave_json("inspect", "small.onnx")]
    heavy = [layer for layer in layers if layer["op"] in ("Conv", "Gemm", "MaxPool", "Concat")]
    assert all(layer["kernel"].startswith("int8") for layer in heavy)
    assert not any(layer["kernel"] == "int8 table" for layer in layers)


def test_narrow_weights_are_right_even_where_products_can_saturate():
    inputs = make_files(20)
    cleave_json("quantize", *ARGUMENTS, "--narrow-weights")
    weights = [w for w in weights_of("small.onnx").values() if w.ndim > 1]
    assert {np.abs(w).max() for w in weights if w.shape[1] > 1} == {64}
    (literal,) = unoptimised("small.onnx", inputs)
    assert relative_error(expected_outputs("small.onnx", inputs)[0], literal) < 0.02
    assert relative_error(Session(Model("small.onnx"), 2).run(inputs)[0], literal) < 0.01


def test_other_readers_do_not_get_the_range_of_a_pool_or_a_join():
    b = Builder()
    x = b.input("x", SHAPE)
    pooled, joined = b.conv(x, 3, 8), b.conv(x, 3, 8)
    large = b.op("Mul", b.conv(x, 3, 8), b.constant(np.float32(100)))
    inputs = save_with_examples(
        b,
        b.conv(b.op("MaxPool", pooled, kernel_shape=[4, 4], strides=[4, 4]), 8, 8),
        b.conv(b.op("Concat", joined, large, axis=1), 16, 8),
        b.op("Neg", pooled),
        b.op("Neg", joined),
    )
    inputs["x"] = inputs["x"].clip(-2, 2)  # within the examples' range
    cleave("quantize", *ARGUMENTS)
    actual = Session(Model("small.onnx"), 1).run(inputs)
    assert worst_error(actual, expected_outputs("model.onnx", inputs)) < 0.05


def test_a_dead_channel_keeps_its_bias_in_onnx_runtime():
    b = Builder()
    weights = b.noise(8, 3, 1, 1)
    weights[2], weights[3] = 0, 1e-9
    y = b.op("Conv", b.input("x", SHAPE), b.constant(weights), b.constant(np.full(8, 3, "f")))
    inputs = save_with_examples(b, b.op("MaxPool", y, kernel_shape=[1, 1]), b.conv(y, 8, 8))
    cleave("quantize", *ARGUMENTS)
    actual, _ = expected_outputs("small.onnx", inputs)
    np.testing.assert_allclose(actual[:, 2:4], 3, atol=0.1)


def test_an_outlier_does_not_set_the_range():
    b = Builder()
    b.save(b.op("MatMul", b.input("x", [20000, 16]), b.weight(16, 2)))
    Path("data").mkdir()
    for i in range(8):
        numbers = b.random.uniform(-1, 3, (20000, 16)).astype(np.float32)
        numbers[0, 0] = 6
        np.save(f"data/{i}.npy", numbers)
    cleave("quantize", *ARGUMENTS)
    weights = weights_of("small.onnx")
    low, high = (np.array([0, 255]) - int(weights["x_zero_point"])) * weights["x_scale"]
    assert -1.1 < low < -0.9
    assert 2.9 < high < 5.5


def test_labelled_images_with_the_recipe_kept():
    image = Image.open(DEMO_IMAGE)
    Path("data").mkdir()
    for i in range(8):
        image.rotate(i).save(f"data/{i}.png")
    Path("data/labels.tsv").write_text("".join(f"{i}.png\t9\n" for i in range(8)))
    result = cleave("quantize", DEMO_MODEL, "--data", "data", "--output", "small.onnx.zst")
    assert "top-1 100.0% 100.0%" in " ".join(result.stdout.split())
    cleave("run", "small.onnx.zst", DEMO_IMAGE, "--output", "out")
    assert np.load("out/sample.0.npy").argmax() == 9


def test_excluded_layers_stay_float():
    make_files()
    (report,) = cleave_json("quantize", *ARGUMENTS, "--exclude", "st*")
    assert report["layers"] == 5
    assert weights_of("small.onnx")["w0"].dtype == np.float32
    assert "named 'nothing'" in refusal("quantize", *ARGUMENTS, "--exclude", "nothing", status=2)


def test_refusals():
    make_files(count=7)
    before = Path("model.onnx").read_bytes()
    assert "needs --data" in refusal("quantize", "model.onnx", status=2)
    assert "at least 8 examples" in refusal("quantize", *ARGUMENTS)
    refusal("quantize", "model.onnx", "--data", "data", "--output", "./model.onnx", status=2)
    np.save("data/7.npy", np.full(SHAPE, np.nan, np.float32))
    assert "not finite" in refusal("quantize", *ARGUMENTS)
    assert Path("model.onnx").read_bytes() == before
    assert not Path("small.onnx").exists()
    np.save("data/7.npy", np.zeros(SHAPE, np.float32))
    cleave("quantize", *ARGUMENTS)
    assert "no Conv, Gemm or MatMul with float32" in refusal(
        "quantize", "small.onnx", "--data", "data", "--output", "again.onnx"
    )
