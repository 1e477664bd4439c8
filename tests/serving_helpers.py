"""Credentials, plain HTTP requests and background load, for tests of running servers."""

import contextlib
import http.client
import json
import mmap
import re
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from binding import COMMAND, serving
from helpers import cleave

IS_SANITIZED = COMMAND.parent.name == "sanitized"

# It outruns the `slow_device` fixture. Sanitizers slow all kernels alike, so it has none.
fast_serving = partial(
    serving,
    wrapper=["env", "-u", "CLEAVE_ISA"],
    program=COMMAND.parents[1] / "cleave" if IS_SANITIZED else COMMAND,
)


def add_token(name, address, *flags):
    """A join string, from the folder `state`."""
    added = cleave("token", "add", name, "--address", address, "--state", "state", *flags)
    return added.stdout.split()[-1]


def fetch(url, path, body=None, headers=None, source=None, method=None):
    """The status and the body. `url` may be a join string, whose fingerprint goes unchecked."""
    place, headers = urlsplit(url), dict(headers or {})
    options = {"timeout": 30, "source_address": source and (source, 0)}
    if place.scheme == "http":
        connection = http.client.HTTPConnection(place.hostname, place.port, **options)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(
            place.hostname, place.port, context=context, **options
        )
    if place.username:
        headers["Authorization"] = f"Bearer {place.username}"
    with contextlib.closing(connection):
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()


def status_of(url):
    return json.loads(fetch(url, "/cleave/v1/status")[1])


def metric(url, name):
    metrics = fetch(url, "/metrics")[1].decode()
    return float(re.search(rf"^cleave_{re.escape(name)} (\S+)$", metrics, re.M)[1])


def requests_served(url, result="ok"):
    return metric(url, f'requests_total{{result="{result}"}}')


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@contextlib.contextmanager
def repeating(action, pause=0.002):
    """Yields the growing list of results. A failure is raised at the end."""
    results, stop = [], threading.Event()

    def repeat():
        while not stop.wait(pause):
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
            outcome.result()
