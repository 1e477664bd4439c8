"""Seeded graphs of the operators beyond convolution, on small tensors of any rank."""

import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from helpers import Builder


class RandomGraph(Builder):
    """Each step is evaluated as it is added, which tells the next one its input's shape."""

    def __init__(self, seed):
        super().__init__(seed, opset=22)
        self.feed = {
            "x": self.noise(*(self.pick(1, 2, 3, 5, 8, 19) for _ in range(self.pick(2, 3, 4, 4))))
        }
        self.values = dict(self.feed)
        self.steps = [self.input("x", self.feed["x"].shape)]
        moves = [
            getattr(self, name) for name in sorted(vars(RandomGraph)) if name.startswith("add_")
        ]
        while len(self.steps) < 7:
            x = self.steps[-1]
            result = self.pick(*moves)(x, self.values[x].shape)
            if result and self.values[result].ndim > 0 and 0 < self.values[result].size < 20_000:
                self.steps.append(result)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, shape):
        return int(self.random.integers(-len(shape), len(shape)))

    def constant(self, array):
        name = super().constant(array)
        self.values[name] = np.asarray(array)
        return name

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"{kind.lower()}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        feed = {name: self.values[name] for name in inputs if name}
        declared = [list(map(helper.make_empty_tensor_value_info, side)) for side in (feed, names)]
        graph = helper.make_graph(self.nodes[-1:], "step", *declared)
        results = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feed)
        self.values |= {name: np.asarray(y) for name, y in zip(names, results, strict=True)}
        return names[0] if outputs == 1 else names

    def partner(self, shape):
        """An earlier step of this shape, or a weight that broadcasts to it."""
        earlier = [name for name in self.steps[:-1] if self.values[name].shape == shape]
        sizes = [self.pick(1, size) for size in shape][self.pick(0, 1) :]
        return self.pick(*earlier) if earlier else self.constant(self.noise(*sizes))

    def add_activation(self, x, _):
        return self.op(
            self.pick(
                "Tanh", "Erf", "Gelu", "Elu", "Selu", "Mish", "Softplus", "Abs", "Neg", "Sin"
            ),
            x,
        )

    def add_arithmetic(self, x, shape):
        return self.op(
            self.pick("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean"), x, self.partner(shape)
        )

    def add_choice(self, x, shape):
        condition = self.op(
            self.pick("Less", "Greater"), *map(self.constant, [self.noise(*shape), self.noise(1)])
        )
        return self.op("Where", condition, x, self.partner(shape))

    def add_transpose(self, x, shape):
        return self.op("Transpose", x, perm=self.random.permutation(len(shape)).tolist())

    def add_repetition(self, x, shape):
        if self.pick(True, False):
            return self.op("Tile", x, self.constant([self.pick(1, 1, 2) for _ in shape]))
        return self.op("Expand", x, self.constant([3 if size == 1 else 1 for size in shape]))

    def add_split(self, x, shape):
        axis = self.axis(shape)
        sizes = [shape[axis] // 3, shape[axis] - shape[axis] // 3]
        first, second = self.op("Split", x, self.constant(sizes), axis=axis, outputs=2)
        return self.op("Concat", second, self.op("Relu", first), axis=axis)

    def add_reduction(self, x, shape):
        axes = self.random.permutation(len(shape))[: self.pick(1, 1, 2)]
        kind = self.pick(
            "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceL2", "ReduceLogSumExp"
        )
        return self.op("Sub", self.op("Add", x, x), self.op(kind, x, self.constant(axes)))

    def add_along_axis(self, x, shape):
        kind = self.pick("Softmax", "Softmax", "LogSoftmax", "CumSum")
        if kind == "CumSum":
            return self.op(kind, x, self.constant(self.axis(shape)), reverse=self.pick(0, 1))
        return self.op(kind, self.op("Tanh", x), axis=self.axis(shape))

    def add_layer_norm(self, x, shape):
        axis = self.axis(shape)
        scale, bias = (self.constant(self.noise(*shape[axis:])) for _ in range(2))
        return self.op("LayerNormalization", x, scale, bias, axis=axis, epsilon=0.1)

    def add_product(self, x, shape):
        if len(shape) == 3 and self.pick(True, False):
            return self.op("Einsum", x, self.weight(shape[2], 4, shape[0]), equation="bij,jkb->kbi")
        return self.op(
            "MatMul", x, self.weight(shape[-1], self.pick(1, 7, 33), sparsity=self.pick(0, 0.9))
        )

    def add_gather(self, x, shape):
        axis = self.axis(shape)
        indices = self.random.integers(-shape[axis], shape[axis], 4)
        return self.op("Gather", x, self.constant(indices), axis=axis)

    def add_top(self, x, shape):
        axis = self.axis(shape)
        k = self.constant([(shape[axis] + 1) // 2])
        return self.op("TopK", x, k, axis=axis, largest=self.pick(0, 1), outputs=2)[0]

    def add_filter(self, x, shape):
        """Keeps the slices that the data picks, so what follows runs as another stage."""
        others = self.constant(np.arange(1, len(shape)))
        sums = self.op("ReduceSum", x, others, keepdims=0, noop_with_empty_axes=1)
        ordered = np.sort(self.values[sums])
        if len(ordered) < 2 or ordered[1] - ordered[0] < 0.1:
            return None
        return self.op(
            "Compress", x, self.op("Greater", sums, self.constant(ordered[:2].mean())), axis=0
        )

    def add_resize(self, x, shape):
        if len(shape) != 4:
            return None
        x = (
            self.op("Conv", x, self.weight(self.pick(3, 20), shape[1], 1, 1))
            if self.pick(0, 1)
            else x
        )
        return self.op(
            "Resize",
            x,
            "",
            self.constant(np.float32([1, 1, self.pick(1, 1.5, 2), self.pick(1, 2, 2.5)])),
            mode=self.pick("nearest", "linear", "cubic"),
            coordinate_transformation_mode=self.pick("half_pixel", "asymmetric", "align_corners"),
        )

    def add_transposed_convolution(self, x, shape):
        if len(shape) < 3 or np.prod(shape) > 500:
            return None
        axes = range(len(shape) - 2)
        weight = self.weight(shape[1], self.pick(1, 4), *(self.pick(2, 3) for _ in axes))
        return self.op(
            "ConvTranspose",
            x,
            weight,
            strides=[self.pick(1, 2) for _ in axes],
            pads=[0 for _ in axes] + [self.pick(0, 1) for _ in axes],
        )

    def add_double(self, x, shape):
        wide = self.op("Cast", x, to=TensorProto.DOUBLE)
        wide = self.op(
            "MatMul",
            self.op("Sigmoid", wide),
            self.constant(self.random.normal(size=(shape[-1], 3))),
        )
        return self.op("Cast", wide, to=TensorProto.FLOAT)
