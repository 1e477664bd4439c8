"""Three replicas behind HAProxy, configured by deploy/haproxy.cfg."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from binding import SPLIT, Model, Session, serving
from helpers import DEMO_CUT, DEMO_IMAGE, DEMO_MODEL, assert_close
from serving_helpers import add_token, fetch, requests_served, wait_until

TEMPLATE = Path(__file__).parents[2] / "deploy/haproxy.cfg"
HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")


@dataclass
class Cluster:
    join: str
    replicas: list

    def served(self):
        """By each replica that is alive, asked directly."""
        return {
            replica: requests_served(re.sub("@[^/]*", f"@{address_of(replica)}", self.join))
            for replica in self.replicas
            if replica.process.poll() is None
        }

    def serving(self, action):
        """The one replica that works during an action."""
        before = self.served()
        action()
        (replica,) = [each for each, count in self.served().items() if count > before[each]]
        return replica


def address_of(replica):
    return replica.url.removeprefix("https://")


def mount_as_secret(folder):
    """As Kubernetes does: links, through a linked folder, to files that cannot be written."""
    shutil.copytree("state", folder / "..copy")
    (folder / "..data").symlink_to("..copy")
    for name in ("certificate.pem", "key.pem", "credentials.json"):
        (folder / name).symlink_to(f"..data/{name}")
        (folder / name).chmod(0o440)
    folder.chmod(0o555)
    return folder


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        join = add_token("camera", f"127.0.0.1:{listener.getsockname()[1]}", "--operator")
        config = re.sub(r" +(user|group) haproxy\n", "", TEMPLATE.read_text())
        config = config.replace("bind :7480", f"bind fd@{listener.fileno()}")
        config = config.replace("maxconn 4000", "maxconn 100").replace("inter 1s", "inter 200ms")
        Path("models").mkdir()
        shutil.copy(DEMO_MODEL, "models")
        replicas = []
        for number in (1, 2, 3):
            state = mount_as_secret(tmp_path / f"state{number}")
            flags = ["--tls", "--no-join", "--state", state, "--models", "models"]
            server = serving(tmp_path / f"store{number}", threads=1, flags=flags)
            replicas.append(stack.enter_context(server))
            config = config.replace(f"192.0.2.{number}:7480", address_of(replicas[-1]))
        assert "192.0.2." not in config
        Path("haproxy.cfg").write_text(config)
        log = stack.enter_context(Path("haproxy.log").open("w"))
        command = [HAPROXY, "-db", "-f", "haproxy.cfg"]
        haproxy = subprocess.Popen(command, pass_fds=[listener.fileno()], stdout=log)
        stack.enter_context(haproxy)
        stack.callback(haproxy.terminate)
        yield Cluster(join, replicas)


def test_a_device_stays_on_one_replica_and_outlives_it(cluster):
    model, image = Model(DEMO_MODEL), DEMO_IMAGE.read_bytes()
    expected = Session(model, 1).run_image(image)
    device = Session(model, 1, cluster.join, [DEMO_CUT])

    def is_split(session=device):
        assert_close(session.run_image(image), expected)
        return session.report.placement == SPLIT

    def connect_again_and_again():
        assert is_split()
        for _ in range(6):
            session = Session(model, 1, cluster.join, [DEMO_CUT])
            assert is_split(session)
            assert session.report.bytes_deployed == 0

    first = cluster.serving(connect_again_and_again)
    first.process.kill()
    first.process.wait()
    second = cluster.serving(lambda: wait_until(is_split))
    assert cluster.serving(connect_again_and_again) is second
    wait_until(lambda: "is DOWN" in Path("haproxy.log").read_text())
    assert cluster.serving(connect_again_and_again) is second
    assert Path("haproxy.log").read_text().count("is DOWN") == 1


def test_addresses_are_spread_and_only_a_lost_replica_s_move(cluster):
    body = '{"inputs":[{"name":"input","datatype":"FP32","shape":[1,1,28,28],"data":%s}]}'

    def infer(source):
        reply = fetch(cluster.join, "/v2/models/fashion/infer", body % ([0] * 784), source=source)
        assert reply[0] == 200

    def homes():
        sources = [f"127.0.0.{n}" for n in range(2, 14)]
        return [cluster.serving(lambda source=source: infer(source)) for source in sources]

    before, lost = homes(), cluster.replicas[0]
    assert set(before) == set(cluster.replicas)
    lost.process.terminate()
    assert lost.process.wait() == 0
    assert all(old is new or old is lost for old, new in zip(before, homes(), strict=True))
