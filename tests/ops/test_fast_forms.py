"""Forms with loops of their own, at larger sizes than ONNX's node tests, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from binding import Model, Session
from helpers import Builder, assert_close, cleave_json, expected_outputs

RANDOM = np.random.default_rng(0)
REGIONS = np.float32([[1, 2, 9, 7], [-6, -3, 4, 30], [40, 40, 50, 50], [3, 3, 3.2, 3.1]])
ROI = [(2, 19, 13, 21), REGIONS, np.int64([1, 0, 1, 1])]
BINS = {"output_height": 3, "output_width": 5}
VOLUME = {"kernel_shape": [2, 3, 3], "strides": [2, 1, 2], "pads": [0, 1, 1] * 2, "ceil_mode": 1}
DEPTHWISE = {"group": 19, "strides": [2, 3], "pads": [1, 1, 1, 0], "dilations": [1, 2]}
SHUFFLED = RANDOM.permuted(np.tile(np.arange(-5, 0)[:, None], 300), axis=0)

# A shape stands for an input of noise, and an array for a weight.
CASES = [
    ("Sub", [(2, 700, 3), (3,)], {}),
    ("Div", [(2, 1, 5), (2, 300, 5)], {}),
    ("Mul", [(3, 400, 1), (1, 1, 4)], {}),
    ("Greater", [(3, 70), (70,)], {}),
    ("GreaterOrEqual", [(3, 1), (3, 70)], {}),
    ("LessOrEqual", [(3, 70), np.float32(0)], {}),
    ("ArgMin", [(9, 85)], {"axis": 1}),
    ("ReduceMax", [(9, 85)], {"axes": [1]}),
    ("Softmax", [(150, 49)], {}),
    ("LayerNormalization", [(37, 40), (40,), (40,)], {}),
    ("LayerNormalization", [(37, 40), (37, 40), (40,)], {}),
    ("LRN", [(1, 7, 5, 9)], {"size": 5, "alpha": 0.5}),
    ("Resize", [(2, 3, 9, 11), "", np.float32([1, 1, 2, 3])], {"mode": "nearest"}),
    ("Resize", [(2, 3, 9, 31), "", np.float32([1, 1, 2, 0.4])], {"mode": "linear"}),
    ("RoiAlign", ROI, BINS),
    ("RoiAlign", ROI, {**BINS, "mode": "max", "sampling_ratio": 2}),
    ("GridSample", [(2, 19, 17, 21), (2, 9, 11, 2)], {}),
    ("GatherElements", [(5, 300), SHUFFLED], {}),
    ("ScatterElements", [(5, 300), SHUFFLED, (5, 300)], {}),
    ("MaxPool", [(2, 3, 5, 6, 20)], VOLUME),
    ("AveragePool", [(2, 3, 5, 6, 20)], VOLUME),
    ("Conv", [(1, 48, 30, 27), np.float32(RANDOM.normal(size=(24, 48, 3, 3)))], {}),
    ("Conv", [(1, 48, 30, 27), np.float32(RANDOM.normal(size=(77, 48, 3, 3)))], {}),
    ("ConvTranspose", [(2, 19, 5, 7), np.float32(RANDOM.normal(size=(19, 1, 4, 3)))], DEPTHWISE),
    ("STFT", [(2, 90), np.int64(5), (20,)], {}),
]


@pytest.mark.parametrize(("kind", "given", "attributes"), CASES)
def test_one_layer(kind, given, attributes):
    b = Builder(opset=17)
    feed = {f"x{i}": b.noise(*x) for i, x in enumerate(given) if isinstance(x, tuple)}
    names = [
        b.input(f"x{i}", x) if f"x{i}" in feed else x if isinstance(x, str) else b.constant(x)
        for i, x in enumerate(given)
    ]
    path = b.save(b.op(kind, *names, **attributes))
    assert_close(Session(Model(path), 2).run(feed), expected_outputs(path, feed))


@pytest.mark.parametrize(
    ("kind", "lists", "attributes"),
    [
        ("Pad", [[0, 0, 1, 2, 0, 0, 3, 0]], {}),
        ("Pad", [[0, 0, 1, 0, 0, 0, -2, 0]], {"mode": "edge"}),
        ("Pad", [[0, 0, 2, 2, 0, 0, 2, 1]], {"mode": "reflect"}),
        ("Pad", [[1, 3, 0, -1, 0, 2, 0, 0]], {}),
        ("Slice", [[4], [20], [1]], {}),
        ("Slice", [[1, 1, -2], [2, 99, 0], [0, 2, 3], [1, 2, -3]], {}),
    ],
)
def test_a_layer_after_a_convolution_keeps_its_layout(kind, lists, attributes):
    b = Builder()
    x = b.conv(b.input("x", [2, 32, 7, 9]), 32, 32)
    path = b.save(b.op(kind, x, *map(b.constant, lists), **attributes))
    feed = {"x": b.noise(2, 32, 7, 9)}
    assert_close(Session(Model(path)).run(feed), expected_outputs(path, feed))
    assert cleave_json("inspect", path)[0]["layers"][-1]["layout"] == "HWC"


@pytest.mark.parametrize("isa", ["generic", ""])
@pytest.mark.parametrize("kind", ["Log", "Sin", "Cos", "Softplus", "Floor", "Ceil", "Round"])
def test_a_function_over_all_sizes_of_float(kind, isa, monkeypatch):
    if isa:
        monkeypatch.setenv("CLEAVE_ISA", isa)
    sizes = np.concatenate([np.geomspace(1e-42, 3e38, 5000), np.arange(0, 40, 0.5), [np.inf]])
    x = np.float32([*sizes, *-sizes, np.nan])
    b = Builder()
    (actual,) = Session(Model(b.save(b.op(kind, b.input("x", x.shape))))).run({"x": x})
    function = getattr(np, kind.lower(), lambda x: np.logaddexp(0, x))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, function(np.float64(x)), rtol=1e-6, atol=1e-36)


def test_noise_is_new_for_each_request_and_repeats_by_its_seed():
    b = Builder()
    like = b.constant(np.zeros(20000, np.int8))
    given = {"dtype": onnx.TensorProto.FLOAT, "mean": 3.0, "scale": 2.0}
    outputs = [b.op("RandomNormalLike", like, **given, **seed) for seed in ({"seed": 5.0}, {})]
    model = Model(b.save(*outputs))
    session = Session(model)
    first, second, other = session.run({}), session.run({}), Session(model).run({})
    assert (first[0].mean(), first[0].std()) == pytest.approx((3, 2), abs=0.05)
    assert abs(np.corrcoef(first[0], second[0])[0, 1]) < 0.03
    assert np.array_equal(first[0], other[0])
    assert not np.array_equal(first[1], other[1])
