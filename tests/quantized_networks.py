"""Random QDQ networks whose scales are powers of two. Floats compute them exactly, ties included,
so every engine has to give the same bytes."""

import numpy as np
import onnxruntime

from helpers import Builder


def unoptimised(model, inputs):
    """ONNX Runtime's own integer kernels saturate on a CPU without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model if isinstance(model, str) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


class QuantizedBuilder(Builder):
    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def coding(self):
        kind = self.pick(np.uint8, np.int8)
        zero = self.random.integers(60, 190) + np.iinfo(kind).min
        return self.constant(np.float32(self.pick(1 / 16, 1 / 32))), self.constant(kind(zero))

    def rounded(self, x, coding=None):
        coding = coding or self.coding()
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *coding), *coding)

    def byte_weights(self, *shape, sparsity=0.0, axis=0):
        """They keep a tensor's spread about the same."""
        kept = self.random.random((-(-shape[0] // 4), *shape[1:])) >= sparsity
        # Weights up to 64 in size have kernels of their own.
        low, high = self.pick((-128, 127), (-64, 64), (-64, 65), (-65, 64), (-64, 64))
        numbers = self.random.integers(low, high + 1, shape) * kept.repeat(4, 0)[: shape[0]]
        depth = np.prod(shape) / shape[axis] * (1 - sparsity)
        step = 2.0 ** -np.ceil(np.log2(0.58 * high * np.sqrt(max(depth, 1))))
        steps = step * 2.0 ** self.random.integers(0, 2, self.pick((), shape[axis]))
        kind, zero = self.pick((np.int8, 0), (np.int8, 0), (np.uint8, 128))
        return self.op(
            "DequantizeLinear",
            self.constant((numbers + zero).astype(kind)),
            self.constant(np.asarray(steps, np.float32)),
            self.constant(np.full(np.shape(steps), zero, kind)),
            axis=axis,
        )

    def bias(self, count):
        return self.constant(self.random.integers(-32, 32, count).astype(np.float32) / 64)

    def byte_conv(self, x, inputs, outputs, size=1, sparsity=0.0, **attributes):
        depth = inputs // attributes.get("group", 1)
        weights = self.byte_weights(outputs, depth, size, size, sparsity=sparsity)
        reach = size // 2 * attributes.get("dilations", [1])[0]
        return self.op("Conv", x, weights, self.bias(outputs), pads=[reach] * 4, **attributes)

    def activated(self, x):
        kind = self.pick(None, "Relu", "Clip", "LeakyRelu")
        if kind == "Clip":
            return self.op(kind, x, self.constant(np.float32(-0.5)), self.constant(np.float32(1.3)))
        if kind == "LeakyRelu":
            return self.op(kind, x, alpha=0.25)
        return self.op(kind, x) if kind else x

    def perhaps_rounded(self, x):
        return self.rounded(x) if self.pick(True, False) else x

    def block(self, x, channels, sparsity):
        """Gives the result, not yet rounded, and its channels."""
        kind = self.pick("conv", "conv", "depthwise", "groups", "residual", "concat", "pool")
        size, stride = self.pick(1, 1, 3, 3, 2, 5), self.pick(1, 1, 1, 2, 3)
        window = {"strides": [stride] * 2, "dilations": [self.pick(1, 1, 1, 2)] * 2}
        outputs = self.pick(8, 12, 22, 32, 72)
        if kind == "depthwise":
            return self.byte_conv(x, channels, channels, size, group=channels, **window), channels
        if kind == "groups" and channels % 2 == 0:
            return self.byte_conv(x, channels, outputs, size, group=2, **window), outputs
        if kind == "residual":
            y = self.byte_conv(x, channels, channels, self.pick(1, 3), sparsity)
            return self.op("Add", self.perhaps_rounded(self.activated(y)), x), channels
        if kind == "concat":
            y = self.rounded(self.byte_conv(x, channels, outputs, 1, sparsity))
            return self.op("Concat", x, y, axis=1), channels + outputs
        if kind == "pool":
            return self.op(
                "MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2
            ), channels
        return self.byte_conv(x, channels, outputs, size, sparsity, **window), outputs


def random_quantized_network(seed):
    b = QuantizedBuilder(seed)
    channels, sparsity = b.pick(3, 16), b.pick(0.0, 0.9)
    shape = [b.pick(1, 1, 2), channels, b.pick(5, 17, 32), b.pick(7, 19, 35)]
    x, outputs = b.rounded(b.input("x", shape)), []
    for _ in range(5):
        y, channels = b.block(x, channels, sparsity)
        x = b.rounded(b.activated(b.perhaps_rounded(y)))
        if b.random.random() < 0.2:
            outputs.append(b.pick(y, x, b.nodes[-1].input[0]))
    return b.model(*dict.fromkeys([*outputs, x])), {"x": b.noise(*shape)}
