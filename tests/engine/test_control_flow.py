"""Subgraphs, local functions, and shapes that depend on data."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from binding import ON_DEVICE, CleaveError, Model, Session, serving
from helpers import assert_close, cleave, cleave_json, expected_outputs, refusal
from wire import call, request, upload

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def saved(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20, "own" : 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, "model.onnx")
    return Path("model.onnx")


def run_parts(feed, names):
    values = dict(feed)
    for part in sorted(Path("parts").glob("*.onnx")):
        graph = onnx.load(part).graph
        results = expected_outputs(part, {value.name: values[value.name] for value in graph.input})
        values |= {value.name: result for value, result in zip(graph.output, results, strict=True)}
    return [values[name] for name in names]


def check_everywhere(path, feeds, cut, edge):
    """Whole, through a server, and as parts in ONNX Runtime; one session takes all the feeds."""
    model = Model(path)
    whole, split = Session(model), Session(model, 1, edge, [cut])
    cleave("split", path, "--cut", cut, "--output", "parts")
    names = [value.name for value in onnx.load(path).graph.output]
    for feed in feeds:
        expected = expected_outputs(path, feed)
        assert_close(whole.run(feed), expected)
        assert_close(split.run(feed), expected)
        assert split.report.placement != ON_DEVICE
        assert_close(run_parts(feed, names), expected)


def test_a_tensor_that_a_branch_reads_crosses_the_cut(edge):
    path = saved(
        """g (float[N, 40] x) => (float[N, 40] y) {
            outer = Tanh(x)
            total = ReduceSum<keepdims = 0>(outer)
            zero = Constant<value_float = 0.0>()
            positive = Greater(total, zero)
            y = If(positive) <
                then_branch = a () => (float[N, 40] t) { t = MatMul(outer, w) },
                else_branch = b () => (float[N, 40] e) {
                    half = Constant<value_float = 0.5>()
                    t = Mul(outer, half)
                    e = Add(t, x)
                }>
        }""",
        w=noise(40, 40),
    )
    feeds = [{"x": noise(rows, 40) + shift} for rows, shift in [(1, 2), (9, -2), (9, 2), (1, -2)]]
    check_everywhere(path, feeds, "positive", edge)


LOOP = """g (float[1, 32] x, int64 most) => (float[N, 32] y, float[M] sums) {
    start = Tanh(x)
    yes = Constant<value = bool {1}>()
    y, sums = Loop(most, yes, start) <body = b (int64 i, bool on, float[K, 32] rows)
            => (bool goes_on, float[L, 32] longer, float total) {
        last = Gather(rows, i)
        product = MatMul(last, w)
        axes = Constant<value_ints = [0]>()
        row = Unsqueeze(product, axes)
        longer = Concat<axis = 0>(rows, row)
        total = ReduceSum<keepdims = 0>(longer)
        goes_on = Identity(on)
    }>
}"""


def test_a_loop_may_grow_what_it_carries(edge):
    path = saved(LOOP, w=noise(32, 32) / 6)
    feeds = [{"x": noise(1, 32), "most": np.array(most)} for most in (3, 12, 0, 1)]
    check_everywhere(path, feeds, "start", edge)


def test_a_server_stops_a_loop_at_its_time_limit():
    path = saved(
        """g (float[1] x) => (float[1] y) {
            most = Constant<value_int = 1000000000000>()
            y = Loop(most, "", x) <body = b (int64 i, bool on, float[1] a) => (bool c, float[1] d) {
                d = Neg(a)
                c = Identity(on)
            }>
        }"""
    )
    with serving(Path("store"), flags=["--time-limit", "20ms"]) as server:
        target = upload(server.url, path.read_bytes())
        status, reply = call(server.url, "POST", target, request((1,), bytes(4)))
        assert (status, b"time limit" in reply) == (400, True), reply


def test_scan_follows_its_axes_and_directions(edge):
    path = saved(
        """g (float[3, T] x) => (float[3] last, float[3, T] y) {
            steps = Tanh(x)
            last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
                scan_input_directions = [1], scan_output_directions = [1],
                body = b (float[3] state, float[3] step) => (float[3] next, float[3] shown) {
                    next = Add(state, step)
                    shown = Mul(next, first)
                }>(first, steps)
        }""",
        first=noise(3),
    )
    check_everywhere(path, [{"x": noise(3, 7)}, {"x": noise(3, 1)}], "steps", edge)


FUNCTIONS = """g (float[2, 8] x) => (float[2, 8] y) {
    t = own.Block<slope = 0.3>(x, w)
    y = own.Block(t, w)
}
<domain: "own", opset_import: ["" : 20, "own" : 1]>
Block <slope: float = 0.1> (a, w) => (b) {
    t = MatMul(a, w)
    b = own.Leak<alpha: float = @slope>(t)
}
<domain: "own", opset_import: ["" : 20]>
Leak <alpha> (a) => (b) {
    one = Constant<value = float[1] {1}>()
    t = Add(a, one)
    b = LeakyRelu<alpha: float = @alpha>(t)
}"""


def test_local_functions_take_attributes_and_keep_their_names_apart(edge):
    check_everywhere(saved(FUNCTIONS, w=noise(8, 8)), [{"x": noise(2, 8)}], "t", edge)


@pytest.mark.parametrize(("calls", "message"), [(1, "nested more than 32"), (2, "nested|nodes")])
def test_a_function_that_calls_itself_is_refused(calls, message):
    body = "b = own.F(a)" if calls == 1 else "t = own.F(a) b = own.F(t)"
    path = saved(
        'g (float[1] x) => (float[1] y) { y = own.F(x) } <domain: "own", opset_import: ["own" : 1]>'
        f"F (a) => (b) {{ {body} }}"
    )
    with pytest.raises(CleaveError, match=message):
        Model(path)


DETECTOR = """g (float[1, 50, 4] boxes, float[1, 2, 50] logits) => (float[N, 4] y) {
    scores = Sigmoid(logits)
    most = Constant<value_ints = [10]>()
    share = Constant<value_floats = [0.6]>()
    kept = NonMaxSuppression(boxes, scores, most, share, share)
    column = Constant<value_int = 2>()
    rows = Gather<axis = 1>(kept, column)
    chosen = Gather<axis = 1>(boxes, rows)
    shape = Constant<value_ints = [-1, 4]>()
    flat = Reshape(chosen, shape)
    y = MatMul(flat, w)
}"""


@pytest.mark.parametrize("cut", ["scores", "kept", "flat"])
def test_the_number_of_boxes_depends_on_the_data(cut, edge):
    path = saved(DETECTOR, w=noise(4, 4))
    feeds = [{"boxes": noise(1, 50, 4), "logits": noise(1, 2, 50) + s} for s in (0, -1, -20, 3, 0)]
    check_everywhere(path, feeds, cut, edge)
    planned = Session(Model(path), 1, edge)
    assert_close(planned.run(feeds[0]), expected_outputs(path, feeds[0]))


def test_layers_after_a_data_dependent_shape_are_listed():
    path = saved(DETECTOR, w=noise(4, 4))
    (inspection,) = cleave_json("inspect", path)
    kernels = [layer["kernel"] for layer in inspection["layers"]]
    assert kernels == ["standard"] + ["chosen when it runs"] * 5


LATE_PRODUCTS = {
    "after a filter": (
        1,
        "keep = Equal(flags, flags) c = Compress<axis = 0>(x, keep) y = MatMul(c, w)",
    ),
    "in a branch": (
        1,
        """top = ReduceMax<keepdims = 0>(flags) yes = Equal(top, top)
        y = If(yes) <then_branch = a () => (float[] p) { p = MatMul(x, w) },
                     else_branch = b () => (float[] q) { q = Identity(x) }>""",
    ),
    "in a loop": (
        5,
        """rounds = Constant<value_int = 5>()
        y = Loop(rounds, "", x) <body = a (int64 i, bool c, float[] v) => (bool d, float[] p) {
            d = Identity(c) p = MatMul(v, w) }>""",
    ),
}


@pytest.mark.parametrize("place", LATE_PRODUCTS)
def test_the_planner_sees_past_a_data_dependent_shape(place):
    products, nodes = LATE_PRODUCTS[place]
    graph = f"g (float[256, 256] u, float[256] flags) => (float[] y) {{ x = MatMul(u, w) {nodes} }}"
    layers = cleave_json("plan", saved(graph, w=noise(256, 256)))[0]["layers"]
    assert layers[-1]["device_ms"] == pytest.approx(products * layers[0]["device_ms"], rel=0.1)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = GatherElements(x, i)", "index 9 is outside an axis of size 4"),
        ("y = GatherND(x, i)", "index 9 is outside"),
        ("u = Cast<to = 1>(i) y = ScatterElements(x, i, u)", "index 9 is outside"),
        ("y = TopK(x, i)", "top 9 of 4"),
        ("y, z = Split(x, i)", "sizes must be 2 numbers"),
        ('y = Einsum<equation = "ij->i">(x)', "does not fit its inputs"),
    ],
)
def test_a_wrong_index_or_size_is_named(node, message):
    path = saved(f"g (float[4] x, int64[1] i) => (float[N] y) {{ {node} }}")
    np.save("x.npy", noise(4))
    np.save("i.npy", np.array([9]))
    assert message in refusal("run", path, "x=x.npy", "i=i.npy")
