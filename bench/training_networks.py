"""Small seeded networks around each operator that has a gradient."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

RANDOM = np.random.default_rng(0)


class Network:
    """A graph that grows at its end. It starts with a convolution, which gradients must reach."""

    def __init__(self, channels: int, *sides: int) -> None:
        self.shape = (1, 3, *sides)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.last = "input"
        self.stem = self.conv(3, channels, [1] * len(sides))

    def constant(self, array: Any) -> str:
        self.weights.append(
            onnx.numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def weight(self, *shape: int, mean: float = 0) -> str:
        spread = 0.2 if mean or len(shape) == 1 else np.prod(shape[1:]) ** -0.5
        return self.constant(RANDOM.normal(mean, spread, shape).astype(np.float32))

    def add(self, kind: str, *others: str, **attributes: Any) -> str:
        inputs, self.last = [self.last, *others], f"t{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(kind, inputs, [self.last], **attributes))
        return self.last

    def conv(self, inputs: int, outputs: int, sizes: list[int], **attributes: Any) -> str:
        weights = self.weight(outputs, inputs // attributes.get("group", 1), *sizes)
        return self.add("Conv", weights, self.weight(outputs), **attributes)

    def batch_norm(self, channels: int) -> str:
        means = (1, 0, 0, 2)
        return self.add("BatchNormalization", *(self.weight(channels, mean=m) for m in means))

    def model(self) -> onnx.ModelProto:
        self.add("Flatten")
        ends = [
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("input", self.shape), (self.last, None))
        ]
        graph = onnx.helper.make_graph(self.nodes, "network", ends[0], ends[1], self.weights)
        opsets = [onnx.helper.make_opsetid("", 20)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def convolutions(count: int) -> Iterator[tuple[str, Network]]:
    for case in range(count):
        axes = 1 if case % 7 == 0 else 2
        sizes, strides, dilations = (RANDOM.integers(1, top, axes).tolist() for top in (6, 4, 3))
        pads = RANDOM.integers(0, 4, 2 * axes).tolist()
        groups, inputs, outputs = (int(RANDOM.integers(1, top)) for top in (4, 40, 80))
        if case % 2:
            sizes, dilations = [int(RANDOM.choice([1, 3, 3, 5]))] * axes, [1] * axes
            strides, pads = [int(RANDOM.choice([1, 1, 2]))] * axes, [sizes[0] // 2] * 2 * axes
        if case % 3 == 0:
            groups, inputs, outputs = inputs + 1, 1, 1
        elif case % 3 == 1:
            groups, (inputs, outputs) = 1, RANDOM.choice([16, 48, 64, 144, 304], 2).tolist()
        network = Network(groups * inputs, *RANDOM.integers(9, 24, axes).tolist())
        window = {"group": groups, "strides": strides, "dilations": dilations, "pads": pads}
        branches = []
        for _ in range(2):  # the second reader adds to the first one's gradients
            network.last = network.stem
            branches.append(network.conv(groups * inputs, groups * outputs, sizes, **window))
        network.add("Add", branches[0])
        yield f"Conv {inputs} to {outputs} {sizes} {window}", network


def single_layers() -> Iterator[tuple[str, Network]]:
    plain = "Abs Dropout Elu Erf Exp Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish"
    plain += " Identity LeakyRelu Neg Relu Selu Sigmoid Softmax Tanh"
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    layers: list[tuple[str, dict[str, Any]]] = [
        *((kind, {}) for kind in plain.split()),
        ("Gelu", {"approximate": "tanh"}),
        ("Softmax", {"axis": 1}),
        ("Transpose", {"perm": [0, 3, 1, 2]}),
        ("MaxPool", window),
        ("MaxPool", window | {"ceil_mode": 1, "dilations": [2, 1]}),
        ("AveragePool", window),
        ("AveragePool", window | {"ceil_mode": 1}),
        ("AveragePool", window | {"count_include_pad": 1}),
    ]
    for kind, attributes in layers:
        network = Network(21, 10, 9)
        network.add(kind, **attributes)
        yield f"{kind} {attributes}", network
    for kind in ("Add", "Sub", "Mul", "Div"):
        for shape in ((21, 1, 1), (9,), (1, 1, 10, 9), (1, 21, 10, 9)):
            network = Network(21, 10, 9)
            network.add(kind, network.weight(*shape, mean=2))
            yield f"{kind} {shape}", network


def blocks() -> Iterator[tuple[str, Network]]:
    net = Network(24, 8, 7)
    net.batch_norm(24)
    shortcut = net.add("Clip", net.constant(np.float32(0)), net.constant(np.float32(1)))
    net.conv(24, 24, [3, 3], pads=[1] * 4)
    net.batch_norm(24)
    net.add("Add", shortcut)
    net.add("Relu")
    yield "residual block", net

    net = Network(20, 6, 5)
    net.add("Sigmoid")
    swish = net.add("Mul", net.stem)
    net.add("ReduceMean", net.constant([2, 3]))
    net.conv(20, 20, [1, 1])
    net.add("Mul", swish)
    net.add("Concat", net.stem, swish, axis=1)
    net.add("Concat", net.last, axis=-1)
    yield "squeeze and excite", net

    net = Network(12, 3, 3)
    net.add("Exp")
    net.add("Sqrt")
    net.add("Reciprocal")
    net.add("Pow", net.constant(np.float32(3)))
    net.add("ReduceMean", net.constant([1]))
    net.add("Squeeze", net.constant([1]))
    yield "powers", net

    net = Network(18, 4, 5)
    net.add("Reshape", net.constant([1, 18, 20]))
    net.add("Transpose", perm=[0, 2, 1])
    tokens = net.add("LayerNormalization", net.weight(18, mean=1), net.weight(18))
    keys = net.add("Transpose", perm=[0, 2, 1])
    net.last = tokens
    net.add("MatMul", net.weight(18, 18))
    net.add("MatMul", keys)
    net.add("Softmax")
    net.add("MatMul", tokens)
    net.add("Flatten")
    net.add("Gemm", net.weight(11, 360), net.weight(11), transB=1, alpha=0.5, beta=2.0)
    net.batch_norm(11)
    yield "attention", net
