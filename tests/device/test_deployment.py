"""Weights that move on demand, in both directions."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from binding import ON_DEVICE, SPLIT, CleaveError, Model, Session, serving
from heavy import Heavy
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
from peers import relay
from serving_helpers import IS_SANITIZED, fast_serving, fetch, metric, repeating, wait_until

MB = 1_000_000

by_prediction = pytest.mark.skipif(IS_SANITIZED, reason="first plans know nothing of sanitizers")


@pytest.fixture
def empty(slow_device):
    with fast_serving(Path("store")) as server:
        yield server.url


@by_prediction
def test_an_upload_that_would_not_repay_itself_is_left_to_deploy(empty):
    heavy = Heavy()
    np.save("x.npy", heavy.feed["x"])
    flags = ("--edge", empty, "--threads", 1)
    result = cleave("run", heavy.path, "x.npy", *flags)
    assert ("cleave deploy" in result.stderr, metric(empty, "uploaded_bytes_total")) == (True, 0)
    with relay(empty, bytes_per_second=1e6) as link:
        session = heavy.connect(link.url, expected_requests=4)
        assert [heavy.run(session).bytes_deployed for _ in range(4)] == [0] * 4
    cleave("deploy", heavy.path, "--edge", empty)
    assert cleave_json("run", heavy.path, "x.npy", *flags)[0]["placement"] != "device"


def test_a_stream_uploads_in_the_background_within_its_data_budget(empty):
    heavy = Heavy()
    with relay(empty, bytes_per_second=20e6) as link:
        session = heavy.connect(link.url, expected_requests=10_000, data_budget=300_000)
        history = []
        while not history or history[-1][0] != b"narrow":
            report = heavy.run(session)
            history.append((report.cut, metric(empty, "uploaded_bytes_total")))
            assert len(history) < 400
            assert history[-1][1] <= len(history) * 300_000
    assert history[0][0] is None


@by_prediction
def test_offloading_starts_with_the_layers_that_have_arrived(empty):
    heavy = Heavy()
    cleave("deploy", heavy.path, "--edge", empty, "--cut", "relu9")
    report = heavy.run(heavy.connect(empty, expected_requests=1))
    assert (report.cut, report.bytes_deployed) == (b"relu9", 0)


class Published:
    """Twelve layers of a megabyte each."""

    def __init__(self, seed=0, path="models/dense.onnx"):
        b = Builder(seed)
        x = b.input("x", [1, 500])
        for layer in range(12):
            x = b.op("MatMul", x, b.weight(500, 500), name=f"layer{layer}")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self.feed = {"x": Builder().noise(1, 500)}
        self.expected = expected_outputs(b.save(x, path="fresh.onnx"), self.feed)
        Path("fresh.onnx").rename(path)

    def run(self, session):
        assert_close(session.run(self.feed), self.expected)
        return session.report


def publishing(address="127.0.0.1:0"):
    return serving(Path("store"), address, flags=["--models", "models"])


def test_a_device_fetches_only_its_layers_and_only_once():
    dense = Published()
    with publishing() as server:
        reports = [
            dense.run(Session(Model("dense", edge=server.url), 1, server.url, [cut]))
            for cut in ("layer1", "layer1", "layer2")
        ]
        assert metric(server.url, "uploaded_bytes_total") == 0
    assert [(r.placement, r.bytes_deployed // MB) for r in reports] == [
        (SPLIT, 2),
        (SPLIT, 0),
        (SPLIT, 1),
    ]


def test_a_model_larger_than_the_device_s_memory_works():
    dense = Published()
    with publishing() as server:
        model = Model("dense", edge=server.url)
        session = Session(model, 1, server.url, device_memory=3 * MB, keep_input_local=True)
        reports = [dense.run(session) for _ in range(10)]
    assert {report.placement for report in reports} == {SPLIT}
    assert MB <= sum(report.bytes_deployed for report in reports) < 6 * MB
    with pytest.raises(CleaveError, match="does not fit this device's memory"):
        session.run(dense.feed)


def test_a_device_with_room_comes_to_do_without_the_server():
    dense = Published()
    with publishing() as server:
        session, fetched = Session(Model("dense", edge=server.url), 1, server.url), []
        wait_until(
            lambda: fetched.append(dense.run(session).bytes_deployed) or sum(fetched) > 12 * MB
        )
    assert dense.run(session).placement == ON_DEVICE
    restarted = Session(Model("dense", edge=server.url), 1, server.url)
    assert dense.run(restarted).placement == ON_DEVICE


@pytest.mark.parametrize(("share", "suffix"), [(1, ""), (2, ".part")])
def test_a_damaged_cache_is_fetched_again(share, suffix):
    dense = Published()
    with publishing() as server:
        for _ in range(2):
            session = Session(Model("dense", edge=server.url), 1, server.url, ["layer0"])
            assert dense.run(session).bytes_deployed > MB
            for file in list(Path("cache/cleave/models").glob("*/*/*")):
                file.write_bytes(bytes(file.stat().st_size // share))
                file.rename(file.with_suffix(suffix))


def test_a_model_is_fetched_from_the_next_server():
    dense = Published()
    np.save("x.npy", dense.feed["x"])
    with publishing() as second:
        with publishing() as first:
            command = ("run", "dense", "x.npy", "--edge", first.url, "--edge", second.url, "--cut")
            cleave_json(*command, "edge")
        assert cleave_json(*command, "layer1")[0]["placement"] == "split"


def test_a_silent_server_never_looks_like_one_without_the_model(edge):
    with relay(edge, is_silent=True) as link, ThreadPoolExecutor(2) as pool:
        commands = (("deploy", DEMO_MODEL), ("run", "fashion", DEMO_IMAGE))
        for line in pool.map(lambda words: refusal(*words, "--edge", link.url), commands):
            assert "silent for" in line


def test_external_data_may_arrive_after_its_model_and_may_change():
    def save(seed):
        dense = Published(seed, "whole.onnx")
        model = onnx.load("whole.onnx")
        Path("data").unlink(missing_ok=True)
        onnx.save(model, "dense.onnx", save_as_external_data=True, location="data")
        return dense

    def is_served(dense):
        if fetch(server.url, "/v2/models/dense/ready")[0] != 200:
            return False
        session = Session(Model("dense", edge=server.url), 1, server.url, ["edge"])
        return np.allclose(session.run(dense.feed), dense.expected, atol=1e-3)

    Path("models").mkdir()
    first = save(1)
    Path("dense.onnx").rename("models/dense.onnx")
    with publishing() as server:
        Path("data").rename("models/data")
        wait_until(lambda: is_served(first))
        second = save(2)
        Path("data").rename("models/data")
        wait_until(lambda: is_served(second))


def test_a_device_keeps_its_version_through_a_swap():
    old = Published(1, "models/dense/1/model.onnx")
    with publishing() as server:
        session = Session(Model("dense", edge=server.url), 1, server.url, ["layer0"])
        with repeating(lambda: old.run(session).placement) as placements:
            new = Published(2, "models/dense/2/model.onnx")
            shutil.rmtree("models/dense/1")
            wait_until(lambda: fetch(server.url, "/v2/models/dense/versions/1")[0] == 404)
            count = len(placements)
            wait_until(lambda: len(placements) > count + 20)
        assert set(placements) == {SPLIT}
        new.run(Session(Model("dense", edge=server.url), 1, server.url, ["layer0"]))
        with pytest.raises(CleaveError, match="no model 'dense' of version 1"):
            Model("dense:1", edge=server.url)


def test_the_command_takes_a_published_name_with_its_recipe_and_labels():
    Path("models").mkdir()
    shutil.copy(DEMO_MODEL, "models")
    with publishing() as server:
        for cut in ("auto", "edge", "device", "relu"):
            (result,) = cleave_json(
                "run", "fashion:1", DEMO_IMAGE, "--edge", server.url, "--cut", cut
            )
            assert result["top"][0]["label"] == "ankle boot"
        assert "no model 'other'" in refusal("run", "other", DEMO_IMAGE, "--edge", server.url)
