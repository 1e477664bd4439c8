"""Training between processes, against scikit-learn and ONNX Runtime, and through crashes."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from fog_helpers import LONG_TABLE_ROWS, assert_same, room, write_table
from sklearn.metrics import accuracy_score, average_precision_score, r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor

from binding import COMMAND
from fog_recipe import batches, first_weights, learnt_rows, standardised
from fog_site import wait_for
from helpers import Builder, expected_outputs, refusal


def scikit_learn_parameters(table, target, activation, hidden, batch):
    rows = learnt_rows(200, seed=3)
    inputs = standardised(np.column_stack([table["warmth"], table["light"]]), rows)
    is_value = target == "power"
    labels = standardised(table[target], rows) if is_value else table[target]
    model = (MLPRegressor if is_value else MLPClassifier)(
        hidden_layer_sizes=hidden,
        activation=activation.replace("sigmoid", "logistic"),
        solver="sgd",
        learning_rate_init=0.05,
        momentum=0,
        alpha=0,
    )
    model.partial_fit(inputs, labels, **{} if is_value else {"classes": np.unique(labels)})
    layers = first_weights(3, [2, *hidden, model.n_outputs_])
    for weights, coefficients, biases in zip(layers, model.coefs_, model.intercepts_, strict=True):
        coefficients[:], biases[:] = weights.T, 0
    for chosen in batches(rows, 3, batch, 200):
        model.partial_fit(inputs[chosen], labels[chosen])
    pairs = zip(model.coefs_, model.intercepts_, strict=True)
    return [array for weights, biases in pairs for array in (weights.T, biases)]


@pytest.mark.parametrize(
    ("target", "activation", "hidden", "batch"),
    [("heater", "sigmoid", (4,), 1), ("fan", "tanh", (5, 3), 8), ("power", "relu", (5,), 32)],
)
def test_both_modes_learn_what_one_process_does(target, activation, hidden, batch):
    table = write_table()
    options = ("--activation", activation, "--hidden", ",".join(map(str, hidden)), "--batch", batch)
    site = room(*options, target=target, optimizer="sgd", rate=0.05, weight_decay=0)
    expected = scikit_learn_parameters(table, target, activation, hidden, batch)
    for mode in ("decentralised", "centralised"):
        shutil.rmtree("site/state")
        site.run("train", "room.csv", "--mode", mode, "--seed", 3, "--steps", 200)
        assert_same(site.parameters(), expected, 1e-5)


def test_several_outputs_score_as_their_export_does_and_import_again():
    site = room(target="heater,fan,power", epochs=5000, patience=3, rate=0.1, tolerance=0)
    result = site.json("train", "room.csv")
    assert result["epoch"] == result["kept_epoch"] + 6  # three tens of steps, at five an epoch
    test = write_table("test.csv", rows=150, seed=1)
    readings = {"readings": np.column_stack([test["warmth"], test["light"]]).astype(np.float32)}
    heater, fan, power = expected_outputs(site.export(), readings)
    scores = site.json("eval", "test.csv")["outputs"]
    speeds = np.unique(test["fan"])[fan.argmax(axis=1)]
    assert scores["heater"]["accuracy"] == pytest.approx(
        accuracy_score(test["heater"], heater > 0.5)
    )
    precision = average_precision_score(test["heater"], heater)
    assert scores["heater"]["average_precision"] == pytest.approx(precision)
    assert scores["fan"]["accuracy"] == pytest.approx(accuracy_score(test["fan"], speeds))
    assert scores["power"]["r2"] == pytest.approx(r2_score(test["power"], power), abs=1e-5)
    assert min(scores["fan"]["accuracy"], scores["power"]["r2"]) > 0.85

    other = room("--fog-nodes", 3, folder="other", target="heater,fan,power")
    other.run("import", site.export())
    assert_same(expected_outputs(other.export(), readings), [heater, fan, power], 1e-4)


def test_imports_a_two_class_softmax_and_refuses_what_does_not_fit():
    def model(hidden=4, squash="Relu", inputs=2):
        net = Builder()
        sums = net.op("MatMul", net.input("x", ["n", inputs]), net.weight(inputs, hidden))
        outputs = net.op(squash, net.op("Add", net.weight(hidden), sums))
        sums = net.op("Gemm", outputs, net.weight(2, hidden), net.weight(2), transB=1)
        return net.save(net.op("Softmax", sums))

    site = room("--activation", "relu")
    readings = Builder().noise(20, 2)
    site.run("import", model())
    (expected,) = expected_outputs(model(), {"x": readings})
    assert "have 5 (Relu), 1 neurons" in refusal("fog", "import", "site", model(hidden=5))
    assert "4 (Tanh)" in refusal("fog", "import", "site", model(squash="Tanh"))
    assert "Elu" in refusal("fog", "import", "site", model(squash="Elu"))
    assert "takes 3 inputs" in refusal("fog", "import", "site", model(inputs=3))
    assert_same(expected_outputs(site.export(), {"readings": readings}), [expected[:, 1:]], 1e-5)


@pytest.mark.parametrize("seed", [1, 4, 6])
def test_a_small_table_is_not_given_up_on_after_a_few_steps(seed):
    write_table(rows=60)
    write_table("later.csv", rows=500, seed=1)
    site = room("--hidden", 8, "--fog-nodes", 1, epochs=300)
    site.run("train", "room.csv", "--seed", seed)
    assert site.json("eval", "later.csv")["accuracy"] > 0.8


def test_a_failed_training_says_why_and_keeps_the_weights():
    site = room("--fog-nodes", 1, target="power", optimizer="sgd", epochs=2)
    assert "has not been trained" in refusal("fog", "eval", "site", "room.csv")
    site.run("train", "room.csv")
    trained = site.parameters()
    write_table("few.csv", rows=5)
    assert "needs 10 rows" in refusal("fog", "train", "site", "few.csv")
    with site.editing() as topology:
        topology["training"]["rate"] = 1000
    assert "diverged" in refusal("fog", "train", "site", "room.csv")
    assert_same(site.parameters(), trained)


def checkpoint_epoch(site, name):
    paths = (site.folder / "state" / name).glob("checkpoint-?.json")
    return max((json.loads(path.read_text())["progress"]["epoch"] for path in paths), default=0)


@pytest.fixture
def long_training():
    """A network that checkpoints after each of 20 epochs, and the weights that it must reach."""
    write_table(rows=LONG_TABLE_ROWS)
    sites = [room("--batch", 1, folder=name, epochs=20, patience=20) for name in ("calm", "site")]
    sites[0].run("train", "room.csv", "--mode", "centralised")
    with sites[1].editing() as topology:
        topology["checkpoint_seconds"] = 0
    with sites[1] as site:
        yield site, sites[0].parameters()


def test_training_survives_the_death_of_each_kind_of_node(long_training):
    site, expected = long_training
    options = ("--train", "room.csv", "--idle")
    for name in reversed(site.names):
        site.start(name, *options)
    for name, epoch in [("fog-2", 2), ("warmth", 5), ("heater", 8)]:
        wait_for(lambda name=name, epoch=epoch: checkpoint_epoch(site, name) >= epoch)
        site.kill(name)
        files = sorted((site.folder / "state" / name).glob("checkpoint-?.json"))
        assert len(files) == 2
        site.start(name, *options)
    status = site.wait_until_all("idle")
    heater = status["nodes"]["heater"]
    assert heater["result"]["steps"] <= heater["progress"]["steps"] * (20 - 7) / 20
    assert_same(site.parameters(), expected)


def test_the_command_restarts_a_killed_node_and_resumes_after_its_own_death(long_training):
    site, expected = long_training

    def children(process):
        return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

    with subprocess.Popen([COMMAND, "fog", "train", "site", "room.csv"]) as first:
        try:
            wait_for(lambda: checkpoint_epoch(site, "fog-1") >= 2)
            os.kill(int(children(first)[2]), signal.SIGKILL)
            wait_for(lambda: checkpoint_epoch(site, "fog-1") >= 6)
        finally:
            first.kill()
    result = wait_for(lambda: site.ask("train", "room.csv", "--json").stdout)
    assert json.loads(result)["steps"] <= 0.8 * LONG_TABLE_ROWS * (20 - 5)
    assert_same(site.parameters(), expected)
