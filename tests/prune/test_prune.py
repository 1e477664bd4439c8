"""cleave prune, with its results checked by NumPy and ONNX Runtime."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from binding import COMMAND
from helpers import DEMO_IMAGE, DEMO_MODEL, Builder, cleave, cleave_json, machine, refusal
from reference import open_reference

GIVEN = 800


def weights_of(path):
    """By the output of the layer that reads them."""
    graph = onnx.load(path).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    return {node.output[0]: arrays[node.input[1]] for node in layers}


def sparsity_of(*arrays):
    return np.mean(np.concatenate([array.ravel() for array in arrays]) == 0)


def prune(model, *flags, output="pruned.onnx"):
    (report,) = cleave_json("prune", model, *flags, "--output", output)
    return report


def convolutions():
    net = Builder()
    x = net.op("Relu", net.conv(net.input("x", [1, 3, 8, 8]), 3, 16, 3, name="stem"))
    x = net.conv(x, 16, 16, 3, name="depthwise", group=16)
    y = net.op("Relu", net.conv(x, 16, 32, 3, name="wide"))
    y = net.op("Add", net.conv(y, 32, 16, name="narrow"), x)
    return net.save(y, recipe=json.dumps({"version": 1}))


class Digits:
    """A trained classifier, a folder of examples to prune it with, and others to score it on."""

    def __init__(self, folder):
        images, labels = load_digits(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(labels))
        self.images, self.labels = (images[order] / 16).astype(np.float32), labels[order]
        trained = MLPClassifier((64, 48), random_state=0, learning_rate_init=0.01, tol=1e-2)
        trained.fit(self.images[:GIVEN], self.labels[:GIVEN])
        net = Builder()
        x = net.input("x", ["batch", 64])
        for matrix, bias in zip(trained.coefs_, trained.intercepts_, strict=True):
            logits = net.op("Gemm", x, net.constant(matrix.T.copy()), net.constant(bias), transB=1)
            x = net.op("Relu", logits) if len(bias) > 10 else net.op("Softmax", logits)
        self.model = net.save(x, path=folder / "digits.onnx")
        self.plain, self.labelled = folder / "plain", folder / "labelled"
        for index in range(GIVEN):
            for parent in (self.plain, self.labelled / str(self.labels[index])):
                parent.mkdir(parents=True, exist_ok=True)
                np.save(parent / f"{index}.npy", self.images[index : index + 1])

    def accuracy(self, path):
        (scores,) = open_reference(Path(path)).run(None, {"x": self.images[GIVEN:]})
        return np.mean(scores.argmax(1) == self.labels[GIVEN:])


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return Digits(tmp_path_factory.mktemp("digits"))


def test_without_data_the_smallest_weights_of_all_layers_go():
    model = convolutions()
    original = model.read_bytes()
    text = cleave("prune", model, "--sparsity", "80%", "--output", "pruned.onnx").stdout
    before, after = weights_of(model), weights_of("pruned.onnx")
    sizes = np.abs(np.concatenate([before["wide"].ravel(), before["narrow"].ravel()]))
    threshold = np.sort(sizes)[int(0.8 * sizes.size)]
    for name, array in before.items():
        is_kept = (np.abs(array) >= threshold) | (name in ("stem", "depthwise"))
        np.testing.assert_array_equal(after[name], array * is_kept)
    assert "Accuracy is unmeasured" in text
    assert model.read_bytes() == original


@pytest.mark.parametrize("block", [2, 4])
def test_blocks_of_output_channels_go_together(block):
    prune(convolutions(), "--sparsity", 0.75, "--block", block, "--scope", "layer")
    for name in ("wide", "narrow"):
        array = weights_of("pruned.onnx")[name]
        zeros = (array == 0).reshape(len(array) // block, block, -1).sum(1)
        assert set(zeros.ravel()) == {0, block}
        assert sparsity_of(array) == 0.75


def test_layers_can_be_named():
    model = convolutions()
    for flags in (["--include", "nar*"], ["--exclude", "wide"]):
        prune(model, "--sparsity", 0.5, *flags)
        weights = weights_of("pruned.onnx")
        assert [sparsity_of(weights[name]) for name in ("wide", "narrow")] == [0, 0.5]


@pytest.mark.parametrize("schedule", [[], ["--schedule", "polynomial"]])
def test_two_of_four_holds_through_refitting_and_training(digits, schedule):
    prune(digits.model, "--pattern", "2:4", "--data", digits.plain, "--steps", 40, *schedule)
    for array in weights_of("pruned.onnx").values():
        assert np.all((array == 0).reshape(-1, 4).sum(1) == 2)


def test_compressed_files_and_sparse_initializers_give_the_same_answers():
    answers, sizes = [], []
    for name, flags in (("a.onnx", []), ("b.onnx.zst", []), ("c.onnx", ["--sparse-initializers"])):
        report = prune(DEMO_MODEL, "--sparsity", 0.85, *flags, output=name)
        sizes.append(Path(name).stat().st_size)
        assert report["after"]["file_bytes"] == sizes[-1]
        answers.append(cleave_json("run", name, DEMO_IMAGE)[0]["top"])
    assert answers[0] == answers[1] == answers[2]
    assert sizes[1] < 0.3 * sizes[0]
    assert sizes[2] < 0.55 * sizes[0]


def test_unlabelled_examples_win_back_what_magnitude_loses(digits):
    flags = ["--sparsity", 0.85, "--data", digits.plain, "--steps", 300, "--html", "report.html"]
    report = prune(digits.model, *flags)
    prune(digits.model, "--sparsity", 0.85, output="magnitude.onnx")
    assert sparsity_of(*weights_of("pruned.onnx").values()) == pytest.approx(0.855, abs=0.006)
    assert digits.accuracy("pruned.onnx") > digits.accuracy(digits.model) - 0.02
    assert digits.accuracy("magnitude.onnx") < digits.accuracy(digits.model) - 0.1
    assert (report["fitted"], report["held_out"], report["labelled"]) == (700, 100, 0)
    assert report["after"]["agreement"] > 0.95 > report["magnitude"]["agreement"]
    assert "<svg" in Path("report.html").read_text()


def test_a_refitted_layer_is_the_least_squares_fit_for_its_mask():
    net = Builder()
    x = net.input("x", ["batch", 24])
    # Floor has no gradient, so no training follows.
    y = net.op("Gemm", x, net.weight(24, 12), net.weight(12), name="y")
    model = net.save(y, net.op("Floor", y))
    inputs = net.noise(3200, 24) @ net.noise(24, 24) + 1
    Path("data").mkdir()
    for index, part in enumerate(np.split(inputs, 16)):
        np.save(f"data/{index}.npy", part)
    result = cleave("prune", model, "--sparsity", 0.6, "--data", "data", "--output", "pruned.onnx")
    assert "refitted but not trained" in result.stderr
    wanted, given = (
        open_reference(Path(path)).run([y], {x: inputs})[0] for path in (model, "pruned.onnx")
    )
    best = 0
    for column, targets in zip(weights_of("pruned.onnx")[y].T, wanted.T, strict=True):
        kept = np.c_[inputs[:, column != 0], np.ones(len(inputs))]
        best += np.linalg.lstsq(kept, targets)[1].sum()
    assert best <= np.sum((given - wanted) ** 2) <= 1.05 * best


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_gradual_pruning_with_labels_keeps_the_accuracy(digits, optimizer):
    flags = ["--sparsity", 0.8, "--data", digits.labelled, "--steps", 400, "--optimizer", optimizer]
    flags += ["--schedule", "polynomial", "--initial-sparsity", 0.2, "--scope", "layer"]
    report = prune(digits.model, *flags, "--begin-step", 10, "--end-step", 200, "--frequency", 10)
    for array in weights_of("pruned.onnx").values():
        assert sparsity_of(array) == pytest.approx(0.8, abs=0.003)
    assert digits.accuracy("pruned.onnx") > digits.accuracy(digits.model) - 0.04
    assert report["training"]["steps"] == 400
    assert report["loss_from"] == "labels"


def test_a_killed_run_resumes_and_ends_as_its_seed_says(digits):
    flags = ["--sparsity", 0.8, "--data", digits.plain, "--steps", 600, "--rate", 0.01]
    flags += ["--schedule", "polynomial", "--end-step", 300, "--scope", "global"]
    prune(digits.model, *flags, output="whole.onnx")
    prune(digits.model, *flags, "--seed", 2, output="other.onnx")
    command = ["prune", digits.model, *flags, "--output", "resumed.onnx"]
    checkpoint = Path("resumed.onnx.checkpoint")
    with subprocess.Popen([COMMAND, *map(str, command), "--checkpoint-every", "1ms"]) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    saved = checkpoint.read_bytes()
    assert "resuming" in cleave(*command).stderr
    assert not checkpoint.exists()
    whole = Path("whole.onnx").read_bytes()
    assert Path("resumed.onnx").read_bytes() == whole != Path("other.onnx").read_bytes()
    checkpoint.write_bytes(saved[:999] + bytes([saved[999] ^ 1]) + saved[1000:])
    assert "starts afresh" in cleave(*command).stderr
    assert Path("resumed.onnx").read_bytes() == whole


def test_images_in_class_folders_train_a_convolutional_network():
    sample, random = np.asarray(Image.open(DEMO_IMAGE)), np.random.default_rng(0)
    Path("data/9").mkdir(parents=True)
    for index in range(24):
        moved = np.roll(sample, random.integers(-1, 2, 2), (0, 1))
        Image.fromarray(moved).save(f"data/9/{index}.png")
    report = prune(DEMO_MODEL, "--sparsity", 0.9, "--data", "data", "--steps", 5, "--batch", 4)
    assert report["labelled"] == report["held_out"] == 6
    errors = {attempt["method"]: attempt["output_error"] for attempt in report["attempts"]}
    assert errors["trained"] < errors["refitted"] < errors["magnitude"]
    assert cleave_json("run", "pruned.onnx", DEMO_IMAGE)[0]["top"][0]["class"] == 9


def pointwise():
    net = Builder()
    x = net.conv(net.input("x", [1, 3, 16, 16]), 3, 64)
    for _ in range(3):
        x = net.op("Relu", net.conv(x, 64, 64))
    return net.save(x)


def idle_ms(model, profile):
    """As a server's time, because a plan slows the device by this machine's load."""
    (plan,) = cleave_json("plan", model, "--edge-profile", profile, "--uplink", "1Gbit")
    return sum(layer["edge_ms"] for layer in plan["layers"])


def test_a_speedup_is_met_on_another_machine_or_is_an_error():
    model, device = pointwise(), ["--profile", machine("device.json", 1e9)]
    report = prune(model, "--speedup", 2, *device)
    before, after = (idle_ms(path, device[1]) for path in (model, "pruned.onnx"))
    assert 1.99 <= before / after < 2.2
    assert report["latency"] == "predicted"
    assert "out of reach" in refusal(
        "prune", model, "--speedup", 90, *device, "--output", "no.onnx"
    )
    assert not Path("no.onnx").exists()


def test_a_loss_is_kept_or_is_an_error(digits):
    flags = ["--data", digits.labelled, "--profile", machine("device.json", 1e9), "--steps", 60]
    report = prune(digits.model, "--max-loss", "3%", *flags)
    assert report["after"]["speedup"] > 1.2
    assert report["after"]["loss"] + report["after"]["standard_error"] <= 0.03
    assert digits.accuracy("pruned.onnx") > digits.accuracy(digits.model) - 0.05
    assert len({attempt["sparsity"] for attempt in report["attempts"]}) > 2
    message = refusal("prune", digits.model, "--max-loss", "0.1%", *flags, "--output", "no.onnx")
    assert "shows only on 1000 examples" in message


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--sparsity 0.5 --speedup 2", 2, "one of --sparsity"),
        ("--sparsity 80", 2, "from 0 to 0.999"),
        ("--pattern 4:2", 2, "N below M"),
        ("--max-loss 1%", 2, "needs --data"),
        ("--sparsity 0.5 --end-step 9", 2, "needs --schedule polynomial"),
        ("--sparsity 0.5 --exclude nothing", 2, "'nothing' names no layer"),
        ("--sparsity 0.5 --exclude *", 1, "nothing to prune"),
        ("--sparsity 0.5 --html model.onnx", 2, "model.onnx"),
        ("--sparsity 0.5 --html ./out.onnx", 2, "would overwrite out.onnx"),
        ("--sparsity 0.5 --data data", 1, "3.npy: it has numbers that are not finite"),
    ],
)
def test_mistakes_are_named_and_change_nothing(flags, status, cause):
    model = convolutions()
    original = model.read_bytes()
    Path("data").mkdir()
    for index in range(8):
        np.save(f"data/{index}.npy", np.full((1, 3, 8, 8), np.nan if index == 3 else 1, np.float32))
    assert cause in refusal("prune", model, *flags.split(), "--output", "out.onnx", status=status)
    assert model.read_bytes() == original
    assert not Path("out.onnx").exists()


def test_the_input_is_never_overwritten():
    model = convolutions()
    Path("link.onnx").symlink_to(model)
    assert "overwrite" in refusal(
        "prune", model, "--sparsity", 0.5, "--output", "link.onnx", status=2
    )
    assert sparsity_of(*weights_of(model).values()) == 0
