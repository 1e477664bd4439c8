"""Several devices on one server, and several servers for one device."""

import contextlib
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from binding import ON_DEVICE, ON_EDGE, SPLIT, CleaveError, Model, Session, serving
from heavy import Heavy
from helpers import (
    DEMO_IMAGE,
    DEMO_MODEL,
    Builder,
    assert_close,
    classify,
    cleave_json,
    expected_outputs,
)
from peers import absent_server, relay
from serving_helpers import (
    IS_SANITIZED,
    add_token,
    fast_serving,
    fetch,
    metric,
    repeating,
    requests_served,
    status_of,
    wait_until,
)
from wire import adder, call, header_of, message, request, upload


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")")[1].split()[11:13]))


@contextlib.contextmanager
def occupied(server, name="x"):
    """Keeps it computing, on a request that its time limit ends. Each name makes another model."""
    b = Builder()
    x = b.op("Reshape", b.input("x", [2]), b.constant(np.int64([1, 1, 1, 2])), name=name + "0")
    x = b.op("Pad", x, b.constant(np.int64([0] * 6 + [2000] * 2)))
    for _ in range(4000):
        x = b.op("Softmax", x)
    path = upload(server.url, b.model(b.op("Relu", x, name="y")).SerializeToString())
    before = cpu_ticks(server.process.pid)
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(call, server.url, "POST", path, request())
        wait_until(lambda: cpu_ticks(server.process.pid) > before + 10)
        yield outcome


def test_shares_follow_priorities_and_who_is_there():
    with serving(Path("store"), flags=["--link", "1Gbit"]) as server:
        low, high = (
            Session(Model(DEMO_MODEL), 1, server.url, ["edge"], priority=p) for p in (1, 16)
        )

        def shares():
            devices = sorted(status_of(server.url)["devices"], key=lambda each: each["priority"])
            return [device["compute_share"] for device in devices]

        with repeating(lambda session=low: classify(session)):
            with repeating(lambda: classify(high)):
                wait_until(lambda: len(both := shares()) == 2 and both[1] > 1.5 * both[0])
                assert sum(shares()) == pytest.approx(1)
            high = None
            wait_until(lambda: shares() == [1])


def test_devices_keep_to_their_shares_of_the_link():
    b = Builder()
    model, feed = Model(b.save(b.op("ReduceMean", b.input("x", [5000])))), {"x": b.noise(5000)}
    with serving(Path("store"), flags=["--link", "8Mbit"]) as server:
        first, second = (Session(model, 1, server.url, ["edge"]) for _ in range(2))
        with repeating(lambda: first.run(feed), 0), repeating(lambda: second.run(feed), 0):
            wait_until(lambda: len(status_of(server.url)["devices"]) == 2)
            time.sleep(0.3)
            start, before = time.monotonic(), requests_served(server.url)
            wait_until(lambda: requests_served(server.url) > before + 50)
            assert 50 * feed["x"].nbytes / (time.monotonic() - start) < 1.25e6


def test_on_a_narrow_link_some_devices_are_told_to_run_locally(slow_device):
    heavy = Heavy()
    with (
        fast_serving(Path("store"), flags=["--link", "1Mbit"]) as server,
        contextlib.ExitStack() as running,
    ):
        Model(heavy.path).deploy(server.url)
        sessions = [heavy.connect(server.url) for _ in range(3)]
        heavy.run_until(sessions[0], SPLIT)
        placements = [
            running.enter_context(repeating(lambda each=each: heavy.run(each).placement))
            for each in sessions
        ]
        wait_until(lambda: any(d["cut"] == "device" for d in status_of(server.url)["devices"]), 60)
        wait_until(lambda: any(each[-3:] == [ON_DEVICE] * 3 for each in placements))


