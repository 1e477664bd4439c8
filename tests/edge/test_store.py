"""Uploads on disk, and the limits on an uploaded model."""

import os
import socket
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

from binding import ON_DEVICE, ON_EDGE, CleaveError, Model, Session, serving
from helpers import Builder, assert_close, cleave_json, expected_outputs, refusal
from peers import absent_server, relay
from serving_helpers import add_token, metric, resident_bytes, wait_until
from wire import adder, call, digest_of, header_of, missing, request, upload

MB = 1_000_000


def stored_bytes():
    return sum(file.stat().st_size for file in Path("store").glob("*/*/*"))


def blob(seed, size=100_000):
    return np.random.default_rng(seed).bytes(size)


class Dense:
    """Four layers of a megabyte each."""

    def __init__(self, seed=0, layers=4):
        b = Builder(seed)
        x = b.input("x", [1, 500])
        for layer in range(layers):
            x = b.op("MatMul", x, b.weight(500, 500), name=f"layer{layer}")
        self.path, self.feed = b.save(x, path=f"dense{seed}.onnx"), {"x": b.noise(1, 500)}

    def run(self, url):
        self.session = Session(Model(self.path), 1, url, ["edge"])
        assert_close(self.session.run(self.feed), expected_outputs(self.path, self.feed))
        return self.session.report


def test_pieces_may_repeat_but_leave_no_gap(edge):
    data = blob(1)

    def put(begin, end):
        path = f"/cleave/v1/blobs/{digest_of(data)}?offset={begin}&size={len(data)}"
        return header_of(call(edge, "PUT", path, data[begin:end])[1])

    assert put(0, 1000) == put(2000, 3000) == put(0, 500) == {"whole": False, "received": 1000}
    assert missing(edge, data) == {digest_of(data): 1000}
    assert put(500, None)["whole"]
    assert missing(edge, data) == {}


def test_deploy_sends_the_whole_model_or_the_layers_after_a_cut():
    path = Dense().path
    with serving(Path("store")) as server:
        sent = [
            cleave_json("deploy", path, "--edge", server.url, *cut)[0]["bytes_deployed"] // MB
            for cut in (["--cut", "layer2"], [], [])
        ]
    assert sent == [1, 3, 0]
    with absent_server() as url:
        assert url in refusal("deploy", path, "--edge", url)


def test_an_upload_goes_on_after_kill_9():
    model = Dense(layers=12)
    with serving(Path("store")) as server, relay(server.url, bytes_per_second=20e6) as link:
        killer = threading.Thread(
            target=lambda: (wait_until(lambda: stored_bytes() > 3 * MB), server.process.kill())
        )
        killer.start()
        with pytest.raises(CleaveError):
            Model(model.path).deploy(link.url)
        killer.join()
    # As if the power had failed in the middle of a write.
    largest = max(Path("store").glob("*/*/*"), key=lambda file: file.stat().st_size)
    largest.with_suffix(".part").write_bytes(largest.read_bytes()[:123_457])
    if not largest.suffix:
        largest.unlink()
    before = stored_bytes()
    with serving(Path("store")) as server:
        report = model.run(server.url)
    assert report.placement == ON_EDGE
    # A weight that had arrived but was not yet checked gets its last byte again.
    assert report.bytes_deployed - (stored_bytes() - before) in (0, 1)


def test_a_damaged_piece_costs_only_a_second_upload():
    model = Dense()
    with serving(Path("store")) as server:
        Model(model.path).deploy(server.url)
        largest = max(Path("store").glob("*/*/*"), key=lambda file: file.stat().st_size)
        largest.unlink()
        largest.with_suffix(".part").write_bytes(bytes(1000))
        assert model.run(server.url).placement == ON_EDGE


def test_the_quota_evicts_what_was_used_longest_ago():
    blobs = [blob(seed) for seed in range(30)]
    with serving(Path("store"), flags=["--quota", "1MB"]) as server:
        for each in blobs:
            upload(server.url, each)
            assert not missing(server.url, blobs[0])
            assert stored_bytes() <= metric(server.url, "store_bytes") <= MB
        assert list(missing(server.url, blobs[1], blobs[-1])) == [digest_of(blobs[1])]
        report = Dense().run(server.url)
        assert (report.placement, b"quota" in report.warning) == (ON_DEVICE, True)
        assert not missing(server.url, blobs[0])


def test_one_owner_cannot_push_out_another():
    with serving(Path("store"), flags=["--quota", "1MB", "--tls", "--state", "state"]) as server:
        address = server.url.removeprefix("https://")
        modest, greedy = (add_token(name, address, "--owner", name) for name in ("a", "b"))
        upload(modest, blob(0))
        for seed in range(1, 30):
            upload(greedy, blob(seed))
        assert not missing(modest, blob(0))


def test_an_upload_that_pushes_out_its_own_beginning_fails_until_the_rest_is_abandoned():
    with serving(Path("store"), flags=["--quota", "10MB", "--state", "state"]) as server:
        address = server.url.removeprefix("https://")
        idle, new = (add_token(name, address, "--owner", name) for name in ("a", "b"))
        Model(Dense().path).deploy(idle)
        large = Model(Dense(1, layers=7).path)
        with pytest.raises(CleaveError, match="share of its store"):
            large.deploy(new)
        for file in Path("store").glob("*/a/*"):
            os.utime(file, (0, 0))
        large.deploy(new)
        assert large.deploy(new) == 0


