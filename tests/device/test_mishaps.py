"""Requests while servers are killed, frozen, restarted and cut off. CLEAVE_TEST_REQUESTS sets how
many, and `pytest -s` prints the counts."""

import contextlib
import itertools
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

from binding import ON_DEVICE, Model, Session
from helpers import Builder, assert_close, expected_outputs
from peers import relay
from serving_helpers import IS_SANITIZED, fast_serving, repeating, resident_bytes

REQUESTS = int(os.environ.get("CLEAVE_TEST_REQUESTS", "600"))


class Replica:
    def __init__(self, store, stack):
        self.store, self.life = Path(store), stack.enter_context(contextlib.ExitStack())
        self.start("127.0.0.1:0")
        self.link = stack.enter_context(relay(self.server.url, keeps_uploads=False))

    def start(self, address):
        self.server = self.life.enter_context(fast_serving(self.store, address, threads=1))

    def restart(self, how, seconds):
        self.server.process.send_signal(how)
        time.sleep(seconds)
        self.life.close()
        self.start(self.server.url.removeprefix("http://"))

    def killed(self, seconds):
        self.restart(signal.SIGKILL, seconds)

    def stopped(self, seconds):
        self.restart(signal.SIGTERM, seconds)

    def frozen(self, seconds):
        self.server.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.server.process.send_signal(signal.SIGCONT)

    def cut_off(self, seconds):
        self.link.is_silent = True
        time.sleep(seconds)
        self.link.is_silent = False
        self.link.drop_connections()


def test_no_request_is_lost_and_no_weight_is_sent_again(slow_device):
    b = Builder()
    x = b.conv(b.input("x", [1, 4, 32, 32]), 4, 64, name="first")
    for _ in range(4):
        x = b.op("Relu", b.conv(x, 64, 64, 3))
    path = b.save(b.op("GlobalAveragePool", x))
    feeds = [{"x": b.noise(1, 4, 32, 32)} for _ in range(7)]
    cases = itertools.cycle([(feed, expected_outputs(path, feed)) for feed in feeds])
    model, chance, placements, memory = Model(path), random.Random(0), Counter(), []

    with contextlib.ExitStack() as stack:
        replicas = [Replica(name, stack) for name in "abc"]
        urls = [replica.link.url for replica in replicas]
        assert all(model.deploy(url) > 0 for url in urls)
        sessions = {
            "auto": Session(model, 1, urls),
            "auto, one server": Session(model, 1, urls[0]),
            "pinned": Session(model, 1, urls, ["first"]),
            "too small": Session(model, 1, urls, device_memory=100_000),
        }

        def strike():
            """The first is never restarted, so that its memory has time to grow."""
            replica = chance.choice(replicas)
            mishaps = [replica.frozen, replica.cut_off, replica.killed, replica.stopped]
            mishap = chance.choice(mishaps[:2] if replica is replicas[0] else mishaps)
            is_long = REQUESTS >= 5000 and replica is replicas[1] and chance.random() < 0.15
            mishap(6 if is_long else chance.uniform(0.05, 0.3))  # past a device's patience
            return mishap.__name__

        with repeating(strike, pause=0.1) as mishaps:
            for index, name in zip(range(REQUESTS), itertools.cycle(sessions)):
                feed, expected = next(cases)
                assert_close(sessions[name].run(feed), expected)
                assert sessions[name].report.bytes_deployed == 0
                placements[name, sessions[name].report.placement != ON_DEVICE] += 1
                if (index + 1) % (REQUESTS // 5) == 0:
                    processes = (os.getpid(), replicas[0].server.process.pid)
                    memory.append([round(resident_bytes(pid) / 1e6, 1) for pid in processes])

    print(f"\n{Counter(mishaps)}\noffloaded: {placements}\nMB of device and server: {memory}")
    assert mishaps
    assert all(placements[name, True] > 0 for name in sessions)
    if not IS_SANITIZED:  # it holds freed memory back
        assert all(last < first + 8 for first, last in zip(memory[1], memory[-1], strict=True))
