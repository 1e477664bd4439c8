"""Dense products in bfloat16."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from binding import CleaveError, Model, Session, checked
from helpers import (
    DEMO_IMAGE,
    DEMO_MODEL,
    Builder,
    assert_close,
    cleave,
    cleave_json,
    expected_outputs,
    refusal,
)
from reference import relative_error

BFLOAT16 = 16


@pytest.fixture
def _has_bf16():
    try:
        Model(DEMO_MODEL, precision="bf16")
    except CleaveError as error:
        pytest.skip(str(error))


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


@pytest.mark.usefixtures("_has_bf16")
@pytest.mark.parametrize("threads", [1, 2])
def test_only_the_inputs_and_weights_of_products_are_rounded(threads):
    b = Builder()
    x, rows = b.input("x", [2, 60, 30, 11]), b.input("rows", [3, 5, 46])
    outputs = [
        b.op("Add", b.conv(x, 60, 60), b.input("residual", [2, 60, 30, 11])),
        b.op("Relu", b.conv(x, 60, 70, 3, strides=[2, 2])),
        b.conv(x, 60, 18, 5, group=2, dilations=[2, 1]),
        b.op("MatMul", rows, b.weight(46, 33)),
        b.op("Gemm", b.op("Flatten", rows), b.weight(9, 230), b.weight(9), transB=1),
    ]
    path = b.save(*outputs)
    inputs = {
        "x": b.noise(2, 60, 30, 11),
        "rows": b.noise(3, 5, 46),
        "residual": b.noise(2, 60, 30, 11),
    }
    actual = Session(Model(path, precision="bf16"), threads).run(inputs)
    for ours, exact in zip(actual, expected_outputs(path, inputs), strict=True):
        assert 1e-4 < relative_error(ours, exact) < 1e-2
    for weight in b.weights:
        if len(weight.dims) > 1:
            weight.CopyFrom(
                numpy_helper.from_array(rounded(numpy_helper.to_array(weight)), weight.name)
            )
    inputs |= {name: rounded(inputs[name]) for name in ("x", "rows")}
    assert_close(actual, expected_outputs(b.save(*outputs), inputs))


@pytest.mark.usefixtures("_has_bf16")
def test_winograd_rounds_what_it_has_transformed():
    b = Builder()
    path, inputs = (
        b.save(b.conv(b.input("x", [1, 250, 13, 14]), 250, 200, 3)),
        {"x": b.noise(1, 250, 13, 14)},
    )
    assert (
        "bf16 winograd" in cleave("inspect", path, "--precision", "bf16", "--threads", "2").stdout
    )
    (actual,) = Session(Model(path, precision="bf16"), 2).run(inputs)
    assert 1e-4 < relative_error(actual, expected_outputs(path, inputs)[0]) < 1e-2


@pytest.mark.usefixtures("_has_bf16")
def test_the_command_takes_a_precision():
    assert "bf16" in cleave("inspect", DEMO_MODEL, "--precision", "bf16").stdout
    assert "bf16" not in cleave("inspect", DEMO_MODEL).stdout
    cleave_json("run", DEMO_MODEL, DEMO_IMAGE, "--precision", "bf16", "--output", "out")
    assert np.load("out/sample.0.npy").argmax() == 9


def test_refusals(monkeypatch):
    assert "fp32" in refusal("run", DEMO_MODEL, DEMO_IMAGE, "--precision", "int4", status=2)
    model = Model(DEMO_MODEL)
    session = Session(model, 1)
    with pytest.raises(CleaveError, match="before the model has a session"):
        checked("model_set_precision", model.handle, BFLOAT16)
    del session
    monkeypatch.setenv("CLEAVE_ISA", "generic")
    assert "bf16 needs a CPU with" in refusal("run", DEMO_MODEL, DEMO_IMAGE, "--precision", "bf16")
