"""ONNX's own node tests: a case is either refused as unsupported, or right."""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from binding import CleaveError, Model, Session

TABLE = (Path(__file__).parents[2] / "src/ops/table.c").read_text()
OPERATORS = set(re.findall(r'\{"", "(\w+)"', TABLE))

# What docs/operators.md says is left out.
LEFT_OUT = re.compile(
    "runs on float32|not a tensor of a type|cannot convert|two spatial axes|training mode"
    "|only for inference|does not compute|uses opset"
)


def as_array(value):
    return (
        onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.asarray(value)
    )


def check(case):
    onnx.save(case.model, "model.onnx")
    session = Session(Model(Path("model.onnx")), 2)
    for inputs, outputs in case.data_sets:
        names = [value.name for value in case.model.graph.input]
        actual = session.run({name: as_array(x) for name, x in zip(names, inputs, strict=True)})
        for ours, theirs in zip(actual, map(as_array, outputs), strict=True):
            np.testing.assert_allclose(
                ours, theirs, rtol=case.rtol, atol=max(case.atol, 1e-6), strict=True
            )


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [
            case
            for case in collect_testcases(None)
            if {node.op_type for node in case.model.graph.node} <= OPERATORS | {"Constant"}
        ]


def test_node_cases(cases, subtests):
    passed = Counter()
    for case in cases:
        with subtests.test(case.name):
            try:
                check(case)
                passed.update({node.op_type for node in case.model.graph.node} | {"all"})
            except CleaveError as error:
                if not LEFT_OUT.search(str(error)):
                    raise
    assert set(passed) >= OPERATORS
    assert passed["all"] >= 216, passed
