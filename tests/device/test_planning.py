"""Planning while running."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

from binding import ENERGY, ON_DEVICE, ON_EDGE, SPLIT, THROUGHPUT, CleaveError, Model, Session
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
from peers import absent_server, relay
from serving_helpers import wait_until


@pytest.fixture
def edge(fast_edge):
    return fast_edge


@pytest.fixture
def heavy(edge, slow_device):
    model = Heavy()
    Model(model.path).deploy(edge)
    return model


def test_the_plan_follows_the_link(heavy, edge):
    with relay(edge, bytes_per_second=20e6) as link:
        session = heavy.connect(link.url)
        assert heavy.run_until(session, SPLIT).cut == b"narrow"
        link.bytes_per_second = 60e3
        heavy.run_until(session, ON_DEVICE)
        link.bytes_per_second = 20e6
        assert heavy.run_until(session, SPLIT).cut == b"narrow"


def test_a_late_reply_is_raced_and_the_server_gets_work_again(heavy, edge):
    with relay(edge, bytes_per_second=20e6) as link:
        session = heavy.connect(link.url)
        heavy.run_until(session, SPLIT)
        link.is_silent = True
        report = heavy.run(session)
        assert (report.placement, b"late" in report.warning) == (ON_DEVICE, True)
        link.is_silent = False
        link.drop_connections()
        heavy.run_until(session, SPLIT)


def test_a_session_ends_while_its_request_is_still_out(heavy, edge):
    with relay(edge, bytes_per_second=20e6) as link:
        session = heavy.connect(link.url)
        heavy.run_until(session, SPLIT)
        link.is_silent = True
        assert heavy.run(session).placement == ON_DEVICE
        del session


def test_saving_energy_waits_for_the_server_until_the_deadline_is_near(heavy, edge):
    with relay(edge, bytes_per_second=20e6) as link:
        options = {"objective": ENERGY, "idle_watts": 0.1, "busy_watts": 50}
        patient, hurried = (heavy.connect(link.url, deadline_ms=ms, **options) for ms in (0, 1000))
        for session in (patient, hurried):
            heavy.run_until(session, SPLIT)
        link.is_silent = True
        assert b"late" in heavy.run(hurried).warning
        assert b"silent for" in heavy.run(patient).warning


def test_a_device_too_small_for_the_model_gets_an_error_not_a_result(edge):
    model = Model(DEMO_MODEL)
    with (
        absent_server() as url,
        pytest.raises(CleaveError, match="does not fit this device's memory"),
    ):
        Session(model, 1, url, device_memory=100_000).run_image(DEMO_IMAGE.read_bytes())
    with relay(edge) as link:
        session = Session(model, 1, link.url, device_memory=100_000, deadline_ms=1500)
        session.run_image(DEMO_IMAGE.read_bytes())
        assert session.report.placement != ON_DEVICE
        link.is_silent = True
        with pytest.raises(CleaveError, match="missed the deadline"):
            session.run_image(DEMO_IMAGE.read_bytes())


def test_the_input_and_the_budget_are_respected(heavy, edge):
    private = heavy.connect(edge, keep_input_local=True)
    for _ in range(5):
        report = heavy.run(private)
        assert report.placement != ON_EDGE
        assert report.cut not in (b"x", b"narrow")
    with pytest.raises(CleaveError, match="sends the input"):
        heavy.run(heavy.connect(edge, ["narrow"], keep_input_local=True))
    assert heavy.run(heavy.connect(edge, data_budget=50_000)).bytes_up == 0


def test_scaling_each_channel_does_not_hide_the_input(edge):
    b = Builder()
    scaled = b.conv(b.input("x", [1, 3, 8, 8]), 3, 3, group=3, name="scaled")
    session = Session(Model(b.save(b.conv(scaled, 3, 8))), 1, edge, [scaled], keep_input_local=True)
    with pytest.raises(CleaveError, match="sends the input"):
        session.run({"x": b.noise(1, 3, 8, 8)})


@pytest.mark.parametrize("limit", [{"cuts": ["up"]}, {"device_memory": 600_000}])
def test_the_budget_holds_for_each_request_s_real_size(limit, edge):
    b = Builder()
    x = b.op("Relu", b.input("x", [1, 16, 64, 64]), name="up")
    path = b.save(b.conv(b.op("GlobalAveragePool", b.conv(x, 16, 512)), 512, 4))
    noisy, blank = ({"x": abs(b.noise(1, 16, 64, 64)) * scale} for scale in (1, 0))
    session = Session(Model(path), 1, edge, data_budget=120_000, **limit)
    for _ in range(2):
        with pytest.raises(CleaveError, match="data budget is 120"):
            session.run(noisy)
        assert_close(session.run(blank), expected_outputs(path, blank))
        assert 0 < session.report.bytes_up < 120_000


def test_a_deadline_holds_from_the_first_request_and_for_a_pinned_cut(heavy, edge):
    with relay(edge, is_silent=True) as link:
        small = heavy.connect(link.url, device_memory=2_000_000, deadline_ms=300)
        with pytest.raises(CleaveError, match="missed the deadline"):
            heavy.run(small)
        report = heavy.run(heavy.connect(link.url, ["narrow"], deadline_ms=1000))
        assert (report.placement, b"silent" in (report.warning or b"")) == (ON_DEVICE, False)


def test_a_stream_does_not_wait_for_a_silent_server(heavy, edge):
    with relay(edge) as link:
        session = heavy.connect(link.url, objective=THROUGHPUT)
        wait_until(lambda: all(heavy.run(session).placement != ON_DEVICE for _ in range(2)))
        link.is_silent = True
        assert b"late" in heavy.run(session).warning


def test_a_slow_first_greeting_is_not_held_against_the_server(heavy, edge):
    with relay(edge, delay=0.4) as link:
        session = heavy.connect(link.url)
        heavy.run(session)
        link.delay = 0
        wait_until(lambda: heavy.run(session).placement != ON_DEVICE, 60)


def test_the_downlink_is_measured_too(edge):
    with relay(edge, bytes_per_second_down=250e3) as link:
        (plan,) = cleave_json("plan", DEMO_MODEL, "--edge", link.url)
    assert plan["link"]["downlink_mbit"] < 3 < plan["link"]["uplink_mbit"]


def test_a_fast_device_leaves_the_server_alone(edge):
    with relay(edge, delay=0.01) as link:
        session = Session(Model(DEMO_MODEL), 1, link.url)
        session.run_image(DEMO_IMAGE.read_bytes())
        after_greeting = len(link.uploaded)
        for _ in range(100):
            session.run_image(DEMO_IMAGE.read_bytes())
        assert (session.report.placement, len(link.uploaded)) == (ON_DEVICE, after_greeting)


def test_probes_stay_within_their_budget(heavy, edge):
    probe = b"POST /cleave/v1/probe"
    with relay(edge, bytes_per_second=200e3) as link:
        session = heavy.connect(link.url, data_budget=10**9)
        reports = [heavy.run(session) for _ in range(12)]
        # How many requests pass between two probes depends on the machine's speed.
        while link.uploaded.count(probe) <= 3 and len(reports) < 400:
            reports.append(heavy.run(session))
        time.sleep(0.2)
    assert link.uploaded.count(probe) > 3
    assert (
        len(link.uploaded) - sum(r.bytes_up + r.bytes_deployed for r in reports)
        < (192 + 6 * len(reports)) * 1024
    )


def test_a_slow_link_gets_the_exact_codec_both_ways(edge):
    b = Builder()
    x = b.op("Relu", b.input("x", [1, 16, 64, 64]), name="up")
    path = b.save(b.op("Relu", b.op("Sub", x, b.constant(np.float32(1)))))
    feed = {"x": b.noise(1, 16, 64, 64)}
    feed["x"][0, 0, 0, :2] = np.inf, np.nan
    with relay(edge, bytes_per_second=2e6, delay=0.002) as link:
        session = Session(Model(path), 1, link.url, ["up"])
        for _ in range(3):
            np.testing.assert_array_equal(session.run(feed)[0], Session(Model(path)).run(feed)[0])
    report = session.report
    assert report.codecs == b"zstd"
    assert max(report.bytes_up, report.bytes_down) < 0.6 * feed["x"].nbytes


def test_lossy_codecs_need_a_calibration_of_this_model(edge):
    Path("data").mkdir()
    for index in range(60):
        np.save(f"data/{index}.npy", Builder(index).noise(1, 1, 28, 28))
    cleave(
        "calibrate", DEMO_MODEL, "--data", "data", "--tolerance", "50%", "--output", "lossy.json"
    )
    with relay(edge, bytes_per_second=200e3, delay=0.002) as link:
        flags = ("data/0.npy", "--edge", link.url, "--cut", "max_pool2d_1")
        assert cleave_json("run", DEMO_MODEL, *flags)[0]["codecs"] in ("raw", "zstd")
        assert cleave_json("run", DEMO_MODEL, *flags, "--calibration", "lossy.json")[0][
            "codecs"
        ].endswith("bit")
    assert "another model" in refusal(
        "run", DEMO_MODEL, *flags, "--calibration", "lossy.json", "--mean", "0.5"
    )


def test_a_stream_is_pipelined_and_keeps_its_order(heavy, edge):
    Path("frames").mkdir()
    for index in range(16):
        np.save(f"frames/{index:02}.npy", heavy.feed["x"] + index)
    result = cleave(
        "run",
        heavy.path,
        "frames",
        "--edge",
        edge,
        "--objective",
        "throughput",
        "--threads",
        1,
        "--json",
        "--output",
        "out",
    )
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["input"] for line in lines] == [f"frames/{index:02}.npy" for index in range(16)]
    assert {line["placement"] for line in lines} - {"device"}
    for index in range(16):
        assert_close(
            [np.load(f"out/{index:02}.0.npy")],
            expected_outputs(heavy.path, {"x": heavy.feed["x"] + index}),
        )
