"""The live page, in Chromium."""

import contextlib
import http.server
import json
import shutil
import subprocess
import threading
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from binding import Model, Session, serving
from helpers import DEMO_MODEL, Builder
from serving_helpers import add_token, repeating, status_of, wait_until

PAGE = Path(__file__).parents[2] / "src/edge/page.html"
HOSTILE = '<img src=x onerror="document.title=1"></td><script>document.title=2</script>'

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


class Page(HTMLParser):
    """What the page holds once it has run for a few seconds of the browser's own clock."""

    def __init__(self, url):
        super().__init__()
        self.tags, self.texts, self.rows, self.place = defaultdict(list), defaultdict(str), [], None
        flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--ignore-certificate-errors",
            f"--user-data-dir={Path('browser').resolve()}",
            "--virtual-time-budget=2500",
            "--dump-dom",
        ]
        result = subprocess.run(["chromium", *flags, url], capture_output=True, timeout=60)
        assert result.returncode == 0, result.stderr
        self.feed(result.stdout.decode())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags[tag].append(attributes)
        self.place = attributes.get("id", tag)
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        self.place = None

    def handle_data(self, data):
        self.texts[self.place] += data
        if self.rows and self.place in ("button", "span"):
            self.rows[-1].append(data)

    @property
    def devices(self):
        return [dict(zip(self.rows[0], row, strict=True)) for row in self.rows[1:]]


def test_a_server_without_devices_says_so(tmp_path):
    Path("models").mkdir()
    shutil.copy(DEMO_MODEL, "models")
    with serving(tmp_path / "store", flags=["--models", "models", "--link", "100Mbit"]) as server:
        page = Page(server.url)
    assert "No devices" in page.texts["note"]
    assert page.texts["models"] == "fashion (version 1)"
    assert (page.texts["link"].strip(), page.texts["problem"]) == ("100 Mbit/s", "")


def test_a_device_is_shown_over_tls_and_its_text_is_only_text(tmp_path):
    b = Builder()
    hidden = b.conv(b.input("x", [1, 4, 8, 8]), 4, 4, name=HOSTILE)
    model, inputs = Model(b.save(b.conv(hidden, 4, 4))), {"x": b.noise(1, 4, 8, 8)}
    with serving(tmp_path / "store", flags=["--tls", "--state", "state", "--no-join"]) as server:
        address = server.url.removeprefix("https://")
        operator = add_token("operator", address, "--operator")
        session = Session(model, 1, add_token("camera", address, "--owner", "ann"), [HOSTILE])
        with repeating(lambda: session.run(inputs), pause=0.02):
            wait_until(lambda: status_of(operator)["devices"])
            page = Page(f"https://anyone:{urlsplit(operator).username}@{address}/")
    (device,) = page.devices
    assert (device["Device"], device["Owner"], device["Cut"]) == ("camera", "ann", HOSTILE)
    assert device["Compute share"].endswith("%")
    assert device["Measured"].endswith(" ms")
    assert (page.texts["title"], len(page.tags["script"]), page.tags["img"]) == ("Cleave", 1, [])
    assert all(line["points"].strip() for line in page.tags["polyline"][1::2])


@contextlib.contextmanager
def server_that_answers_once(status):
    replies = [json.dumps(status).encode()]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/" or replies:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(PAGE.read_bytes() if self.path == "/" else replies.pop())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_large_fleet_stays_on_view_when_the_server_is_lost():
    common = {"owner": HOSTILE, "model": HOSTILE, "cut": "edge", "priority": 1, "requests": 9}
    common |= {"compute_share": 0.001, "link_share": 0.25, "link_bits_per_second": 2.5e6}
    devices = [
        {"id": str(i), "name": f"camera {i}", "predicted_ms": 10, "measured_ms": 1250, **common}
        for i in reversed(range(1000))
    ]
    status = {"version": "0.1.0", "allocate": "worst", "link_bits_per_second": None, "busy": 0.5}
    status |= {"waiting": 3, "models": [{"name": HOSTILE, "version": "1"}], "devices": devices}
    with server_that_answers_once(status) as url:
        page = Page(url)
    assert "unreachable" in page.texts["problem"]
    assert "The first 100 of 1000" in page.texts["note"]
    assert [device["Device"] for device in page.devices] == [f"camera {i}" for i in range(100)]
    assert page.rows[1][4:] == ["0.1%", "25%", "2.5 Mbit/s", "1", "9", "10 ms", "1.25 s"]
    assert (page.texts["title"], page.tags["img"]) == ("Cleave", [])