def test_overload_is_refused_and_a_live_frame_is_dropped_and_told():
    with serving(Path("store"), flags=["--time-limit", "4s"]) as server:
        path = upload(server.url, adder().SerializeToString())
        patient, live = (
            Session(Model(DEMO_MODEL), 1, server.url, ["edge"], drop_after_ms=ms) for ms in (0, 20)
        )
        assert classify(patient).placement == classify(live).placement == ON_EDGE
        with occupied(server), occupied(server, "guest"):
            time.sleep(0.2)
            assert call(server.url, "POST", path, request(patience_seconds=0.01))[0] == 429
            with pytest.raises(CleaveError, match="the frame was dropped"):
                classify(live)
            flags = ("--edge", server.url, "--cut", "edge", "--drop-after", "20ms")
            lines = cleave_json("run", DEMO_MODEL, DEMO_IMAGE, DEMO_IMAGE, *flags)
            assert lines == [{"input": str(DEMO_IMAGE), "dropped": True}] * 2
            report = classify(patient)
            assert (report.placement, b"overloaded" in report.warning) == (ON_DEVICE, True)
            assert fetch(server.url, "/v2/health/ready")[0] == 200
        assert classify(live).placement == ON_EDGE
        assert [requests_served(server.url, each) for each in ("refused", "dropped")] == [2, 3]


def test_a_long_request_pauses_for_short_ones_and_keeps_its_tensors():
    b = Builder()
    x = y = b.input("x", [1, 32, 64, 64])
    for _ in range(20 if IS_SANITIZED else 150):
        y = b.op("Sigmoid", b.conv(y, 32, 32, 3))
    path = b.save(b.op("Add", x, y))
    feed = {"x": np.maximum(b.noise(1, 32, 64, 64), 0)}
    expected = expected_outputs(path, feed)
    slowest = ["env", "CLEAVE_ISA=generic"]
    with (
        serving(Path("store"), flags=["--time-limit", "60s"], wrapper=slowest) as server,
        relay(server.url, bytes_per_second=5e6) as link,
    ):
        long = Session(Model(path), 1, link.url, ["edge"])
        short = Session(Model(DEMO_MODEL), 1, server.url, ["edge"])
        classify(short)
        with repeating(lambda: classify(short)) as reports:
            for _ in range(2):
                assert_close(long.run(feed), expected)
                assert long.report.placement == ON_EDGE
    assert {report.placement for report in reports} == {ON_EDGE}


def test_a_request_that_takes_seconds_starves_nobody():
    with serving(Path("store"), flags=["--time-limit", "3s"]) as server:
        short = Session(Model(DEMO_MODEL), 1, server.url, ["edge"])
        classify(short)
        with occupied(server) as outcome:
            assert [classify(short).placement for _ in range(10)] == [ON_EDGE] * 10
            assert not outcome.done()


def test_a_credential_gains_nothing_by_being_many_devices():
    b = Builder()
    x = b.conv(b.input("x", [1, 1, 48, 48]), 1, 64)
    for _ in range(1 if IS_SANITIZED else 6):
        x = b.conv(x, 64, 64, 3)
    model, feed = Model(b.save(b.op("GlobalAveragePool", x))), {"x": b.noise(1, 1, 48, 48)}

    def is_served(session):
        session.run(feed)
        return session.report.placement == ON_EDGE

    flags = ["--state", "state", "--allocate", "none"]
    with serving(Path("store"), threads=1, flags=flags) as server, contextlib.ExitStack() as stack:
        many, few = (add_token(name, urlsplit(server.url).netloc) for name in ("many", "few"))
        served = {many: [], few: []}
        for join in [many] * 12 + [few] * 3:
            session = Session(model, 1, join, ["edge"])
            served[join].append(stack.enter_context(repeating(partial(is_served, session), 0)))

        def counts():
            return np.array([sum(map(sum, served[join])) for join in (many, few)])

        wait_until(lambda: all(len(each) > 3 for each in served[many] + served[few]), 60)
        before = counts()
        wait_until(lambda: sum(counts() - before) > 100, 60)
        of_many, of_few = counts() - before
    assert of_many < 2.5 * of_few