def test_a_model_in_use_is_not_evicted():
    busy = Dense(layers=3)
    with serving(Path("store"), flags=["--quota", "10MB"]) as server:
        for seed in range(1, 5):
            assert (busy.run(server.url).bytes_deployed > 0) == (seed == 1)
            Model(Dense(seed, layers=3).path).deploy(server.url)
            busy.session.run(busy.feed)
            time.sleep(0.02)  # files' times are coarse


def test_weights_that_are_read_in_place_add_up_against_the_memory():
    b, data = Builder(), bytes(4 * MB)
    x = b.input("x", [1])
    model = b.model(
        *(b.op("Add", x, b.constant(np.zeros(MB, "f")), name=f"y{i}") for i in range(9))
    )
    for weight in model.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, digest_of(data))
        weight.ClearField("raw_data")
    with serving(Path("store"), flags=["--memory", "100MB"]) as server:
        upload(server.url, data)
        path = upload(server.url, model.SerializeToString())
        bodies = [request([1], bytes(4), outputs=[f"y{i}"]) for i in range(9)]
        assert [call(server.url, "POST", path, body)[0] for body in bodies] == [200] * 6 + [400] * 3


def test_a_published_model_is_held_to_the_memory_too():
    Path("models").mkdir()
    onnx.save(large_tensor(), "models/large.onnx")
    body = '{"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]}]}'
    with serving(Path("store"), flags=["--memory", "200MB", "--models", "models"]) as server:
        status, reply = call(server.url, "POST", "/v2/models/large/infer", body)
    assert (status, b"memory" in reply) == (400, True)


def test_a_stalled_body_does_not_block_an_upload():
    with serving(Path("store"), flags=["--memory", "40MB"]) as server:
        port = int(server.url.rsplit(":", 1)[1])
        with socket.create_connection(("127.0.0.1", port)) as stalled:
            head = b"POST /cleave/v1/probe HTTP/1.1\r\nContent-Length: 9900000\r\n\r\n"
            stalled.sendall(head + bytes(9_800_000))
            wait_until(
                lambda: (
                    call(server.url, "PUT", f"/cleave/v1/blobs/{'0' * 64}", bytes(2 * MB))[0] == 429
                )
            )
            b = Builder()
            path = b.save(b.op("MatMul", b.input("x", [1, 900]), b.weight(900, 900)))
            assert Model(path).deploy(server.url) > 3 * MB


def test_a_full_disk_evicts_or_is_named_and_the_server_goes_on():
    Path("store").mkdir()
    mount = 'mount -t tmpfs -o size=6m none store && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*small_disk, "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    with serving(Path("store"), wrapper=small_disk) as server:
        assert [Dense(seed).run(server.url).placement for seed in (1, 2)] == [ON_EDGE] * 2
        report = Dense(3, layers=8).run(server.url)
        assert (report.placement, bool(report.warning)) == (ON_DEVICE, True)
        assert Dense(4).run(server.url).placement == ON_EDGE
    assert server.process.returncode == 0


def test_one_owner_s_devices_share_one_loaded_copy():
    model = Dense(layers=16)
    with serving(Path("store")) as server:
        model.run(server.url)
        before, sessions = resident_bytes(server.process.pid), []
        for _ in range(6):
            assert model.run(server.url).bytes_deployed == 0
            sessions.append(model.session)
        assert resident_bytes(server.process.pid) - before < 16 * MB


def test_models_take_turns_in_a_small_memory():
    with serving(Path("store"), flags=["--memory", "24MB"]) as server:
        reports = [Dense(seed % 4).run(server.url) for seed in range(8)]
    assert [(each.placement, each.bytes_deployed > 0) for each in reports] == [
        (ON_EDGE, index < 4) for index in range(8)
    ]


def grown(b, side):
    """A few bytes of model that make a plane of any size."""
    x = b.op("Reshape", b.input("x", [2]), b.constant(np.int64([1, 1, 1, 2])))
    return b.op("Pad", x, b.constant(np.int64([0, 0, 0, 0, 0, 0, side, side])))


def large_tensor():
    b = Builder()
    return b.model(b.op("GlobalAveragePool", grown(b, 8000), name="y"))


def large_constant():
    b = Builder()
    huge = b.op("Pad", b.weight(1, 1, 1, 1), b.constant(np.int64([0] * 6 + [8000] * 2)))
    return b.model(b.op("Add", b.input("x", [2]), b.op("GlobalAveragePool", huge), name="y"))


def wide_window():
    b = Builder()
    return b.model(b.op("MaxPool", grown(b, 1500), kernel_shape=[700, 700], name="y"))


def long_chain():
    b = Builder()
    x = grown(b, 1000)
    for _ in range(3000):
        x = b.op("Softmax", x)
    return b.model(b.op("GlobalAveragePool", x, name="y"))


def deep_nest():
    model = adder()
    attribute = model.graph.node[0].attribute
    for _ in range(60):
        graph = attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        attribute = graph.node.add(op_type="If").attribute
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (large_tensor, b"memory"),
        (large_constant, b"memory"),
        (wide_window, b"time"),
        (long_chain, b"time"),
        (deep_nest, b"nest"),
    ],
)
def test_an_uploaded_model_is_held_to_the_limits(make, reason):
    with serving(Path("store"), flags=["--memory", "200MB", "--time-limit", "500ms"]) as server:
        url = server.url
        status, reply = call(url, "POST", upload(url, make().SerializeToString()), request())
        assert (status, reason in reply) == (400, True), reply
        assert call(url, "POST", upload(url, adder().SerializeToString()), request())[0] == 200
        assert call(url, "PUT", f"/cleave/v1/blobs/{'0' * 64}?size={60 * MB}", b"x")[0] == 400
