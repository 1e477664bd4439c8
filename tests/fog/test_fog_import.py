"""Perceptrons as scikit-learn and PyTorch write them."""

import numpy as np
import onnx
import pytest
from fog_helpers import assert_same, room, thermostat, write_table
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import Builder, expected_outputs, refusal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("target", "precision"), [("heater", np.float32), ("fan", np.float32), ("power", np.float64)]
)
def test_a_scikit_learn_pipeline(target, precision):
    table = write_table()
    readings = np.column_stack([table["warmth"], table["light"]]).astype(precision)
    kind = MLPRegressor if target == "power" else MLPClassifier
    model = make_pipeline(StandardScaler(), kind(hidden_layer_sizes=4, max_iter=5, random_state=0))
    onnx.save(to_onnx(model.fit(readings, table[target]), readings[:1]), "model.onnx")
    site = room("--activation", "relu", target=target)
    site.run("import", "model.onnx")
    (ours,) = expected_outputs(site.export(), {"readings": readings.astype(np.float32)})
    theirs = (
        model.predict(readings)[:, None] if target == "power" else model.predict_proba(readings)
    )
    assert_same([ours], [theirs[:, -ours.shape[1] :]], 1e-5)


def test_batch_norms_are_folded_and_a_changed_answer_is_refused():
    net = Builder()

    def normalise(x, width):
        variance = net.constant(1 + net.noise(width) ** 2)
        return net.op("BatchNormalization", x, *(net.weight(width) for _ in range(3)), variance)

    sums = net.op("Gemm", normalise(net.input("x", ["n", 2]), 2), net.weight(2, 4), net.weight(4))
    hidden = normalise(net.op("Sigmoid", normalise(sums, 4)), 4)
    logit = net.op("Squeeze", net.op("MatMul", hidden, net.weight(4, 1)), net.constant([1]))
    chance = net.op("Sigmoid", logit)
    site, readings = room(), net.noise(20, 2)
    site.run("import", net.save(chance))
    (ours,) = expected_outputs(site.export(), {"readings": readings})
    assert_same([ours[:, 0]], expected_outputs(net.save(chance), {"x": readings}), 1e-5)
    opposite = net.op("Sub", net.constant(np.float32(1)), chance)
    assert "Sub" in refusal("fog", "import", "site", net.save(opposite))


def test_an_export_does_not_fit_sensors_in_another_order():
    site = thermostat()
    model = site.export()
    with site.editing() as topology:
        topology["sensors"].reverse()
    assert "'warmth' is column 1 in its cleave.inputs, and 2" in refusal(
        "fog", "import", "site", model
    )


def test_an_ending_that_an_actuator_would_drop_is_refused():
    def model(*endings, width=1):
        net = Builder()
        hidden = net.op("Sigmoid", net.op("MatMul", net.input("x", ["n", 2]), net.weight(2, 4)))
        heads = (net.op(end, net.op("MatMul", hidden, net.weight(4, width))) for end in endings)
        return net.save(*heads)

    room()
    assert "end in Relu" in refusal("fog", "import", "site", model("Relu", width=2))
    room(folder="both", target="power,heater").run("import", model("Identity", "Sigmoid"))
    assert "the actuator power" in refusal("fog", "import", "both", model("Relu", "Sigmoid"))
