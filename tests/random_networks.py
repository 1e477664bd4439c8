"""Seeded convolutional networks of odd shapes, which mix every kernel, layout and fusion."""

from dataclasses import dataclass, replace

import numpy as np

from helpers import Builder


@dataclass(frozen=True)
class Map:
    name: str
    channels: int
    height: int
    width: int


class RandomNetwork(Builder):
    def __init__(self, seed):
        super().__init__(seed, opset=22)
        self.sparsity = self.pick(0, 0.5, 0.9, 0.95)
        self.batch = self.pick(1, 1, 1, 2)
        x = Map(
            "x",
            self.pick(1, 3, 8, 32),
            self.pick(1, 9, 28, 45, 64, 112),
            self.pick(1, 7, 14, 33, 56),
        )
        self.feed = {"x": self.noise(self.batch, x.channels, x.height, x.width)}
        self.input("x", self.feed["x"].shape)
        blocks = [
            self.any_conv,
            self.bottleneck,
            self.inverted,
            self.excite,
            self.branches,
            self.pool,
            self.affine,
            self.plain_detour,
            self.constant_map,
        ]
        outputs = []
        for _ in range(self.pick(2, 3, 5)):
            x = blocks[self.random.integers(len(blocks))](x)
            outputs += [x.name] * (self.random.random() < 0.15)
        self.outputs = list(dict.fromkeys([*outputs, self.head(x) if self.pick(0, 1) else x.name]))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def then(self, x, kind, *others, **attributes):
        return replace(x, name=self.op(kind, x.name, *others, **attributes))

    def activate(self, x):
        kind = self.pick(
            "Relu", "Relu", "Clip", "LeakyRelu", "HardSwish", "Sigmoid", "HardSigmoid", "Identity"
        )
        bounds = [self.constant(np.float32(v)) for v in (-0.5, 2) if kind == "Clip"]
        y = self.then(x, kind, *bounds)
        return self.then(y, "Mul", x.name) if "Sigmoid" in kind else y

    def convolve(
        self, x, channels, size=(1, 1), stride=(1, 1), dilation=(1, 1), group=1, pads=None
    ):
        reach = [(s - 1) * d + 1 for s, d in zip(size, dilation, strict=True)]
        pads = pads or [r // 2 for r in reach] * 2
        sides = [
            (side + pads[i] + pads[i + 2] - reach[i]) // stride[i] + 1
            for i, side in enumerate((x.height, x.width))
        ]
        if min(sides) < 1:
            return self.convolve(x, channels)
        weight = self.weight(
            channels,
            x.channels // group,
            *size,
            sparsity=self.pick(self.sparsity, self.sparsity, self.sparsity, 0) * (group == 1),
            block=self.pick(1, 1, 4),
        )
        bias = [self.weight(channels)] * self.pick(0, 1, 1)
        name = self.op(
            "Conv",
            x.name,
            weight,
            *bias,
            strides=stride,
            dilations=dilation,
            group=group,
            pads=pads,
        )
        return Map(name, channels, *sides)

    def any_conv(self, x):
        group = self.pick(1, 1, 1, 2, x.channels)
        group = group if x.channels % group == 0 else 1
        size, stride, dilation = (
            [self.pick(*options) for _ in "yx"]
            for options in ((1, 2, 3, 3, 5), (1, 1, 2, 3), (1, 1, 2))
        )
        pads = self.pick(None, [self.pick(0, 0, 1, 2, 4) for _ in range(4)])
        channels = group * self.pick(1, 2, 5) if group > 1 else self.pick(1, 5, 16, 24, 70)
        return self.activate(self.convolve(x, channels, size, stride, dilation, group, pads))

    def affine(self, x):
        positive = self.constant(1 + np.abs(self.noise(x.channels)))
        if self.pick(0, 1):
            return self.then(
                x, "BatchNormalization", *(self.weight(x.channels) for _ in range(3)), positive
            )
        operand = self.constant(
            1 + np.abs(self.noise(*self.pick((x.channels, 1, 1), (), (x.width,))))
        )
        return self.then(x, self.pick("Add", "Sub", "Mul", "Div"), operand)

    def bottleneck(self, x):
        middle, stride = self.pick(16, 32, 48), (self.pick(1, 1, 2),) * 2
        y = self.activate(self.affine(self.convolve(x, middle)))
        y = self.activate(self.convolve(y, middle, (3, 3), stride))
        skip = self.convolve(x, 64, stride=stride) if stride[0] > 1 or self.pick(0, 1) else x
        return self.activate(self.then(self.convolve(y, skip.channels), "Add", skip.name))

    def inverted(self, x):
        wide, size, stride = self.pick(40, 96, 144), self.pick(3, 3, 5, 7), self.pick(1, 1, 2)
        y = self.activate(self.convolve(x, wide))
        y = self.activate(self.convolve(y, wide, (size, size), (stride, stride), group=wide))
        y = self.convolve(self.excite(y) if self.pick(0, 0, 1) else y, x.channels)
        return self.then(x, "Add", y.name) if stride == 1 else y

    def excite(self, x):
        mean = Map(self.op("GlobalAveragePool", x.name), x.channels, 1, 1)
        gate = self.then(
            self.convolve(self.activate(self.convolve(mean, 8)), x.channels), "Sigmoid"
        )
        return replace(x, name=self.op("Mul", *self.pick((x.name, gate.name), (gate.name, x.name))))

    def branches(self, x):
        pooled = self.then(x, "MaxPool", kernel_shape=[3, 3], pads=[1] * 4)
        ends = [
            self.activate(self.convolve(x, 12)),
            self.convolve(x, 16, (3, 3)),
            self.pick(x, pooled),
        ]
        name = self.op("Concat", *(end.name for end in ends), axis=1)
        return replace(x, name=name, channels=sum(end.channels for end in ends))

    def pool(self, x):
        size, stride = self.pick(2, 3), self.pick(1, 2)
        pad, rounds_up = self.pick(0, size // 2), self.pick(0, 1)
        if min(x.height, x.width) < size:
            return self.affine(x)
        kind, extra = self.pick(
            ("MaxPool", {}), ("AveragePool", {"count_include_pad": self.pick(0, 1)})
        )
        name = self.op(
            kind,
            x.name,
            kernel_shape=[size] * 2,
            strides=[stride] * 2,
            pads=[pad] * 4,
            ceil_mode=rounds_up,
            **extra,
        )
        sides = [
            min(
                (side + 2 * pad - size + rounds_up * (stride - 1)) // stride + 1,
                -(-(side + pad) // stride),
            )
            for side in (x.height, x.width)
        ]
        return Map(name, x.channels, *sides)

    def plain_detour(self, x):
        if self.pick(0, 1):
            return self.then(x, "Softmax", axis=self.pick(1, 2, 3))
        return Map(self.op("Transpose", x.name, perm=[0, 1, 3, 2]), x.channels, x.width, x.height)

    def constant_map(self, x):
        shape = (1, self.pick(1, x.channels), x.height, x.width)
        return self.then(
            self.convolve(x, x.channels), self.pick("Add", "Mul"), self.constant(self.noise(*shape))
        )

    def head(self, x):
        mean = self.op("ReduceMean", x.name, self.constant([2, 3]), keepdims=self.pick(0, 1))
        weight = self.weight(37, x.channels, sparsity=self.sparsity)
        return self.op("Gemm", self.op("Flatten", mean), weight, self.weight(37), transB=1)
