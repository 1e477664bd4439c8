"""Building models, running the command, and comparing with ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from binding import COMMAND
from reference import TOLERANCE, open_reference, relative_error

EXAMPLES = Path(__file__).parents[1] / "examples"
DEMO_MODEL, DEMO_IMAGE, DEMO_CUT = (
    EXAMPLES / "fashion.onnx",
    EXAMPLES / "sample.png",
    "max_pool2d_1",
)


def cleave(*arguments, status=0, **options):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
        check=False,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def cleave_json(*arguments):
    return [json.loads(line) for line in cleave(*arguments, "--json").stdout.splitlines()]


def refusal(*arguments, status=1):
    """The one line that a failing command prints."""
    result = cleave(*arguments, status=status)
    (line,) = [line for line in result.stderr.splitlines() if "image recipe: shorter" not in line]
    assert not result.stdout
    return line


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert relative_error(ours, theirs) <= TOLERANCE


def classify(session):
    assert session.run_image(DEMO_IMAGE.read_bytes())[0].argmax() == 9
    return session.report


def expected_outputs(path, inputs):
    return open_reference(Path(path)).run(None, inputs)


def machine(path, hertz):
    """Writes the profile of a small Arm device."""
    described = {
        "isa": "neon",
        "tiles": [4, 6, 16, 13],
        "cores": 1,
        "l1_bytes": 32768,
        "l2_bytes": 262144,
        "hertz": hertz,
    }
    Path(path).write_text(json.dumps({"version": 1, "machine": described, "predictors": []}))
    return path


class Builder:
    def __init__(self, seed=0, opset=20):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.weights, self.inputs = [], [], []

    def input(self, name, shape, element_type=onnx.TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def weight(self, *shape, sparsity=0.0, block=1):
        kept = self.random.random((-(-shape[0] // block), *shape[1:])) >= sparsity
        scale = np.float32(max(np.prod(shape[1:]) * (1 - sparsity), 1) ** -0.5)
        return self.constant(self.noise(*shape) * scale * kept.repeat(block, 0)[: shape[0]])

    def op(self, kind, *inputs, name=None, **attributes):
        name = name or f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def conv(self, x, inputs, outputs, size=1, sparsity=0.0, name=None, **attributes):
        depth = inputs // attributes.get("group", 1)
        weight = self.weight(outputs, depth, size, size, sparsity=sparsity)
        return self.op(
            "Conv", x, weight, self.weight(outputs), name=name, pads=[size // 2] * 4, **attributes
        )

    def model(self, *outputs, **properties):
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.weights)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10
        )
        helper.set_model_props(model, {f"cleave.{key}": text for key, text in properties.items()})
        return model

    def save(self, *outputs, path="model.onnx", **properties):
        onnx.save(self.model(*outputs, **properties), path)
        return Path(path)
