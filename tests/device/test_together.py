import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from binding import ON_DEVICE, ON_EDGE, SPLIT, CleaveError, Model, Session, serving
from helpers import (
    DEMO_CUT,
    DEMO_IMAGE,
    DEMO_MODEL,
    Builder,
    assert_close,
    cleave,
    cleave_json,
    expected_outputs,
)
from peers import absent_server, relay

FEED = {"input": Builder().noise(1, 1, 28, 28)}
EXPECTED = expected_outputs(DEMO_MODEL, FEED)


def run_demo(session):
    assert_close(session.run(FEED), EXPECTED)
    return session.report


def run_until_offloaded(session):
    for _ in range(2000):
        if (report := run_demo(session)).placement != ON_DEVICE:
            return report
        assert not report.warning
        time.sleep(0.01)
    pytest.fail("the server was never used again")


@pytest.mark.parametrize(
    ("cuts", "placement"),
    [
        (["device"], "device"),
        (["logits"], "device"),
        (["edge"], "edge"),
        (["image.file"], "edge"),
        (["image.resized"], "split"),
        (["input"], "split"),
        (["getitem_3"], "split"),
        (["relu", "relu_2"], "split"),
        (["image.file", "input", "relu", "view"], "split"),
    ],
)
def test_placement_is_where_it_really_ran(cuts, placement, edge):
    flags = [word for cut in cuts for word in ("--cut", cut)]
    (result,) = cleave_json("run", DEMO_MODEL, DEMO_IMAGE, "--edge", edge, *flags)
    assert (result["placement"], result["top"][0]["label"]) == (placement, "ankle boot")
    assert (result["bytes_up"] > 0) == (placement != "device")


def test_only_missing_weights_are_uploaded_and_only_once():
    def deployed(url, cut):
        return run_demo(Session(Model(DEMO_MODEL), 1, url, [cut])).bytes_deployed

    with serving(Path("store")) as server:
        assert 4 * 31360 < deployed(server.url, "view") < 4 * 31360 + 10_000
        assert deployed(server.url, "view") == 0
        assert deployed(server.url, DEMO_CUT) == 4 * 64 * 32 * 9
    with serving(Path("store")) as server:
        assert deployed(server.url, DEMO_CUT) == 0


def test_a_cut_tensor_may_be_an_output_and_a_weight_may_serve_both_sides(edge):
    b = Builder()
    shared = b.op("Transpose", b.weight(32, 32))
    middle = b.op("MatMul", b.input("x", [None, 32]), shared)
    path = b.save(b.op("MatMul", b.op("Relu", middle), shared), middle)
    session = Session(Model(path), 1, edge, [middle])
    for rows in (1, 50, 1):
        feed = {"x": b.noise(rows, 32)}
        assert_close(session.run(feed), expected_outputs(path, feed))
        assert session.report.placement == SPLIT


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        (["nothing"], "no tensor 'nothing'"),
        (["w0"], "'w0' is a weight"),
        (["b", "a"], "does not come after"),
    ],
)
def test_a_wrong_cut_is_refused_before_any_request(cuts, message, edge):
    b = Builder()
    path = b.save(
        b.op("Relu", b.op("Add", b.op("Relu", b.input("x", [2]), name="a"), b.weight(2), name="b"))
    )
    with pytest.raises(CleaveError, match=message):
        Session(Model(path), 1, edge, cuts)


@pytest.mark.parametrize("cut", ["auto", "edge", DEMO_CUT])
def test_an_absent_server_means_a_local_result_and_one_warning(cut):
    with absent_server() as url:
        result = cleave(
            "run", DEMO_MODEL, DEMO_IMAGE, DEMO_IMAGE, "--edge", url, "--cut", cut, "--json"
        )
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["placement"], line["top"][0]["label"]) for line in lines] == [
        ("device", "ankle boot")
    ] * 2
    assert result.stderr.count(f"warning: computing on this device, because the server {url}") == 1


def test_a_silent_server_is_given_up_on_and_then_left_alone(edge):
    with relay(edge) as link:
        session = Session(Model(DEMO_MODEL), 1, link.url, [DEMO_CUT])
        assert run_demo(session).placement == SPLIT
        link.is_silent = True
        report = run_demo(session)
        assert report.placement == ON_DEVICE
        assert b"silent for" in report.warning
        sent = len(link.uploaded)
        assert run_demo(session).placement == ON_DEVICE
        assert len(link.uploaded) == sent


@pytest.mark.parametrize("reply_limit", [0, 20, 200])
def test_a_server_that_dies_in_the_middle_of_a_reply(reply_limit, edge):
    with relay(edge) as link:
        session = Session(Model(DEMO_MODEL), 1, link.url, [DEMO_CUT])
        run_demo(session)
        link.reply_limit = reply_limit
        report = run_demo(session)
        assert (report.placement, bool(report.warning)) == (ON_DEVICE, True)
        link.reply_limit = float("inf")
        assert run_until_offloaded(session).placement == SPLIT


def test_a_server_killed_and_restarted_twenty_times():
    address, session = "127.0.0.1:0", None
    for life in range(20):
        with serving(Path("store"), address) as server:
            address = server.url.removeprefix("http://")
            session = session or Session(Model(DEMO_MODEL), 1, server.url, ["edge"])
            report = run_until_offloaded(session)
            assert (report.placement, report.bytes_deployed > 0) == (ON_EDGE, life == 0)
            server.process.kill()
        if life % 2:
            assert run_demo(session).warning


@pytest.mark.parametrize("mishap", ["emptied", "damaged"])
def test_a_store_that_lost_its_uploads_gets_them_again(mishap):
    with serving(Path("store")) as server:
        session = Session(Model(DEMO_MODEL), 1, server.url, ["view"])
        run_demo(session)
    if mishap == "emptied":
        shutil.rmtree("store")
    else:
        largest = max(Path("store").glob("*/*/*"), key=lambda path: path.stat().st_size)
        largest.write_bytes(bytes(largest.stat().st_size))
    with serving(Path("store"), server.url.removeprefix("http://")):
        report = run_demo(session)
    assert (report.placement, report.bytes_deployed > 0) == (SPLIT, True)


def test_auto_stays_local_on_a_slow_link(edge):
    with relay(edge, bytes_per_second=300e3) as link:
        report = run_demo(Session(Model(DEMO_MODEL), 1, link.url))
    assert (report.placement, report.warning) == (ON_DEVICE, None)


def test_a_proxy_is_not_used_for_loopback(edge, monkeypatch):
    with absent_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert run_demo(Session(Model(DEMO_MODEL), 1, edge, ["edge"])).placement == ON_EDGE


def test_a_request_that_fails_on_both_sides_is_not_the_servers_fault(edge):
    b = Builder()
    path = b.save(b.op("Gather", b.weight(4, 2), b.input("index", [1], 7)))
    session = Session(Model(path), 1, edge, ["edge"])
    with pytest.raises(CleaveError, match="index 9 is outside"):
        session.run({"index": np.array([9])})
    session.run({"index": np.array([1])})
    assert session.report.placement == ON_EDGE
