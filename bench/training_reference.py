"""Runs an ONNX graph on PyTorch's operators, so that autograd gives its gradients."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional

Attributes = dict[str, Any]


def conv(a: Attributes, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    axes = x.dim() - 2
    pads = a.get("pads", [0] * 2 * axes)
    x = functional.pad(x, [pad for axis in reversed(range(axes)) for pad in pads[axis::axes]])
    convolve = functional.conv1d if axes == 1 else functional.conv2d
    return convolve(
        x, weights, bias, a.get("strides", 1), 0, a.get("dilations", 1), a.get("group", 1)
    )


def pool_window(a: Attributes) -> tuple[Any, Any, Any]:
    return a["kernel_shape"], a.get("strides", 1), a.get("pads", [0, 0])[:2]


def gemm(a: Attributes, x: Tensor, weights: Tensor, bias: Tensor | float = 0) -> Tensor:
    product = (x.T if a.get("transA") else x) @ (weights.T if a.get("transB") else weights)
    result: Tensor = a.get("alpha", 1) * product + a.get("beta", 1) * bias
    return result


def batch_norm(a: Attributes, x: Tensor, scale: Tensor, bias: Tensor, *running: Tensor) -> Tensor:
    mean, variance = running
    momentum, epsilon = 1 - a.get("momentum", 0.9), a.get("epsilon", 1e-5)
    return functional.batch_norm(x, mean, variance, scale, bias, a["training"], momentum, epsilon)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Abs": lambda _, x: x.abs(),
    "Add": lambda _, x, y: x + y,
    "AveragePool": lambda a, x: functional.avg_pool2d(
        x, *pool_window(a), bool(a.get("ceil_mode")), bool(a.get("count_include_pad"))
    ),
    "BatchNormalization": batch_norm,
    "Clip": lambda _, x, low, high: functional.hardtanh(x, float(low), float(high)),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": conv,
    "Div": lambda _, x, y: x / y,
    "Dropout": lambda _, x: x,
    "Elu": lambda _, x: functional.elu(x),
    "Erf": lambda _, x: x.erf(),
    "Exp": lambda _, x: x.exp(),
    "Flatten": lambda _, x: x.flatten(1),
    "Gelu": lambda a, x: functional.gelu(x, approximate=a.get("approximate", b"none").decode()),
    "Gemm": gemm,
    "GlobalAveragePool": lambda _, x: x.mean(tuple(range(2, x.dim())), keepdim=True),
    "GlobalMaxPool": lambda _, x: functional.adaptive_max_pool2d(x, 1),
    "HardSigmoid": lambda a, x: (a.get("alpha", 0.2) * x + a.get("beta", 0.5)).clamp(0, 1),
    "HardSwish": lambda _, x: functional.hardswish(x),
    "Identity": lambda _, x: x,
    "LayerNormalization": lambda _, x, scale, bias: functional.layer_norm(
        x, scale.shape, scale, bias
    ),
    "LeakyRelu": lambda _, x: functional.leaky_relu(x),
    "MatMul": lambda _, x, y: x @ y,
    "MaxPool": lambda a, x: functional.max_pool2d(
        x, *pool_window(a), a.get("dilations", 1), bool(a.get("ceil_mode"))
    ),
    "Mul": lambda _, x, y: x * y,
    "Neg": lambda _, x: -x,
    "Pow": lambda _, x, y: x**y,
    "Reciprocal": lambda _, x: 1 / x,
    "ReduceMean": lambda a, x, axes: x.mean(axes.tolist(), keepdim=bool(a.get("keepdims", 1))),
    "Relu": lambda _, x: x.relu(),
    "Reshape": lambda _, x, sizes: x.reshape(len(x), *sizes.tolist()[1:]),
    "Selu": lambda _, x: functional.selu(x),
    "Sigmoid": lambda _, x: x.sigmoid(),
    "Softmax": lambda a, x: x.softmax(a.get("axis", -1)),
    "Sqrt": lambda _, x: x.sqrt(),
    "Squeeze": lambda _, x, axes: x.squeeze(axes.tolist()),
    "Sub": lambda _, x, y: x - y,
    "Tanh": lambda _, x: x.tanh(),
    "Transpose": lambda a, x: x.permute(a["perm"]),
}


def load_weights(graph: onnx.GraphProto, precision: torch.dtype) -> dict[str, Tensor]:
    tensors = {w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in graph.initializer}
    return {name: t.to(precision) if t.is_floating_point() else t for name, t in tensors.items()}


def evaluate(
    graph: onnx.GraphProto, weights: dict[str, Tensor], x: Tensor, training: bool
) -> Tensor:
    values = weights | {graph.input[0].name: x}
    for node in graph.node:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        inputs = [values[name] for name in node.input]
        values[node.output[0]] = OPERATORS[node.op_type](
            attributes | {"training": training}, *inputs
        )
    return values[graph.output[0].name]
