"""TLS, credentials and owners."""

import json
import socket
import ssl
import stat
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from binding import COMMAND, ON_DEVICE, ON_EDGE, Model, Session, serving
from helpers import DEMO_IMAGE, DEMO_MODEL, classify, cleave, cleave_json, refusal
from peers import relay
from serving_helpers import add_token, fetch, repeating, status_of, wait_until
from wire import adder, call, digest_of, missing, request, upload

PRIVATE = ["--tls", "--state", "state"]


def address_of(server):
    return urlsplit(server.url).netloc


def connect(join):
    return Session(Model(DEMO_MODEL), 1, join, ["edge"])


@pytest.fixture
def server():
    with (
        Path("log").open("w") as log,
        serving(Path("store"), flags=PRIVATE, log=log) as started,
    ):
        yield started
    assert started.process.returncode == 0


def test_any_other_address_means_tls_and_a_credential_that_outlast_a_restart():
    with serving(Path("store"), "0.0.0.0:0") as first:
        port, place = urlsplit(first.url).port, urlsplit(first.join)
        assert place.hostname not in ("0.0.0.0", None)
        join = f"cleave://{place.username}@127.0.0.1:{port}{place.path}"
        assert classify(connect(join)).placement == ON_EDGE
        assert classify(connect(f"http://127.0.0.1:{port}")).placement == ON_DEVICE
        assert fetch(f"https://127.0.0.1:{port}", "/v2")[0] == 401
    with serving(Path("store"), f"0.0.0.0:{port}") as second:
        report = classify(connect(join))
    assert (second.join, report.placement, report.bytes_deployed) == (None, ON_EDGE, 0)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", f"/cleave/v1/models/{'0' * 64}/run"),
        ("POST", "/cleave/v1/probe"),
        ("POST", "/cleave/v1/missing"),
        ("POST", "/cleave/v1/published"),
        ("PUT", f"/cleave/v1/blobs/{'0' * 64}"),
        ("GET", f"/cleave/v1/blobs/{'0' * 64}"),
        ("POST", "/v2/models/any/infer"),
        ("POST", "/v2/repository/index"),
        ("GET", "/"),
        ("GET", "/cleave/v1/status"),
        ("GET", "/metrics"),
        ("GET", "/unknown"),
    ],
)
def test_only_health_is_open_to_strangers(method, path, server):
    assert fetch(server.url, "/v2/health/ready")[0] == 200
    for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {'0' * 64}"}):
        assert call(server.url, method, path, None, headers)[0] == 401


def test_another_certificate_gets_neither_token_nor_input(server):
    with relay(server.url) as link:
        place = urlsplit(server.join)
        report = classify(
            connect(f"cleave://{place.username}@{urlsplit(link.url).netloc}/{'0' * 64}")
        )
        assert (report.placement, b"fingerprint" in report.warning) == (ON_DEVICE, True)
        assert len(link.uploaded) < 3000
    assert "request_failed" not in Path("log").read_text()


def test_a_revoked_device_is_refused_on_its_open_connection(server):
    porch, yard = (connect(add_token(name, address_of(server))) for name in ("porch", "yard"))
    assert classify(porch).placement == ON_EDGE
    cleave("token", "revoke", "porch", "--state", "state")
    report = classify(porch)
    assert (report.placement, b"revoked" in report.warning) == (ON_DEVICE, True)
    assert classify(yard).placement == ON_EDGE
    listed = cleave("token", "list", "--state", "state").stdout
    assert ("yard" in listed, "porch" in listed) == (True, False)


def test_an_owner_can_neither_use_nor_learn_of_another_s_uploads(server):
    first, sibling, other = (
        add_token(name, address_of(server), "--owner", owner)
        for name, owner in (("a", "north"), ("b", "north"), ("c", "south"))
    )
    model = adder().SerializeToString()
    path = f"/cleave/v1/models/{digest_of(model)}/run"

    def view(join):
        blob = call(join, "GET", f"/cleave/v1/blobs/{digest_of(model)}")
        return missing(join, model), blob, call(join, "POST", path, request())

    before = view(other)
    upload(first, model)
    assert call(sibling, "POST", path, request())[0] == 200
    assert view(other) == before
    assert before[2][0] == 409
    sent = [classify(connect(join)).bytes_deployed for join in (first, sibling, other)]
    assert sent[1] == 0 < sent[0] == sent[2]