def test_a_share_of_the_link_does_not_outlast_a_deadline():
    b = Builder()
    model = Model(b.save(b.op("Relu", b.op("GlobalAveragePool", b.input("x", [1, 4, 100, 100])))))
    feed = {"x": b.noise(1, 4, 100, 100)}
    with serving(Path("store"), flags=["--link", "1Mbit"]) as server:
        other = Session(Model(DEMO_MODEL), 1, server.url, ["edge"])
        session = Session(model, 1, server.url, ["edge"], drop_after_ms=200)
        with repeating(lambda: classify(other), 0.05), pytest.raises(CleaveError, match="dropped"):
            wait_until(lambda: session.run(feed) is None)


def test_a_slow_server_is_not_a_dead_one_and_nothing_spins_meanwhile():
    with serving(Path("store")) as server:
        session = Session(Model(DEMO_MODEL), 1, server.url, ["edge"])
        classify(session)
        server.process.send_signal(signal.SIGSTOP)
        threading.Timer(2, server.process.send_signal, [signal.SIGCONT]).start()
        before = cpu_ticks(os.getpid())
        report = classify(session)
        assert (report.placement, report.warning) == (ON_EDGE, None)
        assert cpu_ticks(os.getpid()) - before < 50


def test_clients_that_trickle_or_say_nothing_hold_nobody_up(edge):
    place = urlsplit(edge)
    start = b"POST /cleave/v1/probe HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\n\r\nx"
    with contextlib.ExitStack() as held:
        for index in range(300):
            idle = held.enter_context(socket.create_connection((place.hostname, place.port)))
            idle.sendall(start[: index % 3 * 45])
        assert classify(Session(Model(DEMO_MODEL), 1, edge, ["edge"])).placement == ON_EDGE
        assert metric(edge, "connections") > 300


def test_it_drains_on_sigterm():
    with serving(Path("store"), flags=["--drain", "1s", "--time-limit", "3s"]) as server:
        with occupied(server) as outcome:
            server.process.terminate()
            wait_until(lambda: fetch(server.url, "/v2/health/ready")[0] == 503)
            assert fetch(server.url, "/v2")[0] == 200
            assert b"time limit" in outcome.result()[1]
        assert server.process.wait(20) == 0


def small_device(urls):
    """It cannot hold the model, so it never races a server."""
    return Session(Model(DEMO_MODEL), 1, urls, device_memory=100_000)


@pytest.mark.alone
def test_a_device_uses_the_nearest_server(edge):
    Model(DEMO_MODEL).deploy(edge)
    with relay(edge, delay=0.1) as far, relay(edge) as near, absent_server() as absent:
        session = small_device([absent, far.url, near.url])
        assert absent.encode() in classify(session).warning
        assert ON_DEVICE not in [classify(session).placement for _ in range(12)]
    assert far.uploaded.count(b"/run ") < near.uploaded.count(b"/run ") / 2


@pytest.mark.alone
@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_a_device_too_small_for_the_model_fails_over(mishap):
    # Between two servers that are equally near, the device may change by itself.
    with (
        serving(Path("used")) as used,
        serving(Path("spare")) as spare,
        relay(spare.url, delay=0.05) as far,
    ):
        session = small_device([used.url, far.url])
        classify(session)
        assert requests_served(used.url) == 1
        used.process.send_signal(mishap)
        os.waitid(os.P_PID, used.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        report = classify(session)
        assert (report.placement != ON_DEVICE, used.url.encode() in report.warning) == (True, True)
        assert not classify(session).warning
        assert requests_served(spare.url) == 2


def test_a_cpuset_without_the_first_core():
    last = str(max(os.sched_getaffinity(0)))
    for threads in (3, None):
        with serving(Path("store"), threads=threads, wrapper=["taskset", "-c", last]) as server:
            greeting = header_of(call(server.url, "POST", "/cleave/v1/probe", message({}))[1])
            assert greeting["threads"] == (threads or 1)
            assert (
                classify(Session(Model(DEMO_MODEL), 1, server.url, ["edge"])).placement == ON_EDGE
            )
