"""Transformers, recurrent, quantised and 16-bit and scikit-learn models, against ONNX Runtime."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from skl2onnx import to_onnx
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from binding import SPLIT, Model, Session
from helpers import Builder, assert_close, cleave_json, expected_outputs
from reference import relative_error

WIDTH, HEADS = 96, 3


def encoder_block(sparsity=0.0, tanh=False, guarded=False):
    """As PyTorch exported one before opset 17, with an open batch and length."""
    b = Builder(opset=14)

    def number(value):
        return b.constant(np.float32(value))

    def linear(x, inputs, outputs):
        return b.op(
            "Add",
            b.weight(outputs),
            b.op("MatMul", x, b.weight(inputs, outputs, sparsity=sparsity)),
        )

    def heads(x, order):
        return b.op(
            "Transpose",
            b.op("Reshape", linear(x, WIDTH, WIDTH), b.constant([0, 0, HEADS, -1])),
            perm=order,
        )

    x = b.input("x", [None, None, WIDTH])
    centred = b.op("Sub", x, b.op("ReduceMean", x, axes=[-1]), name="centred")
    variance = b.op("ReduceMean", b.op("Pow", centred, number(2)), axes=[-1])
    n = b.op("Div", centred, b.op("Sqrt", b.op("Add", variance, number(1e-5))))
    n = b.op("Add", b.op("Mul", n, b.weight(WIDTH)), b.weight(WIDTH))
    scores = b.op("MatMul", heads(n, [0, 2, 1, 3]), heads(n, [0, 2, 3, 1]), name="scores")
    masked = b.op("Add", b.op("Div", scores, number(20)), b.input("mask", [None, 1, 1, None]))
    weights = b.op("Softmax", masked, axis=3, name="weights")
    if guarded:
        weights = b.op("Where", b.op("IsNaN", weights), number(0), weights)
    mixed = b.op("Transpose", b.op("MatMul", weights, heads(n, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = b.op("Add", x, linear(b.op("Reshape", mixed, b.constant([0, 0, -1])), WIDTH, WIDTH))
    h = linear(x, WIDTH, 4 * WIDTH)
    if tanh:
        inner = b.op("Add", h, b.op("Mul", b.op("Pow", h, number(3)), number(0.044715)))
        curve = b.op("Tanh", b.op("Mul", inner, number(np.sqrt(2 / np.pi))), name="curve")
    else:
        curve = b.op("Erf", b.op("Div", h, number(np.sqrt(2))), name="curve")
    h = b.op("Mul", b.op("Mul", h, b.op("Add", curve, number(1))), number(0.5))
    return b, b.save(b.op("Add", linear(h, 4 * WIDTH, WIDTH), x))


def tokens(b, batch, length, all_masked=False):
    mask = np.zeros((batch, 1, 1, length), np.float32)
    mask[-1, ..., 0 if all_masked else length // 2 + 1 :] = -np.inf
    return {"x": b.noise(batch, length, WIDTH), "mask": mask}


@pytest.mark.parametrize("form", [{}, {"tanh": True, "guarded": True}, {"sparsity": 0.9}])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_transformer_takes_any_batch_and_length(form, threads):
    b, path = encoder_block(**form)
    session = Session(Model(path), threads)
    for batch, length in [(1, 1), (2, 150), (1, 7), (3, 33), (1, 1)]:
        feed = tokens(b, batch, length, all_masked="guarded" in form)
        assert_close(session.run(feed), expected_outputs(path, feed))


@pytest.mark.parametrize("form", [{}, {"tanh": True, "guarded": True}])
def test_a_pruned_transformer_runs_fused_and_sparse(form):
    (inspection,) = cleave_json("inspect", encoder_block(0.9, **form)[1])
    layers = [layer for layer in inspection["layers"] if layer["kernel"] not in ("fused", "view")]
    kernels = [layer["kernel"] for layer in layers if layer["op"] != "Transpose"]
    assert sorted(kernels) == ["attention", *["sparse rows"] * 6, "standard"]


@pytest.mark.parametrize("cut", ["centred", "scores", "weights", "curve"])
def test_a_cut_inside_a_fused_group(cut, edge):
    b, path = encoder_block()
    session, feed = Session(Model(path), 2, edge, [cut]), tokens(b, 2, 9)
    assert_close(session.run(feed), expected_outputs(path, feed))
    assert session.report.placement == SPLIT


@pytest.mark.parametrize(
    ("kind", "gates", "attributes"),
    [
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.7, "input_forget": 1}),
        ("GRU", 3, {"linear_before_reset": 0}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("RNN", 1, {"activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.2]}),
    ],
)
def test_sequences_of_different_lengths_in_both_directions(kind, gates, attributes, edge):
    b = Builder()
    weights = b.weight(2, gates * 20, 9), b.weight(2, gates * 20, 20), b.weight(2, gates * 40)
    inputs = (
        b.input("x", [None, 3, 9]),
        *weights,
        b.constant(np.int32([6, 2, 4])),
        b.weight(2, 3, 20),
    )
    b.nodes.append(
        onnx.helper.make_node(
            kind, inputs, ["y", "last"], hidden_size=20, direction="bidirectional", **attributes
        )
    )
    path, feed = b.save("y", "last"), {"x": b.noise(6, 3, 9)}
    for session in Session(Model(path)), Session(Model(path), 1, edge, ["edge"]):
        assert_close(session.run(feed), expected_outputs(path, feed))


def small_classifier(dtype=np.float32):
    b = Builder()
    x = b.input("x", [1, 8, 12, 12], onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    x = b.conv(b.op("Relu", b.conv(x, 8, 40, 3), name="middle"), 40, 40, 3, group=2, strides=[2, 2])
    y = b.op("MatMul", b.op("Flatten", x), b.constant(b.noise(1440, 10) / 38))
    for weight in b.weights:
        array = onnx.numpy_helper.to_array(weight).astype(np.float16).astype(dtype)
        weight.CopyFrom(onnx.numpy_helper.from_array(array, weight.name))
    model = onnx.shape_inference.infer_shapes(b.model(y))
    onnx.save(model, f"{np.dtype(dtype)}.onnx")
    return Path(f"{np.dtype(dtype)}.onnx"), {
        "x": b.noise(1, 8, 12, 12).astype(np.float16).astype(dtype)
    }


def test_a_float16_model_runs_on_the_kernels_of_its_float32_twin(edge):
    (half, feed), (full, wide_feed) = small_classifier(np.float16), small_classifier()
    kernels = [
        [layer["kernel"] for layer in cleave_json("inspect", path)[0]["layers"]]
        for path in (half, full)
    ]
    assert kernels[0] == kernels[1]
    expected = Session(Model(full), 1).run(wide_feed)[0].astype(np.float16)
    np.testing.assert_array_equal(Session(Model(half), 1).run(feed)[0], expected, strict=True)
    assert relative_error(Session(Model(half), 1, edge, ["middle"]).run(feed)[0], expected) < 2**-9


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantised_model(form):
    path, feed = small_classifier()
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(path, "bytes.onnx", weight_type=unsigned)
    else:
        quantization.quantize_static(
            path,
            "bytes.onnx",
            Samples(feed),
            quantization.QuantFormat[form],
            per_channel=True,
            activation_type=unsigned,
            weight_type=unsigned,
        )
    (ours,) = Session(Model(Path("bytes.onnx"))).run(feed)
    # Without VNNI, ONNX Runtime's sums saturate.
    (theirs,) = ReferenceEvaluator("bytes.onnx").run(None, feed)
    # A sum that lies on the edge between two bytes may round either way.
    assert np.abs(ours - theirs).max() <= np.ptp(theirs) / 250


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_perceptron_from_scikit_learn(classes, dtype, edge):
    rows = np.random.default_rng(0).normal(3, 2, (60, 5)).astype(dtype)
    network = (MLPClassifier if classes else MLPRegressor)(
        hidden_layer_sizes=(8,), max_iter=30, random_state=0
    )
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), network)
    rows[::7, 4] = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pipeline.fit(rows, 10 + rows[:, :classes].argmax(1) if classes else rows[:, 0])
        onnx.save(to_onnx(pipeline, rows[:1]), "model.onnx")
    model = Model(Path("model.onnx"))
    for session in Session(model), Session(model, 1, edge, ["edge"]):
        outputs = session.run({"X": rows})
        np.testing.assert_allclose(outputs[0].ravel(), pipeline.predict(rows), atol=1e-5)
        if classes:
            np.testing.assert_allclose(outputs[1], pipeline.predict_proba(rows), atol=1e-5)