def test_only_an_operator_sees_other_owners_devices_and_the_metrics(server):
    north, south = (add_token(name, address_of(server), "--owner", name) for name in "ns")
    operator = add_token("watcher", address_of(server), "--operator")
    session = connect(north)
    with repeating(lambda: classify(session)):
        wait_until(lambda: status_of(north)["devices"])
        assert [len(status_of(join)["devices"]) for join in (south, operator)] == [0, 1]
    assert [fetch(join, "/metrics")[0] for join in (north, operator)] == [403, 200]


def test_no_secret_is_in_logs_files_messages_or_the_process_list(server):
    token = urlsplit(server.join).username
    command = [COMMAND, "bench", DEMO_MODEL, "--edge", server.join, "--cut", "edge"]
    with subprocess.Popen([*command, "--runs", "1000000"], stdout=subprocess.DEVNULL) as device:
        wait_until(lambda: status_of(server.join)["devices"])
        arguments = Path(f"/proc/{device.pid}/cmdline").read_text()
        device.kill()
    fetch(server.join, f"/cleave/v1/blobs/{token[:9]}")
    failed = cleave("run", DEMO_MODEL, DEMO_IMAGE, "--edge", server.join[:-1] + "x", status=2)
    misplaced = cleave("run", DEMO_MODEL, server.join, status=1)
    files = [Path("log"), *Path("state").glob("*.*")]
    for text in (arguments, failed.stderr, misplaced.stderr, *(file.read_text() for file in files)):
        assert token not in text
    for name in ("key.pem", "credentials.json"):
        assert stat.S_IMODE(Path("state", name).stat().st_mode) == 0o600
    events = [json.loads(line)["event"] for line in Path("log").read_text().splitlines()]
    assert {"started", "device_joined", "request_failed"} <= set(events)


@pytest.mark.parametrize("form", ["{}", "{}\n", "\ufeff{}\r\n\r\n", "  {} \n"])
def test_a_join_string_may_be_kept_in_a_file(form, server):
    Path("join").write_text(form.format(server.join))
    (result,) = cleave_json("run", DEMO_MODEL, DEMO_IMAGE, "--edge", "@join", "--cut", "edge")
    assert result["placement"] == "edge"


def make_certificate(name):
    subject = ["-subj", "/CN=edge", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
    subprocess.run(command, check=True, capture_output=True)


def test_an_own_certificate_is_served_and_a_wrong_key_is_named():
    make_certificate("own"), make_certificate("other")
    flags = ["--state", "state", "--certificate", "own.pem", "--key"]
    assert "other.key" in refusal("serve", "--listen", "127.0.0.1:0", *flags, "other.key")
    with serving(Path("store"), flags=[*flags, "own.key"]) as server:
        assert classify(connect(server.join)).placement == ON_EDGE
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as plain:
            context = ssl.create_default_context(cafile="own.pem")
            context.wrap_socket(plain, server_hostname="127.0.0.1").close()
        unpinned = server.join.rsplit("/", 1)[0]
        assert b"certificate" in classify(connect(unpinned)).warning
        flags = ("--address", address_of(server), "--state", "state")
        assert "--certificate" in refusal("token", "add", "a", *flags, status=2)
        assert "no credentials" in refusal("token", "list", "--state", "stale", status=2)


@pytest.mark.parametrize("name", ["../up", "a b", ".hidden", "x" * 65])
def test_a_name_must_be_plain(name):
    flags = ("--address", "edge:1", "--state", "state")
    assert "letters, digits" in refusal("token", "add", name, *flags, status=2)
    assert "letters, digits" in refusal("token", "add", "a", "--owner", name, *flags, status=2)


def test_a_damaged_credentials_file_admits_nobody(server):
    saved = Path("state/credentials.json").read_text()
    Path("state/credentials.json").write_text(saved[:40])
    assert [fetch(server.join, path)[0] for path in ("/v2", "/v2/health/ready")] == [401, 503]
    assert "credentials_unreadable" in Path("log").read_text()
    assert "credentials.json" in refusal(
        "token", "add", "a", "--address", "e:1", "--state", "state"
    )
    Path("state/credentials.json").write_text(saved)
    assert fetch(server.join, "/v2")[0] == 200
