import os

import pytest

from binding import ON_DEVICE, CleaveError, Model, Session
from helpers import Builder, assert_close, cleave_json, expected_outputs
from random_networks import RandomNetwork

SEEDS = range(int(os.environ.get("CLEAVE_TEST_SEEDS", "120")))


@pytest.mark.parametrize("isa", ["generic", "avx2", "avx512", "neon"])
def test_every_instruction_set_and_thread_count_matches(isa, monkeypatch, subtests):
    monkeypatch.setenv("CLEAVE_ISA", isa)
    for seed in SEEDS:
        network = RandomNetwork(seed)
        path = network.save(*network.outputs)
        try:
            model = Model(path)
        except CleaveError as error:
            if "this CPU runs" not in str(error):
                raise
            pytest.skip(str(error))
        expected = expected_outputs(path, network.feed)
        with subtests.test(seed=seed):
            for threads in (1, 2, 3):
                session = Session(model, threads)
                session.run({"x": network.feed["x"] * float("nan")})  # must leave no trace
                assert_close(session.run(network.feed), expected)


def test_the_networks_reach_every_kernel():
    kernels = set()
    for seed in range(120):
        network = RandomNetwork(seed)
        (inspection,) = cleave_json("inspect", network.save(*network.outputs))
        kernels |= {(layer["kernel"], layer["layout"]) for layer in inspection["layers"]}
    assert {kernel for kernel, _ in kernels} >= {
        "dense pointwise",
        "dense direct",
        "dense winograd 4x4",
        "dense gemm",
        "dense planes",
        "sparse",
        "sparse blocks",
        "sparse fully connected",
        "fused",
    }
    assert kernels >= {
        (kernel, layout) for kernel in ("depthwise", "pool") for layout in ("HWC", "CHW")
    }


def test_small_images_reach_the_smaller_winograd():
    """Narrow vectors prefer the larger one on every random network."""
    net = Builder()
    feed = {f"x{side}": net.noise(1, 128, side, side) for side in (2, 5, 6, 10)}
    path = net.save(*(net.conv(net.input(x, feed[x].shape), 128, 120, 3) for x in feed))
    (inspection,) = cleave_json("inspect", path)
    assert "dense winograd 2x2" in {layer["kernel"] for layer in inspection["layers"]}
    assert_close(Session(Model(path), 2).run(feed), expected_outputs(path, feed))


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_any_set_of_tensors_is_a_cut(seed, edge):
    network = RandomNetwork(seed)
    path = network.save(*network.outputs)
    model, expected = Model(path), expected_outputs(path, network.feed)
    (inspection,) = cleave_json("inspect", path)
    names = ["x"] + [layer["outputs"][0]["name"] for layer in inspection["layers"][:-1]]
    for _ in range(3):
        cut = ",".join(network.random.choice(names, network.pick(1, 1, 2)))
        session = Session(model, 2, edge, [cut])
        assert_close(session.run(network.feed), expected)
        assert session.report.placement != ON_DEVICE
